import pytest
from hypothesis import given
from hypothesis import strategies as st

from hitherto import Guards
from hitherto_checker import TraceError, check
from hitherto_checker.checking import explanation
from hitherto_checker.checking.evaluation import causal_order, evaluate
from hitherto_checker.checking.trace import NONE, Trace
from hitherto_checker.readers.inputs import Options, read_inputs
from hitherto_spec import parse_formula, show_formula, verdicts
from hitherto_spec.guards.oracle import Oracle
from hitherto_spec.guards.runs import moments
from hitherto_spec.guards.syntax import GuardFile
from hitherto_spec.values import look_up, spell
from tests.strategies import FORMULAS, NAMED, reorderings, runs
from tests.support import REVIEW

TRACE = [
    {"lifeline": "B", "set": {"p": True}},
    {"lifeline": "B", "set": {"p": False, "status": "ok"}, "send": "m", "event": "merge_pr"},
    {"lifeline": "A", "set": {"q": True, "args": {"amount": 1}}},
    {"lifeline": "A", "set": {"q": False}, "recv": "m"},
    {"lifeline": "A", "decide": "g"},
]


def decision(formula):
    """The decision, recorded wrongly so that it is explained whichever way it goes."""
    result = not verdicts(formula, TRACE)[-1]
    guards = Guards.parse(f"guard g at A: {formula}")
    (finding,) = check(guards, [*TRACE[:-1], TRACE[-1] | {"result": result}]).violations
    return finding


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("q or true", ["true is true"]),
        ("q and true", ["q is false: q = false, set at A #2 (line 4)"]),
        ("q -> p", ["q is false: q = false, set at A #2 (line 4)"]),
        ("@C(p)", ["@C(p) is false: no C event is known"]),
        ("@B.p", ["@B.p is false: @B.p = false at B #2 (line 2)"]),
        ("prev q", ["prev q is false: the event before is A #2 (line 4)", "q is false: q = false"]),
        ("once q", ["once q is true: `q` held at A #1 (line 3)", "q is true: q = true"]),
        ("once p", ["once p is false: `p` has held at no event of A", "p is false: p is not set"]),
        (
            "seen p",
            [
                "seen p is true: `p` held at B #1 (line 1), in the causal past",
                "p is true: p = true",
            ],
        ),
        (
            "@B(historically not p)",
            [
                "@B(historically not p) is false: the latest B event known is B #2 (line 2)",
                "historically not p is false: `not p` failed at B #1 (line 1)",
                "p is true: p = true",
            ],
        ),
        (
            "not @B(true) since q",
            [
                "not @B(true) since q is false: `q` last held at A #1 (line 3), and later "
                "`not @B(true)` failed at A #3 (line 5)",
                "@B(true) is true: the latest B event known is B #2 (line 2)",
                "true is true",
            ],
        ),
    ],
)
def test_arguments(formula, expected):
    assert [line.strip() for line in decision(formula).reason.splitlines()[1:]] == expected


def test_evidence_is_data():
    cited = decision('@B.status == "bad"').evidence
    assert [(c.lifeline, c.index, c.line, c.event, c.values) for c in cited] == [
        ("A", 3, 5, "", {}),
        ("B", 2, 2, "merge_pr", {"status": "ok"}),
    ]


@given(FORMULAS, runs(), st.data())
def test_what_arguments_cite_is_what_the_oracle_finds(formula, lines, data):
    lines = [lines[n] for n in data.draw(reorderings(lines, causal=False))]
    compiled = Guards.parse(f"guard g: seen ({show_formula(formula)}) or x.a.b == y")._compiled
    trace = Trace(compiled.plan)
    for name, events in read_inputs([lines], Options(), {}, print):
        trace.add(name, events, lambda *_: None)
    trace.close()
    past = explanation.History(evaluate(compiled, trace, causal_order(trace), lambda *_: None))
    run = moments(lines)
    oracle = Oracle(run, GuardFile())
    holding, seen = oracle.where(formula), compiled.plan.sticky[-1]
    (body,) = compiled.plan.parts[seen].operands
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(explanation, "_MILESTONE", 2)  # so that short runs use remembered answers
        for e in data.draw(st.permutations(range(len(run)))):
            for lifeline in NAMED:
                latest = oracle.latest(lifeline, e)
                assert past.latest_known(lifeline, e) == (NONE if latest is None else latest)
            for truth in (True, False):
                fitting = [d for d in run[e].history if (d in holding) == truth]
                assert past.last_with(body, truth, e) == max(fitting, default=NONE)
            if holding & run[e].past:
                assert past.witness(seen, e) in holding & run[e].past
            assert repr(past.value("x.a", e)[0]) == repr(look_up(run[e].variables, "x.a"))


