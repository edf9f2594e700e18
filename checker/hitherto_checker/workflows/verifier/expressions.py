"""The Python that is followed (W23), as terms over the JSON that guards see.

An operation is translated only where the operands' types make Python and the guards agree. Of
anything else only the shape is known. Where Python would raise, a term may have any value: the
run stops there, so what the model goes on to do only adds runs.
"""

import ast
import enum
import functools
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Literal, TypeAlias

from hitherto.values import models, shapes
from hitherto.values.encoding import as_seen
from hitherto.values.shapes import ANYTHING, Items, Only, Record, Row, Scalar, Shape
from hitherto.workflows.language.inference import fields_named, is_all, present
from hitherto_checker.workflows.verifier.copies import COMPARING, PythonClasses
from hitherto_checker.workflows.verifier.inference import VARIES, Types, items_of
from hitherto_spec.errors import BadValue
from hitherto_spec.values import FLOAT_BOUND, Value, exact
from hitherto_spec.workflows.tree import Expression

Operator: TypeAlias = (
    Literal["not", "and", "or", "ite", "=", "<", "<=", ">", ">=", "+", "-", "*", "div", "mod"]
    # The rest are not SMT-LIB's.
    | Literal["literal", "any", "variable", "field", "null", "min", "max", "rounded", "copy"]
    | Literal["negative", "len", "in", "index", "list", "every", "some", "sum", "bound"]
)

_NONE = type(None)
_NUMBERS = (int, float, Decimal)
_ARITHMETIC: dict[type, Operator] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.FloorDiv: "div",
    ast.Mod: "mod",
}
_ORDERINGS: dict[type, Operator] = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="}
_LOOPS: dict[str, Operator] = {"all": "every", "any": "some", "sum": "sum"}
_OPPOSITES: dict[type, type] = {ast.NotEq: ast.Eq, ast.IsNot: ast.Is, ast.NotIn: ast.In}


@dataclass(frozen=True, eq=False)
class Term:
    """A loop's operands are its collection, its condition and its body."""

    operator: Operator
    operands: tuple["Term", ...] = ()
    detail: Any = None  # the value, the shape, the name or the key


def walk_terms(terms: Iterable[Term]) -> Iterator[Term]:
    pending, met = list(terms), set[Term]()
    while pending:
        if (term := pending.pop()) not in met:
            met.add(term)
            yield term
            pending += term.operands


def any_of(shape: Shape) -> Term:
    return Term("any", detail=shape)


def literal(value: Value) -> Term:
    return Term("literal", detail=value)


def _apply(operator: Operator, *operands: Term) -> Term:
    return Term(operator, operands)


