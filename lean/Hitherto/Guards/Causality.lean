import Hitherto.Guards.Runs

/-!
The causal order of a run (spec/traces.md).

Positions in the run serve only to order the events of one lifeline, in `Next` and `history`.
-/

namespace Hitherto.Guards.Run

variable {run : Run}

/-- `e` is the next event after `d` on their lifeline (T6). -/
def Next (d e : run.Event) : Prop :=
  run[d].lifeline = run[e].lifeline ∧ d < e ∧
    ∀ c : run.Event, d < c → c < e → run[c].lifeline ≠ run[e].lifeline

/-- `e` receives the message that `d` sends. -/
def Message (d e : run.Event) : Prop :=
  ∃ id, run[d].send = some id ∧ id ∈ run[e].receives

/-- T3. Causal order: the reflexive and transitive closure of `Next` and `Message`. -/
inductive Causal : run.Event → run.Event → Prop where
  | refl (e) : Causal e e
  | step {c d e} : Causal c d → Next d e ∨ Message d e → Causal c e

@[inherit_doc] scoped infix:50 " ≼ " => Causal

/-- `d` is an event of `e`'s lifeline, up to and including `e`. -/
def UpTo (d e : run.Event) : Prop :=
  run[d].lifeline = run[e].lifeline ∧ d ≼ e

open Classical in
/-- The event of a set that all the others precede, if there is one. -/
noncomputable def latest (set : run.Event → Prop) : Option run.Event :=
  if h : ∃ d, set d ∧ ∀ c, set c → c ≼ d then some h.choose else none

/-- The previous event on `e`'s lifeline. -/
noncomputable def previous (e : run.Event) : Option run.Event :=
  latest fun d => UpTo d e ∧ d ≠ e

/-- The latest event of `A` in the causal past of `e`. -/
noncomputable def latestOn (A : Lifeline) (e : run.Event) : Option run.Event :=
  latest fun d => run[d].lifeline = A ∧ d ≼ e

open Classical in
/-- The events of `e`'s lifeline up to and including `e`, latest first. -/
noncomputable def history (e : run.Event) : List run.Event :=
  (List.finRange run.size).reverse.filter (UpTo · e)

end Hitherto.Guards.Run
