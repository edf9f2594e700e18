import Hitherto.Workflows.Proofs.Agreement

/-!
What is proved about projection (spec/workflows.md, W11). The statements are in `Statements`, and
`{}` is all the rules. The idea of projection, and of control messages, is ZipperGen's
(arXiv 2604.17612).

The claims are about the Lean definitions. Only tests tie the Python to them.
-/

namespace Hitherto.Workflows

/-- Under every schedule of a workflow's lifelines, even if its chart is endless, each lifeline's
events are the first of those that the sequential chart gives it, with the same values, and each
message that has been received has been sent. -/
theorem every_schedule_gives_a_causal_prefix : GivesCausalPrefix {} :=
  givesCausalPrefix

/-- If no lifeline can go on, then all have ended, no message is left, and together they have made
the whole sequential chart. -/
theorem no_schedule_deadlocks : NeverDeadlocks {} :=
  neverDeadlocks

/-- Every schedule can be continued to any event of the sequential chart. So lifelines never
deadlock among themselves while others go on. -/
theorem every_event_stays_in_reach : KeepsChartInReach {} :=
  keepsChartInReach

end Hitherto.Workflows