class Translator:
    def __init__(
        self, types: Types, python_classes: PythonClasses, lifeline: str, expression: Expression
    ) -> None:
        self.doubts = 0  # how many parts are not followed exactly
        self._types, self._python_classes = types, python_classes
        self._lifeline, self._expression = lifeline, expression

    def term(self, node: ast.expr, otherwise: Shape | None = None) -> Term:
        if (followed := self._followed(node)) is not None:
            return followed
        return self._unknown(self._shape(node) if otherwise is None else otherwise)

    def _unknown(self, shape: Shape = shapes.BOOL) -> Term:
        self.doubts += 1
        return any_of(shape)

    def _shape(self, node: ast.expr) -> Shape:
        return self._types.of(self._lifeline, self._expression, node)

    def _constant(self, node: ast.expr) -> Any:
        return self._types.constant(self._expression, node)

    def _are(self, nodes: list[ast.expr], *classes: type) -> bool:
        return all(is_all(self._shape(node), *classes, _NONE) for node in nodes)

    def _followed(self, node: ast.expr) -> Term | None:
        if (value := self._constant(node)) is not VARIES:
            return literal(self._types.as_held(value))
        match node:
            case ast.Name(name) if self._types.is_bound(name):
                return Term("bound", detail=name)
            case ast.Name(name) if name in self._expression.names:
                return Term("variable", detail=name)
            case ast.Attribute():
                return self._field(node)
            case ast.Subscript(whole, key):
                return self._item(whole, key)
            case ast.List(items) | ast.Tuple(items):
                is_plain = not any(isinstance(item, ast.Starred) for item in items)
                return _apply("list", *map(self.term, items)) if is_plain else None
            case ast.UnaryOp(ast.Not(), operand):
                return _apply("not", self._truth(operand))
            case ast.UnaryOp(ast.USub(), operand) if self._are([operand], int, float):
                return self._negated(operand, self.term(operand))  # a Decimal's would be rounded
            case ast.UnaryOp(ast.UAdd(), operand) if self._are([operand], int, float):
                return self.term(operand)
            case ast.BinOp(left, operator, right):
                return self._arithmetic(left, operator, right)
            case ast.Call(ast.Name(name), given, []):
                is_plain = not any(isinstance(one, ast.Starred) for one in given)
                return self._call(name, given) if is_plain else None
            case ast.BoolOp(_, parts) if all(is_all(self._shape(p), bool) for p in parts):
                return self._truth(node)
            case ast.BoolOp(word, [*parts, last]):
                rest = self.term(last)
                for part in reversed(parts):
                    ways = (rest, self.term(part))[:: 1 if isinstance(word, ast.And) else -1]
                    rest = _apply("ite", self._truth(part), *ways)
                return rest
            case ast.IfExp(test, one, other):
                return _apply("ite", self._truth(test), self.term(one), self.term(other))
            case ast.Compare(first, operators, others):
                links = zip([first, *others], operators, others, strict=False)
                return _apply("and", *(self._comparison(*one) or self._unknown() for one in links))
        return None

    def _truth(self, node: ast.expr) -> Term:
        """What `bool` makes of it."""
        if isinstance(node, ast.BoolOp):
            word: Operator = "and" if isinstance(node.op, ast.And) else "or"
            return _apply(word, *map(self._truth, node.values))
        if (value := self._constant(node)) is not VARIES and type(value) in (bool, int, str):
            return literal(bool(value))
        if self._are([node], bool):
            return self.term(node) if is_all(self._shape(node), bool) else self._is(node, True)
        if self._are([node], *_NUMBERS):
            is_empty = self._is(node, 0)
        elif self._are([node], str):
            is_empty = self._is(node, "")
        elif self._is_sized(node):
            term = self.term(node)
            filled = _apply(">", _apply("len", term), literal(0))
            return _apply("and", _apply("not", _apply("null", term)), filled)
        else:
            return self._unknown()
        return _apply("not", _apply("or", _apply("null", self.term(node)), is_empty))

    def _is(self, node: ast.expr, value: Value) -> Term:
        return _apply("=", self.term(node), literal(value))

    def _call(self, name: str, given: list[ast.expr]) -> Term | None:
        doubts = self.doubts
        match name, given:
            case "bool", [operand]:
                return self._truth(operand)
            case "len", [ast.ListComp(_, loops)]:
                return self._loop("sum", loops, ast.copy_location(ast.Constant(1), given[0]))
            case "len", [operand] if self._is_sized(operand):
                return _apply("len", self.term(operand))
            case "all" | "any" | "sum", [ast.GeneratorExp(body, loops) | ast.ListComp(body, loops)]:
                return self._loop(_LOOPS[name], loops, body)
            case "all" | "any" | "sum", [whole]:
                item = ast.copy_location(ast.Name("#item", ast.Load()), whole)
                return self._loop(_LOOPS[name], [ast.comprehension(item, whole, [], 0)], item)
            case "abs", [operand] if self._are(given, int, float):
                value = self.term(operand)
                term = _apply("max", value, self._negated(operand, value))
            case "min" | "max", [_, _, *_] if self._order_alike(given):
                extreme: Operator = "min" if name == "min" else "max"
                term = functools.reduce(functools.partial(_apply, extreme), map(self.term, given))
            case _:
                return None
        # What is not followed may be NaN, which is neither more nor less than anything.
        return term if self.doubts == doubts or self._are(given, int) else None

    def _negated(self, node: ast.expr, term: Term) -> Term:
        return _apply("-", literal(0), term) if self._are([node], int) else _apply("negative", term)

    def _order_alike(self, nodes: list[ast.expr]) -> bool:
        pairs = itertools.combinations(map(self._compared, nodes), 2)
        return all(_compare_alike(one, other, ast.Lt) for one, other in pairs)

    def _arithmetic(self, left: ast.expr, operator: ast.operator, right: ast.expr) -> Term | None:
        """Of integers only: a float's and a Decimal's are rounded."""
        word = _ARITHMETIC.get(type(operator))
        if word is None or not self._are([left, right], int):
            return None
        # SMT-LIB's division is Python's only for a positive divisor.
        divisor = self._constant(right)
        if word in ("div", "mod") and not (type(divisor) is int and divisor > 0):
            return None
        return _apply(word, self.term(left), self.term(right))

    # Records and collections

    def _field(self, node: ast.expr, null_only: bool = False) -> Term | None:
        """The member of a record's JSON, if that is the field's own JSON, or is null when it is."""
        if not isinstance(node, ast.Attribute):
            return None
        key, shape = node.attr, self._shape(node.value)
        if fields_named(shape, key) is None:
            return None
        for option in present(shape):
            assert isinstance(option, Record)
            if key in option.rewritten or (key in option.restyled and not null_only):
                return None
        return Term("field", (self.term(node.value),), key)

    def _kinds(self, node: ast.expr) -> set[str | None]:
        return set(map(_collection_kind, present(self._shape(node))))

    def _is_sized(self, node: ast.expr) -> bool:
        return None not in self._kinds(node)

    def _item(self, whole: ast.expr, key: ast.expr) -> Term | None:
        kinds, known = self._kinds(whole), self._constant(key)
        if kinds == {"object"} and type(known) is str:
            return Term("field", (self.term(whole),), known)
        # A set has no items by number, so to take it for its list does no harm.
        if kinds in ({"object"}, {"list"}) and self._are([key], str if "object" in kinds else int):
            return _apply("index", self.term(whole), self.term(key))
        return None

    def _loop(self, word: Operator, loops: list[ast.comprehension], body: ast.expr) -> Term | None:
        if not loops:
            if word != "sum":
                return self._truth(body)
            return self.term(body) if self._are([body], int) else None
        first, *rest = loops
        if not isinstance(first.target, ast.Name) or self._kinds(first.iter) - {"list", "object"}:
            return None
        doubts, whole = self.doubts, self.term(first.iter)
        with self._types.binding(first.target.id, items_of(self._shape(first.iter))):
            condition = _apply("and", *map(self._truth, first.ifs))
            inner = self._loop(word, rest, body)
        if inner is None or self.doubts > doubts:  # an unknown may be NaN, or differ by round
            return None
        return Term(word, (whole, condition, inner), first.target.id)

    # Comparisons

    def _compared(self, node: ast.expr) -> Shape:
        """Its shape, in which a constant number is known by its value."""
        value = self._constant(node)
        return shapes.only(value) if type(value) in _NUMBERS else self._shape(node)

    def _comparison(self, left: ast.expr, operator: ast.cmpop, right: ast.expr) -> Term | None:
        if type(operator) in _OPPOSITES:
            term = self._comparison(left, _OPPOSITES[type(operator)](), right)
            return term and _apply("not", term)
        if isinstance(operator, ast.In):
            return self._membership(left, right)
        word = _ORDERINGS.get(type(operator), "=")
        for one, other in ((left, right), (right, left)):
            if word == "=" and self._constant(other) is None:
                return self._is_none(one, operator)
        sides = [self._compared(left), self._compared(right)]
        if _compare_alike(sides[0], sides[1], type(operator)):
            return _apply(word, self.term(left), self.term(right))
        if isinstance(operator, ast.Is):
            return None
        if word == "=" and _contents_compare_alike(*sides):
            return _apply(word, self.term(left), self.term(right))
        return self._mixed(word, left, right) or self._untyped(word, left, right)

    def _mixed(self, word: Operator, left: ast.expr, right: ast.expr) -> Term | None:
        """Python reads a float by its binary value, and guards by its spelling."""
        for one, other in ((left, right), (right, left)):
            if type(value := self._constant(one)) is float and self._are([other], int, Decimal):
                try:
                    operands = [literal(as_seen(Decimal(value))), self.term(other)]
                except BadValue:
                    return None
                return _apply(word, *(operands if one is left else reversed(operands)))
        if not self._are([left, right], int, float):
            return None
        terms = self.term(left), self.term(right)
        bound = int(FLOAT_BOUND)
        small = (
            _apply("and", _apply("<", literal(-bound), term), _apply("<", term, literal(bound)))
            for term in terms
        )
        either = _apply("or", *(_apply("null", term) for term in terms), *small)
        return _apply("ite", either, _apply(word, *terms), self._unknown())

    def _untyped(self, word: Operator, left: ast.expr, right: ast.expr) -> Term | None:
        """A value of any type, such as `reply["status"]`, against a constant."""
        for one, other in ((left, right), (right, left)):
            value = self._constant(other)
            if self._shape(one) != ANYTHING or not self._is_copied(one):
                continue
            if word == "=" and type(value) is str:  # bytes and a path may have that JSON too
                return _apply("and", self._is(one, value), self._unknown())
            if word != "=" and type(value) is int and abs(value) < FLOAT_BOUND:
                term = self.term(one)
                for truth in (False, True):
                    term = _apply("ite", self._is(one, truth), literal(int(truth)), term)
                operands = [term, literal(value)]
                return _apply(word, *(operands if one is left else reversed(operands)))
        return None

    def _is_copied(self, node: ast.expr) -> bool:
        """Whether a copy made it, and so it is of a class that compares in the usual way."""
        while isinstance(node, ast.Subscript) and self._item(node.value, node.slice):
            node = node.value
        is_held = isinstance(node, ast.Name) and node.id in self._expression.names
        return is_held and self._python_classes.compare_as_usual()

    def _is_none(self, node: ast.expr, operator: ast.cmpop) -> Term | None:
        shape = self._shape(node)
        if isinstance(operator, ast.Eq) and self._python_classes.may_equal_none(shape):
            return None
        null = _apply("null", self._field(node, null_only=True) or self.term(node))
        if not self._python_classes.may_hide_null(shape):
            return null
        return _apply("and", null, self._unknown())

    def _membership(self, left: ast.expr, right: ast.expr) -> Term | None:
        members, item = self._constant(right), self._compared(left)
        if type(members) in (list, tuple, set, frozenset, dict):
            if _compare_alike(item, shapes.Either(tuple(map(shapes.only, members))), ast.Eq):
                seen = self._types.as_held(members)
                assert isinstance(seen, list | dict)
                return _apply("or", *(self._is(left, member) for member in seen))
            if item == ANYTHING and {*map(type, members)} == {str} and self._is_copied(left):
                listed = _apply("or", *(self._is(left, one) for one in sorted(members)))
                return _apply("and", listed, self._unknown())
            return None
        if isinstance(right, ast.List | ast.Tuple | ast.Set):
            if not _compare_alike(item, shapes.either(map(self._compared, right.elts)), ast.Eq):
                return None
            return _apply("or", *(_apply("=", self.term(left), self.term(n)) for n in right.elts))
        kinds = self._kinds(right)
        if "string" in kinds:
            is_alike = self._are([left, right], str)
        else:
            is_alike = _compare_alike(item, items_of(self._shape(right)), ast.Eq)
        if None in kinds or not is_alike:
            return None
        return _apply("in", self.term(left), self.term(right))


