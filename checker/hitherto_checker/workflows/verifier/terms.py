"""The Python that the verifier follows exactly (W23). Of anything else it knows only the shape."""

import ast
import enum
import functools
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from hitherto.workflows import models, shapes
from hitherto.workflows.inference import Inference, fields_named, is_all, present
from hitherto.workflows.packing import Codec, as_seen
from hitherto.workflows.shapes import Only, Record, Scalar, Shape
from hitherto_checker.workflows.verifier.cells import Cell, Cells, exactly
from hitherto_checker.workflows.verifier.copies import Classes
from hitherto_spec.values import FLOAT_BOUND, Value
from hitherto_spec.workflows.tree import Expression

Operator: TypeAlias = (
    Literal["not", "and", "or", "ite", "=", "<", "<=", ">", ">=", "+", "-", "*", "div", "mod"]
    | Literal["any", "variable", "field", "null", "min", "max", "rounded", "copy"]  # not SMT-LIB's
)

_NONE = type(None)
_ARITHMETIC: dict[type, Operator] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.FloorDiv: "div",
    ast.Mod: "mod",
}
_ORDERINGS: dict[type, Operator] = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="}
_COMPARING = ("__eq__", "__ne__", "__lt__", "__le__", "__gt__", "__ge__")
_VARIES: Any = object()


@dataclass(frozen=True, eq=False)
class Term:
    operator: Operator
    cell: Cell
    operands: tuple["Term", ...] = ()
    detail: Any = None  # the shape, the name, or the key


