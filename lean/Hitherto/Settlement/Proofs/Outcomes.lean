import Hitherto.Settlement.Proofs.Groups
import Hitherto.Settlement.Proofs.Order
import Hitherto.Settlement.Proofs.WriteAhead
import Hitherto.Settlement.Proofs.Writes

/-!
# The safety claims

Each is read off an invariant of the state that the commands leave.
-/

namespace Hitherto.Settlement

variable {t d : Tx} {a : Audit}

theorem Sound.kept (sound : Sound t d a) (phase : t.phase = .committed) (committed : t.committed)
    (n : Nat) (writes : (a.story n).writes) :
    ((a.story n).givenUp = false → (a.story n).done ∨ (a.story n).failed ∨
        (a.story n).call.kind = .reversible ∧ (a.story n).refused ∧ (a.story n).attempt = .never ∨
        (a.story n).call.deferred ∧ (a.story n).abandoned) ∧
      ((a.story n).givenUp → (a.story n).void) := by
  have := sound.call n
  have := (a.story n).call.kinds
  have := (t.calls.get n).state.cases
  clauses

theorem Sound.reported (sound : Sound t d a) (phase : t.phase = .committed)
    (committed : t.committed) (n : Nat) (ran : (a.story n).attempt ≠ .never) :
    (a.story n).word ≠ none ∨ (a.story n).abandoned := by
  have := sound.call n
  have := (t.calls.get n).state.cases
  clauses

theorem Sound.void (sound : Sound t d a) (phase : t.phase = .aborted) (n : Nat)
    (writes : (a.story n).writes) : (a.story n).void ∨
      t.committed = false ∧ (a.story n).call.kind = .reversible ∧ (a.story n).abandoned ∨
      t.committed ∧ (a.story n).call.deferred ∧ (a.story n).missed ∧ n = t.stuckAt := by
  have := sound.call n
  have := (a.story n).call.kinds
  have := (t.calls.get n).state.cases
  clauses

namespace Proofs

variable {commands : List Command} {before after : List Event} {e n e₁ n₁ e₂ n₂ : Nat}
  {shows : List Nat}

theorem reachable (commands : List Command) :
    Reachable (history commands) (stateAfter commands).tx (stateAfter commands).saved :=
  (atRest commands).reachable

theorem only_taken_calls_run (ran : Ran (history commands) e n) :
    0 < n ∧ n ≤ (audit (history commands) e).count :=
  ((reachable commands).sound e).taken (attempted_of_ran ran)

theorem only_a_decline_ends_a_decision (decided : Decided (history commands) e)
    (aborted : Aborted (history commands) e) : Declined (history commands) e :=
  have r := reachable commands
  have phase := r.aborted aborted
  ⟨decided, (r.settle_iff ..).2
    ⟨.inr phase, (r.sound e).phases.2.2.2.2.2 ((decided_iff ..).1 decided) phase⟩⟩

theorem committed_has_decided (committed : Committed (history commands) e) :
    Decided (history commands) e :=
  (decided_iff ..).2 ((reachable commands).committed committed).2

theorem aborted_sent (aborted : Aborted (history commands) e)
    (deferred : (story (history commands) e n).call.deferred) (ran : Ran (history commands) e n) :
    Declined (history commands) e ∧ (story (history commands) e n).missed ∧
      n = ((stateAfter commands).tx e).stuckAt := by
  have r := reachable commands
  have := attempted_of_ran ran
  have := (r.sound e).void (r.aborted aborted) n (by grind [story])
  exact ⟨only_a_decline_ends_a_decision ((decided_iff ..).2 (by grind [story])) aborted,
    by grind [story]⟩

theorem declined_writes (declined : Declined (history commands) e)
    (writes : (story (history commands) e n).writes) :
    let y := story (history commands) e n
    y.void ∨ y.call.deferred ∧ y.missed := by
  have r := reachable commands
  have := (decided_iff ..).1 declined.1
  have := (r.sound e).void (r.aborted ⟨_, declined.2⟩) n writes
  grind [story]

theorem committed_writes (committed : Committed (history commands) e)
    (writes : (story (history commands) e n).writes) :
    let y := story (history commands) e n
    (y.givenUp = false →
      y.done ∨ y.failed ∨ y.call.kind = .reversible ∧ y.refused ∧ y.attempt = .never ∨
        y.call.deferred ∧ y.abandoned) ∧
    (y.givenUp → y.void) :=
  have ⟨phase, committed⟩ := (reachable commands).committed committed
  ((reachable commands).sound e).kept phase committed n writes

