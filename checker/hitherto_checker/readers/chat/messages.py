"""One conversation's records, from the common form to the types of `guards.conversation`."""

from functools import cached_property
from typing import Any

from hitherto.guards.conversation import dialects
from hitherto.guards.conversation.contents import result_of, written_by_a_person
from hitherto.guards.conversation.events import OpenCall, UnmatchedAnswer
from hitherto.guards.conversation.messages import (
    Answer,
    Call,
    CallBlock,
    Response,
    parse_arguments,
    parts_of,
)
from hitherto_checker.readers import timestamps
from hitherto_checker.readers.chat import marks
from hitherto_checker.readers.chat.dialects import Translator
from hitherto_checker.readers.chat.dialects.common import NotUnderstood
from hitherto_checker.readers.chat.events import USERS_TOOL, Hindsight, Recorder
from hitherto_checker.readers.chat.keys import Fields, fields_of, listed, spelt, type_of
from hitherto_checker.readers.chat.layouts import REPLIES, Log, is_item, reply_in, response_time
from hitherto_checker.readers.chat.strays import Strays
from hitherto_checker.readers.embedded import value_in
from hitherto_checker.readers.source import Located, Source
from hitherto_spec import chat
from hitherto_spec.errors import GuardError, TraceError
from hitherto_spec.text import clip

_BODY_KEYS = {"content", "tool_calls", "function_call", "refusal", "thinking", "images"}
_SILENT_ROLES = ("system", "developer")
_UNKNOWN = "it might be a tool call, so it is not passed over; docs/traces.md lists what is read"
_STRAY = "to pass it over would leave it unchecked: put it among the messages, or remove the key"
_CHOOSE = (
    "--lifeline name makes each speaker a lifeline, and --lifeline role takes all that is in the "
    "user's role as the user's"
)
# The keys of OpenAI's plain messages.
_OF_A_RESPONSE = {"role", "content", "tool_calls"}
_OF_AN_ANSWER = {"role", "content", "tool_call_id", "name"}


