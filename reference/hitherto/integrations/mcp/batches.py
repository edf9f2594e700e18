"""An engine's transaction that stays open between requests, each of which has its own task."""

import asyncio
import logging

from hitherto.integrations.mcp.effects import Effects, Ticket
from hitherto.settlement.embedding import (
    Block,
    Engine,
    EngineHandle,
)
from hitherto.settlement.errors import Aborted, Declined, Stuck
from hitherto_spec.settlement.messages import Scope

_log = logging.getLogger("hitherto")


class Batch:
    def __init__(self, engine: Engine, effects: Effects, only: Ticket | None = None) -> None:
        """With its `only` call known, it waits its turn, and so is never stale or late."""
        self.tickets: list[Ticket] = []
        self._effects = effects
        self._ending = asyncio.Lock()
        self._ended = False
        claims = only.rule.scopes(only.arguments) if only else []
        reading = only is not None and only.rule.kind == "read"
        self._held = EngineHandle.of(engine).hold(
            reads=claims if reading else (), writes=() if reading else claims, wait=bool(only)
        )

    async def begin(self) -> None:
        try:
            await self._held.begin()
        except BaseException:
            self._ended = True
            raise

    @property
    def _block(self) -> Block:
        assert self._held.block is not None
        return self._held.block

    @property
    def epoch(self) -> int:
        return self._block.epoch

    @property
    def committed(self) -> bool:
        return self._block.committed

    @property
    def doomed(self) -> bool:
        return self._block.abort_reason is not None

    @property
    def under_way(self) -> bool:
        return not self._block.has_ended

    @property
    def in_doubt(self) -> bool:
        return self._held.in_doubt

    @property
    def declined(self) -> Ticket | None:
        """Its only write, if that did not happen."""
        if self._block.abort_reason != "declined":
            return None
        states = self.states()
        return next(t for t in self.tickets if t.rule.queues and states.get(t.id) == "failed")

    async def make(self, ticket: Ticket) -> None:
        """Runs the call, or queues it."""
        self.tickets.append(ticket)
        ticket.in_doubt = lambda: any(
            call.doubt for call in self._block.calls() if call.args.get("ticket") == ticket.id
        )
        if not self._ended:
            self._effects.tickets[ticket.id] = ticket
        try:
            with self._held.joined():
                await self._effects.tools[ticket.rule.name](ticket.arguments, ticket.id)
        finally:
            if ticket.rule.kind == "reversible" and not ticket.alone:
                self._held.save_endings()  # the model may think for minutes now

    def doom(self, why: str) -> None:
        """Aborts it, unless it is decided. Calls in flight end first, and give their results."""
        if (block := self._held.block) is not None and block.abort_reason is None:
            block.cancel(why)

    async def end(self) -> Aborted | Stuck | None:
        """Commits it unless it is doomed, and waits until it has settled. None means committed."""
        async with self._ending:
            try:
                if not self._ended:
                    self._ended = True
                    await self._held.end()
            except Declined as declined:
                _log.warning("%s", declined)
            except (Aborted, Stuck):
                pass
            finally:
                for ticket in self.tickets:
                    self._effects.tickets.pop(ticket.id, None)
        return self.fate()

    def fate(self) -> Aborted | Stuck | None:
        return self._held.fate()

    def states(self) -> dict[object, str]:
        """That of each write, by its ticket's id."""
        return {call.args.get("ticket"): call.state for call in self._block.calls()}

    def queued_over(self, touched: list[Scope]) -> str | None:
        return self._block.queued_over(touched)
