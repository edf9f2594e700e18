import Hitherto.Workflows.Tree

/-! Events, and the world that gives them their values (spec/workflows.md, W7 to W9). -/

namespace Hitherto.Workflows

structure Message (Value : Type) where
  /-- Which way a test went, if it is a control message. -/
  way : Option Bool
  value : Value
  deriving DecidableEq

inductive Event (Value : Type)
  | acted (place : Place) (result : Value)
  | tested (place : Place) (way : Bool)
  | sent (receiver : Lifeline) (message : Message Value)
  | received (sender : Lifeline) (message : Message Value)
  deriving DecidableEq

/-- One lifeline's events so far, the earliest first. -/
abbrev Past (Value : Type) := List (Event Value)

/-- Each answer may depend in any way on the lifeline's own past, which has all that it received. So
this covers variables, actions' results, times, monitors, and the stamps that messages carry. -/
structure World (Value : Type) where
  result : Lifeline → Past Value → Place → Value
  way : Lifeline → Past Value → Place → Bool
  content : Lifeline → Past Value → Place → Value

end Hitherto.Workflows
