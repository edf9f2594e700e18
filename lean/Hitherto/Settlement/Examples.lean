import Hitherto.Settlement.Claims
import Hitherto.Settlement.Proofs.Witnesses

/-!
# No claim is vacuous

Each example applies a claim to a schedule, and has the kernel run the machine to meet its
hypotheses. A machine that never ran, committed or aborted anything would fail here.
-/

namespace Hitherto.Settlement.Examples

def begin : Command := .begin [] [] none false

def call (e : Nat) (kind : Kind) (scope : String) : Command := .call e { kind, scopes := [[scope]] }

/-- A payment is in flight at a crash. It sticks, and a person says that it was done. -/
def payment : List Command :=
  [begin, call 1 .irreversible "pay", .seal 1 false, .crash, .recover, .resolve 1 .done]

/-- A crash comes before the decision. The booking is undone, and the payment is never sent. -/
def crashed : List Command :=
  [begin, call 1 .irreversible "pay", call 1 .reversible "seat", .crash, .recover,
    .report 1 2 .done]

/-- One write fails, one is rolled back, and the transaction commits. -/
def savepoint : List Command :=
  [begin, call 1 .reversible "a", .report 1 1 .notDone, call 1 .reversible "b", .report 1 2 .done,
    .rollBack 1 2, .report 1 2 .done, .seal 1 false]

/-- Two transactions write one scope. The second waits until the first has ended with `ending`. -/
def rivals (ending : List Command) : List Command :=
  [begin, begin, call 1 .reversible "x", call 2 .reversible "x", .report 1 1 .done] ++ ending ++
    [.report 2 1 .done, .seal 2 false]

def bothCommit : List Command := rivals [.seal 1 false]

def firstAborts : List Command := rivals [.abort 1 "no", .report 1 1 .done]

/-- The first transaction reads a scope and commits. The second then writes it, and aborts. -/
def secondAborts : List Command :=
  [begin, begin, call 1 .read "x", call 2 .reversible "x", .report 1 1 .done, .seal 1 false,
    .report 2 1 .done, .abort 2 "no", .report 2 1 .done]

/-- The second branch is refused a write that the first holds, is picked, and commits. -/
def branches : List Command :=
  [.speculate 2, call 1 .reversible "x", call 2 .reversible "x", .seal 2 false, .pick 2,
    .report 1 1 .done, .report 1 1 .done]

/-- A booking is rolled back. The payment then times out, and its look-up finds nothing. -/
def declined : List Command :=
  [begin, call 1 .reversible "seat", .report 1 1 .done, .rollBack 1 1, .report 1 1 .done,
    .call 1 { kind := .irreversible, scopes := [["pay"]], lookup := true }, .seal 1 false,
    .report 1 2 .unknown, .report 1 2 .notDone]

/-- A person gives up the payment that is in doubt. -/
def abandonedPayment : List Command := payment.dropLast ++ [.resolve 1 .abandon]

/-- The booking's undo cannot be tried, and a person gives it up. -/
def abandonedUndo : List Command := crashed.dropLast ++ [.report 1 2 .notTried, .resolve 1 .abandon]

/-- A payment is in flight at a crash. Its look-up finds nothing, and it is sent again. -/
def resent : List Command :=
  [begin, .call 1 { kind := .irreversible, scopes := [["pay"]], lookup := true }, .seal 1 false,
    .crash, .recover, .report 1 1 .notDone, .report 1 1 .done]

def gated : List Command := [begin, call 1 .irreversible "pay", .seal 1 true, .approve 1]

def keyed : Command := .begin [] [] (some "order") false

/-- The first run with a key is declined, the second commits, and after a crash comes a third. -/
def threeRuns : List Command :=
  [keyed, keyed, call 1 .irreversible "pay", .seal 1 false, .report 1 1 .notDone, .seal 2 false,
    .crash, .recover, keyed]

/-- The second transaction's write waits while the first one's is undone, and is then undone too. -/
def bothAbort : List Command :=
  [begin, begin, call 1 .reversible "x", call 2 .reversible "x", .report 1 1 .done, .abort 1 "no",
    .report 1 1 .done, .report 2 1 .done, .abort 2 "no", .report 2 1 .done]

