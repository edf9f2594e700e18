import Hitherto.Guards.Syntax

/-! Runs (spec/traces.md), listed so that each send stands before its receives (C5). -/

namespace Hitherto.Guards

abbrev MessageId := String

/-- What happens at one event (T1, T2, T5). -/
structure Line where
  lifeline : Lifeline
  label : Text := []
  updates : List (Path × Value) := []
  send : Option MessageId := none
  receives : List MessageId := []
  /-- In seconds. It may run backwards (G53). -/
  time : Rat := 0
  deriving DecidableEq

abbrev Run := Array Line

/-- An event is named by its position. -/
abbrev Run.Event (run : Run) := Fin run.size

/--
T8. No id is sent twice, and each message that is received was sent on an earlier line. Nothing else
is asked: a message may be lost, overtaken, or received many times, and an event may receive many
messages and send one too (T2).
-/
def Run.WellFormed (run : Run) : Prop :=
  (∀ d : run.Event, ∀ id ∈ run[d].send, ∀ e : run.Event, run[e].send = some id → d = e) ∧
  (∀ e : run.Event, ∀ id ∈ run[e].receives, ∃ d : run.Event, d < e ∧ run[d].send = some id)

instance (run : Run) : Decidable run.WellFormed := inferInstanceAs (Decidable (_ ∧ _))

end Hitherto.Guards
