import Hitherto.Settlement.Proofs.Outcomes
import Hitherto.Settlement.Proofs.Repeats
import Hitherto.Settlement.Proofs.Turns
import Hitherto.Settlement.Proofs.Values

/-!
# The store is that of a serial run

Truthful tools act on the store only while the machine holds their call *under way*. While a call is
under way, no conflicting call that follows it in the serial order is live, and none that will be
kept has been run. That is all that `Values.lean` needs.
-/

namespace Hitherto.Settlement

variable {h : List Event} {w saved w₀ saved₀ : World} {timeline past : List Moment} {a b : Ref}
  {p : Place}

theorem conflict_of_place {c d : Call} (touches : c.touches p) (sets : d.sets p) :
    conflict c.claims d.claims := by
  obtain ⟨first, inC, prefixC⟩ := List.any_eq_true.1 touches
  obtain ⟨second, inD, prefixD⟩ := List.any_eq_true.1 sets.2
  refine conflict_iff.2 ⟨_, List.mem_map_of_mem inC, _, List.mem_map_of_mem inD, ?_⟩
  rw [List.isPrefixOf_iff_prefix] at prefixC prefixD
  simpa [Claim.conflicts, sets.1] using List.prefix_or_prefix_of_prefix prefixC prefixD

abbrev Entry.underWay (x : Entry) : Prop := x.state = .started ∨ x.state = .undoing

namespace Sound

variable {t d : Tx} {a : Audit} {m n : Nat}

/-- What the story says of a call that has been run, in each of its states. -/
theorem fate (sound : Sound t d a) (reached : (t.calls.get n).reached) :
    let x := t.calls.get n
    let y := a.story n
    x.state = .started ∧ y.attempt = .run ∨ x.state = .undoing ∨ x.state = .done ∧ y.done ∨
      y.undone ∨ y.abandoned ∨
      (y.writes → y.missed) ∧ (t.hopeful → t.phase ≠ .aborted → y.word ≠ none) := by
  have := sound.call n
  have := (t.calls.get n).state.cases
  intro x y
  simp only [x, y]
  clauses

theorem underWay (sound : Sound t d a) (is : (t.calls.get n).underWay) :
    let x := t.calls.get n
    (x.call.kind ≠ .read ∨ t.phase ≠ .aborted → t.unsettled) ∧
      (x.state = .started → t.committed → x.call.deferred) ∧
      (x.state = .undoing → x.call.kind = .reversible ∧ (t.hopeful → t.active ∧ x.unwanted)) := by
  have := sound.call n
  have := sound.phases.2.1
  have := (t.calls.get n).call.kinds
  intro x
  simp only [x]
  clauses

/-- Call `n` has been run, though it follows call `m`, which conflicts with it and is under way. -/
theorem jumped (sound : Sound t d a) (turns : t.InTurn) (is : (t.calls.get m).underWay)
    (reached : (t.calls.get n).reached)
    (before : (t.calls.get m).call.Before m (t.calls.get n).call n)
    (conflicting : conflict (t.calls.get m).call.claims (t.calls.get n).call.claims) :
    ¬(t.calls.get n).standing ∧ ¬(t.calls.get n).call.deferred ∧
      (t.hopeful → (a.story n).givenUp) := by
  have := (sound.underWay is).2
  have := turns m n
  have := sound.phases.1
  have : ((t.calls.get n).call.deferred → t.committed) ∧
      (t.active → (t.calls.get n).unwanted = (a.story n).givenUp) := by
    have := sound.call n
    clear turns before conflicting is
    clauses
  have stage (c : Call) : c.stage = 0 ↔ ¬c.deferred := by grind [Call.stage]
  have := stage (t.calls.get m).call
  have := stage (t.calls.get n).call
  clear turns stage
  simp only [InTurn] at *
  grind (splits := 40)

end Sound

theorem Ran.mono {start : List Event} {e n} (ran : Ran start e n) (part : start <+: h) :
    Ran h e n := ran.imp fun _ mem => part.subset mem

