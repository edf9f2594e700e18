"""`audit`: a history or a ledger in, a verdict out."""

import io
import os
from collections.abc import Iterable, Mapping

from hitherto.settlement.ledgers import file
from hitherto_checker.auditing.histories import audit_history
from hitherto_checker.auditing.history_format import Line, read_history
from hitherto_checker.auditing.ledger_rows import is_database
from hitherto_checker.auditing.ledgers import audit_ledger
from hitherto_checker.auditing.report import Audit
from hitherto_checker.checking.trace import Progress
from hitherto_checker.ledger.opening import is_address
from hitherto_checker.readers.inputs import Input
from hitherto_checker.readers.source import Source, open_source
from hitherto_checker.smt.deadlines import deadline_after
from hitherto_spec.errors import TraceError

DEFAULT_TIMEOUT = 60.0


def audit(source: Input, *, timeout: float = DEFAULT_TIMEOUT) -> Audit:
    """Judge whether transactions were serializable, and whether aborted ones left no trace.

    `source` is a ledger's path or URL, a history's path, "-" for standard input, or a history's
    lines, as mappings or as text. `timeout` bounds the search that a history without `order` may
    need, in seconds. Bad input raises `HithertoError`.
    """
    return run_audit(source, timeout, lambda *_: None)


def run_audit(given: Input, timeout: float, progress: Progress) -> Audit:
    deadline_after(timeout)  # refuses a bad one, even where no search needs it
    if not isinstance(given, str | os.PathLike):
        return _audit_lines(given, timeout, progress)
    path = os.fspath(given)
    if is_address(path) or (path != "-" and is_database(path)):
        return audit_ledger(path, progress)
    with open_source(path, _ignore, "file") as source:
        if source.head.startswith(file.MAGIC.decode()):
            if path != "-" and os.path.isfile(path):
                return audit_ledger(path, progress)  # which says why SQLite could not open it
            raise source.error("a ledger cannot be read from a pipe", hint="name its file")
        history = read_history(source, None, progress)
    return audit_history(history, timeout, progress)


def _audit_lines(lines: Iterable[Line], timeout: float, progress: Progress) -> Audit:
    if isinstance(lines, Mapping):
        raise TraceError("this is one mapping, not a history", hint="give a list of transactions")
    history = read_history(Source("<lines>", io.StringIO(), _ignore), lines, progress)
    return audit_history(history, timeout, progress)


def _ignore(_: str) -> None:
    """A source warns only of a torn line, which the history's reader refuses."""
