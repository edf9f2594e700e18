import Hitherto.Workflows.Proofs.Addressing
import Hitherto.Workflows.Proofs.Commuting

/-! The sequential order is one schedule: each of its steps is some steps of the network. -/

namespace Hitherto.Workflows

variable {Value : Type} {world : World Value}

/-- The network with these programs, which has made `chart` and has no message on its way. -/
def atRest (program : Lifeline → Program) (chart : Chart Value) : Network Value :=
  ⟨program, chart.on, fun _ _ => []⟩

def Sequential.network (state : Sequential Value) : Network Value :=
  atRest (project · state.left) state.chart

theorem Chart.on_snoc (chart : Chart Value) (me who : Lifeline) (event : Event Value) :
    Chart.on (chart ++ [(me, event)]) who =
      if who = me then chart.on who ++ [event] else chart.on who := by
  by_cases h : me = who <;> simp [Chart.on, h, Ne.symm]

theorem own_step {program next : Lifeline → Program} {chart : Chart Value} {me : Lifeline}
    {event : Event Value} (own : (program me).move world me (chart.on me) = .own event (next me))
    (rest : ∀ who, who ≠ me → next who = program who) :
    (atRest program chart).run {} world [me] = some (atRest next (chart ++ [(me, event)])) := by
  simp only [Network.run, Network.step, atRest, own, Network.perform, Network.advance,
    Option.bind_some]
  congr 2 <;> funext who
  · grind
  · rw [Chart.on_snoc]

theorem message_steps {program next : Lifeline → Program} {chart : Chart Value}
    {sender receiver : Lifeline} {place : Place} {way : Option Bool} (ne : sender ≠ receiver)
    (tells : program sender = .tell receiver place way (next sender))
    (hears : ∃ go, (∀ past, (program receiver).move world receiver past = .receive sender go) ∧
      ∀ value, go ⟨way, value⟩ = next receiver)
    (rest : ∀ who, who ≠ sender → who ≠ receiver → next who = program who) :
    (atRest program chart).run {} world [sender, receiver] =
      some (atRest next (world.message sender place way chart receiver)) := by
  obtain ⟨go, hears, goes⟩ := hears
  have sends (past) : (program sender).move world sender past =
    .send receiver ⟨way, world.content sender past place⟩ (next sender) := by rw [tells]; rfl
  simp only [Network.run, Network.step, atRest, sends, Network.perform, Network.advance,
    Network.carrying, Option.bind_some, ne.symm, if_false, if_true, hears, and_self,
      List.nil_append,
    goes, World.message]
  congr 2 <;> funext who
  · grind
  · rw [List.append_cons chart, Chart.on_snoc, Chart.on_snoc]
  · funext other; grind

/-- `who` waits to be told by `owner`, and goes on with `next` if it is told `way`. -/
def Follows (world : World Value) (owner who : Lifeline) (way : Bool) (program next : Program) :=
  ∃ go, (∀ past, program.move world who past = .receive owner go) ∧
    ∀ value, go ⟨some way, value⟩ = next

theorem control_steps {program next : Lifeline → Program} {chart : Chart Value} {owner : Lifeline}
    {place : Place} {way : Bool} {told : List Lifeline} (once : (owner :: told).Nodup)
    (tells : program owner = telling place way told (next owner))
    (follow : ∀ who ∈ told, Follows world owner who way (program who) (next who))
    (rest : ∀ who, who ∉ owner :: told → next who = program who) :
    ∃ schedule, (atRest program chart).run {} world schedule =
      some (atRest next (told.foldl (world.message owner place way) chart)) := by
  induction told generalizing program chart with
  | nil =>
    obtain rfl : next = program := funext fun who => by
      by_cases h : who = owner
      · exact h ▸ tells.symm
      · exact rest who (by simpa)
    exact ⟨[], rfl⟩
  | cons first later ih =>
    have ne : owner ≠ first := by grind
    let middle who := if who = owner then telling place way later (next owner)
      else if who = first then next who else program who
    have told := message_steps (world := world) (program := program) (next := middle)
      (chart := chart) (place := place) (way := way) ne (by simpa [middle, telling] using tells)
      (by simpa [middle, ne.symm, Follows] using follow first (by simp)) (by grind)
    obtain ⟨more, h⟩ := ih (program := middle) (chart := world.message owner place way chart first)
      (by grind) (by simp [middle]) (by grind) (by grind)
    exact ⟨_ ++ more, (Network.run_append told).trans h⟩

