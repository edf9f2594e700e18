"""The four decorators that make a function a tool, and what happens when one is called.

A call finds its block, copies its arguments, is judged if there are guards, and is offered to the
scheduler. A buffered or irreversible one is then queued, and its caller gets a `Queued`. A read or
a reversible one waits for its `run` job, is made on its caller's thread or task, and is reported.
"""

import functools
import inspect
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from contextvars import ContextVar
from typing import Any, ParamSpec, Protocol, TypeAlias, TypeVar, overload

from hitherto.settlement import scopes
from hitherto.settlement.errors import Aborted, Misuse, warn_of
from hitherto.settlement.ledgers.standing import TURN
from hitherto.settlement.runtime import abort_reasons, completion, drivers, transactions
from hitherto.settlement.runtime.context import CallContext, Queued, TransactionContext
from hitherto.settlement.runtime.definitions import Call, ToolContract, ToolDefinition, running_call
from hitherto.settlement.runtime.drivers import (
    BlockingDriver,
    IODriver,
    LoopDriver,
    Result,
    complete,
)
from hitherto.settlement.runtime.journal import watching
from hitherto.settlement.runtime.judging import Judgement
from hitherto.settlement.runtime.transactions import BlockContext
from hitherto.settlement.scopes import ScopeLike, Scopes
from hitherto.values import data
from hitherto_spec.errors import BadValue, HithertoError
from hitherto_spec.settlement import messages as m

P = ParamSpec("P")
R = TypeVar("R")
ScopeSpec: TypeAlias = ScopeLike | Callable[..., Scopes]
Errors: TypeAlias = type[BaseException] | Iterable[type[BaseException]]
LookUp: TypeAlias = Callable[[Call], bool | Awaitable[bool]]

_EXAMPLE = 'name what it touches, as in `@reads("account/{name}")`'
_OWN_WRITE = "give the read an `overlay=`, or make the call before the write"
_UNAPPLIED = "<a tool's decorator>"

# Is given the label of each call that writes, in any transaction, and raises to refuse it.
screening: ContextVar[Callable[[str], None] | None] = ContextVar("hitherto_screen", default=None)


class Running(Protocol):
    def __call__(self, function: Callable[P, R], /) -> Callable[P, R]: ...


class Queuing(Protocol):
    @overload
    def __call__(  # type: ignore[overload-overlap]
        self, function: Callable[P, Coroutine[Any, Any, R]], /
    ) -> Callable[P, Coroutine[Any, Any, Queued[R]]]: ...
    @overload
    def __call__(self, function: Callable[P, R], /) -> Callable[P, Queued[R]]: ...


