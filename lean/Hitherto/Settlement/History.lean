import Hitherto.Settlement.Machine

/-!
# The vocabulary of the claims

A history is what an observer sees of the machine: commands and actions. The words defined after
`history`, but for the last two, depend on that list alone. The machine reads none of this file.
-/

namespace Hitherto.Settlement

inductive Event
  | took (command : Command)
  | gave (action : Action)
  deriving DecidableEq

def Action.turnsAway : Action → Bool
  | .reject | .refuse .. => true
  | _ => false

/-- One step: the command, unless it was rejected or refused, and then its answer. -/
def events (command : Command) (answer : List Action) : List Event :=
  (if answer.any (·.turnsAway) then [] else [.took command]) ++ answer.map .gave

/-- The state and the history, once a new machine has been given some commands. -/
def play (commands : List Command) : State × List Event :=
  commands.foldl (init := ({}, [])) fun (s, past) command =>
    ((step s command).1, past ++ events command (step s command).2)

def stateAfter (commands : List Command) : State := (play commands).1

def history (commands : List Command) : List Event := (play commands).2

/-! ## Transactions -/

/-- Transaction `e`'s decision to commit is on record. -/
abbrev Decided (h : List Event) (e : Nat) : Prop :=
  ∃ calls, .gave (.record e .committing calls) ∈ h ∨ .gave (.record e .committed calls) ∈ h

abbrev Committed (h : List Event) (e : Nat) : Prop := .gave (.settle e none) ∈ h

abbrev Aborted (h : List Event) (e : Nat) : Prop := ∃ reason, .gave (.settle e (some reason)) ∈ h

/-- It decided to commit, and yet settled as aborted, for the reason that a decline gives (S18). -/
abbrev Declined (h : List Event) (e : Nat) : Prop :=
  Decided h e ∧ .gave (.settle e (some "declined")) ∈ h

abbrev Settled (h : List Event) (e : Nat) : Prop := ∃ reason, .gave (.settle e reason) ∈ h

/-- How many transactions an event begins. -/
def Event.begins : Event → Nat
  | .took (.begin ..) => 1
  | .took (.speculate branches) => branches
  | _ => 0

def nextEpoch (h : List Event) : Nat := 1 + (h.map (·.begins)).sum

/-- Transaction `e` was begun with this run key. -/
def Keyed (h : List Event) (e : Nat) (key : String) : Prop :=
  ∃ before after reads writes wait,
    h = before ++ .took (.begin reads writes (some key) wait) :: after ∧ nextEpoch before = e

/-- Transaction `e` was sealed with gates, the gates were then asked, and they then approved. -/
abbrev Approved (h : List Event) (e : Nat) : Prop :=
  [.took (.seal e true), .gave (.ask e), .took (.approve e)].Sublist h

/-- The transaction whose calls or gates an event touches, or which it settles. -/
def Event.subject : Event → Option Nat
  | .took (.call e _) | .took (.report e ..) | .took (.rollBack e _) | .took (.resolve e _)
  | .took (.seal e _) | .gave (.ask e) | .took (.approve e)
  | .gave (.run e ..) | .gave (.lookUp e _) | .gave (.undo e _) | .gave (.answer e _ .refused)
  | .gave (.stick e ..) | .gave (.settle e _) => some e
  | _ => none

/-! ## Calls -/

inductive Attempt | never | run | undo
  deriving DecidableEq

/-- What a history says of one call. A number that no call has is a read of nothing. -/
structure Story where
  call : Call := {}
  /-- A rollback gave it up. -/
  givenUp : Bool := false
  /-- It was answered `refused` (S26). -/
  refused : Bool := false
  /-- Its latest `run` or `undo` action. -/
  attempt : Attempt := .never
  /-- The last word on it since that attempt: a job's report, or a person's resolution. -/
  word : Option Outcome := none
  /-- It has been looked up since its latest run. -/
  lookedUp : Bool := false
  /-- How many of its runs have landed, or may. A run counts until it is itself reported `not done`
  or `not tried`, or a person or a look-up that voids says that the call is `not done`. Once an
  undo has been given, every word is about the undo. -/
  loose : Nat := 0
  /-- A person answered `abandon` when its transaction was stuck at it. -/
  abandoned : Bool := false

def Story.hear (y : Story) (outcome : Outcome) : Story :=
  { y with
    word := outcome
    loose :=
      if y.attempt = .undo then y.loose
      else if y.lookedUp then if outcome = .notDone ∧ y.call.voids then 0 else y.loose
      else if outcome = .notDone ∨ outcome = .notTried then y.loose - 1
      else y.loose }

/-- What a history says of one transaction's calls. -/
structure Audit where
  count : Nat := 0
  stuckAt : Nat := 0
  story : Nat → Story := fun _ => {}

def Audit.amend (a : Audit) (n : Nat) (f : Story → Story) : Audit :=
  { a with story := fun m => if m = n then f (a.story m) else a.story m }

