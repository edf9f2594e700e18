import Hitherto.Guards.Causality

/-! Causal order against positions, and the latest event of a set. -/

namespace Hitherto.Guards.Run

attribute [-simp] Fin.getElem_fin

variable {run : Run} {c d e p : run.Event} {A : Lifeline} {set : run.Event → Prop}

theorem Causal.trans (first : c ≼ d) (second : d ≼ e) : c ≼ e := by
  induction second with
  | refl => exact first
  | step _ edge ih => exact ih.step edge

theorem causal_of_le (same : run[d].lifeline = run[e].lifeline) (le : d ≤ e) : d ≼ e := by
  induction gap : e.val - d.val using Nat.strongRecOn generalizing d e with
  | _ n ih =>
    by_cases equal : d = e
    · exact equal ▸ .refl d
    by_cases between : ∃ c : run.Event, d < c ∧ c < e ∧ run[c].lifeline = run[e].lifeline
    · obtain ⟨c, after, before, on⟩ := between
      exact (ih _ (by grind) (same.trans on.symm) (by grind) rfl).trans
        (ih _ (by grind) on (by grind) rfl)
    · exact (Causal.refl d).step (.inl ⟨same, by grind, fun c a b on => between ⟨c, a, b, on⟩⟩)

theorem exists_greatest (inhabited : set e) : ∃ d, set d ∧ ∀ c, set c → c ≤ d := by
  induction gap : run.size - e.val using Nat.strongRecOn generalizing e with
  | _ n ih =>
    by_cases later : ∃ c, set c ∧ e < c
    · obtain ⟨c, member, lt⟩ := later
      exact ih _ (by grind) member rfl
    · exact ⟨e, inhabited, fun c member => Fin.not_lt.1 fun lt => later ⟨c, member, lt⟩⟩

theorem latest_congr {other : run.Event → Prop} (same : ∀ d, set d ↔ other d) :
    latest set = latest other :=
  congrArg latest (funext fun d => propext (same d))

variable (wf : run.WellFormed)
include wf

theorem Message.lt (message : Message d e) : d < e := by
  obtain ⟨id, sent, received⟩ := message
  obtain ⟨c, lt, also⟩ := wf.2 e id received
  exact wf.1 d id sent c also ▸ lt

theorem Causal.le (causal : d ≼ e) : d ≤ e := by
  induction causal with
  | refl => grind
  | step _ edge ih =>
    have := edge.elim (·.2.1) (Message.lt wf)
    grind

theorem Causal.antisymm (forth : d ≼ e) (back : e ≼ d) : d = e :=
  Fin.le_antisymm (forth.le wf) (back.le wf)

theorem upTo_iff : UpTo d e ↔ run[d].lifeline = run[e].lifeline ∧ d ≤ e :=
  and_congr_right fun same => ⟨Causal.le wf, causal_of_le same⟩

theorem latest_eq_some : latest set = some d ↔ set d ∧ ∀ c, set c → c ≼ d := by
  unfold latest
  split
  next found =>
    have chosen := found.choose_spec
    exact ⟨fun equal => Option.some.inj equal ▸ chosen,
      fun also => congrArg some ((also.2 _ chosen.1).antisymm wf (chosen.2 _ also.1))⟩
  next absent => exact ⟨nofun, fun found => (absent ⟨d, found⟩).elim⟩

theorem latest_on_eq_some :
    latest (fun d => run[d].lifeline = A ∧ set d) = some d ↔
      run[d].lifeline = A ∧ set d ∧ ∀ c : run.Event, run[c].lifeline = A → set c → c ≤ d := by
  rw [latest_eq_some wf, and_assoc]
  refine and_congr_right fun on => and_congr_right fun _ => ⟨?_, ?_⟩
  · exact fun all c same member => (all c ⟨same, member⟩).le wf
  · exact fun all c ⟨same, member⟩ => causal_of_le (same.trans on.symm) (all c same member)

