"""Calls as accesses: what each touched, for how long, and which others it can conflict with."""

import math
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple, TypeAlias

import msgspec

from hitherto_checker.auditing.ledger_rows import Call, Scope

Role: TypeAlias = Literal[
    "read",  # by a committed transaction
    "write",  # by a committed transaction, to last
    "undone",  # by a committed transaction, and rolled back
    "uncommitted",  # a write
]


class Pools(NamedTuple):
    """Two scopes overlap just when one `joins` a pool that the other `meets`.

    Each scope has a pool for itself, and one for all the scopes below it. So a read of a parent
    meets the writes of a thousand children in one step.
    """

    joins: Sequence[int]
    meets: Sequence[int]


class Access(msgspec.Struct, gc=False):
    call: Call
    scope: Scope
    pools: Pools
    role: Role
    began: int
    ended: float  # infinite while it is open


def accesses_of(calls: Iterable[Call]) -> list[Access]:
    """In the order in which they began."""
    touching = [
        (call.began, role, call)
        for call in calls
        if call.began is not None and (role := _role(call))
    ]
    touching.sort(key=lambda one: one[0])
    pools = _pools({scope for _, _, call in touching for scope in call.scopes})
    return [
        Access(call, scope, pools[scope], role, began, _end(call, began))
        for began, role, call in touching
        for scope in call.scopes
    ]


def _role(call: Call) -> Role | None:
    if call.kind == "read":
        return "read" if call.transaction.committed else None
    if call.state == "failed":
        return None
    if call.state == "abandoned" and call.kind != "reversible" and not call.doubt:
        return None
    if not call.transaction.committed:
        return "uncommitted"
    return "undone" if call.state in ("undoing", "undone") else "write"


def _end(call: Call, began: int) -> float:
    if call.state == "abandoned":  # what it has done since is not known, and so makes no finding
        return began if call.ended is None else call.ended
    if call.ended is None or call.state in ("started", "undoing"):
        return math.inf
    return call.ended if call.transaction.committed or call.state == "undone" else math.inf


def _pools(scopes: Iterable[Scope]) -> dict[Scope, Pools]:
    """Sorted, the scopes below one come straight after it."""
    ordered = sorted(scopes)
    pools = {}
    above: list[int] = []
    for place, scope in enumerate(ordered):
        while above and not _is_within(scope, ordered[above[-1]]):
            above.pop()
        has_below = place + 1 < len(ordered) and _is_within(ordered[place + 1], scope)
        own, below = 2 * place, 2 * place + 1
        pools[scope] = Pools(
            joins=(own, *(2 * parent + 1 for parent in above)),
            meets=(own, *(2 * parent for parent in above), *[below] * has_below),
        )
        above.append(place)
    return pools


def _is_within(scope: Scope, parent: Scope) -> bool:
    return scope[: len(parent)] == parent
