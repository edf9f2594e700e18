import Hitherto.Guards.Claims
import Hitherto.Guards.Proofs.Deciding

/-! No claim is vacuous: each has its hypotheses met here, on a run with messages. -/

namespace Hitherto.Guards.Examples

open Run

def named (name : String) : Path := [name.toList.map Char.toNat]

def result (passed : Bool) (version : Rat) : List (Path × Value) :=
  [(named "passed", .bool passed), (named "version", .number version)]

/-- "pass" and "scan" are broadcast, "fail" is relayed and overtakes "pass", and "ok" is lost. -/
abbrev review : Run := #[
  { lifeline := "Tests", updates := result true 1, send := "pass" },
  { lifeline := "Tests", updates := result false 1, send := "fail" },
  { lifeline := "Relay", receives := ["fail"], send := "news" },
  { lifeline := "Security", send := "scan" },
  { lifeline := "Author", receives := ["pass", "scan"], send := "ok" },
  { lifeline := "Committer", receives := ["news", "scan"] },
  { lifeline := "Committer", receives := ["pass"] },
  { lifeline := "Author", receives := ["scan"] }]

/-- `@Tests(passed) and @Tests.version == 1 and seen on(Security)` -/
def guard : Formula :=
  .and (.at "Tests" (.cmp .eq (.here (.path (named "passed"))) (.lit (.bool true)))) <|
  .and (.cmp .eq (.remote "Tests" (.path (named "version"))) (.lit (.number 1))) (.seen (.on "Security"))

theorem wf : review.WellFormed := by decide +kernel

theorem review_verdicts :
    verdicts guard review = #[false, false, false, false, true, false, false, true] := by
  decide +kernel

/-- The Committer's second event, at which the older "pass" arrives. -/
abbrev late : review.Event := 6

/-- The Author's second event. It has not heard of the failure. -/
abbrev unaware : review.Event := 7

def after (e : review.Event) : Monitor Stamp := (play (Monitor.step guard) review)[e.val]?.getD .new

-- monitors_stay_coherent
theorem coherent (e : review.Event) : (after e).Coherent guard (some e) := by
  obtain ⟨monitor, found, coherent⟩ := monitors_stay_coherent wf guard e
  rwa [after, found]

theorem ready (p e : review.Event) (next : Next p e := by decide +kernel) :
    (after p).Coherent guard (previous e) :=
  (previous_eq_some wf).2 next ▸ coherent p

theorem delivered (s e : review.Event) (only : ∀ d, d ∈ [s] ↔ Message d e := by decide +kernel) :
    Delivered (Stamp.SumsUp guard) [(after s).stamp] e :=
  ⟨[s], fun d => (after d).stamp, rfl, only, fun d _ => (coherent d).2⟩

-- coherent_monitor_evaluates_rightly
example : Holds guard unaware :=
  (coherent_monitor_evaluates_rightly wf (ready 4 unaware) (delivered 3 unaware)
    guard (.head _)).1 (by decide +kernel)

example : ¬ Holds guard late :=
  mt (coherent_monitor_evaluates_rightly wf (ready 5 late) (delivered 0 late)
    guard (.head _)).2 (by decide +kernel)

-- new_monitor_is_coherent
example : Monitor.new.Coherent guard (none : Option review.Event) :=
  new_monitor_is_coherent wf guard

-- each_event_keeps_coherence
example : ((after 5).step guard review[late] [(after 0).stamp]).Coherent guard (some late) :=
  each_event_keeps_coherence wf (ready 5 late) (delivered 0 late)

/-- Coherence can fail: a monitor that has lost its state is not coherent. -/
example : ¬ Monitor.new.Coherent guard (some late) :=
  fun coherent => absurd coherent.1.number (by decide +kernel)

-- verdict_is_the_truth
example : Holds guard unaware := by
  obtain ⟨_, found, right⟩ := verdict_is_the_truth wf guard unaware
  rw [review_verdicts] at found
  exact right.1 (Option.some.inj found).symm

example : ¬ Holds guard late := by
  obtain ⟨_, found, right⟩ := verdict_is_the_truth wf guard late
  rw [review_verdicts] at found
  exact fun holds => nomatch (Option.some.inj found).trans (right.2 holds)

/-- What the Author knows at its first event, in another order and with other ids. -/
abbrev excerpt : Run := #[
  { lifeline := "Security", send := "a" },
  { lifeline := "Tests", updates := result true 1, send := "b" },
  { lifeline := "Author", receives := ["a", "b"] }]

theorem excerpt_wf : excerpt.WellFormed := by decide +kernel

def inReview (e : excerpt.Event) : review.Event := [3, 0, 4][e]

theorem same : SamePast inReview 2 := by
  constructor <;> simp only [causal_iff_reaches wf, causal_iff_reaches excerpt_wf] <;>
    decide +kernel

-- verdict_depends_only_on_causal_past
example : (verdicts guard review)[4]? = (verdicts guard excerpt)[2]? :=
  verdict_depends_only_on_causal_past excerpt_wf wf same guard

abbrev shuffled : Run :=
  #[review[3], review[0], review[4], review[7], review[1], review[2], review[5], review[6]]

def inShuffled (e : review.Event) : shuffled.Event := [1, 4, 5, 0, 2, 6, 7, 3][e]

theorem moved : Reordering inShuffled := by constructor <;> decide +kernel

-- verdict_ignores_interleaving
example : (verdicts guard shuffled)[3]? = some true :=
  (verdict_ignores_interleaving wf moved guard unaware).trans (by rw [review_verdicts]; rfl)

example : (verdicts guard shuffled)[7]? = some false :=
  (verdict_ignores_interleaving wf moved guard late).trans (by rw [review_verdicts]; rfl)

-- trimming_changes_no_verdict
example : fullVerdicts guard review = #[false, false, false, false, true, false, false, true] :=
  trimming_changes_no_verdict wf guard ▸ review_verdicts

/-- The stamps do differ: at `late`, one record against four. -/
example : (after late).stamp.records.map (·.1) = ["Tests"] ∧
    ((play (Monitor.fullStep guard) review)[late.val]?.map (·.stamp.length)) = some 4 := by
  decide +kernel

-- stamps_hold_only_what_the_guard_reads
example : ((play (Monitor.step guard) review)[6]'(by decide +kernel)).stamp.Trimmed guard :=
  stamps_hold_only_what_the_guard_reads guard review _ (Array.getElem_mem _)

end Hitherto.Guards.Examples
