"""The engine's one internal interface, for what is built on it: workflows, holes and integrations.

They import only this module and `errors` from `settlement`. So they never see the lock, the
scheduler or a ledger, and cannot come to depend on how those work.

`EngineHandle` is an engine, and `Block` is a transaction or savepoint that code runs in. What may
wait takes an `IODriver`, which says how: by blocking the thread, or on an event loop. With a
`BlockingDriver` such a coroutine never suspends, and `complete` runs it to its end.
"""

import asyncio
import contextlib
import os
import weakref
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, TypeVar

from hitherto.settlement import calls, deferring, frames, interrupts, running, verdicts, waiting
from hitherto.settlement.calls import Call, Queued
from hitherto.settlement.definitions import Definition as ToolDefinition
from hitherto.settlement.engine import Engine
from hitherto.settlement.engine import _unwrap as unwrap
from hitherto.settlement.errors import Aborted, Misuse, Stuck
from hitherto.settlement.files.tools import FileTools
from hitherto.settlement.frames import Frame, refuse_inside_tool
from hitherto.settlement.hub import Hub
from hitherto.settlement.ledgers.questions import WITHDRAWN
from hitherto.settlement.ledgers.rows import QuestionRow
from hitherto.settlement.live import Effect
from hitherto.settlement.offloading import Offloading
from hitherto.settlement.outbox import Outbox
from hitherto.settlement.outbox import Report as Outcome
from hitherto.settlement.paces import Blocking as BlockingDriver
from hitherto.settlement.paces import Ending as Result
from hitherto.settlement.paces import Looping as LoopDriver
from hitherto.settlement.paces import Pace as IODriver
from hitherto.settlement.paces import complete, within
from hitherto.settlement.tools import Tool, buffered, definitions, irreversible, reads, reversible
from hitherto.settlement.transactions import Transaction, seconds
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
    "HeldTransaction",
    "IODriver",
    "LoopDriver",
    "Outcome",
    "QuestionRow",
    "Queued",
    "Result",
    "Subscription",
    "Tool",
    "ToolDefinition",
    "buffered",
    "complete",
    "definition_of",
    "definitions",
    "in_a_tool",
    "irreversible",
    "outwait",
    "reads",
    "refuse_inside_tool",
    "reversible",
    "seconds",
    "unwrap",
    "view_of",
    "within",
]

T = TypeVar("T")


