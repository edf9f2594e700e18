import Hitherto.Settlement.Proofs.Basics

/-!
# A looser machine

Every invariant is proved of this machine, which takes its moves in any order, and lacks the guards
that safety does not need. `Refinement.lean` shows that `step` does nothing that it cannot.
-/

namespace Hitherto.Settlement

/-- An event that begins no transaction and has no subject. -/
abbrev Event.inert (x : Event) : Prop := x.subject = none ∧ x.begins = 0

abbrev Tx.ending (t : Tx) : Prop := t.phase = .committing ∨ t.phase = .aborting

/-- Call `n` is one to release or undo now. -/
abbrev Tx.due (t : Tx) (n : Nat) : Prop :=
  t.ending ∧ t.committed ∧ (t.calls.get n).call.deferred ∧
      ((t.calls.get n).state = .queued ∨ (t.calls.get n).state = .started) ∨
    t.ending ∧ t.committed = false ∧ (t.calls.get n).standing

/-- S15. -/
abbrev Tx.atGates (t : Tx) : Prop :=
  t.phase = .sealed ∧ t.rolling = false ∧ (t.group = none ∨ t.picked)

/-- S25. No earlier transaction holds the key of `e`, and none has bound it. -/
def World.KeyFree (w : World) (e : Nat) : Prop :=
  w.Clear e (w e).keyClaims ∧
    ∀ other, (w e).key.isSome → (w other).key = (w e).key → (w other).committed →
      (w other).phase = .aborted

/-- Transaction `e`, which is `t`, changes and may show an event. -/
inductive Move (w : World) (e : Nat) (t : Tx) : Option Event → Tx → Prop
  | «open» (needs) (guard : t.phase = .starting ∧ w.KeyFree e) (clear : w.Clear e needs) :
    Move w e t none { t.rely needs with phase := .open }
  | rely (needs) (guard : t.active) (clear : w.Clear e needs) : Move w e t none (t.rely needs)
  | take (c) (guard : t.phase = .open)
    (timely : ∀ other, e < other → ¬conflict c.claims (w other).relied) :
    Move w e t (some (.took (.call e c))) (t.take c)
  | declare (declared) (guard : t.phase = .open) : Move w e t none { t with declared }
  | «seal» (gated) (guard : t.phase = .open) :
    Move w e t (some (.took (.seal e gated))) { t with phase := .sealed, gated }
  | fail (reason) (guard : t.active) : Move w e t none (t.fail reason)
  | abort (reason) (guard : t.undecided) : Move w e t none (t.abort reason)
  | giveIn (guard : t.phase = .failing) : Move w e t none { t with phase := .aborting }
  | drop (guard : t.phase = .failing ∨ t.phase = .aborting) :
    Move w e t none { t with calls := t.calls.map fun _ x => x.drop }
  | refuse (n) (guard : t.active ∧ (t.calls.get n).state = .waiting) :
    Move w e t (some (.gave (.answer e n .refused)))
      (t.set n { t.calls.get n with state := .dropped })
  | rollBack (first) (guard : t.phase = .open ∧ 0 < first) :
    Move w e t (some (.took (.rollBack e first)))
      { t with rolling := true, calls := t.calls.map fun n x => if first ≤ n then x.giveUp else x }
  | rolledBack (guard : t.active)
    (all : ∀ n, ¬((t.calls.get n).standing ∧ ((t.calls.get n).unwanted ∨ ¬t.active))) :
    Move w e t none { t with rolling := false }
  | start (n shows) (guard : t.active ∧ (t.calls.get n).state = .waiting ∧ t.rolling = false ∧
      t.followsOwnCall n = false)
    (relied : (t.calls.get n).needs ⊆ t.relied) :
    Move w e t (some (.gave (.run e n shows))) (t.launch n .run)
  | rerun (n shows) (guard : t.active ∧ (t.calls.get n).job = .run ∧ (t.calls.get n).doubt ∧
      (t.calls.get n).call.idempotent) :
    Move w e t (some (.gave (.run e n shows))) (t.launch n .run)
  | release (n shows) (guard : t.due n ∧ t.committed ∧ (t.calls.get n).job = .none ∧
      t.nextRelease = some n ∧ (t.calls.get n).releaseJob = .run) :
    Move w e t (some (.gave (.run e n shows))) (t.launch n .run)
  | lookUp (n) (guard : (t.due n ∨ t.active) ∧ (t.calls.get n).state = .started ∧
      (t.calls.get n).job = .none) :
    Move w e t (some (.gave (.lookUp e n))) (t.launch n .lookUp)
  | undo (n) (guard : (t.calls.get n).standing ∧
      (t.ending ∧ t.committed = false ∨ t.active ∧ (t.calls.get n).unwanted) ∧
      t.nextUndo = some n) :
    Move w e t (some (.gave (.undo e n))) (t.launch n .undo)
  | retry (n outcome failures) (guard : t.active ∧ (t.calls.get n).job = .run) :
    Move w e t (some (.took (.report e n outcome)))
      (t.set n { t.calls.get n with doubt := true, failures })
  | answer (n outcome) (guard : (t.calls.get n).job = .run ∧ t.committed = false ∧
      (((t.calls.get n).answer outcome).2 = .unknown → ¬t.active)) :
    Move w e t (some (.took (.report e n outcome))) (t.set n ((t.calls.get n).answer outcome).1)
  | conclude (n outcome) (guard : (t.calls.get n).job ≠ .none ∧ t.dirty = false ∧
      ((t.calls.get n).job = .run → t.committed)) :
    Move w e t (some (.took (.report e n outcome)))
      { t.set n ((t.calls.get n).conclude t.committed outcome) with dirty := outcome = .done }
  | ask (guard : t.atGates) (all : ∀ n, ¬(t.calls.get n).unfinished)
    (clear : w.Clear e t.footprint) :
    Move w e t (some (.gave (.ask e))) { t.rely t.footprint with asked := true }
  | pass (guard : t.atGates ∧ t.gated = false) (all : ∀ n, ¬(t.calls.get n).unfinished) :
    Move w e t none { t with phase := .waiting }
  | approve (guard : t.phase = .sealed ∧ t.asked) :
    Move w e t (some (.took (.approve e))) { t with phase := .waiting }
  | pick (guard : t.active)
    (alone : ∀ other ≠ e, (w other).undecided → (w other).group ≠ t.group) :
    Move w e t none { t with picked := true }
  | decide (guard : t.phase = .waiting) (clear : w.Clear e t.footprint) :
    Move w e t none
      { t.rely t.footprint with phase := .committing, committed := true, dirty := true }
  | stick (n doubt)
    (guard : t.due n ∧ ((t.calls.get n).state = .started ∨ (t.calls.get n).state = .undoing))
    (all : ∀ n, (t.calls.get n).job = .none) :
    Move w e t (some (.gave (.stick e n doubt)))
      { t with phase := .stuck, stuckAt := n, dirty := true }
  | stickAgain (doubt) (guard : t.phase = .stuck) :
    Move w e t (some (.gave (.stick e t.stuckAt doubt))) t
  | resolve (declinable answer) (guard : t.phase = .stuck) :
    Move w e t (some (.took (.resolve e answer)))
      { t.set t.stuckAt ((t.calls.get t.stuckAt).resolve t.committed declinable answer) with
        phase := if t.committed then .committing else .aborting, dirty := true }
  | settle (guard : t.ending) (all : ∀ n, (t.calls.get n).job = .none ∧ ¬t.due n)
    (spoilt : ∀ other, e < other → (w other).undecided → ¬conflict t.written (w other).optimistic) :
    Move w e t (some (.gave (.settle e t.reason)))
      { t with phase := if t.committed then .committed else .aborted, dirty := true }
  | decline (n) (guard : t.due n ∧ t.committed ∧ (t.calls.get n).state = .started ∧
      (t.calls.get n).doubt = false)
    (all : ∀ m, (t.calls.get m).job = .none ∧ (m ≠ n → (t.calls.get m).harmless))
    (spoilt : ∀ other, e < other → (w other).undecided → ¬conflict t.written (w other).optimistic) :
    Move w e t (some (.gave (.settle e (some "declined")))) (t.decline n)

