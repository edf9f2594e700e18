"""Replicas, with no server: random logs of three members, who are evicted and take over."""

from random import Random

import pytest
from hypothesis import settings

from hitherto.settlement.postgres import entries as e
from hitherto.settlement.postgres import snapshots
from hitherto.settlement.postgres.replica import JOBS, REJECTED, Replica
from hitherto.settlement.scheduler import state
from hitherto_checker.conformance.generators.random_source import RandomSource
from hitherto_checker.conformance.generators.schedules import Walk
from hitherto_spec.settlement import messages as m
from hitherto_spec.settlement.oracle import Machine


class Log:
    """One replica follows it from the start, and another is made anew from snapshots."""

    def __init__(self, seed):
        self.random = Random(seed)
        self.walk, self.oracle = Walk(RandomSource(self.random.randrange)), Machine()
        self.replica, self.copy = Replica(), Replica()
        self.members, self.joined = [1, 2, 3], 3
        self.marker, self.bound_at = 0, {}  # the position from which the tables have each key
        self.line = None  # one that more entries may join
        self.given, self.started = {}, set()  # jobs, by epoch and number
        self.binders, self.declined, self.seen = {}, set(), set()
        self.on_behalf = False
        self.step_core, self.replica.scheduler.step = self.replica.scheduler.step, self.step

    def step(self, command):
        """The scheduler is given nothing but commands, and answers as the oracle does."""
        actions = self.step_core(command)
        assert actions == self.oracle.step(command)
        if self.on_behalf:
            assert actions != REJECTED
        if type(command) is m.Report and actions != REJECTED:
            job = command.epoch, command.number
            if self.on_behalf and self.is_write(*job):
                assert command.outcome == ("unknown" if job in self.started else "not done")
                self.seen.add(command.outcome)
            self.started.discard(job)
            del self.given[job]
        for action in actions:
            if type(action) in JOBS:
                self.given[action.epoch, action.number] = action
        return actions

    def is_write(self, epoch, number):
        return self.replica.transactions[epoch].tx.calls[number - 1].write

    def append(self, member, entry):
        position, command = self.replica.position + 1, getattr(entry, "command", None)
        in_tables = self.bound_at.get(getattr(command, "key", None), position) <= self.marker
        line = e.Line(position, member, 0, self.marker, in_tables or type(entry) is e.Evict, 1)
        if self.line is not None and self.line.member == member and type(entry) is e.Step:
            position = self.line.position
            line = self.line._replace(confirmed=in_tables)
        [entry] = e.CODEC.decode(e.CODEC.encode([entry]))
        self.on_behalf = type(entry) in (e.Evict, e.Take)
        actions = self.replica.apply(line, entry)
        assert self.copy.apply(line, entry) == actions
        self.check_rows(position)
        if type(entry) is e.Take and actions != REJECTED:
            again = {(a.epoch, a.number) for a in actions if type(a) in JOBS}
            assert not again & self.started, "a job that may have started was handed on as new"
        self.started |= {
            job for job in self.given if self.replica.transactions[job[0]].owner == member
        }
        self.seen.update(getattr(action, "reason", None) for action in actions)
        is_last = type(entry) is not e.Step or getattr(command, "key", None) is not None
        self.line = None if is_last or self.random.random() < 0.7 else line
        if self.random.random() < 0.3:
            self.copy = snapshots.load(snapshots.dump(self.copy))
        if self.line is None and self.random.random() < 0.15:
            self.marker = self.random.randint(self.marker, position)
        return actions

    def check_rows(self, position):
        """A result is shown or stored only if it is its key's for good."""
        for epoch, shared in self.replica.changes.items():
            row = shared.row()
            if row.result is not None and row.key is not None:
                assert (row.phase, self.binders.setdefault(row.key, epoch)) == ("committed", epoch)
                self.bound_at.setdefault(row.key, position)
            if row.key is not None and row.reason == "declined":
                self.declined.add(row.key)
                assert not row.committed
            if row.key in self.declined and row.phase == "committed":
                self.seen.add("bound after a decline")
            for call, entry in zip(row.calls, shared.tx.calls, strict=True):
                if call.state == "abandoned":
                    assert call.detail.get("doubt", False) == entry.doubt
                    self.seen.add("abandoned in doubt" if entry.doubt else "abandoned")
        for replica in (self.replica, self.copy):
            assert all(text == str(self.binders[key]) for key, text in replica.results.items())
            assert replica.scheduler.bound == {
                tx.key
                for tx in replica.scheduler.unsettled.values()
                if tx.committed and tx.key is not None
            }

    def take(self, shared, answer=None):
        calls = [entry.call for entry in shared.tx.calls]
        take = e.Take(shared.tx.epoch, calls, answer, "", shared.question if answer else 0)
        return self.append(self.random.choice(self.members), take)

    def evict(self):
        gone = self.members.pop(self.random.randrange(3))
        self.append(self.members[0], e.Evict(gone))
        self.joined += 1
        self.members.append(self.joined)
        left = [shared for shared in self.replica.transactions.values() if shared.owner is None]
        assert all(shared.tx.phase in ("committing", "aborting", "stuck") for shared in left)
        for shared in left:
            assert self.append(gone, e.Step(m.Report(shared.tx.epoch, 1, "done"))) == REJECTED

    def move(self):
        chance, command = self.random.random(), self.walk.command(self.oracle)
        shared = self.replica.transactions.get(getattr(command, "epoch", 0))
        if chance < 0.04:
            self.evict()
        elif shared is None or shared.owner is not None:
            step = e.Step(command, result=str(command.epoch) if type(command) is m.Seal else None)
            self.append(shared.owner if shared else self.random.choice(self.members), step)
        else:
            self.take(shared, getattr(command, "answer", None))

    def finish(self):
        for _ in range(3):
            self.evict()
        for member in list(self.members):
            self.append(member, e.Evict(member))
        for _ in range(1000):
            if not (shared := next(iter(self.replica.transactions.values()), None)):
                return
            if shared.owner is None:
                assert self.take(shared, "done" if shared.tx.phase == "stuck" else None) != REJECTED
            else:
                job = next(job for job in self.given if job[0] == shared.tx.epoch)
                self.append(shared.owner, e.Step(m.Report(*job, "done")))
        raise AssertionError("something never settles")


