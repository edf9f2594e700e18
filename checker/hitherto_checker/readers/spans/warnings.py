"""What makes a reading of spans uncertain. Each kind is one warning, however often it occurs."""

from collections import Counter

from hitherto_checker.readers.source import Gap, Warn
from hitherto_checker.readers.spans.records import Span
from hitherto_spec.text import clip

ORPHAN = "its parent is not in the input, so it knows nothing of what led to it"
LOST_LINK = "it links to a span that is not in the input"
FOREIGN_LINK = "its link into another trace is not followed; --join-traces follows it"
IMPOSSIBLE_LINK = "a link is not followed, since it would put an event before its own cause"
IMPOSSIBLE_REPLY = "its caller went on before it ended, so its reply is left out"
LATE_REPLY = "its caller ended first, or failed unanswered, so its reply is left out"
NO_CLIENT = "another process called it with no client span, so its place there is a guess"
MANY_CLOCKS = "its lifeline is in several processes, whose clocks decide the order of its events"
WRONG_CLOCK = "its time is before that of a cause in the same process, so the time is overruled"
UNTIMED = "it has no start time, so its place on its lifeline is a guess"
TRUNCATED = "its exporter dropped some of its attributes, events or links"
NO_CONVERSATION = "its trace names no conversation or run, as others do, so it is a run of its own"
MANY_CONVERSATIONS = "its trace names several conversations or runs, which are taken as one"
NO_ARGUMENTS = "its tool's arguments are not recorded by name, so guards cannot read them all"
NO_TOOL_SPAN = "its model asked for a tool, and the run has no tool's span, so no call is checked"
TIED_CALLS = "its call began at the same time as another, so their order is a guess"


def stale(name: str) -> str:
    return (
        f"it lacks `{clip(name)}`, which an earlier one of its name had, so the old value stands; "
        f"`span.attributes.{clip(name)}` is only ever a span's own"
    )


class Warnings:
    def __init__(self) -> None:
        self._first: dict[str, Span] = {}
        self._counts: Counter[str] = Counter()

    def note(self, warning: str, span: Span) -> None:
        self._first.setdefault(warning, span)
        self._counts[warning] += 1

    def report(self, warn: Warn) -> None:
        for warning, span in self._first.items():
            others = self._counts[warning] - 1
            who = f"span {clip(span.id)}" + f" (and {others:,} more)" * bool(others)
            text = f"{span.file}:{span.line}: {who}: {warning}"
            warn(Gap(text) if warning in (NO_ARGUMENTS, NO_TOOL_SPAN) else text)
