"""Histories of transactions, as JSON Lines or as Jepsen writes them (spec/histories.md)."""

import os
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import chain, islice
from typing import Any, NoReturn, TypeAlias

import msgspec

from hitherto_checker.auditing import jepsen
from hitherto_checker.checking.trace import Progress
from hitherto_checker.readers import edn, json_text
from hitherto_checker.readers.source import Source
from hitherto_spec.errors import BadValue
from hitherto_spec.text import clip, closest, counted, did_you_mean
from hitherto_spec.values import Value, copy_value, exact, spell

Line: TypeAlias = Mapping[str, object] | str
_Placed: TypeAlias = tuple[Any, int, str]  # a JSON value, its line, and that line's text if known

_KEYS = ("id", "status", "ops", "session", "order")
_STATUSES = ("committed", "aborted")
_SHAPES = {
    "read": '["read", KEY, VALUE]',
    "write": '["write", KEY, VALUE]',
    "send": '["send", TARGET]',
}
_JEPSEN_SHAPES = _SHAPES | {"append": '["append", KEY, VALUE]'}
_EXAMPLE = 'a transaction looks like {"id": "T1", "status": "committed", "ops": [["read", "x", 1]]}'
_MOST_UNKNOWN_KEYS = 20
_LINES_LOOKED_AT = 20


class Operation(msgspec.Struct, gc=False):
    number: int  # from 1, within its transaction
    action: str
    key: str  # of a send, its target
    value: Value
    identity: Hashable  # equal just when the values are

    def items(self) -> list[Hashable]:
        """The identities of the items of a list that was read. Null is the empty list."""
        return list(self.identity[1:]) if isinstance(self.identity, tuple) else []


class Transaction(msgspec.Struct, gc=False):
    id: str
    line: int
    committed: bool
    session: str | None
    order: int | Decimal | None
    ops: list[Operation]


@dataclass
class History:
    transactions: list[Transaction] = field(default_factory=list)
    writes: dict[tuple[str, Hashable], tuple[Transaction, Operation]] = field(default_factory=dict)
    ordered: bool = False  # `order` puts each key's committed writers in a row
    of_lists: bool = False  # its keys are lists, which are appended to
    warnings: list[str] = field(default_factory=list)


def read_history(source: Source, lines: Iterable[Line] | None, progress: Progress) -> History:
    """Of `lines` if they are given, and else of the source's text."""
    values = _file_values(source, progress) if lines is None else _given_values(source, lines)
    first = next(values, None)
    values = chain([first] if first else [], values)
    is_jepsen = first is not None and jepsen.is_operation(first[0])
    if is_jepsen:
        operations = ((value, line) for value, line, _ in values)
        values = ((*placed, "") for placed in jepsen.transactions(source, operations))
    reader = _Reader(source, is_jepsen)
    for done, placed in enumerate(values):
        if not done % 4096:
            progress("reading transaction", done, None)
        reader.add(*placed)
    history = reader.history
    if is_jepsen:
        if not any(one.committed and one.ops for one in history.transactions):
            raise source.error("there is nothing to audit: no transaction ended with `ok`")
        history.of_lists = _is_of_lists(history, source)
        _settle(history, reader.indeterminate)
    if not any(transaction.ops for transaction in history.transactions):
        cause = "no transaction has an operation" if history.transactions else "it is empty"
        raise source.error(f"there is nothing to audit: {cause}", hint=_EXAMPLE)
    history.ordered = any(transaction.order is not None for transaction in history.transactions)
    if history.ordered:
        _check_orders(history, source)
    return history


def _is_of_lists(history: History, source: Source) -> bool:
    lines = {op.action: one.line for one in reversed(history.transactions) for op in one.ops}
    if "write" in lines and "append" in lines:
        message = f"line {lines['write']} writes a register, and this appends to a list"
        raise source.error(message, lines["append"], hint="audit each workload on its own")
    if "write" in lines:
        return False
    for one in history.transactions:
        for op in one.ops if one.committed else ():
            if op.action == "read" and not isinstance(op.value, list | None):
                if "append" not in lines:
                    return False
                raise source.error(f"operation {op.number} must read a list, or nil", one.line)
    return True


def _settle(history: History, indeterminate: list[Transaction]) -> None:
    """Such a transaction committed if a committed one saw it. What it read is unknown (H23).

    To take any other as aborted loses no serial order, since nobody saw what it wrote.
    """
    if not indeterminate:
        return
    seen = {
        written[0].id
        for one in history.transactions
        for op in one.ops
        if one.committed and op.action == "read"
        for value in (op.items() if history.of_lists else [op.identity])
        if (written := history.writes.get((op.key, value)))
    }
    for one in indeterminate:
        one.committed = one.id in seen
        one.ops = [op for op in one.ops if op.action != "read"]
    history.warnings.append(
        f"{counted(len(indeterminate), 'indeterminate transaction')}: "
        f"{sum(one.committed for one in indeterminate):,} taken as committed, "
        "for a write that was read, and the rest as aborted"
    )


