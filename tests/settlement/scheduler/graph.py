"""The oracle's states, numbered, with each step between them taken only once."""

import pickle

from hitherto.settlement.scheduler.scheduler import Scheduler
from hitherto_spec.settlement.state import Entry, Transaction
from tests.settlement.scheduler.twin import disagreement
from tests.settlement.scheduler.world import PROBES, require


class Graph:
    """`kind` is the oracle, or a subclass that keeps no state of its own.

    With `with_scheduler`, each state also has the scheduler that first reached it, and takes each
    of its steps on a copy of that.
    """

    def __init__(self, kind, note, with_scheduler):
        class Traced(Transaction):
            def move(self, event):
                note((self.phase, event))
                super().move(event)

        self.kind, self.traced = kind, Traced
        self.states = [frozen(kind())]
        self.numbers = {self.states[0]: 0}
        self.cores = [pickle.dumps(Scheduler(was_bound=never_bound))] if with_scheduler else None
        self.steps = {}

    def step(self, state, command):
        """The next state, and the actions."""
        if (known := self.steps.get((state, command))) is None:
            known = self.steps[state, command] = self.take(state, command)
        return known

    def take(self, state, command):
        machine = self.thawed(self.states[state])
        actions = machine.step(command)
        if self.cores:
            scheduler = pickle.loads(self.cores[state])
            fault = disagreement(machine, actions, scheduler, command, PROBES)
            require(fault is None, "the scheduler agrees", fault)
        after = frozen(machine)
        number = self.numbers.setdefault(after, len(self.states))
        if number == len(self.states):
            self.states.append(after)
            if self.cores:
                self.cores.append(pickle.dumps(scheduler))
        return number, actions

    def thawed(self, state):
        machine = self.kind()
        machine.next_epoch, machine.crashed, keys, reliances, records, unsettled = state
        machine.bound_keys, machine.reliances = set(keys), set(reliances)
        machine.records = {tx.epoch: tx for tx in map(self.thawed_transaction, records)}
        machine.unsettled = {tx.epoch: tx for tx in map(self.thawed_transaction, unsettled)}
        return machine

    def thawed_transaction(self, fields):
        tx = self.traced(*fields)
        tx.declared, tx.calls = list(tx.declared), [Entry(*entry) for entry in tx.calls]
        return tx


def never_bound(key):
    return False


def frozen(machine):
    assert len(vars(machine)) == 7, "the machine has state that the search would lose"
    return (
        machine.next_epoch,
        machine.crashed,
        frozenset(machine.bound_keys),
        frozenset(machine.reliances),
        tuple(frozen_transaction(machine.records[epoch]) for epoch in sorted(machine.records)),
        tuple(map(frozen_transaction, machine.unsettled.values())),
    )


def frozen_transaction(tx):
    calls = tuple(tuple(vars(entry).values()) for entry in tx.calls)
    return tuple((vars(tx) | {"declared": tuple(tx.declared), "calls": calls}).values())
