import Hitherto.Guards.Protocol.Decoding
import Hitherto.Guards.Protocol.Refusals

/-!
The `verdicts` question (spec/conformance.md, C5). The answer is `verdicts`, which the theorems are
about, and is given only for a run that meets their hypothesis.
-/

namespace Hitherto.Guards.Protocol

open Lean (Json toJson)

def features : List String :=
  ["core", "local", "joins", "values", "structures", "text", "arithmetic", "regex", "collections",
    "kept", "time"]

/-- From a `verdicts` request to its reply's field. -/
def answer (request : Json) : Except String (String × Json) := do
  let (guard, declined) ← guardOf request
  let trace ← (← request.getObjVal? "trace").getArr?
  let run : Run ← trace.mapM line
  unless run.WellFormed do
    throw "the trace sends an id twice, or receives a message that no earlier line sends"
  if let some pattern := declined then
    return ("declined", s!"the pattern {pattern.compress} is beyond this implementation")
  let lacksTime := (trace.zip run).any fun (json, line) =>
    (time json).isNone && needsTime guard line.lifeline
  if lacksTime || overflows guard run then return ("verdicts", .null)
  return ("verdicts", toJson (verdicts guard run))

end Hitherto.Guards.Protocol
