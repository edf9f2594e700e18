"""Reading the expressions in a workflow: calls, which are actions, and all that is free of them."""

import ast
import builtins
import collections.abc as abc
import copy
import enum
import functools
import inspect
import typing
from collections.abc import Callable
from decimal import Decimal
from typing import Any, NamedTuple

from hitherto.settlement.embedding import (
    Tool,
)
from hitherto.values import shapes
from hitherto.values.packing import Codec
from hitherto.workflows.language import labels, sets
from hitherto.workflows.language.lifelines import Lifeline
from hitherto.workflows.language.source import UNKNOWN, Source
from hitherto.workflows.questions import ask
from hitherto_spec.errors import BadValue
from hitherto_spec.workflows.tree import Expression

_PURE = "abs all any bool dict float int len list max min round sorted str sum tuple"
PURE_BUILTINS = {name: getattr(builtins, name) for name in _PURE.split()}
_MUTATORS = "add append clear extend insert pop popitem remove reverse setdefault sort update"
_AWAITABLES = (abc.Awaitable, abc.Coroutine)
_OWN_CALL = "_call_statement_"
_OWN_STATEMENT = "assign it in a statement of its own, inside `with`"


class Callee(NamedTuple):
    label: str
    result: shapes.Shape
    function: Any  # UNKNOWN for a variable's method


class Expressions:
    """`check_held` refuses a variable that the lifeline does not hold."""

    def __init__(self, source: Source, codec: Codec) -> None:
        self._source = source
        self._codec = codec

    def pure(self, node: ast.expr, check_held: Callable[[ast.Name], None]) -> Expression:
        """Its outer names are read now, so that it always means what was verified."""
        names = self._variables(node, check_held)
        for inner in _calls(node):
            if not self._is_pure_builtin(inner.func):
                raise self._misplaced(inner)
        freezer = _Freezer(self._source, self._codec, _bound_inside(node))
        tree = freezer.visit(copy.deepcopy(node))
        for unordered in sets.sets_whose_order_shows(tree, freezer.constants):
            raise self._source.error(unordered, sets.PROBLEM, sets.MEND)
        sorter = sets.Sorter()
        compiled = sorter.visit(copy.deepcopy(tree))
        given = freezer.constants | sorter.helpers
        evaluate = functools.partial(
            self._source.compile(compiled, [*given, *names]), *given.values()
        )
        return Expression(ast.unparse(node), tree, names, evaluate, freezer.constants)

    def builtin_called_by(self, node: ast.expr) -> str:
        """Its name, if `node` is a call that is no action. With a `key`, anything might run."""
        if not isinstance(node, ast.Call) or any(one.arg == "key" for one in node.keywords):
            return ""
        return ast.unparse(node.func) if self._is_pure_builtin(node.func) else ""

    def call(self, node: ast.Call, check_held: Callable[[ast.Name], None]) -> Expression:
        names = self._variables(node, check_held)
        for inner in _calls(node)[1:]:
            helper = self._source.resolve(inner.func)
            if helper is ask or not (isinstance(helper, type) or self._is_pure_builtin(inner.func)):
                raise self._misplaced(inner)
        own = ast.copy_location(ast.Name(_OWN_CALL, ast.Load()), node)
        through = ast.copy_location(ast.Call(own, [node.func, *node.args], node.keywords), node)
        compiled = self._source.compile(through, [_OWN_CALL, *names])
        evaluate = functools.partial(compiled, labels.call_statement)
        return Expression(ast.unparse(node), node, names, evaluate, self._settings_in(node))

    def _settings_in(self, call: ast.Call) -> dict[str, object]:
        """The outer numbers, strings and enums among its arguments, for the fingerprint."""
        found: dict[str, object] = {}
        inner = _bound_inside(call)
        for argument in [*call.args, *call.keywords]:
            for part in ast.walk(argument):
                name = ast.unparse(part) if isinstance(part, ast.Name | ast.Attribute) else ""
                if name and name.partition(".")[0] not in inner:
                    value = self._source.resolve(typing.cast(ast.expr, part))
                    if isinstance(value, int | float | str | Decimal | enum.Enum):
                        found[name] = repr(value)
        return found

    def callee(self, node: ast.Call, awaited: bool) -> Callee:
        source, named = self._source, node.func
        base = named.value if isinstance(named, ast.Subscript) else named
        function = source.resolve(base)
        if not isinstance(base, ast.Name | ast.Attribute):
            raise source.error(node, "an action is a call of a function by its name")
        written = base.id if isinstance(base, ast.Name) else base.attr
        if function is UNKNOWN:
            if written in _MUTATORS.split():
                message = f"`{written}` would change only a copy of the variable"
                raise source.error(node, message, "assign a new value, as in `xs = [*xs, x]`")
            return Callee(written, shapes.ANYTHING, function)
        if function is ask and not (awaited and isinstance(named, ast.Subscript)):
            raise source.error(node, "a question is written `await ask[T](question)`")
        if isinstance(named, ast.Subscript):
            # `ask[T]` and the holes give a T. Of any other subscript, nothing is known.
            gives = function is ask or getattr(function, "_gives_its_subscript", False)
            if not gives and isinstance(function, abc.Mapping | abc.Sequence):
                message = "the function must be named, since its name is the event's label"
                raise source.error(node, message, "choose it inside an ordinary function")
            result = source.written_shape(named.slice) if gives else shapes.ANYTHING
            return Callee(getattr(function, "__name__", written), result, function)
        if not callable(function):
            raise source.error(node, f"`{ast.unparse(named)}` is not a function")
        self._check_arguments(node, function)
        bare = function
        while isinstance(bare, functools.partial):
            bare = bare.func
        label = getattr(bare, "__name__", "")
        label = label if label.isidentifier() or isinstance(bare, Tool) else written
        return Callee(label, self._result(node, label, bare, awaited), function)

    def _result(self, node: ast.Call, label: str, function: Any, awaited: bool) -> shapes.Shape:
        source = self._source
        if isinstance(function, type):
            return shapes.ANYTHING if awaited else source.shape(node, function)
        if not (inspect.isroutine(function) or isinstance(function, Tool)):
            function = type(function).__call__
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            message = f"`{label}` is a generator, so calling it runs nothing"
            raise source.error(node, message, "call a function that goes through it")
        is_async = any(map(inspect.iscoroutinefunction, (function, inspect.unwrap(function))))
        if inspect.iscoroutinefunction(function) and not awaited:
            raise source.error(node, f"`{label}` is async", "put `await` before it")
        annotation = getattr(function, "__annotations__", {}).get("return", Any)
        if awaited and not is_async:
            if typing.get_origin(annotation) in _AWAITABLES:
                annotation = typing.get_args(annotation)[-1]
            elif annotation is Any or isinstance(annotation, str) or typing.get_origin(annotation):
                return shapes.ANYTHING
            elif not hasattr(annotation, "__await__"):
                raise source.error(node, f"`{label}` is not async", "leave out `await`")
            else:
                return shapes.ANYTHING
        return source.shape(node, annotation, function)

    def _check_arguments(self, node: ast.Call, function: Any) -> None:
        named = {keyword.arg: None for keyword in node.keywords}
        if None in named or any(isinstance(argument, ast.Starred) for argument in node.args):
            return
        try:
            signature = inspect.signature(function, follow_wrapped=isinstance(function, Tool))
        except (TypeError, ValueError):
            return
        try:
            signature.bind(*node.args, **typing.cast(dict[str, None], named))
        except TypeError as error:
            raise self._source.error(node, f"`{ast.unparse(node.func)}`: {error}") from None

    def _variables(self, node: ast.expr, check_held: Callable[[ast.Name], None]) -> tuple[str, ...]:
        source, inner = self._source, _bound_inside(node)
        names: dict[str, None] = {}
        for part in ast.walk(node):
            if isinstance(part, ast.NamedExpr | ast.Await):
                raise source.error(part, "this cannot be part of an expression", _OWN_STATEMENT)
            if isinstance(part, ast.Name) and part.id in source.variables:
                if part.id in inner:
                    message = f"`{part.id}` is also a variable of the workflow"
                    raise source.error(part, message, "rename it here")
                check_held(part)
                names[part.id] = None
            elif isinstance(part, ast.Name) and part.id not in inner:
                source.outer(part)
        return tuple(names)

    def _is_pure_builtin(self, named: ast.expr) -> bool:
        return isinstance(named, ast.Name) and (
            PURE_BUILTINS.get(named.id) is self._source.resolve(named)
        )

    def _misplaced(self, call: ast.Call) -> Exception:
        owner = getattr(call.func, "value", None)
        if isinstance(owner, ast.Name) and isinstance(self._source.resolve(owner), Lifeline):
            message = f"`{ast.unparse(call.func)}` cannot be part of an expression"
            return self._source.error(call, message, "it is a whole condition, or a statement")
        message = f"`{ast.unparse(call.func)}` is called inside an expression, so has no event"
        return self._source.error(call, message, _OWN_STATEMENT)


