"""A transaction that stays open between requests, and its turn at its run."""

import asyncio
import logging
from collections.abc import Callable

from hitherto.guards.errors import Denied, StampError
from hitherto.integrations.mcp.effects import Effects, ProxiedCall
from hitherto.settlement.embedding import Block, Engine, EngineHandle, HeldTurn, Run
from hitherto.settlement.errors import Aborted, Declined, Stuck
from hitherto_spec.settlement.messages import Scope

_log = logging.getLogger("hitherto")


class ProxyTransaction:
    def __init__(
        self, engine: Engine, effects: Effects, run: Run | None, only: ProxiedCall | None = None
    ) -> None:
        """With its `only` call known, it waits its turn, and so is never stale or late."""
        self.proxied_calls: list[ProxiedCall] = []
        self.run = run
        self.turn: HeldTurn | None = None  # under guards, once it has begun
        self.on_end: Callable[[], object] = lambda: None
        self._effects = effects
        self._ending = asyncio.Lock()
        self._ended = False
        claims = only.rule.scopes(only.arguments) if only else []
        reading = only is not None and only.rule.kind == "read"
        self._held = EngineHandle.of(engine).hold(
            reads=claims if reading else (),
            writes=() if reading else claims,
            wait=bool(only),
            run=run,
        )

    async def begin(self) -> None:
        try:
            await self._held.begin()
        except BaseException:
            self._ended = True
            self.on_end()
            raise
        self.turn = self._held.turn()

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
    def refused(self) -> bool:
        return self._block.abort_reason == "refused"

    @property
    def is_open(self) -> bool:
        return self._held.block is not None and not (self._ended or self.doomed)

    @property
    def under_way(self) -> bool:
        return not self._block.has_ended

    @property
    def in_doubt(self) -> bool:
        return self._held.in_doubt

    @property
    def declined(self) -> ProxiedCall | None:
        """Its only write, if that did not happen."""
        if self._block.abort_reason != "declined":
            return None
        states = self.states()
        return next(t for t in self.proxied_calls if t.rule.queues and states.get(t.id) == "failed")

    async def make(self, proxied: ProxiedCall) -> None:
        """Runs the call, or queues it. If it raises Denied or StampError, it was never one."""
        self.proxied_calls.append(proxied)
        proxied.in_doubt = lambda: any(
            call.doubt for call in self._block.calls() if call.args.get("ticket") == proxied.id
        )
        if not self._ended:
            self._effects.proxied_calls[proxied.id] = proxied
        try:
            with self._held.joined():
                await self._effects.tools[proxied.rule.name](proxied.arguments, proxied.id)
        except (Denied, StampError):
            self.proxied_calls.remove(proxied)
            self._effects.proxied_calls.pop(proxied.id, None)
            raise
        finally:
            if proxied.rule.kind == "reversible" and not proxied.alone:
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
                for proxied in self.proxied_calls:
                    self._effects.proxied_calls.pop(proxied.id, None)
                on_end, self.on_end = self.on_end, lambda: None
                on_end()
        return self.outcome()

    def outcome(self) -> Aborted | Stuck | None:
        return self._held.fate()

    def states(self) -> dict[object, str]:
        """That of each write, by its ProxiedCall's id."""
        return {call.args.get("ticket"): call.state for call in self._block.calls()}

    def may_be_declined(self) -> bool:
        """Only a transaction with no other write is, if its release does not happen."""
        states = self.states()
        writes = (one for one in self.proxied_calls if one.rule.kind != "read")
        return sum(states.get(one.id) != "failed" for one in writes) < 2

    def queued_over(self, touched: list[Scope]) -> str | None:
        return self._block.queued_over(touched)
