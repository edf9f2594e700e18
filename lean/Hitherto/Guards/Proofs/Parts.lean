import Hitherto.Guards.Syntax

/-! Subformulas, and induction through the operands of atoms. -/

namespace Hitherto.Guards

variable {guard : Guard} {f g whole : Formula} {A : Lifeline} {t : Term} {reading : Reading}

theorem Formula.byOperands {motive : Formula → Prop}
    (step : ∀ f : Formula, (∀ g ∈ f.operands, motive g) → motive f) (f : Formula) : motive f := by
  induction f using Formula.rec (motive_2 := fun operands => ∀ g ∈ operands.toList, motive g) with
  | nil _ is => cases is
  | cons _ _ first rest g is => exact (List.mem_cons.1 is).elim (· ▸ first) (rest g)
  | atom _ _ _ inner => exact step _ inner
  | _ =>
    refine step _ ?_
    simp only [operands, List.forall_mem_cons]
    and_intros <;> first | assumption | nofun

theorem Operands.parts_eq :
    ∀ operands : Operands, operands.parts = operands.toList.flatMap (·.parts)
  | .nil => rfl
  | .cons _ rest => by simp [parts, toList, rest.parts_eq]

theorem Formula.parts_eq (f : Formula) : f.parts = f :: f.operands.flatMap parts := by
  cases f <;> rw [parts, operands] <;>
    simp only [Operands.parts_eq, List.flatMap_cons, List.flatMap_nil, List.append_nil]

theorem Formula.mem_parts_self (f : Formula) : f ∈ f.parts := f.parts_eq ▸ List.mem_cons_self

theorem Formula.operand_parts (operand : f ∈ g.operands) : f ∈ g.parts :=
  g.parts_eq ▸ .tail _ (List.mem_flatMap.2 ⟨f, operand, f.mem_parts_self⟩)

theorem Formula.parts_trans (inner : f ∈ g.parts) (outer : g ∈ whole.parts) : f ∈ whole.parts := by
  induction whole using byOperands with
  | step whole ih =>
    rcases List.mem_cons.1 (whole.parts_eq ▸ outer) with rfl | deeper
    · exact inner
    · obtain ⟨h, operand, within⟩ := List.mem_flatMap.1 deeper
      exact whole.parts_eq ▸ .tail _ (List.mem_flatMap.2 ⟨h, operand, ih h operand within⟩)

theorem Formula.terms_trans (inner : t ∈ f.terms) (outer : f ∈ g.parts) : t ∈ g.terms :=
  have ⟨h, part, own⟩ := List.mem_flatMap.1 inner
  List.mem_flatMap.2 ⟨h, parts_trans part outer, own⟩

theorem Formula.atom_terms {name terms operands} (own : t ∈ terms) :
    t ∈ (atom name terms operands).terms :=
  List.mem_flatMap.2 ⟨_, mem_parts_self _, own⟩

theorem Keep.operand_terms {keep : Keep} (operand : f ∈ keep.operands) (own : t ∈ f.terms) :
    t ∈ keep.allTerms :=
  List.mem_append_right _ (List.mem_flatMap.2 ⟨f, operand, own⟩)

theorem File.Ordered.isAbove {file : File} (ordered : file.Ordered) {name : Nat} {keep : Keep}
    (found : file.kept[name]? = some keep) : ∀ t ∈ keep.allTerms, t.reading.isAbove name :=
  have ⟨bound, equal⟩ := List.getElem?_eq_some_iff.1 found
  equal ▸ ordered name bound

namespace Guard

theorem formula_part : guard.formula ∈ guard.parts :=
  List.mem_flatMap.2 ⟨_, .head _, Formula.mem_parts_self _⟩

theorem line_part {keep : Keep} (kept : keep ∈ guard.kept) (operand : f ∈ keep.operands) :
    f ∈ guard.parts :=
  List.mem_flatMap.2 ⟨f, .tail _ (List.mem_flatMap.2 ⟨keep, kept, operand⟩), f.mem_parts_self⟩

theorem operand (part : g ∈ guard.parts) (inner : f ∈ g.operands := by simp [Formula.operands]) :
    f ∈ guard.parts :=
  have ⟨root, is, within⟩ := List.mem_flatMap.1 part
  List.mem_flatMap.2 ⟨root, is, Formula.parts_trans (Formula.operand_parts inner) within⟩

theorem mem_formulasAt : f ∈ guard.formulasAt A ↔ .at A f ∈ guard.parts := by
  simp only [formulasAt, List.mem_filterMap]
  refine ⟨fun ⟨part, member, found⟩ => ?_, fun member => ⟨_, member, by simp⟩⟩
  split at found <;> simp_all

theorem line_reading {keep : Keep} (kept : keep ∈ guard.kept)
    (read : .remote A reading ∈ keep.allTerms) : reading ∈ guard.readingsAt A :=
  List.mem_filterMap.2 ⟨_, List.mem_append_right _ (List.mem_flatMap.2 ⟨keep, kept, read⟩), by simp⟩

theorem part_reading (part : f ∈ guard.parts) (read : .remote A reading ∈ f.terms) :
    reading ∈ guard.readingsAt A := by
  obtain ⟨root, is, within⟩ := List.mem_flatMap.1 part
  have read := Formula.terms_trans read within
  rcases List.mem_cons.1 is with rfl | is
  · exact List.mem_filterMap.2 ⟨_, List.mem_append_left _ read, by simp⟩
  · obtain ⟨keep, kept, operand⟩ := List.mem_flatMap.1 is
    exact line_reading kept (Keep.operand_terms operand read)

end Guard

end Hitherto.Guards
