"""The report, rule by rule: the table, the examples, and JUnit XML."""

import json
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hitherto import Guards
from hitherto_checker import Rule, TraceError, check
from hitherto_checker.checking.explanation import TraceExplainer
from hitherto_spec import parse_formula, show_formula, verdicts
from hitherto_spec.guards import syntax
from tests.strategies import FORMULAS, runs
from tests.support import ROOT

GUARDS = """
invariant small: event == "pay" -> amount < 10
invariant positive at A: event == "pay" -> amount > 0
invariant idle: event == "sleep" -> false
guard rich: amount > 15
guard unasked: true
"""
LINES = [
    {"run": "mon", "lifeline": "A", "event": "pay", "set": {"amount": 20}},
    {"run": "mon", "lifeline": "B", "event": "pay", "set": {"amount": 11}},
    {"run": "mon", "lifeline": "A", "decide": "rich"},
    {"run": "mon", "lifeline": "B", "decide": "rich"},
    {"run": "tue", "lifeline": "A", "event": "pay", "set": {"amount": 1}},
    {"run": "tue", "lifeline": "A", "decide": "rich", "result": True},
    {"run": "wed", "lifeline": "A", "event": "pay", "set": {"amount": 12}},
    {"run": "wed", "lifeline": "A", "event": "pay", "denied": ["small"]},
    {"run": "wed", "lifeline": "A", "event": "pay", "denied": ["small"], "observed": True},
]


def cases(path):
    return {case.get("name"): case for case in ElementTree.parse(path).iter("testcase")}


def test_the_table_is_the_same_in_text_json_and_python(cli, write):
    files = write("g", GUARDS), write("t", LINES)
    assert cli("check", *files).stdout.split("\n")[:7] == [
        "rule      triggered  violated  in runs  blocked",
        "small             5         3        2        1",
        "positive          3         0        0        0",
        "idle          never         0        0        0",
        "rich              3         1        1        1",
        "unasked       never         0        0        0",
        "",
    ]
    rules = check(*files).rules
    assert rules[0] == Rule(
        name="small", kind="invariant", triggered=5, violated=3, runs=("mon", "wed"), blocked=1
    )
    assert rules[3] == Rule(
        name="rich", kind="guard", triggered=3, violated=1, runs=("tue",), blocked=1
    )
    printed = json.loads(cli("check", *files, "--json").stdout)["rules"]
    assert printed == [vars(rule) | {"runs": list(rule.runs)} for rule in rules]


@pytest.mark.parametrize(
    ("body", "times"),
    [
        ("p -> r", 4),
        ("p -> q -> r", 2),
        ("(p -> r) and (q -> r)", 6),
        ("p -> (q -> r) and (not q and r -> false)", 3),
        ("(p -> r) and q", 8),
        ("not p or r", 8),
        ("named", 4),
        ("needs(q)", 4),
    ],
)
def test_what_triggers_an_invariant(body, times):
    guards = Guards.parse(f"let named = p -> r\nlet needs(x) = x == true -> r\ninvariant i: {body}")
    values = [{"p": n & 1 > 0, "q": n & 2 > 0, "r": n & 4 > 0} for n in range(8)]
    (rule,) = check(guards, [{"lifeline": "A", "set": one} for one in values]).rules
    assert rule.triggered == times


def trigger(formula):
    if isinstance(formula, syntax.Implies):
        return f"({show_formula(formula.left)}) and ({trigger(formula.right)})"
    if isinstance(formula, syntax.And):
        return " or ".join(f"({trigger(part)})" for part in formula.parts)
    return "true"


@given(st.lists(FORMULAS, min_size=4, max_size=4), runs())
def test_triggers_agree_with_the_oracle(formulas, lines):
    text = "(({}) -> ({})) and (({}) -> ({}))".format(*map(show_formula, formulas))
    (rule,) = check(Guards.parse(f"invariant i: {text}"), lines, lenient=True).rules
    assert rule.triggered == sum(verdicts(trigger(parse_formula(text)), lines))
    assert rule.violated == verdicts(text, lines).count(False) <= rule.triggered


def test_shared_parts_are_counted_once():
    lets = [f"let d{n + 1} = d{n} and (y -> d{n})" for n in range(40)]
    guards = Guards.parse("\n".join(["let d0 = x -> y", *lets, "invariant i: d40"]))
    lines = [{"lifeline": "A", "set": {"x": x, "y": True}} for x in (True, False, True)]
    assert check(guards, lines).rules[0].triggered == 2


def test_every_rule_has_an_example_and_nothing_else_is_explained(cli, write, monkeypatch):
    explained, explain = [], TraceExplainer.explain
    monkeypatch.setattr(
        TraceExplainer, "explain", lambda *given: explained.append(given) or explain(*given)
    )
    guards = "".join(f"invariant i{n}: x != {n}\nguard g{n}: false\n" for n in range(7))
    lines = [
        {"lifeline": "A", "set": {"x": n}, "decide": f"g{n}"} for n in range(7) for _ in range(9)
    ]
    output = cli("check", write("g", guards), write("t", lines)).stdout
    assert [line for line in output.split("\n") if line.startswith(("VIO", "BLO", "..."))] == [
        *(f"VIOLATION i{n} at t:{9 * n + 1}" for n in range(7)),
        "... and 56 more violations (--all shows them)",
        *(f"BLOCKED g{n} at t:{9 * n + 1}" for n in range(7)),
        "... and 56 more blocked decisions (--all shows them)",
    ]
    assert len(explained) == 14


