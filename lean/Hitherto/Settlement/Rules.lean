import Hitherto.Settlement.History

/-!
# The machine, with rules that can be removed

`Rules.step` is `step` with some of its tests as parameters. With none of them changed it is proved
to be `step` itself, so it cannot drift. Only `Counterexamples.lean` uses it.
-/

namespace Hitherto.Settlement

structure Rules where
  obey : State → Command → State := State.obey
  /-- S25. -/
  bound : State → Option String → Bool := State.bound
  /-- S10. -/
  mayStart : State → Nat → List Claim → Bool := State.clear
  /-- S12. -/
  spoils : List Claim → List Claim → Bool := conflict
  /-- S17. -/
  nextRelease : Tx → Option Nat := Tx.nextRelease
  /-- S18. -/
  releaseJob : Entry → Job := Entry.releaseJob
  /-- S20. -/
  nextUndo : Tx → Option Nat := Tx.nextUndo

namespace Rules

variable (rules : Rules) (s : State) (e : Nat)

def tryOpen : State :=
  let t := s.tx e
  let awaited := if t.wait then t.declared else []
  let needs := (t.keyClaims ++ awaited).filter (s.clear e [·])
  if t.phase = .starting ∧ s.clear e t.keyClaims ∧ s.clearButForStuck e awaited then
    if rules.bound s t.key then s.put e (t.abort "duplicate")
    else (s.put e { t.rely needs with phase := .open }).emit [.open e]
  else s

def tryCall (n : Nat) : State :=
  let t := s.tx e
  let x := t.calls.get n
  if t.active ∧ ¬t.rolling ∧ x.state = .waiting then
    if s.anyRival e fun other rival => other < e ∧ conflict x.needs rival.claims then
      (s.put e (t.set n { x with state := .dropped })).emit [.answer e n .refused]
    else if rules.mayStart s e x.needs ∧ ¬t.followsOwnCall n then
      (s.put e (t.rely x.needs)).launch e n .run
    else s
  else s

def settle (ended : Tx) : State :=
  let t := s.tx e
  let s := s.abortAll "stale" fun other reader =>
    e < other ∧ rules.spoils t.written reader.optimistic
  (s.put e ended).emit [.settle e ended.reason]

def tryFinish : State :=
  let t := s.tx e
  if (t.phase = .committing ∨ t.phase = .aborting) ∧ ¬t.busy then
    match if t.committed then rules.nextRelease t else rules.nextUndo t with
    | none =>
      rules.settle s e
        { t with phase := if t.committed then .committed else .aborted, dirty := true }
    | some n =>
      let x := t.calls.get n
      let job := if t.committed then rules.releaseJob x else x.undoJob
      if job = .none then
        if ¬x.untried ∧ t.declinable n then rules.settle s e (t.decline n)
        else State.emit (actions := [.stick e n x.doubt]) <|
          s.put e { t with phase := .stuck, stuckAt := n, dirty := true }
      else s.launch e n job
  else s

def advance : State :=
  let s := (rules.tryOpen s e).tryRollBack e
  let s := (s.tx e).calls.keys.foldl (rules.tryCall · e) s
  rules.tryFinish (s.tryGates e |>.tryDecide e |>.tryDrop e |>.tryAbort e) e

def step (command : Command) : State × List Action :=
  if (s.crashed ↔ command = .recover) ∧ s.inPlace command then
    let s := rules.obey s command
    let s := if command = .crash then s else s.slots.keys.foldl rules.advance s
    (s.save, s.records ++ s.out)
  else (s, [.reject])

def history (commands : List Command) : List Event :=
  Prod.snd <| commands.foldl (init := (({} : State), [])) fun (s, past) command =>
    ((rules.step s command).1, past ++ events command (rules.step s command).2)

theorem unchanged_step : step {} = Settlement.step := by
  have opens : tryOpen {} = State.tryOpen := rfl
  have calls : tryCall {} = State.tryCall := rfl
  have finishes : tryFinish {} = State.tryFinish := rfl
  have advances : advance {} = State.advance := by
    funext s e
    simp only [advance, opens, calls, finishes, State.advance, State.tryCalls]
  funext s command
  simp only [step, advances, Settlement.step, State.advanceAll]

theorem unchanged_history : history {} = Settlement.history := by
  funext commands
  simp only [history, unchanged_step, Settlement.history, play]

end Rules

end Hitherto.Settlement
