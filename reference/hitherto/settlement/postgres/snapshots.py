"""A replica as JSON, so that a process need not read the log from its start.

Unlike a crash, this forgets nothing: the copy goes on as the original would.
"""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from hitherto.settlement.ledgers.rows import TransactionRow
from hitherto.settlement.postgres.entries import Codec
from hitherto.settlement.postgres.replica import (
    JOBS,
    Replica,
    ReplicatedCall,
    ReplicatedTransaction,
    tick_of_job,
)
from hitherto.settlement.runtime import recovery
from hitherto.settlement.runtime.context import TransactionContext
from hitherto.settlement.scheduler.scheduler import Scheduler
from hitherto.settlement.scheduler.state import Claim, Entry, Txn
from hitherto_spec.settlement import messages as m

_Flag = Literal["wait", "picked", "gated", "asked", "rolling", "committed", "swept"]
_FLAGS: tuple[_Flag, ...] = ("wait", "picked", "gated", "asked", "rolling", "committed", "swept")
_JOBS = {job.__name__.lower(): job for job in JOBS}


class _Call(Struct):
    kept: ReplicatedCall
    job: str | None
    call: m.Call
    state: m.State
    recorded: m.State | None
    needs: tuple[m.Scope, ...]
    unwanted: bool
    doubt: bool
    looked_up: bool
    failures: int
    untried: bool = False
    stale: bool = False


_AS_THEY_ARE = _Call.__struct_fields__[2:]


class _Transaction(Struct):
    epoch: int
    owner: int | None
    began_at: float
    result: str | None
    size: int
    phase: m.Phase
    recorded: m.Phase | None
    key: str | None
    reason: str | None
    flags: list[_Flag]
    declared: list[Claim]
    footprint: list[Claim]
    optimistic: list[m.Scope]
    group: list[int]
    blockers: list[int]
    calls: list[_Call]
    changed: list[int]
    unfinished: list[int]
    queue: list[int]
    standing: list[int]


class _Snapshot(Struct):
    position: int
    next_epoch: int
    crashed: bool
    bound: list[tuple[str, int]]
    heard: list[tuple[int, int]]
    reliances: list[tuple[int, Claim]]
    transactions: list[_Transaction]


_CODEC: Codec[_Snapshot] = Codec(_Snapshot)


def dump(replica: Replica) -> str:
    scheduler = replica.scheduler
    snapshot = _Snapshot(
        *(replica.position, scheduler.next_epoch, scheduler.crashed),
        bound=list(replica.bound.items()),
        heard=list(replica.heard.items()),
        reliances=scheduler.claims.reliances(),
        transactions=[_dumped(shared) for shared in replica.transactions.values()],
    )
    return _CODEC.encode(snapshot)


def _dumped(shared: ReplicatedTransaction) -> _Transaction:
    tx = shared.tx
    calls = [
        _Call(
            call,
            None if entry.job is None else entry.job.__name__.lower(),
            *(getattr(entry, name) for name in _AS_THEY_ARE),
        )
        for entry, call in zip(tx.calls, shared.calls, strict=True)
    ]
    return _Transaction(
        *(tx.epoch, shared.owner, shared.began_at, shared.result, shared.size),
        *(tx.phase, tx.recorded, tx.key, tx.reason),
        flags=[flag for flag in _FLAGS if getattr(tx, flag)],
        declared=sorted(tx.declared),
        footprint=sorted(tx.footprint),
        optimistic=sorted(tx.optimistic),
        group=[sibling.epoch for sibling in tx.group],
        blockers=[blocker.epoch for blocker in tx.blockers],
        calls=calls,
        changed=[entry.number for entry in tx.changed],
        unfinished=list(tx.unfinished),
        queue=[entry.number for entry in tx.queue],
        standing=[entry.number for entry in tx.standing],
    )


def load(text: str, rules: type[Scheduler] = Scheduler) -> Replica:
    snapshot = _CODEC.decode(text)
    replica = Replica(snapshot.position, snapshot.next_epoch, rules)
    replica.bound.update(snapshot.bound)
    replica.heard.update(snapshot.heard)
    scheduler = replica.scheduler
    scheduler.crashed = snapshot.crashed
    scheduler.claims.recall(snapshot.reliances)
    for stored in snapshot.transactions:
        tx = scheduler.unsettled[stored.epoch] = _loaded(stored)
        for claim in tx.declared | tx.footprint:
            scheduler.claims.hold(tx, claim)
        for scope in stored.optimistic:
            scheduler.claims.add_reader(tx, scope)
        for epoch in stored.blockers:
            tx.blockers.append(scheduler.unsettled[epoch])
            scheduler.unsettled[epoch].watchers.add(tx.epoch)
        calls = [call.kept for call in stored.calls]
        replica.keep(
            ReplicatedTransaction(
                tx, stored.owner, stored.began_at, calls, stored.result, stored.size
            )
        )
    for stored in snapshot.transactions:
        group = (scheduler.unsettled.get(epoch) or _settled(epoch) for epoch in stored.group)
        scheduler.unsettled[stored.epoch].group = tuple(group)
    return replica


def _loaded(stored: _Transaction) -> Txn:
    tx = Txn(stored.epoch)
    tx.phase, tx.recorded = stored.phase, stored.recorded
    tx.key, tx.reason = stored.key, stored.reason
    for flag in stored.flags:
        setattr(tx, flag, True)
    tx.declared, tx.footprint = set(stored.declared), set(stored.footprint)
    for number, call in enumerate(stored.calls, 1):
        tx.calls.append(entry := Entry(number, call.call, call.state))
        for name in _AS_THEY_ARE:
            setattr(entry, name, getattr(call, name))
        if call.job is not None:
            entry.job = _JOBS[call.job]
            tx.jobs += 1
    tx.unfinished = {number: tx.calls[number - 1] for number in stored.unfinished}
    tx.changed, tx.queue, tx.standing = (
        [tx.calls[number - 1] for number in numbers]
        for numbers in (stored.changed, stored.queue, stored.standing)
    )
    return tx


def _settled(epoch: int) -> Txn:
    """Its siblings ask only for its epoch, and whether it is still a rival."""
    tx = Txn(epoch)
    tx.phase = "aborted"
    return tx


def of_a_file(position: int, next_epoch: int, unsettled: Iterable[TransactionRow]) -> Replica:
    """As after a crash. The first process to open it recovers, with its own tools.

    The rows bring their keys' results, which the table `run_keys` gets only when they settle.
    """
    replica, rows = Replica(position, next_epoch), list(unsettled)
    if not rows:
        return replica
    now = tick_of_job(position)
    saved = [recovery.revive(row, TransactionContext(0, None), {}, lambda: now) for row in rows]
    replica.scheduler.load(saved)
    for row in rows:
        calls = [
            ReplicatedCall(c.tool, c.detail, False, c.began, c.began and (c.ended or now))
            for c in row.calls
        ]
        replica.keep(
            ReplicatedTransaction(
                replica.scheduler.unsettled[row.epoch], None, row.began_at, calls, row.result
            )
        )
    return replica
