"""The audit of a ledger (spec/histories.md). It holds no values read, so it is judged by time."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from hitherto.settlement.errors import LedgerError
from hitherto_checker.auditing.accesses import Access, accesses_of
from hitherto_checker.auditing.conflicts import Clash, TickOrder, clashes
from hitherto_checker.auditing.ledger_rows import Call, Scope, read_ledger
from hitherto_checker.auditing.report import Anomaly, Audit, Kind, Proof, Step, proved
from hitherto_checker.checking.trace import Progress
from hitherto_checker.readers.ledger_file import shown
from hitherto_spec.text import clip, counted, printable
from hitherto_spec.values import spell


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
    doubts = [_doubt(call) for call in ledger.calls if call.doubt]
    return Audit(
        result="violated" if findings else "unknown" if doubts else "holds",
        format="ledger",
        transactions=len(ledger.transactions),
        committed=len(committed),
        unsettled=sum(not one.settled for one in ledger.transactions),
        stuck=sum(one.phase == "stuck" for one in ledger.transactions),
        pruned=ledger.pruned,
        in_epoch_order=None if order is None else ticks.graph.follows_numbering,
        findings=findings,
        order=None if order is None else [committed[number].name for number in order],
        warnings=doubts,
    )


def _doubt(call: Call) -> str:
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
