import Hitherto.Settlement.Proofs.Histories
import Hitherto.Settlement.Store

/-!
# From order to values

Nothing here depends on the machine. If the writes to each place land and are undone as on a stack,
and each kept write finds just the kept ones before it, then the store is that of the serial run.
-/

namespace Hitherto.Settlement

variable {Value : Type} {tools : Tools Value} {h : List Event} {timeline past : List Moment}
  {a b : Ref} {p : Place} {pre post : List Ref}

/-- The order of the serial run, on all calls. -/
def Ahead (h : List Event) (a b : Ref) : Prop :=
  a.1 < b.1 ∨ a.1 = b.1 ∧ (callOf h a).Before a.2 (callOf h b) b.2

theorem Ahead.asymm (ahead : Ahead h a b) : ¬Ahead h b a := by
  unfold Ahead Call.Before at *; omega

theorem Ahead.total (h : List Event) (a b : Ref) : Ahead h a b ∨ a = b ∨ Ahead h b a := by
  rw [Prod.ext_iff]; unfold Ahead Call.Before; omega

theorem serialOrder_sorted : (serialOrder h).Pairwise (Ahead h) := by
  refine List.pairwise_flatMap.2 ⟨fun e _ => List.pairwise_flatMap.2 ⟨fun stage _ => ?_, ?_⟩, ?_⟩
  · refine List.pairwise_filter.2 (List.pairwise_map.2 (List.pairwise_lt_range.imp ?_))
    exact fun lt m n =>
      .inr ⟨rfl, .inr ⟨(of_decide_eq_true m).1.trans (of_decide_eq_true n).1.symm, lt⟩⟩
  · refine (show [0, 1, 2].Pairwise (· < ·) by decide).imp fun lt a inA b inB => ?_
    simp only [List.mem_filter, List.mem_map, decide_eq_true_eq] at inA inB
    obtain ⟨⟨_, _, rfl⟩, rfl, _⟩ := inA
    obtain ⟨⟨_, _, rfl⟩, rfl, _⟩ := inB
    exact .inr ⟨rfl, .inl lt⟩
  · refine List.pairwise_lt_range.imp fun lt a inA b inB => ?_
    simp only [List.mem_flatMap, List.mem_filter, List.mem_map] at inA inB
    obtain ⟨_, _, ⟨_, _, rfl⟩, _⟩ := inA
    obtain ⟨_, _, ⟨_, _, rfl⟩, _⟩ := inB
    exact .inl lt

