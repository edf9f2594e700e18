"""The engine: what an application opens, and begins its transactions on."""

import os
import threading
import typing
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Mapping
from typing import Any, Self, TypeVar, overload

from hitherto.guards.conversation import names
from hitherto.guards.conversation.hooks import DenialHandler, Hooks, Mode
from hitherto.guards.conversation.policy import Policy
from hitherto.guards.guards import Guards, policy_of
from hitherto.guards.monitor import Clock, Handler, Recorder
from hitherto.settlement import scopes
from hitherto.settlement.errors import LedgerError, Misuse, Stuck, warn_of
from hitherto.settlement.ledgers import addresses
from hitherto.settlement.ledgers.rows import LocalLedger, MemoryLedger
from hitherto.settlement.ledgers.sqlite import SqliteLedger
from hitherto.settlement.runtime import (
    abort_reasons,
    completion,
    drivers,
    speculation,
    transactions,
    turns,
)
from hitherto.settlement.runtime.attempts import run_attempts
from hitherto.settlement.runtime.context import TransactionContext
from hitherto.settlement.runtime.definitions import ToolDefinition
from hitherto.settlement.runtime.drivers import (
    BlockingDriver,
    IODriver,
    LoopDriver,
    Result,
    complete,
)
from hitherto.settlement.runtime.manager import LocalManager, Options, TransactionManager
from hitherto.settlement.runtime.runs import Enforcer
from hitherto.settlement.runtime.tools import definitions
from hitherto.settlement.runtime.transactions import Transaction, seconds
from hitherto.settlement.runtime.turns import Run
from hitherto.settlement.scopes import ScopeLike, Scopes
from hitherto_spec import limits
from hitherto_spec.errors import GuardError, HithertoError
from hitherto_spec.settlement import messages as m

R = TypeVar("R")

_SHORTEST_LEASE, _LONGEST_LEASE = 0.1, 86_400
_PLAIN = m.Begin()
_FAREWELL = 10.0  # seconds for a server to take note that an engine has closed


