"""Each cell of the table in docs/values.md, through the boundary's public interface."""

import asyncio
import collections
import dataclasses
import datetime
import decimal
import enum
import json
import pathlib
import typing
import uuid

import attrs
import msgspec
import pydantic
import pytest

from hitherto import Engine, Guards, HithertoError, Lifeline, buffered, workflow
from hitherto.holes import Typed, evaluate
from hitherto.values import annotations, forms, shapes
from hitherto_spec import exact_json


class AnEnum(enum.Enum):
    RED = "red"


class ATypedDict(typing.TypedDict):
    n: int


class ANamedTuple(typing.NamedTuple):
    n: int


@dataclasses.dataclass
class ADataclass:
    n: int


@dataclasses.dataclass
class Another:
    why: str


class AModel(pydantic.BaseModel):
    n: int


class AStruct(msgspec.Struct):
    n: int


@attrs.define
class AnAttrsClass:
    n: int


class AClient:
    pass


LIBRARY = (typing, collections, datetime, decimal, pathlib, uuid)
NAMES = {name: thing for module in LIBRARY for name, thing in vars(module).items()}
NAMES |= {"AnyUrl": pydantic.AnyUrl} | {n: c for n, c in globals().items() if n[0] == "A"}
A, B = Lifeline("A"), Lifeline("B")


def rows():
    page = (pathlib.Path(__file__).parents[2] / "docs/values.md").read_text()
    table = page[page.index("| Type |") :].partition("\n\n")[0].splitlines()
    head, _, *body = ([cell.strip(" `") for cell in line.split("|")[1:-1]] for line in table)
    return [dict(zip(head, cells, strict=True)) for cells in body]


each_row = pytest.mark.parametrize("row", rows(), ids=lambda row: row["Example"])


def example(row):
    return eval(row["Type"], NAMES), eval(row["Example"], NAMES)


def holds(cell, cross, wanted):
    if cell.startswith("no"):
        with pytest.raises(HithertoError, match=r"JSON|not finite|NaN|not a string|not data"):
            cross()
    else:
        crossed = cross()
        assert (crossed, type(crossed)) == (wanted, type(wanted))


@each_row
def test_a_tools_argument(row):
    annotation, value = example(row)
    got = []

    @buffered("x")
    def keep(it: annotation):
        got.append(it)

    with Engine(":memory:", tools=[keep]) as engine:
        holds(row["Tool"], lambda: (engine.run(lambda: keep(value)), got.pop())[1], value)


@each_row
def test_a_keyed_result(row):
    _, value = example(row)
    wanted = json.loads(row["As JSON"] or "null")
    with Engine(":memory:", tools=[]) as engine:
        holds(row["Keyed"], lambda: engine.run(lambda: value, key="k"), wanted)
        if row["Keyed"] == "yes":
            assert engine.run(lambda: "run again", key="k") == wanted


@each_row
def test_a_workflows_variable(row):
    annotation, value = example(row)
    lines = []

    async def relay(x: annotation):
        A.send(x, to=B)
        with B:
            return x

    flow = workflow(start=A)(relay).using(record=lines.append)
    holds(row["Workflow"], lambda: asyncio.run(flow(value)), value)
    if row["Workflow"] == "yes":
        assert lines[-1]["set"] == {"x": json.loads(row["A guard sees"])}


@each_row
def test_an_answer(row):
    annotation, value = example(row)
    shape = annotations.shape_of(annotation)
    text = row["As JSON"] or "{}"
    if row["Answer"] == "yes":
        made = forms.from_json(shape, exact_json.loads(text), "it")
        assert (made, type(made)) == (value, type(value))
        assert shapes.admit(shape, made, "it") == value
        # A process without the classes must let it through too.
        forms.from_json(forms.shape_of_form(forms.form_of(shape)), exact_json.loads(text), "it")
    else:
        with pytest.raises(HithertoError):
            forms.from_json(shape, forms.json_of_text(shape, str(value), "it"), "it")


@each_row
def test_a_holes_data(row):
    annotation, value = example(row)
    scope = {"x": Typed(annotation, value)}
    holds(row["Hole"], lambda: evaluate[annotation]("return x", scope=scope), value)


@each_row
def test_what_a_guard_sees(row):
    _, value = example(row)
    monitor = Guards.parse("guard same: x == wanted").monitor("A")
    cell = row["A guard sees"]
    wanted = None if cell.startswith("no ") else json.loads(cell)
    holds(
        cell, lambda: (monitor.act({"x": value, "wanted": wanted}), monitor.decide("same"))[1], True
    )
