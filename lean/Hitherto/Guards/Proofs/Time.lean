import Hitherto.Guards.Coherence
import Hitherto.Guards.Proofs.Order

/-! Clocks and witnesses at an event, in terms of those at the previous one (M13). -/

namespace Hitherto.Guards.Run

attribute [-simp] Fin.getElem_fin

variable {run : Run} {d e p : run.Event} {f g : run.Event → Prop} {seconds : Rat}

theorem mem_history : d ∈ history e ↔ UpTo d e := by simp [history]

theorem upTo_self : UpTo e e := ⟨rfl, .refl e⟩

theorem UpTo.trans (first : UpTo d p) (second : UpTo p e) : UpTo d e :=
  ⟨first.1.trans second.1, first.2.trans second.2⟩

variable (wf : run.WellFormed)
include wf

theorem previous_upTo (found : previous e = some p) : UpTo p e :=
  ((latest_eq_some wf).1 found).1.1

theorem previous_induction {motive : run.Event → Prop}
    (step : ∀ e, (∀ p, previous e = some p → motive p) → motive e) (e : run.Event) : motive e := by
  induction position : e.val using Nat.strongRecOn generalizing e with
  | _ n ih =>
    exact step e fun p found => ih _ (position ▸ ((previous_eq_some wf).1 found).2.1) p rfl

theorem history_unfold : history e = e :: (previous e).elim [] history := by
  have sorted (e : run.Event) : (history e).Pairwise (· > ·) :=
    (List.pairwise_reverse.2 (List.pairwise_lt_finRange _)).filter _
  have also : (e :: (previous e).elim [] history).Pairwise (· > ·) := by
    cases found : previous e with
    | none => simp
    | some p =>
      exact .cons (fun d is => Nat.lt_of_le_of_lt ((mem_history.1 is).2.le wf)
        ((previous_eq_some wf).1 found).2.1) (sorted p)
  refine List.Perm.eq_of_pairwise (fun _ _ _ _ a b => (Fin.lt_asymm a b).elim) (sorted e) also <|
    (List.perm_ext_iff_of_nodup ((sorted e).imp Fin.ne_of_gt) (also.imp Fin.ne_of_gt)).2 fun d => ?_
  rw [mem_history, upTo_unfold wf]
  cases previous e <;> simp [mem_history]

theorem now_unfold : now e = ((previous e).map now).elim run[e].time (max run[e].time) := by
  have : Std.Associative (max : Rat → Rat → Rat) := ⟨by grind⟩
  rw [now, history_unfold wf]
  cases previous e with
  | none => rfl
  | some p => simp [now, history_unfold wf (e := p)]

theorem now_mono (upTo : UpTo d e) : now d ≤ now e := by
  induction e using previous_induction wf with
  | step e ih =>
    rcases (upTo_unfold wf).1 upTo with rfl | ⟨p, found, earlier⟩
    · exact Rat.le_refl
    · have := ih p found earlier
      rw [now_unfold wf (e := e), found]
      simp only [Option.map, Option.elim]
      grind

theorem witness_unfold :
    Witness f g e d ↔ d = e ∧ g e ∨ f e ∧ ∃ p, previous e = some p ∧ Witness f g p d := by
  constructor
  · rintro ⟨upTo, start, all⟩
    rcases (upTo_unfold wf).1 upTo with rfl | ⟨p, found, earlier⟩
    · exact .inl ⟨rfl, start⟩
    · exact .inr ⟨all e upTo_self upTo.2 ((before_unfold wf).2 (.inl ⟨p, found, earlier.2⟩)).2.symm,
        p, found, earlier, start, fun c within => all c (within.trans (previous_upTo wf found))⟩
  · rintro (⟨rfl, start⟩ | ⟨now, p, found, earlier, start, all⟩)
    · exact ⟨upTo_self, start, fun c upTo after ne => (ne (upTo.2.antisymm wf after)).elim⟩
    · refine ⟨earlier.trans (previous_upTo wf found), start, fun c upTo => ?_⟩
      rcases (upTo_unfold wf).1 upTo with rfl | ⟨q, also, within⟩
      · exact fun _ _ => now
      · exact all c (Option.some.inj (also.symm.trans found) ▸ within)

open Classical in
theorem latest_witness_unfold : latest (Witness f g e) =
    if g e then some e else if f e then (previous e).bind (latest <| Witness f g ·) else none := by
  have empty : latest (fun _ : run.Event => False) = none := by simp [latest]
  split
  next start =>
    exact (latest_eq_some wf).2 ⟨(witness_unfold wf).2 (.inl ⟨rfl, start⟩), fun _ is => is.1.2⟩
  next no =>
    rw [latest_congr fun _ => witness_unfold wf]
    split <;> cases previous e <;> simp [*]

open Classical in
/-- A witness that is too old stays so, since the clock never goes back. -/
theorem witnessTime_unfold : witnessTime seconds f g e =
    (if g e then some (now e) else if f e then (previous e).bind (witnessTime seconds f g)
      else none).filter (now e - · ≤ seconds) := by
  rw [witnessTime, latest_witness_unfold wf]
  split
  · rfl
  split
  · cases found : previous e with
    | none => rfl
    | some p =>
      have := now_mono wf (previous_upTo wf found)
      simp only [Option.bind_some, witnessTime, Option.filter_filter]
      congr 1
      grind
  · rfl

/-- If any witness is young enough, the latest is. -/
theorem witnessTime_isSome :
    (witnessTime seconds f g e).isSome ↔ ∃ d, Witness f g e d ∧ now e - now d ≤ seconds := by
  simp only [witnessTime, Option.isSome_filter, Option.any_map, Option.any_eq_true,
    decide_eq_true_eq, latest_eq_some wf]
  refine ⟨fun ⟨d, is, young⟩ => ⟨d, is.1, young⟩, fun ⟨c, is, young⟩ => ?_⟩
  obtain ⟨d, also, greatest⟩ := exists_greatest is
  have upTo {c} (is : Witness f g e c) : UpTo c d :=
    (upTo_iff wf).2 ⟨is.1.1.trans also.1.1.symm, greatest c is⟩
  have := now_mono wf (upTo is)
  exact ⟨d, ⟨also, fun _ is => (upTo is).2⟩, by grind⟩

end Hitherto.Guards.Run
