import Hitherto.Guards.Causality
import Hitherto.Guards.Tables

/-!
What a guard means (spec/guards.md, from G28 on), from the causal order alone.

Formulas read kept names, and the lines of kept names have formulas. So a formula's meaning is first
given for any `Valuation` of the names. G48 to G57 are then an equation that a valuation must meet.
-/

namespace Hitherto.Guards

/-- G50. What the writes, latest first, leave at a key, or `none` if it is not present. -/
def Keep.outcome (keep : Keep) (writes : List Write) (key : Value) : Option (Option Value) :=
  let values := sinceDrop (writes.filter (·.key = key))
  if keep.adds then (if values = [] then none else some (total values))
  else values.head?.filter (·.isSome)
where
  sinceDrop : List Write → List (Option Value)
    | .put _ value :: earlier => value :: sinceDrop earlier
    | _ => []

def Keep.rowsAfter (keep : Keep) (writes : List Write) : Rows :=
  tabulate (writes.map (·.key)) (keep.outcome writes)

namespace Run

variable {run : Run}

/-- T4. A variable has the value from the latest event of its lifeline that sets it. -/
noncomputable def variableAt (e : run.Event) (name : Path) : Option Value :=
  (latest fun d => UpTo d e ∧ (run[d].updates.lookup name).isSome).bind fun d =>
    run[d].updates.lookup name

/-- G53. The greatest time that the lifeline has had. -/
noncomputable def now (e : run.Event) : Rat :=
  ((history e).map fun d => run[d].time).max?.getD run[e].time

/-- G33. `g` held at `d`, and `f` at each event of the lifeline after that, up to `e`. -/
def Witness (f g : run.Event → Prop) (e d : run.Event) : Prop :=
  UpTo d e ∧ g d ∧ ∀ c, UpTo c e → d ≼ c → c ≠ d → f c

/-- What each kept name reads as at each event. -/
abbrev Valuation (run : Run) := Nat → run.Event → Datum

noncomputable section
open Classical

variable (file : File) (kept : Valuation run)

def readWith (e : run.Event) : Reading → Datum
  | .path path => .plain (path.follow (variableAt e))                                   -- G27
  | .label => .plain (some (.text run[e].label))                                        -- G28
  | .now => .plain (some (.number (now e)))                                             -- G53
  | .kept name => kept name e                                                           -- G48
  | .old name =>
    (previous e).elim (file.kept[name]?.elim .undefined (·.datum run[e].lifeline [])) (kept name)

def valueWith (e : run.Event) : Term → Datum
  | .here reading => readWith file kept e reading
  | .remote A reading => (latestOn A e).elim .undefined (readWith file kept · reading)  -- G29

mutual
/-- The formula is true at the event. -/
def HoldsWith : Formula → run.Event → Prop
  | .atom name terms operands, e =>
    file.atoms name (terms.map (valueWith file kept e)) (truthsWith operands e)
  | .const truth, _ => truth                                                            -- G30
  | .not f, e => ¬ HoldsWith f e
  | .and f g, e => HoldsWith f e ∧ HoldsWith g e
  | .or f g, e => HoldsWith f e ∨ HoldsWith g e
  | .implies f g, e => HoldsWith f e → HoldsWith g e
  | .iff f g, e => HoldsWith f e ↔ HoldsWith g e
  | .on A, e => run[e].lifeline = A                                                     -- G31
  | .prev f, e => ∃ d, previous e = some d ∧ HoldsWith f d                              -- G32
  | .since f g, e => ∃ d, Witness (HoldsWith f) (HoldsWith g) e d                       -- G33
  | .once f, e => ∃ d, UpTo d e ∧ HoldsWith f d                                         -- G34
  | .historically f, e => ∀ d, UpTo d e → HoldsWith f d                                 -- G35
  | .at A f, e => ∃ d, latestOn A e = some d ∧ HoldsWith f d                            -- G36
  | .seen f, e => ∃ d, d ≼ e ∧ HoldsWith f d                                            -- G37
  | .sinceWithin seconds f g, e =>                                                      -- G56
    ∃ d, Witness (HoldsWith f) (HoldsWith g) e d ∧ now e - now d ≤ seconds

def truthsWith : Operands → run.Event → List Bool
  | .nil, _ => []
  | .cons f rest, e => decide (HoldsWith f e) :: truthsWith rest e
end

/-- G49. What the lines of a kept name write at one event. -/
def writesAt (keep : Keep) (d : run.Event) : List Write :=
  if keep.isKeptOn run[d].lifeline then
    keep.lines (keep.terms.map (valueWith file kept d))
      (keep.operands.map fun f => decide (HoldsWith file kept f d))
  else []

/-- G57. The lifeline's writes up to `e` that have not expired at `time`, latest first. -/
def youngWrites (keep : Keep) (time : Rat) (e : run.Event) : List Write :=
  ((history e).filter fun d => keep.isYoung time (now d)).flatMap fun d =>
    (writesAt file kept keep d).reverse

/-- What a name's young writes come to at an event. -/
def written (name : Nat) (e : run.Event) : Datum :=
  file.kept[name]?.elim .undefined fun keep =>
    keep.datum run[e].lifeline (keep.rowsAfter (youngWrites file kept keep (now e) e))

/-- Each name reads as what its writes come to. -/
def Faithful : Prop := ∀ name e, kept name e = written file kept name e

/-- The faithful valuation. `kept_values_are_well_defined` says that there is exactly one. -/
def keptAt : Valuation run := @epsilon _ ⟨fun _ _ => .undefined⟩ (Faithful file)

abbrev readAt (guard : Guard) : run.Event → Reading → Datum :=
  readWith guard.toFile (keptAt guard.toFile)

/-- A formula with the guard's atoms and kept names is true at the event. -/
abbrev HoldsIn (guard : Guard) : Formula → run.Event → Prop :=
  HoldsWith guard.toFile (keptAt guard.toFile)

/-- The guard is true at the event. -/
def Holds (guard : Guard) (e : run.Event) : Prop := HoldsIn guard guard.formula e

end

end Run

end Hitherto.Guards
