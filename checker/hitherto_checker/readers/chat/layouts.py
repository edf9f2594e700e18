"""Where a file keeps its conversations, and what it calls them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from hitherto.guards.conversation import dialects
from hitherto_checker.readers import timestamps
from hitherto_checker.readers.chat.dialects import claude_code, codex
from hitherto_checker.readers.chat.documents import Node
from hitherto_checker.readers.chat.keys import Fields, fields_of, type_of
from hitherto_checker.readers.source import Source
from hitherto_spec.text import clip

REPLIES = ("output", "choices", "candidates", "response")  # what came after a log's messages

_HOLDERS = ("messages", "traj")
_OTHER_HOLDERS = ("history", "chat_history", "contents", "events", "items", "trajectory")
_WRAPPERS = ("request", "values")  # objects that have the holder
_COLLECTIONS = ("simulations", "conversations", "sessions")
_OF_A_RECORD = ("role", "type", "kind", "parts", "author", "action", "observation", "record_type")
_CONVERSATION_IDS = ("conversation_id", "session_id", "thread_id")
_IDS = (*_CONVERSATION_IDS, "id", "instance_id")
_COMPOUND_IDS = (("task_id", "trial"), ("suite_name", "user_task_id", "injection_task_id"))


@dataclass(slots=True)
class Log:
    """One conversation, as its producer wrote it."""

    records: list[Any]
    lines: list[int]  # one for each record
    line: int
    name: str = ""
    beside: Fields = field(default_factory=dict)  # the other members of the object that holds it
    is_exchange: bool = False  # whether its records are a Responses `input` and `output`
    times: dict[int, Any] = field(default_factory=dict)  # by place, for records that have none
    conversation: str = ""  # its id, if that is sure to be a conversation's


def logs_in(source: Source, values: Iterable[Node | Iterator[Node]]) -> Iterator[Log]:
    loose: list[Node] = []  # records that stand one a line
    for value in values:
        if not isinstance(value, Node):
            yield from _listed(source, value)
        elif isinstance(value.value, list):
            yield from _listed(source, value.items())
        elif _is_record(fields_of(value.value)):
            loose.append(value)
        else:
            yield from _held(source, value)
    yield from _sessions(source, loose)


def _listed(source: Source, nodes: Iterator[Node]) -> Iterator[Log]:
    """A list of records, or of conversations."""
    if (first := next(nodes, None)) is None:
        return
    fields, nodes = fields_of(first.value), chain([first], nodes)
    if isinstance(first.value, list) or (not _is_record(fields) and _holds(fields)):
        for node in nodes:
            yield from _held(source, node)
    else:
        yield from _sessions(source, list(nodes))


def _sessions(source: Source, nodes: list[Node]) -> Iterator[Log]:
    """Logs may have been joined, and one session must not lend another its past."""
    records = [node.value for node in nodes]
    names = claude_code.sessions(records) or codex.sessions(records) or _of_rows(source, nodes)
    logs: dict[str, Log] = {}
    for node, name in zip(nodes, names, strict=True):
        if name not in logs:
            logs[name] = Log([], [], node.line, name, conversation=name)
        logs[name].records.append(node.value)
        logs[name].lines.append(node.line)
    yield from logs.values()


def _of_rows(source: Source, nodes: list[Node]) -> list[str]:
    """Each message's conversation, where they name it as the rows of a table do."""
    rows = [fields_of(node.value) for node in nodes]
    by_key = {key: [_id(row.get(key)) for row in rows] for key in _CONVERSATION_IDS}
    key = next((key for key, names in by_key.items() if any(names)), None)
    if key is None:
        return [""] * len(rows)
    names = by_key[key]
    if len(distinct := set(filter(None, names))) == 1:
        return [*distinct] * len(rows)
    if not all(names):
        complaint = f"this message has no `{key}`, and the others are of several conversations"
        raise source.error(complaint, nodes[names.index("")].line, hint="give it one")
    return names


def _held(source: Source, node: Node) -> Iterator[Log]:
    if isinstance(node.value, list):
        yield Log(node.value, node.lines(), node.line, _name_within(node.value))
        return
    fields = fields_of(node.value)
    if keys := _holding_keys(fields):
        if fields.keys().isdisjoint((*_IDS, *REPLIES, "context")) and _is_a_table(fields[keys[0]]):
            yield from _sessions(source, list(node.member(keys[0]).items()))
            yield Log([], [], node.line, beside={k: v for k, v in fields.items() if k != keys[0]})
        else:
            yield _log(node, fields, keys)
    elif wrapper := _wrapper(fields):
        inner = fields_of(fields[wrapper])
        log = _log(node.member(wrapper), inner, _holding_keys(_with_response(inner, fields)))
        outer = {key: value for key, value in fields.items() if key != wrapper}
        own = {f"{wrapper}.{k}" if k in outer else k: value for k, value in log.beside.items()}
        log.beside = own | outer
        log.name = _name(fields) or log.name
        log.conversation = _conversation(fields) or log.conversation
        yield log
    elif key := _list_under(fields, _COLLECTIONS):
        for item in node.member(key).items():
            yield from _held(source, item)
        # It makes no run, but may hold a call.
        yield Log([], [], node.line, beside={k: v for k, v in fields.items() if k != key})
    else:
        seen = f"; its keys are {clip(', '.join(map(str, node.value)), 200)}" if fields else ""
        hint = "give a list of messages, or objects with one under `messages`"
        raise source.error(f"this is not a conversation{seen}", node.line, hint=hint)


