"""What an engine asks of a ledger, and the rows that pass between them."""

from typing import Any, NamedTuple, Protocol

from hitherto_spec.settlement import messages as m

TICKS_PER_OPENING = 1 << 40
_OVER = ("done", "failed", "undone", "abandoned")


class CallRow(NamedTuple):
    number: int
    tool: str
    kind: m.Kind
    state: m.State
    scopes: tuple[m.Scope, ...]
    began: int | None
    ended: int | None
    detail: dict[str, Any]

    @staticmethod
    def of(
        number: int,
        tool: str,
        request: m.Call,
        state: m.State,
        ticks: tuple[int | None, int | None],
        detail: dict[str, Any],
        lacks_image: bool,
    ) -> "CallRow":
        """`ticks` are those of its first job, and of its latest report."""
        began, ended = ticks[0], ticks[1] if state in _OVER else None
        if state == "started" and lacks_image:
            state, began = "waiting", None  # it cannot have run, and its undo would have no image
        return CallRow(number, tool, request.kind, state, request.scopes, began, ended, detail)


def call_key(stem: str, epoch: int, number: int) -> str:
    """What an endpoint knows a call by.

    The stem is random for each transaction, since a restored backup hands its epochs out again.
    It is in each write's detail, as "stem". A call from schema version 1 has its ledger's id there.
    """
    return f"{stem}-{epoch}-{number}"


class TransactionRow(NamedTuple):
    epoch: int
    phase: m.Phase
    committed: bool
    reason: str | None
    key: str | None
    count: int  # type: ignore[assignment]
    began_at: float
    calls: list[CallRow]  # when written, only those that changed
    result: str | None = None  # JSON to bind to the key
    resolved: bool = False  # a person's answer has been taken up


class Resolution(NamedTuple):
    epoch: int
    answer: m.Resolution
    note: str


class QuestionRow(NamedTuple):
    """What a workflow has asked a person."""

    run: str
    id: str
    event: str
    text: str
    form: Any  # JSON
    answer: str | None = None  # JSON text


class Ledger(Protocol):
    id: str
    name: str  # for messages, so with no password
    durable: bool  # if not, only rows that bind or free a key need be written

    def result_of(self, key: str) -> str | None: ...

    def question(self, run: str, id_: str) -> QuestionRow | None: ...

    def put_question(self, row: QuestionRow) -> None:
        """Durably. One with no answer withdraws any other that its event has left open."""


class LocalLedger(Ledger, Protocol):
    """One that a single engine has at a time."""

    opening: int  # higher than that of any engine before
    first_epoch: int

    def unsettled(self) -> list[TransactionRow]: ...

    def reserve(self, epoch: int) -> None:
        """See that no later engine hands out `epoch` or a lower one."""

    def write(self, rows: list[TransactionRow]) -> None:
        """All or none, and durably."""

    def resolutions(self) -> list[Resolution]: ...

    def offer(self, resolution: Resolution) -> Resolution:
        """Makes it the pending answer, unless there is one. Gives the one that counts."""

    def close(self, next_epoch: int | None) -> None:
        """`next_epoch` gives back what was reserved and not used."""
