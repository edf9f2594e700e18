"""All that a run enforces of an annotated value, which is more than `shapes.admit` checks (W23).

A variable's model is made anew from its JSON at each reading, by pydantic's validation, and is
refused unless that gives an equal model. So `model_construct`, a default and an assignment pass
nothing by: where no code of the user's has a say, the model's core schema holds of it. Outside a
model nothing validates, so there a constraint such as `PositiveInt` counts for nothing.
"""

import dataclasses
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from typing import Any, Literal, cast

from hitherto.values import annotations, models, shapes
from hitherto.values.shapes import (
    ANYTHING,
    Constrained,
    Either,
    Instance,
    Items,
    Record,
    Row,
    Scalar,
    Shape,
)
from hitherto_spec import values

DECIMAL = Scalar(Decimal)

_SIGNS = {"gt": ">", "ge": ">=", "lt": "<", "le": "<="}
_ALIASES = frozenset(["validation_alias", "serialization_alias"])
_LENGTHS = {"min_length": ">=", "max_length": "<="}
_SCALARS = {"bool": shapes.BOOL, "int": shapes.INT, "float": shapes.FLOAT, "str": shapes.STR}
_SCALARS |= {"decimal": DECIMAL}


@dataclass(frozen=True)
class Limits:
    """On a number, or on the length of a string or a collection. Some value is within them."""

    bounds: tuple[tuple[str, Fraction], ...]  # each after its sign, such as `<=`
    step: int | None  # it is a multiple of this

    def allow(self, size: Fraction | int) -> bool:
        signs = ((size > end) - (size < end) for _, end in self.bounds)
        kept = (
            values.COMPARISONS[word](sign, 0)
            for (word, _), sign in zip(self.bounds, signs, strict=True)
        )
        return all(kept) and (self.step is None or size % self.step == 0)

    def least(self) -> Fraction | None:
        """A size that they allow, near to 0. None if there is none."""
        ends, step = [end for _, end in self.bounds], self.step or 1
        near = [
            Fraction((end // step + n) * step) for end in [Fraction(), *ends] for n in (0, 1, -1)
        ]
        near += [(one + other) / 2 for one in ends for other in ends]
        return next(filter(self.allow, near), None)

    def __call__(self, value: Any) -> str | None:
        size = Fraction(values.exact(value)) if isinstance(value, values.Number) else len(value)
        return None if self.allow(size) else "it is out of bounds"


def enforced(shape: Shape) -> Shape:
    """`shape`, with each Decimal a scalar, and with what its models' validation ensures."""
    match shape:
        case Instance(cls) if cls is Decimal:
            return DECIMAL
        case Record(cls) if models.is_model(cls):
            top = cast(Any, cls).__pydantic_core_schema__
            if models.has_own(cls, "model_validate_json"):
                return shape
            known = _Schemas(top).read(top, (), shape)
            return known if isinstance(known, Record) else shape
    return _with_parts(shape, enforced)


def limits_of(option: Shape) -> tuple[Shape, Limits | None]:
    """It without its own limits, and those."""
    if isinstance(option, Constrained) and isinstance(option.complaint, Limits):
        return option.inner, option.complaint
    return option, None


def unlimited(shape: Shape) -> Shape:
    return (
        unlimited(shape.inner) if isinstance(shape, Constrained) else _with_parts(shape, unlimited)
    )


def _with_parts(shape: Shape, change: Any) -> Shape:
    match shape:
        case Record(_, fields):
            return dataclasses.replace(shape, fields=tuple((k, change(f)) for k, f in fields))
        case Items(_, item):
            return dataclasses.replace(shape, item=change(item))
        case Row(items):
            return Row(tuple(map(change, items)))
        case Either(options):
            return shapes.either(map(change, options))
    return shape


class _Schemas:
    """Reads a core schema. What it does not know, such as a validator, may give anything."""

    def __init__(self, top: dict[str, Any]) -> None:
        self._named = {one["ref"]: one for one in top.get("definitions", ())}

    def read(self, schema: Any, around: tuple[str, ...], checked: Shape = ANYTHING) -> Shape:
        """`checked` is what `admit` has ensured of the value already."""
        match kind := schema["type"]:
            case "definitions" | "default" if "on_error" not in schema:
                return self.read(schema["schema"], around, checked)
            case "definition-ref" if (ref := schema["schema_ref"]) not in around:
                return self.read(self._named[ref], (*around, ref), checked)
            case "nullable":
                return shapes.either([self.read(schema["schema"], around, checked), shapes.NONE])
            case "union" | "tagged-union":
                choices = schema["choices"]
                choices = choices.values() if kind == "tagged-union" else choices
                inner = (one[0] if isinstance(one, tuple) else one for one in choices)
                return shapes.either(self.read(one, around, checked) for one in inner)
            case "none":
                return shapes.NONE
            case "literal" | "enum" if checked == ANYTHING:
                given = schema.get("cls") or Literal[tuple(schema["expected"])]
                members = annotations.shape_of(given)
                if all(map(_is_a_word_or_a_count, shapes.options(members))):
                    return members
            case "list":
                item = self.read(schema.get("items_schema", {"type": "any"}), around)
                return _limited(Items(list, item), schema)
            case "dict" if schema.get("keys_schema", {}).get("type") == "str":
                item = self.read(schema.get("values_schema", {"type": "any"}), around)
                return _limited(Items(dict, item), schema)
            case "model":
                return self._model(schema, around, checked)
            case _ if kind in _SCALARS:
                return _limited(_SCALARS[kind], schema)
        return checked

    def _model(self, schema: Any, around: tuple[str, ...], checked: Shape) -> Shape:
        cls, inner = schema["cls"], schema["schema"]
        if schema.get("custom_init") or schema.get("post_init") or inner["type"] != "model-fields":
            return checked
        admitted = [one for one in shapes.options(checked) if getattr(one, "cls", None) is cls]
        record = admitted[0] if admitted else annotations.shape_of(cls)
        if not isinstance(record, Record) or models.is_irregular(cls):
            return checked
        if not admitted and any(setting.startswith("ser_json") for setting in cls.model_config):
            return checked
        fields = []
        for name, field in record.fields:
            field, own = field if admitted else ANYTHING, inner["fields"][name]
            # Under another name, a copy may miss its key, and take the default unchecked.
            if name not in record.restyled | record.rewritten and _ALIASES.isdisjoint(own):
                field = self.read(own["schema"], around, field)
            fields.append((name, field))
        if admitted:
            return dataclasses.replace(record, fields=tuple(fields))
        unknown = frozenset(name for name, field in fields if field == ANYTHING)
        return dataclasses.replace(
            record, fields=tuple(fields), rewritten=record.rewritten | unknown
        )


def _is_a_word_or_a_count(option: Shape) -> bool:
    value = option.value if isinstance(option, shapes.Only) else option
    return type(getattr(value, "value", value)) in (str, int)


def _limited(shape: Scalar | Items, schema: dict[str, Any]) -> Shape:
    if shape.cls in (int, float, Decimal):
        given = [(sign, schema[word]) for word, sign in _SIGNS.items() if word in schema]
        ends = [(sign, _bound(shape.cls, sign, end)) for sign, end in given]
        step = schema.get("multiple_of", 1) if shape.cls is int else None
    else:
        ends = [(sign, schema[word]) for word, sign in _LENGTHS.items() if word in schema]
        ends, step = [*ends, *[(">=", Fraction())] * bool(ends)], 1
    if step is not None and (type(step) is not int or step < 1):
        step = 1
    limits = Limits(tuple((sign, Fraction(end)) for sign, end in ends if end is not None), step)
    # To assume what nothing satisfies would leave no run at all, even where the value is not made.
    if (not limits.bounds and step in (None, 1)) or limits.least() is None:
        return shape
    return Constrained(shape, limits, "")


def _bound(cls: type, sign: str, end: Any) -> Fraction | None:
    """As guards see it. Pydantic first makes it a number of the field's class."""
    if type(end) not in (int, float, Decimal) or not values.exact(end).is_finite():
        return None
    if cls is Decimal:  # a float may count as its spelling or as its binary value: take the looser
        return (min if ">" in sign else max)(Fraction(end), Fraction(values.exact(end)))
    if abs(end) >= values.FLOAT_BOUND or cls(end) != end:
        return None
    return Fraction(values.exact(cls(end)))
