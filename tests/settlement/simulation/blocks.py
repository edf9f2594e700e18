"""Carrying out a plan inside a transaction, and noting what each call gave."""

import asyncio
import contextlib
import itertools

from hitherto import Aborted, Denied, Transaction
from tests.settlement.simulation.history import Act, Attempt
from tests.settlement.simulation.network import NoReply, Rejected
from tests.settlement.simulation.promises import PROMISES


class GaveUp(Exception):
    """A block's own failure."""


class Block:
    def __init__(self, process, visit):
        self.process = process
        self.visit = visit
        self.loop = asyncio.get_running_loop()
        self.numbers = itertools.count(1)
        self.taking_turns = False
        self._stamp = process.history.stamp

    async def perform(self, plan):
        stamp = self._stamp()
        self.attempt = Attempt(f"t{stamp}", Transaction.current().epoch, stamp, self.loop.time())
        self.visit.attempts.append(self.attempt)
        try:
            await self._all(plan, ())
        finally:
            self.attempt.ended = self._stamp()
        self.attempt.ended_at = self.loop.time()
        return self.attempt.name

    async def _all(self, steps, savepoints):
        for step in steps:
            self.process.moment("in a block")
            await self._do(step, savepoints)

    def _do(self, step, savepoints):
        return getattr(self, step.verb)(step, savepoints)

    async def read(self, step, savepoints):
        await self._call(Act("read", savepoints, step.tool, step.scope, role=step.role), step.scope)

    async def write(self, step, savepoints):
        await self._call(
            Act("write", savepoints, step.tool, step.cell, role=step.role), step.scope, step.cell
        )

    async def _call(self, act, *arguments):
        acts = self.attempt.acts
        act.token = f"{self.attempt.name}.{next(self.numbers)}" + f":{act.role}" * bool(act.role)
        act.scope, act.asked, act.asked_at = arguments[0], self._stamp(), self.loop.time()
        acts.append(act)
        try:
            reply = self.process.tools[act.tool](*arguments, act.token)
            reply = await reply if asyncio.iscoroutine(reply) else reply
            queued = act.verb == "write" and PROMISES[act.tool].kind != "reversible"
            act.outcome, act.value = "done", None if queued else reply
        except Rejected:
            act.outcome = "failed"
        except Denied:
            act.outcome = "denied"
        except (Aborted, NoReply):
            act.outcome = "doomed"
            if not self.visit.job.careless:
                raise
        finally:
            act.answered, act.answered_at = self._stamp(), self.loop.time()
            if self.taking_turns:  # its place is where it got its turn, not where it asked
                acts.remove(act)
                acts.append(act)

    async def pause(self, step, savepoints):
        await asyncio.sleep(step.seconds)

    async def fail(self, step, savepoints):
        raise GaveUp

    async def give_up(self, step, savepoints):
        Transaction.current().give_up(step.scope)

    async def gate(self, step, savepoints):
        act = Act("gate", savepoints)
        self.attempt.acts.append(act)

        async def ask():
            act.asked = self._stamp()
            await asyncio.sleep(step.seconds)
            act.outcome = "done" if step.passes else "doomed"
            return step.passes

        Transaction.current().require(ask)

    async def savepoint(self, step, savepoints):
        savepoints += (next(self.numbers),)
        try:
            async with self.process.engine.transaction(timeout=step.seconds):
                await self._all(step.steps, savepoints)
        except BaseException as error:
            self.attempt.acts.append(Act("rollback", savepoints))
            if not isinstance(error, GaveUp | Aborted | NoReply):
                raise

    def _spawn(self, step, savepoints):
        return [self.process.spawn(self._do(inner, savepoints)) for inner in step.steps]

    async def together(self, step, savepoints):
        for outcome in await asyncio.gather(*self._spawn(step, savepoints), return_exceptions=True):
            if outcome is not None:
                raise outcome

    async def rivals(self, step, savepoints):
        """Savepoints side by side."""
        self.taking_turns = True
        await self.together(step, savepoints)
        self.taking_turns = False

    async def race(self, step, savepoints):
        """Fails as soon as one call has ended, and leaves the others under way."""
        await asyncio.wait(self._spawn(step, savepoints), return_when=asyncio.FIRST_COMPLETED)
        raise GaveUp

    async def detach(self, step, savepoints):
        """Lets the block end while a call is under way."""
        self._spawn(step, savepoints)
        await asyncio.sleep(0)

    async def hurry(self, step, savepoints):
        """Cancels one call, and goes on."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(step.seconds):
                await self._all(step.steps, savepoints)
