import Hitherto.Settlement.Proofs.Refinement
import Hitherto.Settlement.Proofs.Soundness

/-!
# Whole steps

Every history of `step` is reachable, and in it a decision is on record exactly when the machine has
made it.
-/

namespace Hitherto.Settlement

variable {s s' : State} {h : List Event} {c : Command} {e n : Nat}

theorem State.of_mem_records {a} (mem : a ∈ s.records) :
    ∃ e calls, a = .record e (s.tx e).phase calls := by
  obtain ⟨e, _, rfl⟩ := List.mem_map.1 mem
  exact ⟨e, _, rfl⟩

theorem State.mem_records (dirty : (s.tx e).dirty) :
    ∃ calls, .record e (s.tx e).phase calls ∈ s.records :=
  ⟨_, List.mem_map.2 ⟨e, Table.mem_select dirty rfl, rfl⟩⟩

theorem nextEpoch_gave {actions : List Action} :
    nextEpoch (h ++ actions.map .gave) = nextEpoch h := by
  induction actions using snoc_induction with
  | nil => simp
  | snoc _ _ ih => rw [List.map_append, ← List.append_assoc]; exact nextEpoch_snoc.trans ih

theorem occurs_append {more p} :
    Occurs (h ++ more) p ↔ Occurs h p ∨ Occurs more fun before => p (h ++ before) := by
  induction more using snoc_induction with
  | nil => simp
  | snoc _ _ ih => rw [← List.append_assoc, occurs_snoc, occurs_snoc, ih, or_assoc]

theorem Obeyed.then (o : Obeyed s h c s') {s''} (leads : Leads s' s'') : Obeyed s h c s'' :=
  o.imp fun _ ⟨saved, first, rest⟩ => ⟨saved, first.trans leads, rest⟩

/-- Records show nothing to the looser machine, so they may come first in the answer. -/
theorem Obeyed.reachable (o : Obeyed s h c s') :
    Reachable (h ++ events c (s'.records ++ s'.out)) s'.tx s'.saved ∧ s'.saved = s.saved ∧
      s'.next = nextEpoch (h ++ events c (s'.records ++ s'.out)) ∧
      ∀ e phase calls, .record e phase calls ∉ s'.out := by
  obtain ⟨mid, saved, ⟨actions, out, plain, shows⟩, first⟩ := o
  have records : ∀ x ∈ s'.records.map Event.gave, x.inert := List.forall_mem_map.2 fun _ mem => by
    obtain ⟨_, _, rfl⟩ := State.of_mem_records mem
    exact ⟨rfl, rfl⟩
  have accepted : s'.records.any (·.turnsAway) = false ∧ actions.any (·.turnsAway) = false := by
    refine ⟨List.any_eq_false.2 fun _ mem => ?_, List.any_eq_false.2 fun a mem => ?_⟩
    · obtain ⟨_, _, rfl⟩ := State.of_mem_records mem
      exact Bool.false_ne_true
    · have := plain a mem
      cases a <;> first | exact Bool.false_ne_true | cases this
  have noRecord (e phase calls) : .record e phase calls ∉ actions := fun mem => nomatch plain _ mem
  rw [shows.saved, shows.next, events, out]
  rw [← saved] at first
  obtain ⟨empty, r, next⟩ | ⟨e, why, refused, r, next⟩ := first
  · have r := shows.moves (r.notes records)
    simp only [empty, List.nil_append, List.any_append, accepted, Bool.or_self, Bool.false_eq_true,
      if_false, List.map_append, ← List.append_assoc, nextEpoch_gave]
    exact ⟨r, saved, next, noRecord⟩
  · have r := shows.moves ((r.notes records).note (x := .gave (.refuse e why)) ⟨rfl, rfl⟩)
    rw [refused, if_pos (by simp [Action.turnsAway])]
    simp only [List.nil_append, List.map_append, ← List.append_assoc, nextEpoch_gave]
    exact ⟨r, saved, next, by simpa using noRecord⟩

theorem gave_mem_events {a answer} : .gave a ∈ events c answer ↔ a ∈ answer := by
  unfold events
  split <;> simp

/-- A step is rejected, or else it is obeyed and goes on, and then saves. -/
theorem AtRest.step_cases (rest : AtRest s h) (c : Command) :
    step s c = (s, [.reject]) ∨
      ∃ s', Obeyed s h c s' ∧ step s c = (s'.save, s'.records ++ s'.out) := by
  unfold step
  split
  next inPlace =>
    refine .inr ⟨_, ?_, rfl⟩
    split
    · exact rest.obey inPlace.2
    · exact (rest.obey inPlace.2).then .advanceAll
  · exact .inl rfl

theorem AtRest.step (rest : AtRest s h) (c : Command) :
    AtRest (step s c).1 (h ++ events c (step s c).2) := by
  obtain rejected | ⟨s', obeyed, result⟩ := rest.step_cases c
  · rw [rejected]
    exact ⟨rest.reachable.note (x := .gave .reject) ⟨rfl, rfl⟩,
      rest.next.trans (nextEpoch_gave (actions := [.reject])).symm, rest.out, rest.clean⟩
  · obtain ⟨r, _, next, _⟩ := obeyed.reachable
    rw [result]
    refine ⟨?_, next, rfl, fun e => by simp [State.tx_save]⟩
    simpa only [State.tx_save, State.saved_save] using r.save

theorem play_snoc {commands} : play (commands ++ [c]) =
    ((step (stateAfter commands) c).1,
      history commands ++ events c (step (stateAfter commands) c).2) := by
  simp only [play, stateAfter, history, List.foldl_append, List.foldl_cons, List.foldl_nil]

/-- Induction on the commands, one step at a time. -/
theorem play_induction {p : State → List Event → Prop} (init : p {} [])
    (each : ∀ s h c, AtRest s h → p s h → p (step s c).1 (h ++ events c (step s c).2))
    (commands : List Command) :
    AtRest (stateAfter commands) (history commands) ∧
      p (stateAfter commands) (history commands) := by
  induction commands using snoc_induction with
  | nil => exact ⟨⟨.init, rfl, rfl, fun _ => rfl⟩, init⟩
  | snoc commands c ih =>
    rw [stateAfter, history, play_snoc]
    exact ⟨ih.1.step c, each _ _ c ih.1 ih.2⟩

theorem atRest (commands : List Command) : AtRest (stateAfter commands) (history commands) :=
  (play_induction (p := fun _ _ => True) trivial (by simp) commands).1

theorem AtRest.saved_committed (rest : AtRest s h) : (s.saved e).committed ↔ (s.tx e).committed :=
  Bool.eq_iff_iff.1 ((rest.reachable.sound e).restored (rest.clean e)).1

/-- The decision is first recorded as `committing` or `committed`, and never as `stuck`. -/
theorem Sound.fresh_decision {t d a} (sound : Sound t d a) : (d.committed → t.committed) ∧
    (t.committed → ¬d.committed → t.dirty ∧ (t.phase = .committing ∨ t.phase = .committed)) := by
  have := sound.tx
  clauses

theorem AtRest.decided_step (rest : AtRest s h) (c : Command)
    (old : Decided h e ↔ (s.tx e).committed) :
    Decided (h ++ events c (Settlement.step s c).2) e ↔
      ((Settlement.step s c).1.tx e).committed := by
  obtain rejected | ⟨s', obeyed, result⟩ := rest.step_cases c
  · simpa [rejected, Decided, gave_mem_events] using old
  obtain ⟨r, saved, _, noRecord⟩ := obeyed.reachable
  obtain ⟨kept, fresh⟩ := (r.sound e).fresh_decision
  rw [saved, rest.saved_committed, ← old] at kept fresh
  simp only [result, State.tx_save, Decided, List.mem_append, gave_mem_events, noRecord, or_false]
  constructor
  · rintro ⟨calls, (mem | mem) | mem | mem⟩
    · exact kept ⟨calls, .inl mem⟩
    rotate_left
    · exact kept ⟨calls, .inr mem⟩
    all_goals
      obtain ⟨_, _, same⟩ := State.of_mem_records mem
      exact (r.sound e).phases.2.1 (by grind)
  · intro committed
    by_cases before : Decided h e
    · exact before.imp fun _ => Or.imp .inl .inl
    obtain ⟨dirty, phase⟩ := fresh committed before
    obtain ⟨calls, mem⟩ := State.mem_records dirty
    exact ⟨calls, by grind⟩

theorem decided_iff (commands : List Command) (e : Nat) :
    Decided (history commands) e ↔ ((stateAfter commands).tx e).committed :=
  (play_induction (p := fun s h => Decided h e ↔ (s.tx e).committed)
    (by simp [Decided, State.tx]) (fun _ _ c rest => rest.decided_step c) commands).2

end Hitherto.Settlement