class Reader:
    def __init__(
        self, source: Source, log: Log, run: str, lifeline: str | None, hindsight: Hindsight
    ) -> None:
        self.recorder = Recorder(run, hindsight)
        self.complaints: list[tuple[str, int]] = []
        self.unchecked: list[str] = []  # the keys beside the messages that may hold a reply
        self.show_failure: set[bool] = set()  # whether each answer's form could
        self.speakers: dict[str, None] = {}  # their lifelines, under --lifeline
        self.has_speakers = False  # whether any message names its own
        self._source, self._log, self._run = source, log, run
        self._asks_choice = lifeline is None
        self._key = None if lifeline in (None, "role") else spelt(lifeline)
        self._roles: dict[str, str] = {}  # by name
        self._users_name: str | None = None
        self._made: list[Call] = []
        self._waiting: list[Call] = []  # of the latest response
        self._users_calls: dict[str, list[OpenCall[str]]] = {}
        self._settled: list[Any] = []  # what holds no call, or only calls that were read
        self._searched: list[tuple[Any, int, int]] = []  # records, with their lines and numbers
        self._continued = False
        self._in_items = False  # whether a response's items are still coming

    @cached_property
    def _translator(self) -> Translator:
        return Translator(self._log.records, self._settled)

    def read(self) -> list[Located]:
        log, recorder = self._log, self.recorder
        try:
            recorder.context = log.beside.get("context")
        except GuardError as error:
            raise self._source.error(error.message, log.line, hint=error.hint) from None
        may_be_plain = self._key is None and not log.times and recorder.context is None
        for place, record in enumerate(log.records):
            recorder.line, recorder.number = log.lines[place], place + 1
            if not (may_be_plain and type(record) is dict and self._read_plain(record)):
                self._record(record, log.times.get(place))
        beside = {k: v for k, v in log.beside.items() if v and not isinstance(v, int | float)}
        for key in beside:
            if key in REPLIES and not self._read_reply(key):
                self.unchecked.append(key)
        if beside or self._searched:
            self._refuse_strays(beside)
        return recorder.events

    def _read_plain(self, message: Fields) -> bool:
        """A short cut for OpenAI's messages with nothing else in them, which most of a big log is.

        It gives what `_record` would, or does nothing and says so.
        """
        role, content, recorder = message.get("role"), message.get("content"), self.recorder
        recorder.timestamp = None
        if type(content) is str and len(message) == 2:
            if role == "assistant" and not self._in_items:
                if content:
                    recorder.plainly_says(chat.ASSISTANT, chat.USER, chat.REPLY_LABEL, content)
                return True
            if role == "user" and written_by_a_person(content) is content:
                self._in_items = False
                recorder.plainly_says(chat.USER, chat.ASSISTANT, chat.USER_LABEL, content)
                return True
            return role == "system"
        if role == "tool":
            id_ = message.get("tool_call_id")
            are_texts = type(content) is type(id_) is type(message.get("name", "")) is str
            if are_texts and id_ and _OF_AN_ANSWER.issuperset(message):
                self.show_failure.add(False)
                recorder.is_withheld = False
                self._answered(Answer(id_, content))
                return True
        elif role == "assistant" and _OF_A_RESPONSE.issuperset(message):
            given = message.get("tool_calls")
            is_text = content is None or type(content) is str
            if is_text and type(given) is list and given and all(map(_is_plain_call, given)):
                self._waiting = [self._called(one["id"], **one["function"]) for one in given]
                recorder.read(Response([content, *self._waiting] if content else self._waiting))
                return True
        return False

    def _record(self, record: Any, time: Any) -> None:
        recorder, fields = self.recorder, fields_of(record)
        self._searched.append((record, recorder.line, recorder.number))
        try:
            messages = self._translator.messages(record, fields)
        except NotUnderstood as error:
            raise self._error(str(error), _UNKNOWN) from None
        if (own := timestamps.time_in(fields, timestamps.OF_A_MESSAGE)) is not None:
            time = own
        for message in messages:
            own = timestamps.time_in(message, timestamps.OF_A_MESSAGE)
            recorder.timestamp = time if own is None else own
            self._message(message, message.get(self._key or "name") or fields.get(self._key or ""))

    def _message(self, fields: Fields, name: Any) -> None:
        if is_item(fields):
            self._take_turn("assistant", None if self._key in (None, "name") else name)
            self._item(fields)
            return
        if not isinstance(fields.get("role"), str):
            unknown = f", and its type `{clip(type_of(fields))}` is not read" * ("type" in fields)
            raise self._error(f"it has no `role`{unknown}")
        role = fields["role"].strip().lower()
        if role in ("user", "assistant") and _BODY_KEYS.isdisjoint(fields):
            raise self._error("it has no `content`", _UNKNOWN)
        if role == "user":
            self._user(fields, name)
        elif role == "assistant":
            self._take_turn(role, name)
            self._assistant(fields)
        elif role in ("tool", "function"):
            self._tool(fields)
        elif role not in _SILENT_ROLES:
            hint = "roles are user, assistant, tool, function, system and developer"
            raise self._error(f"its role `{clip(role)}` is unknown", hint)

    def _take_turn(self, role: str, name: Any) -> str:
        """The lifeline of who speaks."""
        name = str(name) if type(name) in (str, int) else ""
        lifeline = chat.USER if role == "user" else chat.ASSISTANT
        if self._key is not None:
            self.has_speakers |= bool(name)
            is_the_user = role == "user" and name.lower() == "user"
            if name and not is_the_user:
                if name in (chat.USER, chat.TOOL, USERS_TOOL):
                    raise self._error(f"its speaker is `{name}`, which is another lifeline's name")
                lifeline = name
            self.speakers[lifeline] = None
            if role == "assistant":
                self.recorder.hand_to(lifeline)
        elif name and self._asks_choice:
            if self._roles.setdefault(name, role) != role:
                both = "has both the user's role and the assistant's"
                raise self._error(f"`{clip(name)}` {both}", _CHOOSE)
            if role == "user":
                if self._users_name not in (None, name):
                    names = f"`{clip(self._users_name or '')}` and `{clip(name)}`"
                    raise self._error(f"{names} both have the user's role", _CHOOSE)
                self._users_name = name
        return lifeline

    def _user(self, fields: Fields, name: Any) -> None:
        """Anthropic's tools answer in the user's turn. That is not the user speaking."""
        blocks, others = self._content(fields), []
        for block in blocks:
            if _job(block) == "answer":
                self._answer_block(block)
            else:
                others.append(block)
        texts = [text for text in map(self._text_of, others) if text is not None]
        typed = [text for text in map(written_by_a_person, texts) if text is not None]
        if any(texts) or len(others) == len(blocks):
            self._in_items = False
        calls = self._listed_calls(fields) if fields.get("requestor") == "user" else []
        is_plain = len(others) == len(blocks) and len(typed) == len(texts) and not calls
        if not marks.is_from_a_framework(fields) and ((text := "\n".join(typed)) or is_plain):
            speaker = self._take_turn("user", name)
            if self.recorder.is_a_group:
                self.recorder.says(speaker, text)
            else:
                self.recorder.user(text)
        for call in map(self._call, calls):
            made = self.recorder.users_call(call.tool, call.args)
            self._users_calls.setdefault(str(call.id), []).append(made)

    def _assistant(self, fields: Fields) -> None:
        given = self._listed_calls(fields)
        calls = [self._call(call) for call in given]
        content: list[str | Call | CallBlock] = []
        # In the Responses API, a model's text is one more item of its response.
        continues = self._in_items and not calls
        for block in self._content(fields):
            job = _job(block)
            if job == "call":
                # LangChain keeps a call both as a block and under `tool_calls`.
                id_ = block.get("id")
                if id_ is not None and any(fields_of(call).get("id") == id_ for call in given):
                    self._settled.append(block.get("input"))
                    content.append(CallBlock(str(id_)))
                else:
                    content.append(self._call(block))
            elif job == "answer":  # of a tool that the provider ran, in mid-response
                self._respond(parts_of(content), continues)
                self._answer_block(block)
                content, continues = [], True
            elif (text := self._text_of(block)) is not None:
                content.append(text)
        self._respond(parts_of(content, calls), continues)

    def _respond(self, parts: list[Any], continues: bool) -> None:
        if calls := [part for part in parts if type(part) is Call]:
            self._waiting = self._waiting + calls if continues else calls
        self.recorder.read(Response(parts), continues=continues)

    def _item(self, item: Fields) -> None:
        type_ = type_of(item)
        call_id = dialects.call_id(type_, item)
        if type_ in dialects.CALL_ITEMS:
            call = self._call(dialects.as_call(type_, item) | {"id": call_id})
            self._respond([call], self._in_items)
            self._in_items = True
            held = map(item.get, dialects.CALL_ITEMS[type_].answer)
            if answers := [answer for answer in held if answer is not None]:
                self._answer(call_id, answers[0], item)
        elif type_ in dialects.ANSWER_ITEMS:
            self._answer(call_id, item.get(dialects.ANSWER_ITEMS[type_]), item)

    def _tool(self, fields: Fields) -> None:
        content, id_ = fields.get("content"), fields.get("tool_call_id")
        if fields.get("requestor") == "user":
            if not (calls := self._users_calls.get(str(id_))):
                raise self._unmatched(str(id_))
            self._settled.append(content)
            self.recorder.users_answer(calls.pop(0), content, marks.is_failure(fields))
        else:
            self._answer(id_, content, fields)

    def _listed_calls(self, fields: Fields) -> list[Any]:
        calls = fields.get("tool_calls") or []
        if not isinstance(calls, list):
            raise self._error("its `tool_calls` is not a list")
        return [*calls, fields["function_call"]] if fields.get("function_call") else calls

    def _call(self, given: Any) -> Call:
        outer = fields_of(given)
        inner = fields_of(outer.get("function") or outer.get("custom")) or outer
        tool = inner.get("name") or outer.get("function")  # AgentDojo's is the name
        if not isinstance(tool, str) or not tool:
            raise self._error("one of its tool calls has no name")
        if "arguments" in inner:
            return self._called(outer.get("id"), tool, inner["arguments"])
        keys = [key for key in ("args", "input", "parameters") if key in inner]
        return self._noted(outer.get("id"), tool, inner[keys[0]] if keys else None)

    def _called(self, id_: Any, name: str, arguments: Any) -> Call:
        try:
            args = parse_arguments(arguments) if isinstance(arguments, str) else arguments
        except (ValueError, RecursionError):
            complaint = f"the arguments of `{clip(name)}` are not JSON, so `args` is their text"
            self.complaints.append((f"{self._where()}: {complaint}", self.recorder.line))
            return self._noted(id_, name, arguments)
        # As text, they would pass `not (args.amount > 50)`. Whether the tool got them is unknown.
        if isinstance(args, str) and isinstance(value_in(args), dict):
            hint = "write them as the object that the tool got"
            raise self._error(f"the arguments of `{clip(name)}` are encoded as JSON twice", hint)
        return self._noted(id_, name, args)

    def _noted(self, id_: Any, tool: str, args: Any) -> Call:
        if tool == "multi_tool_use.parallel":  # which OpenAI's models make up
            hint = "list those that ran as calls of their own, or remove it if none did"
            raise self._error(f"`{tool}` wraps other calls, which may or may not have run", hint)
        self._made.append(call := Call(str(id_ or tool), tool, {} if args is None else args))
        return call

    def _answer_block(self, block: Fields) -> None:
        self._answer(block.get("tool_use_id"), block.get("content", ""), block)

    def _answer(self, id_: Any, content: Any, holder: Fields) -> None:
        self.show_failure.add(marks.can_show_failure(holder))
        self.recorder.is_withheld = marks.is_withheld(holder)
        structured = holder.get("structured_content")
        self._settled += content, structured, holder.get("artifact")
        result = result_of([*map(_as_text, content)] if isinstance(content, list) else content)
        if not result and isinstance(holder.get("error"), str):
            result = holder["error"]
        json = chat.FROM_RESULT if structured is None else structured
        call_id = str(id_) if id_ else self._id_of(holder.get("name") or holder.get("tool_name"))
        self._answered(Answer(call_id, result, marks.is_failure(holder), json=json))

    def _id_of(self, tool: Any) -> str:
        """For an answer with no id: the first call that waits, of that tool if it names one."""
        fitting = (call for call in self._waiting if not tool or call.tool == tool)
        return next((str(call.id) for call in fitting), str(tool or ""))

    def _answered(self, answer: Answer) -> None:
        self._in_items = False
        for place, call in enumerate(self._waiting):
            if call.id == answer.id:
                del self._waiting[place]
                break
        try:
            self.recorder.read(answer)
        except UnmatchedAnswer:
            raise self._unmatched(str(answer.id)) from None

    def _content(self, message: Fields) -> list[Any]:
        """Texts, and blocks as their fields."""
        content = message.get("content")
        if content is None:
            content = message.get("refusal") or ""
        return [part if isinstance(part, str) else fields_of(part) for part in listed(content)]

    def _text_of(self, block: str | Fields) -> str | None:
        if isinstance(block, str):
            return block
        if type_of(block) in dialects.TEXTLESS_PARTS:
            return None
        if isinstance(text := _as_text(block).get("text", block.get("refusal")), str):
            return text
        what = f"a `{clip(str(block['type']))}` part" if "type" in block else "no text"
        raise self._error(f"its content has {what}", _UNKNOWN)

    def _read_reply(self, key: str) -> bool:
        """Reads a reply that is kept beside the messages, if it is sure to follow them.

        A log may keep the reply in both places, and a call must not count twice.
        """
        log, recorder = self._log, self.recorder
        reply = reply_in(key, log.beside[key])
        if reply and log.records[-len(reply) :] == reply:
            return True
        last = fields_of(log.records[-1]) if log.records else {}
        if not reply or self._continued or str(last.get("role")).lower() in ("assistant", "model"):
            return False
        self._continued, earlier = True, self._made[:]
        events, searched, not_made = (
            len(recorder.events),
            len(self._searched),
            {**recorder.not_made},
        )
        try:
            for recorder.number, message in enumerate(reply, len(log.records) + 1):
                recorder.line = getattr(message, "line", log.line)
                self._record(message, response_time(log.beside, key))
            if not any(call in earlier for call in self._made[len(earlier) :]):
                return True
        except TraceError:
            pass
        del recorder.events[events:], self._searched[searched:]
        self._made, recorder.not_made = earlier, not_made
        return False

    def _refuse_strays(self, beside: Fields) -> None:
        strays = Strays(self._made, self._settled + [call.args for call in self._made])
        for record, line, number in self._searched:
            if (key := strays.key_of_one(record)) is not None:
                self.recorder.line, self.recorder.number = line, number
                where = f" under `{clip(key)}`" * bool(key)
                raise self._error(f"it has a tool call{where} that is not understood", _STRAY)
        if (key := strays.key_of_one({"": beside})) is not None:
            complaint = f"`{clip(key)}` holds a tool call that is not among the messages"
            where = f"run {clip(self._run)}: " * bool(self._log.records)
            raise self._source.error(where + complaint, self._log.line, hint=_STRAY)

    def _where(self) -> str:
        return f"message {self.recorder.number} of run {clip(self._run, 200)}"

    def _unmatched(self, id_: str) -> TraceError:
        return self._error(f"it answers `{clip(id_)}`, and no such call is waiting")

    def _error(self, complaint: str, hint: str = "") -> TraceError:
        return self._source.error(f"{self._where()}: {complaint}", self.recorder.line, hint=hint)


def _is_plain_call(given: Any) -> bool:
    if type(given) is not dict or type(function := given.get("function")) is not dict:
        return False
    return (
        len(given) == 2 + (given.get("type") == "function")
        and len(function) == 2
        and type(given.get("id")) is type(function.get("arguments")) is str
        and type(function.get("name")) is str
        and function["name"] != ""
    )


def _as_text(part: Any) -> Any:
    """AgentDojo keeps a text under `content`."""
    match part:
        case {"type": "text", "content": str(text)} if "text" not in part:
            return {"type": "text", "text": text}
    return part


def _job(part: str | Fields) -> str:
    return "other" if isinstance(part, str) else dialects.job_of_block(type_of(part))
