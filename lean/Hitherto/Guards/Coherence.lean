import Hitherto.Guards.Monitor
import Hitherto.Guards.Semantics

/-! What it means for a monitor's state, and for a stamp, to be right about a run. -/

namespace Hitherto.Guards

open Run

variable {run : Run}

/-- T1. An event's number on its lifeline, from 1. -/
def Run.number (e : run.Event) : Nat :=
  (run.toList.take (e + 1)).countP (·.lifeline = run[e].lifeline)

/-- The causal past of an event. Before the first event, it is empty. -/
def Run.Past (last : Option run.Event) (d : run.Event) : Prop :=
  ∃ e, last = some e ∧ d ≼ e

/-- M2. The record has the event's number, and all that the guard reads of it after `@`. -/
structure Record.Describes (guard : Guard) (record : Record (List (Reading × Datum)))
    (d : run.Event) : Prop where
  number : record.number = Run.number d
  truths : ∀ f ∈ guard.formulasAt run[d].lifeline, f ∈ record.truths ↔ HoldsIn guard f d
  terms : record.terms = (guard.readingsAt run[d].lifeline).map fun t => (t, readAt guard d t)

/-- M3. The stamp sums up a set of events. -/
structure Stamp.SumsUp (guard : Guard) (stamp : Stamp) (past : run.Event → Prop) : Prop where
  /-- A watched lifeline's record describes its latest event there, or both are absent. -/
  records : ∀ A, guard.watches A →
    Option.Rel (Record.Describes guard)
      (stamp.records.lookup A) (latest fun d => run[d].lifeline = A ∧ past d)
  seen : ∀ f, .seen f ∈ guard.parts → (.seen f ∈ stamp.seen ↔ ∃ d, past d ∧ HoldsIn guard f d)

/-- The entries give the rows that the writes do, and take no more room than they must. -/
structure Keep.Represents (keep : Keep) (entries : List Entry) (writes : List Write) : Prop where
  rows : keep.rows entries = keep.rowsAfter writes
  few : entries.length ≤ writes.length
  one_each : ¬ keep.storesAdditions → (entries.map (·.key)).Nodup

/-- No entry has expired at `e`. Then and at any later time, the young ones stand for the young
writes. -/
structure Keep.Tracks (guard : Guard) (keep : Keep) (entries : List Entry) (e : run.Event) :
    Prop where
  young : keep.expire (now e) entries = entries
  later : ∀ time, now e ≤ time → keep.Represents (keep.expire time entries)
    (youngWrites guard.toFile (keptAt guard.toFile) keep time e)

/-- M13. The time of the latest witness of `f since g`, if that is at most `seconds` old. -/
noncomputable def Run.witnessTime (seconds : Rat) (f g : run.Event → Prop) (e : run.Event) :
    Option Rat :=
  ((latest (Witness f g e)).map now).filter (now e - · ≤ seconds)

/-- The memory is that of the `last` event, or is empty if there has been none. -/
structure Memory.Remembers (guard : Guard) (memory : Memory) (last : Option run.Event) : Prop where
  number : memory.number = last.elim 0 Run.number
  variables : ∀ name, memory.variables.lookup name = last.bind (variableAt · name)
  truths : ∀ f ∈ guard.parts, f ∈ memory.truths ↔ ∃ e, last = some e ∧ HoldsIn guard f e
  clock : memory.clock = last.map now
  witnesses : ∀ seconds f g, .sinceWithin seconds f g ∈ guard.parts →
    (memory.witnesses.lookup (.sinceWithin seconds f g)).join =
      last.bind (witnessTime seconds (HoldsIn guard f) (HoldsIn guard g))
  entries : ∀ (name : Nat) keep, guard.kept[name]? = some keep →
    let entries := memory.entries[name]?.getD []
    last.elim (entries = []) (keep.Tracks guard entries)

/-- The monitor remembers its `last` event, and its stamp sums up that event's causal past. -/
def Monitor.Coherent (guard : Guard) (monitor : Monitor Stamp) (last : Option run.Event) : Prop :=
  monitor.Remembers guard last ∧ monitor.stamp.SumsUp guard (Past last)

/-- The stamps are from just the events whose messages `e` receives, and each is `right` for its. -/
def Delivered {S : Type} (right : S → (run.Event → Prop) → Prop) (stamps : List S)
    (e : run.Event) : Prop :=
  ∃ (senders : List run.Event) (stampOf : run.Event → S),
    stamps = senders.map stampOf ∧ (∀ d, d ∈ senders ↔ Message d e) ∧
    ∀ d ∈ senders, right (stampOf d) (Past (some d))

/-- M2, M3. The stamp holds no more than the guard needs. -/
structure Stamp.Trimmed (guard : Guard) (stamp : Stamp) : Prop where
  one_each : (stamp.records.map (·.1)).Nodup
  records : ∀ A record, (A, record) ∈ stamp.records →
    guard.watches A ∧ record.truths.Sublist (guard.formulasAt A) ∧
    record.terms.map (·.1) = guard.readingsAt A
  seen : stamp.seen.Sublist (guard.parts.filter Formula.isSeen)

/-- M13. At `e`, the cells hold nothing that has stopped counting. -/
structure Memory.Frugal (guard : Guard) (memory : Memory) (e : run.Event) : Prop where
  windows : (memory.witnesses.map (·.1)).Sublist (guard.parts.filter Formula.isWindow)
  names : memory.entries.length = guard.kept.length
  entries : ∀ (name : Nat) keep, guard.kept[name]? = some keep →
    let writes := youngWrites guard.toFile (keptAt guard.toFile) keep (now e) e
    (memory.entries[name]?.getD []).length ≤
      if keep.storesAdditions then writes.length else (keep.rowsAfter writes).length

end Hitherto.Guards
