/-!
A workflow as one global program, and who is told of each test (spec/workflows.md, W1 and W5).
This is `hitherto_spec/workflows/tree.py`. Lifelines are numbered in the order of their names.
-/

namespace Hitherto.Workflows

abbrev Lifeline := Nat

/-- Stands for all of a statement that projection does not look at: names, expression and label. -/
abbrev Place := Nat

/-- Each statement comes with the `rest` of its block. `address` fills in who is told. -/
inductive Block
  | done
  | act (who : Lifeline) (place : Place) (rest : Block)
  | send (sender receiver : Lifeline) (place : Place) (rest : Block)
  | choice (owner : Lifeline) (place : Place) (told : List Lifeline) (yes no rest : Block)
  | loop (owner : Lifeline) (place : Place) (told atExit : List Lifeline) (body rest : Block)
  deriving DecidableEq

namespace Block

def andThen : Block → Block → Block
  | done, next => next
  | act who place rest, next => act who place (rest.andThen next)
  | send sender receiver place rest, next => send sender receiver place (rest.andThen next)
  | choice owner place told yes no rest, next => choice owner place told yes no (rest.andThen next)
  | loop owner place told atExit body rest, next =>
    loop owner place told atExit body (rest.andThen next)

/-- W1: a message is for another lifeline. -/
def wellFormed : Block → Bool
  | done => true
  | act _ _ rest => rest.wellFormed
  | send sender receiver _ rest => sender != receiver && rest.wellFormed
  | choice _ _ _ yes no rest => yes.wellFormed && no.wellFormed && rest.wellFormed
  | loop _ _ _ _ body rest => body.wellFormed && rest.wellFormed

/-- The lifelines that its text names. -/
def named : Block → List Lifeline
  | done => []
  | act who _ rest => who :: rest.named
  | send sender receiver _ rest => sender :: receiver :: rest.named
  | choice owner _ _ yes no rest => owner :: (yes.named ++ no.named ++ rest.named)
  | loop owner _ _ _ body rest => owner :: (body.named ++ rest.named)

/-- The lifelines that have an event in it, if only that of being told. -/
def appearing : Block → List Lifeline
  | done => []
  | act who _ rest => who :: rest.appearing
  | send sender receiver _ rest => sender :: receiver :: rest.appearing
  | choice owner _ told _ _ rest => owner :: (told ++ rest.appearing)
  | loop owner _ _ atExit _ rest => owner :: (atExit ++ rest.appearing)

end Block

/-- The rules that the theorems rest on. A counterexample turns one off. -/
structure Rules where
  /-- A choice is told to those of either block, and not just of the first. -/
  tellsBothBlocks := true
  /-- A loop's exit is told also to those who can act after it. -/
  tellsExit := true
  /-- A channel keeps the order of its messages. -/
  keepsOrder := true

/-- In order, and each once. -/
def others (lifelines : List Lifeline) (owner : Lifeline) : List Lifeline :=
  (List.range (lifelines.foldr max 0 + 1)).filter fun one => one ∈ lifelines ∧ one ≠ owner

/-- W5. `after` is those who can act when the block has ended. -/
def address (rules : Rules) (after : List Lifeline) : Block → Block
  | .done => .done
  | .act who place rest => .act who place (address rules after rest)
  | .send sender receiver place rest => .send sender receiver place (address rules after rest)
  | .choice owner place _ yes no rest =>
    let rest := address rules after rest
    let yes := address rules (after ++ rest.appearing) yes
    let no := address rules (after ++ rest.appearing) no
    let told := yes.appearing ++ if rules.tellsBothBlocks then no.appearing else []
    .choice owner place (others told owner) yes no rest
  | .loop owner place _ _ body rest =>
    let rest := address rules after rest
    let everyone := owner :: (body.named ++ if rules.tellsExit then after ++ rest.appearing else [])
    let body := address rules everyone body
    .loop owner place (others body.appearing owner) (others everyone owner) body rest

end Hitherto.Workflows
