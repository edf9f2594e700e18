"""Charts written from the rules (W1 to W10), which both the oracle and the runtime must give."""

import asyncio
import datetime
import enum
import itertools
import typing
import zoneinfo
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Literal, TypedDict

import pydantic
import pytest

from hitherto import RunFailed, WorkflowError
from hitherto_checker import project
from hitherto_spec.workflows.oracle import Run
from tests.workflows.sources import by_lifeline, flow_of


def twice(n: int) -> int:
    return 2 * n


def brief(line):
    """`A f x=1`, `A >B`, `B <A x=1` or `B ok?True`."""
    words = [line["lifeline"], line.get("event")]
    words += [f">{line['to']}" if "send" in line else None]
    words += [f"<{line['recv'].partition('#')[0]}" if "recv" in line else None]
    words += [f"{line['decide']}?{line['result']}" if "decide" in line else None]
    words += [f"{name}={value}" for name, value in line.get("set", {}).items()]
    return " ".join(filter(None, words))


def chart_of(flow, **arguments):
    run = Run(
        flow._definition.program, arguments, lambda act, given: act.expression.evaluate(*given)
    )
    lines, wanted = [], list(run)
    assert asyncio.run(flow.using(record=lines.append)(**arguments)) == run.result()
    assert by_lifeline(lines) == by_lifeline(wanted)
    return ", ".join(map(brief, wanted)), run.result()


def test_acts_and_messages():
    body = """
        with A:
            m = twice(n)
            k, n = n, m
        A.send(m, k, to=[C, B])
        with B:
            twice(m)
            return m + k
    """
    assert chart_of(flow_of(body, signature="(n: int) -> int", twice=twice), n=1) == (
        "A n=1, A twice m=2, A k=1 n=2, A >C, C <A m=2 k=1, A >B, B <A m=2 k=1, B twice",
        3,
    )


def test_a_branch_is_told_to_those_in_either_block_in_name_order():
    body = """
        D.send(to=A)
        if not A.chooses(n > 0):
            with C:
                m = 1
        else:
            with B:
                m = 2
    """
    chart, _ = chart_of(flow_of(body, signature="(n: int)"), n=1)
    assert chart == "A n=1, D >A, A <D, A, A >B, B <A, A >C, C <A, B m=2"


def test_a_control_message_carries_knowledge():
    body = """
        if A.chooses(n > 0):
            if B.decides("heard"):
                pass
    """
    flow = flow_of(body, "guard heard: @A.n == 1", "(n: int)")
    assert chart_of(flow, n=1)[0] == "A n=1, A, A >B, B <A, B heard?True"
    assert chart_of(flow, n=2)[0] == "A n=2, A, A >B, B <A, B heard?False"


LOOP = """
    D.send(to=A)
    while A.chooses(n != 1):
        with A:
            n += 1
        A.send(to=B)
    with C:
        after = twice(1)
"""


def test_a_loops_exit_is_also_told_to_those_who_act_after_it():
    chart, _ = chart_of(flow_of(LOOP, signature="(n: int)", twice=twice), n=0)
    first_round = "A, A >B, B <A, A n=1, A >B, B <A"
    assert chart == f"A n=0, D >A, A <D, {first_round}, A, A >B, B <A, A >C, C <A, C twice after=2"


def test_nobody_acts_after_a_loop_that_never_ends():
    lines = []

    async def watch():
        flow = flow_of(LOOP, signature="(n: int)", twice=twice).using(record=lines.append)
        run = asyncio.create_task(flow(2))
        while len(lines) < 5000:
            await asyncio.sleep(0)
        run.cancel()
        await asyncio.wait([run])

    asyncio.run(watch())
    assert "C" not in by_lifeline(lines)


def test_the_oracle_gives_an_endless_chart_lazily():
    program = flow_of(LOOP, signature="(n: int)", twice=twice)._definition.program
    assert len(list(itertools.islice(Run(program, {"n": 2}, None), 300))) == 300


def test_a_loop_in_a_branch_brings_its_followers_into_the_branch():
    body = """
        if A.chooses(n > 0):
            while B.chooses(False):
                pass
        with C:
            m = 1
    """
    flow = flow_of(body, signature="(n: int)")
    assert chart_of(flow, n=0)[0] == "A n=0, A, A >B, B <A, A >C, C <A, C m=1"
    assert project(flow)["C"] == [
        "if A says yes:",
        "    while B says yes:",
        "        pass",
        "m = 1",
    ]


def test_a_builtin_labels_its_event():
    body = "with A:\n    m = max(n, 3)\n    k = max([n, m], key=twice)"
    assert chart_of(flow_of(body, None, "(n: int)", twice=twice), n=1)[0] == (
        "A n=1, A max m=3, A max k=3"
    )


def test_a_call_of_a_workflow_is_inlined():
    body = "A.send(m, by, to=B)\nwith B:\n    return m * by"
    inner = flow_of(body, signature="(m: int, by: int = 10) -> int")
    body = "total = await inner(n + 1)\nwith B:\n    return total"
    assert chart_of(flow_of(body, signature="(n: int) -> int", inner=inner), n=1) == (
        "A n=1, A m=2 by=10, A >B, B <A m=2 by=10, B total=20",
        20,
    )


