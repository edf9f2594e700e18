"""What the capability knows of one run: the response whose calls are being made, and their fates.

All that must outlast the run is written into its messages, as soon as those exist.
"""

import contextlib
import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence
from contextvars import ContextVar
from typing import Any

from pydantic_ai import RunContext, ToolApproved, ToolReturn
from pydantic_ai.messages import (
    ModelMessage,
    ModelRequest,
    ModelResponse,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models import StreamedResponse

from hitherto.guards.conversation.messages import Account, Answer, Prompt, Response
from hitherto.integrations._agents.exchange import Exchange
from hitherto.integrations._agents.executor import key_of
from hitherto.integrations._agents.gatekeeper import Gatekeeper, inside_a_call
from hitherto.integrations._agents.monitor_store import KEY, News, checksum, mark_of
from hitherto.integrations.pydantic_ai import authors, calls, messages, monitors
from hitherto.integrations.pydantic_ai.dates import Dates
from hitherto.integrations.pydantic_ai.messages import NOTES, Note
from hitherto.settlement.embedding import Utterance

_PLAIN, _NEVER_RAN = mark_of(Account()), mark_of(Account(stands=False))
_caller: ContextVar["AgentRun | None"] = ContextVar("hitherto_pydantic_ai_caller", default=None)


class Step:
    """The response whose calls are being made."""

    exchange: Exchange | None = None  # if the capability has guards

    def __init__(self, ctx: RunContext[Any], streamed: ModelResponse | None) -> None:
        history: Sequence[ModelMessage] = ctx.messages
        self.ends_stream = streamed is not None
        if streamed is not None:
            history = [*history, dataclasses.replace(streamed, run_id=ctx.run_id)]
        self.history, self.index = history, messages.last_response(history)
        self.name: tuple[object, ...] = (ctx.conversation_id, ctx.run_id, ctx.run_step)
        self.response = Response([])
        self.parts: list[ToolCallPart] = []
        if self.index >= 0 and isinstance(message := history[self.index], ModelResponse):
            self.response, self.parts = messages.response(message, None), message.tool_calls
            # A response has no id, and its index changes when the history is trimmed.
            when = message.timestamp
            earlier = (one for one in history[: self.index] if one.kind == "response")
            ties = sum(one.timestamp == when for one in earlier)
            self.name = ctx.conversation_id, message.run_id, when.timestamp(), ties

    def slot(self, call: ToolCallPart) -> int | None:
        named = [n for n, part in enumerate(self.parts) if part.tool_call_id == call.tool_call_id]
        return next((n for n in named if self.parts[n] is call), named[0] if named else None)

    def key(self, call: ToolCallPart) -> str:
        slot, asked = self.slot(call), self.response.calls
        twins = 0 if slot is None else asked[:slot].count(asked[slot])
        return key_of("pydantic-ai", self.name, messages.call_of(call), twins)

    @property
    def notes(self) -> dict[str, Note]:
        return messages.carried(self.history, self.index, NOTES) or {}

    def note(self, id_: str, note: Note) -> None:
        notes = {other: old for other, old in self.notes.items() if other != id_}
        if note and note != _PLAIN:
            notes[id_] = note
        if self.index >= 0:
            messages.mark(self.history[self.index - self.ends_stream], NOTES, notes)

    def never_ran(self, call: ToolCallPart) -> None:
        if self.exchange is not None and (slot := self.slot(call)) is not None:
            self.exchange.withhold(slot)
            self.note(call.tool_call_id, _NEVER_RAN)


class AgentRun:
    stream: StreamedResponse | None = None  # the latest, until the next request
    streamed: ModelResponse | None = None  # its response, once it has ended, if that has calls
    results: Mapping[str, Any] = {}  # what the application gave for deferred calls
    told_up_to: ModelMessage | None = None  # the latest response whose events have been told

    def __init__(self, gate: Gatekeeper) -> None:
        self._gate = gate
        self.dates = Dates(gate.store.hooks.clock if gate.store else None, gate.engine_clock)
        caller = _caller.get()
        self._inherited: list[tuple[UserPromptPart, Dates]] = caller._prompts() if caller else []
        self._step: Step | None = None
        self._step_of: object = None
        self.told: dict[str, str] = {}  # the id in the record of each lifeline's latest event
        self._is_inner = inside_a_call()
        self._filed: dict[int, object] = {}  # the parts since the last response that are not new
        self.reached: set[str] = set()  # the ids of that response's calls that had a verdict
        self._said: dict[str, Utterance] = {}
        self._offered = 0  # how many of those the engine has been told, calls aside
        self.latest: RunContext[Any] | None = None  # whose `messages` is the run's own list

    def reader(self, ctx: RunContext[Any]) -> monitors.Reader:
        assert self._gate.store is not None
        name, context = ctx.conversation_id or "", self._gate.context(ctx)
        date = functools.partial(self.dates.of, "guards")
        inherited = [
            (part.timestamp.timestamp(), prompt)
            for part, seen_by in self._inherited
            for prompt in messages.from_request([part], {}, self.dates.after(seen_by))
            if isinstance(prompt, Prompt) and prompt.text
        ]
        return monitors.Reader(self._gate.store, name, ctx.run_id, context, date, inherited)

    @contextlib.contextmanager
    def calling(self) -> Iterator[None]:
        """An agent that runs meanwhile hears what the user has told this one."""
        token = _caller.set(self)
        try:
            yield
        finally:
            _caller.reset(token)

    def _prompts(self) -> list[tuple[UserPromptPart, Dates]]:
        parts = authors.prompts_in(self.latest.messages if self.latest else ())
        return self._inherited + [(p, self.dates) for p in parts if authors.is_the_users(p)]

    def begin(self, ctx: RunContext[Any]) -> None:
        self.dates.load(ctx.messages)
        self._filed = _parts_of(ctx.messages[messages.last_response(ctx.messages) + 1 :])
        if self._gate.store is not None:
            self.reader(ctx).refuse_if_cut(ctx.messages)
            self.told = self.reader(ctx).told(ctx.messages)

    def tell(self, news: News) -> None:
        self.told = news.rename(self.told)
        news.tell()

    def watch(self, stream: StreamedResponse, has_ended: bool) -> None:
        self.stream = stream
        self.streamed = last if has_ended and (last := stream.get()).tool_calls else None

    def step(self, ctx: RunContext[Any]) -> Step:
        history, self.latest = ctx.messages, ctx
        streamed = self.streamed if history and isinstance(history[-1], ModelRequest) else None
        place = messages.last_response(history)
        response = streamed or (history[place] if place >= 0 else None)
        if self._step is None or self._step_of is not response:
            step = Step(ctx, streamed)
            if self._gate.store is not None:
                before = self.reader(ctx).read(step.history, max(step.index, 0)).memory
                step.exchange = Exchange(self._gate, before.conversation, step.response)
                for slot, answer in self._known_answers(ctx, step):
                    step.exchange.answered(slot, answer)
            self._step, self._step_of = step, response
        return self._step

    def _known_answers(self, ctx: RunContext[Any], step: Step) -> Iterator[tuple[int, Answer]]:
        """Those from before a pause, and those that the application has resumed with."""
        parts = [part for one in step.history[step.index + 1 :] for part in one.parts]
        read = messages.from_request(parts, step.notes, self.reader(ctx).date)
        found = {one.id: one for one in read if type(one) is Answer}
        for slot, call in enumerate(step.parts):
            id_ = call.tool_call_id
            if id_ in found:
                yield slot, found[id_]
            elif (note := self._note_on_result(id_, step.notes)) is not None:
                yield slot, messages.answer(calls.part_for(call, self.results[id_]), note)

    def _note_on_result(self, id_: str, notes: Mapping[str, Note]) -> Note | None:
        """If the application has resumed the run with this call's result."""
        result = self.results.get(id_, ToolApproved())
        if isinstance(result, ToolApproved) or (type(result) is str and result == "skip"):
            return None
        note = {**_PLAIN, **notes.get(id_, {}), **self.more(result)}
        note.pop("stands", None)
        exact = calls.exact_json(self._gate, result)
        return note | {"json": exact} if exact else note

    def more(self, answer: object) -> Note:
        """For a note: the text that a tool added to its result, if a guard may read that."""
        added = answer.content if isinstance(answer, ToolReturn) else None
        texts = authors.texts_of(added) if self._gate.reads("result") else []
        return {"more": "\n".join(texts)} if texts else {}

    def file(self, ctx: RunContext[Any]) -> None:
        """Marks the requests that have come since the last response."""
        history, self.latest = ctx.messages, ctx
        place = messages.last_response(history)
        requests = history[place + 1 :]
        for request in requests:
            answers = any(isinstance(part, ToolReturnPart) for part in request.parts)
            new = [p for p in authors.prompts_in([request]) if id(p) not in self._filed]
            if self.results and new and new[-1].content is ctx.prompt and not self._is_inner:
                new.pop()  # it came with the results of deferred calls
            if answers or self._is_inner:
                authors.disown(new)
        self.dates.mark(history)
        if self._gate.store is not None and place >= 0:
            self._file_notes(ctx, place)
        if (parts := _parts_of(requests)).keys() - self._filed.keys():
            self.reached, self.results = set(), {}
        self._filed = parts

    def _file_notes(self, ctx: RunContext[Any], place: int) -> None:
        """Onto the answers, since the application may have stored the response already."""
        response, requests = ctx.messages[place], ctx.messages[place + 1 :]
        assert isinstance(response, ModelResponse)
        notes = dict(messages.carried(ctx.messages, place, NOTES) or {})
        parts = _parts_of(requests).values()
        answers = {p.tool_call_id: p for p in parts if isinstance(p, ToolReturnPart)}
        for id_ in (call.tool_call_id for call in response.tool_calls):
            part = answers.get(id_)
            if part is None:
                if id_ not in self.reached and response.run_id == ctx.run_id:
                    notes[id_] = _NEVER_RAN
            elif id(part) not in self._filed:
                if (note := self._note_on_result(id_, notes)) is not None:
                    notes[id_] = note
                elif id_ not in self.reached and part.outcome in ("failed", "retried"):
                    notes[id_] = _NEVER_RAN
                if id_ in notes and (part.metadata is None or isinstance(part.metadata, dict)):
                    part.metadata = {**(part.metadata or {}), KEY: notes.pop(id_)}
        messages.mark(response, NOTES, notes)
        for request in requests:
            messages.mark(request, monitors.FOLLOWS, monitors.time_of(response))

    def hear(self, history: Sequence[ModelMessage]) -> None:
        """For the engine's guards, before a history processor removes anything."""
        new = []
        for utterance in _utterances(history, self.dates) if self._gate.engine_has_guards else ():
            if utterance.id in self._said:
                break
            new.append(utterance)
        self._said |= {utterance.id: utterance for utterance in reversed(new)}

    async def tell_engine(self, ctx: RunContext[Any], *, ends: bool = False) -> None:
        """As soon as the user has spoken, and of the last replies when the run `ends`."""
        said, executor = list(self._said.values()), self._gate.executor
        if executor is not None and any(ends or one.by_user for one in said[self._offered :]):
            driver, self._offered = executor.loop_driver(), len(said)
            await self._gate.tell(ctx, ctx.conversation_id, lambda: reversed(said), driver)

    def said(self, step: Step, call: ToolCallPart) -> list[Utterance]:
        """What was said before this call, latest first."""
        if (slot := step.slot(call)) is not None:
            last = step.history[step.index]
            end = next(n for n, part in enumerate(last.parts) if part is step.parts[slot])
            lead: Any = last.parts[:end]
            self.hear([*step.history[: step.index], dataclasses.replace(last, parts=lead)])
        return list(reversed(self._said.values()))


def _parts_of(requests: Sequence[ModelMessage]) -> dict[int, object]:
    return {id(part): part for request in requests for part in request.parts}


def _utterances(history: Sequence[ModelMessage], dates: Dates) -> Iterator[Utterance]:
    """Latest first. No part has an id, so each is known by its time, place and text."""
    for message in reversed(history):
        for place, part in reversed(list(enumerate(message.parts))):
            if isinstance(message, ModelResponse) and isinstance(part, TextPart) and part.content:
                name = f"{monitors.time_of(message)}/{place}/{checksum(part.content)}"
                yield Utterance(name, False, part.content, dates.of("engine", message.timestamp))
            elif isinstance(part, UserPromptPart) and authors.is_the_users(part):
                text = "\n".join(authors.texts_of(part.content))
                if text or not any(isinstance(one, ToolReturnPart) for one in message.parts):
                    name = f"{part.timestamp.timestamp()}/{checksum(text)}"
                    yield Utterance(name, True, text, dates.of("engine", part.timestamp))
