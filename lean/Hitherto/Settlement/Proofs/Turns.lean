import Hitherto.Settlement.Proofs.Prefixes

/-!
# A transaction's own calls take turns

Conflicting calls start in call order (S10), releases go in release order (S17), and undos go
latest first (S20, S24). The same holds of the last record, and so after a crash.
-/

namespace Hitherto.Settlement

variable {h before after : List Event} {w saved : World} {t t' d : Tx} {a : Audit} {e m n : Nat}

/-- It is yet to be run, or has been run and has not ended. -/
abbrev Entry.pending (x : Entry) : Prop :=
  x.state = .waiting ∨ x.state = .queued ∨ x.state = .started

/-- Call `m`, which is `x`, and call `n`, which is `z`, have kept their turns. -/
def InTurn (active : Prop) (m : Nat) (x : Entry) (n : Nat) (z : Entry) : Prop :=
  (x.pending → z.reached →
    (x.call.deferred → z.call.deferred → ¬x.call.Before m z.call n) ∧
    (¬x.call.deferred → ¬z.call.deferred → m < n → ¬conflict x.call.claims z.call.claims)) ∧
  (m < n → x.state = .undoing → ¬z.standing) ∧
  (m < n → active → x.standing → x.unwanted → z.reached → z.unwanted)

def Tx.InTurn (t : Tx) : Prop :=
  ∀ m n, Settlement.InTurn t.active m (t.calls.get m) n (t.calls.get n)

/-- A call changes from `x` to `x'`, and begins neither its run nor its undo. -/
def Entry.Calm (x x' : Entry) : Prop :=
  x'.call = x.call ∧ (x'.reached → x.reached) ∧ (x'.pending → x.pending) ∧
    (x'.standing → x.standing) ∧ (x'.state = .undoing → x.state = .undoing)

theorem Entry.Calm.refl {x : Entry} : x.Calm x := ⟨rfl, id, id, id, id⟩

theorem Tx.InTurn.calm (old : t.InTurn) (calm : ∀ n, (t.calls.get n).Calm (t'.calls.get n))
    (active : t'.active → t.active ∧ ∀ n, (t'.calls.get n).unwanted = (t.calls.get n).unwanted) :
    t'.InTurn := fun m n => by
  obtain ⟨first, second, third⟩ := old m n
  obtain ⟨callₘ, _, pending, standingₘ, undoing⟩ := calm m
  obtain ⟨callₙ, reached, _, standingₙ, _⟩ := calm n
  refine ⟨fun p r => callₘ ▸ callₙ ▸ first (pending p) (reached r),
    fun lt u s => second lt (undoing u) (standingₙ s), fun lt is s u r => ?_⟩
  rw [(active is).2] at u ⊢
  exact third lt (active is).1 (standingₘ s) u (reached r)

/-- For a move that changes only call `k`, and calmly. -/
theorem Tx.InTurn.set {k x} (old : t.InTurn) (calls : t'.calls = t.calls.set k x)
    (calm : (t.calls.get k).Calm x ∧ x.unwanted = (t.calls.get k).unwanted)
    (active : t'.active → t.active) : t'.InTurn := by
  refine old.calm (fun n => ?_) fun is => ⟨active is, fun n => ?_⟩ <;>
    rw [calls, Table.get_set] <;> split <;> simp only [*, Entry.Calm.refl]

/-- What the turns need of `CallOk`. -/
theorem Sound.turns (sound : Sound t d a) (n : Nat) : let x := t.calls.get n
    (x.job ≠ .none ∨ t.phase = .stuck ∧ n = t.stuckAt → x.state = .started ∨ x.state = .undoing) ∧
    (x.job = .run → x.state = .started) ∧ (x.state = .waiting → ¬x.call.deferred) ∧
    (x.state = .queued → x.call.deferred) ∧ (x.state = .undoing → x.call.kind = .reversible) ∧
    (t.phase = .starting ∨ a.count < n → x.state = .absent) ∧
    (t.active → (x.reached → ¬x.call.deferred) ∧ (x.state = .started → x.job = .run) ∧
      (x.state = .undoing → x.unwanted) ∧ (x.unwanted → x.state ≠ .waiting) ∧
      (x.unwanted → x.standing → t.rolling)) := by
  have := sound.call n
  have := sound.phases.1
  have := (t.calls.get n).job.cases
  intro x
  simp only [x]
  clauses

theorem Table.select_sorted {α : Type} [Inhabited α] {t : Table α} {p} :
    (t.select p).Pairwise (· < ·) := List.pairwise_lt_range.filter _

theorem Tx.nextUndo_last (found : t.nextUndo = some m) (later : m < n) :
    ¬((t.calls.get n).standing ∧ ((t.calls.get n).unwanted ∨ ¬t.active)) := fun also => by
  obtain ⟨rest, split⟩ := List.getLast?_eq_some_iff.1 found
  have mem : n ∈ rest ++ [m] := split ▸ Table.mem_select (decide_eq_true also) (by simp)
  have sorted : (rest ++ [m]).Pairwise (· < ·) := split ▸ Table.select_sorted
  grind

theorem Tx.nextRelease_first (found : t.nextRelease = some n)
    (deferred : (t.calls.get m).call.deferred)
    (due : (t.calls.get m).state = .queued ∨ (t.calls.get m).state = .started) :
    ¬(t.calls.get m).call.Before m (t.calls.get n).call n := by
  have sorted {p} : (t.releases p).Pairwise fun m n =>
      (t.calls.get m).call.Before m (t.calls.get n).call n := by
    have kind {kind n} (mem : n ∈ t.calls.select fun n x => x.call.kind = kind ∧ p n x) :
        (t.calls.get n).call.kind = kind := (of_decide_eq_true (Table.of_mem_select mem)).1
    refine List.pairwise_flatMap.2 ⟨fun _ _ => Table.select_sorted.imp_of_mem fun m n lt => ?_, ?_⟩
    · exact .inr ⟨by rw [Call.stage, Call.stage, kind m, kind n], lt⟩
    · refine List.pairwise_pair.2 fun _ m _ n => .inl ?_
      rw [Call.stage, Call.stage, kind m, kind n]; decide
  obtain ⟨rest, split⟩ := List.head?_eq_some_iff.1 found
  have mem : m ∈ n :: rest := split ▸ Tx.mem_releases.2 ⟨deferred, decide_eq_true due⟩
  have := (List.pairwise_cons.1 (split ▸ sorted)).1 m
  clear sorted split found due
  grind

theorem Tx.follows_none (free : t.followsOwnCall n = false) (earlier : m < n)
    (unfinished : (t.calls.get m).unfinished) :
    ¬conflict (t.calls.get m).call.claims (t.calls.get n).call.claims := fun bad =>
  Bool.eq_false_iff.1 free <| (Table.any_iff (by simp [Entry.unfinished])).2
    ⟨m, decide_eq_true ⟨earlier, unfinished, bad⟩⟩

theorem Move.inTurn {x} (move : Move w e t x t') (sound : Sound t d a) (old : t.InTurn) :
    t'.InTurn := by
  have facts := sound.turns
  cases move
  case «open» guard _ =>
    intro m n
    have := (facts m).2.2.2.2.2.1 (.inl guard.1)
    simp [InTurn, Tx.rely, Entry.pending, Entry.standing, this]
  case take guard _ =>
    intro m n
    have := old m n
    have : t.count = a.count := sound.tx.2.2.2.2.2.1 (by grind)
    have := (facts n).2.2.2.2.2
    clear facts old
    simp only [InTurn, Tx.take, Tx.set, Table.get_set] at *
    grind (splits := 30)
  case rollBack =>
    intro m n
    have := old m n
    clear facts old
    simp only [Tx.get_giveUp]
    split <;> split <;> simp only [InTurn, Entry.giveUp, Entry.drop] at * <;> grind (splits := 30)
  case start k _ guard _ =>
    intro m n
    have := old m n
    have := facts m
    have := (facts k).2.2.1
    have := Tx.follows_none (m := m) guard.2.2.2
    clear facts old
    simp only [InTurn, Tx.launch, Tx.set, Table.get_set, Entry.launch] at *
    split <;> split <;> grind (splits := 30)
  case release k _ guard =>
    intro m n
    have := old m n
    have := (facts m).2.2.1
    have : t.ending := guard.1.elim (·.1) (·.1)
    have := Tx.nextRelease_some guard.2.2.2.1
    have := Tx.nextRelease_first (m := m) guard.2.2.2.1
    clear facts old guard
    simp only [InTurn, Tx.launch, Tx.set, Table.get_set, Entry.launch] at *
    split <;> split <;> grind (splits := 30)
  case undo k guard =>
    intro m n
    have := old m n
    have := Tx.nextUndo_some guard.2.2
    have := Tx.nextUndo_last (n := n) guard.2.2
    clear facts old guard
    simp only [InTurn, Tx.launch, Tx.set, Table.get_set, Entry.launch] at *
    split <;> split <;> grind (splits := 30)
  case drop guard =>
    refine old.calm (fun n => ?_) (by grind)
    clear facts old
    simp only [Tx.get_drop]
    grind [Entry.Calm, Entry.drop]
  case resolve answer guard =>
    have := (facts t.stuckAt).1 (.inr ⟨guard, rfl⟩)
    refine old.set rfl ?_ (by grind)
    clear facts old
    cases answer <;> grind [Entry.Calm, Entry.resolve, Entry.acknowledge]
  case refuse k _ | rerun k _ _ | lookUp k _ | retry k _ _ _ | answer k _ _ | conclude k _ _
      | decline k _ _ _ =>
    have := (facts k).1
    have := (facts k).2.1
    refine old.set rfl ?_ (by first | exact id | grind [Tx.decline])
    clear facts old
    simp only [Entry.Calm, Entry.launch, Entry.answer, Entry.conclude, Entry.acknowledge]
    (repeat' split) <;> grind
  all_goals
    refine old.calm (fun _ => .refl) fun is => ⟨?_, fun _ => rfl⟩
    clear facts old
    first | exact is | grind [Tx.fail, Tx.abort]

theorem Reachable.inTurn (r : Reachable h w saved) (e : Nat) : (w e).InTurn ∧ (saved e).InTurn := by
  have empty {t : Tx} (none : t.calls = {}) : t.InTurn := fun _ _ => by
    simp [none, InTurn, Entry.reached]
  induction r with
  | init => exact ⟨empty rfl, empty rfl⟩
  | note _ _ ih => exact ih
  | move r m ih =>
    refine ⟨?_, ih.2⟩
    unfold World.put
    split
    · subst_vars; exact m.inTurn (r.sound _) ih.1
    · exact ih.1
  | enter _ b ih =>
    refine ⟨?_, ih.2⟩
    unfold World.enter
    split
    · cases b <;> exact empty rfl
    · exact ih.1
  | save _ ih => exact ⟨ih.1, by dsimp only; split; exact ih.1; exact ih.2⟩
  | crash _ _ ih =>
    refine ⟨ih.2.calm (fun n => ?_) (by grind [Tx.restore]), ih.2⟩
    simp only [Tx.get_restore, Entry.restore, Entry.Calm]
    grind

theorem Reachable.releases_in_order {shows} (r : Reachable h w saved)
    (split : h = before ++ .gave (.run e n shows) :: after)
    (deferred : (story before e n).call.deferred) (also : (story before e m).call.deferred) :
    let y := story before e m
    (y.call.Before m (story before e n).call n →
        y.done ∨ y.abandoned ∨ y.givenUp ∧ y.attempt = .never) ∧
      ((story before e n).call.Before n y.call m → y.attempt = .never) := by
  obtain ⟨w, _, _, r, move⟩ := r.move_at split rfl
  have sound := r.sound e
  have taken := move.runs sound
  have same := ((sound.call n).1 taken).1
  have facts := sound.turns n
  simp only [story, ← same] at deferred also ⊢
  generalize is : some (Event.gave (.run e n shows)) = x at move
  cases move <;> cases is
  case start | rerun => grind
  case release guard =>
    have ending : (w e).ending ∧ (w e).committed := ⟨guard.1.elim (·.1) (·.1), guard.2.1⟩
    have pending : ((w e).calls.get n).pending := .inr (Tx.nextRelease_some guard.2.2.2.1).2
    have first := Tx.nextRelease_first (m := m) guard.2.2.2.1
    have later := fun reached => (((r.inTurn e).1 n m).1 pending reached).1 deferred
    have := sound.call m
    have := ((w e).calls.get m).state.cases
    have : ((audit before e).story m).call ≠ {} := fun none => by simp [none, Call.deferred] at also
    clear facts guard pending same taken
    clauses

theorem Reachable.undos_in_reverse (r : Reachable h w saved)
    (split : h = before ++ .gave (.undo e n) :: after) (later : n < m)
    (reversible : (story before e m).call.kind = .reversible) :
    (story before e m).void ∨ (story before e m).abandoned := by
  obtain ⟨w, _, _, r, move⟩ := r.move_at split rfl
  generalize is : some (Event.gave (.undo e n)) = x at move
  cases move <;> cases is
  rename_i guard
  have : ¬((w e).calls.get m).standing := by
    have := Tx.nextUndo_some guard.2.2
    have := Tx.nextUndo_last guard.2.2 later
    have := ((r.inTurn e).1 n m).2.2 later
    grind
  have := (r.sound e).call m
  have := ((w e).calls.get m).state.cases
  clear guard
  unfold story at *
  clauses

end Hitherto.Settlement
