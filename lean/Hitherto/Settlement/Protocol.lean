import Lean.Data.Json
import Hitherto.Settlement.Machine

/-!
# Settlement as JSON

The `settle` question of `spec/conformance.md` (C8), answered by the `step` that the theorems are
about. Nothing is proved of this file.
-/

namespace Hitherto.Settlement.Protocol

open Lean (Json FromJson toJson fromJson?)

private def field {α : Type} [FromJson α] (json : Json) (name : String)
    (fallback : Option α := none) : Except String α :=
  match json.getObjVal? name, fallback with
  | .ok value, _ => (fromJson? value).mapError (s!"`{name}`: {·}")
  | .error _, some value => pure value
  | .error _, none => throw s!"a command lacks `{name}`"

/-- A negative number is read as zero, which is out of place wherever it is (S2). -/
private def number (json : Json) (name : String) (fallback : Option Int := none) :
    Except String Nat :=
  Int.toNat <$> field json name fallback

private def choice {α : Type} (json : Json) (name : String) (options : List (String × α)) :
    Except String α := do
  let word : String ← field json name
  let some value := options.lookup word | throw s!"`{name}` cannot be {word.quote}"
  return value

private def readCall (json : Json) : Except String Call :=
  return {
    kind := ← choice json "kind" [("read", .read), ("reversible", .reversible),
      ("buffered", .buffered), ("irreversible", .irreversible)]
    scopes := ← field json "scopes"
    idempotent := ← field json "idempotent" (some false)
    lookup := ← field json "lookup" (some false)
    voids := ← field json "voids" (some true)
    overlay := ← field json "overlay" (some false)
    tries := ← number json "tries" (some 1) }

private def readCommand (json : Json) : Except String Command := do
  let epoch := number json "epoch"
  match ← field (α := String) json "op" with
  | "begin" =>
    return .begin (← field json "reads" (some [])) (← field json "writes" (some []))
      (← field json "key" (some none)) (← field json "wait" (some false))
  | "speculate" => return .speculate (← number json "branches")
  | "call" => return .call (← epoch) (← readCall json)
  | "report" =>
    return .report (← epoch) (← number json "number")
      (← choice json "outcome"
        [("done", .done), ("not done", .notDone), ("unknown", .unknown), ("not tried", .notTried)])
  | "giveup" => return .giveUp (← epoch) (← field json "scope")
  | "rollback" => return .rollBack (← epoch) (← number json "number")
  | "seal" => return .seal (← epoch) (← field json "gated" (some false))
  | "approve" => return .approve (← epoch)
  | "pick" => return .pick (← epoch)
  | "fail" => return .fail (← epoch) (← field json "reason")
  | "abort" => return .abort (← epoch) (← field json "reason")
  | "resolve" =>
    return .resolve (← epoch)
      (← choice json "answer"
        [("done", .done), ("not done", .notDone), ("retry", .retry), ("abandon", .abandon)])
  | "crash" => return .crash
  | "recover" => return .recover
  | op => throw s!"`op` cannot be {op.quote}"

private def phaseName : Phase → String
  | .absent => "absent" | .starting => "starting" | .open => "open" | .sealed => "sealed"
  | .waiting => "waiting" | .failing => "failing" | .committing => "committing"
  | .aborting => "aborting" | .committed => "committed" | .aborted => "aborted" | .stuck => "stuck"

private def stateName : CallState → String
  | .absent => "absent" | .waiting => "waiting" | .queued => "queued" | .dropped => "dropped"
  | .started => "started" | .done => "done" | .failed => "failed" | .undoing => "undoing"
  | .undone => "undone" | .abandoned => "abandoned"

private def replyName : Reply → String
  | .queued => "queued" | .done => "done" | .failed => "failed" | .unknown => "unknown"
  | .dropped => "dropped" | .refused => "refused"

private def refusalName : Refusal → String
  | .notOpen => "not open" | .ownWrite => "own write" | .sibling => "sibling" | .late => "late"

private def action (name : String) (epoch : Nat) (fields : List (String × Json) := []) : Json :=
  .mkObj (("do", toJson name) :: ("epoch", toJson epoch) :: fields)

private def writeAction : Action → Json
  | .record e phase calls =>
    let calls := calls.map fun (n, state) => (n, stateName state)
    action "record" e [("phase", phaseName phase), ("calls", toJson calls)]
  | .open e => action "open" e
  | .run e n shows => action "run" e [("number", toJson n), ("shows", toJson shows)]
  | .lookUp e n => action "lookup" e [("number", toJson n)]
  | .undo e n => action "undo" e [("number", toJson n)]
  | .answer e n reply => action "answer" e [("number", toJson n), ("reply", replyName reply)]
  | .refuse e why => action "refuse" e [("why", refusalName why)]
  | .rolledBack e => action "rolledback" e
  | .ask e => action "ask" e
  | .settle e reason => action "settle" e [("reason", toJson reason)]
  | .stick e n doubt => action "stick" e [("number", toJson n), ("doubt", toJson doubt)]
  | .reject => .mkObj [("do", "reject")]

/-- From a `settle` request's `commands` to its reply's `actions`. -/
def answer (commands : Json) : Except String Json := do
  let commands ← (← commands.getArr?).toList.mapM readCommand
  return toJson ((answers {} commands).map (·.map writeAction))

end Hitherto.Settlement.Protocol
