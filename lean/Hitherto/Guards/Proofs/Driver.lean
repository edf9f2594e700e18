import Hitherto.Guards.Proofs.Knowledge

/-! The driver gives each event the right monitor and the right stamps. -/

namespace Hitherto.Guards

open Run

attribute [-simp] Fin.getElem_fin

variable {run : Run} {guard : Guard} {S : Type} [EmptyCollection S] {step : Step S}
  {right : S → (run.Event → Prop) → Prop}

/-- Coherence, for any kind of stamp. -/
def Monitor.Right (guard : Guard) (right : S → (run.Event → Prop) → Prop) (monitor : Monitor S)
    (last : Option run.Event) : Prop :=
  monitor.Remembers guard last ∧ right monitor.stamp (Past last)

/-- The network after the first `n` lines. -/
structure Network.Right (guard : Guard) (right : S → (run.Event → Prop) → Prop) (n : Nat)
    (network : Network S) : Prop where
  monitors : ∀ A, ((network.monitors.lookup A).getD .new).Right guard right
    (latest fun d => run[d].lifeline = A ∧ d.val < n)
  messages : ∀ d : run.Event, d.val < n → ∀ id, run[d].send = some id →
    ∃ stamp, network.messages.lookup id = some stamp ∧ right stamp (Past (some d))
  size : network.log.size = n
  log : ∀ d : run.Event, d.val < n →
    ∃ monitor, network.log[d.val]? = some monitor ∧ monitor.Right guard right (some d)

theorem size_play : (play step run).size = run.size :=
  Array.foldl_induction (fun n (network : Network S) => network.log.size = n) rfl
    fun _ _ size => by simp [Network.advance, size]

variable (wf : run.WellFormed)
include wf

theorem Network.Right.delivered {network : Network S} {e : run.Event}
    (sofar : network.Right guard right e) :
    Delivered right (run[e].receives.filterMap (network.messages.lookup ·)) e := by
  let stampOf (d : run.Event) : S := (run[d].send.bind (network.messages.lookup ·)).getD ∅
  have senders (ids : List MessageId) (received : ∀ id ∈ ids, id ∈ run[e].receives) :
      ∃ senders : List run.Event, ids.filterMap (network.messages.lookup ·) = senders.map stampOf ∧
        ∀ d, d ∈ senders ↔ ∃ id, run[d].send = some id ∧ id ∈ ids := by
    induction ids with
    | nil => exact ⟨[], rfl, by simp⟩
    | cons id ids ih =>
      obtain ⟨rest, equal, members⟩ := ih fun _ member => received _ (.tail _ member)
      obtain ⟨d, lt, sends⟩ := wf.2 e id (received _ (.head _))
      obtain ⟨stamp, found, _⟩ := sofar.messages d lt id sends
      refine ⟨d :: rest, by simp [found, equal, stampOf, sends], fun c => ?_⟩
      have := wf.1 d id sends c
      simp only [List.mem_cons, members]
      grind
  obtain ⟨senders, equal, members⟩ := senders _ fun _ => id
  refine ⟨senders, stampOf, equal, members, fun d member => ?_⟩
  have ⟨id, sends, _⟩ := (members d).1 member
  obtain ⟨stamp, found, good⟩ := sofar.messages d (Message.lt wf ((members d).1 member)) id sends
  simpa [stampOf, sends, found] using good

theorem Network.Right.advance {network : Network S} {e : run.Event}
    (sofar : network.Right guard right e)
    (keeps : ∀ {monitor stamps}, monitor.Right guard right (previous e) → Delivered right stamps e →
      (step monitor run[e] stamps).Right guard right (some e)) :
    (network.advance step run[e]).Right guard right (e + 1) := by
  have after := keeps (previous_eq wf ▸ sofar.monitors run[e].lifeline) (sofar.delivered wf)
  dsimp only [Network.advance]
  generalize step _ _ _ = monitor at after
  refine ⟨fun A => ?_, fun d le id sends => ?_, by simp [sofar.size], fun d le => ?_⟩
  · rw [lookup_replace]
    split
    next own =>
      rwa [(latest_on_eq_some wf (d := e)).2 ⟨own.symm, by grind, fun _ _ _ => by grind⟩]
    next other =>
      rw [latest_congr (other := fun d => run[d].lifeline = A ∧ d.val < e.val) fun d => by grind]
      exact sofar.monitors A
  · by_cases now : d = e
    · exact ⟨_, by simp [← now, sends], now ▸ after.2⟩
    · obtain ⟨stamp, found, good⟩ := sofar.messages d (by grind) id sends
      have fresh : run[e].send ≠ some id := fun also => now (wf.1 d id sends e also)
      refine ⟨stamp, ?_, good⟩
      generalize run[e].send = sent at fresh
      cases sent <;> simp <;> grind
  · rw [Array.getElem?_push, sofar.size]
    split
    next now => exact ⟨_, rfl, Fin.ext now ▸ after⟩
    next earlier => exact sofar.log d (by grind)

theorem play_right (starts : right ∅ (Past none))
    (keeps : ∀ {e : run.Event} {monitor stamps}, monitor.Right guard right (previous e) →
      Delivered right stamps e → (step monitor run[e] stamps).Right guard right (some e))
    (e : run.Event) :
    ∃ monitor, (play step run)[e.val]? = some monitor ∧ monitor.Right guard right (some e) := by
  have start : Network.Right guard right 0 {} := by
    refine ⟨fun A => ?_, nofun, rfl, nofun⟩
    rw [(latest_on_eq_none wf).2 nofun]
    exact ⟨Monitor.remembers_new, starts⟩
  exact (Array.foldl_induction (Network.Right guard right) start
    fun _ _ sofar => sofar.advance wf keeps).log e e.isLt

omit wf in
open Classical in
theorem verdict_of_right {e : run.Event}
    (logged : ∃ monitor, (play step run)[e.val]? = some monitor ∧
      monitor.Right guard right (some e)) :
    (verdictsOf step guard run)[e.val]? = some (decide (Holds guard e)) := by
  obtain ⟨monitor, found, remembers, _⟩ := logged
  have truth : guard.formula ∈ monitor.truths ↔ Holds guard e := by
    simpa [Holds] using remembers.truths _ Guard.formula_part
  simp [verdictsOf, found, truth]

end Hitherto.Guards
