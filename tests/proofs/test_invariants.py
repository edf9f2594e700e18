"""The model of settlement is proved, its proof can fail, and it allows the oracle's runs."""

import dataclasses
import functools
import random
import re
from collections import Counter, defaultdict
from itertools import product
from typing import NamedTuple

import pytest
import z3

from hitherto_checker.conformance.generators.random_source import RandomSource
from hitherto_checker.conformance.generators.schedules import Walk
from hitherto_proofs.invariants import proof, runs
from hitherto_proofs.invariants import vocabulary as v
from hitherto_proofs.invariants.properties import LEMMAS, SAFETY, WITNESSES
from hitherto_proofs.invariants.transitions import TRANSITIONS
from hitherto_proofs.invariants.vocabulary import Rule, in_force, variables_in
from hitherto_spec.settlement import messages as m
from hitherto_spec.settlement.oracle import Machine
from hitherto_spec.settlement.state import overlap

STEPS = {step.name: step for step in TRANSITIONS}


def quietly(*_):
    pass


@pytest.fixture(scope="module")
def claims():
    return {claim.name: claim for claim in proof.claims(quietly)}


@pytest.mark.slow
def test_every_claim_is_proved_and_says_that_it_is_of_the_model(claims):
    assert {claim.status for claim in claims.values()} == {"proved"}
    assert all("model of settlement" in claim.statement for claim in claims.values())


def test_every_rule_is_needed_and_every_property_can_break():
    assert {rule for one in SAFETY for rule in one.needs} == set(Rule)
    assert all(one.needs for one in SAFETY)


@pytest.mark.slow
@pytest.mark.parametrize("rule", [Rule.STALE_ON_ABORT, Rule.LATE_AFTER_READS, Rule.KEY_WAITS])
def test_the_proof_fails_without_a_rule(monkeypatch, rule):
    monkeypatch.setattr(proof, "in_force", lambda: in_force(rule))
    found = proof.safety(quietly)
    assert {claim.status for claim in found} == {"failed"}
    assert "does not follow after `" in found[0].detail


def test_the_proof_fails_on_what_is_false_at_first():
    assert list(proof.gaps({"wrong": v.begun(v.T)}, [], quietly)) == [
        ("failed", "wrong does not follow in the first state")
    ]


def test_no_answer_is_unknown(monkeypatch):
    monkeypatch.setattr(proof, "EFFORT", 1)
    monkeypatch.setattr(runs, "EFFORT", 1)
    assert {claim.status for claim in proof.safety(quietly)} == {"unknown"}
    assert {claim.status for claim in proof.reachability(runs.Runs(TRANSITIONS))} == {"unknown"}


def test_a_model_that_never_commits_fails():
    never = dataclasses.replace(STEPS["decide"], requires=[z3.BoolVal(False)])
    search = runs.Runs(list((STEPS | {"decide": never}).values()))
    proved = {claim.name for claim in proof.reachability(search) if claim.status != "failed"}
    assert proved == {"can_abort", "can_undo_after_a_crash"}


@pytest.mark.slow
def test_the_search_finds_no_violation_with_every_rule():
    search = runs.Runs(TRANSITIONS)
    assert search.find(z3.Or(*[~one.formula for one in SAFETY]))[0] == "failed"


# The model's own formulas, run as Python.


class Access(NamedTuple):
    """The model's call: one scope of one of the machine's calls."""

    epoch: int
    number: int
    scope: tuple
    reads: bool
    prompt: bool


def python(formula):
    name, parts = formula.decl().name(), [python(child) for child in formula.children()]
    if name in ("and", "or"):
        return "(" + f" {name} ".join(parts) + ")"
    forms = {"not": "(not {})", "=>": "(not {} or {})", "=": "({} == {})", "distinct": "({} != {})"}
    forms |= {"if": "({1} if {0} else {2})", "true": "True", "false": "False"}
    forms |= {"owner": "{}.epoch", "reads": "{}.reads", "prompt": "{}.prompt"}
    forms |= {"earlier": "({} < {})", "overlap": "overlap({}.scope, {}.scope)"}
    if name in forms:
        return forms[name].format(*parts)
    if name in Rule.__members__:
        return f"(model.without is not Rule.{name})"
    return f"(({', '.join(parts)},) in model.facts[{name!r}])" if parts else name