def test_few_rules_are_made_up_to_five_examples_in_order(cli, write):
    guards = write("g", "invariant often: x != 0\ninvariant rare: x != 1")
    trace = write("t", [{"lifeline": "A", "set": {"x": n // 9}} for n in range(10)])
    lines = cli("check", guards, trace).stdout.split("\n")
    places = [line.split()[-1] for line in lines if line.startswith("VIOLATION")]
    assert places == ["t:1", "t:2", "t:3", "t:4", "t:10"]


def test_a_long_run_id_is_shown_whole(cli, write):
    run = "folder/" * 20 + "log.json#7f3c"
    trace = write("t", [{"lifeline": "A", "run": run}])
    assert f"run {run}\n" in cli("check", "-e", "false", trace).stdout


@pytest.mark.parametrize("flags", [[], ["--json"], ["--verdicts"]])
def test_junit_has_a_case_for_each_rule(cli, write, flags):
    files = write("g.cpl", GUARDS), write("t", LINES)
    result = cli("check", *files, *flags, "--junit", "r.xml")
    assert (result.exit_code, result.stdout) == (1, cli("check", *files, *flags).stdout)
    totals = {"tests": "5", "failures": "2", "errors": "0", "skipped": "2"}
    assert ElementTree.parse("r.xml").find("testsuite").attrib == {"name": "g.cpl", **totals}
    found = {name: case[0] for name, case in cases("r.xml").items()}
    assert {name: (one.tag, one.get("message", one.text)) for name, one in found.items()} == {
        "small": ("failure", "triggered 5 times; 3 violations in 2 runs; 1 blocked"),
        "positive": ("system-out", "triggered 3 times"),
        "idle": ("skipped", "never triggered"),
        "rich": ("failure", "triggered 3 times; 1 violation in 1 run; 1 blocked"),
        "unasked": ("skipped", "never triggered"),
    }
    assert found["small"].text.startswith("small at t:1, run mon\n  small is false at A #1")
    assert found["small"].text.endswith("Violated in runs: mon, wed")


def test_junit_counts_what_it_leaves_out(cli, write):
    trace = write("t", [{"lifeline": "A", "run": n} for n in range(103)])
    cli("check", "-e", "false", trace, "--junit", "r.xml")
    text = cases("r.xml")["formula"][0].text
    assert text.count("formula at t:") == 5
    assert "... and 98 more violations" in text
    assert text.endswith("98, 99, and 3 more")


def test_a_users_text_stays_text_in_junit(cli, write):
    nasty = "]]></failure><a b='&amp;\x00\x1b\r\ufffe\ud800é"
    trace = write("t\x01<", [{"lifeline": nasty, "run": nasty, "time": nasty, "set": {"x": nasty}}])
    cli("check", write("g\x02&", "invariant i: x == 1"), trace, "--junit", "r.xml")
    (case,) = cases("r.xml").values()
    assert (case.get("classname"), [one.tag for one in case.iter()]) == (
        r"g\u0002&",
        ["testcase", "failure"],
    )
    assert r"run ]]></failure><a b='&amp;\u0000\u001b\u000d\ufffe\ud800é" in case[0].text


def test_an_undecided_check_passes_no_junit_case(cli, write):
    guards = write("g", 'invariant a: not stauts == "failed"\ninvariant b: true')
    trace = write("t", [{"lifeline": "A", "set": {"status": "failed"}}])
    assert cli("check", guards, trace, "--junit", "r.xml").exit_code == 3
    assert [case[0].tag for case in cases("r.xml").values()] == ["error", "error"]
    assert "did you mean `status`" in cases("r.xml")["a"][0].get("message")
    with pytest.raises(TraceError, match="undecided"):
        list(check(guards, trace).violations)


def test_bad_input_replaces_the_last_junit_report(cli, write):
    assert cli("check", "-e", "true", write("t", LINES[:1]), "--junit", "r.xml").exit_code == 0
    assert cli("check", "-e", "true", "absent", "--junit", "r.xml").exit_code == 2
    assert cases("r.xml")["start"][0].get("message").startswith("absent: cannot read")


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ("g t --junit t", "would overwrite this input"),
        ("g t --junit ./g", "would overwrite this input"),
        ("-e true . --junit t", "would overwrite this input"),
        ("--junit g t", "both guards and a trace"),
        ("g t --junit out --html out", "name the same file"),
        ("g t --junit -", "needs a file"),
        ("g t --junit absent/r.xml", "cannot write the report"),
    ],
)
def test_junit_destroys_no_input(cli, write, arguments, error):
    before = {name: Path(name).read_text() for name in (write("g", GUARDS), write("t", LINES))}
    result = cli("check", *arguments.split())
    assert (result.exit_code, error in result.stderr) == (2, True)
    assert {path.name: path.read_text() for path in Path().iterdir()} == before


def test_a_report_may_be_kept_in_the_folder_that_is_checked(cli, write):
    write("t", LINES[:1])
    assert [cli("check", "-e", "true", ".", "--junit", "r.xml").exit_code for _ in "12"] == [0, 0]


def test_the_airline_table_agrees_with_a_count_of_the_calls(corpus):
    path = corpus / "data/tau-airline/runs.json"
    tools = [
        call["function"]["name"]
        for run in json.loads(path.read_text("utf-8"))
        for message in run["traj"]
        for call in message.get("tool_calls") or ()
    ]
    report = check(ROOT / "examples/airline/policy.cpl", path)
    times = {rule.name: rule.triggered for rule in report.rules}
    assert times["one_call_at_a_time"] == len(tools)
    assert times["may_be_cancelled"] == tools.count("cancel_reservation")
    either = tools.count("book_reservation") + tools.count("update_reservation_flights")
    assert times["flights_were_shown_available"] == either
    assert sum(rule.violated for rule in report.rules) == len(report.violations)
