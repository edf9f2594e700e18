import Hitherto.Settlement.Proofs.Outcomes
import Hitherto.Settlement.Proofs.Progress

/-!
# What is proved of settlement

Each claim holds for every list of commands, crashes included. `History.lean` defines the words, and
`Examples.lean` meets the hypotheses of each. They are claims about the machine (S1 to S30), and not
about an engine, a ledger or a tool (S31 to S38). A crash is taken to leave exactly the
records of whole steps, and reports and resolutions are taken at their word.
-/

namespace Hitherto.Settlement

variable {commands : List Command} {before after : List Event} {event : Event} {shows : List Nat}
  {e n e₁ n₁ e₂ n₂ branches i j : Nat}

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

/-- After a transaction settles it takes no call, report, rollback or resolution, gives no job, and
does not stick or settle again. -/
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

/-- Transactions that decide to commit run their conflicting calls in epoch order. -/
theorem conflicts_follow_epoch_order (edge : Precedes (history commands) e₁ e₂) : e₁ < e₂ :=
  Proofs.conflicts_follow_epoch_order edge

/-- The conflict graph of the transactions that decide to commit has no cycle. -/
theorem conflict_graph_has_no_cycle : ¬Relation.TransGen (Precedes (history commands)) e e :=
  Proofs.conflict_graph_has_no_cycle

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
