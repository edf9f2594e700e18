"""`verify` on the keys of objects, and on collections, kept values and time (W23, W25)."""

import asyncio
import random
from collections import Counter
from dataclasses import dataclass
from typing import Any, NotRequired, TypedDict

import pydantic
import pytest

from hitherto import Guards, Violation
from hitherto_checker import check, verify
from tests.workflows.sources import flow_of
from tests.workflows.verifier.test_verify import GET, TIME, action, result, verified

SHOP = """
while A.chooses(True):
    with A:
        order = key()
        amount = get()
    if A.chooses(amount == 0):
        with A:
            look_up()
    A.send(order, to=B)
    if B.chooses(order != ""):
        with B:
            approve()
    B.send(to=A)
    if A.decides("may"):
        with A:
            refund()
"""
REFUND = 'event == "refund"'
APPROVED = 'keep approved[order] at B = now() when event == "approve"'

# What is kept, a goal, a guard that ensures it, and one that does not.
GOALS = [
    (
        f"keep spent at A += amount when {REFUND}",
        "spent <= 100",
        "spent + amount <= 100",
        "spent <= 100 and amount <= 100",
    ),
    (
        f"keep spent[order] at A += amount when {REFUND}",
        "all(total <= 100 for _order, total in spent)",
        "spent[order] + amount <= 100",
        "amount <= 100",
    ),
    (
        f"keep spent[order] at A within 1d += amount when {REFUND}",
        "spent[order] <= 100 or not defined(order)",
        "amount > 0 and spent[order] + amount <= 100",
        "spent[order] + amount <= 100",  # a negative refund leaves the window first
    ),
    (
        f"keep times[order] at A += 1 when {REFUND}",
        "not (times[order] > 1)",
        "order not in times",
        "times[order] <= 1",
    ),
    (
        'keep known[order] at A = true when event == "look_up"',
        f"{REFUND} -> order in known",
        "known[order]",
        'once event == "look_up"',
    ),
    (
        'keep known[order] at A = true when event == "look_up"',
        f'{REFUND} -> once event == "look_up"',
        "order in known",
        "order not in known",
    ),
    (
        APPROVED,
        f"{REFUND} -> once now() - @B.approved[order] <= 10m",
        "now() - @B.approved[order] <= 5m",
        "order in @B.approved",
    ),
    (
        "",
        f'{REFUND} -> prev once within 10m event == "look_up"',
        'once within 5m event == "look_up"',
        'once within 11m event == "look_up"',
    ),
]


def shop(kept, goal, guard):
    guards = f"{kept}\nguard may at A: {guard}\ninvariant i at A: {goal}"
    actions = {name: named(name, None) for name in ("look_up", "approve", "refund")}
    answer = verified(SHOP, guards, key=named("key", str), **actions).results[0]
    return answer, Guards.parse(guards)


def named(name, annotation):
    function = action(annotation)
    function.__name__ = name
    return function


@pytest.mark.parametrize(("kept", "goal", "guard", "weaker"), GOALS)
def test_a_guard_ensures_its_goal_and_a_weaker_one_does_not(kept, goal, guard, weaker):
    assert shop(kept, goal, guard)[0].result == "proved"
    answer, guards = shop(kept, goal, weaker)
    assert answer.result == "violated"
    assert [one.name for one in check(guards, answer.witness).violations] == ["i"]


def test_time_passes_between_a_decision_and_its_action():
    fresh = "now() - @B.approved[order] <= 10m"
    assert shop(APPROVED, f"{REFUND} -> prev {fresh}", fresh)[0].result == "proved"
    answer, _ = shop(APPROVED, f"{REFUND} -> {fresh}", fresh)
    times = [line["time"] for line in answer.witness]
    approved = next(line["time"] for line in answer.witness if line.get("event") == "approve")
    assert times == sorted(times)
    assert times[-2] - approved <= 600 < times[-1] - approved


def test_a_control_message_has_the_time_of_its_test():
    body = "if A.chooses(True):\n    with B:\n        get()"
    guards = "keep t at A = now()  keep n at A += 1  invariant i at A: n == {} -> old(t) == t"
    assert [result(body, guards.format(n)) for n in (3, 2)] == ["proved", "violated"]


MAILING = """
with A:
    to = get()
if A.decides("ours"):
    with A:
        tries = 0
    while A.chooses(tries < 3):
        A.send(to, to=B)
        with A:
            tries += 1
"""


@pytest.mark.parametrize(("word", "wanted"), [("all", "proved"), ("any", "violated")])
def test_what_a_guard_found_of_a_list_lasts_through_a_loop(word, wanted):
    guards = f"""guard ours at A: {word}(a matches "@ours$" for a in to)
        invariant i at B: defined(to) -> all(b matches "@ours$" for b in to)"""
    assert result(MAILING, guards, list[str]) == wanted


