"""What a durable run keeps in the ledger: a keyed result for its start, and for each action."""

import json
from typing import Any

from hitherto.settlement.embedding import (
    Engine,
    EngineHandle,
)
from hitherto.values import marks
from hitherto.workflows.definition import Definition
from hitherto.workflows.errors import WorkflowError
from hitherto.workflows.packing import Packed
from hitherto.workflows.rereading import MARK

VERSION = 1
_WITH_DEFAULTS = 2  # the version of a header that has their marks
_NEW_ID = "give this run another id"


def run_key(run: str) -> str:
    return json.dumps(["workflow", run])


def action_key(run: str, lifeline: str, index: int) -> str:
    return json.dumps(["workflow", run, lifeline, index])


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
        given = definition.pack_arguments((), {}) if arguments is None else arguments
        return _without_defaults(header(definition, given), definition)

    stored = await engine.arun(first_time, key=run_key(run))
    problem = mismatch(stored, definition, arguments)
    kept: dict[str, Packed] = dict(stored["arguments"])
    for name, mark in stored.get("defaults", {}).items() if problem is None else ():
        kept[name] = (definition.packed_defaults if arguments is None else arguments).get(name)
        if not marks.matches(mark, kept[name]):
            hint = f"give the value that was its default then, or {_NEW_ID}"
            problem = f"was begun with another `{name}`", hint
    if problem is not None:
        raise WorkflowError(
            f"run `{run}` {problem[0]}", hint=problem[1], file=EngineHandle.of(engine).ledger_name
        )
    return kept


def _without_defaults(whole: dict[str, Any], definition: Definition) -> dict[str, Any]:
    """A default may be a credential, so a ledger has only its mark."""
    given, defaults = whole["arguments"], definition.packed_defaults
    left = [name for name in defaults if _spelt(given[name]) == _spelt(defaults[name])]
    if not left:
        return whole
    return whole | {
        "version": _WITH_DEFAULTS,
        "arguments": {name: value for name, value in given.items() if name not in left},
        "defaults": {name: marks.mark(given[name]) for name in left},
    }


def _spelt(value: Packed) -> str:
    return json.dumps(value, sort_keys=True)


def mismatch(
    stored: dict[str, Any], definition: Definition, arguments: dict[str, Packed] | None
) -> tuple[str, str] | None:
    """Why a run with this header cannot be resumed, and the mend."""
    if (version := stored["version"]) > _WITH_DEFAULTS:
        return f"has format {version}, and this knows up to {_WITH_DEFAULTS}", "upgrade Hitherto"
    if stored["workflow"] != definition.program.name:
        return f"belongs to the workflow `{stored['workflow']}`", _NEW_ID
    if MARK + stored["fingerprint"] == definition.fingerprint:
        return (
            "was begun when its guards did not see a model's Decimal as a number, or its set as "
            "sorted, so it might now take another branch",
            f"finish it with the Hitherto and the models that began it, or {_NEW_ID}",
        )
    if stored["fingerprint"] != definition.fingerprint:
        mend = f"finish it with the old workflow and guards, or {_NEW_ID}"
        return f"was begun before `{stored['workflow']}` or its guards were changed", mend
    for name, value in stored["arguments"].items():
        if arguments is not None and _spelt(value) != _spelt(arguments[name]):
            return f"was begun with another `{name}`", f"give the same arguments, or {_NEW_ID}"
    return None
