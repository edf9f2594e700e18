import Hitherto.Guards.Protocol.Operations
import Hitherto.Guards.Protocol.Regexes
import Hitherto.Guards.Protocol.Traces

/-!
A guard from its data (spec/guards.md, "Formulas as data"). Nothing here is proved.

A comparison, a match or a loop becomes an atom. What it reads, and each formula in it that looks at
another event, become the atom's terms and operands. The rest becomes its function.
-/

namespace Hitherto.Guards.Protocol

open Lean (Json)

/-- What an atom, or the lines of a kept name, are given at an event. -/
structure Scope where
  terms : List Datum
  truths : List Bool
  bound : List (String × Option Value) := []

structure Context where
  kept : List String
  isAscii : Bool
  /-- The names that the loops around this node bind. -/
  looped : List String := []

structure Gathered where
  atoms : Array (List Datum → List Bool → Bool) := #[]
  /-- Of the atom or the lines that are being read. -/
  terms : Array Term := #[]
  operands : Array Formula := #[]
  /-- A pattern that `Regexes` cannot read. -/
  declined : Option Json := none

abbrev Decode := ReaderT Context (StateT Gathered (Except String))

/-- Reads an atom or lines, and gives their terms and operands. No outer loop reaches in (G46). -/
def gather {α : Type} (body : Decode α) : Decode (α × List Term × List Formula) := do
  let outer ← modifyGet fun outer => (outer, { outer with terms := #[], operands := #[] })
  let result ← withReader ({ · with looped := [] }) body
  modifyGet fun inner => ((result, inner.terms.toList, inner.operands.toList),
    { inner with terms := outer.terms, operands := outer.operands })

def input (t : Term) : Decode (Scope → Datum) :=
  modifyGet fun so =>
    let position := so.terms.size
    ((·.terms.getD position .undefined), { so with terms := so.terms.push t })

def operand (f : Formula) : Decode (Scope → Bool) :=
  modifyGet fun so =>
    let position := so.operands.size
    ((·.truths.getD position false), { so with operands := so.operands.push f })

def keptName (json : Json) : Decode Nat := do
  ((← read).kept.idxOf? (← json.getStr?)).elim (refuse json "a kept name" : Except _ _) pure

def duration (json : Json) : Except String Rat := json.getNum? >>= number

/-- The name of a tree's node, and its other members. -/
def node (json : Json) : String × List Json :=
  match json with
  | .arr ⟨.str name :: members⟩ => (name, members)
  | _ => ("", [])

mutual
partial def formula (json : Json) : Decode Formula := do
  match node json with
  | ("const", [truth]) => return .const (← truth.getBool?)
  | ("on", [A]) => return .on (← lifeline A)
  | ("not", [f]) => .not <$> formula f
  | ("and", [f, g]) => return .and (← formula f) (← formula g)
  | ("or", [f, g]) => return .or (← formula f) (← formula g)
  | ("implies", [f, g]) => return .implies (← formula f) (← formula g)
  | ("iff", [f, g]) => return .iff (← formula f) (← formula g)
  | ("prev", [f]) => .prev <$> formula f
  | ("since", [f, g]) => return .since (← formula f) (← formula g)
  | ("once", [f]) => .once <$> formula f
  | ("historically", [f]) => .historically <$> formula f
  | ("since_within", [D, f, g]) => return .sinceWithin (← duration D) (← formula f) (← formula g)
  | ("once_within", [D, f]) => return .onceWithin (← duration D) (← formula f)
  | ("historically_within", [D, f]) => return .historicallyWithin (← duration D) (← formula f)
  | ("at", [A, f]) => return .at (← lifeline A) (← formula f)
  | ("seen", [f]) => .seen <$> formula f
  | _ =>
    let (holds, terms, operands) ← gather (leaf json)
    modifyGet fun so => (.atom so.atoms.size terms (operands.foldr .cons .nil),
      { so with atoms := so.atoms.push fun terms truths => holds { terms, truths } })

partial def leaf (json : Json) : Decode (Scope → Bool) := do
  match node json with
  | ("cmp", [.str operator, t, u]) =>
    let some compare := comparison operator | refuse json "a comparison"
    let (t, u) := (← term t, ← term u)
    return fun scope => compare (t scope) (u scope)
  | ("defined", [t]) => return (·.value.isSome) ∘ (← term t)
  | ("matches", [t, .str pattern]) =>
    let t ← term t
    let finds := Regexes.search (Wire.text pattern) (← read).isAscii
    if finds.isNone then modify ({ · with declined := some (.str pattern) })
    return fun scope => match t scope, finds with
      | .plain (some (.text points)), some finds => finds points
      | _, _ => false
  | ("all", [names, over, condition, f]) =>
    return (·.any (·.all id)) ∘ (← loop names over condition (test f))
  | ("any", [names, over, condition, f]) =>
    return (·.any (·.any id)) ∘ (← loop names over condition (test f))
  | _ => refuse json "a formula"

/-- A formula inside an atom or a line. It may use a loop's variable. -/
partial def test (json : Json) : Decode (Scope → Bool) := do
  let both (connect : Bool → Bool → Bool) (f g : Json) : Decode (Scope → Bool) := do
    let (f, g) := (← test f, ← test g)
    return fun scope => connect (f scope) (g scope)
  match node json with
  | ("not", [f]) => return not ∘ (← test f)
  | ("and", [f, g]) => both and f g
  | ("or", [f, g]) => both or f g
  | ("implies", [f, g]) => both (!· || ·) f g
  | ("iff", [f, g]) => both (· == ·) f g
  | ("cmp", _) | ("defined", _) | ("matches", _) | ("all", _) | ("any", _) => leaf json
  | _ => operand (← formula json)

/-- G44. What the body gives in each round, or `none` over what is no collection. -/
partial def loop {α : Type} (names over condition : Json) (body : Decode (Scope → α)) :
    Decode (Scope → Option (List α)) := do
  let names ← (← names.getArr?).toList.mapM (·.getStr?)
  let over ← term over
  withReader (fun context => { context with looped := names ++ context.looped }) do
    let (condition, body) := (← test condition, ← body)
    return fun scope => ((over scope).rounds names.length).map <| List.filterMap fun round =>
      let inner := { scope with bound := names.zip round ++ scope.bound }
      if condition inner then some (body inner) else none

partial def term (json : Json) : Decode (Scope → Datum) := do
  match node json with
  | ("var", [x]) => input (.here (.path (path (← x.getStr?))))
  | ("event", []) => input (.here .label)
  | ("now", []) => input (.here .now)
  | ("kept", [n]) => input (.here (.kept (← keptName n)))
  | ("old", [n]) => input (.here (.old (← keptName n)))
  | ("remote", [A, x]) => input (.remote (← lifeline A) (.path (path (← x.getStr?))))
  | ("remote_event", [A]) => input (.remote (← lifeline A) .label)
  | ("remote_kept", [A, n]) => input (.remote (← lifeline A) (.kept (← keptName n)))
  | _ => return .plain ∘ (← computed json)

partial def computed (json : Json) : Decode (Scope → Option Value) := do
  match node json with
  | ("lit", [v]) => return Function.const _ (some (← value v))
  | ("bound", [.str name]) =>
    unless name ∈ (← read).looped do refuse json "the variable of a loop at this event"
    return (·.bound.lookup name |>.join)
  | ("arith", [.str operator, t, u]) =>
    let some calculate := arithmetic operator | refuse json "an arithmetic operator"
    let (t, u) := (← term t, ← term u)
    return fun scope => calculate (t scope) (u scope)
  | ("index", [t, key]) =>
    let (t, key) := (← term t, ← term key)
    return fun scope => (key scope).value.bind (t scope).index
  | ("list", items) =>
    let items ← items.mapM term
    return fun scope => .list <$> items.mapM (· scope |>.value)
  | ("if", [f, t, u]) =>
    let (f, t, u) := (← test f, ← term t, ← term u)
    return fun scope => (if f scope then t scope else u scope).value
  | ("len", [t]) => return Datum.length ∘ (← term t)
  | ("instant", [t]) => return (.number <$> ·.value.bind Instants.seconds) ∘ (← term t)
  | ("sum", [names, over, condition, t]) =>
    return (·.bind (total ∘ List.map Datum.value)) ∘ (← loop names over condition (term t))
  | _ => refuse json "a term"
end

/-- G49. What one line writes. -/
def writes (keys : List Json) (value when : Json) :
    (loops : List Json) → Decode (Scope → List Write)
  | .arr ⟨[names, over, condition]⟩ :: inner =>
    return (·.elim [] List.flatten) ∘ (← loop names over condition (writes keys value when inner))
  | other :: _ => refuse other "a loop"
  | [] => do
    let key ← term <| match keys with
      | [] => .arr #["lit", .null]
      | [key] => key
      | _ => .arr ⟨"list" :: keys⟩
    let when ← test when
    let value ← if value.isNull then pure none else some <$> term value
    return fun scope => if !when scope then [] else (key scope).value.toList.map fun key =>
      value.elim (.drop key) fun value => .put key (value scope).value

def keep (json : Json) : Decode Keep := do
  let (_, [owner, within, .str sign, .arr lines]) := node json | refuse json "a kept name"
  let (lines, terms, operands) ← gather <| lines.toList.mapM fun
    | .arr ⟨[.arr keys, value, .arr loops, when]⟩ =>
      return (keys.size, ← writes keys.toList value when loops.toList)
    | other => refuse other "a line"
  let owner ← if owner.isNull then pure none else some <$> lifeline owner
  let within ← if within.isNull then pure none else some <$> duration within
  if within_nonneg : ∀ seconds ∈ within, 0 ≤ seconds then
    return { owner, within, within_nonneg, terms, operands
             adds := sign == "+="
             isTable := lines.any (0 < ·.1)
             lines := fun terms truths => lines.flatMap (·.2 { terms, truths }) }
  else throw "a window is negative"

/-- C5, C12. A request's `formula` and `kept`, and a pattern in them that cannot be read, if any. -/
def guardOf (request : Json) : Except String (Guard × Option Json) := do
  let kept ← match request.getObjValD "kept" with
    | .null => pure []
    | given => Array.toList <$> given.getArr?
  let decode : Decode _ := return (← kept.mapM keep, ← formula (← request.getObjVal? "formula"))
  let context := { kept := kept.map (node · |>.1), isAscii := request.compress.all (· < '\x80') }
  let ((kept, formula), gathered) ← decode context {}
  let atoms name terms truths := gathered.atoms[name]?.any (· terms truths)
  if ordered : File.Ordered { atoms, kept } then
    return ({ atoms, kept, formula, ordered }, gathered.declined)
  else throw "a kept name is read before its last line"

end Hitherto.Guards.Protocol
