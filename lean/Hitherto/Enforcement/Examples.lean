import Hitherto.Enforcement.Claims

/-!
# No claim is vacuous

Each example applies a claim to some commands, and has the kernel run the machine to meet its
hypotheses. A machine that never allowed, denied or committed a call would fail here.
-/

namespace Hitherto.Enforcement.Examples

inductive Tool
  | charge
  | ship
  | refund
  | look
  | mail
  | track
  | answer
  deriving DecidableEq

/-- Ship and track only after a charge, refund only once, and never mail after a look. Its state is
the events so far, the latest first. -/
def shop : Monitor (List Tool) Tool where
  start := []
  step past event := event :: past
  holds
    | .ship :: past | .track :: past => .charge ∈ past
    | .refund :: past => .refund ∉ past
    | .mail :: past => .look ∉ past
    | _ => true

def read (epoch : Nat) (tool : Tool) : List (Command Tool) :=
  [.on epoch (.call .read tool), .on epoch (.reveal 1 0 .answer)]

def queue (epoch : Nat) (tool : Tool) : List (Command Tool) := [.on epoch (.call .queued tool)]

def charge (epoch : Nat) : List (Command Tool) := [.on epoch (.call .reversible .charge)]

def commit (epoch : Nat) : List (Command Tool) := [.on epoch .decide, .on epoch (.settle [] [])]

def abort (epoch : Nat) : List (Command Tool) := [.on epoch .abort, .on epoch (.settle [] [])]

/-- A read outlasts a crash. A charge is decided, and settles after another crash, while the next
transaction waits. Then the second of two plans ships, and its refund is rolled back. -/
def eventful : List (Command Tool) :=
  [.turn 1 1] ++ read 1 .look ++ queue 1 .refund ++ [.crash, .on 1 (.settle [] [])] ++
  [.turn 2 1] ++ charge 2 ++ [.on 2 .decide, .crash, .turn 3 2, .on 2 (.settle [] [])] ++
  [.turn 3 2] ++ read 3 .track ++ queue 4 .ship ++ queue 4 .refund ++ [.on 4 (.rollBack 2)] ++
  abort 3 ++ commit 4

example : shop.allows
    [.called 1 .read .look, .revealed 1 0 .answer, .called 1 .reversible .charge,
      .called 1 .read .track, .revealed 1 0 .answer] .ship :=
  standing_writes_hold _ _ shop eventful 4 { commits := true } [] [] 1 .queued .ship
    (by decide) rfl (by decide) nofun

/-- Both refunds so far have gone, and the look has stayed. -/
example :=
  verdicts_are_exact _ _ shop (eventful ++ [.turn 5 1] ++ queue 5 .refund) 5
    (historyOf {} shop (eventful ++ [.turn 5 1])) [] .queued .refund (.allowed 1)
    (by decide) (by decide) nofun

example :=
  verdicts_are_exact _ _ shop (eventful ++ [.turn 5 1] ++ queue 5 .mail) 5
    (historyOf {} shop (eventful ++ [.turn 5 1])) [] .queued .mail .denied
    (by decide) (by decide) nofun

/-! Nothing stronger is true than `standing_writes_hold`, in these three ways. -/

/-- A read stands though the write that allowed it has gone. -/
example :
    let commands :=
      [.turn 1 1] ++ charge 1 ++ [.on 1 (.call .read .track), .on 1 (.reveal 2 1 .answer)]
    (historyOf {} shop (commands ++ abort 1)).below 2 = [.called 2 .read .track] ∧
      ¬ shop.allows [] .track := by decide

/-- A write stands though a person has abandoned the one that allowed it. -/
example :
    let commands := [.turn 1 1] ++ queue 1 .charge ++ queue 1 .ship ++ [.on 1 .decide]
    (historyOf {} shop (commands ++ [.on 1 (.settle [] [1])])).below 2 = [.called 2 .queued .ship] ∧
      ¬ shop.allows [] .ship := by decide

/-- A write whose undo a person has abandoned stands, though the one that allowed it is undone. -/
example :
    let commands := [.turn 1 1] ++ charge 1 ++ [.on 1 (.call .reversible .ship), .on 1 .abort]
    (historyOf {} shop (commands ++ [.on 1 (.settle [] [2])])).below 2 =
      [.called 2 .reversible .ship] ∧ ¬ shop.allows [] .ship := by decide

end Hitherto.Enforcement.Examples
