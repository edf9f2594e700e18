"""What a JSON Schema demands of a tool's arguments, as far as the solver follows it (Q19).

A `Shape` admits every value that its schema does, in any draft. A keyword that is not understood
is left out, which only admits more.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import ROUND_CEILING, ROUND_FLOOR
from itertools import chain
from typing import Any
from urllib.parse import unquote

from hitherto_spec import values
from hitherto_spec.errors import BadValue
from hitherto_spec.values import UNDEFINED, MaybeValue, Number, Value

_KINDS = {
    "string": "string",
    "integer": "number",
    "number": "number",
    "boolean": "boolean",
    "array": "list",
    "object": "object",
    "null": "null",
}
_BOUNDS = {"minimum": ">=", "exclusiveMinimum": ">", "maximum": "<=", "exclusiveMaximum": "<"}
_LENGTHS = {
    "minLength": ("string", ">="),
    "maxLength": ("string", "<="),
    "minItems": ("list", ">="),
    "maxItems": ("list", "<="),
}
_MOST_PARTS = 2000  # of one schema with its references written out; the rest is free
_DEEPEST = 30
_LONGEST_SAMPLE = 1000


@dataclass(frozen=True, eq=False)
class Shape:
    """Each demand binds only values of the kind that it is about, as in JSON Schema."""

    kinds: tuple[str, ...] = tuple(dict.fromkeys(_KINDS.values()))
    whole: bool = False
    choices: tuple[Value, ...] | None = None
    bounds: tuple[tuple[str, Number], ...] = ()  # each a comparison, and its right side
    lengths: tuple[tuple[str, str, int], ...] = ()  # the same, after a kind
    items: "Shape | None" = None
    properties: Mapping[str, "Shape"] = field(default_factory=dict)
    required: tuple[str, ...] = ()
    others: "Shape | None" = None  # of the keys that `properties` lacks
    unions: tuple[tuple["Shape", ...], ...] = ()  # a value also fits one member of each

    def of_key(self, key: str) -> "Shape":
        return self.properties.get(key) or self.others or ANY

    def admits(self, value: Value) -> bool:
        if self is ANY:
            return True
        kind = values.kind(value)
        sizes = ((way, size) for about, way, size in self.lengths if about == kind)
        return (
            kind in self.kinds
            and (self.choices is None or any(values.equal(value, one) for one in self.choices))
            and (kind != "number" or self._admits_number(value))
            and all(values.COMPARISONS[way](values.length(value), size) for way, size in sizes)
            and (not isinstance(value, list) or all(map((self.items or ANY).admits, value)))
            and (not isinstance(value, dict) or self._admits_object(value))
            and all(any(one.admits(value) for one in union) for union in self.unions)
        )

    def _admits_number(self, number: Any) -> bool:
        is_whole = type(values.canonical_number(number)) is int
        in_bounds = all(values.COMPARISONS[way](number, bound) for way, bound in self.bounds)
        return in_bounds and (is_whole or not self.whole)

    def _admits_object(self, members: Mapping[str, Value]) -> bool:
        fit = all(self.of_key(key).admits(item) for key, item in members.items())
        return fit and all(key in members for key in self.required)

    def parts(self) -> Iterator["Shape"]:
        """Itself, and the members of its unions at any depth."""
        yield self
        for member in chain.from_iterable(self.unions):
            yield from member.parts()

    def completed(self, value: MaybeValue) -> MaybeValue:
        """`value` if it fits. Otherwise one that does and keeps what it can, or UNDEFINED."""
        if value is not UNDEFINED and self.admits(value):
            return value
        starts = chain([value] * isinstance(value, dict | list), self._samples(value))
        for start in starts:
            made = self._filled(start)
            for union in self.unions:
                options = (one.completed(made) for one in union)
                fitting = [one for one in options if one is not UNDEFINED]
                made = next((one for one in fitting if self.admits(one)), (*fitting, made)[0])
            if made is not UNDEFINED and self.admits(made):
                return made
        return UNDEFINED

    def _filled(self, value: MaybeValue) -> MaybeValue:
        if isinstance(value, dict):
            keys = dict.fromkeys([*value, *self.required])
            made = {key: self.of_key(key).completed(value.get(key, UNDEFINED)) for key in keys}
            return {key: item for key, item in made.items() if item is not UNDEFINED}
        if isinstance(value, list):
            padded: list[MaybeValue] = [*value, *[UNDEFINED] * (self._least("list") - len(value))]
            return values.list_of([(self.items or ANY).completed(item) for item in padded])
        return value

    def _least(self, kind: str) -> int:
        sizes = (size for about, way, size in self.lengths if (about, way) == (kind, ">="))
        return min(max(sizes, default=0), _LONGEST_SAMPLE)

    def _samples(self, near: MaybeValue) -> Iterator[Value]:
        yield from self.choices or ()
        edges = [values.exact(bound) for _, bound in self.bounds]
        if values.kind(near) == "number":
            edges.insert(0, values.exact(near))  # type: ignore[arg-type]
        wholes = [
            int(e.to_integral_value(way)) for e in edges for way in (ROUND_CEILING, ROUND_FLOOR)
        ]
        middles = [(one + other) / 2 for one in edges for other in edges]
        numbers: list[Number] = [
            *wholes,
            1,
            *(whole + step for whole in wholes for step in (1, -1)),
            *middles,
        ]
        plain: dict[str, list[Value]] = {
            "string": ["a" * max(1, self._least("string")), ""],
            "number": list(map(values.canonical_number, numbers)),
            "boolean": [False],
            "list": [[]],
            "object": [{}],
            "null": [None],
        }
        for kind in self.kinds:
            yield from plain[kind]


ANY = Shape()


def shape_of(schema: object) -> Shape:
    return _Reader(schema).shape(schema, ())


class _Reader:
    def __init__(self, root: object) -> None:
        self._root, self._room = root, _MOST_PARTS

    def shape(self, schema: object, within: tuple[int, ...]) -> Shape:
        """`within` has the schemas round this one, since a reference may lead back to one."""
        self._room -= 1
        if schema is False:
            return Shape(kinds=())
        is_far = self._room < 0 or len(within) > _DEEPEST or id(schema) in within
        if not isinstance(schema, dict) or is_far or (within and _is_rebased(schema)):
            return ANY
        within = (*within, id(schema))
        # Older drafts ignore all that stands beside a reference.
        shape = (
            self.shape(self._referred(schema["$ref"]), within)
            if "$ref" in schema
            else self._own(schema, within)
        )
        # A live call is judged with its defaults, which need not fit. `nullable` is OpenAPI's.
        extras = [schema["default"]] if "default" in schema else []
        extras += [None] * (schema.get("nullable") is True)
        if (listed := _values(extras)) is None:
            return ANY
        if all(map(shape.admits, listed)):
            return shape
        return Shape(unions=((shape, Shape(choices=listed)),))

    def _own(self, schema: dict[str, Any], within: tuple[int, ...]) -> Shape:
        def inner(part: object) -> Shape:
            return self.shape(part, within)

        given = schema.get("type")
        types: list[Any] = given if isinstance(given, list) else [given]
        if not types or not all(isinstance(name, str) and name in _KINDS for name in types):
            types = list(_KINDS)
        properties = schema.get("properties")
        unions = [[one] for one in _listed(schema, "allOf")]
        unions += filter(None, (_listed(schema, key) for key in ("anyOf", "oneOf")))
        return Shape(
            kinds=tuple(dict.fromkeys(_KINDS[name] for name in types)),
            whole="integer" in types and "number" not in types,
            choices=_values(schema.get("enum", [schema["const"]] if "const" in schema else None)),
            bounds=tuple(
                (way, number)
                for key, way in _BOUNDS.items()
                if (number := _number(schema.get(key))) is not None
            ),
            lengths=tuple(
                (*about, size)
                for key, about in _LENGTHS.items()
                if isinstance(size := _number(schema.get(key)), int)
            ),
            items=None if "prefixItems" in schema else inner(schema.get("items")),
            properties={
                key: inner(part)
                for key, part in (properties.items() if isinstance(properties, dict) else ())
            },
            required=tuple(key for key in _listed(schema, "required") if isinstance(key, str)),
            others=None
            if "patternProperties" in schema
            else inner(schema.get("additionalProperties")),
            unions=tuple(tuple(map(inner, union)) for union in unions),
        )

    def _referred(self, reference: object) -> object:
        start, *steps = str(reference).split("/")
        found = self._root if start == "#" else None
        for step in steps:
            name = unquote(step).replace("~1", "/").replace("~0", "~")
            found = found.get(name) if isinstance(found, dict) else None
            if isinstance(found, dict) and _is_rebased(found):
                return None
        return found


def _is_rebased(schema: dict[str, Any]) -> bool:
    """Whether the references in it start from it, and not from the root."""
    return any(isinstance(schema.get(key), str) for key in ("$id", "id"))


def _listed(schema: dict[str, Any], key: str) -> list[Any]:
    return given if isinstance(given := schema.get(key), list) else []


def _values(given: object) -> tuple[Value, ...] | None:
    with suppress(BadValue):
        if isinstance(given, list):
            return tuple(map(values.copy_value, given))
    return None


def _number(given: object) -> Any:
    (value,) = _values([given]) or (None,)
    return value if values.kind(value) == "number" else None
