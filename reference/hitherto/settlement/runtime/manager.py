"""The transaction manager: the one lock, under which the scheduler steps and the ledger is written.

A step goes the same way each time. The scheduler takes a command and gives actions. Its records are
made durable. Only then is each other action delivered to its transaction's or call's context, which
wakes whoever waits for it.

`LocalManager` does all that at once, on a ledger of its own. The one for PostgreSQL only posts the
command, and applies it when it comes back in the shared log.
"""

import asyncio
import itertools
import os
import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from hitherto.settlement.errors import LedgerError, Misuse, warn_of
from hitherto.settlement.ledgers.rows import TICKS_PER_OPENING, Ledger, LocalLedger, Resolution
from hitherto.settlement.runtime import abort_reasons, drivers, recovery
from hitherto.settlement.runtime.context import CallContext, TransactionContext, Waiters, notify
from hitherto.settlement.runtime.definitions import ToolDefinition
from hitherto.settlement.runtime.outbox import Outbox
from hitherto.settlement.runtime.runs import Enforcer
from hitherto.settlement.runtime.watchdog import Watchdog
from hitherto.settlement.scheduler.scheduler import Scheduler
from hitherto.settlement.scheduler.state import SETTLED, Claim, Holders, duplicate
from hitherto_spec.errors import HithertoError
from hitherto_spec.settlement import messages as m

T = TypeVar("T")
StartWorker = Callable[["TransactionManager", TransactionContext], None]

_POLL_SECONDS = 0.25  # between looks for a person's answer
_managers: "weakref.WeakSet[TransactionManager]" = weakref.WeakSet()


@dataclass(frozen=True)
class Options:
    """As `Engine` describes them."""

    timeout: float
    attempts: int
    backoff: float


class Query(Generic[T]):
    """Work that uses the ledger, and so may have to wait for a server."""

    done = False
    withdrawn = False  # nobody waits for it, so it need not start
    value: T
    error: BaseException | None = None

    def __init__(self, look: Callable[[], T]) -> None:
        self._look = look
        self.waiters: Waiters = []

    def run(self) -> None:
        try:
            self.value = self._look()
        except Exception as error:
            self.error = error

    def finish(self) -> None:
        self.done = True
        notify(self.waiters)

    def outcome(self) -> T:
        if self.error is not None:
            raise self.error
        return self.value


class StuckTransactions(dict[int, TransactionContext]):
    """By epoch, with an index of what they hold. Change it only by `add` and `remove`."""

    def __init__(self) -> None:
        self._held = (Holders(), Holders())  # reads, then writes

    def add(self, ctx: TransactionContext) -> None:
        self[ctx.epoch] = ctx
        for scope, write in ctx.tx.footprint:
            self._held[write].add(scope, ctx.epoch)

    def remove(self, epoch: int) -> TransactionContext:
        ctx = self.pop(epoch)
        for scope, write in ctx.tx.footprint:
            self._held[write].remove(scope, epoch)
        return ctx

    def holder(
        self, claims: Iterable[Claim], before: int
    ) -> tuple[TransactionContext, m.Scope] | None:
        """One with a lower epoch that conflicts with one of the claims, and that one's scope."""
        for scope, write in claims:
            for holders in self._held[0 if write else 1 :]:
                if epoch := holders.latest_before(scope, before):
                    return self[epoch], scope
        return None

    def with_key(self, key: str) -> TransactionContext | None:
        return next((ctx for ctx in self.values() if ctx.key == key), None)


