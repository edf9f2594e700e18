import Hitherto.Settlement.Proofs.Groups
import Hitherto.Settlement.Proofs.Steps

/-!
# The earliest transaction waits for no other

It is clear on everything. So each transition of its turn leaves it with one less thing to wait for,
and no later transaction's turn touches it.
-/

namespace Hitherto.Settlement

variable {s s₁ s₂ : State} {e n : Nat} {t : Tx}

theorem State.clear_of_first (first : ∀ other < e, ¬(s.tx other).unsettled) (claims) :
    s.clear e claims :=
  State.clear_iff.2 fun other earlier => by simp [Tx.claims_of_settled (first other earlier)]

theorem State.clearButForStuck_of_first (first : ∀ other < e, ¬(s.tx other).unsettled) (claims) :
    s.clearButForStuck e claims := by
  have := clear_iff.1 (clear_of_first first claims)
  rw [clearButForStuck, Bool.not_eq_true', ← Bool.not_eq_true,
    anyTx_iff (by simp [Tx.claims, Tx.unsettled])]
  grind [World.Clear]

/-- A turn of `e` changes no group, no earlier transaction, and no other that is absent. -/
def Turn (e : Nat) (s s' : State) : Prop := ∀ other, (s'.tx other).group = (s.tx other).group ∧
  (other < e ∨ other ≠ e ∧ (s.tx other).phase = .absent → s'.tx other = s.tx other)

namespace Turn

theorem refl : Turn e s s := fun _ => ⟨rfl, fun _ => rfl⟩

theorem trans (first : Turn e s s₁) (second : Turn e s₁ s₂) : Turn e s s₂ := fun other => by
  have := first other
  have := second other
  grind

theorem put (group : t.group = (s.tx e).group := by rfl) : Turn e s (s.put e t) := fun _ => by
  grind [State.tx_put_apply]

theorem ite {c : Prop} [Decidable c] (yes : Turn e s s₁) (no : Turn e s s₂) :
    Turn e s (if c then s₁ else s₂) := by split <;> assumption

theorem emit {actions} (turn : Turn e s s₁) : Turn e s (s₁.emit actions) := turn

theorem launch {job} : Turn e s (s.launch e n job) := emit put

theorem tryOpen : Turn e s (s.tryOpen e) := ite (ite put (emit put)) refl

theorem tryRollBack : Turn e s (s.tryRollBack e) :=
  ite (by split; exact emit put; exact ite put launch) refl

theorem tryCall : Turn e s (s.tryCall e n) :=
  ite (ite (emit put) (ite (trans (s₁ := s.put e ((s.tx e).rely _)) put launch) refl)) refl

theorem tryCalls (keys : List Nat) : Turn e s (keys.foldl (·.tryCall e) s) := by
  induction keys generalizing s with
  | nil => exact refl
  | cons _ _ ih => exact tryCall.trans ih

theorem tryGates : Turn e s (s.tryGates e) := ite (ite put (ite (emit put) refl)) refl

theorem tryDecide : Turn e s (s.tryDecide e) := ite put refl

theorem tryDrop : Turn e s (s.tryDrop e) := ite (emit put) refl

theorem tryAbort : Turn e s (s.tryAbort e) := ite put refl

theorem settle (group : t.group = (s.tx e).group := by rfl) :
    Turn e s (s.settle e t) := fun other => by
  simp only [State.settle, State.tx_emit, State.tx_put_apply, State.tx_abortAll, Tx.abort]
  grind

theorem tryFinish : Turn e s (s.tryFinish e) :=
  ite (by split; exact settle; exact ite (ite settle (emit put)) launch) refl

theorem advance : Turn e s (s.advance e) :=
  tryOpen |>.trans tryRollBack |>.trans (tryCalls _) |>.trans tryGates |>.trans tryDecide
    |>.trans tryDrop |>.trans tryAbort |>.trans tryFinish

end Turn

/-- Nothing before `e` is unsettled. -/
def State.First (s : State) (e : Nat) : Prop :=
  (∀ other < e, ¬(s.tx other).unsettled) ∧ (s.tx e).group.getD e ≤ e

theorem State.First.turn (first : s.First e) (turn : Turn e s s₁) : s₁.First e :=
  ⟨fun other earlier => (turn other).2 (.inl earlier) ▸ first.1 other earlier, (turn e).1 ▸ first.2⟩

theorem State.launch_busy {job} (some : job ≠ .none) : ((s.launch e n job).tx e).busy ∧
    ((s.launch e n job).tx e).phase = (s.tx e).phase := by
  refine ⟨Tx.busy_iff.2 ⟨n, ?_⟩, by simp [State.launch, Tx.launch, Tx.set]⟩
  cases job <;> simp [State.launch, Tx.launch, Tx.set, Entry.launch] at some ⊢

namespace State.First

theorem opened (first : s.First e) : ((s.tryOpen e).tx e).phase ≠ .starting := by
  simp only [tryOpen, clear_of_first first.1, clearButForStuck_of_first first.1]
  (repeat' split) <;> simp_all [Tx.abort]

theorem rolled (opened : (s.tx e).phase ≠ .starting) : let t := (s.tryRollBack e).tx e
    t.phase ≠ .starting ∧ (t.active → t.rolling → t.busy) := by
  simp only [tryRollBack]
  (repeat' split)
  · simpa
  · simp [Tx.abort, Tx.active]
  next job => exact ⟨by rwa [(launch_busy job).2], fun _ _ => (launch_busy job).1⟩
  · grind

/-- Trying calls in order either leaves a job in flight, or finds none waiting. -/
theorem tried (first : s.First e) (k : Nat) : let s' := (List.range k).foldl (·.tryCall e) s
    (s'.tx e).phase = (s.tx e).phase ∧ ((s'.tx e).busy ∨
      s' = s ∧ ((s.tx e).active → ¬(s.tx e).rolling →
        ∀ n < k, ((s.tx e).calls.get n).state ≠ .waiting)) := by
  induction k with
  | zero => simp
  | succ k ih =>
    have first := first.turn (.tryCalls (List.range k))
    simp only [List.range_succ, List.foldl_append, List.foldl_cons, List.foldl_nil] at ih ⊢
    generalize (List.range k).foldl (·.tryCall e) s = s' at ih first
    have alone {p : Tx → Prop} [DecidablePred p] :
        ¬s'.anyRival e fun other rival => other < e ∧ p rival := by
      have := first.1
      simp only [anyRival, decide_eq_true_eq]
      rw [anyTx_iff (by simp [Tx.active])]
      grind
    simp only [tryCall]
    rw [if_neg alone]
    split
    next guard =>
      split
      · exact ⟨(launch_busy (by simp)).2.trans (by simpa [Tx.rely] using ih.1),
          .inl (launch_busy (by simp)).1⟩
      next blocked =>
        refine ⟨ih.1, .inl (ih.2.elim id ?_)⟩
        rintro ⟨rfl, none⟩
        simp only [clear_of_first first.1, true_and, Classical.not_not] at blocked
        obtain ⟨m, blocks⟩ := (Table.any_iff (by simp [Entry.unfinished])).1 blocked
        have := none guard.1 guard.2.1 m
        exact Tx.busy_iff.2 ⟨m, by grind⟩
    next guard =>
      refine ⟨ih.1, ih.2.imp id ?_⟩
      rintro ⟨rfl, none⟩
      exact ⟨rfl, by grind⟩

theorem called (first : s.First e)
    (rolled : (s.tx e).phase ≠ .starting ∧ ((s.tx e).active → (s.tx e).rolling → (s.tx e).busy)) :
    let t := (s.tryCalls e).tx e
    t.phase ≠ .starting ∧
      (t.active → t.busy ∨ ¬t.rolling ∧ ∀ n, (t.calls.get n).state ≠ .waiting) := by
  obtain ⟨phase, busy | ⟨same, none⟩⟩ := first.tried (s.tx e).calls.rows.length
  · exact ⟨fun is => rolled.1 (phase.symm.trans is), fun _ => .inl busy⟩
  rw [show s.tryCalls e = s from same]
  refine ⟨rolled.1, fun active => ?_⟩
  by_cases rolling : (s.tx e).rolling
  · exact .inl (rolled.2 active rolling)
  refine .inr ⟨rolling, fun n => ?_⟩
  by_cases inside : n < (s.tx e).calls.rows.length
  · exact none active rolling n inside
  · simp [Table.get_beyond (Nat.le_of_not_lt inside)]

/-- It has opened, and if it is still open or sealed then it waits only for the outside. -/
abbrev Gated (t : Tx) : Prop :=
  t.phase ≠ .starting ∧ (t.active → t.AwaitsOutside)

theorem gated (first : s.First e)
    (called : (s.tx e).phase ≠ .starting ∧ ((s.tx e).active → (s.tx e).busy ∨
      ¬(s.tx e).rolling ∧ ∀ n, ((s.tx e).calls.get n).state ≠ .waiting)) :
    Gated ((s.tryGates e).tx e) := by
  have waiting := (s.tx e).calls.any_iff (p := fun _ x => x.state = .waiting) (by simp)
  have unfinished := (s.tx e).calls.any_iff (p := fun _ x => x.unfinished)
    (by simp [Entry.unfinished])
  have busy := @Tx.busy_iff (s.tx e)
  simp only [tryGates, clear_of_first first.1, if_true]
  (repeat' split) <;> (try simp only [tx_emit, tx_put_apply, if_true, Tx.rely]) <;>
    grind (splits := 30)

theorem decided (first : s.First e) (gated : Gated (s.tx e)) :
    Gated ((s.tryDecide e).tx e) ∧ ((s.tryDecide e).tx e).phase ≠ .waiting := by
  simp only [tryDecide, clear_of_first first.1, and_true]
  split
  · simp [Gated, Tx.active]
  · exact ⟨gated, ‹_›⟩

theorem dropped (decided : Gated (s.tx e) ∧ (s.tx e).phase ≠ .waiting) :
    Gated ((s.tryDrop e).tx e) ∧ ((s.tryDrop e).tx e).phase ≠ .waiting := by
  simp only [tryDrop]
  split
  · simp only [tx_emit, tx_put_apply, if_true]; grind
  · exact decided

theorem aborted (first : s.First e) (decided : Gated (s.tx e) ∧ (s.tx e).phase ≠ .waiting) :
    let t := (s.tryAbort e).tx e
    Gated t ∧ t.phase ≠ .waiting ∧ t.phase ≠ .failing := by
  have clear := @clear_of_first s ((s.tx e).group.getD e) fun other earlier =>
    first.1 other (Nat.lt_of_lt_of_le earlier first.2)
  simp only [tryAbort, clear, and_true]
  split
  · simp [Gated, Tx.active]
  · exact ⟨decided.1, decided.2, ‹_›⟩

theorem finished
    (aborted : Gated (s.tx e) ∧ (s.tx e).phase ≠ .waiting ∧ (s.tx e).phase ≠ .failing) :
    ((s.tryFinish e).tx e).unsettled → ((s.tryFinish e).tx e).AwaitsOutside := by
  simp only [tryFinish]
  split
  · split
    · simp only [settle, tx_emit, tx_put_apply, if_true]; grind
    generalize (if (s.tx e).committed then _ else _ : Job) = job
    split
    · split
      · simp [settle, Tx.decline, Tx.unsettled]
      · exact fun _ => .inr (.inl (by simp))
    next some => exact fun _ => .inl (launch_busy some).1
  · cases phase : (s.tx e).phase <;> grind

theorem advanced (first : s.First e) :
    ((s.advance e).tx e).unsettled → ((s.advance e).tx e).AwaitsOutside :=
  have rolling := first.turn .tryOpen |>.turn .tryRollBack
  have deciding : (s.tryOpen e |>.tryRollBack e |>.tryCalls e |>.tryGates e).First e :=
    rolling.turn (.tryCalls _) |>.turn .tryGates
  finished <| (deciding.turn .tryDecide |>.turn .tryDrop).aborted <| dropped <|
    deciding.decided <| (rolling.turn (.tryCalls _)).gated <| rolling.called <|
      rolled first.opened

end State.First

theorem State.advanced (groups : ∀ e, (s.tx e).group.getD e ≤ e) (k : Nat) :
    let s' := (List.range k).foldl advance s
    (s'.tx e).group = (s.tx e).group ∧ (k ≤ e → (s.tx e).phase = .absent → s'.tx e = s.tx e) ∧
      (e < k → s'.Earliest e → (s'.tx e).AwaitsOutside) := by
  induction k with
  | zero => simp
  | succ k ih =>
    simp only [List.range_succ, List.foldl_append, List.foldl_cons, List.foldl_nil] at ih ⊢
    generalize (List.range k).foldl advance s = s' at ih
    have turn := @Turn.advance s' k
    obtain ⟨group, absent, awaits⟩ := ih
    refine ⟨(turn e).1.trans group, fun later none => ?_, fun reached ⟨unsettled, first⟩ => ?_⟩
    · have same := absent (by omega) none
      exact ((turn e).2 (.inr ⟨by omega, same ▸ none⟩)).trans same
    have before (other) (earlier : other < e) : ¬(s'.tx other).unsettled := by
      rw [← (turn other).2 (.inl (by omega))]; exact first other earlier
    by_cases now : e = k
    · subst now
      have leads : s'.First e := ⟨before, by rw [group]; exact groups e⟩
      exact leads.advanced unsettled
    rw [(turn e).2 (.inl (by omega))] at unsettled ⊢
    exact awaits (by omega) ⟨unsettled, before⟩

theorem State.advancedAll (groups : ∀ e, (s.tx e).group.getD e ≤ e)
    (earliest : s.advanceAll.Earliest e) : (s.advanceAll.tx e).AwaitsOutside := by
  obtain ⟨_, absent, awaits⟩ := advanced (e := e) groups s.slots.rows.length
  refine awaits (Nat.lt_of_not_le fun beyond => ?_) earliest
  have none : (s.tx e).phase = .absent := by rw [tx, Table.get_beyond beyond]; rfl
  exact earliest.1.1 ((congrArg Tx.phase (absent beyond none)).trans none)

theorem Proofs.earliest_waits_for_no_other {commands} : (stateAfter commands).crashed = false →
    (stateAfter commands).Earliest e → ((stateAfter commands).tx e).AwaitsOutside := by
  refine (play_induction (p := fun s _ => s.crashed = false → s.Earliest e → (s.tx e).AwaitsOutside)
    (fun _ earliest => absurd rfl earliest.1.1) (fun s h c rest ih => ?_) commands).2
  unfold step
  split
  next inPlace =>
    by_cases crash : c = .crash
    · subst crash; exact fun up => nomatch up
    simp only [if_neg crash, State.Earliest, State.tx_save]
    exact fun _ earliest => State.advancedAll (s := s.obey c)
      (fun _ => (rest.obey inPlace.2).reachable.1.group_le) earliest
  · exact ih

end Hitherto.Settlement
