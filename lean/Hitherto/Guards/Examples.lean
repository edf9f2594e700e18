import Hitherto.Guards.Claims
import Hitherto.Guards.Proofs.Deciding
import Hitherto.Guards.Protocol.Operations

/-! No claim is vacuous: each has its hypotheses met here, on a run with messages. -/

namespace Hitherto.Guards.Examples

open Run

def text (string : String) : Text := string.toList.map Char.toNat

def named (name : String) : Path := [text name]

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
def guard : Guard where
  atoms name terms _ := terms = [.plain (some (if name = 0 then .bool true else .number 1))]
  formula :=
    .and (.at "Tests" (.atom 0 [.here (.path (named "passed"))] .nil)) <|
    .and (.atom 1 [.remote "Tests" (.path (named "version"))] .nil) (.seen (.on "Security"))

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
    _ Guard.formula_part).1 (by decide +kernel)

example : ¬ Holds guard late :=
  mt (coherent_monitor_evaluates_rightly wf (ready 5 late) (delivered 0 late)
    _ Guard.formula_part).2 (by decide +kernel)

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

/-! Kept values and windows. -/

def amount (value : Rat) : List (Path × Value) := [(named "amount", .number value)]

/-- The Desk's clock runs backwards at its third login. -/
abbrev refunds : Run := #[
  { lifeline := "Boss", updates := amount 100, send := "high" },
  { lifeline := "Boss", updates := amount 50, send := "low" },
  { lifeline := "Desk", time := 10, label := text "login", receives := ["high"],
    updates := (named "customer", .number 7) :: amount 60 },
  { lifeline := "Desk", time := 12, label := text "refund" },
  { lifeline := "Desk", time := 14, label := text "login" },
  { lifeline := "Desk", time := 18, label := text "refund" },
  { lifeline := "Desk", time := 23 },
  { lifeline := "Desk", time := 25 },
  { lifeline := "Desk", time := 15, label := text "login" },
  { lifeline := "Desk", time := 30 },
  { lifeline := "Desk", time := 31, label := text "refund", receives := ["low"] }]

/-- `keep limit at Boss = amount` -/
def limit : Keep where
  owner := "Boss"
  terms := [.here (.path (named "amount"))]
  lines terms _ := terms.map (.put .null ·.value)

/-- `keep spent[customer] at Desk within 10 += amount when event == "refund"` -/
def spent : Keep where
  owner := "Desk"
  within := some 10
  adds := true
  isTable := true
  terms := [.here (.path (named "customer")), .here (.path (named "amount"))]
  operands := [.atom 0 [.here .label] .nil]
  lines
    | [.plain (some customer), amount], [true] => [.put customer amount.value]
    | _, _ => []

/-- `spent[customer] <= @Boss.limit and once within 10 event == "login"` -/
def budget : Guard where
  kept := [limit, spent]
  atoms
    | 0, terms, _ => terms = [.plain (some (.text (text "refund")))]
    | 1, terms, _ => terms = [.plain (some (.text (text "login")))]
    | _, [spent, .plain (some customer), .plain (some limit)], _ =>
      (spent.index customer).bind limit.less = some false
    | _, _, _ => false
  formula := .and
    (.atom 2 [.here (.kept 1), .here (.path (named "customer")), .remote "Boss" (.kept 0)] .nil)
    (.onceWithin 10 (.atom 1 [.here .label] .nil))

theorem refunds_wf : refunds.WellFormed := by decide +kernel

theorem refunds_verdicts : verdicts budget refunds =
    #[false, false, true, true, true, false, true, false, true, true, false] := by
  decide +kernel

/-- The second refund, which is one too many. -/
abbrev over : refunds.Event := 5

/-- The first refund has expired, and so has the first login. -/
abbrev relieved : refunds.Event := 6

-- verdict_is_the_truth
example : ¬ Holds budget over ∧ Holds budget relieved := by
  have first := verdict_is_the_truth refunds_wf budget over
  have second := verdict_is_the_truth refunds_wf budget relieved
  rw [refunds_verdicts] at first second
  obtain ⟨⟨_, ⟨⟩, no⟩, _, ⟨⟩, yes⟩ := And.intro first second
  exact ⟨mt no.2 nofun, yes.1 rfl⟩

theorem keptAt_eq {run : Run} (wf : run.WellFormed) {guard : Guard} {name : Nat} {e : run.Event}
    {datum : Datum} (computed : (play (Monitor.step guard) run)[e.val]?.all fun monitor =>
      guard.read run[e].lifeline monitor.entries name = datum := by decide +kernel) :
    keptAt guard.toFile name e = datum := by
  obtain ⟨monitor, logged, reads⟩ := kept_value_is_the_truth wf guard e
  rw [logged] at computed
  exact (reads name).symm.trans (of_decide_eq_true computed)

def hasSpent (sum : Rat) : Datum := .table [(.number 7, some (.number sum))] (some (.number 0))

-- kept_value_is_the_truth
theorem spent_over : keptAt budget.toFile 1 over = hasSpent 120 := keptAt_eq refunds_wf

theorem spent_relieved : keptAt budget.toFile 1 relieved = hasSpent 60 := keptAt_eq refunds_wf

-- kept_values_are_well_defined
example : ∃ kept : Valuation refunds, Faithful budget.toFile kept ∧ kept 1 over = hasSpent 120 :=
  ⟨_, (kept_values_are_well_defined refunds_wf budget.ordered _).2 rfl, spent_over⟩

example : ¬ Faithful budget.toFile (fun _ _ => hasSpent 120 : Valuation refunds) := fun faithful =>
  have equal := (kept_values_are_well_defined refunds_wf budget.ordered _).1 faithful
  absurd ((congrFun (congrFun equal 1) relieved).trans spent_relieved) (by decide +kernel)

-- cells_hold_only_what_still_counts: of two refunds and two logins, one of each is held.
example : ∃ monitor : Monitor Stamp, monitor.Frugal budget relieved ∧
    monitor.entries.map (·.map (·.time)) = [[], [18]] ∧
    monitor.witnesses.map (·.2) = [some 14] := by
  obtain ⟨monitor, logged, frugal⟩ := cells_hold_only_what_still_counts refunds_wf budget relieved
  refine ⟨monitor, frugal, ?_⟩
  revert logged
  clear frugal
  revert monitor
  simp only [← Option.mem_def]
  decide +kernel

/-- The Boss lowers the limit only just before the Desk hears of it. -/
abbrev delayed : Run := #[refunds[0], refunds[2], refunds[3], refunds[4], refunds[5], refunds[6],
  refunds[7], refunds[8], refunds[9], refunds[1], refunds[10]]

def inDelayed (e : refunds.Event) : delayed.Event := [0, 9, 1, 2, 3, 4, 5, 6, 7, 8, 10][e]

theorem delay : Reordering inDelayed := by constructor <;> decide +kernel

-- verdict_ignores_interleaving
example : (verdicts budget delayed)[5]? = some true :=
  (verdict_ignores_interleaving refunds_wf delay budget relieved).trans
    (by rw [refunds_verdicts]; rfl)

end Hitherto.Guards.Examples
