"""The engine's one internal interface, for what is built on it: workflows, holes and integrations.

They import only this module and `errors` from `settlement`. So they never see the lock, the
scheduler or a ledger, and cannot come to depend on how those work.

`EngineHandle` is an engine, and `Block` is a transaction or savepoint that code runs in. What may
wait takes an `IODriver`, which says how: by blocking the thread, or on an event loop. With a
`BlockingDriver` such a coroutine never suspends, and `complete` runs it to its end.
"""

import asyncio
import contextlib
import functools
import os
import weakref
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

from hitherto.guards.conversation.conversation import Conversation
from hitherto.guards.conversation.hooks import Hooks
from hitherto.guards.conversation.policy import Policy
from hitherto.guards.conversation.steps import Called
from hitherto.settlement.engine import Engine, run_of, unwrap
from hitherto.settlement.errors import Aborted, Misuse, Stuck
from hitherto.settlement.files.tools import FileTools
from hitherto.settlement.ledgers.addresses import is_address
from hitherto.settlement.ledgers.questions import WITHDRAWN
from hitherto.settlement.ledgers.rows import QuestionRow, Standing
from hitherto.settlement.ledgers.standing import TURN
from hitherto.settlement.runtime import (
    abort_reasons,
    completion,
    drivers,
    lazy,
    transactions,
    turns,
)
from hitherto.settlement.runtime.attempts import run_attempts
from hitherto.settlement.runtime.context import CallContext, Queued
from hitherto.settlement.runtime.definitions import Call, GuardView, ToolDefinition, running_call
from hitherto.settlement.runtime.drivers import (
    BlockingDriver,
    IODriver,
    LoopDriver,
    Result,
    ThreadingLoopDriver,
    complete,
    within,
)
from hitherto.settlement.runtime.held import HeldTurn, retell
from hitherto.settlement.runtime.journal import Journal, watching
from hitherto.settlement.runtime.manager import TransactionManager
from hitherto.settlement.runtime.outbox import Outbox, Outcome
from hitherto.settlement.runtime.tools import (
    Tool,
    buffered,
    definitions,
    irreversible,
    reads,
    reversible,
    screening,
)
from hitherto.settlement.runtime.transactions import (
    BlockContext,
    Transaction,
    refuse_inside_tool,
    seconds,
)
from hitherto.settlement.runtime.turns import Run, Utterance, checked_context
from hitherto_spec.settlement import messages as m

__all__ = [
    "WITHDRAWN",
    "Block",
    "BlockingDriver",
    "Call",
    "CallView",
    "Engine",
    "EngineHandle",
    "FileTools",
    "GuardView",
    "HeldTransaction",
    "HeldTurn",
    "IODriver",
    "Journal",
    "LoopDriver",
    "Outcome",
    "QuestionRow",
    "Queued",
    "Result",
    "Run",
    "Subscription",
    "Tool",
    "ToolDefinition",
    "Utterance",
    "buffered",
    "checked_context",
    "complete",
    "definition_of",
    "definitions",
    "in_a_tool",
    "irreversible",
    "is_address",
    "outwait",
    "reads",
    "refuse_inside_tool",
    "reversible",
    "screening",
    "seconds",
    "unwatched",
    "unwrap",
    "view_of",
    "watched",
    "within",
]

T = TypeVar("T")

_STANDING = ("queued", "started", "done")


