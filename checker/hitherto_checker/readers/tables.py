"""Events as CSV: a row for each, and a column for each key or variable (docs/traces.md).

A cell has no type, and a number that is taken for text slips past `not (amount > 50)`. So wherever
a cell that the guards read could mean two things, the reader stops.
"""

import csv
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from decimal import Decimal
from itertools import chain, islice
from typing import Any, NamedTuple

from hitherto_checker.readers.embedded import NO_VALUE, value_in
from hitherto_checker.readers.jsonl import Shaper
from hitherto_checker.readers.source import Located, Source
from hitherto_spec import limits
from hitherto_spec.errors import BadValue
from hitherto_spec.guards.syntax import Type
from hitherto_spec.text import clip, counted
from hitherto_spec.values import Number, exact, prefixes, read_time

_TITLE_LINES = 10
_HEADER = re.compile(r"""(?:^|([,;\t|])) *"? *lifeline *"? *(?:$|([,;\t|]))""", re.IGNORECASE)
_KEYS = {"lifeline", "event", "set", "send", "recv", "to", "decide", "run", "time"}
_KEYS_BESIDE = {"decide": {"result"}, "denied": {"denied", "reason", "observed"}}
_TEXT_KEYS = {"lifeline", "event", "send", "decide", "run", "reason"}
_WORDS = {"true": True, "false": False, "null": None}
_NUMBER = re.compile(r"[+-]?(?:(?:0|[1-9]\d*)(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d{1,9})?", re.ASCII)
_TOTAL = re.compile(r"(?:grand |sub)?totals?:?", re.IGNORECASE)
_RUN_LIKE = re.compile(r"(?:conversation|session|thread|run)[ _]?id", re.IGNORECASE)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}", re.ASCII)


class _Column(NamedTuple):
    name: str
    is_key: bool  # of a trace line, and no variable
    is_read: bool  # by the guards
    declared: Type | None
    may_name_runs: bool = False


def has_header(head: str) -> bool:
    return any(map(_HEADER.search, head.lstrip().split("\n", _TITLE_LINES)[:_TITLE_LINES]))


def read_table(
    source: Source, lines: Iterable[str], declared: Mapping[str, Type], paths: Collection[str]
) -> Iterator[Located]:
    """`paths` are those that the guards read."""
    numbered = enumerate(lines, 1)
    for first, header in islice((one for one in numbered if one[1].strip()), _TITLE_LINES):
        if found := _HEADER.search(header):
            break
        if header.strip(",;\t| ") and not header.lower().startswith(("sep=", "#")):
            source.warn("this line is above the header, and was left out", first)
    else:
        raise source.error("the table has no column `lifeline`", 1, hint="name it in the first row")
    separator = found[1] or found[2] or ","
    rows = _rows(source, chain([(first, header)], numbered), first, separator)
    titles = next(rows)[0]
    table = _Table(source, _columns(source, titles, first, declared, paths), separator)
    shaper = Shaper(source)
    for cells, line in rows:
        if any(cells) and cells != titles:  # joined files repeat the header
            yield shaper.event(table.trace_line(cells, line), line), line, 0
    table.refuse_newest_first()


def _rows(
    source: Source, lines: Iterable[tuple[int, str]], first: int, separator: str
) -> Iterator[tuple[list[str], int]]:
    def decoded() -> Iterator[str]:
        for number, text in lines:
            source.refuse_undecoded(text, number)
            yield text.rstrip("\r\n").lstrip("\ufeff") + "\n"

    csv.field_size_limit(max(csv.field_size_limit(), limits.TRACE_LINE_BYTES))
    reader = csv.reader(decoded(), delimiter=separator, skipinitialspace=True, strict=True)
    line = first
    try:
        for cells in reader:
            yield [cell.strip() for cell in cells], line
            line = first + reader.line_num
    except csv.Error as error:
        hint = 'put a cell in quotation marks whole, and write one inside it as ""'
        raise source.error(f"this is not CSV: {error}", line, hint=hint) from None