def _file_values(source: Source, progress: Progress) -> Iterator[_Placed]:
    if edn.is_edn(source.head):
        text = source.whole()
        return _items(edn.values_in(source, text, lambda n: progress("reading line", n, None)))
    if json_text.is_document(source):
        return _items(json_text.document_values(source))
    return _line_values(source, source.lines(), in_memory=False)


def _given_values(source: Source, lines: Iterable[Line]) -> Iterator[_Placed]:
    rest = iter(lines)
    head = list(islice(rest, _LINES_LOOKED_AT))
    if edn.is_edn("\n".join(line if isinstance(line, str) else "?" for line in head)):
        text = "\n".join(str(line).removesuffix("\n") for line in chain(head, rest))
        return _items(edn.values_in(source, text, lambda _: None))
    return _line_values(source, chain(head, rest))


def _items(documents: Iterable[Any]) -> Iterator[_Placed]:
    for value in documents:
        for item in value if isinstance(value, list) else [value]:
            yield item, getattr(item, "line", 1), ""


def _line_values(
    source: Source, lines: Iterable[Line], in_memory: bool = True
) -> Iterator[_Placed]:
    for number, line in enumerate(lines, 1):
        if not isinstance(line, str):
            yield line, number, ""
        elif in_memory and os.path.isfile(line):
            raise source.error("this is a path, not a line", number, hint="use audit(path)")
        elif values := json_text.line_value(source, line, number):
            yield values[0], number, line
        elif "{" in line:  # a trace may lose its last line, but here that could change the verdict
            hint = "complete the line, or remove it if its transaction never ended"
            raise source.error("the last line is cut short", number, len(line) + 1, hint)


def _check_orders(history: History, source: Source) -> None:
    writers: dict[tuple[str, int | Decimal], Transaction] = {}
    for transaction, write in history.writes.values():
        if not transaction.committed:
            continue
        if transaction.order is None:
            line = next(one.line for one in history.transactions if one.order is not None)
            message = f"this transaction has no `order`, and the one on line {line} has"
            hint = "give it to every committed transaction that writes, or to none"
            raise source.error(message, transaction.line, hint=hint)
        if (
            tied := writers.setdefault((write.key, transaction.order), transaction)
        ) is not transaction:
            message = f"the transaction on line {tied.line} has the same `order`, and both write"
            hint = "give them different numbers, or leave `order` out everywhere"
            raise source.error(f"{message} `{clip(write.key)}`", transaction.line, hint=hint)


def _identity(value: Value) -> Hashable:
    """Python has True == 1, and cannot hash lists. `value` has canonical numbers."""
    if isinstance(value, bool):
        return "boolean", value
    if isinstance(value, float):
        return exact(value)
    if isinstance(value, list):
        return "list", *map(_identity, value)
    if isinstance(value, dict):
        return frozenset(zip(value, map(_identity, value.values()), strict=True))
    return value


