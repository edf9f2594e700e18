import Hitherto.Guards.Proofs.Entries
import Hitherto.Guards.Proofs.Valuation

/-! Given the right memory and the right news, an event is evaluated rightly. Both monitors rest on
this. -/

namespace Hitherto.Guards

open Run

attribute [-simp] Fin.getElem_fin

variable {run : Run} {e : run.Event} {guard : Guard} {f : Formula} {view : View} {keep : Keep}
  {memory : Memory} {news : News} {name : Nat}

/-- All that the stamps say is true, as far as the guard asks. -/
structure News.Right (guard : Guard) (news : News) (e : run.Event) : Prop where
  truth : ∀ A ≠ run[e].lifeline, ∀ f, .at A f ∈ guard.parts →
    (news.truth A f ↔ HoldsIn guard (.at A f) e)
  value : ∀ A ≠ run[e].lifeline, ∀ reading ∈ guard.readingsAt A,
    news.value A reading = (latestOn A e).elim .undefined (readAt guard · reading)
  seen : ∀ f, .seen f ∈ guard.parts → (news.seen (.seen f) ↔ ∃ d, Before e d ∧ HoldsIn guard f d)

/-- All that the view says of `e` is true. Some kept names may be still to run. -/
structure View.Right (guard : Guard) (view : View) (e : run.Event) : Prop where
  file : view.file = guard.toFile
  lifeline : view.lifeline = run[e].lifeline
  variables : ∀ name, view.variables.lookup name = variableAt e name
  label : view.label = run[e].label
  now : view.now = now e
  old : view.old.Remembers guard (previous e)
  oldEntries : view.oldEntries = view.old.entries
  news : view.news.Right guard e
  entries : ∀ name < view.entries.length, ∀ keep, guard.kept[name]? = some keep →
    keep.Tracks guard (view.entries[name]?.getD []) e

/-- If this reads a kept name, that has run. -/
def View.Ready (guard : Guard) (view : View) (reading : Reading) : Prop :=
  reading.isAbove view.entries.length ∨ view.entries.length = guard.kept.length

theorem View.truths_eq :
    ∀ operands : Operands, view.truths operands = operands.toList.map view.truth
  | .nil => rfl
  | .cons _ rest => congrArg _ (truths_eq rest)

variable (wf : run.WellFormed)
include wf

/-- G57. Of the writes before `e`, those left at the start of `e` are the young ones. -/
theorem Memory.Remembers.represents (old : memory.Remembers guard (previous e))
    (found : guard.kept[name]? = some keep) {time : Rat} (le : now e ≤ time) :
    keep.Represents (keep.expire time (memory.entries[name]?.getD []))
      ((previous e).elim [] (youngWrites guard.toFile (keptAt guard.toFile) keep time)) := by
  have held := old.entries name keep found
  cases before : previous e <;> simp only [before, Option.elim] at held ⊢
  · rw [held]; exact Keep.represents_nil
  · exact held.later time (Rat.le_trans (now_mono wf (previous_upTo wf before)) le)

theorem Memory.Remembers.tracks (old : memory.Remembers guard (previous e))
    (found : guard.kept[name]? = some keep) :
    keep.Tracks guard ((writesAt guard.toFile (keptAt guard.toFile) keep e).foldl
      (keep.store (now e)) (keep.expire (now e) (memory.entries[name]?.getD []))) e where
  young := by rw [Keep.expire_young Keep.isYoung_self, Keep.expire_expire Rat.le_refl]
  later time le := by
    have before := old.represents wf found le
    rw [youngWrites_unfold wf]
    split
    next young =>
      rw [Keep.expire_young young, Keep.expire_expire le]
      exact before.storeAll _
    next expired =>
      have none : (previous e).elim [] (youngWrites guard.toFile (keptAt guard.toFile) keep time)
          = [] := by
        cases found : previous e with
        | none => rfl
        | some p =>
          refine List.flatMap_eq_nil_iff.2 fun d is => (expired ?_).elim
          have ⟨earlier, young⟩ := List.mem_filter.1 is
          exact Keep.isYoung_mono young Rat.le_refl <|
            now_mono wf ((mem_history.1 earlier).trans (previous_upTo wf found))
      rw [none] at before ⊢
      rw [Keep.expire_old expired (by simpa [Keep.expire_expire le] using before.few)]
      exact Keep.represents_nil

