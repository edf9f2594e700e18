import Hitherto.Settlement.Examples
import Hitherto.Settlement.Rules

/-!
# The claims need the rules

Each theorem takes a claim as a predicate on histories. It shows that the predicate holds of the
machine, by the claim itself, and fails of the machine with one rule removed, by running that.
-/

namespace Hitherto.Settlement

open Examples

/-- It holds of all the machine's histories, and not of all those under the changed rules. -/
def Needs (claim : List Event → Prop) (changed : Rules) : Prop :=
  (∀ commands, claim (history commands)) ∧ ∃ commands, ¬claim (changed.history commands)

/-! ## Machines that lack a rule -/

namespace Rules

/-- Changes every transaction as it comes out of a crash. -/
def afterCrash (change : Tx → Tx) : Rules where
  obey s
    | .crash =>
      { s.crash with slots := s.crash.slots.map fun _ x => { x with now := change x.now } }
    | c => s.obey c

/-- Against S29: a call that was started before a crash is in no doubt. -/
def forgetsDoubt : Rules :=
  afterCrash fun t => { t with calls := t.calls.map fun _ x => { x with doubt := false } }

/-- Against S29: a crash unbinds the keys. -/
def forgetsKeys : Rules := afterCrash ({ · with key := none })

/-- Against S19: a look-up that fails counts as `not done`. -/
def trustsFailedLookUps : Rules where
  obey s
    | .report e n .unknown =>
      s.report e n (if ((s.tx e).calls.get n).job = .lookUp then .notDone else .unknown)
    | c => s.obey c

/-- Against S18: a release that is in doubt is run again, idempotent or not. -/
def resends : Rules where
  releaseJob x := { x with call.idempotent := true }.releaseJob

/-- Against S15: no transaction has gates. -/
def skipsGates : Rules where
  obey s
    | .seal e _ => s.obey (.seal e false)
    | c => s.obey c

/-- Against S25: a decision binds no key. -/
def bindsNoKey : Rules where
  bound _ _ := false

/-- Against S10: a call starts whether or not its transaction is clear. -/
def neverWaits : Rules where
  mayStart _ _ _ := true

/-- Against S12: no reader is ever stale. -/
def spoilsNobody : Rules where
  spoils _ _ := false

/-- Against S17: calls are released by number alone. -/
def releasesByNumber : Rules where
  nextRelease t :=
    (t.calls.select fun _ x => x.call.deferred ∧ (x.state = .queued ∨ x.state = .started)).head?

/-- Against S20: an abort undoes the earliest call first. -/
def undoesForwards : Rules where
  nextUndo t := (t.calls.select fun _ x => x.standing).head?

end Rules

/-! ## At most once -/

def AtMostOnce (h : List Event) : Prop :=
  ∀ {before after e n shows}, h = before ++ .gave (.run e n shows) :: after → (story h e n).writes →
    (story h e n).call.idempotent = false → (story before e n).loose = 0

/-- The last run of the first call comes when an earlier one may have landed. -/
theorem AtMostOnce.needs {rules : Rules} (commands : List Command)
    (check : let h := rules.history commands
      let run := Event.gave (.run 1 1 [])
      CutAtLast h run ∧ (story h 1 1).writes ∧ (story h 1 1).call.idempotent = false ∧
        (story (h.reverse.dropWhile (· ≠ run)).tail.reverse 1 1).loose ≠ 0) :
    Needs AtMostOnce rules :=
  ⟨fun _ => write_happens_at_most_once, commands,
    fun claim => check.2.2.2 (claim check.1 check.2.1 check.2.2.1)⟩

/-- The payment is in flight at a crash, and is sent again at once. -/
theorem write_happens_at_most_once_needs_doubt_after_a_crash : Needs AtMostOnce .forgetsDoubt :=
  AtMostOnce.needs (payment.take 5) (by decide +kernel)

/-- The payment is in flight at a crash. Its look-up fails, and it is sent again. -/
theorem write_happens_at_most_once_needs_a_sure_look_up : Needs AtMostOnce .trustsFailedLookUps :=
  AtMostOnce.needs (resent.take 5 ++ [.report 1 1 .unknown]) (by decide +kernel)

/-- The payment times out, and is sent again. -/
theorem write_happens_at_most_once_needs_the_test_of_idempotence : Needs AtMostOnce .resends :=
  AtMostOnce.needs
    [begin, .call 1 { kind := .irreversible, tries := 2 }, .seal 1 false, .report 1 1 .unknown]
    (by decide +kernel)

/-! ## Gates and keys -/