class EngineHandle:
    def __init__(self, manager: TransactionManager) -> None:
        self._manager = manager
        self.ledger_id, self.durable = manager.ledger.id, manager.ledger.durable

    @classmethod
    def of(cls, engine: Engine) -> "EngineHandle":
        if not isinstance(engine, Engine):
            raise TypeError(f"`engine` is an Engine, not a {type(engine).__name__}")
        return cls(engine._manager)

    @property
    def ledger_name(self) -> str:
        """As it was given, but with no password."""
        return self._manager.ledger.name

    @property
    def ledger_address(self) -> str:
        """A name that means the same in another folder."""
        return self.ledger_name if self._manager.remote else os.path.abspath(self.ledger_name)

    @property
    def timeout(self) -> float:
        return self._manager.timeout

    @property
    def policy(self) -> Policy | None:
        """What its guards hold calls to, if it has any."""
        return None if self._manager.enforcer is None else self._manager.enforcer.policy

    @property
    def clock(self) -> Callable[[], float] | None:
        """That of its guards, if it has any."""
        return None if self._manager.enforcer is None else self._manager.enforcer.hooks.clock

    def named_run(self, run: str | None, context: object) -> Run | None:
        """From a user's `run=` and `context=`, which are checked as `Engine.run` checks them."""
        return run_of(self._manager, run, context)

    @property
    def has_stopped(self) -> bool:
        return self._manager.failure is not None

    def check(self) -> None:
        """Raises if it has stopped, or is closed."""
        self._manager.check()

    @property
    def tools(self) -> Mapping[str, ToolDefinition]:
        return self._manager.tools

    def add_tools(self, tools: Iterable[object]) -> None:
        with self._manager.lock:
            self._manager.add_tools(definitions(tools))

    def loop_driver(self) -> IODriver:
        """For the running loop. Plain releases and undos run in threads, and do not block it."""
        return ThreadingLoopDriver(self._manager.tools)

    async def run(
        self,
        function: Callable[[], Any],
        driver: IODriver,
        *,
        key: str | None = None,
        timeout: float | None = None,
        attempts: int | None = None,
        apart: bool = False,
        run: Run | None = None,
    ) -> Result:
        """As `Engine.run`. With `apart` it is no savepoint, even inside a transaction.

        An engine with no guards ignores `run`. One with guards needs it only if a tool is called.
        """
        begin, attempts = m.Begin(key=key), attempts or self._manager.attempts
        outer = transactions.enclosing()
        if apart and run is not None and outer is not None and outer.manager is self._manager:
            run = replace(run, inside=outer.ctx)
        flow = run_attempts(self._manager, function, begin, timeout, attempts, driver, run)
        if not apart:
            return await flow
        token = transactions.current.set(None)
        try:
            return await flow
        finally:
            transactions.current.reset(token)

    def run_lazily(
        self,
        function: Callable[[], Awaitable[T]],
        timeout: float,
        loop: asyncio.AbstractEventLoop,
        run: Run | None = None,
    ) -> Awaitable[T]:
        """As `Engine.arun` with no durable ledger, but it begins only when a tool is called."""
        return lazy.run(self._manager, function, timeout, self._manager.attempts, loop, run)

    def hold(
        self,
        *,
        reads: Iterable[m.Scope] = (),
        writes: Iterable[m.Scope] = (),
        wait: bool = False,
        run: Run | None = None,
    ) -> "HeldTransaction":
        begin = m.Begin(tuple(reads), tuple(writes), None, wait)
        return HeldTransaction(Transaction(self._manager, begin, None, run))

    async def result_of(self, key: str, driver: IODriver, *, settled: bool = True) -> str | None:
        """The JSON that a run key is bound to. This waits for no transaction, and leaves no row.

        Until its transaction has `settled`, a key may yet be freed by a decline.
        """
        manager = self._manager
        look = manager.settled_result if settled else manager.ledger.result_of
        return await completion.query(manager, driver, lambda: look(key), afresh=True)

    async def is_taken(self, key: str, driver: IODriver) -> bool:
        """Whether a run with this key has committed, or is stuck."""
        manager = self._manager
        return await completion.query(
            manager,
            driver,
            lambda: bool(manager.stuck.with_key(key) or manager.settled_result(key)),
            afresh=True,
        )

    def write_stands(self, epoch: int, number: int) -> Standing:
        """Whether that call has stood, if its transaction has ended. It waits for the ledger."""
        look = functools.partial(self._manager.ledger.write_stands, epoch, number)
        return complete(completion.query(self._manager, BlockingDriver(), look, afresh=True))

    async def question(self, run: str, id_: str, driver: IODriver) -> QuestionRow | None:
        return await completion.query(
            self._manager, driver, lambda: self._manager.ledger.question(run, id_)
        )

    async def put_question(self, row: QuestionRow, driver: IODriver) -> None:
        await completion.query(
            self._manager, driver, lambda: self._manager.ledger.put_question(row)
        )

    async def aside(self, driver: IODriver, work: Callable[[], T]) -> T:
        """For blocking work that reads the ledger, so that no event loop waits for a server."""
        return await asyncio.to_thread(work) if driver.loop and self._manager.remote else work()

    def blocker(self, scopes: Iterable[m.Scope], *, writes: bool) -> str | None:
        """A clause about the stuck transaction that would block such a call, if there is one."""
        manager = self._manager
        with manager.lock:
            found = manager.stuck.holder(
                [(scope, writes) for scope in scopes], manager.scheduler.next_epoch
            )
        return found and abort_reasons.held_by(*found)

    async def retell(self, since: int, driver: IODriver) -> int:
        """Gives `record` the runs that have changed from the epoch `since` on, and gives the next.

        From then on it also hears of each row that a turn reads, so it must ignore repeats.
        """
        return await retell(self._manager, since, driver)

    def subscribe(self) -> "Subscription":
        return Subscription(self._manager)