def _calls(node: ast.expr) -> list[ast.Call]:
    return [part for part in ast.walk(node) if isinstance(part, ast.Call)]


def _bound_inside(node: ast.expr) -> set[str]:
    """The names that its comprehensions and lambdas bind."""
    parts = list(ast.walk(node))
    names = {p.id for p in parts if isinstance(p, ast.Name) and isinstance(p.ctx, ast.Store)}
    return names | {part.arg for part in parts if isinstance(part, ast.arg)}


class _Freezer(ast.NodeTransformer):
    """Puts a parameter in the place of each outer name, and keeps a copy of its value."""

    def __init__(self, source: Source, codec: Codec, inner: set[str]) -> None:
        self.constants: dict[str, object] = {}
        self._source, self._codec, self._inner = source, codec, inner

    def visit_Call(self, node: ast.Call) -> ast.AST:
        node.args = [self.visit(argument) for argument in node.args]
        node.keywords = [self.visit(keyword) for keyword in node.keywords]
        return node

    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        plain = node.value is None or type(node.value) in (bool, int, float, str)
        return node if plain else self._constant(node, node.value)

    def visit_Name(self, node: ast.Name | ast.Attribute) -> ast.AST:
        root: ast.expr = node
        while isinstance(root, ast.Attribute):
            root = root.value
        if getattr(root, "id", None) in self._inner:
            return node
        if (value := self._source.resolve(node)) is UNKNOWN:
            return self.generic_visit(node)
        return self._constant(node, value)

    visit_Attribute = visit_Name

    def _constant(self, node: ast.expr, value: object) -> ast.AST:
        try:
            frozen = self._codec.unpack(self._codec.pack(value, learning=True))
        except BadValue as error:
            message = f"`{ast.unparse(node)}` cannot be a constant: {error.message}"
            raise self._source.error(node, message, "pass it to an action") from None
        name = f"_constant_{len(self.constants)}_"
        self.constants[name] = frozen
        return ast.copy_location(ast.Name(name, ast.Load()), node)
