import Hitherto.Guards.Monitor
import Hitherto.Guards.Protocol.Traces

/-!
The runs that get no verdicts (spec/guards.md, G52 and G54). Nothing here is proved: the theorems'
monitor refuses nothing.
-/

namespace Hitherto.Guards.Protocol

def readsClock (terms : List Term) : Bool := terms.contains (.here .now)

/-- G54. Where a formula reads the clock, if it is evaluated at `place`. `none` is everywhere. -/
partial def timedPlaces (place : Option Lifeline) : Formula → List (Option Lifeline)
  | .at A f => timedPlaces A f
  | .seen f => timedPlaces none f
  | f =>
    let timed := match f with
      | .atom _ terms _ => readsClock terms
      | _ => f.isWindow
    (if timed then [place] else []) ++ f.operands.flatMap (timedPlaces place)

def needsTime (guard : Guard) (A : Lifeline) : Bool :=
  let ofLines (keep : Keep) :=
    (if keep.within.isSome || readsClock keep.terms then [keep.owner] else []) ++
      keep.operands.flatMap (timedPlaces keep.owner)
  (timedPlaces none guard.formula ++ guard.kept.flatMap ofLines).any (·.all (· = A))

/-- G52. What is left of `room` after the value's size, unless it is past a limit. -/
def roomAfter (room : Nat) (value : Value) (depth := 200) : Option Nat :=
  let take (size : Nat) := if size < room then some (room - size - 1) else none
  match value, depth with
  | .null, _ | .bool _, _ => take 0
  | .number number, _ => if hasFewDigits number then take 0 else none
  | .text points, _ => take points.length
  | .list items, depth + 1 => do items.foldlM (roomAfter · · depth) (← take 0)
  | .object fields, depth + 1 => do
    fields.foldlM (roomAfter · ·.2 depth) (← take (fields.map (·.1.length)).sum)
  | _, 0 => none

def fits : Write → Bool
  | .put key value => (key :: value.toList).all (roomAfter 1000000 · |>.isSome)
  | .drop _ => true

/-- G52. Whether an event would write past a limit. It stops there, before values grow on. -/
def overflows (guard : Guard) (run : Run) : Bool :=
  let advance (network : Network Stamp) (line : Line) : Option (Network Stamp) :=
    let monitor := (network.monitors.lookup line.lifeline).getD .new
    let view := monitor.view guard line (line.receives.filterMap (network.messages.lookup ·))
    if guard.kept.all (view.writes · |>.all fits) && view.entries.all (·.length ≤ 1000000) then
      some (network.advance (Monitor.step guard) line)
    else none
  !guard.kept.isEmpty && (run.foldlM advance {}).isNone

end Hitherto.Guards.Protocol
