import contextlib

import pytest

from hitherto import Aborted, Call, HithertoError, Transaction, buffered, reads, reversible
from tests.settlement.world import NotDone


def test_buffered_effects_go_out_before_irreversible_ones_each_in_call_order(world, engine):
    with engine.transaction():
        world.send("ann"), world.stage("a", 1), world.send("bob")
        world.put("b", 2), world.stage("c", 3)
        assert world.log == [("put", "b", 2)]
    assert [entry[:2] for entry in world.log[1:]] == [
        ("stage", "a"),
        ("stage", "c"),
        ("send", "ann"),
        ("send", "bob"),
    ]


@pytest.mark.parametrize("error", [ValueError("no"), StopIteration(), KeyboardInterrupt()])
def test_an_exception_undoes_latest_first_and_is_raised_unchanged(world, engine, error):
    def work():
        world.put("a", 1), world.send("ann"), world.put("a", 2), world.stage("b", 3)
        raise error

    with pytest.raises(type(error)) as raised:
        engine.run(work)
    assert raised.value is error
    assert world.log[2:] == [("undo", "a", 1), ("undo", "a", None)]


def test_a_queued_result_exists_only_after_the_commit(world, engine):
    with engine.transaction():
        sent = world.send("ann")
        with pytest.raises(HithertoError, match="only when the transaction commits"):
            _ = sent.result
    assert sent.result == "sent to ann"
    with pytest.raises(HithertoError, match="neither true nor false"):
        bool(sent)
    with contextlib.suppress(ValueError), engine.transaction():
        dropped = world.send("bob")
        raise ValueError
    with pytest.raises(HithertoError, match="dropped"):
        _ = dropped.result


def test_a_call_that_is_not_done_lets_the_block_go_on_and_is_not_undone(world, engine):
    world.faults["put"] = ["not done"]
    with engine.transaction():
        with pytest.raises(NotDone):
            world.put("a", 1)
        world.put("b", 2)
    assert world.log == [("put", "b", 2)]


def test_a_failed_read_lets_the_block_go_on(world, engine):
    first = reads("store")(lambda: next(iter(())))
    with engine.transaction():
        with pytest.raises(StopIteration):
            first()
        world.send("ann")
    assert world.log == [("send", "ann")]


def test_gates_are_asked_at_the_end_and_false_aborts(world, engine):
    verdict = [True]

    def work():
        Transaction.current().require(lambda: verdict[0])
        world.put("a", 1), world.send("ann")
        verdict[0] = False

    with pytest.raises(Aborted) as raised:
        engine.run(work)
    assert raised.value.reason == "vetoed"
    assert world.log == [("put", "a", 1), ("undo", "a", None)]


@pytest.mark.parametrize(
    ("gate", "error"),
    [(lambda: "yes", HithertoError), (lambda: None, HithertoError), (lambda: 1 / 0, Exception)],
)
def test_a_gate_that_gives_no_bool_lets_nothing_out(world, engine, gate, error):
    with pytest.raises(error):
        engine.run(lambda: (world.send("ann"), Transaction.current().require(gate)))
    assert world.log == []


def test_a_gate_cannot_call_a_tool(world, engine):
    def sly():
        with contextlib.suppress(Aborted):
            world.put("a", 1)
        return True

    with pytest.raises(Aborted, match="after the block had ended"):
        engine.run(lambda: (world.send("ann"), Transaction.current().require(sly)))
    assert world.log == []


@pytest.mark.parametrize(
    "call", [lambda w: w.get("a"), lambda w: w.put("a", 2), lambda w: w.everything()]
)
def test_missing_an_own_write_is_refused_even_if_caught(world, engine, call):
    def work():
        world.stage("a", 1)
        with pytest.raises(Aborted, match="queued"):
            call(world)

    with pytest.raises(Aborted) as raised:
        engine.run(work)
    assert (raised.value.reason, world.log) == ("refused", [])


def test_an_overlay_shows_each_queued_write_in_order(make):
    world, engine = make(get={"overlay": lambda read, write: [read.result, write.args["value"]]})
    world.store["a"] = 0
    with engine.transaction():
        world.stage("a", 1), world.stage("b", 9), world.stage("a", 2)
        assert (world.get("a"), world.get("c")) == ([[0, 1], 2], None)


def test_an_overlay_can_mend_a_failed_read_or_refuse(open_engine):
    def shown(read, write):
        return (
            NotImplemented if write.args["value"] == "odd" else write.args["value"] or read.result
        )

    read = reads("x", overlay=shown, name="read")(lambda: {}["x"])
    write = buffered("x", name="write")(lambda value: None)
    engine = open_engine([write])
    assert engine.run(lambda: (write(0), write(5), read())[2]) == 5
    with pytest.raises(KeyError):
        engine.run(lambda: (write(0), read()))
    with pytest.raises(Aborted, match="cannot show"):
        engine.run(lambda: (write("odd"), write(5), read()))


def test_an_undo_is_given_the_call_and_has_a_key_of_its_own(open_engine):
    seen = {}

    def undo(call):
        seen.update(call=call, own=Call.current().key)

    @reversible("x", undo=undo, before=lambda call: {"was": call.args["n"]})
    def act(n, m=2):
        seen["key"] = Call.current().key
        return [n]

    with contextlib.suppress(ValueError), open_engine([act]).transaction():
        act(1).append("changed later")
        raise ValueError
    call = seen["call"]
    assert (call.args, call.result, call.before) == ({"n": 1, "m": 2}, [1], {"was": 1})
    assert call.key == seen["key"] != seen["own"]


def test_a_failed_before_image_means_that_the_call_never_ran(open_engine):
    ran = []
    act = reversible("x", undo=ran.append, before=lambda call: 1 / 0, name="act")(ran.append)
    with pytest.raises(ZeroDivisionError):
        open_engine([act]).run(lambda: act(1))
    assert ran == []


def test_closing_aborts_what_is_open(world, engine):
    def work():
        world.put("a", 1), world.send("ann")
        engine.close()
        assert world.store == {}

    with pytest.raises(Aborted, match="closed"):
        engine.run(work)
    with pytest.raises(HithertoError, match="closed"):
        engine.run(lambda: None)
    assert ("send", "ann") not in world.log
