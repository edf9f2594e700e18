"""A history's transactions and operations, as findings name them."""

from collections.abc import Mapping
from typing import Any

from hitherto_checker.auditing.history_format import Operation, Transaction
from hitherto_checker.auditing.report import Anomaly, Kind
from hitherto_spec.text import clip, printable
from hitherto_spec.values import spell


def who(transaction: Transaction) -> str:
    return f"{printable(clip(transaction.id))} (line {transaction.line})"


def key_of(operation: Operation) -> str:
    return printable(clip(operation.key))


def value_of(operation: Operation) -> str:
    return printable(clip(spell(operation.value)))


def what(operation: Operation) -> str:
    return f"{key_of(operation)} = {value_of(operation)}"


def cite(transaction: Transaction, operation: Operation) -> Mapping[str, Any]:
    return {
        "transaction": transaction.id,
        "line": transaction.line,
        "op": operation.number,
        "action": operation.action,
        "key": operation.key,
        "value": operation.value,
    }


def read_anomaly(
    kind: Kind,
    reader: Transaction,
    read: Operation,
    fault: str,
    *others: tuple[Transaction, Operation],
) -> Anomaly:
    """A read that no order could explain."""
    cited = [(reader, read), *others]
    return Anomaly(
        kind=kind,
        transactions=list(dict.fromkeys(transaction.id for transaction, _ in cited)),
        reason=f"{who(reader)} read {what(read)}, {fault}",
        evidence=[cite(*one) for one in cited],
    )
