import Hitherto.Enforcement.Proofs.Histories

/-!
What is proved about guards in the engine (spec/enforcement.md). The statements are in `Statements`,
and `{}` is all the rules. Each holds for any monitor and any list of commands.

The claims are about the Lean machine. Only tests tie the Python to it.
-/

namespace Hitherto.Enforcement

/-- Through any aborts, savepoints, speculations, declines and crashes, each write that stands
satisfies the invariants after exactly the events that stand before it, unless a person abandoned a
write of its own transaction. -/
theorem standing_writes_hold : StandingWritesHold {} :=
  standingWritesHold

/-- Outside a speculation, a read or a write is allowed exactly if it satisfies the invariants after
all that will ever stand of earlier transactions, and what would stand of its own if that committed
then. -/
theorem verdicts_are_exact : VerdictsAreExact {} :=
  verdictsAreExact

end Hitherto.Enforcement
