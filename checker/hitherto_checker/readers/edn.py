"""EDN, as Clojure prints it, read into JSON's values.

Keywords and symbols become strings. A tag is dropped, whatever it is, since a history holds records
and exceptions of its system's own.
"""

import functools
import json
import re
from collections.abc import Callable
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from hitherto_checker.readers.json_text import Placed
from hitherto_checker.readers.source import Source

if TYPE_CHECKING:
    from lark import Lark, Token

_GRAMMAR = r"""
start: _items
_items: (_value | _discarded)*
_discarded: "#_" _discarded* discard
discard: _value
_value: ATOM | ATOMS | STRING | sequence | map | set | _TAG _value
sequence: "[" _items "]" | "(" _items ")"
map: BRACE _items "}"
set: "#{" _items "}"
BRACE: "{"
STRING: /#?"[^"\\]*(?:\\.[^"\\]*)*"/s
_TAG: /#[A-Za-z:][^\s,;"()\[\]{}]*/
ATOM: /(?:\\.|##|#'|[^\s,;"()\[\]{}#])[^\s,;"()\[\]{}]*/
// Most of a history is vectors of atoms, and to take each as one token is much faster.
ATOMS.2: /\[[^\[\]{}()"#;\\]*\]/
%ignore /[\s,\ufeff]+|;[^\n]*/
"""
_START = re.compile(r"(?:[\s,\[(]|;[^\n]*+)*+(?:#[\w.]+\s*)?\{\s*:")
_INTEGER = re.compile(r"[+-]?[0-9]{1,100}N?")
_DECIMAL = re.compile(r"[+-]?[0-9]+(?:\.[0-9]*)?(?:[eE][+-]?[0-9]{1,9})?[MN]?")
_WORDS = {"nil": None, "true": True, "false": False}
_DISCARDED = object()


class _OddMap(Exception):
    pass


def is_edn(head: str) -> bool:
    """Whether it starts with a map of keywords, or with a sequence of them."""
    return _START.match(head) is not None


def values_in(source: Source, text: str, reached: Callable[[int], object]) -> list[Any]:
    """Each map in them is Placed. `reached` is told of a line now and then."""
    from lark import UnexpectedInput, UnexpectedToken  # slow to load, and seldom needed

    source.refuse_undecoded(text, 1)
    try:
        parsing, token = _parser().parse_interactive(text), None
        for count, token in enumerate(parsing.iter_parse()):
            if not count % 16384:
                reached(token.line or 1)
        values: Any = parsing.feed_eof(token)  # type: ignore[no-untyped-call]
    except UnexpectedInput as error:
        is_cut = isinstance(error, UnexpectedToken) and error.token.type == "$END"
        cause = "it is cut short" if is_cut else "this is out of place"
        raise source.error(f"this is not EDN: {cause}", error.line, error.column) from None
    except _OddMap as error:
        raise source.error("this is not EDN: a key of this map has no value", *error.args) from None
    return list(values)


@functools.cache
def _parser() -> "Lark":
    from lark import Lark

    return Lark(_GRAMMAR, parser="lalr", lexer="basic", transformer=_Builder())


@functools.lru_cache(maxsize=4096)
def _atom(text: str) -> Any:
    if text[0] == ":":
        return text[1:]
    if _INTEGER.fullmatch(text):
        return int(text.removesuffix("N"))
    if _DECIMAL.fullmatch(text):
        return Decimal(text.rstrip("MN"))
    return _WORDS.get(text, text)


class _Builder:
    """Lark calls the method that is named after each rule and terminal."""

    def ATOM(self, token: "Token") -> Any:
        return _atom(str(token))

    def ATOMS(self, token: "Token") -> list[Any]:
        return list(map(_atom, token[1:-1].replace(",", " ").split()))

    def STRING(self, token: "Token") -> Any:
        try:
            return json.loads(token, strict=False)
        except ValueError:  # a regex, or an escape that only Java has
            return str(token)

    def sequence(self, items: list[Any]) -> list[Any]:
        return [item for item in items if item is not _DISCARDED]

    start = sequence

    def discard(self, _: list[Any]) -> object:
        return _DISCARDED

    def set(self, _: list[Any]) -> object:
        """No JSON value stands for a set, so it is one that is refused wherever it is used."""
        return frozenset()

    def map(self, children: list[Any]) -> Placed:
        brace, *items = self.sequence(children)
        if len(items) % 2:
            raise _OddMap(brace.line, brace.column)
        pairs = zip(items[::2], items[1::2], strict=True)
        placed = Placed((key, value) for key, value in pairs if isinstance(key, str))
        placed.line = brace.line
        if 2 * len(placed) < len(items):  # a key is repeated, or is none that JSON could have
            placed["#"] = frozenset()
        return placed
