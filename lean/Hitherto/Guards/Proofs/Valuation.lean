import Hitherto.Guards.Proofs.Likeness

/-! Kept values are well defined, by recursion on events and then on the order of the file. -/

namespace Hitherto.Guards.Run

variable {run other : Run} {file : File} {image : run.Event → other.Event} {e : run.Event}

theorem samePast_id (e : run.Event) : SamePast id e :=
  ⟨fun _ _ => ⟨rfl, rfl, rfl, rfl⟩, fun _ _ _ _ => .rfl, fun d causal => ⟨d, causal, rfl⟩⟩

noncomputable def solution (file : File) (name : Nat) (e : run.Event) : Datum :=
  written file (fun m d => if d < e ∨ d = e ∧ m < name then solution file m d else .undefined)
    name e
termination_by (e.val, name)
decreasing_by grind

variable (wf : run.WellFormed)
include wf

theorem keptAt_faithful (ordered : file.Ordered) : Faithful file (keptAt file : Valuation run) := by
  refine Classical.epsilon_spec ⟨solution file, fun name e => ?_⟩
  rw [solution]
  refine (samePast_id e).written_eq wf wf ordered fun m d causal settled => if_pos ?_
  have := causal.le wf
  grind

theorem SamePast.faithful_eq (wf' : other.WellFormed) (ordered : file.Ordered)
    {kept : Valuation run} {kept' : Valuation other} (faithful : Faithful file kept)
    (faithful' : Faithful file kept') {e : run.Event} (same : SamePast image e) (name : Nat) :
    kept' name (image e) = kept name e := by
  rw [faithful, faithful']
  exact same.written_eq wf wf' ordered fun m d causal settled =>
    faithful_eq wf' ordered faithful faithful' (same.earlier causal) m
termination_by (e.val, name)
decreasing_by have := causal.le wf; grind

theorem faithful_iff (ordered : file.Ordered) (kept : Valuation run) :
    Faithful file kept ↔ kept = keptAt file :=
  ⟨fun faithful => funext fun name => funext fun e =>
    (samePast_id e).faithful_eq wf wf ordered (keptAt_faithful wf ordered) faithful name,
    (· ▸ keptAt_faithful wf ordered)⟩

theorem SamePast.holds_iff (wf' : other.WellFormed) (same : SamePast image e) (guard : Guard) :
    Holds guard (image e) ↔ Holds guard e := by
  obtain ⟨name, above⟩ : ∃ name, ∀ t ∈ guard.formula.terms, t.reading.isAbove name := by
    induction guard.formula.terms with
    | nil => exact ⟨0, nofun⟩
    | cons t rest ih =>
      obtain ⟨name, above⟩ := ih
      refine ⟨name + (match t.reading with | .kept m => m + 1 | _ => 0), fun u is => ?_⟩
      have := above u
      cases _ : u.reading <;> grind [Reading.isAbove]
  refine same.holdsWith_iff wf wf' (fun m d causal _ => ?_) above
  exact (same.earlier causal).faithful_eq wf wf' guard.ordered (keptAt_faithful wf guard.ordered)
    (keptAt_faithful wf' guard.ordered) m

end Hitherto.Guards.Run
