import Hitherto.Settlement.Proofs.Steps

/-!
# A commit follows its gates' approval

A gated transaction leaves `sealed` towards its decision only by `approve`, which is in place only
after `ask` (S15). A crash leaves nobody between the seal and the decision.
-/

namespace Hitherto.Settlement

variable {s : State} {h before after : List Event} {w saved : World} {t t' : Tx} {e : Nat}

/-- What holds of a transaction that was sealed with gates. -/
def Gated (h : List Event) (e : Nat) (t : Tx) : Prop :=
  t.phase ≠ .starting ∧ t.phase ≠ .open ∧
    (t.phase = .sealed → t.gated ∧ (t.asked → [.took (.seal e true), .gave (.ask e)].Sublist h)) ∧
    (t.phase = .waiting ∨ t.committed → Approved h e)

theorem Gated.append (g : Gated h e t) (more : List Event) : Gated (h ++ more) e t :=
  ⟨g.1, g.2.1, fun is => (g.2.2.1 is).imp_right (List.sublist_append_of_sublist_left ∘ ·),
    (List.sublist_append_of_sublist_left ∘ g.2.2.2)⟩

theorem Move.gated {x} (m : Move w e t x t') (sealed : .took (.seal e true) ∈ h) (g : Gated h e t) :
    Gated (h ++ x.toList) e t' := by
  have old := g.append x.toList
  cases m
  case ask =>
    exact ⟨old.1, old.2.1,
      fun is => ⟨(old.2.2.1 is).1, fun _ => (List.singleton_sublist.2 sealed).append (.refl _)⟩,
      old.2.2.2⟩
  case approve guard =>
    exact ⟨nofun, nofun, nofun, fun _ => ((g.2.2.1 guard.1).2 guard.2).append (.refl _)⟩
  all_goals first
    | exact old
    | (clear g sealed; simp only [Gated, Tx.decline, Tx.fail, Tx.abort, Tx.rely, Tx.set] at old ⊢
       generalize Approved _ _ = p, List.Sublist _ _ = q at old ⊢
       grind)

theorem Reachable.gated (r : Reachable h w saved) (sealed : .took (.seal e true) ∈ h) :
    e < nextEpoch h ∧ Gated h e (w e) := by
  induction r with
  | init => cases sealed
  | note _ inert ih =>
    obtain old | now := List.mem_append.1 sealed
    · exact ⟨by simpa [inert.2] using (ih old).1, (ih old).2.append _⟩
    · cases List.mem_singleton.1 now; cases inert.1
  | @move _ w _ mover x _ r m ih =>
    rw [m.nextEpoch, World.put]
    obtain old | now := List.mem_append.1 sealed
    · refine ⟨(ih old).1, ?_⟩
      split
      · subst_vars; exact m.gated old (ih old).2
      · exact (ih old).2.append _
    cases Option.mem_toList.1 now
    cases m
    have := (r.sound e).tx
    have fresh : (w e).asked = false ∧ (w e).committed = false := by clear ih; clauses
    exact ⟨Nat.lt_of_not_le fun late => by grind [r.unborn late], by simp [Gated, fresh]⟩
  | enter _ b ih =>
    obtain ⟨born, g⟩ := ih (by cases b <;> simpa using sealed)
    rw [World.enter, if_neg (by omega), nextEpoch_snoc]
    exact ⟨by omega, g.append _⟩
  | save _ ih => exact ih sealed
  | crash r clean ih =>
    have := (r.sound e).restored (clean e)
    obtain ⟨born, _, _, _, approved⟩ := ih sealed
    exact ⟨born, by grind, by grind, by grind, fun _ => approved (by grind)⟩

/-- A step's events are at most its command, which was then in place, and some actions. -/
theorem events_step (s : State) (c : Command) : ∃ lead, ∃ actions : List Action,
    events c (step s c).2 = lead ++ actions.map .gave ∧
      (lead = [] ∨ lead = [.took c] ∧ s.inPlace c) := by
  refine ⟨_, _, rfl, ?_⟩
  by_cases inPlace : s.inPlace c
  · split <;> simp [inPlace]
  · simp [step, inPlace, Action.turnsAway]

theorem Approved.before_actions {actions : List Action}
    (approved : Approved (h ++ actions.map .gave) e) : Approved h e := by
  obtain ⟨first, rest, split, early, late⟩ := List.sublist_append_iff.1 approved
  obtain rfl | ⟨rest, last, rfl⟩ := rest.eq_nil_or_concat
  · rw [List.append_nil] at split; subst split; exact early
  · have : last = .took (.approve e) := by simpa using (congrArg List.getLast? split).symm
    simpa [this] using late.subset (a := last) (by simp)

theorem Proofs.commit_follows_approval {commands} (split : history commands = before ++ after)
    (gated : .took (.seal e true) ∈ history commands) (decided : Decided before e) :
    Approved before e := by
  have mono {h more} (decided : Decided h e) : Decided (h ++ more) e :=
    decided.imp fun _ => Or.imp (List.mem_append_left _) (List.mem_append_left _)
  induction commands using snoc_induction generalizing after with
  | nil => cases gated
  | snoc commands c ih =>
    have approved := ((atRest _).reachable.gated gated).2.2.2.2
      (.inr ((decided_iff ..).1 (split ▸ mono decided)))
    obtain ⟨lead, actions, parts, led⟩ := events_step (stateAfter commands) c
    have whole : history (commands ++ [c]) = history commands ++ (lead ++ actions.map .gave) := by
      rw [← parts, history, play_snoc]
    rw [whole] at split gated approved
    rw [← List.append_assoc] at approved
    by_cases old : before <+: history commands
    · obtain ⟨more, old⟩ := old
      refine ih old.symm ?_
      obtain rfl | ⟨rfl, inPlace⟩ := led
      · simpa using gated
      obtain gated | rfl : _ ∈ history commands ∨ Command.seal e true = c := by simpa using gated
      · exact gated
      have := ((atRest commands).reachable.sound e).phases.1
        ((decided_iff ..).1 (old ▸ mono decided))
      grind [State.inPlace]
    · have : history commands ++ lead <+: before := by
        refine List.prefix_of_prefix_length_le ⟨actions.map .gave, List.append_assoc ..⟩
          ⟨after, split.symm⟩ (Nat.le_of_not_lt fun short => old ?_)
        refine List.prefix_of_prefix_length_le ⟨after, split.symm⟩ ⟨_, rfl⟩ ?_
        obtain rfl | ⟨rfl, _⟩ := led <;> simp at short <;> omega
      exact approved.before_actions.trans this.sublist

end Hitherto.Settlement
