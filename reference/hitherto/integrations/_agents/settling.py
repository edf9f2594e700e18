"""One tool call as one transaction, at most once for its key."""

import asyncio
import contextlib
import hashlib
import json
from collections.abc import Callable, Collection, Iterable
from contextvars import ContextVar
from typing import Any, Protocol, TypeVar

from hitherto.integrations._agents import words
from hitherto.integrations._agents.injected import refuse_injected
from hitherto.settlement import frames, running, verdicts, waiting
from hitherto.settlement.calls import Queued
from hitherto.settlement.engine import Engine, _unwrap
from hitherto.settlement.errors import Aborted, LedgerError, Stuck
from hitherto.settlement.frames import Frame
from hitherto.settlement.live import Effect, Live
from hitherto.settlement.offloading import Offloading
from hitherto.settlement.paces import Blocking, Ending, Pace, complete
from hitherto_spec import limits
from hitherto_spec.settlement import messages as m

T = TypeVar("T")

# Ledgers keep keys and results for ever. A result is [version, whether it wrote, form, text].
_VERSION = 1
_QUEUED = [_VERSION, True, "queued", ""]
_LOST = [_VERSION, True, "lost", ""]

_spell = json.JSONEncoder(sort_keys=True, default=str).encode
_calling: ContextVar[Frame | None] = ContextVar("hitherto_agent_call", default=None)


def key_of(*parts: object) -> str:
    return f"call{_VERSION}-{hashlib.sha256(_spell(parts).encode()).hexdigest()[:40]}"


def names(option: str, given: Iterable[str]) -> frozenset[str]:
    found = frozenset(given)
    if isinstance(given, str) or not all(isinstance(name, str) for name in found):
        raise TypeError(f"`{option}` is a list of tools' names")
    return found


class ToolCall(Protocol):
    """A framework's call. What it gives the model is an *answer*, of the framework's own type."""

    queued: Queued[Any] | None  # what the tool returned, if that was a queued call

    def run(self) -> Any: ...
    async def arun(self) -> Any: ...
    def failed(self, answer: Any) -> bool: ...
    def pauses(self, error: BaseException) -> bool:
        """Whether the framework will now stop, and later run the message's calls again."""

    def from_result(self, result: Any) -> Any: ...
    def from_text(self, text: str, *, failed: bool = False) -> Any: ...
    def with_note(self, answer: Any, note: str) -> Any: ...
    def store(self, answer: Any) -> tuple[str, str]:
        """A form's name, and text. It may raise."""

    def load(self, form: str, text: str) -> Any: ...


