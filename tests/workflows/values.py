"""Random annotations, each with a way to make values of it, and the attributes that it has."""

import collections.abc
import dataclasses
import datetime
import enum
import itertools
import operator
import pathlib
import typing
import uuid
import zoneinfo
from collections.abc import Callable
from decimal import Decimal
from typing import Annotated, Any, Literal, NamedTuple

import pydantic
import typing_extensions
from pydantic import AfterValidator, Field, PlainSerializer, RootModel

UTC, PARIS = datetime.UTC, zoneinfo.ZoneInfo("Europe/Paris")
_ticks = itertools.count()


class Kind(NamedTuple):
    annotation: Any
    make: Callable[[], Any]
    fields: typing.Mapping[str, "Kind"] = {}
    wider: Any = None  # an annotation that admits its values, and converts them


class Colour(enum.StrEnum):
    RED = "red"
    BLUE = "blue"


class Level(enum.IntEnum):
    LOW = 0
    HUGE = 2**53 + 1


class Hollow(enum.Enum):
    NOTHING = None
    ONE = 1


class Rate(enum.Enum):
    HALF = Decimal("0.5")
    WHOLE = Decimal(1)


class Coded(str, enum.Enum):  # noqa: UP042
    """As a string it is not its value."""

    def __new__(cls, code):
        member = str.__new__(cls, code.upper())
        member._value_ = code
        return member

    A = "a"
    B = "b"


class Lenient(enum.Enum):
    A = "a"
    B = "b"

    def __eq__(self, other):
        return True

    def __hash__(self):
        return 0


class Rights(enum.Flag):
    READ = 1
    WRITE = 2


INTS = [0, 1, -3, 2**53, 2**53 + 1, -(2**53) - 1, 10**23]
MOMENTS = [datetime.datetime(2027, 1, 1, tzinfo=zone) for zone in (UTC, UTC, PARIS, None)]
OBJECTS = [{"a": 1, "b": 2}, {"b": 2, "a": 1}, {"a": 2}, {}]
AMOUNTS = [Decimal("5000.00"), Decimal("0.10"), Decimal(1), Decimal("0.12345678901234567890123")]
LEAVES = [
    (int, INTS, float),
    (int, INTS, float | None),
    (float, [0.5, 1.0, 1e23, -0.0, 3, 2**53 + 1], None),
    (bool, [True, False], None),
    (str, ["", "a", "1", "2027-01-01T00:00:00Z"], None),
    (Literal["a", 1, True, None], ["a", 1, True, None], None),
    (Decimal, AMOUNTS, None),
    (datetime.datetime, MOMENTS, None),
    (datetime.date, [datetime.date(2027, 1, 1)], None),
    (datetime.time, [datetime.time(1, 2, tzinfo=UTC), datetime.time(1, 2, 3, 4000)], None),
    (uuid.UUID, [uuid.UUID(int=5)], None),
    (pathlib.Path, [pathlib.Path("a/b")], None),
    (dict[str, int], OBJECTS, dict[str, float]),
    (Any, [None, 1, 2**53 + 1, "a", [1], {"a": None}], None),
    (datetime.timedelta, [datetime.timedelta(seconds=n) for n in (0, 1, 0.5, -90)], None),
    (bytes, [b"", b"a", b"1", b"\xff"], None),
    (set[int], [set(), {8, 0, 16}, {2**53, 2**53 + 1}], set[float]),
    (frozenset[Coded], [frozenset(Coded), frozenset([Coded.A])], frozenset[str]),
    (Literal["a", b"a"], ["a", b"a"], None),
    (Colour, list(Colour), str),
    (Level, list(Level), float),
    (Coded, list(Coded), str),
    *((cls, list(cls), None) for cls in (Hollow, Rate, Lenient, Rights)),
]
# Pydantic gives these a meaning, or a JSON form, of its own.
IN_MODELS = [
    *[(datetime.datetime, MOMENTS)] * 6,
    (Annotated[int, Field(ge=0, lt=5)], [0, 4]),
    (Annotated[int | None, Field(le=3)], [None, 3]),
    (Level | Annotated[int, PlainSerializer(str)], list(Level)),
    (Annotated[float, Field(gt=0, le=0.1)], [0.1, 1e-9]),
    (Annotated[int, Field(ge=0), AfterValidator(abs)], [0, 3]),
    (Annotated[int, pydantic.WrapValidator(lambda v, _: v), Field(ge=0)], [0, 3]),
    (Annotated[int, Field(ge=0), pydantic.SkipValidation], [-1, 3]),
    (Annotated[str, AfterValidator(str.strip), Field(max_length=3)], [" a", "b"]),
    (Annotated[Any, AfterValidator(Decimal)], ["1.50"]),
    (Annotated[int, PlainSerializer(str)], [1, 2]),
    (Annotated[Decimal, PlainSerializer(lambda d: f"{d:f}", when_used="json")], AMOUNTS),
    (Annotated[Decimal, PlainSerializer(float)], AMOUNTS[:3]),
    (pydantic.Base64Str, ["YQ=="]),
    (pydantic.SecretStr, ["**********", ""]),
    (pydantic.AnyUrl, ["https://example.com"]),
    (datetime.timedelta, [datetime.timedelta(seconds=90)]),
    (set[int], [{8, 0, 16}, {16, 8, 0, 24, 32}]),
    (bytes, [b"a"]),
]


