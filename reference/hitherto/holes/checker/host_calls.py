"""Calls out of the sandbox, nested holes among them: where they may stand, and what they see.

The sandbox cannot wait for the host inside a callback, so such a call is made only directly.
"""

import ast
import contextlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from inspect import Parameter

from hitherto.holes.checker import syntax
from hitherto.holes.checker.facts import SCOPE, Facts, is_named
from hitherto.holes.checker.source import fault, mark, place_of
from hitherto.holes.marks import Capability, Classified
from hitherto.holes.outcomes import Diagnostic, Halt
from hitherto.holes.scopes.functions import Function
from hitherto.holes.scopes.scope import Scope, is_name
from hitherto.values import shapes as s
from hitherto.values.annotations import Unsupported

NESTING = ("__agent__", "__parallel__")

# These take every item of a generator expression at once, so it is as good as a list.
_EXHAUSTING = {
    *(
        f"builtins.{name}"
        for name in ("dict", "frozenset", "list", "set", "sorted", "sum", "tuple")
    ),
    *("builtins.max", "builtins.min", "collections.Counter"),
}


class HostCalls:
    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        # True if it may have an effect; False if it only makes a record or maps a secret.
        self.callees: dict[ast.expr, bool] = {}
        for node in facts.nodes:
            if isinstance(node, ast.expr) and (acts := self._acts(node)) is not None:
                self.callees[node] = acts
        self._through = self._through_helpers()

    def faults(self) -> Iterator[Diagnostic]:
        for node, acts in (self.callees | self._through).items():
            name = ast.unparse(node).strip("_") if is_named(node, *NESTING) else ast.unparse(node)
            subject = f"`{name}`" + ", which calls the scope," * (node in self._through)
            if not self._facts.is_called(node):
                if not (self._is_handed_down(node) or (not acts and self._is_mapped(node))):
                    yield fault("L8", f"{subject} can only be called: use a loop", node)
            elif where := self._callback_around(node, acts):
                message = f"{subject} cannot be called in {where}: use a loop, or a list"
                yield fault("L8", f"{message} comprehension", node)
        for node in self.callees:
            call = self._facts.parents[node]
            call = self._facts.parents[call] if isinstance(call, ast.Subscript) else call
            if isinstance(call, ast.Call) and self._facts.is_called(node):
                yield from self._arguments(node, call)
        yield from self._misplaced()

    def _misplaced(self) -> Iterator[Diagnostic]:
        """A lazy generator expression is run as a lambda."""
        for node in self._facts.nodes:
            if isinstance(node, ast.NamedExpr) and self._callback_around(node, True, lambdas=False):
                yield fault("L9", "`:=` cannot be used in this generator expression", node)
            lazy = isinstance(node, ast.GeneratorExp) and self.is_lazy(node)
            if (lazy or isinstance(node, ast.Lambda)) and any(
                isinstance(outer, ast.FormattedValue) and child is outer.format_spec
                for outer, child in self._facts.around(node)
            ):
                yield fault("L9", "this cannot stand in a format: put it in a variable", node)

    def is_lazy(self, generator: ast.GeneratorExp) -> bool:
        call = self._facts.parents[generator]
        if not isinstance(call, ast.Call) or generator not in call.args[:1]:
            return True
        if isinstance(call.func, ast.Attribute) and call.func.attr == "join":
            return self._facts.type(call.func.value)[1] not in ("builtins.str", "builtins.bytes")
        target = self._facts.of(call.func).target
        keyed = any(keyword.arg == "key" for keyword in call.keywords)
        return target not in _EXHAUSTING or (keyed and target != "builtins.sorted")

    def _acts(self, node: ast.expr) -> bool | None:
        facts = self._facts
        if name := facts.given(node):
            if name in facts.scope.functions or name in NESTING:
                return True
            makes = facts.kind(node) in ("record", "text") and not self._names_a_class(node)
            return False if makes else None
        if isinstance(node, ast.Attribute) and self._function(node):
            return True
        return False if self._is_map(node) else None

    def _function(self, node: ast.expr) -> Function | None:
        facts, scope = self._facts, self._facts.scope
        if name := facts.given(node):
            return scope.functions.get(name)
        for option in facts.type(node.value).options() if isinstance(node, ast.Attribute) else ():
            thing = facts.thing(option.name)
            cls = thing._class if isinstance(thing, Capability) else thing
            for holder in (thing, *getattr(cls, "__mro__", ())):
                if method := scope.methods.get(holder, {}).get(getattr(node, "attr", "")):
                    return method
        return None

    def _is_map(self, node: ast.AST) -> bool:
        if not isinstance(node, ast.Attribute) or node.attr != "map":
            return False
        options = self._facts.type(node.value).options()
        return any(self._facts.thing(option.name) is Classified for option in options)

    def _is_mapped(self, node: ast.AST) -> bool:
        call = self._facts.parents[node]
        return isinstance(call, ast.Call) and node in call.args and self._is_map(call.func)

    def _names_a_class(self, node: ast.AST) -> bool:
        return tests_a_class(self._facts, node) or self._is_handed_down(node)

    def _is_handed_down(self, node: ast.AST) -> bool:
        """Whether it is a name of the scope, in the `scope=` of a nested hole."""
        around = [outer for outer, _ in self._facts.around(node)][:3]
        match around:
            case [ast.Dict(), ast.keyword("scope"), ast.Call(ast.Name(name))] if name in NESTING:
                return bool(self._facts.given(node))
        return False

    def _through_helpers(self) -> dict[ast.expr, bool]:
        """Each mention of one of the code's own functions that leads to a call out."""
        mentions: dict[str, list[ast.Name]] = defaultdict(list)
        for node in self._facts.nodes:
            if isinstance(node, ast.Name) and self._facts.type(node).kind == "function":
                is_own = not self._facts.of(node).target.startswith((SCOPE, "builtins."))
                mentions[node.id] += [node] * is_own
        found: dict[ast.expr, bool] = {}
        pending = list(self.callees.items())
        while pending:
            inner, acts = pending.pop()
            owners = (o for o, _ in self._facts.around(inner) if isinstance(o, ast.FunctionDef))
            for mention in mentions[next(owners).name]:
                if mention not in found or (acts and not found[mention]):
                    found[mention] = acts
                    pending.append((mention, acts))
        return found

    def _callback_around(self, node: ast.AST, acts: bool, lambdas: bool = True) -> str | None:
        outermost = None
        for outer, child in self._facts.around(node):
            if isinstance(outer, ast.FunctionDef):
                break
            if isinstance(outer, ast.comprehension):
                outermost = outer if child is outer.iter else None
            elif isinstance(outer, ast.Lambda):
                if not lambdas:
                    break
                if acts or not self._is_mapped(outer):
                    return "a lambda"
            elif isinstance(outer, ast.GeneratorExp):
                at_once = outermost is outer.generators[0]  # as its first iterable is
                if not at_once and self.is_lazy(outer):
                    return "this generator expression"
        return None

    def _arguments(self, callee: ast.expr, call: ast.Call) -> Iterator[Diagnostic]:
        starred = any(isinstance(given, ast.Starred) for given in call.args)
        if starred or any(keyword.arg is None for keyword in call.keywords):
            yield fault("L7", "`*` and `**` cannot be used in this call: name each argument", call)
            return
        function = self._function(callee)
        named = {keyword.arg or "": keyword.value for keyword in call.keywords}
        if function is None and not is_named(callee, *NESTING):
            return  # a record is validated when it is made
        wanted = _wanted(function, call.args, named) if function else {}
        for given in (*call.args, *named.values()):
            takes_any = wanted.get(given) in (s.ANY, s.ANYTHING)
            if self._facts.type(given).kind == "any" and not takes_any:
                message = "the type of this argument is unknown: convert it, as with `int(...)`"
                yield fault("L7", f"{message}, or assign it to an annotated variable", given)


