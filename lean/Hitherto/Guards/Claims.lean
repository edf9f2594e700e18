import Hitherto.Guards.Proofs.Cells
import Hitherto.Guards.Proofs.FullMonitor
import Hitherto.Guards.Proofs.Trimming

/-!
What is proved about guards. The first claim answers to Lemma 1 of Causal Past Logic
(arXiv 2605.20923), the next three to its Lemma 2, and the fifth to its Theorem 1.

A guard has any atoms, kept names and windows. The claims are about the Lean monitor, and only tests
tie the Python to it. What an atom or a line computes within one event is the guard's own, so no
claim checks it. Refusals (M6 to M11, G52, G54) are left out.
-/

namespace Hitherto.Guards

open Run

variable {run other : Run}

/-- At an event of a well-formed run, a monitor that is coherent with its previous event, and is
given stamps that sum up the senders' pasts, evaluates each subformula of the guard to its truth. -/
theorem coherent_monitor_evaluates_rightly (wf : run.WellFormed) {guard : Guard} {e : run.Event}
    {monitor : Monitor Stamp} (coherent : monitor.Coherent guard (previous e))
    {stamps : List Stamp} (delivered : Delivered (Stamp.SumsUp guard) stamps e) :
    ∀ f ∈ guard.parts, (monitor.view guard run[e] stamps).truth f = true ↔ HoldsIn guard f e :=
  fun _ => (coherent.view wf delivered).holds wf

/-- In a well-formed run, a new monitor is coherent with having had no event. -/
theorem new_monitor_is_coherent (wf : run.WellFormed) (guard : Guard) :
    Monitor.new.Coherent guard (none : Option run.Event) :=
  Monitor.coherent_new wf

/-- At an event of a well-formed run, a monitor that is coherent with its previous event, and is
given stamps that sum up the senders' pasts, becomes coherent with this event. -/
theorem each_event_keeps_coherence (wf : run.WellFormed) {guard : Guard} {e : run.Event}
    {monitor : Monitor Stamp} (coherent : monitor.Coherent guard (previous e))
    {stamps : List Stamp} (delivered : Delivered (Stamp.SumsUp guard) stamps e) :
    (monitor.step guard run[e] stamps).Coherent guard (some e) :=
  coherent.step wf delivered

/-- When a well-formed run is played, each event leaves its monitor coherent with that event. -/
theorem monitors_stay_coherent (wf : run.WellFormed) (guard : Guard) (e : run.Event) :
    ∃ monitor, (play (Monitor.step guard) run)[e.val]? = some monitor ∧
      monitor.Coherent guard (some e) :=
  play_coherent wf guard e

/-- For every guard, with any atoms, kept values and windows, at every event of every well-formed
run, the Lean monitor gives a verdict, which is true exactly when the guard holds there. -/
theorem verdict_is_the_truth (wf : run.WellFormed) (guard : Guard) (e : run.Event) :
    ∃ verdict, (verdicts guard run)[e.val]? = some verdict ∧ (verdict = true ↔ Holds guard e) :=
  verdict_iff wf guard e

/-- If each kept name is read only below its lines or by `old`, then on a well-formed run there is
exactly one way to give each name, at each event, the value that its unexpired writes come to. -/
theorem kept_values_are_well_defined (wf : run.WellFormed) {file : File} (ordered : file.Ordered)
    (kept : Valuation run) : Faithful file kept ↔ kept = keptAt file :=
  faithful_iff wf ordered kept

/-- At every event of a well-formed run, each kept name reads from the monitor's entries as what its
unexpired writes come to: for each key, the latest write, or with `+=` the sum of the additions
since the last `drop`. -/
theorem kept_value_is_the_truth (wf : run.WellFormed) (guard : Guard) (e : run.Event) :
    ∃ monitor, (play (Monitor.step guard) run)[e.val]? = some monitor ∧
      ∀ name, guard.read run[e].lifeline monitor.entries name = keptAt guard.toFile name e :=
  have ⟨monitor, logged, remembers, _⟩ := play_coherent wf guard e
  ⟨monitor, logged, fun name => read_of_tracks wf (remembers.entries name)⟩

/-- Two events of well-formed runs get the same verdict if their causal pasts are isomorphic, with
the same lifelines, labels, updates and times. -/
theorem verdict_depends_only_on_causal_past (wf : run.WellFormed) (wf' : other.WellFormed)
    {image : run.Event → other.Event} {e : run.Event} (same : SamePast image e) (guard : Guard) :
    (verdicts guard other)[(image e).val]? = (verdicts guard run)[e.val]? := by
  rw [verdict_eq wf, verdict_eq wf', same.holds_iff wf wf']

/-- Reordering the lines of a well-formed run changes no event's verdict, if each lifeline keeps its
order and each send stays before its receives. -/
theorem verdict_ignores_interleaving (wf : run.WellFormed) {place : run.Event → other.Event}
    (moved : Reordering place) (guard : Guard) (e : run.Event) :
    (verdicts guard other)[(place e).val]? = (verdicts guard run)[e.val]? :=
  verdict_depends_only_on_causal_past wf (moved.wellFormed wf) (moved.samePast e) guard

/-- On every well-formed run, trimmed stamps with sticky bits give the same verdicts as full stamps
without bits. -/
theorem trimming_changes_no_verdict (wf : run.WellFormed) (guard : Guard) :
    verdicts guard run = fullVerdicts guard run :=
  verdicts_eq_fullVerdicts wf guard

/-- On any run, a stamp holds only bits for the guard's `seen` formulas and at most one record for
each lifeline named after `@`, with no formula or term but those under that `@`. -/
theorem stamps_hold_only_what_the_guard_reads (guard : Guard) (run : Run) :
    ∀ monitor ∈ play (Monitor.step guard) run, monitor.stamp.Trimmed guard :=
  play_trimmed guard run

/-- At every event of a well-formed run, a monitor holds at most one time for each window, and one
entry for each key that is present. With both `+=` and `within`, it holds no more entries than there
are unexpired writes. -/
theorem cells_hold_only_what_still_counts (wf : run.WellFormed) (guard : Guard) (e : run.Event) :
    ∃ monitor, (play (Monitor.step guard) run)[e.val]? = some monitor ∧ monitor.Frugal guard e :=
  play_frugal wf guard e

end Hitherto.Guards
