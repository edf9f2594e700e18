"""Which events of a transaction stand, and in what order (E5 to E8, E15, E16)."""

import pytest

from hitherto.guards.conversation import steps
from hitherto.settlement.ledgers.standing import MOST_NUMBERED, run_row, standing
from hitherto.settlement.scheduler.state import Entry, Txn
from hitherto_spec.settlement import messages as m

KINDS = {"get": "read", "put": "reversible", "stage": "buffered", "send": "irreversible"}


def transaction(script, reason=None, epoch=7):
    """Each call is a tool, a cell, a state, and any marks. Gives who has each mark, too."""
    tx, calls = Txn(epoch), [call.split() for call in script.split(", ")]
    tx.reason = reason
    for number, (tool, cell, state, *marks) in enumerate(calls, 1):
        call = m.Call(epoch, KINDS[tool], ((cell,),), overlay="overlay" in marks)
        tx.calls.append(entry := Entry(number, call, state))
        entry.stale, entry.doubt = "stale" in marks, "doubt" in marks
    return tx, lambda mark: {n for n, call in enumerate(calls, 1) if mark in call[2:]}


def left(script, reason=None, rollbacks=(), **options):
    """For each call: `both` it and its answer, only the `call`, or `-` for no event."""
    tx, having = transaction(script, reason)
    found = standing(tx, rollbacks, having("done"), having("unsure"), **options)
    return " ".join(
        "-" if n not in found.calls else "both" if n in found.answers else "call"
        for n in range(1, len(tx.calls) + 1)
    )


@pytest.mark.parametrize(
    ("script", "ending", "expected"),
    [
        ("put a done, put b failed, send c queued", {}, "both both both"),
        ("put a undone, send c dropped", {}, "- -"),
        ("send a abandoned doubt, send b abandoned", {}, "call -"),
        ("put a undone, put b failed, send c dropped", {"reason": "raised"}, "- - -"),
        ("put a abandoned doubt, put b undoing", {"reason": "raised"}, "call call"),
        ("put a done, send b queued", {"loses": True}, "- -"),
        ("put a abandoned doubt", {"reason": "lost", "loses": True}, "call"),
        (
            "put a done, put b failed, send c queued, put d failed, put e done",
            {"rollbacks": [(2, 4)]},
            "both - - - both",
        ),
        ("put a undoing", {"rollbacks": [(1, 1)]}, "call"),
    ],
)
def test_a_write_stands_if_it_commits_or_may_have_left_an_effect(script, ending, expected):
    assert left(script, **ending) == expected


@pytest.mark.parametrize(
    ("script", "ending", "expected"),
    [
        ("get a done, get a dropped", {}, "both -"),
        ("get a done, get a started", {"reason": "raised"}, "both -"),
        ("get a done stale, get b done", {"reason": "stale"}, "call both"),
        ("get a done, get b done", {"reason": "stale"}, "call call"),
        ("put a undone, get a done, get b done", {"reason": "raised"}, "- call both"),
        ("get a done, put a undone", {"reason": "raised"}, "both -"),
        ("put a failed, get a done", {"reason": "raised"}, "- both"),
        ("stage a dropped, get a done, get a done overlay", {"reason": "raised"}, "- both call"),
        ("put b undone, stage a dropped, get a done", {"reason": "raised"}, "- - both"),
        ("put a undone, get a done, get a done", {"rollbacks": [(1, 2)]}, "- call both"),
        ("put a undone, get a done, get a done", {"rollbacks": [(1, 1), (1, 2)]}, "- both both"),
        ("put a done, get a done", {"loses": True}, "- call"),
        ("get a done unsure", {}, "both"),
        ("get a done unsure", {"reason": "raised"}, "both"),
        ("get a done unsure", {"reason": "raised", "branch": True}, "call"),
        ("get a done unsure, get b done", {"reason": "timeout"}, "call both"),
    ],
)
def test_a_read_stands_and_so_does_its_answer_unless_it_may_be_untrue(script, ending, expected):
    assert left(script, **ending) == expected


def test_a_read_that_is_under_way_counts_for_the_next_call():
    assert "-" not in left("get a waiting, get b started")


def told(script, sightings, reason=None, epoch=7, **turn):
    tx, _ = transaction(f"put #conversation failed, {script}", reason, epoch)
    return run_row(tx, [{"run": "r", "policy": "p", **turn}, *sightings]).steps


@pytest.mark.parametrize(
    ("script", "reason", "expected"),
    [
        (
            "send a done, stage b done, get c done",
            None,
            "hello send stage get got bye commit staged sent committed",
        ),
        ("send a dropped, stage b dropped, get c done", "raised", "hello get got bye"),
    ],
)
def test_events_keep_their_order_and_releases_are_answered_last(script, reason, expected):
    sightings = [
        {"call": [1, "send"], "answer": [8, "sent"]},
        {"call": [2, "stage"], "answer": [7, "staged"]},
        {"call": [3, "get"], "answer": [4, "got"]},
    ]
    turn = {"notes": [[0, "hello"], [5, "bye"]], "closing": [[[6, "commit"], "committed"]]}
    assert told(script, sightings, reason, **turn) == expected.split()


@pytest.mark.parametrize(("turn", "expected"), [({}, ["get", "got"]), ({"branch": 1}, ["get"])])
def test_a_branch_that_raised_had_not_had_its_reads_validated(turn, expected):
    read = {"call": [1, "get"], "answer": [2, "got"], "unsure": 1}
    assert told("get a done", [read], "raised", **turn) == expected


def test_a_release_that_is_only_said_to_have_happened_has_a_null_result():
    call = steps.Called(12.5, {"user": "ann"}, 2, "send", {})
    found = map(steps.load, told("send a done", [{"call": [1, steps.dump(call)]}]))
    assert [*found] == [call, steps.Answered(12.5, {"user": "ann"}, 2, None, False)]


@pytest.mark.parametrize(
    ("epoch", "reason", "band"), [(7, None, 14), (7, "raised", 15), (8, None, 16)]
)
def test_each_epoch_and_ending_has_its_own_numbers(epoch, reason, band):
    read = {"call": [1, "get"], "answer": [2, "got"]}
    found = told("get a done", [read], reason, epoch, numbered=1)
    assert found == [f'["numbered",0,null,{band * MOST_NUMBERED}]', "get", "got"]
