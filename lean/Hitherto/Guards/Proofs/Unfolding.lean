import Hitherto.Guards.Proofs.Parts
import Hitherto.Guards.Proofs.Time

/-! The semantics at an event, in terms of the semantics at the previous one (the table in M5). -/

namespace Hitherto.Guards.Run

attribute [-simp] Fin.getElem_fin

variable {run : Run} {c d e : run.Event} {f g : Formula} {A : Lifeline} {file : File}
  {kept : Valuation run}

local notation "Holds" => HoldsWith file kept

/-- How many of the first `n` lines are on `A`. -/
def count (run : Run) (A : Lifeline) (n : Nat) : Nat := (run.toList.take n).countP (·.lifeline = A)

theorem count_succ (e : run.Event) :
    count run A (e + 1) = count run A e + if run[e].lifeline = A then 1 else 0 := by
  simp [count, List.take_add_one, List.countP_cons, Fin.getElem_fin]

theorem count_mono {m n : Nat} (le : m ≤ n) : count run A m ≤ count run A n :=
  (List.take_sublist_take_left le).countP_le

theorem count_gap {m n : Nat} (le : m ≤ n) (bound : n ≤ run.size)
    (gap : ∀ c : run.Event, m ≤ c → c < n → run[c].lifeline ≠ A) :
    count run A n = count run A m := by
  induction le with
  | refl => rfl
  | @step n le ih =>
    rw [count_succ ⟨n, bound⟩, if_neg (gap ⟨n, bound⟩ le (Nat.lt_succ_self n))]
    exact ih (by grind) fun c after before => gap c after (by grind)

theorem number_eq : number e = count run run[e].lifeline e + 1 :=
  (count_succ e).trans (by simp)

theorem number_pos : 0 < number e := number_eq ▸ Nat.succ_pos _

theorem number_lt (same : run[d].lifeline = run[e].lifeline) (lt : d < e) :
    number d < number e := by
  rw [number_eq (e := e), ← same]
  exact Nat.lt_succ_of_le (count_mono lt)

theorem number_lt_iff (same : run[d].lifeline = run[e].lifeline) : number d < number e ↔ d < e := by
  refine ⟨fun lt => ?_, number_lt same⟩
  have := number_lt same.symm
  have : d = e → number d = number e := congrArg _
  grind

open Classical in
theorem truthsWith_eq : ∀ operands : Operands,
    truthsWith file kept operands e = operands.toList.map fun f => decide (Holds f e)
  | .nil => rfl
  | .cons _ rest => congrArg _ (truthsWith_eq rest)

theorem seen_unfold : Holds (.seen f) e ↔ Holds f e ∨ ∃ d, Before e d ∧ Holds f d := by
  simp only [HoldsWith, causal_unfold (e := e)]
  grind

variable (wf : run.WellFormed)
include wf

theorem number_unfold : number e = (previous e).elim 0 number + 1 := by
  rw [number_eq]
  congr 1
  cases found : previous e with
  | none =>
    rw [previous_eq wf, latest_on_eq_none wf] at found
    exact count_gap (Nat.zero_le _) (by grind) fun c _ before on => found c on before
  | some p =>
    have ⟨same, lt, gap⟩ := (previous_eq_some wf).1 found
    rw [count_gap lt (by grind) gap, ← same]
    rfl

theorem variableAt_unfold (name : Path) :
    variableAt e name =
      (run[e].updates.lookup name).or ((previous e).bind (variableAt · name)) := by
  unfold variableAt
  cases update : run[e].updates.lookup name with
  | some value =>
    rw [(latest_eq_some wf (d := e)).2 ⟨⟨⟨rfl, .refl e⟩, by simp [update]⟩, fun _ is => is.1.2⟩]
    simp [update]
  | none =>
    simp only [upTo_unfold wf (e := e)]
    cases previous e with
    | none =>
      refine Option.bind_eq_none_iff.2 fun d found => ?_
      obtain rfl : d = e := by simpa using ((latest_eq_some wf).1 found).1.1
      exact update
    | some p =>
      simp only [Option.none_or, Option.bind_some]
      congr 1
      refine latest_congr fun d => ?_
      by_cases equal : d = e <;> simp [equal, update]

theorem once_unfold :
    Holds (.once f) e ↔ Holds f e ∨ ∃ p, previous e = some p ∧ Holds (.once f) p := by
  simp only [HoldsWith, upTo_unfold wf (e := e)]
  grind

theorem historically_unfold :
    Holds (.historically f) e ↔
      Holds f e ∧ ((∃ p, previous e = some p ∧ Holds (.historically f) p) ∨ previous e = none) := by
  simp only [HoldsWith, upTo_unfold wf (e := e)]
  cases previous e <;> simp

theorem since_unfold :
    Holds (.since f g) e ↔
      Holds g e ∨ Holds f e ∧ ∃ p, previous e = some p ∧ Holds (.since f g) p := by
  simp only [HoldsWith, witness_unfold wf (e := e)]
  grind

theorem youngWrites_unfold (keep : Keep) (time : Rat) : youngWrites file kept keep time e =
    (if keep.isYoung time (now e) then (writesAt file kept keep e).reverse else []) ++
      (previous e).elim [] (youngWrites file kept keep time) := by
  rw [youngWrites, history_unfold wf]
  cases previous e <;> split <;> simp [*, youngWrites]

end Hitherto.Guards.Run
