"""A breadth-first search of every state of a machine and its world."""

from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import NamedTuple

from hitherto_spec.settlement import messages as m
from hitherto_spec.settlement.oracle import Machine
from tests.settlement.scheduler import deadlock, judge
from tests.settlement.scheduler.graph import Graph
from tests.settlement.scheduler.moves import Move, moves
from tests.settlement.scheduler.world import Violation, require

REJECTED = [m.Reject()]


class Exploration(NamedTuple):
    states: int
    witnessed: set  # the judge's notes, and the (phase, event) of each transition taken


class Counterexample(AssertionError):
    """A run that breaks a property. `commands` replays it, and a livelock then repeats `loop`."""

    def __init__(self, violation, path, loop=()):
        self.broken = violation.broken
        self.commands, self.loop = (
            [move.command for move in part if move.command] for part in (path, loop)
        )
        story = [*path, Move(None, remark="and then, for ever:"), *loop] if loop else path
        lines = [str(part) for move in story for part in (move.remark, move.command) if part]
        super().__init__("\n  ".join([str(violation), *lines]))


def explore(configuration, kind=Machine, with_scheduler=False):
    """Raises a `Counterexample` if there is one: a shortest in moves, unless it is a livelock."""
    return Search(configuration, kind, with_scheduler).run()


def successor(move, step, note):
    """The world after a move, or None if `step` rejects it: a client may be aborted unawares."""
    world, command = move.world, move.command
    if isinstance(world, Violation):
        raise world
    if command is None:
        return world
    if (actions := step(command)) != REJECTED:
        return judge.observe(world, command, actions, note)
    owed = isinstance(command, m.Report | m.Resolve | m.Begin | m.Crash | m.Recover)
    require(not owed, "no deadlock", "the machine will not hear this")
    return None


class Search:
    def __init__(self, configuration, kind, with_scheduler):
        self.configuration = configuration
        self.witnessed = set()
        self.note = self.witnessed.add
        self.graph = Graph(kind, self.note, with_scheduler)
        self.states = [(0, configuration.start())]
        self.numbers = {self.states[0]: 0}
        self.origins = [None]  # for each state, the state and move that first reached it
        self.order = TopologicalSorter()

    def run(self):
        for number, state in enumerate(self.states):  # which grows meanwhile
            self.expand(number, *state)
        try:
            self.order.prepare()
        except CycleError as error:
            cycle = error.args[1]
            loop = [self.move_between(*pair) for pair in pairwise(cycle)]
            violation = Violation("no livelock", "a run need never end")
            raise Counterexample(violation, self.path(cycle[0]), loop) from None
        return Exploration(len(self.states), self.witnessed)

    def expand(self, number, machine, world):
        last, at_rest = [], True
        try:
            for move in moves(self.configuration, world, self.note):
                last = [move]
                if (state := self.after(machine, move)) is not None:
                    at_rest = at_rest and not move.forced
                    self.reach(number, move, state)
            last = []
            if at_rest:
                deadlock.check_rest(world, self.note)
        except Violation as violation:
            raise Counterexample(violation, self.path(number) + last) from None

    def after(self, machine, move):
        def step(command):
            nonlocal machine
            machine, actions = self.graph.step(machine, command)
            return actions

        world = successor(move, step, self.note)
        return None if world is None else (machine, world)

    def reach(self, origin, move, state):
        number = self.numbers.setdefault(state, len(self.states))
        if number == len(self.states):
            self.states.append(state)
            self.origins.append((origin, move._replace(world=None)))
        if not isinstance(move.command, m.Resolve):
            self.order.add(number, origin)

    def move_between(self, origin, target):
        machine, world = self.states[origin]
        options = moves(self.configuration, world, self.note)
        return next(move for move in options if self.after(machine, move) == self.states[target])

    def path(self, number):
        path = []
        while number:
            number, move = self.origins[number]
            path.append(move)
        return path[::-1]