def Audit.see (a : Audit) : Event → Audit
  | .took (.call _ call) => { a.amend (a.count + 1) ({ · with call }) with count := a.count + 1 }
  | .took (.rollBack _ first) =>
    { a with story := fun n =>
        if first ≤ n ∧ n ≤ a.count then { a.story n with givenUp := true } else a.story n }
  | .gave (.answer _ n .refused) => a.amend n ({ · with refused := true })
  | .gave (.run _ n _) =>
    a.amend n fun y =>
      { y with attempt := .run, word := none, lookedUp := false, loose := y.loose + 1 }
  | .gave (.lookUp _ n) => a.amend n ({ · with lookedUp := true })
  | .gave (.undo _ n) => a.amend n ({ · with attempt := .undo, word := none })
  | .took (.report _ n outcome) => a.amend n (·.hear outcome)
  | .gave (.stick _ n _) => { a with stuckAt := n }
  | .took (.resolve _ .done) => a.amend a.stuckAt ({ · with word := some .done })
  | .took (.resolve _ .notDone) =>
    a.amend a.stuckAt fun y =>
      { y with word := some .notDone, loose := if y.attempt = .undo then y.loose else 0 }
  | .took (.resolve _ .abandon) => a.amend a.stuckAt ({ · with abandoned := true })
  | _ => a

def audit (h : List Event) (e : Nat) : Audit := (h.filter (·.subject = some e)).foldl Audit.see {}

/-- What a history says of call number `n` of transaction `e`. -/
def story (h : List Event) (e n : Nat) : Story := (audit h e).story n

abbrev Story.writes (y : Story) : Prop := y.call.kind ≠ .read

/-- It was run, and then acknowledged. -/
abbrev Story.done (y : Story) : Prop := y.attempt = .run ∧ y.word = some .done

/-- It was run, and each of its runs is known not to have happened. -/
abbrev Story.missed (y : Story) : Prop := y.attempt = .run ∧ y.loose = 0

/-- It is reversible, and missed. -/
abbrev Story.failed (y : Story) : Prop := y.call.kind = .reversible ∧ y.missed

/-- It is reversible, and its undo was acknowledged. -/
abbrev Story.undone (y : Story) : Prop :=
  y.call.kind = .reversible ∧ y.attempt = .undo ∧ y.word = some .done

/-- It has left no effect, if tools and people are to be believed. -/
abbrev Story.void (y : Story) : Prop := y.attempt = .never ∨ y.failed ∨ y.undone

abbrev Ran (h : List Event) (e n : Nat) : Prop := ∃ shows, .gave (.run e n shows) ∈ h

/-- A record lists the call in a state that means that it has been run. -/
abbrev RecordedAsRun (h : List Event) (e n : Nat) : Prop :=
  ∃ phase calls, .gave (.record e phase calls) ∈ h ∧
    ∃ state, (n, state) ∈ calls ∧ state ∉ [.absent, .waiting, .queued, .dropped]

/-- S17. Reads and reversible calls come first, then buffered ones, and then irreversible ones. -/
def Call.stage (c : Call) : Nat :=
  if c.kind = .irreversible then 2 else if c.kind = .buffered then 1 else 0

/-- Of one transaction's calls, `c`, with the number `m`, comes before `d`, with the number `n`. -/
abbrev Call.Before (c : Call) (m : Nat) (d : Call) (n : Nat) : Prop :=
  c.stage < d.stage ∨ c.stage = d.stage ∧ m < n

/-! ## Conflicts -/

/-- Call `n₁` of `e₁` and call `n₂` of `e₂` have conflicting claims (S4). -/
abbrev Conflicting (h : List Event) (e₁ n₁ e₂ n₂ : Nat) : Prop :=
  conflict (story h e₁ n₁).call.claims (story h e₂ n₂).call.claims

/-- An edge of the conflict graph: of two transactions that decided to commit, the first ran a call
before the second ran a conflicting one. -/
def Precedes (h : List Event) (e₁ e₂ : Nat) : Prop :=
  e₁ ≠ e₂ ∧ Decided h e₁ ∧ Decided h e₂ ∧
    ∃ before after n₁ n₂,
      h = before ++ after ∧ Ran before e₁ n₁ ∧ Ran after e₂ n₂ ∧ Conflicting h e₁ n₁ e₂ n₂

/-! ## Waiting. These two speak of the machine's state. -/

/-- Transaction `e` is unsettled, and no earlier one is. -/
abbrev State.Earliest (s : State) (e : Nat) : Prop :=
  (s.tx e).unsettled ∧ ∀ other < e, ¬(s.tx other).unsettled

/-- It waits for something outside the machine: for a job's report, for a person, for its own next
command with no call left waiting, for the gates, or for the pick. -/
abbrev Tx.AwaitsOutside (t : Tx) : Prop :=
  t.busy ∨ t.phase = .stuck ∨
    ¬t.rolling ∧ ¬t.calls.any (fun _ x => x.state = .waiting) ∧
      (t.phase = .open ∨ t.phase = .sealed ∧ (t.asked ∨ t.group ≠ none ∧ ¬t.picked))

end Hitherto.Settlement
