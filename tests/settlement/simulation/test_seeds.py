import hashlib
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.settlement.simulation import verdicts
from tests.settlement.simulation.fates import Fates
from tests.settlement.simulation.judge import clean_history, trial
from tests.settlement.simulation.witnesses import EXPECTED, witnessed

SEEDS, SHARED_SEEDS = 800, 60
GUARDED_SEEDS, SHARED_GUARDED_SEEDS = 600, 50


@pytest.mark.slow
def test_no_seed_breaks_a_rule_and_every_fault_and_outcome_occurs():
    seen = {fact for seed in range(SEEDS) for fact in witnessed(clean_history(seed))}
    assert seen == EXPECTED


@pytest.mark.server
def test_no_seed_breaks_a_rule_on_postgresql():
    histories = (clean_history(seed, shared=True) for seed in range(SHARED_SEEDS))
    seen = {fact for history in histories for fact in witnessed(history)}
    assert seen >= {
        *("aborted as declined", "aborted as blocked", "answered abandon", "aborted as stale"),
        *("committed after a rollback", "committed through a gate", "a loser was undone"),
        *("told cancelled", "result despite a cancellation"),
    }


def under_guards(seeds, *, shared=False):
    histories = (clean_history(seed, shared=shared, guarded=True) for seed in seeds)
    return {fact for history in histories for fact in verdicts.witnessed(Fates(history))}


@pytest.mark.slow
def test_no_seed_breaks_a_rule_under_guards_and_every_verdict_occurs():
    assert under_guards(range(GUARDED_SEEDS)) >= verdicts.EXPECTED


@pytest.mark.server
def test_no_seed_breaks_a_rule_under_guards_on_postgresql_with_takeovers():
    assert under_guards(range(SHARED_GUARDED_SEEDS), shared=True) >= {
        *(fact for fact in verdicts.EXPECTED if "beyond doubt" in fact or "guarded crash" in fact)
    }


@pytest.mark.parametrize("guarded", [False, True])
def test_a_few_more_seeds_break_no_rule(guarded):
    assert all(clean_history(seed, guarded=guarded) for seed in range(SEEDS, SEEDS + 40))


def digests(shared):
    seeds = range(30, 40) if shared else range(30)
    histories = [trial(seed, shared=shared, guarded=seed % 3 == 0)[0] for seed in seeds]
    return [hashlib.sha256(repr(history).encode()).hexdigest() for history in histories]


@pytest.mark.parametrize("shared", [False, pytest.param(True, marks=pytest.mark.server)])
def test_a_seed_replays_identically_in_another_process(shared):
    code = f"from {__name__} import digests; print(*digests({shared}))"
    replayed = subprocess.run(
        [sys.executable, "-c", code],
        cwd=Path(__file__).parents[3],
        env=os.environ | {"PYTHONHASHSEED": "1"},
        capture_output=True,
        text=True,
        check=True,
    )
    here = digests(shared)
    assert replayed.stdout.split() == here
    assert len(set(here)) == len(here)
