"""The language's type inference, with what only the verifier needs: items, keys and constants.

The language's own decides fingerprints and which workflows are refused, so it must not sharpen.
"""

import ast
import dataclasses
import enum
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from decimal import Decimal
from typing import Any

from hitherto.values import shapes
from hitherto.values.encoding import as_seen
from hitherto.values.shapes import ANYTHING, FLOAT, INT, STR, Items, Record, Row, Shape, either
from hitherto.workflows.language.definition import Definition
from hitherto.workflows.language.inference import Inference, is_all, present, shape_of_value
from hitherto_checker.workflows.verifier.enforced import DECIMAL, enforced, unlimited
from hitherto_spec.values import Value
from hitherto_spec.workflows.tree import Act, Expression

VARIES: Any = object()

_NONE = type(None)
_DEEPEST = 3  # `xs = [xs]` in a loop has no last shape


class Types(Inference):
    def __init__(self, definition: Definition) -> None:
        program, self._codec = definition.program, definition.codec
        self._bound: dict[str, Shape] = {}
        self._constants: dict[ast.expr, Any] = {}
        # A subclass of Decimal may compare, or be written, in a way of its own.
        self._is_odd = any(Decimal in cls.__mro__[1:] for cls in self._codec.classes)
        self.parameters = {n: self._enforced(shape) for n, shape in program.parameters.items()}
        plain = {name: unlimited(shape) for name, shape in self.parameters.items()}
        super().__init__(dataclasses.replace(program, parameters=plain))

    def _enforced(self, shape: Shape) -> Shape:
        return shape if self._is_odd else enforced(shape)

    def annotation(self, shape: Shape) -> Shape:
        return unlimited(self._enforced(shape))

    def result(self, act: Act, place: int) -> Shape:
        """An action's, with the limits that a run enforces."""
        return self._enforced(super().target(act, place))

    def target(self, act: Act, place: int) -> Shape:
        return unlimited(self.result(act, place)) if act.annotations else super().target(act, place)

    def constant(self, expression: Expression, node: ast.expr) -> Any:
        """Its value, if that is the same in every run and could be held. Otherwise VARIES."""
        if node not in self._constants:
            self._constants[node] = self._evaluated(expression, node)
        return self._constants[node]

    def as_held(self, value: object) -> Value:
        return as_seen(self._codec.unpack(self._codec.pack(value)))

    def _evaluated(self, expression: Expression, node: ast.expr) -> Any:
        names = {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}
        if names & {*expression.names, *self._bound} or _may_differ_in_a_run(expression, node):
            return VARIES
        try:
            code = compile(ast.Expression(node), "<constant>", "eval")
            value = eval(code, dict(expression.constants))
            self.as_held(value)
        except Exception:
            return VARIES
        return value

    def is_bound(self, name: str) -> bool:
        return name in self._bound

    @contextmanager
    def binding(self, name: str, shape: Shape) -> Iterator[None]:
        """Inside a comprehension."""
        outer, self._bound = self._bound, self._bound | {name: shape}
        try:
            yield
        finally:
            self._bound = outer

    def of(self, lifeline: str, expression: Expression, node: ast.expr) -> Shape:
        def of(inner: ast.expr) -> Shape:
            return self.of(lifeline, expression, inner)

        if (value := self.constant(expression, node)) is not VARIES:
            return shape_of_constant(value)
        match node:
            case ast.Name(name) if name in self._bound:
                return self._bound[name]
            case ast.Subscript(whole, key) if not isinstance(key, ast.Slice):
                known = self.constant(expression, key)
                if is_all(of(key), int, str, _NONE):  # a variable cannot hold a slice
                    return either(_at(one, known) for one in present(of(whole)))
            case ast.List(items) | ast.Tuple(items):
                inner = (
                    items_of(of(n.value)) if isinstance(n, ast.Starred) else of(n) for n in items
                )
                cls = list if isinstance(node, ast.List) else tuple
                return Items(cls, _shallow(either(inner), _DEEPEST))
            case ast.UnaryOp(ast.USub() | ast.UAdd(), operand) | ast.Call(
                ast.Name("abs"), [operand], []
            ):
                if (number := _computed(of(operand))) is not None:
                    return number
            case ast.BinOp(left, ast.Add() | ast.Sub() | ast.Mult(), right):
                if (number := _computed(of(left), of(right))) is not None:
                    return number
            case ast.Call(ast.Name("sum"), [whole], []) if is_all(items_of(of(whole)), int):
                return INT
            case ast.Dict() | ast.DictComp() if node is not expression.tree:
                return ANYTHING  # until a variable holds it, its keys need not be strings
            case ast.GeneratorExp(body, loops) | ast.ListComp(body, loops):
                with ExitStack() as bindings:
                    for loop in loops:
                        item = (
                            items_of(of(loop.iter)) if type(loop.target) is ast.Name else ANYTHING
                        )
                        for name in (n.id for n in ast.walk(loop.target) if type(n) is ast.Name):
                            bindings.enter_context(self.binding(name, item))
                    return Items(list, _shallow(of(body), _DEEPEST))
        return super().of(lifeline, expression, node)


def items_of(shape: Shape) -> Shape:
    """What a loop over it gives."""

    def item(option: Shape) -> Shape:
        if getattr(option, "cls", None) in (dict, str):
            return STR
        if isinstance(option, Row):
            return either(option.items)
        return option.item if isinstance(option, Items) else ANYTHING

    return either(map(item, present(shape)))


def shape_of_constant(value: Any) -> Shape:
    if type(value) is Decimal:
        return DECIMAL
    if type(value) in (list, tuple, set, frozenset):
        return Items(type(value), either(map(shape_of_constant, value)))
    if type(value) is dict and all(type(key) is str for key in value):
        return Items(dict, either(map(shape_of_constant, value.values())))
    return shape_of_value(value)


def _at(option: Shape, key: Any) -> Shape:
    match option:
        case Record(cls, fields) if cls is dict and type(key) is str:
            return dict(fields).get(key, ANYTHING)
        case Row(items):
            is_known = type(key) is int and -len(items) <= key < len(items)
            return items[key] if is_known else either(items)
        case Items(_, item):
            return item
    return ANYTHING


def _computed(*operands: Shape) -> Shape | None:
    """The classes of arithmetic's result. A float and a Decimal together give an error."""
    whole = either(operands)
    if not is_all(whole, int, float, Decimal, _NONE):
        return None
    may_be_whole = all(any(is_all(one, int) for one in shapes.options(side)) for side in operands)
    others = [one for one in (FLOAT, DECIMAL) if one.cls in shapes.classes_in(whole)]
    return either([*[INT] * may_be_whole, *others] or [INT])


def _shallow(shape: Shape, depth: int) -> Shape:
    if depth == 0:
        return ANYTHING
    return either(
        Items(one.cls, _shallow(one.item, depth - 1), one.key) if isinstance(one, Items) else one
        for one in shapes.options(shape)
    )


def _may_differ_in_a_run(expression: Expression, node: ast.expr) -> bool:
    """A property may read the clock, and the text of a model may show a set's order."""
    parts, constants = list(ast.walk(node)), expression.constants
    used = [constants[p.id] for p in parts if isinstance(p, ast.Name) and p.id in constants]
    if all(isinstance(one, str | int | float | enum.Enum | None) for one in used):
        return any(isinstance(part, ast.Attribute) for part in parts)
    return any(
        isinstance(part, ast.Attribute | ast.JoinedStr | ast.Mod)
        or (isinstance(part, ast.Name) and part.id == "str")
        for part in parts
    )
