import Hitherto.Enforcement.History
import Hitherto.Enforcement.Machine

/-!
What is claimed of enforcement, under any rules: Claims proves these, and Counterexamples refutes
them with a rule turned off. They speak only of commands and outputs.
-/

namespace Hitherto.Enforcement

def historyOf {State Event : Type} (rules : Rules) (monitor : Monitor State Event)
    (commands : List (Command Event)) : History Event :=
  (Run.new monitor).play rules monitor commands

def StandingWritesHold (rules : Rules) : Prop :=
  ∀ (State Event : Type) (monitor : Monitor State Event) (commands : List (Command Event))
    (epoch : Nat) (ending : Ending) (before after : List (Note Event)) (number : Nat) (kind : Kind)
    (call : Event),
    let history := historyOf rules monitor commands
    history.ending epoch = some ending → ending.abandoned = [] →
    standing (history.notes epoch) ending = before ++ .called number kind call :: after →
    kind ≠ .read →
    monitor.allows (history.below epoch ++ before) call

def VerdictsAreExact (rules : Rules) : Prop :=
  ∀ (State Event : Type) (monitor : Monitor State Event) (commands : List (Command Event))
    (epoch : Nat) (before after : History Event) (kind : Kind) (call : Event) (output : Output),
    let history := historyOf rules monitor commands
    history = before ++ (.on epoch (.call kind call), output) :: after →
    (.turn epoch 1, .ok) ∈ before → output ≠ .reject →
    (output ≠ .denied ↔ monitor.allows (history.below epoch ++ tentative (before.notes epoch)) call)

end Hitherto.Enforcement
