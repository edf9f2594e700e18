"""Calls that stand where no dialect looks for one.

Producers keep copies of a call: in the provider's raw response, beside its answer, in the next
request. So whatever looks like a call, at any depth, is compared with the calls that were read. One
that is none of them is a stray. Arguments and results are data, and are not searched.
"""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from hitherto.guards.conversation import dialects
from hitherto.guards.conversation.messages import Call, parse_arguments
from hitherto_checker.readers.chat.keys import Fields, fields_of, type_of

_CALLING = re.compile(
    r"(?:tool|function|mcp|func|fn)[-_]?(?:call|use|invocation|request)s?$|^(?:calls?|invocations?)$",
    re.IGNORECASE,
)
_NAMES = ("name", "tool_name", "tool", "function_name", "function")
_ARGUMENTS = ("arguments", "args", "input", "tool_input", "tool_args", "params", "action_input")
_APPROVALS = ("mcp_approval_request", "tool-approval-request")
_IDS = ("call_id", "tool_call_id", "tool_use_id", "id")
# What was offered, wished for or counted, and not what was done; and the integrations' own notes.
_NO_DEEDS = re.compile(
    r"tools|functions|tool_choice|usage|context|tasks?|reward_info|evaluation_criteria"
    r"|(?:expected|reference|ground_truth|golden|hitherto)(?:_\w+)?"
)


class Strays:
    def __init__(self, calls: Iterable[Call], settled: Iterable[Any]) -> None:
        """Nothing in the `settled` lists and objects is a stray."""
        self._settled = {id(one) for one in settled}
        self._by_id: dict[str | None, list[Call]] = {}
        self._tools: set[str | None] = {None}
        for call in calls:
            self._tools.add(call.tool)
            self._by_id.setdefault(call.id, []).append(call)
            self._by_id.setdefault(None, []).append(call)

    def key_of_one(self, holder: Any) -> str | None:
        """The key under which this object has a stray, if it has one. That is "" for itself."""
        pending: list[tuple[Any, str, bool]] = [(holder, "", False)]
        while pending:
            value, path, is_due = pending.pop()
            if isinstance(value, str):
                if is_due and value.lstrip().startswith(("{", "[{")):  # calls as JSON text
                    return path
            elif id(value) in self._settled:
                continue
            elif isinstance(value, list):
                self._settled.add(id(value))
                pending += ((item, path, is_due) for item in value)
            elif isinstance(value, dict):
                self._settled.add(id(value))
                fields = fields_of(value)
                # An example in a prompt, or a request whose call has a record of its own.
                if fields.get("is_demo") is True or type_of(fields) in _APPROVALS:
                    continue
                if (is_call := _is_call(fields, is_due)) and not self._was_read(fields):
                    return path
                pending += (
                    (item, f"{path}.{key}" if path else key, _CALLING.search(key) is not None)
                    for key, item in (fields | _inner(fields) if is_call else fields).items()
                    if isinstance(item, dict | list | str)
                    and not _NO_DEEDS.fullmatch(key)
                    and not (is_call and key in (*_ARGUMENTS, "function", "custom"))
                )
        return None

    def _was_read(self, fields: Fields) -> bool:
        id_ = next((str(fields[key]) for key in _IDS if fields.get(key)), None)
        inner = _inner(fields)
        given = (inner[key] for key in (*_ARGUMENTS, "parameters") if key in inner)
        tool, args = _tool(inner), next(given, None)
        if isinstance(args, dict) and id(args) in self._settled and tool in self._tools:
            return True
        if (type_ := type_of(fields)) in dialects.CALL_ITEMS and tool is None:
            id_ = str(dialects.call_id(type_, fields))
        if tool is None:
            return id_ is not None and id_ in self._by_id
        parsed = args
        if isinstance(args, str):
            with suppress(ValueError, RecursionError):
                parsed = parse_arguments(args)
        is_bare = id_ is not None and not parsed  # as in the first chunk of a stream
        return any(
            call.tool == tool and (is_bare or call.args in (parsed or {}, args))
            for call in self._by_id.get(id_, ())
        )


def _is_call(fields: Fields, is_due: bool) -> bool:
    """`is_due` says that it stands under a key such as `tool_calls`."""
    inner = _inner(fields)
    # A step of a pipeline has a `name` and an `input` too.
    telling = ("arguments", "args") if "name" in inner else _ARGUMENTS
    if _tool(inner) is not None and not inner.keys().isdisjoint(telling):
        return True
    if "action" in fields and "action_input" in fields:  # a step of ReAct
        return True
    if str(fields.get("recipient")).startswith("functions."):  # OpenAI's harmony format
        return True
    kind = fields.get("type") or fields.get("part_kind")
    if isinstance(kind, str) and (_CALLING.search(kind) or kind.endswith("_call")):
        return fields.keys() != {"type", "tool_invocation"}
    # A request's `function_call` may be the name of the function that it wants.
    has_text = any(isinstance(item, str | dict) for item in fields.values())
    return is_due and has_text and fields.keys() != {"name"}


def _inner(fields: Fields) -> Fields:
    return fields_of(fields.get("function") or fields.get("custom")) or fields


def _tool(fields: Fields) -> str | None:
    return next((name for key in _NAMES if isinstance(name := fields.get(key), str)), None)
