"""A regex that is refused for taking too long leaves a question unknown, and says so."""

import re

import pytest

from hitherto import Guards
from hitherto_checker import compare, lint, sat, valid, verify
from hitherto_spec import limits
from hitherto_spec.regexes.matching import Regex
from tests.solver.test_answers import AMPLE
from tests.spec.test_regexes import HOSTILE, SLOW
from tests.workflows.sources import flow_of

CAUSE = "has no answer on a text"
ON_A_LITERAL = f'x == "{HOSTILE}" and not x matches r"{SLOW}"'


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(limits, "REGEX_SECONDS", 0.02)


@pytest.fixture(params=[1, 2, 3], ids=["making a value", "later", "later still"])
def refusing(monkeypatch, request):
    """Searches of texts that are no literal are refused, from the first, second or third on."""
    search, texts = Regex.search, []

    def refuse(self, text):
        texts.extend([text] * bool(text))
        if text and len(texts) >= request.param:
            raise self._refusal(text, "it is refused")
        return search(self, text)

    monkeypatch.setattr(Regex, "search", refuse)


def verified(invariant):
    def get() -> str:
        raise AssertionError("verify calls no action")

    flow = flow_of("with A:\n    x = get()\n", f"invariant i: {invariant}", "()", get=get)
    return verify(flow, timeout=AMPLE).results


def test_a_refusal_on_a_literal():
    guards = Guards.parse(f"guard g: {ON_A_LITERAL}")
    for (answer,) in (
        sat(guards, timeout=AMPLE),
        valid(guards, timeout=AMPLE),
        lint(guards, timeout=AMPLE),
        compare(guards, Guards.parse("guard g: p"), timeout=AMPLE),
        verified(f"not ({ON_A_LITERAL})"),
    ):
        assert (answer.result, answer.witness) == ("unknown", None)
        assert CAUSE in answer.message
        assert "--timeout" not in answer.message


def test_a_refusal_on_a_witness(refusing):
    (answer,) = sat(formula='x matches "^ab$"', timeout=AMPLE)
    assert (answer.result, answer.witness) == ("unknown", None)
    assert CAUSE in answer.message


@pytest.mark.parametrize("refusing", [1, 2], indirect=True)
def test_a_refusal_on_a_workflows_witness(refusing):
    (answer,) = verified('not x matches "^ab$"')
    assert answer.result == "unknown"
    assert CAUSE in answer.message


def test_lint_does_without_a_sample_that_another_guard_cannot_search():
    guards = Guards.parse(f'guard a: x == "{HOSTILE}" guard b: x matches r"{SLOW}"')
    assert {answer.result for answer in lint(guards, timeout=AMPLE)} <= {"unknown"}


FLOW = """
from hitherto import Guards, Lifeline, workflow

A = Lifeline("A")

def get() -> str: ...

@workflow(start=A, guards=Guards.parse('invariant i: not x matches "^ab$"'))
async def flow() -> None:
    with A:
        x = get()
"""


@pytest.mark.parametrize(
    "command", [["sat", "g.cpl"], ["valid", "g.cpl"], ["verify", "flow.py"]], ids=lambda c: c[0]
)
def test_a_refusal_at_any_search_is_reported(command, cli, write, monkeypatch):
    write("g.cpl", 'guard g: x matches "^ab$" <-> y')
    write("flow.py", FLOW)
    search, left = Regex.search, 0

    def refuse(self, text):
        nonlocal left
        if text and (left := left - 1) < 0:
            raise self._refusal(text, "it is refused")
        return search(self, text)

    monkeypatch.setattr(Regex, "search", refuse)
    for allowed in range(30):
        left = allowed
        result = cli(*command, "--html", "page.html", "--timeout", AMPLE)
        if left >= 0:
            break
        assert CAUSE in result.stdout + result.stderr
        assert re.match(r"\w: (unknown|sat|invalid|violated)\. ", result.stdout)
    assert allowed > 0
    assert left >= 0
