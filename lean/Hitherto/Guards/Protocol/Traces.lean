import Hitherto.Guards.Protocol.Instants
import Hitherto.Guards.Runs
import Hitherto.Guards.Wire

/-! Values and trace lines from JSON (spec/conformance.md, C5). Nothing here is proved. -/

namespace Hitherto.Guards.Protocol

open Lean (Json JsonNumber)

def refuse {α : Type} (json : Json) (expected : String) : Except String α :=
  throw s!"expected {expected}, not {(Wire.write json).take 60}"

/-- G20. -/
def hasFewDigits (number : Rat) : Bool :=
  number.num.natAbs < bound * number.den && bound % number.den == 0
where
  bound : Nat := Nat.repeat (10 * ·) 1000 1

def number (json : JsonNumber) : Except String Rat :=
  let value := mkRat json.mantissa (10 ^ json.exponent)
  if hasFewDigits value then pure value
  else throw "a number has more than 1,000 digits before or after its point"

/-- G19. `room` is how much deeper it may nest. -/
def value (json : Json) (room := 200) : Except String Value :=
  match json, room with
  | .null, _ => pure .null
  | .bool truth, _ => pure (.bool truth)
  | .num n, _ => .number <$> number n
  | .str s, _ => pure (.text (Wire.text s))
  | .arr members, room + 1 => .list <$> members.toList.mapM (value · room)
  | .obj fields, room + 1 => do
    let fields ← fields.toList.mapM fun (key, field) => (Wire.text key, ·) <$> value field room
    return .object (fields.mergeSort (·.1 ≤ ·.1))
  | _, 0 => throw "a value is nested more than 200 deep"

def path (dotted : String) : Path := (dotted.splitOn ".").map Wire.text

def lifeline : Json → Except String Lifeline
  | .str "" => throw "a lifeline's name is empty"
  | .str name => pure name
  | json => refuse json "a lifeline's name"

/-- G53. A line's time, if it has a valid one. -/
def time (json : Json) : Option Rat :=
  match value (json.getObjValD "time") with
  | .ok (.number seconds) => some seconds
  | other => other.toOption.bind Instants.seconds

/-- T5. A key whose value is null counts as absent. -/
def line (json : Json) : Except String Line := do
  let label ← match json.getObjValD "event" with
    | .null => pure []
    | .str label => pure (Wire.text label)
    | other => refuse other "a label"
  let updates ← match json.getObjValD "set" with
    | .null => pure []
    | .obj fields => fields.toList.mapM fun (name, v) => (path name, ·) <$> value v
    | other => refuse other "an object of variables"
  let send ← match json.getObjValD "send" with
    | .null => pure none
    | .str id => pure (some id)
    | other => refuse other "a message id"
  let receives ← match json.getObjValD "recv" with
    | .null => pure []
    | .str id => pure [id]
    | .arr ids => ids.toList.mapM Json.getStr?
    | other => refuse other "a message id, or a list of them"
  let lifeline ← lifeline (json.getObjValD "lifeline")
  return { lifeline, label, updates, send, receives, time := (time json).getD 0 }

end Hitherto.Guards.Protocol
