"""Conditions as users write them: each proves its rule, and a slip in it has a witness (W23)."""

import asyncio
import enum
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Any, Literal, NotRequired

import pydantic
import pytest
from pydantic import BaseModel, Field, PositiveInt, condecimal, confloat, conint
from typing_extensions import TypedDict

from hitherto import Violation, WorkflowError
from hitherto_checker import verify
from tests.workflows.sources import flow_of
from tests.workflows.verifier.test_verify import TIME


class Role(enum.StrEnum):
    ADMIN = "admin"
    CLERK = "clerk"
    GUEST = "guest"


class Usage(TypedDict):
    tokens: int


class Reply(TypedDict):
    ok: bool
    status: Literal["passed", "failed"]
    usage: Usage
    score: NotRequired[float]


@dataclass
class Line:
    count: int
    price: Decimal


class Item(BaseModel):
    count: PositiveInt


class Order(BaseModel):
    total: Annotated[Decimal, Field(gt=0)]
    tip: condecimal(ge=0, le=Decimal("9.99")) | None
    stars: conint(ge=1, le=5)
    risk: confloat(ge=0, lt=1)
    dozens: int = Field(multiple_of=12)
    code: str = Field(min_length=1)
    items: list[Item] = Field(min_length=1, max_length=3)


NAMES = {"Role": Role, "Reply": Reply, "Line": Line, "Order": Order, "Decimal": Decimal, "Any": Any}
NAMES |= {"LIMIT": 50, "CAP": Decimal("99.99"), "TENTH": Decimal("0.1")}
NAMES |= {"STAFF": frozenset([Role.ADMIN, Role.CLERK]), "RATES": {"eur": 1, "usd": 2}}

