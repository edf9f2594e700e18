"""A pattern of `re`, written for the `regex` package, whose matches can be given a timeout.

The two differ in syntax, in `\\w`, `\\s` and `\\b`, in letter case, and in their Unicode version.
So none of that is left to `regex`: the pattern is written from the tree that `re` parsed, with no
flags, and each class is spelt out as the characters that `re` itself accepts. To keep the classes
short, they cover only an alphabet, outside which the text has no character.
"""

import re
import unicodedata
from itertools import dropwhile
from typing import Any

from hitherto_spec.regexes import trees
from hitherto_spec.regexes.trees import CHARACTERS, ENDLESS, REPEATS, Node, Tree

_MOST_PIECES = 20_000  # `regex` makes a copy of a repeat's body for each turn that is required
_NEVER = "(?!)"
_WORD = next(iter(trees.read(r"\w", 0)[1]))

# Quirks of `re`, which a version of Python may have or not.
_EMPTY_HAS_NO_BOUNDARY = re.search(r"\B", "") is not None
_STARTS_BY_OUTER_FLAGS = re.search(r"(?a:\W)", "é") is None
_EACH_TURN_IS_POSSESSIVE = re.search("(?:a|ab){2}+c", "abac") is None


class Untranslatable(Exception):
    """`regex` might answer otherwise than `re`."""


