import Hitherto.Guards.Examples

/-!
Each claim is false of a monitor that lacks one rule. A claim is first restated for any monitor, and
an `example` checks that for the real one this is the claim itself.
-/

namespace Hitherto.Guards

open Run Examples

/-! Each broken monitor is the real step, with one of its effects undone before it or after it. -/
namespace Broken

abbrev Design := Guard → Step Stamp

def verdictsBy (step : Design) (guard : Guard) (run : Run) := verdictsOf (step guard) guard run

def changeOld (change : Memory → Line → Memory) : Design := fun guard monitor line =>
  Monitor.step guard { monitor with toMemory := change monitor.toMemory line } line

def changeNew (change : Memory → Memory → Memory) : Design := fun guard monitor line received =>
  let new := monitor.step guard line received
  { new with toMemory := change monitor.toMemory new.toMemory }

def merging (merge : Stamp → Stamp → Stamp) : Design := fun guard monitor line received =>
  Monitor.step guard { monitor with stamp := received.foldl merge monitor.stamp } line []

/-- G57. Entries never grow old. -/
def noExpiry : Design := changeOld fun old line =>
  { old with entries := old.entries.map (·.map ({ · with time := line.time })) }

/-- G56. Witnesses never grow old. -/
def endlessWindows : Design := changeOld fun old line =>
  { old with witnesses := old.witnesses.map fun (f, time) => (f, time.map fun _ => line.time) }

/-- M13. A window holds on to its first witness. -/
def firstWitness : Design := changeNew fun old new =>
  { new with witnesses := new.witnesses.map fun (f, time) =>
      (f, time.map ((old.witnesses.lookup f).join.getD ·)) }

/-- G53. The clock goes back when the events' times do. -/
def unraisedClock : Design := changeOld fun old _ => { old with clock := none }

/-- G50. What is overwritten stays, behind what overwrote it. -/
def hoarding : Design := changeNew fun old new =>
  { new with entries := new.entries.mapIdx fun name => (· ++ old.entries.getD name []) }

/-- M4. The record that arrives last is taken, even if it is the older. -/
def lastArrival (held offered : Stamp) : Stamp :=
  { held.merge offered with records := overwrite held.records offered.records }

/-- M4. The `seen` bits of a stamp are not merged. -/
def ownBits (held offered : Stamp) : Stamp := { held.merge offered with seen := held.seen }

/-- M2. A lifeline that nobody watches has a record too. -/
def recordsAll : Design := fun guard monitor line received =>
  let new := monitor.step guard line received
  { new with stamp.records := overwrite [(line.lifeline, ⟨new.number, [], []⟩)] new.stamp.records }