@given(FORMULAS, runs())
def test_log_order_is_the_run_in_which_each_line_hears_from_the_one_before(formula, lines):
    text = show_formula(formula)
    chained = [line | {"send": n, "recv": [n - 1] * (n > 0)} for n, line in enumerate(lines)]
    pairs = list(zip(verdicts(parse_formula(text), lines), verdicts(text, chained), strict=True))
    decided = [line | {"decide": "g"} for line in lines]
    report = check(Guards.parse(f"guard g: {text}"), decided, log_order=True)
    expected = [(n, causal) for n, (causal, logged) in enumerate(pairs, 1) if causal != logged]
    assert [(finding.line, finding.value) for finding in report.log_order] == expected
    for finding in report.log_order:
        assert finding.reason.startswith(f"read as one log, g is {spell(not finding.value)}")
    assert len([finding.reason for finding in report.blocked]) == [c for c, _ in pairs].count(False)


@pytest.mark.parametrize(
    ("formula", "warning"),
    [
        ('not @B(stauts == "failed")', "variable `stauts` is never set; did you mean `status`?"),
        ("status", "variable `status` is never set on A; did you mean `@B.status`?"),
        ("args.amout > 1", "`args.amout` never has a value; did you mean `args.amount`?"),
        (
            "@B.status > 100",
            "`status` is compared with a number, but its values are of kind string",
        ),
        (
            "args.amount",
            "`args.amount` is compared with a boolean, but its values are of kind number",
        ),
        ("@b(q)", "lifeline `b` has no event; did you mean `B`?"),
        ('@B.event == "merge"', "event label `merge` never occurs; did you mean `merge_pr`?"),
        ('event in ["", "merge_pr"]', "event label `merge_pr` never occurs on A, but on B"),
        ('seen (status == "ok" and event == "merge_pr") and args.amount > 0', None),
    ],
)
def test_warnings_of_names_that_the_run_never_has(formula, warning):
    report = check(Guards.parse(f"guard g at A: {formula}"), TRACE)
    assert report.warnings == ([warning] if warning else [])


def test_a_variable_close_to_a_declared_one_gets_a_warning():
    trace = [{"lifeline": "A", "set": {"status": "a", "stauts": "b", "other": 1}}]
    report = check(Guards.parse('var status: str invariant i: status == "a"'), trace)
    assert report.warnings == [
        "<lines>:1: `stauts` is set, but is not declared; did you mean `status`?"
    ]


def test_a_lifeline_in_another_letter_case_gets_a_warning():
    guards = Guards.parse("invariant i at Pay: true")
    report = check(guards, [{"lifeline": "Pay"}, {"lifeline": "pay "}])
    assert report.warnings == ["lifeline `pay ` is not `Pay`, so its events count apart"]
    with pytest.warns(UserWarning, match="the guards name 'Pay'"):
        guards.monitor("pay")


def test_decisions_without_any_guard_are_said_to_be_unchecked():
    report = check(Guards.parse("invariant i: true"), TRACE)
    assert report.warnings == ["no guard is given, so 1 decision of `g` went unchecked"]


@pytest.mark.parametrize("text", ["guard g: true", "invariant i at Nobody: false"])
def test_checking_nothing_is_an_error(text):
    with pytest.raises(TraceError, match="nothing was checked"):
        check(Guards.parse(text), TRACE[:-1])


def test_checking_twice_gives_the_same_report():
    guards, trace = Guards.load(REVIEW), REVIEW.parent / "wrong_candidate.jsonl"
    first = check(guards, trace, verdicts=True)
    assert first.violations
    assert first == check(guards, trace, verdicts=True)
    assert first != check(guards, REVIEW.parent / "failure_seen.jsonl", verdicts=True)


def test_keys_that_no_guard_reads_are_left_out_and_change_no_verdict():
    guards = Guards.parse("invariant i: a.x == 1 and b.c.d == 2 and len(w) == 2")
    values = {"a": {"x": 1, "t": 1, "y": 2}, "b.c": {"d": 2}, "w": {"k": 1, "l": 2}}
    assert check(guards, [{"lifeline": "A", "set": values}]).result == "holds"
    for change in {"a": [{"x": 1}]}, {"a": {"y": 1}}, {"b.c": {"e": 2}}, {"w": {"k": 1}}:
        assert check(guards, [{"lifeline": "A", "set": values | change}]).result == "violated"
    declared = Guards.parse("var a.x: int\nvar a.t: int\ninvariant i: a.x == 1")
    with pytest.raises(TraceError, match=r"a\.t"):
        check(declared, [{"lifeline": "A", "set": {"a": {"x": 1, "t": "text"}}}])
