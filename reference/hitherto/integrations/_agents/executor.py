"""One tool call as one transaction, at most once for its key.

A key is a digest of where in a run the call stands, so it is an idempotency key. The call runs in a
transaction under that key, whose stored result is the framework's answer. A replay finds the key
used, and gives that answer again. A queued call's result comes only after the commit, so it is
stored under a second key, KEY-result.

What the guards saw inside a call is stored with its answer, so that a replay counts it too. A call
that pauses with something standing binds its key to that, and goes on under KEY+.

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
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any, Protocol

from hitherto.guards.conversation.messages import Account, Answer, Doubt
from hitherto.guards.errors import Denied
from hitherto.integrations._agents import status_messages, turns
from hitherto.settlement.embedding import (
    Block,
    BlockingDriver,
    Engine,
    EngineHandle,
    IODriver,
    Queued,
    Result,
    Run,
    ToolDefinition,
    complete,
    unwrap,
    view_of,
)
from hitherto.settlement.errors import Aborted, LedgerError, Misuse, Stuck
from hitherto_spec import limits

# Ledgers keep keys and results for ever. A result is [version, whether it wrote, form, text],
# and in version 2 also its steps, and perhaps its times.
# These forms are the executor's, and the rest a framework's.
_VERSION = 2
_STEPS, _TIMES = 4, 5
_QUEUED, _LOST, _PAUSED, _DENIED = "queued", "lost", "paused", "denied"
_LONGEST = limits.STORED_CHARACTERS - 100  # of the text; the rest is for what stands round it

_spell = json.JSONEncoder(sort_keys=True, default=str).encode
_calling: ContextVar[Block | None] = ContextVar("hitherto_agent_call", default=None)


def key_of(*parts: object) -> str:
    return f"call1-{hashlib.sha256(_spell(parts).encode()).hexdigest()[:40]}"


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


class Finished(Exception):
    """Raised by a call in place of its `pause`, so that what it has done is kept, and not undone.

    That is for a tool whose resumption will skip those calls, as a checkpointed sub-agent's does.
    """

    def __init__(self, pause: BaseException) -> None:
        self.pause = pause


class Witness:
    """Hears what becomes of one call. A guarded call has a subclass, which knows its steps."""

    denied: Denied | None = None  # why the call was stopped, if a guard stopped it
    pending = ""  # names the application's transaction, if that may yet take its writes back

    def steps(self) -> list[str]:
        """Those inside the call that stand so far."""
        return []

    def recall(self, steps: Sequence[str]) -> None:
        """These stood when the call was made before."""

    def times(self) -> list[float]:
        """Those of the call and of this moment, if guards tell time."""
        return []

    def recall_times(self, began: float, ended: float | None) -> None:
        """A replay must not make the call, or its answer, any younger."""


class CallExecutor:
    def __init__(self, engine: Engine, injected: Collection[type]) -> None:
        self.engine = EngineHandle.of(engine)
        refuse_injected(self.engine.tools.values(), injected)
        self.ledger = self.engine.ledger_id
        self.loop_driver, self.aside = self.engine.loop_driver, self.engine.aside
        self._lock = threading.Lock()
        # A savepoint cannot have a key, so the calls within a caller's transaction are noted here.
        self._noted: dict[Block, dict[str, tuple[Block, Any, str]]] = {}

    def only_reads(self, tool: str) -> bool:
        definition = self.engine.tools.get(tool)
        return definition is not None and definition.contract.kind == "read"

    def knows(self, key: str) -> bool:
        """Whether the call has been made, so that `settle` would only tell of it."""
        if (outer := callers_block()) is not None:
            return self._recall(outer, key) is not None
        while complete(self.engine.is_taken(key, BlockingDriver())):
            if _form(self._stored(key)) != _PAUSED:
                return True
            key += "+"
        return False

    def outcome(self, key: str) -> Answer | None:
        """What the ledger knows of a call whose answer was lost. None if it holds no such key."""
        if not self.knows(key) and self._stored(key) is None:
            return None
        if (stored := self._stored(key)) is None or _form(stored) == _PAUSED:  # or else stuck
            return Answer(None, None, doubt=Doubt.WHETHER)
        stored = self._whole(key, stored)
        account = Account(stands=_form(stored) != _DENIED, inner=tuple(_steps(stored)))
        text = stored[3] if _form(stored) == "text" else None
        answer = Answer(None, text, account=account, doubt=Doubt.WHEN if account.stands else None)
        began, ended = stored[_TIMES] if len(stored) > _TIMES else (None, None)
        return answer._replace(began=began, time=ended)

    def wrote_nothing(self, key: str) -> bool:
        """Whether the call has been made, and called none of the engine's tools that write."""
        stored = self.peek(key)
        return stored is not None and not stored[1]

    def peek(self, key: str) -> Any:
        """What is kept under this key, if anything."""
        outer = callers_block()
        return self._stored(key) if outer is None else self._recall(outer, key)

    async def first(self, key: str, value: Any, driver: IODriver) -> Any:
        """The first value that was ever given with this key."""
        if (outer := callers_block()) is None:
            return unwrap(await self._apart(lambda: value, key, driver))
        if (earlier := self._recall(outer, key)) is not None:
            return earlier
        self._note(outer, key, value)
        return value

    async def settle(
        self,
        call: ToolCall,
        key: str,
        driver: IODriver,
        run: Run | None = None,
        witness: Witness | None = None,
    ) -> Any:
        """The answer. The tool's own exception is raised, once its transaction is undone."""
        witness = witness or Witness()
        try:
            if (outer := callers_block()) is not None:
                if run is not None and run.said is not None:
                    await outer.hear(run.said, driver)
                return await self._within(outer, _Body(call, witness, alone=False), key, driver)
            return await self._alone(_Body(call, witness, alone=True), key, driver, run)
        except Stuck as stuck:
            return call.from_text(status_messages.stuck(stuck), failed=True)

    async def _alone(self, body: "_Body", key: str, driver: IODriver, run: Run | None) -> Any:
        call, witness = body.call, body.witness
        stored, error = await self._apart(body.arun if driver.loop else body.run, key, driver, run)
        if body.block is None or (error is None and not body.block.committed):
            if error is not None:
                return body.answer_for(error)
            if _form(stored) != _PAUSED:
                return await self.aside(driver, lambda: self._replay(body, key, stored))
            more = await self.aside(driver, lambda: self._whole(key, stored))
            witness.recall(_steps(more))
            for began, _ in more[_TIMES:]:
                witness.recall_times(began, None)
            return await self._alone(_Body(call, witness, alone=True), f"{key}+", driver, run)
        if isinstance(error, Aborted) and error.reason == "timed out" and body.is_bare():
            # It is the engine that gave up. The tool went on, and there was nothing to undo.
            if not isinstance(body.result[1], Finished | Denied):
                answer = unwrap(body.result)
                if not call.failed(answer):
                    await self._keep(key, body.stored_form(answer), driver)
                return answer
            error = body.result[1]
        if error is not None:
            return await self._undone(body, error, key, driver)
        if isinstance(finished := body.result[1], Finished):
            await self._keep_steps(witness, key, stored, driver)
            raise finished.pause
        if call.queued is None:
            await self._keep_steps(witness, key, stored, driver)
            return body.result[0]
        if not view_of(call.queued).returned:
            return call.from_text(status_messages.RESULT_LOST)
        answer = call.from_result(call.queued.result)
        await self._keep(f"{key}-result", body.stored_form(answer), driver)
        return answer

    async def _undone(self, body: "_Body", error: BaseException, key: str, driver: IODriver) -> Any:
        """A denial is the call's answer for good, so that no replay reports it again."""
        error = error.pause if isinstance(error, Finished) else error
        if isinstance(error, Denied):
            await self._keep(key, _result(False, _DENIED, error.for_model, body.witness), driver)
        elif body.call.pauses(error) and body.witness.steps():
            await self._keep(key, _result(True, _PAUSED, "", body.witness), driver)
        return body.answer_for(error)

    async def _keep_steps(self, witness: Witness, key: str, stored: Any, driver: IODriver) -> None:
        """The answers of queued calls come only after the commit."""
        if len(stored) > _STEPS and witness.steps() != stored[_STEPS]:
            whole = [*stored[:_STEPS], witness.steps(), *stored[_TIMES:]]
            await self._keep(f"{key}-result", whole, driver)

    async def _within(self, outer: Block, body: "_Body", key: str, driver: IODriver) -> Any:
        call, witness = body.call, body.witness
        if (stored := self._recall(outer, key)) is not None:
            witness.pending = self._noted[outer.root][key][2]
            return _load(call, witness, stored)
        _, error = await self.engine.run(body.arun if driver.loop else body.run, driver, attempts=1)
        if error is not None and (isinstance(error, Finished) or call.pauses(error)):
            raise outer.root.refuse(
                "a tool paused the run, and after a commit its resumption could repeat calls",
                "run an agent whose tools interrupt outside any transaction",
            ) from error
        if isinstance(error, _Failed | Aborted):
            outer.check()  # the caller's whole transaction may be lost
        if error is not None:
            return body.answer_for(error)
        assert body.block is not None
        witness.pending = turns.name_of(outer, body.block)
        self._note(body.block, key, body.stored_form(body.result[0]), witness.pending)
        return body.result[0]

    async def _apart(
        self, function: Any, key: str, driver: IODriver, run: Run | None = None
    ) -> Result:
        """A transaction of its own, even for an agent that runs inside another agent's tool."""
        return await self.engine.run(function, driver, key=key, apart=True, run=run)

    async def _keep(self, key: str, stored: Any, driver: IODriver) -> None:
        """The call has been made, so the model must not hear of this abort as if it were its."""
        with contextlib.suppress(Aborted):
            await self.first(key, stored, driver)

    def _replay(self, body: "_Body", key: str, stored: Any) -> Any:
        return _load(body.call, body.witness, self._whole(key, stored))

    def _whole(self, key: str, stored: Any) -> Any:
        """With what came after its commit."""
        if _form(stored) == _QUEUED or len(stored) > _STEPS:
            return self._stored(f"{key}-result") or stored
        return stored

    def _stored(self, key: str) -> Any:
        text = complete(self.engine.result_of(key, BlockingDriver()))
        return None if text is None else json.loads(text)

    def _note(self, block: Block, key: str, value: Any, pending: str = "") -> None:
        with self._lock:
            if block.root not in self._noted:
                self._noted = {root: n for root, n in self._noted.items() if not root.has_ended}
            self._noted.setdefault(block.root, {})[key] = block, value, pending

    def _recall(self, outer: Block, key: str) -> Any:
        block, value, _ = self._noted.get(outer.root, {}).get(key, (None, None, ""))
        return None if block is None or block.rolled_back else value


