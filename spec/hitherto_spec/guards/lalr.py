"""The LALR tables that Lark makes of grammar.lark, kept as JSON.

To make them takes longer than most commands run. After a change to the grammar, write them again
with `make parser`. A test fails until then.
"""

import functools
import json
from pathlib import Path
from typing import Any

from lark import Lark
from lark.grammar import Rule
from lark.lexer import TerminalDef

STARTS = ("file", "formula")
_GRAMMAR = Path(__file__).with_name("grammar.lark")


def built(start: str) -> Lark:
    """Its lexer is idle: the grammar only declares its terminals, and `tokens` finds them."""
    return Lark(_GRAMMAR.read_text("utf-8"), parser="lalr", lexer="basic", start=start)


@functools.cache
def stored(start: str) -> Lark:
    return Lark.load(json.loads(_file(start).read_bytes(), object_pairs_hook=_with_numbers))


def _file(start: str) -> Path:
    return _GRAMMAR.with_name(f"lalr.{start}.json")


def _with_numbers(members: list[tuple[str, Any]]) -> dict[int | str, Any]:
    """Lark's keys for states, tokens and rules are numbers, which JSON turns into text."""
    return {int(key) if key.isdigit() else key: value for key, value in members}


def write() -> None:
    for start in STARTS:
        data, memo = built(start).memo_serialize([TerminalDef, Rule])
        text = json.dumps({"data": data, "memo": memo}, separators=(",", ":"))
        _file(start).write_text(text + "\n", "utf-8")
