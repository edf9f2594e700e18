"""Symbolic execution of the few Python constructs that the compiler and its helpers use."""

import ast
import builtins
import functools
import inspect
import textwrap
from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import CodeType, FunctionType
from typing import TypeAlias

from hitherto.guards import tables
from hitherto.guards.errors import StampError
from hitherto_proofs.compiled import operations
from hitherto_proofs.compiled.primitives import Primitives, global_in
from hitherto_proofs.compiled.python_model import (
    Constant,
    Given,
    Maybe,
    Object,
    Operators,
    Row,
    Stamps,
    Unmodelled,
    as_truth,
    as_value,
    either,
    items_of,
)
from hitherto_proofs.compiled.terms import FALSE, TRUE, Sort, Term, Terms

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


class Code:
    """A step's source text. `loops` names the functions in it that are proved on their own."""

    def __init__(self, step: object, source: str, loops: Mapping[str, Sort]) -> None:
        if not isinstance(step, FunctionType):
            raise Unmodelled("the step is not a plain function")
        self.step = step
        plain = {}
        for one in ast.parse(source).body:
            if not isinstance(one, ast.FunctionDef) or one.decorator_list:
                raise Unmodelled("the generated code has something other than plain functions")
            plain[one.name, one.lineno] = one
        module = compile(source, step.__code__.co_filename, "exec", dont_inherit=True)
        made = (code for code in module.co_consts if isinstance(code, CodeType))
        self._trees = {code: plain.get((code.co_name, code.co_firstlineno)) for code in made}
        self.loops = {self.function(name): sort for name, sort in loops.items()}

    def function(self, name: str) -> FunctionType:
        if not isinstance(found := self.step.__globals__.get(name), FunctionType):
            raise Unmodelled(f"`{name}` is not a plain function")
        return found

    def tree(self, function: FunctionType) -> ast.FunctionDef:
        if function.__code__.co_filename != self.step.__code__.co_filename:
            return _tree_of(function)
        if (tree := self._trees.get(function.__code__)) is None:
            raise Unmodelled("a function that was not made of the source text")
        return tree


@dataclass(frozen=True)
class LoopCall:
    path: Term
    function: FunctionType
    arguments: tuple[Term, ...]


def loop_result(terms: Terms, function: FunctionType, sort: Sort, *arguments: Term) -> Term:
    """What a loop's function gives. Of a generator, that is all that it yields."""
    if inspect.isgeneratorfunction(function):
        return operations.made(terms, "writes", function, *arguments)
    return terms.free(function, sort, *arguments)


def loop_error(terms: Terms, function: FunctionType, *arguments: Term) -> Term:
    """Whether a generator refuses the event."""
    return terms.free((function, "raises"), "Bool", *arguments)


# Takes over at a loop whose length is unknown. It is given what the loop runs over.
Induction: TypeAlias = Callable[["Executor", ast.For, Object], None]


def _no_induction(executor: "Executor", loop: ast.For, sequence: Object) -> None:
    raise Unmodelled("a loop that is not modelled")