def test_replicas_agree_with_the_oracle_and_with_their_snapshots(monkeypatch):
    seen = set()
    for seed in range(max(settings().max_examples, 80)):  # fewer would not reach every case
        monkeypatch.setattr(state, "_SPARE_MARKS", 1024 if seed % 2 else 0)
        log = Log(seed)
        for _ in range(120):
            log.move()
        log.finish()
        assert log.replica.size == 0
        seen |= log.seen
    assert seen >= {"crashed", "duplicate", "stale", "late", "lost", "unknown", "not done"}
    assert seen >= {"declined", "bound after a decline", "abandoned", "abandoned in doubt"}


@pytest.mark.parametrize("text", ["\udc80", "\0", '"\\', "😀"])
def test_any_text_goes_through_the_log_and_a_snapshot(text):
    replica, call = Replica(), m.Call(1, "buffered", ((text,),))
    detail = {"args": {text: [text, 10**899, 1.0, -0.0, None]}}
    entries = [e.Step(m.Begin(key=text)), e.Step(call, "tool", detail)]
    assert e.CODEC.decode(e.CODEC.encode(entries)) == entries
    for position, entry in enumerate(entries, 1):
        replica.apply(e.Line(position, 1, 0, 0, False, 1), entry)
    row = snapshots.load(snapshots.dump(replica)).transactions[1].row()
    assert (row.key, row.calls[0].scopes, repr(row.calls[0].detail)) == (
        text,
        call.scopes,
        repr(detail),
    )
