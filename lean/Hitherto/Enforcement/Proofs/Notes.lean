import Hitherto.Enforcement.Statements

/-! One transaction's notes: a rollback takes nothing from before a write that stays, and an abort
leaves only what was recorded. -/

namespace Hitherto.Enforcement

variable {State Event : Type} {monitor : Monitor State Event} {state : State}
  {notes more : List (Note Event)} {note : Note Event}

def Note.isWrite : Note Event → Bool
  | .called _ kind _ => kind ≠ .read
  | _ => false

theorem Monitor.after_append :
    monitor.after state (notes ++ more) = monitor.after (monitor.after state notes) more := by
  simp [after]

theorem Monitor.passes_cons : monitor.passes state (note :: more) ↔
    (note.isWrite → monitor.holds (monitor.after state [note])) ∧
      monitor.passes (monitor.after state [note]) more := by
  cases note <;> simp [passes, Note.isWrite, Decidable.or_iff_not_imp_left]

theorem Monitor.passes_append : monitor.passes state (notes ++ more) ↔
    monitor.passes state notes ∧ monitor.passes (monitor.after state notes) more := by
  induction notes generalizing state with
  | nil => exact ⟨fun h => ⟨rfl, h⟩, (·.2)⟩
  | cons first later ih =>
    rw [List.cons_append, passes_cons, passes_cons, ih, ← after_append, and_assoc]; rfl

theorem Monitor.passes_of_no_writes (h : ∀ note ∈ notes, ¬ note.isWrite) :
    monitor.passes state notes := by
  induction notes generalizing state with
  | nil => rfl
  | cons first later ih => exact passes_cons.2 ⟨by grind, ih (by grind)⟩

/-- Nothing rests on a write that comes after it. -/
def InOrder (notes : List (Note Event)) : Prop :=
  notes.Pairwise fun earlier later => later.isWrite → earlier.restsOn < later.restsOn

theorem Monitor.passes_rollback (ordered : InOrder notes) (h : monitor.passes state notes)
    (first : Nat) :
    monitor.passes state (notes.filter fun note => note.restsOn = 0 ∨ note.restsOn < first) := by
  induction notes generalizing state with
  | nil => rfl
  | cons note later ih =>
    obtain ⟨before, ordered⟩ := List.pairwise_cons.1 ordered
    rw [List.filter_cons]
    split
    · exact passes_cons.2 ⟨(passes_cons.1 h).1, ih ordered (passes_cons.1 h).2⟩
    · exact passes_of_no_writes (by grind)

theorem standing_of_commit {ending : Ending} (commits : ending.commits)
    (none : ending.abandoned = []) :
    standing notes ending = notes.filter fun note =>
      note.event.isSome && !undone notes note.restsOn := by
  refine List.filter_congr fun note _ => ?_
  have zero : undone notes 0 = false := rfl
  rcases note with _ | ⟨_, _ | _ | _, _⟩ | _ | _ | _ <;>
    simp [Note.stands, Note.event, Note.restsOn, commits, none, zero]

theorem tentative_eq :
    tentative notes = notes.filter fun note => note.event.isSome && !undone notes note.restsOn :=
  standing_of_commit rfl rfl

theorem tentative_event (h : note.event.isSome) : tentative (notes ++ [note]) =
    tentative notes ++ if undone notes note.restsOn then [] else [note] := by
  have same (number) : undone (notes ++ [note]) number = undone notes number := by
    cases note <;> simp_all [undone, Note.event]
  simp only [tentative_eq, same, List.filter_append, List.filter_cons, h, List.filter_nil]
  cases undone notes note.restsOn <;> rfl

theorem tentative_rollback {first last : Nat} (bound : ∀ note ∈ notes, note.restsOn ≤ last) :
    tentative (notes ++ [.rolledBack first last]) =
      (tentative notes).filter fun note => note.restsOn = 0 ∨ note.restsOn < first := by
  have more (number) : undone (notes ++ [.rolledBack first last]) number =
      (undone notes number || number != 0 && (first ≤ number && number ≤ last)) := by
    simp [undone, Bool.and_or_distrib_left]
  simp only [tentative_eq, more, List.filter_append, List.filter_filter]
  refine (List.append_nil _).trans (List.filter_congr fun note mem => ?_)
  have := bound note mem
  grind

theorem Monitor.passes_event (h : monitor.passes state (tentative notes))
    (event : note.event.isSome)
    (allowed : note.isWrite →
      monitor.holds (monitor.after (monitor.after state (tentative notes)) [note])) :
    monitor.passes state (tentative (notes ++ [note])) := by
  rw [tentative_event event]
  refine passes_append.2 ⟨h, ?_⟩
  split
  · rfl
  · exact passes_cons.2 ⟨allowed, rfl⟩

theorem standing_of_abort {ending : Ending} (aborts : ending.commits = false) :
    standing notes ending = standing (notes.filter Note.isRecorded) ending := by
  have same (read) : hasAnswer (notes.filter Note.isRecorded) read = hasAnswer notes read := by
    simp only [hasAnswer, List.any_filter]
    congr 1; funext note; cases note <;> simp [Note.isRecorded]
  simp only [standing, List.filter_filter]
  refine List.filter_congr fun note _ => ?_
  rcases note with _ | ⟨_, _ | _ | _, _⟩ | _ | _ | _ <;>
    simp [Note.stands, Note.isRecorded, aborts, same]

end Hitherto.Enforcement
