"""An engine's transaction that stays open between requests, each of which has its own task."""

import asyncio
import functools

from hitherto.integrations.mcp.effects import Effects, Ticket
from hitherto.integrations.mcp.rules import Rule
from hitherto.settlement import frames, verdicts
from hitherto.settlement.engine import Engine
from hitherto.settlement.errors import Aborted, Declined, Stuck
from hitherto.settlement.live import Effect
from hitherto_spec.settlement.messages import Scope, Stick


class Batch:
    def __init__(self, engine: Engine, effects: Effects, only: Ticket | None = None) -> None:
        """With its `only` call known, it waits its turn, and so is never stale or late."""
        self.tickets: list[Ticket] = []
        self._hub = engine._hub
        self._effects = effects
        self._ending = asyncio.Lock()
        self._ended = False
        claims = only.rule.scopes(only.arguments) if only else []
        reading = only is not None and only.rule.kind == "read"
        self._tx = engine.transaction(
            reads=claims if reading else (), writes=() if reading else claims, wait=bool(only)
        )

    async def begin(self) -> None:
        frames.current.set(None)
        try:
            await self._tx.__aenter__()
        except BaseException:
            self._ended = True
            raise

    @property
    def epoch(self) -> int:
        return self._tx.epoch

    @property
    def committed(self) -> bool:
        return self._tx.committed

    @property
    def doomed(self) -> bool:
        return self._tx._entered().live.tx.reason is not None

    @property
    def under_way(self) -> bool:
        return self._tx._entered().live.end is None

    @property
    def in_doubt(self) -> bool:
        """Once it is stuck: whether nobody knows what became of the call at which it is."""
        end = self._tx._entered().live.end
        return not isinstance(end, Stick) or end.doubt

    @property
    def declined(self) -> Ticket | None:
        """Its only write, if that did not happen."""
        if self._tx._entered().live.tx.reason != "declined":
            return None
        states = self.states()
        return next(t for t in self.tickets if t.rule.queues and states.get(t.id) == "failed")

    async def make(self, ticket: Ticket) -> None:
        """Runs the call, or queues it."""
        self.tickets.append(ticket)
        ticket.effect = functools.partial(self._effect_of, ticket)
        if not self._ended:
            self._effects.tickets[ticket.id] = ticket
        frames.current.set(self._tx._entered())
        try:
            await self._effects.tools[ticket.rule.name](ticket.arguments, ticket.id)
        finally:
            if ticket.rule.kind == "reversible" and not ticket.alone:
                self._save_ending(ticket)

    def _save_ending(self, ticket: Ticket) -> None:
        """The model may think for minutes now, and an undo after a crash needs the result."""
        with self._hub.lock:
            if (effect := self._effect_of(ticket)) and effect.state == "started":
                self._hub.save_ending(self._tx._entered().live, effect)

    def _effect_of(self, ticket: Ticket) -> Effect | None:
        effects = reversed(self._tx._entered().live.effects)
        return next((each for each in effects if each.args.get("ticket") == ticket.id), None)

    def doom(self, why: str) -> None:
        """Aborts it, unless it is decided. Calls in flight end first, and give their results."""
        if (frame := self._tx._frame) is not None:
            with self._hub.lock:
                if frame.live.tx.reason is None:
                    self._hub.abort(frame.live, "cancelled", why)

    async def end(self) -> Aborted | Stuck | None:
        """Commits it unless it is doomed, and waits until it has settled. None means committed."""
        async with self._ending:
            try:
                if not self._ended:
                    self._ended = True
                    await self._tx.__aexit__(None, None, None)
            except Declined as declined:
                verdicts.warn_of(declined)
            except (Aborted, Stuck):
                pass
            finally:
                for ticket in self.tickets:
                    self._effects.tickets.pop(ticket.id, None)
        return self.fate()

    def fate(self) -> Aborted | Stuck | None:
        with self._hub.lock:
            error = verdicts.verdict(self._hub.ledger, self._tx._entered().live, None)
        assert isinstance(error, Aborted | Stuck | None)
        return error

    def states(self) -> dict[object, str]:
        """That of each write, by its ticket's id."""
        effects = self._tx._entered().live.effects
        return {effect.args.get("ticket"): effect.entry.state for effect in effects if effect.entry}

    def queued_over(self, touched: list[Scope]) -> str | None:
        """A queued tool whose write a call on these scopes would miss."""
        live = self._tx._entered().live
        with self._hub.lock:
            entries = live.tx.queued_over(tuple(touched), len(live.effects) + 1)
        return live.effects[entries[0].number - 1].name if entries else None


def stuck_over(engine: Engine, rule: Rule, touched: list[Scope]) -> str | None:
    """What a call would wait for in vain, until a person has answered."""
    hub, writes = engine._hub, rule.kind != "read"
    with hub.lock:
        found = hub.stuck.holder([(scope, writes) for scope in touched], hub.core.next_epoch)
    return found and verdicts.held_by(*found)
