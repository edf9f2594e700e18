"""What a ledger gives back of the rows that it was given."""

import random

import pytest

from hitherto.settlement.ledgers import sqlite
from hitherto.settlement.ledgers.rows import (
    CallRow,
    MemoryLedger,
    Resolution,
    TransactionRow,
    since_state,
)
from hitherto.settlement.ledgers.standing import PolicyRow, RunRow
from hitherto_spec.settlement import messages as m
from tests.settlement.ledgers.test_ledger import sql


def row(epoch, phase="committed", *states, **fields):
    calls = [
        CallRow(number, "put", "reversible", state, (("store", "a"),), 7, 8, {"n": number})
        for number, state in enumerate(states, 1)
    ]
    made = TransactionRow(epoch, phase, phase == "committed", None, None, len(calls), 1.5, calls)
    return made._replace(**fields)


def commits(ledger):
    return sqlite.mark_of(ledger._db).commits


@pytest.fixture(params=["memory", "file"])
def ledger(request, reopen):
    return MemoryLedger() if request.param == "memory" else reopen()


def test_an_unsettled_row_comes_back_as_it_was_last_written(reopen, path):
    ledger = reopen()
    for last in [
        row(1, "open", "started"),
        row(1, "open", "done", "started"),
        row(1, "stuck", "done", "undoing", key="é\ud800"),
        row(1, "stuck", "done", "undoing", key="é\ud800", reason="raised"),
    ]:
        ledger.write([last])
        assert ledger.unsettled() == [last]
    ledger.write([row(2, "committed")])
    assert reopen().unsettled() == [last]
    assert sql(path, "SELECT run_key FROM transactions") == [('"\\u00e9\\ud800"',), (None,)]


@pytest.mark.parametrize(
    ("state", "lacks_image", "stored"),
    [
        ("started", False, ("started", 3, None)),
        ("started", True, ("waiting", None, None)),
        ("undoing", False, ("undoing", 3, None)),
        ("failed", True, ("failed", 3, 5)),
        ("done", False, ("done", 3, 5)),
    ],
)
def test_a_call_has_the_ticks_between_which_it_may_have_had_effect(state, lacks_image, stored):
    call = CallRow.of(1, "put", m.Call(1, "reversible", ()), state, (3, 5), {}, lacks_image)
    assert (call.state, call.began, call.ended) == stored


def test_only_a_decision_binds_a_key_and_only_a_decline_frees_it(ledger):
    ledger.write([row(1, "aborted", key="k", reason="declined"), row(2, "open", key="k")])
    assert ledger.result_of("k") is None
    ledger.write([row(2, "committing", key="k", result="1"), row(2, "committed", key="k")])
    assert ledger.result_of("k") == "1"


def test_a_runs_rows_come_in_the_order_of_epochs_from_its_latest_state(ledger):
    rng, runs = random.Random(0), {"a": [], "é": []}
    for batch in range(0, 24, 4):
        for epoch in rng.sample(range(batch + 1, batch + 5), 4):
            added = RunRow(rng.choice([*runs]), epoch, "policy", [f"step {epoch}"])
            ledger.write([row(epoch, run=added)])
            runs[added.run] = sorted([*runs[added.run], added], key=lambda one: one.epoch)
        if len(rows := runs["a"]) > 3:
            rows[:-2] = [rows[-3]._replace(steps=[], state=f"up to {rows[-3].epoch}")]
            ledger.compact(rows[0])
        for epoch in range(batch + 6):
            for name, rows in runs.items():
                assert ledger.run_rows(name, epoch) == [one for one in rows if one.epoch > epoch]
            changed = [name for name, rows in runs.items() if any(r.epoch >= epoch for r in rows)]
            assert sorted(ledger.runs_since(epoch)) == changed
    assert runs["a"][0].state is not None


def test_a_row_that_a_state_has_replaced_does_not_count_twice():
    rows = [RunRow("r", 1, "p", ["a"]), RunRow("r", 2, "p", [], "ab"), RunRow("r", 3, "p", ["c"])]
    assert since_state(rows) == rows[1:]


def test_a_pending_answer_keeps_its_note(reopen):
    reopen().offer(answer := Resolution(2, "done", "the bank says só"))
    assert reopen().resolutions() == [answer]


@pytest.mark.parametrize(
    ("phase", "state", "stands"),
    [
        ("committed", "done", True),
        ("committed", "undone", False),
        ("committed", "dropped", False),
        ("aborted", "failed", False),
        ("aborted", "abandoned", True),
        ("open", "done", None),
        ("open", "undone", False),
        ("stuck", "started", None),
    ],
)
def test_whether_a_write_stands(reopen, phase, state, stands):
    ledger = reopen()
    ledger.write([row(2, phase, state)])
    assert ledger.write_stands(2, 1) is stands
    unrecorded = [(2, 2), (1, 1), (3, 1)]
    assert [ledger.write_stands(*place) for place in unrecorded] == [False] * 3


def test_a_write_whose_row_is_gone_is_never_taken_for_undone(reopen):
    memory, ledger = MemoryLedger(), reopen(keep=1)
    for one in (memory, ledger):
        one.write([row(1, "stuck", "started"), row(2, "committed", "done"), row(3)])
        assert one.write_stands(2, 1) == "forgotten"
    ledger = reopen(keep=100)
    ledger.write([row(1, "committed", "done")])  # so the oldest row is older than the pruned one
    assert [ledger.write_stands(epoch, 1) for epoch in (1, 2)] == [True, "forgotten"]


def test_pruning_keeps_the_latest_and_at_most_a_tenth_more(reopen):
    def settled_after(ledger, epoch):
        for phase in ("open", "waiting", "committed" if epoch % 2 else "aborted"):
            ledger.write([row(epoch, phase)])
        return ledger._db.execute("SELECT count(*) FROM transactions").fetchone()[0]

    reopen().write([row(epoch) for epoch in range(1, 200)])
    ledger = reopen(keep=100)
    counts = [settled_after(ledger, epoch) for epoch in range(200, 222)]
    assert counts == [*range(100, 111)] * 2


@pytest.mark.parametrize("used", [0, 1, 1000, 1001, 2001, 2500])
def test_after_a_crash_epochs_go_on_above_all_that_were_handed_out(reopen, used):
    ledger = reopen()
    before = commits(ledger)
    for epoch in range(ledger.first_epoch, ledger.first_epoch + used):
        ledger.reserve(epoch)
    assert commits(ledger) - before <= used / 1000
    assert reopen().first_epoch >= ledger.first_epoch + used


def test_after_a_close_no_epoch_is_skipped_and_openings_are_counted(path):
    found = []
    for next_epoch in (5, 9, None):
        ledger = sqlite.SqliteLedger(str(path), None)
        found.append((ledger.opening, ledger.first_epoch))
        ledger.close(next_epoch)
    assert found == [(1, 1), (2, 5), (3, 9)]


def test_the_file_is_not_asked_or_told_what_is_known(reopen):
    """Each of these would cost every guarded transaction, or every start, a read or a write."""
    ledger, policy, statements = reopen(), PolicyRow("digest", "text"), []
    ledger.put_policy(policy)
    before = commits(ledger)
    (ledger := reopen()).put_policy(policy)
    assert commits(ledger) == before + 1
    ledger.write([row(1, run=RunRow("r", 1, "digest", ["step"])), row(2, "committing", "queued")])
    ledger._db.set_trace_callback(statements.append)
    assert ledger.run_rows("r", 1) == []
    ledger.write([row(2, "committing", "started")])
    assert [one for one in statements if "SELECT" in one or "INTO transactions" in one] == []
