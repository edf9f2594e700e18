"""Reading text as people save it, and showing it back to them safely."""

import difflib
import json
import re
from collections.abc import Iterable
from itertools import islice

# Decoding with errors="surrogateescape" leaves these where the bytes were not UTF-8.
UNDECODED = re.compile("[\udc80-\udcff]")

_NOT_ASCII = re.compile("[^ -~]+")
_LONGEST_SUGGESTED = 200
_MOST_CANDIDATES = 5000


def encoding_of(head: bytes) -> str:
    """The codec for a file that starts with `head`: UTF-8, 16 or 32. It drops a byte-order mark."""
    return json.detect_encoding(head)


def printable(text: str) -> str:
    """`text` on one line, with everything that could steer a terminal written as an escape."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else escape(char) for char in text)


def escape(text: str) -> str:
    """Every character as JSON's `\\uXXXX`."""
    units = text.encode("utf-16-be", "surrogatepass").hex()
    return "".join(f"\\u{units[start : start + 4]}" for start in range(0, len(units), 4))


def in_ascii(json_text: str) -> str:
    """The same JSON, with every character outside printable ASCII escaped."""
    return _NOT_ASCII.sub(lambda found: escape(found[0]), json_text)


def clip(text: str, width: int = 80) -> str:
    return text if len(text) <= width else text[: width - 3] + "..."


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def closest(word: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    """The known word that `word` most likely misspells, ignoring letter case."""
    if len(word) > _LONGEST_SUGGESTED:
        return None
    candidates = {
        other.casefold(): other
        for other in sorted(islice(known, _MOST_CANDIDATES))
        if other and other != word and len(other) <= _LONGEST_SUGGESTED
    }
    folded = word.casefold()
    close = difflib.get_close_matches(folded, candidates, n=1, cutoff=cutoff)
    if not close and len(folded) > 3 and cutoff <= 0.6:
        close = sorted((other for other in candidates if folded in other), key=len)
    return candidates[close[0]] if close else None


def did_you_mean(word: str, known: Iterable[str], otherwise: str = "") -> str:
    match = closest(word, known)
    return otherwise if match is None else f"did you mean `{match}`?"
