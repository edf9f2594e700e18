import Hitherto.Guards.Monitor
import Hitherto.Guards.Wire

/-!
The `verdicts` question (spec/conformance.md, C5). The decoding is not proved. The answer is
`verdicts`, which the theorems are about, and is given only for a run that meets their hypothesis.
-/

namespace Hitherto.Guards.Protocol

open Lean (Json JsonNumber toJson)

def features : List String :=
  ["core", "local", "joins", "values", "structures", "text", "arithmetic"]

def refuse {α : Type} (json : Json) (expected : String) : Except String α :=
  throw s!"expected {expected}, not {(Wire.write json).take 60}"

/-- G20. -/
def number (json : JsonNumber) : Except String Rat :=
  let value := mkRat json.mantissa (10 ^ json.exponent)
  if value.num.natAbs < bound * value.den && bound % value.den == 0 then pure value
  else throw "a number has more than 1,000 digits before or after its point"
where
  bound : Nat := Nat.repeat (10 * ·) 1000 1

/-- G19. `room` is how much deeper it may nest. -/
def value (json : Json) (room := 200) : Except String Value :=
  match json, room with
  | .null, _ => pure .null
  | .bool truth, _ => pure (.bool truth)
  | .num n, _ => .number <$> number n
  | .str s, _ => pure (.text (Wire.text s))
  | .arr members, room + 1 => .list <$> members.toList.mapM (value · room)
  | .obj fields, room + 1 =>
    .object <$> fields.toList.mapM fun (key, field) => (Wire.text key, ·) <$> value field room
  | _, 0 => throw "a value is nested more than 200 deep"

def path (dotted : String) : Path := (dotted.splitOn ".").map Wire.text

def lifeline : Json → Except String Lifeline
  | .str "" => throw "a lifeline's name is empty"
  | .str name => pure name
  | json => refuse json "a lifeline's name"

def comparison : Json → Except String Comparison
  | .str "==" => pure .eq
  | .str "!=" => pure .ne
  | .str "<" => pure .lt
  | .str "<=" => pure .le
  | .str ">" => pure .gt
  | .str ">=" => pure .ge
  | .str "in" => pure .isIn
  | .str "not in" => pure .notIn
  | json => refuse json "a comparison"

def arithmetic : Json → Except String Arithmetic
  | .str "+" => pure .add
  | .str "-" => pure .sub
  | .str "*" => pure .mul
  | json => refuse json "an arithmetic operator"

/-- The name of a tree's node, and its other members. -/
def node (json : Json) : String × List Json :=
  match json with
  | .arr ⟨.str name :: members⟩ => (name, members)
  | _ => ("", [])

partial def term (json : Json) : Except String Term :=
  match node json with
  | ("lit", [v]) => .lit <$> value v
  | ("var", [x]) => return .here (.path (path (← x.getStr?)))
  | ("event", []) => pure (.here .label)
  | ("remote", [A, x]) => return .remote (← lifeline A) (.path (path (← x.getStr?)))
  | ("remote_event", [A]) => return .remote (← lifeline A) .label
  | ("arith", [operator, t, u]) => return .arith (← arithmetic operator) (← term t) (← term u)
  | _ => refuse json "a term"

partial def formula (json : Json) : Except String Formula :=
  match node json with
  | ("const", [truth]) => .const <$> truth.getBool?
  | ("on", [A]) => .on <$> lifeline A
  | ("cmp", [operator, t, u]) => return .cmp (← comparison operator) (← term t) (← term u)
  | ("defined", [t]) => .defined <$> term t
  | ("not", [f]) => .not <$> formula f
  | ("and", [f, g]) => return .and (← formula f) (← formula g)
  | ("or", [f, g]) => return .or (← formula f) (← formula g)
  | ("implies", [f, g]) => return .implies (← formula f) (← formula g)
  | ("iff", [f, g]) => return .iff (← formula f) (← formula g)
  | ("prev", [f]) => .prev <$> formula f
  | ("since", [f, g]) => return .since (← formula f) (← formula g)
  | ("once", [f]) => .once <$> formula f
  | ("historically", [f]) => .historically <$> formula f
  | ("at", [A, f]) => return .at (← lifeline A) (← formula f)
  | ("seen", [f]) => .seen <$> formula f
  | ("matches", _) => throw "this implementation lacks the feature regex"
  | _ => refuse json "a formula"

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
  return { lifeline := ← lifeline (json.getObjValD "lifeline"), label, updates, send, receives }

/-- From a `verdicts` request to its reply's array. -/
def answer (request : Json) : Except String Json := do
  let guard ← formula (← request.getObjVal? "formula")
  let run : Run ← (← (← request.getObjVal? "trace").getArr?).mapM line
  if run.WellFormed then pure (toJson (verdicts guard run))
  else throw "the trace sends an id twice, or receives a message that no earlier line sends"

end Hitherto.Guards.Protocol
