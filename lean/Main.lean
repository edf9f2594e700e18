import Hitherto.Enforcement.Protocol
import Hitherto.Guards.Protocol
import Hitherto.Settlement.Protocol
import Hitherto.Workflows.Protocol

/-! The executable: the conformance protocol on the standard streams (spec/conformance.md). -/

open Lean (Json toJson)
open Hitherto

def features : List String := Guards.Protocol.features ++ ["settlement"]

def fields (request : Json) : Except String (List (String × Json)) := do
  match ← (← request.getObjVal? "op").getStr? with
  | "hello" => return [("name", "lean"), ("features", toJson features)]
  | "verdicts" => return [← Guards.Protocol.answer request]
  | "settle" => return [("actions", ← Settlement.Protocol.answer (← request.getObjVal? "commands"))]
  -- These two are for the project's own tests, and no part of the protocol.
  | "enforce" => return [("answer", ← Enforcement.Protocol.answer request)]
  | "project" => return [("answer", ← Workflows.Protocol.answer request)]
  | op => throw s!"this implementation does not answer {op}"

/-- C3. A reply repeats its request's `id`, and a bad request gets an `error`. -/
def reply (line : String) : Json :=
  let request := Guards.Wire.read line
  let id := (request >>= (·.getObjVal? "id")).toOption.toList.map ("id", ·)
  match request >>= fields with
  | .ok answer => Json.mkObj (id ++ answer)
  | .error reason => Json.mkObj (id ++ [("error", .str reason)])

partial def serve (input output : IO.FS.Stream) : IO Unit := do
  let line ← input.getLine
  unless line.isEmpty do
    output.putStrLn (Guards.Wire.write (reply line))
    output.flush
    serve input output

def main : IO Unit := do
  serve (← IO.getStdin) (← IO.getStdout)
