"""Guard text to its syntax tree, with every check that needs no run.

Two passes. `parse_tree` feeds tokens one at a time to the LALR parser that Lark makes of
grammar.lark, so that it can bound nesting as it goes, and name the likely slip when a token does
not fit. `_Builder` then tells terms from formulas, resolves names, and checks the declarations.
"""

import functools
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import resources
from typing import Any, Protocol, TypeVar, assert_never

from lark import Lark, Token, UnexpectedToken
from lark.lexer import Lexer

from hitherto_spec import limits
from hitherto_spec.errors import GuardError, HithertoError
from hitherto_spec.guards import declarations, syntax
from hitherto_spec.guards.syntax import Definition, Formula, GuardFile, Term, Type
from hitherto_spec.guards.tokens import KEYWORDS, error_at, tokens, unquote
from hitherto_spec.regexes.matching import Regex
from hitherto_spec.text import clip, closest, did_you_mean
from hitherto_spec.values import Value, read_number

# An open operator or bracket holds at most three places on the parser's stack, so a deeper stack
# is past the limit, and there is no need to read the rest of the text.
_DEEPEST_STACK = 6 * limits.NESTING + 20

_DECLARING = ("lifelines", "var", "let", "guard", "invariant")
_SLIPS = {
    "is": "write `== null`, or `not defined(x)` for an unset variable",
    "always": "an invariant is checked at every event; `historically f` looks back",
    "implies": "write `->`",
    "contains": "write `item in whole`",
}
_EXPECTED = {
    "_CLOSE": "`)`",
    "_CLOSE_LIST": "`]`",
    "_COLON": "`:`",
    "_IS": "`=`",
    "_OPEN": "`(`",
    "IN": "`in`",
}


class ParseTree(Protocol):
    data: str  # the rule's name in grammar.lark
    children: list[Any]  # its tokens and subtrees


class _FedByHand(Lexer):
    def __init__(self, _: object) -> None:
        pass

    def lex(self, *_: Any) -> Iterator[Token]:
        return iter(())


@functools.cache
def _parser() -> Lark:
    grammar = resources.files(__package__).joinpath("grammar.lark").read_text("utf-8")
    return Lark(grammar, parser="lalr", lexer=_FedByHand, start=["file", "formula"])


def too_deep(token: Token) -> GuardError:
    return error_at(token, f"nesting is deeper than the limit of {limits.NESTING}")


def parse_tree(text: str, start: str) -> ParseTree:
    parser = _parser().parse_interactive("", start=start)
    brackets = 0
    previous = Token("", "")
    for token in tokens(text):
        if token.type in ("_OPEN", "OPEN_LIST"):
            brackets += 1
            if brackets > limits.NESTING and previous.type not in ("ON", "DEFINED"):
                raise too_deep(token)
        elif token.type in ("_CLOSE", "_CLOSE_LIST"):
            brackets -= 1
        if len(parser.parser_state.state_stack) > _DEEPEST_STACK:
            raise too_deep(token)
        try:
            tree: ParseTree = parser.feed_token(token)
        except UnexpectedToken:
            raise _unexpected(token, previous, _accepted(parser)) from None
        previous = token
    return tree


def _accepted(parser: Any) -> set[str]:
    return set(parser.accepts())


def _unexpected(token: Token, previous: Token, accepted: set[str]) -> GuardError:
    found = "the end of the text" if token.type == "$END" else f"`{clip(token, 40)}`"
    message = f"expected {_expectation(accepted)}, but found {found}"
    return error_at(token, message, _mend(token, previous, accepted))


def _expectation(accepted: set[str]) -> str:
    if "EVENT" in accepted:
        return "a formula" if "NOT" in accepted else "a term"
    if "NAME" in accepted:
        return "a type" if "NUMBER" in accepted else "a name"
    if "NUMBER" in accepted:
        return "a literal" if "STRING" in accepted else "a number"
    options = ["an operator"] if accepted & {"AND", "SUM"} else []
    options += [text for name, text in _EXPECTED.items() if name in accepted and name != "IN"]
    options += ["a declaration"] if "LET" in accepted else []
    return " or ".join(options) or _EXPECTED["IN"]


