"""The claim that Lean and the Python agree. The oracle stands in for Lean's program here."""

import dataclasses

import pytest

from hitherto import Monitor
from hitherto_checker import cases, prove
from hitherto_checker.conformance import agreement, suites
from hitherto_checker.conformance.builtin import SPEC
from hitherto_proofs.claims import Claim
from hitherto_proofs.lean import checking, toolchain

STAND_IN = dataclasses.replace(SPEC, name="lean", features=["core"])
FEW = cases(only="prev")


@pytest.fixture(autouse=True)
def _few_cases(monkeypatch):
    monkeypatch.setattr(agreement, "CASES", 20)
    monkeypatch.setattr(suites, "cases", lambda: FEW)


def claim(lean):
    return agreement.claim(lambda *_: None, lean)


def test_it_is_tested_and_says_what_was_left_out():
    found = claim(STAND_IN)
    assert (found.method, found.status) == ("testing", "tested")
    *_, compared, left_out = found.detail.split("\n")
    assert "20 agreed" in compared
    assert left_out.startswith("not compared with Lean: joins,")
    assert left_out.endswith("stamps, engine")


def test_it_fails_if_the_python_is_wrong(monkeypatch):
    monkeypatch.setattr(Monitor, "decide", lambda *_: True)
    assert claim(STAND_IN).status == "failed"


def test_it_fails_if_lean_is_wrong():
    wrong = dataclasses.replace(STAND_IN, verdicts=lambda _, trace, __: [True] * len(trace))
    assert claim(wrong).status == "failed"


def test_it_fails_if_only_generated_cases_differ():
    def verdicts(formula, trace, within):
        is_written = any(trace == case.question.get("trace") for case in FEW)
        return [truth == is_written for truth in SPEC.verdicts(formula, trace, within)]

    found = claim(dataclasses.replace(STAND_IN, verdicts=verdicts))
    assert (found.status, "DISAGREED" in found.detail) == ("failed", True)


@pytest.mark.parametrize(
    ("audit", "tie", "status", "result"),
    [
        ("proved", "tested", "tested", "holds"),
        ("proved", "failed", "failed", "failed"),
        ("failed", "tested", "not run", "failed"),
        ("not run", "tested", "not run", "undecided"),
    ],
)
def test_prove_counts_it(monkeypatch, audit, tie, status, result):
    monkeypatch.setattr(toolchain, "find", lambda: None)
    monkeypatch.setattr(checking, "claims", lambda *_: [Claim("audit", "", "Lean", audit)])
    monkeypatch.setattr(agreement, "claim", lambda _: Claim("tie", "", "testing", tie))
    proofs = prove(lean=True)
    assert (proofs.claims[-1].status, proofs.result) == (status, result)
