"""Judging calls on a conversation from which some of them may yet be taken back.

A journal is a conversation as it was at some start, and the steps that it has been told since. The
*live* conversation is the start with those steps that stand. A step costs one event, until a
savepoint or a transaction fails: then the live one is made again from the start, without the rest.

An engine with guards has a journal for each transaction. A middleware has one for each call that is
under way, which *watches* the engine's tools in whatever transactions they are called.
"""

import itertools
import operator
import threading
from collections.abc import Iterable, Sequence
from contextvars import ContextVar
from typing import NamedTuple

from hitherto.guards.conversation import steps
from hitherto.guards.conversation.conversation import Conversation
from hitherto.guards.conversation.hooks import Hooks
from hitherto.guards.conversation.steps import Answered, Called, Step, Waiting
from hitherto.guards.errors import Denied, Violation
from hitherto.guards.stamps import Stamp
from hitherto.settlement.ledgers.standing import Standing, standing
from hitherto.settlement.runtime.context import CallContext, TransactionContext

watching: ContextVar[tuple["Journal", ...]] = ContextVar("hitherto_watching", default=())


class _Entry(NamedTuple):
    step: Step
    ctx: TransactionContext | None  # None for a step that stands whatever happens
    call: CallContext | None


class Journal:
    """Its lock is taken after the manager's. No hook runs under either."""

    def __init__(self, start: Conversation, hooks: Hooks, outer: Called | None = None) -> None:
        """`outer` is the call that is under way, and that `start` has not counted.

        `start` must get no more events.
        """
        self.hooks = hooks
        self.plan = start.policy.compiled.plan
        # A ledger's steps are replayed under the guards that judged them, which may need no times.
        self._is_timed = outer is not None or self.plan.uses_time
        self.rivals: Sequence[Journal] = ()  # of the other plans of a speculation
        self.numbers = itertools.count(1)
        self._violations: list[Violation] = []
        self._start = start
        self._quiet = Hooks(hooks.observes, None, None, self._violations.append, hooks.clock)
        self._outer = outer
        self.context = start.context if "context" in self.plan.variables else None
        self._own: set[int] = set()  # the steps that are the outer call, as its tool got it
        self._entries: list[_Entry] = []
        self._unsure: set[CallContext] = set()
        self._contexts: dict[TransactionContext, None] = {}
        self._lock = threading.RLock()
        self._live: Conversation | None = None
        self._waiting: Waiting = {}
        self._as_of: object = None

    def now(self) -> float | None:
        return self.hooks.clock() if self._is_timed else None

    def judge(
        self, step: Called, ctx: TransactionContext | None, call: CallContext | None
    ) -> tuple[bool, Denied | None]:
        """Whether the call is now counted, and its denial, which nobody has been told of."""
        with self._lock:
            is_own = self._outer is not None and step.tool == self._outer.tool
            if is_own := is_own and not self._standing():
                self._live, self._waiting = self._start.copy(self._quiet), {}
            if ctx is not None:
                self._contexts[ctx] = None
            live = self._live if is_own else self.live()
            assert live is not None
            live.time, live.context = step.time, step.context
            made, denied = live.admit(step.tool, step.args, copied=True)
            if counted := made is not None and made.sent.index > 0:
                assert made is not None
                self._waiting[step.number] = made
                self._entries.append(_Entry(step, ctx, call))
            if is_own:
                self._own.add(step.number)
                self._live = None
            return counted, denied

    def retract(self, call: CallContext) -> None:
        """It was allowed here, and then refused elsewhere."""
        with self._lock:
            self._entries = [entry for entry in self._entries if entry.call is not call]
            self._live = None

    def answer(
        self, step: Answered, ctx: TransactionContext, call: CallContext, *, unsure: bool = False
    ) -> None:
        """Raises GuardError, and then counts nothing."""
        with self._lock:
            steps.take(self.live(), step, self._waiting)
            self._entries.append(_Entry(step, ctx, call))
            if unsure:
                self._unsure.add(call)

    def answer_later(self, step: Answered, ctx: TransactionContext, call: CallContext) -> None:
        """Of a release, which nothing can refuse."""
        with self._lock:
            self._entries.append(_Entry(step, ctx, call))
            self._live = None

    def note(self, step: Step) -> None:
        """A step that no abort takes back. Raises GuardError or StampError, and counts nothing."""
        with self._lock:
            steps.take(self.live(), step, self._waiting)
            self._entries.append(_Entry(step, None, None))

    def live(self) -> Conversation:
        with self._lock:
            now = [
                (len(c.rollbacks) + c.rollbacks_ended, c.tx.rolling, c.reason, c.end)
                for c in self._contexts
            ]
            if self._live is None or now != self._as_of or self.rivals:
                live, self._waiting = self._after(self.rivals), {}
                kept = self._standing() if self._entries else []
                if self._outer is not None and not any(map(self._is_own, kept)):
                    steps.take(live, self._outer, self._waiting)
                for entry in kept:
                    steps.take(live, entry.step, self._waiting)
                self._live, self._as_of = live, now
            return self._live

    @property
    def violations(self) -> list[Violation]:
        """The invariants that have failed at its events so far. One may be listed twice."""
        return self._violations[:]

    def sent(self, number: int) -> Stamp:
        """The stamp of a call that waits for its answer."""
        with self._lock:
            self.live()
            return self._waiting[number].sent

    def if_aborted(self) -> Conversation:
        """The conversation as it would be if its transactions were to abort now."""
        with self._lock:
            conversation = self._start.copy(self.hooks.quiet())
            steps.replay(conversation, [entry.step for entry in self._standing(loses=True)])
            return conversation

    def head_start(self, taken: Sequence[Step]) -> tuple[Conversation, Waiting, int] | None:
        """The live conversation, if it has had just the first so many of these, and all held."""
        if self._live is None or self._violations or self.rivals:
            return None
        told = [entry.step for entry in self._entries]
        untouched = self._as_of == [(0, False, None, None)]
        if untouched and len(told) <= len(taken) and all(map(operator.is_, told, taken)):
            return self._live, self._waiting, len(told)
        return None

    def rejudge(self, earlier: Iterable["Journal"]) -> Denied | None:
        """Of the plan that has won: its writes must hold after what `earlier` plans have read."""
        conversation, waiting = self._after(earlier), Waiting()
        for step, _, call in self._standing():
            if isinstance(step, Called) and call is not None and call.request.kind != "read":
                conversation.time, conversation.context = step.time, step.context
                if isinstance(made := conversation.try_call(step.tool, step.args), Denied):
                    return made
                waiting[step.number] = made
            else:
                steps.take(conversation, step, waiting)
        return None

    def inner_steps(self, *, with_own: bool = False) -> list[Step]:
        """Those that stand, other than the outer call's own."""
        with self._lock:
            if not with_own and all(map(self._is_own, self._entries)):
                return []
            return [one.step for one in self._standing() if with_own or not self._is_own(one)]

    def has_failed(self, tool: str) -> bool:
        """Whether a call of that tool stands, with an error for its answer."""
        with self._lock:
            if not any(type(one.step) is Answered and one.step.failed for one in self._entries):
                return False
            taken = [entry.step for entry in self._standing()]
        failed = {step.number for step in taken if type(step) is Answered and step.failed}
        return any(type(s) is Called and s.tool == tool and s.number in failed for s in taken)

    def outer_was_undone(self) -> bool:
        """Whether the outer call was of an engine's tool, and was denied, dropped or undone."""
        with self._lock:
            return bool(self._own) and not any(map(self._is_own, self._standing()))

    def _is_own(self, entry: _Entry) -> bool:
        return isinstance(entry.step, Called | Answered) and entry.step.number in self._own

    def _after(self, losers: Iterable["Journal"]) -> Conversation:
        conversation = self._start.copy(self._quiet)
        for loser in losers:
            steps.replay(conversation, [entry.step for entry in loser._standing(loses=True)])
        return conversation

    def _standing(self, *, loses: bool = False) -> list[_Entry]:
        if not self._entries:
            return []
        answered: dict[object, set[int]] = {ctx: set() for ctx in self._contexts}
        unsure: dict[object, set[int]] = {ctx: set() for ctx in self._contexts}
        for step, ctx, call in self._entries:
            if call is not None and type(step) is Answered:
                answered[ctx].add(call.number)
                if call in self._unsure:
                    unsure[ctx].add(call.number)
        found: dict[object, Standing] = {
            ctx: standing(
                *(ctx.tx, ctx.rollbacks, answered[ctx], unsure[ctx]),
                loses=loses,
                branch=bool(self.rivals),
            )
            for ctx in self._contexts
        }

        def stands(entry: _Entry) -> bool:
            step, ctx, call = entry
            if ctx is None or call is None:
                return True
            if not 0 < call.number <= len(ctx.tx.calls):  # it is on its way to a shared log
                return ctx.reason is None and (not loses or call.request.kind == "read")
            kept = found[ctx]
            return call.number in kept.calls and (
                type(step) is not Answered or call.number in kept.answers
            )

        return list(filter(stands, self._entries))
