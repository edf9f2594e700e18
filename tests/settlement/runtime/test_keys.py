import dataclasses
import threading

import pytest

from hitherto import HithertoError, Stuck
from tests.settlement.world import Background, eventually, waiting


@dataclasses.dataclass
class Receipt:
    items: tuple


@pytest.mark.parametrize(
    ("result", "form"), [(None, None), (Receipt((1, "\ud800")), {"items": [1, "\ud800"]})]
)
def test_a_key_runs_once_and_gives_json_both_times(world, engine, result, form):
    def work():
        world.send("ann")
        return result

    assert [engine.run(work, key="a/\udc80"), engine.run(work, key="a/\udc80")] == [form, form]
    assert len(world.log) == 1
    engine.run(work, key="a")
    assert len(world.log) == 2


@pytest.mark.parametrize("result", [object(), {1j}, float("nan"), 10**5000], ids=type)
def test_a_result_that_is_not_json_commits_nothing_and_leaves_the_key_free(world, engine, result):
    with pytest.raises(HithertoError, match="result of a keyed run"):
        engine.run(lambda: (world.send("ann"), result)[1], key="k")
    assert (engine.run(lambda: 5, key="k"), world.log) == (5, [])


@pytest.mark.parametrize("first_fails", [False, True])
def test_a_second_run_waits_for_the_first(world, engine, first_fails):
    go = threading.Event()

    def work(name):
        world.send(name)
        assert go.wait(60)
        assert not (first_fails and name == "first")
        return name

    first = Background(lambda: engine.run(lambda: work("first"), key="k"))
    eventually(lambda: engine.frontier("elsewhere") == 2)
    second = Background(lambda: engine.run(lambda: work("second"), key="k"))
    eventually(lambda: waiting(engine) == [2])
    go.set()
    first.join()
    winner = "second" if first_fails else "first"
    assert (second.result(), world.log) == (winner, [("send", winner)])


def test_the_key_of_a_stuck_run_says_so(world, engine):
    world.faults["send"] = ["late"]
    for _ in range(2):
        with pytest.raises(Stuck, match="transaction 1 committed"):
            engine.run(lambda: (world.send("ann"), "ok")[1], key="k")
    engine.resolve(1, "done")
    assert (engine.run(lambda: "again", key="k"), len(world.keys)) == ("ok", 1)


@pytest.mark.parametrize("key", ["", 17, b"k"])
def test_a_key_is_a_string(engine, key):
    with pytest.raises(HithertoError, match="a key is a string"):
        engine.run(lambda: None, key=key)


def test_a_savepoint_has_no_key(engine):
    with pytest.raises(HithertoError, match="cannot have a key"):
        engine.run(lambda: engine.run(lambda: None, key="k"))