def _collection_kind(option: Shape) -> str | None:
    """The kind of its JSON, if that has the same length and members."""
    if isinstance(option, Row) or (isinstance(option, Items) and option.cls is not dict):
        return "list"
    if isinstance(option, Items | Record) and option.cls is dict:
        return "object"
    return "string" if is_all(option, str) else None


def _class_of(option: Shape) -> type | None:
    """What it is compared as, or None if its JSON does not show that."""
    if not isinstance(option, Scalar | Only):
        return None
    if isinstance(option, Only) and isinstance(member := option.value, enum.Enum):
        if type(member.value) not in (str, int) or models.has_own(option.cls, *COMPARING):
            return None
        mixed = [cls for cls in (str, int) if isinstance(member, cls)]
        return option.cls if not mixed else mixed[0] if member == member.value else None
    return option.cls if option.cls in (bool, str, _NONE, *_NUMBERS) else None


def _compare_alike(left: Shape, right: Shape, operator: type) -> bool:
    """Python takes True for 1, tells an enum from its value, and reads a float's binary value."""
    options = [*present(left), *present(right)]
    if None in map(_class_of, options):
        return False
    if operator is ast.Is:
        own = {getattr(option, "cls", object) for option in options}
        return len(own) == 1 and issubclass(own.pop(), bool | enum.Enum)
    pairs = itertools.product(present(left), present(right))
    return all(_options_compare_alike(one, other, operator) for one, other in pairs)


