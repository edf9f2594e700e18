"""The suites and the crosscheck each catch every faulty monitor and parser by themselves."""

import inspect

import pytest

from hitherto_checker import cases, conform, crosscheck
from hitherto_checker.conformance.questions import all_nodes
from tests.conformance import faulty_keepers, faulty_monitors, faulty_parsers, faulty_policy_parsers
from tests.conformance.plain_keeper import PlainKeeper
from tests.conformance.plain_monitor import PlainMonitor
from tests.conformance.plain_parser import PlainParser
from tests.conformance.plain_policy_parser import PlainPolicyParser

SEED = 0
ALL = cases()
FAULTY = [
    faulty
    for module in (faulty_monitors, faulty_parsers, faulty_keepers, faulty_policy_parsers)
    for name, faulty in inspect.getmembers(module, inspect.isclass)
    if faulty.__module__ == module.__name__ and not name.startswith("_")
]
# What these accept has no data form, so their replies are nonsense, and not merely wrong.
NO_TREE = [
    faulty_policy_parsers.LetsALoopsVariableTravel,
    faulty_policy_parsers.TakesATableForAValue,
]
# An implementation with few features is asked few questions, which must be enough.
MODEST = [
    *(
        ("local", getattr(faulty_monitors, name))
        for name in (
            "PrevTrueAtTheStart",
            "PrevRepeatsTheFirstEvent",
            "StrictSince",
            "WeakSince",
            "SinceNeedsBothAtItsStart",
            "StrictOnce",
            "HistoricallyFalseAtTheStart",
            "ShortCircuits",
        )
    ),
    *(
        ("core", getattr(faulty_monitors, name))
        for name in (
            "LastMessageWins",
            "TrustsTheSenderAboutItself",
            "DoesNotRelay",
            "DropsStaleMessagesWhole",
            "StrictAtOnItsOwnLifeline",
            "StampsBeforeTheUpdate",
            "SharesItsRecords",
            "SeenIsNotSticky",
            "SeenIsNotRelayed",
            "UndefinedDiffers",
        )
    ),
]


@pytest.mark.slow
@pytest.mark.parametrize("plain", [PlainMonitor, PlainParser, PlainKeeper, PlainPolicyParser])
def test_the_plain_ones_are_right(plain):
    result = conform(plain.reply, ALL)
    assert result.ok, "\n".join(map(str, result.failures))
    result = crosscheck("spec", plain.reply, seed=SEED)
    assert result.ok, "\n".join(map(str, result.disagreements))


@pytest.mark.slow
@pytest.mark.parametrize("faulty", FAULTY)
def test_the_suites_catch(faulty):
    result = conform(faulty.reply, ALL)
    assert (result.wrong > 0, result.errored > 0) == (faulty not in NO_TREE, faulty in NO_TREE)


@pytest.mark.slow
@pytest.mark.parametrize("faulty", FAULTY)
def test_the_crosscheck_catches(faulty):
    result = crosscheck("spec", faulty.reply, seed=SEED)
    assert (result.disagreed, result.errored) == ((0, 1) if faulty in NO_TREE else (1, 0))
    [found] = result.disagreements
    assert found.supported == ["spec"]
    question = found.case.question
    if question["op"] != "verdicts":
        assert len(question["text"]) <= (60 if faulty.__module__.count("policy") else 30)
    else:
        needs_ten_events = faulty is faulty_monitors.ComparesEventNumbersAsText
        assert len(question["trace"]) <= (14 if needs_ten_events else 8)
        assert len(list(all_nodes(question))) <= (20 if issubclass(faulty, PlainKeeper) else 10)


@pytest.mark.parametrize(("feature", "faulty"), MODEST)
def test_few_features_are_enough(feature, faulty):
    modest = type(faulty.__name__, (faulty,), {"features": [feature]})
    assert conform(modest.reply, ALL).wrong > 0
    assert crosscheck("spec", modest.reply, seed=SEED).disagreed == 1
