import Hitherto.Guards.Entries
import Hitherto.Guards.Runs

/-! One event on one lifeline (spec/monitor.md, M5 and M13). It has no access to the run. -/

namespace Hitherto.Guards

/-- The entries of `new`, and those of `old` under other keys. -/
def overwrite {Key Entry : Type} [BEq Key] (old new : List (Key × Entry)) : List (Key × Entry) :=
  new ++ old.filter fun (key, _) => (new.lookup key).isNone

/-- All that a monitor keeps of its own lifeline, from one event to the next. -/
structure Memory where
  /-- How many events it has had. -/
  number : Nat := 0
  variables : List (Path × Value) := []
  /-- The parts of the guard that were true at its last event. -/
  truths : List Formula := []
  /-- `now()` at its last event. -/
  clock : Option Rat := none
  /-- For each window, the time of its latest witness, unless that is too old. -/
  witnesses : List (Formula × Option Rat) := []
  /-- Of each kept name. -/
  entries : List (List Entry) := []

/-- What a term can read of a lifeline at one event. -/
structure Locals where
  lifeline : Lifeline
  variables : List (Path × Value)
  label : Text
  now : Rat
  entries : List (List Entry)
  oldEntries : List (List Entry)

def Locals.read (locals : Locals) (file : File) : Reading → Datum
  | .path path => .plain (path.follow (locals.variables.lookup ·))
  | .label => .plain (some (.text locals.label))
  | .now => .plain (some (.number locals.now))
  | .kept name => file.read locals.lifeline locals.entries name
  | .old name => file.read locals.lifeline locals.oldEntries name

/-- What the merged stamps say. -/
structure News where
  /-- What the record of another lifeline holds. -/
  truth : Lifeline → Formula → Bool
  value : Lifeline → Reading → Datum
  /-- Whether this `seen` formula is known to have been true before. -/
  seen : Formula → Bool

/-- What a monitor knows at an event. It is never stored. -/
structure View extends Locals where
  file : File
  old : Memory
  news : News

namespace View

def value (view : View) : Term → Datum
  | .here reading => view.read view.file reading
  | .remote A reading =>
    if A = view.lifeline then view.read view.file reading else view.news.value A reading

/-- M13. The new cell of a window, given the truth of its two sides. -/
def witness (view : View) (window : Formula) (seconds : Rat) (f g : Bool) : Option Rat :=
  (if g then some view.now else if f then (view.old.witnesses.lookup window).join else none).filter
    (view.now - · ≤ seconds)

mutual
def truth (view : View) : Formula → Bool
  | .const truth => truth
  | .on A => view.lifeline = A
  | .atom name terms operands => view.file.atoms name (terms.map view.value) (view.truths operands)
  | .not f => !view.truth f
  | .and f g => view.truth f && view.truth g
  | .or f g => view.truth f || view.truth g
  | .implies f g => !view.truth f || view.truth g
  | .iff f g => view.truth f == view.truth g
  | .prev f => f ∈ view.old.truths
  | .since f g => view.truth g || view.truth f && .since f g ∈ view.old.truths
  | .sinceWithin seconds f g =>
    (view.witness (.sinceWithin seconds f g) seconds (view.truth f) (view.truth g)).isSome
  | .once f => view.truth f || .once f ∈ view.old.truths
  | .historically f => view.truth f && (.historically f ∈ view.old.truths || view.old.number = 0)
  | .seen f => view.truth f || view.news.seen (.seen f)
  | .at A f => if A = view.lifeline then view.truth f else view.news.truth A f

def truths (view : View) : Operands → List Bool
  | .nil => []
  | .cons f rest => view.truth f :: view.truths rest
end

/-- A window's cell. Other formulas have none. -/
def cell (view : View) : Formula → Option (Option Rat)
  | .sinceWithin seconds f g =>
    some (view.witness (.sinceWithin seconds f g) seconds (view.truth f) (view.truth g))
  | _ => none

def writes (view : View) (keep : Keep) : List Write :=
  if keep.isKeptOn view.lifeline then
    keep.lines (keep.terms.map view.value) (keep.operands.map view.truth)
  else []

/-- G49. The next kept name lets its old writes expire, and runs its lines. -/
def runLines (view : View) (keep : Keep) : View :=
  let young := keep.expire view.now (view.old.entries[view.entries.length]?.getD [])
  { view with entries := view.entries ++ [(view.writes keep).foldl (keep.store view.now) young] }

/-- What is left for the next event. -/
def memory (view : View) (guard : Guard) : Memory where
  number := view.old.number + 1
  variables := view.variables
  truths := guard.parts.filter view.truth
  clock := view.now
  witnesses := guard.parts.filterMap fun part => (view.cell part).map (part, ·)
  entries := view.entries

end View

/-- G49, G53. An event sets its variables and raises its clock. No kept name has run yet. -/
def Memory.begin (old : Memory) (file : File) (line : Line) (news : News) : View :=
  { file, old, news
    lifeline := line.lifeline
    variables := overwrite old.variables line.updates
    label := line.label
    now := old.clock.elim line.time (max line.time)
    entries := []
    oldEntries := old.entries }

/-- G49. The kept names then run in file order. Formulas are evaluated in what results. -/
def Memory.viewWith (old : Memory) (file : File) (line : Line) (news : News) : View :=
  file.kept.foldl View.runLines (old.begin file line news)

end Hitherto.Guards
