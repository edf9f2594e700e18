"""The scheduler gives the oracle's actions, in the oracle's order, and the oracle's frontiers."""

import pickle
from random import Random
from typing import get_args

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

from hitherto.settlement.scheduler import state
from hitherto.settlement.scheduler.scheduler import Scheduler
from hitherto_checker.conformance.generators.random_source import RandomSource
from hitherto_checker.conformance.generators.schedules import SCOPES, Walk
from hitherto_spec.settlement import messages as m
from tests.settlement.scheduler.graph import never_bound
from tests.settlement.scheduler.twin import Twin

scope = st.sampled_from(SCOPES)
scopes = st.lists(scope, max_size=2).map(tuple)
number = st.integers(-1, 4)
flag = st.booleans()
reason = st.just("error")

# The rule that takes these counts the epoch back from the next one.
age = st.integers(0, 5)
within = st.one_of(
    st.tuples(
        st.just(m.Call), st.sampled_from(get_args(m.Kind)), scopes, flag, flag, flag, flag, number
    ),
    st.tuples(st.just(m.Report), number, st.sampled_from(get_args(m.Outcome))),
    st.tuples(st.just(m.GiveUp), scope),
    st.tuples(st.just(m.RollBack), number),
    st.tuples(st.just(m.Seal), flag),
    st.tuples(st.sampled_from([m.Approve, m.Pick])),
    st.tuples(st.sampled_from([m.Fail, m.Abort]), reason),
    st.tuples(st.just(m.Resolve), st.sampled_from(get_args(m.Resolution))),
)
without = st.one_of(
    st.builds(m.Begin, scopes, scopes, st.sampled_from([None, "k", "l", ""]), flag),
    st.builds(m.Speculate, number),
    st.sampled_from([m.Crash(), m.Recover()]),
)


@pytest.fixture(autouse=True)
def forgetful_core(monkeypatch):
    """The scheduler forgets reliances as soon as its own rule allows, not after a thousand."""
    monkeypatch.setattr(state, "_SPARE_MARKS", 0)


class CoreAndOracle(RuleBasedStateMachine):
    @initialize(seed=st.integers(0, 2**32))
    def start(self, seed):
        self.twin, self.walk = Twin(SCOPES), Walk(RandomSource(Random(seed).randrange))

    @rule(steps=st.integers(1, 12))
    def go_deeper(self, steps):
        for _ in range(steps):
            self.twin.step(self.walk.command(self.twin.oracle))

    @rule(age=age, command=within)
    def command_one_transaction(self, age, command):
        kind, *fields = command
        self.twin.step(kind(self.twin.oracle.next_epoch - age, *fields))

    @rule(command=without)
    def command_the_machine(self, command):
        self.twin.step(command)

    @rule()
    def hand_over_keys(self):
        self.twin.hand_over_keys()


TestCoreAndOracle = CoreAndOracle.TestCase
TestCoreAndOracle.settings = settings(stateful_step_count=12)


def test_long_walks_agree(monkeypatch):
    seen = set()
    for seed in range(settings().max_examples):
        # Forgetting would hide a fault in how the scheduler treats reliances that it could forget.
        monkeypatch.setattr(state, "_SPARE_MARKS", 1024 if seed % 2 else 0)
        twin, walk = Twin(SCOPES), Walk(RandomSource(Random(seed).randrange))
        for step in range(150):
            seen.update(map(type, twin.step(walk.command(twin.oracle))))
            if step % 40 == 0:
                twin.hand_over_keys()
    assert seen == set(get_args(m.Action))


def test_a_decline_frees_a_key_that_the_ledger_still_holds():
    twin = Twin(SCOPES)
    for command in (m.Begin(key="k"), m.Call(1, "irreversible", (("a",),)), m.Seal(1)):
        twin.step(command)
    twin.hand_over_keys()
    twin.step(m.Begin(key="k"))
    assert m.Open(2) in twin.step(m.Report(1, 1, "not done"))
    assert (twin.scheduler.bound, twin.scheduler.unbound) == (set(), {"k"})
    twin.step(m.Seal(2))
    assert (twin.scheduler.bound, twin.scheduler.unbound) == ({"k"}, set())
    twin.hand_over_keys()
    assert m.Settle(3, "duplicate") in twin.step(m.Begin(key="k"))


def test_a_gated_transaction_knows_whom_it_waits_for():
    twin = Twin(SCOPES)
    twin.step(m.Begin(writes=(("a",),)))
    for command in (m.Begin(), m.Call(2, "buffered", (("a",),)), m.Seal(2, gated=True)):
        twin.step(command)
    assert [blocker.epoch for blocker in twin.scheduler.unsettled[2].blockers] == [1]


