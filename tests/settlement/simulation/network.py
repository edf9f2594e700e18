"""How a request gets from a process to the world, and what may go wrong on the way."""

import asyncio

from tests.settlement.simulation.promises import PROMISES

# Times are binary fractions, so that they add exactly and often tie.
CHORE_SECONDS = 32.0
_LATENCIES = (0, 0, 0.25, 0.25, 0.5, 1, 2)
_LATE = (0.25, 1, 4, 16, 64)
_SLOW = (CHORE_SECONDS / 2, CHORE_SECONDS * 1.5)
FAULTS = ("rejected", "lost", "unanswered", "late", "slow")


class Rejected(Exception):
    """Nothing happened, and nothing will."""


class NoReply(TimeoutError):
    pass


class Dead(Exception):
    """What a crashed process would never have got to do."""


class Network:
    def __init__(self, world, random, *, refusing):
        self.world = world
        self.random = random
        self.fault_rate = random.choice((0, 0.05, 0.2, 0.4))
        self._faults = random.sample(FAULTS, random.randint(1, len(FAULTS)))
        if refusing:
            self.fault_rate, self._faults = 0.6, ["rejected"] * 4 + self._faults

    async def send(self, process, request, plain):
        """A plain request never suspends."""
        history = self.world.history
        process.moment("before an effect")
        if process.dead:
            raise Dead
        if self.random.random() < self.fault_rate:
            fault = self.random.choice(self._faults)
            request.fault = None if plain and fault == "slow" else fault
        request.sent = history.stamp()
        history.requests.append(request)
        clock = asyncio.get_running_loop().time
        start = clock()
        try:
            reply = await self._exchange(process, request, plain)
            process.moment("after an effect")
            if process.dead:
                raise Dead
            request.answer = "not done" if reply is False else "done"
            return reply
        except Rejected:
            request.answer = "rejected"
            raise
        except NoReply:
            if request.verb in ("read", "image"):
                raise Rejected from None
            raise
        finally:
            request.answered, request.seconds = history.stamp(), clock() - start

    async def _exchange(self, process, request, plain):
        loop, fault = asyncio.get_running_loop(), request.fault
        there, back = (0 if plain else self.random.choice(_LATENCIES) for _ in range(2))
        tethered = request.verb == "call" and PROMISES[request.tool].harmless
        replies = []

        def arrive():
            if not (replies or (tethered and (process.dead or request.answered))):
                replies.append(self.world.land(request))

        if fault == "late":
            loop.call_later(there + self.random.choice(_LATE), arrive)
        elif fault in (None, "unanswered", "slow"):
            if fault == "slow":
                there, back = self.random.sample([there, self.random.choice(_SLOW)], 2)
            loop.call_later(there, arrive)  # whatever becomes of its sender
        if there:
            await asyncio.sleep(there)
        if fault in ("lost", "late"):
            raise NoReply
        if fault != "rejected":
            arrive()
        if back:
            await asyncio.sleep(back)
        if fault == "unanswered":
            raise NoReply
        if not replies or replies[0] is None:
            raise Rejected
        return replies[0]