/-- A payment is queued before a mail, which is buffered, and so goes first. -/
def twoReleases : List Command :=
  [begin, call 1 .irreversible "pay", call 1 .buffered "mail", .seal 1 false, .report 1 2 .done]

/-- Two writes to one scope are undone after a crash. -/
def twoUndos : List Command :=
  [begin, call 1 .reversible "x", .report 1 1 .done, call 1 .reversible "x", .report 1 2 .done,
    .crash, .recover, .report 1 2 .done, .report 1 1 .done]

/-- Every place holds 0 at first. A write by transaction `e` appends the digit `e` to `x`. -/
def digits : Tools Nat := ⟨fun _ => 0, fun r view _ => 10 * (view ["x"]).getD 0 + r.1⟩

/-- The first transaction commits a write, which lands only after a crash. The second's write lands
and is undone. The third waits for that, reads, writes and commits. -/
def threeWriters : Script :=
  [begin, call 1 .irreversible "x", Command.seal 1 false, Command.crash, Moment.lands (1, 1),
    Command.recover, Command.resolve 1 .done,
    begin, Command.begin [["x"]] [] none false, call 2 .reversible "x", call 3 .read "x",
    Moment.lands (2, 1), Command.report 2 1 .unknown, Moment.undoLands (2, 1),
    Command.report 2 1 .done, Command.report 3 1 .done,
    call 3 .reversible "x", Moment.lands (3, 2), Command.report 3 2 .done, Command.seal 3 false]

theorem firstSettled : Committed (history bothCommit) 1 := by decide +kernel

theorem secondSettled : Committed (history bothCommit) 2 := by decide +kernel

theorem edge : Precedes (history bothCommit) 1 2 :=
  ⟨by decide, committed_has_decided firstSettled, committed_has_decided secondSettled,
    _, _, 1, 1, (List.take_append_drop 8 _).symm, ⟨[], by decide +kernel⟩, ⟨[], by decide +kernel⟩,
    by decide +kernel⟩

-- only_taken_calls_run
example := only_taken_calls_run (commands := payment) (e := 1) (n := 1) ⟨[], by decide +kernel⟩

-- decision_precedes_sending
example := decision_precedes_sending (commands := payment)
  (by decide +kernel : CutAt (history payment) (.gave (.run 1 1 []))) (by decide +kernel)

-- only_a_decline_ends_a_decision
theorem wasDeclined : Declined (history declined) 1 :=
  only_a_decline_ends_a_decision ⟨[(2, .started)], .inl (by decide +kernel)⟩
    ⟨"declined", by decide +kernel⟩

-- committed_has_decided
example := committed_has_decided (commands := payment) (e := 1) (by decide +kernel)

-- aborted_sends_only_if_declined
example := aborted_sends_only_if_declined (commands := declined) (e := 1) (n := 2)
  ⟨"declined", by decide +kernel⟩ (by decide +kernel) ⟨[], by decide +kernel⟩

-- commit_follows_approval
example := commit_follows_approval (commands := gated) (e := 1) (List.append_nil _).symm
  (by decide +kernel) ⟨[(1, .started)], .inl (by decide +kernel)⟩

-- write_happens_at_most_once, at the payment's second run.
example := write_happens_at_most_once
  (by decide +kernel : CutAtLast (history resent) (.gave (.run 1 1 [])))
  (by decide +kernel) (by decide +kernel)

-- Until the look-up has answered, the first run may have landed.
example : (history resent).count (.gave (.run 1 1 [])) = 2 ∧
    (story (history (resent.take 5)) 1 1).loose = 1 := by decide +kernel

-- key_commits_once: the third run cannot commit, since the second has.
example : ¬Committed (history threeRuns) 3 := fun third => absurd
  (key_commits_once (commands := threeRuns) (e₁ := 2) (key := "order")
    (.found (by decide +kernel)) (.found (by decide +kernel)) (by decide +kernel) third) (by decide)

