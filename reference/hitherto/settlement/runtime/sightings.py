"""What guards see of an engine's call: the arguments that they read, and its answer."""

import logging
import time
from collections.abc import Mapping
from typing import Any

from hitherto.guards.conversation import steps
from hitherto.guards.conversation.steps import Answered, Called
from hitherto.guards.plan import Plan
from hitherto.settlement.runtime.context import CallContext
from hitherto.settlement.runtime.definitions import ToolDefinition
from hitherto.settlement.runtime.manager import TransactionManager
from hitherto.values.encoding import as_seen
from hitherto_spec.errors import BadValue, GuardError

_log = logging.getLogger("hitherto")


def sight_release(
    manager: TransactionManager, call: CallContext, args: dict[str, Any], value: Any
) -> None:
    """Keeps a queued call's answer with it. This may be recovery, in an engine with no guards."""
    assert call.sighting is not None
    assert call.tool is not None
    step = call.steps[0][1] if call.steps else steps.load(call.sighting["call"][1])
    assert isinstance(step, Called)
    clock = time.time if manager.enforcer is None else manager.enforcer.hooks.clock
    now = None if step.time is None else clock()
    answer = release_of(call.tool, args, step, now, value, "result" in call.sighting)
    call.sight({**call.sighting, "answer": [0, call.keep_step(answer)]})


def seen_arguments(plan: Plan, args: Mapping[str, Any]) -> dict[str, Any]:
    """Only those that a guard reads, since they are stored, and the rest may be secrets."""
    keys = plan.keys_read("args")
    return {name: as_seen(value) for name, value in args.items() if keys is None or name in keys}


def reads_results(plan: Plan) -> bool:
    return "result" in plan.variables or "result_json" in plan.variables


def answer_of(
    tool: ToolDefinition,
    args: dict[str, Any],
    call: Called,
    now: float | None,
    value: Any,
    error: BaseException | None,
    wanted: bool,
) -> Answered:
    result, failed, structured = tool.view.answer(args, value, error)
    if not wanted:
        return Answered(now, call.context, call.number, None, failed)
    try:
        result, structured = as_seen(result), tuple(map(as_seen, structured))
    except BadValue as problem:
        message = f"the guards read results, and that of `{tool.name}` cannot be one"
        raise GuardError(f"{message}: {problem.message}", hint=problem.hint) from None
    return Answered(now, call.context, call.number, result, failed, structured)


def release_of(
    tool: ToolDefinition,
    args: dict[str, Any],
    call: Called,
    now: float | None,
    value: Any,
    wanted: bool,
) -> Answered:
    """It has happened, so a result that is no value counts as one that was lost."""
    try:
        return answer_of(tool, args, call, now, value, None, wanted)
    except GuardError as error:
        _log.warning("%s", error)
        return Answered(now, call.context, call.number, None, False)
