"""Jepsen's histories, as Elle reads them: each invocation and its completion make a transaction."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from hitherto_checker.readers.source import Source
from hitherto_spec.text import clip

INDETERMINATE = "indeterminate"

_STATUSES = {"ok": "committed", "fail": "aborted", "info": INDETERMINATE}
_ACTIONS = {"r": "read", "read": "read", "w": "write", "write": "write", "append": "append"}
_SHAPE = "`value` must be a list of [:r KEY VALUE], [:w KEY VALUE] or [:append KEY VALUE]"


class _Entry(NamedTuple):
    type: str
    index: Any
    f: str
    value: Any
    line: int


def is_operation(value: Any) -> bool:
    keys = set(map(_word, value)) if isinstance(value, Mapping) else set()
    return "type" in keys and keys.isdisjoint(("ops", "status", "lifeline"))


def transactions(
    source: Source, operations: Iterable[tuple[Any, int]]
) -> Iterator[tuple[dict[str, Any], int]]:
    """Each as a line of a history (H1), with the number of the line on which it ended."""
    pending: dict[int | str | None, _Entry] = {}  # by process
    for place, (operation, line) in enumerate(operations):
        if not isinstance(operation, Mapping):
            raise source.error("expected an operation, with `type`, `process` and `value`", line)
        fields = {_word(key): item for key, item in operation.items()}
        process, type_ = fields.get("process"), _word(fields.get("type"))
        if _word(process) == "nemesis":
            continue
        if type_ != "invoke" and type_ not in _STATUSES:
            raise source.error("`type` must be invoke, ok, fail or info", line)
        if process is not None and not isinstance(process, int | str):
            raise source.error("`process` must be an integer or a name", line)
        index = fields["index"] if type(fields.get("index")) is int else place
        entry = _Entry(type_, index, _word(fields.get("f")), fields.get("value"), line)
        invoked = pending.pop(process, None)
        if type_ != "invoke":
            asked = invoked.value if invoked and type_ != "ok" else entry.value
            yield _transaction(source, entry._replace(value=asked))
        elif invoked is None:
            pending[process] = entry
        else:
            message = f"its process is still in the operation of line {invoked.line}"
            raise source.error(message, line, hint="a process does one operation at a time")
    for invoked in pending.values():
        yield _transaction(source, invoked._replace(type="info"))


def _transaction(source: Source, entry: _Entry) -> tuple[dict[str, Any], int]:
    steps = entry.value
    if not isinstance(steps, list | tuple) or not all(map(_is_step, steps)):
        message = "this operation is no transaction of reads, writes or appends"
        if entry.f not in ("", "txn"):
            message = f"`{clip(entry.f)}` is an operation of a workload that is not audited"
        raise source.error(message, entry.line, hint=_SHAPE)
    ops = [[_ACTIONS[_word(action)], key, value] for action, key, value in steps]
    return {"id": f"T{entry.index}", "status": _STATUSES[entry.type], "ops": ops}, entry.line


def _is_step(step: Any) -> bool:
    return isinstance(step, list | tuple) and len(step) == 3 and _word(step[0]) in _ACTIONS


def _word(keyword: Any) -> str:
    """Some converters to JSON keep a keyword's colon."""
    return keyword.strip().lower().removeprefix(":") if isinstance(keyword, str) else ""