def _mend(token: Token, previous: Token, accepted: set[str]) -> str:
    if token.type == "_IS" and "RELATION" in accepted:
        return "compare with `==`"
    if token.type == "_BAR" and "OR" in accepted:
        return "write `or`"
    if "FIELD" in accepted and "_OPEN" in accepted:
        return 'write `@A(formula)` or `@A.variable`, and quote an unusual name: @"kv-node"'
    for word in (token, previous):
        if word.type == "NAME" and word.lower() in KEYWORDS:
            return f"keywords are in lower case: `{word.lower()}`"
    if slip := _SLIPS.get(token) or _SLIPS.get(previous):
        return slip
    if previous.type in ("NAME", "FIELD") and token.type in ("OPEN_LIST", "_OPEN"):
        return "there is no indexing, and there are no functions: set a variable of its own"
    if token.type == "NAME" and "LET" in accepted:
        if keyword := closest(token, _DECLARING):
            return f"did you mean `{keyword}`?"
        return "a declaration starts with `guard NAME:`, `invariant NAME:`, `let` or `var`"
    if previous.type == "MINUS" and accepted == {"NUMBER"}:
        return "to negate a term, subtract it from 0"
    if token.type in ("NOT", "PREFIX") and "EVENT" in accepted:
        return f"`{token}` takes a formula, and a comparison takes terms"
    if token in KEYWORDS and "NAME" in accepted:
        return f"`{token}` is reserved: put a variable in backticks, a lifeline in double quotes"
    if previous in KEYWORDS and token.type in ("RELATION", "IN", "FIELD"):
        return f"`{previous}` is reserved: put a variable of that name in backticks"
    return ""


_Result = TypeVar("_Result")

_CONSTANTS = {"true": True, "false": False, "null": None, "none": None}
_INFIXED = ("iff", "implies", "or", "and", "since")
_TERMS = ("scalar", "list", "variable", "label", "remote", "arithmetic")


def parse_guards(text: str, file: str | None = None) -> GuardFile:
    """Parse a guard file. `file` is its name in errors."""
    return _parse(text, file, "file", _Builder(GuardFile()).guard_file)


def parse_formula(text: str, file: str | None = None, within: GuardFile | None = None) -> Formula:
    """Parse one formula, which may use the names of `within` and must obey its declarations."""
    builder = _Builder(GuardFile() if within is None else within)
    return _parse(text, file, "formula", lambda tree: builder.formula(tree.children[0], 0))


def too_large(file: str | None) -> GuardError:
    message = f"the guards are larger than the limit of 1 MB ({limits.GUARD_FILE_BYTES:,} bytes)"
    return GuardError(message, file=file)


def _parse(
    text: str, file: str | None, start: str, build: Callable[[ParseTree], _Result]
) -> _Result:
    size = len(text[: limits.GUARD_FILE_BYTES + 1].encode("utf-8", "replace"))
    if size > limits.GUARD_FILE_BYTES:
        raise too_large(file)
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    try:
        return build(parse_tree(text, start))
    except GuardError as error:
        raise GuardError._from(error, file) from None


def _first_token(node: ParseTree | Token) -> Token:
    while not isinstance(node, Token):
        node = node.children[0]
    return node


@contextmanager
def _blaming(node: ParseTree | Token) -> Iterator[None]:
    try:
        yield
    except HithertoError as error:
        token = _first_token(node)
        raise GuardError._from(error, None, token.line, token.column) from None


def _value(tree: ParseTree) -> Value:
    if tree.data == "list":
        return [_value(member) for member in tree.children[1:]]
    token = tree.children[-1]
    if token.type == "STRING":
        return unquote(token)
    if token.type == "CONSTANT":
        return _CONSTANTS[token.lower()]
    with _blaming(tree):
        return read_number("".join(tree.children))


def _path(segments: list[Token]) -> str:
    path = ".".join(map(unquote, segments))
    if path.count(".") > limits.NESTING:
        raise too_deep(segments[0])
    return path


