import Hitherto.Guards.Proofs.FullMonitor
import Hitherto.Guards.Proofs.Likeness
import Hitherto.Guards.Proofs.Trimming

/-!
What is proved about guards. The first claim answers to Lemma 1 of Causal Past Logic
(arXiv 2605.20923), the next three to its Lemma 2, and the fifth to its Theorem 1.

The claims are about the Lean monitor, on formulas without `matches`. Only tests tie the Python to
it. The operations on values are shared with the semantics, and refusals (M6 to M11) are left out.
-/

namespace Hitherto.Guards

open Run

variable {run other : Run}

/-- At an event of a well-formed run, a monitor that is coherent with its previous event, and is
given stamps that sum up the senders' pasts, evaluates each subformula of the guard to its truth. -/
theorem coherent_monitor_evaluates_rightly (wf : run.WellFormed) {guard : Formula} {e : run.Event}
    {monitor : Monitor Stamp} (coherent : monitor.Coherent guard (previous e))
    {stamps : List Stamp} (delivered : Delivered (Stamp.SumsUp guard) stamps e) :
    ∀ f ∈ guard.parts, (monitor.view run[e] stamps).truth f = true ↔ Holds f e :=
  fun _ => (coherent.view wf delivered).truth wf

/-- In a well-formed run, a new monitor is coherent with having had no event. -/
theorem new_monitor_is_coherent (wf : run.WellFormed) (guard : Formula) :
    Monitor.new.Coherent guard (none : Option run.Event) :=
  Monitor.coherent_new wf

/-- At an event of a well-formed run, a monitor that is coherent with its previous event, and is
given stamps that sum up the senders' pasts, becomes coherent with this event. -/
theorem each_event_keeps_coherence (wf : run.WellFormed) {guard : Formula} {e : run.Event}
    {monitor : Monitor Stamp} (coherent : monitor.Coherent guard (previous e))
    {stamps : List Stamp} (delivered : Delivered (Stamp.SumsUp guard) stamps e) :
    (monitor.step guard run[e] stamps).Coherent guard (some e) :=
  coherent.step wf delivered

/-- When a well-formed run is played, each event leaves its monitor coherent with that event. -/
theorem monitors_stay_coherent (wf : run.WellFormed) (guard : Formula) (e : run.Event) :
    ∃ monitor, (play (Monitor.step guard) run)[e.val]? = some monitor ∧
      monitor.Coherent guard (some e) :=
  play_coherent wf guard e

/-- For every guard without `matches`, collections, kept values or time, at every event of every
well-formed run, the Lean monitor gives a verdict, which is true exactly when the guard holds
there. -/
theorem verdict_is_the_truth (wf : run.WellFormed) (guard : Formula) (e : run.Event) :
    ∃ verdict, (verdicts guard run)[e.val]? = some verdict ∧ (verdict = true ↔ Holds guard e) :=
  verdict_iff wf guard e

/-- Two events of well-formed runs get the same verdict if their causal pasts are isomorphic, with
the same lifelines, labels and updates. -/
theorem verdict_depends_only_on_causal_past (wf : run.WellFormed) (wf' : other.WellFormed)
    {image : run.Event → other.Event} {e : run.Event} (same : SamePast image e) (guard : Formula) :
    (verdicts guard other)[(image e).val]? = (verdicts guard run)[e.val]? :=
  same.verdict wf wf' guard

/-- Reordering the lines of a well-formed run changes no event's verdict, if each lifeline keeps its
order and each send stays before its receives. -/
theorem verdict_ignores_interleaving (wf : run.WellFormed) {place : run.Event → other.Event}
    (moved : Reordering place) (guard : Formula) (e : run.Event) :
    (verdicts guard other)[(place e).val]? = (verdicts guard run)[e.val]? :=
  (moved.samePast e).verdict wf (moved.wellFormed wf) guard

/-- On every well-formed run, trimmed stamps with sticky bits give the same verdicts as full stamps
without bits. -/
theorem trimming_changes_no_verdict (wf : run.WellFormed) (guard : Formula) :
    verdicts guard run = fullVerdicts guard run :=
  verdicts_eq_fullVerdicts wf guard

/-- On any run, a stamp holds only bits for the guard's `seen` formulas and at most one record for
each lifeline named after `@`, with no formula or term but those under that `@`. -/
theorem stamps_hold_only_what_the_guard_reads (guard : Formula) (run : Run) :
    ∀ monitor ∈ play (Monitor.step guard) run, monitor.stamp.Trimmed guard :=
  play_trimmed guard run

end Hitherto.Guards
