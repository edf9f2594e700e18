"""The judge must fail an engine whose guards go by anything but what stands."""

import itertools

import pytest

from hitherto.settlement.ledgers import standing
from hitherto.settlement.runtime import journal, recovery, speculation
from hitherto.settlement.runtime.journal import Journal
from hitherto.settlement.runtime.manager import LocalManager
from hitherto.settlement.runtime.runs import RunState
from hitherto.settlement.runtime.turns import Run, Turn
from hitherto.settlement.scheduler.state import Claims
from tests.settlement.simulation.judge import scratch_ledger, violations
from tests.settlement.simulation.simulation import simulate
from tests.settlement.simulation.test_planted_faults import constant, replace


def misjudging(change):
    """`change(tx, found)` alters what stands, for the live conversation and the stored one."""

    def plant(patch):
        def wrong(tx, *rest, **options):
            change(tx, found := real(tx, *rest, **options))
            return found

        real = standing.standing
        for module in (standing, journal):
            patch.setattr(module, "standing", wrong)

    return plant


def keeping(state, *, answers):
    def change(tx, found):
        numbers = {entry.number for entry in tx.calls if entry.write and entry.state == state}
        found.calls.update(numbers)
        found.answers.update(numbers if answers else ())

    return misjudging(change)


def dropping_reads_at_an_abort(tx, found):
    if tx.reason is not None:
        found.calls.difference_update(entry.number for entry in tx.calls if not entry.write)


def keeping_every_answer(tx, found):
    found.answers.update(entry.number for entry in tx.calls if not entry.write)


def dropping_every_reads_answer(tx, found):
    found.answers.difference_update(entry.number for entry in tx.calls if not entry.write)


def forgetting_in_recovery(revive):
    def revived(row, ctx, *rest):
        saved = revive(row, ctx, *rest)
        for call in ctx.calls[1:] if row.committed else ():
            call.sighting = None
        return saved

    return revived


def taking_no_turns(patch):
    scopes = itertools.count()
    patch.setattr(Run, "scope", property(lambda _: ("elsewhere", str(next(scopes)))))


def one_run_for_all(checked):
    return staticmethod(lambda _, *rest, **more: checked("ann", *rest, **more))


def compacting_to_nothing(compacted):
    def blank(state):
        talk = state.conversation
        empty = type(talk)(talk.policy, talk.hooks, run=talk.run)
        return compacted(state._replace(conversation=empty))

    return blank


def blind_to_rivals(share):
    def shared(turn, branches):
        share(turn, branches)
        for branch in branches:
            branch.journal.rivals = [Journal(turn.state.conversation, turn.enforcer.hooks)]

    return shared


FAULTS = {
    "an undone write stays": ("denied", keeping("undone", answers=False)),
    "an undone write's answer stays": ("allowed ship", keeping("undone", answers=True)),
    "a dropped write stays": ("denied", keeping("dropped", answers=False)),
    "a commit is forgotten after a crash": (
        "allowed refund",
        replace(recovery, "revive", forgetting_in_recovery),
    ),
    "no turn is taken": ("allowed refund", taking_no_turns),
    "a read is not stored": ("allowed mail", constant(LocalManager, "_save_read", None)),
    "an abort drops its reads": ("allowed mail", misjudging(dropping_reads_at_an_abort)),
    "a dirty read's answer stays": ("allowed close", misjudging(keeping_every_answer)),
    "a read's answer goes": ("denied", misjudging(dropping_every_reads_answer)),
    "a lazy turn is never late": ("denied", constant(Claims, "late", False)),
    "runs share a past": ("denied", replace(Run, "checked", one_run_for_all)),
    "compaction loses the past": (
        "allowed refund",
        replace(RunState, "compacted", compacting_to_nothing),
    ),
    "a plan is blind to its rivals' reads": (
        "allowed mail",
        replace(Turn, "share", blind_to_rivals),
    ),
    "the winner is not judged again": (
        "allowed mail",
        constant(speculation, "_still_allowed", True),
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize(("rule", "plant"), FAULTS.values(), ids=FAULTS)
def test_the_judge_catches(rule, plant, monkeypatch):
    plant(monkeypatch)
    for seed in range(1000):
        with scratch_ledger() as path:
            if rule in dict(violations(simulate(seed, path, guarded=True))):
                print(f"at seed {seed}")
                return
    pytest.fail("no seed shows it")
