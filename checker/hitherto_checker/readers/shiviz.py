"""Vector-clock logs in ShiViz's format (docs/traces.md).

A regex finds the records. A log names no messages, so they are inferred: an event receives from the
fewest others whose clocks explain what its own has gained.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TypeAlias

from hitherto_checker.readers import timestamps
from hitherto_checker.readers.source import Source
from hitherto_spec import exact_json
from hitherto_spec.errors import GuardError, TraceError
from hitherto_spec.events import Event
from hitherto_spec.guards.parser import compile_pattern
from hitherto_spec.regexes.matching import Regex
from hitherto_spec.text import clip, counted, did_you_mean

# From records with vector clocks to events with messages


@dataclass(slots=True, eq=False)
class Entry:
    run: str
    host: str
    clock: dict[str, int]  # without zeros
    label: str
    variables: dict[str, str]
    file: str
    line: int
    clock_line: int

    @property
    def name(self) -> str:
        return f"{clip(self.host)} #{self.clock[self.host]}"

    def error(self, message: str, hint: str = "") -> TraceError:
        return TraceError(message, hint=hint, file=self.file, line=self.clock_line)


def events_of(entries: list[Entry]) -> Iterator[tuple[Event, Entry]]:
    """Events in the entries' order, except that each host's follow its own clock entry."""
    runs: dict[str, dict[str, list[Entry]]] = {}
    for entry in entries:
        if entry.host not in entry.clock:
            hint = did_you_mean(entry.host, entry.clock, "a host counts its own events from 1")
            raise entry.error(f"the clock has no count for its own host `{clip(entry.host)}`", hint)
        runs.setdefault(entry.run, {}).setdefault(entry.host, []).append(entry)
    for hosts in runs.values():
        for history in hosts.values():
            history.sort(key=lambda entry: entry.clock[entry.host])
            _check_counting(history)
    for entry in entries:
        _check_present(entry, runs[entry.run])
    causes = {entry: _senders(entry, runs[entry.run]) for entry in entries}
    sending = {sender for senders in causes.values() for sender in senders}
    turns = {(run, host): iter(own) for run, hosts in runs.items() for host, own in hosts.items()}
    for place in entries:
        entry = next(turns[place.run, place.host])
        send = _message(entry) if entry in sending else None
        recv: list[str | int] = [_message(sender) for sender in causes[entry]]
        event = Event(entry.host, entry.label, dict(entry.variables), send, recv, run=entry.run)
        groups = {name.lower(): text for name, text in entry.variables.items()}
        event.time = timestamps.time_in(groups, timestamps.OF_A_RECORD)
        yield event, entry


def _message(sender: Entry) -> str:
    return f"{sender.host}#{sender.clock[sender.host]}"


def _check_counting(history: list[Entry]) -> None:
    for expected, entry in enumerate(history, 1):
        count = entry.clock[entry.host]
        if count < expected:
            other = history[expected - 2]
            message = f"{entry.name} is logged twice, also at {other.file}:{other.clock_line}"
            raise entry.error(message, "if the log holds several runs, give --delimiter")
        if count > expected:
            how = f"starts at {count}" if expected == 1 else f"jumps from {expected - 1} to {count}"
            hint = f"its event {expected} is missing from the log, or does not match the regex"
            raise entry.error(f"the clock of `{clip(entry.host)}` {how}", hint)


def _check_present(entry: Entry, hosts: Mapping[str, list[Entry]]) -> None:
    for host, count in entry.clock.items():
        if host not in hosts:
            hint = did_you_mean(host, hosts, "give every host's log")
            raise entry.error(f"the clock names `{clip(host)}`, which logs no event", hint)
        if count > len(hosts[host]):
            raise entry.error(
                f"the clock names {clip(host)} #{count}, but that host's log ends at "
                f"#{len(hosts[host])}",
                "the log may be cut short, or a record may not match the regex",
            )


def _senders(entry: Entry, hosts: Mapping[str, list[Entry]]) -> list[Entry]:
    """The fewest events whose messages explain what this clock has newly learnt."""
    number = entry.clock[entry.host]
    known: dict[str, int] = {}
    if number > 1:
        _absorb(known, hosts[entry.host][number - 2], entry)
    news = [
        hosts[host][count - 1]
        for host, count in entry.clock.items()
        if host != entry.host and count > known.get(host, 0)
    ]
    # An event's clock sums to more than those of its causes, so it is met before them.
    news.sort(key=lambda other: -sum(other.clock.values()))
    senders = []
    for other in news:
        if other.clock[other.host] > known.get(other.host, 0):
            _absorb(known, other, entry)
            senders.append(other)
    return senders


def _absorb(known: dict[str, int], cause: Entry, entry: Entry) -> None:
    for host, count in cause.clock.items():
        if host == entry.host and count >= entry.clock[host]:
            raise entry.error(f"{entry.name} and {cause.name} each know of the other")
        if count > entry.clock.get(host, 0):
            raise entry.error(
                f"the clock of {entry.name} lacks {clip(host)} #{count}, although it comes after "
                f"{cause.name} ({cause.file}:{cause.clock_line}), which knows of that",
                "these are not vector clocks, or one is damaged",
            )
        known[host] = max(known.get(host, 0), count)


# Finding the records in a log

_Pattern: TypeAlias = re.Pattern[str] | Regex  # one of those below, or a user's

_GROUPS = ("host", "clock", "event")
_GOVECTOR = r"(?<host>\S*) (?<clock>{.*})\n(?<event>.*)"
_GOVECTOR_SWAPPED = r"(?<event>.*)\n(?<host>\S*) (?<clock>{.*})"

# The same two, allowing for stray spaces, and anchored so that a long line is tried only once.
_CLOCK_FIRST = r"(?<!\S)(?P<host>\S*+) (?P<clock>\{.*\})[ \t]*\n(?P<event>.*)"
_EVENT_FIRST = r"^(?P<event>.*)\n[ \t]*(?P<host>\S*) (?P<clock>\{.*\})"
_TOLERANT = {_GOVECTOR: _CLOCK_FIRST, _GOVECTOR_SWAPPED: _EVENT_FIRST}

_CLOCK = r'\{\s*+\\?"[^"\n]*+"\s*+:\s*+\d++\s*+(?:,\s*+\\?"[^"\n]*+"\s*+:\s*+\d++\s*+)*+\}'
CLOCK = re.compile(_CLOCK)
_CLOCK_LINE = re.compile(rf"(?:\S++ )?{_CLOCK}")
_JAVASCRIPT = re.compile(r"\\k<(\w+)>|\\.|\[\^\]|\[(?:[^\]\\]|\\.)*\]|\(\?<(?![=!])")


def is_header(line: str) -> bool:
    return bool(re.search(r"\(\?P?<(host|clock)>", line))


def compile_option(pattern: str, what: str, groups: tuple[str, ...] = ()) -> _Pattern:
    """A regex in JavaScript's spelling or Python's."""

    def respell(piece: re.Match[str]) -> str:
        if piece[1]:
            return f"(?P={piece[1]})"
        return {"[^]": r"[\s\S]", "(?<": "(?P<"}.get(piece[0], piece[0])

    if ours := _TOLERANT.get(pattern.replace("(?P<", "(?<")):
        return re.compile(ours, re.MULTILINE)
    try:
        regex = compile_pattern(_JAVASCRIPT.sub(respell, pattern), re.MULTILINE)
    except (re.error, OverflowError, RecursionError, ValueError) as error:
        raise TraceError(f"{what} is not valid: {error}") from None
    if missing := [group for group in groups if group not in regex.plain.groupindex]:
        raise TraceError(f"{what} has no group `{missing[0]}`", hint=f"for example: {_GOVECTOR}")
    return regex


def read_entries(source: Source, regex: str | None, delimiter: str | None) -> Iterator[Entry]:
    lines = [line.removeprefix("\ufeff") for line in source.lines()]
    record = None if regex is None else compile_option(regex, "the regex", _GROUPS)
    divider = None if delimiter is None else compile_option(delimiter, "the delimiter")
    first = next((n for n, line in enumerate(lines) if line.strip()), 0)
    if lines and is_header(lines[first]):
        second = "".join(lines[first + 1 : first + 2]).strip()
        has_delimiter = second.startswith("^") or "<trace>" in second
        try:
            record = record or compile_option(lines[first].strip(), "the regex", _GROUPS)
            if has_delimiter:
                divider = divider or compile_option(second, "the delimiter")
                lines[first + 1] = ""
        except TraceError as error:
            raise TraceError._from(error, source.name, first + 1) from None
        header = lines[first]
        lines = ["" if line == header else line for line in lines]  # joined files each have one
    text = "\n".join(lines) + "\n"
    source.refuse_undecoded(text, 1)
    scanner = _Scanner(source)
    for run, section, line in _sections(source, text, divider):
        yield from scanner.entries(record or _govector(source, section, line), section, line, run)
    scanner.finish()


def _matches(source: Source, regex: _Pattern, text: str, line: int) -> Iterator[re.Match[str]]:
    """`text` starts at `line`. A refusal is placed where the search for the next match began."""
    done = 0
    try:
        for match in regex.finditer(text):
            yield match
            done = match.end()
    except GuardError as error:
        raise TraceError._from(error, source.name, line + text.count("\n", 0, done + 1)) from None


def _sections(
    source: Source, text: str, divider: _Pattern | None
) -> Iterator[tuple[str, str, int]]:
    """Each run's name, text and first line."""
    if divider is None:
        yield "", text, 1
        return
    name, start, line, used = "", 0, 1, set[str]()
    for match in [*(found for found in _matches(source, divider, text, 1) if found[0]), None]:
        section = text[start : match.start() if match else None]
        if section.strip():
            number = str(len(used) + 1)
            name = f"{name} ({number})" if name in used else name or number
            used.add(name)
            yield name, section, line
        if match:
            line += text.count("\n", start, match.end())
            name, start = match.groupdict().get("trace") or "", match.end()


