"""Traces as JSON Lines (spec/traces.md)."""

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import msgspec

from hitherto_checker.readers import json_text
from hitherto_checker.readers.source import Located, Source
from hitherto_spec import exact_json
from hitherto_spec.events import MISSHAPEN, Denial, Event
from hitherto_spec.text import clip, closest

_EXPECTED = {
    "lifeline": "a string",
    "event": "a string",
    "set": "an object, from names to values",
    "send": "one message id (several lifelines may receive it)",
    "recv": "a message id, or a list of them",
    "to": "a lifeline, or a list of them",
    "decide": "a guard's name",
    "result": "true or false",
    "run": "a string or an integer",
    "time": "any value",
}
_MOST_UNKNOWN_KEYS = 20

_decode = msgspec.json.Decoder(Event, float_hook=exact_json.exact_float).decode


def read_jsonl(source: Source) -> Iterator[Located]:
    shaper = Shaper(source)
    if json_text.is_document(source):
        for value in json_text.document_values(source):
            for item in value if isinstance(value, list) else [value]:
                line = getattr(item, "line", 1)
                yield shaper.event(item, line), line, 0
        return
    for number, text in enumerate(source.lines(), 1):
        if shaper.plain:
            try:
                yield _decode(text), number, 0
                continue
            except (msgspec.DecodeError, ValueError, RecursionError):
                pass
        for value in json_text.line_value(source, text, number):
            yield shaper.event(value, number, text), number, 0


def read_lines(source: Source, lines: Iterable[Mapping[str, object] | str]) -> Iterator[Located]:
    """Trace lines that are already in memory: as a monitor records them, or as their text."""
    shaper = Shaper(source)
    for number, line in enumerate(lines, 1):
        if isinstance(line, str) and os.path.isfile(line):
            raise source.error(
                "this is a path, not a trace line", number, hint="use check(guards, *paths)"
            )
        for value in (
            json_text.line_value(source, line, number) if isinstance(line, str) else [line]
        ):
            yield shaper.event(value, number), number, 0


class Shaper:
    """Makes events of objects whose keys may be unknown, or in another letter case."""

    def __init__(self, source: Source) -> None:
        self.plain = True  # no such key so far, so decoding straight to an Event is worth trying
        self._source = source
        self._fields: dict[object, str] = {name: name for name in _EXPECTED}
        self._unknown: set[str] = set()

    def event(self, value: Any, line: int, text: str = "") -> Event:
        if not isinstance(value, dict | Mapping):
            hint = 'an event looks like {"lifeline": "A", "set": {"x": 1}}'
            raise self._source.error("expected an object", line, 1, hint)
        told, value = _denial_in(value)
        fields: dict[str, Any] = {}
        for key, item in value.items():
            name = self._fields.get(key)
            if name is None:
                name = self._learn(key, line)
            if name in fields:
                raise self._source.error(
                    f"`{name}` is given twice", line, json_text.column_of(text, str(key))
                )
            if name:
                fields[name] = item
        if fields.get("lifeline") is None:
            near = closest("lifeline", map(str, value))
            hint = f"is `{near}` meant to be `lifeline`?" if near else "name the event's agent"
            raise self._source.error("the event has no `lifeline`", line, 1, hint)
        try:
            return msgspec.convert(fields | told, Denial if told else Event)
        except MISSHAPEN:
            name = next(name for name, item in fields.items() if not _fits(name, item))
            message = f"`{name}` must be {_EXPECTED[name]}"
            raise self._source.error(message, line, json_text.column_of(text, name)) from None

    def _learn(self, key: object, line: int) -> str:
        """The field that `key` names, or "" for none."""
        self.plain = False
        name = str(key).strip().lower()
        if name not in _EXPECTED:
            if name not in self._unknown and len(self._unknown) <= _MOST_UNKNOWN_KEYS:
                self._unknown.add(name)
                self._source.warn(self._complaint(str(key)), line)
            name = ""
        self._fields[key] = name
        return name

    def _complaint(self, key: str) -> str:
        if len(self._unknown) > _MOST_UNKNOWN_KEYS:
            return "further unknown keys are ignored too"
        near = "recv" if key.lower().startswith("rec") else closest(key, _EXPECTED, cutoff=0.7)
        near = "time" if key.lower() in ("timestamp", "ts", "@timestamp") else near
        mend = f"did you mean `{near}`?" if near else "variables go under `set`"
        return f"unknown key `{clip(key)}` is ignored; {mend}"


def _denial_in(line: Mapping[Any, Any]) -> tuple[dict[str, Any], Mapping[Any, Any]]:
    """A denial's own members, if the line is one (T12), and the rest."""
    if not any(type(item) is list for item in line.values()):
        return {}, line
    given = {str(key).strip().lower(): item for key, item in line.items() if item is not None}
    names = given.get("denied")
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        return {}, line
    if not given.keys().isdisjoint(("send", "recv", "decide")):  # only an event has these
        return {}, line
    reason, observed = str(given.get("reason", "")), given.get("observed") is True
    told = {"denied": names, "reason": reason, "observed": observed}
    return told, {key: item for key, item in line.items() if str(key).strip().lower() not in told}


def _fits(name: str, item: object) -> bool:
    try:
        msgspec.convert({"lifeline": "", name: item}, Event)
    except MISSHAPEN:
        return False
    return True