theorem Reachable.kept_iff (r : Reachable h w saved) : a ∈ serialOrder h ↔ Kept h a := by
  refine mem_serialOrder.trans ⟨(·.1), fun kept => ?_⟩
  have ran := (story_shown ..).1 (.inl kept.2.1.1)
  exact ⟨kept, r.born_of_ran ran, ((r.sound _).taken (attempted_of_ran ran)).2⟩

theorem eventsIn_lands : eventsIn (past ++ [.lands a]) = eventsIn past := by simp [eventsIn]

namespace Faithful

variable (f : Faithful timeline h)
include f

theorem start (part : past <+: timeline) : eventsIn past <+: h := f.events ▸ part.filterMap _

theorem landed (part : past <+: timeline) (landed : .lands a ∈ past) :
    0 < (story (eventsIn past) a.1 a.2).loose :=
  Nat.lt_of_lt_of_le (List.count_pos_iff.2 landed) (f.truthful past part a).1

theorem ran (part : past <+: timeline) (landed : .lands a ∈ past) : Ran (eventsIn past) a.1 a.2 :=
  (story_shown ..).1 (.inr (f.landed part landed))

theorem ran_next (next : past ++ [.lands a] <+: timeline) : Ran (eventsIn past) a.1 a.2 :=
  eventsIn_lands ▸ f.ran next (by simp)

/-- A write that may land, or has and is not undone, is under way or done. -/
theorem state (part : past <+: timeline) (r₀ : Reachable (eventsIn past) w₀ saved₀)
    (writes : (callOf h a).kind ≠ .read) (loose : 0 < (story (eventsIn past) a.1 a.2).loose)
    (standing : .undoLands a ∉ past) :
    ((w₀ a.1).calls.get a.2).underWay ∨
      ((w₀ a.1).calls.get a.2).state = .done ∧ (story (eventsIn past) a.1 a.2).done := by
  obtain ⟨reached, _, same, _⟩ :=
    r₀.knew (f.start part) ((story_shown ..).1 (.inr loose)) (.inl writes)
  have := (r₀.sound a.1).fate reached
  have := fun undone => standing ((f.truthful past part a).2.2.2.1 undone)
  have := fun abandoned =>
    f.thorough a.1 ((f.start part).subset ((story_shown _ a.1 a.2).2.2 abandoned))
  rw [callOf, ← same] at writes
  unfold story at *
  grind

variable (r : Reachable h w saved)
include r

theorem fresh (next : past ++ [.lands a] <+: timeline) :
    .undoLands a ∉ past ∧ ((callOf h a).kind ≠ .read → .lands a ∉ past) := by
  obtain ⟨bounded, once, _, _, last⟩ := f.truthful _ next a
  refine ⟨fun undone => (last (List.mem_append_left _ undone)).2 (by simp), fun writes landed => ?_⟩
  have part := f.start ((List.prefix_append ..).trans next)
  obtain ⟨_, _, r₀, _⟩ := r.earlier part
  have same := (r₀.knew part (f.ran_next next) (.inl writes)).2.2.1
  have := (r₀.one_loose a.1 a.2).2 (by rwa [Story.writes, same])
  have := List.count_pos_iff.2 landed
  rw [eventsIn_lands, List.count_append, List.count_singleton_self] at bounded once
  grind

theorem acts (acts : Acts timeline past a) (writes : (callOf h a).kind ≠ .read) :
    past <+: timeline ∧ Ran (eventsIn past) a.1 a.2 ∧ ∀ {w₀ saved₀},
      Reachable (eventsIn past) w₀ saved₀ → ((w₀ a.1).calls.get a.2).underWay := by
  obtain next | ⟨next, live⟩ := acts <;> have part := (List.prefix_append ..).trans next
  · refine ⟨part, f.ran_next next, fun r₀ => ?_⟩
    obtain ⟨standing, fresh⟩ := f.fresh r next
    have loose := eventsIn_lands ▸ f.landed (a := a) next (by simp)
    refine (f.state part r₀ writes loose standing).resolve_right
      fun ⟨_, done⟩ => fresh writes ((f.truthful past part a).2.2.1 ?_ done)
    rwa [Story.writes, (r₀.knew (f.start part) (f.ran_next next) (.inl writes)).2.2.1]
  · refine ⟨part, f.ran part live.1, fun r₀ => ?_⟩
    refine (f.state part r₀ writes (f.landed part live.1) live.2).resolve_right fun ⟨_, done⟩ => ?_
    have given := ((f.truthful _ next a).2.2.2.2 (by simp)).1
    exact nomatch done.1.symm.trans ((r₀.one_loose a.1 a.2).1 (by simpa [eventsIn] using given))

