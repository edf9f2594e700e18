"""A search runs on `re` where that is sure to be quick, or else on `regex`, with a timeout.

Nothing can stop `re` once it has begun. A backtracking matcher tries what follows a piece once for
each way in which that piece matches. Counting those ways, as if every character matched
everything, bounds its steps from above, and so gives the longest text that is safe to hand to it.
"""

import functools
import re
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import regex

from hitherto_spec import limits
from hitherto_spec.errors import GuardError
from hitherto_spec.regexes import trees
from hitherto_spec.regexes.translation import Translation, Untranslatable
from hitherto_spec.regexes.trees import CHARACTERS, REPEATS, Tree
from hitherto_spec.text import clip, counted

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


_T = TypeVar("_T")
# Otherwise `regex` keeps giving up the interpreter's lock, and waiting to get it back.
_HELD = {"concurrent": False}
_BLOCK = 128  # an alphabet is whole blocks of code points, so that many texts share one
_ASCII = frozenset([0])
_HINT = (
    r"avoid a repeat that can match the same text in several ways, as in `(\w+\s?)+` or `.*.*`; "
    r"`++` and `*+` never give back what they took"
)


class Regex:
    """Its searches answer as those of `re` do, or else raise GuardError."""

    def __init__(self, pattern: str, flags: int = 0) -> None:
        self.plain, self._tree = trees.read(pattern, flags)
        self._quick = longest_quick_text(self._tree)
        self._translated = functools.lru_cache(maxsize=32)(self._translate)

    def search(self, text: str) -> object:
        """Some match if there is one, or else None."""
        if len(text) <= self._quick:
            return self.plain.search(text)
        return self._timed(
            text, lambda pattern, limit: pattern.search(text, timeout=limit, **_HELD), spans=False
        )

    def finditer(self, text: str) -> Iterator[re.Match[str]]:
        """A refusal comes after the matches that were found before it, so it can be located."""
        if len(text) <= self._quick:
            yield from self.plain.finditer(text)
            return
        found: list[re.Match[str]] = []

        def scan(pattern: Any, limit: float) -> None:
            # All at once, since a scanner's timeout also runs between its matches.
            found.clear()
            found.extend(pattern.finditer(text, timeout=limit, **_HELD))

        try:
            self._timed(text, scan, spans=True)
        except GuardError:
            yield from found
            raise
        yield from found

    def _timed(self, text: str, attempt: Callable[[Any, float], _T], *, spans: bool) -> _T:
        blocks = _ASCII if text.isascii() else _ASCII.union(ord(c) // _BLOCK for c in set(text))
        seconds = limits.REGEX_SECONDS * (1 + len(text) / limits.REGEX_CHARACTERS)
        try:
            translation, pattern = self._translated(blocks, spans)
            translation.check_case(text)
            return _with_cpu_time(seconds, functools.partial(attempt, pattern))
        except TimeoutError:
            raise self._refusal(text, f"it needs over {seconds:.1f} s of CPU time") from None
        except (Untranslatable, RecursionError, MemoryError) as error:
            cause = error if isinstance(error, Untranslatable) else "it is too large"
            raise self._refusal(text, f"it may be slow, and cannot be timed: {cause}") from None

    def _translate(self, blocks: frozenset[int], spans: bool) -> tuple[Translation, Any]:
        alphabet = "".join(chr(n * _BLOCK + at) for n in sorted(blocks) for at in range(_BLOCK))
        translation = Translation(self.plain, self._tree, alphabet, spans=spans)
        return translation, regex.compile(translation.text, regex.V0, cache_pattern=False)

    def _refusal(self, text: str, cause: str) -> GuardError:
        size = counted(len(text), "character")
        message = f"the regex `{clip(self.plain.pattern)}` has no answer on a text of {size}"
        return GuardError(f"{message}: {cause}", hint=_HINT)


def _with_cpu_time(seconds: float, attempt: Callable[[float], _T]) -> _T:
    """The timeout of `regex` goes by the wall clock. A busy machine or a paused process must not
    cause a refusal, so an attempt that was short of CPU time is made again, with more."""
    limit = 2 * seconds
    while True:
        start = time.thread_time()
        try:
            return attempt(limit)
        except TimeoutError:
            if time.thread_time() - start >= seconds:
                raise
            limit *= 2
