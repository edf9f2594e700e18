"""Every state of each small configuration keeps every property, and the scheduler agrees."""

from functools import cache
from random import Random
from typing import get_args

import pytest

from hitherto_spec.settlement import messages as m
from hitherto_spec.settlement.lifecycle import TRANSITIONS
from tests.settlement.scheduler.configurations import MIXED, SMALL
from tests.settlement.scheduler.judge import PROPERTIES
from tests.settlement.scheduler.sampling import sample
from tests.settlement.scheduler.search import explore

# A count that changes means that the rules or the model have, and so has what is checked.
STATES = {
    "one cell": 3_958,
    "two cells": 2_239,
    "three transactions": 3_538,
    "parent scopes": 1_392,
    "declared claims": 2_153,
    "gates": 618,
    "own writes": 820,
    "calls in flight": 1_848,
    "releasing": 6_022,
    "undoing": 4_845,
    "behind a fault": 3_732,
    "declining": 1_766,
    "waiting past the stuck": 3_935,
    "crashes": 6_157,
    "run keys": 1_811,
    "savepoints": 21_205,
    "around a savepoint": 1_811,
    "speculation": 5_261,
    "an early pick": 3_086,
}

REASONS = [
    *["stale", "late", "refused", "duplicate", "lost", "unknown", "undo failed", "crashed"],
    *["error", "vetoed", "timed out", "declined"],
]

# What must happen somewhere, or else the property would hold for lack of occasion.
WITNESSES = {
    "serializable": ["a commit", "a read is dirty", "an overlay shows a write", "an undo restores"],
    "no leak": ["a release: buffered", "a release: irreversible"],
    "intent first": ["an undo restores", "an abort: crashed"],
    "release order": ["a release follows another"],
    "lands once": [
        *["a stray run lands", "a stray undo lands", "a repeat is deduplicated"],
        *["a look-up finds it", "a look-up finds nothing", "a look-up voids an attempt"],
    ],
    "all or nothing": [
        *["an undo voids an attempt", "a savepoint is rolled back"],
        *["recovery finishes a commit", "a crash interrupts recovery"],
        *(f"an abort: {reason}" for reason in REASONS),
    ],
    "consent": ["a gated commit", "an abort: vetoed", "an abort: refused"],
    "fresh gates": ["a gated commit"],
    "true decline": ["an abort: declined", "abandoning leaves a release failed"],
    "hands off": [
        *(f"not tried: {job}" for job in ("run", "lookup", "undo")),
        *(f"abandoning leaves {what} abandoned" for what in ("a release", "an undo")),
    ],
    "key once": ["a key commits", "an abort: duplicate", "a decline frees a key"],
    "one winner": ["a winner commits", "an abort: lost"],
    "sound failure": ["a failure rests on a read", "a failure turns out stale"],
    "declared is safe": ["a declared commit", "a call goes ahead after `wait`"],
    "answered once": [
        *(f"an answer: {reply}" for reply in get_args(m.Reply)),
        *(f"a call is refused: {why}" for why in get_args(m.Refusal)),
    ],
    "honest halt": [
        *(f"stuck {how} doubt: {job}" for how in ("in", "with no") for job in ("run", "undo")),
        *(f"a person says {answer}" for answer in get_args(m.Resolution)),
    ],
    "no deadlock": [
        "all is settled",
        "a wait behind what is stuck",
        "`wait` goes past what is stuck",
    ],
    "no livelock": ["a job is repeated"],
}


@cache
def explored(name):
    return explore(SMALL[name], with_scheduler=True)


def witnessed():
    return set().union(*(explored(name).witnessed for name in SMALL))


@pytest.mark.slow
@pytest.mark.parametrize("name", SMALL)
def test_no_state_breaks_a_property(name):
    assert explored(name).states == STATES[name]


@pytest.mark.slow
@pytest.mark.parametrize("name", PROPERTIES)
def test_each_property_has_occasion_to_fail(name):
    assert set(WITNESSES[name]) - witnessed() == set()


@pytest.mark.slow
def test_every_transition_of_the_lifecycle_is_taken():
    assert set(TRANSITIONS) - witnessed() == set()


def test_random_runs_with_every_feature_keep_the_properties():
    seen = set()
    for seed in range(150):
        sample(MIXED, Random(seed), seen.add)
    assert {"a winner commits", "a key commits", "recovery finishes a commit"} <= seen
