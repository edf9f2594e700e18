"""The one lock, under which the core steps, the ledger is written, and actions are handed out.

No tool, gate or other code of the user's runs under it.
"""

import asyncio
import contextvars
import os
import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Generic, TypeVar

from hitherto.settlement import interrupts, verdicts
from hitherto.settlement.core.machine import Core
from hitherto.settlement.core.state import Claim, duplicate
from hitherto.settlement.definitions import Definition
from hitherto.settlement.errors import LedgerError, Misuse
from hitherto.settlement.ledgers.rows import Ledger
from hitherto.settlement.live import Alarms, Effect, Live, ring
from hitherto.settlement.outbox import Outbox
from hitherto.settlement.stuck import StuckTransactions
from hitherto.settlement.watchdog import Watchdog
from hitherto_spec.errors import HithertoError
from hitherto_spec.settlement import messages as m

T = TypeVar("T")

_hubs: "weakref.WeakSet[Hub]" = weakref.WeakSet()


class Query(Generic[T]):
    """Work that uses the ledger, and so may have to wait for a server."""

    done = False
    withdrawn = False  # nobody waits for it, so it need not start
    value: T
    error: BaseException | None = None

    def __init__(self, look: Callable[[], T]) -> None:
        self._look = look
        self.alarms: Alarms = []

    def run(self) -> None:
        try:
            self.value = self._look()
        except Exception as error:
            self.error = error

    def finish(self) -> None:
        self.done = True
        ring(self.alarms)

    def outcome(self) -> T:
        if self.error is not None:
            raise self.error
        return self.value


