"""A transaction's turn at its run: waiting for it, reading the run, and telling what then stands.

The turn is an ordinary write claim on the run's scope. It is taken by a first call that is
reversible, and is reported as not done the moment that it may start. So the scheduler orders a
run's transactions as it does any that conflict, and holds the claim until this one has settled,
through any crash. Nothing is sent, and nothing is left to undo.

A transaction that declares the claim takes its turn as it begins, and is never late. One that may
well call no tool, such as a workflow's model step, takes it at its first call.
"""

import threading
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from hitherto.guards.conversation import steps
from hitherto.guards.conversation.steps import Step
from hitherto.guards.errors import Denied
from hitherto.settlement.errors import Misuse, warn_of
from hitherto.settlement.ledgers.standing import RUNS, RunRow, Sighting, floor_of
from hitherto.settlement.runtime import abort_reasons, completion
from hitherto.settlement.runtime.context import CallContext, TransactionContext, notify
from hitherto.settlement.runtime.drivers import IODriver
from hitherto.settlement.runtime.journal import Journal
from hitherto.settlement.runtime.manager import TransactionManager
from hitherto.settlement.runtime.runs import Enforcer, RunState
from hitherto.values.encoding import as_seen
from hitherto_spec import limits
from hitherto_spec.errors import BadValue, GuardError, HithertoError
from hitherto_spec.settlement import messages as m
from hitherto_spec.text import clip

_MOST_DENIALS = 100  # that the ledger keeps of one transaction
_LONGEST_REASON = 2000


class Utterance(NamedTuple):
    id: str  # the same whenever this message is offered again
    by_user: bool
    text: str
    time: float | None = None  # if it was not said just now


@dataclass(frozen=True, slots=True)
class Run:
    """Whose conversation a transaction's calls belong to."""

    name: str
    context: Any = None
    declared: bool = True  # if not, it takes its turn at its first call, and may be late
    # What has been said, latest first. It is read back to the first that the run has heard.
    said: Callable[[], Iterable[Utterance]] | None = None
    inside: TransactionContext | None = None  # one that cannot end before this one does
    numbered: bool = False  # its stamps go out, so no event's number may be used twice

    @staticmethod
    def checked(name: object, context: object, **more: Any) -> "Run":
        if not (isinstance(name, str) and 0 < len(name) <= limits.KEY_CHARACTERS):
            raise Misuse(f"a run's name is a string of 1 to {limits.KEY_CHARACTERS:,} characters")
        return Run(str.__str__(name), checked_context(context), **more)

    @property
    def scope(self) -> m.Scope:
        return RUNS, self.name


def checked_context(context: object) -> Any:
    try:
        return as_seen(context)
    except BadValue as error:
        raise GuardError(f"cannot set `context`: {error.message}", hint=error.hint) from None


def unnamed() -> Misuse:
    return Misuse(
        "the engine has guards, so a transaction needs `run`",
        hint='name whose calls they are, as in `run="customer-7"`; the guards remember by run',
    )


def holds_turn(ctx: TransactionContext, run: str) -> bool:
    """Whether no later transaction can take that run's turn before this one has settled."""
    claims = ctx.tx.footprint | ctx.tx.declared
    return ctx.end is None and any(((RUNS, run)[:depth], True) in claims for depth in range(3))