def kind(rng, depth=2, in_model=False):
    if depth == 0 or rng.random() < 0.25:
        if in_model and rng.random() < 0.35:
            annotation, choices = rng.choice(IN_MODELS)
            return Kind(annotation, lambda: rng.choice(choices))
        annotation, choices, wider = rng.choice(LEAVES)
        return Kind(annotation, lambda: rng.choice(choices), {}, wider)
    build = rng.choice([_model, _model, _model, _root, _dataclass, _union, _container])
    return build(rng, depth - 1, in_model)


def _union(rng, depth, in_model):
    one = kind(rng, depth, in_model)
    other = rng.choice([Kind(None, lambda: None), kind(rng, 0, in_model)])
    annotation = typing.Union[one.annotation, other.annotation]  # noqa: UP007
    return Kind(annotation, lambda: rng.choice([one, one, other]).make(), one.fields)


def _container(rng, depth, in_model):
    item = kind(rng, depth, in_model)
    annotate, make = rng.choice(
        [
            (lambda t: list[t], lambda: [item.make() for _ in range(rng.randint(0, 2))]),
            (lambda t: collections.abc.Sequence[t], lambda: [item.make()]),
            (lambda t: collections.deque[t], lambda: collections.deque([item.make()])),
            (lambda t: tuple[t, int], lambda: (item.make(), 1)),
            (lambda t: dict[str, t], lambda: {"a": item.make()}),
            (lambda t: typing_extensions.TypedDict("Keys", {"a": t}), lambda: {"a": item.make()}),
        ]
    )
    return Kind(annotate(item.annotation), make, {}, item.wider and annotate(item.wider))


def _dataclass(rng, depth, in_model):
    fields = {name: kind(rng, depth, in_model) for name in "ab"[: rng.randint(1, 2)]}
    cls = dataclasses.make_dataclass("Data", [(n, one.annotation) for n, one in fields.items()])
    cls = pydantic.dataclasses.dataclass(cls) if rng.random() < 0.25 else cls
    return Kind(cls, lambda: cls(**{name: one.make() for name, one in fields.items()}), fields)


def _root(rng, depth, _):
    root = kind(rng, depth, True)
    cls = RootModel[typing.Optional[root.annotation]]  # noqa: UP045
    return Kind(cls, lambda: cls(rng.choice([root.make(), None])), {"root": root})


def _model(rng, depth, _):
    fields = {name: kind(rng, depth, True) for name in "ab"[: rng.randint(1, 2)]}
    body = {"__annotations__": {name: one.annotation for name, one in fields.items()}}
    body |= rng.choice(_quirks()) if rng.random() < 0.5 else {}
    cls = type("Model", (pydantic.BaseModel,), body | {"__module__": __name__})
    annotation = cls
    if rng.random() < 0.1:
        cls = pydantic.create_model("Child", __base__=cls, c=(int, 7))
        annotation = annotation | cls
    return Kind(annotation, lambda: cls(**{n: one.make() for n, one in fields.items()}), fields)


def _quirks():
    def computed(function):
        return {"c": pydantic.computed_field(property(function), return_type=Any)}

    def whole(function):
        return {"write": pydantic.model_serializer(mode="wrap")(function)}

    def terse(self, **options):
        return pydantic.BaseModel.model_dump(self, **options, exclude_none=True)

    by_name = {"validate_by_name": True}
    return [
        {"a": Field(alias="z"), "model_config": by_name},
        {"a": Field(alias="z"), "model_config": by_name | {"serialize_by_alias": True}},
        {"a": Field(None, exclude=True)},
        {"a": Field(None, exclude_if=operator.not_)},
        {"model_config": {"extra": "allow"}},
        {"model_config": {"use_enum_values": True}},
        {"model_config": {"ser_json_temporal": "seconds"}},
        {"model_config": {"frozen": True}},
        computed(lambda self: self.a),
        computed(lambda _: next(_ticks)),
        whole(lambda self, write: write(self) | {"at": next(_ticks)}),
        {"write": pydantic.field_serializer("a", mode="wrap")(lambda _, a, write: write(a))},
        {"check": pydantic.model_validator(mode="after")(lambda self: self)},
        {"model_dump": terse},
        {"__eq__": lambda *_: True},
    ]