theorem mem_serialOrder : a ∈ serialOrder h ↔
    Kept h a ∧ a.1 < nextEpoch h ∧ a.2 ≤ (audit h a.1).count := by
  simp only [serialOrder, List.mem_flatMap, List.mem_filter, List.mem_map, List.mem_range,
    decide_eq_true_eq]
  constructor
  · rintro ⟨_, born, _, _, ⟨_, taken, rfl⟩, _, kept⟩
    exact ⟨kept, born, Nat.le_of_lt_succ taken⟩
  · rintro ⟨kept, born, taken⟩
    exact ⟨_, born, _, by unfold Call.stage; (repeat' split) <;> simp,
      ⟨_, Nat.lt_succ_of_le taken, rfl⟩, rfl, kept⟩

theorem mem_before (split : serialOrder h = pre ++ a :: post) :
    b ∈ pre ↔ b ∈ serialOrder h ∧ Ahead h b a := by
  have sorted := split ▸ serialOrder_sorted (h := h)
  rw [List.pairwise_append, List.pairwise_cons] at sorted
  have := @Ahead.asymm h
  grind

theorem Tools.serial_append (none : ∀ b ∈ post, ¬(callOf h b).sets p) :
    tools.serial h (pre ++ post) p = tools.serial h pre p := by
  induction post using snoc_induction with
  | nil => simp
  | snoc post b ih =>
    rw [← List.append_assoc, serial, List.foldl_append, List.foldl_cons, List.foldl_nil, apply,
      if_neg (none b (by simp))]
    exact ih fun b mem => none b (List.mem_append_left _ mem)

/-- The write has landed, and its undo has not. -/
def Live (past : List Moment) (a : Ref) : Prop := .lands a ∈ past ∧ .undoLands a ∉ past

theorem live_event {x} : Live (past ++ [.event x]) b ↔ Live past b := by simp [Live]

theorem live_lands : Live (past ++ [.lands a]) b ↔ Live past b ∨ b = a ∧ .undoLands a ∉ past := by
  grind [Live]

theorem live_undoLands : Live (past ++ [.undoLands a]) b ↔ Live past b ∧ b ≠ a := by grind [Live]

/-- The next moment changes whether write `a` is live. -/
def Acts (timeline past : List Moment) (a : Ref) : Prop :=
  past ++ [.lands a] <+: timeline ∨ past ++ [.undoLands a] <+: timeline ∧ Live past a

/-- The live writes to the places of `a` are just those that the serial run makes before it. -/
def Finds (h : List Event) (past : List Moment) (a : Ref) : Prop :=
  ∀ p b, (callOf h a).touches p → (callOf h b).sets p →
    (Live past b ↔ b ∈ serialOrder h ∧ Ahead h b a)

/-- What the machine's order gives. -/
structure Orderly (h : List Event) (timeline : List Moment) : Prop where
  fresh : ∀ {past a}, past ++ [.lands a] <+: timeline →
    .undoLands a ∉ past ∧ ((callOf h a).kind ≠ .read → .lands a ∉ past)
  top : ∀ {past a b p}, Acts timeline past a → (callOf h a).sets p → (callOf h b).sets p →
    Live past b → ¬Ahead h a b
  finds : ∀ {past a}, past ++ [.lands a] <+: timeline → (callOf h a).kind ≠ .read →
    a ∈ serialOrder h → Finds h past a

/-- If the writes to `p` that pass a test are a start of the serial run, `value` is its value. -/
def Tools.Right (tools : Tools Value) (h : List Event) (test : Ref → Prop) (p : Place)
    (value : Value) : Prop :=
  ∀ pre, pre <+: serialOrder h → (∀ b, (callOf h b).sets p → (test b ↔ b ∈ pre)) →
    value = tools.serial h pre p

theorem Tools.Right.congr {test test' : Ref → Prop} {value} (right : tools.Right h test p value)
    (same : ∀ b, (callOf h b).sets p → (test b ↔ test' b)) : tools.Right h test' p value :=
  fun pre start cut => right pre start fun b sets => (same b sets).trans (cut b sets)

structure Tools.Agrees (tools : Tools Value) (h : List Event) (past : List Moment)
    (o : Outside Value) : Prop where
  live : ∀ a, (o.image a).isSome ↔ Live past a
  store : ∀ p, tools.Right h (Live past) p (o.store p)
  image : ∀ a image p, o.image a = some image → (callOf h a).sets p →
    tools.Right h (fun b => Live past b ∧ Ahead h b a) p (image p)

namespace Tools.Agrees

variable {o : Outside Value}

theorem view (old : tools.Agrees h past o) (split : serialOrder h = pre ++ a :: post)
    (finds : Finds h past a) :
    (callOf h a).view o.store = (callOf h a).view (tools.serial h pre) := by
  funext p
  unfold Call.view
  split
  next touches =>
    rw [old.store p pre ⟨_, split.symm⟩ fun b sets =>
      (finds p b touches sets).trans (mem_before split).symm]
  · rfl

theorem lands (old : tools.Agrees h past o) (orderly : Orderly h timeline)
    (next : past ++ [.lands a] <+: timeline) :
    tools.Agrees h (past ++ [.lands a]) (tools.happen h o (.lands a)) := by
  obtain ⟨standing, fresh⟩ := orderly.fresh next
  have live {b} : Live (past ++ [.lands a]) b ↔ Live past b ∨ b = a := by
    simp [live_lands, standing]
  have below {b p} (setsA : (callOf h a).sets p) (setsB : (callOf h b).sets p)
      (is : Live past b) : Ahead h b a :=
    ((Ahead.total h a b).resolve_left (orderly.top (.inl next) setsA setsB is)).resolve_left
      fun same => fresh setsA.1 (same ▸ is.1)
  have asymm := @Ahead.asymm h
  refine ⟨fun b => ?_, fun p => ?_, fun c image p found sets => ?_⟩
  · have := old.live b
    grind [happen]
  · simp only [happen, apply]
    split
    case isFalse => exact (old.store p).congr (by grind)
    rename_i sets
    rintro pre ⟨rest, split⟩ cut
    obtain ⟨pre, post, rfl⟩ := List.append_of_mem ((cut a sets).1 (live.2 (.inr rfl)))
    rw [List.append_assoc, List.cons_append] at split
    have sorted := split ▸ serialOrder_sorted (h := h)
    have later := (List.pairwise_cons.1 (List.pairwise_append.1 sorted).2.1).1
    rw [old.view split.symm (orderly.finds next sets.1 (by simp [← split])), List.append_cons,
      serial_append fun b mem also => ?_]
    · simp [serial, apply, sets]
    have ahead := later b (List.mem_append_left _ mem)
    obtain is | rfl := live.1 ((cut b also).2 (by simp [mem]))
    · exact asymm ahead (below sets also is)
    · exact asymm ahead ahead
  · simp only [happen] at found
    split at found
    next same =>
      cases found
      subst same
      exact (old.store p).congr fun b also => by have := @below b p sets also; grind
    · refine (old.image c image p found sets).congr fun b also => ?_
      have := (old.live c).1 (by simp [found])
      have := fun setsA => @below c p setsA sets
      grind

theorem undoLands (old : tools.Agrees h past o) (orderly : Orderly h timeline)
    (next : past ++ [.undoLands a] <+: timeline) :
    tools.Agrees h (past ++ [.undoLands a]) (tools.happen h o (.undoLands a)) := by
  have live := @live_undoLands past a
  have top {b p} (is : Live past a) := orderly.top (b := b) (p := p) (.inr ⟨next, is⟩)
  have asymm := @Ahead.asymm h
  refine ⟨fun b => ?_, fun p => ?_, fun c image p found sets => ?_⟩
  · have := old.live b
    grind [happen]
  · have isLive := old.live a
    simp only [happen]
    split
    case isFalse => exact (old.store p).congr (by grind)
    rename_i sets
    cases found : o.image a with
    | none => exact (old.store p).congr (by grind)
    | some image =>
      refine (old.image a image p found sets).congr fun b also => ?_
      have := top (isLive.1 (by simp [found])) sets also
      have := Ahead.total h a b
      grind
  · simp only [happen] at found
    split at found
    · cases found
    refine (old.image c image p found sets).congr fun b also => ?_
    have := (old.live c).1 (by simp [found])
    have := fun is setsA => @top c p is setsA sets
    grind

end Tools.Agrees

theorem Orderly.agrees (orderly : Orderly h timeline) (tools : Tools Value)
    (start : past <+: timeline) : tools.Agrees h past (tools.outside h past) := by
  induction past using snoc_induction with
  | nil =>
    refine ⟨by simp [Tools.outside, Live], fun p pre _ cut => ?_, nofun⟩
    exact (tools.serial_append (pre := []) fun b mem sets => nomatch ((cut b sets).2 mem).1).symm
  | snoc past x ih =>
    have old := ih ((List.prefix_append ..).trans start)
    rw [Tools.outside, List.foldl_append]
    cases x with
    | lands => exact old.lands orderly start
    | undoLands => exact old.undoLands orderly start
    | event x =>
      have same : Live (past ++ [.event x]) = Live past := by funext b; rw [live_event]
      exact ⟨same ▸ old.live, same ▸ old.store, same ▸ old.image⟩

end Hitherto.Settlement
