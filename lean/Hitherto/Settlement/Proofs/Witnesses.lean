import Hitherto.Settlement.Proofs.Repeats
import Hitherto.Settlement.Store

/-!
# Meeting hypotheses by computation

The examples and counterexamples have the kernel run a machine. These lemmas turn the hypotheses
that range over all lists or all numbers into finite checks.
-/

namespace Hitherto.Settlement

variable {h : List Event} {e n : Nat}

/-- A history, cut at the first time that an event occurs. -/
abbrev CutAt (h : List Event) (x : Event) : Prop :=
  h = h.takeWhile (· ≠ x) ++ x :: (h.dropWhile (· ≠ x)).tail

/-- A history, cut at the last time that an event occurs. -/
abbrev CutAtLast (h : List Event) (x : Event) : Prop :=
  h = (h.reverse.dropWhile (· ≠ x)).tail.reverse ++ x :: (h.reverse.takeWhile (· ≠ x)).reverse

theorem Keyed.found {key} (found : ∃ i < h.length, nextEpoch (h.take i) = e ∧
    h = h.take i ++ .took (.begin [] [] (some key) false) :: h.drop (i + 1)) : Keyed h e key :=
  have ⟨_, _, epoch, split⟩ := found
  ⟨_, _, _, _, _, split, epoch⟩

def settles (h : List Event) (e : Nat) : Bool :=
  h.any fun | .gave (.settle other _) => other = e | _ => false

theorem settles_iff : settles h e ↔ Settled h e := by
  refine List.any_eq_true.trans ⟨fun ⟨x, mem, is⟩ => ?_, fun ⟨_, mem⟩ => ⟨_, mem, by simp⟩⟩
  split at is
  · exact ⟨_, of_decide_eq_true is ▸ mem⟩
  · cases is

theorem settled_of_ran (all : (h.filterMap (·.subject)).eraseDups.all (settles h))
    (ran : Ran h e n) : Settled h e :=
  have ⟨_, mem⟩ := ran
  settles_iff.1 <| List.all_eq_true.1 all e <|
    List.mem_eraseDups.2 (List.mem_filterMap.2 ⟨_, mem, rfl⟩)

/-- Commands, and between them what reaches the store. -/
abbrev Script := List (Command ⊕ Moment)

instance : Coe Command (Command ⊕ Moment) := ⟨.inl⟩

instance : Coe Moment (Command ⊕ Moment) := ⟨.inr⟩

def Script.commands (script : Script) : List Command := script.filterMap (·.getLeft?)

def Script.take (script : Script) (count : Nat) : Script := List.take count script

def Script.timeline (script : Script) (step : State → Command → State × List Action) :
    List Moment :=
  Prod.snd <| script.foldl (init := (({} : State), [])) fun
    | (s, past), .inl c => ((step s c).1, past ++ (events c (step s c).2).map .event)
    | (s, past), .inr moment => (s, past ++ [moment])

def Moment.ref : Moment → Option Ref
  | .lands r | .undoLands r => some r
  | .event (.gave (.run e n _)) | .event (.gave (.undo e n)) => some (e, n)
  | _ => none

def Event.abandons : Event → Bool
  | .took (.resolve _ .abandon) => true
  | _ => false

theorem mem_eventsIn {x past} (mem : x ∈ eventsIn past) : .event x ∈ past := by
  obtain ⟨moment, mem, is⟩ := List.mem_filterMap.1 mem
  cases moment <;> cases is
  exact mem

/-- Nothing has been said of a call that the timeline does not mention. -/
theorem Faithful.checked {timeline} (check : eventsIn timeline = h ∧ ¬h.any (·.abandons) ∧
    ∀ r ∈ (timeline.filterMap (·.ref)).eraseDups, ∀ count < timeline.length + 1,
      decide (TrueSoFar (timeline.take count) r)) : Faithful timeline h := by
  refine ⟨check.1, fun past part r => ?_, fun e mem => check.2.1 (List.any_eq_true.2 ⟨_, mem, rfl⟩)⟩
  by_cases mentioned : r ∈ timeline.filterMap (·.ref)
  · rw [List.prefix_iff_eq_take.1 part]
    exact of_decide_eq_true <|
      check.2.2 r (List.mem_eraseDups.2 mentioned) _ (Nat.lt_succ_of_le part.length_le)
  have none {moment : Moment} (is : moment.ref = some r) : moment ∉ past := fun mem =>
    mentioned (List.mem_filterMap.2 ⟨_, part.subset mem, is⟩)
  have ⟨ran, undid, _⟩ := story_shown (eventsIn past) r.1 r.2
  have count := List.count_eq_zero.2 (none (moment := .lands r) rfl)
  refine ⟨by omega, by omega, fun _ done => ?_, fun undone => ?_, (absurd · (none rfl))⟩
  · exact (ran (.inl done.1)).elim fun _ mem => absurd (mem_eventsIn mem) (none rfl)
  · exact absurd (mem_eventsIn (undid undone.2.1)) (none rfl)

end Hitherto.Settlement
