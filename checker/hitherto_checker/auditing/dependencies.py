"""What committed transactions read and wrote, and the orders between them that need no search.

These are the edges of Adya's serialization graph: write-read, and, where the order of a key's
versions is known, write-write and read-write. Sessions add theirs.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Literal, NamedTuple, TypeAlias

from hitherto_checker.auditing.precedence import Precedence

INITIAL = -1  # the writer of every key's null


class Footprint(NamedTuple):
    reads: Mapping[str, int]  # for each key that it read before writing it, whose write it saw
    writes: Collection[str]
    session: str | None


# By transaction number, in rising order, which is each session's order too.
Footprints: TypeAlias = Mapping[int, Footprint]


def restricted(footprints: Footprints, kept: Iterable[int]) -> Footprints:
    """Only the `kept` transactions, less their reads from others.

    A serial order of the whole is one of this part too, so what refutes the part refutes the whole.
    """
    sources = {INITIAL, *kept}
    part = {}
    for number in sorted(sources - {INITIAL}):
        whole = footprints[number]
        reads = {key: writer for key, writer in whole.reads.items() if writer in sources}
        part[number] = whole._replace(reads=reads)
    return part


def writers_by_key(footprints: Footprints) -> dict[str, list[int]]:
    writers = defaultdict(list)
    for number, footprint in footprints.items():
        for key in footprint.writes:
            writers[key].append(number)
    return dict(writers)


def readers_by_version(footprints: Footprints) -> dict[tuple[str, int], list[int]]:
    """A version is a key and its writer."""
    readers = defaultdict(list)
    for number, footprint in footprints.items():
        for version in footprint.reads.items():
            readers[version].append(number)
    return dict(readers)


def sessions(footprints: Footprints) -> list[list[int]]:
    members = defaultdict(list)
    for number, footprint in footprints.items():
        if footprint.session is not None:
            members[footprint.session].append(number)
    return list(members.values())


Rule: TypeAlias = Literal[
    "session",  # `before` is earlier in the same session
    "read",  # `after` read the key from `before`
    "initial",  # `before` read null, and `after` wrote
    "update",  # both read from `third`, and `after` wrote
    "order",  # both wrote, and `before` has the lower `order`
    "later-order",  # `before` read from `third`, and `after` wrote with a higher `order`
    "later-write",  # `before` read from `third`, and `after` wrote after `third`, by `path`
    "earlier-write",  # `third` read from `after`, and `before` wrote before `third`, by `path`
    "supposed",  # one of two cases
]


class Why(NamedTuple):
    rule: Rule
    key: str = ""
    third: int = INITIAL
    path: tuple[int, ...] = ()


def dependencies(
    footprints: Footprints, versions: Mapping[str, Sequence[int]] | None
) -> Precedence[Why]:
    """Given each key's writers in the order of its `versions`, no other order is needed."""
    graph = _sessions_and_initial_reads(footprints)
    later_versions: dict[tuple[str, int], tuple[int, int]] = {}
    for key, writers in (versions or {}).items():
        chain, why = graph.chain(writers), Why("order", key)
        for start, writer in enumerate(writers, 1):
            later_versions[key, writer] = chain, start
            graph.link(writer, chain, start, why)
    for (key, writer), readers in readers_by_version(footprints).items():
        if writer != INITIAL:
            graph.link(writer, graph.chain(readers), 0, Why("read", key))
        if (key, writer) in later_versions:
            chain, start = later_versions[key, writer]
            why = Why("later-order", key, writer)
        elif updaters := [reader for reader in readers if key in footprints[reader].writes]:
            chain, start, why = graph.chain(updaters), 0, Why("update", key, writer)
        else:
            continue
        for reader in readers:
            graph.link(reader, chain, start, why)
    return graph


def independent_groups(footprints: Footprints) -> list[list[int]]:
    """Groups whose serial orders, end to end, make a serial order: none reads from another."""
    graph = _sessions_and_initial_reads(footprints)
    for (key, writer), readers in readers_by_version(footprints).items():
        if writer != INITIAL:
            together, why = graph.chain([writer, *readers]), Why("read", key)
            for member in (writer, *readers):
                graph.link(member, together, 0, why)
    return graph.groups


def _sessions_and_initial_reads(footprints: Footprints) -> Precedence[Why]:
    graph = Precedence[Why](len(footprints))
    for session in sessions(footprints):
        chain, why = graph.chain(session), Why("session")
        for start, member in enumerate(session, 1):
            graph.link(member, chain, start, why)
    writers = writers_by_key(footprints)
    chains: dict[str, int] = {}
    for reader, footprint in footprints.items():
        for key, writer in footprint.reads.items():
            if writer == INITIAL and key in writers:
                if key not in chains:
                    chains[key] = graph.chain(writers[key])
                graph.link(reader, chains[key], 0, Why("initial", key))
    return graph
