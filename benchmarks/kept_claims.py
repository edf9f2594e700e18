"""Generated files with collections, kept values and time, and claims about them for the solver.

A claim says that a few formulas have certain truths at one event, in a run in which some others
have held. Each file gets one claim that a run has shown, which must not be proved impossible, and
one that no run has shown. If that one is proved, more runs are tried against it.
"""

import itertools
import random
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from hitherto_checker.conformance.generators.policies import FEATURES, Policy
from hitherto_checker.conformance.generators.random_source import RandomSource
from hitherto_checker.conformance.questions import formula_of
from hitherto_checker.smt.z3_process import Z3
from hitherto_checker.solver.problem import Held, Problem, Question, World
from hitherto_checker.solver.proof import prove_impossible
from hitherto_spec import parse_formula
from hitherto_spec.guards import syntax
from hitherto_spec.guards.oracle import Oracle
from hitherto_spec.guards.runs import moments
from hitherto_spec.guards.syntax import Definition, Formula, GuardFile, Keep, Named, Not
from hitherto_spec.guards.walking import features, roots, walk

Trace = list[dict[str, Any]]

_ALL = frozenset([*FEATURES, "core", "joins", "values", "structures", "text", "arithmetic"])
_FORMULAS = 4  # for each file
_FIRST_RUNS, _MORE_RUNS = 3, 12
_LONGEST = 10  # events
EFFORT = 60_000  # Z3's steps for one query; and not a time, so that the answers are repeatable


class Claim(NamedTuple):
    at: str | None
    held: tuple[Held, ...]
    truths: tuple[tuple[str, bool], ...]


@dataclass
class Case:
    rng: random.Random
    file: GuardFile  # each of its formulas is a guard
    trace: Trace

    @staticmethod
    def of(seed: int, longest: int = _LONGEST) -> "Case":
        rng = random.Random(seed)
        while True:
            question = Policy(RandomSource(rng.randrange), _ALL).question()
            formula, file = formula_of(question)
            if features(formula, file):
                break
        closed = [n for n in walk(formula, *roots(file)) if isinstance(n, Formula)]
        pool = [one for one in closed if not syntax.free_names(one) and one != syntax.TRUE]
        probes = [
            parse_formula(p, within=file) for k in file.kept.values() for p in _probes(rng, k)
        ]
        rng.shuffle(probes)
        chosen = [formula, *probes[:2], *rng.sample(pool, min(len(pool), _FORMULAS))]
        chosen = list(dict.fromkeys(chosen))[:_FORMULAS]
        chosen.append(rng.choice([syntax.Prev, syntax.Once])(rng.choice(chosen)))
        guards = {f"f{n}": Definition("guard", f"f{n}", body) for n, body in enumerate(chosen)}
        guards |= {f"not {n}": Definition("let", f"not {n}", Not(Named(n))) for n in guards}
        trace = [{"time": 0} | line for line in question["trace"][:longest]]
        return Case(rng, replace(file, definitions=guards), trace)

    def runs(self, count: int) -> list[Oracle]:
        """Like the generator's run, with its values, times and lifelines dealt out again."""
        rng, trace = self.rng, self.trace
        dealt: dict[str, list[Any]] = {}
        for name, value in (pair for line in trace for pair in line.get("set", {}).items()):
            dealt.setdefault(name, []).append(value)

        def another() -> Iterator[dict[str, Any]]:
            rate, is_steady = rng.choice([1, 1, 0.6]), rng.random() < 0.7
            for line in trace:
                values = {n: rng.choice(pool) for n, pool in dealt.items() if rng.random() < rate}
                time = (line if is_steady else rng.choice(trace))["time"]
                yield line | {"set": values, "time": time}

        return [Oracle(moments(list(another())), self.file) for _ in range(count)]

    def question(self, claim: Claim) -> Question:
        goal = syntax.And(tuple(Named(n if on else f"not {n}") for n, on in claim.truths))
        bodies = {name: one.body for name, one in self.file.definitions.items()}
        return Question(
            goal, claim.at, bodies, replace(World.of(self.file), held=claim.held), False
        )

    def claims(self, runs: Sequence[Oracle]) -> tuple[Claim, Claim | None]:
        """The rarest claim that these runs show, and one that they do not, among a few drawn."""
        rng = self.rng
        names = [name for name, one in self.file.definitions.items() if one.keyword == "guard"]
        places = [None, *sorted({line["lifeline"] for line in self.trace})]
        at, place = rng.choice(places), rng.choice(places)
        held = (Held(rng.choice([name := rng.choice(names), f"not {name}"]), place),)
        if rng.random() < 0.4 or not any(events(run, at, held) for run in runs):
            held = ()
        asked = rng.sample(names, min(len(names), rng.choice([2, 3, 5])))
        shown = Counter(
            tuple(e in run.named[name] for name in asked)
            for run in runs
            for e in events(run, at, held)
        )
        others = [t for t in itertools.product([False, True], repeat=len(asked)) if t not in shown]

        def claim(truths: Sequence[bool]) -> Claim:
            return Claim(at, held, tuple(zip(asked, truths, strict=True)))

        return claim(shown.most_common()[-1][0]), claim(rng.choice(others)) if others else None


def _probes(rng: random.Random, keep: Keep) -> Iterator[str]:
    """Formulas that turn on just what a kept name holds."""
    name, keys = keep.name, len(keep.writes[0].keys)

    def test(term: str) -> str:
        return f"{term} {rng.choice(['<', '<=', '==', '>', '>='])} {rng.choice([0, 1, 1, 2, 3])}"

    whole = rng.choice([name, name, f"old({name})", f"@{keep.at or 'A'}.{name}"])
    key = ", ".join(rng.choice("kkj") for _ in range(keys))
    one, before = (f"{t}[{key}]" if keys else t for t in (whole, f"old({name})"))
    yield from (test(one), f"defined({one})", f"{one} {rng.choice(['==', '<', '>'])} {before}")
    if keys:
        yield f"{rng.choice(['all', 'any'])}({test('b')} for a, b in {whole})"
        yield rng.choice([test(f"len({whole})"), test(f"sum(b for a, b in {whole})")])
        yield f"[{key}] in {whole}" if keys > 1 else f"{key} in {whole}"


def events(run: Oracle, at: str | None, held: Sequence[Held]) -> list[int]:
    """Those in question: their causal past is a run in which all of `held` has held."""
    lifelines = [moment.lifeline for moment in run.run]
    return [
        e
        for e, moment in enumerate(run.run)
        if at in (None, moment.lifeline)
        and all(
            d in run.named[h.name]
            for h in held
            for d in moment.past
            if h.at in (None, lifelines[d])
        )
    ]


def shows(run: Oracle, claim: Claim) -> bool:
    return any(
        all((e in run.named[name]) == truth for name, truth in claim.truths)
        for e in events(run, claim.at, claim.held)
    )


def is_proved_impossible(question: Question, z3: Z3) -> bool:
    return prove_impossible(Problem(question), z3)


class Trial(NamedTuple):
    has_held: bool
    proved: bool  # the claim that no run had shown
    contradicted: bool  # a claim was proved impossible, and a run shows it


def trial(seed: int, z3: Z3) -> Trial:
    case = Case.of(seed)
    shown, unshown = case.claims(case.runs(_FIRST_RUNS))
    is_wrong = is_proved_impossible(case.question(shown), z3)
    proved = unshown is not None and is_proved_impossible(case.question(unshown), z3)
    if proved and unshown is not None:
        is_wrong |= any(shows(run, unshown) for run in case.runs(_MORE_RUNS))
    return Trial(bool(shown.held), proved, is_wrong)
