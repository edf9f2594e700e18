"""Ledgers built with SQL, judged against a comparison of every pair of calls."""

import math
import random
import sqlite3
import subprocess
import sys
from collections import Counter
from contextlib import closing
from itertools import count, pairwise, permutations
from typing import get_args, get_type_hints

import networkx as nx
import pytest

from benchmarks.auditing import busy_ledger, write_ledger
from hitherto import HithertoError
from hitherto.settlement.ledgers.rows import CallRow, TransactionRow
from hitherto_checker import audit
from hitherto_checker.auditing import ledger_rows

SCOPES = [[], ["a"], ["a", "b"], ["a", "c"], ["a", "b", "c"], ["ab"], ["a/b"], ["d"], ["e"]]


@pytest.fixture
def ledger(tmp_path):
    names = count()
    return lambda *rows, **more: write_ledger(tmp_path / f"{next(names)}.jsonl", rows, **more)


def call(kind, state, scope, began=None, ended=None):
    return kind, state, [scope.split("/")], began, ended


def committed(epoch, *calls):
    return epoch, "committed", True, calls


def aborted(epoch, *calls):
    return epoch, "aborted", False, calls


def random_rows(rng):
    rows, ticks = [], rng.sample(range(0, 1000, 10), 20)
    for epoch in rng.sample(range(1, 9), rng.randint(2, 5)):
        phase = rng.choice(["committed"] * 8 + ["aborted", "aborted", "open", "stuck"])
        decided = phase == "committed" or (phase == "stuck" and rng.random() < 0.5)
        calls = []
        for _ in range(rng.randint(1, 3)):
            kind = rng.choice(["read", "read", "reversible", "buffered", "irreversible"])
            states = ["done"] * 12 + ["failed", "failed", "started", "queued", "dropped"]
            state = rng.choice(
                states + ["undone", "undone", "undone", "undoing"] * 3 * (kind == "reversible")
            )
            began = None if state in ("queued", "dropped") else ticks.pop()
            is_open = began is None or state in ("started", "undoing") or rng.random() < 0.02
            ended = None if is_open else began + rng.choice([1, 1, 1, 1, 302])
            calls.append((kind, state, rng.sample(SCOPES, rng.randint(1, 2)), began, ended))
        rows.append((epoch, phase, decided, calls))
    return rows


def naive(rows):
    """The edges between committed transactions, and each clash as (kind, earlier, later)."""
    accesses = [
        ((f"T{epoch}", number), decided, kind != "read", state, scopes, began, ended or math.inf)
        for epoch, _, decided, calls in rows
        for number, (kind, state, scopes, began, ended) in enumerate(calls, 1)
        if began is not None and (kind == "read" or state != "failed")
    ]
    edges, clashes = set(), set()
    for one, other in permutations(accesses, 2):
        name, decided, writes, _, scopes, began, ended = one
        name2, decided2, writes2, state2, scopes2, began2, ended2 = other
        touch = any(a == b[: len(a)] or b == a[: len(b)] for a in scopes for b in scopes2)
        if not (decided and name[0] != name2[0] and touch and (writes or writes2)):
            continue
        pair = (name, name2) if began < began2 else (name2, name)
        overlap = began < ended2 and began2 < ended
        if decided2 and began < began2:
            edges.add(pair)
        if writes2 and not decided2 and (overlap or (began2 < began and state2 != "undone")):
            clashes.add(("dirty", *pair))
        if decided2 and overlap:
            undone = {one[3], state2} & {"undoing", "undone"}
            clashes.add(("dirty" if undone else "overlap", *pair))
    return edges, clashes


def cited(evidence):
    return tuple((one["transaction"], one["call"]) for one in evidence)


@pytest.mark.slow
def test_agreement_with_a_comparison_of_every_pair(ledger):
    met = Counter()
    for seed in range(600):
        rows = random_rows(random.Random(seed))
        report, (edges, clashes) = audit(ledger(*rows)), naive(rows)
        met.update([report.in_epoch_order, *{one.kind for one in report.findings}])
        told = {(f.kind, *cited(f.evidence)) for f in report.findings if len(f.evidence) == 2}
        assert told <= clashes, seed
        assert {clash[::2] for clash in told} == {clash[::2] for clash in clashes}, seed
        graph = nx.DiGraph([(one[0], other[0]) for one, other in edges])
        knots = [nodes for nodes in nx.strongly_connected_components(graph) if len(nodes) > 1]
        cycles = [one.proof for one in report.findings if one.kind == "cycle"]
        assert len(cycles) == len(knots), seed
        for proof in cycles:
            assert all(cited(step.evidence) in edges for step in proof.steps)
            hops = [(step.before, step.after) for step in proof.steps]
            assert hops == list(pairwise([*proof.cycle, proof.cycle[0]]))
            knot = graph.subgraph(next(nodes for nodes in knots if proof.cycle[0] in nodes))
            assert len(hops) == min(map(len, nx.simple_cycles(knot))), seed
        assert (report.order is None) == bool(knots or clashes), seed
        if report.order is not None:
            assert all(report.order.index(a) < report.order.index(b) for a, b in graph.edges)
            assert report.in_epoch_order == all(a < b for a, b in graph.edges)
    assert min(met[one] for one in (True, False, "cycle", "overlap", "dirty")) > 20


