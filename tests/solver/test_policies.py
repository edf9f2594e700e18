"""Collections, kept values and time are `unknown`, and the rest of a file is decided (Q14, Q15)."""

import json
import random
import time
from contextlib import closing

import pytest

from hitherto import Guards
from hitherto_checker import check, compare, lint, sat, valid
from hitherto_checker.smt.z3_process import Z3
from hitherto_checker.solver.unrolling import Unrolling
from hitherto_spec import parse_formula, verdicts
from hitherto_spec.guards import syntax
from hitherto_spec.guards.fragment import Beyond
from hitherto_spec.guards.walking import walk
from hitherto_spec.values import kind
from tests.solver.test_soundness import assert_allowed, description

TIME = 600  # seconds, so that no result depends on speed
KEPT = "keep k = x\nkeep t[x] += 1\n"
FORMS = {
    "xs[0] == 1": "an index or a field of a term",
    "[x, 1] == xs": "a list of terms",
    "(1 if p else 2) == x": "a conditional",
    "len(xs) > 1": "`len`",
    "sum(a for a in xs) > 1": "`sum`",
    "all(a > 1 for a in xs)": "`all`",
    "any(once p for a in xs)": "`any`",
    "k == 1": "the kept name `k`",
    "x in t": "the kept name `t`",
    "old(k) == 1": "the kept name `k`",
    "@A.k == 1": "the kept name `k`",
    "now() > 1": "`now()`",
    "instant(x) > 1": "`instant`",
    "once within 1m p": "`once within`",
    "@A(historically within 1m p)": "`historically within`",
    "p since within 1m q": "`since within`",
}


def results(answers):
    return [(answer.name, answer.result) for answer in answers]


def test_each_form_is_tried():
    within = Guards.parse(f"{KEPT}guard g: true")._compiled.plan.source
    tried = {type(node) for text in FORMS for node in walk(parse_formula(text, within=within))}
    assert tried >= {one.node for one in syntax.OPERATORS.values() if issubclass(one.node, Beyond)}


@pytest.mark.parametrize(("formula", "form"), FORMS.items())
def test_a_form_is_unknown_and_named(formula, form):
    guards = Guards.parse(f"{KEPT}let inner = p and ({formula})\nguard g: inner or not inner")
    for (answer,) in (sat(guards), valid(guards), lint(guards), compare(guards, guards)):
        assert (answer.result, answer.witness) == ("unknown", None)
        assert f"`inner` (line 3) uses {form}, " in answer.message
    (answer,) = sat(guards, formula=formula)
    assert (answer.result, form in answer.message) == ("unknown", True)


@pytest.mark.parametrize("command", ["sat", "valid", "lint", "compare"])
def test_the_commands_exit_with_3(cli, tmp_path, command):
    (file := tmp_path / "a.cpl").write_text("keep n += 1\ninvariant few: n < 3\n")
    files = [str(file)] * (2 if command == "compare" else 1)
    done = cli(command, *files, "--json", "--html", str(tmp_path / "page.html"))
    (answer,) = json.loads(done.stdout)["results"]
    assert (done.exit_code, answer["result"]) == (3, "unknown")
    assert "`few` (line 2) uses the kept name `n`" in answer["message"]


MIXED = """
    keep spent at A within 1d += x
    invariant budget at A: spent <= 100
    guard small at B: @A.x < 3 and @A.x > 1
    guard never at B: x < 1 and x > 1
"""


def test_the_rest_of_a_file_is_decided_by_a_trace_of_the_whole_file(tmp_path):
    guards = Guards.parse(MIXED)
    answers = sat(guards, timeout=TIME, html=tmp_path / "page.html")
    assert results(answers) == [("budget", "unknown"), ("small", "sat"), ("never", "unsat")]
    witness = answers[1].witness
    assert [(line["lifeline"], "time" in line) for line in witness] == [("A", True), ("B", False)]
    assert not check(guards, witness).blocked
    assert results(lint(guards, timeout=TIME)) == [("budget", "unknown"), ("never", "never-true")]


def test_a_witness_of_a_comparison_has_the_times_of_both_files():
    old = Guards.parse("guard g at B: @A.x > 1  guard h at A: now() > 0")
    new = Guards.parse("guard g at B: @A.x > 2  guard h at B: now() > 0")
    answers = compare(old, new, timeout=TIME)
    assert results(answers) == [("g", "stricter"), ("h", "unknown")]
    assert [len(check(one, answers[0].witness).blocked) for one in (old, new)] == [0, 1]


def test_one_text_over_another_keep_is_not_equivalent():
    old, new = (Guards.parse(f"keep n += {step}  guard g: n < 3") for step in (1, 2))
    assert results(compare(old, new)) == [("g", "unknown")]


def test_a_run_that_a_keep_refuses_is_no_witness():
    formula = "x > 1" + "0" * 600
    assert results(sat(Guards.parse(f"keep k = x  guard g: {formula}"))) == [("g", "sat")]
    (answer,) = sat(Guards.parse(f"keep k = x * x  guard g: {formula}"), timeout=TIME)
    assert (answer.result, "a `keep` refuses" in answer.message) == ("unknown", True)


