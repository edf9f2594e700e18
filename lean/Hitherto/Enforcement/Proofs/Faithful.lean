import Hitherto.Enforcement.Proofs.Notes

/-! Through any crashes, the ledger's rows are what stands by the commands and outputs. -/

namespace Hitherto.Enforcement

variable {State Event : Type} {monitor : Monitor State Event} {run : Run State Event}
  {history : History Event} {epoch : Nat}

/-- `tx` has kept what matters of `notes` and `endings`, which are the history's. -/
def Transaction.Keeps (tx : Transaction State Event) (notes : List (Note Event))
    (endings : List Ending) : Prop :=
  match tx.phase with
  | .idle => notes = [] ∧ endings = [] ∧ tx.row = []
  | .opened => endings = [] ∧ tx.row = [] ∧ tx.notes = notes ∧
    tx.stored.filter Note.isRecorded = notes.filter Note.isRecorded
  | .committing => endings = [] ∧ tx.row = [] ∧ tx.notes = notes ∧ tx.stored = notes
  | .aborting => endings = [] ∧ tx.row = [] ∧
    tx.notes.filter Note.isRecorded = notes.filter Note.isRecorded ∧
    tx.stored.filter Note.isRecorded = notes.filter Note.isRecorded
  | .settled ending => endings = [ending] ∧ tx.row = standing notes ending

theorem Transaction.Keeps.add {tx : Transaction State Event} {notes endings}
    (h : tx.Keeps notes endings) (active : tx.phase.holdsTurn) (note : Note Event) :
    (tx.add {} monitor note).Keeps (notes ++ [note]) endings := by
  unfold Keeps at h ⊢
  cases phase : tx.phase <;> cases recorded : note.isRecorded <;>
    simp_all [Transaction.add, Phase.holdsTurn]

theorem Run.obey_keeps {notes endings} (h : (run.transaction epoch).Keeps notes endings)
    (order : Order Event) :
    let (tx, output) := run.obey {} monitor epoch order
    tx.Keeps (notes ++ (noteOf order output).toList)
      (endings ++ (endingOf order output).toList) := by
  fun_cases obey {} monitor run epoch order <;>
    simp only [noteOf, endingOf, Option.toList, List.append_nil, Transaction.settle]
  all_goals first
    | exact h
    | exact Transaction.Keeps.add (by exact h) (by simp_all +zetaDelta [Phase.holdsTurn]) _
    | skip
  all_goals simp_all +zetaDelta [Transaction.Keeps]
  rw [standing_of_abort rfl, h.2.2.1, ← standing_of_abort rfl]

theorem Run.obey_phase (order : Order Event) :
    let tx := (run.obey {} monitor epoch order).1
    tx.plans = (run.transaction epoch).plans ∧
      if (run.transaction epoch).phase.holdsTurn then tx.phase ≠ .idle
      else tx = run.transaction epoch := by
  fun_cases obey {} monitor run epoch order <;>
    simp_all +zetaDelta [Transaction.add, Transaction.settle, Phase.holdsTurn]
  grind

structure Faithful (run : Run State Event) (history : History Event) : Prop where
  keeps : ∀ epoch,
    (run.transaction epoch).Keeps (history.notes epoch) (history.collect epoch endingOf)
  fresh : ∀ epoch, run.frontier ≤ epoch → (run.transaction epoch).phase = .idle
  alone : ∀ epoch, (.turn epoch 1, .ok) ∈ history →
    epoch < run.frontier ∧ (run.transaction epoch).plans = 1

theorem Run.step_on (order : Order Event) : run.step {} monitor (.on epoch order) =
    (run.put epoch (run.obey {} monitor epoch order).1, (run.obey {} monitor epoch order).2) := rfl

theorem History.collect_snoc {α : Type} {read : Order Event → Output → Option α} {command output} :
    collect (history ++ [(command, output)]) epoch read = history.collect epoch read ++
      match command with
      | .on other order => if other = epoch then (read order output).toList else []
      | _ => [] := by
  simp only [collect, List.filterMap_append, List.filterMap_cons, List.filterMap_nil]
  cases command <;> grind

theorem Faithful.step (h : Faithful run history) (command : Command Event) :
    Faithful (run.step {} monitor command).1
      (history ++ [(command, (run.step {} monitor command).2)]) := by
  obtain ⟨keeps, fresh, alone⟩ := h
  simp only [History.notes] at keeps
  cases command with
  | turn first plans =>
    simp only [Run.step, true_and]
    repeat' split
    all_goals refine ⟨fun epoch => ?_, ?_, ?_⟩
    all_goals try simp only [History.notes, History.collect_snoc, List.append_nil, Run.grant]
    any_goals exact keeps epoch
    any_goals grind
    split
    · have := keeps epoch
      simp only [Transaction.Keeps, fresh epoch (by omega)] at this
      simp [Transaction.Keeps, this]
    · exact keeps epoch
  | on epoch order =>
    have phase := run.obey_phase (monitor := monitor) (epoch := epoch) order
    rw [Run.step_on]
    refine ⟨fun other => ?_, ?_, ?_⟩ <;> simp only [Run.put, History.notes, History.collect_snoc]
    · by_cases same : other = epoch
      · simpa [same] using Run.obey_keeps (keeps epoch) order
      · simpa [same, Ne.symm same] using keeps other
    · grind [Phase.holdsTurn]
    · grind
  | crash =>
    refine ⟨fun epoch => ?_, ?_, ?_⟩ <;>
      simp only [Run.step, Transaction.recovered, History.notes, History.collect_snoc,
        List.append_nil]
    · have := keeps epoch
      cases phase : (run.transaction epoch).phase <;> simp_all [Transaction.Keeps]
    · grind
    · grind

theorem Faithful.rows (h : Faithful run history) (epoch : Nat) :
    run.rows 0 epoch = history.below epoch := by
  simp only [Run.rows, History.below, List.range_eq_range', Nat.sub_zero, History.ending]
  congr 1; funext other
  have := h.keeps other
  unfold Transaction.Keeps at this
  split at this <;> simp [this]

end Hitherto.Enforcement
