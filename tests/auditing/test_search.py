"""Verdicts on histories, against a search of all serial orders. Every proof is checked."""

import json
import random
from collections import Counter

import pytest

from benchmarks.auditing import serial_history, shuffled, with_knot
from hitherto_checker import audit
from hitherto_checker.auditing import histories, polygraph, refutation, search
from hitherto_checker.auditing.dependencies import INITIAL, Footprint
from hitherto_checker.auditing.polygraph import Polygraph
from hitherto_checker.smt.z3_process import Stopped
from tests.auditing.oracles import (
    assert_proves,
    assert_serial,
    committed,
    history,
    only,
    serializable,
)


def judged(lines):
    """Audits, checks the evidence, and says what settled it."""
    report = audit(lines)
    assert report.result == ("holds" if serializable(lines) else "violated"), lines
    if report.order is not None:
        assert_serial(lines, report.order)
        return "holds"
    for finding in report.findings:
        if finding.kind in ("cycle", "no-serial-order"):
            assert_proves(lines, finding.proof)
    finding = report.findings[0]
    if finding.kind == "no-serial-order":
        ids = set(finding.transactions)
        assert not serializable(only(lines, ids))
        assert all(serializable(only(lines, ids - {one})) for one in ids)
    return "cases" if finding.proof and finding.proof.cases else finding.kind


def wild(rng, ordered):
    """Any operations at all. A read mostly sees its own write, or another's last."""
    lines = history(*[committed() for _ in range(rng.randint(2, 6))])
    values, last = iter(range(99)), {}
    for line in lines:
        line |= {"status": "aborted"} if rng.random() < 0.05 else {}
        line |= {"session": rng.randrange(2)} if rng.random() < 0.4 else {}
        line |= {"order": rng.random()} if ordered else {}
        for _ in range(rng.randint(1, 3)):
            line["ops"].append([rng.choice(["read", "write"]), rng.choice("xyz"), next(values)])
        last[line["id"]] = {key: value for action, key, value in line["ops"] if action == "write"}
    for line in lines:
        seen = {}
        for op in line["ops"]:
            if op[0] == "read":
                others = [ends.get(op[1]) for name, ends in last.items() if name != line["id"]]
                op[2] = seen[op[1]] if op[1] in seen else rng.choice(others)
                op[2] = rng.randrange(9) if rng.random() < 0.03 else op[2]
            seen[op[1]] = op[2]
    return lines


def knotty(rng):
    """Pairs of rival writes, tied together by reads, so that reachability decides little."""
    ops, keys = {}, "xyz"[: rng.randint(2, 3)]
    for key in keys:
        for value in (1, 2):
            ops["w", key, value] = [f"w {key} {value}", f"w {key}{value} 1"]
            ties = [f"r {k}{v} 1" for k in keys if k != key for v in (1, 2)]
            density = 0.9 if len(keys) == 2 else 0.55
            ops["r", key, value] = [
                f"r {key} {value}",
                *(t for t in ties if rng.random() < density),
            ]
    if rng.random() < 0.5:  # an update, which lengthens a span
        ops["u", "x", 1] = ["r x 1", "w x 3"]
        ops["r", "x", 1][0] = "r x 3"
    if rng.random() < 0.5:  # a second reader
        ops["s", "y", 1] = ["r y 1", *rng.sample(["r x1 1", "r x2 1"], 1)]
    return shuffled(rng, history(*[committed(*one) for one in ops.values()]))


def test_with_order_a_cycle_search_agrees_with_all_serial_orders():
    outcomes = Counter(judged(wild(random.Random(seed), True)) for seed in range(3000))
    assert min(outcomes["holds"], outcomes["cycle"]) > 150


@pytest.mark.slow
def test_without_order_the_search_agrees_with_all_serial_orders():
    outcomes = Counter(judged(wild(random.Random(seed), False)) for seed in range(6000))
    assert min(outcomes[one] for one in ("holds", "cycle", "no-serial-order")) > 30


@pytest.mark.slow
def test_choices_that_only_z3_settles():
    outcomes = Counter(judged(knotty(random.Random(seed))) for seed in range(60))
    assert min(outcomes["holds"], outcomes["cases"]) >= 5


def test_a_history_too_large_to_prune_gets_the_same_verdict(monkeypatch):
    monkeypatch.setattr(polygraph, "_MOST_BITS", 0)
    outcomes = Counter(judged(wild(random.Random(seed), False)) for seed in range(1000))
    assert outcomes["no-serial-order"]


