"""The guards at the proxy: which run each session is in, and the stamps in `_meta`.

The engine judges the calls, and keeps each run in the ledger. A run hears of anything only in a
transaction that has its turn. So what must count, but comes when none is open, waits in `unheard`
for the run's next: the stamp on a refused call or on a release's result, or a late `abort`.

No method here awaits, so on the proxy's one event loop none needs a lock.
"""

import collections
import contextlib
import functools
import itertools
import secrets
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from hitherto.guards.errors import Denied, StampError, Violation
from hitherto.guards.stamps import Stamp
from hitherto.integrations.mcp import messages, results
from hitherto.integrations.mcp.effects import ProxiedCall
from hitherto.integrations.mcp.guard_config import GuardConfig
from hitherto.integrations.mcp.links import Link, log
from hitherto.integrations.mcp.messages import Json, member
from hitherto.integrations.mcp.requests import PendingRequest
from hitherto.integrations.mcp.transactions import ProxyTransaction
from hitherto.settlement.embedding import EngineHandle, HeldTurn, Run
from hitherto.settlement.errors import Aborted
from hitherto_spec.errors import HithertoError
from hitherto_spec.text import clip, printable

News = Callable[[HeldTurn, float], None]  # also given the time at which it came

SHARED = "shared"  # the run of all calls that name none, under `runs = "shared"`
_MOST_UNHEARD = 1000
_BEHIND = "too many events already wait for this run"


class Refusal(Exception):
    """A call that is not made, and is no event."""

    def __init__(self, why: str, status: str = "refused", *, logged: bool = False) -> None:
        super().__init__(why)
        self.status = status
        self.logged = logged

    @staticmethod
    def of(error: HithertoError) -> "Refusal":
        """The guards have said no, or have no verdict."""
        if isinstance(error, Denied) and error.names:
            return Refusal(error.for_model, "denied", logged=True)
        why = error.for_model if isinstance(error, Denied) else error.message
        why = f"the guards cannot judge it: {why}"
        why += f" ({error.hint})" if error.hint else ""
        return Refusal(why, "denied", logged=isinstance(error, Denied))


@dataclass
class ToolRequest:
    """A client's tool call."""

    name: str
    arguments: Json
    pending: PendingRequest
    link: Link
    stamps: list[Stamp] = field(default_factory=list)  # until its run has heard them
    notes: list[str] = field(default_factory=list)


class Runs:
    """What the sessions share."""

    def __init__(self, config: GuardConfig) -> None:
        self.config = config
        self.unheard: dict[str, collections.deque[tuple[News, float]]] = {}
        self._listeners: list[tuple[str, list[str]]] = []
        self._prefix = f"calls-{secrets.token_hex(4)}-"
        self._lent: set[str] = set()

    def named(self, name: object) -> Run:
        return Run.checked(name, self.config.context, numbered=self.config.takes_stamps)

    def lend(self, engine: EngineHandle) -> Run:
        """For guards that need no past: a run that nobody holds, so that no call waits for one."""
        runs = (self.named(f"{self._prefix}{number}") for number in itertools.count(1))
        free = (run for run in runs if run.name not in self._lent)
        run = next(run for run in free if not engine.blocker([run.scope], writes=True))
        self._lent.add(run.name)
        return run

    def is_behind(self, run: Run) -> bool:
        return len(self.unheard.get(run.name, ())) >= _MOST_UNHEARD

    def take_back(self, run: Run) -> None:
        self._lent.discard(run.name)

    def on_violation(self, violation: Violation) -> None:
        """For the engine, once the event's transaction has settled."""
        warn(violation.reason)
        for run, reasons in self._listeners:
            if run == violation.run and self.config.mode == "enforce":
                reasons.append(violation.for_model)

    @contextlib.contextmanager
    def listening(self, run: str, reasons: list[str]) -> Iterator[None]:
        self._listeners.append(listener := (run, reasons))
        try:
            yield
        finally:
            self._listeners = [other for other in self._listeners if other is not listener]

    def stamps(self, meta: Json) -> list[Stamp]:
        if messages.STAMP not in meta:
            return []
        config, given = self.config, meta[messages.STAMP]
        if not config.takes_stamps:
            raise StampError("the proxy trusts no stamp, since [guards] has no `key_env`")
        texts: list[Any] = given if isinstance(given, list) else [given]
        return [config.guards.decode(text, key=config.key) for text in texts]

    def meta_of(self, stamp: Stamp) -> Json:
        return {messages.STAMP: self.config.guards.encode(stamp, key=self.config.key)}


