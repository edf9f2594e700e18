"""Which traces make one run: those of one conversation, and on request those that are linked."""

from collections import defaultdict
from typing import NamedTuple

from hitherto_checker.readers.spans import warnings
from hitherto_checker.readers.spans.records import CONVERSATION, Span
from hitherto_checker.readers.spans.warnings import Warnings
from hitherto_spec.values import spell

BY_TRACE = "trace_id"  # as the attribute that names a run


class Run(NamedTuple):
    name: str
    spans: list[Span]
    is_conversation: bool


def runs_of(spans: list[Span], naming: str | None, join: bool, noted: Warnings) -> list[Run]:
    """`naming` is the attribute whose value names a run, in place of a conversation's id."""
    by_trace = defaultdict(list)
    for span in spans:
        by_trace[span.trace].append(span)
    ids = {trace: _ids_of(own, naming, noted) for trace, own in by_trace.items()}
    first: dict[str, str] = {}  # by id, a trace that has it
    ties = [(first.setdefault(id_, trace), trace) for trace, own in ids.items() for id_ in own]
    present = {(span.trace, span.id) for span in spans}
    crossings = []
    for span in spans:
        if not present.issuperset(span.links):
            noted.note(warnings.LOST_LINK, span)
        crossings += [(span, link[0]) for link in span.links if link in present]
    if join:
        ties += [(span.trace, other) for span, other in crossings]
    leaders = _leaders([tie for tie in ties if tie[0] != tie[1]])
    cut = (s for s, to in crossings if leaders.get(s.trace, s.trace) != leaders.get(to, to))
    for span in dict.fromkeys(cut):
        noted.note(warnings.FOREIGN_LINK, span)
    groups = defaultdict(list)
    for trace in by_trace:
        groups[leaders.get(trace, trace)].append(trace)
    runs = []
    for leader, traces in groups.items():
        name = min((id_ for trace in traces for id_ in ids[trace]), default=None)
        members = [span for trace in traces for span in by_trace[trace]]
        if name is None and first:
            noted.note(warnings.NO_CONVERSATION, members[0])
            while leader in first:  # an id may be spelt like a trace's
                leader = f"trace {leader}"
        runs.append(Run(name or leader, members, name is not None and naming is None))
    return runs


def _ids_of(trace: list[Span], naming: str | None, noted: Warnings) -> set[str]:
    """A sub-agent's conversation is part of the one around it, so only the outermost ids count."""
    if naming == BY_TRACE:
        return set()
    named = {span: id_ for span in trace if (id_ := _id_of(span, naming))}
    if len(ids := set(named.values())) <= 1:
        return ids
    children = defaultdict(list)
    for span in trace:
        children[span.parent].append(span.id)
    inner: set[str] = set()
    pending = [span.id for span in named]
    while pending:
        pending += (below := children.pop(pending.pop(), []))
        inner.update(below)
    if len(ids := {id_ for span, id_ in named.items() if span.id not in inner}) > 1:
        noted.note(warnings.MANY_CONVERSATIONS, next(iter(named)))
    return ids


def _id_of(span: Span, naming: str | None) -> str:
    own = span.attributes
    if naming is not None:
        value = own.get(naming, span.process.attributes.get(naming))
    elif (value := own.get(CONVERSATION)) in (None, ""):
        # Elsewhere `session.id` is a visit to a site, and no conversation.
        is_of_agents = "openinference.span.kind" in own or "langfuse.observation.type" in own
        value = own.get("langfuse.session.id", own.get("session.id") if is_of_agents else None)
    return "" if value is None else value if isinstance(value, str) else spell(value)


def _leaders(ties: list[tuple[str, str]]) -> dict[str, str]:
    """For each trace that is tied to another, the lowest of all that are tied together."""
    if not ties:
        return {}
    import networkx as nx  # slow to load, and often not needed

    graph: nx.Graph[str] = nx.Graph(ties)
    leaders: dict[str, str] = {}
    for group in nx.connected_components(graph):
        leaders |= dict.fromkeys(group, min(group))
    return leaders