@pytest.mark.parametrize(
    "shape", [(1, 1, 0, "mixed"), (8, 2, 0, "blind"), (8, 2, 5, "mixed"), (30, 3, 0, "updates")]
)
def test_a_shuffled_serial_run_is_put_back_in_order_unless_it_has_a_knot(shape):
    rng = random.Random(1)
    lines = serial_history(rng, 120, *shape)
    mixed = shuffled(rng, lines)
    assert_serial(mixed, audit(mixed).order)
    mixed = shuffled(rng, with_knot(rng, lines))
    (finding,) = audit(mixed).findings
    assert sorted(finding.transactions) == list("ABCDabcd")
    assert_proves(mixed, finding.proof)


def test_the_answers_of_dbcop(corpus):
    rows = [
        json.loads(text)
        for text in (corpus / "data/dbcop/histories.jsonl").read_text().splitlines()
    ]
    verdicts = [judged(row["history"]) == "holds" for row in rows]
    assert verdicts == [row["serializable"] for row in rows]
    assert (len(verdicts), verdicts.count(False)) == (16, 13)


def test_a_fault_includes_the_writer_of_a_value_that_was_read_and_updated():
    lines = history(
        committed("w x 1"),
        committed("w y 1", "w z 1"),
        committed("r x 1", "r y 1", "w x 2"),
        committed("r x 1", "r z 1", "w y 2"),
    )
    assert judged(lines) == "no-serial-order"


def test_a_cycle_takes_short_cuts_along_a_key_and_a_session():
    writers = [committed(f"w x {n}", order=n) for n in range(300)]
    (finding,) = audit(history(*writers, committed("r x 0", "w x 300", order=300))).findings
    assert len(finding.proof.cycle) == 2
    session = [committed(f"w k{n} 1", session="s") for n in range(300)]
    (finding,) = audit(history(*session, committed("r k0 -", session="s"))).findings
    assert finding.proof.cycle == ["T1", "T301"]


def test_a_ring_longer_than_the_stack_is_found_whole():
    ring = [committed(f"r k{n} -", f"w k{(n + 1) % 3000} 1") for n in range(3000)]
    (finding,) = audit(history(*ring)).findings
    assert len(finding.proof.cycle) == 3000


def test_a_hot_key_takes_a_linear_number_of_edges():
    footprints = {n: Footprint({"x": INITIAL}, (), None) for n in range(200)}
    footprints |= {n: Footprint({}, ("x",), "s") for n in range(200, 400)}
    footprints |= {n: Footprint({"x": n - 200}, (), None) for n in range(400, 600)}
    graph = Polygraph(footprints)
    assert polygraph.prune(graph, lambda: None) == []
    assert sum(map(len, graph.after)) <= 2 * len(footprints)


@pytest.fixture
def knot():
    return with_knot(random.Random(1), history(committed("w k 1")))


def give_up(*_):
    raise Stopped


def test_a_search_that_runs_out_of_time_is_undecided(knot, monkeypatch):
    report = audit(knot, timeout=1e-9)
    assert (report.result, report.order, report.findings) == ("unknown", None, [])
    monkeypatch.setattr(search.Z3, "check", lambda *_, **__: "unknown")
    assert audit(knot).result == "unknown"


def test_a_leak_is_a_finding_even_if_the_search_is_undecided(knot):
    report = audit([*knot, {"id": 0, "status": "aborted", "ops": [["send", "m"]]}], timeout=1e-9)
    assert (report.result, report.order, len(report.warnings)) == ("violated", None, 1)


def test_a_refutation_stands_if_time_runs_out_while_it_is_explained(knot, monkeypatch):
    monkeypatch.setattr(search.Chooser, "to_blame", give_up)
    monkeypatch.setattr(search.Search, "_refuted_among", give_up)
    monkeypatch.setattr(refutation, "_MOST_SPLITS", 0)
    (finding,) = audit(knot).findings
    assert finding.proof is None
    assert not serializable(only(knot, finding.transactions))
    assert "left out" not in finding.reason


@pytest.mark.parametrize("wrong", [list(range(9)), [0], search.Refuted([0, 1, 2])])
def test_a_wrong_answer_from_the_search_is_never_a_verdict(knot, monkeypatch, wrong):
    monkeypatch.setattr(histories.Search, "serial_order", lambda *_: wrong)
    report = audit(knot)
    assert report.result == "unknown"
    assert "defect" in report.warnings[0]


def test_an_order_that_breaks_a_session_is_never_a_verdict(monkeypatch):
    monkeypatch.setattr(histories.Search, "serial_order", lambda *_: [1, 0, 2])
    lines = committed("w x 1", session=1), committed("w x 2", session=1), committed("r x 1")
    assert audit(history(*lines)).result == "unknown"