class Executor:
    """Follows all paths at once. A path that raises goes on, and what it computes is ignored."""

    def __init__(self, terms: Terms, code: Code, induction: Induction = _no_induction) -> None:
        self.terms = terms
        self.refusals: list[Term] = []  # the paths that raise StampError
        self.errors: list[Term] = []  # the paths that refuse a time or a write
        self.requirements: list[tuple[int, Term]] = []  # a line, and what its operators need
        self.loop_calls: list[LoopCall] = []
        self.yielded = operations.NO_WRITES
        self._code = code
        self._induction = induction
        self._operators = Operators(terms, self._require)
        self._primitives = Primitives(terms, self._require, self._refuse)
        self._frames: list[Frame] = []
        self._conditions: list[Term] = []
        self._line = 0

    @property
    def frame(self) -> Frame:
        return self._frames[-1]

    def path(self) -> Term:
        running = [self.terms.no(f.returned) for f in self._frames if f.returned != FALSE]
        return self.terms.all(self._conditions + running)

    def run(self, function: FunctionType, arguments: Sequence[Object]) -> Object:
        try:
            return self._enter(function, arguments)
        except Unmodelled as error:
            raise Unmodelled(f"line {self._line} of the generated code has {error}") from None

    def _enter(self, function: FunctionType, arguments: Sequence[Object]) -> Object:
        definition, code = self._code.tree(function), function.__code__
        declared = [*definition.args.args, *filter(None, [definition.args.vararg])]
        if list(inspect.signature(function).parameters) != [one.arg for one in declared]:
            raise Unmodelled("a function with unusual parameters")
        if definition.args.vararg:
            arguments = [*arguments[: code.co_argcount], Row(tuple(arguments[code.co_argcount :]))]
        if len(declared) != len(arguments) or code.co_freevars:
            raise Unmodelled("a call with missing arguments, or of a closure")
        if len(self._frames) > _MOST_NESTED_CALLS:
            raise Unmodelled("recursion")
        names: dict[str, Object | None] = dict(zip(code.co_varnames, arguments, strict=False))
        own = frozenset(code.co_varnames + code.co_cellvars)
        self._frames.append(frame := Frame(function, own, ChainMap(names)))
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
            case ast.Expr(ast.Yield(ast.Tuple([key, value]))):
                pair = [as_value(self._value(one), self.terms) for one in (key, value)]
                self._yield(operations.one_write(self.terms, *pair))
            case ast.Expr(ast.YieldFrom(ast.Call() as generator)):
                self._yield(self._drained(generator))
            case ast.Expr(value):
                self._value(value)
            case ast.For(target, iterable, body, []):
                if not isinstance(sequence := self._value(iterable), Stamps | Term):
                    for item in items_of(sequence):
                        self.assign(target, item)
                        self.block(body)
                elif not self._replay(statement, sequence):
                    induction = self._induction if len(self._frames) == 1 else _no_induction
                    induction(self, statement, sequence)
            case ast.Return(value):
                result = Constant(None) if value is None else self._value(value)
                self.frame.returns.append((path := self.path(), result))
                self.frame.returned = self.terms.any([self.frame.returned, path])
            case ast.Raise(ast.Call(ast.Name(name)), None) if self._is(name, StampError):
                self.refusals.append(self.path())  # its message is not looked at
            case ast.Raise(ast.Call(ast.Name(name)), None) if self._is(name, tables.too_large):
                self._refuse(TRUE)
            case _:
                raise Unmodelled(f"a statement that is not modelled ({type(statement).__name__})")

    def _yield(self, writes: Term) -> None:
        terms = self.terms
        writes = terms.choose(self.path(), writes, operations.NO_WRITES)
        self.yielded = operations.joined(terms, self.yielded, writes)

    def _replay(self, loop: ast.For, writes: Object) -> bool:
        """Executes the loop if it is `for key, value in writes: t = write(t, key, value, ...)`."""
        match loop.target, loop.body:
            case ast.Tuple([ast.Name(key), ast.Name(value)]), [
                ast.Assign([ast.Name(cell)], ast.Call(write, [*arguments], []))
            ]:
                changing = [cell, key, value]
            case _:
                return False
        passed = [one.id if isinstance(one, ast.Name) else None for one in arguments[:3]]
        if passed != changing or len(set(changing)) < len(changing):
            return False
        held = self.look_up(cell)
        self.frame.names.update(dict.fromkeys(changing))  # so the rest cannot depend on them
        function, rest = self._value(write), self._values(arguments[3:])
        self.frame.names[cell] = self._primitives.replay(function, held, writes, rest)
        return True

    def assign(self, target: ast.expr, value: Object) -> None:
        if isinstance(target, ast.Name):
            self.frame.names[target.id] = value
        elif isinstance(target, ast.Tuple):
            if isinstance(value, Maybe):
                self._require(value.present)
                value = value.row
            for inner, item in zip(target.elts, items_of(value, len(target.elts)), strict=True):
                self.assign(inner, item)
        else:
            raise Unmodelled("an assignment to something other than a name")

    def _branch(self, test: Term, body: list[ast.stmt], orelse: list[ast.stmt]) -> None:
        before, sides = self.frame.names, []
        for condition, statements in ((test, body), (self.terms.no(test), orelse)):
            self.frame.names = before.new_child()
            with self.given(condition):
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
    def given(self, condition: Term) -> Iterator[None]:
        self._conditions.append(condition)
        yield
        self._conditions.pop()

    def _require(self, condition: Term) -> None:
        self.requirements.append((self._line, self.terms.implies(self.path(), condition)))

    def _refuse(self, condition: Term) -> None:
        self.errors.append(self.terms.all([self.path(), condition]))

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
            case ast.Call(function, arguments, []):
                return self._invocation(function, arguments)
            case ast.Subscript(whole, ast.Slice(None, ast.Constant(int(end)), None)):
                return Row(items_of(self._value(whole))[:end])
            case ast.Subscript(whole, key):
                return self._operators.index(self._value(whole), self._value(key))
            case ast.UnaryOp(ast.Not(), operand):
                return self.terms.no(self._truth(operand))
            case ast.UnaryOp(ast.USub(), ast.Constant(int(number) | float(number))):
                return Constant(-number)
            case ast.Tuple(items):
                return Row(tuple(self._values(items)))
            case ast.IfExp(ast.Compare(ast.NamedExpr(name, value), operators, rest), body, orelse):
                self.assign(name, self._value(value))
                result = self._value(ast.IfExp(ast.Compare(name, operators, rest), body, orelse))
                self.frame.names[name.id] = None  # other paths have not bound it
                return result
            case ast.IfExp(test, body, orelse):
                with self.given(condition := self._truth(test)):
                    one = self._value(body)
                with self.given(self.terms.no(condition)):
                    return either(condition, one, self._value(orelse), self.terms)
            case ast.BinOp(left, sign, right) if type(sign) in _ARITHMETIC:
                sides = self._value(left), self._value(right)
                return self._operators.calculate(_ARITHMETIC[type(sign)], *sides)
            case ast.Attribute(owner, name):
                return self._primitives.attribute(self._value(owner), name)
        raise Unmodelled(f"an expression that is not modelled ({type(node).__name__})")

    def _values(self, nodes: Iterable[ast.expr]) -> list[Object]:
        found: list[Object] = []
        for node in nodes:
            is_starred = isinstance(node, ast.Starred)
            value = self._value(node.value if isinstance(node, ast.Starred) else node)
            found += items_of(value) if is_starred else [value]
        return found

    def _invocation(self, function: ast.expr, arguments: list[ast.expr]) -> Object:
        match function, arguments:
            case ast.Attribute(owner, name), _:
                if isinstance(thing := self._value(owner), Given) and name == "bit_length":
                    return Given(self.terms.fresh("Value"))
                given = self._values(arguments)
                if (result := self._primitives.method(thing, name, given)) is not None:
                    return result
                return self.call(self._primitives.attribute(thing, name), given)
            case ast.Name(outer), [ast.Call(ast.Name(inner), [test, *rows], [])] if (
                self._is(outer, all) and self._is(inner, map) and rows
            ):
                callee, columns = self._value(test), map(items_of, self._values(rows))
                return self._all_pass(self.call(callee, x) for x in zip(*columns, strict=False))
            case ast.Name(outer), [
                ast.GeneratorExp(test, [ast.comprehension(target, iterable, [], 0)])
            ] if self._is(outer, all):
                return self._all_pass(self._each(test, target, items_of(self._value(iterable))))
            case ast.Name(outer), [ast.Call() as generator] if self._is(outer, list):
                return self._drained(generator)
            case ast.Name(outer), [ast.Call() as generator] if self._is(outer, tables.last_writes):
                return operations.last_writes(self.terms, self._drained(generator))
            case ast.Name(outer), [ast.Call(ast.Attribute(owner, "items"), [], [])] if self._is(
                outer, sorted
            ):
                whole = as_value(self._value(owner), self.terms)
                self._require(self.terms.test("is_object", whole))
                return operations.pairs_in_order(self.terms, whole)
        return self.call(self._value(function), self._values(arguments))

    def _each(self, test: ast.expr, target: ast.expr, items: Iterable[Object]) -> Iterator[Object]:
        """A generator expression, whose names are its own."""
        outer = self.frame
        for item in items:
            own = outer.locals | set(stored_in(target))
            self._frames.append(Frame(outer.function, own, outer.names.new_child()))
            self.assign(target, item)
            result = self._value(test)
            self._frames.pop()
            yield result

    def _drained(self, call: ast.Call) -> Term:
        """A generator is modelled only where it is made and used up at once."""
        callee = self._value(call.func)
        function = callee.value if isinstance(callee, Constant) else None
        if call.keywords or not inspect.isgeneratorfunction(function):
            raise Unmodelled("a list of something other than a line's writes")
        if not isinstance(function, FunctionType) or function not in self._code.loops:
            raise Unmodelled("a generator that is no line's loop")
        arguments = self._loop_call(function, self._values(call.args))
        self._refuse(loop_error(self.terms, function, *arguments))
        return loop_result(self.terms, function, "Value", *arguments)

    def _loop_call(self, function: FunctionType, given: Sequence[Object]) -> tuple[Term, ...]:
        arguments = tuple(as_value(one, self.terms) for one in given)
        self.loop_calls.append(LoopCall(self.path(), function, arguments))
        return arguments

    def look_up(self, name: str) -> Object:
        if name not in self.frame.locals:
            namespace = self.frame.function.__globals__
            return global_in(namespace if name in namespace else vars(builtins), name)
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

    def _all_pass(self, tests: Iterator[Object]) -> Term:
        """`all`, which stops at the first failure. Each test is executed as it is drawn."""
        passed = TRUE
        while True:
            with self.given(passed):
                if (result := next(tests, None)) is None:
                    return passed
            passed = self.terms.all([passed, as_truth(result, self.terms)])

    def call(self, callee: Object, arguments: Sequence[Object]) -> Object:
        function = callee.value if isinstance(callee, Constant) else None
        if type(function) is functools.partial and not function.keywords:
            return self.call(Constant(function.func), [*map(Constant, function.args), *arguments])
        if (result := self._primitives.call(function, arguments)) is not None:
            return result
        if not isinstance(function, FunctionType) or inspect.isgeneratorfunction(function):
            raise Unmodelled("a call of something that is not modelled")
        if sort := self._code.loops.get(function):
            return loop_result(self.terms, function, sort, *self._loop_call(function, arguments))
        return self._enter(function, arguments)


def stored_in(tree: ast.AST) -> list[str]:
    names = (n for n in ast.walk(tree) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store))
    return list(dict.fromkeys(name.id for name in names))


@functools.lru_cache(maxsize=32)
def _tree_of(helper: FunctionType) -> ast.FunctionDef:
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(helper.__code__)))
    except (OSError, SyntaxError):
        raise Unmodelled(f"a call of `{helper.__name__}`, whose source cannot be read") from None
    match tree.body:
        case [ast.FunctionDef(decorator_list=[]) as definition]:
            return definition
    raise Unmodelled("something other than one plain function")
