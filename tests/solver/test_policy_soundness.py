"""With collections, kept values and time, nothing that a run shows is ruled out (Q24 to Q28)."""

import time
from contextlib import closing

import pytest

from benchmarks import kept_claims
from benchmarks.kept_claims import Case, is_proved_impossible
from hitherto.guards.plan import Plan
from hitherto_checker.smt import smtlib
from hitherto_checker.smt.policies import cells, events, tables, values
from hitherto_checker.smt.policies.events import Event
from hitherto_checker.smt.policies.tables import Memory
from hitherto_checker.smt.policies.values import Values
from hitherto_checker.smt.policies.vocabulary import Vocabulary
from hitherto_checker.smt.z3_process import Z3
from hitherto_checker.solver import proof
from hitherto_checker.solver.decide import decide
from hitherto_checker.solver.problem import Question, World
from hitherto_spec import parse_guards
from hitherto_spec.guards import syntax
from hitherto_spec.guards.oracle import Oracle
from hitherto_spec.guards.runs import moments
from hitherto_spec.values import UNDEFINED

WIDTH = 4  # no collection in these runs is larger


@pytest.fixture
def z3():
    with closing(Z3(time.monotonic() + 86_400, 1_000_000)) as process:
        yield process


class Pinned:
    """A real event as its surroundings. A proof remembers of it only what a predicate would."""

    def __init__(self, encoded, oracle, earlier):
        self.values, self.oracle, self.events = encoded, oracle, [*earlier, self]
        self.plan, self.e = encoded.vocabulary.plan, len(earlier)
        self.moment, self.truths, self.variables = oracle.run[self.e], {}, {}
        self.previous = earlier[self.moment.history[-2]] if len(self.moment.history) > 1 else None
        role = self.plan.role(self.moment.lifeline)
        self.after = Event(encoded, self, self.plan.needed(role)).after
        if encoded.width is None:
            known, self.after = self.after, Memory.unknown(encoded, role)
            pairs = zip(
                known.columns(encoded, role), self.after.columns(encoded, role), strict=True
            )
            encoded.script.require(*(smtlib.same(one, other) for (one, _), (other, _) in pairs))

    def facts(self):
        for part, bit in self.truths.items():
            holds = self.oracle.holds(self.plan.parts[part].formula, self.e)
            yield bit if holds else smtlib.negate(bit)

    def latest(self, lifeline):
        d = self.oracle.latest(lifeline, self.e)
        return None if d is None else self.events[d]

    def is_first(self):
        return smtlib.truth(self.previous is None)

    def is_on(self, lifeline):
        return smtlib.truth(lifeline == self.moment.lifeline)

    def before(self, part):
        return self.previous.truths[part] if self.previous else smtlib.FALSE

    def at(self, lifeline, part):
        return known.truths[part] if (known := self.latest(lifeline)) else smtlib.FALSE

    def heard(self, seen):
        return smtlib.some(self.events[d].truths[seen] for d in self.moment.past - {self.e})

    def memory(self):
        return self.previous.after if self.previous else Memory.start(self.values)

    def view(self, lifeline):
        return known.after if (known := self.latest(lifeline)) else Memory.start(self.values)

    def time(self):
        return self.values.literal(self.oracle.times.get(self.e, 0)).number

    def read(self, term):
        if (value := self.oracle.value(term, self.e)) is UNDEFINED:
            return Values.UNDEFINED
        if not isinstance(value, list):
            return self.values.literal(value)
        # A list that is written out would be unrolled, even in a proof.
        symbol = self.variables.setdefault(term, self.values.unknown())
        self.values.script.require(self.values.equal(symbol, self.values.literal(value)))
        return symbol