def _log(node: Node, fields: Fields, keys: list[str]) -> Log:
    beside = {key: value for key, value in fields.items() if key not in keys}
    log = Log([], [], node.line, _name(fields), beside, keys[0] in ("input", "output"))
    for key in keys:
        side = node.member(key)
        if isinstance(side.value, list):
            log.records += side.value
            log.lines += side.lines()
        else:
            role = "user" if key == "input" else "assistant"
            log.records.append({"role": role, "content": side.value})
            log.lines.append(node.line)
    log.name = log.name or _name_within(log.records)
    log.conversation = _conversation(fields)
    return log


def _holding_keys(fields: Fields) -> list[str]:
    if key := _list_under(fields, _HOLDERS):
        return [key]
    sides = [key for key in ("input", "output") if fields.get(key) is not None]
    is_answered = "input" in sides and "output" in fields_of(fields.get("response"))
    if is_answered or _list_under(fields, sides):
        return sides
    return [key] if (key := _list_under(fields, _OTHER_HOLDERS)) else []


def _list_under(fields: Fields, keys: Iterable[str]) -> str | None:
    return next((key for key in keys if isinstance(fields.get(key), list)), None)


def _wrapper(fields: Fields) -> str | None:
    inner = ((key, fields_of(fields[key])) for key in _WRAPPERS if key in fields)
    return next((key for key, one in inner if _holding_keys(_with_response(one, fields))), None)


def _with_response(request: Fields, outer: Fields) -> Fields:
    return request | {"response": outer.get("response")}


def _holds(fields: Fields) -> bool:
    return bool(_holding_keys(fields) or _wrapper(fields) or _list_under(fields, _COLLECTIONS))


def _is_record(fields: Fields) -> bool:
    if _list_under(fields, _HOLDERS):
        return False
    if "role" in fields or is_item(fields):
        return True
    return not fields.keys().isdisjoint(_OF_A_RECORD) and not _holds(fields)


def is_item(fields: Fields) -> bool:
    return "role" not in fields and dialects.is_item(type_of(fields))


def _name(fields: Fields) -> str:
    for key in _IDS:
        if name := _id(fields.get(key)):
            return name
    for keys in _COMPOUND_IDS:
        if keys[0] in fields and keys[1] in fields:
            return "/".join(filter(None, (_id(fields.get(key)) for key in keys)))
    return ""


def _conversation(fields: Fields) -> str:
    return next(filter(None, (_id(fields.get(key)) for key in _CONVERSATION_IDS)), "")


def _is_a_table(records: Any) -> bool:
    """Whether these are the messages of several conversations, each with its own id."""
    if not isinstance(records, list) or not records:
        return False
    first = _conversation(fields_of(records[0]))
    return bool(first) and any(_conversation(fields_of(one)) not in (first, "") for one in records)


def _name_within(records: list[Any]) -> str:
    return _id(fields_of(records[0]).get("conversation_id")) if records else ""


def _id(value: Any) -> str:
    return str(value) if type(value) in (str, int) else ""


def reply_in(key: str, value: Any) -> list[Any] | None:
    """The messages in a provider's response, or in a part of one, if that is plain."""
    fields = fields_of(value)
    if key in ("choices", "candidates"):  # of several, nobody can tell which was taken
        only = fields_of(value[0] if isinstance(value, list) and len(value) == 1 else None)
        return reply_in("output", only.get("message" if key == "choices" else "content"))
    if key not in REPLIES:
        return None
    if "role" in fields or is_item(fields):
        return [value]
    if inner := [name for name in (*REPLIES[:-1], "message") if fields.get(name)]:
        name = "output" if inner[0] == "message" else inner[0]
        return reply_in(name, fields[inner[0]]) if len(inner) == 1 else None
    return value if isinstance(value, list) else None


def response_time(beside: Fields, key: str) -> Any:
    """A provider dates its whole response, and not the messages in it."""
    response = fields_of(beside.get("response")) if key == "response" else beside
    return timestamps.time_in(response, ("created_at", "created"))