/-- A new transaction, as `begin` or `speculate` makes it. -/
inductive Begins (next : Nat) : Event → Tx → Prop
  | begin (reads writes key wait declared) :
    Begins next (.took (.begin reads writes key wait)) { phase := .starting, declared, key, wait }
  | speculate (branches) :
    Begins next (.took (.speculate branches)) { phase := .starting, group := some next }

def World.enter (w : World) (next count : Nat) (t : Tx) : World :=
  fun e => if next ≤ e ∧ e < next + count then t else w e

/-- A history, with the transactions and the records that it may leave. -/
inductive Reachable : List Event → World → World → Prop
  | init : Reachable [] (fun _ => {}) (fun _ => {})
  | note {h w saved x} : Reachable h w saved → x.inert → Reachable (h ++ [x]) w saved
  | move {h w saved e x t} : Reachable h w saved → Move w e (w e) x t →
    Reachable (h ++ x.toList) (w.put e t) saved
  | enter {h w saved x t} : Reachable h w saved → Begins (nextEpoch h) x t →
    Reachable (h ++ [x]) (w.enter (nextEpoch h) x.begins t) saved
  | save {h w saved} : Reachable h w saved →
    Reachable h (fun e => { w e with dirty := false })
      (fun e => if (w e).dirty then w e else saved e)
  | crash {h w saved} : Reachable h w saved → (∀ e, (w e).dirty = false) →
    Reachable h (fun e => (saved e).restore) saved

theorem Move.subject {w e t x t'} (m : Move w e t (some x) t') :
    x.subject = some e ∧ x.begins = 0 := by
  cases m <;> exact ⟨rfl, rfl⟩

@[simp] theorem nextEpoch_snoc {h x} : nextEpoch (h ++ [x]) = nextEpoch h + x.begins := by
  simp [nextEpoch, Nat.add_assoc]

theorem Move.nextEpoch {w e t x t' h} (m : Move w e t x t') :
    nextEpoch (h ++ x.toList) = nextEpoch h := by
  cases x with
  | none => simp
  | some x => simp [m.subject]

theorem audit_snoc {h x e} :
    audit (h ++ [x]) e = if x.subject = some e then (audit h e).see x else audit h e := by
  split <;> simp [audit, *]

def Audit.after (a : Audit) : Option Event → Audit
  | none => a
  | some x => a.see x

theorem Move.audit {w e t x t' h other} (m : Move w e t x t') :
    audit (h ++ x.toList) other = if other = e then (audit h e).after x else audit h other := by
  cases x with
  | none => simp +contextual [Audit.after]
  | some x => grind [audit_snoc, m.subject, Audit.after]

theorem Begins.subject {next x t} (b : Begins next x t) : x.subject = none := by cases b <;> rfl

end Hitherto.Settlement
