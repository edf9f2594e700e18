"""A process that races others for each run's one refund, and notes in a file what it has done.

Each line of its input is a run, and what is to go wrong. It answers how its attempt ended.
"""

import logging
import os
import signal
import sys

from hitherto import Call, Denied, Engine, Guards, irreversible, reversible
from tests.settlement.guarded.shop import ONCE

GUARDS = Guards.parse(ONCE)


class GaveUp(Exception):
    pass


class Bank:
    """Its file has a line for each payment, and for each that is taken back."""

    def __init__(self, path, kind):
        self.path, self.fault = path, ""

        def refund(run, payee):
            self.meet("kill before the effect")
            self._note("paid", run, Call.current().key)
            self.meet("kill after the effect")

        def take_back(call):
            self._note("undone", call.args["run"], call.key)

        scope = "payee/{payee}"  # each racer has its own, so that only the guard orders them
        tool = {"reversible": reversible(scope, undo=take_back)}
        self.refund = tool.get(kind, irreversible(scope, idempotent=True))(refund)

    def meet(self, fault):
        if fault == self.fault:
            os.kill(os.getpid(), signal.SIGKILL)

    def _note(self, *words):
        with open(self.path, "a") as file:
            file.write(" ".join(words) + "\n")

    def most_at_once(self, run):
        """How many refunds of the run stood together at any time, and how many do at the end."""
        standing, most = set(), 0
        with open(self.path) as lines:
            for verb, _, key in (words for words in map(str.split, lines) if words[1] == run):
                (standing.add if verb == "paid" else standing.discard)(key)
                most = max(most, len(standing))
        return most, len(standing)

    def race(self, engine, run, payee, *, gives_up=False):
        try:
            with engine.transaction(run=run):
                self.refund(run, payee)
                self.meet("kill before the commit")
                if gives_up:
                    raise GaveUp
        except Denied:
            return "denied"
        except GaveUp:
            return "aborted"
        return "paid"


if __name__ == "__main__":
    logging.disable()
    url, path, kind = sys.argv[1:]
    bank = Bank(path, kind)
    with Engine(url, tools=[bank.refund], guards=GUARDS, lease=3600) as engine:
        print(engine._manager.ledger.member, flush=True)
        for line in sys.stdin:
            run, _, bank.fault = line.strip().partition(" ")
            print(bank.race(engine, run, os.getpid(), gives_up=bank.fault == "abort"), flush=True)
