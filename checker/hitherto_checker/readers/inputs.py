"""The table of trace formats, and reading inputs by it.

To add a format, write a module beside this one that reads it, and add its row to `FORMATS`. In
`detection`, add its name to `Format`, and a rule to `detect` if its content gives it away.
`--format` and the error messages follow the table.
"""

import io
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby, starmap
from typing import Any, NamedTuple, TypeAlias

from hitherto_checker.readers import chat, jsonl, shiviz, tables
from hitherto_checker.readers.chat.pieces import Pieces
from hitherto_checker.readers.detection import Format, detect
from hitherto_checker.readers.source import Located, Source, Warn, open_source
from hitherto_checker.readers.spans import (
    flat,
    jaeger,
    langfuse,
    openai_agents,
    otlp,
    records,
    runs,
    zipkin,
)
from hitherto_checker.readers.spans.records import Record, Span
from hitherto_checker.readers.spans.runs import SpanOptions
from hitherto_spec import exact_json
from hitherto_spec.errors import TraceError
from hitherto_spec.events import Event
from hitherto_spec.guards.syntax import Type

Input: TypeAlias = str | os.PathLike[str] | Iterable[Mapping[str, object] | str]
_Loaded: TypeAlias = Iterable[Any] | None  # an input's content, if it is in memory and no file
_Files: TypeAlias = Iterator[tuple[str, Iterable[Located]]]  # each one's name and events


@dataclass(frozen=True)
class Options:
    format: Format | None = None
    regex: str | None = None
    delimiter: str | None = None
    spans: SpanOptions = field(default_factory=SpanOptions)

    def __post_init__(self) -> None:
        if self.format not in (None, *FORMATS):
            *others, last = FORMATS
            hint = f"use {', '.join(others)} or {last}"
            raise TraceError(f"unknown format `{self.format}`", hint=hint)
        if self.implies_shiviz and self.format not in (None, "shiviz"):
            raise TraceError("a regex and a delimiter apply only to the shiviz format")

    @property
    def implies_shiviz(self) -> bool:
        return self.regex is not None or self.delimiter is not None


class _Reading(NamedTuple):
    """What all the inputs of one check have in common."""

    options: Options
    declared: Mapping[str, Type]
    paths: Collection[str]  # those that the guards read
    warn: Warn
    several: bool  # whether there is more than one input
    pieces: Pieces


class TraceFormat(NamedTuple):
    """`read` gives one input's events, if the format has no `assemble`.

    Where each host or service writes a file of its own, `read` gives records. `assemble` then gets
    those of all inputs, and whether other formats were read too, whose runs must be kept apart.
    """

    read: Callable[[Source, _Loaded, _Reading], Iterable[Any]]
    assemble: Callable[[list[Any], bool, _Reading], _Files] | None = None


def _read_jsonl(source: Source, loaded: _Loaded, _: _Reading) -> Iterable[Located]:
    return jsonl.read_jsonl(source) if loaded is None else jsonl.read_lines(source, loaded)


def _read_table(source: Source, loaded: _Loaded, reading: _Reading) -> Iterable[Located]:
    lines = source.lines() if loaded is None else list(loaded)
    if isinstance(lines, list) and not all(isinstance(line, str) for line in lines):
        raise source.error("a table is read from a file, or from its lines of text")
    return tables.read_table(source, lines, reading.declared, reading.paths)


def _read_chat(source: Source, loaded: _Loaded, reading: _Reading) -> Iterable[Located]:
    prefix = f"{source.name}#" * reading.several
    values = None if loaded is None else list(loaded)
    lifeline = reading.options.spans.lifeline
    return chat.read_chat(source, prefix, values, reading.paths, lifeline, reading.pieces)


def _read_shiviz(source: Source, loaded: _Loaded, reading: _Reading) -> Iterable[shiviz.Entry]:
    if loaded is not None:
        raise source.error("a ShiViz log is read from a file, or from standard input")
    return shiviz.read_entries(source, reading.options.regex, reading.options.delimiter)


def _assemble_shiviz(entries: list[shiviz.Entry], mixed: bool, reading: _Reading) -> _Files:
    def located(event: Event, entry: shiviz.Entry) -> Located:
        if mixed:
            event.run = f"shiviz {event.run}".strip()
        _give_types(event.set or {}, reading.declared)
        return event, entry.line, 0

    for name, pairs in groupby(shiviz.events_of(entries), key=lambda pair: pair[1].file):
        yield name, starmap(located, pairs)


