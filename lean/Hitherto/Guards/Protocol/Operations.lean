import Hitherto.Guards.Proofs.SameValue

/-!
What the executable's atoms compute (spec/guards.md, G21 to G26 and G42 to G44). The theorems hold
of any atoms, so none checks this file: the conformance suites do.
-/

namespace Hitherto.Guards

/-- G23. Lists of code points are ordered lexicographically. -/
def Value.less : Value → Value → Option Bool
  | number a, number b => some (a < b)
  | text a, text b => some (a < b)
  | _, _ => none

namespace Datum

def value : Datum → Option Value
  | plain value => value
  | table .. => none

/-- G44. Each index and item, or key and value, if this is a collection. -/
def members : Datum → Option Rows
  | plain (some (.list items)) => some (items.mapIdx fun index item => (.number index, some item))
  | plain (some (.object fields)) => some (fields.map fun (key, field) => (.text key, some field))
  | table rows _ => some rows
  | _ => none

/-- G44. What a loop with one name, or two, binds in each round. -/
def rounds (whole : Datum) (names : Nat) : Option (List (List (Option Value))) :=
  match whole, names with
  | plain (some (.list items)), 1 => some (items.map ([some ·]))
  | _, _ => whole.members.map (·.map fun (key, value) => [some key, value].take names)

/-- G24. With `none`, both `in` and `not in` are false. -/
def has : Datum → Value → Option Bool
  | plain (some (.list items)), item => some (item ∈ items)
  | plain (some (.text whole)), .text piece => some (piece <:+: whole)
  | whole, key => whole.members.map (·.any (·.1 = key))

/-- G42. -/
def index : Datum → Value → Option Value
  | table rows absent, key => (rows.lookup key).getD absent
  | whole@(plain (some (.list items))), .number n =>
    whole.members.bind (·.lookup (.number (if n < 0 then n + items.length else n))) |>.join
  | whole, key => whole.members.bind (·.lookup key) |>.join

/-- G43. -/
def length : Datum → Option Value
  | plain (some (.text points)) => some (.number points.length)
  | whole => whole.members.map (.number ·.length)

end Datum

/-- G21 to G24. -/
def comparison (operator : String) : Option (Datum → Datum → Bool) :=
  let onValues (test : Value → Value → Bool) : Option (Datum → Datum → Bool) :=
    some fun a b => a.value.any fun a => b.value.any (test a)
  match operator with
  | "==" => onValues (· = ·)
  | "!=" => onValues (· ≠ ·)
  | "<" => onValues fun a b => a.less b = some true
  | "<=" => onValues fun a b => b.less a = some false
  | ">" => onValues fun a b => b.less a = some true
  | ">=" => onValues fun a b => a.less b = some false
  | "in" => some fun a b => a.value.bind b.has = some true
  | "not in" => some fun a b => a.value.bind b.has = some false
  | _ => none

/-- G26. -/
def arithmetic (operator : String) : Option (Datum → Datum → Option Value) :=
  let onNumbers (calculate : Rat → Rat → Rat) : Option (Datum → Datum → Option Value) :=
    some fun
      | .plain (some (.number a)), .plain (some (.number b)) => some (.number (calculate a b))
      | _, _ => none
  match operator with
  | "+" => onNumbers (· + ·)
  | "-" => onNumbers (· - ·)
  | "*" => onNumbers (· * ·)
  | _ => none

end Hitherto.Guards
