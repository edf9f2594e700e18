import Hitherto.Settlement.History

/-!
# The vocabulary of serializability

The machine sees no values. This file puts a store beside it, on which the tools act, and says what
a serial run is and what it means for tools and people to tell the truth. The machine reads none of
it.
-/

namespace Hitherto.Settlement

/-! ## The store -/

/-- Where one value is kept. A scope stands for all the places of which it is a prefix. -/
abbrev Place := List String

abbrev Store (Value : Type) := Place → Value

/-- A call, by its epoch and its number. -/
abbrev Ref := Nat × Nat

abbrev callOf (h : List Event) (r : Ref) : Call := (story h r.1 r.2).call

def Call.touches (c : Call) (place : Place) : Bool := c.scopes.any (·.isPrefixOf place)

abbrev Call.sets (c : Call) (place : Place) : Prop := c.kind ≠ .read ∧ c.touches place

variable {Value : Type}

/-- All that a call can see of the store: the places in its scopes. -/
def Call.view (c : Call) (store : Store Value) (place : Place) : Option Value :=
  if c.touches place then some (store place) else none

/-- The store at first, and what each write makes of what it sees. Both are arbitrary. -/
structure Tools (Value : Type) where
  initial : Store Value
  effect : Ref → (Place → Option Value) → Store Value

/-- A write sees and changes only the places in its scopes, all at one instant. -/
def Tools.apply (tools : Tools Value) (h : List Event) (store : Store Value) (r : Ref) :
    Store Value := fun place =>
  if (callOf h r).sets place then tools.effect r ((callOf h r).view store) place else store place

/-! ## The serial run -/

/-- Its transaction committed, it was run and acknowledged, and no rollback gave it up. -/
abbrev Kept (h : List Event) (r : Ref) : Prop :=
  Committed h r.1 ∧ (story h r.1 r.2).done ∧ (story h r.1 r.2).givenUp = false

/-- The kept calls, one transaction after another in epoch order. A transaction's reads and
reversible calls come first, then its buffered ones, and then its irreversible ones, each by number.
-/
def serialOrder (h : List Event) : List Ref :=
  (List.range (nextEpoch h)).flatMap fun e => [0, 1, 2].flatMap fun stage =>
    ((List.range ((audit h e).count + 1)).map (e, ·)).filter fun r =>
      (callOf h r).stage = stage ∧ Kept h r

/-- The store after some calls, each made once and alone. -/
def Tools.serial (tools : Tools Value) (h : List Event) (calls : List Ref) : Store Value :=
  calls.foldl (tools.apply h) tools.initial

/-! ## The real run -/

/-- What happens, in real time: the machine's events, and between them what reaches the store. -/
inductive Moment
  | event (x : Event)
  | lands (r : Ref)
  | undoLands (r : Ref)
  deriving DecidableEq

def eventsIn (timeline : List Moment) : List Event :=
  timeline.filterMap fun | .event x => some x | _ => none

structure Outside (Value : Type) where
  store : Store Value
  /-- The store just before each write that has landed and has not been undone. -/
  image : Ref → Option (Store Value) := fun _ => none

/-- An undo is *exact*. It puts back what its write found, in the places of the write's scopes. It
does nothing if the write has not landed, or is undone already. -/
def Tools.happen (tools : Tools Value) (h : List Event) (o : Outside Value) : Moment → Outside Value
  | .event _ => o
  | .lands r => ⟨tools.apply h o.store r, fun other => if other = r then o.store else o.image other⟩
  | .undoLands r =>
    ⟨fun place => if (callOf h r).sets place then (o.image r).getD o.store place else o.store place,
      fun other => if other = r then none else o.image other⟩

def Tools.outside (tools : Tools Value) (h : List Event) (past : List Moment) : Outside Value :=
  past.foldl (tools.happen h) { store := tools.initial }

/-- The store as it really is, after some moments. -/
def Tools.real (tools : Tools Value) (h : List Event) (past : List Moment) : Store Value :=
  (tools.outside h past).store

/-- All that has been said of a call so far is true. Nothing else limits when a write lands: it may
be after its report of `unknown`, after a crash, or after its undo was given. -/
abbrev TrueSoFar (past : List Moment) (r : Ref) : Prop :=
  let y := story (eventsIn past) r.1 r.2
  -- A run lands at most once, and not at all if it is said not to have.
  past.count (.lands r) ≤ y.loose ∧
  -- The runs of an idempotent call land at most once between them.
  (y.call.idempotent → past.count (.lands r) ≤ 1) ∧
  -- A write or an undo that is said to be done has landed.
  (y.writes → y.done → .lands r ∈ past) ∧ (y.undone → .undoLands r ∈ past) ∧
  -- An undo lands only once it has been given, and no run lands after it (S21).
  (.undoLands r ∈ past → .gave (.undo r.1 r.2) ∈ eventsIn past ∧ past.getLast? ≠ some (.lands r))

/-- The timeline has just the events of `h`, tools and people always tell the truth, and nobody
abandons a call, which would say nothing of what it did. -/
structure Faithful (timeline : List Moment) (h : List Event) : Prop where
  events : eventsIn timeline = h
  truthful : ∀ past, past <+: timeline → ∀ r, TrueSoFar past r
  thorough : ∀ e, .took (.resolve e .abandon) ∉ h

/-- After `past`, call `r` may be looking at the store: it is a read that has been run and not yet
reported, or a write that lands next. -/
abbrev Looks (timeline past : List Moment) (r : Ref) : Prop :=
  let y := story (eventsIn past) r.1 r.2
  past <+: timeline ∧ y.call.kind = .read ∧ y.attempt = .run ∧ y.word = none ∨
    past ++ [.lands r] <+: timeline ∧ y.writes

end Hitherto.Settlement
