import Hitherto.Settlement.History

/-!
# Basic facts

Tables, conflicts and states, so that no later proof looks inside a list of rows.
-/

namespace Hitherto.Settlement

namespace Table

variable {α : Type} [Inhabited α] {t : Table α} {i j : Nat} {p : Nat → α → Bool}

@[simp] theorem get_empty : ({} : Table α).get i = default := rfl

@[simp] theorem get_set {x : α} : (t.set i x).get j = if j = i then x else t.get j := by
  simp only [get, set, List.getD_eq_getElem?_getD]
  grind

theorem get_beyond (h : t.rows.length ≤ i) : t.get i = default := by simp [get, h]

theorem get_map {f : Nat → α → α} (h : f i default = default) :
    (t.map f).get i = f i (t.get i) := by
  simp only [get, map, List.getD_eq_getElem?_getD, List.getElem?_mapIdx]
  cases t.rows[i]? <;> simp [h]

theorem mem_keys (h : t.get i ≠ default) : i ∈ t.keys := by
  have := @get_beyond _ _ t i
  grind [keys]

theorem of_mem_select (h : i ∈ t.select p) : p i (t.get i) := (List.mem_filter.1 h).2

theorem mem_select (h : p i (t.get i)) (empty : p i default = false) : i ∈ t.select p :=
  List.mem_filter.2 ⟨mem_keys (by grind), h⟩

theorem any_iff (empty : ∀ i, p i default = false) : t.any p ↔ ∃ i, p i (t.get i) := by
  simp only [any, List.any_eq_true]
  exact ⟨fun ⟨i, _, h⟩ => ⟨i, h⟩, fun ⟨i, h⟩ => ⟨i, mem_keys (by grind), h⟩⟩

theorem subset_flatMap {β : Type} {f : α → List β} (empty : f default = []) :
    f (t.get i) ⊆ t.rows.flatMap f := by
  intro b h
  by_cases inside : i < t.rows.length
  · exact List.mem_flatMap.2 ⟨t.get i, by simp [get, inside], h⟩
  · simp [get_beyond (Nat.le_of_not_lt inside), empty] at h

end Table

@[simp] theorem Entry.default_eq : (default : Entry) = {} := rfl

@[simp] theorem Slot.default_eq : (default : Slot) = {} := rfl

@[simp] theorem conflict_nil_left {l} : conflict [] l = false := rfl

@[simp] theorem conflict_nil_right {l} : conflict l [] = false := by simp [conflict]

theorem conflict_iff {l m} : conflict l m ↔ ∃ a ∈ l, ∃ b ∈ m, a.conflicts b := by simp [conflict]

theorem conflict_symm {l m} (h : conflict l m) : conflict m l := by
  simp only [conflict_iff, Claim.conflicts] at *
  grind

theorem conflict_mono {l l' m m'} (h : conflict l m) (left : l ⊆ l') (right : m ⊆ m') :
    conflict l' m' := by
  obtain ⟨a, ha, b, hb, h⟩ := conflict_iff.1 h
  exact conflict_iff.2 ⟨a, left ha, b, right hb, h⟩

theorem conflict_append {l m m'} : conflict l (m ++ m') ↔ conflict l m ∨ conflict l m' := by
  simp only [conflict_iff]
  grind

/-- A call that was run conflicts by what it needed, or else by an optimistic read of a write. -/
theorem Entry.conflict_cases {c : Call} {x : Entry} (h : conflict c.claims x.call.claims)
    (ran : x.reached) :
    conflict c.claims x.needs ∨ c.kind ≠ .read ∧ conflict c.claims x.optimistic := by
  by_cases reads : x.call.kind = .read
  · obtain ⟨a, ha, b, hb, h⟩ := conflict_iff.1 h
    by_cases guarded : b.scope ∈ x.guarded
    · refine .inl (conflict_iff.2 ⟨a, ha, b, ?_, h⟩)
      grind [needs, Call.claims]
    · refine .inr ⟨?_, conflict_iff.2 ⟨a, ha, b, ?_, h⟩⟩
      · grind [Call.claims, Claim.conflicts]
      · simpa [optimistic, reads, hb, guarded] using ran
  · simp [needs, reads, h]

namespace Tx

variable {t : Tx} {n : Nat}

theorem subset_footprint : (t.calls.get n).call.claims ⊆ t.footprint :=
  List.subset_append_of_subset_right _ (Table.subset_flatMap (f := (Entry.call · |>.claims)) rfl)

theorem subset_claims (h : t.unsettled) : (t.calls.get n).call.claims ⊆ t.claims := by
  have := @subset_footprint t n
  unfold claims
  split <;> simp [List.subset_append_of_subset_left, *]

theorem claims_of_settled (h : ¬t.unsettled) : t.claims = [] := by grind [claims]

theorem subset_written : (t.calls.get n).written ⊆ t.written := Table.subset_flatMap rfl

theorem subset_optimistic : (t.calls.get n).optimistic ⊆ t.optimistic := Table.subset_flatMap rfl

theorem busy_iff : t.busy ↔ ∃ n, (t.calls.get n).job ≠ .none := by
  simp [busy, Table.any_iff]

theorem of_declinable (h : t.declinable n) : t.committed ∧ (t.calls.get n).doubt = false ∧
    ∀ m ≠ n, (t.calls.get m).harmless := by
  obtain ⟨committed, sure, alone⟩ := of_decide_eq_true h
  rw [Table.any_iff (by simp [Entry.harmless])] at alone
  exact ⟨committed, by simpa using sure, by grind⟩

