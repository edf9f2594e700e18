"""Seeded formulas for the solver, and runs that could refute its `unsat` without its help."""

import itertools
import random
import time
from collections.abc import Iterator
from contextlib import closing

from hitherto import Guards
from hitherto_checker.smt.z3_process import Z3
from hitherto_checker.solver.problem import Problem, Question, World
from hitherto_checker.solver.search import load, unroll
from hitherto_spec import parse_formula
from hitherto_spec.guards.syntax import CONNECTIVES, OPERATORS

NAMED = "ABC"
LIFELINES = "ABCD"  # D is unnamed
SHORT = 4
# How often each is drawn. Any other connective of the syntax joins them, with a weight of 1.
_WEIGHTS = {"and": 3, "or": 1, "implies": 1, "iff": 1, "since": 1, "not": 3, "prev": 2}
_WEIGHTS |= {word: 1 for word in CONNECTIVES if word not in _WEIGHTS} | {"at": 3}
SHAPES = [OPERATORS[word] for word, weight in _WEIGHTS.items() for _ in range(weight)]


def atom(rng: random.Random) -> str:
    def term() -> str:
        return rng.choice(["x", f"@{rng.choice(NAMED)}.x"])

    roll = rng.random()
    if roll < 0.6:
        return rng.choice("ppq")
    if roll < 0.7:
        return f"on({rng.choice(NAMED)})"
    if roll < 0.74:
        return f"defined({term()})"
    return f"{term()} {rng.choice(['==', '!=', '<', '>='])} {rng.choice([term(), '0', '1'])}"


def formula(rng: random.Random, depth: int) -> str:
    if not depth:
        return atom(rng)
    operator = rng.choice(SHAPES)
    shape = operator.spellings[0]
    deep = formula(rng, depth - 1)
    if shape == "@":
        return f"@{rng.choice(NAMED)}({deep})"
    if operator.arity == 1:
        return f"{shape} ({deep})"
    other = formula(rng, max(rng.randrange(depth), rng.randrange(depth)))
    return f" {shape} ".join(f"({side})" for side in rng.sample([deep, other], 2))


def random_run(rng: random.Random, length: int) -> list[tuple]:
    """Events as (lifeline, senders, values). Each run has its own habits, so rare ones come up."""
    lifelines, bias = rng.sample(LIFELINES, rng.randint(1, 4)), rng.random()
    return [
        (
            rng.choice(lifelines),
            rng.sample(range(max(0, n - 5), n), min(n, rng.choice([0, 1, 1, 2]))),
            {name: rng.random() < bias for name in "pq" if rng.random() < 0.6}
            | ({"x": rng.choice([0, 1, 0, 1, 2, -1, 0.5, "a"])} if rng.random() < 0.4 else {}),
        )
        for n in range(length)
    ]


def random_trace(rng: random.Random, length: int) -> list[dict]:
    return [
        {"lifeline": lifeline, "recv": senders, "send": n, "set": values}
        for n, (lifeline, senders, values) in enumerate(random_run(rng, length))
    ]


class Refuter:
    """Looks for events at which formulas hold, with the monitor's own step."""

    def __init__(self, formulas: list[str]) -> None:
        text = "".join(f"guard g{n}: {one}\n" for n, one in enumerate(formulas))
        some = " or ".join(f"g{n}" for n in range(len(formulas)))
        compiled = Guards.parse(f"{text}invariant none: not ({some})")._compiled
        self._formulas = formulas
        self._programs = {name: compiled.program(name) for name in LIFELINES}
        self._start = {name: compiled.start(name, "same") for name in LIFELINES}
        self.held: set[str] = set()
        self.events = 0

    def _step(self, states: dict, history: list, lifeline: str, senders, values) -> tuple:
        program = self._programs[lifeline]
        state = program.step(states[lifeline], values, "", [history[n] for n in senders])
        self.events += 1
        if not state[5]:
            slots = zip(self._formulas, program.verdicts.values(), strict=False)
            self.held.update(one for one, slot in slots if state[4][slot])
        return states | {lifeline: state}, [*history, state[0]]

    def play(self, run: list[tuple]) -> None:
        states, history = self._start, []
        for event in run:
            states, history = self._step(states, history, *event)

    def play_all(self, length: int, states=None, history=()) -> None:
        """Every run of this length, over p and q, and x in unset, 0 and 1."""
        earlier = range(len(history))
        joins = [
            some for n in range(len(history) + 1) for some in itertools.combinations(earlier, n)
        ]
        for lifeline, senders, p, q, x in itertools.product(
            LIFELINES, joins, (False, True), (False, True), ({}, {"x": 0}, {"x": 1})
        ):
            after = self._step(
                states or self._start, history, lifeline, senders, {"p": p, "q": q} | x
            )
            if length > 1:
                self.play_all(length - 1, *after)


def without_short_witness(rng: random.Random) -> Iterator[str]:
    """Random runs weed out most formulas cheaply, and a search of all short runs the rest."""
    runs, met = [random_run(rng, SHORT) for _ in range(400)], set()
    with closing(Z3(time.monotonic() + 86_400)) as z3:
        while True:
            batch = [formula(rng, 4) for _ in range(100)]
            refuter = Refuter(batch)
            for run in runs:
                refuter.play(run)
            for text in batch:
                if text not in refuter.held and text not in met:
                    met.add(text)
                    problem = Problem(Question(parse_formula(text), None, {}, World()))
                    load(unroll(problem, SHORT, z3.poll), z3)
                    if z3.check() == "unsat":
                        yield text


def selection(count: int, seed: int) -> list[str]:
    """Formulas of depth 4 on three lifelines. A third are picked for having no short witness."""
    rng, hard = random.Random(seed), -(-count // 3)
    with closing(without_short_witness(rng)) as supply:
        return [*itertools.islice(supply, hard), *(formula(rng, 4) for _ in range(count - hard))]
