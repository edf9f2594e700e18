"""An attempt as a transaction, or as a savepoint of the one that is open."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from hitherto.holes.describing.functions import tools_behind
from hitherto.holes.describing.scope import Scope
from hitherto.holes.outcomes import Diagnostic, Halt
from hitherto.holes.running.caller import Settling
from hitherto.holes.running.context import Context
from hitherto.settlement.embedding import (
    Block,
    Engine,
    EngineHandle,
    complete,
    definition_of,
    in_a_tool,
    unwrap,
)
from hitherto.settlement.errors import Aborted
from hitherto_spec.errors import HithertoError

_RUNS = 5  # of one attempt's code, if its own transaction is stale or late


@contextlib.contextmanager
def engine_for(scope: Scope, engine: Engine | None) -> Iterator[EngineHandle | None]:
    """The given one, or the open transaction's, or else one that lasts as long as the hole."""
    methods = (method for listed in scope.methods.values() for method in listed.values())
    functions = (*scope.functions.values(), *methods)
    tools = {tool: definition_of(tool) for each in functions for tool in tools_behind(each.call)}
    writers = [tool for tool, definition in tools.items() if definition.contract.kind != "read"]
    block = Block.enclosing()
    if in_a_tool() and not tools:
        yield None  # inside a tool no transaction can begin, and this hole needs none
    elif handle := EngineHandle.of(engine) if engine else block.engine if block else None:
        for tool in writers:
            if handle.tools.get(tool.__name__) is not tools[tool]:
                message = f"`{tool.__name__}` is in the scope, but not among the engine's tools"
                raise HithertoError(message, hint="add it to `tools=`")
        yield handle
    elif tools:
        with Engine(":memory:", tools=writers) as own:
            yield EngineHandle.of(own)
    else:
        yield None


def all_or_nothing(engine: EngineHandle | None, context: Context, work: Callable[[], Any]) -> Any:
    """Raises Halt if another attempt could do better, and Aborted if none could."""
    if engine is None:
        return work()
    outer = Block.enclosing()
    timeout = None if outer else min(engine.timeout, max(context.meter.seconds_left(), 0.001))

    def as_root() -> Any:
        """A cancellation must end a wait for another transaction, and no commit may follow."""
        block = Block.enclosing()
        assert block is not None
        context.caller.on_cancel = block.cancel
        if context.depth == 0:
            context.caller.has_committed = lambda: block.perhaps_committed
        return work()

    body = work if outer else as_root
    flow = engine.run(body, Settling(context.caller), timeout=timeout, attempts=_RUNS)
    try:
        return unwrap(complete(flow))
    except Aborted as error:
        context.check()
        if outer is not None and outer.abort_reason is not None:
            raise
        if error.reason == "refused":
            hint = f" ({error.hint})" if error.hint else ""
            raise Halt("denied", Diagnostic("L16", error.message + hint)) from error
        if error.reason == "unknown":
            raise Halt("failed", Diagnostic("L17", error.message)) from error
        raise
