"""The engine: what an application opens, and begins its transactions on."""

import os
import threading
import typing
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from typing import Any, Self, TypeVar, overload

from hitherto.settlement import (
    driving,
    frames,
    interrupts,
    running,
    scopes,
    speculation,
    verdicts,
    waiting,
)
from hitherto.settlement.errors import LedgerError, Misuse, Stuck
from hitherto.settlement.hub import Hub
from hitherto.settlement.ledgers import addresses
from hitherto.settlement.ledgers.memory import MemoryLedger
from hitherto.settlement.ledgers.rows import SoleLedger
from hitherto.settlement.ledgers.sqlite import SqliteLedger
from hitherto.settlement.live import Live
from hitherto.settlement.paces import Blocking, Ending, Looping, Pace, complete
from hitherto.settlement.scopes import ScopeLike, Scopes
from hitherto.settlement.sole import SoleHub
from hitherto.settlement.tools import definitions
from hitherto.settlement.transactions import Transaction, seconds
from hitherto_spec import limits
from hitherto_spec.errors import HithertoError
from hitherto_spec.settlement import messages as m

R = TypeVar("R")

_SHORTEST_LEASE, _LONGEST_LEASE = 0.1, 86_400
_FAREWELL = 10.0  # seconds for a server to take note that an engine has closed


