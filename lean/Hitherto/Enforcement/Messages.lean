/-!
What one run of an engine with guards is told, and what it answers (spec/enforcement.md).

The scheduler, the tools and people are the sender of the commands. So whatever makes a transaction
abort, decline or stick, and however its calls overlap in time, is some list of them.
-/

namespace Hitherto.Enforcement

/-- Any guards at all. An `Event` is a message, a call or an answer, with its time and context. -/
structure Monitor (State Event : Type) where
  start : State
  step : State → Event → State
  /-- Whether the invariants held at the latest event. -/
  holds : State → Bool

inductive Kind
  | read
  | reversible
  | queued
  deriving DecidableEq

/-- A command for one transaction. Its calls are numbered from 1 as they are allowed. -/
inductive Order (Event : Type)
  | say (message : Event)
  | call (kind : Kind) (call : Event)
  /-- A read's answer. `saw` is the latest write of its own transaction that it shows, or else 0. -/
  | reveal (number saw : Nat) (answer : Event)
  /-- A write's answer. That of a queued one comes at its release, after the decision. -/
  | answer (number : Nat) (answer : Event)
  | rollBack (first : Nat)
  | decide
  | abort
  | decline
  /-- Until this, a transaction may be stuck. `spoilt` has the reads that were stale, or may have
  been (E6). `abandoned` has the writes that a person gave up, and that go against the outcome: in a
  commit they did not happen, and in an abort they may not have been undone (E5). -/
  | settle (spoilt abandoned : List Nat)
  deriving DecidableEq

inductive Command (Event : Type)
  /-- A transaction asks for the turn, or so many plans of a speculation do, from this epoch on. -/
  | turn (epoch plans : Nat)
  | on (epoch : Nat) (order : Order Event)
  /-- With the recovery that follows it. -/
  | crash
  deriving DecidableEq

inductive Output
  | ok
  /-- The command is out of place, and has changed nothing. Nor have `wait` and `late`. -/
  | reject
  | wait
  | late
  | allowed (number : Nat)
  | denied
  | rolledBack (last : Nat)
  | settled (commits : Bool)
  deriving DecidableEq

end Hitherto.Enforcement