def _wanted(
    function: Function, args: list[ast.expr], named: dict[str, ast.expr]
) -> dict[ast.expr, s.Shape]:
    try:
        bound = function.signature.bind(*args, **named).arguments
    except TypeError:  # a subclass's method may differ
        return {}
    wanted: dict[ast.expr, s.Shape] = {}
    for name, given in bound.items():
        parameter = function.signature.parameters[name]
        if parameter.kind is Parameter.VAR_KEYWORD:
            given = tuple(given.values())
        wanted |= dict.fromkeys(given if type(given) is tuple else [given], parameter.annotation)
    return wanted


def tests_a_class(facts: Facts, node: ast.AST) -> bool:
    """Whether it stands where `isinstance`, `except` or `case` expects a class."""
    for outer, child in facts.around(node):
        match outer:
            case ast.Tuple() | ast.BinOp(op=ast.BitOr()):
                continue
            case ast.Call(function, [_, classes]):
                return classes is child and facts.of(function).target == "builtins.isinstance"
        return isinstance(outer, ast.ExceptHandler | ast.MatchClass)
    return False


_FORMS = {"agent": "agent[T](task)", "parallel": "parallel[T](tasks)"}
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


@dataclass(frozen=True)
class Site:
    """One `agent[T](...)` or `parallel[T](...)`."""

    many: bool
    result: s.Shape
    inherits: bool  # it has no `scope=`, so it sees the parent's, and those variables that are set
    entries: dict[str, object]  # functions and types
    variables: dict[str, s.Shape]


