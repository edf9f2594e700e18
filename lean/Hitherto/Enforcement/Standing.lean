import Hitherto.Enforcement.Messages

/-!
Which of a transaction's events stand (spec/enforcement.md, E5 to E7). This is `standing` in
`settlement/ledgers/standing.py`. It needs no guards, and no state of the machine.
-/

namespace Hitherto.Enforcement

variable {State Event : Type}

/-- What has happened in a transaction. -/
inductive Note (Event : Type)
  | said (message : Event)
  | called (number : Nat) (kind : Kind) (call : Event)
  | revealed (number saw : Nat) (answer : Event)
  | answered (number : Nat) (answer : Event)
  | rolledBack (first last : Nat)
  deriving DecidableEq

structure Ending where
  commits : Bool
  spoilt : List Nat := []
  abandoned : List Nat := []
  deriving DecidableEq

def Note.event : Note Event → Option Event
  | .said event | .called _ _ event | .revealed _ _ event | .answered _ event => event
  | .rolledBack .. => none

/-- Whether a savepoint round that write has failed. -/
def undone (notes : List (Note Event)) (number : Nat) : Bool :=
  number != 0 && notes.any fun
    | .rolledBack first last => first ≤ number && number ≤ last
    | _ => false

def hasAnswer (notes : List (Note Event)) (read : Nat) : Bool :=
  notes.any fun
    | .revealed number _ _ => number == read
    | _ => false

def Note.stands (notes : List (Note Event)) (ending : Ending) : Note Event → Bool
  | .said _ => true
  | .called number .read _ => ending.commits || hasAnswer notes number
  | .called number kind _ =>
    if ending.commits then !undone notes number && number ∉ ending.abandoned
    else kind = .reversible && number ∈ ending.abandoned
  | .revealed number saw _ =>
    if ending.commits then !undone notes saw else saw = 0 && number ∉ ending.spoilt
  | .answered number _ => ending.commits && !undone notes number && number ∉ ending.abandoned
  | .rolledBack .. => false

def standing (notes : List (Note Event)) (ending : Ending) : List (Note Event) :=
  notes.filter (Note.stands notes ending)

/-- Those that would stand if it committed now (E3). -/
def tentative (notes : List (Note Event)) : List (Note Event) := standing notes { commits := true }

def Monitor.after (monitor : Monitor State Event) (state : State) (notes : List (Note Event)) :
    State :=
  (notes.filterMap Note.event).foldl monitor.step state

end Hitherto.Enforcement