class EngineHandle:
    def __init__(self, hub: Hub) -> None:
        self._hub = hub
        self.ledger_id, self.durable = hub.ledger.id, hub.ledger.durable

    @classmethod
    def of(cls, engine: Engine) -> "EngineHandle":
        if not isinstance(engine, Engine):
            raise TypeError(f"`engine` is an Engine, not a {type(engine).__name__}")
        return cls(engine._hub)

    @property
    def ledger_name(self) -> str:
        """As it was given, but with no password."""
        return self._hub.ledger.name

    @property
    def ledger_address(self) -> str:
        """A name that means the same in another folder."""
        return self.ledger_name if self._hub.remote else os.path.abspath(self.ledger_name)

    @property
    def timeout(self) -> float:
        return self._hub.timeout

    @property
    def has_stopped(self) -> bool:
        return self._hub.failure is not None

    def check(self) -> None:
        """Raises if it has stopped, or is closed."""
        self._hub.check()

    @property
    def tools(self) -> Mapping[str, ToolDefinition]:
        return self._hub.tools

    def add_tools(self, tools: Iterable[object]) -> None:
        with self._hub.lock:
            self._hub.add_tools(definitions(tools))

    def loop_driver(self) -> IODriver:
        """For the running loop. Plain releases and undos run in threads, and do not block it."""
        return Offloading(self._hub)

    async def run(
        self,
        function: Callable[[], Any],
        driver: IODriver,
        *,
        key: str | None = None,
        timeout: float | None = None,
        attempts: int | None = None,
        apart: bool = False,
    ) -> Result:
        """As `Engine.run`. With `apart` it is no savepoint, even inside a transaction."""
        begin, attempts = m.Begin(key=key), attempts or self._hub.attempts
        flow = running.run(self._hub, function, begin, timeout, attempts, driver)
        if not apart:
            return await flow
        token = frames.current.set(None)
        try:
            return await flow
        finally:
            frames.current.reset(token)

    def run_lazily(
        self, function: Callable[[], Awaitable[T]], timeout: float, loop: asyncio.AbstractEventLoop
    ) -> Awaitable[T]:
        """As `Engine.arun` with no durable ledger, but it begins only when a tool is called."""
        return deferring.run(self._hub, function, timeout, self._hub.attempts, loop)

    def hold(
        self, *, reads: Iterable[m.Scope] = (), writes: Iterable[m.Scope] = (), wait: bool = False
    ) -> "HeldTransaction":
        begin = m.Begin(tuple(reads), tuple(writes), None, wait)
        return HeldTransaction(Transaction(self._hub, begin, None))

    async def result_of(self, key: str, driver: IODriver, *, settled: bool = True) -> str | None:
        """The JSON that a run key is bound to. This waits for no transaction, and leaves no row.

        Until its transaction has `settled`, a key may yet be freed by a decline.
        """
        hub = self._hub
        look = hub.settled_result if settled else hub.ledger.result_of
        return await waiting.query(hub, driver, lambda: look(key), afresh=True)

    async def is_taken(self, key: str, driver: IODriver) -> bool:
        """Whether a run with this key has committed, or is stuck."""
        hub = self._hub
        return await waiting.query(
            hub, driver, lambda: bool(hub.stuck_with(key) or hub.settled_result(key)), afresh=True
        )

    async def question(self, run: str, id_: str, driver: IODriver) -> QuestionRow | None:
        return await waiting.query(self._hub, driver, lambda: self._hub.ledger.question(run, id_))

    async def put_question(self, row: QuestionRow, driver: IODriver) -> None:
        await waiting.query(self._hub, driver, lambda: self._hub.ledger.put_question(row))

    async def aside(self, driver: IODriver, work: Callable[[], T]) -> T:
        """For blocking work that reads the ledger, so that no event loop waits for a server."""
        return await asyncio.to_thread(work) if driver.loop and self._hub.remote else work()

    def blocker(self, scopes: Iterable[m.Scope], *, writes: bool) -> str | None:
        """A clause about the stuck transaction that would block such a call, if there is one."""
        hub = self._hub
        with hub.lock:
            found = hub.stuck.holder([(scope, writes) for scope in scopes], hub.core.next_epoch)
        return found and verdicts.held_by(*found)

    def subscribe(self) -> "Subscription":
        return Subscription(self._hub)


class CallView(NamedTuple):
    """A call, as it stands."""

    tool: str
    kind: m.Kind
    state: m.State
    args: Mapping[str, Any]  # as they are stored; a read has none
    doubt: bool  # an attempt so far may have landed
    returned: bool  # it was released, and what it gave is known


def _view(effect: Effect) -> CallView:
    entry, request = effect.entry, effect.request
    state, doubt = (entry.state, entry.doubt) if entry else ("waiting", False)
    return CallView(effect.name, request.kind, state, effect.args, doubt, effect.returned)


def view_of(queued: Queued[Any]) -> CallView:
    return _view(queued._effect)


def definition_of(tool: Tool) -> ToolDefinition:
    return tool._definition


def in_a_tool() -> bool:
    """There, no transaction can begin."""
    return (call := calls.running.get()) is not None and not call._over