@pytest.mark.parametrize(("outcome", "doubt"), [("unknown", True), ("not done", False)])
def test_an_abandoned_call_keeps_its_doubt_for_the_driver(outcome, doubt):
    twin, send = Twin(SCOPES), m.Call(1, "irreversible", (("a",),))
    for command in (m.Begin(), send, send, m.Seal(1), m.Report(1, 1, outcome)):
        twin.step(command)
    for command in (m.Resolve(1, "abandon"), m.Crash(), m.Recover()):
        twin.step(command)
        for machine in (twin.scheduler, twin.oracle):
            entry = machine.unsettled[1].calls[0]
            assert (entry.state, entry.doubt) == ("abandoned", doubt)


def read_and_write(step, epoch, scope):
    """One whole transaction."""
    step(m.Begin())
    for number, kind in enumerate(["read", "reversible"], 1):
        step(m.Call(epoch, kind, (scope,)))
        step(m.Report(epoch, number, "done"))
    assert m.Settle(epoch) in step(m.Seal(epoch))


def test_its_own_reliance_on_a_child_does_not_make_a_transaction_late(monkeypatch):
    monkeypatch.setattr(state, "_SPARE_MARKS", 1024)
    twin = Twin(SCOPES)
    twin.step(m.Begin(writes=(("a", "x"),), wait=True))
    read_and_write(twin.step, 2, ("b",))
    assert m.Run(1, 1) in twin.step(m.Call(1, "read", (("a",),)))


def test_a_reliance_is_kept_while_an_earlier_transaction_can_call():
    twin = Twin(SCOPES)
    twin.step(m.Begin())
    for epoch in range(2, 40):
        read_and_write(twin.step, epoch, ("a", str(epoch)))
    assert m.Refuse(1, "late") in twin.step(m.Call(1, "read", (("a", "2"),)))


def test_the_core_does_not_grow_with_settled_transactions():
    scheduler, sizes = Scheduler(was_bound=never_bound), []
    for epoch in range(1, 1001):
        read_and_write(scheduler.step, epoch, ("a", str(epoch)))
        sizes.append(len(pickle.dumps(scheduler)))
    assert max(sizes[-50:]) < 1.2 * max(sizes[:50])


def test_nor_does_it_grow_with_transactions_that_only_write():
    scheduler, sizes = Scheduler(was_bound=never_bound), []
    for epoch in range(1, 301):
        write = m.Call(epoch, "reversible", (("a", str(epoch)),))
        for command in (m.Begin(), write, m.Report(epoch, 1, "done"), m.Seal(epoch)):
            scheduler.step(command)
        sizes.append(len(pickle.dumps(scheduler)))
    assert max(sizes[-50:]) < 1.2 * max(sizes[:50])


def test_a_reliance_is_kept_for_a_transaction_that_has_not_opened():
    twin, key = Twin(SCOPES), "k"
    for command in (m.Begin(key=key), m.Seal(1, gated=True), m.Begin(key=key)):
        twin.step(command)
    for epoch in range(3, 40):
        read_and_write(twin.step, epoch, ("a", str(epoch)))
    assert m.Open(2) in twin.step(m.Abort(1, "error"))
    assert m.Refuse(2, "late") in twin.step(m.Call(2, "read", (("a", "3"),)))


def test_after_a_crash_a_key_is_still_a_write_claim():
    twin, send = Twin(SCOPES), m.Call(1, "irreversible", (("a",),), idempotent=True)
    for command in (m.Begin(key="k"), send, m.Seal(1), m.Crash(), m.Recover()):
        twin.step(command)
    assert twin.step(m.Begin(reads=((m.RUN_KEYS,),), wait=True)) == []


def test_a_call_that_was_dropped_is_not_undone_after_a_crash():
    twin, write = Twin(SCOPES), m.Call(2, "reversible", (("a",),))
    other = m.Call(2, "reversible", (("b",),))
    for command in (m.Begin(writes=(("a",),)), m.Begin(), write, m.RollBack(2, 1), other):
        twin.step(command)
    for command in (m.Crash(), m.Recover()):
        twin.step(command)
    assert m.Settle(2, "crashed") in twin.step(m.Report(2, 2, "done"))


@pytest.mark.parametrize(("kind", "is_contested"), [("read", False), ("buffered", True)])
def test_only_an_earlier_write_contests_a_read(kind, is_contested):
    scheduler = Scheduler(was_bound=never_bound)
    for command in (m.Begin(), m.Begin(), m.Call(1, kind, (("a",),))):
        scheduler.step(command)
    read = m.Call(2, "read", (("a",),))
    assert scheduler.claims.is_contested(scheduler.unsettled[2], read) == is_contested


def test_the_stand_in_for_a_duplicate_says_what_the_scheduler_did():
    scheduler = Scheduler(was_bound=lambda _: True)
    tx = state.duplicate(1, "k")
    told = [m.Record(tx.epoch, tx.phase), m.Settle(tx.epoch, tx.reason)]
    assert scheduler.step(m.Begin(key=tx.key)) == told
