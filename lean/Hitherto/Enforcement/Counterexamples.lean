import Hitherto.Enforcement.Examples

/-! Each claim's own statement is false when one rule is turned off. -/

namespace Hitherto.Enforcement

open Examples

/-- `tool`, the only call that stands of `epoch`, breaks the shop's invariants. -/
private theorem broken {rules : Rules} (commands : List (Command Tool)) (epoch number : Nat)
    (tool : Tool)
    (h : let history := historyOf rules shop commands
      history.ending epoch = some { commits := true } ∧
      standing (history.notes epoch) { commits := true } = [.called number .queued tool] ∧
      ¬ shop.allows (history.below epoch ++ []) tool := by decide) : ¬ StandingWritesHold rules :=
  fun claim => h.2.2 (claim _ _ shop commands epoch _ [] [] number .queued tool h.1 rfl h.2.1 nofun)

/-- If a transaction need not wait for its turn, two that overlap each make the one refund. -/
theorem standing_writes_hold_needs_turns : ¬ StandingWritesHold { waitsForTurn := false } :=
  broken ([.turn 1 1, .turn 2 1] ++ queue 1 .refund ++ queue 2 .refund ++ commit 1 ++ commit 2)
    2 1 .refund

/-- If a transaction can have its turn after a later one, its refund goes before that one's. -/
theorem standing_writes_hold_needs_refusing_the_late :
    ¬ StandingWritesHold { refusesLate := false } :=
  broken ([.turn 2 1] ++ queue 2 .refund ++ commit 2 ++ [.turn 1 1] ++ queue 1 .refund ++ commit 1)
    2 1 .refund

/-- If the guards' state is kept when a savepoint fails, an undone charge allows a shipment. -/
theorem standing_writes_hold_needs_forgetting_rollbacks :
    ¬ StandingWritesHold { forgetsRollbacks := false } :=
  broken ([.turn 1 1] ++ charge 1 ++ [.on 1 (.rollBack 1)] ++ queue 1 .ship ++ commit 1) 1 2 .ship

/-- If the guards' state is kept after an abort, an undone charge allows a shipment. -/
theorem standing_writes_hold_needs_forgetting_aborts :
    ¬ StandingWritesHold { forgetsAborts := false } :=
  broken ([.turn 1 1] ++ charge 1 ++ abort 1 ++ [.turn 2 1] ++ queue 2 .ship ++ commit 2) 2 1 .ship

/-- If the plan that wins is not judged again, it mails after what a loser has since read. -/
theorem standing_writes_hold_needs_judging_the_winner_again :
    ¬ StandingWritesHold { rejudges := false } :=
  broken ([.turn 1 2] ++ queue 2 .mail ++ read 1 .look ++ abort 1 ++ commit 2) 2 1 .mail

/-- If a call's event is not stored with the decision, a crash lets a refund be made twice. -/
theorem standing_writes_hold_needs_storing_with_the_decision :
    ¬ StandingWritesHold { storesWithDecision := false } :=
  broken ([.turn 1 1] ++ queue 1 .refund ++
    [.on 1 .decide, .crash, .on 1 (.settle [] []), .turn 2 1] ++
    queue 2 .refund ++ commit 2) 2 1 .refund

/-- If the guards' state is kept after an abort, a refund that was dropped has another denied. -/
theorem verdicts_are_exact_needs_forgetting_aborts :
    ¬ VerdictsAreExact { forgetsAborts := false } :=
  fun claim =>
    let before := [.turn 1 1] ++ queue 1 .refund ++ abort 1 ++ [.turn 2 1]
    (claim _ _ shop (before ++ queue 2 .refund) 2
      (historyOf { forgetsAborts := false } shop before) []
      .queued .refund .denied (by decide) (by decide) nofun).2 (by decide) rfl

/-- If a transaction need not wait for its turn, its refund is allowed though an earlier one's comes
to stand. -/
theorem verdicts_are_exact_needs_turns : ¬ VerdictsAreExact { waitsForTurn := false } :=
  fun claim =>
    let before := [.turn 1 1, .turn 2 1] ++ queue 1 .refund
    let after := [(.on 1 .decide, .ok), (.on 1 (.settle [] []), .settled true)]
    absurd ((claim _ _ shop (before ++ queue 2 .refund ++ commit 1) 2
      (historyOf { waitsForTurn := false } shop before) after .queued .refund (.allowed 1)
      (by decide) (by decide) nofun).1 nofun) (by decide)

end Hitherto.Enforcement