class SessionGuard:
    """With no guard file it does nothing, and stamps pass through like any other `_meta`."""

    def __init__(self, runs: Runs | None, name: str | None) -> None:
        self.missed = ""  # why an answer could not be counted
        self._runs = runs
        self._name = name
        self._run: Run | None = None  # from its first call on
        self._borrows = False  # each transaction has a run from `lend`
        self._latest: ProxyTransaction | None = None
        self._reported = 0  # of that one's violations

    def stamps_in(self, meta: Json) -> list[Stamp]:
        """A client's. Its first call chooses the session's run. Raises Refusal."""
        if (runs := self._runs) is None:
            return []
        try:
            stamps = runs.stamps(meta)
            name = meta.get(messages.RUN, stamps[0].run if stamps else None)
            if not isinstance(name, str | None):
                raise HithertoError(f"`{messages.RUN}` must be a string")
            run = self._run or self._first_run(runs, self._name if name is None else name)
            for other in (name, *(stamp.run for stamp in stamps)):
                if other not in (None, run.name):
                    raise StampError(
                        f"this session is in the run `{clip(run.name)}`, not in "
                        f"`{clip(str(other))}`; its first call chooses, by a stamp or by "
                        f"`{messages.RUN}`"
                    )
            if stamps and runs.is_behind(run):
                raise StampError(f"its stamps were not counted, since {_BEHIND}")
        except HithertoError as error:
            raise Refusal(error.message, "bad stamp") from None
        self._run = run
        return stamps

    def _first_run(self, runs: Runs, name: str | None) -> Run:
        config = runs.config
        self._borrows = name is None and config.runs is None and not config.takes_stamps
        if name is None:
            name = SHARED if config.runs == "shared" else secrets.token_hex(8)
        return runs.named(name)

    def next_run(self, engine: EngineHandle) -> tuple[Run | None, Callable[[], None]]:
        """That of a new transaction, and what to call at its end. Raises Refusal."""
        if self._runs is None or self._run is None:
            return None, lambda: None
        if self._borrows:
            run = self._runs.lend(engine)
            return run, functools.partial(self._runs.take_back, run)
        if obstacle := engine.blocker([self._run.scope], writes=True):
            raise Refusal(
                f"the guards cannot know what stands in this run: {obstacle} until a person "
                "settles it. Tell the user."
            )
        return self._run, lambda: None

    def begun(self, tx: ProxyTransaction) -> None:
        self._latest, self._reported = tx, 0

    # What the run must hear.

    @property
    def has_news(self) -> bool:
        return bool(self._runs and self._run and self._run.name in self._runs.unheard)

    def postpone(self, news: News) -> None:
        if self._runs is not None and self._run is not None:
            waiting = self._runs.unheard.setdefault(self._run.name, collections.deque())
            waiting.append((news, time.time()))

    def postpone_stamps(self, stamps: list[Stamp]) -> None:
        if stamps:
            self.postpone(lambda turn, then: turn.receive(stamps, then))

    def postpone_call(self, request: ToolRequest, reply: Json) -> None:
        """One of the proxy's own tools, which nothing may deny."""
        if self._runs and self._run and self._runs.is_behind(self._run):
            request.notes.append(_warned(f"the guards have not counted this, since {_BEHIND}"))
            return
        name, arguments = request.name, request.arguments
        text, failed, _ = results.answer_of(reply)
        self.postpone(lambda turn, then: turn.count(name, arguments, text, then, failed=failed))

    def tell_news(self, tx: ProxyTransaction) -> list[str]:
        """If `tx` is open. Says which of them could not be counted."""
        if not self.has_news or tx.turn is None or not tx.is_open:
            return []
        assert self._runs is not None
        assert self._run is not None
        waiting, problems = self._runs.unheard[self._run.name], list[str]()
        while waiting:
            news, then = waiting[0]
            try:
                news(tx.turn, then)
            except Aborted:
                return problems
            except HithertoError as error:
                problems.append(_warned(f"a stamp or an event was refused: {error.message}"))
            waiting.popleft()
        del self._runs.unheard[self._run.name]
        tx.turn.save()
        return problems

    def hear(self, tx: ProxyTransaction, stamps: list[Stamp], *, lasting: bool) -> None:
        """Takes in a client's stamps, and empties the list, unless `tx` is not open.

        Raises Refusal for a bad one. They are saved at once if the transaction is `lasting`.
        """
        if not stamps or tx.turn is None or not tx.is_open:
            return
        try:
            tx.turn.receive(stamps)
        except Aborted:
            return
        except HithertoError as error:
            stamps.clear()
            raise Refusal(error.message, "bad stamp") from None
        stamps.clear()
        if lasting:
            tx.turn.save()

    def violations(self, tx: ProxyTransaction) -> str:
        """The invariants that have failed in `tx` since this was last asked, if that binds."""
        if self._runs is None or self._runs.config.mode == "observe" or tx.turn is None:
            return ""
        found = tx.turn.violations if tx.is_open and tx is self._latest else []
        fresh, self._reported = found[self._reported :], max(self._reported, len(found))
        return "\n".join(dict.fromkeys(violation.for_model for violation in fresh))

    def late_violations(
        self, tx: ProxyTransaction, reasons: list[str]
    ) -> contextlib.AbstractContextManager[None]:
        """Collects those at the answers to its releases, which come too late to abort it."""
        if self._runs is None or tx.run is None or not tx.is_open:
            return contextlib.nullcontext()
        return self._runs.listening(tx.run.name, reasons)

    # Stamps to and from the server.

    def passed_on(self, request: ToolRequest) -> Json:
        """What the server gets of the client's `_meta`."""
        meta = member(request.pending.params, "_meta")
        passed = {key: value for key, value in meta.items() if not key.startswith(messages.OURS)}
        if messages.CAPABILITIES in meta:
            offered = member(meta, messages.CAPABILITIES)
            passed[messages.CAPABILITIES] = messages.without_tasks(offered)
        unread = (messages.STAMP, messages.RUN) if self._runs is None else ()
        return passed | {key: meta[key] for key in unread if key in meta}

    def attend(self, tx: ProxyTransaction, proxied: ProxiedCall) -> None:
        """A stamp holds values, so none goes out unless the file asks for them."""
        if (runs := self._runs) is None or (turn := tx.turn) is None:
            return

        def counted(number: int) -> None:
            for_now, when_sure = map(runs.meta_of, turn.stamps_of(number))
            proxied.meta |= for_now
            proxied.sure_meta = when_sure

        proxied.receive_stamps = functools.partial(self._receive_server_stamps, runs, tx)
        if runs.config.takes_stamps:
            proxied.on_counted = counted

    def _receive_server_stamps(self, runs: Runs, tx: ProxyTransaction, meta: Json) -> list[str]:
        try:
            stamps = runs.stamps(meta)
            if tx.run is not None and (others := {one.run for one in stamps} - {tx.run.name}):
                raise StampError(f"it is from the run `{clip(others.pop())}`")
            self.hear(tx, stamps, lasting=False)
        except (HithertoError, Refusal) as error:
            return [_warned(f"the server's stamp was refused: {error}")]
        self.postpone_stamps(stamps)
        return []

    def stamped(self, reply: Json) -> Json:
        if self._runs is None or "result" not in reply:
            return reply
        member(reply["result"], "_meta").pop(messages.STAMP, None)
        turn = self._latest.turn if self._latest else None
        if turn is None or self.missed or not self._runs.config.takes_stamps:
            return reply
        try:
            stamp = turn.stamp()
            return results.extended(
                reply, meta=None if stamp is None else self._runs.meta_of(stamp)
            )
        except HithertoError as error:
            return results.extended(reply, _warned(f"this result has no stamp: {error.message}"))


def _warned(warning: str) -> str:
    warn(warning)
    return warning


def warn(text: str) -> None:
    log.warning("%s", "\n".join(map(printable, text.split("\n"))))
