import Hitherto.Enforcement.Standing

/-!
One run of an engine with guards: turns, tentative state, the ledger and its cache. It follows
`turns.py`, `journal.py`, `judging.py` and `runs.py` in `settlement/runtime`.
-/

namespace Hitherto.Enforcement

variable {State Event : Type}

/-- The rules that the theorems rest on. A counterexample turns one off. -/
structure Rules where
  /-- A turn comes only when those before it have settled (E2). -/
  waitsForTurn := true
  /-- No turn comes after that of a later epoch (E2). -/
  refusesLate := true
  /-- The tentative state is made again when a savepoint fails (E3). -/
  forgetsRollbacks := true
  /-- The tentative state of an aborted transaction is dropped (E5). -/
  forgetsAborts := true
  /-- The winner of a speculation is judged again (E9). -/
  rejudges := true
  /-- What the guards were told is stored with the decision (E10). -/
  storesWithDecision := true

inductive Phase
  /-- It has not had the turn. -/
  | idle
  | opened
  | committing
  | aborting
  | settled (ending : Ending)
  deriving DecidableEq

def Phase.holdsTurn : Phase → Bool
  | .idle | .settled _ => false
  | _ => true

structure Transaction (State Event : Type) where
  phase : Phase := .idle
  /-- It shares its turn with the `plans` epochs from `first` on, which include its own. -/
  first : Nat := 0
  plans : Nat := 0
  count : Nat := 0
  notes : List (Note Event) := []
  /-- The run before its turn. -/
  start : State
  /-- `start`, after the tentative notes. -/
  live : State
  /-- In the ledger: the notes as of its last record, and once it has settled, those that stand. -/
  stored : List (Note Event) := []
  row : List (Note Event) := []

structure Run (State Event : Type) where
  transaction : Nat → Transaction State Event
  /-- The first epoch that would not be late. -/
  frontier : Nat
  /-- The state after the rows of all the epochs below `cachedTo`. -/
  cached : State
  cachedTo : Nat

/-- E10. A queued call, a write's answer and a rollback wait for the transaction's next record. -/
def Note.isRecorded : Note Event → Bool
  | .called _ .queued _ | .answered .. | .rolledBack .. => false
  | _ => true

/-- The write that it goes with, or 0. -/
def Note.restsOn : Note Event → Nat
  | .said _ | .called _ .read _ | .rolledBack .. => 0
  | .called number _ _ | .answered number _ | .revealed _ number _ => number

/-- Whether each write is allowed in its place (E9). -/
def Monitor.passes (monitor : Monitor State Event) (state : State) : List (Note Event) → Bool
  | [] => true
  | note :: later =>
    let next := monitor.after state [note]
    (match note with
      | .called _ kind _ => kind = .read || monitor.holds next
      | _ => true) && monitor.passes next later

variable (rules : Rules) (monitor : Monitor State Event)

namespace Transaction

def add (tx : Transaction State Event) (note : Note Event) : Transaction State Event :=
  let notes := tx.notes ++ [note]
  { tx with
    notes
    stored := if note.isRecorded ∨ tx.phase = .committing then notes else tx.stored
    live :=
      if note.event.isNone ∧ rules.forgetsRollbacks then monitor.after tx.start (tentative notes)
      else if undone tx.notes note.restsOn then tx.live
      else monitor.after tx.live [note] }

def settle (tx : Transaction State Event) (ending : Ending) : Transaction State Event × Output :=
  ({ tx with phase := .settled ending, row := standing tx.notes ending }, .settled ending.commits)

/-- What its rivals are judged after. -/
def asLoser (tx : Transaction State Event) : List (Note Event) :=
  if tx.phase.holdsTurn then standing tx.notes { commits := false } else tx.row

/-- All but the ledger is lost. Recovery aborts it if it was undecided (S30). -/
def recovered (tx : Transaction State Event) : Transaction State Event :=
  { tx with
    phase := if tx.phase = .opened then .aborting else tx.phase
    notes := tx.stored, start := monitor.start, live := monitor.start }

end Transaction

namespace Run

def new : Run State Event :=
  ⟨fun _ => { start := monitor.start, live := monitor.start }, 0, monitor.start, 0⟩

