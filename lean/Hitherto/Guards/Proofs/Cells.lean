import Hitherto.Guards.Proofs.Monitor

/-! What the cells of a coherent monitor read as, and how much they hold. -/

namespace Hitherto.Guards

open Run

variable {run : Run} {e : run.Event} {guard : Guard} {memory : Memory} {name : Nat} {keep : Keep}

theorem Memory.Remembers.current (remembers : memory.Remembers guard (some e))
    (found : guard.kept[name]? = some keep) :
    keep.Represents (memory.entries[name]?.getD [])
      (youngWrites guard.toFile (keptAt guard.toFile) keep (now e) e) :=
  have ⟨young, later⟩ := remembers.entries name keep found
  young ▸ later _ Rat.le_refl

theorem play_stepped {S : Type} [EmptyCollection S] (step : Step S) (run : Run) :
    ∀ monitor ∈ play step run, ∃ before line received, monitor = step before line received :=
  Array.foldl_induction
    (fun _ (network : Network S) => ∀ monitor ∈ network.log, ∃ a b c, monitor = step a b c)
    (by simp) fun _ _ earlier monitor is =>
      (Array.mem_push.1 is).elim (earlier monitor) (⟨_, _, _, ·⟩)

theorem View.length_runLines (view : View) (kept : List Keep) :
    (kept.foldl runLines view).entries.length = view.entries.length + kept.length := by
  induction kept generalizing view with
  | nil => rfl
  | cons keep kept ih => simp +arith [ih, runLines]

theorem View.windows_sublist (view : View) (parts : List Formula) :
    ((parts.filterMap fun part => (view.cell part).map (part, ·)).map (·.1)).Sublist
      (parts.filter Formula.isWindow) := by
  induction parts with
  | nil => exact .slnil
  | cons part parts ih => cases part <;> first | exact ih | exact ih.cons_cons _

theorem play_frugal (wf : run.WellFormed) (guard : Guard) (e : run.Event) :
    ∃ monitor, (play (Monitor.step guard) run)[e.val]? = some monitor ∧ monitor.Frugal guard e := by
  obtain ⟨monitor, logged, remembers, _⟩ := play_coherent wf guard e
  obtain ⟨_, _, _, stepped⟩ := play_stepped _ _ monitor (Array.mem_of_getElem? logged)
  refine ⟨monitor, logged, stepped ▸ View.windows_sublist .., ?_, fun name keep found => ?_⟩
  · exact stepped ▸ (View.length_runLines ..).trans (Nat.zero_add _)
  · have current := remembers.current found
    dsimp only
    split
    next => exact current.few
    next summed =>
      exact Nat.le_of_eq (current.rows ▸ Keep.length_rows (current.one_each summed)).symm

end Hitherto.Guards