class Engine:
    """Settles transactions on one ledger. Any number of threads and tasks can share it.

    `ledger` is a file's path, ":memory:", or a postgresql:// URL, which many processes can share.
    Opening it finishes or undoes what a crash left, with `tools`. `timeout` is each transaction's,
    in seconds, and that of each async release or undo. `attempts` is the most that `run` makes.
    `backoff` is the first pause before a call is repeated, and doubles. `keep` is how many settled
    transactions the ledger keeps; None keeps all. On PostgreSQL, other processes take this one's
    transactions over when it has been silent for `lease` seconds.

    With `guards`, each tool call is judged first, as a call of its transaction's `run`. The options
    after that are those of `Guards.conversation`. On a ledger that has had guards, an engine with
    none may only recover and read, unless it is `unguarded`.
    """

    def __init__(
        self,
        ledger: str | os.PathLike[str],
        *,
        tools: Iterable[object],
        timeout: float = 300.0,
        attempts: int = 5,
        backoff: float = 0.05,
        keep: int | None = 100_000,
        lease: float = 10.0,
        guards: Guards | Policy | None = None,
        guarded: Mapping[str, str] | None = None,
        mode: Mode = "enforce",
        on_denial: DenialHandler | None = None,
        on_violation: Handler | None = None,
        record: Recorder | None = None,
        clock: Clock | None = None,
        unguarded: bool = False,
    ) -> None:
        given = definitions(tools)
        enforcer = _enforcer(given, guards, guarded, mode, record, on_denial, on_violation, clock)
        self._open(ledger, given, timeout, attempts, backoff, keep, lease, enforcer, unguarded)
        complete(_shielded(self._recover, BlockingDriver()))

    @classmethod
    async def aopen(
        cls,
        ledger: str | os.PathLike[str],
        *,
        tools: Iterable[object],
        timeout: float = 300.0,
        attempts: int = 5,
        backoff: float = 0.05,
        keep: int | None = 100_000,
        lease: float = 10.0,
        guards: Guards | Policy | None = None,
        guarded: Mapping[str, str] | None = None,
        mode: Mode = "enforce",
        on_denial: DenialHandler | None = None,
        on_violation: Handler | None = None,
        record: Recorder | None = None,
        clock: Clock | None = None,
        unguarded: bool = False,
    ) -> Self:
        """Like `Engine(...)`, but recovery awaits async tools on the running loop."""
        engine = cls.__new__(cls)
        given = definitions(tools)
        enforcer = _enforcer(given, guards, guarded, mode, record, on_denial, on_violation, clock)
        engine._open(ledger, given, timeout, attempts, backoff, keep, lease, enforcer, unguarded)
        await _shielded(engine._recover, LoopDriver())
        return engine

    def transaction(
        self,
        *,
        reads: Scopes = (),
        writes: Scopes = (),
        timeout: float | None = None,
        run: str | None = None,
        context: object = None,
        wait: bool = False,
    ) -> Transaction:
        """A block whose tool calls settle together; inside another, a savepoint.

        With `wait`, the block starts only when no earlier transaction holds what it declares.
        """
        guarded = run_of(self._manager, run, context)
        return Transaction(self._manager, _begin(reads, writes, None, wait), timeout, guarded)

    @overload
    def run(
        self,
        function: Callable[[], R],
        *,
        key: None = None,
        reads: Scopes = (),
        writes: Scopes = (),
        timeout: float | None = None,
        run: str | None = None,
        context: object = None,
    ) -> R: ...
    @overload
    def run(
        self,
        function: Callable[[], object],
        *,
        key: str | None,
        reads: Scopes = (),
        writes: Scopes = (),
        timeout: float | None = None,
        run: str | None = None,
        context: object = None,
    ) -> Any: ...
    def run(
        self,
        function: Callable[[], object],
        *,
        key: str | None = None,
        reads: Scopes = (),
        writes: Scopes = (),
        timeout: float | None = None,
        run: str | None = None,
        context: object = None,
    ) -> Any:
        """Call `function` in a transaction, and again in a new one if that is stale or late.

        With a `key`, the result is JSON, and a key that has committed gives its first result.
        """
        manager, begin = self._manager, _begin(reads, writes, key, False)
        guarded = run_of(manager, run, context)
        flow = run_attempts(
            manager, function, begin, timeout, manager.attempts, BlockingDriver(), guarded
        )
        return unwrap(complete(flow))

    @overload
    async def arun(
        self,
        function: Callable[[], Awaitable[R]],
        *,
        key: None = None,
        reads: Scopes = (),
        writes: Scopes = (),
        timeout: float | None = None,
        run: str | None = None,
        context: object = None,
    ) -> R: ...
    @overload
    async def arun(
        self,
        function: Callable[[], object],
        *,
        key: str | None,
        reads: Scopes = (),
        writes: Scopes = (),
        timeout: float | None = None,
        run: str | None = None,
        context: object = None,
    ) -> Any: ...
    async def arun(
        self,
        function: Callable[[], object],
        *,
        key: str | None = None,
        reads: Scopes = (),
        writes: Scopes = (),
        timeout: float | None = None,
        run: str | None = None,
        context: object = None,
    ) -> Any:
        """`run`, for a function that may be async."""
        manager, begin = self._manager, _begin(reads, writes, key, False)
        guarded = run_of(manager, run, context)
        flow = run_attempts(
            manager, function, begin, timeout, manager.attempts, LoopDriver(), guarded
        )
        return unwrap(await flow)

    def speculate(
        self,
        plans: Iterable[Callable[[], R]],
        *,
        choose: Callable[[list[R]], int],
        timeout: float | None = None,
        run: str | None = None,
        context: object = None,
    ) -> R:
        """Run each plan in a thread and a transaction of its own, and commit one.

        `choose` gets the results of the plans that did not fail, and returns an index into them.
        """
        given = (plans, choose, timeout, run_of(self._manager, run, context))
        result: R = unwrap(complete(_shielded(self._speculate, BlockingDriver(), *given)))
        return result

    async def aspeculate(
        self,
        plans: Iterable[Callable[[], Awaitable[R]]],
        *,
        choose: Callable[[list[R]], int | Awaitable[int]],
        timeout: float | None = None,
        run: str | None = None,
        context: object = None,
    ) -> R:
        """`speculate`, with a task for each plan."""
        given = (plans, choose, timeout, run_of(self._manager, run, context))
        result: R = unwrap(await _shielded(self._speculate, LoopDriver(), *given))
        return result

    def frontier(self, scope: ScopeLike) -> int:
        """The lowest epoch that has a claim on `scope`, or else the next epoch."""
        parsed = scopes.parse(scope)
        return self._look(lambda manager: manager.scheduler.frontier(parsed))

    def stuck(self) -> list[Stuck]:
        """What waits for a person, in epoch order."""
        return self._look(
            lambda manager: [
                abort_reasons.stuck(manager.ledger, manager.stuck[e]) for e in sorted(manager.stuck)
            ]
        )

    def resolve(self, epoch: int, answer: m.Resolution, *, note: str = "") -> None:
        """Say what became of the call or undo at which a transaction is stuck, and go on with it.

        "not done" also promises that it never will be, and "abandon" gives it up. Raises Stuck if
        it sticks again, and Declined if its only write is then turned down.
        """
        complete(_shielded(self._resolve, BlockingDriver(), epoch, answer, note))

    async def aresolve(self, epoch: int, answer: m.Resolution, *, note: str = "") -> None:
        await _shielded(self._resolve, LoopDriver(), epoch, answer, note)

    def close(self) -> None:
        """Abort what is undecided, finish what is decided, and let go of the ledger."""
        complete(_shielded(self._close, BlockingDriver()))

    async def aclose(self) -> None:
        await _shielded(self._close, LoopDriver())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def _open(
        self,
        ledger: str | os.PathLike[str],
        tools: Mapping[str, ToolDefinition],
        timeout: float,
        attempts: int,
        backoff: float,
        keep: int | None,
        lease: float,
        enforcer: Enforcer | None,
        unguarded: bool,
    ) -> None:
        if type(attempts) is not int or attempts < 1:
            raise Misuse("`attempts` is a whole number, 1 or more")
        if keep is not None and (type(keep) is not int or not 0 <= keep < 1 << 62):
            raise Misuse("`keep` is a whole number, 0 or more, or None")
        timeout, backoff = seconds("timeout", timeout), backoff and seconds("backoff", backoff)
        if not _SHORTEST_LEASE <= seconds("lease", lease) <= _LONGEST_LEASE:
            raise Misuse(f"`lease` is from {_SHORTEST_LEASE} to {_LONGEST_LEASE:,} seconds")
        self._tools, name = tools, os.fspath(ledger)
        self._unguarded = unguarded
        options, worker = Options(timeout, attempts, backoff), completion.start_worker
        self._manager: TransactionManager
        if addresses.is_address(name):
            address = addresses.parse(name)  # which says so if psycopg is missing
            from hitherto.settlement.postgres.manager import ReplicatedManager

            self._manager = ReplicatedManager(address, keep, lease, options, worker)
        else:
            self._manager = LocalManager(_ledger(name, keep), options, worker)
        self._manager.enforcer = enforcer

    def _look(self, look: Callable[[TransactionManager], R]) -> R:
        """A stopped or closed engine can still say what it knew."""
        manager = self._manager
        if manager.failure is not None:
            return look(manager)

        return complete(
            completion.query(manager, BlockingDriver(), lambda: look(manager), afresh=True)
        )

    async def _recover(self, driver: IODriver) -> None:
        manager = self._manager
        try:
            with manager.lock:
                manager.add_tools(self._tools)
            for ctx in await completion.query(
                manager, driver, lambda: manager.recover(driver.loop)
            ):
                await completion.drive(manager, ctx, driver)
                if ctx.tx.reason == "declined" and not ctx.orphaned:  # its caller is gone
                    warn_of(abort_reasons.aborted(ctx))
                if driver.interrupt is not None:
                    raise driver.interrupt
            if (enforcer := manager.enforcer) is not None:
                await completion.query(manager, driver, lambda: enforcer.open(manager.ledger))
            elif not self._unguarded:
                manager.lacks_guards = await completion.query(
                    manager, driver, manager.ledger.has_policies
                )
            drivers.raise_interrupt()  # the caller would get no engine to close
        except BaseException:
            await self._release(driver)
            raise

    async def _speculate(
        self,
        driver: IODriver,
        plans: Iterable[Callable[[], Any]],
        choose: Callable[[list[Any]], Any],
        timeout: float | None,
        run: Run | None,
    ) -> Result:
        limit = self._manager.timeout if timeout is None else seconds("timeout", timeout)
        return await speculation.speculate(self._manager, list(plans), choose, limit, driver, run)

    async def _resolve(self, driver: IODriver, epoch: int, answer: m.Resolution, note: str) -> None:
        manager, thread, taken = self._manager, threading.get_ident(), list[TransactionContext]()
        if answer not in typing.get_args(m.Resolution) or not isinstance(note, str):
            answers = '"done", "not done", "retry" or "abandon"'
            raise Misuse(f"the answer is {answers}, and the note is a string")

        def give() -> m.Resolution:
            if (ctx := manager.stuck.get(epoch)) is None:
                raise Misuse(f"transaction {epoch} is not stuck")
            ctx.belong_to(thread, manager.timeout)
            first = manager.resolve(ctx, answer, note)
            taken.append(ctx)
            return first

        try:
            first = await completion.query(manager, driver, give, afresh=True)
        except BaseException:
            with manager.lock:  # if the answer lands after all, someone else must go on with it
                manager.ask(lambda: [manager.expire_later(ctx) for ctx in taken])
            raise
        await completion.drive(manager, ctx := taken[0], driver)
        if first != answer:
            raise Misuse(f'transaction {epoch} had been answered "{first}", and that counts')
        if not isinstance(ctx.end, m.Settle):
            raise abort_reasons.stuck(manager.ledger, ctx)
        if ctx.end.reason == "declined" and answer != "abandon":
            raise abort_reasons.aborted(ctx)

    async def _close(self, driver: IODriver) -> None:
        transactions.refuse_inside_tool("the engine was closed")
        try:
            await self._settle_all(driver)
            if isinstance(self._manager.failure, LedgerError):
                await completion.outwait_calls(self._manager, driver)
        finally:
            if not completion.release_after_calls(self._manager):
                await self._release(driver)

    async def _release(self, driver: IODriver) -> None:
        """If the server does not hear of it, the lease runs out."""
        if (closed := self._manager.release()) is not None:
            try:
                await completion.answer(
                    self._manager, driver, closed, min(self._manager.timeout, _FAREWELL)
                )
            except LedgerError as error:
                warn_of(error)

    async def _settle_all(self, driver: IODriver) -> None:
        manager = self._manager
        try:
            with manager.lock:
                manager.closing = True
                contexts = list(manager.contexts.values())
                for ctx in reversed(contexts):  # so that none commits because another has aborted
                    manager.abort(ctx, "closed")
            for ctx in contexts:
                if manager.failure is None:
                    await completion.drive(manager, ctx, driver)
        except HithertoError as error:
            warn_of(error)


