import Hitherto.Workflows.Tree

/-!
One lifeline's share of a workflow (spec/workflows.md, W10).
This is `hitherto_spec/workflows/projection.py`.
-/

namespace Hitherto.Workflows

/-- A lifeline's part in a test. -/
inductive Part
  | decide (place : Place) (ifTaken ifNot : List Lifeline)
  | follow (owner : Lifeline)
  deriving DecidableEq

inductive Program
  | done
  | act (place : Place) (rest : Program)
  /-- One with a `way` is a control message. It is never projected, but comes of taking a test. -/
  | tell (receiver : Lifeline) (place : Place) (way : Option Bool) (rest : Program)
  | hear (sender : Lifeline) (rest : Program)
  | branch (on : Part) (yes no rest : Program)
  | loop (on : Part) (body rest : Program)
  deriving DecidableEq

def Program.andThen : Program → Program → Program
  | done, next => next
  | act place rest, next => act place (rest.andThen next)
  | tell receiver place way rest, next => tell receiver place way (rest.andThen next)
  | hear sender rest, next => hear sender (rest.andThen next)
  | branch on yes no rest, next => branch on yes no (rest.andThen next)
  | loop on body rest, next => loop on body (rest.andThen next)

def project (me : Lifeline) : Block → Program
  | .done => .done
  | .act who place rest => if me = who then .act place (project me rest) else project me rest
  | .send sender receiver place rest =>
    if me = sender then .tell receiver place none (project me rest)
    else if me = receiver then .hear sender (project me rest)
    else project me rest
  | .choice owner place told yes no rest =>
    if me = owner ∨ me ∈ told then
      let on := if me = owner then .decide place told told else .follow owner
      .branch on (project me yes) (project me no) (project me rest)
    else project me rest
  | .loop owner place told atExit body rest =>
    if me = owner ∨ me ∈ atExit then
      let on := if me = owner then .decide place told atExit else .follow owner
      .loop on (project me body) (project me rest)
    else project me rest

end Hitherto.Workflows
