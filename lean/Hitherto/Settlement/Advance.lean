import Hitherto.Settlement.State

/-!
# Going on

What a transaction does of its own accord, as small transitions. Each tests its own guard, and
changes nothing if the guard is false.
-/

namespace Hitherto.Settlement.State

/-- Puts a job in flight, and gives its action. -/
def launch (s : State) (e n : Nat) (job : Job) : State :=
  let t := s.tx e
  let c := (t.calls.get n).call
  (s.put e (t.launch n job)).emit <| match job with
    | .run => [.run e n (if c.kind = .read then t.queuedBefore n c else [])]
    | .lookUp => [.lookUp e n]
    | .undo => [.undo e n]
    | .none => []

/-- S14, S24. Answers the waiting calls from number `first` on, which are being dropped. -/
def dropAnswers (s : State) (e first : Nat) : List Action :=
  ((s.tx e).calls.select fun n x => first ≤ n ∧ x.state = .waiting).map (.answer e · .dropped)

/-- S5, S25. -/
def tryOpen (s : State) (e : Nat) : State :=
  let t := s.tx e
  let awaited := if t.wait then t.declared else []
  let needs := (t.keyClaims ++ awaited).filter (s.clear e [·])
  if t.phase = .starting ∧ s.clear e t.keyClaims ∧ s.clearButForStuck e awaited then
    if s.bound t.key then s.put e (t.abort "duplicate")
    else (s.put e { t.rely needs with phase := .open }).emit [.open e]
  else s

/-- S24. -/
def tryRollBack (s : State) (e : Nat) : State :=
  let t := s.tx e
  if t.active ∧ t.rolling ∧ ¬t.busy then
    match t.nextUndo with
    | none => (s.put e { t with rolling := false }).emit [.rolledBack e]
    | some n =>
      let job := (t.calls.get n).undoJob
      if job = .none then s.put e (t.abort "undo failed") else s.launch e n job
  else s

/-- S26, S10. -/
def tryCall (s : State) (e n : Nat) : State :=
  let t := s.tx e
  let x := t.calls.get n
  if t.active ∧ ¬t.rolling ∧ x.state = .waiting then
    if s.anyRival e fun other rival => other < e ∧ conflict x.needs rival.claims then
      (s.put e (t.set n { x with state := .dropped })).emit [.answer e n .refused]
    else if s.clear e x.needs ∧ ¬t.followsOwnCall n then
      (s.put e (t.rely x.needs)).launch e n .run
    else s
  else s

def tryCalls (s : State) (e : Nat) : State := (s.tx e).calls.keys.foldl (·.tryCall e) s

/-- S15. -/
def tryGates (s : State) (e : Nat) : State :=
  let t := s.tx e
  if t.phase = .sealed ∧ ¬t.rolling ∧ (t.group = none ∨ t.picked) ∧ ¬t.asked ∧
      ¬t.calls.any fun _ x => x.unfinished then
    if ¬t.gated then s.put e { t with phase := .waiting }
    else if s.clear e t.footprint then
      (s.put e { t.rely t.footprint with asked := true }).emit [.ask e]
    else s
  else s

/-- S16. -/
def tryDecide (s : State) (e : Nat) : State :=
  let t := s.tx e
  if t.phase = .waiting ∧ s.clear e t.footprint then
    s.put e { t.rely t.footprint with phase := .committing, committed := true, dirty := true }
  else s

/-- S13, S14. -/
def tryDrop (s : State) (e : Nat) : State :=
  let t := s.tx e
  if t.phase = .failing ∨ t.phase = .aborting then
    (s.put e { t with calls := t.calls.map fun _ x => x.drop }).emit (s.dropAnswers e 0)
  else s

/-- S13. -/
def tryAbort (s : State) (e : Nat) : State :=
  let t := s.tx e
  if t.phase = .failing ∧ s.clear (t.group.getD e) t.optimistic then
    s.put e { t with phase := .aborting }
  else s

/-- S12, S22. Transaction `e` settles, and is then `ended`. -/
def settle (s : State) (e : Nat) (ended : Tx) : State :=
  let t := s.tx e
  let s := s.abortAll "stale" fun other reader => e < other ∧ conflict t.written reader.optimistic
  (s.put e ended).emit [.settle e ended.reason]

/-- S17, S20. The next release or undo, or else declining, sticking or settling. -/
def tryFinish (s : State) (e : Nat) : State :=
  let t := s.tx e
  if (t.phase = .committing ∨ t.phase = .aborting) ∧ ¬t.busy then
    match if t.committed then t.nextRelease else t.nextUndo with
    | none =>
      s.settle e { t with phase := if t.committed then .committed else .aborted, dirty := true }
    | some n =>
      let x := t.calls.get n
      let job := if t.committed then x.releaseJob else x.undoJob
      if job = .none then
        if ¬x.untried ∧ t.declinable n then s.settle e (t.decline n)
        else emit (actions := [.stick e n x.doubt]) <|
          s.put e { t with phase := .stuck, stuckAt := n, dirty := true }
      else s.launch e n job
  else s

/-- S1. One transaction goes as far as it can. -/
def advance (s : State) (e : Nat) : State :=
  s.tryOpen e |>.tryRollBack e |>.tryCalls e |>.tryGates e |>.tryDecide e
    |>.tryDrop e |>.tryAbort e |>.tryFinish e

/-- S1. A transaction waits only for earlier ones, so one pass in epoch order is enough. -/
def advanceAll (s : State) : State := s.slots.keys.foldl advance s

end Hitherto.Settlement.State
