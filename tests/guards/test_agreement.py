"""The monitor and the checker, held to the oracle."""

import itertools
import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import formulas
from hitherto import Guards
from hitherto_checker import check
from hitherto_spec import parse_formula, parse_guards, show_formula, show_guards, verdicts
from hitherto_spec.guards.data import as_data
from hitherto_spec.guards.oracle import Oracle
from hitherto_spec.guards.runs import moments
from hitherto_spec.values import ARITHMETIC, COMPARISONS, copy_value, spell
from tests.strategies import FORMULAS, SCALARS, guard_files, reorderings, runs
from tests.support import checker_verdicts, monitor_verdicts, play


def flattened(data):
    """The cases write chains as pairs that group to the left."""
    if data[0] in ("cmp", "const", "on"):
        return data
    head, *rest = [flattened(part) if isinstance(part, list) else part for part in data]
    return [*rest[0], *rest[1:]] if head in ("and", "or") and rest[0][0] == head else [head, *rest]


@pytest.mark.slow
def test_known_verdicts(corpus):
    cases = list(map(json.loads, (corpus / "cases" / "verdicts.jsonl").read_text().splitlines()))
    assert len(cases) == 200
    for case in cases:
        text, trace, expected = case["text"], case["trace"], case["verdicts"]
        assert as_data(parse_formula(text)) == flattened(case["formula"])
        assert verdicts(text, trace) == expected, text
        assert monitor_verdicts(text, trace) == expected, text
        assert checker_verdicts(text, trace) == expected, text


@given(FORMULAS, runs())
def test_monitor_and_checker_agree_with_the_oracle(formula, trace):
    text, expected = show_formula(formula), verdicts(formula, trace)
    assert monitor_verdicts(text, trace) == expected
    assert monitor_verdicts(text, trace, serialized=True) == expected
    assert checker_verdicts(text, trace) == expected


@pytest.mark.parametrize("seed", range(30))
def test_lively_formulas_on_longer_runs(seed):
    """Simple atoms change often, which tests time and messages harder than rich ones do."""
    rng = random.Random(seed)
    text = "".join(f"guard g{n}: {formulas.formula(rng, 1 + n % 4)}\n" for n in range(60))
    trace, guards = formulas.random_trace(rng, 30), Guards.parse(text)
    holding = Oracle(moments(trace), parse_guards(text)).named
    checked = check(guards, trace, verdicts=True).verdicts
    for e, monitor in enumerate(play(guards, trace, serialized=seed % 2)):
        expected = {name: e in events for name, events in holding.items()}
        assert {name: monitor.holds(name) for name in holding} == checked[e].verdicts == expected


@given(guard_files(), runs())
def test_whole_files_agree_with_the_oracle(source, trace):
    guards = Guards.parse(show_guards(source))
    truth = {name: verdicts(name, trace, source) for name in source.definitions}
    expected = [
        {n: truth[n][e] for n, d in source.definitions.items() if d.is_asked_on(line["lifeline"])}
        for e, line in enumerate(trace)
    ]
    broken = [
        name
        for row in expected
        for name, holds in row.items()
        if not holds and source.definitions[name].keyword == "invariant"
    ]
    violations, recorded = [], []
    monitors = play(guards, trace, on_violation=violations.append, record=recorded.append)
    for monitor, row in zip(monitors, expected, strict=True):
        assert {name: monitor.holds(name) for name in row} == row
        for name, holds in row.items():
            assert monitor.why(name).startswith(f"{name} is {spell(holds)} at ")
    assert [violation.name for violation in violations] == broken
    for lines in (trace, recorded) if any(expected) else ():
        report = check(guards, lines, verdicts=True, lenient=True)
        assert [line.verdicts for line in report.verdicts] == expected
        assert [finding.name for finding in report.violations] == broken


@given(FORMULAS, runs(), st.data())
def test_verdicts_do_not_depend_on_the_interleaving(formula, trace, data):
    text, expected = show_formula(formula), verdicts(formula, trace)
    order = data.draw(reorderings(trace, causal=True))
    assert monitor_verdicts(text, [trace[n] for n in order]) == [expected[n] for n in order]
    order = data.draw(reorderings(trace, causal=False))
    assert verdicts(formula, [trace[n] for n in order]) == [expected[n] for n in order]
    assert checker_verdicts(text, [trace[n] for n in order]) == [expected[n] for n in order]


@pytest.mark.slow
def test_every_shortcut_in_the_generated_code_gives_the_rule_s_answer():
    literals = [*SCALARS, [], [1], [True], ["a"], ["a", 1]]
    atoms = [f"x {op} y" for op in COMPARISONS]
    for op, literal in itertools.product(COMPARISONS, literals):
        atoms += [f"x {op} {spell(copy_value(literal))}", f"{spell(copy_value(literal))} {op} x"]
    for op, sign in itertools.product(("==", "<", "!="), ARITHMETIC):
        atoms += [f"x {sign} y {op} {other}" for other in ("0.3", "1", "x", "0.02")]
    text = "".join(f"guard g{n}: {atom}\n" for n, atom in enumerate(atoms))
    source, guards = parse_guards(text), Guards.parse(text)
    choices = [[], *([value] for value in [*literals, {"a": 1}, {"a": True}])]
    trace = [
        {
            "lifeline": f"L{n}",
            "set": dict(zip("x", x, strict=False)) | dict(zip("y", y, strict=False)),
        }
        for n, (x, y) in enumerate(itertools.product(choices, repeat=2))
    ]
    oracle, monitors = Oracle(moments(trace), source), list(play(guards, trace))
    for name, atom in zip(source.definitions, atoms, strict=True):
        answers = [monitor.holds(name) for monitor in monitors]
        assert all(type(answer) is bool for answer in answers)
        assert {e for e, answer in enumerate(answers) if answer} == oracle.named[name], atom
