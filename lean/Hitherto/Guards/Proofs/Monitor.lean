import Hitherto.Guards.Proofs.Driver

/-! The trimmed, sticky monitor stays coherent, and so gives the right verdicts. -/

namespace Hitherto.Guards

open Run

attribute [-simp] Fin.getElem_fin

variable {run : Run} {e : run.Event} {guard : Guard} {monitor : Monitor Stamp}
  {stamps : List Stamp} (wf : run.WellFormed)
include wf

theorem Monitor.coherent_new : Monitor.new.Coherent guard (none : Option run.Event) :=
  ⟨remembers_new, fun _ _ => Records.track_empty wf,
    fun _ _ => ⟨nofun, fun ⟨_, ⟨_, absurd, _⟩, _⟩ => nomatch absurd⟩⟩

theorem Stamp.SumsUp.merge {held offered : Stamp} {past more : run.Event → Prop}
    (first : held.SumsUp guard past) (second : offered.SumsUp guard more) :
    (held.merge offered).SumsUp guard fun d => past d ∨ more d where
  records A watched :=
    Records.Track.merge wf (·.number) (first.records A watched) (second.records A watched)
  seen f part := by
    simp only [Stamp.merge, List.mem_append, first.seen f part, second.seen f part]
    grind

section

variable (coherent : monitor.Coherent guard (previous e))
  (delivered : Delivered (Stamp.SumsUp guard) stamps e)
include coherent delivered

theorem Monitor.Coherent.known : (stamps.foldl Stamp.merge monitor.stamp).SumsUp guard (Before e) :=
  delivered.merge wf coherent.2 (Stamp.SumsUp.merge wf)

theorem Monitor.Coherent.news : (stamps.foldl Stamp.merge monitor.stamp).news.Right guard e where
  seen f part := by simpa [Stamp.news] using (coherent.known wf delivered).seen f part
  truth A other f part := by
    have named := Guard.mem_formulasAt.2 part
    have track := (coherent.known wf delivered).records A
      (by simp [Guard.watches, List.ne_nil_of_mem named])
    simp only [Stamp.news, Records.truth, HoldsIn, HoldsWith, latestOn_other other]
    rcases Records.Track.cases track with ⟨absent, none⟩ | ⟨record, d, present, found, right⟩
    · simp [absent, none]
    · simp [present, found, right.truths f (((latest_on_eq_some wf).1 found).1 ▸ named)]
  value A other reading named := by
    have track := (coherent.known wf delivered).records A
      (by simp [Guard.watches, List.ne_nil_of_mem named])
    simp only [Stamp.news, latestOn_other other]
    rcases Records.Track.cases track with ⟨absent, none⟩ | ⟨record, d, present, found, right⟩
    · simp [absent, none]
    · simp [present, found, right.terms, ((latest_on_eq_some wf).1 found).1,
        lookup_tabulate (readAt guard d) named]

theorem Monitor.Coherent.view : (monitor.view guard run[e] stamps).Complete guard e :=
  coherent.1.complete wf (coherent.news wf delivered)

theorem Monitor.Coherent.step : (monitor.step guard run[e] stamps).Coherent guard (some e) := by
  have right := coherent.view wf delivered
  refine ⟨right.remembers wf, fun A watched => ?_, fun f part => ?_⟩
  · dsimp only [Monitor.step]
    by_cases own : A = run[e].lifeline
    · subst own
      rw [if_pos watched]
      refine Records.Track.own wf ⟨(right.remembers wf).number, fun f named => ?_, ?_⟩
      · simp [named, right.holds wf (f := f) (Guard.operand (Guard.mem_formulasAt.1 named))]
      · simp only [right.reads wf]
    · refine Records.Track.other ((coherent.known wf delivered).records A watched) own ?_
      split
      · rw [lookup_replace, if_neg own]
      · rfl
  · simp [Monitor.step, View.memory, part, Formula.isSeen, right.holds wf part, HoldsWith,
      past_some]

end

theorem play_coherent (guard : Guard) (e : run.Event) :
    ∃ monitor, (play (Monitor.step guard) run)[e.val]? = some monitor ∧
      monitor.Coherent guard (some e) :=
  play_right wf (right := Stamp.SumsUp guard) (Monitor.coherent_new wf).2
    (Monitor.Coherent.step wf) e

open Classical in
theorem verdict_eq (guard : Guard) (e : run.Event) :
    (verdicts guard run)[e.val]? = some (decide (Holds guard e)) :=
  verdict_of_right (right := Stamp.SumsUp guard) (play_coherent wf guard e)

theorem verdict_iff (guard : Guard) (e : run.Event) :
    ∃ verdict, (verdicts guard run)[e.val]? = some verdict ∧ (verdict = true ↔ Holds guard e) :=
  ⟨_, verdict_eq wf guard e, by simp⟩

end Hitherto.Guards