def _govector(source: Source, section: str, line: int) -> _Pattern:
    """A log that starts with a clock has them first, and one that ends with a clock, second."""
    body = section.strip()
    if _CLOCK_LINE.fullmatch(body.partition("\n")[0].strip()):
        return compile_option(_GOVECTOR, "")
    if _CLOCK_LINE.fullmatch(body.rpartition("\n")[2].strip()) or not CLOCK.search(body):
        return compile_option(_GOVECTOR_SWAPPED, "")
    raise source.error(
        "cannot tell how this log's records are laid out: it neither starts nor ends with a "
        'line like `host {"host": 1}`',
        line,
        hint=f"give --regex, such as '{_GOVECTOR}' or '{_GOVECTOR_SWAPPED}'",
    )


class _Scanner:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._matched = self._unmatched = self._first_unmatched = 0

    def entries(self, regex: _Pattern, text: str, line: int, run: str) -> Iterator[Entry]:
        done = 0
        for match in _matches(self._source, regex, text, line):
            self._skip(text[done : match.start()], line, done == 0, False)
            # A record is cited by its first line.
            line += text.count("\n", done, match.start())
            yield self._entry(match, line, run)
            line += match[0].count("\n")
            done = match.end()
            self._matched += 1
        self._skip(text[done:], line, done == 0, True)

    def finish(self) -> None:
        if not self._matched and self._unmatched:
            hint = "give a --regex with the groups host, clock and event"
            raise self._source.error("no line is a record", self._first_unmatched, hint=hint)
        if self._unmatched:
            message = f"{counted(self._unmatched, 'line')} did not match the regex, the first here"
            self._source.warn(message, self._first_unmatched)

    def _skip(self, gap: str, line: int, at_start: bool, at_end: bool) -> None:
        """Count the whole lines between two records."""
        pieces = list(enumerate(gap.split("\n"), line))
        for number, piece in pieces[0 if at_start else 1 : None if at_end else -1]:
            if CLOCK.fullmatch(piece.strip()):
                raise self._source.error("this record has a clock, but no host", number)
            if piece.strip():
                self._unmatched += 1
                self._first_unmatched = self._first_unmatched or number

    def _entry(self, match: re.Match[str], line: int, run: str) -> Entry:
        groups = {name: text for name, text in match.groupdict().items() if text is not None}
        host, spelling, label = (groups.pop(name, "") for name in _GROUPS)
        clock_line = line + match.string.count("\n", match.start(), max(match.start("clock"), 0))
        if not host.strip():
            raise self._source.error("this record has a clock, but no host", clock_line)
        try:
            clock = exact_json.loads(
                spelling.replace('\\"', '"') if '{\\"' in spelling else spelling
            )
        except (ValueError, RecursionError):
            clock = None
        if not isinstance(clock, dict) or any(type(n) is not int or n < 0 for n in clock.values()):
            hint = 'a clock is a JSON object of whole numbers: {"a": 2, "b": 1}'
            raise self._source.error(f"`{clip(spelling)}` is not a clock", clock_line, hint=hint)
        clock = {name: count for name, count in clock.items() if count}
        return Entry(run, host.strip(), clock, label, groups, self._source.name, line, clock_line)