theorem nextUndo_some (h : t.nextUndo = some n) :
    (t.calls.get n).standing ∧ ((t.calls.get n).unwanted ∨ ¬t.active) :=
  of_decide_eq_true (Table.of_mem_select (List.mem_of_getLast? h))

theorem nextUndo_none (h : t.nextUndo = none) (n : Nat) :
    ¬((t.calls.get n).standing ∧ ((t.calls.get n).unwanted ∨ ¬t.active)) := fun found =>
  List.ne_nil_of_mem (Table.mem_select (i := n) (decide_eq_true found) (by simp))
    (List.getLast?_eq_none_iff.1 h)

theorem mem_releases {p} : n ∈ t.releases p ↔
    (t.calls.get n).call.deferred ∧ p n (t.calls.get n) := by
  have : (t.calls.get n).call.deferred → n ∈ t.calls.keys := fun h =>
    Table.mem_keys fun empty => by simp [empty, Call.deferred] at h
  simp [releases, Table.select]
  grind

theorem nextRelease_some (h : t.nextRelease = some n) : (t.calls.get n).call.deferred ∧
    ((t.calls.get n).state = .queued ∨ (t.calls.get n).state = .started) := by
  simpa using mem_releases.1 (List.mem_of_head? h)

theorem nextRelease_none (h : t.nextRelease = none) (n : Nat) : ¬((t.calls.get n).call.deferred ∧
    ((t.calls.get n).state = .queued ∨ (t.calls.get n).state = .started)) := fun found =>
  List.ne_nil_of_mem (mem_releases.2 ⟨found.1, decide_eq_true found.2⟩)
    (List.head?_eq_none_iff.1 h)

@[simp] theorem get_drop {calls : Table Entry} :
    (calls.map fun _ x => x.drop).get n = (calls.get n).drop := Table.get_map rfl

@[simp] theorem get_giveUp {calls : Table Entry} {first : Nat} :
    (calls.map fun n x => if first ≤ n then x.giveUp else x).get n =
      if first ≤ n then (calls.get n).giveUp else calls.get n :=
  Table.get_map (by split <;> rfl)

theorem get_restore : t.restore.calls.get n =
    (t.calls.get n).restore (t.phase = .stuck ∧ n = t.stuckAt) :=
  Table.get_map (by simp [Entry.restore])

end Tx

/-- All the transactions, by epoch. -/
abbrev World := Nat → Tx

def World.put (w : World) (e : Nat) (t : Tx) : World :=
  fun other => if other = e then t else w other

/-- S6. -/
def World.Clear (w : World) (e : Nat) (claims : List Claim) : Prop :=
  ∀ other < e, ¬conflict (w other).claims claims

namespace State

variable {s : State} {e : Nat} {t : Tx} {actions : List Action}

theorem tx_put : (s.put e t).tx = World.put s.tx e t := by
  funext other
  grind [tx, put, World.put, Table.get_set]

@[simp] theorem tx_put_apply {other} : (s.put e t).tx other = if other = e then t else s.tx other :=
  congrFun tx_put other

@[simp] theorem saved_put : (s.put e t).saved = s.saved := by
  funext other
  grind [saved, put, Table.get_set]

@[simp] theorem tx_emit : (s.emit actions).tx = s.tx := rfl

theorem tx_abortAll {reason p} : (s.abortAll reason p).tx e =
    if (s.tx e).undecided ∧ p e (s.tx e) then (s.tx e).abort reason else s.tx e := by
  rw [tx, abortAll, Table.get_map (by simp [Tx.undecided, Tx.active])]
  exact apply_ite Slot.now ..

theorem saved_abortAll {reason p} : (s.abortAll reason p).saved = s.saved := by
  funext e
  rw [saved, abortAll, Table.get_map (by simp [Tx.undecided, Tx.active])]
  split <;> rfl

theorem tx_crash : s.crash.tx = fun e => (s.saved e).restore :=
  funext fun _ => congrArg Slot.now (Table.get_map rfl)

theorem saved_crash : s.crash.saved = s.saved :=
  funext fun _ => (congrArg Slot.saved (Table.get_map rfl)).trans rfl

theorem tx_save : s.save.tx = fun e => { s.tx e with dirty := false } := by
  funext e
  rw [tx, save, Table.get_map rfl, tx]
  generalize s.slots.get e = slot
  obtain ⟨⟨⟩, _⟩ := slot
  grind

theorem saved_save : s.save.saved = fun e => if (s.tx e).dirty then s.tx e else s.saved e := by
  funext e
  rw [saved, save, Table.get_map rfl]
  exact apply_ite Slot.saved ..

theorem anyTx_iff {p} (empty : ∀ e, p e {} = false) : s.anyTx p ↔ ∃ e, p e (s.tx e) :=
  Table.any_iff empty

theorem clear_iff {claims} : s.clear e claims ↔ World.Clear s.tx e claims := by
  rw [clear, Bool.not_eq_true', ← Bool.not_eq_true, anyTx_iff (by simp [Tx.claims, Tx.unsettled])]
  simp [World.Clear]

theorem clear_filter {claims : List Claim} :
    World.Clear s.tx e (claims.filter (s.clear e [·])) := fun other earlier bad => by
  obtain ⟨a, held, b, kept, bad⟩ := conflict_iff.1 bad
  exact clear_iff.1 (List.mem_filter.1 kept).2 other earlier
    (conflict_iff.2 ⟨a, held, b, List.mem_singleton_self b, bad⟩)

theorem late_iff {claims} :
    s.late e claims ↔ ∃ other, e < other ∧ conflict claims (s.tx other).relied := by
  simp [late, anyTx_iff]

end State

end Hitherto.Settlement
