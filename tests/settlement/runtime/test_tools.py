"""Defining tools: their scopes, their arguments, and slips."""

import asyncio
import dataclasses
import datetime
import enum
import functools
import inspect
import subprocess
import sys
import uuid
from decimal import Decimal
from pathlib import Path

import pydantic
import pytest

from hitherto import Call, Engine, HithertoError, buffered, irreversible, reads, reversible


class Colour(enum.Enum):
    RED = "red"


@dataclasses.dataclass
class Order:
    id: int
    total: Decimal


class Person(pydantic.BaseModel):
    born: datetime.date


def scopes_of(specs, *args):
    tool = reads(*specs)(lambda a, b="b": None)._definition
    return tool.request(1, tool.bind(args, {})[0]).scopes


@pytest.mark.parametrize(
    ("specs", "argument", "expected"),
    [
        (["x/{a}"], "../y/*", [("x", "../y/*")]),
        (["x/{a}/{b}"], "", [("x", "", "b")]),
        (["/x//{a}-{b}/"], "p/q", [("x", "p/q-b")]),
        (["x/{a}", "{{y}}"], 12, [("x", "12"), ("{y}",)]),
        (["x/{a}"], Colour.RED, [("x", "red")]),
        (["x/{a.id}"], Order(7, Decimal(1)), [("x", "7")]),
        (["x/{a:%Y/%m}"], datetime.date(2026, 1, 2), [("x", "2026/01")]),
        ([("x/y", "{a}")], "z", [("x/y", "z")]),
        (["/"], 1, [()]),
        ([lambda a: ("x", a)], "p/q", [("x", "p/q")]),
        ([lambda b: f"x/{b}"], 1, [("x", "b")]),
        ([lambda p, q: (f"x/{p}", f"y/{q}")], 1, [("x", "1"), ("y", "b")]),
        ([lambda a: [("x", n) for n in a]], [1, 2], [("x", "1"), ("x", "2")]),
    ],
)
def test_scopes(specs, argument, expected):
    assert list(scopes_of(specs, argument)) == expected


@pytest.mark.parametrize(
    ("slip", "says"),
    [
        (lambda: reads("x/{nmae}")(lambda name: None), "did you mean `name`"),
        (lambda: reads("x/{")(lambda: None), "no template"),
        (lambda: reads("x/*")(lambda: None), "wildcard"),
        (lambda: reads(["x", "y"])(lambda: None), "separate arguments"),
        (lambda: reads(), "needs a scope"),
        (lambda: reads(lambda name: None)("ann"), "given no scope"),
        (lambda: reads("x")(lambda self: None), "method"),
        (lambda: reads("x")(lambda: (yield)), "generator"),
        (lambda: reversible("x", undo=lambda: None), "one Call"),
        (lambda: reversible("x", undo=lambda room: 0)(lambda room: 0), "not the tool's `room`"),
        (lambda: Engine(":memory:", tools=[irreversible(print)]), "given no scope"),
        (lambda: Engine(":memory:", tools=[[]]), "unpack it"),
        (lambda: reversible("x", undo=None), "needs an `undo`"),
        (lambda: buffered("x", not_done=["Error"]), "exception classes"),
        (lambda: buffered("x", idempotent="no"), "True or False"),
        (lambda: irreversible("x", tries=0), "1 or more"),
        (lambda: scopes_of(["x/{a}"], object()), "cannot be part of a scope"),
        (lambda: scopes_of([lambda a: None], 1), "not a NoneType"),
        (lambda: scopes_of([lambda a: "x/" * 257], 1), "more than 256"),
        (lambda: reads("x")(lambda: None)(), "outside a transaction"),
        (Call.current, "no tool is running"),
        (lambda: Engine(":memory:", tools=[print]), "`print` is not a tool"),
        (lambda: Engine(":memory:", tools=[reads("x")(len), reads("y")(len)]), "two tools"),
        (lambda: Engine(":memory:", tools=[], timeout=float("nan")), "seconds"),
        (lambda: Engine("", tools=[]), "path of a file"),
    ],
)
def test_slips_are_named(slip, says):
    with pytest.raises(HithertoError, match=says):
        slip()


def test_an_address_is_refused_without_its_password():
    with pytest.raises(HithertoError) as raised:
        Engine("nosuch://ann:secret@example.invalid/db", tools=[])
    assert "secret" not in str(raised.value)


def test_a_write_must_be_known_to_the_engine_and_tools_do_not_nest(world, engine):
    with pytest.raises(HithertoError, match="not among the engine's tools"):
        engine.run(buffered("x", name="send")(lambda: None))
    with pytest.raises(HithertoError, match="inside the tool"):
        engine.run(reads("x")(lambda: world.send("ann")))
    assert world.log == []


