import random

import pytest
from hypothesis import find, given, settings

from hitherto import HithertoError
from hitherto_checker import crosscheck, strategies
from hitherto_checker.conformance import features, questions
from hitherto_checker.conformance.builtin import REFERENCE, SPEC
from hitherto_checker.conformance.generators.mixture import generate, policy
from hitherto_checker.conformance.generators.random_source import RandomSource

POLICIES = ["collections", "kept", "time", "macros"]
EXTRAS = ["joins", "values", "structures", "text", "arithmetic", "regex"]


@pytest.mark.parametrize(
    "given_features",
    [
        ["local"],
        ["core"],
        *(["core", extra] for extra in EXTRAS),
        ["local", *EXTRAS[1:]],
        *(["local", extra] for extra in POLICIES),
        ["syntax"],
        ["syntax", "collections", "time"],
        ["declarations"],
        ["declarations", *POLICIES],
    ],
    ids=",".join,
)
def test_questions_are_well_formed_and_use_just_the_features_given(given_features):
    allowed, used = features.chosen(given_features), set()
    for number in range(300):
        questions.check(question := generate(0, number, allowed), strict=True)
        used |= features.needed(question)
    assert features.implied(used) == allowed


@pytest.mark.parametrize("feature", ["local", "core", "syntax", "declarations"])
def test_answers_are_varied(feature):
    answers = [SPEC.answer(generate(0, n, features.chosen([feature]))) for n in range(300)]
    mixed = [len(set(a)) > 1 if feature in ("local", "core") else a is None for a in answers]
    assert 45 < sum(mixed) < 255


def test_policies_mostly_have_both_verdicts():
    rng = RandomSource(random.Random(0).randrange)
    answers = [SPEC.answer(policy(rng, features.chosen(None))) for _ in range(200)]
    assert sum(len(set(answer or ())) == 2 for answer in answers) > 140
    assert None in answers


@settings(max_examples=30)
@given(strategies.policies())
def test_the_strategy_of_policies_gives_questions(question):
    questions.check(question, strict=True)
    assert SPEC(question) == REFERENCE(question)


@pytest.mark.parametrize(
    ("op", "text", "needs"),
    [
        ("parse", "x == [1, [2]] and once within", ""),
        ("parse", "x == [(1)]", "collections"),
        ("parse", "x == 1m", "time"),
        ("parse", "x[", ""),
        ("parse_file", "let d = d.ok  guard g: d and d.n > 0", ""),
        ("parse_file", "let f(a) = a  keep s = 1", "kept macros"),
        ("parse_file", "guard g: d.n > 0  let d = x", "macros"),
    ],
)
def test_what_a_text_needs(op, text, needs):
    assert features.needed({"op": op, "text": text}) & set(POLICIES) == set(needs.split())


@pytest.mark.parametrize(("path", "needs"), [("x", True), ("x.a", False), ("x.b", True)])
def test_a_search_of_an_object_needs_collections(path, needs):
    trace = [{"lifeline": "A", "set": {"x": {"a": ["a"], "b": {}}}}]
    question = {"op": "verdicts", "formula": ["cmp", "in", ["lit", "a"], ["var", path]]}
    assert ("collections" in features.needed(question | {"trace": trace})) == needs


@pytest.mark.slow
def test_the_specification_and_the_reference_agree():
    result = crosscheck("spec", "reference", cases=600, seed=1)
    assert (result.agreed, result.features) == (600, sorted(features.FEATURES))


@settings(max_examples=50)
@given(strategies.formulas(), strategies.runs(), strategies.schedules())
def test_strategies_give_questions(formula, trace, commands):
    verdicts = {"op": "verdicts", "formula": formula, "trace": trace}
    for question in (verdicts, {"op": "settle", "commands": commands}):
        questions.check(question, strict=True)
        assert SPEC(question) == REFERENCE(question)


@settings(max_examples=50)
@given(strategies.formulas(["local"]), strategies.runs(["local"]))
def test_strategies_keep_to_their_features(formula, trace):
    assert features.needed({"op": "verdicts", "formula": formula, "trace": trace}) == {"local"}


@pytest.mark.slow
def test_strategies_shrink():
    runs = strategies.runs(["core"])
    found = [find(runs, lambda run: "recv" in run[-1], random=random.Random(n)) for n in range(5)]
    assert {2} <= set(map(len, found)) <= {2, 3}  # shrinking may stop one step short
    assert len(find(strategies.schedules(), lambda commands: commands[-1]["op"] == "report")) <= 4


def test_strategies_refuse_what_they_cannot_make():
    with pytest.raises(HithertoError, match="`core` or `local`"):
        strategies.runs(["settlement"])