# A signature, a condition, the rule that it ensures, and a slip that does not.
CONDITIONS = [
    ("r: Reply", 'r["ok"]', "r.ok", 'not r["ok"]'),
    ("r: Reply", 'r["status"] != "failed"', 'r.status == "passed"', 'r["ok"]'),
    (
        "r: Reply",
        'r["usage"]["tokens"] < 1000',
        "r.usage.tokens <= 999",
        'r["usage"]["tokens"] <= 1000',
    ),
    (
        "r: Reply",
        '"score" in r and r["score"] >= 0.8',
        "r.score >= 0.8",
        '"score" not in r or r["score"] >= 0.8',
    ),
    ("r: dict[str, Any]", 'r["status"] == "ok"', 'r.status == "ok"', '"status" in r'),
    ("r: dict[str, Any]", 'r["score"] > 5', "r.score > 5", '"score" in r'),
    ("x: Decimal", "0 < x <= 100", "x > 0 and x <= 100", "x <= 100"),
    ("x: Decimal", "x <= CAP", "x < 100", "x <= CAP + 1"),
    ("x: Decimal", "x <= TENTH", "x <= 0.1", "x <= 0.1"),  # the float is a little more
    ("x: Decimal, left: Decimal", "x <= left", "x <= left", "x <= max(left, 0)"),
    ("x: Decimal | None", "x is not None and x > 0", "x > 0", "x != 0"),
    ("line: Line", "line.price < 10.5", "line.price < 10.5", "line.count < 10.5"),
    ("x: float", "x > -0.5", "x > -0.5", "x >= -0.5"),
    ("x: float", "abs(x) <= 0.1", "x >= -0.1 and x <= 0.1", "x <= 0.1"),
    ("n: int", "n >= -LIMIT", "n > -51", "n >= -LIMIT - 1"),
    ("n: int", "n <= 2 * LIMIT + 60 * 60", "n <= 3700", "n <= 2**12"),
    ("n: int", "n > 0.7 * LIMIT", "n >= 36", "n >= 0.7 * LIMIT"),
    ("n: int | None", "(n or 0) > 3", "n > 3", "(n or 4) > 3"),
    ("xs: list[str]", "len(xs) == 0", "xs == []", "len(xs) <= 1"),
    ("xs: list[str]", "not xs", "len(xs) == 0", "bool(xs)"),
    ("xs: list[str]", "xs != []", "len(xs) > 0", 'xs != ["a"]'),
    ("xs: set[str]", "1 <= len(xs) <= 2", "len(xs) < 3 and xs != []", "len(xs) <= 2"),
    ("text: str", "0 < len(text) <= 8", 'text != "" and len(text) <= 8', "0 < len(text) <= 9"),
    ("word: str", 'word in {"a", "b"}', 'word in ["a", "b"]', 'word in {"a", "c"}'),
    ("word: str", 'word not in ("rm", "dd")', 'word != "rm"', 'word not in ("rmdir", "dd")'),
    ("word: str", "word in RATES", 'word in ["eur", "usd"]', "word not in RATES"),
    ("role: Role", "role in STAFF", 'role != "guest"', "role is not Role.ADMIN"),
    ("to: str", '"@example.org" in to', '"@example.org" in to', '"example.org" in to'),
    ("who: str, allowed: list[str]", "who in allowed", "who in allowed", "len(allowed) > 0"),
    ("who: str, banned: set[str]", "who not in banned", "who not in banned", '"eve" not in banned'),
    (
        "tags: tuple[str, ...]",
        '"safe" in tags',
        '"safe" in tags and len(tags) > 0',
        "len(tags) > 0",
    ),
    (
        "args: dict[str, bool]",
        '"force" not in args',
        "not defined(args.force)",
        '"forced" not in args',
    ),
    ("k: str, stock: dict[str, int]", "k in stock and stock[k] > 0", "stock[k] >= 1", "k in stock"),
    ("xs: list[int]", "len(xs) > 0 and xs[0] > 0", "xs[0] > 0", "len(xs) > 0 and xs[-1] > 0"),
    (
        "xs: list[int]",
        "all(x > 0 for x in xs)",
        "all(a >= 1 for a in xs)",
        "any(x > 0 for x in xs)",
    ),
    ("xs: list[bool]", "not any(xs)", "all(a == false for a in xs)", "not all(xs)"),
    (
        "to: list[str], ours: list[str]",
        "all(a in ours for a in to)",
        "all(a in ours for a in to)",
        "all(a in to for a in ours)",
    ),
    (
        "lines: list[Line]",
        "all(one.price <= CAP for one in lines)",
        "not any(a.price > 100 for a in lines)",
        "len(lines) < 3",
    ),
    (
        "lines: list[Line]",
        "sum(one.count for one in lines) <= 9",
        "sum(a.count for a in lines) <= 9",
        "all(one.count <= 9 for one in lines)",
    ),
]
# What a model's validation ensures, and a little more than that.
CONSTRAINTS = [
    ("o.total > 0", "o.total >= 0.01"),
    ("o.tip == null or (o.tip >= 0 and o.tip < 10)", "o.tip < 10"),
    ("o.stars in [1, 2, 3, 4, 5]", "o.stars < 5"),
    ("o.risk >= 0 and o.risk < 1", "o.risk > 0"),
    ("o.dozens <= 0 or o.dozens >= 12", "o.dozens != 24"),
    ('o.code != ""', "len(o.code) > 1"),
    ("len(o.items) >= 1 and len(o.items) <= 3", "len(o.items) == 1"),
    ("all(a.count > 0 for a in o.items)", "all(a.count > 1 for a in o.items)"),
]


def use():
    pass


def guarded(signature, condition, rule):
    body = f"if A.chooses({condition}):\n    with A:\n        use()"
    guards = f'invariant i: event == "use" -> ({rule})'
    return flow_of(body, guards, f"({signature})", use=use, **NAMES)


def answer_for(flow):
    (answer,) = verify(flow, timeout=TIME).results
    return answer


def assert_refuted(flow):
    """Pydantic makes the witness's arguments, and a real run with them breaks the invariant."""
    answer = answer_for(flow)
    assert (answer.result, "impossible" in answer.message) == ("violated", False), answer.message
    arguments = {
        name: pydantic.TypeAdapter(one.annotation).validate_python(answer.witness[0]["set"][name])
        for name, one in flow._definition.signature.parameters.items()
    }
    with pytest.raises(Violation):
        asyncio.run(flow(**arguments))


@pytest.mark.parametrize(("signature", "condition", "rule", "slip"), CONDITIONS)
def test_a_condition_proves_its_rule_and_a_slip_is_refuted(signature, condition, rule, slip):
    assert answer_for(guarded(signature, condition, rule)).result == "proved"
    assert_refuted(guarded(signature, slip, rule))


@pytest.mark.parametrize(("rule", "more"), CONSTRAINTS)
def test_a_models_constraints_hold_and_no_more(rule, more):
    assert answer_for(guarded("o: Order", "True", rule)).result == "proved"
    assert_refuted(guarded("o: Order", "True", more))


