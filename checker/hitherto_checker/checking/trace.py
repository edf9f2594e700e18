"""All events of the input, numbered in reading order and held as columns.

A million events must fit in memory, so there is no object for an event, and only the values that
the guards need are kept, packed as bytes. A transcript's are mostly text, which would be no
smaller, and are packed only with a time.
"""

import pickle
from array import array
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, TypeAlias

from hitherto.guards.admission import refuse_kept_names
from hitherto.guards.plan import Plan
from hitherto.values.encoding import json_form
from hitherto_checker.checking.vocabulary import Vocabulary, Words
from hitherto_checker.readers.source import Located
from hitherto_spec.errors import BadValue, GuardError, TraceError
from hitherto_spec.events import Event
from hitherto_spec.guards.declarations import check_lifeline
from hitherto_spec.text import clip, did_you_mean
from hitherto_spec.values import KINDS, copy_value

Senders: TypeAlias = int | tuple[int, ...] | None  # the events whose messages one event receives
Held: TypeAlias = tuple[dict[str, Any] | None, Any]  # what an event sets, and its time
Progress: TypeAlias = Callable[[str, int, int | None], object]

NONE = -1
PROGRESS_STEP = 1 << 14  # events between two reports

_FORMS = 'in seconds, or as ISO 8601 text such as "2026-01-31T09:30:00Z"'
_TIME = f"give `time` {_FORMS}; in a ShiViz log, a group of that name"
_TIME_OF_A_MESSAGE = f"give each message a `timestamp`, {_FORMS}"
_TIME_OF_A_SPAN = "export each span with its start time"


@dataclass(slots=True, eq=False)
class Lane:
    """One lifeline in one run."""

    run: str
    lifeline: str
    words: Words
    number: int  # its place in `Trace.distinct_lanes`
    last: int = NONE
    length: int = 0


def senders_of(senders: Senders) -> Sequence[int]:
    return () if senders is None else (senders,) if isinstance(senders, int) else senders


