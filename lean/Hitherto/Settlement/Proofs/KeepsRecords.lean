import Hitherto.Settlement.Proofs.Effects

/-!
# Every move keeps `TxOk` and `Tied`

So whatever a move changes without asking for a record, a crash can afford to lose.
-/

namespace Hitherto.Settlement

variable {w : World} {e n : Nat} {t t' d : Tx} {a : Audit} {z : Entry} {y : Story} {count : Nat}

theorem Move.txOk {x} (m : Move w e t x t') (sound : Sound t d a) : TxOk t' d (a.after x) := by
  have old := sound.tx
  cases m
  case conclude guard => have := sound.job guard.1; unfold_move; clauses
  case resolve answer _ => cases answer <;> unfold_move <;> clauses
  case stick n _ _ _ | decline n _ _ _ =>
    have := sound.tied n
    unfold_move; clauses
  all_goals unfold_move; clauses

theorem Move.tied_silent (m : Move w e t none t') (tx : TxOk t d a)
    (call : CallOk t count n (t.calls.get n) y) (old : Tied t d n (t.calls.get n) z) :
    Tied t' d n (t'.calls.get n) z := by
  cases m
  case decide => unfold_move; clauses
  all_goals clear call; unfold_move; clauses

theorem Move.tied_gave {act} (m : Move w e t (some (.gave act)) t') (tx : TxOk t d a)
    (call : CallOk t count n (t.calls.get n) y) (old : Tied t d n (t.calls.get n) z) :
    Tied t' d n (t'.calls.get n) z := by
  cases m
  case stickAgain => exact old
  case ask => exact old
  case stick | settle => clear call; clauses
  case decline k _ _ _ => only_call n k using old; clauses
  case refuse k _ | start k _ _ _ | rerun k _ _ | release k _ _ | lookUp k _ | undo k _ =>
    only_call n k using old; clauses

theorem Move.tied_took {c} (m : Move w e t (some (.took c)) t') (tx : TxOk t d a)
    (call : CallOk t a.count n (t.calls.get n) y) (old : Tied t d n (t.calls.get n) z) :
    Tied t' d n (t'.calls.get n) z := by
  cases m
  case take => only_call n t.count + 1 using old; clauses
  case «seal» | approve => clear call; clauses
  case rollBack => clear call; unfold_move; split <;> clauses
  case retry k _ _ _ => only_call n k using old; clauses
  case answer k _ _ => only_call n k using old; simp only [Entry.answer]; clauses
  case conclude k _ _ => only_call n k using old; simp only [Entry.conclude]; clauses
  case resolve answer _ =>
    only_call n t.stuckAt using old
    cases answer <;> simp only [Entry.resolve] <;> clauses

theorem Move.tied {x} (m : Move w e t x t') (sound : Sound t d a) :
    Tied t' d n (t'.calls.get n) (d.calls.get n) :=
  match x with
  | none => m.tied_silent sound.tx (sound.call n) (sound.tied n)
  | some (.gave _) => m.tied_gave sound.tx (sound.call n) (sound.tied n)
  | some (.took _) => m.tied_took sound.tx (sound.call n) (sound.tied n)

end Hitherto.Settlement