def _columns(
    source: Source,
    titles: list[str],
    line: int,
    declared: Mapping[str, Type],
    paths: Collection[str],
) -> list[_Column]:
    lowered = {title.lower() for title in titles}
    keys = _KEYS.union(*(more for key, more in _KEYS_BESIDE.items() if key in lowered))
    known = {name for path in (*paths, "args") for name, _ in prefixes(path)}
    spelt = {name.lower(): name for name in sorted(known)}
    columns = []
    for title in titles:
        if title.lower() in keys:
            columns.append(_Column(title.lower(), True, False, None))
            continue
        name = title[4:] if title.lower().startswith("set.") else title
        for start, rest in prefixes(name):
            if start.lower() in spelt:
                name = name if start in known else ".".join([spelt[start.lower()], *rest])
                break
        is_read = any(f"{a}.".startswith(f"{b}.") for p in paths for a, b in ((p, name), (name, p)))
        is_an_id = "run" not in lowered and not is_read and bool(_RUN_LIKE.fullmatch(title))
        columns.append(_Column(name, False, is_read, declared.get(name), is_an_id))
    met = set()
    for column in columns:
        if column.name and column[:2] in met:
            raise source.error(f"two columns are named `{clip(column.name)}`", line)
        met.add(column[:2])
    return columns


