/-!
Values and the operations on them (spec/guards.md, G19 to G27, without the regexes of G25).

The semantics and the monitors share this file, so no theorem checks it: the conformance suites do.
-/

namespace Hitherto.Guards

/-- A string as code points. Unlike `String`, it may hold a lone surrogate (G19). -/
abbrev Text := List Nat

/-- G19. Decimals are exact, as rationals (G20). An object is taken to have distinct keys. -/
inductive Value where
  | null
  | bool (truth : Bool)
  | number (value : Rat)
  | text (points : Text)
  | list (members : List Value)
  | object (fields : List (Text × Value))

namespace Value

mutual
/-- G22. -/
def equal : Value → Value → Bool
  | null, null => true
  | bool a, bool b => a == b
  | number a, number b => a == b
  | text a, text b => a == b
  | list a, list b => equalMembers a b
  | object a, object b => a.length == b.length && fieldsWithin a b
  | _, _ => false

def equalMembers : List Value → List Value → Bool
  | [], [] => true
  | a :: as, b :: bs => equal a b && equalMembers as bs
  | _, _ => false

def fieldsWithin : List (Text × Value) → List (Text × Value) → Bool
  | [], _ => true
  | (key, a) :: rest, b => (b.lookup key).any (equal a) && fieldsWithin rest b
end

def field : Value → Text → Option Value
  | object fields, key => fields.lookup key
  | _, _ => none

end Value

inductive Comparison where
  | eq | ne | lt | le | gt | ge | isIn | notIn
  deriving DecidableEq

/-- G22 to G24, on two values. Lists of code points are ordered lexicographically. -/
def Comparison.onValues : Comparison → Value → Value → Bool
  | eq, a, b => a.equal b
  | ne, a, b => !a.equal b
  | lt, .number a, .number b | lt, .text a, .text b => a < b
  | le, .number a, .number b | le, .text a, .text b => a ≤ b
  | gt, .number a, .number b | gt, .text a, .text b => a > b
  | ge, .number a, .number b | ge, .text a, .text b => a ≥ b
  | isIn, a, .list members => members.any a.equal
  | notIn, a, .list members => !members.any a.equal
  | isIn, .text a, .text b => a <:+: b
  | notIn, .text a, .text b => ¬ a <:+: b
  | isIn, .text key, .object fields => (fields.lookup key).isSome
  | notIn, .text key, .object fields => (fields.lookup key).isNone
  | notIn, _, .object _ => true
  | _, _, _ => false

/-- G21. `none` is undefined. -/
def Comparison.test (operator : Comparison) : Option Value → Option Value → Bool
  | some a, some b => operator.onValues a b
  | _, _ => false

inductive Arithmetic where
  | add | sub | mul
  deriving DecidableEq

/-- G26. -/
def Arithmetic.apply : Arithmetic → Option Value → Option Value → Option Value
  | add, some (.number a), some (.number b) => some (.number (a + b))
  | sub, some (.number a), some (.number b) => some (.number (a - b))
  | mul, some (.number a), some (.number b) => some (.number (a * b))
  | _, _, _ => none

/-- A variable's name, or a path that a formula reads, split at its dots. -/
abbrev Path := List Text

/-- G27. The longest prefix that is set, and then the keys that remain. -/
def Path.follow (path : Path) (variables : Path → Option Value) : Option Value := do
  let (value, keys) ← (List.range' 1 path.length).reverse.findSome? fun length =>
    (variables (path.take length)).map (·, path.drop length)
  keys.foldlM Value.field value

end Hitherto.Guards
