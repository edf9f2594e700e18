"""A parse tree as a term or a formula: its names resolved, its macros expanded, and checked."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from lark import Token

from hitherto_spec import limits
from hitherto_spec.guards import declarations, placement, syntax
from hitherto_spec.guards.macros import Expander
from hitherto_spec.guards.parse_trees import (
    ParseTree,
    blaming,
    first_token,
    is_literal,
    read_path,
    read_pattern,
    read_seconds,
    read_value,
    too_deep,
)
from hitherto_spec.guards.syntax import Formula, GuardFile, Node, Term
from hitherto_spec.guards.tokens import KEYWORDS, error_at, unquote
from hitherto_spec.text import counted, did_you_mean

_Node = TypeVar("_Node", bound=Node)

_INFIXED = ("iff", "implies", "or", "and", "since")
FORMULA_RULES = (*_INFIXED, "prefixed", "at", "on", "defined", "comparison")
_LOOPING: dict[str, Any] = {"all": syntax.All, "any": syntax.Any_, "sum": syntax.Sum}
FUNCTIONS = {
    "all": "all(x > 0 for x in xs)",
    "any": "any(x > 0 for x in xs)",
    "sum": "sum(x for x in xs)",
    "len": "len(xs)",
    "old": "old(NAME)",
    "now": "now()",
    "instant": "instant(text)",
}


class Expressions:
    """Builds terms and formulas against what a file has declared and defined so far."""

    def __init__(self, known: GuardFile) -> None:
        self.lifelines = dict.fromkeys(known.lifelines)
        self.variables = dict(known.variables)
        self.definitions = dict(known.definitions)
        self.macros = dict(known.macros)
        self.kept = dict(known.kept)
        # The definitions, macros and kept names that are not yet complete, with their keywords.
        self.ahead: dict[str, str] = {}
        self._bound: dict[str, bool] = {}  # the names in scope, and whether a loop binds each
        self._expander = Expander(self.macros)
        self._depths: dict[Node, int] = {}  # of names and calls
        self._checked_calls: set[syntax.Call] = set()

    def lifeline(self, token: Token) -> str:
        with blaming(token):
            declarations.check_lifeline(self.lifelines, unquote(token))
        return unquote(token)

    @contextmanager
    def scope(self) -> Iterator[None]:
        outer = dict(self._bound)
        yield
        self._bound = outer

    def bind(self, names: Sequence[Token], *, by_loop: bool) -> tuple[str, ...]:
        met: set[str] = set()
        for name in names:
            if name in met:
                raise error_at(name, f"`{name}` is given twice", "rename one of them")
            met.add(name)
            self._bound[str(name)] = by_loop
        return tuple(map(str, names))

    def loop(self, tree: ParseTree, depth: int) -> syntax.Loop:
        """Its names stay bound to the end of the current `scope`."""
        *given, _, over, condition = tree.children
        whole = self.term(over, depth)
        names = self.bind([name for name in given if name is not None], by_loop=True)
        test = syntax.TRUE if condition is None else self.formula(condition, depth)
        return syntax.Loop(names, whole, test)

    def formula(self, tree: ParseTree, depth: int) -> Formula:
        if depth > limits.NESTING:
            raise too_deep(first_token(tree))
        rule, children = str(tree.data), tree.children
        if rule in _INFIXED or rule == "prefixed":
            words = [child for child in children if isinstance(child, Token)]
            trees = [child for child in children if not isinstance(child, Token)]
            operator = syntax.SPELT[words[0]]
            if operator.arity == 2 and len(words) > 1:
                first, second = (syntax.SPELT[token].spellings[0] for token in words[:2])
                hint = f"add parentheses: `(a {first} b) {second} c`, or `a {first} (b {second} c)`"
                raise error_at(words[1], f"`{first}` does not chain", hint)
            parts = [self.formula(one, depth + 1) for one in trees if one.data != "window"]
            if len(parts) == len(trees):
                return self._checked(operator.apply(*parts), words[0])
            if operator.word not in syntax.WINDOWED:
                hint = "only `once`, `historically` and `since` take `within`"
                raise error_at(words[0], f"`{words[0]}` has no window", hint)
            windowed: Formula = syntax.WINDOWED[operator.word].node(read_seconds(trees[-2]), *parts)
            return self._checked(windowed, words[0])
        if rule == "at":
            at = syntax.At(self.lifeline(children[1]), self.formula(children[2], depth + 1))
            return self._checked(at, tree)
        if rule == "on":
            return syntax.On(self.lifeline(children[1]))
        if rule == "defined":
            return self._checked(syntax.Defined(self.term(children[1], depth)), tree)
        if rule == "comparison":
            return self._checked(self._comparison(children, depth), tree)
        if (named := self._named(tree, depth)) is not None:
            return named
        node = self.primary(tree, depth)
        if not isinstance(node, Term):
            return node
        if isinstance(node, syntax.Literal) and isinstance(node.value, bool):
            return syntax.Constant(node.value)
        return self._checked(syntax.Compare("==", node, syntax.Literal(True)), tree)

    def _comparison(self, children: list[Any], depth: int) -> syntax.Atom:
        if len(children) > 3:
            hint = "join two comparisons with `and`, as in `1 < x and x < 3`, or add parentheses"
            raise error_at(first_token(children[3]), "comparisons do not chain", hint)
        left, relation, right = children
        operator = (
            "not in" if len(relation.children) == 2 else syntax.SPELT[relation.children[0]].word
        )
        if operator == "matches":
            return syntax.Matches(self.term(left, depth), read_pattern(right))
        return syntax.Compare(operator, self.term(left, depth), self.term(right, depth))

    def _named(self, tree: ParseTree, depth: int) -> Formula | None:
        token = first_token(tree)
        if tree.data != "variable" or len(tree.children) > 1 or token.type != "NAME":
            return None
        name = str(token)
        if name in self._bound or name in self.macros or name in self.kept:
            return None
        if name in self.definitions:
            return self._shallow(syntax.Named(name), depth, token)
        if name in self.ahead:
            raise _too_early(token, name)
        if self.variables and name not in self.variables:
            known = [*self.variables, *self.definitions, *self.macros, *self.kept]
            hint = did_you_mean(name, known, "declare it with `var`")
            raise error_at(token, f"`{name}` is not declared", hint)
        return None

    def term(self, tree: ParseTree, depth: int) -> Term:
        node = None if tree.data in FORMULA_RULES else self.primary(tree, depth)
        if not isinstance(node, Term):
            hint = "combine formulas with `and`, `or` or `<->`, or write `(true if f else false)`"
            raise error_at(first_token(tree), "expected a term, but found a formula", hint)
        return node

    def primary(self, tree: ParseTree, depth: int) -> Node:
        """A term; or a formula that is written like one, as a call is."""
        if depth > limits.NESTING:
            raise too_deep(first_token(tree))
        children, deeper = tree.children, itertools.repeat(depth + 1)
        node: Node
        match tree.data:
            case _ if is_literal(tree):
                return syntax.Literal(read_value(tree))
            case "label":
                return syntax.Label()
            case "variable":
                return self._path(None, children, depth)
            case "remote":
                return self._path(self.lifeline(children[1]), children[2:], depth)
            case "field":
                whole = self.term(children[0], depth + 1)
                return self._fields(whole, read_path(children[1:]).split("."), depth, children[1])
            case "arithmetic":
                left, right = map(self.term, children[::2], deeper)
                node = syntax.Arithmetic(syntax.SPELT[children[1]].word, left, right)
            case "list":
                node = syntax.list_of(list(map(self.term, children[1:], deeper)))
            case "index":
                written = children[1].children[1:]
                whole = self.term(children[0], depth + 1)
                deeper = itertools.repeat(depth + min(len(written), 2))
                keys = list(map(self.term, written, deeper))
                node = syntax.Index(whole, keys[0] if len(keys) == 1 else syntax.list_of(keys))
            case "conditional":
                then, otherwise = map(self.term, children[::2], deeper)
                node = syntax.Conditional(self.formula(children[1], depth + 1), then, otherwise)
            case "looping":
                return self._looping(children[0], children[1], children[2:], depth)
            case _:
                name, *arguments = children
                if name == "old" and len(arguments) == 1:
                    return self._old(arguments[0])
                return self._call(name, tuple(map(self.term, arguments, deeper)), depth)
        return self._checked(node, tree)

    def _looping(self, name: Token, body: ParseTree, trees: list[Any], depth: int) -> Node:
        if name not in _LOOPING:
            hint = "write `all`, `any` or `sum`; to count, `sum(1 for x in xs if f)`"
            raise error_at(name, f"`{name}` takes no loop", hint)
        with self.scope():
            loops = list(map(self.loop, trees, itertools.count(depth + 1)))
            node: Node = (self.term if name == "sum" else self.formula)(body, depth + len(loops))
        for loop in reversed(loops):
            node = self._checked(_LOOPING[name](loop, node), name)
        return node

    def _old(self, tree: ParseTree) -> Term:
        token = first_token(tree)
        is_name = tree.data == "variable" and len(tree.children) == 1 and token not in self._bound
        if not is_name or unquote(token) not in self.kept:
            hint = (
                "write `keep NAME = term`, and then `old(NAME)`, `old(NAME)[key]` or `old(NAME).f`"
            )
            raise error_at(token, "`old` takes a kept name", hint)
        return syntax.Old(unquote(token))

    def _call(self, token: Token, arguments: tuple[Term, ...], depth: int) -> Node:
        name = str(token)
        match name, arguments:
            case "len", [term]:
                return self._checked(syntax.Length(term), token)
            case "instant", [term]:
                return self._checked(syntax.Instant(term), token)
            case "now", []:
                return syntax.Now()
        if name in FUNCTIONS:
            raise error_at(token, f"`{name}` is misused", f"write `{FUNCTIONS[name]}`")
        if name in self.ahead:
            raise error_at(token, f"`{name}` is used before it is defined", _NO_RECURSION)
        if name not in self.macros or not (arguments or self.macros[name].parameters):
            callable_ = [*FUNCTIONS, *(one.name for one in self.macros.values() if one.parameters)]
            hint = did_you_mean(name, callable_, f"define it with `let {name}(x) = ...`")
            raise error_at(token, f"there is no function `{name}`", hint)
        return self._expanded(token, arguments, depth)

    def _expanded(self, token: Token, arguments: tuple[Term, ...], depth: int) -> Node:
        macro = self.macros[token]
        if len(arguments) != len(macro.parameters):
            wanted = counted(len(macro.parameters), "argument")
            shape = f"({', '.join(macro.parameters)})" if macro.parameters else ""
            raise error_at(token, f"`{token}` takes {wanted}", f"write `{token}{shape}`")
        # Before it is expanded, so that no expansion can exhaust Python's stack.
        self._shallow(macro.body, depth + _CALL_LEVELS, token)
        with blaming(token):
            call = self._expander.call(macro.name, arguments)
        return self._checked(self._shallow(call, depth, token), token)

    def _path(self, lifeline: str | None, segments: list[Token], depth: int) -> Node:
        token = segments[0]
        first = token.removeprefix(".")  # as written: in backticks, it is no keyword or `let`
        if lifeline is not None and segments == [".event"]:
            return syntax.Remote(lifeline, syntax.Label())
        if first in KEYWORDS:
            hint = "put a variable of that name in backticks"
            raise error_at(token, f"`{first}` is reserved", hint)
        path = read_path(segments)
        name, *keys = path.split(".")
        if lifeline is None and first in self._bound:
            return self._fields(syntax.Bound(name), keys, depth, token)
        if lifeline is None and first in self.macros:
            call = self._expanded(token, (), depth + len(keys))
            assert isinstance(call, Term)  # a formula with no parameters is a definition
            return self._fields(call, keys, depth, token)
        if lifeline is None and self.ahead.get(first) == "macro":
            raise _too_early(token, name)
        if name in self.kept:
            if name in self.ahead:
                hint = f"move this below it, or write `old({name})` for the previous event's value"
                raise error_at(token, f"`{name}` is read before its last `keep` or `drop`", hint)
            kept = syntax.Kept(name) if lifeline is None else syntax.RemoteKept(lifeline, name)
            return self._fields(kept, keys, depth, token)
        if len(segments) == 1 and (first in self.definitions or first in self.macros):
            hint = f"write `{first}` or `@A({first})`; for a variable of that name, use backticks"
            what = "a `let`, not a variable" if first in self.macros else "a formula, not a term"
            raise error_at(token, f"`{first}` is {what}", hint)
        if self.variables:
            with blaming(token):
                declarations.type_of(self.variables, path)
        variable = syntax.Variable(path)
        return variable if lifeline is None else syntax.Remote(lifeline, variable)

    def _fields(self, term: Term, keys: list[str], depth: int, token: Token) -> Term:
        for key in keys:
            term = self._checked(syntax.Index(term, syntax.Literal(key)), token)
        return self._shallow(term, depth, token)

    def _shallow(self, node: _Node, depth: int, token: Token) -> _Node:
        if depth + self._depth(node) > limits.NESTING:
            raise too_deep(token)
        return node

    def _depth(self, node: Node) -> int:
        """Its levels, as G10 counts them."""
        if isinstance(node, syntax.Named | syntax.Call):
            if node not in self._depths:
                if isinstance(node, syntax.Named):
                    self._depths[node] = 1 + self._depth(self.definitions[node.name].body)
                else:
                    inner = (node.body, *node.arguments)
                    self._depths[node] = _CALL_LEVELS + max(map(self._depth, inner))
            return self._depths[node]
        level = 0 if isinstance(node, syntax.Atom) else 1
        return level + max(map(self._depth, syntax.children(node)), default=-1)

    def _checked(self, node: _Node, place: ParseTree | Token) -> _Node:
        """`node`, whose children are checked already, except in a call's expansion."""
        looped = [name for name, by_loop in self._bound.items() if by_loop]
        if not (looped or self.variables or self.kept):
            return node
        with blaming(place):
            if looped and isinstance(node, syntax.Temporal | syntax.At | syntax.Call):
                placement.check_reach(node, looped)
            pending: list[Node] = [node]
            while pending:
                part = pending.pop()
                if isinstance(part, syntax.Call):
                    if part in self._checked_calls:
                        continue
                    self._checked_calls.add(part)
                placement.check_tables(part, self.kept)
                declarations.check_collection(self.variables, part)
                if self.variables and isinstance(part, syntax.Atom):
                    declarations.check_atom(self.variables, part)
                if isinstance(node, syntax.Call):
                    pending += syntax.children(part)
        return node


_CALL_LEVELS = 2
_NO_RECURSION = "move its definition up; a `let` cannot use itself"


def _too_early(token: Token, name: str) -> Exception:
    hint = "move its definition up; or, for a variable of that name, use backticks"
    return error_at(token, f"`{name}` is used before it is defined", hint)
