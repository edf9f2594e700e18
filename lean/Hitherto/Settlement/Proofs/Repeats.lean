import Hitherto.Settlement.Proofs.Prefixes

/-!
# No blind repeat

A write that is not idempotent is run only when it is in no doubt (S11, S18), and a write that is in
no doubt has no run that may have landed. A crash puts every started write in doubt (S29).
-/

namespace Hitherto.Settlement

variable {h before after : List Event} {w saved : World} {t t' d : Tx} {a : Audit} {e n : Nat}
  {shows : List Nat}

theorem Move.run_is_safe (m : Move w e t (some (.gave (.run e n shows))) t') (sound : Sound t d a) :
    n ≤ a.count ∧ (a.story n).attempt ≠ .undo ∧
      ((a.story n).writes → (a.story n).call.idempotent = false → (a.story n).loose = 0) := by
  have := sound.call n
  generalize same : some (Event.gave (.run e n shows)) = x at m
  cases m <;> cases same
  case start => clauses
  case rerun => clauses
  case release guard =>
    have : (t.calls.get n).state = .queued ∨ (t.calls.get n).call.idempotent ∨
        (t.calls.get n).doubt = false := by
      have := guard.2.2.2.2
      grind [Entry.releaseJob]
    clauses

theorem Reachable.no_blind_repeat (r : Reachable h w saved)
    (split : h = before ++ .gave (.run e n shows) :: after) (writes : (story h e n).writes)
    (once : (story h e n).call.idempotent = false) : (story before e n).loose = 0 := by
  obtain ⟨_, _, _, r, m⟩ := r.move_at split rfl
  obtain ⟨taken, _, safe⟩ := m.run_is_safe (r.sound e)
  rw [Story.writes] at writes
  rw [split, (story_call_append taken _).2] at writes once
  exact safe writes once

/-- Only a `run` adds to the runs that may land, and only an `undo` or a `run` is an attempt. -/
theorem story_snoc (h : List Event) (x : Event) (e n : Nat) :
    let y := story h e n
    let y' := story (h ++ [x]) e n
    (y.givenUp → y'.givenUp) ∧ (y'.abandoned → y.abandoned ∨ x = .took (.resolve e .abandon)) ∧
      ((∃ shows, x = .gave (.run e n shows)) ∧ y'.loose = y.loose + 1 ∧ y'.attempt = .run ∨
        y'.loose ≤ y.loose ∧
          (x = .gave (.undo e n) ∧ y'.attempt = .undo ∨
            x ≠ .gave (.undo e n) ∧ y'.attempt = y.attempt)) := by
  simp only [story, audit_snoc]
  split
  next subject =>
    unfold Audit.see
    split <;> (try simp only [Audit.amend, Story.hear, Event.subject] at subject ⊢) <;> grind
  next other => grind [Event.subject]

theorem story_shown (h : List Event) (e n : Nat) :
    let y := story h e n
    (y.attempt = .run ∨ 0 < y.loose → Ran h e n) ∧ (y.attempt = .undo → .gave (.undo e n) ∈ h) ∧
      (y.abandoned → .took (.resolve e .abandon) ∈ h) := by
  induction h using snoc_induction with
  | nil => simp [story, audit]
  | snoc h x ih =>
    have := story_snoc h x e n
    simp only [Ran, List.mem_append, List.mem_singleton] at *
    grind

theorem givenUp_append (givenUp : (story h e n).givenUp) (more : List Event) :
    (story (h ++ more) e n).givenUp := by
  induction more using snoc_induction with
  | nil => simpa
  | snoc more x ih => exact List.append_assoc .. ▸ (story_snoc _ x e n).1 ih

/-- No run follows an undo, and a write that is not idempotent has one run at most that may land. -/
theorem Reachable.one_loose (r : Reachable h w saved) (e n : Nat) :
    (.gave (.undo e n) ∈ h → (story h e n).attempt = .undo) ∧
      ((story h e n).writes → (story h e n).call.idempotent = false → (story h e n).loose ≤ 1) := by
  induction h using snoc_induction generalizing w saved with
  | nil => simp [story, audit]
  | snoc h x ih =>
    obtain ⟨_, _, r₀, _⟩ := r.earlier (List.prefix_append ..)
    replace ih := ih r₀
    have stable : 0 < (story h e n).loose ∨ n ≤ (audit h e).count →
        (story (h ++ [x]) e n).call = (story h e n).call := fun is =>
      (story_call_append (is.elim (fun loose => ((r₀.sound e).taken <|
        attempted_of_ran ((story_shown h e n).1 (.inr loose))).2) id) _).2
    obtain ⟨⟨_, rfl⟩, _⟩ | _ := (story_snoc h x e n).2.2
    · obtain ⟨_, _, _, r₁, m⟩ := r.move_at rfl rfl
      have := m.run_is_safe (r₁.sound e)
      grind [story]
    · grind

end Hitherto.Settlement