def test_a_tool_passes_for_its_function(world):
    assert list(inspect.signature(world.put).parameters) == ["name", "value"]
    assert inspect.iscoroutinefunction(world.aput)
    assert inspect.isroutine(world.put)  # the OpenAI Agents SDK takes no other wrapper
    assert asyncio.iscoroutinefunction(world.aput)
    assert not inspect.iscoroutinefunction(world.put)


VALUES = [
    (Order, Order(1, Decimal("0.10"))),
    (list[Person], [Person(born=datetime.date(2000, 1, 1))]),
    (Path, Path("a/b")),
    (bytes, b"\xff"),
    (Colour, Colour.RED),
    (tuple[int, str], (1, "a")),
    (dict[int, set[str]], {1: {"a"}}),
    (object, {"a": [1.5, None, True, 10**30, "\ud800\0é"]}),
]


@pytest.mark.parametrize(("annotation", "value"), VALUES, ids=range(len(VALUES)))
def test_arguments_come_back_as_they_were_even_after_a_restart(tmp_path, annotation, value):
    got = []

    def keep(only: annotation, /, *more: annotation, client=got.append, **named: annotation):
        client((only, more, named))
        if len(got) == 1:
            raise TimeoutError

    tool = buffered("x", idempotent=True, tries=1)(keep)
    with (
        Engine(tmp_path / "l", tools=[tool]) as engine,
        pytest.raises(HithertoError, match="stuck"),
    ):
        engine.run(lambda: tool(value, value, k=value))
    with Engine(tmp_path / "l", tools=[tool]) as engine:
        engine.resolve(1, "retry")
    assert repr(got) == repr([(value, (value,), {"k": value})] * 2)


def test_arguments_are_copied_at_the_call(world, engine):
    with engine.transaction():
        world.stage("a", items := [[1]])
        items[0].append(2)
    assert world.store == {"a": [[1]]}


def cyclic():
    items = []
    items.append(items)
    return items


@pytest.mark.parametrize(
    "value",
    [object(), Decimal(1), {1: 2}, float("inf"), 10**5000, cyclic(), "x" * (17 << 20)],
    ids=lambda value: type(value).__name__,
)
def test_an_argument_that_cannot_be_stored_is_refused_at_the_call(world, engine, value):
    with engine.transaction():
        with pytest.raises(HithertoError, match="the argument `value` of `put`"):
            world.put("a", value)
        world.send("ann")
    assert world.log == [("send", "ann")]


@pytest.mark.slow
def test_types_are_kept_for_type_checkers(tmp_path):
    (tmp_path / "use.py").write_text(
        """
from typing import assert_type
from hitherto import Engine, Queued, irreversible, reads

@reads("a/{name}")
def get(name: str) -> int: return 1
@irreversible("a/{name}")
def send(name: str) -> str: return name
@irreversible("a/{name}")
async def asend(name: str) -> str: return name

async def use(engine: Engine) -> None:
    assert_type(engine.run(lambda: get("a")), int)
    assert_type(send("a"), Queued[str])
    assert_type((await engine.arun(lambda: asend("a"))).result, str)
    get(1)  # type: ignore[arg-type]
    send(nmae="a")  # type: ignore[call-arg]
"""
    )
    command = [sys.executable, "-m", "mypy", "--strict", str(tmp_path / "use.py")]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout


class Patch(pydantic.BaseModel):
    name: str | None = None
    token: uuid.UUID = pydantic.Field(default_factory=uuid.uuid4)
    more: list["Patch"] = []


def test_a_queued_model_remembers_which_fields_were_set(open_engine):
    @buffered("x")
    def update(patch: Patch):
        return patch.model_dump(exclude_unset=True), patch.token

    patch = Patch(more=[Patch(name=None)])
    sent = open_engine([update]).run(lambda: update(patch))
    assert sent.result == ({"more": [{"name": None}]}, patch.token)


def test_what_partial_binds_is_not_stored(tmp_path):
    charge = functools.partial(lambda cents, secret: (cents, secret), secret="hunter2")
    tool = irreversible("card", name="charge")(charge)
    with Engine(tmp_path / "l", tools=[tool]) as engine:
        assert engine.run(lambda: tool(5)).result == (5, "hunter2")
    assert b"hunter2" not in (tmp_path / "l").read_bytes()


def test_a_queued_call_cannot_go_out_as_text(world, engine):
    with pytest.raises(HithertoError, match="no result to put into text"):
        engine.run(lambda: world.send(f"receipt {world.send('ann')}"))
    assert world.log == []
