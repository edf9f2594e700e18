import Hitherto.Workflows.Events
import Hitherto.Workflows.Projection

/-!
The lifelines' programs, running at any speeds over a channel for each pair (W10 and W11).
A step is one event of one lifeline, which sees only its own program, past and incoming channels.
-/

namespace Hitherto.Workflows

variable {Value : Type}

/-- What a lifeline is about to do, and how it then goes on. -/
inductive Move (Value : Type)
  | stop
  | own (event : Event Value) (rest : Program)
  | send (receiver : Lifeline) (message : Message Value) (rest : Program)
  | receive (sender : Lifeline) (rest : Message Value → Program)

def telling (place : Place) (way : Bool) (told : List Lifeline) (rest : Program) : Program :=
  told.foldr (.tell · place way) rest

def Part.move (world : World Value) (me : Lifeline) (past : Past Value) (yes no : Program) :
    Part → Move Value
  | .decide place ifTaken ifNot =>
    let way := world.way me past place
    .own (.tested place way)
      (telling place way (if way then ifTaken else ifNot) (if way then yes else no))
  | .follow owner => .receive owner fun message => if message.way = some true then yes else no

def Program.move (world : World Value) (me : Lifeline) (past : Past Value) : Program → Move Value
  | .done => .stop
  | .act place rest => .own (.acted place (world.result me past place)) rest
  | .tell receiver place way rest => .send receiver ⟨way, world.content me past place⟩ rest
  | .hear sender rest => .receive sender fun _ => rest
  | .branch on yes no rest => on.move world me past (yes.andThen rest) (no.andThen rest)
  | .loop on body rest => on.move world me past (body.andThen (.loop on body rest)) rest

@[ext] structure Network (Value : Type) where
  program : Lifeline → Program
  past : Lifeline → Past Value
  /-- By sender, and then by receiver. -/
  channel : Lifeline → Lifeline → List (Message Value)

namespace Network

def start (block : Block) : Network Value := ⟨(project · block), fun _ => [], fun _ _ => []⟩

def advance (net : Network Value) (me : Lifeline) (event : Event Value) (rest : Program) :
    Network Value :=
  { net with
    program := fun who => if who = me then rest else net.program who
    past := fun who => if who = me then net.past who ++ [event] else net.past who }

def carrying (net : Network Value) (sender receiver : Lifeline) (messages : List (Message Value)) :
    Network Value :=
  { net with channel := fun a b => if a = sender ∧ b = receiver then messages else net.channel a b }

def perform (rules : Rules) (net : Network Value) (me : Lifeline) :
    Move Value → Option (Network Value)
  | .stop => none
  | .own event rest => net.advance me event rest
  | .send receiver message rest =>
    let queue := net.channel me receiver
    (net.advance me (.sent receiver message) rest).carrying me receiver
      (if rules.keepsOrder then queue ++ [message] else message :: queue)
  | .receive sender rest =>
    match net.channel sender me with
    | [] => none
    | message :: queue =>
      (net.advance me (.received sender message) (rest message)).carrying sender me queue

/-- None if that lifeline has ended, or waits for a message. -/
def step (rules : Rules) (world : World Value) (net : Network Value) (me : Lifeline) :
    Option (Network Value) :=
  net.perform rules me ((net.program me).move world me (net.past me))

/-- A schedule says whose event is next. None if it names one that cannot go on. -/
def run (rules : Rules) (world : World Value) (net : Network Value) :
    List Lifeline → Option (Network Value)
  | [] => net
  | me :: later => (net.step rules world me).bind (run rules world · later)

end Network

end Hitherto.Workflows
