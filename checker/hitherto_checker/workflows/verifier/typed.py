"""Any value of a Python type, as the JSON that guards see of it.

A record's fields are made with it. What a collection holds is said of each item as it comes to be
read: a predicate on identities stands for the collection's type. So no size is ruled out.

What is required here is not guarded by the path that leads to it. Each requirement is therefore
one that some value meets, since otherwise every run would be ruled out.
"""

import dataclasses
from collections.abc import Iterator, Mapping
from decimal import Decimal
from itertools import islice

from hitherto.values import models, shapes
from hitherto.values.encoding import as_seen
from hitherto.values.shapes import ANYTHING, Constrained, Items, Only, Record, Row, Scalar, Shape
from hitherto_checker.smt.policies.structures import KIND, UNDEFINED
from hitherto_checker.smt.smtlib import FALSE, TRUE, both, either, every, implies, negate, some
from hitherto_checker.smt.symbolic import Symbol
from hitherto_checker.workflows.verifier.enforced import DECIMAL, Limits, limits_of
from hitherto_checker.workflows.verifier.symbols import Symbols
from hitherto_spec import values
from hitherto_spec.guards.syntax import Type
from hitherto_spec.values import Value

_KINDS = {bool: "boolean", int: "number", float: "number", Decimal: "number", str: "string"}
_DECLARED = {"bool": shapes.BOOL, "int": shapes.INT, "number": shapes.FLOAT, "str": shapes.STR}
_Collection = Items | Row | Record


def json_options(shape: Shape) -> list[Shape]:
    """Its options, with each model as it is written."""
    return list(map(_as_written, shapes.options(shape))) or [ANYTHING]


def _as_written(option: Shape) -> Shape:
    if not isinstance(option, Record) or not models.is_model(option.cls):
        return option
    if models.is_irregular(option.cls):
        return Items(dict, ANYTHING)
    fields = dict(option.fields) | dict.fromkeys(option.rewritten, ANYTHING)
    return dataclasses.replace(option, fields=tuple(fields.items()))


def kind_of(option: Shape) -> str | None:
    """That of its JSON, if it has only one."""
    match option:
        case Constrained(inner):
            return kind_of(inner)
        case Only(_, value):
            return values.kind(as_seen(value))
        case Scalar(cls):
            return _KINDS[cls]
        case Items() | Row():
            return "object" if getattr(option, "cls", None) is dict else "list"
    return "object" if isinstance(option, Record) else None


def literals_in(shape: Shape) -> Iterator[Value]:
    for part in shapes.within(shape):
        if isinstance(part, Only):
            yield as_seen(part.value)
        elif isinstance(part, Record):
            yield [name for name, _ in part.fields]