class Trace:
    def __init__(self, plan: Plan) -> None:
        self.distinct_lanes: list[Lane] = []
        self.lanes: list[Lane] = []
        self.indexes = array("I")
        self.previous = array("i")
        self.labels: list[str] = []
        self.senders: list[Senders] = []
        self.held: list[dict[str, Any] | bytes | None] = []  # the values alone, or a packed Held
        self.lines = array("I")
        self.chat_messages = array("I")
        self.span_ids: dict[int, str] = {}
        self.decided = array("I")  # the events that are decisions; for each, its guard and result:
        self.decisions: list[tuple[str, bool | None]] = []
        self.runs = 0
        self.in_causal_order = True
        self.vocabulary = Vocabulary(plan)
        self._plan = plan
        self._keeps = bool(plan.source.kept)
        self._settable: set[str] = set()  # names that are known to be no kept ones
        self._files: list[str] = []
        self._file_starts: list[int] = []
        self._open_runs: dict[str, tuple[dict[str, Lane], dict[str, int]]] = {}
        self._early: list[tuple[int, str | list[str]]] = []  # receives read before their sends
        self._marks: dict[tuple[str, bool | None], tuple[str, bool | None]] = {}

    def __len__(self) -> int:
        return len(self.lanes)

    def file(self, event: int) -> str:
        return self._files[bisect_right(self._file_starts, event) - 1]

    def continuations(self) -> Iterator[int]:
        """The events whose lifeline's previous event is in another file."""
        for start, end in pairwise([*self._file_starts[1:], len(self)]):
            for event in range(start, end):
                if NONE < self.previous[event] < start and self.file(
                    self.previous[event]
                ) != self.file(event):
                    yield event

    def name(self, event: int) -> str:
        return f"{clip(self.lanes[event].lifeline)} #{self.indexes[event]}"

    def place(self, event: int) -> str:
        return f"{self.file(event)}:{self.lines[event]}"

    def error(self, event: int, message: str, hint: str = "") -> TraceError:
        if self.chat_messages[event]:
            message = (
                f"message {self.chat_messages[event]} of run {self.lanes[event].run}: {message}"
            )
        elif event in self.span_ids:
            message = f"span {clip(self.span_ids[event])}: {message}"
        return TraceError(message, hint=hint, file=self.file(event), line=self.lines[event])

    def unpack(self, event: int) -> Held:
        held = self.held[event]
        # These are bytes that `add` pickled, never bytes from outside.
        return pickle.loads(held) if isinstance(held, bytes) else (held, None)

    def unpack_timed(self, event: int) -> Held:
        """`unpack`, for an event that needs a time."""
        values, time = self.unpack(event)
        if time is None:
            what, hint = "message", _TIME_OF_A_MESSAGE
            if not self.chat_messages[event]:
                what, hint = (
                    ("span", _TIME_OF_A_SPAN) if event in self.span_ids else ("event", _TIME)
                )
            raise self.error(event, f"the guards use the time, and this {what} has none", hint)
        if type(time) not in KINDS:  # in memory, such as a datetime
            with suppress(BadValue):
                time = copy_value(time, json_form)
        return values, time

    def add(self, file: str, events: Iterable[Located], progress: Progress) -> None:
        self._files.append(file)
        self._file_starts.append(len(self))
        given_run: object = self
        # This loop is a large part of a check's time, so it looks each column up once.
        all_lanes, previous, indexes, lines = self.lanes, self.previous, self.indexes, self.lines
        labels, senders, chat_messages = self.labels, self.senders, self.chat_messages
        held, keep = self.held, self.vocabulary.keep
        for number, (event, line, within) in enumerate(events, len(self)):
            if event.run != given_run:
                given_run = event.run
                run = "" if given_run is None else str(given_run)
                lanes, sent = self._open_runs.setdefault(run, ({}, {}))
            lane = lanes.get(event.lifeline)
            if lane is None:
                lane = lanes[event.lifeline] = self._new_lane(run, event.lifeline, file, line)
            all_lanes.append(lane)
            previous.append(lane.last)
            lane.last = number
            lane.length = length = lane.length + 1
            indexes.append(length)
            lines.append(line)
            if type(within) is str:
                self.span_ids[number], within = within, 0
            chat_messages.append(within)  # type: ignore[arg-type]
            label = event.event
            labels.append(lane.words.labels.setdefault(label, label) if label else "")
            if (received := event.recv) is None:
                senders.append(None)
            elif type(received) is str and received in sent:
                senders.append(sent[received])
            else:
                senders.append(self._receive(event, sent, number))
            if event.send is not None and sent.setdefault(str(event.send), number) != number:
                first = self.place(sent[str(event.send)])
                message = f"message `{clip(str(event.send))}` is sent twice, first at {first}"
                raise self.error(number, message, "ids are unique within a `run`")
            if values := event.set:
                if self._keeps and not self._settable.issuperset(values):
                    self._refuse_kept_names(values, number)
                values = keep(lane.words, values, number)
            if event.time is None and (within or not values):
                held.append(values or None)
            else:
                held.append(self._packed(values, event, number))
            if event.decide is not None or event.result is not None:
                self._note_decision(event, number)
            if not number % PROGRESS_STEP:
                progress("reading", number, None)

    def close(self) -> None:
        """Match the receives that came before their sends, and drop the message ids."""
        self._early.reverse()
        while self._early:
            event, messages = self._early.pop()
            sent = self._open_runs[self.lanes[event].run][1]
            try:
                if isinstance(messages, str):
                    self.senders[event] = sent[messages]
                else:
                    self.senders[event] = tuple(sent[message] for message in messages)
            except KeyError as error:
                raise self._never_sent(event, error.args[0]) from None
        self.runs = len(self._open_runs)
        self._open_runs.clear()

    def _never_sent(self, event: int, message: str) -> TraceError:
        hint = "give every lifeline's file"
        sent = self._open_runs[self.lanes[event].run][1]
        if alike := [other for other in sent if other.casefold() == message.casefold()]:
            hint = did_you_mean(message, alike)
        for run, (_, elsewhere) in self._open_runs.items():
            if message in elsewhere:
                hint = f"run `{clip(run)}` sends it, but messages do not cross runs"
        return self.error(event, f"message `{clip(message)}` is received, but never sent", hint)

    def _new_lane(self, run: str, lifeline: str, file: str, line: int) -> Lane:
        try:
            check_lifeline(self._plan.lifelines, lifeline)
        except GuardError as error:
            raise TraceError._from(error, file, line) from None
        words = self.vocabulary.of(lifeline)
        lane = Lane(run, words.lifeline, words, len(self.distinct_lanes))
        self.distinct_lanes.append(lane)
        return lane

    def _receive(self, event: Event, sent: dict[str, int], number: int) -> Senders:
        if isinstance(event.recv, list):
            messages = event.received()
            if all(message in sent for message in messages):
                return tuple(sent[message] for message in messages) or None
            self._early.append((number, messages))
        elif (sender := sent.get(str(event.recv))) is not None:
            return sender
        else:
            self._early.append((number, str(event.recv)))
        self.in_causal_order = False
        return None

    def _refuse_kept_names(self, values: dict[str, Any], number: int) -> None:
        try:
            refuse_kept_names(self._plan, values)
        except GuardError as error:
            raise self.error(number, error.message, error.hint) from None
        self._settable.update(values)

    def _packed(self, values: dict[str, Any] | None, event: Event, number: int) -> bytes:
        try:
            return pickle.dumps((values, event.time))
        except (RecursionError, pickle.PicklingError, TypeError, AttributeError):
            # Too deep to pack, or an object in memory. Its JSON form packs, or it has none.
            try:
                values = {name: copy_value(v, json_form) for name, v in (values or {}).items()}
                return pickle.dumps((values, copy_value(event.time, json_form)))
            except BadValue as error:
                raise self.error(number, error.message, error.hint) from None

    def _note_decision(self, event: Event, number: int) -> None:
        if event.decide is None:
            hint = "name the guard with `decide`; a variable goes under `set`"
            raise self.error(number, "the event has a `result`, but decides nothing", hint)
        mark = (event.decide, event.result)
        self.decided.append(number)
        self.decisions.append(self._marks.setdefault(mark, mark))
