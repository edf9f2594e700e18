"""The adapters, and each difference that docs/peers.md reports, with an adapter and without."""

import importlib.util
import sys
from dataclasses import replace

import pytest

from hitherto_checker import crosscheck
from hitherto_checker.conformance import registry
from hitherto_checker.conformance.builtin import SPEC
from hitherto_spec.errors import BadValue
from hitherto_spec.guards.parser import parse_formula

needs_reelay = pytest.mark.skipif(
    sys.platform != "linux" or sys.version_info >= (3, 15),
    reason="Reelay has wheels only for Linux, up to Python 3.14",
)
BOTH = ["zippergen", pytest.param("reelay", marks=needs_reelay)]


def verdicts(peer, text, trace):
    """The peer's, and those of the definitions."""
    formula = parse_formula(text)
    return registry.load(peer).verdicts(formula, trace), SPEC.verdicts(formula, trace)


def on_one_lifeline(*updates):
    return [{"lifeline": "A", "set": update} for update in updates]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("peer", "features", "cases"),
    [
        ("zippergen", ["core", "local"], 300),
        pytest.param("reelay", ["local"], 200, marks=needs_reelay),
    ],
)
def test_a_peer_agrees_on_generated_cases(peer, features, cases):
    result = crosscheck("reference", peer, cases=cases, seed=1)
    assert (result.agreed, result.features, result.warnings) == (cases, features, [])


@pytest.mark.parametrize("peer", BOTH)
@pytest.mark.parametrize("symbol", ["==", "!=", "<", "<=", ">", ">="])
def test_comparisons_of_every_shape(peer, symbol):
    """Two literals, nine digits and such names are never generated."""
    name = "`_é {'\\\"`"
    big = 999_999_998
    trace = on_one_lifeline(*({"_é {'\"": big + step, "time": big} for step in (-1, 0, 1)))
    for left, right in [(name, "time"), (name, big), (big, name), (-big, big), (1, 1)]:
        theirs, defined = verdicts(peer, f"{left} {symbol} {right}", trace)
        assert theirs == defined


@pytest.mark.parametrize("peer", BOTH)
@pytest.mark.parametrize("text", ["x in [1]", "x + 1 == 2", "defined(x)"])
def test_an_adapter_refuses_what_its_peer_lacks(peer, text):
    with pytest.raises(BadValue, match="has no such"):
        verdicts(peer, text, on_one_lifeline({"x": 1}))


@pytest.mark.parametrize("peer", registry.PEERS)
@pytest.mark.parametrize("command", [["conform"], ["crosscheck", "reference"], ["serve"]])
def test_a_missing_peer_is_one_line(peer, command, cli, monkeypatch):
    find = importlib.util.find_spec
    monkeypatch.setattr(
        importlib.util, "find_spec", lambda name, *rest: None if name == peer else find(name, *rest)
    )
    result = cli(*command, peer)
    [line] = result.stderr.splitlines()
    assert result.exit_code == 2
    assert f"{peer} is not installed" in line
    assert "[peers]" in line


def zippergen_alone(guard, variables, lifeline="A"):
    from zippergen.formula import subformulas
    from zippergen.monitor import MonitorState

    monitor = MonitorState(lifeline, [lifeline], subformulas(guard))
    monitor.on_event("act", variables)
    return monitor.guard_value(guard)


@pytest.mark.parametrize(("lifeline", "theirs"), [("put", True), ("get", False)])
def test_zippergen_reads_no_field_of_a_lifeline_named_get(lifeline, theirs):
    from zippergen import At

    trace = [{"lifeline": lifeline, "set": {"x": 1}}]
    assert verdicts("zippergen", f"@{lifeline}.x == 1", trace) == ([theirs], [True])
    assert zippergen_alone(At[lifeline].x == 1, {"x": 1}, lifeline) is theirs


def test_zippergen_takes_a_boolean_for_a_number():
    from zippergen import Here

    assert verdicts("zippergen", "x == 1", on_one_lifeline({"x": True})) == ([True], [False])
    assert zippergen_alone(Here.x == 1, {"x": True}) is True


def test_zippergen_raises_on_an_order_across_kinds():
    from zippergen import Here

    with pytest.raises(TypeError, match="not supported between"):
        verdicts("zippergen", "x < 0", on_one_lifeline({"x": ""}))
    with pytest.raises(TypeError, match="not supported between"):
        zippergen_alone(Here.x < 0, {"x": ""})


def test_zippergen_is_given_decimals_as_written():
    text, trace = "x < 0.10000000000000000001", on_one_lifeline({"x": 0.1})
    assert verdicts("zippergen", text, trace) == ([True], [True])


def test_zippergen_agrees_on_the_joins_that_it_can_be_asked():
    adapter = replace(registry.load("zippergen"), features=("core", "joins"))
    result = crosscheck("reference", adapter, cases=15, keep_going=True)
    assert result.agreed
    assert result.errored
    assert not result.disagreed
    assert all("at most one message" in found.errors[1] for found in result.disagreements)