class _Failed(Exception):
    """The framework has already made an answer of the tool's error. This aborts all the same."""


class _Body:
    """The function that the engine runs, perhaps more than once."""

    block: Block | None = None
    result: Result = (None, None)

    def __init__(self, call: ToolCall, witness: Witness, *, alone: bool) -> None:
        self.call = call
        self.witness = witness
        self._alone = alone

    def run(self) -> Any:
        token = _calling.set(self._begin())
        try:
            self.result = self.call.run(), None
        except Exception as error:
            self.result = None, error
        finally:
            _calling.reset(token)
        return self._end()

    async def arun(self) -> Any:
        token = _calling.set(self._begin())
        try:
            self.result = await self.call.arun(), None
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
            return self.call.from_text(status_messages.aborted(error), failed=True)
        if isinstance(error, Denied):
            return denial(self.call, self.witness, error)
        raise error

    def stored_form(self, answer: Any) -> Any:
        """The tool has run, so its key must be used up even if its answer cannot be stored."""
        assert self.block is not None
        call, lost = self.call, _result(True, _LOST, "", self.witness)
        try:
            # Text and bytes are measured first, so that a huge download is not encoded in vain.
            if sum(len(p) for p in call.payloads(answer) if isinstance(p, str | bytes)) >= _LONGEST:
                return lost
            form, text = call.store(answer)
        except Exception:
            return lost
        wrote = any(made.kind != "read" for made in self.block.calls())
        fits = len(text) + sum(map(len, _steps(lost))) < _LONGEST
        return [lost[0], wrote, form, text, *lost[_STEPS:]] if fits else lost

    def _begin(self) -> Block | None:
        self.block, self.call.queued = Block.enclosing(), None
        return self.block if self._alone else None

    def _end(self) -> Any:
        if self._alone and isinstance(self.result[1], Finished):
            return _result(True, _PAUSED, "", self.witness)
        call, block, answer = self.call, self.block, unwrap(self.result)
        assert block is not None
        if call.failed(answer):
            raise _Failed
        if not self._alone:
            self.result = _with_caveats(call, answer, block), None
            return None
        if call.queued is None:
            return self.stored_form(answer)
        return _result(True, _QUEUED, "", self.witness)


