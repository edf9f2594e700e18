"""Chat transcripts as runs of User, Assistant and Tool (docs/traces.md).

It goes in three steps. `_conversations` finds the lists of messages in a file. `_Reader` maps each
logged message, in OpenAI's or Anthropic's dialect, onto the types of `guards.conversation`. Those
become events as a live agent's do, and `_Trace` writes them down. What is not understood is an
error, since it might be a call, and to leave that out would pass a run unchecked.

Only a later message shows that a call was not made. A conversation that has one is read again,
without it.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from hitherto.guards.conversation import dialects
from hitherto.guards.conversation.contents import result_of, written_by_a_person
from hitherto.guards.conversation.events import EventMapper, OpenCall, UnmatchedAnswer
from hitherto.guards.conversation.messages import (
    Answer,
    Call,
    CallBlock,
    Prompt,
    Response,
    parse_arguments,
    parts_of,
)
from hitherto.guards.errors import Denied
from hitherto_checker.readers import json_text, timestamps
from hitherto_checker.readers.chat import marks
from hitherto_checker.readers.source import Located, Source
from hitherto_spec import chat
from hitherto_spec.errors import GuardError, TraceError
from hitherto_spec.events import Denial, Event
from hitherto_spec.text import clip

_HOLDERS = ("messages", "traj")
_REPLIES = ("output", "choices", "response")  # where a log keeps what came after its messages
_COMPOUNDS = ("tool_calls", "tool_call_id", "function_call", "tool_use_id", "call_id")
_RESPELT = {key.replace("_", ""): key for key in _COMPOUNDS}
_BODY_KEYS = {"content", "tool_calls", "function_call", "refusal"}
_USUAL_KEYS = {
    *_BODY_KEYS,
    *_COMPOUNDS,
    "role",
    "type",
    "id",
    "name",
    "function",
    "arguments",
    "text",
}
_SILENT_ROLES = ("system", "developer")
_STYLES = "OpenAI's messages and Responses items, and Anthropic's messages, are read"


class ClaimedDenial(Denial, gc=False):
    """One that only its answer's text shows."""

    if_made: list[Located] = []  # noqa: RUF012  (the run's events, if every such call ran)
    place: int = 0  # of this call among them


class _NotMade(NamedTuple):
    reason: str
    is_marked: bool  # by the middleware, and not just in text
    place: int  # of its event


def read_chat(
    source: Source,
    prefix: str,
    loaded: list[Any] | None = None,
    paths: Collection[str] = (),
    lifeline: str | None = None,
) -> Iterator[Located]:
    """Runs are named by their place in the file, from 1, after `prefix`.

    `loaded` is the file's content, if that is already in memory. The guards read `paths`.
    """
    values = _top_values(source) if loaded is None else [(loaded, 1)]
    warned: set[str] = set()
    show_failure: set[bool] = set()
    for place, (holder, messages, line) in enumerate(_conversations(source, values), 1):
        reader = _Reader(source, f"{prefix}{place}", {})
        events = reader.whole(holder, messages, line)
        for complaint in reader.complaints:
            source.warn(*complaint)
        for key in reader.unchecked:
            if key not in warned:
                warned.add(key)
                source.warn(
                    f"`{clip(key)}` is not checked in run {prefix}{place}, nor in any later run "
                    "like it: add what it holds to the conversation's messages",
                    line,
                )
        show_failure |= reader.show_failure
        if not_made := reader.trace.not_made:
            marked = {number: one for number, one in not_made.items() if one.is_marked}
            again = _Reader(source, f"{prefix}{place}", marked)
            made = [e for e in again.whole(holder, messages, line) if not isinstance(e[0], Denial)]
            last = _Reader(source, f"{prefix}{place}", marked | again.trace.not_made, made)
            events = last.whole(holder, messages, line)
        yield from events
    if show_failure == {False} and "failed" in paths:
        source.warn("`failed` is false throughout, since no answer here has an error mark", 1)


