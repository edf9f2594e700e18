"""One run: clients, a person, and an engine that is opened again whenever it ends."""

import asyncio
import contextlib
import dataclasses
import logging
import threading
from random import Random
from unittest import mock

from hitherto.settlement.ledgers.addresses import is_address
from hitherto.settlement.runtime import completion, runs
from tests.settlement.simulation import round_trips
from tests.settlement.simulation.clients import attend
from tests.settlement.simulation.history import History, Visit
from tests.settlement.simulation.loop import Hang, VirtualLoop
from tests.settlement.simulation.network import Network
from tests.settlement.simulation.person import Person
from tests.settlement.simulation.processes import Chaos, Process
from tests.settlement.simulation.roles import Casting
from tests.settlement.simulation.scenario import PATIENT, Author, Job, Step
from tests.settlement.simulation.world import World

_LAST_LOOK = Job("block", ((Step("read", "look", "/"),),), writes=("/",), wait=True)


def simulate(seed, path, *, guarded=False):
    """The history of the run that `seed` decides, on a new ledger at `path`, which may be a URL."""
    simulation, loop = Simulation(seed, path, guarded), VirtualLoop()
    surprises = simulation.history.surprises
    loop.set_exception_handler(lambda _, context: surprises.append(("error", repr(context))))
    paging = {"handlers": [simulation.person], "propagate": False}
    with (
        contextlib.closing(loop),
        loop.timing_plain_calls(),
        # No background worker starts: see `Process.let_go`.
        mock.patch.object(completion, "threading", get_ident=threading.get_ident),
        mock.patch.object(runs, "_LEAST_TO_COMPACT", (1, 3, 64)[seed % 3]),
        round_trips.on_the_loop(seed) if is_address(path) else contextlib.nullcontext(),
        mock.patch.multiple(logging.getLogger("hitherto"), **paging),
    ):
        try:
            loop.run_until_complete(simulation.main())
        except Hang as hang:
            surprises.append(("hang", str(hang)))
        if left := asyncio.all_tasks(loop):
            surprises.append(("hang", f"{len(left)} tasks never ended"))
            _clear_away(simulation, loop)
    if loop.blocked:
        surprises.append(("hang", f"a plain call blocked the loop for {loop.blocked:g} seconds"))
    return simulation.history


def _clear_away(simulation, loop):
    simulation.process.end("crash")
    simulation.process.bury()
    for task in asyncio.all_tasks(loop):
        task.cancel()
    with contextlib.suppress(Hang):
        loop.run_forever()


class Simulation:
    def __init__(self, seed, path, guarded):
        self.path = path
        self.random = random = Random(seed)
        self.history = History(shared=is_address(path))
        declining = random.random() < 0.15
        self.jobs = Author(random, brief=declining).jobs()
        self.casting = Casting(seed) if guarded else None
        if guarded:
            self.jobs = list(map(self.casting.cast, self.jobs))
        self.network = Network(World(self.history), random, refusing=declining)
        self.chaos = Chaos(random, shared=is_address(path), guarded=guarded)
        self.person = Person(self)
        self.tasks = []  # a loop keeps them only weakly
        self.process = None
        self._keep = random.choice((None, None, None, 1))
        self._up = asyncio.Event()
        self._finished = False

    async def main(self):
        reopening = asyncio.create_task(self._keep_open())
        person = asyncio.create_task(self.person.serve())
        await asyncio.gather(*map(self._visit, self.jobs))
        await asyncio.sleep(PATIENT)
        # Once all is calm: every key is run again, and nothing may still hold a claim.
        self.chaos.rate = self.network.fault_rate = 0
        await asyncio.sleep(PATIENT)
        names = self.casting.runs if self.casting else [None]
        for key in sorted({job.key for job in self.jobs if job.key}):
            await self._visit(Job("run", ((),), key=key, run=names[0]))
        for run in names if self.casting else ():
            await self._visit(self._probe(run))
        await self._visit(dataclasses.replace(_LAST_LOOK, run=names[0]))
        self._finished = True
        self.process.doomed.set()
        await reopening
        person.cancel()
        await asyncio.sleep(PATIENT)

    def _probe(self, run):
        """Asks the guards about each role, so that all that they remember is judged."""
        roles = [role for role in self.casting.writes if role != "charge"]
        steps = tuple(Step("write", "send_keyed", "a/0", "a/0", role=role) for role in roles)
        return Job("block", (steps,), run=run)

    async def running(self):
        while not self._up.is_set():
            await self._up.wait()
        return self.process

    async def _keep_open(self):
        while not self._finished:
            process = self.process = Process(self)
            opening = process.spawn(process.open(self.path, self._keep), cancellable=True)
            await asyncio.wait([opening])
            if process.engine is None:
                process.end("close")
            else:
                self._up.set()
                await process.doomed.wait()
                if not process.dead:
                    await self._dally()  # so that clients meet an engine that has stopped
                self._up.clear()
                while not (process.closed or process.dead):
                    await asyncio.wait([process.spawn(process.close(), cancellable=True)])
                await process.let_go()
            await self._dally()

    async def _dally(self):
        await asyncio.sleep(self.random.choice((0, 0, 0.25, 2)))

    async def _visit(self, job):
        await asyncio.sleep(job.start)
        for _ in range(2):
            process = await self.running()
            now = asyncio.get_running_loop().time()
            visit = Visit(job, process.ending, self.history.stamp(), now)
            self.history.visits.append(visit)
            await asyncio.wait([process.spawn(attend(process, visit), visit)])
            if job.key is None or visit.told == "result":
                return
            await self._dally()
