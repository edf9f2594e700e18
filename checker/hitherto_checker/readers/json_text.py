"""JSON in files, with line numbers and located errors."""

import json
import json.decoder
import json.scanner
import re
from collections.abc import Iterator
from typing import Any

from hitherto_checker.readers.source import Source
from hitherto_spec import exact_json
from hitherto_spec.errors import TraceError

_GAP = re.compile(r"[\s\ufeff]*")
_OUTSIDE_STRINGS = re.compile(r'"(?:[^"\\]|\\.)*+"|(NaN|-?Infinity|[eE][-+]?\d{17})')
# What completes a number, a string that is cut anywhere, and each word.
_TOKEN_ENDINGS = ("0", '0000"', 'n"', "rue", "ue", "e", "alse", "lse", "se", "ull", "ll", "l")


class Placed(dict[str, Any]):
    """An object that knows the line on which it opens."""

    line: int


def line_value(source: Source, text: str, number: int) -> list[Any]:
    """The one value on a line, or none if the line is blank or torn."""
    if "\ufeff" in text:  # a byte-order mark, where two files were joined
        text = re.sub(r"^\s*\ufeff", "", text)
    if not text.strip("\0 \t\f\v\xa0\x1a"):
        return []
    if number == source.unterminated and _is_cut_short(text.rstrip("\0")):
        source.warn("the last line is torn, and was left out", number)
        return []
    source.refuse_undecoded(text, number)
    try:
        return [exact_json.loads(text.rstrip("\0") if number == source.unterminated else text)]
    except (ValueError, RecursionError) as error:
        raise _located(source, error, text, number, "each line holds one JSON object") from None


def document_values(source: Source) -> Iterator[Any]:
    """The values of a file that is not one a line. Each object in them is Placed."""
    return values_in(source, source.whole())


def values_in(source: Source, text: str) -> Iterator[Any]:
    source.refuse_undecoded(text, 1)
    line, counted = 1, 0

    def parse_object(state: tuple[str, int], *arguments: Any) -> tuple[Placed, int]:
        nonlocal line, counted
        line, counted = line + text.count("\n", counted, state[1]), state[1]
        opening = line
        members, end = json.decoder.JSONObject(state, *arguments)  # type: ignore[attr-defined]
        placed = Placed(members)
        placed.line = opening
        return placed, end

    decoder: Any = exact_json.decoder()
    decoder.parse_object = parse_object
    decoder.scan_once = json.scanner.py_make_scanner(decoder)  # type: ignore[attr-defined]
    position = 0
    while (gap := _GAP.match(text, position)) and gap.end() < len(text):
        try:
            value, position = decoder.raw_decode(text, gap.end())
        except RecursionError as error:
            raise _located(source, error, "", line, "") from None
        except ValueError as error:
            raise _located(source, error, text, 1, "") from None
        yield value


def is_document(source: Source) -> bool:
    """Whether the file is laid out as JSON documents, and not as one value a line."""
    first = source.head.lstrip().partition("\n")[0].strip()
    return first.startswith("[") or (first.startswith("{") and first.endswith(("{", "[")))


def column_of(text: str, key: str) -> int | None:
    """Where an object's key stands in a line."""
    found = re.search(f'"{re.escape(key)}"\\s*:', text, re.IGNORECASE)
    return found.start() + 1 if found else None


def _is_cut_short(text: str) -> bool:
    """Whether `text` is the start of an object. The cut may fall inside a character."""
    if not text.lstrip().startswith("{") or _fault_in(text) is None:
        return False
    # With its last token completed, such a text has no fault before its end.
    return any((_fault_in(text + ending) or 0) >= len(text) for ending in _TOKEN_ENDINGS)


def _fault_in(text: str) -> int | None:
    """Where it stops being JSON, if it does."""
    try:
        exact_json.decoder().decode(text)
    except json.JSONDecodeError as error:
        return error.pos
    except (ValueError, RecursionError):
        return 0
    return None


def _located(source: Source, error: Exception, text: str, line: int, hint: str) -> TraceError:
    if isinstance(error, RecursionError):
        return source.error("the JSON is nested too deeply", line)
    if isinstance(error, json.JSONDecodeError):
        cause = error.msg.removesuffix(" at").removesuffix(" starting")
        message, offset = f"this is not JSON: {cause[0].lower()}{cause[1:]}", error.pos
    else:
        message, hint = str(error), ""
        offset = next((m.start() for m in _OUTSIDE_STRINGS.finditer(text) if m[1]), 0)
    column = offset - text.rfind("\n", 0, offset)
    return source.error(message, line + text.count("\n", 0, offset), column, hint)
