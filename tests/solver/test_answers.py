"""Questions whose answers follow from the rules."""

import pytest

from benchmarks.known_answers import known_answers
from hitherto import GuardError, Guards
from hitherto_checker import check, sat, valid
from hitherto_spec import parse_guards, verdicts
from tests.support import REVIEW, received
from tests.test_limits import NESTINGS

AMPLE = 300  # seconds, so that no answer here depends on the machine's speed


def answer_to(formula, declared="", at=None):
    text = f"{declared} guard g: {formula}"
    (answer,) = sat(Guards.parse(text), at=at, timeout=AMPLE)
    if answer.result == "sat":
        assert verdicts("g", answer.witness, parse_guards(text))[-1]
        assert at in (None, answer.witness[-1]["lifeline"])
        assert check(Guards.parse(text), answer.witness).decisions[0].value
    return answer


@pytest.mark.slow
def test_the_corpus(corpus):
    cases = list(known_answers(corpus))
    assert len(cases) == 27 + 54
    for formula, at, expected in cases:
        assert answer_to(formula, at=at).result == expected, formula


@pytest.mark.parametrize(
    ("formula", "declared"),
    [
        ("x == true and x == 1", ""),
        ("x != 1 and not defined(x)", ""),
        ("prev defined(x) and not defined(x)", ""),
        ("x < y and x == null", ""),
        ('x < ""', ""),
        ('x > "b" and y < "a" and x < y', ""),
        ("0.1 + 0.2 != 0.3", ""),
        ("once x * x < 0", ""),
        ("not defined(event)", ""),
        ("x in y and x not in y", ""),
        ("y == [1] and x in y and x != 1", ""),
        ('x in "ab" and x not in ["", "a", "b", "ab"]', ""),
        ('"ab" in x and "a" not in x', "var x: str"),
        ('x matches "^a" and x matches "^b"', ""),
        ('x matches "^a" and x > "b"', ""),
        ('x == "abc" and x matches "(?<=z)a"', ""),
        (r'x matches r"(?i)\byes\b" and not x matches "(?i)y"', ""),
        (r'x matches r"^a\Z" and y matches r"^a\Z" and x != y', ""),
        ('@A.x == x and x matches "(?=a)" and not @A(x matches "(?=a)")', ""),
        ("x > 1 and x < 2", "var x: int"),
        ("@A.x > x and @A.x < x + 1", "var x: int"),
        ('defined(s) and s != "a" and s != "b"', 'var s: "a" | "b"'),
        ("x * y == 3", "var x: 1 | 2 var y: 1 | 2"),
        ('s in t and t == "b" and s == "a"', 'var s: "a" | "b" var t: "ab" | "b"'),
        ("not on(A) and not on(B)", "lifelines A, B"),
        ("seen p and not @A(once p) and not @B(once p)", "lifelines A, B"),
        ("seen (on(B) and p) and not @B(once p)", ""),
        ("on(A) and not prev true and @B(@A(true))", ""),
        ("prev @B(p) and @B(not p and not prev true)", ""),
        ("prev @B(p) and @B(not p and not prev once p)", ""),
        ("@A(historically x > @B.x) and @A(@B.x > x)", ""),
    ],
)
def test_unsatisfiable(formula, declared):
    assert answer_to(formula, declared).result == "unsat"


@pytest.mark.parametrize(
    ("formula", "declared"),
    [
        ("8 * x == 1", ""),
        ("x > 0 and x < 0.0000000001", ""),
        ("x * y == 6 and x + y == 5", ""),
        ("x != y and not x < y and not y < x", ""),
        ('x > "a" and y > x and y < "b"', ""),
        ('"ab" in x and "a" not in x', ""),
        ("x in y and y in z and x not in z", ""),
        ('x in y and x != y and x != ""', "var x: str var y: str"),
        (r'x matches r"(?i)\byes\b" and not x matches "yes" and "no" in x', ""),
        (r'x matches r"^\d{3}$" and not x matches "[0-9]"', ""),
        ('x matches "^a$" and x != "a"', ""),
        (r'x matches r"(?<=a)(b)\1(?!c)"', ""),
        ('x == "\\u001b\\"\\ud800)" and @"(exit)".`a b` == x', ""),
        ('a.b == 1 and a.c.d == "x"', "var a: any"),
        ("a == 1 and a.b == 2", ""),
        ("prev defined(a.b) and not defined(a.b)", ""),
        ("prev a.b and not defined(a.b)", "var a.b: bool"),
        ('event == "a" and @B.event > event', ""),
        ("not on(A) and not on(B)", "lifelines A, B, C"),
        ("seen (p and not prev true) and seen (not p and not prev true) and not once q", ""),
        ("on(A) and " + "prev " * 6 + "@B(" + "prev " * 6 + "p)", ""),
    ],
)
def test_satisfiable(formula, declared):
    assert answer_to(formula, declared).result == "sat"


