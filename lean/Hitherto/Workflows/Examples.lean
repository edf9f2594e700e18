import Hitherto.Workflows.Claims

/-!
# No claim is vacuous

Each example applies a claim to a schedule, and has the kernel run the network to meet its
hypotheses.
-/

namespace Hitherto.Workflows.Examples

/-- Where a schedule leads, if it can be followed. -/
def reached {Value : Type} (rules : Rules) (world : World Value) (text : Block)
    (schedule : List Lifeline) : Option (Network Value) :=
  (Network.start (address rules [] text)).run rules world schedule

theorem _root_.Hitherto.Workflows.Always.after {rules : Rules} {Value : Type}
    {claim : (Value : Type) → World Value → (Nat → Sequential Value) → Network Value → Prop}
    (always : Always rules claim) (world : World Value) (text : Block) (schedule : List Lifeline)
    (wf : text.wellFormed := by decide)
    (runs : (reached rules world text schedule).isSome := by decide) :
    claim Value world (sequential world (address rules [] text))
      ((reached rules world text schedule).get runs) :=
  always Value world text schedule _ wf (Option.some_get runs).symm

/-- Each value counts the events before it. A test is taken while its owner has had few events. -/
def counting (few : Nat) : World Nat where
  result _ past _ := past.length
  way _ past _ := past.length < few
  content _ past _ := past.length

/-- Lifeline 0 has 1 revise a draft, round after round, while 2 prepares. Then 2 publishes. -/
def review : Block :=
  .act 2 1 <| .loop 0 2 [] [] (.act 1 3 <| .send 1 0 4 .done) <| .act 2 5 .done

example : address {} [] review =
    (.act 2 1 <| .loop 0 2 [1] [1, 2] (.act 1 3 <| .send 1 0 4 .done) <| .act 2 5 .done) := by
  decide

/-- One round and the exit. Lifeline 2 starts late, and both exit messages are sent before either is
received, so this is not the sequential order. -/
def overtaking : List Lifeline := [0, 0, 1, 1, 1, 0, 0, 0, 0, 2, 2, 2, 1]

example := Always.after every_schedule_gives_a_causal_prefix (counting 1) review overtaking

/-- The test is always taken, so the chart is endless. -/
def endless : World Nat := { counting 0 with way := fun _ _ _ => true }

example := Always.after every_schedule_gives_a_causal_prefix endless review [0, 0, 1, 2, 1, 1, 0, 0]

example := Always.after no_schedule_deadlocks (counting 1) review overtaking (by decide) (by decide)
  fun | 0 | 1 | 2 | _ + 3 => rfl

example := Always.after every_event_stays_in_reach endless review [0, 0, 1, 1]

end Hitherto.Workflows.Examples
