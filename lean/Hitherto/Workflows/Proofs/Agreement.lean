import Hitherto.Workflows.Proofs.Simulation

/-!
Every schedule can be continued to a state of the sequential run. Commuting alone would show that
only for a chart that ends. For the others, a lifeline that can go on must get its turn in the
sequential order, which is what telling of a loop's exit is for.
-/

namespace Hitherto.Workflows

variable {Value : Type} {world : World Value} {block : Block} {net : Network Value}

def Block.size : Block → Nat
  | .done => 0
  | .act _ _ rest | .send _ _ _ rest | .loop _ _ _ _ _ rest => rest.size + 1
  | .choice _ _ _ yes no rest => yes.size + no.size + rest.size + 1

theorem Block.size_andThen (block next : Block) :
    (block.andThen next).size = block.size + next.size := by
  induction block <;> simp only [andThen, size, *] <;> omega

/-- Only a loop can keep the sequential run from a lifeline, and none gets past a loop untold. -/
theorem Sequential.Addressed.nears {state : Sequential Value} (h : state.Addressed) {who : Lifeline}
    (stepped : state.network.step {} world who = some net) :
    (state.next world).left.size < state.left.size ∨
      (state.next world).chart.on who ≠ state.chart.on who := by
  obtain ⟨left, chart⟩ := state
  cases left <;> simp only [Sequential.next, Block.size]
  case done => cases stepped
  case act | send => omega
  case choice => left; split <;> rw [Block.size_andThen] <;> omega
  case loop owner place told atExit body rest =>
    by_cases owns : who = owner
    · subst owns
      have grows (way) (told : List Lifeline) (chart : Chart Value) :
          (chart.on who).length ≤
            ((told.foldl (world.message who place way) chart).on who).length := by
        induction told generalizing chart with
        | nil => exact Nat.le_refl _
        | cons _ _ ih => exact Nat.le_trans (by simp [World.message, Chart.on]) (ih _)
      refine .inr fun same => ?_
      have := Nat.le_trans (grows _ _ (chart ++ [_])) (Nat.le_of_eq (congrArg List.length same))
      simp [Chart.on_snoc] at this
      omega
    · by_cases mem : who ∈ atExit
      · simp [Sequential.network, atRest, Network.step, project, owns, mem, Program.move, Part.move,
          Network.perform] at stepped
      · have absent : who ∉ rest.appearing := fun appears => by
          have := h.2.2.2.1 who (.inr (.inr appears))
          grind
        simp [Sequential.network, atRest, Network.step, project, owns, mem, project_absent absent,
          Program.move, Network.perform] at stepped

theorem Network.past_of_absent {schedule : List Lifeline} {last : Network Value} {who : Lifeline}
    (ran : net.run {} world schedule = some last) (absent : who ∉ schedule) :
    last.past who = net.past who := by
  induction schedule generalizing net with
  | nil => cases ran; rfl
  | cons first later ih =>
    obtain ⟨next, stepped, ran⟩ := Option.bind_eq_some_iff.1 ran
    rw [ih ran (List.not_mem_of_not_mem_cons absent),
      (perform_others stepped (List.ne_of_not_mem_cons absent)).2]

/-- `net` can be continued to where the sequential run is after `steps`. -/
def Reaches (world : World Value) (block : Block) (net : Network Value) (steps : Nat) : Prop :=
  ∃ schedule, net.run {} world schedule = some (sequential world block steps).network

variable (addressed : Addressed (fun _ => False) block)
include addressed

theorem sequential_addressed (steps : Nat) : (sequential world block steps).Addressed := by
  induction steps with
  | zero => exact addressed
  | succ _ ih => exact ih.next

theorem Reaches.later {steps : Nat} (h : Reaches world block net steps) (more : Nat) :
    Reaches world block net (steps + more) := by
  induction more with
  | zero => exact h
  | succ more ih =>
    obtain ⟨first, ran⟩ := ih
    obtain ⟨second, h⟩ := (sequential_addressed (world := world) addressed (steps + more)).simulated
      (world := world)
    exact ⟨first ++ second, (Network.run_append ran).trans h⟩

theorem Reaches.step {steps : Nat} {who : Lifeline} {next : Network Value}
    (h : Reaches world block net steps) (stepped : net.step {} world who = some next) :
    ∃ steps, Reaches world block next steps := by
  induction size : (sequential world block steps).left.size using Nat.strongRecOn
    generalizing steps with
  | ind _ ih =>
    have ⟨first, ran⟩ := h
    by_cases present : who ∈ first
    · exact ⟨steps, Network.step_early ran stepped present⟩
    obtain ⟨_, waits⟩ := Network.step_waits ran stepped present
    obtain smaller | moved := (sequential_addressed addressed steps).nears waits
    · exact ih _ (size ▸ smaller) (h.later addressed 1) rfl
    · obtain ⟨second, ran'⟩ := h.later addressed 1
      refine ⟨steps + 1, Network.step_early ran' stepped (Decidable.by_contra fun absent => ?_)⟩
      exact moved ((Network.past_of_absent ran' absent).trans
        (Network.past_of_absent ran present).symm)

theorem reaches {schedule : List Lifeline}
    (ran : (Network.start block).run {} world schedule = some net) :
    ∃ steps, Reaches world block net steps :=
  Network.run_keeps (fun net => ∃ steps, Reaches world block net steps)
    (fun _ _ _ ⟨_, h⟩ => h.step addressed) ran ⟨0, [], rfl⟩

omit addressed

theorem Sequential.network_moves {state : Sequential Value}
    (stopped : ∀ who, state.network.step {} world who = none) : state.left = .done := by
  obtain ⟨left, chart⟩ := state
  cases left
  case done => rfl
  case act who _ _ | send who _ _ _ | choice who _ _ _ _ _ | loop who _ _ _ _ _ =>
    simpa [network, atRest, Network.step, project, Program.move, Part.move, Network.perform]
      using stopped who

theorem addressed_text {text : Block} (wf : text.wellFormed) :
    Addressed (fun _ => False) (address {} [] text) :=
  (addressed_address wf []).mono nofun

theorem givesCausalPrefix : GivesCausalPrefix {} := by
  intro _ world text schedule net wf ran
  obtain ⟨steps, _, more⟩ := reaches (addressed_text wf) ran
  have conserves : net.Conserves := Network.run_keeps _ (fun _ _ _ h => h.step) ran fun _ _ => rfl
  exact ⟨⟨steps, Network.past_grows more⟩, fun sender receiver => ⟨_, conserves sender receiver⟩⟩

theorem neverDeadlocks : NeverDeadlocks {} := by
  intro _ world text schedule net wf ran stopped
  obtain ⟨steps, more, h⟩ := reaches (addressed_text wf) ran
  cases more with
  | cons who _ => simp [Network.run, stopped who] at h
  | nil =>
    cases h
    have ended := Sequential.network_moves stopped
    exact ⟨fun who => congrArg (project who) ended, fun _ _ => rfl, steps, ended, fun _ => rfl⟩

theorem keepsChartInReach : KeepsChartInReach {} := by
  intro _ world text schedule net wf ran wanted
  have addressed := addressed_text wf
  obtain ⟨steps, h⟩ := reaches addressed ran
  obtain ⟨more, h⟩ := h.later addressed wanted
  obtain ⟨_, grown⟩ := Reaches.later addressed (world := world) (steps := wanted) ⟨[], rfl⟩ steps
  exact ⟨more, _, h, Nat.add_comm .. ▸ Network.past_grows grown⟩

end Hitherto.Workflows