@pytest.mark.parametrize(
    ("row", "kinds"),
    [
        (aborted(1, call("irreversible", "done", "m", 1, 2)), ["leak"]),
        (aborted(1, call("buffered", "failed", "m", 1, 2)), ["leak"]),
        ((1, "sealed", False, [call("buffered", "started", "m", 1)]), ["leak"]),
        (aborted(1, call("irreversible", "dropped", "m")), []),
        (aborted(1, call("reversible", "done", "m", 1, 2)), ["unfinished"]),
        (aborted(1, call("reversible", "undoing", "m", 1)), ["unfinished"]),
        (aborted(1, call("reversible", "undone", "m", 1)), ["unfinished"]),
        (aborted(1, call("reversible", "undone", "m", 1, 2)), []),
        (aborted(1, call("reversible", "failed", "m", 1, 2)), []),
        (aborted(1, call("reversible", "waiting", "m")), []),
        (committed(1, call("buffered", "queued", "m")), ["unfinished"]),
        (committed(1, call("buffered", "started", "m", 1, 2)), ["unfinished"]),
        (committed(1, call("reversible", "undoing", "m", 1, 2)), ["unfinished"]),
        (committed(1, call("read", "done", "m", 1)), ["unfinished"]),
        (committed(1, call("buffered", "dropped", "m")), []),
        (committed(1, call("reversible", "undone", "m", 1, 2)), []),
        ((1, "stuck", True, [call("irreversible", "started", "m", 1)]), []),
        ((1, "aborting", False, [call("reversible", "done", "m", 1)]), []),
    ],
)
def test_leaks_and_unfinished_business(ledger, row, kinds):
    report = audit(ledger(row))
    assert [finding.kind for finding in report.findings] == kinds
    assert report.result == ("violated" if kinds else "holds")


def amended(path, statement):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(statement)
    return path


@pytest.mark.parametrize(("state", "kinds"), [("failed", []), ("done", ["leak"])])
def test_a_declined_write_is_no_leak_unless_it_happened(ledger, state, kinds):
    path = ledger(aborted(1, call("irreversible", state, "m", 1, 2)))
    report = audit(amended(path, "UPDATE transactions SET reason = 'declined'"))
    assert [finding.kind for finding in report.findings] == kinds


@pytest.mark.parametrize(
    "first",
    [
        committed(1, call("irreversible", "abandoned", "m", 1, 2)),
        aborted(1, call("reversible", "abandoned", "m", 1, 2)),
    ],
)
def test_an_abandoned_call_is_a_finding_only_if_its_fate_is_known(ledger, cli, first):
    path = ledger(first, committed(2, call("buffered", "done", "m", 3, 4)))
    assert [finding.kind for finding in audit(path).findings] == ["unfinished"]
    amended(path, """UPDATE calls SET detail = '{"doubt": true}'""")
    report = audit(path)
    assert (report.result, report.findings, cli("audit", path).exit_code) == ("unknown", [], 3)
    assert [warning.split(" was ")[0][:12] for warning in report.warnings] == ["call 1 of T1"]
    with pytest.raises(HithertoError, match="bad `detail`"):
        audit(amended(path, "UPDATE calls SET detail = '['"))


def test_calls_that_share_a_tick_are_not_known_to_be_apart(ledger):
    rows = [committed(n, call("buffered", "done", "a", n, n + 1)) for n in (1, 2)]
    assert [finding.kind for finding in audit(ledger(*rows)).findings] == ["overlap"]


def test_a_cycle_is_told_with_tools_scopes_and_calls(ledger, cli):
    first = committed(1, call("read", "done", "a", 1, 2), call("buffered", "done", "a/b", 5, 6))
    result = cli("audit", ledger(first, committed(2, call("reversible", "done", "a/b", 3, 4))))
    assert result.exit_code == 1
    assert result.stdout.splitlines()[:2] == [
        "VIOLATION cycle: T1, T2",
        "  T1 before T2, because call 1 of T1 (read_tool) read a at ticks 1 to 2, "
        "and call 1 of T2 (reversible_tool) wrote a/b at ticks 3 to 4",
    ]


