import Hitherto.Settlement.Transaction

/-!
# The machine's state

Every transaction there has been, each beside its last record, and the questions that one
transaction asks about the others.
-/

namespace Hitherto.Settlement

structure Slot where
  now : Tx := {}
  /-- S28. As last recorded. -/
  saved : Tx := {}

instance : Inhabited Slot := ⟨{}⟩

structure State where
  slots : Table Slot := {}
  next : Nat := 1
  crashed : Bool := false
  /-- This step's actions so far, other than its records. -/
  out : List Action := []

namespace State

def tx (s : State) (e : Nat) : Tx := (s.slots.get e).now

def saved (s : State) (e : Nat) : Tx := (s.slots.get e).saved

def anyTx (s : State) (p : Nat → Tx → Bool) : Bool := s.slots.any fun e slot => p e slot.now

def put (s : State) (e : Nat) (t : Tx) : State := { s with slots := s.slots.set e ⟨t, s.saved e⟩ }

def emit (s : State) (actions : List Action) : State := { s with out := s.out ++ actions }

/-- Aborts every undecided transaction that passes a test. -/
def abortAll (s : State) (reason : String) (p : Nat → Tx → Bool) : State :=
  { s with slots := s.slots.map fun e slot =>
      if slot.now.undecided ∧ p e slot.now then { slot with now := slot.now.abort reason }
      else slot }

/-- S6. -/
def clear (s : State) (e : Nat) (claims : List Claim) : Bool :=
  !s.anyTx fun other t => other < e ∧ conflict t.claims claims

/-- S5. -/
def clearButForStuck (s : State) (e : Nat) (claims : List Claim) : Bool :=
  !s.anyTx fun other t => other < e ∧ t.phase ≠ .stuck ∧ conflict t.claims claims

/-- S9. -/
def late (s : State) (e : Nat) (claims : List Claim) : Bool :=
  s.anyTx fun other t => e < other ∧ conflict claims t.relied

/-- S25. A decision is recorded in its own step, so only a decline unbinds a key. -/
def bound (s : State) (key : Option String) : Bool :=
  key.isSome ∧ s.anyTx fun _ t => t.committed ∧ t.phase ≠ .aborted ∧ t.key = key

/-- S26. Whether a rival of `e` passes a test. -/
def anyRival (s : State) (e : Nat) (p : Nat → Tx → Bool) : Bool :=
  (s.tx e).group.isSome ∧
    s.anyTx fun other t => other ≠ e ∧ t.group = (s.tx e).group ∧ t.active ∧ p other t

end State

end Hitherto.Settlement
