"""`ledger_list`, `ledger_show`, `ledger_resolve`, `ledger_backup` and `ledger_move`."""

import contextlib
import json
import os
import typing
from collections import Counter
from collections.abc import Iterator

from hitherto.settlement.ledgers import addresses, backups, file
from hitherto_checker.checking.trace import Progress
from hitherto_checker.ledger.opening import no_file, open_file, open_ledger
from hitherto_checker.ledger.records import (
    AS_STORED,
    Answer,
    Listing,
    Question,
    RecordedTransaction,
    Records,
    flag,
    subject,
)
from hitherto_spec.errors import HithertoError

_LARGEST = (1 << 63) - 1  # of SQLite's integers
_LOOK_AGAIN = "`hitherto ledger show` says where it stands"


def ledger_list(ledger: str | os.PathLike[str], *, settled: int = 0) -> Listing:
    """A ledger's counts, all its unsettled transactions, and the latest `settled` of the others."""
    if type(settled) is not int or settled < 0:
        raise HithertoError("`settled` is a whole number, 0 or more")
    with _opened(ledger) as records:
        table = "transactions" + " NOT INDEXED" * records.in_a_file
        count = f"SELECT phase, count(*) FROM {table} GROUP BY phase"
        phases = Counter(dict(records.db.execute(count).fetchall()))
        unsettled = records.transactions(file.UNSETTLED)
        # Those are found by an index, and a damaged one must not hide what is stuck.
        scan = f"SELECT epoch FROM {table} WHERE {file.UNSETTLED} ORDER BY 1"
        if [(each.epoch,) for each in unsettled] != records.db.execute(scan).fetchall():
            raise file.damaged(records.path, "its index of unsettled transactions is wrong")
        latest = f"SELECT epoch FROM transactions WHERE NOT {file.UNSETTLED} ORDER BY 1 DESC"
        others = records.transactions(f"epoch IN ({latest} LIMIT ?)", min(settled, _LARGEST))
        return Listing(
            id=records.id,
            stuck=phases["stuck"],
            unsettled=len(unsettled),
            committed=phases["committed"],
            aborted=phases["aborted"],
            pruned=records.pruned,
            transactions=sorted(unsettled + others, key=lambda each: each.epoch),
        )


def ledger_show(ledger: str | os.PathLike[str], epoch: int) -> RecordedTransaction:
    """One transaction as last recorded. If it is stuck, its `question` says at what."""
    _check_epoch(epoch)
    with _opened(ledger) as records:
        return records.transaction(epoch)


def ledger_resolve(
    ledger: str | os.PathLike[str],
    epoch: int,
    answer: Answer,
    *,
    note: str = "",
    question: int | None = None,
) -> RecordedTransaction:
    """Leave an answer for a stuck transaction, which an engine then takes up. No tool runs here.

    "done" and "not done" are about a call, "undone" and "not undone" about an undo. `question`
    is the number of the one that you saw. It may be left out only for a transaction's first.
    """
    _check_epoch(epoch)
    if answer not in typing.get_args(Answer) or not isinstance(note, str):
        answers = ", ".join(map(json.dumps, typing.get_args(Answer)))
        raise HithertoError(f"the answer is one of {answers}, and the note is a string")
    if question is not None and type(question) is not int:
        raise HithertoError("a question's number is a whole number")
    with _opened(ledger, writing=True) as records:
        asked = _fitting_question(records.transaction(epoch), answer, question)
        stored = AS_STORED[asked.about][answer]
        if asked.pending is None:
            records.leave_answer(epoch, asked, stored, note)
        elif asked.pending.answer != answer or note not in ("", asked.pending.note):
            # An engine may have read the first already, and would delete its replacement unread.
            raise HithertoError(
                f'transaction {epoch} already has the answer "{asked.pending.answer}" pending, '
                "and neither it nor its note can be replaced",
                hint=_LOOK_AGAIN,
            )
        answered = records.transaction(epoch)
    if not records.in_a_file:  # there, no lock has kept an engine's own answer out meanwhile
        _check_first(ledger_show(ledger, epoch), answered, asked.call, stored)
    return answered


def ledger_backup(
    ledger: str | os.PathLike[str], file: str | os.PathLike[str], *, salvage: bool = False
) -> Listing:
    """Copy a ledger at one instant to a new file, and list what that holds. An engine may run.

    In the copy, whatever was under way is stuck. `salvage` accepts a ledger that has lost its log.
    """
    path, target = os.fspath(ledger), os.fspath(file)
    if addresses.is_address(path):
        schema = addresses.parse(path).schema
        hint = f"use `pg_dump --schema={schema}`"
        raise HithertoError("a ledger on PostgreSQL is backed up with its database", hint=hint)
    if not target or "\0" in target or addresses.is_address(target):
        raise HithertoError("a backup goes to the path of a new file")
    with open_file(path, salvage=salvage) as source:
        backups.back_up(source, path, target)
    return ledger_list(os.path.abspath(target))


def ledger_move(ledger: str | os.PathLike[str], url: str) -> Listing:
    """Move a ledger that no engine has open to PostgreSQL, whole, and list what is there then.

    The file stays, and can still be read, but no engine opens it again.
    """
    return move(os.fspath(ledger), url, lambda *_: None)


def move(path: str, url: str, progress: Progress) -> Listing:
    if addresses.is_address(path) or not addresses.is_address(url):
        raise HithertoError("a ledger is moved from a file to a postgresql:// URL, in that order")
    address = addresses.parse(url)
    if not os.path.isfile(path):
        raise no_file(path)
    from hitherto.settlement.postgres import moving  # psycopg is an extra

    moving.move(path, address, progress)
    return ledger_list(url)


def _check_epoch(epoch: int) -> None:
    if type(epoch) is not int:
        raise HithertoError("an epoch is a whole number")


def _check_first(
    now: RecordedTransaction, then: RecordedTransaction, call: int, stored: str
) -> None:
    since = now.calls[call - 1].resolutions[len(then.calls[call - 1].resolutions) :]
    if since and since[0].answer != stored:
        message = f"transaction {now.epoch} was given another answer first, and that one counts"
        raise HithertoError(message, hint=_LOOK_AGAIN)


def _fitting_question(found: RecordedTransaction, answer: Answer, seen: int | None) -> Question:
    name = f"transaction {found.epoch}"
    if (asked := found.question) is None:
        raise HithertoError(f"{name} is not stuck: it is {found.phase}")
    about = subject(asked, found.calls[asked.call - 1].tool)
    if seen is None and asked.number > 1:  # an answer that is sent twice must not count twice
        raise HithertoError(
            f"{name} has been answered before, so an answer must name its question",
            hint=f"`hitherto ledger show` gives question {asked.number}, about {about}, "
            f"and its answers, which take --question {asked.number}",
        )
    if seen not in (None, asked.number):
        raise HithertoError(
            f"{name} is at question {asked.number}, about {about}, not at question {seen}",
            hint=_LOOK_AGAIN,
        )
    if answer not in asked.answers:
        meant = "a call" if asked.about == "undo" else "an undo"
        *others, last = map(flag, asked.answers)
        raise HithertoError(
            f'{name} is stuck at {about}, and "{answer}" is an answer about {meant}',
            hint=f"answer for the {asked.about}, with --question {asked.number} "
            f"and {', '.join(others)} or {last}",
        )
    return asked


@contextlib.contextmanager
def _opened(ledger: str | os.PathLike[str], *, writing: bool = False) -> Iterator[Records]:
    with open_ledger(os.fspath(ledger), writing=writing) as db:
        yield Records(db, addresses.shown(os.fspath(ledger)))
