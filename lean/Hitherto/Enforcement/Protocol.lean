import Lean.Data.Json
import Hitherto.Enforcement.Machine

/-!
The machine as JSON, so that tests can compare it with an engine. Nothing is proved of this file.
A command and an output are each a list that starts with its tag, and an event is a string.
-/

namespace Hitherto.Enforcement.Protocol

open Lean (Json FromJson toJson fromJson?)

/-- At `call`, whether there has been a `since` with no `unless` after it must be as `wanted`. -/
structure Invariant where
  call : String
  since : String
  «unless» : String
  wanted : Bool
  deriving FromJson

/-- Its state is the events so far, the latest first. -/
def monitorOf (invariants : List Invariant) : Monitor (List String) String where
  start := []
  step past event := event :: past
  holds
    | [] => true
    | event :: past => invariants.all fun one =>
      one.call != event || (past.takeWhile (· != one.unless)).contains one.since == one.wanted

def readOrder : List Json → Except String (Order String)
  | [.str "say", .str event] => return .say event
  | [.str "read", .str event] => return .call .read event
  | [.str "reversible", .str event] => return .call .reversible event
  | [.str "queued", .str event] => return .call .queued event
  | [.str "reveal", number, saw, .str event] =>
    return .reveal (← number.getNat?) (← saw.getNat?) event
  | [.str "answer", number, .str event] => return .answer (← number.getNat?) event
  | [.str "rollback", first] => return .rollBack (← first.getNat?)
  | [.str "decide"] => return .decide
  | [.str "abort"] => return .abort
  | [.str "decline"] => return .decline
  | [.str "settle", spoilt, abandoned] =>
    return .settle (← fromJson? spoilt) (← fromJson? abandoned)
  | _ => throw "a transaction has no such command"

def readCommand : List Json → Except String (Command String)
  | [.str "turn", epoch, plans] => return .turn (← epoch.getNat?) (← plans.getNat?)
  | [.str "crash"] => return .crash
  | .str "on" :: epoch :: order => return .on (← epoch.getNat?) (← readOrder order)
  | _ => throw "a command is a turn, a crash, or on a transaction"

def writeOutput : Output → List Json
  | .ok => ["ok"]
  | .reject => ["reject"]
  | .wait => ["wait"]
  | .late => ["late"]
  | .allowed number => ["allowed", toJson number]
  | .denied => ["denied"]
  | .rolledBack last => ["rolledback", toJson last]
  | .settled commits => ["settled", toJson commits]

/-- Each command's output, and the events that the ledger then has. -/
def answer (request : Json) : Except String Json := do
  let monitor := monitorOf (← request.getObjValAs? _ "invariants")
  let commands ← (← request.getObjValAs? (List (List Json)) "commands").mapM readCommand
  let (run, outputs) :=
    commands.foldl (init := (Run.new monitor, #[])) fun (run, outputs) command =>
    let (next, output) := run.step {} monitor command
    (next, outputs.push (writeOutput output))
  return Json.mkObj [
    ("outputs", toJson outputs),
    ("events", toJson ((run.rows 0 run.frontier).filterMap Note.event))]

end Hitherto.Enforcement.Protocol
