"""What `conform reference` and `crosscheck spec reference` ask, as one test for each question."""

import pytest

from benchmarks.mutation.mutants import digest
from hitherto_checker import cases, conform
from hitherto_checker.conformance.builtin import defined_answer
from hitherto_checker.conformance.features import FEATURES
from hitherto_checker.conformance.generators.mixture import generate
from hitherto_checker.conformance.suites import Case

_APART = ("settlement", "conversations", "stamps", "engine")
_PARSING = ("syntax", "declarations")
_KINDS = {kind: {kind} for kind in _APART} | {"guards": set(FEATURES) - {*_APART, *_PARSING}}
_WRITTEN = [case for case in cases() if not case.question["op"].startswith("parse")]


@pytest.mark.parametrize("case", _WRITTEN, ids=lambda c: f"{c}-{digest(repr(c.question))}")
def test_written(case):
    assert conform("reference", [case]).ok


@pytest.mark.parametrize("number", range(300))
@pytest.mark.parametrize("kind", _KINDS)
def test_generated(kind, number):
    question = generate(0, number, frozenset(_KINDS[kind]))
    assert conform("reference", [Case("generated", "", [], question, defined_answer(question))]).ok