class CallView(NamedTuple):
    """A call, as it stands."""

    tool: str
    kind: m.Kind
    state: m.State
    args: Mapping[str, Any]  # as they are stored; a read has none
    doubt: bool  # an attempt so far may have landed
    returned: bool  # it was released, and what it gave is known


def _view(call: CallContext) -> CallView:
    entry, request = call.entry, call.request
    state, doubt = (entry.state, entry.doubt) if entry else ("waiting", False)
    return CallView(call.name, request.kind, state, call.args, doubt, call.returned)


def view_of(queued: Queued[Any]) -> CallView:
    return _view(queued._call)


def definition_of(tool: Tool) -> ToolDefinition:
    return tool._definition


def in_a_tool() -> bool:
    """There, no transaction can begin."""
    return (call := running_call.get()) is not None and not call._over


class Block:
    """A transaction or a savepoint. Those for the same one are equal."""

    __slots__ = ("_block",)

    def __init__(self, block: BlockContext) -> None:
        self._block = block

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Block) and other._block is self._block

    def __hash__(self) -> int:
        return id(self._block)

    @staticmethod
    def enclosing() -> "Block | None":
        """The innermost that this code runs in, unless its transaction has ended."""
        return None if (block := transactions.enclosing()) is None else Block(block)

    @property
    def engine(self) -> EngineHandle:
        return EngineHandle(self._block.manager)

    @property
    def root(self) -> "Block":
        return Block(self._block.root)

    @property
    def epoch(self) -> int:
        return self._block.ctx.epoch

    @property
    def committed(self) -> bool:
        return self._block.begun and self._block.ctx.tx.committed

    @property
    def perhaps_committed(self) -> bool:
        """Also if it has asked to commit, and the ledger's server has not answered."""
        return self._block.ctx.perhaps_committed

    @property
    def abort_reason(self) -> str | None:
        """From the moment that its transaction is doomed."""
        return self._block.ctx.reason

    @property
    def has_ended(self) -> bool:
        """Whether its transaction has settled, or is stuck."""
        return self._block.ctx.end is not None

    @property
    def rolled_back(self) -> bool:
        """Whether it, or a savepoint round it, has failed."""
        return any(block.failed for block in self._block.lineage())

    @property
    def has_gates(self) -> bool:
        return bool(self._block.gates)

    def calls(self) -> list[CallView]:
        """Those that were made in it, in order."""
        block = self._block
        first = 1 if block.parent is None else block.first
        made = [] if first is None else block.ctx.calls[first - 1 :]
        return [_view(call) for call in made if call.name != TURN]

    def first_write(self) -> int | None:
        """The number of the first call in it that writes, unless that is known to have failed."""
        block = self._block
        first = 1 if block.parent is None else block.first
        made = [] if first is None else block.ctx.calls[first - 1 :]
        writes = (call for call in made if call.name != TURN and call.request.kind != "read")
        return next((call.number for call in writes if _view(call).state in _STANDING), None)

    @property
    def run(self) -> str | None:
        """The name of its run, if the engine has guards."""
        return None if self._block.run is None else self._block.run.name

    async def hear(self, said: Callable[[], Iterable[Utterance]], driver: IODriver) -> None:
        """Tells its run what that has not heard, as `Run.said` does at the start of a turn."""
        if (turn := await transactions.turn_of(self._block, driver)) is not None:
            turn.hear(said(), self._block.run and self._block.run.context)

    def require(self, gate: Callable[[], bool]) -> None:
        """As `Transaction.require`, for one that is open."""
        with self._block.manager.lock:
            self._block.gates.append(gate)

    def holds_turn(self, run: str) -> bool:
        """Whether a transaction of that run, begun apart from this one, would wait for it."""
        with self._block.manager.lock:
            return self._block.begun and turns.holds_turn(self._block.ctx, run)

    def queued_over(self, scopes: Iterable[m.Scope]) -> str | None:
        """A queued tool whose write a call on these scopes would miss."""
        ctx = self._block.ctx
        with self._block.manager.lock:
            entries = ctx.tx.queued_over(tuple(scopes), len(ctx.calls) + 1)
        return ctx.calls[entries[0].number - 1].name if entries else None

    def check(self) -> None:
        """Raises Aborted if its transaction is doomed."""
        if self._block.ctx.reason is not None:
            raise abort_reasons.aborted(self._block.ctx)

    def refuse(self, detail: str, hint: str = "") -> Aborted:
        """Dooms it, as a refused call does, and gives the error to raise."""
        with self._block.manager.lock:
            return self._block.refuse(detail, hint)

    def cancel(self, detail: str = "") -> None:
        """Aborts its transaction, unless that is decided. Calls in flight end first."""
        with self._block.manager.lock:
            self._block.manager.cancel(self._block.ctx, detail)


