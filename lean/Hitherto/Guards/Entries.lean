import Hitherto.Guards.Tables

/-!
What a monitor stores for a kept name (spec/monitor.md, M13): one entry for each key, or with both
`+=` and `within`, one for each addition. The latest stands first.
-/

namespace Hitherto.Guards

structure Entry where
  key : Value
  value : Option Value
  time : Rat

def valuesAt (entries : List Entry) (key : Value) : List (Option Value) :=
  (entries.filter (·.key = key)).map (·.value)

namespace Keep

/-- Each addition must leave by itself (G57), so they cannot be added up. -/
def storesAdditions (keep : Keep) : Bool := keep.adds && keep.within.isSome

def expire (keep : Keep) (now : Rat) (entries : List Entry) : List Entry :=
  entries.filter (keep.isYoung now ·.time)

def store (keep : Keep) (now : Rat) (entries : List Entry) : Write → List Entry
  | .drop key => entries.filter (·.key ≠ key)
  | .put key value =>
    let others := entries.filter (·.key ≠ key)
    if keep.storesAdditions then ⟨key, value, now⟩ :: entries
    else if keep.adds then ⟨key, total (value :: valuesAt entries key), now⟩ :: others
    else if value.isSome then ⟨key, value, now⟩ :: others
    else others

def held (keep : Keep) (entries : List Entry) (key : Value) : Option (Option Value) :=
  let values := valuesAt entries key
  values.head?.map fun latest => if keep.adds then total values else latest

def rows (keep : Keep) (entries : List Entry) : Rows :=
  tabulate (entries.map (·.key)) (keep.held entries)

end Keep

/-- What a kept name reads as on a lifeline, given the entries of each name. -/
def File.read (file : File) (A : Lifeline) (entries : List (List Entry)) (name : Nat) : Datum :=
  file.kept[name]?.elim .undefined fun keep => keep.datum A (keep.rows (entries[name]?.getD []))

end Hitherto.Guards
