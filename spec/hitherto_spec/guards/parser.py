"""Guard text to its syntax tree, with every check that needs no run.

Two passes. `parse_tree` feeds tokens one at a time to the LALR parser that Lark makes of
grammar.lark, so that it can bound nesting as it goes, and name the likely slip when a token does
not fit. `builder` then tells terms from formulas, resolves names, and checks the declarations.
"""

from collections.abc import Callable
from typing import Any, TypeVar

from lark import Token, UnexpectedToken

from hitherto_spec import limits
from hitherto_spec.errors import GuardError
from hitherto_spec.guards.builder import build_file
from hitherto_spec.guards.expressions import Expressions
from hitherto_spec.guards.lalr import stored
from hitherto_spec.guards.parse_trees import ParseTree, too_deep
from hitherto_spec.guards.parse_trees import compile_pattern as compile_pattern
from hitherto_spec.guards.syntax import Formula, GuardFile
from hitherto_spec.guards.tokens import KEYWORDS, SOFT_KEYWORDS, error_at, starts_number, tokens
from hitherto_spec.text import clip, closest

# An open operator or bracket holds at most six places on the parser's stack, so a deeper stack
# is past the limit, and there is no need to read the rest of the text.
_DEEPEST_STACK = 12 * limits.NESTING + 20

_DECLARING = ("lifelines", "var", "let", "guard", "invariant", "keep", "drop")
_SLIPS = {
    "is": "write `== null`, or `not defined(x)` for an unset variable",
    "always": "an invariant is checked at every event; `historically f` looks back",
    "implies": "write `->`",
    "contains": "write `item in whole`",
    "for": "a loop stands in `all(...)`, `any(...)`, `sum(...)` or a `keep`, before its `when`",
    "within": "`within` takes a duration, such as `10m`. It follows `once`, `historically` or "
    "`since`, or stands before the `=` of a `keep`",
    "if": "write `a if condition else b`, in parentheses; a `keep` or `drop` takes `when`",
    "when": "only `keep` and `drop` take `when`: write `condition -> formula`",
}
_EXPECTED = {
    "_CLOSE": "`)`",
    "_CLOSE_LIST": "`]`",
    "_COLON": "`:`",
    "IS": "`=`",
    "ADD": "`+=`",
    "_ELSE": "`else`",
    "_OPEN": "`(`",
    "IN": "`in`",
}


def parse_tree(text: str, start: str) -> ParseTree:
    parser = stored(start).parse_interactive("", start=start)
    brackets = 0
    previous = Token("", "")
    for token in tokens(text):
        if token.type == "NAME" and token in SOFT_KEYWORDS:
            token.type = _soft_type(token, parser, text)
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


def _soft_type(word: Token, parser: Any, text: str) -> str:
    """Whether `word` is a keyword here. Only after `once` and its like may either stand."""
    keyword, choices = SOFT_KEYWORDS[word], parser.choices()
    if keyword not in choices:
        return "NAME"
    if "NAME" in choices and not starts_number(text, (word.start_pos or 0) + len(word)):
        return "NAME"
    return keyword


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
    hidden = ("IN", "_OPEN") if options else ("IN",)  # any name could be called
    options += [text for name, text in _EXPECTED.items() if name in accepted and name not in hidden]
    options += ["a declaration"] if "LET" in accepted else []
    return " or ".join(options) or _EXPECTED["IN"]


def _mend(token: Token, previous: Token, accepted: set[str]) -> str:
    if token.type == "IS" and "RELATION" in accepted:
        return "compare with `==`"
    if token.type == "_BAR" and "OR" in accepted:
        return "write `or`"
    if accepted == {"FIELD", "_OPEN"}:
        return 'write `@A(formula)` or `@A.variable`, and quote an unusual name: @"kv-node"'
    for word in (token, previous):
        if word.type == "NAME" and word.lower() in KEYWORDS:
            return f"keywords are in lower case: `{word.lower()}`"
    if slip := _SLIPS.get(token) or _SLIPS.get(previous):
        return slip
    if previous.type == "FIELD" and token.type == "_OPEN":
        return "there are no methods: write `len(x)`, `item in x` or `for key, value in x`"
    if token == "-" and "ADD" in accepted:
        return "there is no `-=`: add a negative amount, as in `+= 0 - amount`"
    if token == "[" and "ADD" in accepted:
        return "write several keys with commas, as in `t[a, b]`"
    if "_ELSE" in accepted:
        return _SLIPS["if"]
    if token.type == "_AT_WORD" and accepted & {"ADD", "_WHEN"}:
        return "write `keep NAME[key] at L within D = value`; a `drop` takes no `at`"
    if token.type == "NAME" and "LET" in accepted:
        if keyword := closest(token, _DECLARING):
            return f"did you mean `{keyword}`?"
        return "a declaration starts with `guard NAME:`, `invariant NAME:`, `let`, `keep` or `var`"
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


def parse_guards(text: str, file: str | None = None) -> GuardFile:
    """Parse a guard file. `file` is its name in errors."""
    return _parse(text, file, "file", build_file)


def parse_formula(text: str, file: str | None = None, within: GuardFile | None = None) -> Formula:
    """Parse one formula, which may use the names of `within` and must obey its declarations."""
    builder = Expressions(GuardFile() if within is None else within)
    return _parse(text, file, "formula", lambda tree: builder.formula(tree.children[0], 0))


def normalized(text: str) -> str:
    """As `tokens` and `parse_tree` take it (G1)."""
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def too_large(file: str | None) -> GuardError:
    message = f"the guards are larger than the limit of 1 MB ({limits.GUARD_FILE_BYTES:,} bytes)"
    return GuardError(message, file=file)


def _parse(
    text: str, file: str | None, start: str, build: Callable[[ParseTree], _Result]
) -> _Result:
    size = len(text[: limits.GUARD_FILE_BYTES + 1].encode("utf-8", "replace"))
    if size > limits.GUARD_FILE_BYTES:
        raise too_large(file)
    try:
        return build(parse_tree(normalized(text), start))
    except GuardError as error:
        raise GuardError._from(error, file) from None