def callers_block() -> Block | None:
    """The transaction that the application, and not the middleware, has opened around this."""
    block = Block.enclosing()
    return None if block == _calling.get() else block


def denial(call: ToolCall, witness: Witness, denied: Denied) -> Any:
    witness.denied = denied
    return call.from_text(status_messages.denied(denied.for_model), failed=True)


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


def _result(wrote: bool, form: str, text: str, witness: Witness) -> list[Any]:
    """In the oldest version that can hold it."""
    steps = witness.steps()
    if times := witness.times():
        return [2, wrote, form, text, steps, times]
    if steps or form in (_PAUSED, _DENIED):
        return [2, wrote, form, text, steps]
    return [1, wrote, form, text]


def _form(stored: Any) -> str | None:
    if stored is not None and stored[0] > _VERSION:
        message = f"a call's stored result has format version {stored[0]}"
        raise LedgerError(f"{message}, and this release reads {_VERSION}", hint="upgrade hitherto")
    return None if stored is None else str(stored[2])


def _steps(stored: Any) -> list[str]:
    return list(stored[_STEPS]) if len(stored) > _STEPS else []


def _load(call: ToolCall, witness: Witness, stored: Any) -> Any:
    form, text = _form(stored), stored[3]
    witness.recall(_steps(stored))
    for began, ended in stored[_TIMES:]:
        witness.recall_times(began, ended)
    if form == _DENIED:
        return denial(call, witness, Denied(text))
    if form in (_LOST, _QUEUED):
        return call.from_text(status_messages.RESULT_LOST)
    return call.load(stored[2], text)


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