theorem test_steps {program next : Lifeline → Program} {chart : Chart Value} {owner : Lifeline}
    {place : Place} {way : Bool} {told : List Lifeline} (once : (owner :: told).Nodup)
    (tests : (program owner).move world owner (chart.on owner) =
      .own (.tested place way) (telling place way told (next owner)))
    (follow : ∀ who ∈ told, Follows world owner who way (program who) (next who))
    (rest : ∀ who, who ∉ owner :: told → next who = program who) :
    ∃ schedule, (atRest program chart).run {} world schedule =
      some (atRest next (world.test owner place way told chart)) := by
  let middle who := if who = owner then telling place way told (next owner) else program who
  have tested := own_step (world := world) (program := program) (next := middle) (chart := chart)
    (me := owner) (by simpa [middle] using tests) (by grind)
  obtain ⟨more, h⟩ := control_steps (world := world) (program := middle) (next := next)
    (chart := chart ++ [(owner, .tested place way)]) (place := place) (way := way) once
    (by simp [middle]) (by grind) (by grind)
  exact ⟨_ ++ more, (Network.run_append tested).trans h⟩

namespace Sequential

variable {state : Sequential Value}

def Addressed (state : Sequential Value) : Prop := Workflows.Addressed (fun _ => False) state.left

theorem Addressed.next (h : state.Addressed) : (state.next world).Addressed := by
  obtain ⟨left, chart⟩ := state
  cases left <;> simp only [Sequential.next, Addressed]
  case done | act => exact h
  case send => exact h.2
  case choice =>
    obtain ⟨_, _, yes, no, rest⟩ := h
    split
    · exact yes.andThen rest
    · exact no.andThen rest
  case loop =>
    have ⟨_, _, _, after, body, rest⟩ := h
    split
    · exact (body.mono (by simp only [Block.appearing]; grind)).andThen h
    · exact rest

theorem Addressed.simulated (h : state.Addressed) :
    ∃ schedule, state.network.run {} world schedule = some (state.next world).network := by
  obtain ⟨left, chart⟩ := state
  cases left <;> simp only [Sequential.next, network]
  case done => exact ⟨[], rfl⟩
  case act =>
    exact ⟨_, own_step (by simp [project, Program.move]) fun who h => by simp [project, h]⟩
  case send sender receiver _ rest =>
    exact ⟨_, message_steps h.1 (by simp [project])
      ⟨fun _ => project receiver rest, by simp [project, h.1.symm, Program.move], fun _ => rfl⟩
      fun who a b => by simp [project, a, b]⟩
  case choice owner place told yes no rest =>
    obtain ⟨once, concerned, -⟩ := h
    refine test_steps once ?_ (fun who mem => ?_) fun who absent => ?_
    · simp only [project, true_or, if_true, Program.move, Part.move, ite_self]
      split <;> rw [project_andThen]
    · have ne : who ≠ owner := by grind
      simp only [project, mem, ne, or_true, if_true, if_false]
      exact ⟨_, fun _ => rfl, fun _ => by split <;> simp_all [project_andThen]⟩
    · have a := project_absent (mt (fun h => concerned who (.inl h)) absent)
      have b := project_absent (mt (fun h => concerned who (.inr h)) absent)
      simp only [project, mt List.mem_cons.2 absent, if_false]
      split <;> simp only [project_andThen, a, b, Program.andThen]
  case loop owner place told atExit body rest =>
    obtain ⟨once, once', concerned, after, -⟩ := h
    cases way : world.way owner (chart.on owner) place <;>
      simp only [if_true, if_false, Bool.false_eq_true]
    · refine test_steps once' ?_ (fun who mem => ?_) fun who absent => ?_
      · simp [project, Program.move, Part.move, way]
      · have ne : who ≠ owner := by grind
        simp only [project, mem, ne, or_true, if_true, if_false]
        exact ⟨_, fun _ => rfl, fun _ => rfl⟩
      · simp only [project, mt List.mem_cons.2 absent, if_false]
    · refine test_steps once ?_ (fun who mem => ?_) fun who absent => ?_
      · simp [project, Program.move, Part.move, way, project_andThen]
      · have ne : who ≠ owner := by grind
        have also : who ∈ atExit := by have := after who (.inl mem); grind
        simp only [project_andThen, project, also, ne, or_true, if_true, if_false]
        exact ⟨_, fun _ => rfl, fun _ => rfl⟩
      · rw [project_andThen, project_absent (mt (concerned who) absent)]; rfl

end Sequential

end Hitherto.Workflows
