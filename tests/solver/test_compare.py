import pytest

from hitherto import Guards
from hitherto_checker import compare
from hitherto_spec import parse_guards, verdicts
from tests.solver.test_answers import AMPLE


def compared(old, new):
    return compare(Guards.parse(old), Guards.parse(new), timeout=AMPLE)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new", "result", "at_witnesses"),
    [
        ("guard g: once p", "let a = not p guard g: not historically a", "equivalent", []),
        ("let a = p guard g: a", "let a = p and q guard g: a", "stricter", [(True, False)]),
        ("guard g: @T(ok)", "guard g: not @T(not ok)", "looser", [(False, True)]),
        ("guard g: x > 1", "guard g: x < 3", "incomparable", [(False, True), (True, False)]),
        ("var x: int guard g: x > 0", "var x: int guard g: x >= 1", "equivalent", []),
        ("var x: int guard g: x >= 1", "var x: number guard g: x > 0", "looser", [(False, True)]),
        (
            'var s: "ok" | "bad" guard g: s == "ok"',
            'var s: "ok" | "bad" | "skipped" guard g: s != "bad"',
            "looser",
            [(False, True)],
        ),
        ("guard g at A: @A(p)", "guard g at A: p", "equivalent", []),
        ("guard g at A: p", "guard g: p", "looser", [(True, True)]),
        ("invariant g at A: p", "invariant g: p", "stricter", [(False, False)]),
    ],
)
def test_compare(old, new, result, at_witnesses):
    (answer,) = compared(old, new)
    witnesses = [lines for lines in (answer.witness, answer.second_witness) if lines]
    assert answer.result == result
    assert at_witnesses == [
        tuple(verdicts("g", lines, parse_guards(text))[-1] for text in (old, new))
        for lines in witnesses
    ]


def test_a_changed_declaration_is_noted():
    (answer,) = compared(
        'var s: "ok" | "bad" guard g: s != "bad"', 'var s: str guard g: s != "bad"'
    )
    assert answer.result == "equivalent"
    assert "declare `s` differently" in answer.message


def test_an_unchanged_let_that_rests_on_a_changed_one_is_changed():
    text = "let a = {} let b = once a guard g: b"
    assert compared(text.format("p"), text.format("p or q"))[0].result == "looser"


def test_added_removed_and_demoted_guards():
    answers = compared("guard a: p invariant b: p", "guard b: p guard c: p")
    assert [(a.name, a.result) for a in answers] == [
        ("b", "added"),
        ("c", "added"),
        ("a", "removed"),
        ("b", "removed"),
    ]
