import Hitherto.Settlement.Proofs.Gates
import Hitherto.Settlement.Proofs.Keys
import Hitherto.Settlement.Proofs.Progress
import Hitherto.Settlement.Proofs.Serial

/-!
# What is proved of settlement

Each claim holds for every list of commands, crashes included. `History.lean` and `Store.lean`
define the words. `Examples.lean` meets the hypotheses of each claim, and `Counterexamples.lean`
shows that some fail when a rule is removed. They are claims about the machine (S1 to S30), and not
about an engine, a ledger or a tool (S31 to S38). A crash is taken to leave exactly the records of
whole steps, and reports and resolutions are taken at their word.
-/

namespace Hitherto.Settlement

variable {commands : List Command} {before after : List Event} {event : Event} {shows : List Nat}
  {e m n e₁ n₁ e₂ n₂ branches i j : Nat} {key : String}

/-! ## The decision -/

/-- Every call that is run has the number of a `call` command that the machine took. -/
theorem only_taken_calls_run (ran : Ran (history commands) e n) :
    0 < n ∧ n ≤ (audit (history commands) e).count :=
  Proofs.only_taken_calls_run ran

/-- A buffered or irreversible call is run only after the decision to commit is recorded. -/
theorem decision_precedes_sending
    (split : history commands = before ++ .gave (.run e n shows) :: after)
    (deferred : (story (history commands) e n).call.deferred) : Decided before e :=
  Proofs.decision_precedes_sending split deferred

/-- A transaction whose decision to commit is recorded settles as aborted only as `declined`. -/
theorem only_a_decline_ends_a_decision (decided : Decided (history commands) e)
    (aborted : Aborted (history commands) e) : Declined (history commands) e :=
  Proofs.only_a_decline_ends_a_decision decided aborted

/-- A transaction that settles as committed has its decision to commit on record. -/
theorem committed_has_decided (committed : Committed (history commands) e) :
    Decided (history commands) e :=
  Proofs.committed_has_decided committed

/-- No buffered or irreversible call of a transaction that settles as aborted is ever run, unless
the transaction is declined. -/
theorem aborted_sends_only_if_declined (aborted : Aborted (history commands) e)
    (deferred : (story (history commands) e n).call.deferred) (ran : Ran (history commands) e n) :
    Declined (history commands) e :=
  (Proofs.aborted_sent aborted deferred ran).1

/-- If a transaction is ever sealed with gates, then before its decision to commit is recorded it
was so sealed, its gates were asked, and they approved, in that order. -/
theorem commit_follows_approval (split : history commands = before ++ after)
    (gated : .took (.seal e true) ∈ history commands) (decided : Decided before e) :
    Approved before e :=
  Proofs.commit_follows_approval split gated decided

/-! ## At most once -/

/-- A write that is not idempotent is run only when every earlier run of it is known not to have
happened: that run was reported `not done` or `not tried`, or since then a look-up that voids, or a
person, has said `not done`. -/
theorem write_happens_at_most_once
    (split : history commands = before ++ .gave (.run e n shows) :: after)
    (writes : (story (history commands) e n).writes)
    (once : (story (history commands) e n).call.idempotent = false) :
    (story before e n).loose = 0 :=
  (Proofs.reachable commands).no_blind_repeat split writes once

/-- At most one of the transactions that are begun with a run key ever commits. -/
theorem key_commits_once (keyed₁ : Keyed (history commands) e₁ key)
    (keyed₂ : Keyed (history commands) e₂ key) (committed₁ : Committed (history commands) e₁)
    (committed₂ : Committed (history commands) e₂) : e₁ = e₂ :=
  Proofs.key_commits_once keyed₁ keyed₂ committed₁ committed₂

/-- If two transactions with one run key both decide to commit, the earlier has been declined. -/
theorem key_decides_again_only_after_a_decline (earlier : e₁ < e₂)
    (keyed₁ : Keyed (history commands) e₁ key) (keyed₂ : Keyed (history commands) e₂ key)
    (decided₁ : Decided (history commands) e₁) (decided₂ : Decided (history commands) e₂) :
    Declined (history commands) e₁ :=
  Proofs.key_decides_again_only_after_a_decline earlier keyed₁ keyed₂ decided₁ decided₂

/-! ## Declines -/

/-- A declined transaction leaves no effect: each of its writes was never run, or had its undo
acknowledged, or was run and every one of its runs is known not to have happened. -/
theorem declined_leaves_no_effect (declined : Declined (history commands) e)
    (writes : (story (history commands) e n).writes) :
    let y := story (history commands) e n
    y.void ∨ y.call.deferred ∧ y.missed :=
  Proofs.declined_writes declined writes

