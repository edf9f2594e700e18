import Hitherto.Guards.Proofs.Evaluation

/-! How records follow a run, whatever they hold. -/

namespace Hitherto.Guards

open Run

attribute [-simp] Fin.getElem_fin

variable {run : Run} {e : run.Event} {A : Lifeline} {guard : Guard} {S Terms : Type}
  {past more : run.Event → Prop} {describes : Record Terms → run.Event → Prop}

/-- The record of `A` describes its latest event in `past`, or both are absent. -/
def Records.Track (describes : Record Terms → run.Event → Prop) (records : Records Terms)
    (A : Lifeline) (past : run.Event → Prop) : Prop :=
  Option.Rel describes (records.lookup A) (latest fun d => run[d].lifeline = A ∧ past d)

theorem Records.Track.cases {records : Records Terms} (track : records.Track describes A past) :
    (records.lookup A = none ∧ latest (fun d => run[d].lifeline = A ∧ past d) = none) ∨
    ∃ record d, records.lookup A = some record ∧
      latest (fun d => run[d].lifeline = A ∧ past d) = some d ∧ describes record d := by
  revert track
  unfold Track
  cases records.lookup A <;> cases latest fun d => run[d].lifeline = A ∧ past d <;> simp

theorem past_some : Past (some e) = (· ≼ e) := by
  funext d; simp [Past]

theorem Monitor.remembers_new [EmptyCollection S] :
    (Monitor.new : Monitor S).Remembers guard (none : Option run.Event) :=
  ⟨rfl, fun _ => rfl, by simp [Monitor.new], rfl, fun _ _ _ _ => rfl, fun _ _ _ => rfl⟩

variable (wf : run.WellFormed)
include wf

theorem latest_on_union :
    latest (fun d => run[d].lifeline = A ∧ (past d ∨ more d)) =
      let held := latest fun d => run[d].lifeline = A ∧ past d
      let offered := latest fun d => run[d].lifeline = A ∧ more d
      if held.elim 0 Run.number < offered.elim 0 Run.number then offered else held := by
  cases offered : latest fun d => run[d].lifeline = A ∧ more d with
  | none =>
    rw [latest_on_eq_none wf] at offered
    exact latest_congr fun d => by grind
  | some new =>
    rw [latest_on_eq_some wf] at offered
    cases held : latest fun d => run[d].lifeline = A ∧ past d with
    | none =>
      rw [latest_on_eq_none wf] at held
      simp only [Option.elim, number_pos, if_true, latest_on_eq_some wf]
      grind
    | some old =>
      rw [latest_on_eq_some wf] at held
      simp only [Option.elim, number_lt_iff (held.1.trans offered.1.symm)]
      split <;> rw [latest_on_eq_some wf] <;> grind

theorem Records.track_empty : Records.Track describes [] A (Past (none : Option run.Event)) := by
  rw [Track, (latest_on_eq_none wf).2 (by simp [Past])]
  exact .none

theorem Records.Track.merge {held offered : Records Terms}
    (numbered : ∀ {record d}, describes record d → record.number = Run.number d)
    (first : held.Track describes A past) (second : offered.Track describes A more) :
    (held.merge offered).Track describes A fun d => past d ∨ more d := by
  have number {records : Records Terms} {past} (track : records.Track describes A past) :
      records.number A = (latest fun d => run[d].lifeline = A ∧ past d).elim 0 Run.number := by
    rcases track.cases with ⟨absent, none⟩ | ⟨_, _, present, found, right⟩
    · rw [Records.number, absent, none]; rfl
    · rw [Records.number, present, found]; exact numbered right
  simp only [Track, lookup_merge, latest_on_union wf, number first, number second]
  split <;> assumption

/-- If merging joins what two stamps know, then merging all gives the past short of `e`. -/
theorem Delivered.merge {right : S → (run.Event → Prop) → Prop} {merge : S → S → S} {held : S}
    {stamps : List S} (delivered : Delivered right stamps e) (own : right held (Past (previous e)))
    (joins : ∀ {a b past more}, right a past → right b more →
      right (merge a b) fun d => past d ∨ more d) :
    right (stamps.foldl merge held) (Before e) := by
  obtain ⟨senders, stampOf, rfl, members, each⟩ := delivered
  have before : Before e = fun d => Past (previous e) d ∨ ∃ s ∈ senders, d ≼ s := by
    funext d; simp only [before_unfold wf, members, Past]
  rw [before]
  clear before members
  generalize Past (previous e) = past at own
  induction senders generalizing held past with
  | nil => simpa using own
  | cons s rest ih =>
    simpa [past_some, or_assoc] using
      ih (fun d member => each d (.tail _ member)) _ (joins own (each s (.head _)))

theorem Records.Track.own {records : Records Terms} {record : Record Terms}
    (right : describes record e) :
    Records.Track describes (overwrite records [(run[e].lifeline, record)]) run[e].lifeline
      (Past (some e)) := by
  rw [Track, lookup_replace, if_pos rfl, past_some, ← latestOn, latestOn_self wf]
  exact .some right

omit wf in
theorem Records.Track.other {records after : Records Terms}
    (track : records.Track describes A (Before e)) (other : A ≠ run[e].lifeline)
    (kept : after.lookup A = records.lookup A) : after.Track describes A (Past (some e)) := by
  rwa [Track, kept, past_some, ← latestOn, latestOn_other other]

end Hitherto.Guards