def _read_spans(parse: records.Parse, source: Source, loaded: _Loaded, _: _Reading) -> list[Record]:
    spans = list(records.read_spans(source, parse, loaded))
    if not any(isinstance(one, Span) for one in spans):
        source.warn("there is no span here", 1)
    return spans


def _read_zipkin(source: Source, loaded: _Loaded, reading: _Reading) -> list[Record]:
    spans = _read_spans(zipkin.read, source, loaded, reading)
    types = {name.removeprefix("span.attributes."): t for name, t in reading.declared.items()}
    for span in spans:
        _give_types(span.attributes, types)
    return spans


def _assemble_spans(spans: list[Record], mixed: bool, reading: _Reading) -> _Files:
    prefix = "trace " * mixed
    events = runs.events_of(spans, reading.options.spans, reading.paths, prefix, reading.warn)
    for name, located in groupby(events, key=lambda pair: pair[0]):
        yield name, (pair[1] for pair in located)


def _give_types(variables: dict[str, Any], declared: Mapping[str, Type]) -> None:
    """For a format that has only text: a variable declared otherwise is read as JSON."""
    for name, text in variables.items():
        if name in declared and isinstance(text, str) and not declared[name].admits(text):
            with suppress(ValueError, RecursionError):
                variables[name] = exact_json.loads(text)


FORMATS: Mapping[Format, TraceFormat] = {
    "jsonl": TraceFormat(_read_jsonl),
    "csv": TraceFormat(_read_table),
    "shiviz": TraceFormat(_read_shiviz, _assemble_shiviz),
    "chat": TraceFormat(_read_chat),
    "otlp": TraceFormat(partial(_read_spans, otlp.read), _assemble_spans),
    "jaeger": TraceFormat(partial(_read_spans, jaeger.read), _assemble_spans),
    "zipkin": TraceFormat(_read_zipkin, _assemble_spans),
    "spans": TraceFormat(partial(_read_spans, flat.read), _assemble_spans),
    "agents": TraceFormat(partial(_read_spans, openai_agents.read), _assemble_spans),
    "langfuse": TraceFormat(partial(_read_spans, langfuse.read), _assemble_spans),
}


def read_inputs(
    inputs: Sequence[Input],
    options: Options,
    declared: Mapping[str, Type],
    warn: Warn,
    paths: Collection[str] = (),
) -> _Files:
    """Each file's name and events. Use up one file's events before asking for the next.

    `paths` are those that the guards read.
    """
    _refuse_repeats([os.fspath(one) for one in inputs if isinstance(one, str | os.PathLike)])
    reading = _Reading(options, declared, paths, warn, len(inputs) > 1, Pieces())
    named: Format | None = "shiviz" if options.implies_shiviz else options.format
    pending: dict[object, list[Any]] = {}  # for each `assemble` that was met, None included
    has_chat = False
    for place, one in enumerate(inputs, 1):
        loaded: _Loaded
        with ExitStack() as stack:
            if isinstance(one, str | os.PathLike):
                source, loaded = stack.enter_context(open_source(os.fspath(one), warn)), None
                if not source.head.strip() and not source.first_line():
                    warn(f"{source.name}: the file is empty")
                    continue
                read, assemble = FORMATS[named or detect(source)]
            else:
                name = f"<lines {place}>" if reading.several else "<lines>"
                source, loaded = Source(name, io.StringIO(), warn), one
                read, assemble = FORMATS[named or "jsonl"]
            has_chat |= read is _read_chat
            gathered = pending.setdefault(assemble, [])
            if assemble is None:
                yield source.name, read(source, loaded, reading)
            else:
                gathered += read(source, loaded, reading)
    for assemble in dict.fromkeys(format_.assemble for format_ in FORMATS.values()):
        if assemble is not None and pending.get(assemble):
            yield from assemble(pending[assemble], len(pending) > 1, reading)
    usable = SpanOptions(options.spans.lifeline if has_chat else None)
    if options.spans != usable and _assemble_spans not in pending:
        raise TraceError(
            "--late, --run and --join-traces apply only to spans, and --lifeline also to chats"
        )


def _refuse_repeats(paths: list[str]) -> None:
    met = set()
    for path in paths:
        if (real := path if path == "-" else os.path.realpath(path)) in met:
            raise TraceError("this trace is given twice", file=path)
        met.add(real)
