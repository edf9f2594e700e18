"""What guards see of a pydantic model."""

import dataclasses
import enum
import json
from decimal import Decimal
from typing import Annotated, Any, NamedTuple

import pydantic
import pytest
from pydantic import BaseModel, Field, PlainSerializer, RootModel

from hitherto import GuardError, Guards
from hitherto.values import data
from hitherto.values.encoding import as_value

AMOUNT = Decimal("5000.50")
Money = Annotated[Decimal, PlainSerializer(lambda amount: f"${amount:,.2f}")]


def holding(annotation, value, field=..., **config):
    cls = pydantic.create_model("Holder", __config__=config, it=(annotation, field))
    return cls(it=value)


def seen(value):
    lines = []
    Guards.parse("guard g: defined(v)").monitor("A", record=lines.append).act({"v": value})
    return lines[0]["set"]["v"]


class Line(BaseModel):
    name: str = "a"
    total: Money


@dataclasses.dataclass
class Plain:
    total: Decimal


@pydantic.dataclasses.dataclass
class Checked:
    total: Money


class Pair(NamedTuple):
    name: str
    total: Decimal


class Rate(enum.Enum):
    FULL = AMOUNT


class Frozen(BaseModel, frozen=True):
    total: Decimal


class Derived(BaseModel, extra="allow"):
    @pydantic.computed_field
    def total(self) -> Money:
        return AMOUNT


class Moved(BaseModel):
    total: Decimal

    @pydantic.model_serializer
    def write(self):
        return {"sums": [self.total]}


class Sorted(BaseModel):
    lines: list[Line]

    @pydantic.field_serializer("lines")
    def write(self, lines):
        return [{"name": one.name, "total": str(one.total)} for one in reversed(lines)]


CASES = [
    (holding(Decimal, AMOUNT), {"it": 5000.5}),
    (holding(Decimal | None, AMOUNT), {"it": 5000.5}),
    (holding(Decimal | None, None), {"it": None}),
    (holding(Decimal | str, "5000.50"), {"it": "5000.50"}),
    (holding(Any, AMOUNT), {"it": 5000.5}),
    (holding(list, [AMOUNT]), {"it": [5000.5]}),
    (holding(dict, {"a": AMOUNT}), {"it": {"a": 5000.5}}),
    (holding(tuple, (AMOUNT,)), {"it": [5000.5]}),
    (holding(pydantic.SerializeAsAny[BaseModel], Frozen(total=AMOUNT)), {"it": {"total": 5000.5}}),
    (pydantic.create_model("Open", __config__={"extra": "allow"})(it=AMOUNT), {"it": 5000.5}),
    (holding(Decimal, "0.12345678901234567890123"), {"it": Decimal("0.12345678901234567890123")}),
    (holding(list[Money], [AMOUNT, 1]), {"it": [5000.5, 1]}),
    (holding(dict[str, Money], {"a": AMOUNT}), {"it": {"a": 5000.5}}),
    (holding(dict[int, Money], {3: AMOUNT}), {"it": {"3": 5000.5}}),
    (holding(set[Decimal], {AMOUNT, 9, 10}), {"it": [9, 10, 5000.5]}),
    (holding(set[str], set("dcba")), {"it": ["a", "b", "c", "d"]}),
    (holding(set[Frozen], {Frozen(total=AMOUNT)}), {"it": [{"total": 5000.5}]}),
    (holding(list[Line], [Line(total=AMOUNT)]), {"it": [{"name": "a", "total": 5000.5}]}),
    (holding(Plain, Plain(AMOUNT)), {"it": {"total": 5000.5}}),
    (holding(Checked, Checked(AMOUNT)), {"it": {"total": 5000.5}}),
    (holding(Pair, Pair("a", AMOUNT)), {"it": ["a", 5000.5]}),
    (holding(Rate, Rate.FULL), {"it": 5000.5}),
    (holding(Money, AMOUNT, Field(serialization_alias="z")), {"it": 5000.5}),
    (
        holding(Money, AMOUNT, Field(serialization_alias="z"), serialize_by_alias=True),
        {"z": 5000.5},
    ),
    (holding(Decimal, AMOUNT, Field(exclude=True)), {}),
    (holding(pydantic.Secret[Decimal], AMOUNT), {"it": "**********"}),
    (holding(Annotated[Decimal, PlainSerializer(lambda d: int(d * 100))], AMOUNT), {"it": 500050}),
    (RootModel[Decimal](AMOUNT), 5000.5),
    (holding(RootModel[list[Money]], [AMOUNT]), {"it": [5000.5]}),
    (Derived(tip=Decimal(2)), {"tip": 2, "total": 5000.5}),
    (Moved(total=AMOUNT), {"sums": [5000.5]}),
    (
        holding(
            Annotated[Decimal, PlainSerializer(lambda d: f"{d:.0f}", when_used="json")], AMOUNT
        ),
        {"it": 5000.5},
    ),
    (
        Sorted(lines=[Line(name="a", total=1), Line(name="b", total=2)]),
        {"lines": [{"name": "b", "total": 2}, {"name": "a", "total": 1}]},
    ),
]


@pytest.mark.parametrize(("model", "wanted"), CASES)
def test_a_decimal_is_a_number_and_a_set_is_sorted(model, wanted):
    assert seen(model) == wanted


@pytest.mark.parametrize("model", [model for model, _ in CASES])
def test_results_and_answers_keep_pydantics_own_json(model):
    own = model.model_dump(mode="json")
    assert (data.as_json([model]), as_value(model)) == (json.dumps([own]), own)


def test_a_guard_compares_the_field():
    monitor = Guards.parse("guard large: v.total > 100").monitor("A")
    for model in (Line(total=AMOUNT), Checked(AMOUNT)):
        monitor.act({"v": model})
        assert monitor.holds("large")


def test_an_infinite_decimal_is_refused():
    with pytest.raises(GuardError, match="NaN and infinity"):
        seen(holding(Decimal, "Infinity", Field(allow_inf_nan=True)))
