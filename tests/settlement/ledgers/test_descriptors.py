"""No descriptor of a ledger's files frees another's locks, or writes where it should not."""

import os
import time
import weakref
from contextlib import closing

import pytest

from hitherto import Engine
from hitherto.settlement.ledgers import sqlite
from hitherto.settlement.ledgers.sqlite import WHOLE, Descriptor
from tests.settlement.ledgers.test_errors import fail, start, told
from tests.settlement.ledgers.test_ledger_file import descriptors_in, on_linux

pytestmark = on_linux


def opened(path):
    return closing(Descriptor(str(path), writing=True, create=True))


def test_a_lock_is_waited_for(path, monkeypatch):
    with opened(path) as first, opened(path) as second:
        assert first.lock(WHOLE, patience=0)
        assert not second.lock(WHOLE, patience=0)
        monkeypatch.setattr(time, "sleep", lambda _: first.unlock(WHOLE))
        assert second.lock(WHOLE, patience=3600)


def test_one_stays_open_and_is_used_again_while_the_process_has_the_file_open(path):
    with path.open("w"):
        for data in (b"a", b"b", b"c"):
            with opened(path) as descriptor:
                descriptor.write(0, data)
            assert len(descriptors_in(path.parent)) == 2
    Descriptor(str(path)).close()
    assert (descriptors_in(path.parent), path.read_bytes()) == ([], b"c")


def test_on_a_system_that_lists_no_descriptors_each_is_closed(path, monkeypatch):
    with monkeypatch.context() as patch, opened(path):
        patch.setattr(os, "listdir", fail)
    assert descriptors_in(path.parent) == []


def test_one_that_is_closed_writes_nowhere(path):
    with opened(path) as descriptor:
        pass
    with pytest.raises(OSError, match="Bad file descriptor"):
        descriptor.write(0, b"a")


def test_none_takes_the_number_of_a_closed_stream(path):
    errors = os.dup(2)
    try:
        os.close(2)
        with opened(path):
            os.write(2, b"noise")
    finally:
        os.dup2(errors, 2)
        os.close(errors)
    assert path.read_bytes() == b""


def test_a_forked_child_has_none_of_its_parents_and_may_open_only_other_ledgers(path, monkeypatch):
    """This process does as a child does after a fork, with no other test's descriptors."""
    monkeypatch.setattr(sqlite, "_in_use", weakref.WeakSet())
    monkeypatch.setattr(sqlite, "_spares", [])
    with opened(path) as inherited:
        Descriptor(str(path)).close()
        sqlite._mutex.acquire()
        sqlite._disown()
        assert descriptors_in(path.parent) == []
        with pytest.raises(OSError, match="Bad file descriptor"):
            inherited.write(0, b"a")
        assert told(path, start, path) == (
            "this ledger was open in the process that this one was forked from",
            "fork before the ledger is opened, or start a new process",
        )
        Engine(path.with_name("other.db"), tools=[]).close()