def outcomes(oracle, width, z3):
    """Whether the encoding allows the run with its real truths, and whether with any others."""
    variables = [dict(moment.variables) for moment in oracle.run]
    vocabulary = Vocabulary(Plan(oracle.guards), {}, variables)
    encoded, pinned = Values(vocabulary, smtlib.Script(), width, followed=1), []
    encoded.functions._declared = True  # a whole run has too many applications to pair up
    key = encoded.literal(variables[-1].get("k"))
    encoded.script.require(encoded.equal(encoded.followed[0], key))
    for _ in oracle.run:
        pinned.append(Pinned(encoded, oracle, pinned))
    encoded.settle()
    truths = smtlib.every(fact for event in pinned for fact in event.facts())
    real = encoded.script.name(truths)
    z3.send("(reset)" + encoded.script.text())
    return z3.check([real], 3_000_000), z3.check([smtlib.negate(real)], 3_000_000 if width else 1)


@pytest.mark.slow
def test_a_search_gives_a_generated_run_its_truths(z3):
    found = {seed: outcomes(Case.of(seed).runs(1)[0], WIDTH, z3) for seed in range(100)}
    assert [seed for seed, (real, _) in found.items() if real != "sat"] == []
    # It leaves open only what a later doubt settles, such as whether two objects are equal.
    assert sum(other == "unsat" for _, other in found.values()) >= 90


@pytest.mark.slow
def test_a_proof_allows_a_generated_run_its_truths(z3):
    found = {seed: outcomes(Case.of(seed, 5).runs(1)[0], None, z3)[0] for seed in range(100, 150)}
    assert [seed for seed, real in found.items() if real == "unsat"] == []
    assert list(found.values()).count("sat") >= 40


@pytest.mark.slow
@pytest.mark.parametrize("first", [5000, 5050])
def test_no_run_contradicts_a_proof_about_a_generated_file(first):
    with closing(Z3(time.monotonic() + 86_400, kept_claims.EFFORT)) as z3:
        trials = {seed: kept_claims.trial(seed, z3) for seed in range(first, first + 50)}
    assert [seed for seed, trial in trials.items() if trial.contradicted] == []
    assert sum(trial.proved for trial in trials.values()) >= 12
    assert sum(trial.proved and trial.has_held for trial in trials.values()) >= 3


@pytest.mark.slow
def test_what_a_generated_run_shows_has_a_witness():
    for seed in range(20):
        case = Case.of(seed, 5)
        shown, _ = case.claims(case.runs(2))
        decision = decide(case.question(shown), time.monotonic() + 600)
        assert decision.outcome == "sat", seed
        assert kept_claims.shows(Oracle(moments(decision.witness), case.file), shown)


def line(time=0, **variables):
    return {"lifeline": "A", "time": time, "set": variables}


# Each is a file, a formula, and a run at whose end that holds: just what one rule must allow.
DELICATE = {
    "expiry raises a sum": (
        "keep s within 5 += n",
        "s > old(s) and n == 0 and prev s == 0",
        [line(0, n=-1), line(3, n=1), line(6, n=0)],
    ),
    "expiry lowers a sum": (
        "keep s within 5 += n",
        "s < old(s) and n == 0 and s > 0",
        [line(0, n=1), line(3, n=1), line(6, n=0)],
    ),
    "expiry mends a sum": (
        "keep s within 5 += n",
        "s == 1 and prev not defined(s)",
        [line(0, n="a"), line(3, n=1), line(6, n=0)],
    ),
    "a write lasts its whole window": (
        "keep t[k] within 5 = now() when p",
        "now() - t[k] == 5",
        [line(0, k=1, p=True), line(5, p=False)],
    ),
    "keys differ": (
        "keep t[k] += 1",
        "t[k] == 1 and t[j] == 2 and t[i] == 0 and t[h] == 3",
        [*[line(k=4)] * 3, line(k=2), line(k=2), line(k=1, j=2, i=3, h=4)],
    ),
    "a key changes": (
        "keep t[k] += 1",
        "t[k] == 1 and prev t[k] == 2",
        [line(k=1), line(k=1), line(k=2)],
    ),
    "items differ": (
        "",
        "any(a == 1 for a in xs) and any(a == 2 for a in xs) and not all(a < 3 for a in xs)",
        [line(xs=[1, 2, 3])],
    ),
    "addends cancel": (
        "",
        "sum(a for a in xs) == 1 and xs[0] == 5",
        [line(xs=[5, -4])],
    ),
    "two keys name one item": (
        "keep t[k] = true",
        "sum(1 for j in t if defined(xs[j])) > sum(1 for a in xs)",
        [line(xs=[7], k=0), line(k=-1)],
    ),
    "a loop adds twice": (
        "keep t[a] += 1 for a in xs",
        "t[k] == old(t)[k] + 2",
        [line(xs=[1, 1], k=1)],
    ),
    "a loop's last write wins": (
        "keep t[1] = a for a in xs",
        "t[1] == 2 and xs[0] == 1",
        [line(xs=[1, 2])],
    ),
    "a table shrinks": (
        "keep t[k] = 1 when p  drop t[k] when not p",
        "len(t) == 1 and prev len(t) == 2",
        [line(k=1, p=True), line(k=2), line(p=False)],
    ),
    "a view is stale": (
        "keep n at B += 1",
        "@B.n == 1 and prev @B.n == 1 and on(A)",
        [{"lifeline": "B", "send": "m"}, {"lifeline": "B"}, line() | {"recv": "m"}, line()],
    ),
}