@drivers.shielded
async def _shielded(
    flow: Callable[..., Coroutine[Any, Any, R]], driver: IODriver, *given: Any
) -> R:
    """An interruption that `flow` has deferred is raised at its end, whatever that is."""
    shielded = drivers.shield()
    try:
        return await flow(driver, *given)
    finally:
        if shielded:
            drivers.unshield()
        if (interrupt := driver.interrupt or drivers.take_interrupt()) is not None:
            raise interrupt


def _enforcer(
    tools: Mapping[str, ToolDefinition],
    guards: Guards | Policy | None,
    guarded: Mapping[str, str] | None,
    mode: Mode,
    record: Recorder | None,
    on_denial: DenialHandler | None,
    on_violation: Handler | None,
    clock: Clock | None,
) -> Enforcer | None:
    hooks = Hooks.checked(mode, record, on_denial, on_violation, clock)
    if isinstance(guards, Policy):  # as the proxy's file gives it
        return Enforcer(guards, hooks)
    if guards is not None:
        policy = policy_of(guards, None, guarded)
        labels = {tool.view.label(tool, {}) or name for name, tool in tools.items()}
        parameters = {name for tool in tools.values() for name in tool.signature.parameters}
        for mistake in names.mistakes(policy.compiled.plan, labels, parameters):
            raise GuardError._from(mistake, policy.compiled.file)
        policy.check_tools(labels, "engine")
        return Enforcer(policy, hooks)
    if guarded or hooks.observes or record or on_denial or on_violation or clock:
        raise TypeError("`guarded`, `mode`, `clock` and the hooks need `guards`")
    return None


