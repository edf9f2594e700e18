"""Guard text as tokens (spec/guards.md, G1 to G4)."""

import re
from collections.abc import Iterator

from lark import Token

from hitherto_spec.errors import GuardError
from hitherto_spec.guards.syntax import SPELT, UNITS, Binding, Operator

# The terminals of grammar.lark that the operator table does not give.
_PUNCTUATION = {
    "CONSTANT": "true false null True False None",
    "MINUS": "-",  # also a number's sign
    "LIFELINES": "lifelines",
    "VAR": "var",
    "LET": "let",
    "ASKED": "guard invariant",
    "_AT_WORD": "at",
    "_OPEN": "(",
    "_CLOSE": ")",
    "OPEN_LIST": "[",
    "_CLOSE_LIST": "]",
    "_COMMA": ",",
    "_COLON": ":",
    "_BAR": "|",
    "IS": "=",
    "ADD": "+=",
}
# These are names, except where the grammar has no use for a name (G2). The parser decides.
SOFT_KEYWORDS = {
    "keep": "KEEP",
    "drop": "DROP",
    "within": "_WITHIN",
    "when": "_WHEN",
    "for": "_FOR",
    "if": "_IF",
    "else": "_ELSE",
}


def _terminal(operator: Operator) -> str:
    """Operators that bind alike share a terminal, unless the grammar has to tell them apart."""
    is_apart = operator.binding is Binding.PRIMARY or operator.word in ("not", "in")
    return operator.word.upper() if is_apart else operator.binding.name


_TYPES = {text: _terminal(operator) for text, operator in SPELT.items()}
_TYPES |= {word: name for name, words in _PUNCTUATION.items() for word in words.split()}
_SYMBOLS = sorted((word for word in _TYPES if not word.isalpha()), key=len, reverse=True)

KEYWORDS = frozenset(word for word in _TYPES if word.isalpha())
IDENTIFIER = re.compile(r"[^\W\d]\w*")

_BACKTICKED = r"`(?:[^`\\\n]|\\.)*+`"
_NUMBER = r"(?:0|[1-9][0-9]*+)(?:\.[0-9]++)?+(?:[eE][+-]?[0-9]++)?+"
_TOKEN = re.compile(
    rf"""
      (?P<SPACE>   (?:\s|\#[^\n]*)++ )
    | (?P<STRING>  r?(?: "(?:[^"\\\n]|\\.)*+" | '(?:[^'\\\n]|\\.)*+' ) )
    | (?P<NUMBER>  {_NUMBER}(?:{"|".join(UNITS)})?(?!\w) )
    | (?P<NAME>    {IDENTIFIER.pattern} )
    | (?P<QUOTED>  {_BACKTICKED} )
    | (?P<FIELD>   \.(?:{IDENTIFIER.pattern}|{_BACKTICKED}) )
    | (?P<SYMBOL>  {"|".join(map(re.escape, _SYMBOLS))} )
    """,
    re.VERBOSE,
)
_ESCAPE = re.compile(r"(?:\\u[0-9a-fA-F]{4})+|\\.")
_ESCAPED = dict(zip("\"'`\\/bfnrt", "\"'`\\/\b\f\n\r\t", strict=True))


def error_at(token: Token, message: str, hint: str = "") -> GuardError:
    return GuardError(message, hint=hint, line=token.line, column=token.column)


def tokens(text: str) -> Iterator[Token]:
    """The tokens of `text`, whose lines end in "\\n", and then one of type "$END"."""
    position = line_start = 0
    line, end = 1, (1, 1)
    while position < len(text):
        column = position - line_start + 1
        match = _TOKEN.match(text, position)
        if match is None:
            message, hint = _describe_stray(text[position])
            raise GuardError(message, hint=hint, line=line, column=column)
        group, word = str(match.lastgroup), match.group()
        if group != "SPACE":
            name = _TYPES.get(word, group)
            yield Token(name, word, position, line, column)
            end = (line, column + len(word))
        elif "\n" in word:
            line += word.count("\n")
            line_start = position + word.rindex("\n") + 1
        position = match.end()
    yield Token("$END", "", position, *end)


def starts_number(text: str, position: int) -> bool:
    """Whether the next token from `position` is a number."""
    match = _TOKEN.match(text, position)
    if match and match.lastgroup == "SPACE":
        match = _TOKEN.match(text, match.end())
    return match is not None and match.lastgroup == "NUMBER"


def _describe_stray(char: str) -> tuple[str, str]:
    if char in "\"'`":
        return f"this {char} is never closed", "close it on the same line"
    if char in "0123456789":
        hint = "write numbers as JSON does, and quote text; a duration ends in ms, s, m, h or d"
        return "this is not a number", hint
    hints = {
        "\u201c\u201d\u2018\u2019": "use straight quotes",
        "&": "write `and`",
        "/": "there is no division, so multiply the other side; comments start with #",
        ".": "a field's name follows a dot; index a list as `xs[0]`; a number starts with a digit",
        "{": "there are no object literals: compare the fields, as in `a.b == 1`",
        ";": "declarations need no separator",
        "\0": "save the file as UTF-8",
    }
    hint = next((hint for chars, hint in hints.items() if char in chars), "")
    return f"unexpected character `{char}`", hint


def unquote(token: Token) -> str:
    """The text that a name, a field or a string stands for."""
    word = token.removeprefix(".") if token.type == "FIELD" else str(token)
    if token.type == "STRING" and word.startswith("r"):
        return word[2:-1]
    if word[0] not in "\"'`":
        return word

    def replace(escape: re.Match[str]) -> str:
        found = escape.group()
        if len(found) > 2:
            return bytes.fromhex(found.replace("\\u", "")).decode("utf-16-be", "surrogatepass")
        if found[1] not in _ESCAPED:
            hint = f'double the backslash, or use a raw string: r"{found}"'
            raise error_at(token, f"unknown escape `{found}`", hint)
        return _ESCAPED[found[1]]

    return _ESCAPE.sub(replace, word[1:-1])
