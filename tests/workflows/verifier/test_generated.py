"""No proof is contradicted by a real run, with any types, collections, kept values and times."""

import os
from collections import Counter

import pytest

from hitherto_checker.workflows.verifier import decide
from tests.workflows.verifier.cases import judged

COUNT = int(os.environ.get("HITHERTO_EXAMPLES", "300"))
PARTS = 3
SECONDS = 6  # a few cases use it all. On a slow machine more do, which can contradict nothing


@pytest.mark.slow
@pytest.mark.parametrize("part", range(PARTS))
def test_no_answer_is_contradicted(part, monkeypatch):
    monkeypatch.setattr(decide, "_MOST_EVENTS", 200)
    seen = Counter()
    for seed in range(part, COUNT, PARTS):
        tally, contradictions = judged(seed, SECONDS)
        assert not contradictions, contradictions[0]
        seen += tally
    proved = [(family, "proved") for family in ("condition", "shop", "policy")]
    assert min(seen[kind] for kind in [*proved, "broken", "dead"]) > COUNT / PARTS / 40, seen
