/-! Values (spec/guards.md, G19), and what a term can stand for. -/

namespace Hitherto.Guards

/-- A string as code points. Unlike `String`, it may hold a lone surrogate (G19). -/
abbrev Text := List Nat

/--
G19. Decimals are exact, as rationals (G20). An object is taken to have distinct keys, in order, so
that two values are equal (G22) when they are the same tree.
-/
inductive Value where
  | null
  | bool (truth : Bool)
  | number (value : Rat)
  | text (points : Text)
  | list (members : List Value)
  | object (fields : List (Text × Value))

def Value.field : Value → Text → Option Value
  | object fields, key => fields.lookup key
  | _, _ => none

/-- G26. `none` is undefined. -/
def plus : Option Value → Option Value → Option Value
  | some (.number a), some (.number b) => some (.number (a + b))
  | _, _ => none

/-- G45, G50. The sum is 0 for no amounts, and undefined if one is no number. -/
def total (amounts : List (Option Value)) : Option Value :=
  amounts.foldr plus (some (.number 0))

/-- Each key that is present in a table, with its value. -/
abbrev Rows := List (Value × Option Value)

/-- A term is undefined, has a value, or is a table, which is no value (G51). -/
inductive Datum where
  | plain (value : Option Value)
  | table (rows : Rows) (absent : Option Value)

abbrev Datum.undefined : Datum := .plain none

/-- A variable's name, or a path that a formula reads, split at its dots. -/
abbrev Path := List Text

/-- G27. The longest prefix that is set, and then the keys that remain. -/
def Path.follow (path : Path) (variables : Path → Option Value) : Option Value := do
  let (value, keys) ← (List.range' 1 path.length).reverse.findSome? fun length =>
    (variables (path.take length)).map (·, path.drop length)
  keys.foldlM Value.field value

end Hitherto.Guards