theorem latest_on_eq_none :
    latest (fun d => run[d].lifeline = A ∧ set d) = none ↔
      ∀ c : run.Event, run[c].lifeline = A → ¬ set c := by
  simp only [Option.eq_none_iff_forall_ne_some, ne_eq, latest_on_eq_some wf]
  refine ⟨fun absent c on member => ?_, fun absent d found => absent d found.1 found.2.1⟩
  obtain ⟨d, found, greatest⟩ :=
    exists_greatest (set := fun d => run[d].lifeline = A ∧ set d) ⟨on, member⟩
  exact absent d ⟨found.1, found.2, fun c on member => greatest c ⟨on, member⟩⟩

theorem exists_latest_on (member : set c) :
    ∃ d, latest (fun d => run[d].lifeline = run[c].lifeline ∧ set d) = some d ∧ c ≼ d := by
  cases found : latest fun d => run[d].lifeline = run[c].lifeline ∧ set d with
  | none => exact ((latest_on_eq_none wf).1 found c rfl member).elim
  | some d => exact ⟨d, rfl, ((latest_eq_some wf).1 found).2 c ⟨rfl, member⟩⟩

theorem previous_eq :
    previous e = latest fun d => run[d].lifeline = run[e].lifeline ∧ d.val < e.val :=
  latest_congr fun d => by rw [upTo_iff wf, and_assoc]; exact and_congr_right fun _ => by grind

theorem previous_eq_some : previous e = some p ↔ Next p e := by
  rw [previous_eq wf, latest_on_eq_some wf]
  refine and_congr_right fun _ => and_congr_right fun _ => ⟨?_, ?_⟩
  · exact fun all c after before on => absurd (all c on before) (by grind)
  · exact fun all c on before => Fin.not_lt.1 fun after => all c after before on

theorem latestOn_self : latestOn run[e].lifeline e = some e :=
  (latest_eq_some wf).2 ⟨⟨rfl, .refl e⟩, fun _ member => member.2⟩

theorem upTo_unfold : UpTo d e ↔ d = e ∨ ∃ p, previous e = some p ∧ UpTo d p := by
  constructor
  · refine fun upTo => Classical.or_iff_not_imp_left.2 fun ne => ?_
    have ⟨same, le⟩ := (upTo_iff wf).1 upTo
    obtain ⟨p, found, causal⟩ := exists_latest_on wf (set := (·.val < e.val)) (c := d) (by grind)
    exact ⟨p, by rw [previous_eq wf, ← same, found],
      ((latest_on_eq_some wf).1 found).1.symm, causal⟩
  · rintro (rfl | ⟨p, found, same, causal⟩)
    · exact ⟨rfl, .refl d⟩
    · have next := (previous_eq_some wf).1 found
      exact ⟨same.trans next.1, causal.step (.inl next)⟩

/-- The causal past of `e`, short of `e` itself. -/
def Before (e d : run.Event) : Prop := d ≼ e ∧ d ≠ e

omit wf in
theorem causal_unfold : d ≼ e ↔ d = e ∨ Before e d :=
  ⟨fun causal => Classical.or_iff_not_imp_left.2 (⟨causal, ·⟩), (·.elim (· ▸ .refl d) (·.1))⟩

theorem before_unfold :
    Before e d ↔ (∃ p, previous e = some p ∧ d ≼ p) ∨ ∃ s, Message s e ∧ d ≼ s := by
  simp only [previous_eq_some wf]
  constructor
  · rintro ⟨_ | ⟨causal, edge⟩, ne⟩
    · exact (ne rfl).elim
    · exact edge.imp (⟨_, ·, causal⟩) (⟨_, ·, causal⟩)
  · rintro (⟨p, edge, causal⟩ | ⟨p, edge, causal⟩) <;> have := causal.le wf
    · exact ⟨causal.step (.inl edge), by have := edge.2.1; grind⟩
    · exact ⟨causal.step (.inr edge), by have := edge.lt wf; grind⟩

omit wf in
theorem latestOn_other (other : A ≠ run[e].lifeline) :
    latestOn A e = latest fun d => run[d].lifeline = A ∧ Before e d :=
  latest_congr fun _ => and_congr_right fun on =>
    ⟨(⟨·, fun equal => other (equal ▸ on.symm)⟩), (·.1)⟩

end Hitherto.Guards.Run
