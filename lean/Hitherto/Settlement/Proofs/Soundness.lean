import Hitherto.Settlement.Proofs.Crash
import Hitherto.Settlement.Proofs.Histories
import Hitherto.Settlement.Proofs.KeepsCalls
import Hitherto.Settlement.Proofs.KeepsRecords

/-!
# Every reachable transaction is sound

And it is settled exactly when the history says so, after which nothing happens to it.
-/

namespace Hitherto.Settlement.Reachable

variable {h : List Event} {w saved : World} {e n : Nat}

theorem sound_and_unborn (r : Reachable h w saved) (e : Nat) :
    Sound (w e) (saved e) (audit h e) ∧
      (nextEpoch h ≤ e → (w e).phase = .absent ∧ (audit h e).count = 0) := by
  induction r generalizing e with
  | init => exact ⟨.init, fun _ => ⟨rfl, rfl⟩⟩
  | note _ inert ih => simpa [audit_inert inert.1, inert.2] using ih e
  | move _ m ih =>
    obtain ⟨sound, unborn⟩ := ih e
    rw [m.audit, m.nextEpoch, World.put]
    split
    · subst_vars
      exact ⟨⟨m.txOk sound, fun _ => m.callOk sound, fun _ => m.tied sound⟩,
        fun late => absurd (unborn late).1 (m.unsettled sound).1⟩
    · exact ih e
  | enter _ b ih =>
    obtain ⟨sound, unborn⟩ := ih e
    rw [audit_inert b.subject, nextEpoch_snoc, World.enter]
    split
    next new => exact ⟨sound.enter (unborn new.1).1 (unborn new.1).2 b, by omega⟩
    · exact ⟨sound, fun _ => unborn (by omega)⟩
  | save _ ih => exact ⟨(ih e).1.save, (ih e).2⟩
  | crash _ clean ih =>
    have := (ih e).1.restored (clean e)
    exact ⟨(ih e).1.crash (clean e), by grind⟩

theorem sound (r : Reachable h w saved) (e : Nat) : Sound (w e) (saved e) (audit h e) :=
  (r.sound_and_unborn e).1

theorem unborn (r : Reachable h w saved) (late : nextEpoch h ≤ e) :
    (w e).phase = .absent ∧ (audit h e).count = 0 := (r.sound_and_unborn e).2 late

theorem settle_iff (r : Reachable h w saved) (e : Nat) (reason : Option String) :
    .gave (.settle e reason) ∈ h ↔
      ((w e).phase = .committed ∨ (w e).phase = .aborted) ∧ (w e).reason = reason := by
  induction r with
  | init => simp
  | @note _ _ _ x _ inert ih =>
    have : .gave (.settle e reason) ≠ x := by rintro rfl; cases inert.1
    simpa [this] using ih
  | move r m ih =>
    have unsettled := m.unsettled (r.sound _)
    have := m.settles unsettled
    simp only [List.mem_append, Option.mem_toList, World.put]
    grind
  | enter r b ih =>
    have := r.unborn (e := e)
    cases b <;> grind [World.enter]
  | save _ ih => exact ih
  | crash r clean ih => have := (r.sound e).restored (clean e); grind

theorem settled_iff (r : Reachable h w saved) :
    Settled h e ↔ (w e).phase = .committed ∨ (w e).phase = .aborted := by
  simp [Settled, r.settle_iff]

theorem silent (r : Reachable h w saved) :
    ¬Occurs h fun before x => Settled before e ∧ x.subject = some e := by
  induction r with
  | init => simp
  | note _ inert ih => simp only [occurs_snoc, ih, inert.1]; simp
  | @move _ _ _ _ x _ r m ih =>
    cases x with
    | none => simpa using ih
    | some x =>
      have := m.unsettled (r.sound _)
      have := m.subject
      simp only [Option.toList, occurs_snoc, ih, r.settled_iff]
      grind
  | enter _ b ih => simp only [occurs_snoc, ih, b.subject]; simp
  | save _ ih | crash _ _ ih => exact ih

theorem committed (r : Reachable h w saved) (committed : Committed h e) :
    (w e).phase = .committed ∧ (w e).committed := by
  have := (r.settle_iff ..).1 committed
  have := (r.sound e).phases
  grind

theorem aborted (r : Reachable h w saved) (aborted : Aborted h e) : (w e).phase = .aborted := by
  obtain ⟨_, aborted⟩ := aborted
  have := (r.settle_iff ..).1 aborted
  have := (r.sound e).phases
  grind

end Hitherto.Settlement.Reachable