@functools.cache
def cases(formula, form=None):
    """A function for the elements, in the places of `form`'s variables, that make it true."""
    names = list(map(str, variables_in(formula) if form is None else form.children()))
    loops = "".join(f" for {x} in model.{'calls' if x in 'AB' else 'txs'}" for x in names)
    row = "".join(f"{x}, " for x in names)
    code = f"lambda model, c, t: {{({row}) for _ in [0]{loops} if {python(formula)}}}"
    return eval(code, {"overlap": overlap, "Rule": Rule})


@functools.cache
def runnable(name):
    step = STEPS[name]
    changes = {r.name(): cases(truth, v.STATE[r]) for r, truth in step.changes.items()}
    return [cases(~requirement) for requirement in step.requires], changes


class NotAllowed(AssertionError):
    pass


class Model:
    def __init__(self, without=None):
        self.without, self.txs, self.calls = without, [], []
        self.facts, self.taken = defaultdict(set), Counter()

    def do(self, name, *subjects):
        objections, changes = runnable(name)
        for x in subjects:
            if any(objection(self, x, x) for objection in objections):
                raise NotAllowed(f"{name} {x}")
            self.facts |= {relation: truth(self, x, x) for relation, truth in changes.items()}
            self.taken[name] += 1

    def has(self, relation, subject):
        return (subject,) in self.facts[relation]

    def somewhere(self, formula):
        return bool(cases(formula)(self, None, None))


def replayed(detail, without=None):
    """The last state of a run, from the words in which it is told."""
    model, subjects = Model(without), {"T1": 1, "T2": 2, "": None}
    for epoch, call in enumerate("ab", 1):
        kind = "".join(re.findall(rf"\b{call} is (.*?) of T{epoch}", detail))
        scope = () if "the calls overlap" in detail else (call,)
        prompt = kind in ("an optimistic read", "a reversible call")
        subjects[call] = Access(epoch, 1, scope, "read" in kind, prompt)
    model.txs, model.calls = [1, 2], [subjects["a"], subjects["b"]]
    for relation, words in {"same_key": "have one key", "siblings": "are siblings"}.items():
        model.facts[relation] = {(1, 2), (2, 1)} if words in detail else set()
    for move in detail.split("\n")[-1].split(", "):
        name, _, subject = move.partition(" ")
        model.do(name, subjects[subject])
    return model


def test_each_run_that_is_told_is_a_run(claims):
    for witness in WITNESSES:
        assert replayed(claims[witness.name].detail).somewhere(witness.end)
    for one in SAFETY:
        for rule in one.needs:
            detail = claims[f"{one.name} needs {rule.name.lower()}"].detail
            assert replayed(detail, rule).somewhere(~one.formula)


# The oracle's steps, as sequences of the model's transitions.

BROKEN = [~formula for formula in (*(one.formula for one in SAFETY), *LEMMAS.values())]


def accesses(epoch, entry):
    reads = entry.call.kind == "read"
    for scope in dict.fromkeys(entry.call.scopes):
        prompt = scope not in entry.guarded if reads else entry.call.kind == "reversible"
        yield Access(epoch, entry.number, scope, reads, prompt)


def is_finished(entry):
    ends = {"read": [], "reversible": ["failed", "undone"]}.get(entry.call.kind, ["done"])
    return entry.state in ["dropped", "abandoned", *ends]


def is_decided(tx):
    return tx.committed or tx.declined


def is_aborted(tx):
    return not tx.undecided and not is_decided(tx)