class Casting(ast.NodeTransformer):
    """Writes `agent[T](task)` as a cast, which mypy can type for any T."""

    def __init__(self, nodes: list[ast.AST], scope: Scope, possible: bool) -> None:
        self._names = {node.id for node in nodes if type(node) is ast.Name} & _FORMS.keys()
        if self._names:
            self._names -= {*scope.entries, *(n for node in nodes for n in syntax.bound_by(node))}
        self._possible = possible
        self.needed = bool(self._names)
        self.faults: list[Diagnostic] = []

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        # mypy tells the type only of a name that is mentioned.
        self.generic_visit(node)
        node.body[:0] = [ast.Expr(ast.Name(name, ast.Load())) for name in _parameters(node)]
        return node

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if node.id in self._names:
            self.faults.append(fault("L10", f"write `{_FORMS[node.id]}`, with a type", node))
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        match node.func:
            case ast.Subscript(ast.Name(name), result) if name in self._names:
                node.func = ast.Name(f"__{name}__", ast.Load())
            case _:
                return self.generic_visit(node)
        self.generic_visit(node)
        if not self._possible:
            self.faults.append(fault("L10", "there is no model to fill this hole", node))
        for keyword in node.keywords:
            keys = keyword.value.keys if isinstance(keyword.value, ast.Dict) else [None]
            if keyword.arg != "scope" or not all(is_name(getattr(k, "value", 0)) for k in keys):
                message = 'after its task, a nested hole takes only `scope={"name": value, ...}`'
                self.faults.append(fault("L10", message, node))
        if name == "parallel":
            result = ast.Subscript(ast.Name("__list__", ast.Load()), result, ast.Load())
        cast = ast.Call(ast.Name("__cast__", ast.Load()), [result, node], [])
        mark(cast, place_of(node))
        return cast


def sites(facts: Facts) -> dict[ast.Call, Site]:
    """By the cast. Raises Halt."""
    found = {}
    for node in facts.nodes:
        if isinstance(node, ast.Call) and is_named(node.func, *NESTING):
            cast = facts.parents[node]
            assert isinstance(cast, ast.Call)
            try:
                found[cast] = _site(facts, cast, node)
            except Unsupported as error:
                message = f"in this nested hole, {error.message}"
                raise Halt("refused", fault("L10", message, node)) from None
    return found


def _site(facts: Facts, cast: ast.Call, call: ast.Call) -> Site:
    scope, many = facts.scope, is_named(call.func, "__parallel__")
    result = facts.shape(facts.type(cast).inner()[0] if many else facts.type(cast))
    scope.refuse_handles(result)
    if not call.keywords:
        entries = {n: entry for n, entry in scope.entries.items() if n not in scope.variables}
        return Site(many, result, True, entries, _variables(facts, call))
    entries, variables = {}, {}
    listed = call.keywords[0].value
    assert isinstance(listed, ast.Dict)
    for key, value in zip(listed.keys, listed.values, strict=True):
        name = getattr(key, "value", "")
        if given := facts.given(value):
            entries[name] = scope.entries.get(given) or facts.thing(SCOPE + given)
        else:
            variables[name] = facts.shape(facts.type(value))
    return Site(many, result, False, entries, variables)


def _variables(facts: Facts, call: ast.Call) -> dict[str, s.Shape]:
    """Those that can be named there, and whose values can leave the sandbox."""
    hidden: set[str] = set()
    found: dict[str, s.Shape] = {}
    for block in _blocks(facts, call):
        is_hole = block not in facts.parents
        own = [node for node in facts.nodes if next(_blocks(facts, node), None) is block]
        bound = {name for node in own for name in syntax.bound_by(node)} - hidden
        bound -= {name for node in own if isinstance(node, ast.Nonlocal) for name in node.names}
        hidden |= bound
        if is_hole:
            given = facts.scope.variables
            found |= {name: known.shape for name, known in given.items() if name in bound}
        for node in own:
            if isinstance(node, ast.Name) and node.id in bound - {"_"} and node.id not in found:
                with contextlib.suppress(Unsupported):
                    if declared := facts.of(node).declared:
                        found[node.id] = facts.shape(declared)
    return found


def _blocks(facts: Facts, node: ast.AST) -> Iterator[ast.AST]:
    """The functions and comprehensions whose variables it can see, from the innermost."""
    first_iterable = None
    for outer, child in facts.around(node):
        if isinstance(outer, ast.comprehension):
            first_iterable = outer if child is outer.iter else None
        elif isinstance(outer, ast.FunctionDef | ast.Lambda) or (
            isinstance(outer, _COMPREHENSIONS) and first_iterable is not outer.generators[0]
        ):
            yield outer


def _parameters(function: ast.FunctionDef) -> list[str]:
    given = function.args
    every = (*given.posonlyargs, *given.args, given.vararg, *given.kwonlyargs, given.kwarg)
    return [parameter.arg for parameter in every if parameter is not None]
