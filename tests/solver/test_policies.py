"""Questions with collections, kept values and time (Q14, Q15)."""

import json
import random
import time
from contextlib import closing

import pytest

from hitherto import Guards
from hitherto_checker import check, compare, lint, sat, valid
from hitherto_checker.smt.symbolic import Beyond
from hitherto_checker.smt.z3_process import Z3
from hitherto_checker.solver.answers import undecided
from hitherto_checker.solver.decide import decide
from hitherto_checker.solver.problem import Question, World
from hitherto_checker.solver.search import unroll
from hitherto_spec import parse_formula, parse_guards, verdicts
from hitherto_spec.guards import syntax
from hitherto_spec.guards.walking import walk
from hitherto_spec.values import kind
from tests.solver.test_soundness import assert_allowed, description

TIME = 600  # seconds, so that no result depends on speed
KEPT = """
    keep k = x
    keep t[x] += 1
    keep pairs[x, y] = z when p
    drop pairs[x, y] when q
    keep recent[x] within 10 += n
    keep last within 10 = x when p
    keep prices[a.id] = a.price for a in xs
    keep counts[b] += 1 for a in xs for b in a
"""
POSSIBLE = [
    "xs[0] == 1 and xs[-1] == 2",
    "[x, 1] == xs",
    "(1 if p else 2) == x",
    "len(xs) > 100",
    'len(x) == 30 and x matches "^ab"',
    "sum(a for a in xs) > 1 and all(a == 1 for a in xs)",
    "sum(1 for a in xs if a.ok) > 5",
    'any(key != "a" and v > 1 for key, v in x) and x["a"] == 0 and len(x) == 2',
    'any(a in text for a in ["one", "two"]) and not text matches "one"',
    "any(once p for a in xs)",
    "xs != ys and len(xs) == 1 and len(ys) == 1",
    'x["a"] == 1 and x.a == 2',
    "k == 1 and old(k) == 2",
    "x in t and t[x] == 3 and len(t) == 2",
    "@A.k == 1 and k == 2",
    "pairs[y, x] == 1 and [x, y] not in pairs and prev [x, y] in pairs",
    "any(key[0] == 1 and v == 2 for key, v in pairs)",
    "recent[x] < old(recent)[x] and historically n > 0",
    "prev defined(last) and not defined(last) and not p",
    "prices[1] == 5 and prices[2] == 6 and not prev true",
    'counts["a"] == 4 and not prev true',
    "now() > 1 and now() < 2",
    'instant(x) - instant("2024-05-15") == 90 and instant(x) == instant(y) and x != y',
    "once p and not once within 1m p",
    "@A(historically within 1m p and not historically p)",
    "p since within 1m q and not q",
    "x * len(xs) == 6 and len(xs) == 3",
]
IMPOSSIBLE = [
    "defined(xs[2]) and len(xs) == 2",
    "xs[0] == 1 and xs[-1] == 2 and len(xs) == 1",
    "[x, 1] == [y, 2]",
    "len(xs) == 0 and xs != [] and 1 not in xs and not all(false for a in xs)",
    "all(a > 1 for a in xs) and any(b < 1 for b in xs)",
    "all(a > 1 for a in xs) and 0 in xs",
    "all(a > 1 for a in xs) and xs == ys and ys[n] == 0",
    "all(all(b > 0 for b in a) for a in xs) and xs[1][2] == 0",
    "all(a >= 0 for a in xs) and sum(a for a in xs) < xs[3]",
    "sum(a for a in xs if a > 0) < sum(a for a in xs)",
    'all(a matches "^ab" for a in xs) and not xs[0] matches "^a" and defined(xs[0])',
    "defined(x) and t[x] < 1",
    "old(t)[y] > t[y]",
    "len(t) < len(old(t))",
    "[x, y] in pairs and q",
    "len(pairs) > 0 and not once p",
    "historically n > 0 and any(v <= 0 for key, v in recent)",
    "defined(last) and not once within 10 p",
    "defined(prices[y]) and not once defined(xs)",
    "counts[y] < old(counts)[y]",
    "@A.k == 1 and not @A(x == 1)",
    "once within 1m p and not once within 2m p",
    "historically within 2m p and not historically within 1m p",
    'instant(x) > 0 and x == "never"',
]


def results(answers):
    return [(answer.name, answer.result) for answer in answers]


def test_each_form_is_tried():
    within = parse_guards(KEPT)
    tried = {type(node) for text in POSSIBLE for node in walk(parse_formula(text, within=within))}
    assert tried >= {one.node for one in syntax.OPERATORS.values() if issubclass(one.node, Beyond)}


@pytest.mark.parametrize("formula", POSSIBLE)
def test_a_witness_is_found(formula):
    (answer,) = sat(Guards.parse(f"{KEPT}guard g: {formula}"), timeout=TIME)
    assert answer.result == "sat"
    assert verdicts(formula, answer.witness, parse_guards(KEPT))[-1]
    assert len(answer.witness) <= 4


