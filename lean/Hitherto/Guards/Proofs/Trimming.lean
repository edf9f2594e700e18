import Hitherto.Guards.Coherence
import Hitherto.Guards.Proofs.Lookup

/-! Stamps do not grow with the run. -/

namespace Hitherto.Guards

variable {guard : Guard}

/-- Each key is there once, and each entry is `fit`. -/
def Tidy {Key Entry : Type} (fit : Key → Entry → Prop) (table : List (Key × Entry)) : Prop :=
  (table.map (·.1)).Nodup ∧ ∀ key entry, (key, entry) ∈ table → fit key entry

theorem Tidy.filter {Key Entry : Type} {fit : Key → Entry → Prop} {table : List (Key × Entry)}
    (tidy : Tidy fit table) (keep : Key × Entry → Bool) : Tidy fit (table.filter keep) :=
  ⟨tidy.1.sublist (List.filter_sublist.map _), fun _ _ is => tidy.2 _ _ (List.mem_filter.1 is).1⟩

theorem Tidy.overwrite {Key Entry : Type} [BEq Key] [LawfulBEq Key] {fit : Key → Entry → Prop}
    {old new : List (Key × Entry)} (first : Tidy fit old) (second : Tidy fit new) :
    Tidy fit (overwrite old new) := by
  have kept := first.filter fun (key, _) => (new.lookup key).isNone
  refine ⟨?_, fun _ _ is => (List.mem_append.1 is).elim (second.2 _ _) (kept.2 _ _)⟩
  rw [Guards.overwrite, List.map_append, List.nodup_append]
  refine ⟨second.1, kept.1, ?_⟩
  simp
  grind

theorem Monitor.step_trimmed {monitor : Monitor Stamp} {stamps : List Stamp} (line : Line)
    (held : monitor.stamp.Trimmed guard) (offered : ∀ stamp ∈ stamps, stamp.Trimmed guard) :
    (monitor.step guard line stamps).stamp.Trimmed guard := by
  let fit A (record : Record (List (Reading × Datum))) :=
    guard.watches A ∧ record.truths.Sublist (guard.formulasAt A) ∧
      record.terms.map (·.1) = guard.readingsAt A
  have merged : Tidy fit (stamps.foldl Stamp.merge monitor.stamp).records :=
    List.foldlRecOn (motive := fun stamp : Stamp => Tidy fit stamp.records) _ _ ⟨held.1, held.2⟩
      fun _ tidy stamp is =>
        tidy.overwrite (Tidy.filter ⟨(offered stamp is).1, (offered stamp is).2⟩ _)
  have after : Tidy fit (monitor.step guard line stamps).stamp.records := by
    dsimp only [Monitor.step]
    split
    next watched => exact merged.overwrite (by simp [Tidy, fit, watched, Function.comp_def])
    next => exact merged
  exact ⟨after.1, after.2, List.filter_sublist.filter _⟩

theorem play_trimmed (guard : Guard) (run : Run) :
    ∀ monitor ∈ play (Monitor.step guard) run, monitor.stamp.Trimmed guard := by
  let All (network : Network Stamp) :=
    (∀ monitor ∈ network.log, monitor.stamp.Trimmed guard) ∧
    (∀ A, ((network.monitors.lookup A).getD .new).stamp.Trimmed guard) ∧
    ∀ message ∈ network.messages, message.2.Trimmed guard
  refine (Array.foldl_induction (fun _ => All) ?_ fun e network ⟨log, monitors, messages⟩ => ?_).1
  · exact ⟨by simp, fun _ => ⟨.nil, nofun, List.nil_sublist _⟩, nofun⟩
  have after := Monitor.step_trimmed run[e] (monitors run[e].lifeline)
    (stamps := run[e].receives.filterMap (network.messages.lookup ·)) fun stamp is =>
      have ⟨_, _, found⟩ := List.mem_filterMap.1 is
      messages _ (mem_of_lookup found)
  dsimp only [Network.advance]
  generalize Monitor.step _ _ _ _ = monitor at after
  refine ⟨by grind, fun A => ?_, by grind⟩
  rw [lookup_replace]
  split
  · exact after
  · exact monitors A

end Hitherto.Guards