class TransactionManager(ABC):
    """Callers hold `lock`, except where a method says that it takes it, or is for a query."""

    scheduler: Scheduler
    enforcer: Enforcer | None = None  # if the engine has guards
    lacks_guards = False  # it has none, and its ledger has had some
    remote = False  # if so, commands are applied later, and queries run on another thread

    def __init__(self, ledger: Ledger, options: Options, start_worker: StartWorker) -> None:
        self.lock = threading.Lock()
        self.ledger = ledger
        self.tools: Mapping[str, ToolDefinition] = {}
        self.timeout, self.backoff = options.timeout, options.backoff
        self.attempts = options.attempts
        self.contexts: dict[int, TransactionContext] = {}  # the unsettled, in epoch order
        self.stuck = StuckTransactions()
        self.tasks: set[asyncio.Task[None]] = set()  # a loop keeps its tasks only weakly
        self.failure: HithertoError | None = None
        self.closing = False
        self.outbox: Outbox | None = None
        self.watchdog = Watchdog(self.patrol)
        self._start_worker = start_worker
        self._released = False
        _managers.add(self)

    def add_tools(self, tools: Mapping[str, ToolDefinition]) -> None:
        for name, tool in tools.items():
            if self.tools.get(name, tool) is not tool:
                message = f"the engine has another tool named `{name}`"
                raise Misuse(message, hint="give one a `name=`")
            if tool.check_ledger is not None:
                tool.check_ledger(self.ledger)
        self.tools = {**self.tools, **tools}

    def check(self, ctx: TransactionContext | None = None) -> None:
        """Raises if the engine has stopped, or `ctx` has been taken over."""
        if (failure := self.failure) is not None:
            error = type(failure)(failure.message, hint=failure.hint, file=failure.file)
            raise error from failure.__cause__
        if ctx is not None and ctx.lost is not None:
            raise ctx.lost

    # Commands.

    @abstractmethod
    def begin(
        self, command: m.Begin | m.Speculate, timeout: float, loop: asyncio.AbstractEventLoop | None
    ) -> list[TransactionContext]: ...

    @abstractmethod
    def step(self, command: m.Command) -> None: ...

    @abstractmethod
    def submit(
        self, ctx: TransactionContext, call: CallContext, refused: Callable[[m.Refusal], None]
    ) -> None:
        """Gives `call` a number, or says why not."""

    @abstractmethod
    def save_image(self, ctx: TransactionContext, call: CallContext) -> None: ...

    @abstractmethod
    def save_ending(self, ctx: TransactionContext, call: CallContext) -> None:
        """Records how a reversible call ended, which S28 leaves to the next record.

        It is for a transaction that stays idle for long, where a crash would put the call in doubt.
        """

    @abstractmethod
    def amend(self, ctx: TransactionContext, call: CallContext) -> None:
        """Its sighting has changed. That is durable with the transaction's next record."""

    def permits(self, ctx: TransactionContext, call: CallContext) -> bool:
        """Whether the job that `call` was given may start now, or a command must apply first."""
        return True

    @abstractmethod
    def report(self, ctx: TransactionContext, call: CallContext, outcome: m.Outcome) -> None:
        """What guards were told of a read is durable once this has been applied."""

    def abort(self, ctx: TransactionContext, reason: str, detail: str = "") -> None:
        """Unless it is decided."""
        if ctx.undecided and not (ctx.abort_reason or self.failure or ctx.lost):
            ctx.ask_to_abort(reason, detail)
            self.step(m.Abort(ctx.epoch, reason))

    def abort_if_blocked(self, ctx: TransactionContext, claims: Iterable[Claim]) -> bool:
        """With such a claim it could only wait for a person, and then act on old news."""
        if ctx.abort_reason or not ctx.undecided:
            return False
        if (found := self.stuck.holder(claims, ctx.epoch)) is None:
            return False
        ctx.explain(cause=abort_reasons.stuck(self.ledger, found[0]))
        self.abort(ctx, "blocked", abort_reasons.held_by(*found))
        return True

    def cancel(self, ctx: TransactionContext, detail: str = "") -> None:
        """Raises nothing in the place of the cancellation. A failure stops the engine anyway."""
        try:
            self.abort(ctx, "cancelled", detail)
        except LedgerError as error:
            warn_of(error)

    def expire(self, ctx: TransactionContext) -> None:
        """Its time is up. If its owner is away, a worker does what is left."""
        ctx.set_orphaned(True)
        if ctx.undecided:
            self.abort(ctx, "timed out", abort_reasons.obstacle(ctx))
        self.ensure_worker(ctx)

    @drivers.shielded
    def expire_later(self, ctx: TransactionContext) -> None:
        """Takes the lock. A failure here stops the engine, and so reaches those who use it."""
        try:
            with self.lock:
                self.expire(ctx)
        except LedgerError as error:
            warn_of(error)

    def patrol(self, now: float) -> None:
        """Takes the lock. Ends what is overdue, and takes up people's answers."""
        try:
            with self.lock:
                for ctx in list(self.contexts.values()):
                    if ctx.loop is None and not ctx.orphaned and ctx.end is None:
                        if ctx.deadline <= now:
                            self.expire(ctx)
                        else:
                            self.watchdog.call_by(ctx.deadline)
                if self.stuck and self.failure is None:
                    self._look_for_answers(now=True)
        except LedgerError as error:
            warn_of(error)

    def _look_for_answers(self, *, now: bool) -> None:  # noqa: B027
        """Something is stuck, and a person may leave an answer in the ledger."""

    # Queries.

    def ask(self, look: Callable[[], T]) -> Query[T]:
        query = Query(look)
        query.run()
        query.done = True
        return query

    def silence(self) -> float:
        """For how many seconds the ledger's server has owed an answer."""
        return 0.0

    @abstractmethod
    def recover(self, loop: asyncio.AbstractEventLoop | None) -> list[TransactionContext]:
        """For a query. The transactions that a crash left, for the caller to drive."""

    @abstractmethod
    def resolve(self, ctx: TransactionContext, answer: m.Resolution, note: str) -> m.Resolution:
        """For a query. Gives the answer that counts: one that waits in the ledger was first."""

    def refresh(self) -> None:  # noqa: B027
        """For a query. Learns what other processes have done."""

    def settled_result(self, key: str) -> str | None:
        """For a query. Until its transaction has settled, a key may yet be unbound by a decline."""
        scheduler = self.scheduler
        if scheduler.frontier((m.RUN_KEYS, key)) < scheduler.next_epoch and any(
            tx.key == key and tx.committed for tx in scheduler.unsettled.values()
        ):
            return None
        return self.ledger.result_of(key)

    # Delivering actions.

    def _create(
        self, command: m.Begin | m.Speculate, timeout: float, loop: asyncio.AbstractEventLoop | None
    ) -> list[TransactionContext]:
        """On the thread that begins them. They have no epochs yet."""
        if self.closing:
            raise Misuse("the engine is closed")
        if self.failure is not None:
            self.check()
        contexts = [TransactionContext(timeout, loop, self.outbox is not None)]
        if type(command) is m.Speculate:
            more = range(1, command.branches)
            contexts += (TransactionContext(timeout, loop, self.outbox is not None) for _ in more)
        for ctx in contexts if loop is not None else ():
            ctx.set_timer(self.expire_later)
        return contexts

    def _enrol(self, contexts: list[TransactionContext], key: str | None) -> None:
        """For the transactions that the scheduler has just begun."""
        for epoch, ctx in enumerate(contexts, self.scheduler.next_epoch - len(contexts)):
            self.contexts[epoch] = ctx
            ctx.begin(self.scheduler.unsettled.get(epoch) or duplicate(epoch, key))
            if ctx.loop is None and ctx.deadline < self.watchdog.due:
                self.watchdog.call_by(ctx.deadline)

    def _deliver(self, ctx: TransactionContext, action: Any) -> None:
        kind = type(action)
        if kind is m.Open and not ctx.waiters:
            return
        if kind is m.Answer or (kind is m.Run and ctx.calls[action.number - 1].reply is None):
            call = ctx.calls[action.number - 1]  # whose caller makes its first runs
            if call.withdrawn and kind is m.Run:
                self.report(ctx, call, "not done")
            else:
                call.hear(action)
            return
        ctx.hear(action)
        if kind is m.Settle:
            del self.contexts[ctx.epoch]
        elif kind is m.Stick:
            self._note_stuck(ctx)
            self._look_for_answers(now=False)
        if self.outbox is not None and (kind is m.Settle or kind is m.Stick):
            self.outbox.post(ctx, action)
        if ctx.orphaned:
            self.ensure_worker(ctx)

    def _note_stuck(self, ctx: TransactionContext) -> None:
        self.stuck.add(ctx)
        self._wake_all()  # those who wait for it are now blocked

    def ensure_worker(self, ctx: TransactionContext) -> None:
        idle = ctx.orphaned and not ctx.workers and self.failure is None
        if idle and (ctx.job or ctx.needs_telling):
            ctx.count_workers(+1)
            self._start_worker(self, ctx)

    def _wake_all(self) -> None:
        for ctx in self.contexts.values():
            notify(ctx.waiters)
            for call in ctx.calls:
                notify(call.waiters)

    # Ending.

    def stop(self, cause: BaseException) -> None:
        """The scheduler and the ledger may now differ, so only a recovery can go on."""
        if self.failure is not None:
            return
        why = cause.message if isinstance(cause, LedgerError) else "a step was interrupted"
        self.failure = LedgerError(
            f"the engine has stopped: {why}",
            hint="close it and open the ledger again, which finishes or undoes what was under way",
            file=self.ledger.name,
        )
        self.failure.__cause__ = cause
        self._wake_all()

    def shut(self) -> None:
        self.closing, self.failure = True, self.failure or Misuse("the engine is closed")
        self._wake_all()

    def release(self) -> Query[None] | None:
        """Takes the lock. Lets go of the ledger; what is unsettled is left to recovery."""
        with self.lock:
            if self._released:
                return None
            self._released = True
            self.shut()
            self.watchdog.dismiss()
            return self._close_ledger(sound=not isinstance(self.failure, LedgerError))

    @abstractmethod
    def _close_ledger(self, *, sound: bool) -> Query[None]:
        """Unless `sound`, the scheduler may differ from the ledger."""

    def disown(self) -> None:
        """In a forked child, whose effects would have the same keys as its parent's."""
        self.lock, self._released = threading.Lock(), True
        self.failure = Misuse(
            "this engine belongs to the process that this one was forked from",
            hint="open an engine after the fork; a file serves only one at a time",
        )


