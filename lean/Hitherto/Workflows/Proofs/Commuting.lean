import Hitherto.Workflows.Statements

/-! Steps of different lifelines commute, and none takes away another's, as in a Kahn network. -/

namespace Hitherto.Workflows.Network

variable {Value : Type} {world : World Value} {net one two last : Network Value} {a b : Lifeline}

theorem perform_others {move : Move Value} (h : net.perform {} a move = some one) (ne : b ≠ a) :
    one.program b = net.program b ∧ one.past b = net.past b := by
  cases move <;> simp only [perform] at h
  case receive => split at h <;> cases h; simp [advance, carrying, ne]
  all_goals cases h
  all_goals simp [advance, carrying, ne]

theorem perform_receive {sender : Lifeline} {rest : Message Value → Program} :
    net.perform {} a (.receive sender rest) = some one ↔
      ∃ message queue, net.channel sender a = message :: queue ∧
        (net.advance a (.received sender message) (rest message)).carrying sender a queue =
          one := by
  simp only [perform]; split <;> grind

theorem perform_commutes {x y : Move Value} (ne : a ≠ b) (ha : net.perform {} a x = some one)
    (hb : net.perform {} b y = some two) :
    ∃ both, one.perform {} b y = some both ∧ two.perform {} a x = some both := by
  have same {p q : Network Value} (h : ∀ c d, p.program c = q.program c ∧ p.past c = q.past c ∧
      p.channel c d = q.channel c d) : p = q :=
    Network.ext (funext fun c => (h c c).1) (funext fun c => (h c c).2.1)
      (funext fun c => funext fun d => (h c d).2.2)
  -- A receive takes the same message after the other's step, which can only add to the queue.
  have still {c d sender : Lifeline} {z : Move Value} {next : Network Value} {message queue}
      (ne : c ≠ d) (h : net.perform {} c z = some next)
      (front : net.channel sender d = message :: queue) :
      next.channel sender d = message :: (next.channel sender d).tail := by
    unfold perform at h
    (repeat' split at h) <;> cases h <;> simp only [advance, carrying] <;> grind
  have left := fun {s m q} => still (sender := s) (message := m) (queue := q) ne ha
  have right := fun {s m q} => still (sender := s) (message := m) (queue := q) ne.symm hb
  clear still
  cases x <;> cases y
  all_goals first | obtain ⟨_, _, front, rfl⟩ := perform_receive.1 ha | cases ha
  all_goals first | obtain ⟨_, _, front', rfl⟩ := perform_receive.1 hb | cases hb
  all_goals
    first
      | refine ⟨_, perform_receive.2 ⟨_, _, left front', rfl⟩, ?_⟩
      | refine ⟨_, rfl, ?_⟩
    first
      | refine perform_receive.2 ⟨_, _, right front, same fun c d => ?_⟩
      | refine congrArg some (same fun c d => ?_)
    clear left right same
    simp only [advance, carrying, if_true]
    grind

theorem step_commutes (ne : a ≠ b) (ha : net.step {} world a = some one)
    (hb : net.step {} world b = some two) :
    ∃ both, one.step {} world b = some both ∧ two.step {} world a = some both := by
  simp only [step, perform_others ha ne.symm, perform_others hb ne]
  exact perform_commutes ne ha hb

theorem run_append {rules : Rules} {first second : List Lifeline}
    (h : net.run rules world first = some one) :
    net.run rules world (first ++ second) = one.run rules world second := by
  induction first generalizing net with
  | nil => cases h; rfl
  | cons who later ih =>
    obtain ⟨next, stepped, h⟩ := Option.bind_eq_some_iff.1 h
    simp [run, stepped, ih h]

/-- A step that can be taken now can still be taken after the others'. -/
theorem step_waits {schedule : List Lifeline} (ran : net.run {} world schedule = some last)
    (stepped : net.step {} world a = some one) (absent : a ∉ schedule) :
    ∃ two, last.step {} world a = some two := by
  induction schedule generalizing net one with
  | nil => cases ran; exact ⟨_, stepped⟩
  | cons who later ih =>
    obtain ⟨next, first, ran⟩ := Option.bind_eq_some_iff.1 ran
    obtain ⟨both, _, h⟩ := step_commutes (List.ne_of_not_mem_cons absent) stepped first
    exact ih ran h (List.not_mem_of_not_mem_cons absent)

/-- A step that a schedule takes later may as well be taken now. -/
theorem step_early {schedule : List Lifeline} (ran : net.run {} world schedule = some last)
    (stepped : net.step {} world a = some one) (present : a ∈ schedule) :
    ∃ rest, one.run {} world rest = some last := by
  induction schedule generalizing net one with
  | nil => cases present
  | cons who later ih =>
    obtain ⟨next, first, ran⟩ := Option.bind_eq_some_iff.1 ran
    by_cases same : a = who
    · subst same; cases stepped.symm.trans first; exact ⟨later, ran⟩
    · obtain ⟨both, left, right⟩ := step_commutes same stepped first
      obtain ⟨rest, h⟩ := ih ran right (List.mem_of_ne_of_mem same present)
      exact ⟨who :: rest, by simp [run, left, h]⟩

theorem run_keeps {rules : Rules} {schedule : List Lifeline} (holds : Network Value → Prop)
    (kept : ∀ net who next, holds net → net.step rules world who = some next → holds next)
    (ran : net.run rules world schedule = some last) (first : holds net) : holds last := by
  induction schedule generalizing net with
  | nil => cases ran; exact first
  | cons who later ih =>
    obtain ⟨next, stepped, ran⟩ := Option.bind_eq_some_iff.1 ran
    exact ih ran (kept _ _ _ first stepped)

theorem past_grows {rules : Rules} {schedule : List Lifeline}
    (ran : net.run rules world schedule = some last) (who : Lifeline) :
    net.past who <+: last.past who := by
  refine run_keeps (net.past who <+: ·.past who) (fun now me next before h => before.trans ?_) ran
    (List.prefix_refl _)
  unfold step perform at h
  (repeat' split at h) <;> cases h <;> simp only [advance, carrying] <;> split <;> simp

/-- What has been sent is what has been received, and then what is on its way. -/
def Conserves (net : Network Value) : Prop :=
  ∀ a b, (net.past b).receivedFrom a ++ net.channel a b = (net.past a).sentTo b

theorem own_is_silent {program rest : Program} {past : Past Value} {event : Event Value}
    (h : program.move world a past = .own event rest) (b : Lifeline) :
    Past.sentTo [event] b = [] ∧ Past.receivedFrom [event] b = [] := by
  unfold Program.move Part.move at h
  (repeat' split at h) <;> cases h <;> exact ⟨rfl, rfl⟩

theorem Conserves.step (before : net.Conserves) (h : net.step {} world a = some one) :
    one.Conserves := by
  intro c d
  have was := before c d
  have sent (past : Past Value) (event who) :
    Past.sentTo (past ++ [event]) who = past.sentTo who ++ Past.sentTo [event] who :=
    List.filterMap_append
  have received (past : Past Value) (event who) :
    Past.receivedFrom (past ++ [event]) who = past.receivedFrom who ++
      Past.receivedFrom [event] who :=
    List.filterMap_append
  unfold Network.step perform at h
  split at h
  · cases h
  · rename_i own
    cases h; have := own_is_silent own
    simp only [advance]; grind
  · rename_i to message _ _
    have : Past.sentTo [.sent to message] d = if to = d then [message] else [] := by
      by_cases h : to = d <;> simp [Past.sentTo, h]
    have : Past.receivedFrom [.sent to message] c = [] := rfl
    cases h; simp only [advance, carrying, if_true]; grind
  · split at h <;> cases h
    rename_i sender _ _ _ message _ _
    have : Past.receivedFrom [.received sender message] c =
        if sender = c then [message] else [] := by
      by_cases h : sender = c <;> simp [Past.receivedFrom, h]
    have : Past.sentTo [.received sender message] d = [] := rfl
    simp only [advance, carrying]; grind

end Hitherto.Workflows.Network