/-- A declined transaction has run no more than one buffered or irreversible call. -/
theorem declined_sent_one_call (declined : Declined (history commands) e)
    (deferred₁ : (story (history commands) e n₁).call.deferred) (ran₁ : Ran (history commands) e n₁)
    (deferred₂ : (story (history commands) e n₂).call.deferred)
    (ran₂ : Ran (history commands) e n₂) : n₁ = n₂ :=
  (Proofs.aborted_sent ⟨_, declined.2⟩ deferred₁ ran₁).2.2.trans
    (Proofs.aborted_sent ⟨_, declined.2⟩ deferred₂ ran₂).2.2.symm

/-! ## Crashes -/

/-- A call that is not a read is run only after a record that lists it as having been run. -/
theorem record_precedes_writing
    (split : history commands = before ++ .gave (.run e n shows) :: after)
    (writes : (story (history commands) e n).writes) : RecordedAsRun before e n :=
  Proofs.record_precedes_writing split writes

/-- A transaction that has run a write has settled, or else the machine still holds it unsettled. -/
theorem crashes_lose_no_writer (ran : Ran (history commands) e n)
    (writes : (story (history commands) e n).writes) :
    Settled (history commands) e ∨ ((stateAfter commands).tx e).unsettled :=
  Proofs.crashes_lose_no_writer ran writes

/-! ## Settling -/

/-- Once a transaction has committed, each write that no rollback gave up was run and acknowledged,
or else is reversible and known not to have happened, or was answered `refused` and never run, or is
a release that a person abandoned. -/
theorem committed_writes_are_accounted_for (committed : Committed (history commands) e)
    (writes : (story (history commands) e n).writes)
    (kept : (story (history commands) e n).givenUp = false) :
    let y := story (history commands) e n
    y.done ∨ y.failed ∨ y.call.kind = .reversible ∧ y.refused ∧ y.attempt = .never ∨
      y.call.deferred ∧ y.abandoned :=
  (Proofs.committed_writes committed writes).1 kept

/-- Once a transaction has committed, each write that a rollback gave up was never run, or else is
reversible and is known not to have happened or had its undo acknowledged. -/
theorem rolled_back_writes_are_void (committed : Committed (history commands) e)
    (writes : (story (history commands) e n).writes)
    (givenUp : (story (history commands) e n).givenUp) : (story (history commands) e n).void :=
  (Proofs.committed_writes committed writes).2 givenUp

/-- Once a transaction has aborted, each of its writes was never run, or is known not to have
happened, or else is reversible and had its undo acknowledged or was abandoned by a person. -/
theorem aborted_writes_are_void (aborted : Aborted (history commands) e)
    (writes : (story (history commands) e n).writes) :
    let y := story (history commands) e n
    y.void ∨ y.call.kind = .reversible ∧ y.abandoned ∨ y.call.deferred ∧ y.missed :=
  Proofs.aborted_writes_are_void aborted writes

/-- Once a transaction has committed, each call that it ran, reads included, has had a report or a
resolution since its latest run or undo, or was abandoned by a person. -/
theorem committed_calls_are_reported (committed : Committed (history commands) e)
    (ran : Ran (history commands) e n) :
    (story (history commands) e n).word ≠ none ∨ (story (history commands) e n).abandoned :=
  Proofs.committed_calls_are_reported committed ran

/-- After a transaction settles it takes no call, report, rollback, seal, approval or resolution,
gives no job, asks no gate, and does not stick or settle again. -/
theorem settling_is_final (split : history commands = before ++ event :: after)
    (settled : Settled before e) : event.subject ≠ some e :=
  Proofs.settling_is_final split settled

/-! ## Order -/

/-- If a transaction ever decides to commit, it runs a call only after the settling of each earlier
one that ever runs a conflicting write, or that decides to commit and runs a conflicting read. -/
theorem conflicts_wait_for_settling
    (split : history commands = before ++ .gave (.run e₂ n₂ shows) :: after)
    (decided : Decided (history commands) e₂) (earlier : e₁ < e₂)
    (ran : Ran (history commands) e₁ n₁) (conflicting : Conflicting (history commands) e₁ n₁ e₂ n₂)
    (matters : (story (history commands) e₁ n₁).writes ∨ Decided (history commands) e₁) :
    Settled before e₁ :=
  Proofs.conflicts_wait_for_settling split decided earlier ran conflicting matters

/-- No transaction runs a call after a later transaction has run a conflicting write, whether or not
either of them ever decides to commit. -/
theorem write_is_never_overtaken
    (split : history commands = before ++ .gave (.run e₁ n₁ shows) :: after) (earlier : e₁ < e₂)
    (writes : (story (history commands) e₂ n₂).writes)
    (conflicting : Conflicting (history commands) e₁ n₁ e₂ n₂) : ¬Ran before e₂ n₂ :=
  Proofs.write_is_never_overtaken split earlier writes conflicting