omit r in
/-- No live write follows a conflicting call that is under way. -/
theorem none_live (part : past <+: timeline) (r₀ : Reachable (eventsIn past) w₀ saved₀)
    (is : ((w₀ a.1).calls.get a.2).underWay) (unsettled : (w₀ a.1).unsettled)
    (call : ((w₀ a.1).calls.get a.2).call = callOf h a) (touches : (callOf h a).touches p)
    (sets : (callOf h b).sets p) (live : Live past b) : ¬Ahead h a b := by
  obtain ⟨reached, callB, _⟩ := r₀.knew (f.start part) (f.ran part live.1) (.inl sets.1)
  have conflicting := conflict_of_place touches sets
  rw [← call, callOf, ← callB] at conflicting
  rintro (earlier | ⟨same, before⟩)
  · exact r₀.write_excludes earlier unsettled (by grind) ⟨reached, callB ▸ sets.1⟩ conflicting
  have state := f.state part r₀ sets.1 (f.landed part live.1) live.2
  have writes := sets.1
  rw [callOf, ← callB] at writes
  rw [← call, callOf, ← callB] at before
  rw [same] at is before conflicting
  have := (r₀.sound b.1).jumped (r₀.inTurn _).1 is reached before conflicting
  have := ((w₀ b.1).calls.get b.2).call.kinds
  clear before conflicting call callB touches sets
  grind

theorem top (acts : Acts timeline past a) (setsA : (callOf h a).sets p)
    (setsB : (callOf h b).sets p) (live : Live past b) : ¬Ahead h a b := by
  obtain ⟨part, ran, underWay⟩ := f.acts r acts setsA.1
  obtain ⟨_, _, r₀, _⟩ := r.earlier (f.start part)
  have call := (r₀.knew (f.start part) ran (.inl setsA.1)).2.1
  exact f.none_live part r₀ (underWay r₀)
    (((r₀.sound a.1).underWay (underWay r₀)).1 (.inl (call ▸ setsA.1))) call setsA.2 setsB live

/-- A kept call is run only once each earlier transaction with a conflicting write has settled. -/
theorem waited (part : past <+: timeline) (kept : Kept h a) (ran : Ran (eventsIn past) a.1 a.2)
    (touches : (callOf h a).touches p) (sets : (callOf h b).sets p) (earlier : b.1 < a.1)
    (ranB : Ran h b.1 b.2) : Settled (eventsIn past) b.1 :=
  Classical.byContradiction fun unsettled => by
    have committed := (r.committed kept.1).2
    obtain ⟨more, whole⟩ := f.start part
    obtain ⟨shows, mem⟩ := ran
    obtain ⟨before, after, split⟩ := List.append_of_mem mem
    rw [split] at whole unsettled
    exact r.not_overtaken committed ⟨earlier,
      ⟨before, _, after ++ more, by simp [← whole],
        fun settled => unsettled (settled.imp fun _ => List.mem_append_left _), shows, rfl⟩,
      .inr (.inr (.inr committed)), attempted_of_ran ranB, .inl sets.1,
      conflict_symm (conflict_of_place touches sets)⟩

