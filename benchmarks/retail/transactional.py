"""Hitherto, through its public interface: with writes queued, or made at once and undone."""

import functools
from typing import Any

from benchmarks.retail.agent import BACKOFF, DEADLINE, TRIES, Agent, Desk, GaveUp, retrying
from benchmarks.retail.data import Value
from benchmarks.retail.network import Network, NoReply
from benchmarks.retail.shop import Origin
from hitherto import (
    Aborted,
    Call,
    Engine,
    Stuck,
    Transaction,
    buffered,
    irreversible,
    reads,
    reversible,
)


class Buffered:
    in_place = False

    def __init__(self, network: Network) -> None:
        shop = network.shop

        @reads("{record}", overlay=lambda read, write: write.args["value"])
        async def read(origin: Origin, record: str) -> Value | None:
            effect = functools.partial(shop.read, record)
            return (await retrying(lambda: network.request(origin, "read", record, effect)))[0]

        async def write(origin: Origin, record: str, value: Value) -> None:
            effect = functools.partial(shop.write, Call.current().key, origin, record, value)
            await network.request(origin, "write", record, effect)

        async def undo(call: Call) -> None:
            effect = functools.partial(shop.undo, call.key)
            await network.request(call.args["origin"], "undo", call.args["record"], effect)

        @irreversible("mail/{origin.job}", idempotent=True, tries=TRIES)
        async def send(origin: Origin, body: str) -> None:
            effect = functools.partial(shop.send, Call.current().key, origin, body)
            await network.request(origin, "send", "mail", effect)

        self.read, self.send = read, send
        self.queue = buffered("{record}", idempotent=True, tries=TRIES, name="queue")(write)
        self.write = reversible("{record}", undo=undo, idempotent=True, tries=TRIES)(write)
        tools: list[Any] = [self.queue, self.write, send]
        self.engine = Engine(":memory:", tools=tools, timeout=DEADLINE, backoff=BACKOFF)
        self._left_stuck = False

    async def serve(self, agent: Agent) -> None:
        while True:
            try:
                return await self._transact(agent)
            except GaveUp:
                return None
            except Aborted as aborted:
                if aborted.reason == "blocked" and not self._left_stuck:
                    continue  # a lost race: the other job is taking its stuck call up
                if aborted.reason not in ("vetoed", "timed out", "blocked"):
                    raise
                return None
            except Stuck as stuck:
                agent.reported = not await self._take_up(agent, stuck)
                if agent.reported or stuck.committed or agent.gave_up:
                    return None
            except NoReply:
                pass
            if not agent.take_spare():
                return None

    async def close(self) -> None:
        await self.engine.aclose()

    async def _transact(self, agent: Agent) -> None:
        count = len(agent.job.plans)

        async def play(plan: int) -> int:
            Transaction.current().require(agent.approved)
            # Rival plans can write the same record only if they queue their writes.
            write = self.write if self.in_place and count == 1 else self.queue
            return await agent.play(_Desk(agent, plan, self, write))

        plans = [functools.partial(play, plan) for plan in range(count)]
        if count == 1:
            await self.engine.arun(plans[0])
        else:
            await self.engine.aspeculate(plans, choose=agent.choose)

    async def _take_up(self, agent: Agent, stuck: Stuck) -> bool:
        """Spends spares on a stuck call. "retry" tells the engine nothing that it did not know."""
        while agent.take_spare():
            try:
                await self.engine.aresolve(stuck.epoch, "retry")
            except Stuck:
                continue
            return True
        self._left_stuck = True
        return False


class Reversible(Buffered):
    in_place = True


class _Desk(Desk):
    def __init__(self, agent: Agent, plan: int, tools: Buffered, write: Any) -> None:
        super().__init__(agent, plan)
        self._tools, self._write = tools, write

    async def read(self, record: str) -> Value | None:
        return await self._tools.read(self.origin, record)

    async def write(self, record: str, value: Value) -> None:
        await self._write(self.origin, record, value)

    async def send(self, body: str) -> None:
        await self._tools.send(self.origin, body)
