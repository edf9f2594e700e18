"""Whether one name is a slip of the keys for another. The test is narrow, since it refuses."""

import re
from typing import TypeVar

_Items = TypeVar("_Items", str, list[str])
_WORD = re.compile(r"[A-Z]?[^\W\d_A-Z]+|[A-Z]+(?![^\W\d_A-Z])|\d+|[^\w\s.-]")
_LONGEST = 200


def is_typo(one: str, other: str) -> bool:
    """They differ only in letter case and separators, or else also by one slip of a key."""
    if one == other or max(len(one), len(other)) > _LONGEST:
        return False
    first, second = _differing_words(one, other)
    if first == second or is_swap(one, other):
        return True
    wrong, right = _differing(first, second)
    if max(len(wrong), len(right)) > 1 or (wrong + right).isdigit():  # `step1` is not `step2`
        return False
    # In a short word, one letter is the point: `x` and `y`, `plan_a` and `plan_b`, `get` and `set`.
    replaces_initial = len(first) == len(second) and first[0] != second[0]
    return max(len(first), len(second)) > (3 if replaces_initial else 2)


def is_swap(one: str, other: str) -> bool:
    """Two neighbouring letters have changed places, which seldom makes another real name."""
    first, second = _differing_words(one, other)
    wrong, right = _differing(first, second)
    return len(first) > 2 and len(wrong) == 2 and wrong == right[::-1] and wrong.isalpha()


def _differing_words(one: str, other: str) -> tuple[str, str]:
    words = [[word.casefold() for word in _WORD.findall(name)] for name in (one, other)]
    first, second = _differing(*words)
    return "".join(first), "".join(second)


def _differing(one: _Items, other: _Items) -> tuple[_Items, _Items]:
    """What is left of each without their common start and end."""
    while one and other and one[0] == other[0]:
        one, other = one[1:], other[1:]
    while one and other and one[-1] == other[-1]:
        one, other = one[:-1], other[:-1]
    return one, other