/-- Once a kept call has been run, no conflicting write before it lands or is undone. -/
theorem frozen (kept : Kept h a) (ran : Ran (eventsIn past) a.1 a.2)
    (touches : (callOf h a).touches p) (sets : (callOf h b).sets p) (ahead : Ahead h b a) :
    ¬Acts timeline past b := fun acts => by
  obtain ⟨part, ranB, underWay⟩ := f.acts r acts sets.1
  obtain ⟨w₀, _, r₀, hope⟩ := r.earlier (f.start part)
  have is := underWay r₀
  have callB := (r₀.knew (f.start part) ranB (.inl sets.1)).2.1
  obtain earlier | ⟨same, before⟩ := ahead
  · have := r₀.settled_iff.1 <|
      f.waited r part kept ran touches sets earlier (ranB.mono (f.start part))
    have := ((r₀.sound b.1).underWay is).1 (.inl (callB ▸ sets.1))
    grind
  have hopeful := hope _ (r₀.born_of_ran ran) (.inr (.inr (.inr (r.committed kept.1).2)))
  obtain ⟨reached, callA, _⟩ := r₀.knew (f.start part) ran (.inr hopeful)
  have conflicting := conflict_symm (conflict_of_place touches sets)
  rw [callOf, callOf, ← callA, ← callB, same] at before conflicting
  obtain ⟨more, rfl⟩ := f.start part
  exact Bool.eq_false_iff.1 kept.2.2 <| givenUp_append (more := more) <|
    ((r₀.sound a.1).jumped (r₀.inTurn _).1 (same ▸ is) reached before conflicting).2.2 hopeful

/-- In the end, a settled transaction's live writes are its kept ones. -/
theorem live_iff (writes : (callOf h a).kind ≠ .read) (settled : Ran h a.1 a.2 → Settled h a.1) :
    Live timeline a ↔ a ∈ serialOrder h := by
  rw [r.kept_iff]
  obtain ⟨_, _, done, undone, given⟩ := f.truthful timeline (List.prefix_refl _) a
  have whole := f.events
  subst whole
  constructor
  · intro live
    have loose := f.landed (List.prefix_refl _) live.1
    have ran := f.ran (List.prefix_refl _) live.1
    have phase := r.settled_iff.1 (settled ran)
    have call := (r.knew (List.prefix_refl _) ran (.inl writes)).2.1
    obtain is | ⟨_, done⟩ := f.state (List.prefix_refl _) r writes loose live.2
    · have := ((r.sound a.1).underWay is).1 (.inl (call ▸ writes))
      grind
    have stays : ¬(story (eventsIn timeline) a.1 a.2).void := by grind
    obtain phase | phase := phase
    · exact ⟨(r.settle_iff ..).2 ⟨.inl phase, (r.sound _).phases.2.2.2.1 phase⟩, done,
        Bool.eq_false_iff.2 fun givenUp => stays <|
          ((r.sound _).kept phase ((r.sound _).phases.2.1 (.inr phase)) _ writes).2 givenUp⟩
    · obtain void | ⟨_, _, abandoned⟩ | ⟨_, _, missed, _⟩ := (r.sound _).void phase a.2 writes
      · exact absurd void stays
      · exact absurd ((story_shown ..).2.2 abandoned) (f.thorough _)
      · exact absurd missed.2 (Nat.ne_of_gt loose)
  · exact fun kept => ⟨done writes kept.2.1, fun landed =>
      nomatch kept.2.1.1.symm.trans ((r.one_loose ..).1 (given landed).1)⟩

