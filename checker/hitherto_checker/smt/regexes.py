"""Python's regexes as Z3's, exactly or not at all.

Python's own matcher says which characters each single-character piece takes. Characters that no
piece tells apart are then one letter to Z3, which keeps `\\w` small and reaches all of Unicode.
"""

import functools
import re
import sys
import warnings
from collections import defaultdict
from collections.abc import Iterable
from itertools import pairwise
from re import _compiler, _parser  # type: ignore[attr-defined]
from typing import Any

Ranges = tuple[tuple[int, int], ...]  # half-open spans of code points

ANYTHING, NOTHING_MORE = "re.all", '(str.to_re "")'
_SINGLE = ("LITERAL", "NOT_LITERAL", "ANY", "IN")
_MOST_REPEATS = 1000
_LONGEST_SPELT = 100
_PREFERRED = (
    "abcdefghijklmnopqrstuvwxyz0123456789 ABCDEFGHIJKLMNOPQRSTUVWXYZ-_.,:;/@!?#$%&*+=()[]<>"
)


class Inexpressible(Exception):
    pass


def parse(pattern: str) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return _parser.parse(pattern)


@functools.cache
def _every_character() -> str:
    return "".join(map(chr, range(sys.maxunicode + 1)))


_known_ranges: dict[tuple[str, int], Ranges] = {}


def ranges_of(piece: Any, flags: int) -> Ranges:
    """The characters that a single-character piece takes under these flags."""
    if piece[0].name == "LITERAL" and not flags & re.IGNORECASE:
        return ((piece[1], piece[1] + 1),)
    if (key := (repr(piece), flags)) not in _known_ranges:
        runs = _runs_of(piece, flags).finditer(_every_character())
        _known_ranges[key] = tuple(found.span() for found in runs)
    return _known_ranges[key]


def _runs_of(piece: Any, flags: int) -> Any:
    state = _parser.State()
    state.flags = flags
    repeat = (_parser.MAX_REPEAT, (1, _parser.MAXREPEAT, _parser.SubPattern(state, [piece])))
    return _compiler.compile(_parser.SubPattern(state, [repeat]), flags)


def example_of(ranges: Ranges) -> str:
    liked = (c for c in _PREFERRED if any(start <= ord(c) < end for start, end in ranges))
    return next(liked, chr(ranges[0][0]) if ranges else "")


def _scoped(flags: int, added: int, removed: int) -> int:
    return int(_compiler._combine_flags(flags, added, removed))


