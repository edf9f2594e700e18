"""What the ledger commands return. docs/ledger.md describes each attribute."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

Answer: TypeAlias = Literal["done", "not done", "undone", "not undone", "retry", "abandon"]


@dataclass(frozen=True, kw_only=True)
class Resolution:
    answer: Answer
    note: str


@dataclass(frozen=True, kw_only=True)
class RecordedCall:
    number: int
    tool: str
    kind: str
    state: str
    scopes: Sequence[Sequence[str]]
    key: str | None  # a read has none
    args: Mapping[str, Any] | None  # a read's are not recorded
    result: Any
    before: Any
    error: str
    doubt: bool  # it, or its undo, may or may not have happened
    resolutions: Sequence[Resolution]


@dataclass(frozen=True, kw_only=True)
class Question:
    """What a stuck transaction needs to be told."""

    number: int  # one more than the answers that the transaction has had, so it never repeats
    call: int
    about: Literal["call", "undo"]
    key: str
    doubt: bool
    answers: Sequence[Answer]
    pending: Resolution | None


@dataclass(frozen=True, kw_only=True)
class RecordedTransaction:
    epoch: int
    phase: str
    committed: bool
    reason: str | None
    run_key: str | None
    began_at: float
    question: Question | None
    calls: Sequence[RecordedCall]


@dataclass(frozen=True, kw_only=True)
class Listing:
    id: str
    stuck: int
    unsettled: int
    committed: int
    aborted: int
    pruned: int
    transactions: Sequence[RecordedTransaction]
