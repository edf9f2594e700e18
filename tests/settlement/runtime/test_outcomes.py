"""Done, not done and unknown; and what is stuck."""

import contextlib

import pytest

from hitherto import Aborted, HithertoError, Stuck
from tests.settlement.world import Actor


@pytest.mark.parametrize(
    ("promises", "faults", "attempts"),
    [
        ({}, ["not done", "not done"], 3),
        ({"idempotent": True}, ["late", "lost"], 3),
        ({"lookup": True}, ["late"], 1),
        ({"lookup": True}, ["lost"], 2),
        ({"lookup": True, "voids": False}, ["late"], 1),
    ],
)
def test_a_release_is_settled_under_one_key(make, promises, faults, attempts):
    world, engine = make(send=promises)
    world.faults["send"] = list(faults)
    engine.run(lambda: world.send("ann"))
    assert world.log == [("send", "ann")]
    assert world.keys == world.keys[:1] * attempts


@pytest.mark.parametrize(
    ("promises", "faults", "attempts", "says"),
    [
        ({}, ["late"], 1, "may or may not"),
        ({}, ["lost"], 1, "may or may not"),
        ({}, ["not done"] * 9, 3, "did not happen"),
        ({"tries": 1}, ["not done"], 1, "did not happen"),
        ({"idempotent": True}, ["late", "not done", "not done"], 3, "may or may not"),
        ({"lookup": True, "voids": False}, ["lost"], 1, "may or may not"),
        ({"lookup": lambda call: None}, ["late"], 1, "not True or False"),
    ],
)
def test_a_release_that_cannot_be_settled_halts_the_rest(make, promises, faults, attempts, says):
    world, engine = make(send=promises)
    world.faults["send"] = list(faults)
    with pytest.raises(Stuck, match=says) as raised:
        engine.run(lambda: (world.put("a", 1), world.send("ann"), world.send("bob")))
    stuck = raised.value
    assert (stuck.committed, stuck.tool, stuck.epoch) == (True, "send", 1)
    assert world.keys[1:] == [stuck.key] * attempts
    assert world.store == {"a": 1}
    assert not isinstance(stuck, Aborted)


@pytest.mark.parametrize(("fault", "answer"), [("late", "done"), ("lost", "not done")])
def test_a_person_settles_a_release(world, engine, fault, answer, caplog):
    world.faults["send"] = [fault]
    with pytest.raises(Stuck):
        engine.run(lambda: (world.send("ann"), world.send("bob")))
    assert "transaction 1 committed, but is stuck" in caplog.text
    with pytest.raises(Stuck):
        engine.resolve(1, "retry")  # which must not send blindly
    engine.resolve(1, answer)
    assert (world.log, engine.stuck()) == ([("send", "ann"), ("send", "bob")], [])
    with pytest.raises(HithertoError, match="not stuck"):
        engine.resolve(1, "done")


def test_a_stuck_transaction_blocks_its_own_scopes_only(world, engine):
    world.faults["undo"] = ["lost"] * 3
    first = Actor(engine)
    first(world.put, "a", 1)
    with pytest.raises(Stuck, match="the undo of `put`") as raised:
        first.abort()
    assert not raised.value.committed
    assert isinstance(raised.value.__cause__, TimeoutError)
    engine.run(lambda: world.put("b", 1))
    with pytest.raises(Aborted, match="blocked"):
        engine.run(lambda: world.put("a", 2))
    engine.resolve(1, "retry")
    assert world.store == {"b": 1}


@pytest.mark.parametrize("fault", ["late", "lost"])
def test_an_unknown_reversible_call_aborts_even_if_caught(world, engine, fault):
    world.faults["put"] = [fault]

    def work():
        world.send("ann")
        with contextlib.suppress(TimeoutError):
            world.put("a", 1)

    with pytest.raises(Aborted) as raised:
        engine.run(work)
    assert raised.value.reason == "unknown"
    assert isinstance(raised.value.__cause__, TimeoutError)
    assert (world.store, world.log[-1]) == ({}, ("undo", "a", None))


def test_an_idempotent_reversible_call_is_repeated(make):
    world, engine = make(put={"idempotent": True})
    world.faults["put"] = ["late", "lost"]
    engine.run(lambda: world.put("a", 1))
    assert (world.log, len(world.keys)) == ([("put", "a", 1)], 3)


def test_an_undo_that_cannot_void_waits_until_the_call_is_known_to_have_landed(make):
    world, engine = make(put={"voids": False, "lookup": True})
    world.faults["put"] = ["late", "lost"]
    with pytest.raises(TimeoutError):
        engine.run(lambda: world.put("a", 1))
    with pytest.raises(Stuck):
        engine.run(lambda: world.put("b", 1))
    engine.resolve(2, "not done")
    assert world.log == [("put", "a", 1), ("undo", "a", None)]


def test_ctrl_c_in_a_release_is_raised_when_the_rest_has_gone_out(make):
    world, engine = make(send={"idempotent": True})
    world.faults["send"] = [KeyboardInterrupt()]
    with pytest.raises(KeyboardInterrupt):
        engine.run(lambda: (world.send("ann"), world.send("bob")))
    assert world.log == [("send", "ann"), ("send", "bob")]


def test_pauses_between_attempts_double(world, open_engine, monkeypatch):
    pauses = []
    monkeypatch.setattr("hitherto.settlement.runtime.drivers.time.sleep", pauses.append)
    world.faults["send"] = ["not done"] * 2
    open_engine(world.tools, backoff=0.5).run(lambda: (world.send("ann"), world.send("bob")))
    assert pauses == [0.5, 1.0]
