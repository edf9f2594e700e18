import Hitherto.Settlement.Messages

/-!
# One call

What the machine knows of a numbered call, and the rules that need nothing else.
-/

namespace Hitherto.Settlement

inductive Job | none | run | lookUp | undo
  deriving DecidableEq

structure Entry where
  call : Call := {}
  state : CallState := .absent
  /-- The scopes of a read that a declared claim covered when it was taken. -/
  guarded : List Scope := []
  /-- What is in flight. -/
  job : Job := .none
  /-- A rollback has given it up. -/
  unwanted : Bool := false
  /-- An attempt may have landed, or may yet. -/
  doubt : Bool := false
  /-- It has been looked up since its last run. -/
  lookedUp : Bool := false
  /-- The driver could not start its last job. -/
  untried : Bool := false
  failures : Nat := 0

instance : Inhabited Entry := ⟨{}⟩

namespace Entry

/-- Whether it has ever been run. -/
abbrev reached (x : Entry) : Prop :=
  x.state ≠ .absent ∧ x.state ≠ .waiting ∧ x.state ≠ .queued ∧ x.state ≠ .dropped

abbrev unfinished (x : Entry) : Prop := x.state = .waiting ∨ x.job ≠ .none

/-- S20. Whether it has an effect to undo, or may have. -/
abbrev standing (x : Entry) : Prop :=
  x.call.kind = .reversible ∧ (x.state = .started ∨ x.state = .done ∨ x.state = .undoing)

/-- S18. It is a read, or a write that has left no effect and will leave none. -/
abbrev harmless (x : Entry) : Prop :=
  x.call.kind = .read ∨ x.state = .dropped ∨ x.state = .failed ∨ x.state = .undone

/-- S10. What must be clear before it starts. -/
def needs (x : Entry) : List Claim :=
  if x.call.kind = .read then x.guarded.map (⟨·, false⟩) else x.call.claims

/-- S12. Its writes, if it was ever run. -/
def written (x : Entry) : List Claim :=
  if x.reached ∧ x.call.kind ≠ .read then x.call.claims else []

/-- S12. Its optimistic reads, if it was ever run. -/
def optimistic (x : Entry) : List Claim :=
  if x.reached ∧ x.call.kind = .read then x.call.claims.filter (·.scope ∉ x.guarded) else []

/-- S14. -/
def drop (x : Entry) : Entry :=
  { x with state := if x.state = .waiting ∨ x.state = .queued then .dropped else x.state }

/-- S24. -/
def giveUp (x : Entry) : Entry := { x.drop with unwanted := x.state ≠ .absent }

/-- S18. The next job of a release, or `none` if it sticks or is declined. -/
def releaseJob (x : Entry) : Job :=
  let triesLeft := x.failures < x.call.tries
  if x.state = .queued then .run
  else if x.untried then .none
  else if x.doubt ∧ x.call.lookup ∧ (¬x.lookedUp ∨ triesLeft ∧ ¬x.call.idempotent) then .lookUp
  else if triesLeft ∧ (x.call.idempotent ∨ ¬x.doubt) then .run
  else .none

/-- S21. The next job of an undo, or `none` if it sticks. A done call has no failure or doubt. -/
def undoJob (x : Entry) : Job :=
  if x.state = .done then .undo
  else if x.untried ∨ x.call.tries ≤ x.failures then .none
  else if ¬x.doubt ∨ x.call.voids then .undo
  else if x.state ≠ .undoing ∧ x.call.lookup then .lookUp
  else .none

/-- Puts a job in flight. The first undo lifts the call's doubt (S21). -/
def launch (x : Entry) : Job → Entry
  | .run => { x with job := .run, state := .started, lookedUp := false }
  | .lookUp => { x with job := .lookUp, lookedUp := true }
  | .undo => { x with job := .undo, state := .undoing, doubt := x.doubt ∧ x.state = .undoing }
  | .none => x

/-- S11. Ends the run of a read or a reversible call, with the answer for its maker. -/
def answer (x : Entry) (outcome : Outcome) : Entry × Reply :=
  let x := { x with job := .none, failures := 0 }
  if outcome = .done then ({ x with state := .done, doubt := false }, .done)
  else if x.call.kind = .read ∨ outcome ≠ .unknown ∧ ¬x.doubt then
    ({ x with state := .failed }, .failed)
  else ({ x with doubt := true }, .unknown)

/-- The call, or its undo if one has begun, is known to have landed. -/
def acknowledge (x : Entry) : Entry :=
  { x with state := if x.state = .undoing then .undone else .done, doubt := false, failures := 0 }

/-- S18, S19, S21. Ends a release, a look-up or an undo. -/
def conclude (x : Entry) (committed : Bool) (outcome : Outcome) : Entry :=
  let ended := { x with job := .none }
  if outcome = .done then ended.acknowledge
  else if outcome = .notTried then { ended with untried := true }
  else if x.job ≠ .lookUp then
    { ended with failures := x.failures + 1, doubt := x.doubt ∨ outcome = .unknown }
  else if outcome = .notDone ∧ x.call.voids then { ended with doubt := false }
  else { ended with failures := x.failures + if committed ∧ x.call.idempotent then 0 else 1 }

/-- S23. A release that is abandoned when it could be declined is left with no tries, so that it
is declined in this step. -/
def resolve (x : Entry) (committed declinable : Bool) (answer : Resolution) : Entry :=
  let x := { x with failures := 0, lookedUp := false, untried := false }
  match answer with
  | .done => x.acknowledge
  | .notDone =>
    { x with doubt := false, state := if x.state = .started ∧ ¬committed then .failed else x.state }
  | .retry => x
  | .abandon =>
    if declinable then { x with failures := x.call.tries } else { x with state := .abandoned }

/-- S29. What a crash leaves of a recorded call. `halted` if its transaction is stuck at it. -/
def restore (x : Entry) (halted : Bool) : Entry where
  call := x.call
  state :=
    if x.state = .waiting then .dropped
    else if x.state = .started ∧ x.call.kind = .read then .failed
    else x.state
  doubt := if halted then x.doubt else x.state = .started ∨ x.state = .undoing

end Entry

end Hitherto.Settlement
