"""The audit of a ledger (spec/histories.md): conflict serializability, judged by ticks.

A ledger holds no values read, only when each call began and ended. One sweep in order of beginning
finds conflicting calls that were open at once. The others order their transactions, and that graph
must have no cycle. Leaks and unfinished calls are judged one call at a time.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import msgspec

from hitherto.settlement.errors import LedgerError
from hitherto_checker.auditing.ledger_rows import Call, Scope, read_ledger
from hitherto_checker.auditing.precedence import Precedence
from hitherto_checker.auditing.report import Anomaly, Audit, Kind, Proof, Step, proved
from hitherto_checker.checking.trace import Progress
from hitherto_checker.ledger.opening import shown
from hitherto_spec.text import clip, counted, printable
from hitherto_spec.values import spell

# Calls as accesses, with what each touched and for how long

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


# Conflicts, which either clash in time or put their transactions in order

_ClashKind = Literal["overlap", "dirty"]

# What it is for two accesses of different transactions to be open at once on one scope.
_CLASHES: Mapping[Role, Mapping[Role, _ClashKind]] = {
    "read": {"write": "overlap", "undone": "dirty", "uncommitted": "dirty"},
    "write": {"read": "overlap", "write": "overlap", "undone": "dirty", "uncommitted": "dirty"},
    "undone": {"read": "dirty", "write": "dirty", "undone": "dirty", "uncommitted": "dirty"},
    "uncommitted": {"read": "dirty", "write": "dirty", "undone": "dirty"},
}


class Clash(NamedTuple):
    kind: _ClashKind
    earlier: Access
    later: Access


def clashes(accesses: Sequence[Access]) -> Iterator[Clash]:
    """For each call and kind of clash, one access that was still open when the call began."""
    longest: dict[int, dict[Role, tuple[Access, ...]]] = {}  # by pool
    reported: set[tuple[int, int, _ClashKind]] = set()
    for access in accesses:
        owner, kinds = access.call.transaction, _CLASHES[access.role]
        for pool in access.pools.meets:
            for role, rivals in longest[pool].items() if pool in longest else ():
                for rival in rivals if role in kinds else ():
                    if rival.ended < access.began or rival.call.transaction is owner:
                        continue
                    if (mark := (owner.epoch, access.call.number, kinds[role])) not in reported:
                        reported.add(mark)
                        yield Clash(kinds[role], rival, access)
        for pool in access.pools.joins:
            by_role = longest.setdefault(pool, {})
            by_role[access.role] = _two_longest(by_role.get(access.role, ()), access)


def _two_longest(kept: tuple[Access, ...], new: Access) -> tuple[Access, ...]:
    """The two of different transactions that end last: whoever asks, one is another's."""
    if not kept or kept[0].ended < new.began:
        return (new,)
    first, *rest = sorted((*kept, new), key=lambda access: -access.ended)
    others = [one for one in rest if one.call.transaction is not first.call.transaction]
    return first, *others[:1]


class TickOrder:
    """Committed transactions, numbered as in `epochs`, in the order of their conflicts."""

    def __init__(self, accesses: Sequence[Access], epochs: Sequence[int]) -> None:
        self.graph = Precedence[Access](len(epochs))
        self._chains: list[list[Access]] = []
        numbers = {epoch: number for number, epoch in enumerate(epochs)}
        committed = [access for access in accesses if access.role != "uncommitted"]
        # Each pool has a chain of its reads, and one of its writes.
        chain_of: dict[tuple[int, bool], int] = {}
        for access in committed:
            for pool in access.pools.joins:
                chain = chain_of.setdefault((pool, access.role != "read"), len(chain_of))
                if chain == len(self._chains):
                    self._chains.append([])
                self._chains[chain].append(access)
        for members in self._chains:
            self.graph.chain([numbers[access.call.transaction.epoch] for access in members])
        passed = [0] * len(self._chains)
        for access in committed:
            number, writes = numbers[access.call.transaction.epoch], access.role != "read"
            for pool in access.pools.joins:
                passed[chain_of[pool, writes]] += 1
            for pool in access.pools.meets:
                for of_writes in (True, False) if writes else (True,):
                    met = chain_of.get((pool, of_writes))
                    if met is not None and passed[met] < len(self._chains[met]):
                        self.graph.link(number, met, passed[met], access)

    def cycles(self) -> Iterator[list[tuple[Access, Access]]]:
        for hops in self.graph.cycles():
            yield [(hop.why, self._chains[hop.chain][hop.position]) for hop in hops]


# The verdict, and its evidence