class Colour(enum.Enum):
    RED = 1


@dataclass
class Order:
    items: list[str]
    colour: Colour = Colour.RED
    notes: dict[str, tuple[int, ...]] = field(default_factory=dict)


class Model(pydantic.BaseModel):
    day: datetime.date
    score: int = 0


class Shouting(pydantic.BaseModel):
    word: typing.Annotated[str, pydantic.PlainSerializer(str.upper)]


class Sly(pydantic.BaseModel):
    word: typing.Annotated[str, pydantic.PlainSerializer(str.upper)] | None


class Fields(TypedDict):
    n: int


def passed_on(annotation, value, action=lambda value: value):
    def echo(value):
        return action(value)

    echo.__annotations__ = {"return": annotation}
    body = "with A:\n    w = echo(v)\nA.send(w, to=B)\nwith B:\n    return w"
    return asyncio.run(flow_of(body, None, "(v: T) -> T", T=annotation, echo=echo)(value))


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (Order, Order(["tea"], notes={"a": (1, 2)})),
        (Order | None, None),
        (Model, Model(day=datetime.date(2026, 1, 1))),
        (Shouting, Shouting(word="A")),
        (Fields, {"n": 1}),
        (tuple[int, str], (1, "a")),
        (list[Colour], [Colour.RED]),
        (Decimal, Decimal("0.10")),
        (Path, Path("a/b")),
        (int, 10**30),
        (object, {"tuple": [1], "class": {"dict": None}}),
    ],
)
def test_a_value_arrives_as_an_equal_copy(annotation, value):
    arrived = passed_on(annotation, value)
    assert (arrived, type(arrived)) == (value, type(value))


def test_a_time_keeps_its_zone():
    paris = zoneinfo.ZoneInfo("Europe/Paris")
    assert (
        passed_on(datetime.datetime, datetime.datetime(2026, 3, 28, tzinfo=paris)).tzinfo is paris
    )


def test_a_method_that_changes_its_variable_fails():
    @dataclass
    class Purse:
        left: int

        def spend(self, cents):
            self.left -= cents

    flow = flow_of("with A:\n    purse.spend(n)", None, "(purse: Purse, n: int)", Purse=Purse)
    asyncio.run(flow(Purse(100), 0))
    with pytest.raises(RunFailed, match="changed only a copy of `purse`"):
        asyncio.run(flow(Purse(100), 30))


def test_no_value_is_shared():
    kept = []

    def spoil(order: Order) -> Order:
        order.items.append("spoilt")
        kept.append(order)
        return order

    def spoil_what_was_kept() -> None:
        kept[0].items.append("later")

    body = """
        A.send(order, to=B)
        with B:
            spoilt = spoil(order)
            spoil_what_was_kept()
        B.send(spoilt, to=A)
        with A:
            return order.items, spoilt.items
    """
    names = {"spoil": spoil, "spoil_what_was_kept": spoil_what_was_kept, "Order": Order}
    given = Order(["tea"])
    assert asyncio.run(flow_of(body, None, "(order: Order)", **names)(given)) == (
        ["tea"],
        ["tea", "spoilt"],
    )
    assert given == Order(["tea"])


MISFITS = [
    (int, 1, True),
    (int, 1, 1.0),
    (int, 1, "1"),
    (bool, True, 1),
    (str, "", None),
    (float, 1.0, float("nan")),
    (Literal["a", "b"], "a", "c"),
    (Literal[1], 1, True),
    (Colour, Colour.RED, 1),
    (Order, Order([]), Order([1])),
    (Order, Order([]), {"items": []}),
    (Model, Model(day="2026-01-01"), Model(day="2026-01-01").model_copy(update={"score": "1"})),
    (Sly, Sly(word=None), Sly(word="a")),
    (list[int], [], [None]),
    (tuple[int, int], (1, 2), (1,)),
    (object, None, object()),
]


@pytest.mark.parametrize(("annotation", "good", "bad"), MISFITS)
def test_what_the_verifier_assumes_is_enforced(annotation, good, bad):
    with pytest.raises(WorkflowError, match="an argument of `flow`"):
        passed_on(annotation, bad)
    with pytest.raises(RunFailed, match="A failed in `echo`"):
        passed_on(annotation, good, lambda _: bad)


def test_a_condition_must_be_a_bool_and_a_result_must_fit():
    with pytest.raises(RunFailed, match="the condition is 1"):
        asyncio.run(flow_of("if A.chooses(v):\n    pass", signature="(v)")(1))
    with pytest.raises(RunFailed, match="the workflow's result is 1"):
        asyncio.run(flow_of("with A:\n    return v", signature="(v) -> str")(1))


def test_a_declared_variable_is_enforced():
    flow = flow_of(
        "with A:\n    m = twice(n)", "var m: 2 | 4\nguard g: m > 0", "(n: int)", twice=twice
    )
    asyncio.run(flow(2))
    with pytest.raises(RunFailed, match="A failed in `twice`"):
        asyncio.run(flow(3))
