import Hitherto.Enforcement.Proofs.Judged

/-! From the invariant to the statements, which speak only of commands and outputs. -/

namespace Hitherto.Enforcement

variable {State Event : Type} {monitor : Monitor State Event} {run : Run State Event}
  {history : History Event}

theorem Sound.play (h : Sound monitor run history) (commands : List (Command Event)) :
    ∃ last, Sound monitor last (history ++ run.play {} monitor commands) ∧
      ∀ epoch state, run.Final monitor epoch state → last.Final monitor epoch state := by
  induction commands generalizing run history with
  | nil => exact ⟨run, by simpa [Run.play] using h, fun _ _ => id⟩
  | cons command later ih =>
    obtain ⟨last, sound, stays⟩ := ih (h.step command)
    exact ⟨last, by simpa [Run.play] using sound, fun _ _ final => stays _ _ (final.step command)⟩

/-- The machine as it was in the midst of a history. -/
theorem Sound.within (h : Sound monitor run history) {commands : List (Command Event)}
    {before after : History Event} (split : run.play {} monitor commands = before ++ after) :
    ∃ middle later, Sound monitor middle (history ++ before) ∧
      middle.play {} monitor later = after := by
  induction before generalizing run history commands with
  | nil => exact ⟨run, commands, by simpa using h, split⟩
  | cons first rest ih =>
    cases commands with
    | nil => cases split
    | cons command later =>
      obtain ⟨rfl, played⟩ := List.cons.inj split
      rw [List.append_cons]
      exact ih (h.step command) played

theorem standingWritesHold : StandingWritesHold {} := by
  intro _ _ monitor commands epoch ending before after number kind call history ended none
    split write
  obtain ⟨last, (sound : Sound monitor last history), -⟩ :=
    Sound.new.play (monitor := monitor) commands
  have commits : ending.commits := by
    have mem : Note.called number kind call ∈ standing (history.notes epoch) ending := by
      simp [split]
    have stands := (List.mem_filter.1 mem).2
    cases kind <;> simp_all [Note.stands]
  have keeps := sound.keeps epoch
  have judged := sound.judged epoch
  unfold Transaction.Keeps at keeps
  split at keeps <;> simp only [History.ending, keeps, List.head?, reduceCtorEq] at ended
  cases ended
  simp only [Transaction.Judged, *] at judged
  obtain ⟨_, final, passes⟩ := judged trivial trivial
  rw [Monitor.allows, Monitor.after_append, ← sound.rows, ← final.folds]
  exact (Monitor.passes_cons.1 (Monitor.passes_append.1 passes).2).1 (decide_eq_true write)

theorem verdictsAreExact : VerdictsAreExact {} := by
  intro _ _ monitor commands epoch before after kind call output history split turn answered
  obtain ⟨run, later, (sound : Sound monitor run before), played⟩ := Sound.new.within split
  obtain ⟨last, whole, stays⟩ := sound.play later
  rw [played, ← split] at whole
  obtain rfl : (run.obey {} monitor epoch (.call kind call)).2 = output := by
    cases later with
    | nil => cases played
    | cons _ _ =>
      obtain ⟨rfl, same⟩ := Prod.mk.inj (List.cons.inj played).1
      exact same
  have opened : (run.transaction epoch).phase = .opened := by
    cases phase : (run.transaction epoch).phase <;> simp [Run.obey, phase] at answered ⊢
  have alone := (sound.alone epoch turn).2
  have keeps := sound.keeps epoch
  have judged := sound.judged epoch
  simp only [Transaction.Keeps, Transaction.Judged, opened] at keeps judged
  obtain ⟨final, _, _, tidy⟩ := judged
  rw [show (run.transaction epoch).first = epoch by omega] at final
  rw [Monitor.allows, Monitor.after_append, ← whole.rows, ← (stays _ _ final).folds, ← keeps.2.2.1,
    ← tidy.live]
  simp only [Run.obey, opened, Run.allows, alone, if_true]
  split <;> simp [*]

end Hitherto.Enforcement
