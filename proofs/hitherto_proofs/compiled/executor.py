"""Symbolic execution of the few Python constructs that the compiler and its helpers use."""

import ast
import builtins
import functools
import inspect
import textwrap
from collections import ChainMap
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import FunctionType, ModuleType
from typing import Any, TypeAlias

from hitherto.guards.errors import StampError
from hitherto_proofs.compiled import python_model
from hitherto_proofs.compiled.python_model import (
    Constant,
    Given,
    Object,
    Operators,
    Row,
    Stamps,
    Unmodelled,
    as_truth,
    either,
    items_of,
)
from hitherto_proofs.compiled.terms import FALSE, TRUE, Term, Terms

_COMPARISONS = {
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.Is: "is",
    ast.IsNot: "is not",
    ast.In: "in",
    ast.NotIn: "not in",
}
_ARITHMETIC: dict[type, str] = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*"}
_MOST_NESTED_CALLS = 8


@dataclass
class Frame:
    function: FunctionType
    locals: frozenset[str]
    names: ChainMap[str, Object | None]  # None for a name that only some paths have bound
    returns: list[tuple[Term, Object]] = field(default_factory=list)
    returned: Term = FALSE


StampLoop: TypeAlias = Callable[["Executor", ast.For], None]


class Executor:
    """Follows all paths at once. A path that raises goes on, and what it computes is ignored."""

    def __init__(self, terms: Terms, stamp_loop: StampLoop) -> None:
        self.terms = terms
        self.refusals: list[Term] = []  # the paths that raise StampError
        self.requirements: list[tuple[int, Term]] = []  # a line, and what its operators need
        self._stamp_loop = stamp_loop
        self._operators = Operators(terms, self._require)
        self._frames: list[Frame] = []
        self._conditions: list[Term] = []
        self._line = 0

    @property
    def frame(self) -> Frame:
        return self._frames[-1]

    def path(self) -> Term:
        running = [self.terms.no(f.returned) for f in self._frames if f.returned != FALSE]
        return self.terms.all(self._conditions + running)

    def run(self, function: FunctionType, source: str, arguments: Sequence[Object]) -> Object:
        """Executes `source`, having checked that `function` was made of it."""
        module = compile(source, function.__code__.co_filename, "exec", dont_inherit=True)
        if function.__code__ not in module.co_consts:
            raise Unmodelled("the function that runs was not made of the source text")
        try:
            return self._enter(function, ast.parse(source), arguments)
        except Unmodelled as error:
            raise Unmodelled(f"line {self._line} of the generated code has {error}") from None

    def _enter(
        self, function: FunctionType, tree: ast.Module, arguments: Sequence[Object]
    ) -> Object:
        match tree.body:
            case [ast.FunctionDef(decorator_list=[]) as definition]:
                pass
            case _:
                raise Unmodelled("something other than one plain function")
        code = function.__code__
        if list(inspect.signature(function).parameters) != [a.arg for a in definition.args.args]:
            raise Unmodelled("a function with unusual parameters")
        if code.co_argcount != len(arguments) or code.co_freevars:
            raise Unmodelled("a call with missing arguments, or of a closure")
        if len(self._frames) > _MOST_NESTED_CALLS:
            raise Unmodelled("recursion")
        names: dict[str, Object | None] = dict(zip(code.co_varnames, arguments, strict=False))
        self._frames.append(frame := Frame(function, frozenset(code.co_varnames), ChainMap(names)))
        self.block(definition.body)
        self._frames.pop()
        if not isinstance(definition.body[-1], ast.Return):
            frame.returns.append((FALSE, Constant(None)))
        result = frame.returns.pop()[1]
        for path, value in reversed(frame.returns):
            result = either(path, value, result, self.terms)
        return result

    # Statements

    def block(self, statements: Sequence[ast.stmt]) -> None:
        for statement in statements:
            if len(self._frames) == 1:
                self._line = statement.lineno
            self._statement(statement)

    def _statement(self, statement: ast.stmt) -> None:
        match statement:
            case ast.Assign([target], value):
                self.assign(target, self._value(value))
            case ast.AugAssign(ast.Name() as target, operator, value):
                self.assign(target, self._value(ast.BinOp(target, operator, value)))
            case ast.If(test, body, orelse):
                self._branch(self._truth(test), body, orelse)
            case ast.Expr(value):
                self._value(value)
            case ast.For(target, iterable, body, []):
                if isinstance(sequence := self._value(iterable), Stamps):
                    self._stamp_loop(self, statement)
                    return
                for item in items_of(sequence):
                    self.assign(target, item)
                    self.block(body)
            case ast.Return(value):
                result = Constant(None) if value is None else self._value(value)
                self.frame.returns.append((path := self.path(), result))
                self.frame.returned = self.terms.any([self.frame.returned, path])
            case ast.Raise(ast.Call(ast.Name(name)), None) if self._is(name, StampError):
                self.refusals.append(self.path())  # its message is not looked at
            case _:
                raise Unmodelled(f"a statement that is not modelled ({type(statement).__name__})")

    def assign(self, target: ast.expr, value: Object) -> None:
        if isinstance(target, ast.Name):
            self.frame.names[target.id] = value
        elif isinstance(target, ast.Tuple):
            for inner, item in zip(target.elts, items_of(value, len(target.elts)), strict=True):
                self.assign(inner, item)
        else:
            raise Unmodelled("an assignment to something other than a name")

    def _branch(self, test: Term, body: list[ast.stmt], orelse: list[ast.stmt]) -> None:
        before, sides = self.frame.names, []
        for condition, statements in ((test, body), (self.terms.no(test), orelse)):
            self.frame.names = before.new_child()
            with self._given(condition):
                self.block(statements)
            sides.append(self.frame.names)
        self.frame.names = before
        for name in {**sides[0].maps[0], **sides[1].maps[0]}:
            one, other = sides[0].get(name), sides[1].get(name)
            if one is None or other is None:
                before[name] = None
            else:
                before[name] = either(test, one, other, self.terms)

    @contextmanager
    def _given(self, condition: Term) -> Iterator[None]:
        self._conditions.append(condition)
        yield
        self._conditions.pop()

    def _require(self, condition: Term) -> None:
        self.requirements.append((self._line, self.terms.implies(self.path(), condition)))

    # Expressions

    def _truth(self, node: ast.expr) -> Term:
        return as_truth(self._value(node), self.terms)

    def _value(self, node: ast.expr) -> Object:
        match node:
            case ast.Name(name):
                return self.look_up(name)
            case ast.Constant(value):
                return Constant(value)
            case ast.Compare(first, operators, rest):
                return self._comparison(first, operators, rest)
            case ast.BoolOp(operator, operands):
                return self._chain(isinstance(operator, ast.And), operands)
            case ast.Call(ast.Attribute(number, "bit_length"), [], []):
                if isinstance(self._value(number), Given):
                    return Given(self.terms.fresh("Value"))
            case ast.Call(ast.Name(outer), [ast.Call(ast.Name(inner), [test, *rows], [])], []) if (
                self._is(outer, all) and self._is(inner, map) and rows
            ):
                return self._all_pass(self._value(test), list(map(self._value, rows)))
            case ast.Call(function, arguments, []):
                return self._call(self._value(function), list(map(self._value, arguments)))
            case ast.Subscript(whole, key):
                return self._operators.index(self._value(whole), self._value(key))
            case ast.UnaryOp(ast.Not(), operand):
                return self.terms.no(self._truth(operand))
            case ast.UnaryOp(ast.USub(), ast.Constant(int(number) | float(number))):
                return Constant(-number)
            case ast.Tuple(items):
                return Row(tuple(map(self._value, items)))
            case ast.IfExp(test, body, orelse):
                with self._given(condition := self._truth(test)):
                    one = self._value(body)
                with self._given(self.terms.no(condition)):
                    return either(condition, one, self._value(orelse), self.terms)
            case ast.BinOp(left, sign, right) if type(sign) in _ARITHMETIC:
                sides = self._value(left), self._value(right)
                return self._operators.calculate(_ARITHMETIC[type(sign)], *sides)
            case ast.Attribute(owner, name):
                module = self._value(owner)
                if isinstance(module, Constant) and isinstance(module.value, ModuleType):
                    return _global(vars(module.value), name)
        raise Unmodelled(f"an expression that is not modelled ({type(node).__name__})")

    def look_up(self, name: str) -> Object:
        if name not in self.frame.locals:
            namespace = self.frame.function.__globals__
            return _global(namespace if name in namespace else vars(builtins), name)
        if (value := self.frame.names.get(name)) is None:
            raise Unmodelled(f"`{name}`, which may have no value there")
        return value

    def _is(self, name: str, expected: object) -> bool:
        found = self.look_up(name)
        return isinstance(found, Constant) and found.value is expected

    def _comparison(
        self, first: ast.expr, operators: list[ast.cmpop], rest: list[ast.expr]
    ) -> Term:
        # In `a < b < c`, what the second comparison needs is required even if the first is false.
        sides = list(map(self._value, [first, *rest]))
        return self.terms.all(
            self._operators.compare(_COMPARISONS[type(operator)], left, right)
            for operator, left, right in zip(operators, sides, sides[1:], strict=False)
        )

    def _chain(self, conjunction: bool, operands: list[ast.expr]) -> Object:
        """`and` and `or`, which give one of their operands and skip those after it."""
        terms, depth, results = self.terms, len(self._conditions), []
        for operand in operands:
            results.append(result := self._value(operand))
            truth = as_truth(result, terms)
            self._conditions.append(truth if conjunction else terms.no(truth))
        goes_on, self._conditions[depth:] = self._conditions[depth:], []
        if all(isinstance(one, Term) and one.sort == "Bool" for one in results):
            return (terms.all if conjunction else terms.any)(as_truth(r, terms) for r in results)
        for condition, earlier in zip(goes_on[-2::-1], results[-2::-1], strict=True):
            result = either(condition, result, earlier, terms)
        return result

    def _all_pass(self, test: Object, rows: list[Object]) -> Term:
        """`all(map(test, *rows))`, which stops at the first failure and at the shortest row."""
        passed = TRUE
        for arguments in zip(*map(items_of, rows), strict=False):
            with self._given(passed):
                truth = as_truth(self._call(test, list(arguments)), self.terms)
            passed = self.terms.all([passed, truth])
        return passed

    def _call(self, callee: Object, arguments: list[Object]) -> Object:
        function = callee.value if isinstance(callee, Constant) else None
        if (
            result := python_model.call(function, arguments, self.terms, self._require)
        ) is not None:
            return result
        if not isinstance(function, FunctionType):
            raise Unmodelled("a call of something that is not modelled")
        return self._enter(function, _tree_of(function), arguments)


def _global(namespace: dict[str, Any], name: str) -> Constant:
    if name not in namespace:
        raise Unmodelled(f"`{name}`, which is not defined")
    return Constant(namespace[name])


@functools.lru_cache(maxsize=16)
def _tree_of(helper: FunctionType) -> ast.Module:
    try:
        return ast.parse(textwrap.dedent(inspect.getsource(helper.__code__)))
    except (OSError, SyntaxError):
        raise Unmodelled(f"a call of `{helper.__name__}`, whose source cannot be read") from None
