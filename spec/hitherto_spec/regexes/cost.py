"""The texts on which `re` is sure to be quick, since nothing can stop it once it has begun.

A backtracking matcher tries what follows a piece once for each way in which that piece matches.
Counting those ways, as if every character matched everything, bounds its steps from above.
"""

import sys
from typing import Any

from hitherto_spec.regexes.trees import CHARACTERS, REPEATS, Tree

_MOST_STEPS = 20_000_000  # each takes some nanoseconds
_STEPS_A_CHARACTER = 200  # a search that needs no more is let run on any text
_LONGEST = 1 << 40


def longest_quick_text(tree: Tree) -> int:
    """A length up to which a search takes few steps, whatever the text. It may be -1."""
    if _cost(tree, _LONGEST)[1] <= _STEPS_A_CHARACTER:
        return sys.maxsize
    quick, length = -1, 1
    while (length + 1) * _cost(tree, length)[1] <= _MOST_STEPS:
        quick, length = length, length + length // 4 + 1
    return quick


def _cost(tree: Tree, length: int) -> tuple[int, int]:
    """From one place in a text: the most ways to match, and the most steps to try them all."""
    ways, steps = 1, 1
    for operator, argument in tree:
        own_ways, own_steps = _node_cost(operator.name, argument, length)
        ways, steps = min(ways * own_ways, _LONGEST), min(steps + ways * own_steps, _LONGEST)
    return ways, steps


def _node_cost(name: str, argument: Any, length: int) -> tuple[int, int]:
    if name == "IN":
        return 1, 1 + len(argument) // 4  # members past the first plane are tried in turn
    if name in (*CHARACTERS, "AT", "FAILURE"):
        return 1, 1
    if name == "GROUPREF":
        return 1, length + 1
    if name == "SUBPATTERN":
        return _cost(argument[3], length)
    if name in ("ATOMIC_GROUP", "ASSERT", "ASSERT_NOT"):
        return 1, _cost(argument if name == "ATOMIC_GROUP" else argument[1], length)[1]
    if name in ("BRANCH", "GROUPREF_EXISTS"):
        branches = argument[1] if name == "BRANCH" else argument[1:]
        costs = [_cost(branch or (), length) for branch in branches]
        return sum(ways for ways, _ in costs), sum(steps for _, steps in costs)
    if name in REPEATS:
        least, most, body = argument
        ways, steps = _cost(body, length)
        turns = min(most, least + length + 1)  # past the least, an empty turn is the last
        # The ways to have had any number of turns: a geometric series.
        begun = turns + 1 if ways == 1 else 2 * ways ** min(turns, _LONGEST.bit_length())
        ends = begun - least if ways == 1 else begun
        return 1 if name == "POSSESSIVE_REPEAT" else ends, begun * steps
    return _LONGEST, _LONGEST
