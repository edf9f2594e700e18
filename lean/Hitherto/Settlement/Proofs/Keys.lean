import Hitherto.Settlement.Proofs.Outcomes
import Hitherto.Settlement.Proofs.Prefixes

/-!
# A key commits once

A keyed transaction opens only when each earlier one with its key has aborted or was lost in a
crash (S25), and neither of those ever changes.
-/

namespace Hitherto.Settlement

variable {h : List Event} {w saved : World} {t t' : Tx} {e e₁ e₂ : Nat} {key : String} {x : Event}

theorem keyed_snoc : Keyed (h ++ [x]) e key ↔ Keyed h e key ∨
    nextEpoch h = e ∧ ∃ reads writes wait, x = .took (.begin reads writes (some key) wait) := by
  have occurs {h} : Keyed h e key ↔ Occurs h fun before x =>
      nextEpoch before = e ∧ ∃ reads writes wait, x = .took (.begin reads writes (some key) wait) :=
    ⟨fun ⟨_, _, _, _, _, split, epoch⟩ => ⟨_, _, _, split, epoch, _, _, _, rfl⟩,
      fun ⟨_, _, _, split, epoch, _, _, _, is⟩ => ⟨_, _, _, _, _, is ▸ split, epoch⟩⟩
  rw [occurs, occurs, occurs_snoc]

theorem Keyed.born (keyed : Keyed h e key) : e < nextEpoch h := by
  obtain ⟨_, _, _, _, _, rfl, rfl⟩ := keyed
  simp [nextEpoch, Event.begins]
  omega

theorem Keyed.before (keyed : Keyed (h ++ [x]) e key) (none : x.begins = 0) : Keyed h e key :=
  (keyed_snoc.1 keyed).elim id fun ⟨_, _, _, _, is⟩ => by subst is; cases none

theorem Move.keyed {mover x} (m : Move w mover t x t') (keyed : Keyed (h ++ x.toList) e key) :
    Keyed h e key := by
  cases x with
  | none => simpa using keyed
  | some x => exact keyed.before m.subject.2

/-- It has opened, and has decided to commit or still may. -/
abbrev Tx.admitted (t : Tx) : Prop := t.active ∨ t.phase = .waiting ∨ t.committed

theorem Move.admitted {x} (m : Move w e t x t') :
    t'.key = t.key ∧ (t'.admitted → t.admitted ∨ w.KeyFree e) := by
  cases m
  case «open» guard _ => exact ⟨rfl, fun _ => .inr guard.2⟩
  all_goals refine ⟨rfl, ?_⟩; first | exact .inl | (unfold_move; grind)

namespace Reachable

theorem key_kept (r : Reachable h w saved) (keyed : Keyed h e key) :
    ((w e).phase ≠ .absent → (w e).key = key) ∧
      ((saved e).phase ≠ .absent → (saved e).key = key) := by
  induction r with
  | init => simp
  | note _ inert ih => exact ih (keyed.before inert.2)
  | move r m ih =>
    have := ih (m.keyed keyed)
    have := m.admitted.1
    have := (m.unsettled (r.sound _)).1
    grind [World.put]
  | @enter _ w saved _ _ r b ih =>
    obtain old | ⟨rfl, _, _, _, rfl⟩ := keyed_snoc.1 keyed
    · rw [World.enter, if_neg (by have := old.born; omega)]
      exact ih old
    · cases b
      have absent := (r.unborn (Nat.le_refl _)).1
      have := (r.sound (nextEpoch ‹_›)).tx
      exact ⟨by simp [World.enter, Event.begins], by clauses⟩
  | save _ ih => have := ih keyed; grind
  | crash _ _ ih => have := ih keyed; grind [Tx.restore]

theorem key_excludes (r : Reachable h w saved) (earlier : e₁ < e₂) (keyed₁ : Keyed h e₁ key)
    (keyed₂ : Keyed h e₂ key) (admitted : (w e₂).admitted) :
    (w e₁).phase = .aborted ∨ (w e₁).phase = .absent := by
  induction r with
  | init => exact .inr rfl
  | note _ inert ih => exact ih (keyed₁.before inert.2) (keyed₂.before inert.2) admitted
  | @move _ w _ e _ _ r m ih =>
    replace ih := ih (m.keyed keyed₁) (m.keyed keyed₂)
    have unsettled := m.unsettled (r.sound e)
    by_cases second : e₂ = e
    case neg => simp only [World.put, if_neg second] at admitted ⊢; grind
    subst second
    simp only [World.put, if_true, if_neg (Nat.ne_of_lt earlier)] at admitted ⊢
    obtain old | ⟨clear, unbound⟩ := m.admitted.2 admitted
    · exact ih old
    have key₁ := (r.key_kept (m.keyed keyed₁)).1
    have key₂ := (r.key_kept (m.keyed keyed₂)).1 unsettled.1
    have : ¬(w e₁).unsettled := fun holds => clear e₁ earlier <| conflict_iff.2
      ⟨⟨["#run", key], true⟩,
        by unfold Tx.claims; split <;> simp [Tx.footprint, Tx.keyClaims, key₁ holds.1],
        ⟨["#run", key], true⟩, by simp [Tx.keyClaims, key₂], by simp [Claim.conflicts]⟩
    have := unbound e₁ (by simp [key₂])
    have := (r.sound e₁).phases.2.1
    grind
  | enter _ b ih =>
    obtain old₂ | ⟨rfl, _, _, _, rfl⟩ := keyed_snoc.1 keyed₂
    · have := old₂.born
      rw [World.enter, if_neg (by omega)] at admitted ⊢
      exact ih ((keyed_snoc.1 keyed₁).resolve_right (by omega)) old₂ admitted
    · cases b
      simp [World.enter, Event.begins, Tx.admitted, Tx.active] at admitted
  | save _ ih => exact ih keyed₁ keyed₂ admitted
  | crash r clean ih =>
    have := (r.sound e₁).restored (clean e₁)
    have := (r.sound e₂).restored (clean e₂)
    have := (r.sound e₁).tx.2.2.2.2.2.2.2.2.2.2.2.2.1
    have := ih keyed₁ keyed₂ (by grind)
    grind

end Reachable

namespace Proofs

variable {commands : List Command}

theorem key_decides_again_only_after_a_decline (earlier : e₁ < e₂)
    (keyed₁ : Keyed (history commands) e₁ key) (keyed₂ : Keyed (history commands) e₂ key)
    (decided₁ : Decided (history commands) e₁) (decided₂ : Decided (history commands) e₂) :
    Declined (history commands) e₁ := by
  have r := reachable commands
  have committed := (decided_iff ..).1 decided₁
  have phases := (r.sound e₁).phases
  have := r.key_excludes earlier keyed₁ keyed₂ (.inr (.inr ((decided_iff ..).1 decided₂)))
  exact ⟨decided₁, (r.settle_iff ..).2 (by grind)⟩

theorem key_commits_once (keyed₁ : Keyed (history commands) e₁ key)
    (keyed₂ : Keyed (history commands) e₂ key) (committed₁ : Committed (history commands) e₁)
    (committed₂ : Committed (history commands) e₂) : e₁ = e₂ := by
  have r := reachable commands
  have first := r.committed committed₁
  have second := r.committed committed₂
  have := fun earlier => r.key_excludes earlier keyed₁ keyed₂ (.inr (.inr second.2))
  have := fun earlier => r.key_excludes earlier keyed₂ keyed₁ (.inr (.inr first.2))
  grind

end Proofs

end Hitherto.Settlement
