"""The suites, and a crosscheck, each tell every broken settlement machine from a right one."""

import pytest

from hitherto_checker import cases, conform, crosscheck
from hitherto_checker.conformance.builtin import SPEC, Builtin
from hitherto_checker.conformance.suites import BUILT_IN
from tests.settlement.scheduler.mutants import MUTANTS

SETTLEMENT = cases(*sorted(BUILT_IN.glob("settlement-*.json")))


@pytest.fixture(params=MUTANTS, ids=lambda kind: kind.__name__)
def faulty(request):
    return Builtin(request.param.__name__, SPEC.verdicts, request.param)


def test_the_suites_blame_no_right_machine():
    assert conform(SPEC, SETTLEMENT).passed == len(SETTLEMENT)


def test_the_suites_find_it_wrong(faulty):
    assert conform(faulty, SETTLEMENT).wrong > 0


@pytest.mark.slow
def test_a_crosscheck_finds_it_wrong(faulty):
    result = crosscheck("spec", faulty, features=["settlement"])
    assert (result.disagreed, result.errored) == (1, 0)
    [found] = result.disagreements
    assert found.supported == ["spec"]
    assert conform("reference", [found.case]).passed == 1
