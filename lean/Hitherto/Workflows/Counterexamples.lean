import Hitherto.Workflows.Examples

/-! Each claim's own statement is false when one rule is turned off. -/

namespace Hitherto.Workflows

open Examples

/-- Lifeline 1 has an act only in the second block of a choice, and another after it. -/
private def skipped : Block := .choice 0 1 [] .done (.act 1 2 .done) <| .act 1 3 .done

/-- If a choice is told only to those of its first block, a lifeline skips an act of the second. -/
theorem every_schedule_gives_a_causal_prefix_needs_telling_both_blocks :
    ¬ GivesCausalPrefix { tellsBothBlocks := false } := fun claim => by
  obtain ⟨⟨steps, h⟩, -⟩ := Always.after claim (counting 0) skipped [1]
  let meaning := sequential (counting 0) (address { tellsBothBlocks := false } [] skipped)
  have ended (more : Nat) : meaning (more + 3) = meaning 3 := by
    induction more with
    | zero => rfl
    | succ _ ih => exact (congrArg (Sequential.next (counting 0)) ih).trans rfl
  have h : [.acted 3 0] <+: (meaning steps).chart.on 1 := h 1
  match steps with
  | 0 | 1 | 2 => revert h; decide
  | more + 3 => rw [ended] at h; revert h; decide

/-- If a loop's exit is told only to those of its body, a lifeline acts after a loop that never
ends. -/
theorem every_schedule_gives_a_causal_prefix_needs_telling_the_exit :
    ¬ GivesCausalPrefix { tellsExit := false } := fun claim => by
  let text : Block := .loop 0 1 [] [] .done <| .act 1 2 .done
  obtain ⟨⟨steps, h⟩, -⟩ := Always.after claim endless text [1]
  have idle (steps : Nat) :
      ∃ chart, sequential endless text steps = ⟨text, chart⟩ ∧ chart.on 1 = [] := by
    induction steps with
    | zero => exact ⟨[], rfl, rfl⟩
    | succ _ ih =>
      obtain ⟨chart, same, none⟩ := ih
      exact ⟨chart ++ [(0, .tested 1 true)], (congrArg (Sequential.next endless) same).trans rfl,
        (Chart.on_snoc ..).trans none⟩
  obtain ⟨chart, same, none⟩ := idle steps
  have h : [.acted 2 0] <+: (sequential endless text steps).chart.on 1 := h 1
  simp [same, none] at h

/-- If a message can overtake another on its channel, the second of two is taken for the first. -/
theorem every_schedule_gives_a_causal_prefix_needs_ordered_channels :
    ¬ GivesCausalPrefix { keepsOrder := false } := fun claim =>
  absurd ((Always.after claim (counting 0) (.send 0 1 1 <| .send 0 1 2 .done) [0, 0, 1]).2 0 1)
    (by decide)

/-- Lifeline 1 has a message for the owner only in the second block of a choice. -/
private def unasked : Block := .choice 0 1 [] .done (.send 1 0 2 .done) .done

/-- If a choice is told only to those of its first block, its owner waits for ever for a message of
the second. -/
theorem no_schedule_deadlocks_needs_telling_both_blocks :
    ¬ NeverDeadlocks { tellsBothBlocks := false } := fun claim =>
  have ended := Always.after claim (counting 0) unasked [0] (by decide) (by decide)
    fun | 0 | _ + 1 => rfl
  absurd (ended.1 0) (by decide)

/-- If a control message can overtake another message, a lifeline takes the wrong block, and the
owner waits for ever. -/
theorem no_schedule_deadlocks_needs_ordered_channels :
    ¬ NeverDeadlocks { keepsOrder := false } := fun claim =>
  have ended :=
    Always.after claim endless (.send 0 1 1 <| .choice 0 2 [] (.send 1 0 3 .done) .done .done)
    [0, 0, 0, 1, 1] (by decide) (by decide) fun | 0 | 1 | _ + 2 => rfl
  absurd (ended.1 0) (by decide)

/-- If a choice is told only to those of its first block, no schedule has the events of the
second. -/
theorem every_event_stays_in_reach_needs_telling_both_blocks :
    ¬ KeepsChartInReach { tellsBothBlocks := false } := fun claim => by
  obtain ⟨more, later, ran, h⟩ :=
    Always.after claim (counting 0) unasked [0] (by decide) (by decide) 2
  match more with
  | [] => cases ran; exact absurd (h 1) (by decide)
  | 0 :: _ | (_ + 1) :: _ => cases ran

end Hitherto.Workflows
