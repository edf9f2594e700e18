import Hitherto.Settlement.Proofs.Writes

/-!
# Looking back

Each prefix of a reachable history is reachable, so an invariant holds at every earlier moment too.
-/

namespace Hitherto.Settlement.Reachable

variable {h before after : List Event} {w saved : World} {e : Nat} {x : Event}

/-- The move that showed an event. -/
theorem move_at (r : Reachable h w saved) (split : h = before ++ x :: after)
    (subject : x.subject = some e) :
    ∃ w saved t, Reachable before w saved ∧ Move w e (w e) (some x) t := by
  obtain ⟨_, _, w, saved, t, ⟨rfl, rfl⟩, found⟩ :=
    r.moved (p := fun past y => past = before ∧ y = x) ⟨_, _, _, split, subject, rfl, rfl⟩
  exact ⟨w, saved, t, found⟩

/-- A transaction that may commit always might, from the time that it began. -/
theorem earlier (r : Reachable h w saved) (start : before <+: h) :
    ∃ w₀ saved₀, Reachable before w₀ saved₀ ∧
      ∀ e < nextEpoch before, (w e).hopeful → (w₀ e).hopeful := by
  induction r with
  | init => cases List.prefix_nil.1 start; exact ⟨_, _, .init, fun _ _ => id⟩
  | note r inert ih =>
    obtain rfl | start := List.prefix_concat_iff.1 start
    · exact ⟨_, _, r.note inert, fun _ _ => id⟩
    · exact ih start
  | @move h _ _ _ x _ r m ih =>
    have : before = h ++ x.toList ∨ before <+: h := by
      cases x
      · exact .inr (by simpa using start)
      · exact List.prefix_concat_iff.1 start
    obtain rfl | start := this
    · exact ⟨_, _, r.move m, fun _ _ => id⟩
    obtain ⟨_, _, r₀, hope⟩ := ih start
    refine ⟨_, _, r₀, fun e born still => hope e born ?_⟩
    unfold World.put at still
    split at still
    · subst_vars; exact m.hopeful still
    · exact still
  | enter r b ih =>
    obtain rfl | start := List.prefix_concat_iff.1 start
    · exact ⟨_, _, r.enter b, fun _ _ => id⟩
    obtain ⟨_, _, r₀, hope⟩ := ih start
    obtain ⟨more, rfl⟩ := start
    have : nextEpoch before ≤ nextEpoch (before ++ more) := by simp [nextEpoch]
    exact ⟨_, _, r₀, fun e born still =>
      hope e born (by rwa [World.enter, if_neg (by omega)] at still)⟩
  | save _ ih => exact ih start
  | crash r clean ih =>
    obtain ⟨_, _, r₀, hope⟩ := ih start
    refine ⟨_, _, r₀, fun e born still => hope e born ?_⟩
    have := (r.sound e).restored (clean e)
    grind

/-- What a later history says of a call that has been run, the machine knew already. -/
theorem knew {w₀ saved₀ n} (r₀ : Reachable before w₀ saved₀) (start : before <+: h)
    (ran : Ran before e n) (matters : (story h e n).writes ∨ (w₀ e).hopeful) :
    ((w₀ e).calls.get n).reached ∧ ((w₀ e).calls.get n).call = (story h e n).call ∧
      (story before e n).call = (story h e n).call ∧ (w₀ e).phase ≠ .absent := by
  obtain ⟨more, rfl⟩ := start
  have ran := attempted_of_ran ran
  have stable := (story_call_append ((r₀.sound e).taken ran).2 more).2
  rw [Story.writes, stable] at matters
  obtain ⟨reached, call, there, _⟩ := (r₀.sound e).remembers ran matters
  exact ⟨reached, call.trans stable.symm, stable.symm, there⟩

theorem born_of_ran {n} (r : Reachable h w saved) (ran : Ran h e n) : e < nextEpoch h :=
  Nat.lt_of_not_le fun late => by
    have := (r.unborn late).2
    have := (r.sound e).taken (attempted_of_ran ran)
    omega

theorem write_waits {e₁ n₁ e₂ n₂ shows} (r : Reachable h w saved)
    (split : h = before ++ .gave (.run e₂ n₂ shows) :: after) (writes : (story h e₂ n₂).writes)
    (earlier : e₁ < e₂) (ran : Ran h e₁ n₁) (conflicting : Conflicting h e₁ n₁ e₂ n₂)
    (matters : (story h e₁ n₁).writes ∨ (w e₁).committed) : Settled before e₁ := by
  rw [List.append_cons] at split
  have ran₂ : Ran (before ++ [.gave (.run e₂ n₂ shows)]) e₂ n₂ := ⟨shows, by simp⟩
  have ran₁ : Ran (before ++ [.gave (.run e₂ n₂ shows)]) e₁ n₁ := ran.imp fun _ mem =>
    (List.mem_append.1 (split ▸ mem)).resolve_right fun late => by
      obtain ⟨_, _, rfl⟩ := List.append_of_mem late
      exact r.no_run_after_later_write (split.trans (List.append_assoc ..).symm) earlier writes
        conflicting (ran₂.imp fun _ => List.mem_append_left _)
  obtain ⟨w₀, _, r₀, hope⟩ := r.earlier ⟨_, split.symm⟩
  obtain ⟨reached₁, call₁, _, there⟩ := r₀.knew ⟨_, split.symm⟩ ran₁
    (matters.imp id fun committed => hope _ (r₀.born_of_ran ran₁) (.inr (.inr (.inr committed))))
  obtain ⟨reached₂, call₂, _⟩ := r₀.knew ⟨_, split.symm⟩ ran₂ (.inl writes)
  have : ¬(w₀ e₁).unsettled := fun unsettled => r₀.write_excludes earlier unsettled reached₁.1
    ⟨reached₂, call₂ ▸ writes⟩ (call₁ ▸ call₂ ▸ conflicting)
  simpa [Settled] using (r₀.settled_iff (e := e₁)).2 (by grind)

end Hitherto.Settlement.Reachable