def rows (run : Run State Event) (first below : Nat) : List (Note Event) :=
  (List.range' first (below - first)).flatMap fun epoch => (run.transaction epoch).row

def rivals (run : Run State Event) (epoch : Nat) : List (Transaction State Event) :=
  let tx := run.transaction epoch
  ((List.range' tx.first tx.plans).filter (· ≠ epoch)).map run.transaction

def afterRivals (run : Run State Event) (epoch : Nat) : State :=
  monitor.after (run.transaction epoch).start ((run.rivals epoch).flatMap Transaction.asLoser)

/-- E3, and E9 for a plan. -/
def allows (run : Run State Event) (epoch : Nat) (call : Event) : Bool :=
  let tx := run.transaction epoch
  let state :=
    if tx.plans = 1 then tx.live
    else monitor.after (run.afterRivals monitor epoch) (tentative tx.notes)
  monitor.holds (monitor.step state call)

/-- E9: after all that the others have read, and in epoch order. -/
def stillAllows (run : Run State Event) (epoch : Nat) : Bool :=
  let tx := run.transaction epoch
  monitor.passes (run.afterRivals monitor epoch) (tentative tx.notes) &&
    monitor.passes (monitor.after tx.start (run.rows tx.first epoch)) (tentative tx.notes)

def obey (run : Run State Event) (epoch : Nat) (order : Order Event) :
    Transaction State Event × Output :=
  let tx := run.transaction epoch
  match tx.phase, order with
  | .opened, .say message => (tx.add rules monitor (.said message), .ok)
  | .opened, .call kind call =>
    if run.allows monitor epoch call then
      let count := tx.count + 1
      ({ tx with count }.add rules monitor (.called count kind call), .allowed count)
    else (tx, .denied)
  | .opened, .reveal number saw answer | .aborting, .reveal number saw answer =>
    if number ≤ tx.count ∧ saw < number then
      (tx.add rules monitor (.revealed number saw answer), .ok)
    else (tx, .reject)
  | .opened, .answer number answer | .committing, .answer number answer =>
    if number ≤ tx.count then (tx.add rules monitor (.answered number answer), .ok)
    else (tx, .reject)
  | .opened, .rollBack first =>
    (tx.add rules monitor (.rolledBack first tx.count), .rolledBack tx.count)
  | .opened, .decide =>
    if (run.rivals epoch).any (·.phase.holdsTurn) then (tx, .wait)
    else if tx.plans = 1 ∨ run.stillAllows monitor epoch ∨ !rules.rejudges then
      let stored := if rules.storesWithDecision then tx.notes else tx.stored
      ({ tx with phase := .committing, stored }, .ok)
    else ({ tx with phase := .aborting }, .denied)
  | .opened, .abort | .committing, .decline => ({ tx with phase := .aborting }, .ok)
  | .committing, .settle spoilt abandoned => tx.settle ⟨true, spoilt, abandoned⟩
  | .aborting, .settle spoilt abandoned => tx.settle ⟨false, spoilt, abandoned⟩
  | _, _ => (tx, .reject)

/-- The run is read from the cache, and from the rows that have come since. -/
def grant (run : Run State Event) (first plans : Nat) : Run State Event :=
  let start := monitor.after run.cached (run.rows run.cachedTo first)
  { transaction := fun epoch =>
      if first ≤ epoch ∧ epoch < first + plans then
        { phase := .opened, first, plans, start, live := start }
      else run.transaction epoch
    frontier := first + plans, cached := start, cachedTo := first }

def put (run : Run State Event) (epoch : Nat) (tx : Transaction State Event) : Run State Event :=
  { run with transaction := fun other => if other = epoch then tx else run.transaction other }

def step (run : Run State Event) : Command Event → Run State Event × Output
  | .turn epoch plans =>
    if rules.refusesLate ∧ epoch < run.frontier then (run, .late)
    else if rules.waitsForTurn ∧ ∃ e < run.frontier, (run.transaction e).phase.holdsTurn then
      (run, .wait)
    else (run.grant monitor epoch plans, .ok)
  | .on epoch order =>
    let (tx, output) := run.obey rules monitor epoch order
    if !rules.forgetsAborts ∧ output = .settled false then
      ({ run.put epoch tx with cached := tx.live, cachedTo := epoch + 1 }, output)
    else (run.put epoch tx, output)
  | .crash =>
    ({ run with
      transaction := fun epoch => (run.transaction epoch).recovered monitor
      cached := monitor.start, cachedTo := 0 }, .ok)

/-- Each command with its output. -/
def play (run : Run State Event) : List (Command Event) → List (Command Event × Output)
  | [] => []
  | command :: later =>
    let (next, output) := run.step rules monitor command
    (command, output) :: play next later

end Run

end Hitherto.Enforcement