def audit_ledger(path: str, progress: Progress) -> Audit:
    ledger = read_ledger(path, progress)
    if not ledger.calls:
        cause = "records no call" if ledger.transactions else "has no transaction"
        pruned = f" ({counted(ledger.pruned, 'transaction')} pruned)" * bool(ledger.pruned)
        raise LedgerError(
            f"there is nothing to audit: the ledger {cause}{pruned}", file=shown(path)
        )
    progress("looking for conflicts among calls:", len(ledger.calls), None)
    committed = [one for one in ledger.transactions if one.committed]
    accesses = accesses_of(ledger.calls)
    clashing = [_clash(clash) for clash in clashes(accesses)]
    progress("looking for cycles among transactions:", len(committed), None)
    ticks = TickOrder(accesses, [one.epoch for one in committed])
    findings = [*map(_cycle, ticks.cycles()), *clashing]
    order = None if findings else ticks.graph.order()
    findings += [finding for call in ledger.calls for finding in _faults(call)]
    warnings = [_in_doubt(call) for call in ledger.calls if call.doubt]
    return Audit(
        result="violated" if findings else "unknown" if warnings else "holds",
        format="ledger",
        transactions=len(ledger.transactions),
        committed=len(committed),
        unsettled=sum(not one.settled for one in ledger.transactions),
        stuck=sum(one.phase == "stuck" for one in ledger.transactions),
        pruned=ledger.pruned,
        in_epoch_order=None if order is None else ticks.graph.follows_numbering,
        findings=findings,
        order=None if order is None else [committed[number].name for number in order],
        warnings=warnings,
    )


def _in_doubt(call: Call) -> str:
    what = "its effect may remain" if call.kind == "reversible" else "may or may not have happened"
    return f"{_call(call)} was abandoned, and {what}"


def _faults(call: Call) -> Iterator[Anomaly]:
    owner = call.transaction
    released = call.kind in ("buffered", "irreversible") and call.began is not None
    declined = (owner.reason, call.state) == ("declined", "failed")
    if released and not owner.committed and not declined:
        fault = f"is {call.kind} and began at tick {call.began}, with no decision to commit"
        yield _about(call, "leak", fault)
    if owner.settled and (left := _left_to_do(call)):
        yield _about(
            call, "unfinished", f"{left}, though {owner.name} has settled as {owner.phase}"
        )


def _left_to_do(call: Call) -> str:
    committed = call.transaction.committed
    if call.state == "abandoned":
        fate = "was not undone" if call.kind == "reversible" else "did not happen"
        return "" if call.doubt else f"was abandoned, and {fate}"
    if call.began is None:
        is_due = committed and call.kind != "read" and call.state == "queued"
        return "is still queued" if is_due else ""
    if call.kind == "reversible" and not committed and call.state not in ("undone", "failed"):
        return "was not undone"
    if call.state == "undoing":
        return "is still being undone"
    if call.state == "started" and call.kind != "read":
        return "is still in doubt"
    return "has no recorded end" if call.ended is None else ""


def _about(call: Call, kind: Kind, fault: str) -> Anomaly:
    scopes = clip(", ".join(map(_scope, call.scopes)), 200) or "no scope"
    return Anomaly(
        kind=kind,
        transactions=[call.transaction.name],
        reason=f"{_call(call)} on {scopes} {fault}",
        evidence=[_cite(call)],
    )


def _clash(clash: Clash) -> Anomaly:
    pair = clash.earlier, clash.later
    lines = [_access(access) + _standing(access) for access in pair]
    return Anomaly(
        kind=clash.kind,
        transactions=[access.call.transaction.name for access in pair],
        reason=f"{lines[0]}\nand meanwhile {lines[1]}",
        evidence=[_cite(access.call) for access in pair],
    )


def _standing(access: Access) -> str:
    name, undone = access.call.transaction.name, access.call.state == "undone"
    if access.role == "uncommitted":
        return f"; {name} has not committed, and {'undid' if undone else 'has not undone'} this"
    return f"; {name} committed" + ", but rolled this back" * (access.role == "undone")


def _cycle(pairs: list[tuple[Access, Access]]) -> Anomaly:
    steps = [
        Step(
            before=earlier.call.transaction.name,
            after=later.call.transaction.name,
            rule="ticks",
            because=f"{_access(earlier)}, and {_access(later)}",
            evidence=[_cite(earlier.call), _cite(later.call)],
        )
        for earlier, later in pairs
    ]
    names = [step.before for step in steps]
    return proved("cycle", names, Proof(steps=steps, cycle=names))


def _access(access: Access) -> str:
    verb = "read" if access.role == "read" else "wrote"
    ticks = f"at ticks {access.began} to {access.ended}"
    if access.ended == math.inf:
        ticks = f"from tick {access.began} on"
    return f"{_call(access.call)} {verb} {_scope(access.scope)} {ticks}"


def _call(call: Call) -> str:
    return f"call {call.number} of {call.transaction.name} ({printable(clip(call.tool))})"


def _scope(scope: Scope) -> str:
    """With slashes, where that cannot be misread."""
    if not scope:
        return "the root scope"
    plain = all(segment and "/" not in segment for segment in scope)
    return printable(clip("/".join(scope) if plain else spell(scope)))


def _cite(call: Call) -> Mapping[str, Any]:
    return {
        "transaction": call.transaction.name,
        "call": call.number,
        "tool": call.tool,
        "kind": call.kind,
        "state": call.state,
        "scopes": [list(scope) for scope in call.scopes],
        "began": call.began,
        "ended": call.ended,
    }