@pytest.mark.parametrize("formula", IMPOSSIBLE)
def test_a_proof_is_found(formula):
    assert results(sat(Guards.parse(f"{KEPT}guard g: {formula}"), timeout=TIME)) == [("g", "unsat")]


def test_a_witness_is_plain():
    guards = Guards.parse("""
        keep spent[who] at A within 1d += amount when event == "refund"
        invariant budget at A: event == "refund" -> spent[who] <= 100""")
    goal = 'event == "refund" -> amount <= 100 or not defined(who)'
    (answer,) = valid(guards, formula=goal, at="A", enforced=True, timeout=TIME)
    first, second = answer.witness
    assert first["set"].keys() == {"who", "amount"}
    assert (first["set"]["amount"] < 0, second["set"].keys()) == (True, {"amount"})
    assert (first["time"], second["time"]) == (0, 0)


def test_a_search_of_small_collections_gives_no_bound(monkeypatch):
    monkeypatch.setattr("hitherto_checker.solver.search._LONGEST_RUN", 3)
    formula = parse_formula("@B(sum(1 for a in xs) > 50)")
    decision = decide(Question(formula, "A", {}, World()), time.monotonic() + TIME)
    assert (decision.outcome, decision.bound, decision.narrow_bound) == ("unknown", 0, 3)
    assert "3 events whose collections have 2 items or fewer" in undecided(decision)


@pytest.mark.parametrize(("command", "code"), [("sat", 0), ("valid", 1), ("compare", 0)])
def test_the_commands_decide(cli, tmp_path, command, code):
    (file := tmp_path / "a.cpl").write_text("keep n += 1\ninvariant few: n < 3\n")
    files = [str(file)] * (2 if command == "compare" else 1)
    done = cli(command, *files, "--json", "--html", str(tmp_path / "page.html"), "--timeout", "600")
    assert (done.exit_code, len(json.loads(done.stdout)["results"])) == (code, 1)


MIXED = """
    keep spent at A within 1d += x
    invariant budget at A: spent <= 100
    guard small at B: @A.x < 3 and @A.x > 1
    guard never at B: x < 1 and x > 1
"""


def test_the_rest_of_a_file_is_decided_by_a_trace_of_the_whole_file(tmp_path):
    guards = Guards.parse(MIXED)
    answers = sat(guards, timeout=TIME, html=tmp_path / "page.html")
    assert results(answers) == [("budget", "sat"), ("small", "sat"), ("never", "unsat")]
    witness = answers[1].witness
    assert [(line["lifeline"], "time" in line) for line in witness] == [("A", True), ("B", False)]
    assert not check(guards, witness).blocked
    assert ("never", "never-true") in results(lint(guards, timeout=TIME))


def test_a_witness_of_a_comparison_has_the_times_of_both_files():
    old = Guards.parse("guard g at B: @A.x > 1  guard h at A: now() > 0")
    new = Guards.parse("guard g at B: @A.x > 2  guard h at B: now() > 0")
    answers = compare(old, new, timeout=TIME)
    assert results(answers) == [("g", "stricter"), ("h", "incomparable")]
    assert [len(check(one, answers[0].witness).blocked) for one in (old, new)] == [0, 1]


def test_one_text_over_another_keep_is_not_equivalent():
    old, new = (Guards.parse(f"keep n += {step}  guard g: n < 3") for step in (1, 2))
    assert results(compare(old, new, timeout=TIME)) == [("g", "stricter")]


def test_a_run_that_a_keep_refuses_is_no_witness():
    formula = "x > 1" + "0" * 600
    assert results(sat(Guards.parse(f"keep k = x  guard g: {formula}"))) == [("g", "sat")]
    (answer,) = sat(Guards.parse(f"keep k = x * x  guard g: {formula}"), timeout=TIME)
    assert (answer.result, "a `keep` refuses" in answer.message) == ("unknown", True)


@pytest.mark.parametrize(
    "user",
    ["keep n at B += 1 when g  invariant i at B: n < 3", "invariant i at B: all(g for a in xs)"],
)
def test_a_part_that_matters_only_to_a_keep_or_a_loop_is_not_called_redundant(user):
    guard = "guard g at A: p and not on(B)\n"
    assert results(lint(Guards.parse(guard), timeout=TIME)) == [("g", "redundant-part")]
    found = lint(Guards.parse(guard + user), timeout=TIME)
    assert not [one for one in found if one.name == "g" and "on(B)" in one.message]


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
    assert results(answers) == [("f", "sat"), ("t", "sat")]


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
            run = unroll(problem, 2, z3.poll)
            for name, value in values[1].items():
                run.script.require(run.slots[-1].values[syntax.Variable(name)].is_a(kind(value)))
            z3.send("(reset)" + run.script.text())
            assert z3.check() == "sat", (texts, trace)
    assert keys_found >= 5