def _options_compare_alike(one: Shape, other: Shape, operator: type) -> bool:
    classes = {_class_of(one), _class_of(other)}
    if classes in ({float, int}, {float, Decimal}):
        binary, rest = (one, other) if _class_of(one) is float else (other, one)
        if isinstance(rest, Only) and _is_a_floats_spelling(rest.value):
            return True
        return isinstance(binary, Only) and (
            _is_a_floats_spelling(binary.value)
            or (int in classes and abs(binary.value) < FLOAT_BOUND)
        )
    if classes <= {*_NUMBERS} or classes == {str}:
        return True
    return operator is ast.Eq and (len(classes) == 1 or {str} < classes <= {str, bool, *_NUMBERS})


def _is_a_floats_spelling(number: Any) -> bool:
    """Whether it is both the binary value of a float, and how that is spelt."""
    return bool(abs(number) < FLOAT_BOUND and exact(float(number)) == number == float(number))


def _contents_compare_alike(one: Shape, other: Shape) -> bool:
    """Two lists, or two dicts. Python tells a list from a tuple, and guards do not."""
    options = [*present(one), *present(other)]
    collections = [option for option in options if isinstance(option, Items)]
    if options != collections or {option.cls for option in collections} not in ({list}, {dict}):
        return False
    items = [
        shapes.either(o.item for o in present(s) if isinstance(o, Items)) for s in (one, other)
    ]
    return shapes.NOTHING in items or _compare_alike(items[0], items[1], ast.Eq)
