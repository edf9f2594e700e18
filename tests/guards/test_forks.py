"""A fork's news is heard or refused, and an honest history passes (M9 to M11)."""

import json
import random
import subprocess
import sys
import time
from pathlib import Path

import pytest

from hitherto import Guards, StampError
from hitherto.guards import envelope
from hitherto.guards.lineage import INCARNATIONS

TEXT = "guard g: @Tests.status == 'passed'"
GUARDS = Guards.parse(TEXT)
PASSED, FAILED = {"status": "passed"}, {"status": "failed"}
FORKED = "older save|has had only"


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    """It goes on by its `step` each time that it is read."""

    class Clock:
        now, step = 10**18, 1000

        def read(self):
            self.now += self.step
            return self.now

    monkeypatch.setattr(time, "time_ns", (clock := Clock()).read)
    return clock


def monitor(name):
    return GUARDS.monitor(name, run="r")


def after(start, events, values, *, restoring=False):
    for _ in range(events):
        start = GUARDS.restore(start.save()) if restoring else start
        start.act(values)
    return start


def relayed(stamp):
    relay = monitor("Relay")
    relay.receive(GUARDS.decode(GUARDS.encode(stamp)))
    return GUARDS.decode(GUARDS.encode(relay.send()))


def assert_refused_in_either_order(one, other):
    for first, second in ((one, other), (other, one)):
        for stamp in (second, relayed(second)):
            committer = monitor("Committer")
            committer.receive(first)
            before = committer.save()
            with pytest.raises(StampError, match=FORKED):
                committer.receive(stamp)
            assert committer.save() == before


@pytest.mark.parametrize("events", [1, 3, 5], ids=["behind", "level", "ahead"])
@pytest.mark.parametrize("twice", [False, True], ids=["older save", "two restores"])
@pytest.mark.parametrize("values", [FAILED, PASSED])
def test_a_fork_is_refused_with_no_help_from_the_clock(clock, events, twice, values):
    clock.step = 0
    tests = after(monitor("Tests"), 2, PASSED)
    saved = tests.save()
    main = after(GUARDS.restore(saved) if twice else tests, 3, PASSED)
    fork = after(GUARDS.restore(saved), events, values)
    assert_refused_in_either_order(main.stamp, fork.stamp)
    for one, other in ((main, fork), (fork, main)):
        with pytest.raises(StampError, match=FORKED):
            one.receive(relayed(other.stamp))


def test_a_fork_is_refused_through_every_listed_restore(clock):
    clock.step = 0
    saved = after(monitor("Tests"), 1, PASSED).save()
    late = GUARDS.restore(saved).send(FAILED)
    main = after(GUARDS.restore(saved), INCARNATIONS, PASSED, restoring=True)
    assert_refused_in_either_order(main.stamp, late)


@pytest.mark.parametrize("who", ["the original", "restored early", "restored late"])
def test_fresh_news_of_a_fork_is_refused_after_any_number_of_restores(who):
    original = after(monitor("Tests"), 1, PASSED)
    saved = original.save()
    early = after(GUARDS.restore(saved), 1, PASSED)
    main = after(GUARDS.restore(saved), 100, PASSED, restoring=True)
    fork = {"the original": original, "restored early": early}.get(who) or GUARDS.restore(saved)
    assert_refused_in_either_order(main.stamp, fork.send(FAILED))


@pytest.mark.parametrize("together", [False, True])
def test_old_news_of_a_fork_is_refused_after_any_number_of_restores(together):
    saved = after(monitor("Tests"), 1, PASSED).save()
    failed = GUARDS.restore(saved).send(FAILED)
    passed = after(GUARDS.restore(saved), 20, PASSED, restoring=True).stamp
    committer = monitor("Committer")
    committer.receive([] if together else passed)
    before = committer.save()
    with pytest.raises(StampError, match="restores behind"):
        committer.receive([relayed(passed), failed] if together else failed)
    assert committer.save() == before


def test_a_long_queue_of_messages_is_received_at_once():
    tests, stamps, committer = monitor("Tests"), [], monitor("Committer")
    for _ in range(20):
        stamps.append((tests := GUARDS.restore(tests.save())).send(PASSED))
    committer.receive(stamps)
    assert committer.holds("g")