/-- G53. All lifelines raise one clock, in the order of the lines. -/
def oneClock (guard : Guard) (run : Run) : Array Bool :=
  verdicts guard <| run.foldl (init := #[]) fun done line =>
    done.push { line with time := done.back?.elim line.time (max line.time ·.time) }

end Broken

open Broken

/-! ## Verdicts -/

def GivesTheTruth (step : Design) : Prop :=
  ∀ {run : Run}, run.WellFormed → ∀ guard (e : run.Event), ∃ verdict,
    (verdictsBy step guard run)[e.val]? = some verdict ∧ (verdict = true ↔ Holds guard e)

example : GivesTheTruth Monitor.step := verdict_is_the_truth

theorem wrong_at {step : Design} {guard : Guard} {run : Run} {right : Array Bool}
    (wf : run.WellFormed) (known : verdicts guard run = right) (e : run.Event)
    (differs : (verdictsBy step guard run)[e.val]? ≠ right[e.val]? := by decide +kernel) :
    ¬ GivesTheTruth step := fun claim => by
  obtain ⟨_, found, truth⟩ := claim wf guard e
  obtain ⟨_, also, same⟩ := verdict_is_the_truth wf guard e
  exact differs (by rw [← known, found, also, Bool.eq_iff_iff.2 (truth.trans same.symm)])

/-- If additions never expire, an old refund still counts against the limit. -/
theorem verdict_is_the_truth_needs_expiry : ¬ GivesTheTruth noExpiry :=
  wrong_at refunds_wf refunds_verdicts relieved

/-- If a window never ends, a login that is too old still counts. -/
theorem verdict_is_the_truth_needs_windows_to_end : ¬ GivesTheTruth endlessWindows :=
  wrong_at refunds_wf refunds_verdicts 7

/-- If a window keeps the time of its first witness, a second login does not renew it. -/
theorem verdict_is_the_truth_needs_the_latest_witness : ¬ GivesTheTruth firstWitness :=
  wrong_at refunds_wf refunds_verdicts relieved

/-- If the clock is not raised, a login whose time runs backwards ages too soon. -/
theorem verdict_is_the_truth_needs_a_raised_clock : ¬ GivesTheTruth unraisedClock :=
  wrong_at refunds_wf refunds_verdicts 9

/-- If a merge takes the record that arrives last, an overtaken pass hides a later failure. -/
theorem verdict_is_the_truth_needs_the_newer_record : ¬ GivesTheTruth (merging lastArrival) :=
  wrong_at wf review_verdicts late

/-! ## Coherence -/

def StaysCoherent (step : Design) : Prop :=
  ∀ {run : Run}, run.WellFormed → ∀ guard (e : run.Event), ∃ monitor,
    (play (step guard) run)[e.val]? = some monitor ∧ monitor.Coherent guard (some e)

example : StaysCoherent Monitor.step := monitors_stay_coherent

/-- If additions never expire, a monitor stops being coherent. -/
theorem monitors_stay_coherent_needs_expiry : ¬ StaysCoherent noExpiry := fun claim =>
  verdict_is_the_truth_needs_expiry fun wf guard e =>
    ⟨_, verdict_of_right (right := Stamp.SumsUp guard) (claim wf guard e), by simp⟩

def KeepsCoherence (step : Design) : Prop :=
  ∀ {run : Run}, run.WellFormed → ∀ {guard} {e : run.Event} {monitor : Monitor Stamp},
    monitor.Coherent guard (previous e) → ∀ {stamps}, Delivered (Stamp.SumsUp guard) stamps e →
    (step guard monitor run[e] stamps).Coherent guard (some e)

example : KeepsCoherence Monitor.step := @each_event_keeps_coherence

/-- If additions never expire, some event turns a coherent monitor into one that is not. -/
theorem each_event_keeps_coherence_needs_expiry : ¬ KeepsCoherence noExpiry := fun claim =>
  monitors_stay_coherent_needs_expiry fun wf guard =>
    play_right wf (right := Stamp.SumsUp guard) (Monitor.coherent_new wf).2
      fun coherent delivered => claim wf coherent delivered

def StartsCoherent (new : Monitor Stamp) : Prop :=
  ∀ {run : Run}, run.WellFormed → ∀ guard, new.Coherent guard (none : Option run.Event)

example : StartsCoherent .new := new_monitor_is_coherent

/-- A clock that starts at 0 is not coherent: it would raise a first time that is before 1970. -/
theorem new_monitor_is_coherent_needs_an_unset_clock :
    ¬ StartsCoherent { Monitor.new with clock := some 0 } := fun claim =>
  nomatch (claim wf guard).1.clock

def EvaluatesRightly (merge : Stamp → Stamp → Stamp) : Prop :=
  ∀ {run : Run}, run.WellFormed → ∀ {guard} {e : run.Event} {monitor : Monitor Stamp},
    monitor.Coherent guard (previous e) → ∀ {stamps}, Delivered (Stamp.SumsUp guard) stamps e →
    ∀ f ∈ guard.parts,
      let news := (stamps.foldl merge monitor.stamp).news
      (monitor.viewWith guard.toFile run[e] news).truth f = true ↔ HoldsIn guard f e

example : EvaluatesRightly Stamp.merge := @coherent_monitor_evaluates_rightly

/-- If a merge takes the record that arrives last, even a coherent monitor evaluates wrongly. -/
theorem coherent_monitor_evaluates_rightly_needs_the_newer_record :
    ¬ EvaluatesRightly lastArrival := fun claim =>
  absurd ((claim wf (ready 5 late) (delivered 0 late) _ Guard.formula_part).trans
    (coherent_monitor_evaluates_rightly wf (ready 5 late) (delivered 0 late) _
      Guard.formula_part).symm) (by decide +kernel)

/-! ## Kept values -/

def WellDefinedIf (rule : File → Prop) : Prop :=
  ∀ {run : Run}, run.WellFormed → ∀ {file}, rule file → ∀ kept : Valuation run,
    Faithful file kept ↔ kept = keptAt file

example : WellDefinedIf File.Ordered := kept_values_are_well_defined

/-- `keep n = null when not defined(n)` -/
def Examples.liar : Keep where
  terms := [.here (.kept 0)]
  lines terms _ := if terms = [.undefined] then [.put .null (some .null)] else []

abbrev Examples.oneEvent : Run := #[{ lifeline := "A" }]

/-- A name whose line reads the name itself may have no value that fits its writes. -/
theorem kept_values_are_well_defined_needs_file_order : ¬ WellDefinedIf fun _ => True := by
  intro claim
  have wf : oneEvent.WellFormed := by decide +kernel
  have fits := (claim wf (file := { kept := [liar] }) trivial _).2 rfl 0 0
  have first : previous (0 : oneEvent.Event) = none :=
    Option.eq_none_iff_forall_ne_some.2 fun p found =>
      Nat.not_lt_zero _ ((previous_eq_some wf).1 found).2.1
  generalize (keptAt _ : Valuation oneEvent) = kept at fits
  have writes : writesAt { kept := [liar] } kept liar 0 =
      if [kept 0 0] = [.undefined] then [.put .null (some .null)] else [] := rfl
  simp only [written, List.getElem?_cons_zero, Option.elim_some, youngWrites_unfold wf, first,
    Keep.isYoung_self, if_true, Option.elim_none, writes, List.cons.injEq, and_true] at fits
  split at fits
  next unset => exact absurd (unset.symm.trans fits) (by decide +kernel)
  next set => exact set (fits.trans (by decide +kernel))

def KeepsTheTruth (step : Design) : Prop :=
  ∀ {run : Run}, run.WellFormed → ∀ guard (e : run.Event), ∃ monitor,
    (play (step guard) run)[e.val]? = some monitor ∧
    ∀ name, guard.read run[e].lifeline monitor.entries name = keptAt guard.toFile name e

example : KeepsTheTruth Monitor.step := kept_value_is_the_truth

/-- If additions never expire, a total of 60 reads as 120. -/
theorem kept_value_is_the_truth_needs_expiry : ¬ KeepsTheTruth noExpiry := fun claim =>
  have ⟨monitor, logged, reads⟩ := claim refunds_wf budget relieved
  have wrong : ∀ monitor ∈ (play (noExpiry budget) refunds)[relieved.val]?,
      budget.read "Desk" monitor.entries 1 ≠ hasSpent 60 := by decide +kernel
  wrong monitor logged ((reads 1).trans spent_relieved)

def IsFrugal (step : Design) : Prop :=
  ∀ {run : Run}, run.WellFormed → ∀ guard (e : run.Event), ∃ monitor,
    (play (step guard) run)[e.val]? = some monitor ∧ monitor.Frugal guard e

example : IsFrugal Monitor.step := cells_hold_only_what_still_counts

/-- If what is overwritten stays, a single value takes two entries. -/
theorem cells_hold_only_what_still_counts_needs_replacing : ¬ IsFrugal hoarding := fun claim => by
  obtain ⟨monitor, logged, frugal⟩ := claim refunds_wf budget 1
  obtain ⟨real, also, remembers, _⟩ := monitors_stay_coherent refunds_wf budget 1
  have bound := frugal.entries 0 limit rfl
  dsimp only at bound
  rw [if_neg (by decide), ← (remembers.current (name := 0) rfl).rows] at bound
  have more : ∀ monitor ∈ (play (hoarding budget) refunds)[1]?,
      ∀ real ∈ (play (Monitor.step budget) refunds)[1]?,
      (limit.rows (real.entries[0]?.getD [])).length < (monitor.entries[0]?.getD []).length := by
    decide +kernel
  exact Nat.not_le_of_lt (more monitor logged real also) bound

/-! ## The causal past -/

def LooksOnlyAtThePast (verdicts : Guard → Run → Array Bool) : Prop :=
  ∀ {run other : Run}, run.WellFormed → other.WellFormed →
    ∀ {image : run.Event → other.Event} {e}, SamePast image e → ∀ guard,
    (verdicts guard other)[(image e).val]? = (verdicts guard run)[e.val]?

example : LooksOnlyAtThePast verdicts := verdict_depends_only_on_causal_past

def IgnoresInterleaving (verdicts : Guard → Run → Array Bool) : Prop :=
  ∀ {run other : Run}, run.WellFormed → ∀ {place : run.Event → other.Event}, Reordering place →
    ∀ guard e, (verdicts guard other)[(place e).val]? = (verdicts guard run)[e.val]?

example : IgnoresInterleaving verdicts := verdict_ignores_interleaving

/-- B has nothing to do with A, and its clock is ahead. -/
abbrev Examples.between : Run :=
  #[{ lifeline := "A", time := 0 }, { lifeline := "B", time := 9 }, { lifeline := "A", time := 1 }]

abbrev Examples.afterwards : Run := #[between[0], between[2], between[1]]

def Examples.inAfterwards (e : between.Event) : afterwards.Event := [0, 2, 1][e]

/-- If lifelines share a clock, `once within 5 not prev true` depends on where B's line stands. -/
theorem verdict_ignores_interleaving_needs_a_clock_for_each : ¬ IgnoresInterleaving oneClock :=
  fun claim => absurd
    (claim (run := between) (by decide +kernel) (place := inAfterwards)
      (by constructor <;> decide +kernel)
      { formula := .onceWithin 5 (.not (.prev (.const true))) } 2)
    (by decide +kernel)

/-- If lifelines share a clock, a verdict depends on an event outside the causal past. -/
theorem verdict_depends_only_on_causal_past_needs_a_clock_for_each :
    ¬ LooksOnlyAtThePast oneClock := fun claim =>
  verdict_ignores_interleaving_needs_a_clock_for_each fun wf _ moved guard e =>
    claim wf (moved.wellFormed wf) (moved.samePast e) guard

/-! ## Trimming -/

def MatchesFullStamps (step : Design) : Prop :=
  ∀ {run : Run}, run.WellFormed → ∀ guard, verdictsBy step guard run = fullVerdicts guard run

example : MatchesFullStamps Monitor.step := trimming_changes_no_verdict

/-- Without their `seen` bits, trimmed stamps lose the news of a lifeline that has no record. -/
theorem trimming_changes_no_verdict_needs_seen_bits : ¬ MatchesFullStamps (merging ownBits) :=
  fun claim => absurd
    ((claim wf guard).trans ((trimming_changes_no_verdict wf guard).symm.trans review_verdicts))
    (by decide +kernel)

def Trims (step : Design) : Prop :=
  ∀ guard run, ∀ monitor ∈ play (step guard) run, monitor.stamp.Trimmed guard

example : Trims Monitor.step := stamps_hold_only_what_the_guard_reads

/-- If every lifeline makes a record, a stamp holds one that no guard reads. -/
theorem stamps_hold_only_what_the_guard_reads_needs_watching : ¬ Trims recordsAll := fun claim =>
  have some : ∃ monitor ∈ (play (recordsAll guard) oneEvent).toList,
      ∃ record ∈ monitor.stamp.records, ¬ guard.watches record.1 := by decide +kernel
  have ⟨monitor, logged, _, held, unwatched⟩ := some
  unwatched ((claim guard oneEvent monitor (Array.mem_toList_iff.1 logged)).records _ _ held).1

end Hitherto.Guards
