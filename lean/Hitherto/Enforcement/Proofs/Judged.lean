import Hitherto.Enforcement.Proofs.Faithful

/-! Each transaction is judged on a state that the rows before it give, and those rows are final. -/

namespace Hitherto.Enforcement

variable {State Event : Type} {monitor : Monitor State Event} {run : Run State Event}
  {history : History Event} {epoch : Nat} {state : State} {tx : Transaction State Event}

/-- No row below `epoch` can change any more, and `state` is the monitor's after them. -/
structure Run.Final (run : Run State Event) (monitor : Monitor State Event) (epoch : Nat)
    (state : State) : Prop where
  passed : epoch ≤ run.frontier
  quiet : ∀ other < epoch, (run.transaction other).phase.holdsTurn = false
  folds : state = monitor.after monitor.start (run.rows 0 epoch)

theorem Run.Final.extend {first : Nat} (h : run.Final monitor first state) (le : first ≤ epoch)
    (passed : epoch ≤ run.frontier)
    (quiet : ∀ other < epoch, first ≤ other → (run.transaction other).phase.holdsTurn = false) :
    run.Final monitor epoch (monitor.after state (run.rows first epoch)) := by
  refine ⟨passed, fun other lt => by have := h.quiet other; grind, ?_⟩
  obtain ⟨more, rfl⟩ := Nat.exists_eq_add_of_le le
  simp [h.folds, ← Monitor.after_append, rows, ← List.range'_append_1]

theorem Run.Final.congr {next : Run State Event} (h : run.Final monitor epoch state)
    (passed : epoch ≤ next.frontier)
    (same : ∀ other < epoch, (next.transaction other).phase.holdsTurn = false ∧
      (next.transaction other).row = (run.transaction other).row) :
    next.Final monitor epoch state := by
  refine ⟨passed, fun other lt => (same other lt).1, h.folds.trans (congrArg _ ?_)⟩
  simp only [rows, List.flatMap_def]
  exact congrArg _ (List.map_congr_left fun other mem => (same other (by simpa using mem)).2.symm)

theorem Run.Final.step (h : run.Final monitor epoch state) (command : Command Event) :
    (run.step {} monitor command).1.Final monitor epoch state := by
  have ⟨passed, quiet, _⟩ := h
  cases command with
  | turn first plans =>
    simp only [Run.step, true_and]
    repeat' split
    any_goals exact h
    apply h.congr <;> simp only [grant] <;> grind
  | on other order =>
    have := run.obey_phase (monitor := monitor) (epoch := other) order
    rw [Run.step_on]
    apply h.congr <;> simp only [put] <;> grind
  | crash =>
    refine h.congr passed ?_
    simp only [Run.step, Transaction.recovered]
    grind [Phase.holdsTurn]

/-- What holds of an open transaction, whatever the others do. -/
structure Transaction.Tidy (tx : Transaction State Event) (monitor : Monitor State Event) :
    Prop where
  ordered : InOrder tx.notes
  bounded : ∀ note ∈ tx.notes, note.restsOn ≤ tx.count
  live : tx.live = monitor.after tx.start (tentative tx.notes)
  passes : tx.plans = 1 → monitor.passes tx.start (tentative tx.notes)

theorem Transaction.Tidy.add (h : tx.Tidy monitor) {note : Note Event} {count : Nat}
    (event : note.event.isSome) (grows : tx.count ≤ count) (bound : note.restsOn ≤ count)
    (write : note.isWrite → tx.count < note.restsOn ∧
      (tx.plans = 1 → monitor.holds (monitor.after tx.live [note]))) :
    ({ tx with count }.add {} monitor note).Tidy monitor := by
  have bounded := h.bounded
  refine ⟨List.pairwise_append.2 ⟨h.ordered, by simp, by grind⟩, ?_, ?_, fun alone => ?_⟩ <;>
    simp only [Transaction.add]
  · grind
  · rw [if_neg (by simp [Option.isSome_iff_ne_none.1 event]), tentative_event event,
      Monitor.after_append, ← h.live]
    split <;> rfl
  · exact Monitor.passes_event (h.passes alone) event fun w => h.live ▸ (write w).2 alone

theorem Transaction.Tidy.rollBack (h : tx.Tidy monitor) (first : Nat) :
    (tx.add {} monitor (.rolledBack first tx.count)).Tidy monitor := by
  have bounded := h.bounded
  refine ⟨List.pairwise_append.2 ⟨h.ordered, by simp, by simp [Note.isWrite]⟩, ?_, rfl,
    fun alone => ?_⟩ <;>
    simp only [Transaction.add]
  · grind [Note.restsOn]
  · rw [tentative_rollback bounded]
    exact Monitor.passes_rollback (h.ordered.filter _) (h.passes alone) first

/-- `final` says which states are those of final rows. -/
def Transaction.Judged (tx : Transaction State Event) (monitor : Monitor State Event)
    (final : Nat → State → Prop) (epoch : Nat) : Prop :=
  match tx.phase with
  | .idle | .aborting => True
  | .opened => final tx.first tx.start ∧ tx.first ≤ epoch ∧ epoch < tx.first + tx.plans ∧
    tx.Tidy monitor
  | .committing => ∃ state, final epoch state ∧ monitor.passes state (tentative tx.notes)
  | .settled ending =>
    ending.commits → ending.abandoned = [] → ∃ state, final epoch state ∧
      monitor.passes state tx.row

theorem Transaction.Judged.mono {final more : Nat → State → Prop}
    (h : tx.Judged monitor final epoch)
    (sub : ∀ epoch state, final epoch state → more epoch state) : tx.Judged monitor more epoch := by
  unfold Judged at h ⊢
  split <;> simp only [*] at h <;> grind

/-- At its decision, the rows below it are final, and its writes pass after them. -/
theorem Run.decision_passes (h : (run.transaction epoch).Judged monitor (run.Final monitor) epoch)
    (opened : (run.transaction epoch).phase = .opened) (passed : epoch ≤ run.frontier)
    (last : ¬ (run.rivals epoch).any (·.phase.holdsTurn))
    (again : (run.transaction epoch).plans = 1 ∨ run.stillAllows monitor epoch) :
    ∃ state, run.Final monitor epoch state ∧
      monitor.passes state (tentative (run.transaction epoch).notes) := by
  simp only [Transaction.Judged, opened] at h
  obtain ⟨final, low, high, tidy⟩ := h
  obtain alone | again := again
  · rw [show (run.transaction epoch).first = epoch by omega] at final
    exact ⟨_, final, tidy.passes alone⟩
  · refine ⟨_, final.extend low passed fun other lt le => ?_, (Bool.and_eq_true _ _ ▸ again).2⟩
    refine Bool.eq_false_iff.2 fun holds =>
      last (List.any_eq_true.2 ⟨_, List.mem_map_of_mem ?_, holds⟩)
    simp only [List.mem_filter, List.mem_range'_1, decide_eq_true_eq]; omega

theorem Run.obey_judged (h : (run.transaction epoch).Judged monitor (run.Final monitor) epoch)
    (passed : (run.transaction epoch).phase = .opened → epoch ≤ run.frontier)
    (order : Order Event) :
    (run.obey {} monitor epoch order).1.Judged monitor (run.Final monitor) epoch := by
  have adds {count note} (opened : (run.transaction epoch).phase = .opened)
      (tidy : (run.transaction epoch).Tidy monitor →
        ({ run.transaction epoch with count }.add {} monitor note).Tidy monitor) :
      ({ run.transaction epoch with count }.add {} monitor note).Judged monitor (run.Final monitor)
        epoch := by
    simp only [Transaction.Judged, opened] at h
    rw [Transaction.Judged, show Transaction.phase _ = .opened from by exact opened]
    exact ⟨h.1, h.2.1, h.2.2.1, tidy h.2.2.2⟩
  unfold obey
  simp only [if_true]
  split <;> (repeat' split) <;> try first | exact h | exact trivial
  next opened => exact adds opened (·.add rfl (Nat.le_refl _) (Nat.zero_le _) nofun)
  next kind _ opened allowed =>
    refine adds opened
      (·.add rfl (Nat.le_succ _) (by cases kind <;> simp [Note.restsOn]) fun write => ?_)
    refine ⟨by cases kind <;> simp_all [Note.restsOn, Note.isWrite], fun alone => ?_⟩
    rwa [allows, if_pos alone] at allowed
  next opened fits =>
    exact adds opened (·.add rfl (Nat.le_refl _) (Nat.le_trans (Nat.le_of_lt fits.2) fits.1) nofun)
  next aborting _ => simp only [Transaction.Judged, Transaction.add, aborting]
  next opened fits => exact adds opened (·.add rfl (Nat.le_refl _) fits nofun)
  next committing _ =>
    simp only [Transaction.Judged, Transaction.add, committing] at h ⊢
    obtain ⟨state, final, passes⟩ := h
    exact ⟨state, final, Monitor.passes_event passes rfl nofun⟩
  next opened => exact adds opened (·.rollBack _)
  next opened last again =>
    exact decision_passes h opened (passed opened) last (by simpa using again)
  next committing =>
    simp only [Transaction.Judged, Transaction.settle, committing] at h ⊢
    exact fun _ none => by rwa [standing_of_commit rfl none, ← tentative_eq]
  next => exact nofun

structure Sound (monitor : Monitor State Event) (run : Run State Event) (history : History Event) :
    Prop extends Faithful run history where
  cache : run.Final monitor run.cachedTo run.cached
  judged : ∀ epoch, (run.transaction epoch).Judged monitor (run.Final monitor) epoch

theorem Sound.new : Sound monitor (Run.new monitor) [] :=
  ⟨⟨fun _ => ⟨rfl, rfl, rfl⟩, fun _ _ => rfl, nofun⟩, ⟨Nat.le_refl _, nofun, rfl⟩, fun _ => trivial⟩

theorem Sound.step (h : Sound monitor run history) (command : Command Event) :
    Sound monitor (run.step {} monitor command).1
      (history ++ [(command, (run.step {} monitor command).2)]) := by
  have stays (epoch state) (final : run.Final monitor epoch state) := final.step command
  suffices both : let next := (run.step {} monitor command).1
      next.Final monitor next.cachedTo next.cached ∧
        ∀ epoch, (next.transaction epoch).Judged monitor (next.Final monitor) epoch from
    ⟨h.toFaithful.step command, both.1, both.2⟩
  have fresh := h.fresh
  cases command with
  | turn first plans =>
    simp only [Run.step, true_and]
    repeat' split
    iterate 2 exact ⟨h.cache, h.judged⟩
    rename_i timely free
    simp only [Run.step, true_and, timely, free, if_false] at stays
    have passed := h.cache.passed
    have quiet (other) : (run.transaction other).phase.holdsTurn = false := by
      grind [Phase.holdsTurn]
    have final : (run.grant monitor first plans).Final monitor first _ :=
      have wider : { run with frontier := first }.Final monitor run.cachedTo run.cached :=
        ⟨by simp only; omega, h.cache.quiet, h.cache.folds⟩
      (wider.extend (epoch := first) (by omega) (Nat.le_refl _) fun _ _ _ => quiet _).congr
        (Nat.le_add_right ..) (by simp only [Run.grant]; grind)
    refine ⟨final, fun epoch => ?_⟩
    by_cases within : first ≤ epoch ∧ epoch < first + plans
    · rw [show (run.grant monitor first plans).transaction epoch = _ from if_pos within]
      exact ⟨final, within.1, within.2, .nil, nofun, rfl, fun _ => rfl⟩
    · rw [show (run.grant monitor first plans).transaction epoch = _ from if_neg within]
      exact (h.judged epoch).mono stays
  | on other order =>
    refine ⟨stays _ _ h.cache, fun epoch => .mono ?_ stays⟩
    simp only [Run.step_on, Run.put]
    split
    · subst epoch; exact Run.obey_judged (h.judged _) (by grind) order
    · exact h.judged epoch
  | crash =>
    refine ⟨⟨Nat.zero_le _, nofun, rfl⟩, fun epoch => .mono ?_ stays⟩
    have judged := h.judged epoch
    have keeps := h.keeps epoch
    cases phase : (run.transaction epoch).phase <;>
      simp_all [Run.step, Transaction.recovered, Transaction.Judged, Transaction.Keeps]

end Hitherto.Enforcement
