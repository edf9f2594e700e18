import pytest

from hitherto import Guards
from hitherto_checker import compare, lint
from hitherto_spec import parse_guards, verdicts
from hitherto_spec.guards.walking import file_features
from tests.solver.test_answers import AMPLE
from tests.support import ROOT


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


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("guard g: p and not p", [("g", "never-true", "")]),
        ("invariant i: p -> once p", [("i", "always-true", "")]),
        ("guard g: x > 3 and x > 2", [("g", "redundant-part", "`x > 2`")]),
        ("guard g: p and (p or q and r)", [("g", "redundant-part", "`p or q and r`")]),
        ("guard g: @A((p or not p) since q)", [("g", "redundant-part", "`p or not p`")]),
        (
            "let a = p and q guard g: a and q",
            [("a", "redundant-part", "`q`"), ("g", "redundant-part", "`q`")],
        ),
        ("let a = p and q guard g: a and q guard h: a or r", [("g", "redundant-part", "`q`")]),
        (
            "guard g: once p guard h: true since p",
            [("h", "equivalent", "`g`"), ("h", "redundant-part", "`true`")],
        ),
        ("guard g at A: p guard h at B: p", []),
        ("guard g at A: @A(p) and p guard h at B: g and q", []),
        ("invariant i: p -> q and not once p", [("i", "redundant-part", "with `false` in")]),
        ("guard g at C: not @Tests(failed)", [("g", "passes-unheard", "Tests")]),
        ('guard g: ok and not (@Tests.status == "failed")', [("g", "passes-unheard", "Tests")]),
        ("guard g: @Boss(not @Tests(failed))", [("g", "passes-unheard", "Tests")]),
        ("guard g: @A(p) <-> q", [("g", "passes-unheard", "A")]),
        ("guard g: @Tests(true) and not @Tests(failed)", []),
        ('guard g: @Tests.status != "failed"', []),
        ("guard g: @A(ok) or @B(ok)", []),
        ("guard g: not @A(true) or @A(ok)", []),
        ("guard g at A: not @A(failed)", []),
    ],
)
def test_lint(text, expected):
    findings = lint(Guards.parse(text), timeout=AMPLE)
    assert [(f.name, f.result) for f in findings] == [
        (name, result) for name, result, _ in expected
    ]
    for finding, (_, result, words) in zip(findings, expected, strict=True):
        assert words in finding.message
        if result == "passes-unheard":
            assert verdicts(f"g and not @{words}(true)", finding.witness, parse_guards(text))[-1]


@pytest.mark.slow
@pytest.mark.parametrize(
    "path",
    sorted(p for p in ROOT.glob("examples/*/*.cpl") if p.name != "new.cpl"),
    ids=lambda path: path.name,
)
def test_the_examples_are_clean(path):
    findings = lint(path, timeout=AMPLE)
    assert [one for one in findings if "the solver does not follow" not in one.message] == []
    assert not findings or file_features(parse_guards(path.read_text("utf-8")))
