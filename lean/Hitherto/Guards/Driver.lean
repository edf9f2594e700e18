import Hitherto.Guards.Evaluation

/-! A monitor's state, and the driver that plays a run with one monitor for each lifeline. -/

namespace Hitherto.Guards

/-- All that a monitor keeps from one event to the next. -/
structure Monitor (Stamp : Type) extends Memory where
  stamp : Stamp

/-- One event: from the monitor's own state, the event and the received stamps, to its new state. -/
abbrev Step (Stamp : Type) := Monitor Stamp → Line → List Stamp → Monitor Stamp

structure Network (Stamp : Type) where
  monitors : List (Lifeline × Monitor Stamp) := []
  messages : List (MessageId × Stamp) := []
  /-- The state in which each event left its monitor. No monitor reads this. -/
  log : Array (Monitor Stamp) := #[]

variable {Stamp : Type} [EmptyCollection Stamp]

def Monitor.new : Monitor Stamp := { stamp := ∅ }

def Network.advance (step : Step Stamp) (network : Network Stamp) (line : Line) : Network Stamp :=
  let before := (network.monitors.lookup line.lifeline).getD .new
  let after := step before line (line.receives.filterMap (network.messages.lookup ·))
  { monitors := overwrite network.monitors [(line.lifeline, after)]
    messages := line.send.toList.map (·, after.stamp) ++ network.messages
    log := network.log.push after }

/-- The state of each event's monitor, just after the event. -/
def play (step : Step Stamp) (run : Run) : Array (Monitor Stamp) :=
  (run.foldl (Network.advance step) {}).log

/-- The verdict on the guard that these monitors give at each event. -/
def verdictsOf (step : Step Stamp) (guard : Guard) (run : Run) : Array Bool :=
  (play step run).map (guard.formula ∈ ·.truths)

end Hitherto.Guards
