"""After a kill at any step, the guards remember just what the world shows."""

import shutil

import pytest

from hitherto_checker import audit
from tests.settlement.killing.guarded import GUARDED, RUN, GuardedVictim
from tests.settlement.killing.log import Log


def standing(log):
    return {token.partition(":")[2] for value in log.world.cells.values() for token in value}


def check(folder):
    """Gives the roles of the effects that stand."""
    survivor = GuardedVictim(folder)
    (allowed, elsewhere), log = survivor.allowed(RUN, "bob"), survivor.log
    roles, abandoned = standing(log), "call add_blind" in log.notes("stuck")
    assert ("refund" in allowed) == ("refund" not in roles and not abandoned), "refund"
    assert ("ship" in allowed) == ("charge" in roles), "ship"
    if log.notes("read"):
        assert "mail" not in allowed, "mail"
    elif not any(request.verb == "read" for request in log.requests):
        assert "mail" in allowed, "mail"
    assert elsewhere == {"refund", "mail"}
    verdict = audit(folder / "ledger.db")
    assert (verdict.result, verdict.unsettled) == ("unknown" if abandoned else "holds", 0)
    shutil.rmtree(folder)
    return frozenset(roles)


@pytest.mark.slow
@pytest.mark.parametrize("name", GUARDED)
def test_a_kill_at_each_step_and_another_in_its_recovery(lives, name):
    whole, steps = lives.live(None, name, guarded=True)
    assert check(whole) == GUARDED[name]
    endings = set()
    for first in range(len(steps)):
        print(f"killed at step {first}, {steps[first]}")
        killed, taken = lives.live(None, name, first, guarded=True)
        assert taken == steps[: first + 1]
        if steps[first].startswith("after"):  # any other leaves what the step before it does
            _, recovery = lives.live(killed, None, guarded=True)
            for second in (n for n, step in enumerate(recovery) if step.startswith("after")):
                print(f"  and at step {second} of its recovery, {recovery[second]}")
                endings.add(check(lives.live(killed, None, second, guarded=True)[0]))
        endings.add(check(killed))
    assert endings >= {frozenset(), frozenset(GUARDED[name])}


@pytest.mark.parametrize(
    ("name", "step", "complaint"),
    [("commit", "after call send_keyed", "refund"), ("abort", "after read returned", "mail")],
)
def test_the_checks_fail_if_a_kill_loses_what_the_guards_were_told(lives, name, step, complaint):
    _, steps = lives.live(None, name, guarded=True)
    fatal = max(n for n, taken in enumerate(steps) if taken == step)
    killed, _ = lives.live(None, name, fatal, guarded=True)
    blank, _ = lives.live(None, name, steps.index("after commit"), guarded=True)
    shutil.copy(killed / "world.jsonl", blank)
    if complaint == "mail":  # its charge is undone by hand
        undo = next(r for r in Log(blank).requests if r.verb == "call")
        Log(blank).note("request", vars(undo) | {"verb": "undo", "own_key": "by hand"})
    with pytest.raises(AssertionError, match=complaint):
        check(blank)
