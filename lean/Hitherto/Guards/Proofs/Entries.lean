import Hitherto.Guards.Coherence
import Hitherto.Guards.Proofs.Lookup

/-! Storing a write changes the rows just as adding it to the list of writes does. -/

namespace Hitherto.Guards

variable {keep : Keep} {key : Value} {keys : List Value} {entries : List Entry}
  {writes : List Write} {present other : Value → Option (Option Value)} {time : Rat}

theorem eraseDups_filter (keys : List Value) (p : Value → Bool) :
    (keys.filter p).eraseDups = keys.eraseDups.filter p := by
  induction length : keys.length using Nat.strongRecOn generalizing keys with
  | _ n ih =>
    cases keys with
    | nil => rfl
    | cons key keys =>
      have shorter := ih _ (by subst length; exact Nat.lt_succ_of_le (List.length_filter_le ..))
        (keys.filter (!· == key)) rfl
      by_cases kept : p key <;> simp [List.eraseDups_cons, kept, ← shorter, Bool.and_comm]
      congr 1
      exact List.filter_congr fun k _ => by by_cases same : k = key <;> simp [same, kept]

theorem tabulate_without (alike : ∀ k, k ≠ key → other k = present k) :
    tabulate (keys.filter (· ≠ key)) other = (tabulate keys present).filter (·.1 ≠ key) := by
  simp only [tabulate, eraseDups_filter, List.filterMap_filter, List.filter_filterMap]
  congr 1
  funext k
  by_cases same : k = key <;> cases found : present k <;> simp [same, alike, found, Option.filter]

theorem tabulate_cons : tabulate (key :: keys) present =
    ((present key).map (key, ·)).toList ++ tabulate (keys.filter (· ≠ key)) present := by
  simp only [tabulate, List.eraseDups_cons, List.filterMap_cons, ne_eq, decide_not]
  cases present key <;> rfl

theorem lookup_rows (absent : key ∉ keys → present key = none) :
    (tabulate keys present).lookup key = present key :=
  lookup_filterMap present (by
    rw [List.mem_eraseDups]; exact Decidable.or_iff_not_imp_left.2 absent)

theorem plus_zero (a b : Option Value) : plus (plus a b) (some (.number 0)) = plus a b := by
  unfold plus
  split <;> grind

/-- What a write leaves at its key, given what was there. -/
def Keep.effect (keep : Keep) (old : Option (Option Value)) : Write → Option (Option Value)
  | .drop _ => none
  | .put _ value =>
    if keep.adds then some (plus value (old.getD (total []))) else (some value).filter (·.isSome)

def Keep.rewrite (keep : Keep) (rows : Rows) (write : Write) : Rows :=
  ((keep.effect (rows.lookup write.key) write).map (write.key, ·)).toList ++
    rows.filter (·.1 ≠ write.key)

theorem Keep.rowsAfter_cons (write : Write) :
    keep.rowsAfter (write :: writes) = keep.rewrite (keep.rowsAfter writes) write := by
  have old : (keep.rowsAfter writes).lookup write.key = keep.outcome writes write.key :=
    lookup_rows fun absent => by
      rw [outcome, List.filter_eq_nil_iff.2 (by grind)]
      simp [outcome.sinceDrop]
  rw [rewrite, old, rowsAfter, List.map_cons, tabulate_cons,
    tabulate_without (present := keep.outcome writes) fun k ne => by simp [outcome, ne.symm]]
  congr 3
  simp only [outcome, List.filter_cons, decide_true, if_true]
  generalize writes.filter _ = own
  cases write <;> simp only [outcome.sinceDrop, effect] <;> cases keep.adds <;> simp
  split <;> simp_all [total]

theorem valuesAt_without {k : Value} :
    valuesAt (entries.filter (·.key ≠ key)) k = if k = key then [] else valuesAt entries k := by
  simp only [valuesAt, List.filter_filter]
  split
  · simp_all
  · exact congrArg _ (List.filter_congr (by grind))

theorem valuesAt_cons {entry : Entry} : valuesAt (entry :: entries) key =
    if entry.key = key then entry.value :: valuesAt entries key else valuesAt entries key := by
  grind [valuesAt]

theorem Keep.rows_without :
    keep.rows (entries.filter (·.key ≠ key)) = (keep.rows entries).filter (·.1 ≠ key) := by
  rw [rows, rows, ← tabulate_without (other := keep.held (entries.filter (·.key ≠ key)))
    fun k ne => by simp only [held, valuesAt_without, ne, if_false], List.filter_map]
  rfl

theorem Keep.rows_cons {value : Option Value} : keep.rows (⟨key, value, time⟩ :: entries) =
    (key, if keep.adds then plus value (total (valuesAt entries key)) else value) ::
      (keep.rows entries).filter (·.1 ≠ key) := by
  rw [rows, List.map_cons, tabulate_cons, tabulate_without (present := keep.held entries)
    fun k ne => by simp [held, valuesAt_cons, ne.symm]]
  simp [held, valuesAt_cons, total, rows]