class Hub(ABC):
    """Callers hold `lock`, except where a method says that it takes it, or is for a query."""

    core: Core
    attempts = 1  # the most that a run makes
    remote = False  # if so, commands land later, and queries run on another thread

    def __init__(
        self,
        ledger: Ledger,
        tools: Mapping[str, Definition],
        timeout: float,
        backoff: float,
        adopt: Callable[["Hub", Live], None],
    ) -> None:
        self.lock = threading.Lock()
        self.ledger = ledger
        self.tools = tools
        self.timeout = timeout
        self.backoff = backoff
        self.lives: dict[int, Live] = {}  # the unsettled, in epoch order
        self.stuck = StuckTransactions()
        self.tasks: set[asyncio.Task[None]] = set()  # a loop keeps its tasks only weakly
        self.failure: HithertoError | None = None
        self.closing = False
        self.outbox: Outbox | None = None
        self.watchdog = Watchdog(self.patrol)
        self._adopt = adopt
        self._released = False
        _hubs.add(self)

    def add_tools(self, tools: Mapping[str, Definition]) -> None:
        for name, tool in tools.items():
            if self.tools.get(name, tool) is not tool:
                raise Misuse(
                    f"the engine has another tool named `{name}`", hint="give one a `name=`"
                )
            if tool.check_ledger is not None:
                tool.check_ledger(self.ledger)
        self.tools = {**self.tools, **tools}

    def check(self, live: Live | None = None) -> None:
        if (failure := self.failure) is not None:
            error = type(failure)(failure.message, hint=failure.hint, file=failure.file)
            raise error from failure.__cause__
        if live is not None and live.lost is not None:
            raise live.lost

    @abstractmethod
    def recover(self, loop: asyncio.AbstractEventLoop | None) -> list[Live]:
        """For a query. The transactions that a crash left, for the caller to drive."""

    @abstractmethod
    def begin(
        self, command: m.Begin | m.Speculate, timeout: float, loop: asyncio.AbstractEventLoop | None
    ) -> list[Live]: ...

    @abstractmethod
    def step(self, command: m.Command) -> None: ...

    @abstractmethod
    def submit(self, live: Live, effect: Effect, refused: Callable[[m.Refusal], None]) -> None:
        """Gives `effect` a number, or says why not."""

    @abstractmethod
    def save_image(self, live: Live, effect: Effect) -> None: ...

    @abstractmethod
    def save_ending(self, live: Live, effect: Effect) -> None:
        """Records how a reversible call ended, which S28 leaves to the next record.

        It is for a transaction that stays idle for long, where a crash would put the call in doubt.
        """

    def permits(self, live: Live, effect: Effect) -> bool:
        """Whether the job that `effect` was given may start now, or a command must land first."""
        return True

    @abstractmethod
    def report(self, live: Live, effect: Effect, outcome: m.Outcome) -> None: ...

    @abstractmethod
    def resolve(self, live: Live, answer: m.Resolution, note: str) -> m.Resolution:
        """For a query. Gives the answer that counts: one that waits in the ledger was first."""

    def refresh(self) -> None:  # noqa: B027
        """For a query. Learns what other processes have done."""

    def ask(self, look: Callable[[], T]) -> Query[T]:
        query = Query(look)
        query.run()
        query.done = True
        return query

    def silence(self) -> float:
        """For how many seconds the ledger's server has owed an answer."""
        return 0.0

    def settled_result(self, key: str) -> str | None:
        """For a query. Until its transaction has settled, a key may yet be unbound by a decline."""
        if self.core.frontier((m.RUN_KEYS, key)) < self.core.next_epoch and any(
            tx.key == key and tx.committed for tx in self.core.unsettled.values()
        ):
            return None
        return self.ledger.result_of(key)

    def stuck_with(self, key: str) -> Live | None:
        return next((live for live in self.stuck.values() if live.key == key), None)

    @abstractmethod
    def _look_for_answers(self, *, now: bool) -> None:
        """Something is stuck, and a person may leave an answer in the ledger."""

    @abstractmethod
    def _close_ledger(self, *, sound: bool) -> Query[None]:
        """Unless `sound`, the core may differ from the ledger."""

    def _create(self, timeout: float, loop: asyncio.AbstractEventLoop | None) -> Live:
        """On the thread that begins it. It has no epoch yet."""
        live = Live(0, timeout, loop)
        if self.outbox is not None:
            live.context = contextvars.copy_context()
        if loop is not None and timeout < 1e9:
            live.timer = loop.call_at(live.deadline, self.expire_later, live)
        return live

    def _enrol(self, lives: list[Live], key: str | None) -> None:
        """For the transactions that the core has just begun."""
        for epoch, live in enumerate(lives, self.core.next_epoch - len(lives)):
            self.lives[epoch], live.epoch, live.key = live, epoch, key
            live.tx = self.core.unsettled.get(epoch) or duplicate(epoch, key)
            if live.loop is None:
                self.watchdog.call_by(live.deadline)

    def _deliver(self, live: Live, action: Any) -> None:
        kind, alarms = type(action), live.alarms
        if kind is m.Answer:
            effect = live.effects[action.number - 1]
            effect.reply, alarms = action.reply, effect.alarms
        elif kind is m.Run and (effect := live.effects[action.number - 1]).reply is None:
            if effect.withdrawn:
                self.report(live, effect, "not done")
            else:
                effect.job, alarms = action, effect.alarms
        elif kind is m.Run or kind is m.Undo or kind is m.LookUp:
            live.chore = action
            live.chores_given += 1
            self.see_attended(live)
        elif kind is m.Settle:
            live.end = action
            del self.lives[live.epoch]
            if action.reason == "declined":
                self.see_attended(live)
            if self.outbox is not None:
                self.outbox.post(live, action)
        elif kind is m.Ask:
            live.asked = True
        elif kind is m.Stick:
            live.end = action
            self._note_stuck(live)
            live.effects[action.number - 1].doubt = action.doubt
            if self.outbox is not None:
                self.outbox.post(live, action)
            self._look_for_answers(now=False)
            self.see_attended(live)
        if alarms:
            ring(alarms)

    def _note_stuck(self, live: Live) -> None:
        self.stuck.add(live)
        self._wake_all()  # those who wait for it are now blocked

    def see_attended(self, live: Live) -> None:
        if not live.abandoned or live.attended or self.failure is not None:
            return
        if live.chore or (verdicts.needs_telling(live) and not live.warned):
            live.attended += 1
            self._adopt(self, live)

    def abort(self, live: Live, reason: str, detail: str = "") -> None:
        """Unless it is decided."""
        if live.undecided and not (live.abort_reason or self.failure or live.lost):
            live.abort_reason, live.detail = reason, detail
            self.step(m.Abort(live.epoch, reason))
            ring(live.alarms)

    def abort_if_blocked(self, live: Live, claims: Iterable[Claim]) -> bool:
        """With such a claim it could only wait for a person, and then act on old news."""
        if live.abort_reason or not live.undecided:
            return False
        if (found := self.stuck.holder(claims, live.epoch)) is None:
            return False
        live.cause = live.cause or verdicts.stuck(self.ledger, found[0])
        self.abort(live, "blocked", verdicts.held_by(*found))
        return True

    def cancel(self, live: Live, detail: str = "") -> None:
        """Raises nothing in the place of the cancellation. A failure stops the engine anyway."""
        try:
            self.abort(live, "cancelled", detail)
        except LedgerError as error:
            verdicts.warn_of(error)

    def expire(self, live: Live) -> None:
        """Its time is up. If its owner is away, someone else does what is left."""
        live.abandoned = True
        if live.undecided:
            self.abort(live, "timed out", verdicts.obstacle(live))
        self.see_attended(live)

    def forsake(self, live: Live) -> None:
        """Its owner waits no longer for the server. What is left is done when that answers."""
        if live.would_block:
            self.abort(live, "refused", "a plain call would block the event loop for the server")
        else:
            self.expire(live)

    @interrupts.shielded
    def expire_later(self, live: Live) -> None:
        """Takes the lock. A failure here stops the engine, and so reaches those who use it."""
        try:
            with self.lock:
                self.expire(live)
        except LedgerError as error:
            verdicts.warn_of(error)

    def patrol(self, now: float) -> None:
        """Takes the lock. Ends what is overdue, and takes up people's answers."""
        try:
            with self.lock:
                for live in list(self.lives.values()):
                    if live.loop is None and not live.abandoned and live.end is None:
                        if live.deadline <= now:
                            self.expire(live)
                        else:
                            self.watchdog.call_by(live.deadline)
                if self.stuck and self.failure is None:
                    self._look_for_answers(now=True)
        except LedgerError as error:
            verdicts.warn_of(error)

    def stop(self, cause: BaseException) -> None:
        """The core and the ledger may now differ, so only a recovery can go on."""
        if self.failure is not None:
            return
        known = isinstance(cause, LedgerError)
        self.failure = LedgerError(
            f"the engine has stopped: {cause.message if known else 'a step was interrupted'}",  # type: ignore[attr-defined]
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

    def _wake_all(self) -> None:
        for live in self.lives.values():
            ring(live.alarms)
            for effect in live.effects:
                ring(effect.alarms)

    def disown(self) -> None:
        """In a forked child, whose effects would have the same keys as its parent's."""
        self.lock, self._released = threading.Lock(), True
        self.failure = Misuse(
            "this engine belongs to the process that this one was forked from",
            hint="open an engine after the fork; a file serves only one at a time",
        )


def _disown_all() -> None:
    for hub in _hubs:
        hub.disown()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown_all)
