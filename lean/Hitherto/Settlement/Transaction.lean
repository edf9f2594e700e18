import Hitherto.Settlement.Entry
import Hitherto.Settlement.Table

/-!
# One transaction

What the machine knows of a transaction, and the rules that need no other transaction.
-/

namespace Hitherto.Settlement

structure Tx where
  phase : Phase := .absent
  declared : List Claim := []
  key : Option String := none
  wait : Bool := false
  /-- The first epoch of its group of branches. -/
  group : Option Nat := none
  picked : Bool := false
  gated : Bool := false
  asked : Bool := false
  /-- A savepoint is being rolled back. -/
  rolling : Bool := false
  /-- It has decided to commit. A decline leaves this set: the phase is then `aborted`. -/
  committed : Bool := false
  reason : Option String := none
  /-- S9. The claims that it has acted on being clear of. -/
  relied : List Claim := []
  /-- The number of the call at which it last stuck, or was declined. -/
  stuckAt : Nat := 0
  /-- S28. This step must record it. -/
  dirty : Bool := false
  /-- How many calls it has taken. -/
  count : Nat := 0
  calls : Table Entry := {}

namespace Tx

/-- Its calls may still start. -/
abbrev active (t : Tx) : Prop := t.phase = .open ∨ t.phase = .sealed

/-- S3. -/
abbrev undecided (t : Tx) : Prop :=
  t.phase = .starting ∨ t.active ∨ t.phase = .waiting ∨ t.phase = .failing

/-- S3. -/
abbrev unsettled (t : Tx) : Prop := t.phase ≠ .absent ∧ t.phase ≠ .committed ∧ t.phase ≠ .aborted

/-- S25. -/
def keyClaims (t : Tx) : List Claim := t.key.toList.map fun key => ⟨["#run", key], true⟩

/-- S7. -/
def footprint (t : Tx) : List Claim := t.keyClaims ++ t.calls.rows.flatMap (·.call.claims)

/-- S7. The claims that it holds. -/
def claims (t : Tx) : List Claim :=
  if t.phase = .starting ∨ t.phase = .open then t.footprint ++ t.declared
  else if t.unsettled then t.footprint
  else []

def written (t : Tx) : List Claim := t.calls.rows.flatMap (·.written)

def optimistic (t : Tx) : List Claim := t.calls.rows.flatMap (·.optimistic)

/-- It has a job in flight. -/
def busy (t : Tx) : Bool := t.calls.any fun _ x => x.job ≠ .none

/-- S17. The buffered and irreversible calls that pass a test, in release order. -/
def releases (t : Tx) (p : Nat → Entry → Bool) : List Nat :=
  [Kind.buffered, .irreversible].flatMap fun kind =>
    t.calls.select fun n x => x.call.kind = kind ∧ p n x

/-- S8, S10. The queued writes before number `n` that a call overlaps. -/
def queuedBefore (t : Tx) (n : Nat) (c : Call) : List Nat :=
  t.releases fun m x => x.state = .queued ∧ m < n ∧ conflict x.call.claims c.claims

/-- S10. -/
def followsOwnCall (t : Tx) (n : Nat) : Bool :=
  t.calls.any fun m x => m < n ∧ x.unfinished ∧ conflict x.call.claims (t.calls.get n).call.claims

/-- S17. -/
def nextRelease (t : Tx) : Option Nat :=
  (t.releases fun _ x => x.state = .queued ∨ x.state = .started).head?

/-- S20, S24. -/
def nextUndo (t : Tx) : Option Nat :=
  (t.calls.select fun _ x => x.standing ∧ (x.unwanted ∨ ¬t.active)).getLast?

/-- S18. Release `n` is in no doubt, and is the only write. -/
def declinable (t : Tx) (n : Nat) : Bool :=
  t.committed ∧ ¬(t.calls.get n).doubt ∧ ¬t.calls.any fun m x => m ≠ n ∧ ¬x.harmless

def set (t : Tx) (n : Nat) (x : Entry) : Tx := { t with calls := t.calls.set n x }

/-- S14. -/
def abort (t : Tx) (reason : String) : Tx := { t with phase := .aborting, reason := some reason }

/-- S13. -/
def fail (t : Tx) (reason : String) : Tx := { t with phase := .failing, reason := some reason }

/-- S18. It has nothing to undo, so no step ends with it `aborting`. -/
def decline (t : Tx) (n : Nat) : Tx :=
  { t.set n { t.calls.get n with state := .failed } with
    phase := .aborted, reason := some "declined", stuckAt := n, dirty := true }

/-- S9. -/
def rely (t : Tx) (claims : List Claim) : Tx := { t with relied := claims ++ t.relied }

/-- S8. Numbers a call. -/
def take (t : Tx) (call : Call) : Tx :=
  let guarded := call.scopes.filter fun scope => t.declared.any (·.scope.isPrefixOf scope)
  let x := { call, guarded, state := if call.deferred then .queued else .waiting }
  { t.set (t.count + 1) x with count := t.count + 1 }

/-- Puts a job in flight. A write's first run and first undo are recorded (S28). -/
def launch (t : Tx) (n : Nat) (job : Job) : Tx :=
  let x := t.calls.get n
  { t.set n (x.launch job) with
    dirty := t.dirty ∨ x.call.kind ≠ .read ∧ (x.launch job).state ≠ x.state }

/-- S29. What a crash leaves of a record. One that is undecided is aborted already here, and not
at `recover` (S30): no command can tell, since none is in place between the two. -/
def restore (t : Tx) : Tx where
  phase := if t.undecided then .aborting else t.phase
  reason := if t.undecided then some "crashed" else t.reason
  key := t.key
  committed := t.committed
  stuckAt := t.stuckAt
  calls := t.calls.map fun n x => x.restore (t.phase = .stuck ∧ n = t.stuckAt)

end Tx

end Hitherto.Settlement