def _top_values(source: Source) -> Iterator[tuple[Any, int]]:
    if json_text.is_document(source) or _spans_lines(source.first_line()):
        for value in json_text.document_values(source):
            yield value, getattr(value, "line", 1)
        return
    for number, text in enumerate(source.lines(), 1):
        for value in json_text.line_value(source, text, number):
            if isinstance(value, dict):
                value = json_text.Placed(value)
                value.line = number
            yield value, number


def _spans_lines(first_line: str) -> bool:
    return first_line.rstrip().endswith((",", ":"))


def _conversations(
    source: Source, values: Iterable[tuple[Any, int]]
) -> Iterator[tuple[Any, list[Any], int]]:
    """Each one's holder, messages and line."""
    loose: list[Any] = []  # messages that stand one a line
    for value, line in values:
        if ("role" in _fields(value) or _is_item(_fields(value))) and _held(value) is None:
            loose.append(value)
            continue
        many = isinstance(value, list) and all(_held(item) is not None for item in value[:1])
        for item in value if many else [value]:
            line = getattr(item, "line", line)
            if (messages := _held(item)) is None:
                hint = "give a list of messages, or objects with one under `messages` or `traj`"
                raise source.error("this is not a conversation", line, hint=hint)
            yield item, messages, line
    if loose:
        yield loose, loose, 1


def _held(value: Any) -> list[Any] | None:
    fields = _fields(value)
    lists = [one for one in (value, *map(fields.get, _HOLDERS)) if isinstance(one, list)]
    return lists[0] if lists else _exchange(fields)


def _exchange(fields: dict[str, Any]) -> list[Any] | None:
    """A Responses request's `input`, then the response's `output`."""
    sides = {"user": fields.get("input"), "assistant": fields.get("output")}
    if "role" in fields or _is_item(fields) or not any(isinstance(s, list) for s in sides.values()):
        return None
    items: list[Any] = []
    for role, side in sides.items():
        if side is not None:
            items += side if isinstance(side, list) else [{"role": role, "content": side}]
    return items


def _beside(holder: Any) -> list[tuple[str, Any]]:
    """The members of an object that are not empty, other than those that hold its conversation."""
    fields = _fields(holder)
    held = [key for key in _HOLDERS if isinstance(fields.get(key), list)][:1] or ["input", "output"]
    held.append("context")
    return [(key, value) for key, value in fields.items() if value and key not in held]


def _reply(key: str, value: Any) -> list[Any] | None:
    """The messages in a provider's response, or in a part of one, if that is plain."""
    fields = _fields(value)
    if key not in _REPLIES:
        return None
    if key == "choices":  # of several, nobody can tell which was taken
        only = value[0] if isinstance(value, list) and len(value) == 1 else None
        return _reply("output", _fields(only).get("message"))
    if "role" in fields or _is_item(fields):
        return [value]
    if inner := [name for name in ("output", "choices") if fields.get(name)]:
        return _reply(inner[0], fields[inner[0]]) if len(inner) == 1 else None
    return value if isinstance(value, list) else None


def _has_call(value: Any) -> bool:
    pending = [value]
    while pending:
        one = pending.pop()
        if isinstance(one, list):
            pending += one
        elif isinstance(one, dict):
            fields = _fields(one)
            listed = fields.get("tool_calls") or fields.get("function_call")
            named = _type(fields) == "function" and "arguments" in _fields(fields.get("function"))
            if listed or named or _job(one) == "call" or _type(fields) in dialects.CALL_ITEMS:
                return True
            pending += one.values()
    return False


def _is_item(fields: dict[str, Any]) -> bool:
    return "role" not in fields and dialects.is_item(_type(fields))


def _type(fields: dict[str, Any]) -> str:
    return str(fields.get("type") or "").lower()


