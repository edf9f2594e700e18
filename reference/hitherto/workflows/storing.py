"""What a durable run keeps in the ledger: a keyed result for its start, and for each action."""

import json
from typing import Any

from hitherto.settlement.engine import Engine
from hitherto.settlement.paces import Looping
from hitherto.settlement.waiting import query
from hitherto.workflows.definition import Definition
from hitherto.workflows.errors import WorkflowError
from hitherto.workflows.packing import Packed

VERSION = 1
_NEW_ID = "give this run another id"


def run_key(run: str) -> str:
    return json.dumps(["workflow", run])


def action_key(run: str, lifeline: str, index: int) -> str:
    return json.dumps(["workflow", run, lifeline, index])


async def result_of(engine: Engine, key: str) -> str | None:
    """As JSON. This begins no transaction, so it waits for none, and leaves no row."""
    hub = engine._hub
    return await query(hub, Looping(), lambda: hub.ledger.result_of(key), afresh=True)


def header(definition: Definition, arguments: dict[str, Packed]) -> dict[str, Any]:
    return {
        "version": VERSION,
        "workflow": definition.program.name,
        "fingerprint": definition.fingerprint,
        "arguments": arguments,
    }


async def begin(
    engine: Engine, definition: Definition, run: str, arguments: dict[str, Packed] | None
) -> dict[str, Packed]:
    """The run's arguments. With None, it must have begun before."""

    def first_time() -> dict[str, Any]:
        if arguments is None:
            return header(definition, definition.pack_arguments((), {}))
        return header(definition, arguments)

    stored = await engine.arun(first_time, key=run_key(run))
    problem = mismatch(stored, definition, arguments)
    if problem is not None:
        raise WorkflowError(
            f"run `{run}` {problem[0]}", hint=problem[1], file=engine._hub.ledger.name
        )
    kept: dict[str, Packed] = stored["arguments"]
    return kept


def mismatch(
    stored: dict[str, Any], definition: Definition, arguments: dict[str, Packed] | None
) -> tuple[str, str] | None:
    """Why a run with this header cannot be resumed, and the mend."""
    if stored["version"] > VERSION:
        return f"has format {stored['version']}, and this knows up to {VERSION}", "upgrade Hitherto"
    if stored["workflow"] != definition.program.name:
        return f"belongs to the workflow `{stored['workflow']}`", _NEW_ID
    if stored["fingerprint"] != definition.fingerprint:
        mend = f"finish it with the old workflow and guards, or {_NEW_ID}"
        return f"was begun before `{stored['workflow']}` or its guards were changed", mend
    for name, value in (arguments or {}).items():
        if json.dumps(value, sort_keys=True) != json.dumps(
            stored["arguments"][name], sort_keys=True
        ):
            return f"was begun with another `{name}`", f"give the same arguments, or {_NEW_ID}"
    return None