class Tool:
    """Passes for its function with `inspect`, so that frameworks can read and await it."""

    def __init__(self, definition: ToolDefinition) -> None:
        function = definition.function
        functools.update_wrapper(self, function, updated=())
        self.__name__ = definition.name
        for attribute in ("__code__", "__defaults__", "__kwdefaults__", "__globals__"):
            if hasattr(function, attribute):
                setattr(self, attribute, getattr(function, attribute))
        self._definition = definition
        self._call = _call_async if definition.is_async else _call_plain

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._call(self._definition, args, kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> "Tool":
        """It binds nothing, as a static method. To have this makes it a routine for `inspect`."""
        return self

    def __repr__(self) -> str:
        return f"<{self._definition.contract.kind} tool {self.__name__}>"


def reads(
    *scopes: ScopeSpec, overlay: Callable[[Call, Call], Any] | None = None, name: str | None = None
) -> Running:
    """A tool that changes nothing. It runs when called.

    `overlay(read, write)` gives the read's result as it would be after one queued write, or
    NotImplemented. Without it, a read of what the transaction has queued is refused.
    """
    return _decorator(scopes, name, ToolContract("read", overlay=overlay))


def reversible(
    *scopes: ScopeSpec,
    undo: Callable[[Call], object],
    before: Callable[[Call], object] | None = None,
    not_done: Errors = (),
    idempotent: bool = False,
    lookup: LookUp | None = None,
    voids: bool = True,
    tries: int = 3,
    name: str | None = None,
) -> Running:
    """A tool that runs when called, and is undone if the transaction aborts.

    `undo` must be right whether the call happened, never did, or lands later, and safe to repeat.
    If it cannot be, say `voids=False`. `before` returns an image for the undo, saved first.
    """
    if undo is None:
        raise Misuse("a reversible tool needs an `undo`")
    errors = _errors(not_done)
    contract = ToolContract("reversible", idempotent, voids, tries, errors, lookup, undo, before)
    return _decorator(scopes, name, contract)


def buffered(
    *scopes: ScopeSpec,
    not_done: Errors = (),
    idempotent: bool = False,
    lookup: LookUp | None = None,
    voids: bool = True,
    tries: int = 3,
    name: str | None = None,
) -> Queuing:
    """A write that is queued when called, and applied when the transaction commits."""
    contract = ToolContract("buffered", idempotent, voids, tries, _errors(not_done), lookup)
    return _decorator(scopes, name, contract)


def irreversible(
    *scopes: ScopeSpec,
    not_done: Errors = (),
    idempotent: bool = False,
    lookup: LookUp | None = None,
    voids: bool = True,
    tries: int = 3,
    name: str | None = None,
) -> Queuing:
    """An effect that is queued when called, and released after the commit, last of all.

    An exception means that nobody knows if it happened, unless it is one of `not_done`. It is then
    repeated only if it is `idempotent`, or if `lookup` says that it did not happen.
    """
    contract = ToolContract("irreversible", idempotent, voids, tries, _errors(not_done), lookup)
    return _decorator(scopes, name, contract)


def _decorator(
    scopes: tuple[ScopeSpec, ...], name: str | None, contract: ToolContract
) -> Callable[..., Any]:
    _check(contract)
    if not scopes:
        raise Misuse("a tool needs a scope", hint=_EXAMPLE)

    def decorate(*given: Any, **named: Any) -> Tool:
        if named or len(given) != 1 or not callable(function := given[0]):
            raise Misuse("this tool's decorator was given no scope", hint=_EXAMPLE)
        title = getattr(function, "__name__", None) if name is None else name
        if not (isinstance(title, str) and title.isprintable() and title not in ("", TURN)):
            raise Misuse("this tool needs a `name=` of printable text")
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise Misuse(f"`{title}` is a generator, whose work would escape the transaction")
        if next(iter(inspect.signature(function).parameters), None) == "self":
            raise Misuse(
                f"`{title}` is a method, and recovery could not find its object",
                hint="decorate the bound method, as in `reads(scope)(shop.stock)`",
            )
        _check_hooks_take_calls(contract, inspect.signature(function))
        return Tool(ToolDefinition(function, title, scopes, contract))

    decorate.__name__ = _UNAPPLIED
    return decorate


def _check_hooks_take_calls(contract: ToolContract, tool: inspect.Signature) -> None:
    """An undo that takes its Call for one of the tool's arguments would quietly undo nothing."""
    for hook in ("undo", "before", "lookup"):
        try:
            first, *_ = inspect.signature(getattr(contract, hook)).parameters.values()
        except (TypeError, ValueError):
            continue
        named_alike = first.name in tool.parameters and first.kind is not first.POSITIONAL_ONLY
        if named_alike and "call" not in f"{first}".lower():
            raise Misuse(
                f"`{hook}` is given a Call, not the tool's `{first.name}`",
                hint=f'name its parameter `call`, and read `call.args["{first.name}"]`',
            )


def _check(contract: ToolContract) -> None:
    if type(contract.tries) is not int or contract.tries < 1:
        raise Misuse("`tries` is a whole number, 1 or more")
    for flag in ("idempotent", "voids"):
        if type(getattr(contract, flag)) is not bool:
            raise Misuse(f"`{flag}` is True or False")
    # A hook that cannot be called would otherwise come to light only when something has failed.
    for hook, count in (("undo", 1), ("before", 1), ("lookup", 1), ("overlay", 2)):
        if (function := getattr(contract, hook)) is None:
            continue
        if isinstance(function, Tool):
            raise Misuse(f"`{hook}` is a plain function of a Call, not a tool")
        try:
            inspect.signature(function).bind(*[None] * count)
        except TypeError:
            takes = "one Call" if count == 1 else "two Calls: the read and a write"
            raise Misuse(f"`{hook}` must be a function of {takes}") from None
        except ValueError:
            continue  # a built-in, with no signature to check


def _errors(given: Errors) -> tuple[type[BaseException], ...]:
    errors = tuple(given) if isinstance(given, Iterable) else (given,)
    if not all(isinstance(error, type) and issubclass(error, BaseException) for error in errors):
        raise Misuse("`not_done` lists exception classes")
    return errors


def definitions(tools: Iterable[object]) -> dict[str, ToolDefinition]:
    found: dict[str, ToolDefinition] = {}
    for tool in tools:
        if not isinstance(tool, Tool):
            raise _no_tool(tool)
        if found.setdefault(tool.__name__, tool._definition) is not tool._definition:
            raise Misuse(f"two tools are named `{tool.__name__}`", hint="give one a `name=`")
    return found


def _no_tool(given: object) -> Misuse:
    name = getattr(given, "__name__", type(given).__name__)
    if name == _UNAPPLIED:
        return Misuse("a tool's decorator was given no scope", hint=_EXAMPLE)
    hint = "decorate it with @reads, @reversible, @buffered or @irreversible"
    if isinstance(given, Iterable) and not isinstance(given, str):
        hint = "if it holds tools, unpack it, as in `tools=[*files, mail]`"
    return Misuse(f"`{name}` is not a tool", hint=hint)


# One call.


@drivers.shielded
def _call_plain(tool: ToolDefinition, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    block, call, bound = _prepare(tool, args, kwargs)
    value, error = complete(_make(block, tool, call, bound, BlockingDriver()))
    if drivers.pending_interrupt is not None:
        error = drivers.take_interrupt() or error
    if error is not None:
        raise error
    return value


def _call_async(
    tool: ToolDefinition, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Coroutine[Any, Any, Any]:
    """Its arguments are copied now, and it is made when it is awaited."""
    block, call, bound = _prepare(tool, args, kwargs)
    with block.manager.lock:
        block.count_unawaited(+1)

    @drivers.shielded
    async def make() -> Any:
        with block.manager.lock:
            block.count_unawaited(-1)
            block.ctx.count_callers(async_calls=+1)
        try:
            value, error = await _make(block, tool, call, bound, LoopDriver())
        finally:
            with block.manager.lock:
                block.ctx.count_callers(async_calls=-1)
        if error is not None:
            raise error
        return value

    coroutine = make()
    coroutine.__qualname__ = tool.name  # type: ignore[attr-defined]
    return coroutine


def _prepare(
    tool: ToolDefinition, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[BlockContext, CallContext, dict[str, Any]]:
    block = _block_for(tool)
    ctx, (bound, omitted) = block.ctx, tool.bind(args, kwargs)
    if tool.contract.kind == "read":
        request, bound = tool.read_request(ctx.epoch, bound)
        return block, CallContext(tool.name, tool, request, {}, None, ctx.stem), bound
    if block.manager.tools.get(tool.name) is not tool:
        raise Misuse(
            f"`{tool.name}` is not among the engine's tools, so recovery could not settle it",
            hint="add it to `tools=`",
        )
    if block.manager.lacks_guards:
        raise Misuse(
            f"`{tool.name}` was not called: this ledger's calls are held to guards, and the engine "
            "has none",
            hint="give it `guards=` (--call-guards FILE), or say `unguarded=True`",
        )
    if (screen := screening.get()) is not None:
        screen(tool.view.label(tool, bound) or tool.name)
    stored, typed = tool.freeze_arguments(bound, omitted)
    if typed is not None or omitted:
        bound = tool.copy_arguments(bound, stored, typed)
    request = tool.request(ctx.epoch, bound)
    return block, CallContext(tool.name, tool, request, stored, typed, ctx.stem), bound


def _block_for(tool: ToolDefinition) -> BlockContext:
    """A framework or a thread pool may swallow the error, and the effect be lost in silence."""
    try:
        if running_call.get() is not None:
            transactions.refuse_inside_tool(f"`{tool.name}` was called")
        if (block := transactions.current.get()) is None:
            raise Misuse(
                f"`{tool.name}` was called outside a transaction",
                hint="call it within `with engine.transaction():`; "
                "a new thread needs `contextvars.copy_context().run` to be within one",
            )
        if block.generator is not None or block.parent is not None:
            block.refuse_if_suspended(f"`{tool.name}` was called", from_anywhere=False)
    except Misuse as error:
        warn_of(error)
        raise
    return block


async def _make(
    block: BlockContext,
    tool: ToolDefinition,
    call: CallContext,
    bound: dict[str, Any],
    driver: IODriver,
) -> Result:
    manager, ctx = block.manager, block.ctx
    result: Result = (None, None)
    judgement = None
    try:
        if manager.enforcer is not None or watching.get():
            turn = await transactions.turn_of(block, driver)
            context, watchers = block.run and block.run.context, watching.get()
            if (label := tool.view.label(tool, bound)) is not None:
                judgement = Judgement(manager, ctx, call, label, bound, watchers, turn, context)
        try:
            with manager.lock:
                _offer(block, call, judgement)
            if call.reply is None and call.job is None:
                await _await_number(block, call, judgement, driver)
        finally:
            if judgement is not None:
                judgement.report()
        if not call.number:
            manager.check(ctx)
            raise call.refusal or _cut_off(block, call)
        if call.reply == "queued":
            return Queued(call), None
        while call.reply is None:  # an idempotent call may be given several runs
            if call.job is None:
                await completion.wait_or_abort(
                    manager, ctx, driver, call.waiters, lambda: call.job or call.reply
                )
            if call.job is None:
                break
            if call.failed_attempts:
                await completion.back_off(manager, call, driver)
            result = await _run(block, tool, call, bound, judgement, driver)
    except BaseException as error:
        if call.offered and call.reply is None:
            completion.withdraw(manager, ctx, call)
        if isinstance(error, GeneratorExit):
            raise
        return None, driver.interrupt or error
    if call.reply == "unknown" and ctx.tx.reason == "unknown" and ctx.cause is None:
        ctx.explain(f"{_named(call)} may or may not have happened", result[1])
    if call.reply == "refused":
        with manager.lock:
            return None, block.refuse(f"{_named(call)} would wait for another plan")
    if call.reply == "dropped":
        return None, _cut_off(block, call)
    return result


def _offer(block: BlockContext, call: CallContext, judgement: Judgement | None) -> bool:
    """Gives the call to the scheduler, or raises. False if it is another savepoint's turn."""
    manager, ctx, request = block.manager, block.ctx, call.request
    if ctx.offering:
        call.offer()
        ctx.after_the_call(functools.partial(_offer_in_turn, block, call, judgement))
        return True
    if ctx.is_overdue:
        manager.expire(ctx)
    if block.parent is not None:
        _check_savepoints(block, call)
    if manager.stuck and not block.over:
        manager.abort_if_blocked(ctx, [(scope, request.kind != "read") for scope in request.scopes])
    if ctx.tx.phase != "open" or block.over or ctx.abort_reason:
        if ctx.tx.phase in ("open", "sealed", "waiting"):
            manager.abort(ctx, "refused", f"{_named(call)} came after the block had ended")
        error = _cut_off(block, call)
        if ctx.tx.committed or (block.over and ctx.end is not None):
            warn_of(error)  # no block is left to fail
        raise error
    if (block.parent is not None or block.holder is not None) and not block.take_turn():
        return False
    if judgement is not None:
        judgement.judge()
    try:
        manager.submit(ctx, call, functools.partial(_refuse, block, call, judgement))
    except HithertoError:
        if judgement is not None:
            judgement.retract()
        raise
    call.offer(call.refusal is None)
    return True


def _offer_in_turn(block: BlockContext, call: CallContext, judgement: Judgement | None) -> None:
    """On the thread that has applied the call before it, so nothing is raised."""
    call.offer(False)
    try:
        _offer(block, call, judgement)
    except HithertoError as error:
        call.refuse(error)


async def _await_number(
    block: BlockContext, call: CallContext, judgement: Judgement | None, driver: IODriver
) -> None:
    """Returns when the call has been numbered or refused, or its transaction has aborted."""
    manager, ctx = block.manager, block.ctx
    await completion.applied(manager, ctx, driver)
    while not (call.offered or call.refusal or ctx.reason):
        ctx.count_callers(turn_waiters=+1)
        try:
            offer = functools.partial(_offer, block, call, judgement)
            await completion.wait_or_abort(manager, ctx, driver, ctx.waiters, offer)
        finally:
            ctx.count_callers(turn_waiters=-1)
        await completion.applied(manager, ctx, driver)


def _refuse(
    block: BlockContext, call: CallContext, judgement: Judgement | None, refusal: m.Refusal
) -> None:
    ctx = block.ctx
    if judgement is not None:
        judgement.retract()
    ctx.note_refusal(call)
    if ctx.trim_rollbacks() and (turn := block.root.turn) is not None:
        turn.note_rollbacks()
    if refusal == "own write":
        call.refuse(block.refuse(f"{_named(call)} would miss a write that is queued", _OWN_WRITE))
    elif refusal == "sibling":
        call.refuse(block.refuse(f"{_named(call)} would see another plan's write"))
    elif refusal == "late":
        ctx.explain(f"{_named(call)} came after a later transaction had acted there")
        call.refuse(abort_reasons.aborted(ctx))
    else:
        call.refuse(_cut_off(block, call))


def _check_savepoints(block: BlockContext, call: CallContext) -> None:
    savepoints = [outer for outer in block.lineage() if outer.parent is not None]
    for outer in savepoints:
        if outer.doom is not None:
            raise outer.doom
        if outer.failed:
            raise _cut_off(block, call)
    if any(outer.over for outer in savepoints):
        detail = f"{_named(call)} came after its savepoint had ended"
        block.manager.abort(block.ctx, "refused", detail)


def _cut_off(block: BlockContext, call: CallContext) -> Aborted:
    """Why a call was not made."""
    ctx = block.ctx
    if ctx.reason is not None:
        return abort_reasons.aborted(ctx)
    where = "the transaction had committed" if ctx.tx.committed else "its savepoint had failed"
    return Aborted(f"{_named(call)} was refused: {where}", reason="refused", epoch=ctx.epoch)


def _named(call: CallContext) -> str:
    shown = ", ".join(scopes.show(scope) for scope in call.request.scopes[:3])
    return f"`{call.name}` on {shown}" if shown else f"`{call.name}`"


async def _run(
    block: BlockContext,
    tool: ToolDefinition,
    call: CallContext,
    bound: dict[str, Any],
    judgement: Judgement | None,
    driver: IODriver,
) -> Result:
    """One run of a read or a reversible call, and its report."""
    manager, ctx = block.manager, block.ctx
    writing, value = call.request.kind != "read", None
    shows = call.job.shows if call.job is not None else ()
    error = await _take_image(block, tool, call, driver) if call.lacks_image else None
    outcome: m.Outcome = "not done"
    if error is None and drivers.pending_interrupt is not None:
        error = drivers.take_interrupt()
    if error is None and ctx.reason is not None:
        error = abort_reasons.aborted(ctx)
    if error is None:
        before = None if call.before is None else data.thaw(call.before, tool.before_type)
        current = Call(tool.name, bound, call.key(manager.ledger.id), call.attempt, None, before)
        call.set_running(writing)
        try:
            if manager.remote or manager.failure is not None:
                await completion.clearance(manager, ctx, call, driver)
            call.start_job()
            work = functools.partial(tool.invoke, bound)
            value, error = await driver.attempt(work, current, ctx.deadline - ctx.clock())
        finally:
            call.set_running(False)
        outcome = tool.outcome_of(error)
    if error is not None and not isinstance(error, Exception):
        driver.interrupt = error  # it is raised even if the ledger now fails
    if writing:
        call.note_outcome(outcome, error)
        if error is None:
            call.keep_result(value, tool)
    if shows:
        value, error = _overlaid(block, tool, bound, shows, (value, error))
    answers = judgement.answers(value, error) if judgement is not None else None
    with manager.lock:
        if ctx.is_overdue:
            manager.expire(ctx)
            if isinstance(error, TimeoutError):
                ctx.explain(cause=error)
                error = abort_reasons.aborted(ctx)
        elif writing and driver.interrupt is not None:
            manager.abort(ctx, "cancelled", f"{_named(call)} was cancelled")
        counts = answers and _is_answer(ctx, call, outcome)
        if judgement and answers and counts and (missed := judgement.answer(answers)):
            # To go on, a guard would go by an older answer. So the caller does not get it.
            value, error = None, block.refuse(missed.message, missed.hint)
        call.end_job()
        manager.report(ctx, call, outcome)
    return value, error


def _is_answer(ctx: TransactionContext, call: CallContext, outcome: m.Outcome) -> bool:
    """Whether this run's end is the call's last, and tells its caller something."""
    if call.request.kind == "read":
        return call.unreported or ctx.reason is None
    return outcome == "done" or (outcome == "not done" and not (call.entry and call.entry.doubt))


async def _take_image(
    block: BlockContext, tool: ToolDefinition, call: CallContext, driver: IODriver
) -> BaseException | None:
    manager, ctx = block.manager, block.ctx
    assert tool.contract.before is not None
    current = call.as_call(tool, manager.ledger.id)
    work = functools.partial(tool.contract.before, current)
    image, error = await driver.attempt(work, current, ctx.deadline - ctx.clock())
    if error is not None:
        return error
    try:
        call.keep_image(image, tool)
    except BadValue as problem:
        return Misuse(f"the before-image of `{tool.name}`: {problem.message}", hint=problem.hint)
    with manager.lock:
        manager.save_image(ctx, call)
    return None


def _overlaid(
    block: BlockContext,
    tool: ToolDefinition,
    bound: dict[str, Any],
    shows: tuple[int, ...],
    result: Result,
) -> Result:
    """A read's result as it would be after the queued writes that it `shows`."""
    value, error = result
    assert tool.contract.overlay is not None
    for number in shows:
        if error is not None and (isinstance(error, Aborted) or not isinstance(error, Exception)):
            break
        write = block.ctx.calls[number - 1]
        assert write.tool is not None
        read = Call(tool.name, bound, "", result=value)
        read._error = error
        try:
            value = tool.contract.overlay(read, write.as_call(write.tool, block.manager.ledger.id))
            error = None
        except Exception as raised:
            value, error = None, raised
        if value is NotImplemented:
            with block.manager.lock:
                return None, block.refuse(f"`{tool.name}` cannot show the queued {_named(write)}")
    return value, error