@contextlib.contextmanager
def watched(
    before: Conversation, tool: str, args: Any, hooks: Hooks, time: float | None = None
) -> Iterator[Journal]:
    """While that call is under way, each engine's tool that this code calls is judged after it.

    `before` is the conversation just before the call, and is not changed. If the first of those
    tools has the call's name, it is the call itself, and is judged on the arguments that it gets.
    """
    reads = before.policy.compiled.plan.variables
    context, seen = before.context if "context" in reads else None, args if "args" in reads else {}
    time = hooks.clock() if time is None else time
    journal = Journal(before.copy(), hooks, Called(time, context, 0, tool, seen))
    token = watching.set((*watching.get(), journal))
    try:
        yield journal
    finally:
        watching.reset(token)


@contextlib.contextmanager
def unwatched(journal: Journal) -> Iterator[None]:
    """For a call that is watched on its own, and whose steps the caller then gives `journal`."""
    token = watching.set(tuple(one for one in watching.get() if one is not journal))
    try:
        yield
    finally:
        watching.reset(token)


class HeldTransaction:
    """A transaction that stays open across tasks, as between a client's requests."""

    def __init__(self, transaction: Transaction) -> None:
        self._transaction = transaction

    @property
    def block(self) -> Block | None:
        """None until `begin` is under way."""
        return None if (block := self._transaction._block) is None else Block(block)

    def turn(self) -> HeldTurn | None:
        """Once it has begun. None if the engine has no guards."""
        return None if (turn := self._transaction._entered().turn) is None else HeldTurn(turn)

    async def begin(self) -> None:
        transactions.current.set(None)
        await self._transaction.__aenter__()

    @contextlib.contextmanager
    def joined(self) -> Iterator[None]:
        """Tools that this task calls meanwhile are its calls."""
        token = transactions.current.set(self._transaction._entered())
        try:
            yield
        finally:
            transactions.current.reset(token)

    def save_endings(self) -> None:
        """Before it is idle for long: after a crash, an undo may need its call's result."""
        block = self._transaction._entered()
        with block.manager.lock:
            for call in block.ctx.calls:
                if call.request.kind == "reversible" and call.state == "started":
                    block.manager.save_ending(block.ctx, call)

    async def end(self) -> None:
        """Commits it unless it is doomed, and raises as the end of a block does."""
        await self._transaction.__aexit__(None, None, None)

    def fate(self) -> Aborted | Stuck | None:
        """What `end` would raise now. It changes if a person settles what is stuck."""
        block = self._transaction._entered()
        with block.manager.lock:
            error = abort_reasons.verdict(block.manager.ledger, block.ctx, None)
        assert isinstance(error, Aborted | Stuck | None)
        return error

    @property
    def in_doubt(self) -> bool:
        """Once it is stuck: whether nobody knows what became of the call at which it is."""
        end = self._transaction._entered().ctx.end
        return not isinstance(end, m.Stick) or end.doubt


class Subscription(Outbox):
    """`unread` gets an Outcome for each transaction that ends, and None when no more will come."""

    def __init__(self, manager: TransactionManager) -> None:
        super().__init__()
        with manager.lock:
            if manager.outbox is not None:
                raise Misuse("this engine's settlements are already traced")
            manager.outbox = self
        self._manager = weakref.ref(manager)  # so that a forgotten engine frees its ledger
        self._end = weakref.finalize(manager, self.unread.put, None)

    @property
    def is_open(self) -> bool:
        return self._end.alive

    def close(self) -> None:
        if (manager := self._manager()) is not None:
            with manager.lock:
                if manager.outbox is self:
                    manager.outbox = None
        self._end()


async def outwait(
    start: Callable[[], "asyncio.Future[T]"],
    cancel: Callable[[], object],
    has_committed: Callable[[], bool],
) -> T:
    """Waits for a transaction on another thread, and takes a cancellation as the engine does."""
    outstanding = await drivers.heed_cancellation()
    cancellation, ctrl_c_count, shielded = None, drivers.ctrl_c_count, drivers.shield()
    try:
        done = start()
        while not done.done():
            try:
                await asyncio.wait([done])
            except asyncio.CancelledError as error:  # it is raised once all is rolled back
                cancellation = error
                cancel()
    finally:
        if shielded:
            drivers.unshield()
    if cancellation is not None and not (
        has_committed() and drivers.postpone_cancellation(outstanding, ctrl_c_count)
    ):
        raise cancellation
    return done.result()