def unchecked(fields):
    return fields if isinstance(fields, Item) else Item.model_construct(**fields)


class Wrapped(BaseModel):
    item: Annotated[Item, pydantic.BeforeValidator(unchecked)]


class Negated(BaseModel):
    count: Annotated[int, Field(gt=0), pydantic.WrapValidator(lambda given, _: given)]


class Renamed(BaseModel):
    count: PositiveInt = Field(-1, serialization_alias="n")


@pydantic.dataclasses.dataclass
class Tally:
    count: PositiveInt


def tally(count):
    made = Tally(1)
    made.count = count
    return made


@pytest.mark.parametrize(
    ("annotation", "path", "value"),
    [
        (PositiveInt, "v", -1),
        (Tally, "v.count", tally(-1)),
        (Negated, "v.count", Negated(count=-1)),
        (Renamed, "v.count", Renamed()),
        (Wrapped, "v.item.count", Wrapped(item={"count": -1})),
    ],
)
def test_a_constraint_that_a_run_does_not_enforce_is_not_assumed(annotation, path, value):
    flow = flow_of("pass", f"invariant i: {path} > 0", "(v: T)", T=annotation)
    with pytest.raises(Violation):
        asyncio.run(flow(value))
    assert answer_for(flow).result == "violated"


class Defaulted(BaseModel):
    count: PositiveInt = -1


class Unbounded(BaseModel):
    count: float = Field(gt=0)


def assigned(count):
    made = Item(count=1)
    made.count = count
    return made


@pytest.mark.parametrize(
    "value",
    [
        Item.model_construct(count=-1),
        assigned(-1),
        Defaulted(),
        Unbounded(count=float("inf")),
        Unbounded.model_construct(count=float("nan")),
    ],
)
def test_a_model_that_passed_its_validation_by_is_refused(value):
    flow = flow_of("pass", "invariant i: v.count > 0", "(v: T)", T=type(value))
    assert answer_for(flow).result == "proved"
    with pytest.raises(WorkflowError, match="an argument of"):
        asyncio.run(flow(value))


# Each rule looks as if it followed, and this argument breaks it.
@pytest.mark.parametrize(
    ("signature", "condition", "rule", "arguments"),
    [
        ("x: Decimal", "x + 100 <= 100", "x <= 0", [Decimal("1e-30")]),
        ("x: Decimal", "abs(x) <= 1", "x <= 1", [Decimal("1." + "0" * 30 + "1")]),
        ("x: Decimal", "-x >= -1", "x <= 1", [Decimal("1." + "0" * 30 + "1")]),
        ("x: float", "x + 1 <= 1", "x <= 0", [1e-30]),
        ("x: float", "x > TENTH", "x > 0.1", [0.1]),
        ("x: Decimal, y: float", "x == y", "x == y", [Decimal(0.1), 0.1]),  # noqa: RUF032
        ("n: int, y: float", "n > y", "n > y", [10**23, 1e23]),
        ("x: float", "not min(x * x - x * x, 1) <= 1", "false", [1e200]),
        ("r: dict[str, Any]", 'r["n"] > 0', "r.n > 0", [{"n": True}]),
        ("r: dict[str, Any]", 'r["s"] != "a"', 'r.s != "a"', [{"s": b"a"}]),
        ("r: dict[str, Any]", 'len(r["s"]) == 2', "len(r.s) == 2", [{"s": "é".encode()}]),
        ("n: int", "n in {n: 1}", "false", [1]),
        ("x: float", "not all(a <= 1 or a > 1 for a in [x * x - x * x])", "false", [1e200]),
        ("xs: list[bool]", "1 in xs", "1 in xs", [[True]]),
        ("xs: tuple[int, ...]", "xs != []", "xs != []", [()]),
        ("xs: list[Decimal]", "0.1 not in xs", "0.1 not in xs", [[Decimal("0.1")]]),
        ("xs: list[float]", "sum(xs) <= 1", "sum(a for a in xs) <= 1", [[1.0, 1e-30]]),
    ],
)
def test_where_python_and_guards_differ_nothing_is_proved(signature, condition, rule, arguments):
    flow = guarded(signature, condition, rule)
    with pytest.raises(Violation):
        asyncio.run(flow(*arguments))
    assert answer_for(flow).result != "proved"
