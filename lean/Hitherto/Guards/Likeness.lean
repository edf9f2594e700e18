import Hitherto.Guards.Causality

/-! Two ways in which runs can be alike. -/

namespace Hitherto.Guards.Run

variable {run other : Run}

/--
`image` maps the causal past of `e` onto that of `image e`, and keeps lifelines, labels, updates,
times and causal order. Message ids, positions, and all outside the two pasts may differ.
-/
structure SamePast (image : run.Event → other.Event) (e : run.Event) : Prop where
  content : ∀ d, d ≼ e →
    other[image d].lifeline = run[d].lifeline ∧ other[image d].label = run[d].label ∧
    other[image d].updates = run[d].updates ∧ other[image d].time = run[d].time
  order : ∀ c d, c ≼ e → d ≼ e → (image c ≼ image d ↔ c ≼ d)
  onto : ∀ d', d' ≼ image e → ∃ d, d ≼ e ∧ image d = d'

/-- T6. `other` has the lines of `run`, each moved to its `place`. -/
structure Reordering (place : run.Event → other.Event) : Prop where
  one_to_one : ∀ d e, place d = place e → d = e
  onto : ∀ e', ∃ e, place e = e'
  lines : ∀ e, other[place e] = run[e]
  lifelines_in_order : ∀ d e, run[d].lifeline = run[e].lifeline → d < e → place d < place e
  sends_first : ∀ d e, Message d e → place d < place e

end Hitherto.Guards.Run
