import Hitherto.Workflows.Chart
import Hitherto.Workflows.Network

/-!
What is claimed of projection, under any rules: Claims proves these, and Counterexamples refutes
them with a rule turned off.
-/

namespace Hitherto.Workflows

variable {Value : Type}

def Past.sentTo (past : Past Value) (receiver : Lifeline) : List (Message Value) :=
  past.filterMap fun
    | .sent one message => if one = receiver then some message else none
    | _ => none

def Past.receivedFrom (past : Past Value) (sender : Lifeline) : List (Message Value) :=
  past.filterMap fun
    | .received one message => if one = sender then some message else none
    | _ => none

/-- `claim` holds wherever any schedule takes any workflow, in any world. It is given the world, the
sequential run by its number of steps, and the network. -/
def Always (rules : Rules)
    (claim : (Value : Type) → World Value → (Nat → Sequential Value) → Network Value → Prop) :
    Prop :=
  ∀ (Value : Type) (world : World Value) (text : Block) (schedule : List Lifeline)
    (net : Network Value),
    text.wellFormed →
    (Network.start (address rules [] text)).run rules world schedule = some net →
    claim Value world (sequential world (address rules [] text)) net

def GivesCausalPrefix (rules : Rules) : Prop :=
  Always rules fun _ _ meaning net =>
    (∃ steps, ∀ who, net.past who <+: (meaning steps).chart.on who) ∧
    ∀ sender receiver, (net.past receiver).receivedFrom sender <+: (net.past sender).sentTo receiver

def NeverDeadlocks (rules : Rules) : Prop :=
  Always rules fun _ world meaning net =>
    (∀ who, net.step rules world who = none) →
    (∀ who, net.program who = .done) ∧ (∀ sender receiver, net.channel sender receiver = []) ∧
    ∃ steps, (meaning steps).left = .done ∧ ∀ who, net.past who = (meaning steps).chart.on who

def KeepsChartInReach (rules : Rules) : Prop :=
  Always rules fun _ world meaning net =>
    ∀ steps, ∃ more later, net.run rules world more = some later ∧
      ∀ who, (meaning steps).chart.on who <+: later.past who

end Hitherto.Workflows