class Translator:
    def __init__(
        self,
        cells: Cells,
        inference: Inference,
        codec: Codec,
        lifeline: str,
        expression: Expression,
    ) -> None:
        self._codec, self._classes = codec, Classes(codec)
        self.unfollowed: list[str] = []
        self._cells, self._inference = cells, inference
        self._lifeline, self._expression = lifeline, expression

    def any(self, shape: Shape) -> Term:
        self._cells.add_shape(cell := self._cells.new(), shape)
        return Term("any", cell, detail=shape)

    def term(self, node: ast.expr, otherwise: Shape | None = None) -> Term:
        if (followed := self._followed(node)) is not None:
            return followed
        self.unfollowed.append(self._expression.text)
        return self.any(self._shape(node) if otherwise is None else otherwise)

    def _shape(self, node: ast.expr) -> Shape:
        return self._inference.of(self._lifeline, self._expression, node)

    def _constant(self, node: ast.expr) -> Any:
        if any(getattr(part, "id", None) in self._expression.names for part in ast.walk(node)):
            return _VARIES
        if self._may_differ_in_a_run(node):
            return _VARIES
        try:
            code = compile(ast.Expression(node), "<constant>", "eval")
            value = eval(code, dict(self._expression.constants))
            self._as_held(value)
        except Exception:
            return _VARIES
        return value

    def _may_differ_in_a_run(self, node: ast.expr) -> bool:
        """A property may read the clock, and the text of a model may show a set's order."""
        parts, constants = list(ast.walk(node)), self._expression.constants
        used = [constants[p.id] for p in parts if isinstance(p, ast.Name) and p.id in constants]
        if all(isinstance(one, str | int | float | enum.Enum | None) for one in used):
            return any(isinstance(part, ast.Attribute) for part in parts)
        return any(
            isinstance(part, ast.Attribute | ast.JoinedStr | ast.Mod)
            or (isinstance(part, ast.Name) and part.id == "str")
            for part in parts
        )

    def _as_held(self, value: object) -> Value:
        return as_seen(self._codec.unpack(self._codec.pack(value)))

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
        record = self.term(node.value)
        return Term("field", record.cell.field(key), (record,), key)

    def _followed(self, node: ast.expr) -> Term | None:
        if (value := self._constant(node)) is not _VARIES:
            return self.any(exactly(self._as_held(value)))
        match node:
            case ast.Name(name) if name in self._expression.names:
                return Term("variable", self._cells.variable(name), detail=name)
            case ast.Attribute():
                return self._field(node)
            case ast.UnaryOp(ast.Not(), operand) if is_all(self._shape(operand), bool, _NONE):
                return self._truth("not", self.term(operand))
            case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, operand):
                operator = ast.Sub() if isinstance(sign, ast.USub) else ast.Add()
                return self._arithmetic(ast.copy_location(ast.Constant(0), node), operator, operand)
            case ast.BinOp(left, operator_, right):
                return self._arithmetic(left, operator_, right)
            case ast.Call(ast.Name("abs"), [operand], []) if self._are_whole(operand):
                value, zero = self.term(operand), self.any(shapes.only(0))
                negative = Term("-", value.cell.join(zero.cell), (zero, value))
                return Term("max", value.cell, (value, negative))
            case ast.Call(ast.Name("min" | "max" as name), [_, _, *_] as given, []):
                if self._are_whole(*given):
                    extreme: Operator = "min" if name == "min" else "max"
                    return functools.reduce(
                        lambda a, b: Term(extreme, a.cell.join(b.cell), (a, b)),
                        map(self.term, given),
                    )
            case ast.BoolOp(word, parts) if all(is_all(self._shape(p), bool) for p in parts):
                return self._truth(
                    "and" if isinstance(word, ast.And) else "or", *map(self.term, parts)
                )
            case ast.IfExp(test, one, other) if is_all(self._shape(test), bool, _NONE):
                operands = tuple(map(self.term, (test, one, other)))
                return Term("ite", operands[1].cell.join(operands[2].cell), operands)
            case ast.Compare(first, operators, others):
                links = zip([first, *others], operators, others, strict=False)
                terms = [self._comparison(*link) for link in links]
                found = [term for term in terms if term is not None]
                return self._truth("and", *found) if len(found) == len(terms) else None
        return None

    def _are_whole(self, *nodes: ast.expr) -> bool:
        return all(is_all(self._shape(node), int, _NONE) for node in nodes)

    def _truth(self, operator: Operator, *operands: Term) -> Term:
        return Term(operator, self._cells.new(), operands)

    def _arithmetic(self, left: ast.expr, operator: ast.operator, right: ast.expr) -> Term | None:
        word = _ARITHMETIC.get(type(operator))
        if word is None or not self._are_whole(left, right):
            return None
        # SMT-LIB's division is Python's only for a positive divisor.
        divisor = self._constant(right)
        if word in ("div", "mod") and not (type(divisor) is int and divisor > 0):
            return None
        one, other = self.term(left), self.term(right)
        return Term(word, one.cell.join(other.cell), (one, other), divisor)

    def _comparison(self, left: ast.expr, operator: ast.cmpop, right: ast.expr) -> Term | None:
        if isinstance(operator, ast.NotEq | ast.IsNot | ast.NotIn):
            positive = {ast.NotEq: ast.Eq, ast.IsNot: ast.Is, ast.NotIn: ast.In}[type(operator)]
            term = self._comparison(left, positive(), right)
            return term and self._truth("not", term)
        if isinstance(operator, ast.In):
            return self._membership(left, right)
        options = [*shapes.options(self._shape(left)), *shapes.options(self._shape(right))]
        word = _ORDERINGS.get(type(operator), "=")
        if word == "=" and self._constant(right) is None:
            return self._is_none(left, operator)
        if not _compares_as_json(options, type(operator)):
            return None
        one, other = self.term(left), self.term(right)
        one.cell.join(other.cell)
        return self._truth(word, one, other)

    def _is_none(self, node: ast.expr, operator: ast.cmpop) -> Term | None:
        shape = self._shape(node)
        if isinstance(operator, ast.Eq) and self._classes.may_equal_none(shape):
            return None
        null = self._truth("null", self._field(node, null_only=True) or self.term(node))
        if not self._classes.may_hide_null(shape):
            return null
        self.unfollowed.append(self._expression.text)
        return self._truth("and", null, self.any(shapes.BOOL))

    def _membership(self, left: ast.expr, right: ast.expr) -> Term | None:
        members = self._constant(right)
        if not isinstance(members, list | tuple):
            return None
        options = [*shapes.options(self._shape(left)), *map(shapes.only, members)]
        if not _compares_as_json(options, ast.Eq):
            return None
        item, listed = self.term(left), [self.any(exactly(as_seen(one))) for one in members]
        for member in listed:
            item.cell.join(member.cell)
        return self._truth("or", *(self._truth("=", item, member) for member in listed))


def _class_of(option: Shape) -> type | None:
    """What it is compared as, or None if its JSON does not show that."""
    if not isinstance(option, Scalar | Only):
        return None
    if isinstance(option, Only) and isinstance(member := option.value, enum.Enum):
        if type(member.value) not in (str, int) or models.has_own(option.cls, *_COMPARING):
            return None
        mixed = [cls for cls in (str, int) if isinstance(member, cls)]
        return option.cls if not mixed else mixed[0] if member == member.value else None
    return option.cls if option.cls in (bool, int, float, str, _NONE) else None


def _compares_as_json(options: list[Shape], operator: type) -> bool:
    """Python takes True for 1, tells an enum from its value, and reads a large float exactly."""
    options = present(shapes.Either(tuple(options)))
    classes = set(map(_class_of, options))
    if None in classes:
        return False
    if operator is ast.Is:
        own = {getattr(option, "cls", object) for option in options}
        return len(own) == 1 and issubclass(own.pop(), bool | enum.Enum)
    if float in classes:
        wholes = (option for option in options if _class_of(option) is int)
        if all(isinstance(one, Only) and abs(one.value) < FLOAT_BOUND for one in wholes):
            classes.discard(int)
    if operator is not ast.Eq:
        return classes <= {int} or classes == {float}
    return len(classes) <= 1 or (
        len(classes) == 2 and str in classes and classes <= {str, int, bool, float}
    )