@pytest.mark.slow
@pytest.mark.parametrize("formula", ["3 * x == 1", r'x matches r"(a)\1" and not x matches "aa"'])
def test_what_cannot_be_decided_is_unknown(formula):
    (answer,) = sat(formula=formula, timeout=1)
    assert (answer.result, answer.witness) == ("unknown", None)
    with pytest.raises(TypeError, match="may be unknown"):
        bool(answer)


def counter(bits):
    """Holds on runs in which b0, b1, ... count the events in binary, from 0."""
    carries = [" and ".join(["true", *(f"b{m}" for m in range(n))]) for n in range(bits)]
    rules = [f"(b{n} <-> not (prev b{n} <-> prev ({carry})))" for n, carry in enumerate(carries)]
    return f"historically ({' and '.join(rules)})"


@pytest.mark.slow
def test_one_lifeline_is_decided_however_long_the_witness():
    full = " and ".join(f"b{n}" for n in range(6))
    assert len(answer_to(f"{counter(6)} and {full}").witness) == 64
    assert answer_to(f"{counter(6)} and {full} and prev prev not b5").result == "unsat"


def test_a_witness_is_short_and_plain():
    assert answer_to("@B.x > 1 and @B.x < 3", at="A").witness == [
        {"lifeline": "B", "set": {"x": 2}, "send": "m1", "to": "A"},
        {"lifeline": "A", "recv": "m1", "decide": "g"},
    ]
    for line in (witness := answer_to("@B(@C(p)) and @C(not p)", at="A").witness):
        assert len(received(line)) + ("send" in line) <= 1
    assert len(witness) == 6


def test_values_are_round_and_familiar_where_they_can_be():
    formula = "x > 100 and y > x and 7 * z > y and 7 * z < y + 20"
    formula += r' and t matches r"^[A-Z]{2}\d\d$" and t matches "^DE"'
    values = answer_to(formula).witness[0]["set"]
    assert all(round(values[name], 1) == values[name] for name in "xyz")
    assert values["t"].isascii()


def test_a_join_is_used_where_it_is_needed():
    witness = answer_to("@B(not @C(true)) and @C(not @B(true)) and not prev true", at="A").witness
    assert len(received(witness[-1])) == 2


def test_valid_and_a_file_s_names():
    implied = 'may_merge -> @Tests.status == "passed"'
    assert [a.result for a in valid(REVIEW, formula=implied, timeout=AMPLE)] == ["valid"]
    (answer,) = valid(REVIEW, formula="may_merge -> @Author(true)", at="Committer", timeout=AMPLE)
    assert (answer.name, answer.result) == ("formula", "invalid")
    assert not verdicts(
        "may_merge -> @Author(true)", answer.witness, parse_guards(REVIEW.read_text())
    )[-1]


def test_at_picks_the_guards_that_are_asked_there():
    guards = Guards.parse("lifelines A, B guard a at A: on(A) guard b at B: p guard c: on(B)")
    assert [(a.name, a.result) for a in sat(guards, at="A")] == [("a", "sat"), ("c", "unsat")]
    with pytest.raises(GuardError, match="not declared"):
        sat(guards, at="C")


@pytest.mark.slow
@pytest.mark.parametrize("shape", NESTINGS)
def test_the_deepest_guards(shape):
    (answer,) = sat(Guards.parse(NESTINGS[shape](200)), timeout=AMPLE)
    assert answer.result == "sat"