def _fields(value: Any) -> dict[str, Any]:
    """An object's members, under keys in lower case, with `toolCalls` as `tool_calls`."""
    if not isinstance(value, dict):
        return {}
    if _USUAL_KEYS.issuperset(value):  # nearly always, and then nothing need be copied
        return value
    return {_RESPELT.get(key.lower(), key.lower()): item for key, item in value.items()}


class _Trace(EventMapper[str]):
    """A conversation's events as a trace has them. Messages are named m1, m2 and so on."""

    def __init__(self, run: str, left_out: Mapping[int, _NotMade], if_made: list[Located]) -> None:
        super().__init__(chat.ASSISTANT, chat.TOOL)
        self.events: list[Event] = []
        self.not_made: dict[int, _NotMade] = {}  # as their answers say. Calls count from 1
        self.timestamp: Any = None  # of the coming message
        self.is_withheld = False  # whether the coming answer is marked so
        self._run, self._left_out, self._if_made = run, left_out, if_made
        self._sent = self._count = self._calls = 0
        self._made: dict[str, tuple[int, int]] = {}  # each call's number and place, by message

    def _send_call(self, tool: str, values: dict[str, Any], happened: bool) -> str | Denied:
        self._calls += 1
        if (one := self._left_out.get(self._calls)) is None:
            sent = self._send(self.speaker, chat.TOOL, tool, values)
            self._made[sent] = self._calls, self._count - 1
            return sent
        told: dict[str, Any] = {"run": self._run, "reason": one.reason, "time": self.timestamp}
        told |= {} if one.is_marked else {"if_made": self._if_made, "place": one.place}
        kind = Denial if one.is_marked else ClaimedDenial
        self.events.append(kind(self.speaker, tool, values, **told))
        return Denied(one.reason)

    def answer(
        self,
        call: OpenCall[str],
        result: Any,
        *,
        failed: bool = False,
        result_json: Any = chat.FROM_RESULT,
    ) -> None:
        if (said := marks.said_of_a_denial(result)) or self.is_withheld:
            number, place = self._made[call.sent]
            self.not_made[number] = _NotMade(said or str(result), self.is_withheld, place)
        super().answer(call, result, failed=failed, result_json=result_json)

    def _send(
        self,
        lifeline: str,
        to: str,
        label: str,
        values: dict[str, Any],
        received: str | None = None,
    ) -> str:
        self._sent += 1
        self._count += 1
        sent = f"m{self._sent}"
        self.events.append(
            Event(lifeline, label, values, sent, received, to, run=self._run, time=self.timestamp)
        )
        return sent

    def _receive(self, lifeline: str, received: str, values: dict[str, Any] | None) -> None:
        self._count += 1
        self.events.append(
            Event(lifeline, set=values or {}, recv=received, run=self._run, time=self.timestamp)
        )