class _Table:
    def __init__(self, source: Source, columns: list[_Column], separator: str) -> None:
        self._source = source
        self._columns = columns
        self._separator = separator
        self._has_args = any(_is_argument(column) for column in columns)
        self._examples: dict[tuple[str, bool], tuple[str, int]] = {}  # of text, and of the rest
        self._filled: dict[tuple[Any, ...], int] = {}  # by run, lifeline, label and column
        self._run_marks: dict[str, str | bool] = {}  # the first id, or whether there is a `run`
        self._times: dict[tuple[Any, Any], Number] = {}  # the last of each run's lifeline
        self._steps: dict[bool, int] = {}  # the first line whose time goes forward, and back

    def trace_line(self, cells: list[str], line: int) -> dict[str, Any]:
        if len(cells) > len(self._columns) or len(cells) == 1 < len(self._columns):
            had = counted(len(cells), "cell")
            message = f"this row has {had}, and the header has {len(self._columns)}"
            hint = "a cell that holds the separator needs quotation marks"
            raise self._source.error(message, line, hint=hint)
        row = list(zip(self._columns, chain(cells, [""] * len(self._columns)), strict=False))
        fields = {c.name: self._key(c.name, cell) for c, cell in row if c.is_key and cell}
        if fields.keys() == {"lifeline"} and _TOTAL.fullmatch(fields["lifeline"]):
            hint = "remove the row, or give it an `event`"
            raise self._source.error("this looks like a row of totals", line, hint=hint)
        self._refuse_mixed_runs(row, line)
        self._note_time(fields, line)
        if not isinstance(variables := fields.setdefault("set", {}), dict):
            raise self._source.error("`set` must be a JSON object", line)
        if self._has_args and fields.get("event"):
            variables.setdefault("args", {})  # a call has only its own arguments
        for column, cell in row:
            if column.is_key:
                continue
            if column is self._columns[0] and not column.name and cell.isdigit():
                continue  # the number that pandas and R give each row
            if cell and not column.name:
                raise self._source.error(f"`{clip(cell)}` is in a column with no name", line)
            if cell:
                self._set(variables, column, self._value(column, cell, line), line)
            if column.is_read and not _is_argument(column) and "event" in fields:
                self._refuse_gap(fields, column.name, line)
        return fields

    def _note_time(self, fields: dict[str, Any], line: int) -> None:
        if "time" in fields and True not in self._steps:
            with suppress(BadValue):
                time, lane = read_time(fields["time"]), (fields.get("run"), fields.get("lifeline"))
                if time != (last := self._times.get(lane, time)):
                    self._steps.setdefault(exact(time) > exact(last), line)
                self._times[lane] = time

    def refuse_newest_first(self) -> None:
        """Many exports are sorted so. A clock that only ever runs backwards is no clock's fault."""
        if self._steps.keys() == {False}:
            hint = "sort them oldest first"
            raise self._source.error("the rows are newest first", self._steps[False], hint=hint)

    def _refuse_mixed_runs(self, row: list[tuple[_Column, str]], line: int) -> None:
        """A run's past must be all its own, and no other's."""
        for column, cell in row:
            is_the_run = column.is_key and column.name == "run"
            if is_the_run and self._run_marks.setdefault("run", bool(cell)) != bool(cell):
                hint = "name the run in every row; a merged cell is saved only in its first"
                raise self._source.error("only some rows have a `run`", line, hint=hint)
            is_an_id = column.may_name_runs and cell != ""
            if is_an_id and self._run_marks.setdefault(column.name, cell) != cell:
                message = f"`{column.name}` has several values, and all the rows make one run"
                hint = f"name the column `run`, or `set.{column.name}` if it is only a variable"
                raise self._source.error(message, line, hint=hint)

    def _set(self, variables: dict[str, Any], column: _Column, value: Any, line: int) -> None:
        *outer, last = column.name.split(".") if _is_argument(column) else [column.name]
        holder: Any = variables
        for key in outer:
            holder = holder.setdefault(key, {}) if isinstance(holder, dict) else None
        if not isinstance(holder, dict) or holder.get(last, {}) not in ({}, value):
            raise self._source.error(f"another cell also gives `{clip(column.name)}`", line)
        holder[last] = value

    def _key(self, name: str, cell: str) -> Any:
        if name in _TEXT_KEYS or (name in ("recv", "to") and not cell.startswith("[")):
            return cell
        return self._typed(cell)

    def _value(self, column: _Column, cell: str, line: int) -> Any:
        if column.declared and column.declared.name != "any" and column.declared.admits(cell):
            return cell
        value, name = self._typed(cell), clip(column.name)
        if not column.is_read:
            return value
        if self._separator != "," and _GROUPED.fullmatch(cell):
            message = f"in `{name}`, `{cell}` may have thousands or decimals"
            hint = "write no mark for thousands, and add a 0 to three decimals"
            raise self._source.error(message, line, hint=hint)
        if column.declared is None and value is not None:
            is_text = isinstance(value, str)
            self._examples.setdefault((column.name, is_text), (cell, line))
            if other := self._examples.get((column.name, not is_text)):
                pair = [f"`{clip(text, 40)}` (line {n})" for text, n in (other, (cell, line))]
                message = f"in `{name}`, {pair[is_text]} is text, and {pair[not is_text]} is not"
                hint = f"write numbers plainly, as 1234.5; or declare `var {name}: str`, or `any`"
                raise self._source.error(message, line, hint=hint)
        return value

    def _typed(self, cell: str) -> Any:
        # Semicolons separate cells where a comma is the decimal mark.
        number = cell.replace(",", ".") if self._separator == ";" else cell
        if _NUMBER.fullmatch(number):
            return int(number) if number.isdigit() and len(number) < 100 else Decimal(number)
        if cell.lower() in _WORDS:
            return _WORDS[cell.lower()]
        value = value_in(cell) if cell.startswith(("{", "[")) else NO_VALUE
        return cell if value is NO_VALUE else value

    def _refuse_gap(self, fields: dict[str, Any], name: str, line: int) -> None:
        """A second refund with no amount must not pass on the amount of the first."""
        place = fields.get("run"), fields.get("lifeline"), fields["event"], name
        if name in fields["set"]:
            self._filled[place] = line
        elif earlier := self._filled.get(place):
            message = f"`{clip(name)}` is empty, though the same event has it on line {earlier}"
            hint = "repeat the value if it still stands, or else write null"
            raise self._source.error(message, line, hint=hint)


def _is_argument(column: _Column) -> bool:
    return not column.is_key and column.name.partition(".")[0] == "args"
