"""Each claim comes with a proof that it is false without one of the rules."""

import pytest

from hitherto_proofs.lean import sources

THEOREMS = sources.theorems(sources.PROJECT)
REFUTED = {one.claim for one in sources.counterexamples(sources.PROJECT)}

# These claims about settlement have only an example. Do not add to them.
EXEMPT = {
    "only_taken_calls_run",
    "decision_precedes_sending",
    "only_a_decline_ends_a_decision",
    "committed_has_decided",
    "aborted_sends_only_if_declined",
    "declined_leaves_no_effect",
    "declined_sent_one_call",
    "record_precedes_writing",
    "crashes_lose_no_writer",
    "committed_writes_are_accounted_for",
    "rolled_back_writes_are_void",
    "aborted_writes_are_void",
    "committed_calls_are_reported",
    "settling_is_final",
    "conflicts_wait_for_settling",
    "write_is_never_overtaken",
    "conflicts_follow_epoch_order",
    "conflict_graph_has_no_cycle",
    "earliest_is_clear",
    "earliest_waits_for_no_other",
    "group_has_one_winner",
}


@pytest.mark.parametrize("claim", THEOREMS)
def test_each_claim_has_a_counterexample(claim):
    assert claim in REFUTED or claim.rpartition(".")[2] in EXEMPT


def test_each_counterexample_is_of_a_claim():
    assert THEOREMS.keys() >= REFUTED