/-- A write is run only after the settling of each earlier transaction that ever runs a conflicting
write, even if both abort, and of each that decides to commit and runs a conflicting read. -/
theorem write_waits_for_settling
    (split : history commands = before ++ .gave (.run e₂ n₂ shows) :: after)
    (writes : (story (history commands) e₂ n₂).writes) (earlier : e₁ < e₂)
    (ran : Ran (history commands) e₁ n₁) (conflicting : Conflicting (history commands) e₁ n₁ e₂ n₂)
    (matters : (story (history commands) e₁ n₁).writes ∨ Decided (history commands) e₁) :
    Settled before e₁ :=
  (Proofs.reachable commands).write_waits split writes earlier ran conflicting
    (matters.imp id (decided_iff ..).1)

/-- Transactions that decide to commit run their conflicting calls in epoch order. -/
theorem conflicts_follow_epoch_order (edge : Precedes (history commands) e₁ e₂) : e₁ < e₂ :=
  Proofs.conflicts_follow_epoch_order edge

/-- The conflict graph of the transactions that decide to commit has no cycle. -/
theorem conflict_graph_has_no_cycle : ¬Relation.TransGen (Precedes (history commands)) e e :=
  Proofs.conflict_graph_has_no_cycle

/-- A transaction releases its buffered calls and then its irreversible ones, each by number. When
one is run, each before it has been acknowledged, or abandoned by a person, or was rolled back and
never run; and none after it has been run. -/
theorem releases_go_in_order (split : history commands = before ++ .gave (.run e n shows) :: after)
    (deferred : (story before e n).call.deferred) (also : (story before e m).call.deferred) :
    let y := story before e m
    (y.call.Before m (story before e n).call n →
        y.done ∨ y.abandoned ∨ y.givenUp ∧ y.attempt = .never) ∧
      ((story before e n).call.Before n y.call m → y.attempt = .never) :=
  (Proofs.reachable commands).releases_in_order split deferred also

/-- When a call is given its undo, in an abort or a rollback, each reversible call of its
transaction with a higher number was never run, or is known not to have happened, or had its undo
acknowledged, or was abandoned by a person. -/
theorem undos_go_in_reverse (split : history commands = before ++ .gave (.undo e n) :: after)
    (later : n < m) (reversible : (story before e m).call.kind = .reversible) :
    (story before e m).void ∨ (story before e m).abandoned :=
  (Proofs.reachable commands).undos_in_reverse split later reversible

/-! ## Values -/

section

variable {Value : Type} {timeline past : List Moment} {r : Ref} {earlier later : List Ref}

/-- Suppose that calls keep to their scopes, writes land at one instant, idempotent ones land once,
undos are exact, tools and people tell the truth, and nobody abandons a call. Then each call of a
committed transaction that was done and not rolled back sees just the values that it sees in the
serial run of all such calls in epoch order: a read while it is in flight, and a write as it lands.
-/
theorem committed_calls_see_serial_values (tools : Tools Value)
    (faithful : Faithful timeline (history commands))
    (position : serialOrder (history commands) = earlier ++ r :: later)
    (looks : Looks timeline past r) :
    let h := history commands
    (callOf h r).view (tools.real h past) = (callOf h r).view (tools.serial h earlier) :=
  faithful.sees_serial (Proofs.reachable commands) tools position looks

/-- Suppose that calls keep to their scopes, writes land at one instant, idempotent ones land once,
undos are exact, tools and people tell the truth, and nobody abandons a call. Then once every
transaction that has run a write to a place has settled, the place holds just what the serial run of
the committed ones in epoch order leaves. -/
theorem settled_store_is_serial (tools : Tools Value) {place : Place}
    (faithful : Faithful timeline (history commands))
    (settled : ∀ r : Ref, Ran (history commands) r.1 r.2 →
      (callOf (history commands) r).sets place → Settled (history commands) r.1) :
    let h := history commands
    tools.real h timeline place = tools.serial h (serialOrder h) place :=
  faithful.ends_serial (Proofs.reachable commands) tools settled

end

/-! ## Waiting -/

/-- The earliest unsettled transaction is clear on all claims. -/
theorem earliest_is_clear (earliest : (stateAfter commands).Earliest e) (claims : List Claim) :
    (stateAfter commands).clear e claims :=
  State.clear_of_first earliest.2 claims

/-- Between steps, unless the machine is crashed, the earliest unsettled transaction has a job in
flight, is stuck, or has no call or rollback waiting and is open or awaits its gates or the pick. -/
theorem earliest_waits_for_no_other (up : (stateAfter commands).crashed = false)
    (earliest : (stateAfter commands).Earliest e) : ((stateAfter commands).tx e).AwaitsOutside :=
  Proofs.earliest_waits_for_no_other up earliest

/-! ## Speculation -/

/-- At most one of the branches that a `speculate` begins ever decides to commit. -/
theorem group_has_one_winner
    (split : history commands = before ++ .took (.speculate branches) :: after)
    (first : i < branches) (second : j < branches)
    (decided₁ : Decided (history commands) (nextEpoch before + i))
    (decided₂ : Decided (history commands) (nextEpoch before + j)) : i = j :=
  Proofs.group_has_one_winner split first second decided₁ decided₂

end Hitherto.Settlement
