"""One life of a process: it recovers, asks a person about what is stuck, and may run a script."""

import contextlib
import dataclasses
import functools
import itertools
import os
import signal
import sqlite3

from hitherto import Declined, Engine, Stuck, Transaction
from tests.settlement.killing.log import CELL, Log
from tests.settlement.killing.scripts import ENDINGS, MISHAPS, REFUSED, SCRIPTS, GaveUp
from tests.settlement.simulation.network import NoReply, Rejected
from tests.settlement.simulation.person import subject_of
from tests.settlement.simulation.promises import PROMISES
from tests.settlement.simulation.toolkit import Toolkit

KIT = Toolkit({name: dataclasses.replace(p, plain=True) for name, p in PROMISES.items()})


class Victim:
    def __init__(self, folder, fatal_step=None):
        self.folder = folder
        self.log = Log(folder)
        self.network = KIT.process = self
        self._fatal_step = fatal_step
        self._steps = itertools.count()

    def step(self, name):
        self.log.note("step", name)
        if next(self._steps) == self._fatal_step:
            os.kill(os.getpid(), signal.SIGKILL)

    async def send(self, _, request, plain):
        if request.verb == "call" and all(r.tool != request.tool for r in self.log.requests):
            request.fault = MISHAPS.get(request.tool)
        first = request.token.partition(":")[0] == f"{self.log.notes('began')[0]}.{REFUSED}"
        if request.verb == "call" and first:
            request.fault = "rejected"
        self.step(f"before {request.verb} {request.tool}")
        reply = self.log.land(request)
        self.step(f"after {request.verb} {request.tool}")
        if request.fault in ("lost", "unanswered"):
            raise NoReply
        if reply is None:
            raise Rejected
        return reply

    @contextlib.contextmanager
    def opened(self, **options):
        path, tools = f"{self.folder}/ledger.db", KIT.tools.values()
        with Engine(path, tools=tools, backoff=0, **options) as engine:
            while stuck := engine.stuck():
                self._answer(engine, stuck[0])
            yield engine

    def live(self, script):
        with self.opened() as engine:
            if script is not None:
                with contextlib.suppress(GaveUp, Declined):
                    block = functools.partial(self._block, engine, (SCRIPTS | ENDINGS)[script])
                    self.log.note("told", engine.run(block, key="order"))

    def watch_commits(self):
        """For the rest of this process."""
        step = self.step

        class Watched(sqlite3.Connection):
            def execute(self, statement, *parameters):
                if statement != "COMMIT":
                    return super().execute(statement, *parameters)
                step("before commit")
                cursor = super().execute(statement)
                step("after commit")
                return cursor

        sqlite3.connect = functools.partial(sqlite3.connect, factory=Watched)

    def _block(self, engine, script):
        epoch = Transaction.current().epoch
        self.log.note("began", epoch)
        script.perform(engine, lambda tool: KIT.tools[tool](CELL, CELL, f"{epoch}.{tool}"))
        return epoch

    def _answer(self, engine, stuck):
        tool, key, verb = subject_of(stuck)
        self.log.note("stuck", f"{verb} {tool}")
        happened = any(r.applied and (r.key, r.verb) == (key, verb) for r in self.log.requests)
        answer = "done" if happened else "not done"
        with contextlib.suppress(Stuck):
            engine.resolve(stuck.epoch, "abandon" if tool == "add_blind" else answer)
