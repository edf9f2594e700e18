import Hitherto.Guards.Driver

/-!
The monitor (spec/monitor.md, M2 to M5), with trimmed records and sticky bits. The executable runs
this one. It does not import the semantics.

A row of bits is kept as the list of the formulas whose bit is set.
-/

namespace Hitherto.Guards

/-- M2. One event of one lifeline. Identities, which only serve refusals (M9), are left out. -/
structure Record (Terms : Type) where
  number : Nat
  truths : List Formula
  terms : Terms

/-- A lifeline that has not been seen has no entry. -/
abbrev Records (Terms : Type) := List (Lifeline × Record Terms)

def Records.number {Terms : Type} (records : Records Terms) (A : Lifeline) : Nat :=
  (records.lookup A).elim 0 (·.number)

def Records.truth {Terms : Type} (records : Records Terms) (A : Lifeline) (f : Formula) : Bool :=
  (records.lookup A).any (f ∈ ·.truths)

/-- M4. Take each record whose number is higher. -/
def Records.merge {Terms : Type} (held offered : Records Terms) : Records Terms :=
  overwrite held (offered.filter fun (A, _) => held.number A < offered.number A)

/-- M3. -/
structure Stamp where
  records : Records (List (Reading × Datum))
  seen : List Formula

instance : EmptyCollection Stamp := ⟨[], []⟩

/-- M4. -/
def Stamp.merge (held offered : Stamp) : Stamp :=
  { records := held.records.merge offered.records, seen := held.seen ++ offered.seen }

def Stamp.news (known : Stamp) : News where
  truth := known.records.truth
  value A reading := ((known.records.lookup A).bind (·.terms.lookup reading)).getD .undefined
  seen := (· ∈ known.seen)

/-- M5. An event merges its stamps before it evaluates anything. -/
def Monitor.view (guard : Guard) (monitor : Monitor Stamp) (line : Line) (received : List Stamp) :
    View :=
  monitor.viewWith guard.toFile line (received.foldl Stamp.merge monitor.stamp).news

/-- M5. It then evaluates every part. Last, a watched lifeline replaces its own record. -/
def Monitor.step (guard : Guard) : Step Stamp := fun monitor line received =>
  let view := monitor.view guard line received
  let memory := view.memory guard
  let records := (received.foldl Stamp.merge monitor.stamp).records
  let own : Record _ :=
    { number := memory.number
      truths := (guard.formulasAt line.lifeline).filter view.truth
      terms := (guard.readingsAt line.lifeline).map fun t => (t, view.read guard.toFile t) }
  { toMemory := memory
    stamp.records :=
      if guard.watches line.lifeline then overwrite records [(line.lifeline, own)] else records
    stamp.seen := memory.truths.filter Formula.isSeen }

/-- The monitors' verdict on the guard at each event of the run. -/
def verdicts (guard : Guard) (run : Run) : Array Bool := verdictsOf (Monitor.step guard) guard run

end Hitherto.Guards
