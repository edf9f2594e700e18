"""Nothing that some run shows to hold may be proved impossible."""

import random
import re
import time
from contextlib import closing
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks import formulas
from hitherto_checker import sat
from hitherto_checker.smt import horn, regexes, smtlib
from hitherto_checker.smt.z3_process import Z3
from hitherto_checker.solver import proof
from hitherto_checker.solver.problem import Problem, Question, World
from hitherto_checker.solver.proof import Abstraction, _Step, monotonicity
from hitherto_checker.solver.search import unroll
from hitherto_spec import parse_formula, parse_guards, verdicts
from hitherto_spec.guards import syntax
from hitherto_spec.guards.oracle import Oracle
from hitherto_spec.guards.runs import moments
from tests.strategies import FORMULAS, LIFELINES, runs

FEW = settings(max_examples=settings().max_examples // 4)


@pytest.fixture(scope="module")
def z3():
    with closing(Z3(time.monotonic() + 86_400)) as process:
        yield process


def description(parts, trace, at=None, lifelines=()):
    """The problem that says of each part just what is true of it at the trace's last event."""
    facts = [part if verdicts(part, trace)[-1] else syntax.Not(part) for part in parts]
    return Problem(Question(syntax.And(tuple(facts)), at, {}, World(tuple(lifelines))))


def assert_allowed(problem, size, z3):
    assert not proof.prove_impossible(problem, z3)
    z3.send("(reset)" + unroll(problem, size, z3.poll).script.text())
    assert z3.check(effort=20_000_000) != "unsat"


@FEW
@given(st.lists(FORMULAS, min_size=1, max_size=3), runs(), st.booleans(), st.booleans())
def test_what_a_run_shows_is_allowed_over_the_whole_language(z3, parts, trace, pinned, closed):
    trace = trace[:7]
    at = trace[-1]["lifeline"] if pinned else None
    assert_allowed(description(parts, trace, at, LIFELINES * closed), len(trace), z3)


@pytest.mark.parametrize("seed", range(FEW.max_examples))
def test_a_close_description_of_a_run_is_allowed(z3, seed):
    rng = random.Random(seed)
    trace = formulas.random_trace(rng, 7)
    parts = [parse_formula(formulas.formula(rng, rng.randint(1, 3))) for _ in range(5)]
    assert_allowed(description(parts, trace, trace[-1]["lifeline"]), len(trace), z3)


@pytest.mark.parametrize("seed", range(FEW.max_examples // 2))
def test_a_run_within_declared_types_is_allowed(z3, seed):
    rng = random.Random(seed)
    declared, choices = rng.choice(
        [("int", [-1, 0, 1, 2]), ("number", [0, 0.5, 1]), ('0 | 1 | "a" | null', [0, 1, "a", None])]
    )
    trace = formulas.random_trace(rng, 6)
    for line in trace:
        line["set"] |= {"x": rng.choice(choices)} if "x" in line["set"] else {}
    parts = [parse_formula(formulas.formula(rng, rng.randint(0, 2))) for _ in range(8)]
    world = World.of(
        parse_guards(f"lifelines A, B, C, D var p: bool var q: bool var x: {declared}")
    )
    assert_allowed(Problem(replace(description(parts, trace).question, world=world)), 6, z3)


class ActualStates:
    """The states of a run's events (spec/solver.md, Q9), by the oracle. Values are left open."""

    def __init__(self, system, trace):
        self.system, self.run = system, moments(trace)
        self.oracle = Oracle(self.run, syntax.GuardFile())
        self.holding = [self.oracle.where(formula) for formula, _ in system.plan.parts]

    def role(self, e):
        lifeline = self.run[e].lifeline
        return lifeline if lifeline in self.system.roles else None

    def is_record(self, record, e):
        event = None if e is None else self.run[e]
        bits = [(record.exists, event), (record.has_previous, event and len(event.history) > 1)]
        bits += [(bit, e in self.holding[part]) for part, bit in record.truths.items()]
        bits += [(bit, event and t.path in event.variables) for t, bit in record.is_set.items()]
        return smtlib.every(bit if actual else smtlib.negate(bit) for bit, actual in bits)

    def is_state(self, state, e):
        views = [
            self.is_record(view, None if e is None else self.oracle.latest(name, e))
            for name, view in state.views.items()
        ]
        return smtlib.both(self.is_record(state.own, e), *views)

    def reach(self, events):
        """Each role's predicate, as true of just the blank state and those of `events`."""
        for number, role in enumerate(self.system.roles):
            encoder = self.system.encoding()
            state = self.system.any_state(role, encoder)
            own = [None, *(e for e in events if self.role(e) == role)]
            parameters = " ".join(f"({name} {sort})" for name, sort in encoder.script.variables)
            body = smtlib.some(self.is_state(state, e) for e in own)
            yield f"(define-fun reach{number} ({parameters}) Bool {body})"


@pytest.mark.parametrize("seed", range(FEW.max_examples))
def test_each_event_of_a_run_is_a_step_of_the_clauses(z3, seed):
    """The induction step of Q12."""
    rng = random.Random(seed)
    parts = tuple(parse_formula(formulas.formula(rng, rng.randint(1, 3))) for _ in range(8))
    problem = Problem(Question(syntax.And(parts), None, {}, World()))
    system = Abstraction(problem, z3.poll, linear=True)
    actual = ActualStates(system, formulas.random_trace(rng, 16))
    z3.send("(reset)")
    for e, event in enumerate(actual.run):
        step = _Step(system, actual.role(e))
        step.script.require(actual.is_state(step.after(), e))
        step.script.require(actual.is_state(step._old, [None, *event.history][-2]))
        script = "\n".join([*actual.reach(event.past - {e}), step.script.text()])
        assert z3.send(f"(push) {script} (check-sat) (pop)") == "sat", e


@given(FORMULAS, runs())
def test_rising_and_falling_parts_do_so(formula, trace):
    plan, run = Problem(Question(formula, None, {}, World())).plan, moments(trace)
    for parts, wrong_way in zip(monotonicity(plan), ((True, False), (False, True)), strict=True):
        for part in parts:
            truths = verdicts(plan.parts[part].formula, trace)
            steps = [e.history[-2:] for e in run if len(e.history) > 1]
            assert wrong_way not in [(truths[before], truths[now]) for before, now in steps]


@pytest.mark.slow
def test_generated_formulas():
    chosen = formulas.selection(60, seed=2)
    answers = {formula: sat(formula=formula, timeout=300)[0] for formula in chosen}
    unsat = [formula for formula, answer in answers.items() if answer.result == "unsat"]
    assert len(unsat) >= 15
    for formula in answers.keys() - set(unsat):
        assert verdicts(formula, answers[formula].witness)[-1]
    control = "prev @B(p) and @B(not p)"
    refuter, rng = formulas.Refuter([*unsat, control]), random.Random(0)
    refuter.play_all(2)
    for _ in range(1000):
        refuter.play(formulas.random_run(rng, 15))
    assert refuter.held == {control}


def test_a_wrong_invariant_is_not_taken_for_a_proof(z3):
    system = Abstraction(
        Problem(Question(parse_formula("p"), None, {}, World())), z3.poll, linear=True
    )
    (sorts,) = system.predicates().values()
    parameters = " ".join(f"(x{n} {sort})" for n, sort in enumerate(sorts))
    for body in ("true", "false", "(not x0)"):
        model = f"((define-fun reach0 ({parameters}) Bool {body}))"
        assert not horn.is_solution(model, list(system.clauses()), z3)


pieces = st.sampled_from(
    ["a", "b", "K", ".", r"\w", r"\W", r"\d", "[^a]", " ", r"\n", "(?i:k)", "(?s:.)"]
)
bodies = st.recursive(
    pieces,
    lambda inner: st.one_of(
        st.builds("{}{}".format, inner, inner),
        st.builds("({}|{})".format, inner, inner | st.just("")),
        st.builds(
            "(?:{}){}".format, inner, st.sampled_from(["*", "+", "?", "{2}", "{0,2}?", "{2,}"])
        ),
    ),
    max_leaves=3,
)
patterns = st.builds(
    "{}{}{}{}{}".format,
    st.sampled_from(["", "(?i)", "(?m)", "(?s)", "(?a)", "(?ai)"]),
    st.sampled_from(["", "^", r"\A", r"\b"]),
    bodies,
    st.sampled_from(["", "$", r"\Z", r"\b"]),
    st.sampled_from(["", "", "|b$"]),
)
texts = st.lists(st.text("aab kK\n\u212aé٣\U000e0041", max_size=4), min_size=6, max_size=6)


def members(z3, translator, language, candidates):
    pairs = [translator.text(text) for text in candidates]
    z3.send("(reset) (declare-const s String)" + translator.alphabet())
    query = "(push) (assert (str.in_re s {})) (assert (str.in_re s {})) (check-sat) (pop)"
    return [{"sat": True, "unsat": False}[z3.send(query.format(one, language))] for one in pairs]


@given(patterns, texts)
def test_a_translated_regex_matches_what_python_s_does(z3, pattern, candidates):
    translator = regexes.Translator()
    try:
        language = translator.search(pattern)
    except regexes.Inexpressible:
        return
    candidates.append(regexes.sample(pattern))
    expected = [bool(re.search(pattern, text)) for text in candidates]
    assert members(z3, translator, language, candidates) == expected


@FEW
@given(texts)
def test_order_and_substrings_as_regexes(z3, candidates):
    translator, pivot = regexes.Translator(), candidates[0]
    candidates += [pivot[1:], pivot[:-1], pivot + "\0"]
    above, parts = translator.above(pivot), translator.parts_of(pivot)
    assert members(z3, translator, above, candidates) == [text > pivot for text in candidates]
    assert members(z3, translator, parts, candidates) == [text in pivot for text in candidates]