class Translator:
    """Translate everything first. Then `alphabet()` defines the sets that the results name."""

    def __init__(self) -> None:
        self._sets: dict[Ranges, str] = {}
        self._letters: list[Ranges] = []

    def text(self, text: str) -> str:
        """The regex for exactly this text."""
        return _sequence([self._named(((ord(char), ord(char) + 1),)) for char in text])

    def parts_of(self, text: str) -> str:
        """The regex for every substring of `text`."""
        if len(text) > _LONGEST_SPELT:
            raise Inexpressible
        options, tail = [NOTHING_MORE], NOTHING_MORE
        for char in reversed(text):
            tail = f"(re.opt (re.++ {self.text(char)} {tail}))"
            options.append(tail)
        return _union(options)

    def above(self, text: str) -> str:
        """The regex for every string that sorts after `text`."""
        if len(text) > _LONGEST_SPELT:
            raise Inexpressible
        rest = f"(re.++ re.allchar {ANYTHING})"
        for char in reversed(text):
            higher = self._named(((ord(char) + 1, sys.maxunicode + 1),))
            rest = f"(re.union (re.++ {higher} {ANYTHING}) (re.++ {self.text(char)} {rest}))"
        return rest

    def search(self, pattern: str) -> str:
        """The strings in which `pattern` finds a match."""
        tree = parse(pattern)
        if _starts_with_a_rescoped_class(tree):
            raise Inexpressible
        return self._search(list(tree), tree.state)

    def alphabet(self) -> str:
        changes: dict[int, set[str]] = defaultdict(set, {0: set(), sys.maxunicode + 1: set()})
        for ranges, name in self._sets.items():
            for start, end in ranges:
                changes[start] ^= {name}
                changes[end] ^= {name}
        letters: dict[frozenset[str], list[tuple[int, int]]] = defaultdict(list)
        points, inside = sorted(changes), frozenset[str]()
        for start, end in pairwise(points):
            inside ^= changes[start]
            letters[inside].append((start, end))
        self._letters = [tuple(ranges) for ranges in letters.values()]
        spelt = {names: f'(str.to_re "\\u{{{0x100 + n:x}}}")' for n, names in enumerate(letters)}
        members = {
            name: [v for names, v in spelt.items() if name in names] for name in self._sets.values()
        }
        members["letter"] = list(spelt.values())
        members["familiar"] = [
            spelt[n] for n in spelt if example_of(tuple(letters[n])) in _PREFERRED
        ]
        return "\n".join(f"(define-fun {n} () RegLan {_union(v)})" for n, v in members.items())

    def decode(self, literal: str) -> str:
        codes = re.findall(r"\\u\{([0-9a-f]+)\}", literal)
        return "".join(example_of(self._letters[int(code, 16) - 0x100]) for code in codes)

    def _named(self, ranges: Ranges) -> str:
        return self._sets.setdefault(ranges, f"set{len(self._sets)}")

    def _search(self, items: list[Any], state: Any) -> str:
        """Anchors are expressed only at the two ends of a pattern, or of its alternatives."""
        flags = state.flags
        if len(items) == 1 and items[0][0].name == "BRANCH":
            return _union([self._search(list(branch), state) for branch in items[0][1][1]])
        start = items.pop(0)[1].name if items and _is_anchor(items[0], "AT_BEGINNING") else ""
        end = items.pop()[1].name if items and _is_anchor(items[-1], "AT_END") else ""
        if "AT_BOUNDARY" in (start, end) and not _parser.SubPattern(state, items).getwidth()[0]:
            raise Inexpressible
        body = self._plain(items, flags)
        return _union(
            [
                f"(re.++ {prefix} (re.inter {body} {head} {tail}) {suffix})"
                for prefix, head in self._edges(start, flags, "(re.++ {1} {0})", "(re.++ {0} {1})")
                for suffix, tail in self._edges(end, flags, "(re.++ {0} {1})", "(re.++ {1} {0})")
            ]
        )

    def _edges(self, anchor: str, flags: int, outside: str, inside: str) -> list[tuple[str, str]]:
        """Each way to meet an anchor: the text beyond the match, and the match itself.

        `outside` and `inside` put a character next to the anchor on that side.
        """
        if not anchor:
            return [(ANYTHING, ANYTHING)]
        if anchor == "AT_BOUNDARY":
            word, other = (self._named(ranges_of(parse(p)[0], flags)) for p in (r"\w", r"\W"))
            return [
                (f"(re.opt {outside.format(other, ANYTHING)})", inside.format(word, ANYTHING)),
                (outside.format(word, ANYTHING), inside.format(other, ANYTHING)),
            ]
        if anchor in ("AT_BEGINNING", "AT_END") and flags & re.MULTILINE:
            return [(f"(re.opt {outside.format(self.text(chr(10)), ANYTHING)})", ANYTHING)]
        return [
            (f"(re.opt {self.text(chr(10))})" if anchor == "AT_END" else NOTHING_MORE, ANYTHING)
        ]

    def _plain(self, items: Iterable[Any], flags: int) -> str:
        return _sequence([self._piece(item, flags) for item in items])

    def _piece(self, item: Any, flags: int) -> str:
        kind, argument = item[0].name, item[1]
        if kind in _SINGLE:
            return self._named(ranges_of(item, flags))
        if kind == "BRANCH":
            return _union([self._plain(branch, flags) for branch in argument[1]])
        if kind == "SUBPATTERN":
            return self._plain(argument[3], _scoped(flags, argument[1], argument[2]))
        if kind not in ("MAX_REPEAT", "MIN_REPEAT"):
            raise Inexpressible
        least, most, inner = argument[0], argument[1], self._plain(argument[2], flags)
        if least > _MOST_REPEATS or _MOST_REPEATS < most < _parser.MAXREPEAT:
            raise Inexpressible
        if most == _parser.MAXREPEAT:
            return _sequence([f"((_ re.^ {least}) {inner})"] * (least > 0) + [f"(re.* {inner})"])
        return f"((_ re.loop {least} {most}) {inner})" if most else NOTHING_MORE


def sample(pattern: str) -> str:
    """A guess at a short text that matches. It ignores all that looks around."""
    tree, groups = parse(pattern), {}

    def spell(items: Iterable[Any], flags: int) -> str:
        text = ""
        for item in items:
            kind, argument = item[0].name, item[1]
            if kind == "LITERAL":
                text += chr(argument)
            elif kind in _SINGLE:
                liked = _runs_of(item, flags).search(_PREFERRED)  # far quicker than all ranges
                text += liked[0][0] if liked else example_of(ranges_of(item, flags))
            elif kind == "BRANCH":
                text += spell(argument[1][0], flags)
            elif kind == "SUBPATTERN":
                groups[argument[0]] = inner = spell(argument[3], _scoped(flags, *argument[1:3]))
                text += inner
            elif kind.endswith("_REPEAT"):
                text += spell(argument[2], flags)[:_MOST_REPEATS] * min(argument[0], _MOST_REPEATS)
            elif kind == "ATOMIC_GROUP":
                text += spell(argument, flags)
            elif kind == "ASSERT":
                text += spell(argument[1], flags)
            elif kind == "GROUPREF":
                text += groups.get(argument, "")
        return text

    return spell(tree, tree.state.flags)


def _starts_with_a_rescoped_class(tree: Any) -> bool:
    """`re.search` skips ahead to a leading class, and reads it by the outer flags as it does so.

    So `(?a:\\D)` finds less than its parts say.
    """
    items, flags = tree, tree.state.flags
    while len(items) and items[0][0].name == "SUBPATTERN":
        _, added, removed, items = items[0][1]
        flags = _scoped(flags, added, removed)
    if not (len(items) and items[0][0].name == "IN" and (flags ^ tree.state.flags) & re.ASCII):
        return False
    return any(kind.name == "CATEGORY" for kind, _ in items[0][1])


def _is_anchor(item: Any, side: str) -> bool:
    return bool(item[0].name == "AT" and item[1].name in (side, f"{side}_STRING", "AT_BOUNDARY"))


def _sequence(parts: list[str]) -> str:
    return f"(re.++ {' '.join(parts)})" if len(parts) > 1 else parts[0] if parts else NOTHING_MORE


def _union(parts: list[str]) -> str:
    return f"(re.union {' '.join(parts)})" if len(parts) > 1 else parts[0] if parts else "re.none"
