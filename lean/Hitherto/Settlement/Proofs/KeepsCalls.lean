import Hitherto.Settlement.Proofs.Invariant

/-!
# Every move keeps `CallOk`

The moves are taken in groups, by the event that they show, to keep each proof small.
-/

namespace Hitherto.Settlement.Move

variable {w : World} {e n : Nat} {t t' d : Tx} {a : Audit}

theorem callOk_silent (m : Move w e t none t') (tx : TxOk t d a)
    (old : CallOk t a.count n (t.calls.get n) (a.story n)) :
    CallOk t' a.count n (t'.calls.get n) (a.story n) := by
  cases m <;> unfold_move <;> clauses

theorem callOk_gave {act} (m : Move w e t (some (.gave act)) t') (tx : TxOk t d a)
    (old : CallOk t a.count n (t.calls.get n) (a.story n)) :
    CallOk t' (a.see (.gave act)).count n (t'.calls.get n) ((a.see (.gave act)).story n) := by
  cases m
  case stickAgain => exact old
  case ask | stick | settle => unfold_move; clauses
  case decline k _ all _ => have := all n; clear all; only_call n k using old; clauses
  case refuse k _ | start k _ _ _ | rerun k _ _ | release k _ _ | lookUp k _ | undo k _ =>
    only_call n k using old; clauses

theorem callOk_report {other k outcome} (m : Move w e t (some (.took (.report other k outcome))) t')
    (tx : TxOk t d a) (old : CallOk t a.count n (t.calls.get n) (a.story n)) :
    CallOk t' a.count n (t'.calls.get n) ((a.see (.took (.report other k outcome))).story n) := by
  have kinds := (t.calls.get n).call.kinds
  have outcomes := outcome.cases
  cases m
  case retry => only_call n k using old; clauses
  case answer =>
    only_call n k using old; simp only [Entry.answer] at *; (repeat' split) <;> clauses
  case conclude guard =>
    only_call n k using old
    have jobs := (t.calls.get n).job.cases guard.1
    simp only [Entry.conclude]; (repeat' split) <;> clauses

theorem callOk_took {c} (m : Move w e t (some (.took c)) t') (tx : TxOk t d a)
    (old : CallOk t a.count n (t.calls.get n) (a.story n)) :
    CallOk t' (a.see (.took c)).count n (t'.calls.get n) ((a.see (.took c)).story n) := by
  cases c
  case report => exact m.callOk_report tx old
  case resolve answer =>
    cases m
    have same : a.stuckAt = t.stuckAt := by clauses
    have kinds := (t.calls.get n).call.kinds
    cases answer <;> simp only [Audit.see, Entry.resolve, same] <;>
      only_call n t.stuckAt using old <;> clauses
  case call =>
    cases m
    have same : t.count = a.count := by clauses
    simp only [Tx.take, same]
    only_call n a.count + 1 using old
    clauses
  all_goals cases m <;> unfold_move <;> clauses

theorem callOk {x} (m : Move w e t x t') (sound : Sound t d a) :
    CallOk t' (a.after x).count n (t'.calls.get n) ((a.after x).story n) :=
  match x with
  | none => m.callOk_silent sound.tx (sound.call n)
  | some (.gave _) => m.callOk_gave sound.tx (sound.call n)
  | some (.took _) => m.callOk_took sound.tx (sound.call n)

end Hitherto.Settlement.Move
