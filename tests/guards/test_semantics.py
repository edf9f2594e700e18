"""Answers written from the rules in spec/guards.md. Every implementation must give them."""

import pytest

from hitherto_spec import verdicts
from tests.support import checker_verdicts, monitor_verdicts

implementations = pytest.mark.parametrize("ask", [verdicts, monitor_verdicts, checker_verdicts])


def local(*rows):
    return [{"lifeline": "A", "set": row} for row in rows]


def bits(text):
    return [bit == "1" for bit in text]


@implementations
@pytest.mark.parametrize(
    ("formula", "variables", "expected"),
    [
        ("x != 1", {}, False),
        ("not x == 1", {}, True),
        ("x == x", {}, False),
        ("x not in [1]", {}, False),
        ("x not in []", {"x": None}, True),
        ("x not in y", {"x": 1, "y": "a"}, False),
        ("@Tests.sha == sha", {}, False),
        ("x == 1", {"x": True}, False),
        ("x", {"x": 1}, False),
        ("x == True", {"x": True}, True),
        ("x == [1]", {"x": [True]}, False),
        ("x == y", {"x": {"a": 0}, "y": {"a": False}}, False),
        ("x == y", {"x": {"a": 1, "b": 2}, "y": {"b": 2.0, "a": 1}}, True),
        ("x != y", {"x": 1, "y": "1"}, True),
        ("x == null and defined(x)", {"x": None}, True),
        ("x == null", {}, False),
        ("x == 1", {"x": 1.0}, True),
        ("x + y == 0.3", {"x": 0.1, "y": 0.2}, True),
        ("x == 100000000000000000000000", {"x": 1e23}, True),
        ("x + 1 > x", {"x": 1e300}, True),
        ("x < 3", {"x": "1"}, False),
        ("x < 3 or x >= 3", {"x": None}, False),
        ("x < y", {"x": False, "y": True}, False),
        ("x <= y", {"x": [1], "y": [1]}, False),
        ('"Z" < x and x < "é"', {"x": "a"}, True),
        ("defined(x + 1)", {"x": True}, False),
        ("defined(x + x)", {"x": "a"}, False),
        ("1 + 2 * 3 - 4 - -1 == 4", {}, True),
        ('"es" in x', {"x": "yes"}, True),
        ('"a" in x', {"x": {"a": 1}}, True),
        ("1 in x", {"x": [True, "1"]}, False),
        (r'x matches r"\byes\b"', {"x": "oh, yes!"}, True),
        ('x matches "1"', {"x": 1}, False),
        ("a.b.c == 1", {"a": {"b": {"c": 1}}}, True),
        ("a.b.c == 2", {"a": {"b": {"c": 1}}, "a.b": {"c": 2}}, True),
        ("defined(a.b.c)", {"a": {"b": {"c": 1}}, "a.b": 0}, False),
        ("`since` == a.`b-c`", {"since": 1, "a": {"b-c": 1}}, True),
        ('event == "" and `event` == 1', {"event": 1}, True),
        ("defined(@B.event)", {}, False),
    ],
)
def test_value_rules(ask, formula, variables, expected):
    assert ask(formula, local(variables)) == [expected]


@implementations
@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("prev p", "01100"),
        ("not prev p", "10011"),
        ("(prev p) and (prev p)", "01100"),
        ("prev true", "01111"),
        ("prev historically true", "01111"),
        ("once q", "01111"),
        ("historically p", "11000"),
        ("p since q", "01000"),
        ("not p since q", "01110"),
        ("@A(p)", "11001"),
        ("p <-> q", "01110"),
    ],
)
def test_one_lifeline(ask, formula, expected):
    trace = local({"p": True}, {"q": True}, {"p": False, "q": False}, {}, {"p": True})
    assert ask(formula, trace) == bits(expected)


@implementations
@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("@O.v == 2", "011101"),
        ("@O(v == 1)", "100010"),
        ("not @O(true)", "000000"),
        ("@R(@O.v == 1)", "000011"),
        ("seen on(R)", "000011"),
        ("prev seen on(R)", "000000"),
        ("defined(v)", "110000"),
    ],
)
def test_an_old_message_overtaken_by_a_new_one(ask, formula, expected):
    trace = [
        {"lifeline": "O", "set": {"v": 1}, "send": "old"},
        {"lifeline": "O", "set": {"v": 2}, "send": "new"},
        {"lifeline": "Q", "recv": "new", "send": "new2"},
        {"lifeline": "D", "recv": "new2"},
        {"lifeline": "R", "recv": "old", "send": "old2"},
        {"lifeline": "D", "recv": "old2"},
    ]
    assert ask(formula, trace) == bits(expected)


@implementations
def test_rearranged_arithmetic_gives_the_same_verdicts(ask):
    trace = local(*({"x": 0.1, "y": 0.7, "z": z} for z in (0.39, 0.4, 0.41)))
    assert ask("z > x * 0.5 + y * 0.5", trace) == ask("2 * z > x + y", trace) == bits("001")
