"""One tool call as one transaction, at most once for its key.

A key is a digest of where in a run the call stands, so it is an idempotency key. The call runs in a
transaction under that key, whose stored result is the framework's answer. A replay finds the key
used, and gives that answer again. A queued call's result comes only after the commit, so it is
stored under a second key, KEY-result.

Inside the application's own transaction a call is a savepoint, which cannot have a key. Those calls
are noted in memory, for as long as that transaction lasts.
"""

import contextlib
import hashlib
import json
import re
import threading
import types
import typing
from collections.abc import Collection, Iterable, Iterator
from contextvars import ContextVar
from typing import Any, Protocol

from hitherto.integrations._agents import status_messages
from hitherto.settlement.embedding import (
    Block,
    BlockingDriver,
    Engine,
    EngineHandle,
    IODriver,
    Queued,
    Result,
    ToolDefinition,
    complete,
    unwrap,
    view_of,
)
from hitherto.settlement.errors import Aborted, LedgerError, Misuse, Stuck
from hitherto_spec import limits

# Ledgers keep keys and results for ever. A result is [version, whether it wrote, form, text].
_VERSION = 1
_QUEUED = [_VERSION, True, "queued", ""]
_LOST = [_VERSION, True, "lost", ""]
_LONGEST = limits.STORED_CHARACTERS - 100  # of the text; the rest is for what stands round it

_spell = json.JSONEncoder(sort_keys=True, default=str).encode
_calling: ContextVar[Block | None] = ContextVar("hitherto_agent_call", default=None)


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
    def payloads(self, answer: Any) -> Iterable[object]:
        """Values that the answer's stored form must hold whole."""

    def store(self, answer: Any) -> tuple[str, str]:
        """A form's name, and text. It may raise."""

    def load(self, form: str, text: str) -> Any: ...


