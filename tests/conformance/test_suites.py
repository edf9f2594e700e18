"""The built-in suites, and reading a user's own."""

import json
import sys

import pytest

from hitherto import HithertoError
from hitherto_checker import cases, conform
from hitherto_checker.conformance import suites
from hitherto_checker.conformance.features import FEATURES
from tests.conformance import rules

ALL = cases()
GOOD = {
    "name": "first",
    "description": "Nothing is before the first event.",
    "rules": ["G32"],
    "op": "verdicts",
    "formula": ["prev", ["const", True]],
    "trace": [{"lifeline": "A"}],
    "verdicts": [False],
}
SERVED = [sys.executable, "-m", "hitherto_checker", "serve", "reference"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "implementation", ["spec", "reference", SERVED], ids=["spec", "reference", "served"]
)
def test_our_own_pass_everything(implementation):
    result = conform(implementation, ALL, timeout=120)
    assert result.passed == len(ALL), "\n".join(map(str, result.failures))


def test_every_rule_of_guards_and_settlement_has_a_case():
    cited = {rule for case in ALL for rule in case.rules}
    assert set(rules.rules("guards", "settlement")) - cited == set()
    assert cited <= set(rules.citable())
    assert all(case.rules and case.description and "\n" not in case.description for case in ALL)


def test_every_feature_has_a_case():
    assert {feature for case in ALL for feature in case.features} == set(FEATURES)


def test_the_packaged_rules_are_the_specification():
    stale = "run `python -m tests.conformance.rules`"
    assert json.loads(rules.PACKAGED.read_text()) == rules.citable(), stale


def test_saved_cases_read_back(tmp_path):
    for n, case in enumerate(case for case in ALL if len(case.question.get("text", "")) < 9999):
        (path := tmp_path / f"{n}.json").write_text(suites.as_suite([case]))
        [again] = cases(path)
        assert (again.question, again.expected) == (case.question, case.expected)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_suite_as_people_save_it(write, encoding):
    text = json.dumps({"version": 1, "cases": [GOOD]}, indent=1).replace("\n", "\r\n\r\n")
    assert conform("spec", cases(write("Mine.JSON", text.encode(encoding)))).passed == 1
    assert [case.name for case in cases(".", only="mine")] == ["Mine/first"]


def keeping(*line):
    return {**GOOD, "kept": [["s", None, None, "=", [list(line)]]]}


def step(command, *actions):
    head = {key: GOOD[key] for key in ("name", "description", "rules")}
    return {**head, "op": "settle", "steps": [{"command": command, "actions": list(actions)}]}


@pytest.mark.parametrize(
    ("case", "says"),
    [
        (GOOD, "two cases are named"),
        ({**GOOD, "op": "verdict"}, "did you mean `verdicts`"),
        ({**GOOD, "Trace": []}, "did you mean `trace`"),
        ({**GOOD, "rules": "G32"}, "a case is an object"),
        ({**GOOD, "verdicts": [False, True]}, "2 verdicts for 1 line"),
        ({**GOOD, "formula": ["prev"]}, "is not a formula"),
        ({**GOOD, "formula": ["iff", ["const", True], ["const", True]]}, "no `name` or `iff`"),
        ({**GOOD, "formula": ["matches", ["event"], "("]}, "regex is not valid"),
        ({**GOOD, "text": "prev false"}, "that is `prev true`"),
        ({**GOOD, "trace": [{"lifeline": "A", "recv": "m"}]}, "no earlier line sends"),
        ({**GOOD, "trace": [{"lifeline": "A", "sett": {}}]}, "did you mean `set`"),
        ({**GOOD, "verdicts": None}, "not a list of booleans"),
        (keeping([], ["kept", "s"], [], ["const", True]), "read before its last line"),
        (keeping([], ["bound", "a"], [], ["const", True]), "no loop binds `a`"),
        (keeping([], None, [], ["const", True]), "needs a `keep`"),
        (keeping([["lit", 1]], ["old", "s"], [], ["const", True]), "is a table"),
        ({**GOOD, "macros": [["f", [], ["term_call", "f"]]]}, "is not a term"),
        (step({"op": "begin", "wiat": True}), "did you mean `wait`"),
        (step({"op": "seal"}), "missing required field `epoch`"),
        (
            step({"op": "begin"}, {"do": "settle", "epoch": 1, "reson": "x"}),
            "did you mean `reason`",
        ),
    ],
)
def test_a_wrong_case_is_located(write, case, says):
    path = write(
        "s.json", f'{{"version": 1, "cases": [\n{json.dumps(GOOD)},\n{json.dumps(case)}]}}'
    )
    with pytest.raises(HithertoError, match=says) as raised:
        cases(path)
    assert (raised.value.file, raised.value.line) == ("s.json", 3)


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("", "a suite is one object"),
        ('{"version": 1, "cases": []}', "one or more"),
        ('{"version": 2}', "upgrade Hitherto"),
        ('{"version": 1,\n "cases": [}', "s.json:2:12"),
    ],
)
def test_a_wrong_suite(write, text, says):
    with pytest.raises(HithertoError, match=says):
        cases(write("s.json", text))
