import Hitherto.Guards.Proofs.SameValue

/-!
Guards (spec/guards.md), with names and macros expanded.

Whatever is computed within one event is left open. An atom is any function of some terms' values
and some formulas' truths, and so are the lines of a kept name. That covers comparisons, arithmetic,
`matches`, `instant` and collections, since no loop's variable leaves its event (G46).
-/

namespace Hitherto.Guards

abbrev Lifeline := String

/-- What a term can read at one event. Kept names are numbered in file order. -/
inductive Reading where
  | path (path : Path)
  | label
  | now
  | kept (name : Nat)
  | old (name : Nat)
  deriving DecidableEq

inductive Term where
  | here (reading : Reading)
  | remote (lifeline : Lifeline) (reading : Reading)
  deriving DecidableEq

mutual
inductive Formula where
  | const (truth : Bool)
  | on (lifeline : Lifeline)
  | atom (name : Nat) (terms : List Term) (operands : Operands)
  | not (f : Formula)
  | and (f g : Formula)
  | or (f g : Formula)
  | implies (f g : Formula)
  | iff (f g : Formula)
  | prev (f : Formula)
  | since (f g : Formula)
  | sinceWithin (seconds : Rat) (f g : Formula)
  | once (f : Formula)
  | historically (f : Formula)
  | at (lifeline : Lifeline) (f : Formula)
  | seen (f : Formula)
  deriving DecidableEq

/-- The formulas inside an atom. With `List Formula`, Lean could not derive equality. -/
inductive Operands where
  | nil
  | cons (first : Formula) (rest : Operands)
  deriving DecidableEq
end

def Operands.toList : Operands → List Formula
  | .nil => []
  | .cons f rest => f :: rest.toList

def Formula.operands : Formula → List Formula
  | const _ | on _ => []
  | atom _ _ operands => operands.toList
  | not f | prev f | once f | historically f | .at _ f | seen f => [f]
  | and f g | or f g | implies f g | iff f g | since f g | sinceWithin _ f g => [f, g]

/-- G56. -/
def Formula.onceWithin (seconds : Rat) (f : Formula) : Formula :=
  sinceWithin seconds (const true) f

/-- G56. -/
def Formula.historicallyWithin (seconds : Rat) (f : Formula) : Formula :=
  not (onceWithin seconds (not f))

mutual
/-- A formula and all of its subformulas. -/
def Formula.parts (whole : Formula) : List Formula :=
  whole :: match whole with
    | .const _ | .on _ => []
    | .atom _ _ operands => operands.parts
    | .not f | .prev f | .once f | .historically f | .at _ f | .seen f => f.parts
    | .and f g | .or f g | .implies f g | .iff f g | .since f g | .sinceWithin _ f g =>
      f.parts ++ g.parts

def Operands.parts : Operands → List Formula
  | .nil => []
  | .cons f rest => f.parts ++ rest.parts
end

/-- The terms of all its atoms. -/
def Formula.terms (whole : Formula) : List Term :=
  whole.parts.flatMap fun
    | atom _ terms _ => terms
    | _ => []

def Formula.isSeen : Formula → Bool
  | seen _ => true
  | _ => false

def Formula.isWindow : Formula → Bool
  | sinceWithin .. => true
  | _ => false

/-- What one round of a `keep` or `drop` line does. A single value's key is null. -/
inductive Write where
  | put (key : Value) (value : Option Value)
  | drop (key : Value)

def Write.key : Write → Value
  | put key _ | drop key => key

/-- G47. A kept name. -/
structure Keep where
  /-- The lifeline after `at`. -/
  owner : Option Lifeline := none
  within : Option Rat := none
  within_nonneg : ∀ seconds ∈ within, 0 ≤ seconds := by decide +kernel
  /-- It has `+=`. -/
  adds : Bool := false
  isTable : Bool := false
  terms : List Term := []
  operands : List Formula := []
  /-- G49. What its lines write at an event, in order, given the terms and operands there. -/
  lines : List Datum → List Bool → List Write

/-- What the names in a formula stand for. -/
structure File where
  /-- Whether an atom is true, given its terms' values and its operands' truths. -/
  atoms : Nat → List Datum → List Bool → Bool := fun _ _ _ => false
  kept : List Keep := []

def Term.reading : Term → Reading
  | here reading | remote _ reading => reading

/-- The lines of the kept name `name` may read this (G47). -/
def Reading.isAbove (name : Nat) : Reading → Bool
  | kept other => other < name
  | _ => true

/-- All that the lines read. -/
def Keep.allTerms (keep : Keep) : List Term :=
  keep.terms ++ keep.operands.flatMap Formula.terms

/-- G47. A name is read only below its last line, except by `old`. -/
def File.Ordered (file : File) : Prop :=
  ∀ name (_ : name < file.kept.length), ∀ t ∈ file.kept[name].allTerms, t.reading.isAbove name

instance (file : File) : Decidable file.Ordered := by unfold File.Ordered; infer_instance

structure Guard extends File where
  formula : Formula
  ordered : toFile.Ordered := by decide +kernel

namespace Guard

/-- The subformulas of the guard and of the lines. -/
def parts (guard : Guard) : List Formula :=
  (guard.formula :: guard.kept.flatMap (·.operands)).flatMap Formula.parts

/-- Each `t` for which `@A.t` stands in the guard or the lines. -/
def readingsAt (guard : Guard) (A : Lifeline) : List Reading :=
  (guard.formula.terms ++ guard.kept.flatMap Keep.allTerms).filterMap fun
    | .remote B reading => if B = A then some reading else none
    | .here _ => none

/-- Each `f` for which `@A(f)` stands there. -/
def formulasAt (guard : Guard) (A : Lifeline) : List Formula :=
  guard.parts.filterMap fun
    | .at B f => if B = A then some f else none
    | _ => none

/-- M2. The lifeline is named after `@`. -/
def watches (guard : Guard) (A : Lifeline) : Bool :=
  !(guard.formulasAt A).isEmpty || !(guard.readingsAt A).isEmpty

end Guard

end Hitherto.Guards