class Typed:
    def __init__(self, symbols: Symbols, declared: Mapping[str, Type]) -> None:
        self._symbols, self._values, self._declared = symbols, symbols.values, declared
        self._require, self._fresh = symbols.circuit.require, symbols.circuit.fresh
        self._collections: dict[_Collection, str] = {}  # each with the name of its predicate
        self._told: dict[_Collection, int] = {}  # of how many items or fields
        self._closed = 0  # how many records are known to have no other keys

    def any(self, shape: Shape, path: str | None = None) -> Symbol:
        """Any value of this shape that the variable or field at `path` can be set to."""
        options = json_options(shape)
        if path in self._declared:
            narrower = (_narrowed(option, self._declared[path or ""]) for option in options)
            options = [one for group in narrower for one in group] or options
        symbol, *others = (self._one(option, path) for option in options)
        for other in others:
            symbol = self._symbols.choose(self._fresh(), other, symbol)
        return symbol

    def _one(self, option: Shape, path: str | None) -> Symbol:
        symbols, (inner, limits) = self._symbols, limits_of(option)
        if isinstance(option, Only):
            return symbols.literal(as_seen(option.value))
        if option == shapes.BOOL:
            return symbols.boolean(self._fresh())
        if inner == shapes.INT:
            whole, step = self._fresh("Int"), limits.step if limits else 1
            whole = whole if step == 1 else symbols.name(f"(* {step} {whole})", "Int")
            symbol = self._values.number(symbols.real(whole))
            self._require(self._is_within(symbol.number, limits))
            return symbol
        fields = {
            key: self.any(field, path and f"{path}.{key}")
            for key, field in (option.fields if isinstance(option, Record) else ())
        }
        if isinstance(option, Record) and option.cls is not dict:
            return symbols.record(fields)
        kind = kind_of(option)
        symbol = (
            self._values.unknown() if kind is None else Symbol(KIND[kind], self._fresh("Real"), ())
        )
        self._require(self._fits_option(symbol, option))
        for key, field in fields.items():
            assert isinstance(option, Record)
            is_there = self._fresh() if key in option.optional else TRUE
            symbols.put(symbol, key, symbols.choose(is_there, field, UNDEFINED))
        for other, type_ in self._declared.items() if path else ():
            keys = other.removeprefix(f"{path}.").split(".")
            if other.startswith(f"{path}.") and keys[0] not in fields:  # so it may be left out
                part = symbols.at(symbol, keys)
                self._require(implies(part.defined, self._values.fits(part, type_)))
        return symbol

    def _fits(self, symbol: Symbol, shape: Shape) -> str:
        return some(self._fits_option(symbol, option) for option in json_options(shape))

    def _fits_option(self, symbol: Symbol, option: Shape) -> str:
        values, (inner, limits) = self._values, limits_of(option)
        if isinstance(inner, Only) and kind_of(inner) not in ("list", "object"):
            return values.equal(symbol, values.literal(as_seen(inner.value)))
        if (kind := kind_of(inner)) is None:
            return symbol.defined
        if (is_it := symbol.is_a(kind)) == FALSE:
            return FALSE
        facts = [is_it, f"(>= {symbol.number} 0.0)" if kind == "string" else TRUE]
        if inner == shapes.INT:
            step = values.constant(1 if limits is None else limits.step or 1)
            facts.append(values.is_whole(values.number(f"(/ {symbol.number} {step})")))
        if limits is not None:
            size = symbol.number if kind == "number" else values.size(kind, symbol.number)
            facts.append(self._is_within(size, limits))
        if isinstance(inner, Row) or (isinstance(inner, Record) and inner.cls is not dict):
            count = values.constant(len(shapes.parts(inner)))
            facts.append(values.same(values.size(kind, symbol.number), count))
        if isinstance(inner, _Collection) and set(shapes.parts(inner)) - {ANYTHING}:
            facts.append(self._is_a(inner, symbol.number))
        return every(facts)

    def _is_within(self, size: str, limits: Limits | None) -> str:
        bounds = limits.bounds if limits else ()
        return every(f"({sign} {size} {self._values.constant(end)})" for sign, end in bounds)

    def _is_a(self, collection: _Collection, identity: str) -> str:
        predicate = self._collections.setdefault(collection, f"type{len(self._collections)}")
        return self._values.functions.apply(predicate, (identity,), ["Bool"])[0][0]

    def settle(self) -> None:
        """Give its type to each part that has been read since the last call."""
        values, records = self._values, self._symbols.records
        made = {
            (record.number, values.literal(key).number)
            for record, keys in records.items()
            for key in keys
        }
        uses = values.functions.applications.get("field", {})
        if len(uses) > len(made & uses.keys()):  # some other field may be one of theirs
            for record, keys in islice(records.items(), self._closed, None):
                closed = Record(object, tuple((key, ANYTHING) for key in keys))
                self._require(implies(record.is_a("object"), self._is_a(closed, record.number)))
            self._closed = len(records)
        known = -1
        while known < (known := len(self._collections)):
            for collection in list(self._collections):
                self._tell(collection, made)

    def _tell(self, collection: _Collection, made: set[tuple[str, str]]) -> None:
        """The fields that were `made` have their types already."""
        is_list = kind_of(collection) == "list"
        uses = self._values.functions.applications.get("item" if is_list else "field", {})
        done, self._told[collection] = self._told.get(collection, 0), len(uses)
        for (identity, key), (kind, number) in list(islice(uses.items(), done, None)):
            self._values.poll()
            if is_list or (identity, key) not in made:
                fact = self._holds(collection, identity, key, Symbol(kind, number, ()))
                if fact != TRUE:
                    self._require(implies(self._is_a(collection, identity), fact))

    def _holds(self, collection: _Collection, identity: str, key: str, part: Symbol) -> str:
        """What is so of a collection's part."""
        values = self._values
        if isinstance(collection, Items):
            fits = both(
                self._fits(part, collection.item), self._is_sorted(collection, identity, key)
            )
            return implies(part.defined, fits)
        facts, known = [], []
        places = enumerate(collection.items) if isinstance(collection, Row) else collection.fields
        is_open = getattr(collection, "cls", None) is dict
        for place, shape in places:
            known.append(is_it := values.same(key, values.literal(place).number))
            may_lack = is_open and place in getattr(collection, "optional", ())
            if is_it != FALSE:
                is_absent = negate(part.defined) if may_lack else FALSE
                facts.append(implies(is_it, either(is_absent, self._fits(part, shape))))
        return both(*facts, TRUE if is_open else implies(part.defined, some(known)))

    def _is_sorted(self, collection: Items, identity: str, key: str) -> str:
        """Without this, a witness's set might have an item twice."""
        values, place = self._values, self._symbols.constant(key)
        is_set = collection.cls in (set, frozenset) and collection.item in (shapes.INT, shapes.STR)
        if not is_set or values.width is None or place is None or place < 1:
            return TRUE
        items = values.functions.applications["item"]
        pair = [items.get((identity, values.constant(n))) for n in (place - 1, place)]
        found = [Symbol(one[0], one[1], ()) for one in pair if one is not None]
        return values.compare("<", found[0], found[1]) if len(found) == 2 else TRUE


def _narrowed(option: Shape, declared: Type) -> list[Shape]:
    """The values of `option` that `declared` admits, and maybe more of those that it admits."""
    kind, (inner, _) = kind_of(option), limits_of(option)
    if declared.name == "any":
        return [option]
    if isinstance(option, Only):
        return [option] * declared.admits(as_seen(option.value))
    if declared.name == "choice":
        choices = [one.value for one in declared.choices if kind in (None, values.kind(one.value))]
        return [shapes.only(one) for one in choices if inner != shapes.INT or type(one) is int]
    if kind is None or (declared.name == "int" and inner in (shapes.FLOAT, DECIMAL)):
        return [_DECLARED[declared.name]]
    return [option] * declared.admits_kind(kind)