class Block:
    """A transaction or a savepoint. Those for the same one are equal."""

    __slots__ = ("_frame",)

    def __init__(self, frame: Frame) -> None:
        self._frame = frame

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Block) and other._frame is self._frame

    def __hash__(self) -> int:
        return id(self._frame)

    @staticmethod
    def enclosing() -> "Block | None":
        """The innermost that this code runs in, unless its transaction has ended."""
        return None if (frame := frames.enclosing()) is None else Block(frame)

    @property
    def engine(self) -> EngineHandle:
        return EngineHandle(self._frame.hub)

    @property
    def root(self) -> "Block":
        return Block([*self._frame.lineage()][-1])

    @property
    def epoch(self) -> int:
        return self._frame.live.epoch

    @property
    def committed(self) -> bool:
        return self._frame.begun and self._frame.live.tx.committed

    @property
    def perhaps_committed(self) -> bool:
        """Also if it has asked to commit, and the ledger's server has not answered."""
        return self._frame.live.perhaps_committed

    @property
    def abort_reason(self) -> str | None:
        """From the moment that its transaction is doomed."""
        return self._frame.live.reason

    @property
    def has_ended(self) -> bool:
        """Whether its transaction has settled, or is stuck."""
        return self._frame.live.end is not None

    @property
    def rolled_back(self) -> bool:
        """Whether it, or a savepoint round it, has failed."""
        return any(frame.failed for frame in self._frame.lineage())

    @property
    def has_gates(self) -> bool:
        return bool(self._frame.gates)

    def calls(self) -> list[CallView]:
        """Those that were made in it, in order."""
        frame = self._frame
        first = 1 if frame.parent is None else frame.first
        return [] if first is None else list(map(_view, frame.live.effects[first - 1 :]))

    def queued_over(self, scopes: Iterable[m.Scope]) -> str | None:
        """A queued tool whose write a call on these scopes would miss."""
        live = self._frame.live
        with self._frame.hub.lock:
            entries = live.tx.queued_over(tuple(scopes), len(live.effects) + 1)
        return live.effects[entries[0].number - 1].name if entries else None

    def check(self) -> None:
        """Raises Aborted if its transaction is doomed."""
        if self._frame.live.reason is not None:
            raise verdicts.aborted(self._frame.live)

    def refuse(self, detail: str, hint: str = "") -> Aborted:
        """Dooms it, as a refused call does, and gives the error to raise."""
        with self._frame.hub.lock:
            return self._frame.refuse(detail, hint)

    def cancel(self, detail: str = "") -> None:
        """Aborts its transaction, unless that is decided. Calls in flight end first."""
        with self._frame.hub.lock:
            self._frame.hub.cancel(self._frame.live, detail)


class HeldTransaction:
    """A transaction that stays open across tasks, as between a client's requests."""

    def __init__(self, transaction: Transaction) -> None:
        self._transaction = transaction

    @property
    def block(self) -> Block | None:
        """None until `begin` is under way."""
        return None if (frame := self._transaction._frame) is None else Block(frame)

    async def begin(self) -> None:
        frames.current.set(None)
        await self._transaction.__aenter__()

    @contextlib.contextmanager
    def joined(self) -> Iterator[None]:
        """Tools that this task calls meanwhile are its calls."""
        token = frames.current.set(self._transaction._entered())
        try:
            yield
        finally:
            frames.current.reset(token)

    def save_endings(self) -> None:
        """Before it is idle for long: after a crash, an undo may need its call's result."""
        frame = self._transaction._entered()
        with frame.hub.lock:
            for effect in frame.live.effects:
                if effect.request.kind == "reversible" and effect.state == "started":
                    frame.hub.save_ending(frame.live, effect)

    async def end(self) -> None:
        """Commits it unless it is doomed, and raises as the end of a block does."""
        await self._transaction.__aexit__(None, None, None)

    def fate(self) -> Aborted | Stuck | None:
        """What `end` would raise now. It changes if a person settles what is stuck."""
        frame = self._transaction._entered()
        with frame.hub.lock:
            error = verdicts.verdict(frame.hub.ledger, frame.live, None)
        assert isinstance(error, Aborted | Stuck | None)
        return error

    @property
    def in_doubt(self) -> bool:
        """Once it is stuck: whether nobody knows what became of the call at which it is."""
        end = self._transaction._entered().live.end
        return not isinstance(end, m.Stick) or end.doubt


class Subscription(Outbox):
    """`unread` gets an Outcome for each transaction that ends, and None when no more will come."""

    def __init__(self, hub: Hub) -> None:
        super().__init__()
        with hub.lock:
            if hub.outbox is not None:
                raise Misuse("this engine's settlements are already traced")
            hub.outbox = self
        self._hub = weakref.ref(hub)  # so that a forgotten engine frees its ledger
        self._end = weakref.finalize(hub, self.unread.put, None)

    @property
    def is_open(self) -> bool:
        return self._end.alive

    def close(self) -> None:
        if (hub := self._hub()) is not None:
            with hub.lock:
                if hub.outbox is self:
                    hub.outbox = None
        self._end()


async def outwait(
    start: Callable[[], "asyncio.Future[T]"],
    cancel: Callable[[], object],
    has_committed: Callable[[], bool],
) -> T:
    """Waits for a transaction on another thread, and takes a cancellation as the engine does."""
    outstanding = await interrupts.heed_cancellation()
    cancellation, ctrl_c_count, shielded = None, interrupts.ctrl_c_count, interrupts.shield()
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
            interrupts.unshield()
    if cancellation is not None and not (
        has_committed() and interrupts.postpone_cancellation(outstanding, ctrl_c_count)
    ):
        raise cancellation
    return done.result()
