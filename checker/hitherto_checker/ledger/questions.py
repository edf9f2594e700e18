"""Which call a stuck transaction asks about, and which answers fit it."""

from typing import Literal

from hitherto.settlement.ledgers.rows import CallRow, TransactionRow, call_key
from hitherto.settlement.scheduler.state import Saved, SavedCall, restored
from hitherto_checker.ledger.report import Answer, Question, Resolution
from hitherto_spec.settlement import messages as m

# The engine hears the same words for a call and for its undo. People must say which they mean.
AS_STORED: dict[Literal["call", "undo"], dict[Answer, m.Resolution]] = {
    "call": {"done": "done", "not done": "not done", "retry": "retry", "abandon": "abandon"},
    "undo": {"undone": "done", "not undone": "not done", "retry": "retry", "abandon": "abandon"},
}


def key_of(ledger_id: str, epoch: int, call: CallRow) -> str:
    return call_key(call.detail.get("stem", ledger_id), epoch, call.number)


def halted_call(row: TransactionRow) -> CallRow | None:
    """The core is asked, so that this is the very call to which it will apply an answer."""
    calls = [SavedCall(m.Call(row.epoch, c.kind, c.scopes), c.state, False) for c in row.calls]
    saved = Saved(row.epoch, row.phase, row.committed, row.reason, row.key, calls)
    entry = restored(saved).next_to_complete()
    return None if entry is None else row.calls[entry.number - 1]


def question(
    ledger_id: str, row: TransactionRow, call: CallRow, pending: tuple[str, str] | None
) -> Question:
    about: Literal["call", "undo"] = "undo" if call.state == "undoing" else "call"
    as_given = {str(stored): answer for answer, stored in AS_STORED[about].items()}
    return Question(
        number=1 + sum(len(each.detail.get("resolutions", ())) for each in row.calls),
        call=call.number,
        about=about,
        key=key_of(ledger_id, row.epoch, call) + "-undo" * (about == "undo"),
        doubt=call.detail.get("doubt", False),
        answers=list(AS_STORED[about]),
        pending=pending and Resolution(answer=as_given[pending[0]], note=pending[1]),
    )


def subject(asked: Question, tool: str) -> str:
    return "the undo of " * (asked.about == "undo") + f"`{tool}` (call {asked.call})"


def flag(answer: str) -> str:
    return "--" + answer.replace(" ", "-")