def test_a_search_of_short_lists_is_no_proof():
    guards = "invariant i: not (all(a == 1 for a in v) and sum(a for a in v) * 2 > 41)"
    (answer,) = verified(GET, guards, list[int]).results
    assert (answer.result, "with up to 3 items" in answer.message) == ("unknown", True)


def test_the_command_exits_with_3_for_unknown(cli, tmp_path):
    (file := tmp_path / "squared.py").write_text(
        "from hitherto import Guards, Lifeline, workflow\n"
        'A = Lifeline("A")\n'
        '@workflow(start=A, guards=Guards.parse("invariant i: not (m < 0)"))\n'
        "async def flow(n: int) -> None:\n    with A:\n        m = n**2\n"
    )
    done = cli("verify", str(file))
    assert (done.exit_code, "is not followed" in done.stdout) == (3, True)


DECIDED = 'if A.decides("g"):\n    with A:\n        v = get()\n'


def test_a_guard_on_a_kept_value_may_be_dead():
    (branch,) = verified(DECIDED, "keep n += 1  guard g: n > 9").branches
    assert (branch.guard, branch.value, branch.result) == ("g", True, "dead")


def test_a_witness_has_the_times_that_the_file_needs():
    guards = "guard g: once within 1h true  invariant i: not (v > 0)"
    (answer,) = verified(DECIDED, guards).results
    assert [one.name for one in check(Guards.parse(guards), answer.witness).violations] == ["i"]


def test_a_run_that_a_keep_refuses_is_no_witness():
    (answer,) = verified(GET, f"keep k = v * v  invariant i: not (v > 1{'0' * 600})").results
    assert (answer.result, "a `keep` refuses" in answer.message) == ("unknown", True)


def test_macros_are_followed():
    guards = "let most = {}  let over(t) = t > most  invariant i: not over(w)"
    body = f"{GET}    w = min(v, 5)\n"
    assert [result(body, guards.format(n)) for n in (5, 4)] == ["proved", "violated"]


def test_macros_that_double_are_not_written_out():
    lets = [f"let m{n + 1}(t) = m{n}(t) + m{n}(t)" for n in range(40)]
    guards = "\n".join(["let m0(t) = t", *lets, "invariant i: not (v == 0 and m40(v) != 0)"])
    assert result(GET, guards) == "proved"


@dataclass
class Plain:
    a: int


class Model(pydantic.BaseModel):
    a: int
    b: Plain


class Aliased(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(extra="allow")
    a: int


class Partial(TypedDict):
    a: int
    b: NotRequired[int]


@pytest.mark.parametrize(
    ("annotation", "invariant", "wanted"),
    [
        (Plain, '"a" in v and "b" not in v and 1 not in v', "proved"),
        (Plain, 'not ("a" in v)', "violated"),
        (Partial, '"a" in v', "proved"),
        (Partial, '"b" in v', "violated"),
        (dict[str, int], 'not ("force" in v)', "violated"),
        (dict[str, int], '"force" in v or "force" not in v', "proved"),
        (dict[str, int], "event in v or event not in v", "proved"),
    ],
)
def test_the_keys_of_an_object(annotation, invariant, wanted):
    assert result(GET, f"invariant i: defined(v) -> ({invariant})", annotation) == wanted


SAMPLES = [
    (Plain, [Plain(1), Plain(2)]),
    (Plain | None, [Plain(1), None]),
    (Model, [Model(a=1, b=Plain(1))]),
    (Aliased, [Aliased(a=1), Aliased(a=1, b=2)]),
    (Partial, [{"a": 1}, {"a": 1, "b": 2}]),
    (dict[str, int], [{}, {"a": 1}, {"b": 1, "a.b": 2, "": 3}]),
    (Any, [{}, {"a": 1}, {"b": {"a": 1}}, ["a"], "ab"]),
]


def test_nothing_that_a_run_with_objects_breaks_is_proved():
    seen = Counter()
    for seed in range(60):
        rng = random.Random(seed)
        annotation, values = rng.choice(SAMPLES)
        items = ['"a"', '"a"', '"b"', '"a.b"', '""', "1", "k", "k", "y"]
        atoms = [
            f"{rng.choice(items)} {rng.choice(['in', 'not in'])} {rng.choice(['x', 'y', '@A.x'])}"
            for _ in range(rng.randint(1, 3))
        ]
        facts = " and ".join(rng.choice(["{}", "{}", "not ({})"]).format(one) for one in atoms)
        guards = f"invariant i at B: not ({facts} and {rng.choice(['true', 'x != y', 'x == y'])})"
        flow = flow_of("A.send(x, y, k, to=B)", guards, "(x: T, y: T, k: str)", T=annotation)
        (answer,) = verify(flow, timeout=TIME).results
        broken = False
        for arguments in [(x, y, k) for x in values for y in values for k in "ab"]:
            try:
                asyncio.run(flow(*arguments))
            except Violation:
                broken = True
        assert not (broken and answer.result == "proved"), (annotation, guards)
        seen.update([answer.result], broken=broken)
    assert min(seen["broken"], seen["proved"], seen["violated"]) >= 8, seen
