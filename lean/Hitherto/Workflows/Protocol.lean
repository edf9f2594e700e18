import Lean.Data.Json
import Hitherto.Workflows.Chart
import Hitherto.Workflows.Network

/-!
A workflow as JSON, so that tests can compare these definitions with the Python. Nothing is proved
of this file. A statement, an instruction and an event are each a list that starts with its tag.
-/

namespace Hitherto.Workflows.Protocol

open Lean (Json toJson fromJson?)

partial def readBlock (json : Json) : Except String Block := do
  (← json.getArr?).foldrM (init := .done) fun statement rest => do
    match (← statement.getArr?).toList with
    | [.str "act", who, place] => return .act (← who.getNat?) (← place.getNat?) rest
    | [.str "send", sender, receiver, place] =>
      return .send (← sender.getNat?) (← receiver.getNat?) (← place.getNat?) rest
    | [.str "if", owner, place, yes, no] =>
      return .choice (← owner.getNat?) (← place.getNat?) [] (← readBlock yes) (← readBlock no) rest
    | [.str "while", owner, place, body] =>
      return .loop (← owner.getNat?) (← place.getNat?) [] [] (← readBlock body) rest
    | _ => throw "a statement is an act, a send, an if or a while"

def tagged (tag : String) (parts : List Json) : Json := toJson (.str tag :: parts)

def writePart : Part → Json
  | .decide place ifTaken ifNot => tagged "decide" [toJson place, toJson ifTaken, toJson ifNot]
  | .follow owner => tagged "follow" [toJson owner]

def writeProgram : Program → List Json
  | .done => []
  | .act place rest => tagged "act" [toJson place] :: writeProgram rest
  | .tell receiver place _ rest =>
    tagged "tell" [toJson receiver, toJson place] :: writeProgram rest
  | .hear sender rest => tagged "hear" [toJson sender] :: writeProgram rest
  | .branch on yes no rest =>
    tagged "branch" [writePart on, toJson (writeProgram yes), toJson (writeProgram no)] ::
      writeProgram rest
  | .loop on body rest =>
    tagged "loop" [writePart on, toJson (writeProgram body)] :: writeProgram rest

def writeEvent : Event Nat → Json
  | .acted place _ => tagged "acted" [toJson place]
  | .tested place way => tagged "tested" [toJson place, toJson way]
  | .sent receiver message => tagged "sent" [toJson receiver, toJson message.value]
  | .received sender message => tagged "received" [toJson sender, toJson message.value]

/-- `ways` has each lifeline's tests in order. A message holds the number of its sending event. -/
def scripted (ways : List (List Bool)) : World Nat where
  result _ _ _ := 0
  way who past _ := (ways.getD who []).getD (past.countP (· matches .tested ..)) false
  content _ past _ := past.length + 1

/-- Each lifeline's program, the sequential chart after `steps`, and where `schedule` leads. -/
def answer (request : Json) : Except String Json := do
  let block := address {} [] (← readBlock (← request.getObjVal? "block"))
  let ways ← request.getObjValAs? (List (List Bool)) "ways"
  let (world, lifelines) := (scripted ways, List.range ways.length)
  let meaning := sequential world block (← request.getObjValAs? Nat "steps")
  let net := (Network.start block).run {} world (← request.getObjValAs? (List Nat) "schedule")
  return Json.mkObj [
    ("programs", toJson (lifelines.map fun who => writeProgram (project who block))),
    ("chart", toJson (meaning.chart.map fun (who, event) => (who, writeEvent event))),
    ("pasts", toJson (net.map fun net => lifelines.map fun who => (net.past who).map writeEvent)),
    ("ready", toJson (net.map fun net => lifelines.filter fun who =>
      (net.step {} world who).isSome))]

end Hitherto.Workflows.Protocol
