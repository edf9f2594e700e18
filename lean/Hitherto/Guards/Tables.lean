import Hitherto.Guards.Syntax

/-! The few words about kept names that the semantics and the monitor share. -/

namespace Hitherto.Guards

/-- A row for each of the keys that is present, in the order in which they first stand. -/
def tabulate (keys : List Value) (present : Value → Option (Option Value)) : Rows :=
  keys.eraseDups.filterMap fun key => (present key).map (key, ·)

namespace Keep

/-- G48. -/
def isKeptOn (keep : Keep) (A : Lifeline) : Bool := keep.owner.all (· = A)

/-- G57. A write made at the time `written` has not expired at the time `now`. -/
def isYoung (keep : Keep) (now written : Rat) : Bool := keep.within.all (now - written ≤ ·)

/-- G48, G50. What the name reads as on a lifeline, if it has these rows. -/
def datum (keep : Keep) (A : Lifeline) (rows : Rows) : Datum :=
  let absent := if keep.adds then total [] else none
  if !keep.isKeptOn A then .undefined
  else if keep.isTable then .table rows absent
  else .plain ((rows.lookup .null).getD absent)

end Keep

end Hitherto.Guards
