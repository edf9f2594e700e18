"""An engine's two threads: one makes its round trips, and one listens for others' notices."""

import contextlib
import queue
import threading
import time
import weakref
from collections.abc import Callable
from typing import Any

import psycopg

from hitherto.settlement.errors import LedgerError
from hitherto.settlement.postgres import link
from hitherto.settlement.postgres.ledger import PostgresLedger


class IOThread:
    def __init__(self, work: Callable[[], None], hang_up: Callable[[], None]) -> None:
        """`work` is a method, held weakly, so that a forgotten engine's lease runs out."""
        self._calls: queue.SimpleQueue[bool] = queue.SimpleQueue()
        self._work = weakref.WeakMethod(work, lambda _: self.dismiss())
        self._hang_up = hang_up
        # A daemon, or a frozen server would keep the process from ending.
        threading.Thread(target=self._serve, name="hitherto-io", daemon=True).start()

    def wake(self) -> None:
        if self._calls.empty():
            self._calls.put(True)

    def dismiss(self) -> None:
        """After the work that it has been woken for."""
        self._calls.put(False)

    def _serve(self) -> None:
        while self._calls.get() and (work := self._work()) is not None:
            work()
            del work
        self._hang_up()


ROUND_SECONDS = 0.25


class Listener(threading.Thread):
    def __init__(self, ledger: PostgresLedger, tend: Callable[[dict[int, int]], bool]) -> None:
        """`tend` is a method, held weakly, so that a forgotten engine's lease runs out.

        It is given the latest position about which each member was told, and says whether to go on.
        """
        super().__init__(name="hitherto-listener", daemon=True)
        self._ledger, self._tend = ledger, weakref.WeakMethod(tend)
        self._seconds = min(ROUND_SECONDS, ledger.lease / 8)
        self._db: psycopg.Connection[Any] | None = None

    def run(self) -> None:
        try:
            while True:
                notices = self._hear()
                if (tend := self._tend()) is None or not tend(notices):
                    return
                del tend
        finally:
            self._hang_up()

    def listen(self) -> psycopg.Connection[Any]:
        if self._db is None:
            self._db = link.connect(self._ledger.link.address)
            self._db.execute(f'LISTEN "{self._ledger.channel}"')
        return self._db

    def _hear(self) -> dict[int, int]:
        notices: dict[int, int] = {}
        try:
            for notice in self.listen().notifies(timeout=self._seconds, stop_after=1):
                with contextlib.suppress(ValueError):  # anybody may use the channel
                    position, *members = map(int, notice.payload.split())
                    notices |= {one: max(position, notices.get(one, 0)) for one in members}
        except (psycopg.Error, LedgerError):  # rounds go on without notices
            self._hang_up()
            time.sleep(self._seconds)
        return notices

    def _hang_up(self) -> None:
        if self._db is not None:
            self._db.close()
            self._db = None
