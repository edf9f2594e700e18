import Hitherto.Guards.Proofs.SameValue

/-!
Terms and formulas (spec/guards.md, "Formulas as data"), without `matches`, names, macros,
collections, kept values and time.
-/

namespace Hitherto.Guards

abbrev Lifeline := String

/-- What a term can read at one event: a path, or the label. -/
inductive Reading where
  | path (path : Path)
  | label
  deriving DecidableEq

inductive Term where
  | lit (value : Value)
  | here (reading : Reading)
  | remote (lifeline : Lifeline) (reading : Reading)
  | arith (operator : Arithmetic) (left right : Term)
  deriving DecidableEq

inductive Formula where
  | const (truth : Bool)
  | on (lifeline : Lifeline)
  | cmp (operator : Comparison) (left right : Term)
  | defined (term : Term)
  | not (f : Formula)
  | and (f g : Formula)
  | or (f g : Formula)
  | implies (f g : Formula)
  | iff (f g : Formula)
  | prev (f : Formula)
  | since (f g : Formula)
  | once (f : Formula)
  | historically (f : Formula)
  | at (lifeline : Lifeline) (f : Formula)
  | seen (f : Formula)
  deriving DecidableEq

/-- A formula and all of its subformulas. -/
def Formula.parts (whole : Formula) : List Formula :=
  whole :: match whole with
    | const _ | on _ | cmp .. | defined _ => []
    | not f | prev f | once f | historically f | .at _ f | seen f => f.parts
    | and f g | or f g | implies f g | iff f g | since f g => f.parts ++ g.parts

/-- What a term reads after `@A`. -/
def Term.readingsAt (A : Lifeline) : Term → List Reading
  | lit _ | here _ => []
  | remote B reading => if B = A then [reading] else []
  | arith _ t u => t.readingsAt A ++ u.readingsAt A

/-- Each `t` for which `@A.t` stands in the guard. -/
def Formula.readingsAt (guard : Formula) (A : Lifeline) : List Reading :=
  guard.parts.flatMap fun
    | cmp _ t u => t.readingsAt A ++ u.readingsAt A
    | defined t => t.readingsAt A
    | _ => []

/-- Each `f` for which `@A(f)` stands in the guard. -/
def Formula.formulasAt (guard : Formula) (A : Lifeline) : List Formula :=
  guard.parts.filterMap fun
    | .at B f => if B = A then some f else none
    | _ => none

/-- M2. The lifeline is named after `@`. -/
def Formula.watches (guard : Formula) (A : Lifeline) : Bool :=
  !(guard.formulasAt A).isEmpty || !(guard.readingsAt A).isEmpty

def Formula.isSeen : Formula → Bool
  | seen _ => true
  | _ => false

end Hitherto.Guards
