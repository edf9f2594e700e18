import Hitherto.Settlement.Proofs.Moves

/-!
# `step` keeps to the looser machine

Each small transition is a few moves, and so every history of `step` is `Reachable`.
-/

namespace Hitherto.Settlement

/-- An action that is not a record, a refusal or a rejection. -/
def Action.plain : Action → Bool
  | .record .. | .refuse .. | .reject => false
  | _ => true

/-- The looser machine can go from `s` to `s'`, showing these events. -/
structure Shows (s : State) (shown : List Event) (s' : State) : Prop where
  saved : s'.saved = s.saved
  next : s'.next = s.next
  moves : ∀ {h}, Reachable h s.tx s.saved → Reachable (h ++ shown) s'.tx s.saved

/-- It can do so showing just the actions that the machine added to its answer. -/
def Leads (s s' : State) : Prop :=
  ∃ actions, s'.out = s.out ++ actions ∧ (∀ a ∈ actions, a.plain) ∧ Shows s (actions.map .gave) s'

variable {s s₁ s₂ : State} {e n : Nat} {t : Tx}

theorem Reachable.notes {h w saved} {xs : List Event} (r : Reachable h w saved)
    (inert : ∀ x ∈ xs, x.inert) : Reachable (h ++ xs) w saved := by
  induction xs generalizing h with
  | nil => simpa
  | cons x xs ih => simpa using ih (r.note (inert x (by simp))) (by grind)

namespace Shows

theorem trans {xs ys} (first : Shows s xs s₁) (second : Shows s₁ ys s₂) : Shows s (xs ++ ys) s₂ :=
  ⟨second.saved.trans first.saved, second.next.trans first.next, fun r => by
    rw [← List.append_assoc, ← first.saved]
    exact second.moves (first.saved ▸ first.moves r)⟩

theorem notes {xs} (inert : ∀ x ∈ xs, x.inert) : Shows s xs s := ⟨rfl, rfl, (·.notes inert)⟩

theorem emit {xs actions} (h : Shows s xs s₁) : Shows s xs (s₁.emit actions) := ⟨h.1, h.2, h.3⟩

theorem move {x} (m : Move s.tx e (s.tx e) x t) : Shows s x.toList (s.put e t) :=
  ⟨State.saved_put, rfl, fun r => State.tx_put ▸ r.move m⟩

/-- Aborting many is aborting one after another. -/
theorem abortAll {reason p} : Shows s [] (s.abortAll reason p) := by
  refine ⟨State.saved_abortAll, rfl, fun {h} r => ?_⟩
  let upTo (k : Nat) : World := fun e => if e < k then (s.abortAll reason p).tx e else s.tx e
  have each (k) : Reachable h (upTo k) s.saved := by
    induction k with
    | zero => exact r
    | succ k ih =>
      by_cases hit : (s.tx k).undecided ∧ p k (s.tx k)
      · have : upTo (k + 1) = (upTo k).put k ((upTo k k).abort reason) := by
          funext e; grind [World.put, State.tx_abortAll]
        simpa [this] using ih.move (.abort (e := k) reason (by simpa [upTo] using hit.1))
      · have : upTo (k + 1) = upTo k := by funext e; grind [State.tx_abortAll]
        exact this ▸ ih
  have : (s.abortAll reason p).tx = upTo s.slots.rows.length := by
    funext e
    by_cases inside : e < s.slots.rows.length
    · simp [upTo, inside]
    · have : s.tx e = {} := congrArg Slot.now (Table.get_beyond (Nat.le_of_not_lt inside))
      grind [State.tx_abortAll]
  simpa [this] using each _

end Shows

namespace Leads

theorem silent (out : s₁.out = s.out) (h : Shows s [] s₁) : Leads s s₁ := ⟨[], by simpa, by simp, h⟩

theorem refl : Leads s s := silent rfl (.notes (by simp))

theorem abortAll {reason p} : Leads s (s.abortAll reason p) := silent rfl .abortAll

theorem trans : Leads s s₁ → Leads s₁ s₂ → Leads s s₂
  | ⟨xs, _, _, first⟩, ⟨ys, _, _, second⟩ =>
    ⟨xs ++ ys, by simp [*], by grind, List.map_append ▸ first.trans second⟩

theorem put (m : Move s.tx e (s.tx e) none t) : Leads s (s.put e t) := silent rfl (.move m)

theorem give {a} (m : Move s.tx e (s.tx e) (some (.gave a)) t) (plain : a.plain := by rfl) :
    Leads s ((s.put e t).emit [a]) := ⟨[a], rfl, by simpa, (Shows.move m).emit⟩

theorem notes {actions} (inert : ∀ a ∈ actions, a.plain ∧ (Event.gave a).inert) :
    Leads s (s.emit actions) := ⟨actions, rfl, by grind, (Shows.notes (by grind)).emit⟩

theorem note {a} (plain : a.plain := by rfl) (inert : (Event.gave a).subject = none := by rfl) :
    Leads s (s.emit [a]) := notes (by simpa using ⟨plain, inert, rfl⟩)

theorem dropAnswers {first} : Leads s (s.emit (s₁.dropAnswers e first)) :=
  notes (List.forall_mem_map.2 fun _ _ => ⟨rfl, rfl, rfl⟩)

theorem foldl {f : State → Nat → State} (each : ∀ s i, Leads s (f s i)) (keys : List Nat) :
    Leads s (keys.foldl f s) := by
  induction keys generalizing s with
  | nil => exact refl
  | cons i _ ih => exact (each s i).trans ih

theorem ite {c : Prop} [Decidable c] (yes : c → Leads s s₁) (no : ¬c → Leads s s₂) :
    Leads s (if c then s₁ else s₂) := by split <;> simp [*]

theorem guarded {c : Prop} [Decidable c] (yes : c → Leads s s₁) : Leads s (if c then s₁ else s) :=
  ite yes fun _ => refl

theorem tryOpen : Leads s (s.tryOpen e) :=
  guarded fun ⟨starting, clear, _⟩ => ite (fun _ => put (.abort _ (.inl starting))) fun free => by
    refine (put (.open _ ⟨starting, State.clear_iff.1 clear, ?_⟩ State.clear_filter)).trans note
    rw [State.bound, decide_eq_true_eq, State.anyTx_iff (by simp)] at free
    grind

theorem undoJob (job : ((s.tx e).calls.get n).undoJob ≠ .none) (idle : ¬(s.tx e).busy)
    (found : (s.tx e).nextUndo = some n)
    (guard : (s.tx e).ending ∧ (s.tx e).committed = false ∨ (s.tx e).active) :
    Leads s (s.launch e n ((s.tx e).calls.get n).undoJob) := by
  have := Tx.nextUndo_some found
  rw [Tx.busy_iff] at idle
  cases next : ((s.tx e).calls.get n).undoJob
  · contradiction
  · grind [Entry.undoJob]
  · exact give (.lookUp n (by grind [Entry.undoJob]))
  · exact give (.undo n (by grind))

theorem tryRollBack : Leads s (s.tryRollBack e) := guarded fun ⟨active, _, idle⟩ => by
  split
  next none => exact (put (.rolledBack active (Tx.nextUndo_none none))).trans note
  next found =>
    exact ite (fun _ => put (.abort _ (by grind))) (undoJob · idle found (.inr active))

theorem tryCall : Leads s (s.tryCall e n) := guarded fun ⟨active, steady, waiting⟩ =>
  ite (fun _ => give (.refuse n ⟨active, waiting⟩)) fun _ => guarded fun ⟨clear, first⟩ =>
    (put (.rely _ active (State.clear_iff.1 clear))).trans <|
      give (.start n _ (by
        rw [State.tx_put_apply, if_pos rfl]
        exact ⟨active, waiting, Bool.eq_false_iff.2 steady, Bool.eq_false_iff.2 first⟩)
        (by simp [Tx.rely]))

theorem tryGates : Leads s (s.tryGates e) := guarded fun ⟨_, _, _, _, all⟩ => by
  have gates : (s.tx e).atGates := by grind
  rw [Table.any_iff (by simp [Entry.unfinished])] at all
  exact ite (fun _ => put (.pass ⟨gates, by grind⟩ (by grind))) fun _ => guarded fun clear =>
    give (.ask gates (by grind) (State.clear_iff.1 clear))

theorem tryDecide : Leads s (s.tryDecide e) :=
  guarded fun ⟨waiting, clear⟩ => put (.decide waiting (State.clear_iff.1 clear))

theorem tryDrop : Leads s (s.tryDrop e) := guarded fun h => (put (.drop h)).trans dropAnswers

theorem tryAbort : Leads s (s.tryAbort e) := guarded fun h => put (.giveIn h.1)

theorem settle (move : ∀ w : World,
      (∀ other, e < other → (w other).undecided → ¬conflict (s.tx e).written (w other).optimistic) →
        Move w e (s.tx e) (some (.gave (.settle e t.reason))) t) : Leads s (s.settle e t) := by
  unfold State.settle
  refine abortAll.trans (give ?_ rfl)
  rw [State.tx_abortAll, if_neg (by simp)]
  refine move _ fun other later => ?_
  rw [State.tx_abortAll]
  split <;> grind [Tx.abort]

theorem tryFinish : Leads s (s.tryFinish e) := guarded fun ⟨ending, idle⟩ => by
  have jobs : ∀ n, ((s.tx e).calls.get n).job = .none := by simpa [Tx.busy_iff] using idle
  split
  next none =>
    refine settle fun _ => .settle ending fun n => ⟨jobs n, ?_⟩
    grind [Tx.nextUndo_none (t := s.tx e) (n := n), Tx.nextRelease_none (t := s.tx e) (n := n)]
  next n found =>
    by_cases committed : (s.tx e).committed
    · rw [if_pos committed] at found
      have := Tx.nextRelease_some found
      have due : (s.tx e).due n := by grind
      refine ite (fun stops => ?_) fun _ => ?_
      · have started : ((s.tx e).calls.get n).state = .started := by grind [Entry.releaseJob]
        refine ite (fun ⟨_, declinable⟩ => ?_) fun _ => give (.stick n _ ⟨due, .inl started⟩ jobs)
        obtain ⟨_, sure, alone⟩ := Tx.of_declinable declinable
        exact settle fun _ => .decline n ⟨due, committed, started, sure⟩ fun m => ⟨jobs m, alone m⟩
      rw [if_pos committed] at *
      cases next : ((s.tx e).calls.get n).releaseJob
      · contradiction
      · exact give (.release n _ ⟨due, committed, jobs n, found, next⟩)
      · exact give (.lookUp n ⟨.inl due, by grind [Entry.releaseJob], jobs n⟩)
      · grind [Entry.releaseJob]
    · rw [if_neg committed] at found
      have := Tx.nextUndo_some found
      refine ite (fun _ => ite (fun h => absurd (Tx.of_declinable h.2).1 committed)
        fun _ => give (.stick n _ (by grind [Entry.undoJob]) jobs)) fun job => ?_
      rw [if_neg committed] at *
      exact undoJob job idle found (by grind)

theorem advance : Leads s (s.advance e) :=
  tryOpen |>.trans tryRollBack |>.trans (foldl (fun _ _ => tryCall) _) |>.trans tryGates
    |>.trans tryDecide |>.trans tryDrop |>.trans tryAbort |>.trans tryFinish

theorem advanceAll : Leads s s.advanceAll := foldl (fun _ _ => advance) _

end Leads

/-- What holds between steps. -/
structure AtRest (s : State) (h : List Event) : Prop where
  reachable : Reachable h s.tx s.saved
  next : s.next = nextEpoch h
  out : s.out = []
  clean : ∀ e, (s.tx e).dirty = false

/-- A command has taken effect and led to `s'`, after the history `h`. It stands in the history
unless it was refused, which is the only action that is not plain. -/
def Obeyed (s : State) (h : List Event) (c : Command) (s' : State) : Prop :=
  ∃ mid : State, mid.saved = s.saved ∧ Leads mid s' ∧
    (mid.out = [] ∧ Reachable (h ++ [.took c]) mid.tx s.saved ∧
        mid.next = nextEpoch (h ++ [.took c]) ∨
      ∃ e why, mid.out = [.refuse e why] ∧ Reachable h mid.tx s.saved ∧ mid.next = nextEpoch h)

theorem State.enter_eq (s : State) (t : Tx) (count : Nat) :
    (s.enter t count).tx = World.enter s.tx s.next count t ∧ (s.enter t count).saved = s.saved ∧
      (s.enter t count).out = s.out ∧ (s.enter t count).next = s.next + count := by
  induction count with
  | zero => exact ⟨by funext e; grind [World.enter, enter], rfl, rfl, rfl⟩
  | succ count ih =>
    refine ⟨tx_put.trans ?_, saved_put.trans ih.2.1, ih.2.2.1, rfl⟩
    funext e
    grind [World.enter, World.put, congrFun ih.1 e]

namespace AtRest

variable {h : List Event} {c : Command} (rest : AtRest s h)
include rest

theorem took (shows : Shows s [.took c] s₁) (leads : Leads s₁ s₂)
    (out : s₁.out = s.out := by rfl) (begins : (Event.took c).begins = 0 := by rfl) :
    Obeyed s h c s₂ :=
  ⟨s₁, shows.saved, leads,
    .inl ⟨out.trans rest.out, shows.moves rest.reachable, by simp [shows.next, rest.next, begins]⟩⟩

theorem tookInert (leads : Leads s s₂) (inert : (Event.took c).inert := by exact ⟨rfl, rfl⟩) :
    Obeyed s h c s₂ := rest.took (.notes (by simpa)) leads rfl inert.2

theorem refused {why} (shows : Shows s [] s₁) (out : s₁.out = s.out := by rfl) :
    Obeyed s h c (s₁.emit [.refuse e why]) :=
  ⟨s₁.emit [.refuse e why], shows.saved, .refl, .inr ⟨e, why, by simp [State.emit, out, rest.out],
    by simpa using shows.moves rest.reachable, shows.next.trans rest.next⟩⟩

theorem enter (b : Begins s.next (.took c) t) :
    Obeyed s h c (s.enter t (Event.took c).begins) := by
  obtain ⟨tx, saved, out, next⟩ := s.enter_eq t (Event.took c).begins
  refine ⟨_, saved, .refl, .inl ⟨out.trans rest.out, ?_, by simp [next, rest.next]⟩⟩
  rw [tx]
  rw [rest.next] at b ⊢
  exact rest.reachable.enter b

theorem call {call} : Obeyed s h (.call e call) (s.call e call) := by
  unfold State.call
  split
  next taken =>
    have : (s.tx e).phase = .open ∧ ¬s.late e call.claims := by grind [State.refusal]
    refine rest.took (.move (.take call this.1 (by simpa [State.late_iff] using this.2))) ?_
    split
    · exact .note
    · exact .notes (by simp)
  next why refused =>
    dsimp only
    split
    · exact rest.refused (.move (.abort _ (by grind [State.refusal])))
    split
    · exact rest.refused (.move (.abort _ (by grind)))
    · exact rest.refused (.notes (by simp))

theorem report {outcome} (job : ((s.tx e).calls.get n).job ≠ .none) :
    Obeyed s h (.report e n outcome) (s.report e n outcome) := by
  have answer {s} {x : Entry} : Leads s (s.emit [.answer e n (x.answer outcome).2]) :=
    .note rfl (by simp only [Entry.answer]; (repeat' split) <;> rfl)
  unfold State.report
  dsimp only
  split
  next run =>
    split
    next again =>
      refine rest.took (.move (.retry n outcome _ ⟨again.2.1, run.1⟩)) (.give (.rerun n _ ?_))
      simpa [Tx.set, Tx.active] using ⟨again.2.1, run.1, again.2.2.2.1⟩
    split
    next unknown =>
      have failed := Shows.move (.fail (e := e) "unknown" unknown.2)
      have ended := Shows.move (s := s.put e ((s.tx e).fail "unknown"))
        (.answer (e := e) n outcome (by simpa [Tx.fail, Tx.active] using ⟨run.1, by grind⟩))
      have twice (t t') : ((s.put e t).put e t').tx = (s.put e t').tx := by
        funext _; grind [State.tx_put_apply]
      refine rest.took ⟨State.saved_put, rfl, fun r => ?_⟩ answer
      simpa [twice, Tx.fail] using (failed.trans ended).moves r
    · exact rest.took (.move (.answer n outcome (by grind))) answer
  · exact rest.took (.move (.conclude n outcome ⟨job, rest.clean e, by grind⟩)) .refl

omit rest in
theorem sticks (doubt : Nat → Bool) (epochs : List Nat)
    (stuck : ∀ e ∈ epochs, (s.tx e).phase = .stuck) :
    Leads s (s.emit (epochs.map fun e => .stick e (s.tx e).stuckAt (doubt e))) := by
  refine ⟨_, rfl, List.forall_mem_map.2 fun _ _ => rfl, rfl, rfl, fun {h} r => ?_⟩
  induction epochs generalizing h with
  | nil => simpa
  | cons e _ ih =>
    have same : World.put s.tx e (s.tx e) = s.tx := by funext _; grind [World.put]
    have := ih (by grind) (same ▸ r.move (.stickAgain (doubt e) (stuck e (by simp))))
    rwa [List.append_assoc] at this

theorem obey (inPlace : s.inPlace c) : Obeyed s h c (s.obey c) := by
  cases c <;> simp only [State.inPlace, decide_eq_true_eq] at inPlace
  case begin => exact rest.enter (.begin ..)
  case speculate => exact rest.enter (.speculate _)
  case call => exact rest.call
  case report => exact rest.report inPlace
  case giveUp => exact rest.tookInert (.put (.declare _ inPlace))
  case rollBack => exact rest.took (.move (.rollBack _ inPlace)) .dropAnswers
  case «seal» => exact rest.took (.move (.seal _ inPlace)) .refl
  case approve => exact rest.took (.move (.approve inPlace)) .refl
  case pick e =>
    refine rest.tookInert (show Leads s (State.put ..) from Leads.abortAll.trans (.put ?_))
    rw [State.tx_abortAll, if_neg (by simp)]
    refine .pick inPlace.1 fun other differs => ?_
    rw [State.tx_abortAll]
    split <;> grind [Tx.abort]
  case fail => exact rest.tookInert (.put (.fail _ inPlace))
  case abort => exact rest.tookInert (.put (.abort _ inPlace))
  case resolve => exact rest.took (.move (.resolve _ _ inPlace)) .refl
  case crash =>
    exact ⟨s.crash, State.saved_crash, .refl, .inl ⟨rest.out,
      State.tx_crash ▸ (rest.reachable.crash rest.clean).note ⟨rfl, rfl⟩,
      rest.next.trans (nextEpoch_snoc (x := .took .crash)).symm⟩⟩
  case recover =>
    refine rest.took (s₁ := { s with crashed := false })
      ⟨rfl, rfl, (·.note ⟨rfl, rfl⟩)⟩ (sticks _ _ fun _ found => ?_)
    exact of_decide_eq_true (Table.of_mem_select found)

end AtRest

end Hitherto.Settlement
