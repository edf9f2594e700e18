"""An attempt as a transaction, or as a savepoint of the one that is open."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

from hitherto.holes.describing.functions import tools_behind
from hitherto.holes.describing.scope import Scope
from hitherto.holes.outcomes import Diagnostic, Halt
from hitherto.holes.running.caller import Settling, unwrap
from hitherto.holes.running.context import Context
from hitherto.settlement import calls, frames, running
from hitherto.settlement.engine import Engine
from hitherto.settlement.errors import Aborted
from hitherto.settlement.hub import Hub
from hitherto.settlement.paces import complete
from hitherto_spec.errors import HithertoError
from hitherto_spec.settlement import messages as m

_RUNS = 5  # of one attempt's code, if its own transaction is stale or late


@contextlib.contextmanager
def hub_for(scope: Scope, engine: Engine | None) -> Iterator[Hub | None]:
    """The given engine's, or the open transaction's, or else one that lasts as long as the hole."""
    methods = (method for listed in scope.methods.values() for method in listed.values())
    functions = (*scope.functions.values(), *methods)
    tools = {tool: tool._definition for each in functions for tool in tools_behind(each.call)}
    writers = [tool for tool, definition in tools.items() if definition.promises.kind != "read"]
    call, frame = calls.running.get(), frames.enclosing()
    if call is not None and not call._over and not tools:
        yield None  # inside a tool no transaction can begin, and this hole needs none
    elif hub := engine._hub if engine else frame.hub if frame else None:
        for tool in writers:
            if hub.tools.get(tool.__name__) is not tools[tool]:
                message = f"`{tool.__name__}` is in the scope, but not among the engine's tools"
                raise HithertoError(message, hint="add it to `tools=`")
        yield hub
    elif tools:
        with Engine(":memory:", tools=writers) as own:
            yield own._hub
    else:
        yield None


def all_or_nothing(hub: Hub | None, context: Context, work: Callable[[], Any]) -> Any:
    """Raises Halt if another attempt could do better, and Aborted if none could."""
    if hub is None:
        return work()
    outer = frames.enclosing()
    timeout = None if outer else min(hub.timeout, max(context.meter.seconds_left(), 0.001))

    def as_root() -> Any:
        """A cancellation must end a wait for another transaction, and no commit may follow."""
        frame = frames.enclosing()
        assert frame is not None
        context.caller.on_cancel = functools.partial(_cancel, frame)
        if context.depth == 0:
            context.caller.has_committed = lambda: frame.live.perhaps_committed
        return work()

    body = work if outer else as_root
    flow = running.run(hub, body, m.Begin(), timeout, _RUNS, Settling(context.caller))
    try:
        return unwrap(complete(flow))
    except Aborted as error:
        context.check()
        if outer is not None and outer.live.tx.reason is not None:
            raise
        if error.reason == "refused":
            hint = f" ({error.hint})" if error.hint else ""
            raise Halt("denied", Diagnostic("L16", error.message + hint)) from error
        if error.reason == "unknown":
            raise Halt("failed", Diagnostic("L17", error.message)) from error
        raise


def _cancel(frame: frames.Frame) -> None:
    with frame.hub.lock:
        frame.hub.cancel(frame.live)  # unless it is decided
