"""Collections, kept values and time: the monitor, held to the oracle."""

import json
import random
from dataclasses import replace

import pytest

from hitherto import GuardError, Guards, StampError
from hitherto.guards import reading, windows
from hitherto.guards.state import CELLS
from hitherto_checker.conformance import features, questions
from hitherto_checker.conformance.generators import mixture
from hitherto_checker.conformance.generators.random_source import RandomSource
from hitherto_spec import TraceError, parse_guards, show_guards
from hitherto_spec.guards import entries, syntax
from hitherto_spec.guards.oracle import Oracle
from hitherto_spec.guards.runs import moments
from hitherto_spec.values import UNDEFINED, Table, key_of
from tests.support import play


def without_kept_names(trace, source):
    """A trace may try to set one. A monitor refuses to be given it."""
    return [
        line
        | {
            "set": {
                k: v for k, v in line.get("set", {}).items() if k.split(".")[0] not in source.kept
            }
        }
        for line in trace
    ]


@pytest.mark.parametrize("serialized", [False, True])
def test_known_verdicts(corpus, serialized):
    cases = list(map(json.loads, (corpus / "cases" / "policies.jsonl").read_text().splitlines()))
    assert len(cases) == 41
    for case in cases:
        source, guards = parse_guards(case["guards"]), Guards.parse(case["guards"])
        trace = without_kept_names(case["trace"], source)
        monitors = play(guards, trace, serialized=serialized)
        for line, monitor, expected in zip(trace, monitors, case["verdicts"], strict=True):
            if source.definitions["g"].is_asked_on(line["lifeline"]):
                assert monitor.holds("g") is expected, case["name"]


def comparable(value):
    if isinstance(value, Table):
        return {hashed: comparable(entry[1]) for hashed, entry in value.entries.items()}
    return value if value is UNDEFINED else key_of(value)


def agree(text, trace, ways=(False, True)):
    """On each verdict, on all that is kept, and on whether an event is refused."""
    source, guards = parse_guards(text), Guards.parse(text)
    trace = without_kept_names(trace, source)
    try:
        oracle = Oracle(moments(trace), source)
    except TraceError:
        with pytest.raises(GuardError):
            list(play(guards, trace))
        return
    for serialized in ways:
        recorded = []
        for e, monitor in enumerate(
            play(guards, trace, serialized=serialized, record=recorded.append)
        ):
            lifeline, holds = trace[e]["lifeline"], e in oracle.named["g"]
            assert monitor.holds("g") is holds, (text, e)
            assert monitor.why("g").startswith(f"g is {str(holds).lower()} at ")
            at = guards._compiled, lifeline, monitor._state
            assert reading.value_at(*at, source.definitions["g"].body) is holds
            plan, cells = guards._compiled.plan, guards._compiled.program(lifeline).cells
            for keep in plan.kept_on(plan.role(lifeline)):
                term, writes = syntax.Kept(keep.name), oracle.entries[keep.name, e]
                kept = reading.value_at(*at, term)
                assert comparable(kept) == comparable(entries.value_of(keep, writes)), (text, e)
                assert set(reading.entries_at(*at, term)) == {key_of(one.key) for one in writes}
                if keep.within is not None:
                    window = monitor._state[CELLS][cells[term]]
                    assert len(list(windows.writes(window, keep.adds))) == len(writes)
    assert Oracle(moments(recorded), source).named["g"] == oracle.named["g"]


def agree_on(seed):
    question = mixture.policy(RandomSource(random.Random(seed).randrange), features.chosen(None))
    formula, within = questions.formula_of(question)
    source = replace(within, definitions={"g": syntax.Definition("guard", "g", formula)})
    try:
        agree(show_guards(source), question["trace"])
    except StampError as error:  # a message that is 8 restores late is refused (M11)
        if "restores behind" not in error.message:
            raise


@pytest.mark.parametrize("first", range(0, 300, 50))
def test_generated_files_and_runs(first):
    for seed in range(first, first + 50):
        agree_on(seed)


@pytest.mark.parametrize("seed", range(8))
def test_long_windows(seed):
    """Long enough for full chunks, for silences in which many expire, and for many dead writes."""
    rng = random.Random(seed)
    text = """
        keep spent[k] within 9 += n for n in ns
        drop spent[k] when event == "drop"
        keep last[n] within 9 = k for n in ns
        drop last[k] when event == "drop"
        keep one within 0.3 = k when event == "drop"
        guard g: spent[k] > 20 or k in last or defined(one)
    """
    amounts = [1, 2, 3] * 20 + [0.1, 0.2] * (seed % 2) * 9 + ["x"] * (seed % 3 == 0)
    tenths, trace = 17_000_000_000 * (seed % 4), []
    for _ in range(120):
        tenths += rng.choice([0] * 20 + [1] * 20 + [-5, 3, 45])
        values = {"k": rng.randrange(3), "ns": rng.choices(amounts, k=rng.randrange(6))}
        label = "drop" if rng.random() < 0.1 else ""
        trace.append({"lifeline": "A", "time": tenths / 10, "event": label, "set": values})
    agree(text, trace, (False, True) if seed < 2 else (False,))


@pytest.mark.parametrize(
    "formula",
    [
        '@A.t[k].a == 1 and @A.t["y"].b.c == 2',
        "len(@A.t) == 2 and k in @A.t",
        "any(key == k for key in @A.t)",
        "sum(row.a for key, row in @A.t if key != k) == 3",
        "any(item.n == 5 for key, row in @A.t for item in row.items)",
        "@A.t[k].items[-1].n == 5 and defined(@A.t[k].b)",
        'all(name != "z" for name in @A.one) and @A.one.b.c == 2',
        'any(len(name) == 5 for name in (@A.row)["items"][0]) or (@A.row).a == 3',
    ],
)
def test_what_is_left_out_of_a_stamp_changes_no_verdict(formula):
    text = f"keep t[id] at A = row\nkeep one at A = row\nguard g: {formula}"
    row = {"a": 1, "b": {"c": 2, "d": 0}, "items": [{"n": 4}, {"n": 5, "m": 6}]}
    trace = [{"lifeline": "B", "set": {"k": "x"}}]
    for n, (id_, value) in enumerate(
        [("x", row), ("y", row | {"a": 3}), ("x", "gone"), (1, [row])]
    ):
        trace.append({"lifeline": "A", "set": {"id": id_, "row": value}, "send": f"m{n}"})
        trace.append({"lifeline": "B", "recv": f"m{n}", "send": f"back{n}"})
        trace.append({"lifeline": "A", "recv": f"back{n}"})
    assert 0 < len(Oracle(moments(trace), parse_guards(text)).named["g"]) < len(trace)
    agree(text, trace)