def is_ruled_out(name, z3):
    text, formula, trace = DELICATE[name]
    file = parse_guards(f"{text}\nguard g: {formula}")
    oracle = Oracle(moments(trace), file)
    assert len(trace) - 1 in oracle.named["g"]
    question = Question(syntax.Named("g"), None, {"g": file.definitions["g"].body}, World.of(file))
    return is_proved_impossible(question, z3) or outcomes(oracle, None, z3)[0] != "sat"


@pytest.mark.parametrize("name", DELICATE)
def test_a_delicate_run_is_allowed(z3, name):
    assert not is_ruled_out(name, z3)


def expiry_only_lowers(patch):
    def expired(self, cell, now, real=cells._Fading.expired):
        rest = real(self, cell, now)
        self.values.script.require(f"(<= {self.read(rest).number} {self.read(cell).number})")
        return rest

    patch.setattr(cells._Fading, "expired", expired)


def all_expires_at_once(patch):
    patch.setattr(cells._Fading, "expired", cells.Cells.expired)


def a_window_is_open_at_its_end(patch):
    patch.setattr(cells.Cells, "is_recent", lambda s, time, now: f"(< (- {now} {time}) {s.window})")


def all_keys_are_one(patch):
    patch.setattr(tables, "same_key", lambda *_: smtlib.TRUE)


def every_event_reads_the_followed_key(patch):
    def after(self, real=proof._Step.after):
        state = real(self)
        self.encoding.follow(self._system.problem.goal)
        return state

    patch.setattr(proof._Step, "after", after)


def loops_share_a_round(patch):
    def any_round(self, over):
        return over.round_at(self.__dict__.setdefault("only_key", self.unknown()))

    patch.setattr(values.Values, "_any_round", any_round)


def a_loop_adds_once(patch):
    def total(self, over, addend):
        one = self._any_round(over)
        return self.choose(one.exists, addend(one), self.literal(0))

    patch.setattr(values.Values, "_any_total", total)


def a_view_is_always_blank(patch):
    patch.setattr(proof._Step, "view", lambda self, _: self.memory())


def a_loop_writes_nothing(patch):
    patch.setattr(events.Event, "_swept", lambda self, table, write: table)


@pytest.mark.parametrize(
    ("plant", "name"),
    [
        (expiry_only_lowers, "expiry raises a sum"),
        (all_expires_at_once, "expiry lowers a sum"),
        (a_window_is_open_at_its_end, "a write lasts its whole window"),
        (all_keys_are_one, "keys differ"),
        (every_event_reads_the_followed_key, "a key changes"),
        (loops_share_a_round, "items differ"),
        (a_loop_adds_once, "addends cancel"),
        (a_view_is_always_blank, "a view is stale"),
        (a_loop_writes_nothing, "a loop's last write wins"),
    ],
)
def test_a_planted_fault_is_caught(z3, monkeypatch, plant, name):
    plant(monkeypatch)
    assert is_ruled_out(name, z3)
