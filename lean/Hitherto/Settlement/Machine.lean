import Hitherto.Settlement.Advance

/-!
# The settlement machine

Commands, records and crashes, and `step`, which is S1 to S30 of `spec/settlement.md`.
-/

namespace Hitherto.Settlement

namespace State

/-- S5, S26. Gives the next `count` epochs to copies of a transaction. -/
def enter (s : State) (t : Tx) : Nat → State
  | 0 => s
  | count + 1 => { (s.enter t count).put (s.next + count) t with next := s.next + count + 1 }

/-- S8. -/
def refusal (s : State) (e : Nat) (c : Call) : Option Refusal :=
  let t := s.tx e
  if t.phase ≠ .open then some .notOpen
  else if ¬c.deferred ∧ ¬(c.kind = .read ∧ c.overlay) ∧ t.queuedBefore (t.count + 1) c ≠ [] then
    some .ownWrite
  else if c.kind = .read ∧ s.anyRival e fun _ rival => conflict c.claims rival.written then
    some .sibling
  else if s.late e c.claims then some .late
  else none

/-- S8. -/
def call (s : State) (e : Nat) (c : Call) : State :=
  let t := s.tx e
  match s.refusal e c with
  | none => (s.put e (t.take c)).emit (if c.deferred then [.answer e (t.count + 1) .queued] else [])
  | some why =>
    emit (actions := [.refuse e why]) <|
      if why = .late then s.put e (t.abort "late")
      else if t.phase = .sealed ∨ t.phase = .waiting then s.put e (t.abort "refused")
      else s

/-- S11 for a read or a reversible call's run, and S18, S19 and S21 for every other job. -/
def report (s : State) (e n : Nat) (outcome : Outcome) : State :=
  let t := s.tx e
  let x := t.calls.get n
  if x.job = .run ∧ ¬t.committed then
    let reply := (x.answer outcome).2
    if reply = .unknown ∧ t.active ∧ ¬x.unwanted ∧ x.call.idempotent ∧
        x.failures + 1 < x.call.tries then
      (s.put e (t.set n { x with doubt := true, failures := x.failures + 1 })).launch e n .run
    else
      let t := if reply = .unknown ∧ t.active then t.fail "unknown" else t
      (s.put e (t.set n (x.answer outcome).1)).emit [.answer e n reply]
  else s.put e { t.set n (x.conclude t.committed outcome) with dirty := outcome = .done }

/-- S24. -/
def rollBack (s : State) (e first : Nat) : State :=
  let t := s.tx e
  let calls := t.calls.map fun n x => if first ≤ n then x.giveUp else x
  (s.put e { t with rolling := true, calls }).emit (s.dropAnswers e first)

/-- S27. -/
def pick (s : State) (e : Nat) : State :=
  let t := s.tx e
  let s := s.abortAll "lost" fun other sibling => other ≠ e ∧ sibling.group = t.group
  s.put e { t with picked := true }

/-- S23. -/
def resolve (s : State) (e : Nat) (answer : Resolution) : State :=
  let t := s.tx e
  let x := (t.calls.get t.stuckAt).resolve t.committed (t.declinable t.stuckAt) answer
  s.put e { t.set t.stuckAt x with
    phase := if t.committed then .committing else .aborting, dirty := true }

/-- S29. Only the records and the next epoch are left. -/
def crash (s : State) : State :=
  { s with crashed := true, slots := s.slots.map fun _ slot => ⟨slot.saved.restore, slot.saved⟩ }

/-- S30. -/
def recover (s : State) : State :=
  emit { s with crashed := false } <|
    (s.slots.select fun _ slot => slot.now.phase = .stuck).map fun e =>
      .stick e (s.tx e).stuckAt ((s.tx e).calls.get (s.tx e).stuckAt).doubt

/-- S1's table of commands, last column. -/
def inPlace (s : State) : Command → Bool
  | .begin .. | .crash | .recover => true
  | .speculate branches => 0 < branches
  | .call e c => (s.tx e).unsettled ∧ (s.tx e).phase ≠ .starting ∧ 0 < c.tries
  | .report e n _ => ((s.tx e).calls.get n).job ≠ .none
  | .giveUp e _ | .seal e _ => (s.tx e).phase = .open
  | .rollBack e n => (s.tx e).phase = .open ∧ 0 < n
  | .approve e => (s.tx e).phase = .sealed ∧ (s.tx e).asked
  | .pick e => (s.tx e).active ∧ (s.tx e).group ≠ none ∧ ¬(s.tx e).picked
  | .fail e _ => (s.tx e).active
  | .abort e _ => (s.tx e).undecided
  | .resolve e _ => (s.tx e).phase = .stuck

/-- What a command that is in place does itself. -/
def obey (s : State) : Command → State
  | .begin reads writes key wait =>
    let declared := reads.map (⟨·, false⟩) ++ writes.map (⟨·, true⟩)
    s.enter { phase := .starting, declared, key, wait } 1
  | .speculate branches => s.enter { phase := .starting, group := some s.next } branches
  | .call e c => s.call e c
  | .report e n outcome => s.report e n outcome
  | .giveUp e scope =>
    s.put e { s.tx e with declared := (s.tx e).declared.filter (!scope.isPrefixOf ·.scope) }
  | .rollBack e n => s.rollBack e n
  | .seal e gated => s.put e { s.tx e with phase := .sealed, gated }
  | .approve e => s.put e { s.tx e with phase := .waiting }
  | .pick e => s.pick e
  | .fail e reason => s.put e ((s.tx e).fail reason)
  | .abort e reason => s.put e ((s.tx e).abort reason)
  | .resolve e answer => s.resolve e answer
  | .crash => s.crash
  | .recover => s.recover

/-- S28. -/
def records (s : State) : List Action :=
  (s.slots.select fun _ slot => slot.now.dirty).map fun e =>
    let calls := (s.tx e).calls
    let changed := calls.select fun n x => x.state ≠ ((s.saved e).calls.get n).state
    .record e (s.tx e).phase (changed.map fun n => (n, (calls.get n).state))

/-- S28. Ends a step: its records become durable together. -/
def save (s : State) : State :=
  { s with out := [], slots := s.slots.map fun _ slot =>
      if slot.now.dirty then ⟨{ slot.now with dirty := false }, slot.now⟩ else slot }

end State

/-- S1, S2. The machine starts from `{}`. -/
def step (s : State) (command : Command) : State × List Action :=
  if (s.crashed ↔ command = .recover) ∧ s.inPlace command then
    let s := s.obey command
    let s := if command = .crash then s else s.advanceAll
    (s.save, s.records ++ s.out)
  else (s, [.reject])

/-- The answer to each of some commands, given in turn. -/
def answers (s : State) : List Command → List (List Action)
  | [] => []
  | command :: rest => let (s, actions) := step s command; actions :: answers s rest

end Hitherto.Settlement