theorem read_of_tracks {entries : List (List Entry)}
    (tracks : ∀ keep, guard.kept[name]? = some keep →
      keep.Tracks guard (entries[name]?.getD []) e) :
    guard.read run[e].lifeline entries name = keptAt guard.toFile name e := by
  rw [keptAt_faithful wf guard.ordered, written, File.read]
  cases found : guard.kept[name]? with
  | none => rfl
  | some keep =>
    have ⟨young, later⟩ := tracks keep found
    exact congrArg (keep.datum _) (young ▸ (later _ Rat.le_refl).rows)

namespace View.Right

variable (right : view.Right guard e)
include right

theorem read {reading : Reading} (ready : view.Ready guard reading) :
    view.read guard.toFile reading = readAt guard e reading := by
  cases reading <;> simp only [Locals.read, readAt, readWith, right.variables, right.label,
    right.now, right.lifeline, right.oldEntries]
  case kept name =>
    exact read_of_tracks wf fun keep found =>
      right.entries name (by grind [Ready, Reading.isAbove]) keep found
  case old name =>
    have held := right.old.entries name
    cases before : previous e <;> simp only [before, Option.elim_none, Option.elim_some] at held ⊢
    · rw [File.read]
      cases found : guard.kept[name]? with
      | none => rfl
      | some keep => rw [held keep found]; rfl
    · exact (previous_upTo wf before).1 ▸ read_of_tracks wf held

theorem value {t : Term} (ready : view.Ready guard t.reading)
    (covered : ∀ A reading, t = .remote A reading → reading ∈ guard.readingsAt A) :
    view.value t = valueWith guard.toFile (keptAt guard.toFile) e t := by
  cases t <;> rw [View.value, right.file]
  case here => exact right.read wf ready
  case remote A reading =>
    rw [right.lifeline]
    split
    next own => rw [own, valueWith, latestOn_self wf]; exact right.read wf ready
    next other => exact right.news.value A other _ (covered A _ rfl)

theorem witness {seconds : Rat} {g : Formula} {a b : Bool}
    (part : .sinceWithin seconds f g ∈ guard.parts) (left : a ↔ HoldsIn guard f e)
    (start : b ↔ HoldsIn guard g e) :
    view.witness (.sinceWithin seconds f g) seconds a b =
      witnessTime seconds (HoldsIn guard f) (HoldsIn guard g) e := by
  rw [witnessTime_unfold wf, View.witness, right.now, right.old.witnesses _ _ _ part]
  cases a <;> cases b <;> simp [← left, ← start]

theorem truth (part : f ∈ guard.parts) (ready : ∀ t ∈ f.terms, view.Ready guard t.reading) :
    view.truth f ↔ HoldsIn guard f e := by
  induction f using Formula.byOperands with
  | step f deeper =>
    have ih g (operand : g ∈ f.operands) := deeper g operand (Guard.operand part operand)
      fun t is => ready t (Formula.terms_trans is (Formula.operand_parts operand))
    have old := right.old.truths
    clear deeper
    unfold HoldsIn at *
    cases f <;> simp only [Formula.operands, List.forall_mem_cons] at ih
    case const => rfl
    case on => simp [View.truth, HoldsWith, right.lifeline]
    case atom =>
      rw [View.truth, HoldsWith, truths_eq, truthsWith_eq, right.file, Bool.coe_iff_coe]
      congr 1 <;> refine List.map_congr_left fun _ is => ?_
      · exact right.value wf (ready _ (Formula.atom_terms is)) fun _ _ equal =>
          Guard.part_reading part (equal ▸ Formula.atom_terms is)
      · exact Bool.eq_iff_iff.2 (by simpa using ih _ is)
    case not => simp [View.truth, HoldsWith, ← ih.1]
    case and f g | or f g | implies f g | iff f g =>
      rw [View.truth, HoldsWith, ← ih.1, ← ih.2.1]
      cases view.truth f <;> simp
    case prev f => simp [View.truth, HoldsWith, old f (Guard.operand part)]
    case since =>
      rw [since_unfold wf]
      simp [View.truth, ih.1, ih.2.1, old _ part]
    case sinceWithin =>
      rw [View.truth, right.witness wf part ih.1 ih.2.1]
      exact witnessTime_isSome wf
    case once =>
      rw [once_unfold wf]
      simp [View.truth, ih.1, old _ part]
    case historically =>
      have first : view.old.number = 0 ↔ previous e = none := by
        rw [right.old.number]
        cases previous e <;> simp [Nat.ne_of_gt number_pos]
      rw [historically_unfold wf]
      simp [View.truth, ih.1, old _ part, first]
    case seen f =>
      rw [seen_unfold]
      simp [View.truth, ih.1, right.news.seen f part]
    case «at» A f =>
      rw [View.truth, right.lifeline]
      split
      next own => simp [own, HoldsWith, latestOn_self wf, ih.1]
      next other => exact right.news.truth A other f part

