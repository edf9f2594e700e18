"""The transactions that get killed under guards, and a process that runs them."""

import contextlib
import itertools
import threading

from hitherto import Declined, Denied, Transaction
from tests.settlement.killing.log import CELL
from tests.settlement.killing.scripts import REFUSED, GaveUp
from tests.settlement.killing.victim import KIT, Victim
from tests.settlement.simulation.roles import GUARDS

RUN = "ann"


class GuardedVictim(Victim):
    """A life with no script only recovers, and needs no guards for that."""

    def live(self, script):
        with self.opened(guards=None if script is None else GUARDS) as engine:
            if script is not None:
                self.engine = engine
                with contextlib.suppress(GaveUp, Declined):
                    getattr(self, script)()

    def allowed(self, *runs):
        """For each, the roles that the guards allow now. Nothing is sent, and nothing is kept."""
        found = {run: set() for run in runs}
        with self.opened(guards=GUARDS) as engine:
            for run, role in itertools.product(runs, ("refund", "ship", "mail")):
                with contextlib.suppress(Denied, GaveUp), engine.transaction(run=run):
                    KIT.tools["put"](CELL, CELL, f"probe:{role}")
                    found[run].add(role)
                    raise GaveUp
        return found.values()

    @contextlib.contextmanager
    def _transaction(self):
        with self.engine.transaction(run=RUN) as tx:
            self.log.note("began", tx.epoch)
            yield

    def _read(self):
        KIT.tools["look_plain"](CELL, "0.look:secret")
        self.log.note("read", True)
        self.step("after read returned")

    def _write(self, tool, role, cell=CELL):
        KIT.tools[tool](cell, cell, f"{Transaction.current().epoch}.{tool}:{role}")

    def commit(self):
        with self._transaction():
            self._read()
            self._write("book", "charge")
            self._write("send_keyed", "refund")

    def commit_with_no_promises(self):
        with self._transaction():
            self._write("book_blind", "refund")
            self._write("send_blind", "charge")

    def abort(self):
        with self._transaction():
            self._write("book", "charge")
            self._read()
            self._write("book_keyed", "refund")
            raise GaveUp

    def rollback(self):
        with self._transaction():
            with contextlib.suppress(GaveUp), self.engine.transaction():
                self._write("book", "charge")
                self._read()
                self._write("send_blind", "refund")
                raise GaveUp
            self._write("add_keyed", "refund")

    def decline(self):
        with self._transaction():
            self._write(REFUSED, "refund")

    def abandon(self):
        with self._transaction():
            self._write("add_blind", "refund")
            self._write("add_keyed", "charge")

    def speculate(self):
        def loser():
            self._read()
            self._write("book", "charge")
            has_ended.set()

        def winner():
            assert has_ended.wait(60)  # so that the steps have one order
            self._write("book_keyed", "refund", "b/0")

        has_ended = threading.Event()
        self.log.note("began", 0)
        self.engine.speculate([loser, winner], choose=lambda _: 1, run=RUN)


# The roles of the effects that each leaves, if it is not killed.
GUARDED = {
    "commit": {"charge", "refund"},
    "commit_with_no_promises": {"charge", "refund"},
    "abort": set(),
    "rollback": {"refund"},
    "decline": set(),
    "abandon": {"charge", "refund"},
    "speculate": {"refund"},
}
