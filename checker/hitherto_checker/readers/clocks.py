"""From records with vector clocks to events with messages."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from hitherto_spec.errors import TraceError
from hitherto_spec.events import Event
from hitherto_spec.text import clip, did_you_mean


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
