"""The adapters, and each difference that docs/peers.md reports, with an adapter and without."""

import importlib.util
import sys
from dataclasses import replace

import pytest

from hitherto_checker import conform, crosscheck
from hitherto_checker.conformance import registry
from hitherto_checker.conformance.builtin import SPEC
from hitherto_spec.errors import BadValue
from hitherto_spec.guards.parser import parse_formula, parse_guards
from tests.conformance.faulty_keepers import (
    AnAdditionRenewsTheOthers,
    DropsComeLast,
    WindowsAreOpen,
    WritesExpireAtTheirEdge,
)

needs_reelay = pytest.mark.skipif(
    sys.platform != "linux" or sys.version_info >= (3, 15),
    reason="Reelay has wheels only for Linux, up to Python 3.14",
)
PEERS = ["zippergen", "dogwood", pytest.param("reelay", marks=needs_reelay)]


def verdicts(peer, text, trace, declared=""):
    """The peer's, and those of the definitions."""
    within = parse_guards(declared)
    asked = parse_formula(text, within=within), trace, within
    return registry.load(peer).verdicts(*asked), SPEC.verdicts(*asked)


def on_one_lifeline(*updates):
    return [{"lifeline": "A", "set": update} for update in updates]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("peer", "features", "cases"),
    [
        ("zippergen", ["core", "local"], 300),
        pytest.param("reelay", ["local"], 100, marks=needs_reelay),
        ("dogwood", ["local"], 200),
    ],
)
def test_a_peer_agrees_on_generated_cases(peer, features, cases):
    result = crosscheck("reference", peer, cases=cases, seed=1, features=features)
    assert (result.agreed, result.features, result.warnings) == (cases, features, [])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("peer", "cases", "least"),
    [
        pytest.param("reelay", 350, {"time": 100}, marks=needs_reelay),
        ("dogwood", 1200, {"kept": 150, "collections": 100, "time": 100}),
    ],
)
def test_a_peer_agrees_on_the_policies_that_it_can_express(peer, cases, least):
    result = crosscheck("reference", peer, cases=cases, seed=1)
    assert result.ok, "\n".join(map(str, result.disagreements))
    assert result.agreed + result.declined == cases
    assert all(result.exercised[feature] >= count for feature, count in least.items())


@pytest.mark.slow
@pytest.mark.parametrize("peer", PEERS)
def test_a_peer_passes_the_cases_that_it_can_express(peer):
    result = conform(registry.load(peer))
    assert result.ok, "\n".join(map(str, result.failures))


@pytest.mark.slow
@pytest.mark.parametrize(
    "faulty", [DropsComeLast, WritesExpireAtTheirEdge, AnAdditionRenewsTheOthers]
)
def test_dogwood_alone_catches_a_faulty_table(faulty):
    result = crosscheck(faulty.reply, registry.load("dogwood"), cases=3000)
    assert [found.supported for found in result.disagreements] == [["dogwood"]]


@needs_reelay
def test_reelay_alone_catches_a_faulty_window():
    result = crosscheck(WindowsAreOpen.reply, registry.load("reelay"))
    assert [found.supported for found in result.disagreements] == [["reelay"]]


def test_dogwood_judges_a_budget_for_each_key():
    budget = 'keep spent[who] within 1h += n when event == "pay"'
    payments = [(0, "a", 60), (10, "b", 60), (3600, "a", 41), (3601, "a", 59), (3602, "b", 41)]
    trace = [
        {"lifeline": "A", "event": "pay", "time": time, "set": {"who": who, "n": n}}
        for time, who, n in payments
    ]
    theirs, defined = verdicts("dogwood", "spent[who] <= 100", trace, budget)
    assert theirs == defined == [True, True, False, True, False]


def test_declining_everything_is_no_success():
    def lazy(request):
        return SPEC(request) if request["op"] == "hello" else {"id": request["id"], "declined": ""}

    result = crosscheck("spec", lazy, cases=5)
    assert (result.ok, result.declined, len(result.warnings)) == (False, 5, 1)
    assert not conform(lazy).ok


@pytest.mark.parametrize("peer", PEERS)
@pytest.mark.parametrize("symbol", ["==", "!=", "<", "<=", ">", ">="])
def test_comparisons_of_every_shape(peer, symbol):
    """Two literals, nine digits and such names are never generated."""
    name = "`_é {'\\\"`"
    big = 999_999_998
    trace = on_one_lifeline(*({"_é {'\"": big + step, "time": big} for step in (-1, 0, 1)))
    for left, right in [(name, "time"), (name, big), (big, name), (-big, big), (1, 1)]:
        theirs, defined = verdicts(peer, f"{left} {symbol} {right}", trace)
        assert theirs == defined


@pytest.mark.parametrize("peer", PEERS)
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
