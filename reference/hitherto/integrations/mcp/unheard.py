"""Calls that the client cancelled while they were committing, and so takes to have failed."""

import collections

from hitherto.integrations.mcp import telling
from hitherto.integrations.mcp.batches import Batch
from hitherto.integrations.mcp.config import Grouping
from hitherto.integrations.mcp.effects import Ticket
from hitherto.integrations.mcp.messages import Json
from hitherto.integrations.mcp.observing import Asked, warn

_MOST = 1000


class Unheard:
    def __init__(self, grouping: Grouping) -> None:
        self._grouping = grouping
        self._calls: collections.deque[tuple[Batch, Ticket]] = collections.deque(maxlen=_MOST)

    def add(self, batch: Batch, ticket: Ticket) -> None:
        if ticket.rule.kind != "read" or self._grouping.committers:
            self._calls.append((batch, ticket))

    def news(self, asked: Asked) -> Json | None:
        """What became of an earlier call that was the same, unless this one may go ahead.

        That call is forgotten only when it has settled, so no number of retries repeats it.
        """
        for batch, ticket in list(self._calls):
            if (ticket.rule.name, ticket.arguments) != (asked.name, asked.arguments):
                continue
            if batch.doomed or (not batch.under_way and batch.fate() is None):
                self._calls.remove((batch, ticket))
            if not batch.doomed:
                warn(f"refused `{asked.name}`: it repeats the call of transaction {batch.epoch}")
                return telling.repeated(batch, ticket, self._grouping)
        return None