class Follower:
    def __init__(self, oracle):
        self.oracle, self.model, self.known = oracle, Model(), {}
        enter = oracle.enter

        def entered(tx):  # a duplicate may begin and settle in one step
            self.known[tx.epoch] = tx
            enter(tx)

        oracle.enter = entered

    def follow(self, command):
        model, oracle = self.model, self.oracle
        live = [epoch for epoch in self.known if not model.has("settled", epoch)]
        actions = oracle.step(command)
        if actions == [m.Reject()]:
            return
        if isinstance(command, m.Crash):
            model.do("crash", None)
            self.known |= oracle.unsettled
            return
        txs = [self.known[epoch] for epoch in live] + self.begin()
        self.obey(command)
        model.do("abort", *(x.epoch for x in txs if is_aborted(x) > model.has("aborted", x.epoch)))
        for tx in txs:
            self.advance(tx, [action for action in actions if action.epoch == tx.epoch])
        model.do("record", *(action.epoch for action in actions if isinstance(action, m.Record)))
        self.compare(txs)

    def begin(self):
        model = self.model
        new = [tx for epoch, tx in self.known.items() if epoch not in model.txs]
        model.txs += [tx.epoch for tx in new]
        for tx, other in product(new, self.known.values()):
            for relation, field in {"same_key": "key", "siblings": "group"}.items():
                if tx is not other and None is not getattr(tx, field) == getattr(other, field):
                    model.facts[relation] |= {(tx.epoch, other.epoch), (other.epoch, tx.epoch)}
        model.do("begin", *(tx.epoch for tx in new))
        return new

    def obey(self, command):
        model = self.model
        match command:
            case m.Call(epoch):
                every = [a for entry in self.known[epoch].calls for a in accesses(epoch, entry)]
                new = [a for a in every if a not in model.calls]
                model.calls += new
                model.do("take", *new)
            case m.Report(epoch, number):  # the end of a look-up is no transition
                model.do("report", *(a for a in self.of(epoch, number) if model.has("busy", a)))
            case m.Pick(epoch):
                model.do("pick", epoch)

    def advance(self, tx, actions):
        model, epoch = self.model, tx.epoch
        for entry in filter(is_finished, tx.calls):
            new = [a for a in self.of(epoch, entry.number) if not model.has("finished", a)]
            model.do("acknowledge" if entry.reached else "drop", *new)
        if m.Open(epoch) in actions:
            model.do("open", epoch)
        if tx.committed and not model.has("decided", epoch):
            model.do("decide", epoch)
        for action in actions:
            match action:
                case m.Run(_, number):
                    at_once = tx.calls[number - 1].call.kind in ("read", "reversible")
                    model.do("run" if at_once else "release", *self.of(epoch, number))
                case m.Undo(_, number):
                    model.do("undo", *self.of(epoch, number))
                case m.Settle():
                    model.do("decline" if tx.declined else "settle", epoch)

    def of(self, epoch, number):
        return [a for a in self.model.calls if (a.epoch, a.number) == (epoch, number)]

    def compare(self, txs):
        """The model's state must be the oracle's, in memory and in the ledger."""
        model, oracle = self.model, self.oracle
        assert [e for e in model.txs if not model.has("settled", e)] == list(oracle.unsettled)
        for tx in txs:
            assert model.has("aborted", tx.epoch) == is_aborted(tx)
            self.compare_calls("", tx.epoch, tx)
        for epoch, tx in oracle.unsettled.items():
            assert model.has("recorded", epoch) == (epoch in oracle.records)
            self.compare_calls("saved_", epoch, oracle.records.get(epoch))
            jobs = [entry.number for entry in tx.calls if entry.job in ("run", "undo")]
            busy = {a for (a,) in model.facts["busy"] if a.epoch == epoch}
            assert busy == {a for number in jobs for a in self.of(epoch, number)}
        assert {(a.epoch, (a.scope, not a.reads)) for (a,) in model.facts["relied"]} <= (
            oracle.reliances
        )

    def compare_calls(self, prefix, epoch, tx):
        assert self.model.has(f"{prefix}decided", epoch) == (tx is not None and is_decided(tx))
        tests = {"taken": bool, "started": lambda entry: entry.reached, "finished": is_finished}
        for relation, test in tests.items():
            entries = filter(test, tx.calls if tx else [])
            held = {a for (a,) in self.model.facts[prefix + relation] if a.epoch == epoch}
            assert held == {a for entry in entries for a in self.of(epoch, entry.number)}


def followed(seed, machine=Machine):
    follower, walk = Follower(machine()), Walk(RandomSource(random.Random(seed).randrange))
    for _ in range(60):
        follower.follow(walk.command(follower.oracle))
    return follower.model


@pytest.mark.slow
def test_the_oracles_runs_are_runs_of_the_model():
    taken = Counter()
    for seed in range(400):
        model = followed(seed)
        assert not any(map(model.somewhere, BROKEN)), seed
        taken += model.taken
    assert min(taken[name] for name in STEPS) >= 50, taken


@pytest.mark.parametrize(
    ("method", "wrong", "refused"),
    [
        ("late", lambda *_: False, "take"),
        ("clear_to_start", lambda *_: True, "run"),
        ("spoil_readers", lambda *_: None, "settle"),
    ],
)
def test_a_wrong_oracles_runs_are_not(method, wrong, refused):
    machine = type("Wrong", (Machine,), {method: wrong})
    with pytest.raises(NotAllowed, match=refused):
        [followed(seed, machine) for seed in range(300)]
