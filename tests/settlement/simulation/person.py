"""Someone who hears of what is stuck from the log, looks at the world, and tells the truth."""

import asyncio
import logging

from hitherto import Declined, Stuck
from tests.settlement.simulation.fates import Fates
from tests.settlement.simulation.history import Halt, Request

BY_HAND = "by hand"


def subject_of(stuck):
    verb = "undo" if "stuck: the undo of" in stuck.message else "call"
    return stuck.tool, stuck.key.partition("-")[2], verb


def halt_of(stuck, process):
    subject, doubt = subject_of(stuck), "did not happen" not in stuck.message
    when = process.history.stamp(), asyncio.get_running_loop().time()
    return Halt(stuck.epoch, stuck.committed, *subject, doubt, *when, process.ending)


class Person(logging.Handler):
    def __init__(self, simulation):
        super().__init__()
        self.simulation = simulation
        self.paged = asyncio.Event()

    def emit(self, record):
        (news, *denial), process = record.args, self.simulation.process
        if denial:
            return
        if isinstance(news, Stuck) and news.key:
            process.history.pages.append(halt_of(news, process))
        elif isinstance(news, Declined):
            process.history.declines.append(news.epoch)
        self.paged.set()

    async def serve(self):
        random = self.simulation.random
        while True:
            await self.paged.wait()
            await asyncio.sleep(random.choice((0, 0.25, 2, 16)))
            process = await self.simulation.running()
            if not process.dead and (stuck := process.engine.stuck()):
                await asyncio.wait([process.spawn(self._answer(process, stuck), cancellable=True)])
            else:
                self.paged.clear()

    async def _answer(self, process, stuck):
        if process.dead:
            return
        history, random = process.history, process.random
        halt = halt_of(random.choice(stuck), process)
        history.halts.append(halt)
        halt.answer = "retry"
        # A stopped engine would not take the answer, and what is mended by hand would be a lie.
        if random.random() < 0.2 and process.ending.how is None:
            halt.answer = "abandon"
            self._tidy_up(halt)
        elif random.random() < 0.85:
            sent = [r for r in history.requests if (r.key, r.verb) == (halt.key, halt.verb)]
            for request in sent:
                request.recalled = request.landed is None  # so that the answer stays true
            halt.answer = "done" if any(request.applied for request in sent) else "not done"
        try:
            await process.engine.aresolve(halt.epoch, halt.answer)
        except Declined as declined:
            history.declines.append(declined.epoch)

    def _tidy_up(self, halt):
        """Leaves a release as it is, and takes back by hand what an abort has left."""
        history = self.simulation.history
        sent = [request for request in history.requests if request.key == halt.key]
        for request in sent:
            request.recalled = request.landed is None
        acts = (act for _, attempt in history.attempts() for act in attempt.acts)
        act = next((act for act in acts if sent and act.token == sent[0].token), None)
        if not halt.committed and act and Fates(history).stands(act):
            undo = Request("undo", act.tool, act.token, act.path, halt.key, f"{halt.key}-undo")
            undo.image, undo.fault, undo.answer = sent[-1].image, BY_HAND, "done"
            undo.sent = undo.answered = history.stamp()
            history.requests.append(undo)
            self.simulation.network.world.land(undo)