theorem Keep.rows_store (write : Write) :
    keep.rows (keep.store time entries write) = keep.rewrite (keep.rows entries) write := by
  cases write with
  | drop key => exact rows_without
  | put key value =>
    have old : (keep.rows entries).lookup key = keep.held entries key :=
      lookup_rows fun absent => by rw [held, valuesAt, List.filter_eq_nil_iff.2 (by grind)]; rfl
    have sum (adds : keep.adds) :
        (keep.held entries key).getD (total []) = total (valuesAt entries key) := by
      rw [held]; cases valuesAt entries key <;> simp [adds]
    show _ = ((keep.effect ((keep.rows entries).lookup key) (.put key value)).map (key, ·)).toList
      ++ (keep.rows entries).filter (·.1 ≠ key)
    simp only [store, effect, old, storesAdditions]
    rcases (Bool.eq_false_or_eq_true keep.adds).symm with adds | adds
    · cases value <;> simp only [Bool.false_and, Bool.false_eq_true, Option.isSome, ↓reduceIte,
        rows_cons, rows_without, adds] <;> simp [Option.filter]
    · rw [sum adds]
      by_cases window : keep.within.isSome <;> simp only [window, Bool.true_and, Bool.false_eq_true,
        ↓reduceIte, rows_cons, rows_without, valuesAt_without, adds] <;> simp [total, plus_zero]

theorem Keep.represents_nil : keep.Represents [] [] := ⟨rfl, Nat.le_refl _, fun _ => .nil⟩

theorem Keep.Represents.store (before : keep.Represents entries writes) (write : Write) :
    keep.Represents (keep.store time entries write) (write :: writes) where
  rows := by rw [rows_store, rowsAfter_cons, before.rows]
  few := by
    have := before.few
    have := List.length_filter_le (·.key ≠ write.key) entries
    unfold Keep.store
    grind
  one_each summed := by
    have others : ((entries.filter (·.key ≠ write.key)).map (·.key)).Nodup :=
      (before.one_each summed).sublist (List.filter_sublist.map _)
    cases write with
    | drop => exact others
    | put key value =>
      simp only [Keep.store, if_neg summed]
      repeat' split
      all_goals first | exact others | exact List.nodup_cons.2 ⟨by simp, others⟩

theorem Keep.Represents.storeAll (before : keep.Represents entries writes) (more : List Write) :
    keep.Represents (more.foldl (keep.store time) entries) (more.reverse ++ writes) := by
  induction more generalizing entries writes with
  | nil => exact before
  | cons write more ih => simpa using ih (before.store write)

theorem Keep.length_rows (distinct : (entries.map (·.key)).Nodup) :
    (keep.rows entries).length = entries.length := by
  induction entries with
  | nil => rfl
  | cons entry entries ih =>
    have ⟨fresh, rest⟩ := List.nodup_cons.1 distinct
    rw [rows_cons, ← rows_without, List.filter_eq_self.2 (by grind), List.length_cons, ih rest]
    rfl

theorem Keep.isYoung_self : keep.isYoung time time := by
  have := keep.within_nonneg
  unfold isYoung
  cases found : keep.within <;> simp_all [Rat.sub_self]

theorem Keep.isYoung_mono {now later written earlier : Rat} (young : keep.isYoung later earlier)
    (first : now ≤ later) (second : earlier ≤ written) : keep.isYoung now written := by
  revert young
  unfold isYoung
  cases keep.within <;> simp
  grind

theorem Keep.expire_expire {later : Rat} (le : time ≤ later) :
    keep.expire later (keep.expire time entries) = keep.expire later entries := by
  rw [expire, expire, List.filter_filter]
  exact List.filter_congr fun _ _ =>
    Bool.and_eq_left_iff_imp.2 (isYoung_mono · le Rat.le_refl)

/-- Writes that are still young might as well be stored after the old ones have left. -/
theorem Keep.expire_young {later : Rat} (young : keep.isYoung later time) (more : List Write) :
    keep.expire later (more.foldl (keep.store time) entries) =
      more.foldl (keep.store time) (keep.expire later entries) := by
  refine (List.foldl_hom _ fun entries write => ?_).symm
  cases window : keep.within with
  | none =>
    have same (entries) : keep.expire later entries = entries := by simp [expire, isYoung, window]
    rw [same, same]
  | some =>
    cases write <;> simp only [store, storesAdditions, window, Option.isSome_some, Bool.and_true]
    repeat' split
    all_goals simp [expire, young, Bool.and_comm]

theorem Keep.expire_old {later : Rat} (old : ¬ keep.isYoung later time)
    (gone : keep.expire later entries = []) (more : List Write) :
    keep.expire later (more.foldl (keep.store time) entries) = [] := by
  refine List.foldlRecOn (motive := (keep.expire later · = [])) _ _ gone fun entries gone _ _ => ?_
  simp only [expire, List.filter_eq_nil_iff, store] at gone ⊢
  grind

end Hitherto.Guards
