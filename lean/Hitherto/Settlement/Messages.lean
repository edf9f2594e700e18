/-!
# Commands and actions

What goes into the settlement machine and what comes out. The rules are in `spec/settlement.md`.
-/

namespace Hitherto.Settlement

abbrev Scope := List String

inductive Kind | read | reversible | buffered | irreversible
  deriving DecidableEq

/-- S3. An epoch is `absent` before it begins, or if a crash took it before its first record. -/
inductive Phase
  | absent | starting | «open» | sealed | waiting | failing
  | committing | aborting | committed | aborted | stuck
  deriving DecidableEq

/-- S28. A number that no call has is `absent`. -/
inductive CallState
  | absent | waiting | queued | dropped | started | done | failed | undoing | undone | abandoned
  deriving DecidableEq

inductive Outcome | done | notDone | unknown | notTried
  deriving DecidableEq

inductive Resolution | done | notDone | retry | abandon
  deriving DecidableEq

inductive Reply | queued | done | failed | unknown | dropped | refused
  deriving DecidableEq

inductive Refusal | notOpen | ownWrite | sibling | late
  deriving DecidableEq

structure Call where
  kind : Kind := .read
  scopes : List Scope := []
  idempotent : Bool := false
  lookup : Bool := false
  voids : Bool := true
  overlay : Bool := false
  tries : Nat := 1
  deriving DecidableEq

/-- Whether a call is held back until its transaction has decided to commit. -/
abbrev Call.deferred (c : Call) : Prop := c.kind = .buffered ∨ c.kind = .irreversible

inductive Command
  | begin (reads writes : List Scope) (key : Option String) (wait : Bool)
  | speculate (branches : Nat)
  | call (epoch : Nat) (call : Call)
  | report (epoch number : Nat) (outcome : Outcome)
  | giveUp (epoch : Nat) (scope : Scope)
  | rollBack (epoch number : Nat)
  | «seal» (epoch : Nat) (gated : Bool)
  | approve (epoch : Nat)
  | pick (epoch : Nat)
  | fail (epoch : Nat) (reason : String)
  | abort (epoch : Nat) (reason : String)
  | resolve (epoch : Nat) (answer : Resolution)
  | crash
  | recover
  deriving DecidableEq

inductive Action
  | record (epoch : Nat) (phase : Phase) (calls : List (Nat × CallState))
  | «open» (epoch : Nat)
  | run (epoch number : Nat) (shows : List Nat)
  | lookUp (epoch number : Nat)
  | undo (epoch number : Nat)
  | answer (epoch number : Nat) (reply : Reply)
  | refuse (epoch : Nat) (why : Refusal)
  | rolledBack (epoch : Nat)
  | ask (epoch : Nat)
  | settle (epoch : Nat) (reason : Option String)
  | stick (epoch number : Nat) (doubt : Bool)
  | reject
  deriving DecidableEq

/-- S4. A scope, read or written. -/
structure Claim where
  scope : Scope
  write : Bool

/-- S4. -/
def Call.claims (c : Call) : List Claim := c.scopes.map (⟨·, c.kind ≠ .read⟩)

/-- S4. -/
def Claim.conflicts (a b : Claim) : Bool :=
  (a.write || b.write) && (a.scope.isPrefixOf b.scope || b.scope.isPrefixOf a.scope)

/-- Whether a claim of one list conflicts with a claim of the other. -/
def conflict (these those : List Claim) : Bool := these.any fun a => those.any a.conflicts

end Hitherto.Settlement
