"""One engine's time on the ledger, and the blows that may end it.

A crash cannot stop Python in mid-step. So a crashed process runs on, but from that instant nothing
of it reaches the ledger, the world or a client.
"""

import asyncio
import contextlib
import traceback

import psycopg

from hitherto import Aborted, Engine, LedgerError, Stuck
from tests.settlement.postgres.conftest import sql
from tests.settlement.simulation.blocks import GaveUp
from tests.settlement.simulation.clients import means_stopped
from tests.settlement.simulation.history import Ending
from tests.settlement.simulation.network import CHORE_SECONDS, Dead, NoReply
from tests.settlement.simulation.roles import GUARDS
from tests.settlement.simulation.toolkit import toolkit


class Process:
    def __init__(self, simulation):
        self.history, self.random = simulation.history, simulation.random
        self.network, self.chaos = simulation.network, simulation.chaos
        kit = toolkit(len(self.history.processes))
        kit.process, self.tools = self, kit.tools
        self.ending = Ending()
        self.history.processes.append(self.ending)
        self.doomed = asyncio.Event()
        self.cancellable = {}  # each task, with its visit if it is a client's
        self.engine = None
        self.closed = False
        self._manager = None
        self._tasks = simulation.tasks
        self._guards = GUARDS if simulation.casting else None

    @property
    def dead(self):
        return self.ending.how == "crash"

    async def open(self, path, keep):
        attach = self._attach
        if self.history.shared and self._guards is not None and len(self.history.processes) > 1:
            with contextlib.suppress(psycopg.errors.UndefinedTable):  # so that this one takes over
                sql(path, "UPDATE members SET lease = '0', expires = now()")

        class Watched(Engine):
            def _open(self, *arguments):
                super()._open(*arguments)
                attach(self._manager)

        options = {"timeout": CHORE_SECONDS, "attempts": 3, "backoff": 0.25, "keep": keep}
        options["guards"] = self._guards
        self.engine = await Watched.aopen(path, tools=self.tools.values(), lease=3600, **options)

    async def close(self):
        try:
            if not self.dead:
                await self.engine.aclose()
        finally:
            self.closed = True
            if self.ending.how:  # otherwise the run is over, and this excuses nothing in it
                self.end("close")

    async def let_go(self):
        """Of a ledger kept for a call in flight. The engine's own thread would not replay."""
        contexts = self._manager.contexts.values()
        while not self.dead and any(effect.running for ctx in contexts for effect in ctx.calls):
            await asyncio.sleep(0.25)
        if (closed := self._manager.release()) is not None:
            while not closed.done:
                await asyncio.sleep(0)

    def _attach(self, manager):
        self._manager = manager
        if manager.remote:
            if self._guards is not None:
                self._attach_to_a_server(manager.ledger)
            return
        write, close = manager.ledger.write, manager.ledger.close

        def write_or_fail(rows):
            self._at_the_ledger("before a write")
            write(rows)
            self._at_the_ledger("after a write")

        manager.ledger.write = write_or_fail
        manager.ledger.close = lambda next_epoch: close(None if self.dead else next_epoch)

    def _attach_to_a_server(self, ledger):
        append, leave = ledger.append, ledger.leave

        def append_or_fail(entries):
            self._at_the_ledger("before a write")
            lines = append(entries)
            self._at_the_ledger("after a write")
            return lines

        def leave_or_vanish(*, sound):
            if self.dead:
                ledger.link.close()
            else:
                leave(sound=sound)

        ledger.append, ledger.leave = append_or_fail, leave_or_vanish

    def _at_the_ledger(self, where):
        if self.moment(where) == "ledger failure" or self.dead:
            raise LedgerError("the disk failed")

    def moment(self, where):
        """A point at which a blow may fall. Gives the one that did."""
        if self.dead or (blow := self.chaos.draw(where, self.engine is None)) is None:
            return None
        self.history.blows.append(f"{blow} {where}")
        if self.engine is None:
            self.history.blows.append(f"{blow} in recovery")
        loop = asyncio.get_running_loop()
        if blow == "cancellation":
            loop.call_later(self.random.choice((0, 0, 0.25, 1)), self._cancel, self.chaos.turns())
        else:
            self.end(blow)
        if blow == "crash":
            loop.call_soon(self.bury)
        return blow

    def end(self, how):
        if how != "close" or self.ending.how is None:
            self.ending.how = how
        self.ending.stamps.append(self.history.stamp())
        self.doomed.set()

    def bury(self):
        with self._manager.lock:
            self._manager.stop(LedgerError("the process has crashed"))
        self._manager.release()
        for task in self.cancellable:
            task.cancel()

    def _cancel(self, turns):
        if turns:
            asyncio.get_running_loop().call_soon(self._cancel, turns - 1)
        elif busy := [task for task in self.cancellable if not task.done()]:
            task = self.random.choice(busy)
            task.cancel()
            if visit := self.cancellable[task]:
                visit.cancelled = visit.cancelled or self.history.stamp()

    def spawn(self, flow, visit=None, *, cancellable=False):
        task = asyncio.create_task(flow)
        task.add_done_callback(self._note_surprise)
        self._tasks.append(task)
        if cancellable or visit:
            self.cancellable[task] = visit
        return task

    def _note_surprise(self, task):
        error = None if task.cancelled() else task.exception()
        if error is None or isinstance(error, Aborted | Stuck | GaveUp | NoReply | Dead):
            return
        if not (self.ending.how and means_stopped(error)):
            self.history.surprises.append(("error", "".join(traceback.format_exception(error))))


class Chaos:
    """Deals a run's blows, of which there are only so many."""

    def __init__(self, random, *, shared, guarded):
        self.random = random
        self.rate = random.choice((0.01, 0.03, 0.1))
        self.left = {
            "crash": random.choice((0, 0, 1, 3, 6)),
            "ledger failure": random.choice((0, 0, 1, 3)),
            "cancellation": random.choice((0, 0, 2, 6)),
            "close": random.choice((0, 0, 0, 2)),
        }
        if shared and not guarded:  # the guarded runs have the crashes and takeovers there
            self.left |= {"crash": 0, "ledger failure": 0, "cancellation": 6}

    def draw(self, where, recovering):
        if self.random.random() >= self.rate * (4 if recovering else 1):  # recoveries are short
            return None
        blows = [blow for blow, left in self.left.items() if left]
        if not where.endswith("a write"):
            blows = [blow for blow in blows if blow != "ledger failure"]
        if not blows:
            return None
        blow = self.random.choice(blows)
        self.left[blow] -= 1
        return blow

    def turns(self):
        """How many turns of the loop to wait, so that every await is hit, not only the timed."""
        return self.random.randrange(4)
