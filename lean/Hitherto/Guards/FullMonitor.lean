import Hitherto.Guards.Monitor

/-!
The monitor without its two savings, to compare it with. Every lifeline has a record, which holds
the truth of every part and all that a term could read. `seen` has no bit, and asks the records.
-/

namespace Hitherto.Guards

abbrev FullStamp := Records Locals

def FullStamp.news (known : FullStamp) (file : File) : News where
  truth := Records.truth known
  value A reading := (known.lookup A).elim .undefined (·.terms.read file reading)
  seen f := known.any fun (A, _) => Records.truth known A f

def Monitor.fullStep (guard : Guard) : Step FullStamp := fun monitor line received =>
  let known : FullStamp := received.foldl Records.merge monitor.stamp
  let view := monitor.viewWith guard.toFile line (FullStamp.news known guard.toFile)
  let memory := view.memory guard
  { toMemory := memory
    stamp := overwrite known [(line.lifeline, ⟨memory.number, memory.truths, view.toLocals⟩)] }

def fullVerdicts (guard : Guard) (run : Run) : Array Bool :=
  verdictsOf (Monitor.fullStep guard) guard run

end Hitherto.Guards
