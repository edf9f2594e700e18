"""Stores that processes share."""

import collections
import contextlib
import sqlite3
import subprocess
import sys

import pytest

from hitherto import HithertoError
from hitherto.integrations.openai_agents import HithertoRunner, SQLiteStore, stores
from tests.integrations.openai_agents.desk import call
from tests.integrations.world import ONE_CHARGE

COUNTING = """
import runpy, sys
store, wins = runpy.run_path(sys.argv[1])["SQLiteStore"](sys.argv[2]), 0
input()
while wins < 20:
    old = store.get("n")
    wins += store.swap("n", old, str(int(old or 0) + 1))
"""


def test_a_file_outlasts_its_runner(desk, tmp_path):
    for amount in (1, 2):
        store = SQLiteStore(tmp_path / "talks.db")
        desk.hire(desk.shop.bare, guards=ONE_CHARGE, store=store)
        desk.turn("Go.", call("charge", amount=amount))
    assert desk.shop.log == ["charge 1"]
    assert (tmp_path / "talks.db").stat().st_mode & 0o077 == 0
    store.delete("t")
    assert store.get("t") is None


def test_a_run_stops_if_another_writes_just_before_it(desk, tmp_path):
    class Raced(SQLiteStore):
        def swap(self, name, old, new):
            if '"mark"' in new:  # the write that lets the call through
                assert super().swap(name, old, f"{old} ")
            return super().swap(name, old, new)

    desk.hire(desk.shop.bare, guards=ONE_CHARGE, store=Raced(tmp_path / "talks.db"))
    with pytest.raises(Exception, match="another run"):
        desk.turn("Go.", call("charge", amount=1))
    assert not desk.shop.log


def test_processes_lose_no_write(tmp_path):
    command = [sys.executable, "-c", COUNTING, stores.__file__, tmp_path / "talks.db"]
    racers = [subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0) for _ in range(3)]
    for racer in racers:
        with racer.stdin:
            racer.stdin.write(b"\n")
    assert [racer.wait() for racer in racers] == [0] * 3
    assert SQLiteStore(tmp_path / "talks.db").get("n") == "60"


def test_a_mapping_with_no_atomic_step_is_refused():
    with pytest.raises(TypeError, match="`get` and `swap`"):
        HithertoRunner(guards=ONE_CHARGE, store=collections.UserDict())


@pytest.mark.parametrize("name", ["junk", "missing/talks.db"])
def test_a_bad_file_is_named(tmp_path, name):
    (tmp_path / "junk").write_text("This is no database, and is left as it is.")
    with pytest.raises(HithertoError, match=f"(?s){name}.*cannot use the store"):
        SQLiteStore(tmp_path / name)


def test_a_conversation_on_the_server_needs_a_store_that_lasts(desk, tmp_path):
    options = {"session": None, "conversation_id": "conv_1"}
    desk.hire(desk.shop.bare, guards=ONE_CHARGE)
    with pytest.raises(HithertoError, match="`store` that lasts"):
        desk.turn("Go.", call("charge", amount=1), **options)
    desk.hire(desk.shop.bare, guards=ONE_CHARGE, store=SQLiteStore(tmp_path / "talks.db"))
    desk.turn("Go.", call("charge", amount=2), **options)
    assert desk.shop.log == ["charge 2"]


@pytest.mark.parametrize("text", [None, 7, b"\xff"])
def test_a_damaged_row_is_an_error(tmp_path, text):
    store = SQLiteStore(tmp_path / "talks.db")
    with contextlib.closing(sqlite3.connect(tmp_path / "talks.db")) as db, db:
        db.execute("INSERT INTO hitherto_conversations VALUES (?, ?)", (b"t", text))
    with pytest.raises(HithertoError, match="damaged"):
        store.get("t")
