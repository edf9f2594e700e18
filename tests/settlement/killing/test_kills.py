import shutil
from collections import Counter

import pytest

from hitherto_checker import audit
from tests.settlement.killing.expectations import check, is_decided, unknowable
from tests.settlement.killing.log import CELL
from tests.settlement.killing.scripts import ENDINGS, SCRIPTS
from tests.settlement.killing.victim import Victim

# What each script must be killed in, and be stuck at, for its test to mean anything.
WITNESSES = {
    "commit": ({"call", "undo"}, set()),
    "commit with look-ups": ({"call", "lookup"}, {"call send_seen"}),
    "commit with no promises": (
        {"call", "undo"},
        {"call book_blind", "undo book_blind", "call send_blind"},
    ),
    "abort": ({"call", "image", "lookup", "undo"}, {"call book_seen", "undo book_seen"}),
    "rollback": ({"call", "image", "undo"}, set()),
}


def finish(folder, name, *, decided):
    """Restarts here, runs the key again, and checks the world.

    Gives what earlier processes had found stuck, and what this one did.
    """
    survivor = Victim(folder)
    log, earlier = survivor.log, survivor.log.notes("stuck")
    survivor.live(name)
    check(log, SCRIPTS[name], decided=decided)
    verdict = audit(folder / "ledger.db")
    assert (verdict.result, verdict.unsettled) == ("holds", 0), verdict.findings
    shutil.rmtree(folder)
    return set(earlier), set(log.notes("stuck")[len(earlier) :])


@pytest.mark.slow
@pytest.mark.parametrize("name", SCRIPTS)
def test_a_kill_at_each_step_and_another_at_each_step_of_its_recovery(lives, name):
    _, steps = lives.live(None, name)
    kills, all_stuck = Counter(), set()
    for first in range(len(steps)):
        print(f"killed at step {first}, {steps[first]}")
        killed, taken = lives.live(None, name, first)
        assert taken == steps[: first + 1]
        decided, doubted = is_decided(steps, first), unknowable(steps, first)
        kills[steps[first].split()[1]] += 1

        _, recovery = lives.live(killed, None)
        for second in range(len(recovery)):
            print(f"  and at step {second} of its recovery, {recovery[second]}")
            again, taken = lives.live(killed, None, second)
            assert taken == recovery[: second + 1]
            answered, stuck = finish(again, name, decided=decided)
            assert stuck >= unknowable(recovery, second)
            assert answered | stuck == doubted | unknowable(recovery, second)
            kills[recovery[second].split()[1]] += 1
            all_stuck |= stuck
        print("  and no more")
        assert finish(killed, name, decided=decided) == (set(), doubted)
    print(f"{len(steps)} first kills, and {kills.total() - len(steps)} second kills")
    assert (set(kills) - {"commit"}, all_stuck) == WITNESSES[name]
    assert kills["commit"]


def test_a_kill_at_each_step_of_a_decline_leaves_its_key_free(lives):
    _, steps = lives.live(None, "decline")
    assert steps.count(f"after call {ENDINGS['decline'].calls[0]}") == 2
    for fatal in range(len(steps)):
        killed, _ = lives.live(None, "decline", fatal)
        survivor = Victim(killed)
        for _ in range(3):
            survivor.live("decline")
        _, afresh = survivor.log.notes("began")
        assert set(survivor.log.notes("told")) == {afresh}, fatal
        assert survivor.log.world.cells[CELL] == (f"{afresh}.add_fenced",), fatal
        assert audit(killed / "ledger.db").result == "holds", fatal


def test_a_kill_at_each_step_of_abandoning_never_repeats_the_call(lives):
    _, steps = lives.live(None, "abandon")
    stuck, _ = lives.live(None, "abandon", steps.index("before call add_blind"))
    _, recovery = lives.live(stuck, None)
    assert "after call send_blind" in recovery
    for fatal in range(len(recovery)):
        killed, _ = lives.live(stuck, None, fatal)
        survivor = Victim(killed)
        survivor.live("abandon")
        assert [request.tool for request in survivor.log.requests] == ["send_blind"], fatal
        assert survivor.log.notes("told") == survivor.log.notes("began"), fatal


@pytest.mark.parametrize(
    ("name", "step", "complaint"),
    [("commit", "after call put", "ran again"), ("abort", "after call book_seen", "lost or left")],
)
def test_the_checks_fail_if_a_kill_loses_records(lives, name, step, complaint):
    _, steps = lives.live(None, name)
    killed, _ = lives.live(None, name, steps.index(step))
    blank, _ = lives.live(None, name, steps.index("after commit"))
    shutil.copy(killed / "world.jsonl", blank)
    with pytest.raises(AssertionError, match=complaint):
        finish(blank, name, decided=is_decided(steps, steps.index(step)))
