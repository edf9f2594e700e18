import Hitherto.Guards.FullMonitor
import Hitherto.Guards.Proofs.Monitor

/-! The monitor with full stamps gives the right verdicts too, and so the same ones. -/

namespace Hitherto.Guards

open Run

attribute [-simp] Fin.getElem_fin

variable {run : Run} {e : run.Event} {guard : Guard} {monitor : Monitor FullStamp}
  {stamps : List FullStamp}

structure Record.DescribesAll (guard : Guard) (record : Record Locals) (d : run.Event) :
    Prop where
  number : record.number = Run.number d
  truths : ∀ f ∈ guard.parts, f ∈ record.truths ↔ HoldsIn guard f d
  terms : ∀ reading, record.terms.read guard.toFile reading = readAt guard d reading

def FullStamp.SumsUp (guard : Guard) (stamp : FullStamp) (past : run.Event → Prop) : Prop :=
  ∀ A, Records.Track (Record.DescribesAll guard) stamp A past

theorem FullStamp.SumsUp.truth {stamp : FullStamp} {past : run.Event → Prop} {f : Formula}
    (sums : stamp.SumsUp guard past) (part : f ∈ guard.parts) (A : Lifeline) :
    Records.truth stamp A f ↔
      ∃ d, latest (fun d => run[d].lifeline = A ∧ past d) = some d ∧ HoldsIn guard f d := by
  rcases (sums A).cases with ⟨absent, none⟩ | ⟨record, d, present, found, right⟩
  · simp [Records.truth, absent, none]
  · simp [Records.truth, present, found, right.truths f part]

variable (wf : run.WellFormed)
include wf

/-- Why `seen` needs no bit: what was seen is still seen at the latest event of its lifeline. -/
theorem FullStamp.SumsUp.seen {stamp : FullStamp} {f : Formula}
    (sums : stamp.SumsUp guard (Before e)) (part : .seen f ∈ guard.parts) :
    (stamp.any fun (A, _) => Records.truth stamp A (.seen f)) ↔
      ∃ d, Before e d ∧ HoldsIn guard f d := by
  rw [List.any_eq_true]
  constructor
  · rintro ⟨⟨A, _⟩, _, recorded⟩
    obtain ⟨d, found, c, causal, holds⟩ := (sums.truth part A).1 recorded
    have ⟨_, ⟨before, ne⟩, _⟩ := (latest_on_eq_some wf).1 found
    exact ⟨c, ⟨causal.trans before, fun equal => ne (before.antisymm wf (equal ▸ causal))⟩, holds⟩
  · rintro ⟨c, before, holds⟩
    obtain ⟨d, found, causal⟩ := exists_latest_on wf before
    have recorded := (sums.truth part _).2 ⟨d, found, c, causal, holds⟩
    obtain ⟨record, present, _⟩ := (Option.any_eq_true _ _).1 recorded
    exact ⟨_, mem_of_lookup present, recorded⟩

section

variable (coherent : monitor.Right guard (FullStamp.SumsUp guard) (previous e))
  (delivered : Delivered (FullStamp.SumsUp guard) stamps e)
include coherent delivered

theorem full_known : FullStamp.SumsUp guard (stamps.foldl Records.merge monitor.stamp) (Before e) :=
  delivered.merge wf coherent.2 fun first second A => (first A).merge wf (·.number) (second A)

theorem full_news :
    (FullStamp.news (stamps.foldl Records.merge monitor.stamp) guard.toFile).Right guard e where
  seen _ := (full_known wf coherent delivered).seen wf
  truth A other f part := by
    rw [HoldsIn, HoldsWith, latestOn_other other]
    exact (full_known wf coherent delivered).truth (Guard.operand part) A
  value A other reading _ := by
    simp only [FullStamp.news, latestOn_other other]
    rcases (full_known wf coherent delivered A).cases with
      ⟨absent, none⟩ | ⟨record, d, present, found, right⟩
    · simp [absent, none]
    · simp [present, found, right.terms]

theorem full_step :
    (monitor.fullStep guard run[e] stamps).Right guard (FullStamp.SumsUp guard) (some e) := by
  have right := coherent.1.complete wf (full_news wf coherent delivered)
  refine ⟨right.remembers wf, fun A => ?_⟩
  dsimp only [Monitor.fullStep]
  by_cases own : A = run[e].lifeline
  · subst own
    exact Records.Track.own wf ⟨(right.remembers wf).number,
      fun f part => by simp [View.memory, part, right.holds wf part], right.reads wf⟩
  · exact (full_known wf coherent delivered A).other own (by rw [lookup_replace, if_neg own])

end

theorem verdicts_eq_fullVerdicts (guard : Guard) :
    verdicts guard run = fullVerdicts guard run := by
  refine Array.ext_getElem? fun position => ?_
  by_cases within : position < run.size
  · exact (verdict_eq wf guard ⟨position, within⟩).trans <| .symm <| verdict_of_right <|
      play_right wf (right := FullStamp.SumsUp guard) (fun _ => Records.track_empty wf)
        (full_step wf) ⟨position, within⟩
  · rw [Array.getElem?_eq_none, Array.getElem?_eq_none] <;>
      simpa [verdicts, fullVerdicts, verdictsOf, size_play] using within

end Hitherto.Guards
