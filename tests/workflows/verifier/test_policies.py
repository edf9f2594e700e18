"""`verify` on the keys of objects, and beside collections, kept values and time (W23, W25)."""

import asyncio
import random
from collections import Counter
from dataclasses import dataclass
from typing import Any, NotRequired, TypedDict

import pydantic
import pytest

from hitherto import Guards, Violation
from hitherto_checker import check, verify
from tests.solver.test_policies import FORMS
from tests.workflows.sources import flow_of
from tests.workflows.verifier.test_verify import GET, TIME, result, verified


@pytest.mark.parametrize(("formula", "form"), FORMS.items())
def test_a_form_is_unknown_and_named(formula, form):
    guards = f"keep k = x\nkeep t[x] += 1\ninvariant new: {formula}\ninvariant old: defined(x)"
    found = verified("pass", guards, signature="(x: int, xs: list[int], p: bool, q: bool)")
    assert [answer.result for answer in found.results] == ["unknown", "proved"]
    assert found.results[0].message.startswith(f"`new` (line 3) uses {form}, ")


def test_the_command_exits_with_3(cli, tmp_path):
    (file := tmp_path / "counted.py").write_text(
        "from hitherto import Guards, Lifeline, workflow\n"
        '@workflow(start=Lifeline("A"), guards=Guards.parse("keep n += 1 invariant few: n < 3"))\n'
        "async def flow() -> None:\n    pass\n"
    )
    done = cli("verify", str(file))
    assert (done.exit_code, "uses the kept name `n`" in done.stdout) == (3, True)


DECIDED = 'if A.decides("g"):\n    with A:\n        v = get()\n'


def test_a_guard_that_is_not_followed_may_go_either_way():
    guards = "keep n += 1  guard g: n > {}  invariant i: not (v > 0)  invariant j: not (v != v)"
    taken, never = (verified(DECIDED, guards.format(n)) for n in (0, 9))
    assert [answer.result for answer in taken.results] == ["violated", "proved"]
    assert [answer.result for answer in never.results] == ["unknown", "proved"]
    assert "`g` (line 1) uses the kept name `n`" in never.results[0].message
    assert [branch.result for branch in never.branches] == ["unknown", "unknown"]
    assert "`g` (line 1) uses the kept name `n`" in never.branches[0].message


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
