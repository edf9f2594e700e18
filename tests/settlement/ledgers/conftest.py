import contextlib

import pytest

from hitherto.settlement.ledgers.sqlite import SqliteLedger


@pytest.fixture
def path(tmp_path):
    return tmp_path / "l.db"


@pytest.fixture
def reopen(path):
    """Opens the file with no engine, after ending its last opening as a crash would."""
    with contextlib.ExitStack() as opened:

        def open_one(keep=None):
            opened.close()
            ledger = SqliteLedger(str(path), keep)
            opened.callback(ledger.close, None)
            ledger._db.execute("PRAGMA synchronous = OFF")
            return ledger

        yield open_one