/-- The lines of the next name read only names that have run (G47). -/
theorem runLines (found : guard.kept[view.entries.length]? = some keep) :
    (view.runLines keep).Right guard e := by
  have kept := List.mem_of_getElem? found
  have ready t (is : t ∈ keep.allTerms) : view.Ready guard t.reading :=
    .inl (guard.ordered.isAbove found t is)
  have writes : view.writes keep = writesAt guard.toFile (keptAt guard.toFile) keep e := by
    rw [View.writes, writesAt, right.lifeline]
    congr 2 <;> refine List.map_congr_left fun _ is => ?_
    · have is := List.mem_append_left (keep.operands.flatMap Formula.terms) is
      exact right.value wf (ready _ is) fun _ _ equal => Guard.line_reading kept (equal ▸ is)
    · exact Bool.eq_iff_iff.2 <| by
        simpa using right.truth wf (Guard.line_part kept is) (ready · <| Keep.operand_terms is ·)
  refine { right with entries := fun name bound other also => ?_ }
  by_cases earlier : name < view.entries.length
  · simpa only [View.runLines, List.getElem?_append_left earlier]
      using right.entries name earlier other also
  · obtain rfl : name = view.entries.length := by grind [View.runLines]
    obtain rfl := Option.some.inj (found.symm.trans also)
    simpa [View.runLines, writes, right.now] using right.old.tracks wf found

end View.Right

/-- The view is right, and every kept name has run. -/
structure View.Complete (guard : Guard) (view : View) (e : run.Event) : Prop
    extends view.Right guard e where
  all : view.entries.length = guard.kept.length

theorem Memory.Remembers.complete (old : memory.Remembers guard (previous e))
    (right : news.Right guard e) : (memory.viewWith guard.toFile run[e] news).Complete guard e := by
  have start : (memory.begin guard.toFile run[e] news).Right guard e :=
    { file := rfl, lifeline := rfl, label := rfl, oldEntries := rfl, old, news := right
      entries := nofun
      now := by rw [now_unfold wf, ← old.clock]; rfl
      variables name := by rw [variableAt_unfold wf, ← old.variables]; exact lookup_overwrite .. }
  have ⟨right, all⟩ := Array.foldl_induction (as := guard.kept.toArray)
    (fun n (view : View) => view.Right guard e ∧ view.entries.length = n) ⟨start, rfl⟩
    (f := View.runLines) fun n view ⟨right, length⟩ =>
      ⟨right.runLines wf (by simp [length, Fin.getElem_fin]), by simp [View.runLines, length]⟩
  rw [List.foldl_toArray] at right all
  exact ⟨right, all⟩

namespace View.Complete

variable (complete : view.Complete guard e)
include complete

theorem reads (reading : Reading) : view.read guard.toFile reading = readAt guard e reading :=
  complete.read wf (.inr complete.all)

theorem holds (part : f ∈ guard.parts) : view.truth f ↔ HoldsIn guard f e :=
  complete.truth wf part fun _ _ => .inr complete.all

theorem remembers : (view.memory guard).Remembers guard (some e) where
  number := (congrArg (· + 1) complete.old.number).trans (number_unfold wf).symm
  variables := complete.variables
  truths f part := by simp [View.memory, part, complete.holds wf part]
  clock := congrArg some complete.now
  witnesses seconds f g part := by
    rw [View.memory, lookup_filterMap view.cell (.inl part)]
    exact complete.witness wf part (complete.holds wf (Guard.operand part))
      (complete.holds wf (Guard.operand part))
  entries name keep found := complete.entries name (by grind [complete.all]) keep found

end View.Complete

end Hitherto.Guards
