"""The corpus's questions with known answers."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

_PREFIXES = {
    "Y": "prev {}",
    "Z": "not prev not {}",
    "O": "once {}",
    "H": "historically {}",
    "!": "not {}",
}
_INFIXES = {"&": "{} and {}", "|": "{} or {}", "T": "not ((not {}) since (not {}))"}


def from_black(text: str) -> str:
    """A fully parenthesized past formula of BLACK's, in the guard language."""
    tokens = re.findall(r"<->|->|\w+|\S", text)[::-1]

    def operand() -> str:
        token = tokens.pop()
        if token in _PREFIXES:
            return f"({_PREFIXES[token].format(operand())})"
        if token != "(":
            return token
        inner = operand()
        if (operator := tokens.pop()) != ")":
            inner = _INFIXES.get(operator, f"{{}} {operator} {{}}").format(inner, operand())
            assert tokens.pop() == ")"
        return f"({inner})"

    translated = operand()
    assert not tokens
    return translated


def known_answers(corpus: Path) -> Iterator[tuple[str, str | None, str]]:
    """Each formula, the lifeline that it is asked at, and the answer."""
    for line in (corpus / "cases" / "solver.jsonl").read_text().splitlines():
        case = json.loads(line)
        yield case["formula"], case.get("at"), case["answer"]
    for case in json.loads((corpus / "data" / "black" / "formulas.json").read_text()):
        yield from_black(case["past_mirror"]), None, case["expected"].lower()