@pytest.mark.parametrize(
    "user",
    ["keep n at B += 1 when g  invariant i at B: n < 3", "invariant i at B: all(g for a in xs)"],
)
def test_a_part_that_matters_only_beyond_the_solver_is_not_called_redundant(user):
    guard = "guard g at A: p and not on(B)\n"
    assert results(lint(Guards.parse(guard), timeout=TIME)) == [("g", "redundant-part")]
    found = lint(Guards.parse(guard + user), timeout=TIME)
    assert results(found) == [("g", "unknown"), ("i", "unknown")]


MACROS = """
    let limit = 100
    let ours = ["a", "b"]
    let twice(t) = t + t
    let under(t, most) = twice(t) <= most
"""


def test_macros_are_decided_as_what_they_stand_for(tmp_path):
    guards = Guards.parse(f"{MACROS} guard g: under(x, limit) and y in ours and z in [limit, 1]")
    plain = Guards.parse('guard g: x <= 50 and y in ["a", "b"] and z in [100, 1]')
    assert results(compare(guards, plain, timeout=TIME)) == [("g", "equivalent")]
    (answer,) = valid(guards, formula="under(x, 2) -> under(x, limit)", timeout=TIME)
    assert answer.result == "valid"
    assert results(sat(guards, timeout=TIME, html=tmp_path / "page.html")) == [("g", "sat")]
    (finding,) = lint(Guards.parse(f"{MACROS} guard g: under(x, 2) and under(x, 4)"), timeout=TIME)
    assert (finding.result, "`under(x, 4)`" in finding.message) == ("redundant-part", True)


def test_a_changed_macro_changes_its_guard():
    old, new = (Guards.parse(f"let big(t) = t > {n}  guard g: big(x)") for n in (1, 2))
    assert results(compare(old, new, timeout=TIME)) == [("g", "stricter")]


def test_shared_expansions_are_not_written_out_for_ever():
    formulas = "".join(f"let f{n + 1}(t) = f{n}(t) or prev f{n}(t)\n" for n in range(40))
    terms = "".join(f"let t{n + 1}(t) = t{n}(t) + t{n}(t)\n" for n in range(40))
    guards = f"let f0(t) = t > 1\nlet t0(t) = t\n{formulas}{terms}"
    answers = sat(Guards.parse(f"{guards}guard f: f40(x)  guard t: t40(x) > 1"), timeout=TIME)
    assert results(answers) == [("f", "sat"), ("t", "unknown")]
    assert "more than 100,000 nodes" in answers[1].message


@pytest.mark.parametrize(
    ("formula", "wanted"),
    [
        ('"force" in args and args.n == 1', "sat"),
        ('"" not in args and args.n == 1 and "m" in args', "sat"),
        ("1 not in args and args.n == 1", "sat"),
        ("k in x and k not in y and x.n == 1 and y.n == 1", "sat"),
        ('"a" in x and "a" not in x', "unsat"),
        ('x == y and "a" in x and "a" not in y', "unsat"),
    ],
)
def test_the_keys_of_an_object(formula, wanted):
    assert results(sat(formula=formula, timeout=TIME)) == [("formula", wanted)]


VALUES = [{}, {"a": 1}, {"a": 2}, {"a": {"b": 1}, "": 0}, {"b": None}, "a", "b", "", 1, None]
VALUES += [["a"], [{}], [{"a": 1}, 1]]
TERMS = ["x", "y", "z", "x.a", "@B.x"]


def atom(rng):
    left = rng.choice([*TERMS, '"a"', '"b"', '""', "1", "null", '["a"]'])
    operator = rng.choice(["in", "in", "not in", "not in", "==", "<="])
    return f"{left} {operator} {rng.choice(TERMS)}"


def test_nothing_that_a_run_with_objects_shows_is_ruled_out():
    keys_found = 0
    with closing(Z3(time.monotonic() + 86_400)) as z3:
        for seed in range(40):
            rng = random.Random(seed)
            values = [{name: rng.choice(VALUES) for name in "xyz"} for _ in "BA"]
            trace = [
                {"lifeline": "B", "set": values[0], "send": "m"},
                {"lifeline": "A", "set": values[1], "recv": "m"},
            ]
            texts = [atom(rng) for _ in range(8)]
            texts += [f"1 not in {name}" for name in "xyz"] + ['"a" in x', 'x matches ""']
            keys_found += isinstance(values[1]["x"], dict) and verdicts('"a" in x', trace)[-1]
            problem = description(list(map(parse_formula, texts)), trace, "A")
            assert_allowed(problem, 2, z3)
            # A list of its keys could stand in for an object, so the kinds are pinned too.
            run = Unrolling(problem, 2, z3.poll)
            for name, value in values[1].items():
                run.script.require(run.slots[-1].values[syntax.Variable(name)].is_a(kind(value)))
            z3.send("(reset)" + run.script.text())
            assert z3.check() == "sat", (texts, trace)
    assert keys_found >= 5