class CallExecutor:
    def __init__(self, engine: Engine, injected: Collection[type]) -> None:
        self._engine = EngineHandle.of(engine)
        refuse_injected(self._engine.tools.values(), injected)
        self.ledger = self._engine.ledger_id
        self.loop_driver, self.aside = self._engine.loop_driver, self._engine.aside
        self._lock = threading.Lock()
        # A savepoint cannot have a key, so the calls within a caller's transaction are noted here.
        self._noted: dict[Block, dict[str, tuple[Block, Any]]] = {}

    def only_reads(self, tool: str) -> bool:
        definition = self._engine.tools.get(tool)
        return definition is not None and definition.contract.kind == "read"

    def knows(self, key: str) -> bool:
        """Whether the call has been made, so that `settle` would only tell of it."""
        if (outer := _callers_block()) is not None:
            return self._recall(outer, key) is not None
        return complete(self._engine.is_taken(key, BlockingDriver()))

    def wrote_nothing(self, key: str) -> bool:
        """Whether the call has been made, and called none of the engine's tools that write."""
        stored = self.peek(key)
        return stored is not None and not stored[1]

    def peek(self, key: str) -> Any:
        """What is kept under this key, if anything."""
        outer = _callers_block()
        return self._stored(key) if outer is None else self._recall(outer, key)

    async def first(self, key: str, value: Any, driver: IODriver) -> Any:
        """The first value that was ever given with this key."""
        if (outer := _callers_block()) is None:
            return unwrap(await self._apart(lambda: value, key, driver))
        if (earlier := self._recall(outer, key)) is not None:
            return earlier
        self._note(outer, key, value)
        return value

    async def settle(self, call: ToolCall, key: str, driver: IODriver) -> Any:
        """The answer. The tool's own exception is raised, once its transaction is undone."""
        try:
            if (outer := _callers_block()) is not None:
                return await self._within(outer, call, key, driver)
            return await self._alone(call, key, driver)
        except Stuck as stuck:
            return call.from_text(status_messages.stuck(stuck), failed=True)

    async def _alone(self, call: ToolCall, key: str, driver: IODriver) -> Any:
        body = _Body(call, alone=True)
        stored, error = await self._apart(body.arun if driver.loop else body.run, key, driver)
        if body.block is None or (error is None and not body.block.committed):
            if error is not None:
                return body.answer_for(error)
            return await self.aside(driver, lambda: self._replay(call, key, stored))
        if isinstance(error, Aborted) and error.reason == "timed out" and body.is_bare():
            # It is the engine that gave up. The tool went on, and there was nothing to undo.
            answer = unwrap(body.result)
            if not call.failed(answer):
                await self._keep(key, _stored_form(call, answer, body.block), driver)
            return answer
        if error is not None:
            return body.answer_for(error)
        if call.queued is None:
            return body.result[0]
        if not view_of(call.queued).returned:
            return call.from_text(status_messages.RESULT_LOST)
        answer = call.from_result(call.queued.result)
        await self._keep(f"{key}-result", _stored_form(call, answer, body.block), driver)
        return answer

    async def _within(self, outer: Block, call: ToolCall, key: str, driver: IODriver) -> Any:
        if (stored := self._recall(outer, key)) is not None:
            return _load(call, stored)
        body = _Body(call, alone=False)
        _, error = await self._engine.run(
            body.arun if driver.loop else body.run, driver, attempts=1
        )
        if error is not None and call.pauses(error):
            raise outer.root.refuse(
                "a tool paused the run, and after a commit its resumption could repeat calls",
                "run an agent whose tools interrupt outside any transaction",
            ) from error
        if isinstance(error, _Failed | Aborted):
            outer.check()  # the caller's whole transaction may be lost
        if error is not None:
            return body.answer_for(error)
        assert body.block is not None
        self._note(body.block, key, _stored_form(call, body.result[0], body.block))
        return body.result[0]

    async def _apart(self, function: Any, key: str, driver: IODriver) -> Result:
        """A transaction of its own, even for an agent that runs inside another agent's tool."""
        return await self._engine.run(function, driver, key=key, apart=True)

    async def _keep(self, key: str, stored: Any, driver: IODriver) -> None:
        """The call has been made, so the model must not hear of this abort as if it were its."""
        with contextlib.suppress(Aborted):
            await self.first(key, stored, driver)

    def _replay(self, call: ToolCall, key: str, stored: Any) -> Any:
        if stored == _QUEUED:
            stored = self._stored(f"{key}-result") or _LOST
        return _load(call, stored)

    def _stored(self, key: str) -> Any:
        text = complete(self._engine.result_of(key, BlockingDriver()))
        return None if text is None else json.loads(text)

    def _note(self, block: Block, key: str, value: Any) -> None:
        with self._lock:
            if block.root not in self._noted:
                self._noted = {root: n for root, n in self._noted.items() if not root.has_ended}
            self._noted.setdefault(block.root, {})[key] = block, value

    def _recall(self, outer: Block, key: str) -> Any:
        block, value = self._noted.get(outer.root, {}).get(key, (None, None))
        return None if block is None or block.rolled_back else value


class _Failed(Exception):
    """The framework has already made an answer of the tool's error. This aborts all the same."""