class _Reader:
    """One conversation's logged messages."""

    def __init__(
        self,
        source: Source,
        run: str,
        left_out: Mapping[int, _NotMade],
        if_made: list[Located] | None = None,
    ) -> None:
        self.trace = _Trace(run, left_out, if_made or [])
        self.complaints: list[tuple[str, int]] = []
        self.unchecked: list[str] = []  # the keys beside the messages that may hold a call
        self.show_failure: set[bool] = set()  # whether each answer's form could
        self._source = source
        self._run = run
        self._line = self._number = 0
        self._made: list[Call] = []
        self._continued = False
        self._response_time: Any = None
        self._in_items = False  # whether a response's items are still coming

    def whole(self, holder: Any, messages: list[Any], start: int) -> list[Located]:
        try:
            self.trace.context = _fields(holder).get("context")
        except GuardError as error:
            raise self._source.error(error.message, start, hint=error.hint) from None
        found: list[Located] = []
        line = start
        for number, message in enumerate(messages, 1):
            line = getattr(message, "line", line)
            found += ((event, line, number) for event in self.events(message, line, number))
        for key, value in _beside(holder):
            before = dict(self.trace.not_made)
            # A provider dates its whole response, and not the messages in it.
            response = _fields(value if key == "response" else holder)
            self._response_time = timestamps.time_in(response, ("created_at", "created"))
            if (events := self.sequel(messages, _reply(key, value), start)) is not None:
                found += events
                continue
            self.trace.not_made = before
            if key in _REPLIES or _has_call(value):
                self.unchecked.append(key)
        return found

    def sequel(
        self, messages: list[Any], reply: list[Any] | None, line: int
    ) -> list[Located] | None:
        """The events of a reply that is kept beside the messages. None if it may not follow them.

        A log may keep the reply in both places, and a call must not count twice.
        """
        if reply and messages[-len(reply) :] == reply:
            return []
        last = _fields(messages[-1]) if messages else {}
        if not reply or self._continued or str(last.get("role")).lower() == "assistant":
            return None
        self._continued, earlier = True, self._made[:]
        events: list[Located] = []
        try:
            for number, message in enumerate(reply, len(messages) + 1):
                line = getattr(message, "line", line)
                events += ((event, line, number) for event in self.events(message, line, number))
        except TraceError:
            return None
        return None if any(call in earlier for call in self._made[len(earlier) :]) else events

    def events(self, message: Any, line: int, number: int) -> list[Event]:
        self._line, self._number = line, number
        events: list[Event] = []
        self.trace.events = events
        fields = _fields(message)
        time = timestamps.time_in(fields, timestamps.OF_A_MESSAGE)
        self.trace.timestamp = self._response_time if time is None else time
        if _is_item(fields):
            self._item(fields)
            return events
        if not isinstance(fields.get("role"), str):
            unknown = f", and its type `{clip(_type(fields))}` is not read" * ("type" in fields)
            raise self._error(f"it has no `role`{unknown}")
        role = fields["role"].strip().lower()
        if role in ("user", "assistant") and _BODY_KEYS.isdisjoint(fields):
            raise self._error("it has no `content`", _STYLES)
        if role == "user":
            self._user(_content(fields), marks.is_from_a_framework(fields))
        elif role == "assistant":
            self._assistant(fields)
        elif role in ("tool", "function"):
            call_id = fields.get("tool_call_id") or fields.get("name")
            self._answer(call_id, fields.get("content"), fields)
        elif role not in _SILENT_ROLES:
            hint = "roles are user, assistant, tool, function, system and developer"
            raise self._error(f"its role `{clip(role)}` is unknown", hint)
        return events

    def _user(self, blocks: list[Any], is_injected: bool) -> None:
        """Anthropic's tools answer in the user's turn. That is not the user speaking."""
        others = []
        for block in blocks:
            if _job(block) == "answer":
                self._answer_block(_fields(block))
            else:
                others.append(block)
        texts = [text for text in map(self._text_of, others) if text is not None]
        typed = [text for text in map(written_by_a_person, texts) if text is not None]
        if any(texts) or len(others) == len(blocks):
            self._in_items = False
        is_plain = len(others) == len(blocks) and len(typed) == len(texts)
        if not is_injected and ((text := "\n".join(typed)) or is_plain):
            self.trace.read(Prompt(text))

    def _assistant(self, fields: dict[str, Any]) -> None:
        given = self._listed_calls(fields)
        listed = [self._call(call) for call in given]
        content: list[str | Call | CallBlock] = []
        # In the Responses API, a model's text is one more item of its response.
        continues = self._in_items and not listed
        for block in _content(fields):
            job = _job(block)
            if job == "call":
                # LangChain keeps a call both as a block and under `tool_calls`.
                id_ = _fields(block).get("id")
                also = id_ is not None and any(_fields(call).get("id") == id_ for call in given)
                content.append(CallBlock(str(id_)) if also else self._call(block))
            elif job == "answer":  # of a tool that the provider ran, in mid-response
                self.trace.read(Response(parts_of(content)), continues=continues)
                self._answer_block(_fields(block))
                content, continues = [], True
            elif (text := self._text_of(block)) is not None:
                content.append(text)
        self.trace.read(Response(parts_of(content, listed)), continues=continues)

    def _item(self, item: dict[str, Any]) -> None:
        type_ = _type(item)
        call_id = dialects.call_id(type_, item)
        if type_ in dialects.CALL_ITEMS:
            call = self._call(dialects.as_call(type_, item) | {"id": call_id})
            self.trace.read(Response([call]), continues=self._in_items)
            self._in_items = True
            held = map(item.get, dialects.CALL_ITEMS[type_].answer)
            if answers := [answer for answer in held if answer is not None]:
                self._answer(call_id, answers[0], item)
        elif type_ in dialects.ANSWER_ITEMS:
            self._answer(call_id, item.get(dialects.ANSWER_ITEMS[type_]), item)

    def _listed_calls(self, fields: dict[str, Any]) -> list[Any]:
        calls = fields.get("tool_calls") or []
        if not isinstance(calls, list):
            raise self._error("its `tool_calls` is not a list")
        return [*calls, fields["function_call"]] if fields.get("function_call") else calls

    def _call(self, given: Any) -> Call:
        outer = _fields(given)
        inner = _fields(outer.get("function") or outer.get("custom") or given)
        tool = inner.get("name")
        if not isinstance(tool, str) or not tool:
            raise self._error("one of its tool calls has no name")
        args = next((inner[key] for key in ("arguments", "args", "input") if key in inner), None)
        if isinstance(args, str) and "arguments" in inner:
            args = self._arguments(args, tool)
        call = Call(str(outer.get("id") or tool), tool, {} if args is None else args)
        self._made.append(call)
        return call

    def _arguments(self, text: str, tool: str) -> Any:
        try:
            return parse_arguments(text)
        except (ValueError, RecursionError):
            complaint = f"the arguments of `{clip(tool)}` are not JSON, so `args` is their text"
            self.complaints.append((f"{self._where()}: {complaint}", self._line))
            return text

    def _answer_block(self, block: dict[str, Any]) -> None:
        self._answer(block.get("tool_use_id"), block.get("content", ""), block)

    def _answer(self, id_: Any, content: Any, holder: dict[str, Any]) -> None:
        call_id, self._in_items = str(id_ or ""), False
        self.show_failure.add(marks.can_show_failure(holder))
        self.trace.is_withheld = marks.is_withheld(holder)
        structured = holder.get("structuredcontent", holder.get("structured_content"))
        json = chat.FROM_RESULT if structured is None else structured
        answer = Answer(call_id, result_of(content), marks.is_failure(holder), json=json)
        try:
            self.trace.read(answer)
        except UnmatchedAnswer:
            complaint = f"it answers `{clip(call_id)}`, and no such call is waiting"
            raise self._error(complaint) from None

    def _text_of(self, block: Any) -> str | None:
        if isinstance(block, str):
            return block
        fields = _fields(block)
        if isinstance(text := fields.get("text", fields.get("refusal")), str):
            return text
        if _type(fields) not in dialects.TEXTLESS_PARTS:
            what = f"a `{clip(str(fields['type']))}` part" if "type" in fields else "no text"
            raise self._error(f"its content has {what}", _STYLES)
        return None

    def _where(self) -> str:
        return f"message {self._number} of run {self._run}"

    def _error(self, complaint: str, hint: str = "") -> TraceError:
        return self._source.error(f"{self._where()}: {complaint}", self._line, hint=hint)


def _content(message: dict[str, Any]) -> list[Any]:
    content = message.get("content")
    if content is None:
        content = message.get("refusal") or ""
    return content if isinstance(content, list) else [content]


def _job(part: Any) -> str:
    return "other" if type(part) is str else dialects.job_of_block(_type(_fields(part)))
