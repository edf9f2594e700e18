import Hitherto.Settlement.Proofs.Moves

/-!
# The invariant of one transaction

It ties a transaction `t` to what the history says of it, and to its last record `d`. Each part
is one conjunction, because `grind` proves that much faster than it does its clauses one by one.
-/

namespace Hitherto.Settlement

/-- It has decided to commit, or still may. -/
abbrev Tx.hopeful (t : Tx) : Prop :=
  t.phase = .starting ∨ t.active ∨ t.phase = .waiting ∨ t.committed

/-- It has come to its gates, or passed them. -/
abbrev Tx.ready (t : Tx) : Prop := t.phase = .sealed ∧ t.asked ∨ t.phase = .waiting ∨ t.committed

/-- A phase that is always recorded. -/
abbrev Phase.recorded (p : Phase) : Prop :=
  p = .committing ∨ p = .committed ∨ p = .aborted ∨ p = .stuck

/-- A transaction's own fields agree with each other, with its audit and with its record. -/
def TxOk (t d : Tx) (a : Audit) : Prop :=
  (t.committed → t.phase.recorded) ∧
  (t.phase = .committing ∨ t.phase = .committed → t.committed) ∧
  (t.hopeful → t.phase ≠ .aborted → t.reason = none) ∧
  (t.committed → t.phase = .aborted → t.reason = some "declined") ∧
  (t.reason = none → t.hopeful ∨ t.phase = .absent) ∧
  (t.undecided → t.count = a.count) ∧
  (t.phase = .stuck → t.stuckAt = a.stuckAt) ∧
  (t.phase = .starting ∨ t.phase = .open → t.asked = false) ∧
  (t.phase = .sealed ∧ t.asked ∨ t.phase = .waiting → t.group = none ∨ t.picked) ∧
  -- S28: a decision is recorded in its own step, and so is every phase that is `recorded`.
  (d.committed → t.committed) ∧
  (t.committed → d.committed = false → t.dirty ∧ t.phase ≠ .stuck ∧ t.phase ≠ .aborted) ∧
  (t.dirty = false → t.phase.recorded ∨ d.phase.recorded →
    d.phase = t.phase ∧ d.reason = t.reason ∧ d.stuckAt = t.stuckAt) ∧
  (t.phase = .absent → d.phase = .absent) ∧
  (d.phase = .aborting → d.reason ≠ none)

/-- Call `n`, which is `x`, agrees with its transaction and with its story `y`. -/
def CallOk (t : Tx) (count n : Nat) (x : Entry) (y : Story) : Prop :=
  -- It is the call that the history numbered `n`. A crash loses it only if it cannot commit.
  (x.state ≠ .absent → x.call = y.call ∧ 0 < n ∧ n ≤ count ∧ t.phase ≠ .absent) ∧
  (n = 0 ∨ count < n → y.call = {} ∧ y.givenUp = false ∧ y.attempt = .never) ∧
  (y.attempt = .never → y.loose = 0) ∧
  (t.hopeful → x.state = .absent → n = 0 ∨ count < n) ∧
  -- S8, S17: what has not been run, and that nothing is released without the decision.
  (x.state = .waiting → ¬x.call.deferred ∧ ¬t.ready) ∧
  (x.state = .queued → x.call.deferred ∧ t.phase ≠ .committed) ∧
  (¬x.reached → y.writes ∨ t.hopeful → y.attempt = .never) ∧
  (x.reached → x.call.deferred → t.committed) ∧
  -- Jobs in flight.
  (x.job = .run → x.state = .started ∧ y.lookedUp = false) ∧
  (x.job = .lookUp → x.state = .started ∧ x.call.kind ≠ .read ∧ y.lookedUp) ∧
  (x.job = .undo → x.state = .undoing) ∧
  (x.job ≠ .none → t.unsettled ∧ t.phase ≠ .stuck) ∧
  -- S11, S18, S21, S23: what each state says of the story.
  (x.state = .started → y.attempt = .run ∧ t.phase ≠ .committed ∧
    (t.ready → x.call.deferred) ∧ (t.active → x.job = .run)) ∧
  (x.state = .started → x.call.kind ≠ .read → x.doubt = false →
    y.loose ≤ 1 ∧ (x.job ≠ .run → y.loose = 0)) ∧
  (x.state = .done → y.done) ∧
  (x.state = .failed → x.call.kind ≠ .read → y.missed) ∧
  (x.state = .failed → x.call.deferred → t.phase = .aborted ∧ n = t.stuckAt) ∧
  (x.state = .failed → t.hopeful → t.phase ≠ .aborted → y.word ≠ none) ∧
  (x.state = .abandoned → y.abandoned ∧ x.call.kind ≠ .read ∧ (t.hopeful → x.call.deferred)) ∧
  (x.state = .undoing ∨ x.state = .undone →
    x.call.kind = .reversible ∧ y.attempt = .undo ∧ (t.hopeful → y.givenUp)) ∧
  (x.state = .undone → y.word = some .done) ∧
  -- S24, S26: only a rollback or a refusal takes a call from a transaction that may commit.
  (t.active ∨ t.phase = .starting → x.state ≠ .absent → x.unwanted = y.givenUp) ∧
  (t.hopeful → y.givenUp → x.state ≠ .waiting ∧ (x.call.deferred → x.state = .dropped)) ∧
  (t.hopeful → y.givenUp → x.standing → ¬t.ready ∧ t.rolling) ∧
  (t.hopeful → x.state = .dropped → y.givenUp ∨ ¬x.call.deferred ∧ y.refused) ∧
  -- S20, S23, S5: what a phase says of its calls.
  (t.phase = .aborted → ¬x.standing ∧ (t.committed → x.state ≠ .absent → x.harmless)) ∧
  (t.phase = .stuck → n = t.stuckAt →
    (x.state = .started ∨ x.state = .undoing) ∧ x.call.kind ≠ .read) ∧
  (t.phase = .starting → x.state = .absent)