@pytest.mark.parametrize("seed", range(20))
def test_one_history_is_refused_only_out_of_reach_whatever_the_clock_and_the_order(clock, seed):
    rng, tests, stamps = random.Random(seed), monitor("Tests"), []
    incarnation, incarnations = 0, {0: 0}  # by event number
    for _ in range(60):
        clock.step = rng.randint(-(10**9), 10**9)
        for _ in range(restores := rng.randrange(3)):
            tests = GUARDS.restore(tests.save())
        incarnation += restores > 0
        stamps.append((tests.send(values := rng.choice([PASSED, FAILED])), values is PASSED))
        incarnations[tests.stamp.index] = incarnation
        tests.receive(relayed(rng.choice(stamps)[0]))
    committer, latest = monitor("Committer"), (0, False)
    for stamp, passed in rng.choices(stamps, k=100):
        committer = GUARDS.restore(committer.save())
        behind = incarnations[latest[0]] - incarnations[stamp.index]
        if incarnations[stamp.index] and behind >= INCARNATIONS:
            with pytest.raises(StampError, match="restores behind"):
                committer.receive(stamp)
            committer.receive(relayed(stamp))
        else:
            committer.receive(rng.choice([stamp, relayed(stamp)]))
        latest = max(latest, (stamp.index, passed))
        assert committer.holds("g") == latest[1]


def test_a_restore_that_loses_only_untold_events_is_no_fork():
    tests, committer = monitor("Tests"), monitor("Committer")
    committer.receive(tests.send(PASSED))
    saved = tests.save()
    after(tests, 5, PASSED)
    committer.receive(GUARDS.restore(saved).send(FAILED))
    assert not committer.holds("g")


def test_stamps_stay_small():
    tests = after(monitor("Tests"), 1000, PASSED, restoring=True)
    assert len(GUARDS.encode(tests.stamp)) < 300


def test_every_copy_of_an_unwatched_lifeline_is_heard():
    guards = Guards.parse("guard g: seen alarm")
    sensor, committer = (guards.monitor(name, run="r") for name in ("Sensor", "Committer"))
    saved = sensor.save()
    committer.receive([sensor.send(), sensor.send(), guards.restore(saved).send({"alarm": True})])
    assert committer.holds("g")


def test_two_restores_of_a_save_with_a_bare_origin_are_told_apart():
    stored = json.loads((Path(__file__).parent / "stored_v1.json").read_text())
    guards = Guards.parse(stored["guards"])
    one, other, committer = (guards.restore(stored[n]) for n in ("tests", "tests", "committer"))
    committer.receive([one.send(), one.send(), guards.decode(stored["stamp"])])
    with pytest.raises(StampError, match=FORKED):
        committer.receive(other.send())


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no fork")
def test_both_sides_of_an_os_fork_are_new_incarnations():
    script = f"""
import os
from hitherto import Guards
guards = Guards.parse({TEXT!r})
tests = guards.monitor("Tests", run="r")
print(guards.encode(tests.send()), flush=True)
if os.fork():
    os.wait()
    tests.act()
print(guards.encode(tests.send()), flush=True)
"""
    output = subprocess.check_output([sys.executable, "-c", script], text=True, timeout=120)
    common, child, parent = map(GUARDS.decode, output.split())
    assert_refused_in_either_order(child, parent)
    for side in (child, parent):
        monitor("Committer").receive([common, side, common])


@pytest.mark.parametrize(
    "identity", ["a.", "a.1", "a.x.1:b", "a.1.1:b.c", "a.1." + "1:b," * 8 + "1:b"]
)
def test_a_misshapen_identity_is_damage(identity):
    payload = envelope.unseal(envelope.STAMP, GUARDS.encode(monitor("Tests").send()))
    payload[4][0][1] = identity
    with pytest.raises(StampError, match="damaged"):
        GUARDS.decode(envelope.seal(envelope.STAMP, payload))


def test_a_stamp_of_an_unnamed_run_stays_in_its_process():
    stamp = GUARDS.restore(GUARDS.monitor("Tests").save()).send(PASSED)
    GUARDS.monitor("Committer").receive(stamp)
    with pytest.raises(StampError, match="unnamed run"):
        GUARDS.encode(stamp)
