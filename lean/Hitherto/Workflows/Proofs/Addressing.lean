import Hitherto.Workflows.Projection

/-! What `address` achieves, in a form that holds of all that is left of a block as it runs. -/

namespace Hitherto.Workflows

/-- Everyone concerned is told, once. `after` is those who can act when the block has ended. -/
def Addressed (after : Lifeline → Prop) : Block → Prop
  | .done => True
  | .act _ _ rest => Addressed after rest
  | .send sender receiver _ rest => sender ≠ receiver ∧ Addressed after rest
  | .choice owner _ told yes no rest =>
    (owner :: told).Nodup ∧
      (∀ who, who ∈ yes.appearing ∨ who ∈ no.appearing → who ∈ owner :: told) ∧
    Addressed (fun who => after who ∨ who ∈ rest.appearing) yes ∧
    Addressed (fun who => after who ∨ who ∈ rest.appearing) no ∧ Addressed after rest
  | .loop owner _ told atExit body rest =>
    (owner :: told).Nodup ∧ (owner :: atExit).Nodup ∧
      (∀ who ∈ body.appearing, who ∈ owner :: told) ∧
    (∀ who, who ∈ told ∨ after who ∨ who ∈ rest.appearing → who ∈ owner :: atExit) ∧
    Addressed (· ∈ owner :: atExit) body ∧ Addressed after rest

theorem Addressed.mono {block : Block} {after fewer : Lifeline → Prop} (h : Addressed after block)
    (sub : ∀ who, fewer who → after who) : Addressed fewer block := by
  induction block generalizing after fewer with
  | done => trivial
  | act _ _ _ ih => exact ih h sub
  | send _ _ _ _ ih => exact ⟨h.1, ih h.2 sub⟩
  | choice _ _ _ _ _ _ yes no rest =>
    obtain ⟨a, b, c, d, e⟩ := h
    exact ⟨a, b, yes c fun who => .imp_left (sub who), no d fun who => .imp_left (sub who),
      rest e sub⟩
  | loop _ _ _ _ _ _ _ rest =>
    obtain ⟨a, b, c, d, e, f⟩ := h
    exact ⟨a, b, c, fun who h => d who (h.imp_right (.imp_left (sub who))), e, rest f sub⟩

theorem appearing_andThen (block next : Block) :
    (block.andThen next).appearing = block.appearing ++ next.appearing := by
  induction block <;> simp [Block.andThen, Block.appearing, *]

theorem Addressed.andThen {block next : Block} {after : Lifeline → Prop}
    (h : Addressed (fun who => after who ∨ who ∈ next.appearing) block)
    (last : Addressed after next) :
    Addressed after (block.andThen next) := by
  have sub (rest : Block) (who) : after who ∨ who ∈ (rest.andThen next).appearing →
      (after who ∨ who ∈ next.appearing) ∨ who ∈ rest.appearing := by
    rw [appearing_andThen]; grind
  induction block with
  | done => exact last
  | act _ _ _ ih => exact ih h
  | send _ _ _ _ ih => exact ⟨h.1, ih h.2⟩
  | choice _ _ _ _ _ rest _ _ ih =>
    obtain ⟨a, b, c, d, e⟩ := h
    exact ⟨a, b, c.mono (sub rest), d.mono (sub rest), ih e⟩
  | loop _ _ _ _ _ rest _ ih =>
    obtain ⟨a, b, c, d, e, f⟩ := h
    exact ⟨a, b, c, fun who h => d who (h.imp_right (sub rest who)), e, ih f⟩

theorem mem_others {lifelines : List Lifeline} {owner who : Lifeline} :
    who ∈ others lifelines owner ↔ who ∈ lifelines ∧ who ≠ owner := by
  have bound : who ∈ lifelines → who < lifelines.foldr max 0 + 1 := by
    induction lifelines <;> grind
  simp only [others, List.mem_filter, List.mem_range, decide_eq_true_eq]
  exact ⟨(·.2), fun h => ⟨bound h.1, h⟩⟩

theorem nodup_others (lifelines : List Lifeline) (owner : Lifeline) :
    (owner :: others lifelines owner).Nodup :=
  List.nodup_cons.2 ⟨fun h => (mem_others.1 h).2 rfl, List.nodup_range.filter _⟩

theorem appearing_address {block : Block} {after : List Lifeline} {who : Lifeline} :
    who ∈ (address {} after block).appearing → who ∈ block.named ∨ who ∈ after := by
  induction block generalizing after <;>
    simp only [address, Block.appearing, Block.named, List.mem_cons, List.mem_append, mem_others,
      if_true] <;> grind

theorem addressed_address {block : Block} (wf : block.wellFormed) (after : List Lifeline) :
    Addressed (· ∈ after) (address {} after block) := by
  induction block generalizing after with
  | done => trivial
  | act _ _ _ ih => exact ih wf after
  | send _ _ _ _ ih =>
    simp [Block.wellFormed] at wf
    exact ⟨wf.1, ih wf.2 after⟩
  | choice _ _ _ _ _ _ yes no rest =>
    simp [Block.wellFormed] at wf
    refine ⟨nodup_others .., ?_, (yes wf.1.1 _).mono (by simp), (no wf.1.2 _).mono (by simp),
      rest wf.2 _⟩
    simp only [List.mem_cons, mem_others, if_true]; grind
  | loop _ _ _ _ _ _ body rest =>
    simp [Block.wellFormed] at wf
    refine ⟨nodup_others .., nodup_others .., ?_, ?_, (body wf.1 _).mono ?_, rest wf.2 _⟩ <;>
      simp only [List.mem_cons, mem_others, if_true]
    · grind
    · rintro who (⟨h, _⟩ | h)
      · have := appearing_address h; grind
      · grind
    · grind

theorem project_andThen (me : Lifeline) (block next : Block) :
    project me (block.andThen next) = (project me block).andThen (project me next) := by
  induction block <;> simp only [Block.andThen, project, *] <;> (repeat' split) <;> rfl

theorem project_absent {me : Lifeline} {block : Block} (h : me ∉ block.appearing) :
    project me block = .done := by
  induction block <;> simp_all [Block.appearing, project]

end Hitherto.Workflows
