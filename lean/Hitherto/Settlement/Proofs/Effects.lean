import Hitherto.Settlement.Proofs.Invariant

/-!
# What a move can do

The few facts about a move, and about a sound transaction, that matter to other transactions.
-/

namespace Hitherto.Settlement

variable {w : World} {e n : Nat} {t t' d : Tx} {a : Audit} {x : Option Event}

namespace Sound

theorem job (sound : Sound t d a) (job : (t.calls.get n).job ≠ .none) :
    t.unsettled ∧ t.phase ≠ .stuck := by
  have := sound.call n
  clauses

theorem phases (sound : Sound t d a) :
    (t.committed → t.phase.recorded) ∧
      (t.phase = .committing ∨ t.phase = .committed → t.committed) ∧
      (t.phase = .waiting → t.group = none ∨ t.picked) ∧
      (t.phase = .committed → t.reason = none) ∧ (t.phase = .aborted → t.reason ≠ none) ∧
      (t.committed → t.phase = .aborted → t.reason = some "declined") := by
  have := sound.tx
  clauses

theorem taken (sound : Sound t d a) (ran : (a.story n).attempt ≠ .never) : 0 < n ∧ n ≤ a.count := by
  have := sound.call n
  clauses

/-- No crash loses a write that was run, or any call of a transaction that can still commit. -/
theorem remembers (sound : Sound t d a) (ran : (a.story n).attempt ≠ .never)
    (matters : (a.story n).writes ∨ t.hopeful) :
    (t.calls.get n).reached ∧ (t.calls.get n).call = (a.story n).call ∧ t.phase ≠ .absent ∧
      ((a.story n).call.deferred → t.committed) := by
  have := sound.call n
  clauses

theorem saved_call (sound : Sound t d a) (kept : (d.restore.calls.get n).state ≠ .absent) :
    (t.calls.get n).state ≠ .absent ∧ (d.restore.calls.get n).call = (t.calls.get n).call := by
  have := (sound.tied n).1
  grind [Tx.get_restore, Entry.restore]

end Sound

namespace Move

theorem unsettled (m : Move w e t x t') (sound : Sound t d a) : t.unsettled := by
  cases m
  case answer guard => exact (sound.job (n := ‹_›) (by grind)).1
  case conclude guard => exact (sound.job guard.1).1
  all_goals grind

theorem phases (m : Move w e t x t') : t'.group = t.group ∧ (t'.undecided → t.undecided) ∧
    (t'.committed = t.committed ∨ t.phase = .waiting ∧ t'.phase = .committing) := by
  cases m
  all_goals first | exact ⟨rfl, id, .inl rfl⟩ | (unfold_move; grind)

theorem hopeful (m : Move w e t x t') : t'.hopeful → t.hopeful := by
  cases m
  all_goals first | exact id | (unfold_move; grind)

theorem relied (m : Move w e t x t') : ∃ new, t'.relied = new ++ t.relied ∧ w.Clear e new := by
  cases m
  case «open» clear | rely clear | ask clear | decide clear => exact ⟨_, rfl, clear⟩
  all_goals exact ⟨[], rfl, by simp [World.Clear]⟩

theorem committed (m : Move w e t x t') (committed : t'.committed) :
    t.committed ∨ w.Clear e t.footprint ∧ t.footprint ⊆ t'.relied ∧ t'.calls = t.calls := by
  cases m
  case decide clear => exact .inr ⟨clear, List.subset_append_left .., rfl⟩
  all_goals exact .inl committed

theorem picked (m : Move w e t x t') (picked : t'.picked) :
    t.picked ∨ t.active ∧ ∀ other ≠ e, (w other).undecided → (w other).group ≠ t.group := by
  cases m
  case pick active alone => exact .inr ⟨active, alone⟩
  all_goals exact .inl picked

theorem settles (m : Move w e t x t') (unsettled : t.unsettled) :
    t'.unsettled ∧ (∀ other reason, x ≠ some (.gave (.settle other reason))) ∨
      x = some (.gave (.settle e t'.reason)) ∧ (t'.phase = .committed ∨ t'.phase = .aborted) ∧
        t'.committed = t.committed ∧
        ∀ other, e < other → (w other).undecided → ¬conflict t.written (w other).optimistic := by
  cases m
  case settle spoilt => exact .inr ⟨rfl, by grind, rfl, spoilt⟩
  case decline spoilt => exact .inr ⟨rfl, .inr rfl, rfl, spoilt⟩
  all_goals
    refine .inl ⟨?_, by simp⟩
    first | exact unsettled | (unfold_move; grind)

/-- A call keeps what it asks for, unless it is new; and it starts only on what it has relied on. -/
theorem calls (m : Move w e t x t') (sound : Sound t d a) (n : Nat) :
    (t'.calls.get n).call = (t.calls.get n).call ∧
        (t'.calls.get n).guarded = (t.calls.get n).guarded ∧
        ((t'.calls.get n).state ≠ .absent → (t.calls.get n).state ≠ .absent) ∧
        (t.undecided → (t'.calls.get n).reached →
          (t.calls.get n).reached ∨ (t.calls.get n).needs ⊆ t.relied) ∨
      t.phase = .open ∧ ¬(t'.calls.get n).reached ∧
        ∀ other, e < other → ¬conflict (t'.calls.get n).call.claims (w other).relied := by
  have busy : (t.calls.get n).job ≠ .none → (t.calls.get n).reached := by
    have := sound.call n
    cases job : (t.calls.get n).job <;> clauses
  cases m
  case resolve answer _ =>
    have := sound.call t.stuckAt
    have : (t.calls.get t.stuckAt).reached := by clauses
    left; unfold_move; cases answer <;> grind [Entry.resolve, Entry.acknowledge]
  case take => unfold_move; grind
  all_goals first
    | exact .inl ⟨rfl, rfl, id, fun _ => .inl⟩
    | (left; unfold_move
       grind [Entry.drop, Entry.giveUp, Entry.answer, Entry.conclude, Entry.acknowledge])

end Move

end Hitherto.Settlement