def _type(nodes: list[Any]) -> Type:
    if not isinstance(nodes[0], Token):
        return Type("choice", tuple(syntax.Literal(_value(node)) for node in nodes))
    if nodes[0] not in syntax.TYPE_NAMES:
        hint = 'use bool, int, number, str, any, or literals such as "a" | "b"'
        raise error_at(nodes[0], f"unknown type `{nodes[0]}`", hint)
    return Type(str(nodes[0]))


def _pattern(node: ParseTree) -> str:
    token = _first_token(node)
    if node.data != "scalar" or token.type != "STRING":
        raise error_at(token, "`matches` needs a quoted regex on its right")
    pattern = unquote(token)
    if "\b" in pattern:
        hint = f"for a word boundary, use a raw string: r{token}"
        raise error_at(token, "in a plain string, `\\b` is a backspace", hint)
    try:
        compile_pattern(pattern)
    except (re.error, OverflowError, RecursionError, ValueError) as error:
        raise error_at(token, f"this regex is not valid: {error}") from None
    return pattern


@functools.lru_cache(maxsize=512)
def compile_pattern(pattern: str, flags: int = 0) -> Regex:
    return Regex(pattern, flags)


class _Builder:
    """Builds formulas against the declarations and the definitions met so far."""

    def __init__(self, known: GuardFile) -> None:
        self._lifelines = dict.fromkeys(known.lifelines)
        self._variables = dict(known.variables)
        self._definitions: dict[str, Definition] = {}
        self._depths: dict[str, int] = {}
        self._taken: dict[str, Token] = {}
        for definition in known.definitions.values():
            self._define(definition)

    def guard_file(self, tree: ParseTree) -> GuardFile:
        # Declarations hold for the whole file, wherever they stand.
        for item in tree.children:
            if item.data == "lifelines":
                for token in item.children[1:]:
                    with _blaming(token):
                        declarations.check_lifeline((), unquote(token))
                    self._lifelines[self._claim(unquote(token), token)] = None
            elif item.data == "var":
                segments = item.children[1].children
                name = self._claim(_path(segments), segments[0])
                self._variables[name] = _type(item.children[2:])
            else:
                self._claim(str(item.children[1]), item.children[1])
        for item in tree.children:
            if item.data in ("let", "asked"):
                keyword, name, *at, body = item.children
                lifeline = self._lifeline(at[0]) if at else None
                formula = self.formula(body, 0)
                self._define(Definition(str(keyword), str(name), formula, lifeline, keyword.line))
        return GuardFile(tuple(self._lifelines), self._variables, self._definitions)

    def _claim(self, name: str, token: Token) -> str:
        if name in self._taken:
            message = f"`{name}` is already declared on line {self._taken[name].line}"
            raise error_at(token, message, "rename one of them")
        self._taken[name] = token
        return name

    def _define(self, definition: Definition) -> None:
        self._definitions[definition.name] = definition
        self._depths[definition.name] = self._depth(definition.body)

    def _depth(self, node: Formula | Term) -> int:
        match node:
            case syntax.Named(name):
                return 1 + self._depths[name]
            case syntax.Compare(_, left, right):
                return max(self._depth(left), self._depth(right))
            case syntax.Arithmetic(_, left, right):
                return 1 + max(self._depth(left), self._depth(right))
            case syntax.Matches(term) | syntax.Defined(term):
                return self._depth(term)
            case syntax.Literal() | syntax.Variable() | syntax.Label() | syntax.Remote():
                return 0
            case syntax.Constant() | syntax.On():
                return 0
        if isinstance(node, syntax.Connective | syntax.At):
            return 1 + max(map(self._depth, syntax.operands(node)))
        assert_never(node)

    def _lifeline(self, token: Token) -> str:
        with _blaming(token):
            declarations.check_lifeline(self._lifelines, unquote(token))
        return unquote(token)

    def formula(self, tree: ParseTree, depth: int) -> Formula:
        if depth > limits.NESTING:
            raise too_deep(_first_token(tree))
        rule, children = str(tree.data), tree.children
        if rule in _INFIXED:
            operator = syntax.SPELT[children[1]]
            if operator.arity == 2 and len(children) > 3:
                first, second = (syntax.SPELT[token].spellings[0] for token in children[1:4:2])
                hint = f"add parentheses: `(a {first} b) {second} c`, or `a {first} (b {second} c)`"
                raise error_at(children[3], f"`{first}` does not chain", hint)
            return operator.apply(*[self.formula(child, depth + 1) for child in children[::2]])
        if rule == "prefixed":
            return syntax.SPELT[children[0]].apply(self.formula(children[1], depth + 1))
        if rule == "at":
            return syntax.At(self._lifeline(children[1]), self.formula(children[2], depth + 1))
        if rule == "on":
            return syntax.On(self._lifeline(children[1]))
        if rule == "defined":
            return syntax.Defined(self._term(children[1], depth))
        if rule == "comparison":
            return self._checked(self._comparison(children, depth), tree)
        return self._bare(tree, depth)

    def _comparison(self, children: list[Any], depth: int) -> syntax.Atom:
        if len(children) > 3:
            hint = "join two comparisons with `and`, as in `1 < x and x < 3`, or add parentheses"
            raise error_at(_first_token(children[3]), "comparisons do not chain", hint)
        left, relation, right = children
        operator = (
            "not in" if len(relation.children) == 2 else syntax.SPELT[relation.children[0]].word
        )
        if operator == "matches":
            return syntax.Matches(self._term(left, depth), _pattern(right))
        return syntax.Compare(operator, self._term(left, depth), self._term(right, depth))

    def _bare(self, tree: ParseTree, depth: int) -> Formula:
        token = _first_token(tree)
        if tree.data == "variable" and len(tree.children) == 1 and token.type == "NAME":
            name = str(token)
            if name in self._definitions:
                if depth + 1 + self._depths[name] > limits.NESTING:
                    raise too_deep(token)
                return syntax.Named(name)
            if name in self._taken and name not in self._variables and name not in self._lifelines:
                hint = "move its definition up; or, for a variable of that name, use backticks"
                raise error_at(token, f"`{name}` is used before it is defined", hint)
            if self._variables and name not in self._variables:
                hint = did_you_mean(name, self._variables | self._depths, "declare it with `var`")
                raise error_at(token, f"`{name}` is not declared", hint)
        term = self._term(tree, depth)
        if isinstance(term, syntax.Literal) and isinstance(term.value, bool):
            return syntax.Constant(term.value)
        return self._checked(syntax.Compare("==", term, syntax.Literal(True)), tree)

    def _checked(self, atom: syntax.Atom, tree: ParseTree) -> syntax.Atom:
        if self._variables:
            with _blaming(tree):
                declarations.check_atom(self._variables, atom)
        return atom

    def _term(self, tree: ParseTree, depth: int) -> Term:
        if depth > limits.NESTING:
            raise too_deep(_first_token(tree))
        children = tree.children
        if tree.data not in _TERMS:
            hint = "combine formulas with `and`, `or` or `<->`"
            raise error_at(_first_token(tree), "expected a term, but found a formula", hint)
        if tree.data == "arithmetic":
            left, right = self._term(children[0], depth + 1), self._term(children[2], depth + 1)
            return syntax.Arithmetic(syntax.SPELT[children[1]].word, left, right)
        if tree.data == "label":
            return syntax.Label()
        if tree.data == "variable":
            return self._variable(children)
        if tree.data == "remote":
            lifeline = self._lifeline(children[1])
            is_label = children[2:] == [Token("FIELD", ".event")]
            return syntax.Remote(
                lifeline, syntax.Label() if is_label else self._variable(children[2:])
            )
        return syntax.Literal(_value(tree))

    def _variable(self, segments: list[Token]) -> syntax.Variable:
        first = segments[0].removeprefix(".")
        if first in KEYWORDS:
            hint = "put a variable of that name in backticks"
            raise error_at(segments[0], f"`{first}` is reserved", hint)
        if first in self._definitions and len(segments) == 1:
            hint = f"write `{first}` or `@A({first})`; for a variable of that name, use backticks"
            raise error_at(segments[0], f"`{first}` is a formula, not a term", hint)
        path = _path(segments)
        if self._variables:
            with _blaming(segments[0]):
                declarations.type_of(self._variables, path)
        return syntax.Variable(path)