def run_of(manager: TransactionManager, run: str | None, context: object) -> Run | None:
    """From a user's options. A savepoint need not repeat its transaction's."""
    if manager.enforcer is None:
        if run is None and context is None:
            return None
        raise Misuse("`run` and `context` are for guards", hint="give the engine `guards=`")
    if run is None and (outer := transactions.enclosing()) is not None:
        return outer.run and Run.checked(outer.run.name, context)
    if run is None:
        raise turns.unnamed()
    return Run.checked(run, context)


def _ledger(name: str, keep: int | None) -> LocalLedger:
    if name == ":memory:":
        return MemoryLedger()
    if not name or "\0" in name:
        raise LedgerError('a ledger is the path of a file, a postgresql:// URL, or ":memory:"')
    return SqliteLedger(name, keep)


def _begin(reads: Scopes, writes: Scopes, key: str | None, wait: bool) -> m.Begin:
    if key is None and reads == () and writes == () and not wait:
        return _PLAIN
    if key is not None and not (isinstance(key, str) and 0 < len(key) <= limits.KEY_CHARACTERS):
        raise Misuse(f"a key is a string of 1 to {limits.KEY_CHARACTERS:,} characters")
    read = () if reads == () else scopes.parse_all(reads)
    written = () if writes == () else scopes.parse_all(writes)
    return m.Begin(read, written, key and str.__str__(key), bool(wait))


def unwrap(result: Result) -> Any:
    value, error = result
    if error is not None:
        raise error
    return value
