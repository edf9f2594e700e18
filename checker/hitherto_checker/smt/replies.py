"""Reading what Z3 prints: S-expressions, and the constants of a model."""

import re
from fractions import Fraction
from typing import Any

_TOKEN = re.compile(r'[()]|"(?:[^"]|"")*+"|[^\s()]+')


def parse(text: str) -> list[Any]:
    """S-expressions as nested lists of strings."""
    stack: list[list[Any]] = [[]]
    for token in _TOKEN.findall(text):
        if token == "(":
            stack.append([])
        elif token == ")":
            done = stack.pop()
            stack[-1].append(done)
        else:
            stack[-1].append(token)
    return stack[0]


def constant(node: Any) -> bool | Fraction | None:
    """A model's value. An irrational number gives None, and so does one of thousands of digits."""
    if len(str(node)) > 4000:
        return None
    match node:
        case "true" | "false":
            return bool(node == "true")
        case str():
            return Fraction(node)
        case ["-", inner] if (number := constant(inner)) is not None:
            return -Fraction(number)
        case ["/", str(top), str(bottom)]:
            return Fraction(top) / Fraction(bottom)
    return None
