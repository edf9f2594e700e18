import Hitherto.Enforcement.Standing

/-! What stands of a run, from its commands and outputs alone (E8). No crash matters here. -/

namespace Hitherto.Enforcement

variable {State Event : Type}

abbrev History (Event : Type) := List (Command Event × Output)

def noteOf : Order Event → Output → Option (Note Event)
  | .say message, .ok => some (.said message)
  | .call kind call, .allowed number => some (.called number kind call)
  | .reveal number saw answer, .ok => some (.revealed number saw answer)
  | .answer number answer, .ok => some (.answered number answer)
  | .rollBack first, .rolledBack last => some (.rolledBack first last)
  | _, _ => none

def endingOf : Order Event → Output → Option Ending
  | .settle spoilt abandoned, .settled commits => some ⟨commits, spoilt, abandoned⟩
  | _, _ => none

namespace History

/-- What `read` finds in one transaction's commands. -/
def collect {α : Type} (history : History Event) (epoch : Nat)
    (read : Order Event → Output → Option α) : List α :=
  history.filterMap fun
    | (.on other order, output) => if other = epoch then read order output else none
    | _ => none

def notes (history : History Event) (epoch : Nat) : List (Note Event) :=
  history.collect epoch noteOf

/-- None if it has not settled. -/
def ending (history : History Event) (epoch : Nat) : Option Ending :=
  (history.collect epoch endingOf).head?

/-- What stands of the transactions below `epoch`, in order. -/
def below (history : History Event) (epoch : Nat) : List (Note Event) :=
  (List.range epoch).flatMap fun other =>
    (history.ending other).elim [] (standing (history.notes other))

end History

/-- Whether the invariants hold at `call`, in a run that has had just `past`. -/
def Monitor.allows (monitor : Monitor State Event) (past : List (Note Event)) (call : Event) :
    Bool :=
  monitor.holds (monitor.step (monitor.after monitor.start past) call)

end Hitherto.Enforcement
