"""Equal values are one scope, and unequal ones are not."""

import dataclasses
import datetime as dt
import enum
import itertools
import random
from decimal import Decimal
from fractions import Fraction

import msgspec
import pydantic
import pytest

from hitherto import Engine, HithertoError
from hitherto.settlement.scopes import segment
from tests.settlement.runtime.test_tools import scopes_of


class Level(enum.IntEnum):
    HIGH = 7


class Index:
    def __index__(self):
        return 7


class Float64(float):
    def __repr__(self):
        return f"np.float64({float(self)})"


@dataclasses.dataclass
class Key:
    id: object
    note: str = dataclasses.field(default="", compare=False)


@dataclasses.dataclass
class Named:
    id: object
    visits: int

    def __repr__(self):
        return f"no. {self.id}"


class Model(pydantic.BaseModel):
    id: object


class Struct(msgspec.Struct):
    id: object


NOON = dt.datetime(2026, 1, 2, 12, tzinfo=dt.UTC)
EAST = NOON.astimezone(dt.timezone(dt.timedelta(hours=13)))
SEVENS = [7, 7.0, Decimal("7.00"), Decimal("0.7e1"), Fraction(7), Level.HIGH, Float64(7), 7 + 0j]
GROUPS = [
    [*SEVENS, "7", Index()],
    [0, -0.0, Decimal("-0e999999999999"), False],
    [1, True, Decimal("1." + "0" * 100_000)],
    [7.5, Decimal("7.50"), Fraction(15, 2), "7.5"],
    [0.1, Decimal(0.1), Decimal("0.10"), Fraction(1, 10)],  # noqa: RUF032
    [1e22, 10**22, Decimal("1e22")],
    [10**22 + 1],
    [Fraction(1, 3)],
    [1 / 3],
    ["7.0"],
    [float("inf"), Decimal("Infinity")],
    [b"a", bytearray(b"a"), memoryview(b"a")],
    [NOON, EAST],
    [NOON.timetz(), NOON.astimezone(dt.timezone(dt.timedelta(hours=2))).timetz()],
    [Key(7), Key(7.0, "other")],
    [Key({"a": 1, "b": {8, 0}}), Key({"b": {0, 8.0}, "a": True})],
    [Named(7, 1), Named(7.0, 2)],
    [Model(id=7), Model(id=Decimal("7.0"))],
    [Struct(7), Struct(7.0)],
]


@pytest.mark.parametrize("spec", ["x/{a}", ("x", "no-{a}"), lambda a: ("x", a)])
def test_each_group_is_one_scope_of_its_own(spec):
    found = [{scopes_of([spec], value) for value in group} for group in GROUPS]
    assert [len(scopes) for scopes in found] == [1] * len(GROUPS)
    assert len(set().union(*found)) == len(GROUPS)


def test_numbers_are_one_segment_exactly_when_they_are_equal():
    rng, numbers = random.Random(0), []
    for _ in range(80):
        near = rng.randrange(-9, 9) * 2.0 ** rng.choice([0, 1, -1, -30, 70, -1070, 1000])
        numbers += [near, Decimal(near), Fraction(near), Fraction(near) + Fraction(1, 10**400)]
    for (one, text), (other, its) in itertools.combinations([(n, segment(n)) for n in numbers], 2):
        assert (text == its) == (Fraction(one) == Fraction(other))


@pytest.mark.parametrize("form", [":03d", ":.2f", ":>5", ":,", "!r", "!s:>3", ":g"])
def test_formats_and_conversions_do_not_tell_equal_numbers_apart(form):
    template = f"{{a{form}}}"
    assert {scopes_of([template], seven) for seven in SEVENS} == {((template.format(a=7),),)}


def test_a_formatted_time_claims_its_own_day_and_that_in_utc():
    assert scopes_of(["{a:%d}"], NOON) == (("02",),)
    assert scopes_of(["{a:%d}"], EAST) == (("03",), ("02",))


@pytest.mark.parametrize("value", [7.0, Decimal("7.00"), Float64(7), True, EAST], ids=repr)
def test_a_function_that_makes_its_own_text_meets_a_template(value):
    (common,) = scopes_of(["x/no-{a}"], value)
    assert common in scopes_of([lambda a: f"x/no-{a}"], value)
    assert common in scopes_of([lambda a: [f"x/no-{key.id}" for key in a]], [Key(value)])


def test_declared_scopes_are_spelt_alike():
    engine = Engine(":memory:", tools=[])
    with engine.transaction(writes=("item", Decimal("7.00"))) as tx:
        assert engine.frontier("item/7") == engine.frontier(("item", 7.0)) == tx.epoch
    with pytest.raises(HithertoError, match="cannot be one segment"):
        engine.transaction(writes=("item", [7]))


@pytest.mark.parametrize(
    "number",
    [Decimal("1e999999999999"), Decimal("1e-999999999999"), 10**5000, Decimal("7" * 100_000)],
    ids=range(4),
)
def test_a_vast_number_is_refused(number):
    with pytest.raises(HithertoError, match="1,200 digits"):
        segment(number)


@pytest.mark.parametrize("spec", ["x/{a}", "x/{a!r}", "x/n{a!s:>9}", lambda a: ("x", a)])
@pytest.mark.parametrize("value", [[7], (7,), {7}, {7: 1}, range(7), iter([7])], ids=type)
def test_a_collection_is_no_segment(spec, value):
    with pytest.raises(HithertoError, match="cannot be one segment"):
        scopes_of([spec], value)


def test_the_hint_is_a_function_that_gives_each_items_scope():
    with pytest.raises(HithertoError) as raised:
        scopes_of(["x/{b}/no-{a.id}"], Key([1, 2]))
    function = eval(raised.value.hint.split("`")[1])
    assert scopes_of([function], Key([1, 2])) == (("x", "b", "no-1"), ("x", "b", "no-2"))