theorem committed_calls_are_reported (committed : Committed (history commands) e)
    (ran : Ran (history commands) e n) :
    (story (history commands) e n).word ≠ none ∨ (story (history commands) e n).abandoned :=
  have ⟨phase, committed⟩ := (reachable commands).committed committed
  ((reachable commands).sound e).reported phase committed n (attempted_of_ran ran)

theorem aborted_writes_are_void (aborted : Aborted (history commands) e)
    (writes : (story (history commands) e n).writes) :
    let y := story (history commands) e n
    y.void ∨ y.call.kind = .reversible ∧ y.abandoned ∨ y.call.deferred ∧ y.missed := by
  have := ((reachable commands).sound e).void ((reachable commands).aborted aborted) n writes
  grind [story]

theorem settling_is_final {x} (split : history commands = before ++ x :: after)
    (settled : Settled before e) : x.subject ≠ some e := fun subject =>
  (reachable commands).silent ⟨_, _, _, split, settled, subject⟩

theorem conflicts_wait_for_settling
    (split : history commands = before ++ .gave (.run e₂ n₂ shows) :: after)
    (decided : Decided (history commands) e₂) (earlier : e₁ < e₂)
    (ran : Ran (history commands) e₁ n₁) (conflicting : Conflicting (history commands) e₁ n₁ e₂ n₂)
    (matters : (story (history commands) e₁ n₁).writes ∨ Decided (history commands) e₁) :
    Settled before e₁ := Classical.byContradiction fun unsettled =>
  have committed := (decided_iff ..).1 decided
  (reachable commands).not_overtaken committed
    ⟨earlier, ⟨_, _, _, split, unsettled, _, rfl⟩, .inr (.inr (.inr committed)),
      attempted_of_ran ran, matters.imp id (decided_iff ..).1, conflicting⟩

theorem write_is_never_overtaken
    (split : history commands = before ++ .gave (.run e₁ n₁ shows) :: after) (earlier : e₁ < e₂)
    (writes : (story (history commands) e₂ n₂).writes)
    (conflicting : Conflicting (history commands) e₁ n₁ e₂ n₂) : ¬Ran before e₂ n₂ :=
  (reachable commands).no_run_after_later_write split earlier writes conflicting

theorem conflicts_follow_epoch_order (edge : Precedes (history commands) e₁ e₂) : e₁ < e₂ := by
  obtain ⟨differ, decided₁, decided₂, before, after, n₁, n₂, split, ⟨shows₁, ran₁⟩, ⟨shows₂, ran₂⟩,
    conflicting⟩ := edge
  refine Nat.lt_of_le_of_ne (Nat.le_of_not_lt fun backwards => ?_) differ
  obtain ⟨a, b, rfl⟩ := List.append_of_mem ran₁
  obtain ⟨c, d, rfl⟩ := List.append_of_mem ran₂
  obtain ⟨reason, settled⟩ := conflicts_wait_for_settling (before := a)
    (split.trans (List.append_assoc ..)) decided₁ backwards ⟨shows₂, by simp [split]⟩
    (conflict_symm conflicting) (.inr decided₂)
  exact settling_is_final (split.trans (List.append_assoc ..).symm) ⟨reason, by simp [settled]⟩ rfl

theorem conflict_graph_has_no_cycle : ¬Relation.TransGen (Precedes (history commands)) e e := by
  suffices ∀ e₁ e₂, Relation.TransGen (Precedes (history commands)) e₁ e₂ → e₁ < e₂ from
    fun cycle => Nat.lt_irrefl e (this _ _ cycle)
  intro _ _ path
  induction path with
  | single edge => exact conflicts_follow_epoch_order edge
  | tail _ edge ih => exact Nat.lt_trans ih (conflicts_follow_epoch_order edge)

theorem group_has_one_winner {branches i j}
    (split : history commands = before ++ .took (.speculate branches) :: after)
    (first : i < branches) (second : j < branches)
    (decided₁ : Decided (history commands) (nextEpoch before + i))
    (decided₂ : Decided (history commands) (nextEpoch before + j)) : i = j := by
  have branch {i} (inside : i < branches) :
      Branch (history commands) (nextEpoch before) (nextEpoch before + i) :=
    ⟨_, _, _, split, ⟨_, rfl⟩, rfl, by omega, Nat.add_lt_add_left inside _⟩
  exact Classical.byContradiction fun differ =>
    (reachable commands).winner_alone (by omega) (branch first) (branch second)
      (.inl ((decided_iff ..).1 decided₁)) (.inl ((decided_iff ..).1 decided₂))

end Proofs

end Hitherto.Settlement