theorem finds (kept : a ∈ serialOrder h) (looks : Looks timeline past a) : Finds h past a := by
  rw [r.kept_iff] at kept
  have part : past <+: timeline := looks.elim (·.1) ((List.prefix_append ..).trans ·.1)
  have ran : Ran (eventsIn past) a.1 a.2 :=
    looks.elim (fun reads => (story_shown ..).1 (.inl reads.2.2.1)) (f.ran_next ·.1)
  obtain ⟨w₀, _, r₀, hope⟩ := r.earlier (f.start part)
  have ⟨phase, committed⟩ := r.committed kept.1
  have hopeful := hope _ (r₀.born_of_ran ran) (.inr (.inr (.inr committed)))
  obtain ⟨reached, call, same, _⟩ := r₀.knew (f.start part) ran (.inr hopeful)
  have alive : (w₀ a.1).phase ≠ .aborted := fun aborted => by
    have settled := (f.start part).subset ((r₀.settle_iff a.1 _).2 ⟨.inr aborted, rfl⟩)
    exact (r₀.sound a.1).phases.2.2.2.2.1 aborted <|
      ((r.settle_iff ..).1 settled).2.symm.trans ((r.sound a.1).phases.2.2.2.1 phase)
  have is : ((w₀ a.1).calls.get a.2).underWay := by
    obtain ⟨_, _, attempt, word⟩ | ⟨next, writes⟩ := looks
    · have := (r₀.sound a.1).fate reached
      have := fun abandoned =>
        f.thorough a.1 ((f.start part).subset ((story_shown _ a.1 a.2).2.2 abandoned))
      clear hope call same kept
      unfold story at *
      grind
    · exact (f.acts r (.inl next) (by rwa [callOf, ← same])).2.2 r₀
  intro p b touches sets
  obtain later | rfl | ahead := Ahead.total h a b
  · exact iff_of_false (f.none_live part r₀ is (((r₀.sound a.1).underWay is).1 (.inr alive)) call
      touches sets · later) (later.asymm ·.2)
  · refine iff_of_false (fun live => ?_) fun ⟨_, ahead⟩ => ahead.asymm ahead
    obtain ⟨_, reads, _⟩ | ⟨next, _⟩ := looks
    · exact sets.1 (by rwa [callOf, ← same])
    · exact (f.fresh r next).2 sets.1 live.1
  have stays (more) (part : past ++ more <+: timeline) : Live past b ↔ Live (past ++ more) b := by
    induction more using snoc_induction with
    | nil => simp
    | snoc more x ih =>
      rw [← List.append_assoc] at part ⊢
      have still := f.frozen r (past := past ++ more) kept
        (ran.mono ((List.prefix_append ..).filterMap _)) touches sets ahead
      rw [ih ((List.prefix_append ..).trans part)]
      clear ih looks is hope hopeful reached
      cases x <;> simp only [live_event, live_lands, live_undoLands] <;> grind [Acts]
  have ⟨more, whole⟩ := part
  rw [stays more (whole ▸ List.prefix_refl _), whole, f.live_iff r sets.1, and_iff_left ahead]
  intro ranB
  obtain earlier | ⟨same, _⟩ := ahead
  · exact (f.waited r part kept ran touches sets earlier ranB).imp
      fun _ => ((f.start part).subset ·)
  · exact ⟨none, same ▸ kept.1⟩

theorem orderly : Orderly h timeline where
  fresh := f.fresh r
  top := f.top r
  finds next writes kept := f.finds r kept <| .inr ⟨next, by
    have part := f.start ((List.prefix_append ..).trans next)
    obtain ⟨_, _, r₀, _⟩ := r.earlier part
    rwa [Story.writes, (r₀.knew part (f.ran_next next) (.inl writes)).2.2.1]⟩

variable {Value : Type} (tools : Tools Value)

theorem sees_serial {pre post} (split : serialOrder h = pre ++ a :: post)
    (looks : Looks timeline past a) :
    (callOf h a).view (tools.real h past) = (callOf h a).view (tools.serial h pre) :=
  ((f.orderly r).agrees tools (looks.elim (·.1) ((List.prefix_append ..).trans ·.1))).view split
    (f.finds r (by simp [split]) looks)

theorem ends_serial (settled : ∀ a, Ran h a.1 a.2 → (callOf h a).sets p → Settled h a.1) :
    tools.real h timeline p = tools.serial h (serialOrder h) p :=
  ((f.orderly r).agrees tools (List.prefix_refl _)).store p _ (List.prefix_refl _) fun a sets =>
    f.live_iff r sets.1 (settled a · sets)

end Faithful

end Hitherto.Settlement