class Settler:
    def __init__(self, engine: Engine, injected: Collection[type]) -> None:
        if not isinstance(engine, Engine):
            raise TypeError(f"`engine` is an Engine, not a {type(engine).__name__}")
        refuse_injected(engine._hub.tools.values(), injected)
        self._hub = engine._hub
        self.ledger = engine._hub.ledger.id
        self._attempts = engine._attempts
        # A savepoint cannot have a key, so the calls within a caller's transaction are noted here.
        self._noted: dict[Live, dict[str, tuple[Frame, Any]]] = {}

    def looping(self) -> Pace:
        return Offloading(self._hub)

    async def aside(self, pace: Pace, work: Callable[[], T]) -> T:
        """For work that reads the ledger, so that no event loop waits for a server."""
        return await asyncio.to_thread(work) if pace.loop and self._hub.remote else work()

    def only_reads(self, tool: str) -> bool:
        definition = self._hub.tools.get(tool)
        return definition is not None and definition.promises.kind == "read"

    def knows(self, key: str) -> bool:
        """Whether the call has been made, so that `settle` would only tell of it."""
        if (outer := _callers_frame()) is not None:
            return self._recall(outer, key) is not None
        hub = self._hub
        return self._look(lambda: bool(hub.stuck_with(key) or hub.settled_result(key)))

    def wrote_nothing(self, key: str) -> bool:
        """Whether the call has been made, and called none of the engine's tools that write."""
        stored = self.peek(key)
        return stored is not None and not stored[1]

    def peek(self, key: str) -> Any:
        """What is kept under this key, if anything."""
        outer = _callers_frame()
        return self._stored(key) if outer is None else self._recall(outer, key)

    async def first(self, key: str, value: Any, pace: Pace) -> Any:
        """The first value that was ever given with this key."""
        if (outer := _callers_frame()) is None:
            return _unwrap(await self._apart(lambda: value, key, pace))
        if (earlier := self._recall(outer, key)) is not None:
            return earlier
        self._note(outer, key, value)
        return value

    async def settle(self, call: ToolCall, key: str, pace: Pace) -> Any:
        """The answer. The tool's own exception is raised, once its transaction is undone."""
        try:
            if (outer := _callers_frame()) is not None:
                return await self._within(outer, call, key, pace)
            return await self._alone(call, key, pace)
        except Stuck as stuck:
            return call.from_text(words.stuck(stuck), failed=True)

    async def _alone(self, call: ToolCall, key: str, pace: Pace) -> Any:
        body = _Body(call, alone=True)
        stored, error = await self._apart(body.arun if pace.loop else body.run, key, pace)
        if body.frame is None or (error is None and not body.frame.live.tx.committed):
            if error is not None:
                return body.excuse(error)
            return await self.aside(pace, lambda: self._replay(call, key, stored))
        if isinstance(error, Aborted) and error.reason == "timed out" and body.is_bare():
            # It is the engine that gave up. The tool went on, and there was nothing to undo.
            answer = _unwrap(body.ending)
            if not call.failed(answer):
                await self._keep(key, _stored_form(call, answer, body.frame), pace)
            return answer
        if error is not None:
            return body.excuse(error)
        if call.queued is None:
            return body.ending[0]
        if not call.queued._effect.returned:
            return call.from_text(words.RESULT_LOST)
        answer = call.from_result(call.queued.result)
        await self._keep(f"{key}-result", _stored_form(call, answer, body.frame), pace)
        return answer

    async def _within(self, outer: Frame, call: ToolCall, key: str, pace: Pace) -> Any:
        if (stored := self._recall(outer, key)) is not None:
            return _load(call, stored)
        body, live = _Body(call, alone=False), outer.live
        function = body.arun if pace.loop else body.run
        _, error = await running.run(self._hub, function, m.Begin(), None, 1, pace)
        if error is not None and call.pauses(error):
            with self._hub.lock:
                raise [*outer.lineage()][-1].refuse(
                    "a tool paused the run, and after a commit its resumption could repeat calls",
                    "run an agent whose tools interrupt outside any transaction",
                ) from error
        if isinstance(error, _Failed | Aborted) and live.reason is not None:
            raise verdicts.aborted(live)  # the caller's whole transaction is lost
        if error is not None:
            return body.excuse(error)
        assert body.frame is not None
        self._note(body.frame, key, _stored_form(call, body.ending[0], body.frame))
        return body.ending[0]

    async def _apart(self, function: Any, key: str, pace: Pace) -> Ending:
        """A transaction of its own, even for an agent that runs inside another agent's tool."""
        token = frames.current.set(None)
        try:
            begin = m.Begin((), (), key, False)
            return await running.run(self._hub, function, begin, None, self._attempts, pace)
        finally:
            frames.current.reset(token)

    async def _keep(self, key: str, stored: Any, pace: Pace) -> None:
        """The call has been made, so the model must not hear of this abort as if it were its."""
        with contextlib.suppress(Aborted):
            await self.first(key, stored, pace)

    def _replay(self, call: ToolCall, key: str, stored: Any) -> Any:
        if stored == _QUEUED:
            stored = self._stored(f"{key}-result") or _LOST
        return _load(call, stored)

    def _stored(self, key: str) -> Any:
        text = self._look(lambda: self._hub.settled_result(key))
        return None if text is None else json.loads(text)

    def _look(self, look: Callable[[], T]) -> T:
        return complete(waiting.query(self._hub, Blocking(), look, afresh=True))

    def _note(self, frame: Frame, key: str, value: Any) -> None:
        with self._hub.lock:
            if frame.live not in self._noted:
                self._noted = {live: n for live, n in self._noted.items() if live.end is None}
            self._noted.setdefault(frame.live, {})[key] = frame, value

    def _recall(self, outer: Frame, key: str) -> Any:
        with self._hub.lock:
            frame, value = self._noted.get(outer.live, {}).get(key, (None, None))
        return None if frame is None or any(one.failed for one in frame.lineage()) else value


