import Hitherto.Guards.Values

/-! Whether two values are the same tree is decidable. Lean cannot derive this for a nested type. -/

namespace Hitherto.Guards.Value

mutual
def same : Value → Value → Bool
  | null, null => true
  | bool a, bool b => a == b
  | number a, number b => a == b
  | text a, text b => a == b
  | list a, list b => sameMembers a b
  | object a, object b => sameFields a b
  | _, _ => false

def sameMembers : List Value → List Value → Bool
  | [], [] => true
  | a :: as, b :: bs => same a b && sameMembers as bs
  | _, _ => false

def sameFields : List (Text × Value) → List (Text × Value) → Bool
  | [], [] => true
  | (k, a) :: as, (l, b) :: bs => k == l && same a b && sameFields as bs
  | _, _ => false
end

mutual
theorem same_iff : ∀ a b, same a b ↔ a = b
  | null, b | bool _, b | number _, b | text _, b => by cases b <;> simp [same]
  | list a, b => by cases b <;> simp [same, sameMembers_iff a]
  | object a, b => by cases b <;> simp [same, sameFields_iff a]

theorem sameMembers_iff : ∀ a b, sameMembers a b ↔ a = b
  | [], b => by cases b <;> simp [sameMembers]
  | a :: as, b => by cases b <;> simp [sameMembers, same_iff a, sameMembers_iff as]

theorem sameFields_iff : ∀ a b, sameFields a b ↔ a = b
  | [], b => by cases b <;> simp [sameFields]
  | (_, a) :: as, b => by
    rcases b with _ | ⟨⟨_, _⟩, _⟩ <;> simp [sameFields, same_iff a, sameFields_iff as]
end

instance : DecidableEq Value := fun a b => decidable_of_iff _ (same_iff a b)

deriving instance DecidableEq for Datum

end Hitherto.Guards.Value