class LocalManager(TransactionManager):
    """For a ledger that this engine has to itself: in memory, or in a file.

    Any error in a step stops the engine, since the scheduler has moved and the ledger may not have.
    """

    ledger: LocalLedger

    def __init__(self, ledger: LocalLedger, options: Options, start_worker: StartWorker) -> None:
        super().__init__(ledger, options, start_worker)
        self.scheduler = Scheduler(ledger.first_epoch, lambda k: ledger.result_of(k) is not None)
        self._tick = itertools.count(ledger.opening * TICKS_PER_OPENING).__next__
        self._unwritten: dict[TransactionContext, set[int]] = {}  # with their calls' numbers

    def recover(self, loop: asyncio.AbstractEventLoop | None) -> list[TransactionContext]:
        saved = []
        for row in self.ledger.unsettled():
            ctx = self.contexts[row.epoch] = TransactionContext(self.timeout, loop)
            saved.append(recovery.revive(row, ctx, self.tools, self._tick))
        self.scheduler.load(saved)
        for epoch, ctx in self.contexts.items():
            ctx.begin(self.scheduler.unsettled[epoch])
        self.step(m.Recover())
        self._take_answers()
        return list(self.contexts.values())

    def begin(
        self, command: m.Begin | m.Speculate, timeout: float, loop: asyncio.AbstractEventLoop | None
    ) -> list[TransactionContext]:
        contexts = self._create(command, timeout, loop)
        try:
            self.ledger.reserve(self.scheduler.next_epoch + len(contexts) - 1)
            actions = self.scheduler.step(command)
            self._enrol(contexts, getattr(command, "key", None))
            self._hand_out(actions)
        except BaseException as error:
            self.stop(error)
            raise
        return contexts

    @drivers.shielded
    def step(self, command: m.Command) -> None:
        if self.failure is not None:
            self.check()
        try:
            self._hand_out(self.scheduler.step(command))
        except BaseException as error:
            self.stop(error)
            raise

    def submit(
        self, ctx: TransactionContext, call: CallContext, refused: Callable[[m.Refusal], None]
    ) -> None:
        if self.failure is not None:
            self.check()
        try:
            actions = self.scheduler.step(call.request)
            if taken := len(ctx.tx.calls) > len(ctx.calls):
                ctx.add_call(call, ctx.tx.calls[-1])
            self._hand_out(actions)
        except BaseException as error:
            self.stop(error)
            raise
        if not taken:
            refused(next(a.why for a in actions if isinstance(a, m.Refuse)))

    def save_image(self, ctx: TransactionContext, call: CallContext) -> None:
        self.check()
        self.amend(ctx, call)
        try:
            self._flush()
        except BaseException as error:
            self.stop(error)
            raise

    def save_ending(self, ctx: TransactionContext, call: CallContext) -> None:
        state = call.entry.state if call.entry else None
        if self.failure is None and ctx.tx.phase == "open" and state in ("done", "failed"):
            call.record(state)
            self.save_image(ctx, call)

    def report(self, ctx: TransactionContext, call: CallContext, outcome: m.Outcome) -> None:
        call.stamp_end(self._tick())
        self.step(m.Report(ctx.epoch, call.number, outcome))
        if call.sighting is None or ctx.end is not None:
            return
        if call.request.kind == "read":
            self._save_read(ctx, call)
        elif call.entry is not None and call.entry.state == "failed":
            # It goes with a later read, whose answer recovery would drop for having seen it (E6).
            call.record("failed")
            self.amend(ctx, call)

    def _save_read(self, ctx: TransactionContext, read: CallContext) -> None:
        """S28 records no read. A transaction's rows have no gaps, so earlier calls go with it."""
        if not self.ledger.durable:
            return
        unrecorded = itertools.takewhile(lambda call: call.state is None, reversed(ctx.calls))
        for call in (*unrecorded, read):
            call.record(ctx.tx.calls[call.number - 1].state)
            self.amend(ctx, call)
        self.save_image(ctx, read)

    def resolve(self, ctx: TransactionContext, answer: m.Resolution, note: str) -> m.Resolution:
        try:
            first = self.ledger.offer(Resolution(ctx.epoch, answer, note))
        except LedgerError as error:
            self.stop(error)
            raise
        self._take_answer(ctx, first)
        return first.answer

    def _hand_out(self, actions: list[Any]) -> None:
        """A step's records come first among its actions."""
        contexts, records, jobs, imaging = self.contexts, 0, 0, False
        for action in actions:
            kind = type(action)
            if kind is m.Record:
                records += 1
                self._note(contexts[action.epoch], action)
            elif kind is m.Run or kind is m.Undo or kind is m.LookUp:
                jobs += 1
                call = contexts[action.epoch].calls[action.number - 1]
                if call.stamp_job(self._tick()):
                    imaging = call.lacks_image
            elif kind is m.Stick and records:
                call = contexts[action.epoch].calls[action.number - 1]
                call.stick(action.doubt)
                self.amend(contexts[action.epoch], call)
            elif kind is m.Reject:
                raise AssertionError("the engine gave its scheduler a command out of place")
        # An intent that needs a before-image is written with it, in one commit.
        if self._unwritten and records and not (imaging and records == jobs == 1):
            self._flush()
        for action in actions[records:]:
            self._deliver(contexts[action.epoch], action)

    def _note(self, ctx: TransactionContext, record: m.Record) -> None:
        """A ledger in memory keeps only run keys and conversations."""
        ctx.record(record)
        rebinds = (ctx.result is not None and ctx.tx.committed) or ctx.tx.reason == "declined"
        if self.ledger.durable or rebinds or (record.phase in SETTLED and ctx.is_guarded):
            self._unwritten.setdefault(ctx, set()).update(number for number, _ in record.calls)

    def amend(self, ctx: TransactionContext, call: CallContext) -> None:
        """A recorded call's detail has changed."""
        if self.ledger.durable:
            self._unwritten.setdefault(ctx, set()).add(call.number)

    def _flush(self) -> None:
        if self._unwritten:
            self.ledger.write([ctx.take_row(numbers) for ctx, numbers in self._unwritten.items()])
            self._unwritten.clear()
            self.scheduler.bound.clear()  # the ledger knows these now
            self.scheduler.unbound.clear()

    def _look_for_answers(self, *, now: bool) -> None:
        if self.ledger.durable:
            self.watchdog.call_within(_POLL_SECONDS)
            for ctx in self._take_answers() if now else ():
                self.expire(ctx)  # which has a worker go on with it

    def _take_answers(self) -> list[TransactionContext]:
        resolved = []
        for resolution in self.ledger.resolutions():
            if ctx := self.stuck.get(resolution.epoch):
                self._take_answer(ctx, resolution)
                resolved.append(ctx)
        return resolved

    def _take_answer(self, ctx: TransactionContext, resolution: Resolution) -> None:
        assert isinstance(ctx.end, m.Stick)
        call = ctx.calls[ctx.end.number - 1]
        call.resolve(resolution.answer, resolution.note, self._tick())
        ctx.resume(orphaned=False)
        self.stuck.remove(ctx.epoch)
        self.amend(ctx, call)
        self.step(m.Resolve(ctx.epoch, resolution.answer))

    def _close_ledger(self, *, sound: bool) -> Query[None]:
        return self.ask(lambda: self.ledger.close(self.scheduler.next_epoch if sound else None))


def _disown_all() -> None:
    for manager in _managers:
        manager.disown()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown_all)