def FollowsApproval (h : List Event) : Prop :=
  ∀ {before after e}, h = before ++ after → .took (.seal e true) ∈ h → Decided before e →
    Approved before e

/-- The payment is sent at the seal. -/
theorem commit_follows_approval_needs_the_gates : Needs FollowsApproval .skipsGates :=
  ⟨fun _ => commit_follows_approval, gated, fun claim => absurd
    (claim (e := 1) (List.append_nil _).symm (by decide +kernel)
      ⟨[(1, .started)], .inl (by decide +kernel)⟩) (by decide +kernel)⟩

def KeyCommitsOnce (h : List Event) : Prop :=
  ∀ {e₁ e₂ key}, Keyed h e₁ key → Keyed h e₂ key → Committed h e₁ → Committed h e₂ → e₁ = e₂

/-- A run with a key commits, and after a crash it is run again. -/
def rerun : List Command := [keyed, .seal 1 false, .crash, .recover, keyed, .seal 2 false]

theorem key_commits_once_needs_binding : Needs KeyCommitsOnce .bindsNoKey :=
  ⟨fun _ => key_commits_once, rerun, fun claim => absurd
    (@claim 1 2 "order" (.found (by decide +kernel)) (.found (by decide +kernel))
      (by decide +kernel) (by decide +kernel)) (by decide)⟩

theorem key_commits_once_needs_durable_keys : Needs KeyCommitsOnce .forgetsKeys :=
  ⟨fun _ => key_commits_once, rerun, fun claim => absurd
    (@claim 1 2 "order" (.found (by decide +kernel)) (.found (by decide +kernel))
      (by decide +kernel) (by decide +kernel)) (by decide)⟩

def KeyDecidesOnce (h : List Event) : Prop :=
  ∀ {e₁ e₂ key}, e₁ < e₂ → Keyed h e₁ key → Keyed h e₂ key → Decided h e₁ → Decided h e₂ →
    Declined h e₁

theorem key_decides_again_only_after_a_decline_needs_binding : Needs KeyDecidesOnce .bindsNoKey :=
  ⟨fun _ => key_decides_again_only_after_a_decline, rerun, fun claim => absurd
    (@claim 1 2 "order" (by decide) (.found (by decide +kernel)) (.found (by decide +kernel))
      ⟨[], .inr (by decide +kernel)⟩ ⟨[], .inr (by decide +kernel)⟩).2 (by decide +kernel)⟩

/-! ## Order -/

def WriteWaits (h : List Event) : Prop :=
  ∀ {before after e₁ n₁ e₂ n₂ shows}, h = before ++ .gave (.run e₂ n₂ shows) :: after →
    (story h e₂ n₂).writes → e₁ < e₂ → Ran h e₁ n₁ → Conflicting h e₁ n₁ e₂ n₂ →
    (story h e₁ n₁).writes ∨ Decided h e₁ → Settled before e₁

/-- Two transactions write one scope at the same time, and both abort. -/
theorem write_waits_for_settling_needs_being_clear : Needs WriteWaits .neverWaits :=
  ⟨fun _ => write_waits_for_settling, bothAbort, fun claim => absurd
    (settles_iff.2 <| claim (e₁ := 1) (n₁ := 1)
      (by decide +kernel : CutAt (Rules.neverWaits.history bothAbort) (.gave (.run 2 1 [])))
      (by decide +kernel) (by decide) ⟨[], by decide +kernel⟩ (by decide +kernel)
      (.inl (by decide +kernel))) (by decide +kernel)⟩

def ReleasesInOrder (h : List Event) : Prop :=
  ∀ {before after e m n shows}, h = before ++ .gave (.run e n shows) :: after →
    (story before e n).call.deferred → (story before e m).call.deferred →
    let y := story before e m
    (y.call.Before m (story before e n).call n →
        y.done ∨ y.abandoned ∨ y.givenUp ∧ y.attempt = .never) ∧
      ((story before e n).call.Before n y.call m → y.attempt = .never)

/-- The payment is sent before the mail. -/
theorem releases_go_in_order_needs_the_release_order : Needs ReleasesInOrder .releasesByNumber :=
  ⟨fun _ => releases_go_in_order, twoReleases, fun claim => absurd
    ((claim (m := 2)
      (by decide +kernel : CutAt (Rules.releasesByNumber.history twoReleases) (.gave (.run 1 1 [])))
      (by decide +kernel) (by decide +kernel)).1 (by decide +kernel)) (by decide +kernel)⟩

def UndosInReverse (h : List Event) : Prop :=
  ∀ {before after e m n}, h = before ++ .gave (.undo e n) :: after → n < m →
    (story before e m).call.kind = .reversible →
    (story before e m).void ∨ (story before e m).abandoned