-- key_decides_again_only_after_a_decline
example := key_decides_again_only_after_a_decline (commands := threeRuns) (key := "order")
  (by decide : 1 < 2) (.found (by decide +kernel)) (.found (by decide +kernel))
  ⟨[(1, .started)], .inl (by decide +kernel)⟩ (committed_has_decided (by decide +kernel))

-- declined_leaves_no_effect
example := declined_leaves_no_effect (n := 2) wasDeclined (by decide +kernel)

-- The booking is undone. The payment counts as missed only once the look-up has said so.
example : (story (history declined) 1 1).undone ∧ (story (history declined) 1 2).missed ∧
    ¬(story (history declined.dropLast) 1 2).missed := by decide +kernel

-- declined_sent_one_call
example := declined_sent_one_call (n₁ := 2) (n₂ := 2) wasDeclined
  (by decide +kernel) ⟨[], by decide +kernel⟩ (by decide +kernel) ⟨[], by decide +kernel⟩

-- record_precedes_writing
example := record_precedes_writing
  (by decide +kernel : CutAt (history crashed) (.gave (.run 1 2 []))) (by decide +kernel)

-- crashes_lose_no_writer
example := crashes_lose_no_writer (commands := crashed.take 4) (e := 1) (n := 2)
  ⟨[], by decide +kernel⟩ (by decide +kernel)

-- committed_writes_are_accounted_for
example := committed_writes_are_accounted_for (commands := payment) (e := 1) (n := 1)
  (by decide +kernel) (by decide +kernel) (by decide +kernel)

-- Each of its four cases occurs.
example : (story (history payment) 1 1).done ∧
    Committed (history savepoint) 1 ∧ (story (history savepoint) 1 1).failed ∧
    Committed (history branches) 2 ∧ (story (history branches) 2 1).refused ∧
    Committed (history abandonedPayment) 1 ∧ (story (history abandonedPayment) 1 1).abandoned := by
  decide +kernel

-- rolled_back_writes_are_void
example := rolled_back_writes_are_void (commands := savepoint) (e := 1) (n := 2)
  (by decide +kernel) (by decide +kernel) (by decide +kernel)

-- aborted_writes_are_void
example := aborted_writes_are_void (commands := crashed) (e := 1) (n := 2)
  ⟨"crashed", by decide +kernel⟩ (by decide +kernel)

-- In both, the write was run and undone.
example : (story (history savepoint) 1 2).undone ∧ (story (history crashed) 1 2).undone := by
  decide +kernel

-- An abort leaves a write that is not void only if a person has abandoned it.
example : let h := history abandonedUndo
    Aborted h 1 ∧ (story h 1 2).abandoned ∧ ¬(story h 1 2).void :=
  ⟨⟨"crashed", by decide +kernel⟩, by decide +kernel⟩

-- committed_calls_are_reported
example := committed_calls_are_reported (n := 1) firstSettled ⟨[], by decide +kernel⟩

-- settling_is_final
example := settling_is_final (e := 1)
  (by decide +kernel : CutAt (history bothCommit) (.gave (.run 2 1 []))) ⟨none, by decide +kernel⟩

-- conflicts_wait_for_settling
example := conflicts_wait_for_settling (e₁ := 1) (n₁ := 1)
  (by decide +kernel : CutAt (history firstAborts) (.gave (.run 2 1 [])))
  (committed_has_decided (by decide +kernel)) (by decide) ⟨[], by decide +kernel⟩
  (by decide +kernel) (.inl (by decide +kernel))

-- write_is_never_overtaken
example := write_is_never_overtaken (e₂ := 2) (n₂ := 1)
  (by decide +kernel : CutAt (history secondAborts) (.gave (.run 1 1 [])))
  (by decide) (by decide +kernel) (by decide +kernel)

-- There the first commits, and the second runs its write, undoes it and aborts.
example : let h := history secondAborts
    Committed h 1 ∧ Ran h 2 1 ∧ (story h 2 1).undone ∧ Aborted h 2 :=
  ⟨by decide +kernel, ⟨[], by decide +kernel⟩, by decide +kernel, "no", by decide +kernel⟩

