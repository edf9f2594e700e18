"""A script for a whole engine, and what comes of each step (spec/conformance.md, C15 to C17)."""

from collections.abc import Iterable, Iterator
from typing import Annotated, Literal, TypeAlias

from msgspec import Meta, Struct

from hitherto_spec.settlement import messages as m

Job: TypeAlias = Literal["run", "lookup", "undo"]
Ending: TypeAlias = Literal["done", "not done", "unknown", "crash"]
Entry: TypeAlias = list[str | int]  # of a log


class Tool(Struct, frozen=True):
    kind: m.Kind
    idempotent: bool = False
    lookup: bool = False
    voids: bool = True
    tries: Annotated[int, Meta(ge=1, le=9)] = 1
    before: bool = False


class _Tagged(Struct, frozen=True, tag_field="do", tag=str.lower):
    pass


class Call(_Tagged, frozen=True):
    """The lists say how its jobs end, in turn. When one has run out, they are `done`."""

    id: str
    tool: str
    item: str = "x"
    run: list[Ending] = []
    lookup: list[Ending | Literal["nonsense"]] = []
    undo: list[Ending] = []


class Gate(_Tagged, frozen=True):
    id: str
    says: Literal["yes", "no", "nonsense", "error", "crash"]


class Savepoint(_Tagged, frozen=True):
    block: "list[Act]"


class Raise(_Tagged, frozen=True):
    pass


class Crash(_Tagged, frozen=True):
    pass


Act: TypeAlias = Call | Gate | Savepoint | Raise | Crash


class Transaction(_Tagged, frozen=True):
    id: str
    block: list[Act]
    key: Annotated[str, Meta(min_length=1, max_length=100)] | None = None


class Resolve(_Tagged, frozen=True):
    id: str  # a transaction's
    answer: m.Resolution


class Restart(_Tagged, frozen=True):
    pass


Step: TypeAlias = Transaction | Resolve | Restart


class Outcome(Struct, frozen=True, omit_defaults=True):
    told: str
    log: list[Entry] = []
    result: str | None = None
    stuck: list[str] = []


def acts(block: Iterable[Act]) -> Iterator[Act]:
    """With those in its savepoints."""
    for act in block:
        yield act
        yield from acts(act.block) if isinstance(act, Savepoint) else ()