/-- The first write is undone while the second stands. -/
theorem undos_go_in_reverse_needs_the_undo_order : Needs UndosInReverse .undoesForwards :=
  ⟨fun _ => undos_go_in_reverse, twoUndos, fun claim => absurd
    (claim (m := 2)
      (by decide +kernel : CutAt (Rules.undoesForwards.history twoUndos) (.gave (.undo 1 1)))
      (by decide) (by decide +kernel)) (by decide +kernel)⟩

/-! ## Values. In each of these, tools and people tell the truth. -/

def SeesSerialValues (h : List Event) : Prop :=
  ∀ {Value timeline past r earlier later} (tools : Tools Value), Faithful timeline h →
    serialOrder h = earlier ++ r :: later → Looks timeline past r →
    (callOf h r).view (tools.real h past) = (callOf h r).view (tools.serial h earlier)

/-- The second transaction reads the first one's write, which is then undone, and commits. -/
def dirtyRead : Script :=
  [begin, begin, call 1 .reversible "x", Moment.lands (1, 1), Command.report 1 1 .done,
    call 2 .read "x", Command.report 2 1 .done, Command.abort 1 "no", Moment.undoLands (1, 1),
    Command.report 1 1 .done, Command.seal 2 false]

theorem committed_calls_see_serial_values_needs_staleness : Needs SeesSerialValues .spoilsNobody :=
  ⟨fun _ => committed_calls_see_serial_values, dirtyRead.commands, fun claim => absurd
    (congrFun (@claim _ (dirtyRead.timeline Rules.spoilsNobody.step)
      ((dirtyRead.take 6).timeline Rules.spoilsNobody.step) (2, 1) [] [] digits
      (.checked (by decide +kernel)) (by decide +kernel) (by decide +kernel)) ["x"])
    (by decide +kernel)⟩

def EndsSerial (h : List Event) : Prop :=
  ∀ {Value timeline} (tools : Tools Value) {place}, Faithful timeline h →
    (∀ r : Ref, Ran h r.1 r.2 → (callOf h r).sets place → Settled h r.1) →
    tools.real h timeline place = tools.serial h (serialOrder h) place

/-- Everything has settled, and `x` is not as the serial run leaves it. -/
theorem EndsSerial.needs {rules : Rules} (script : Script)
    (faithful : Faithful (script.timeline rules.step) (rules.history script.commands))
    (check : let h := rules.history script.commands
      (h.filterMap (·.subject)).eraseDups.all (settles h) ∧
        digits.real h (script.timeline rules.step) ["x"] ≠ digits.serial h (serialOrder h) ["x"]) :
    Needs EndsSerial rules :=
  ⟨fun _ => settled_store_is_serial, script.commands,
    fun claim => check.2 (claim digits faithful fun _ ran _ => settled_of_ran check.1 ran)⟩

/-- The second undo puts back what the first write left, though the transaction has aborted. -/
theorem settled_store_is_serial_needs_the_undo_order : Needs EndsSerial .undoesForwards :=
  EndsSerial.needs
    [begin, call 1 .reversible "x", Moment.lands (1, 1), Command.report 1 1 .done,
      call 1 .reversible "x", Moment.lands (1, 2), Command.report 1 2 .done, Command.abort 1 "no",
      Moment.undoLands (1, 1), Command.report 1 1 .done, Moment.undoLands (1, 2),
      Command.report 1 2 .done]
    (.checked (by decide +kernel)) (by decide +kernel)

/-- A payment lands before a crash, and again after it. -/
theorem settled_store_is_serial_needs_doubt_after_a_crash : Needs EndsSerial .forgetsDoubt :=
  EndsSerial.needs
    [begin, call 1 .irreversible "x", Command.seal 1 false, Moment.lands (1, 1), Command.crash,
      Command.recover, Moment.lands (1, 1), Command.report 1 1 .done]
    (.checked (by decide +kernel)) (by decide +kernel)

/-- The first transaction's undo wipes out the write that the second then commits. -/
theorem settled_store_is_serial_needs_being_clear : Needs EndsSerial .neverWaits :=
  EndsSerial.needs
    [begin, begin, call 1 .reversible "x", Moment.lands (1, 1), Command.report 1 1 .done,
      call 2 .reversible "x", Moment.lands (2, 1), Command.report 2 1 .done, Command.abort 1 "no",
      Moment.undoLands (1, 1), Command.report 1 1 .done, Command.seal 2 false]
    (.checked (by decide +kernel)) (by decide +kernel)

end Hitherto.Settlement
