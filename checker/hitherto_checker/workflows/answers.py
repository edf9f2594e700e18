"""Showing and answering what a durable run has asked a person."""

import contextlib
import os
import shlex
import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass

from hitherto.settlement.ledgers.questions import Questions
from hitherto.settlement.ledgers.rows import QuestionRow, Tables
from hitherto.settlement.postgres import questions as shared
from hitherto.values import forms, shapes
from hitherto.values.encoding import as_value
from hitherto.workflows.runtime import storage
from hitherto_checker.ledger.opening import open_ledger, shown
from hitherto_spec import values
from hitherto_spec.errors import BadValue, HithertoError
from hitherto_spec.text import clip


@dataclass(frozen=True, kw_only=True)
class Asked:
    id: str
    event: str  # the lifeline that asks, and its event's number
    question: str
    type: str


def questions(ledger: str | os.PathLike[str], id: str) -> list[Asked]:
    """What the run `id` has asked, and has no answer to."""
    with _opened(ledger, id, writing=False) as table:
        return [_asked(row) for row in table.of(id) if row.answer is None]


def answer(
    ledger: str | os.PathLike[str], id: str, value: object, *, question: str | None = None
) -> Asked:
    """Answer the run's open question. The run takes that up at once, or when it is resumed.

    `question` is the `id` of the one that you saw. It may be left out only for a run's first.
    """
    return give(ledger, id, value, question, as_text=False)


def give(
    ledger: str | os.PathLike[str], run: str, value: object, question: str | None, *, as_text: bool
) -> Asked:
    with _opened(ledger, run, writing=True) as table:
        row = _chosen(shown(os.fspath(ledger)), run, table.of(run, question), question)
        shape = forms.shape_of_form(row.form)
        try:
            data = (
                forms.json_of_text(shape, str(value), "the answer") if as_text else as_value(value)
            )
            forms.from_json(shape, data, "the answer")
        except BadValue as error:
            raise HithertoError._from(error) from None
        table.put(row._replace(answer=values.spell(data)))
        return _asked(row)


def command(ledger: str, run: str, question: str) -> str:
    """What to type to answer it. `ledger` has no password."""
    return shlex.join(["hitherto", "answer", ledger, run, "--question", question, "VALUE"])


def _chosen(ledger: str, run: str, rows: list[QuestionRow], wanted: str | None) -> QuestionRow:
    """`rows` are all that the run has ever asked, or else the `wanted` one."""
    found = [row for row in rows if row.answer is None]
    if not found:
        which = "" if wanted is None else f" `{clip(wanted)}`"
        hint = "an answer that has been given cannot be changed"
        if not any(row.answer for row in rows):
            hint = f"see {shlex.join(['hitherto', 'answer', ledger, run])}"
        raise HithertoError(f"run `{clip(run)}` has no open question{which}", hint=hint)
    if len(rows) > 1:  # an answer that is late, or sent twice, must not land on another question
        raise HithertoError(
            f"run `{clip(run)}` has asked {len(rows)} questions, so an answer must name its own",
            hint=f"for {clip(found[0].text, 200)!r}, it is {command(ledger, run, found[0].id)}",
        )
    return found[0]


def _asked(row: QuestionRow) -> Asked:
    kind = shapes.show(forms.shape_of_form(row.form))
    return Asked(id=row.id, event=row.event, question=row.text, type=kind)


@contextlib.contextmanager
def _opened(ledger: str | os.PathLike[str], run: str, *, writing: bool) -> Iterator[Questions]:
    path = shown(os.fspath(ledger))
    with open_ledger(os.fspath(ledger), writing=writing) as db:
        tables = Tables(db, path)
        if tables.result_of(storage.run_key(run)) is None:
            raise HithertoError(f"it has no run `{clip(run)}`", file=path)
        yield (
            Questions(db, tables)
            if isinstance(db, sqlite3.Connection)
            else shared.Questions(db, tables)
        )
