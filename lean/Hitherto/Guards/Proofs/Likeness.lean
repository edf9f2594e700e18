import Hitherto.Guards.Likeness
import Hitherto.Guards.Proofs.Unfolding

/-! The semantics looks only at the causal past, and a reordering keeps every causal past. -/

namespace Hitherto.Guards.Run

attribute [-simp] Fin.getElem_fin

variable {run other : Run} {image place : run.Event → other.Event} {c d e : run.Event}
  {file : File} {kept : Valuation run} {kept' : Valuation other} {name : Nat}

/-- The valuations agree on all that is settled before the lines of `name` run at `e`. -/
def Agree (image : run.Event → other.Event) (kept : Valuation run) (kept' : Valuation other)
    (name : Nat) (e : run.Event) : Prop :=
  ∀ m d, d ≼ e → d ≠ e ∨ m < name → kept' m (image d) = kept m d

theorem Agree.earlier (wf : run.WellFormed) (agree : Agree image kept kept' name e)
    (causal : d ≼ e) : Agree image kept kept' name d := fun m c before settled =>
  agree m c (before.trans causal) <| settled.imp_left fun ne equal =>
    ne (before.antisymm wf (equal ▸ causal))

namespace SamePast

variable (same : SamePast image e)
include same

theorem earlier (causal : d ≼ e) : SamePast image d where
  content c before := same.content c (before.trans causal)
  order b c first second := same.order b c (first.trans causal) (second.trans causal)
  onto c' before := by
    obtain ⟨c, within, rfl⟩ :=
      same.onto c' (before.trans ((same.order d e causal (.refl e)).2 causal))
    exact ⟨c, (same.order c d within causal).1 before, rfl⟩

theorem maps (causal : d ≼ e) : image d ≼ image e := (same.order d e causal (.refl e)).2 causal

theorem upTo (causal : d ≼ e) : UpTo (image d) (image e) ↔ UpTo d e := by
  simp [UpTo, (same.content d causal).1, (same.content e (.refl e)).1, causal, same.maps causal]

theorem exists_iff {set : run.Event → Prop} {set' : other.Event → Prop}
    (within : ∀ d, set d → d ≼ e) (within' : ∀ d', set' d' → d' ≼ image e)
    (alike : ∀ d, d ≼ e → (set' (image d) ↔ set d)) : (∃ d', set' d') ↔ ∃ d, set d := by
  refine ⟨fun ⟨d', member⟩ => ?_, fun ⟨d, member⟩ => ⟨_, (alike d (within d member)).2 member⟩⟩
  obtain ⟨d, causal, rfl⟩ := same.onto d' (within' d' member)
  exact ⟨d, (alike d causal).1 member⟩

theorem forall_upTo {claim : run.Event → Prop} {claim' : other.Event → Prop}
    (alike : ∀ d, d ≼ e → (claim' (image d) ↔ claim d)) :
    (∀ d', UpTo d' (image e) → claim' d') ↔ ∀ d, UpTo d e → claim d := by
  refine ⟨fun all d is => (alike d is.2).1 (all _ ((same.upTo is.2).2 is)), fun all d' is => ?_⟩
  obtain ⟨d, causal, rfl⟩ := same.onto d' is.2
  exact (alike d causal).2 (all d ((same.upTo causal).1 is))

variable (wf : run.WellFormed)
include wf

theorem image_eq (first : c ≼ e) (second : d ≼ e) : image c = image d ↔ c = d :=
  ⟨fun equal => ((same.order c d first second).1 (equal ▸ .refl _)).antisymm wf
    ((same.order d c second first).1 (equal ▸ .refl _)), congrArg image⟩

theorem witness_iff {f g : run.Event → Prop} {f' g' : other.Event → Prop} (causal : d ≼ e)
    (left : ∀ c, c ≼ e → (f' (image c) ↔ f c)) (right : g' (image d) ↔ g d) :
    Witness f' g' (image e) (image d) ↔ Witness f g e d :=
  and_congr (same.upTo causal) <| and_congr right <| same.forall_upTo fun c also => by
    rw [same.order d c causal also, ne_eq, same.image_eq wf also causal, left c also]

variable (wf' : other.WellFormed)
include wf'

theorem latest_iff {set claim : run.Event → Prop} {set' claim' : other.Event → Prop}
    (within : ∀ d, set d → d ≼ e) (within' : ∀ d', set' d' → d' ≼ image e)
    (alike : ∀ d, d ≼ e → (set' (image d) ↔ set d))
    (claims : ∀ d, d ≼ e → (claim' (image d) ↔ claim d)) :
    (∃ d', latest set' = some d' ∧ claim' d') ↔ ∃ d, latest set = some d ∧ claim d := by
  simp only [latest_eq_some wf, latest_eq_some wf']
  refine same.exists_iff (fun d is => within d is.1.1) (fun d is => within' d is.1.1)
    fun d causal => and_congr (and_congr (alike d causal) ⟨?_, ?_⟩) (claims d causal)
  · exact fun all c member => (same.order c d (within c member) causal).1
      (all _ ((alike c (within c member)).2 member))
  · intro all c' member
    obtain ⟨c, also, rfl⟩ := same.onto c' (within' c' member)
    exact (same.order c d also causal).2 (all c ((alike c also).1 member))

theorem latestOn_iff {A : Lifeline} {claim : run.Event → Prop} {claim' : other.Event → Prop}
    (claims : ∀ d, d ≼ e → (claim' (image d) ↔ claim d)) :
    (∃ d', latestOn A (image e) = some d' ∧ claim' d') ↔ ∃ d, latestOn A e = some d ∧ claim d :=
  same.latest_iff wf wf' (fun _ is => is.2) (fun _ is => is.2)
    (fun d causal => by simp [(same.content d causal).1, causal, same.maps causal]) claims

theorem variableAt_eq : variableAt (image e) = variableAt e := by
  funext name
  refine Option.ext fun value => ?_
  simp only [variableAt, Option.bind_eq_some_iff]
  exact same.latest_iff wf wf' (fun _ is => is.1.2) (fun _ is => is.1.2)
    (fun d causal => by rw [same.upTo causal, (same.content d causal).2.2.1])
    (fun d causal => by rw [(same.content d causal).2.2.1])

theorem latest_eq {set : run.Event → Prop} {set' : other.Event → Prop}
    (within : ∀ d, set d → d ≼ e) (within' : ∀ d', set' d' → d' ≼ image e)
    (alike : ∀ d, d ≼ e → (set' (image d) ↔ set d)) : latest set' = (latest set).map image :=
  Option.ext fun d' => by
    simpa using same.latest_iff wf wf' (claim' := (· = d')) within within' alike fun _ _ => .rfl

theorem previous_eq : previous (image e) = (previous e).map image :=
  same.latest_eq wf wf' (fun _ is => is.1.2) (fun _ is => is.1.2) fun _ causal =>
    and_congr (same.upTo causal) (not_congr (same.image_eq wf causal (.refl e)))

theorem latestOn_eq (A : Lifeline) : latestOn A (image e) = (latestOn A e).map image :=
  same.latest_eq wf wf' (fun _ is => is.2) (fun _ is => is.2) fun d causal => by
    simp [(same.content d causal).1, causal, same.maps causal]

theorem now_eq : now (image e) = now e := by
  induction e using previous_induction wf with
  | step e ih =>
    rw [now_unfold wf, now_unfold wf', same.previous_eq wf wf', (same.content e (.refl e)).2.2.2]
    cases found : previous e with
    | none => rfl
    | some p => simp [ih p found (same.earlier (previous_upTo wf found).2)]

theorem readWith_eq (agree : Agree image kept kept' name e) {reading : Reading}
    (above : reading.isAbove name) :
    readWith file kept' (image e) reading = readWith file kept e reading := by
  have ⟨lifeline, label, _⟩ := same.content e (.refl e)
  cases reading <;> simp only [readWith, same.variableAt_eq wf wf', same.now_eq wf wf', label]
  case kept m => exact agree m e (.refl e) (.inr (of_decide_eq_true above))
  case old m =>
    rw [same.previous_eq wf wf', lifeline]
    cases found : previous e with
    | none => rfl
    | some p =>
      have ⟨upTo, ne⟩ := ((latest_eq_some wf).1 found).1
      exact agree m p upTo.2 (.inl ne)

theorem valueWith_eq (agree : Agree image kept kept' name e) {t : Term}
    (above : t.reading.isAbove name) :
    valueWith file kept' (image e) t = valueWith file kept e t := by
  cases t with
  | here => exact same.readWith_eq wf wf' agree above
  | remote A =>
    rw [valueWith, valueWith, same.latestOn_eq wf wf']
    cases found : latestOn A e with
    | none => rfl
    | some d =>
      have causal := ((latest_eq_some wf).1 found).1.2
      exact (same.earlier causal).readWith_eq wf wf' (agree.earlier wf causal) above

theorem holdsWith_iff (agree : Agree image kept kept' name e) {f : Formula}
    (above : ∀ t ∈ f.terms, t.reading.isAbove name) :
    HoldsWith file kept' f (image e) ↔ HoldsWith file kept f e := by
  induction f using Formula.byOperands generalizing e with
  | step f ih =>
    have before g (operand : g ∈ f.operands) d (causal : d ≼ e) :=
      ih g operand (same.earlier causal) (agree.earlier wf causal)
        fun t is => above t (Formula.terms_trans is (Formula.operand_parts operand))
    clear ih
    cases f <;> simp only [Formula.operands, List.forall_mem_cons] at before
    case const => rfl
    case on => rw [HoldsWith, HoldsWith, (same.content e (.refl e)).1]
    case atom =>
      rw [HoldsWith, HoldsWith, truthsWith_eq, truthsWith_eq, Bool.coe_iff_coe]
      congr 1 <;> refine List.map_congr_left fun _ is => ?_
      · exact same.valueWith_eq wf wf' agree (above _ (Formula.atom_terms is))
      · exact decide_eq_decide.2 (before _ is e (.refl e))
    case not => simp only [HoldsWith, before.1 e (.refl e)]
    case and | or | implies | iff =>
      simp only [HoldsWith, before.1 e (.refl e), before.2.1 e (.refl e)]
    case prev =>
      exact same.latest_iff wf wf' (fun _ is => is.1.2) (fun _ is => is.1.2) (fun d causal =>
        and_congr (same.upTo causal) (not_congr (same.image_eq wf causal (.refl e)))) before.1
    case since =>
      exact same.exists_iff (fun _ is => is.1.2) (fun _ is => is.1.2) fun d causal =>
        same.witness_iff wf causal before.1 (before.2.1 d causal)
    case sinceWithin =>
      exact same.exists_iff (fun _ is => is.1.1.2) (fun _ is => is.1.1.2) fun d causal =>
        and_congr (same.witness_iff wf causal before.1 (before.2.1 d causal))
          (by rw [same.now_eq wf wf', (same.earlier causal).now_eq wf wf'])
    case once =>
      exact same.exists_iff (fun _ is => is.1.2) (fun _ is => is.1.2) fun d causal =>
        and_congr (same.upTo causal) (before.1 d causal)
    case historically => exact same.forall_upTo before.1
    case «at» => exact same.latestOn_iff wf wf' before.1
    case seen =>
      exact same.exists_iff (fun _ is => is.1) (fun _ is => is.1) fun d causal =>
        and_congr (same.order d e causal (.refl e)) (before.1 d causal)

theorem youngWrites_eq (agree : Agree image kept kept' name e) {keep : Keep}
    (above : ∀ t ∈ keep.allTerms, t.reading.isAbove name) (time : Rat) :
    youngWrites file kept' keep time (image e) = youngWrites file kept keep time e := by
  induction e using previous_induction wf with
  | step e ih =>
    have writes : writesAt file kept' keep (image e) = writesAt file kept keep e := by
      rw [writesAt, writesAt, (same.content e (.refl e)).1]
      congr 2 <;> refine List.map_congr_left fun _ is => ?_
      · exact same.valueWith_eq wf wf' agree (above _ (List.mem_append_left _ is))
      · exact decide_eq_decide.2 <|
          same.holdsWith_iff wf wf' agree fun t own => above t (Keep.operand_terms is own)
    rw [youngWrites_unfold wf, youngWrites_unfold wf', writes, same.now_eq wf wf',
      same.previous_eq wf wf']
    cases found : previous e with
    | none => rfl
    | some p =>
      have causal := (previous_upTo wf found).2
      exact congrArg _ (ih p found (same.earlier causal) (agree.earlier wf causal))

theorem written_eq (ordered : file.Ordered) (agree : Agree image kept kept' name e) :
    written file kept' name (image e) = written file kept name e := by
  rw [written, written, (same.content e (.refl e)).1, same.now_eq wf wf']
  cases found : file.kept[name]? with
  | none => rfl
  | some keep => simp only [Option.elim, same.youngWrites_eq wf wf' agree (ordered.isAbove found)]

end SamePast

namespace Reordering

variable (moved : Reordering place)
include moved

theorem message : Message (place d) (place e) ↔ Message d e := by
  simp only [Message, moved.lines]

theorem causal_iff : place d ≼ place e ↔ d ≼ e := by
  constructor
  · generalize target : place e = e'
    intro causal
    induction causal generalizing e with
    | refl => exact moved.one_to_one _ _ target ▸ .refl _
    | @step c' _ _ edge ih =>
      obtain ⟨c, rfl⟩ := moved.onto c'
      subst target
      rcases edge with ⟨same, lt, _⟩ | message
      · rw [moved.lines, moved.lines] at same
        exact (ih rfl).trans <| causal_of_le same <| Fin.not_lt.1 fun back =>
          Fin.lt_asymm lt (moved.lifelines_in_order e c same.symm back)
      · exact (ih rfl).step (.inr (moved.message.1 message))
  · intro causal
    induction causal with
    | refl => exact .refl _
    | step _ edge ih =>
      rcases edge with ⟨same, lt, _⟩ | message
      · exact ih.trans <| causal_of_le (by rw [moved.lines, moved.lines, same]) <|
          Fin.le_of_lt (moved.lifelines_in_order _ _ same lt)
      · exact ih.step (.inr (moved.message.2 message))

theorem samePast (e : run.Event) : SamePast place e where
  content d _ := by simp [moved.lines]
  order _ _ _ _ := moved.causal_iff
  onto d' causal := by
    obtain ⟨d, rfl⟩ := moved.onto d'
    exact ⟨d, moved.causal_iff.1 causal, rfl⟩

theorem wellFormed (wf : run.WellFormed) : other.WellFormed := by
  refine ⟨fun d' id sends e' also => ?_, fun e' id receives => ?_⟩
  · obtain ⟨⟨d, rfl⟩, e, rfl⟩ := And.intro (moved.onto d') (moved.onto e')
    rw [moved.lines] at sends also
    rw [wf.1 d id sends e also]
  · obtain ⟨e, rfl⟩ := moved.onto e'
    rw [moved.lines] at receives
    obtain ⟨d, _, sends⟩ := wf.2 e id receives
    exact ⟨place d, moved.sends_first d e ⟨id, sends, receives⟩, moved.lines d ▸ sends⟩

end Reordering

end Hitherto.Guards.Run
