"""Every state of a workflow with finite data, by running it on real values and real monitors.

It shares nothing with the verifier. Event numbers grow without end, so two states count as one
if their monitors' records are in the same order.
"""

import random

from hitherto.guards.state import COUNT, KNOWN, TRUTHS, VARIABLES
from hitherto.values.encoding import as_value
from hitherto_spec.workflows.tree import Act, If, Send, While
from tests.workflows.generating import RESULTS


class TooMany(Exception):
    pass


class Search:
    """`broken` has the invariants that some run breaks, and `ways` each test's possible answers."""

    def __init__(self, flow, most=4000, results=RESULTS):
        self.program, self.guards = flow._definition.program, flow._definition.guards
        self.broken, self.ways, self.most = set(), {}, most
        self.results = results
        start = {name: ({}, self.guards.start(name, "")) for name in self.program.lifelines}
        states = [self.event(start, "A", {"x": x}) for x in results["number"]]
        self.block(self.program.body, states)

    def block(self, block, states):
        for statement in block:
            states = list(self.distinct(self.statement(statement, states)).values())
        return states

    def statement(self, statement, states):
        match statement:
            case Act(who, _, expression, label=label):
                for state in states:
                    for result in self.results.get(label) or [
                        self.evaluate(state, who, expression)
                    ]:
                        yield self.event(state, who, statement.assignments(result), label)
            case Send(sender, receiver, names):
                yield from (self.message(state, sender, receiver, names) for state in states)
            case If(test, then, otherwise, told):
                taken, skipped = self.test(test, states, told, told)
                yield from self.block(then, taken) + self.block(otherwise, skipped)
            case While(test, body, told, told_at_exit):
                seen = {}
                while new := {k: s for k, s in self.distinct(states).items() if k not in seen}:
                    seen |= new
                    if not self.goes_on(seen):
                        break
                    taken, left = self.test(test, new.values(), told, told_at_exit)
                    yield from left
                    states = self.block(body, taken)

    def test(self, test, states, if_taken, if_not):
        parted = {True: [], False: []}
        for state in states:
            state = self.event(state, test.owner, {})
            if isinstance(test.asks, str):
                slot = self.guards.program(test.owner).verdicts[test.asks]
                answer = state[test.owner][1][TRUTHS][slot]
            else:
                answer = self.evaluate(state, test.owner, test.asks)
            self.ways.setdefault(test.place.line, set()).add(answer)
            for other in if_taken if answer != test.negated else if_not:
                state = self.message(state, test.owner, other, (), at_once=True)
            parted[answer != test.negated].append(state)
        return parted[True], parted[False]

    def message(self, state, sender, receiver, names, at_once=False):
        state = self.event(state, sender, {}, at_once=at_once)
        variables, monitor = state[sender]
        values = {name: variables[name] for name in names}
        return self.event(state, receiver, values, incoming=[monitor[KNOWN]])

    def event(self, state, who, values, label="", incoming=(), at_once=False):
        (variables, monitor), program = state[who], self.guards.program(who)
        time = self.time(state, who, at_once)
        monitor = program.step(monitor, as_value(values), label, incoming, *time)
        self.broken |= {n for n, slot in program.invariants.items() if not monitor[TRUTHS][slot]}
        return state | {who: (variables | values, monitor)} | ({(who,): time[0]} if time else {})

    def time(self, state, who, at_once):
        return ()

    def evaluate(self, state, who, expression):
        return expression.evaluate(*(state[who][0][name] for name in expression.names))

    def distinct(self, states):
        return self.limit({self.key(state): state for state in states})

    def goes_on(self, seen):
        return self.limit(seen)

    def limit(self, states):
        if len(states) > self.most:
            raise TooMany
        return states

    def key(self, state):
        watched, parts = len(self.guards.plan.watched), []
        monitors = [monitor for _, monitor in state.values()]
        ages = [sorted({0, *(one[KNOWN][n][0] for one in monitors)}) for n in range(watched)]
        for variables, monitor in state.values():
            known = monitor[KNOWN]
            records = [(ages[n].index(known[n][0]), known[n][2:]) for n in range(watched)]
            rest = known[watched:], monitor[COUNT] > 0, monitor[VARIABLES], monitor[TRUTHS]
            parts.append((sorted(variables.items()), records, rest))
        return repr(parts)


class Sample(Search):
    """Some of the runs, where kept values and times leave the states without end."""

    def __init__(self, flow, seed, results=RESULTS, most=24):
        self.chance = random.Random(seed)
        super().__init__(flow, most, results)

    def time(self, state, who, at_once):
        """A clock may run backwards. A control message has the time of its test."""
        if not self.guards.plan.is_timed(who):
            return ()
        step = 0 if at_once else self.chance.choice([0, 0, 0, 0, 0.5, 1, 1, 2, 6, -1])
        return (state.get((who,), 0) + step,)

    def distinct(self, states):
        states = list(states)
        kept = self.chance.sample(states, min(len(states), self.most))
        return {id(state): state for state in kept}

    def goes_on(self, seen):
        return len(seen) < 4 * self.most