class _Body:
    """The function that the engine runs, perhaps more than once."""

    block: Block | None = None
    result: Result = (None, None)

    def __init__(self, call: ToolCall, *, alone: bool) -> None:
        self._call = call
        self._alone = alone

    def run(self) -> Any:
        token = _calling.set(self._begin())
        try:
            self.result = self._call.run(), None
        except Exception as error:
            self.result = None, error
        finally:
            _calling.reset(token)
        return self._end()

    async def arun(self) -> Any:
        token = _calling.set(self._begin())
        try:
            self.result = await self._call.arun(), None
        except Exception as error:
            self.result = None, error
        finally:
            _calling.reset(token)
        return self._end()

    def is_bare(self) -> bool:
        """Whether the tool made no call through the engine, and set no gate."""
        assert self.block is not None
        cut_off = isinstance(self.result[1], Aborted)
        return not (self.block.calls() or self.block.has_gates or cut_off)

    def answer_for(self, error: BaseException) -> Any:
        if isinstance(error, _Failed):
            return self.result[0]
        if isinstance(error, Aborted):
            return self._call.from_text(status_messages.aborted(error), failed=True)
        raise error

    def _begin(self) -> Block | None:
        self.block, self._call.queued = Block.enclosing(), None
        return self.block if self._alone else None

    def _end(self) -> Any:
        call, block, answer = self._call, self.block, unwrap(self.result)
        assert block is not None
        if call.failed(answer):
            raise _Failed
        if not self._alone:
            self.result = _with_caveats(call, answer, block), None
            return None
        return _stored_form(call, answer, block) if call.queued is None else _QUEUED


def _callers_block() -> Block | None:
    """The transaction that the application, and not the middleware, has opened around this."""
    block = Block.enclosing()
    return None if block == _calling.get() else block


def _with_caveats(call: ToolCall, answer: Any, block: Block) -> Any:
    """Nothing in a savepoint is final, and the model must know."""
    standing = [made for made in block.calls() if made.state in ("queued", "done")]
    queued = [made.tool for made in standing if made.state == "queued"]
    if call.queued is not None:
        answer = call.from_text(status_messages.queued(queued))
    elif queued:
        answer = call.with_note(answer, status_messages.queued(queued))
    if any(made.kind == "reversible" for made in standing):
        answer = call.with_note(answer, status_messages.PROVISIONAL)
    return answer


def _stored_form(call: ToolCall, answer: Any, block: Block) -> Any:
    """The tool has run, so its key must be used up even if its answer cannot be stored."""
    try:
        # Text and bytes are measured first, so that a huge download is not encoded in vain.
        if sum(len(p) for p in call.payloads(answer) if isinstance(p, str | bytes)) >= _LONGEST:
            return _LOST
        form, text = call.store(answer)
    except Exception:
        return _LOST
    wrote = any(made.kind != "read" for made in block.calls())
    return [_VERSION, wrote, form, text] if len(text) < _LONGEST else _LOST


def _load(call: ToolCall, stored: Any) -> Any:
    if stored[0] != _VERSION:
        message = f"a call's stored result has format version {stored[0]}"
        raise LedgerError(f"{message}, and this release reads {_VERSION}", hint="upgrade hitherto")
    return (
        call.from_text(status_messages.RESULT_LOST) if stored == _LOST else call.load(*stored[2:])
    )


def refuse_injected(tools: Iterable[ToolDefinition], injected: Collection[type]) -> None:
    """Such a tool would fail at its first call, since a write's arguments are stored."""
    for tool in tools:
        for name in tool.signature.parameters if tool.contract.kind != "read" else ():
            if name not in tool.preset and (found := _taken(tool, name, injected)):
                raise Misuse(
                    f"`{tool.name}` writes, so its arguments are stored, and `{name}` is a "
                    f"{found}, which cannot be",
                    hint=f"give the agent a plain function that takes `{name}`, and that calls "
                    f"`{tool.name}` with only the values that it needs",
                )


def _taken(tool: ToolDefinition, name: str, injected: Collection[type]) -> str | None:
    try:
        classes = list(_classes(tool.annotation(name)))
        return next((kind.__name__ for kind in injected if kind in classes), None)
    except Exception:  # such as a name that is imported only for the type checker
        spelt = re.findall(r"\w+", str(tool.signature.parameters[name].annotation))
        return next((kind.__name__ for kind in injected if kind.__name__ in spelt), None)


def _classes(annotation: Any) -> Iterator[type]:
    origin = typing.get_origin(annotation)
    if origin in (typing.Annotated, typing.Union, types.UnionType):
        for member in typing.get_args(annotation):
            yield from _classes(member)
    else:
        yield from getattr(origin or annotation, "__mro__", ())
