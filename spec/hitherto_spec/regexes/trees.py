"""Patterns as `re` itself reads them. This is the one use here of its private modules."""

import re
import warnings
from collections.abc import Iterable
from re import _compiler, _parser  # type: ignore[attr-defined]
from typing import Any, TypeAlias

Node: TypeAlias = tuple[Any, Any]  # an operator, which has a `name`, and its argument
Tree: TypeAlias = Iterable[Node]

ENDLESS: int = _parser.MAXREPEAT
CHARACTERS = ("LITERAL", "NOT_LITERAL", "IN", "ANY")
REPEATS = {"MAX_REPEAT": "", "MIN_REPEAT": "?", "POSSESSIVE_REPEAT": "+"}


def read(pattern: str, flags: int) -> tuple[re.Pattern[str], Tree]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # `re` warns of what "[[" may mean one day
        return re.compile(pattern, flags), _parser.parse(pattern, flags)


def scoped(flags: int, added: int, removed: int) -> int:
    """The flags inside `(?added-removed:...)`."""
    combined: int = _compiler._combine_flags(flags, added, removed)
    return combined


def first_class(tree: Tree, flags: int) -> Node | None:
    """The class by which a search picks the places to try, if it has one."""
    members = _compiler._get_charset_prefix(tree, flags)
    return (_parser.IN, members) if members else None


def may_be_empty(tree: Any) -> bool:
    return not tree.getwidth()[0]


def runs_of(character: Node, flags: int) -> re.Pattern[str]:
    """A pattern for one or more characters that each match `character`."""
    state = _parser.State()
    repeat = _parser.MAX_REPEAT, (1, ENDLESS, _parser.SubPattern(state, [character]))
    pattern: re.Pattern[str] = _compiler.compile(_parser.SubPattern(state, [repeat]), flags)
    return pattern