def test_what_is_reported_and_is_no_finding(ledger, cli):
    rows = [
        committed(1, call("read", "done", "a", 3, 4)),
        committed(2, call("buffered", "done", "a", 1, 2)),
        (3, "stuck", True, [call("irreversible", "started", "m", 5)]),
        (4, "open", False, []),
    ]
    result = cli("audit", ledger(*rows, pruned=7))
    assert result.exit_code == 0
    assert result.stdout.splitlines() == [
        "Audited 4 transactions, 3 committed: serializable, though not in epoch order; no finding.",
        "Not yet settled: 2, of which 1 stuck.",
        "Pruned from the ledger, and so not audited: 7 transactions.",
    ]


def test_one_lost_update_in_a_busy_ledger_is_a_cycle_of_two(ledger):
    assert audit(ledger(*busy_ledger(1000, 300))).in_epoch_order
    (finding,) = audit(ledger(*busy_ledger(1000, 300, lost_update=True))).findings
    assert finding.transactions[1:] == ["T1001"]


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE calls SET scopes = 'a/b'",
        "UPDATE calls SET scopes = '[\"a\"]'",
        "UPDATE calls SET scopes = '[[1]]'",
        "UPDATE calls SET scopes = x'00'",
        "UPDATE calls SET tool = CAST(x'ff' AS TEXT)",
        "UPDATE calls SET kind = 'write'",
        "UPDATE calls SET state = 'undone'",
        "UPDATE calls SET state = 'queued'",
        "UPDATE calls SET began = 'soon'",
        "UPDATE calls SET began = NULL",
        "UPDATE calls SET ended = 0",
        "UPDATE calls SET ended = 2.5",
        "UPDATE calls SET epoch = 9",
        "UPDATE transactions SET phase = 'done'",
        "UPDATE transactions SET committed = 0",
        "UPDATE transactions SET committed = 2",
        "UPDATE ledger SET pruned = -1",
        "DELETE FROM calls",
        "DELETE FROM ledger",
        "DROP TABLE calls",
    ],
)
def test_damage_is_an_error(ledger, damage):
    path = ledger(committed(1, call("buffered", "done", "a", 1, 2)))
    with closing(sqlite3.connect(path)) as db:
        db.executescript(f"PRAGMA synchronous = OFF; {damage}")
    with pytest.raises(HithertoError, match="the ledger is damaged"):
        audit(path)


def test_files_that_cannot_be_audited(ledger, tmp_path, cli):
    for path in (ledger(), ledger(committed(1))):
        assert "nothing to audit" in cli("audit", path).stderr
    whole = ledger(*busy_ledger(200, 5)).read_bytes()
    assert "from a pipe" in cli("audit", "-", stdin=whole).stderr
    for content in (whole[:16], whole[:5000], whole[:16] + bytes(84) + whole[100:]):
        (tmp_path / "cut").write_bytes(content)
        assert "damaged" in cli("audit", tmp_path / "cut").stderr
    with closing(sqlite3.connect(tmp_path / "other")) as db:
        db.execute("CREATE TABLE t (x)")
    assert "not a ledger" in cli("audit", tmp_path / "other").stderr


def test_a_writer_in_this_process_is_not_disturbed(ledger):
    path = ledger(committed(1, call("buffered", "done", "a", 1, 2)))
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.executescript("PRAGMA journal_mode = WAL; UPDATE ledger SET pruned = 3")
        db.executescript("BEGIN IMMEDIATE; DELETE FROM calls")
        report = audit(path)
        assert (report.result, report.pruned) == ("holds", 3)
        db.execute("ROLLBACK")
        # Had the writer lost its lock, another program would delete the log as it left.
        visit = "import sqlite3, sys; db = sqlite3.connect(sys.argv[1]); "
        visit += "db.execute('SELECT * FROM ledger').fetchall(); db.close()"
        subprocess.run([sys.executable, "-c", visit, path], check=True)
        assert path.with_name(f"{path.name}-wal").exists()


def test_an_undecided_audit_names_the_abandoned_call(ledger, cli):
    rows = [committed(n, call("irreversible", "abandoned", f"m{n}", n, n)) for n in (1, 2)]
    path = amended(ledger(*rows), """UPDATE calls SET detail = '{"doubt": true}'""")
    assert cli("audit", path).stdout == (
        "Audited 2 transactions, 2 committed: undecided, because call 1 of T1 (irreversible_tool) "
        "was abandoned, and may or may not have happened (1 more call like it).\n"
    )


def test_damage_names_its_column(ledger):
    path = ledger(committed(1, call("buffered", "done", "a", 1, 2)))
    with pytest.raises(HithertoError, match="a row of `calls` for T1 has a bad `began`"):
        audit(amended(path, "UPDATE calls SET began = 'soon'"))


def test_the_audit_knows_every_word_that_an_engine_stores():
    for ours, stored, column in [
        (ledger_rows.Transaction, TransactionRow, "phase"),
        (ledger_rows._CallRow, CallRow, "kind"),
        (ledger_rows._CallRow, CallRow, "state"),
    ]:
        known, written = (set(get_args(get_type_hints(one)[column])) for one in (ours, stored))
        assert written
        assert written <= known
