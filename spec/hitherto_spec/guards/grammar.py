"""Tokens to a parse tree, with a message that names the likely slip when they do not fit."""

import functools
from collections.abc import Iterator
from importlib import resources
from typing import Any, Protocol

from lark import Lark, Token, UnexpectedToken
from lark.lexer import Lexer

from hitherto_spec import limits
from hitherto_spec.errors import GuardError
from hitherto_spec.guards.tokens import KEYWORDS, error_at, tokens
from hitherto_spec.text import clip, closest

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
