import collections
import dataclasses
import datetime
import json
from decimal import Decimal
from typing import NotRequired, TypedDict

import pydantic
import pytest

from hitherto.values import data, forms, shapes
from hitherto.values.annotations import shape_of
from hitherto.values.encoding import as_seen, as_value
from hitherto.values.packing import Codec
from hitherto_spec.errors import BadValue


class Approve(pydantic.BaseModel):
    by: str
    note: str = ""


class Reject(pydantic.BaseModel):
    why: str


@dataclasses.dataclass
class Yes:
    by: str


@dataclasses.dataclass
class No:
    by: str


@dataclasses.dataclass(eq=False)
class Node:
    others: set


class Keys(TypedDict):
    a: "int"
    b: "NotRequired[int]"


def stored(value, annotation):
    frozen = data.freeze(value, lambda: annotation)
    return data.thaw(frozen._replace(data=json.loads(json.dumps(frozen.data))), lambda: annotation)


def test_a_union_of_models_comes_back_with_the_fields_that_were_set():
    value = [Reject(why="late"), Approve(by="ann"), Approve(by="bob", note="")]
    again = stored(value, list[Approve | Reject])
    assert again == value
    assert [one.model_fields_set for one in again] == [{"why"}, {"by"}, {"by", "note"}]


def test_an_argument_that_would_come_back_as_another_class_is_refused():
    with pytest.raises(BadValue, match="cannot be stored"):
        stored(No("ann"), Yes | No)


@pytest.mark.parametrize(
    "value",
    [
        bytes(range(256)),
        bytearray(b"\xff"),
        datetime.timedelta.max,
        datetime.timedelta(microseconds=-1),
        collections.deque([(1,), {"set": [1]}], maxlen=2),
        {frozenset({Decimal("1.10")}), (None, b"a"), "a", 0.5},
    ],
    ids=type,
)
def test_a_variable_comes_back_exactly(value):
    again = Codec().unpack(json.loads(json.dumps(Codec().pack(value))))
    assert (again, type(again)) == (value, type(value))
    assert getattr(again, "maxlen", None) == getattr(value, "maxlen", None)
    assert as_seen(again) == as_seen(value)


@pytest.mark.parametrize("value", [bytes(range(256)), datetime.timedelta(-3, 5, 7), {b"\xff", b""}])
def test_an_answer_is_read_as_it_is_written(value):
    annotation = set[bytes] if type(value) is set else type(value)
    assert forms.from_json(shape_of(annotation), as_value(value), "it") == value


def test_equal_sets_are_stored_alike():
    one, other = set(range(0, 17, 8)), set(range(16, -1, -8))
    assert list(one) != list(other)
    assert Codec().pack(one) == Codec().pack(other) == {"set": [0, 8, 16]}


def test_a_guard_tells_apart_what_differs():
    assert as_seen(datetime.timedelta.max) == Decimal("86399999999999.999999")
    pairs = [bytes([a, b]) for a in (0x5C, 0xC3, 0xFF) for b in range(256)]
    assert len(set(map(as_seen, pairs))) == len(pairs)


def test_a_set_that_holds_itself_is_refused():
    node = Node(set())
    node.others.add(node)
    with pytest.raises(BadValue, match="contains itself"):
        as_seen(node)


@pytest.mark.parametrize(
    ("annotation", "form"),
    [
        (set[int], ["any"]),
        (collections.deque[int], ["any"]),
        (collections.Counter[str], ["dict", ["any"]]),
        (collections.abc.Iterable[str], ["list", ["str"]]),
        (dict[int, bytes], ["dict", ["any"]]),
        (Approve, ["record", {"by": ["str"], "note": ["str"]}, ["note"]]),
    ],
)
def test_forms_are_as_stored_questions_have_them(annotation, form):
    assert forms.form_of(shape_of(annotation)) == form


@pytest.mark.parametrize(
    ("annotation", "value", "words"),
    [
        (set[int], {"a"}, r"x\[0\] is 'a', which is not int"),
        (set[int], [1], r"x is \[1\], which is not set\[int\]"),
        (collections.abc.Sequence[str], "ab", "which is not Sequence"),
        (dict[int, str], {"1": "a"}, "has a key that is '1', which is not int"),
        (Keys | None, {"b": 1}, "x lacks the key 'a'"),
        (list[Yes] | None, [Yes(1)], r"x\[0\].by is 1, which is not str"),
    ],
)
def test_a_misfit_is_located(annotation, value, words):
    with pytest.raises(BadValue, match=words):
        shapes.admit(shape_of(annotation), value, "x")


def test_what_any_option_allows_is_admitted():
    assert shapes.admit(shape_of(list[int] | collections.abc.Sequence[str]), ["a"], "x") == ["a"]
    assert shapes.admit(shape_of(Keys), {"a": 1}, "x") == {"a": 1}
