"""`ledger_runs` and `ledger_run`: what an engine's guards know of each run, and have denied.

The ledger holds the guards with the runs, so no guard file is needed. A run is folded by the
engine's own reader, so this shows what its next call would be judged on.
"""

import json
import os
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from hitherto.guards.conversation.conversation import Conversation
from hitherto.guards.conversation.hooks import Hooks
from hitherto.guards.reading import entries_at
from hitherto.guards.state import COUNT, TRUTHS, VARIABLES
from hitherto.guards.tables import Entries
from hitherto.settlement.errors import LedgerError
from hitherto.settlement.ledgers import addresses, file
from hitherto.settlement.ledgers.rows import Database, Tables
from hitherto.settlement.ledgers.standing import DETAIL, TURN, Sighting
from hitherto.settlement.runtime.runs import RunReader
from hitherto_checker.ledger.opening import open_ledger
from hitherto_checker.ledger.records import RecordedDenial, denials_of
from hitherto_spec.errors import HithertoError
from hitherto_spec.guards import syntax
from hitherto_spec.guards.printer import show_formula
from hitherto_spec.text import clip, did_you_mean
from hitherto_spec.values import UNDEFINED, spell


@dataclass(frozen=True, kw_only=True)
class KeptEntry:
    key: Any  # null for a single value
    value: Any  # null for a sum that is undefined
    event: int  # the number of the lifeline's event that last changed it


@dataclass(frozen=True, kw_only=True)
class KeptName:
    is_table: bool
    entries: Sequence[KeptEntry]  # the latest last


@dataclass(frozen=True, kw_only=True)
class LifelineState:
    events: int
    variables: Mapping[str, Any]  # those that the guards read, as its latest event left them
    past: Mapping[str, bool]  # each subformula that looks back, by its text
    kept: Mapping[str, KeptName]  # as its latest event left them: nothing expires between events


@dataclass(frozen=True, kw_only=True)
class RecordedRun:
    name: str
    epoch: int  # of the latest transaction that added to it; 0 if none has
    guards: str  # as that one had them
    lifelines: Mapping[str, LifelineState]
    unsettled: Sequence[int]  # transactions whose calls are not in it yet
    denials: Sequence[RecordedDenial]


@dataclass(frozen=True, kw_only=True)
class RunSummary:
    name: str
    epoch: int
    denials: int


@dataclass(frozen=True, kw_only=True)
class RunListing:
    runs: Sequence[RunSummary]


def ledger_runs(ledger: str | os.PathLike[str]) -> RunListing:
    """Each run that has an event or a denial, the latest last."""
    with open_ledger(path := os.fspath(ledger)) as db:
        return _listing(db, Tables(db, addresses.shown(path)))


def ledger_run(ledger: str | os.PathLike[str], name: str) -> RecordedRun:
    """What the guards know of one run, and its denials in the transactions that are not pruned."""
    if not isinstance(name, str):
        raise HithertoError("a run's name is a string")
    with open_ledger(path := os.fspath(ledger)) as db:
        tables = Tables(db, shown := addresses.shown(path))
        rows = tables.run_rows(name, 0) if _has_runs(db) else []
        # An answer that did not fit its type has stopped the run, and that must not hide it.
        state = RunReader(tables.id, tables.policy).fold(None, rows, Hooks(observes=True))
        own = ((epoch, turn) for epoch, turn in _denying(db, tables) if turn["run"] == name)
        denials = [denial for epoch, turn in own for denial in denials_of(epoch, turn)]
        unsettled = [
            row.epoch
            for row in tables.transactions(file.UNSETTLED)
            if row.calls and row.calls[0].detail.get(DETAIL, {}).get("run") == name
        ]
        if state is None and not denials and not unsettled:
            meant = did_you_mean(name, [run.name for run in _listing(db, tables).runs])
            hint = meant or "`hitherto ledger runs` lists them"
            raise LedgerError(f"there is no run `{clip(name)}`", hint=hint, file=shown)
    return RecordedRun(
        name=name,
        epoch=state.epoch if state else 0,
        guards=state.conversation.policy.compiled.text if state else "",
        lifelines=dict(_lifelines(state.conversation)) if state else {},
        unsettled=unsettled,
        denials=denials,
    )


def _listing(db: Database, tables: Tables) -> RunListing:
    latest: dict[str, int] = {}
    denied: dict[str, int] = {}
    if _has_runs(db):
        found = db.execute("SELECT run, max(epoch) FROM runs GROUP BY run").fetchall()
        latest = {json.loads(name): epoch for name, epoch in found}
    for epoch, turn in _denying(db, tables):
        latest[turn["run"]] = max(epoch, latest.get(turn["run"], 0))
        denied[turn["run"]] = denied.get(turn["run"], 0) + len(turn["denials"])
    runs = [RunSummary(name=n, epoch=e, denials=denied.get(n, 0)) for n, e in latest.items()]
    return RunListing(runs=sorted(runs, key=lambda run: run.epoch))


def _has_runs(db: Database) -> bool:
    """Schema version 1 has no table of them."""
    if isinstance(db, sqlite3.Connection):
        return bool(db.execute("SELECT 1 FROM sqlite_master WHERE name = 'runs'").fetchall())
    return db.execute("SELECT to_regclass('runs')").fetchone()[0] is not None


def _denying(db: Database, tables: Tables) -> Iterator[tuple[int, Sighting]]:
    query = "SELECT * FROM calls WHERE tool = ? AND detail LIKE ? ORDER BY epoch"
    for row in db.execute(query, (TURN, '%"denials"%')).fetchall():
        epoch, *_, detail = tables.opened(row, f"transaction {row[0]}")
        if "denials" in (turn := json.loads(detail)[DETAIL]):
            yield epoch, turn


def _lifelines(conversation: Conversation) -> Iterator[tuple[str, LifelineState]]:
    compiled = conversation.policy.compiled
    plan = compiled.plan
    for name in conversation.lifelines:
        state, slots = conversation.state(name), compiled.program(name).slots
        values = zip(plan.variables, state[VARIABLES], strict=True)
        past = {
            show_formula(formula, plan.source): state[TRUTHS][slot]
            for part, slot in slots.items()
            if isinstance(formula := plan.parts[part].formula, syntax.Temporal)
        }
        variables = {key: value for key, value in values if value is not UNDEFINED}
        kept = {
            keep.name: _kept(keep, entries_at(compiled, name, state, syntax.Kept(keep.name)))
            for keep in plan.kept_on(plan.role(name))
        }
        yield name, LifelineState(events=state[COUNT], variables=variables, past=past, kept=kept)


def _kept(keep: syntax.Keep, held: Entries) -> KeptName:
    entries = [
        KeptEntry(key=key, value=None if value is UNDEFINED else value, event=event)
        for key, value, event, *_ in held.values()
    ]
    entries.sort(key=lambda entry: (entry.event, spell(entry.key)))
    return KeptName(is_table=keep.is_table, entries=entries)
