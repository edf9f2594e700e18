import Hitherto.Guards.Monitor

/-! Looking up a key in the lists that monitors keep. -/

namespace Hitherto.Guards

variable {Key Entry : Type} [BEq Key] [LawfulBEq Key] {key : Key}

theorem lookup_filter (table : List (Key × Entry)) (keep : Key → Bool) :
    (table.filter fun (key, _) => keep key).lookup key =
      if keep key then table.lookup key else none := by
  induction table <;> grind

theorem lookup_overwrite (old new : List (Key × Entry)) :
    (overwrite old new).lookup key = (new.lookup key).or (old.lookup key) := by
  rw [overwrite, List.lookup_append, lookup_filter old fun key => (new.lookup key).isNone]
  cases new.lookup key <;> rfl

theorem lookup_replace [DecidableEq Key] (old : List (Key × Entry)) (changed : Key)
    (entry : Entry) :
    (overwrite old [(changed, entry)]).lookup key =
      if key = changed then some entry else old.lookup key := by
  rw [lookup_overwrite]; grind

theorem lookup_tabulate {keys : List Key} (entry : Key → Entry) (member : key ∈ keys) :
    (keys.map fun key => (key, entry key)).lookup key = some (entry key) := by
  induction keys <;> grind

theorem lookup_filterMap {keys : List Key} (entry : Key → Option Entry)
    (listed : key ∈ keys ∨ entry key = none) :
    (keys.filterMap fun key => (entry key).map (key, ·)).lookup key = entry key := by
  induction keys with
  | nil => simpa [eq_comm] using listed
  | cons k keys ih => cases found : entry k <;> grind

theorem mem_of_lookup {table : List (Key × Entry)} {entry : Entry}
    (found : table.lookup key = some entry) : (key, entry) ∈ table := by
  obtain ⟨_, _, rfl, _⟩ := List.lookup_eq_some_iff.1 found
  simp

theorem Records.lookup_merge {Terms : Type} (held offered : Records Terms) (A : Lifeline) :
    (held.merge offered).lookup A =
      if held.number A < offered.number A then offered.lookup A else held.lookup A := by
  rw [merge, lookup_overwrite, lookup_filter offered fun A => held.number A < offered.number A]
  cases found : offered.lookup A with
  | none => simp [number, found]
  | some record => grind

end Hitherto.Guards