class _Failed(Exception):
    """The framework has already made an answer of the tool's error. This aborts all the same."""


class _Body:
    """The function that the engine runs, perhaps more than once."""

    frame: Frame | None = None
    ending: Ending = (None, None)

    def __init__(self, call: ToolCall, *, alone: bool) -> None:
        self._call = call
        self._alone = alone

    def run(self) -> Any:
        token = _calling.set(self._begin())
        try:
            self.ending = self._call.run(), None
        except Exception as error:
            self.ending = None, error
        finally:
            _calling.reset(token)
        return self._end()

    async def arun(self) -> Any:
        token = _calling.set(self._begin())
        try:
            self.ending = await self._call.arun(), None
        except Exception as error:
            self.ending = None, error
        finally:
            _calling.reset(token)
        return self._end()

    def is_bare(self) -> bool:
        """Whether the tool made no call through the engine, and set no gate."""
        assert self.frame is not None
        cut_off = isinstance(self.ending[1], Aborted)
        return not (self.frame.live.effects or self.frame.gates or cut_off)

    def excuse(self, error: BaseException) -> Any:
        if isinstance(error, _Failed):
            return self.ending[0]
        if isinstance(error, Aborted):
            return self._call.from_text(words.aborted(error), failed=True)
        raise error

    def _begin(self) -> Frame | None:
        self.frame, self._call.queued = frames.current.get(), None
        return self.frame if self._alone else None

    def _end(self) -> Any:
        call, frame, answer = self._call, self.frame, _unwrap(self.ending)
        assert frame is not None
        if call.failed(answer):
            raise _Failed
        if not self._alone:
            self.ending = _with_prospects(call, answer, frame), None
            return None
        return _stored_form(call, answer, frame) if call.queued is None else _QUEUED


def _callers_frame() -> Frame | None:
    """The transaction that the application, and not the middleware, has opened around this."""
    frame = frames.enclosing()
    return None if frame is _calling.get() else frame


def _made(frame: Frame) -> list[Effect]:
    first = 1 if frame.parent is None else frame.first
    return [] if first is None else frame.live.effects[first - 1 :]


def _with_prospects(call: ToolCall, answer: Any, frame: Frame) -> Any:
    """Nothing in a savepoint is final, and the model must know."""
    standing = [e for e in _made(frame) if e.entry and e.entry.state in ("queued", "done")]
    queued = [effect.name for effect in standing if effect.reply == "queued"]
    if call.queued is not None:
        answer = call.from_text(words.queued(queued))
    elif queued:
        answer = call.with_note(answer, words.queued(queued))
    if any(effect.request.kind == "reversible" for effect in standing):
        answer = call.with_note(answer, words.PROVISIONAL)
    return answer


def _stored_form(call: ToolCall, answer: Any, frame: Frame) -> Any:
    """The tool has run, so its key must be used up even if its answer cannot be stored."""
    try:
        form, text = call.store(answer)
    except Exception:
        return _LOST
    wrote = any(effect.request.kind != "read" for effect in _made(frame))
    return [_VERSION, wrote, form, text] if len(text) < limits.STORED_CHARACTERS - 100 else _LOST


def _load(call: ToolCall, stored: Any) -> Any:
    if stored[0] != _VERSION:
        message = f"a call's stored result has format version {stored[0]}"
        raise LedgerError(f"{message}, and this release reads {_VERSION}", hint="upgrade hitherto")
    return call.from_text(words.RESULT_LOST) if stored == _LOST else call.load(*stored[2:])
