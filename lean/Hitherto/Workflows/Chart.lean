import Hitherto.Workflows.Events

/-!
What a workflow means: a sequential program that writes a chart (spec/workflows.md, W7 to W9).
This is `hitherto_spec/workflows/oracle.py`. It has no channels and no projection.
-/

namespace Hitherto.Workflows

variable {Value : Type}

abbrev Chart (Value : Type) := List (Lifeline × Event Value)

def Chart.on (chart : Chart Value) (who : Lifeline) : Past Value :=
  (chart.filter (·.1 = who)).map (·.2)

def World.message (world : World Value) (sender : Lifeline) (place : Place) (way : Option Bool)
    (chart : Chart Value) (receiver : Lifeline) : Chart Value :=
  let message := ⟨way, world.content sender (chart.on sender) place⟩
  chart ++ [(sender, .sent receiver message), (receiver, .received sender message)]

def World.test (world : World Value) (owner : Lifeline) (place : Place) (way : Bool)
    (told : List Lifeline) (chart : Chart Value) : Chart Value :=
  told.foldl (world.message owner place way) (chart ++ [(owner, .tested place way)])

structure Sequential (Value : Type) where
  left : Block
  chart : Chart Value

/-- Takes one statement, or one test with its control messages. -/
def Sequential.next (world : World Value) : Sequential Value → Sequential Value
  | ⟨.done, chart⟩ => ⟨.done, chart⟩
  | ⟨.act who place rest, chart⟩ =>
    ⟨rest, chart ++ [(who, .acted place (world.result who (chart.on who) place))]⟩
  | ⟨.send sender receiver place rest, chart⟩ =>
    ⟨rest, world.message sender place none chart receiver⟩
  | ⟨.choice owner place told yes no rest, chart⟩ =>
    let way := world.way owner (chart.on owner) place
    ⟨(if way then yes else no).andThen rest, world.test owner place way told chart⟩
  | ⟨whole@(.loop owner place told atExit body rest), chart⟩ =>
    let way := world.way owner (chart.on owner) place
    ⟨if way then body.andThen whole else rest,
      world.test owner place way (if way then told else atExit) chart⟩

/-- The run after so many steps. A chart may be endless, so it is known by these. -/
def sequential (world : World Value) (block : Block) : Nat → Sequential Value
  | 0 => ⟨block, []⟩
  | steps + 1 => (sequential world block steps).next world

end Hitherto.Workflows