class Translation:
    def __init__(self, pattern: re.Pattern[str], tree: Tree, alphabet: str, *, spans: bool) -> None:
        """Without `spans`, it need only match the same texts, and not at the same places."""
        self._alphabet = alphabet
        self._names = {number: name for name, number in pattern.groupindex.items()}
        self._classes: dict[tuple[str, int], str] = {}
        self._pieces = 0  # those that repeats add
        self._copies = 1
        self._folding: set[bool] = set()  # for each `(?i)\1`, whether it folds only ASCII
        # The engines differ on what a group holds after an empty turn, a possessive repeat or a
        # failed look-around, and while it is open. The other groups are `_settled`.
        self._settled: set[int] = set()
        self._unsettling = False
        self.text = self._sequence(tree if spans else dropwhile(_is_padding, tree), pattern.flags)
        if _STARTS_BY_OUTER_FLAGS and (first := trees.first_class(tree, pattern.flags)):
            self.text = f"(?={self._character(first, pattern.flags & ~re.IGNORECASE)}){self.text}"

    def check_case(self, text: str) -> None:
        """What a back-reference takes for the same letter cannot be spelt out."""
        for only_ascii in self._folding:
            for letter in set(text):
                if not letter.isascii() and not _folds_alike(letter, only_ascii):
                    raise Untranslatable(f"a back-reference ignores the case of `{letter}`")

    def _sequence(self, tree: Tree, flags: int) -> str:
        return "".join([self._node(node, flags) for node in tree])

    def _node(self, node: Node, flags: int) -> str:
        name, argument = node[0].name, node[1]
        self._pieces += self._copies - 1
        if self._pieces > _MOST_PIECES:
            raise Untranslatable(f"its repeats come to over {_MOST_PIECES:,} pieces")
        if name in CHARACTERS:
            return self._character(node, flags)
        if name in REPEATS:
            return self._repeat(REPEATS[name], argument, flags)
        match name, argument:
            case "AT", _:
                return self._anchor(argument.name, flags)
            case "BRANCH", (_, branches):
                return f"(?:{'|'.join(self._sequence(branch, flags) for branch in branches)})"
            case "SUBPATTERN", (group, added, removed, body):
                return self._group(group, self._sequence(body, trees.scoped(flags, added, removed)))
            case "ATOMIC_GROUP", body:
                return f"(?>{self._sequence(body, flags)})"
            case "ASSERT" | "ASSERT_NOT", (direction, body):
                head = "<" * (direction < 0) + ("=" if name == "ASSERT" else "!")
                return f"(?{head}{self._enclosed(body, flags, name == 'ASSERT_NOT')})"
            case ("GROUPREF", group) | ("GROUPREF_EXISTS", (group, _, _)) if (
                group not in self._settled
            ):
                raise Untranslatable(f"what its group {group} holds depends on the engine")
            case "GROUPREF", group if flags & re.IGNORECASE:
                self._folding.add(bool(flags & re.ASCII))
                return rf"(?i:\g<{group}>)"
            case "GROUPREF", group:
                return rf"\g<{group}>"
            case "GROUPREF_EXISTS", (group, yes, no):
                return f"(?({group}){self._sequence(yes, flags)}|{self._sequence(no or (), flags)})"
            case "FAILURE", _:
                return _NEVER
        raise Untranslatable(f"it has a construct that is not known here ({name})")

    def _repeat(self, manner: str, argument: Any, flags: int) -> str:
        least, most, body = argument
        outer, self._copies = self._copies, self._copies * (least + 1)
        text = self._enclosed(body, flags, manner == "+" or (most > 1 and trees.may_be_empty(body)))
        self._copies = outer
        head = "?>" if manner == "+" and least > 1 and _EACH_TURN_IS_POSSESSIVE else "?:"
        return f"({head}{text}){{{least},{'' if most == ENDLESS else most}}}{manner}"

    def _enclosed(self, body: Tree, flags: int, unsettling: bool) -> str:
        outer, self._unsettling = self._unsettling, self._unsettling or unsettling
        text = self._sequence(body, flags)
        self._unsettling = outer
        return text

    def _group(self, number: int | None, body: str) -> str:
        if number is None:
            return f"(?:{body})"
        if not self._unsettling:
            self._settled.add(number)
        return f"(?P<{self._names[number]}>{body})" if number in self._names else f"({body})"

    def _character(self, node: Node, flags: int) -> str:
        if node[0].name == "LITERAL" and not flags & re.IGNORECASE:
            return _escaped(chr(node[1]))
        if (key := (repr(node), flags)) not in self._classes:
            runs = trees.runs_of(node, flags).findall(self._alphabet)
            spans = "".join(f"{_escaped(run[0])}-{_escaped(run[-1])}" for run in runs)
            self._classes[key] = f"[{spans}]" if spans else _NEVER
        return self._classes[key]

    def _anchor(self, name: str, flags: int) -> str:
        lines = flags & re.MULTILINE
        match name:
            case "AT_BEGINNING" if lines:
                return "(?m:^)"
            case "AT_BEGINNING" | "AT_BEGINNING_STRING":
                return r"\A"
            case "AT_END":
                return "(?m:$)" if lines else r"(?=\n?\Z)"
            case "AT_END_STRING":
                return r"\Z"
        word = self._character(_WORD, flags & ~re.IGNORECASE)
        if name == "AT_BOUNDARY":
            return f"(?:(?<={word})(?!{word})|(?<!{word})(?={word}))"
        inside = f"(?:(?<={word})(?={word})|(?<!{word})(?!{word}))"
        return inside if _EMPTY_HAS_NO_BOUNDARY else rf"(?!\A\Z){inside}"


def _is_padding(node: Node) -> bool:
    """At the start of a search, such as `.*word`, this decides nothing, and squares its time."""
    if node[0].name not in ("MAX_REPEAT", "MIN_REPEAT"):
        return False
    least, _, body = node[1]
    return least == 0 and all(operator.name in CHARACTERS for operator, _ in body)


def _escaped(character: str) -> str:
    return f"\\U{ord(character):08x}"


def _folds_alike(letter: str, only_ascii: bool) -> bool:
    """`re` compares lower cases, and `regex` compares foldings, from a newer table."""
    lower, upper = letter.lower(), letter.upper()
    if unicodedata.category(letter) == "Cn" or only_ascii:
        return only_ascii and lower == upper and unicodedata.category(letter) not in ("Cn", "Ll")
    return letter in "ßẞ" or (len(lower) == 1 and lower == letter.casefold() == upper.lower())