class Engine:
    """Settles transactions on one ledger. Any number of threads and tasks can share it.

    `ledger` is a file's path, ":memory:", or a postgresql:// URL, which many processes can share.
    Opening it finishes or undoes what a crash left, with `tools`. `timeout` is each transaction's,
    in seconds, and that of each async release or undo. `attempts` is the most that `run` makes.
    `backoff` is the first pause before a call is repeated, and doubles. `keep` is how many settled
    transactions the ledger keeps; None keeps all. On PostgreSQL, other processes take this one's
    transactions over when it has been silent for `lease` seconds.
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
    ) -> None:
        self._open(ledger, tools, timeout, attempts, backoff, keep, lease)
        complete(_shielded(self._recover, Blocking()))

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
    ) -> Self:
        """Like `Engine(...)`, but recovery awaits async tools on the running loop."""
        engine = cls.__new__(cls)
        engine._open(ledger, tools, timeout, attempts, backoff, keep, lease)
        await _shielded(engine._recover, Looping())
        return engine

    def transaction(
        self,
        *,
        reads: Scopes = (),
        writes: Scopes = (),
        timeout: float | None = None,
        wait: bool = False,
    ) -> Transaction:
        """A block whose tool calls settle together; inside another, a savepoint.

        With `wait`, the block starts only when no earlier transaction holds what it declares.
        """
        return Transaction(self._hub, _begin(reads, writes, None, wait), timeout)

    @overload
    def run(
        self,
        function: Callable[[], R],
        *,
        key: None = None,
        reads: Scopes = (),
        writes: Scopes = (),
        timeout: float | None = None,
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
    ) -> Any: ...
    def run(
        self,
        function: Callable[[], object],
        *,
        key: str | None = None,
        reads: Scopes = (),
        writes: Scopes = (),
        timeout: float | None = None,
    ) -> Any:
        """Call `function` in a transaction, and again in a new one if that is stale or late.

        With a `key`, the result is JSON, and a key that has committed gives its first result.
        """
        begin = _begin(reads, writes, key, False)
        flow = running.run(self._hub, function, begin, timeout, self._hub.attempts, Blocking())
        return _unwrap(complete(flow))

    @overload
    async def arun(
        self,
        function: Callable[[], Awaitable[R]],
        *,
        key: None = None,
        reads: Scopes = (),
        writes: Scopes = (),
        timeout: float | None = None,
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
    ) -> Any: ...
    async def arun(
        self,
        function: Callable[[], object],
        *,
        key: str | None = None,
        reads: Scopes = (),
        writes: Scopes = (),
        timeout: float | None = None,
    ) -> Any:
        """`run`, for a function that may be async."""
        begin = _begin(reads, writes, key, False)
        flow = running.run(self._hub, function, begin, timeout, self._hub.attempts, Looping())
        return _unwrap(await flow)

    def speculate(
        self,
        plans: Iterable[Callable[[], R]],
        *,
        choose: Callable[[list[R]], int],
        timeout: float | None = None,
    ) -> R:
        """Run each plan in a thread and a transaction of its own, and commit one.

        `choose` gets the results of the plans that did not fail, and returns an index into them.
        """
        result: R = _unwrap(
            complete(_shielded(self._speculate, Blocking(), plans, choose, timeout))
        )
        return result

    async def aspeculate(
        self,
        plans: Iterable[Callable[[], Awaitable[R]]],
        *,
        choose: Callable[[list[R]], int | Awaitable[int]],
        timeout: float | None = None,
    ) -> R:
        """`speculate`, with a task for each plan."""
        result: R = _unwrap(await _shielded(self._speculate, Looping(), plans, choose, timeout))
        return result

    def frontier(self, scope: ScopeLike) -> int:
        """The lowest epoch that has a claim on `scope`, or else the next epoch."""
        parsed = scopes.parse(scope)
        return self._look(lambda hub: hub.core.frontier(parsed))

    def stuck(self) -> list[Stuck]:
        """What waits for a person, in epoch order."""
        return self._look(
            lambda hub: [verdicts.stuck(hub.ledger, hub.stuck[e]) for e in sorted(hub.stuck)]
        )

    def resolve(self, epoch: int, answer: m.Resolution, *, note: str = "") -> None:
        """Say what became of the call or undo at which a transaction is stuck, and go on with it.

        "not done" also promises that it never will be, and "abandon" gives it up. Raises Stuck if
        it sticks again, and Declined if its only write is then turned down.
        """
        complete(_shielded(self._resolve, Blocking(), epoch, answer, note))

    async def aresolve(self, epoch: int, answer: m.Resolution, *, note: str = "") -> None:
        await _shielded(self._resolve, Looping(), epoch, answer, note)

    def close(self) -> None:
        """Abort what is undecided, finish what is decided, and let go of the ledger."""
        complete(_shielded(self._close, Blocking()))

    async def aclose(self) -> None:
        await _shielded(self._close, Looping())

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
        tools: Iterable[object],
        timeout: float,
        attempts: int,
        backoff: float,
        keep: int | None,
        lease: float,
    ) -> None:
        if type(attempts) is not int or attempts < 1:
            raise Misuse("`attempts` is a whole number, 1 or more")
        if keep is not None and (type(keep) is not int or not 0 <= keep < 1 << 62):
            raise Misuse("`keep` is a whole number, 0 or more, or None")
        timeout, backoff = seconds("timeout", timeout), backoff and seconds("backoff", backoff)
        if not _SHORTEST_LEASE <= seconds("lease", lease) <= _LONGEST_LEASE:
            raise Misuse(f"`lease` is from {_SHORTEST_LEASE} to {_LONGEST_LEASE:,} seconds")
        known, name = definitions(tools), os.fspath(ledger)
        self._hub: Hub
        if addresses.is_address(name):
            address = addresses.parse(name)
            from hitherto.settlement.postgres.hub import SharedHub  # psycopg is an extra

            self._hub = SharedHub(address, known, timeout, backoff, keep, lease)
        else:
            self._hub = SoleHub(_ledger(name, keep), known, timeout, backoff, driving.adopt)
        self._hub.attempts = attempts

    def _look(self, look: Callable[[Hub], R]) -> R:
        """A stopped or closed engine can still say what it knew."""
        hub = self._hub
        if hub.failure is not None:
            return look(hub)

        return complete(waiting.query(hub, Blocking(), lambda: look(hub), afresh=True))

    async def _recover(self, pace: Pace) -> None:
        hub = self._hub
        try:
            with hub.lock:
                hub.add_tools(hub.tools)
            for live in await waiting.query(hub, pace, lambda: hub.recover(pace.loop)):
                await driving.drive(hub, live, pace)
                if live.tx.reason == "declined" and not live.abandoned:  # its caller is gone
                    verdicts.warn_of(verdicts.aborted(live))
                if pace.interrupt is not None:
                    raise pace.interrupt
            interrupts.check()  # the caller would get no engine to close
        except BaseException:
            await self._release(pace)
            raise

    async def _speculate(
        self,
        pace: Pace,
        plans: Iterable[Callable[[], Any]],
        choose: Callable[[list[Any]], Any],
        timeout: float | None,
    ) -> Ending:
        limit = self._hub.timeout if timeout is None else seconds("timeout", timeout)
        return await speculation.speculate(self._hub, list(plans), choose, limit, pace)

    async def _resolve(self, pace: Pace, epoch: int, answer: m.Resolution, note: str) -> None:
        hub, thread, taken = self._hub, threading.get_ident(), list[Live]()
        if answer not in typing.get_args(m.Resolution) or not isinstance(note, str):
            answers = '"done", "not done", "retry" or "abandon"'
            raise Misuse(f"the answer is {answers}, and the note is a string")

        def give() -> m.Resolution:
            if (live := hub.stuck.get(epoch)) is None:
                raise Misuse(f"transaction {epoch} is not stuck")
            live.deadline, live.thread = live.clock() + hub.timeout, thread
            first = hub.resolve(live, answer, note)
            taken.append(live)
            return first

        try:
            first = await waiting.query(hub, pace, give, afresh=True)
        except BaseException:
            with hub.lock:  # if the answer lands after all, someone else must go on with it
                hub.ask(lambda: [hub.expire_later(live) for live in taken])
            raise
        await driving.drive(hub, live := taken[0], pace)
        if first != answer:
            raise Misuse(f'transaction {epoch} had been answered "{first}", and that counts')
        if not isinstance(live.end, m.Settle):
            raise verdicts.stuck(hub.ledger, live)
        if live.end.reason == "declined" and answer != "abandon":
            raise verdicts.aborted(live)

    async def _close(self, pace: Pace) -> None:
        frames.refuse_inside_tool("the engine was closed")
        try:
            await self._settle_all(pace)
            if isinstance(self._hub.failure, LedgerError):
                await driving.outwait_calls(self._hub, pace)
        finally:
            if not driving.release_after_calls(self._hub):
                await self._release(pace)

    async def _release(self, pace: Pace) -> None:
        """If the server does not hear of it, the lease runs out."""
        if (closed := self._hub.release()) is not None:
            try:
                await waiting.answer(self._hub, pace, closed, min(self._hub.timeout, _FAREWELL))
            except LedgerError as error:
                verdicts.warn_of(error)

    async def _settle_all(self, pace: Pace) -> None:
        hub = self._hub
        try:
            with hub.lock:
                hub.closing = True
                lives = list(hub.lives.values())
                for live in reversed(lives):  # so that none commits because another has aborted
                    hub.abort(live, "closed")
            for live in lives:
                if hub.failure is None:
                    await driving.drive(hub, live, pace)
        except HithertoError as error:
            verdicts.warn_of(error)


@interrupts.shielded
async def _shielded(flow: Callable[..., Coroutine[Any, Any, R]], pace: Pace, *given: Any) -> R:
    """An interruption that `flow` has deferred is raised at its end, whatever that is."""
    shielded = interrupts.shield()
    try:
        return await flow(pace, *given)
    finally:
        if shielded:
            interrupts.unshield()
        if (interrupt := pace.interrupt or interrupts.take()) is not None:
            raise interrupt


def _ledger(name: str, keep: int | None) -> SoleLedger:
    if name == ":memory:":
        return MemoryLedger()
    if not name or "\0" in name:
        raise LedgerError('a ledger is the path of a file, a postgresql:// URL, or ":memory:"')
    return SqliteLedger(name, keep)


def _begin(reads: Scopes, writes: Scopes, key: str | None, wait: bool) -> m.Begin:
    if key is not None and not (isinstance(key, str) and 0 < len(key) <= limits.KEY_CHARACTERS):
        raise Misuse(f"a key is a string of 1 to {limits.KEY_CHARACTERS:,} characters")
    read = () if reads == () else scopes.parse_all(reads)
    written = () if writes == () else scopes.parse_all(writes)
    return m.Begin(read, written, key and str.__str__(key), bool(wait))


def _unwrap(ending: Ending) -> Any:
    value, error = ending
    if error is not None:
        raise error
    return value