/-- Call `n`, which is `x`, agrees with `z`, which is that call as last recorded. -/
def Tied (t d : Tx) (n : Nat) (x z : Entry) : Prop :=
  (z.state ≠ .absent → x.state ≠ .absent ∧ z.call = x.call ∧ d.phase ≠ .absent) ∧
  (z.state = .waiting → ¬z.call.deferred) ∧
  (z.state = .queued → z.call.deferred) ∧
  (z.state = .undoing ∨ z.state = .undone → z.call.kind = .reversible) ∧
  -- So a transaction cannot stick in the step in which it decides.
  (t.committed → d.committed = false → x.state = .started → x.job ≠ .none) ∧
  -- S28: unless a record is due, the last one has every write that was run, and every undo.
  (t.dirty = false → t.committed → z.state = x.state) ∧
  (t.dirty = false → t.phase = .stuck → n = t.stuckAt → z.doubt = x.doubt) ∧
  (t.dirty = false → x.call.kind ≠ .read → (z.reached ↔ x.reached)) ∧
  (t.dirty = false → z.reached → z.state = x.state ∨
    z.state = .started ∧ (x.state = .failed ∨ x.state = .done) ∧
      (z.call.kind = .read ∨ ¬t.phase.recorded))

/-- The invariant, for a transaction, its last record and its audit. -/
structure Sound (t d : Tx) (a : Audit) : Prop where
  tx : TxOk t d a
  call : ∀ n, CallOk t a.count n (t.calls.get n) (a.story n)
  tied : ∀ n, Tied t d n (t.calls.get n) (d.calls.get n)

/-! `grind` does not split on an enumeration unless it is handed the cases. -/

theorem Job.cases (job : Job) (some : job ≠ .none) : job = .run ∨ job = .lookUp ∨ job = .undo := by
  cases job <;> simp at some ⊢

theorem Outcome.cases (o : Outcome) : o = .done ∨ o = .notDone ∨ o = .unknown ∨ o = .notTried := by
  cases o <;> simp

theorem CallState.cases (s : CallState) : s = .absent ∨ s = .waiting ∨ s = .queued ∨ s = .dropped ∨
    s = .started ∨ s = .done ∨ s = .failed ∨ s = .undoing ∨ s = .undone ∨ s = .abandoned := by
  cases s <;> simp

theorem Call.kinds (c : Call) : c.kind = .read ∨ c.kind = .reversible ∨ c.deferred := by
  cases kind : c.kind <;> simp [Call.deferred, kind]

/-- Works out the transaction and the audit that a move leaves. -/
macro "unfold_move" : tactic => `(tactic|
  try simp only [Audit.after, Audit.see, Audit.amend, Story.hear, Tx.decline, Tx.set, Tx.rely,
    Tx.take, Tx.fail, Tx.abort, Tx.launch, Table.get_set, Tx.get_drop, Tx.get_giveUp,
    Entry.launch])

/-- Proves all the clauses of `TxOk`, `CallOk` or `Tied` at once, from those in the context. -/
macro "clauses" : tactic => `(tactic| first
  | assumption
  | (simp only [TxOk, CallOk, Tied, Tx.hopeful, Tx.ready, Tx.active, Tx.undecided, Tx.unsettled,
       Entry.drop, Entry.giveUp, Entry.acknowledge] at *
     grind (splits := 80)))

/-- For a move that changes only call `k`: call `n` is another, and `old` still holds, or is `k`. -/
macro "only_call " n:ident k:term " using " old:ident : tactic => `(tactic| (
  unfold_move
  by_cases here : $n = $k
  case neg => simp only [if_neg here]; first | exact $old | clauses
  subst here
  simp only [if_true]))

end Hitherto.Settlement