-- If the write is run first, the earlier transaction's read is refused as late.
example : Aborted (history [begin, begin, call 2 .reversible "x", call 1 .read "x"]) 1 :=
  ⟨"late", by decide +kernel⟩

-- write_waits_for_settling
example := write_waits_for_settling (e₁ := 1) (n₁ := 1)
  (by decide +kernel : CutAt (history bothAbort) (.gave (.run 2 1 [])))
  (by decide +kernel) (by decide) ⟨[], by decide +kernel⟩ (by decide +kernel)
  (.inl (by decide +kernel))

example : Aborted (history bothAbort) 1 ∧ Aborted (history bothAbort) 2 :=
  ⟨⟨"no", by decide +kernel⟩, "no", by decide +kernel⟩

-- releases_go_in_order, at the payment and at the mail.
example := (releases_go_in_order (m := 2)
  (by decide +kernel : CutAt (history twoReleases) (.gave (.run 1 1 [])))
  (by decide +kernel) (by decide +kernel)).1 (by decide +kernel)

example := (releases_go_in_order (m := 1)
  (by decide +kernel : CutAt (history twoReleases) (.gave (.run 1 2 [])))
  (by decide +kernel) (by decide +kernel)).2 (by decide +kernel)

-- undos_go_in_reverse
example := undos_go_in_reverse (m := 2)
  (by decide +kernel : CutAt (history twoUndos) (.gave (.undo 1 1))) (by decide) (by decide +kernel)

theorem threeAreFaithful : Faithful (threeWriters.timeline step) (history threeWriters.commands) :=
  .checked (by decide +kernel)

-- committed_calls_see_serial_values, for the third transaction's read and for its write.
example := committed_calls_see_serial_values (earlier := [(1, 1)]) (r := (3, 1)) (later := [(3, 2)])
  (past := (threeWriters.take 15).timeline step) digits threeAreFaithful (by decide +kernel)
  (by decide +kernel)

example := committed_calls_see_serial_values (earlier := [(1, 1), (3, 1)]) (r := (3, 2))
  (later := []) (past := (threeWriters.take 17).timeline step) digits threeAreFaithful
  (by decide +kernel) (by decide +kernel)

-- settled_store_is_serial
example := settled_store_is_serial (place := ["x"]) digits threeAreFaithful
  fun _ ran _ => settled_of_ran (by decide +kernel) ran

-- The store holds the aborted write for a while. The read sees 1, and 13 is left.
example : [12, 15, 20].map (fun moments => digits.real (history threeWriters.commands)
    ((threeWriters.take moments).timeline step) ["x"]) = [12, 1, 13] := by decide +kernel

-- conflicts_follow_epoch_order
example := conflicts_follow_epoch_order edge

-- conflict_graph_has_no_cycle
example : Relation.TransGen (Precedes (history bothCommit)) 1 2 ∧
    ¬Relation.TransGen (Precedes (history bothCommit)) 2 1 :=
  ⟨.single edge, fun back => conflict_graph_has_no_cycle (back.tail edge)⟩

-- earliest_is_clear
example := earliest_is_clear (commands := bothCommit.take 6) (e := 2) (by decide +kernel)

-- earliest_waits_for_no_other
example := earliest_waits_for_no_other (commands := bothCommit.take 6) (e := 2)
  (by decide +kernel) (by decide +kernel)

-- Neither holds of it one step sooner, when it is not the earliest.
example : let s := stateAfter (bothCommit.take 5)
    ¬s.clear 2 (s.tx 2).footprint ∧ ¬(s.tx 2).AwaitsOutside := by decide +kernel

-- group_has_one_winner
example := group_has_one_winner (i := 1) (j := 1)
  (by decide +kernel : CutAt (history branches) (.took (.speculate 2))) (by decide) (by decide)
  (committed_has_decided (by decide +kernel)) (committed_has_decided (by decide +kernel))

end Hitherto.Settlement.Examples
