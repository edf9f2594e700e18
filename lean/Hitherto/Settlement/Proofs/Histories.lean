import Hitherto.Settlement.Proofs.Moves

/-!
# Facts about any history

Nothing here depends on the machine.
-/

namespace Hitherto.Settlement

theorem snoc_induction {α : Type} {p : List α → Prop} (nil : p [])
    (snoc : ∀ l x, p l → p (l ++ [x])) (l : List α) : p l := by
  rw [← l.reverse_reverse]
  induction l.reverse <;> simp_all

/-- Some event, with all that came before it, passes a test. -/
def Occurs (h : List Event) (p : List Event → Event → Prop) : Prop :=
  ∃ before x after, h = before ++ x :: after ∧ p before x

variable {h more : List Event} {x : Event} {e n : Nat}

@[simp] theorem occurs_nil {p} : ¬Occurs [] p := by simp [Occurs]

theorem occurs_snoc {p} : Occurs (h ++ [x]) p ↔ Occurs h p ∨ p h x := by
  constructor
  · rintro ⟨before, y, after, split, holds⟩
    rcases after.eq_nil_or_concat with rfl | ⟨after, z, rfl⟩
    · obtain ⟨rfl, rfl⟩ := List.append_singleton_inj.1 split
      exact .inr holds
    · rw [List.concat_eq_append, ← List.cons_append, ← List.append_assoc] at split
      exact .inl ⟨before, y, after, (List.append_singleton_inj.1 split).1, holds⟩
  · rintro (⟨before, y, after, rfl, holds⟩ | holds)
    · exact ⟨before, y, after ++ [x], by simp, holds⟩
    · exact ⟨h, x, [], rfl, holds⟩

theorem Audit.see_keeps (a : Audit) (x : Event) (n : Nat) : a.count ≤ (a.see x).count ∧
    (n ≤ a.count → ((a.see x).story n).call = (a.story n).call) ∧
    ((a.story n).attempt ≠ .never → ((a.see x).story n).attempt ≠ .never) := by
  unfold see
  split <;> (try simp only [amend, Story.hear]) <;> grind

/-- Once a call has its number, the rest of the history does not change which call it is. -/
theorem story_call_append (taken : n ≤ (audit h e).count) (more : List Event) :
    n ≤ (audit (h ++ more) e).count ∧ (story (h ++ more) e n).call = (story h e n).call := by
  induction more using snoc_induction with
  | nil => simpa
  | snoc more x ih =>
    have := (audit (h ++ more) e).see_keeps x n
    rw [← List.append_assoc]
    grind [story, audit_snoc]

theorem attempted_of_ran (ran : Ran h e n) : (story h e n).attempt ≠ .never := by
  obtain ⟨shows, ran⟩ := ran
  induction h using snoc_induction with
  | nil => simp at ran
  | snoc h x ih =>
    rcases List.mem_append.1 ran with earlier | now
    · have := (audit h e).see_keeps x n
      grind [story, audit_snoc]
    · cases List.mem_singleton.1 now
      simp [story, audit_snoc, Event.subject, Audit.see, Audit.amend]

theorem audit_inert (inert : x.subject = none) : audit (h ++ [x]) = audit h := by
  funext e
  simp [audit_snoc, inert]

end Hitherto.Settlement