class Turn:
    """Callers hold the manager's lock, except where a method says that it takes it."""

    journal: Journal | None = None  # from when the turn has come
    state: RunState  # likewise: the run before this transaction
    after: RunState | None = None  # once the hooks have been told

    def __init__(
        self,
        manager: TransactionManager,
        ctx: TransactionContext,
        run: Run,
        branch: int | None = None,
    ) -> None:
        assert manager.enforcer is not None
        self.manager, self.ctx, self.run = manager, ctx, run
        self.enforcer: Enforcer = manager.enforcer
        # Those who wait for it. They go on in the order in which they came, as their calls must.
        self.queue: list[object] = []
        self._branches: Sequence[Turn] = ()
        self._telling = threading.Lock()
        self._hearing = threading.Lock()
        self._heard: set[str] = set()  # the ids of what has been said in this transaction
        self._told = False
        # The plans of a speculation claim parts of the scope, so that none waits for another.
        scope = run.scope if branch is None else (*run.scope, str(branch))
        request = m.Call(ctx.epoch, "reversible", (scope,))
        self._call = call = CallContext.for_a_turn(request, ctx.stem)
        self._sighting: Sighting = {"run": run.name, "policy": self.enforcer.row.digest}
        if branch is not None:
            self._sighting["branch"] = True
        if run.numbered:
            self._sighting["numbered"] = True
        call.sight(self._sighting)

    def ask(self) -> None:
        """Joins the queue for the run."""
        manager, ctx, call = self.manager, self.ctx, self._call
        if self.run.inside is not None and holds_turn(self.run.inside, self.run.name):
            raise Misuse(
                f"a transaction of run `{clip(self.run.name)}` would wait for the one round it",
                hint="give the inner agent its own run, or make the outer calls in another tool",
            )
        if manager.stuck:
            manager.abort_if_blocked(ctx, [(call.request.scopes[0], True)])
        if ctx.tx.phase == "open" and not ctx.abort_reason:
            call.offer()
            manager.submit(ctx, call, self._refused)

    def is_next(self, place: object) -> bool:
        return self.journal is not None and self.queue[0] is place

    def _refused(self, refusal: m.Refusal) -> None:
        self._call.offer(False)
        self.ctx.note_refusal(self._call)
        if refusal == "late":
            self.ctx.explain(f"a later transaction has had the turn of run `{clip(self.run.name)}`")

    async def take(self, driver: IODriver) -> None:
        """Takes the lock. Returns when the turn has come, and the run has been read."""
        await self.wait(driver)
        try:
            state = await self._read(driver)
            self.begin(state)
            if self.run.said is not None:
                self.hear(self.run.said(), self.run.context)
        except BaseException as error:
            with self.manager.lock:
                self.manager.abort(self.ctx, "refused", getattr(error, "message", ""))
            raise
        self.enforcer.untold[self.run.name] = self.tell

    async def wait(self, driver: IODriver) -> None:
        """Takes the lock. Raises Aborted if the transaction ends first."""
        manager, ctx, call = self.manager, self.ctx, self._call
        try:
            if call.job is None:
                await completion.applied(manager, ctx, driver)
            if call.job is None and call.offered:
                await completion.wait_or_abort(
                    manager, ctx, driver, call.waiters, lambda: call.job or call.reply
                )
        except BaseException:
            self.withdraw()
            raise
        with manager.lock:
            if call.withdraw() is not None:
                manager.report(ctx, call, "not done")
            manager.check(ctx)
            if ctx.reason is None and (ctx.tx.phase != "open" or not call.offered):
                manager.abort(ctx, "refused", "a call came after the block had ended")
            if ctx.reason is not None or not call.offered:
                raise abort_reasons.aborted(ctx)

    def withdraw(self) -> None:
        """Takes the lock. Nobody waits for it any more, so its transaction is cancelled."""
        if self._call.offered:
            completion.withdraw(self.manager, self.ctx, self._call)

    async def _read(self, driver: IODriver) -> RunState:
        manager, enforcer, name = self.manager, self.enforcer, self.run.name
        if (tell_earlier := enforcer.untold.pop(name, None)) is not None:
            tell_earlier()  # first, so that a record has a run's events in order
        cached, ledger, reader = enforcer.cached(name), manager.ledger, enforcer.reader

        def look() -> list[RunRow]:
            rows = ledger.run_rows(name, cached.epoch if cached else 0)
            for row in rows:
                reader.policy(row.policy)
            return rows

        rows = await completion.query(manager, driver, look)
        if any(row.epoch > self.ctx.epoch for row in rows):
            # Its turn has passed meanwhile, so earlier rows than these may be yet to come.
            raise abort_reasons.aborted(self.ctx, self.ctx.reason or "late")
        found = reader.fold(cached, rows, enforcer.folding)
        state = reader.under(enforcer.row.digest, found, name, enforcer.quiet)
        if state.wants_compacting:
            state, row = state.compacted()
            await completion.query(manager, driver, lambda: ledger.compact(row))
        if state is not cached:
            enforcer.cache(name, state)
        return state

    def begin(self, state: RunState) -> None:
        """Takes the lock."""
        start = state.conversation
        if self.run.numbered:
            start = start.copy()
            start.floor = floor_of(self.ctx.epoch, aborted=False)
        self.state, journal = state, Journal(start, self.enforcer.hooks)
        with self.manager.lock:
            self.journal = journal
            notify(self.ctx.waiters)

    def share(self, branches: Sequence["Turn"]) -> None:
        """Takes the lock. Its turn is for these plans, whose own claims follow its."""
        self._branches = branches
        for branch in branches:
            branch.begin(self.state)
        journals = [branch.journal for branch in branches if branch.journal is not None]
        for journal in journals:
            journal.rivals = [other for other in journals if other is not journal]

    def rejudge(self, *orders: Sequence["Turn"]) -> None:
        """Takes the lock. For the plan that has won, after each list of losers. Raises Denied."""
        own, hooks = self.journal, self.enforcer.hooks
        assert own is not None
        now = hooks.clock()
        with self.manager.lock:
            verdicts = (own.rejudge(t.journal for t in losers if t.journal) for losers in orders)
            if (denied := next(filter(None, verdicts), None)) is None:
                return
            self.note_denial(denied, now)
        hooks.report(denied)
        if not hooks.observes:
            raise denied

    def hear(self, said: Iterable[Utterance], context: Any) -> None:
        """Takes the lock. `said` has the latest first."""
        with self._hearing:
            news = []
            for utterance in said:
                if utterance.id in self.state.heard or utterance.id in self._heard:
                    break
                news.append(utterance)
            for utterance in reversed(news):
                self.say(utterance, context)
                self._heard.add(utterance.id)

    def say(self, utterance: Utterance, context: Any) -> None:
        """Takes the lock."""
        read = self.enforcer.policy.compiled.plan.variables
        text, now = utterance.text if "text" in read else "", self.enforcer.hooks.clock()
        now = now if utterance.time is None else utterance.time
        self.note(steps.Said(now, self.seen_of(context), utterance.by_user, text, utterance.id))

    def seen_of(self, context: Any) -> Any:
        """With none, a transaction does not go by the context of the last."""
        if "context" not in self.enforcer.policy.compiled.plan.variables:
            return None
        return {} if context is None else context

    def note(self, step: Step) -> None:
        """Takes the lock. A step that stands whatever becomes of the transaction."""
        assert self.journal is not None
        with self.manager.lock:
            if self.ctx.tx.phase != "open":
                raise abort_reasons.aborted(self.ctx, self.ctx.reason or "refused")
            self.journal.note(step)
            self._add("notes", self.placed(step, self._call))

    def placed(self, step: Step, call: CallContext) -> list[Any]:
        """A step, as a sighting holds it."""
        assert self.journal is not None
        return [next(self.journal.numbers), call.keep_step(step)]

    def note_closing(self, call: Step, answer: Step) -> None:
        """Steps that stand only if the transaction commits. The answer comes after the releases."""
        self._add("closing", [self.placed(call, self._call), self._call.keep_step(answer)])

    def save_notes(self) -> None:
        """Takes the lock. Otherwise they are durable only with the transaction's next record."""
        with self.manager.lock:
            self.manager.save_ending(self.ctx, self._call)

    def note_rollbacks(self) -> None:
        self._set("rollbacks", list(map(list, self.ctx.rollbacks)))

    def note_denial(self, denied: Denied, when: float | None) -> None:
        if len(self._sighting.get("denials", ())) < _MOST_DENIALS and self.ctx.undecided:
            reason, observed = clip(denied.reason, _LONGEST_REASON), self.enforcer.hooks.observes
            when = time.time() if when is None else when
            told = {"time": when, "tool": denied.tool, "names": list(denied.names)}
            self._add("denials", told | {"reason": reason, "observed": observed})

    def _add(self, key: str, item: object) -> None:
        self._set(key, [*self._sighting.get(key, ()), item])

    def _set(self, key: str, items: list[Any]) -> None:
        self._sighting = self._sighting | {key: items}
        self._call.sight(self._sighting)
        self.manager.amend(self.ctx, self._call)

    def tell(self) -> None:
        """Takes no lock. Once all has settled, gives the events that stand to the hooks, once."""
        turns, enforcer, name = (self, *self._branches), self.enforcer, self.run.name
        with self._telling:
            if self.journal is None or self._told or "branch" in self._sighting:
                return
            if not all(type(turn.ctx.end) is m.Settle for turn in turns):
                return
            self._told, state = True, self.state
            try:
                for turn in turns:
                    state = turn._added_to(state)
            except HithertoError as error:  # the run's next transaction meets it too, and stops
                warn_of(error)
            else:
                self.after = state
                enforcer.cache(name, state)
            if enforcer.untold.get(name) == self.tell:
                enforcer.untold.pop(name, None)

    def _added_to(self, state: RunState) -> RunState:
        if (row := self.ctx.run_row()) is None:
            return state
        known = {text: step for call in self.ctx.calls for text, step in call.steps}
        taken, hooks = (
            [known.get(t) or steps.load(t) for t in row.steps],
            self.enforcer.after_the_end,
        )
        assert self.journal is not None
        if hooks.record is not None or (ahead := self.journal.head_start(taken)) is None:
            return state.after(row, taken, hooks)
        live, waiting, done = ahead  # as after most commits: only the releases are news to it
        conversation = live.copy(hooks)
        steps.replay(conversation, taken[done:], waiting)
        return state.moved_to(conversation, row, taken)