class _Reader:
    def __init__(self, source: Source, is_jepsen: bool) -> None:
        self.history = History()
        self.indeterminate: list[Transaction] = []
        self._is_jepsen = is_jepsen
        self._shapes = _JEPSEN_SHAPES if is_jepsen else _SHAPES
        self._source = source
        self._lines_by_id: dict[str, int] = {}
        self._unknown: dict[str, str | None] = {}  # each with the key that it probably misspells
        self._line, self._text = 0, ""

    def add(self, value: Any, line: int, text: str) -> None:
        self._line, self._text = line, text
        fields = self._fields(value)
        session = fields.get("session")
        is_indeterminate = self._is_jepsen and fields["status"] == jepsen.INDETERMINATE
        transaction = Transaction(
            self._name(fields["id"], "`id`", "id"),
            line,
            not is_indeterminate and self._status(fields["status"]) == "committed",
            None if session is None else self._name(session, "`session`", "session"),
            self._order(fields.get("order")),
            self._operations(fields["ops"]),
        )
        if transaction.id in self._lines_by_id:
            first = self._lines_by_id[transaction.id]
            message = f"`{clip(transaction.id)}` is the id on line {first} too"
            self._fail(message, "id", "give each transaction, and each retry, an id of its own")
        self._lines_by_id[transaction.id] = line
        self.history.transactions.append(transaction)
        if is_indeterminate:
            self.indeterminate.append(transaction)
        for op in transaction.ops:
            if op.action in ("write", "append"):
                self._add_write(transaction, op)

    def _fail(self, message: str, key: str = "", hint: str = "") -> NoReturn:
        column = json_text.column_of(self._text, key) if key else None
        raise self._source.error(message, self._line, column, hint) from None

    def _fields(self, value: Any) -> dict[str, Any]:
        if not isinstance(value, dict | Mapping):
            self._fail("expected an object", hint=_EXAMPLE)
        fields: dict[str, Any] = {}
        for key, item in value.items():
            if (name := str(key).strip().lower()) in fields:
                self._fail(f"`{clip(name)}` is given twice", str(key))
            fields[name] = item
        unknown = [name for name in fields if name not in _KEYS]
        for name in ("id", "status", "ops"):
            if fields.get(name) is None:
                near = closest(name, unknown)
                hint = f"is `{near}` meant to be `{name}`?" if near else _EXAMPLE
                if "lifeline" in fields:
                    hint = "this looks like a trace, which `hitherto check` reads"
                self._fail(f"the transaction has no `{name}`", hint=hint)
        for name in unknown:
            # To pass over a misspelt `session` or `order` could turn a violation into a pass.
            if (meant := self._meant_by(name)) and meant not in fields:
                hint = f'did you mean `{meant}`? If not, add "{meant}": null'
                self._fail(f"unknown key `{clip(name)}`", name, hint)
        return fields

    def _meant_by(self, name: str) -> str | None:
        if name not in self._unknown:
            if len(self._unknown) <= _MOST_UNKNOWN_KEYS:
                message = f"unknown key `{clip(name)}` is ignored"
                if len(self._unknown) == _MOST_UNKNOWN_KEYS:
                    message = "further unknown keys are ignored too"
                self.history.warnings.append(f"{self._source.name}:{self._line}: {message}")
            self._unknown[name] = closest(name, ("session", "order"), cutoff=0.8)
        return self._unknown[name]

    def _name(self, value: Any, title: str, key: str) -> str:
        if isinstance(value, str):
            return value
        if type(number := self._value(value, key)) is not int:
            self._fail(f"{title} must be a string or an integer", key)
        return str(number)

    def _value(self, value: Any, key: str) -> Value:
        try:
            return copy_value(value)
        except BadValue as error:
            self._fail(error.message, key, error.hint)

    def _status(self, value: Any) -> str:
        if (status := value.strip().lower() if isinstance(value, str) else "") not in _STATUSES:
            hint = did_you_mean(status, _STATUSES, "find out how it ended, and write that")
            self._fail('`status` must be "committed" or "aborted"', "status", hint)
        return status

    def _order(self, value: Any) -> int | Decimal | None:
        if (order := self._value(value, "order")) is None:
            return None
        if isinstance(order, bool | str | list | dict):
            self._fail("`order` must be a number", "order", "use a commit number or a Unix time")
        return order if isinstance(order, int) else exact(order)

    def _operations(self, value: Any) -> list[Operation]:
        if not isinstance(value, list | tuple):
            self._fail("`ops` must be a list of operations", "ops", _EXAMPLE)
        return [self._operation(item, number) for number, item in enumerate(value, 1)]

    def _operation(self, item: Any, number: int) -> Operation:
        word = item[0] if isinstance(item, list | tuple) and item else None
        action = word.strip().lower() if isinstance(word, str) else ""
        if action not in self._shapes:
            hint = did_you_mean(action, _SHAPES, f"write one of {', '.join(_SHAPES.values())}")
            self._fail(f"operation {number} is no read, write or send", "ops", hint)
        if len(item) != (2 if action == "send" else 3):
            self._fail(f"operation {number} must be {self._shapes[action]}", "ops")
        key = item[1]
        if not isinstance(key, str):
            key = self._name(key, f"the second item of operation {number}", "ops")
        value = None if action == "send" else self._value(item[2], "ops")
        return Operation(number, action, key, value, _identity(value))

    def _add_write(self, transaction: Transaction, write: Operation) -> None:
        version = write.key, write.identity
        if write.value is None and write.action == "write":
            fault = "null, the initial value,"
            hint = 'write a deletion as a value of its own, such as {"deleted": "T7"}'
        elif version in self.history.writes:
            fault = (
                f"{clip(spell(write.value))}, as line {self.history.writes[version][0].line} does,"
            )
            hint = 'a read must show which write it saw: add a mark to each value, as in [5, "T7"]'
        else:
            self.history.writes[version] = transaction, write
            return
        self._fail(f"operation {write.number} writes {fault} to `{clip(write.key)}`", "ops", hint)
