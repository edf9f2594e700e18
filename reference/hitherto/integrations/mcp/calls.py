"""One session's tool calls: judged, grouped into transactions, and answered."""

import asyncio
from typing import Any

from hitherto.integrations.mcp import messages, results, telling
from hitherto.integrations.mcp.batches import Batch
from hitherto.integrations.mcp.effects import NotDone, ServerError, Ticket
from hitherto.integrations.mcp.errands import Errand
from hitherto.integrations.mcp.links import Link, Lost
from hitherto.integrations.mcp.messages import Json, member
from hitherto.integrations.mcp.observing import Asked, Observer, Refusal, warn
from hitherto.integrations.mcp.proxy import Proxy
from hitherto.integrations.mcp.unheard import Unheard
from hitherto.integrations.mcp.watching import Denied
from hitherto.settlement.embedding import (
    EngineHandle,
)
from hitherto.settlement.errors import Aborted, Declined, Misuse, Stuck
from hitherto_spec.errors import GuardError
from hitherto_spec.text import clip, did_you_mean


class Calls:
    def __init__(self, proxy: Proxy, name: str | None, *, forgotten: bool) -> None:
        """`forgotten` means that the client may be amid a transaction that the proxy has lost."""
        self.parked: dict[str, Errand] = {}  # those that wait for the client's input
        self._proxy = proxy
        self._grouping = proxy.config.grouping
        self._observer = Observer(proxy.watches, name)
        self._forgotten = forgotten and bool(self._grouping.abort)
        self._leaving = ""
        self._turn = asyncio.Lock()  # calls begin in the order of their arrival
        self._flying: set[asyncio.Task[Any]] = set()
        self._lone: set[Batch] = set()
        self._batch: Batch | None = None  # it stays, if it fails, until the client aborts it
        self._last: Batch | None = None
        self._unheard = Unheard(self._grouping)

    async def call(self, errand: Errand, link: Link) -> Json:
        name, arguments = errand.params.get("name"), errand.params.get("arguments")
        if not isinstance(name, str) or not isinstance(arguments, dict | None):
            why = "`name` must be a string, and `arguments` an object"
            return messages.failure(messages.INVALID_PARAMS, why)
        asked = Asked(name, arguments or {}, errand, link)
        offered = self._proxy.config.offered
        try:
            await self._hear(asked)
            if name not in offered:
                warn(f"refused `{clip(name)}`: it is not listed")
                why = f"Unknown tool: {clip(name)}. {did_you_mean(name, offered)}"
                return messages.failure(messages.INVALID_PARAMS, why.strip())
            reply = await (self._in_batch if self._grouping.committers else self._alone)(asked)
            asked.notes += self._observer.answer(asked, reply)
            if asked.notes and self._batch is not None and name != self._grouping.abort:
                reply = await self._fail(self._batch, asked, asked.notes.pop(0))
        except Refusal as refusal:
            reply = self._refused(name, refusal)
        notes = [f"Warning: {note}" for note in asked.notes]
        return self._observer.stamped(results.extended(reply, *notes))

    def rehear(self, name: str, meta: Json) -> Json | None:
        """Takes in the stamps of a call's later round. Gives the reply, if that is refused."""
        try:
            self._observer.hear(meta)
        except Refusal as refusal:
            return self._refused(name, refusal)
        except Denied as denial:
            self._doom(str(denial))
        return None

    def interrupt(self, why: str) -> None:
        """The client has gone, or the server: nothing more begins, or commits."""
        self._leaving = self._leaving or why
        self._doom(why)
        self._forsake()

    async def close(self) -> None:
        if self._batch is not None:
            await self._batch.end()

    def _doom(self, why: str) -> None:
        for batch in filter(None, (self._batch, *self._lone)):
            batch.doom(why)

    def _forsake(self) -> None:
        for errand in self.parked.values():
            errand.forsake()

    def _refused(self, name: str, refusal: Refusal) -> Json:
        warn(f"refused `{clip(name)}`: {refusal}")
        return results.own(refusal.status, f"`{clip(name)}` was not called: {refusal}")

    async def _hear(self, asked: Asked) -> None:
        try:
            try:
                self._observer.hear(member(asked.errand.params, "_meta"))
            except Denied as denial:
                self._doom(str(denial))
                if self._batch is not None and self._batch.doomed:
                    await self._batch.end()
                raise Refusal(str(denial), "denied") from None
        except Refusal as refusal:
            if not asked.name or asked.name != self._grouping.abort:
                raise
            warn(str(refusal))
            asked.notes.append(str(refusal))

    async def _alone(self, asked: Asked) -> Json:
        if news := self._unheard.news(asked):
            return news
        ticket = self._ticket(asked, alone=True)
        batch = Batch(self._proxy.engine, self._proxy.effects, only=ticket)
        self._lone.add(batch)
        try:
            await batch.begin()
            return await self._make(batch, asked, ticket, commit=True)
        except Aborted as error:
            return telling.failed(error, batch, self._grouping)
        finally:
            self._lone.discard(batch)

    async def _in_batch(self, asked: Asked) -> Json:
        grouping = self._grouping
        if asked.name == grouping.abort:
            self._forsake()  # before its turn, which a commit that waits for input may hold
        async with self._turn:
            commit = asked.name in grouping.committers
            if asked.name == grouping.abort:
                return await self._abort(asked)
            if commit:
                await self._outwait_calls()
            if self._batch is not None and self._batch.doomed:
                return await self._fail(self._batch, asked)
            if self._forgotten:
                raise Refusal(
                    "the proxy has restarted, or this session has expired, so any transaction "
                    f"that was open has aborted. Call `{grouping.abort}` to go on."
                )
            if commit and grouping.ends == "explicit":
                self._observer.admit(asked)
                if self._batch is None:
                    return telling.nothing_open(self._last, committing=True)
                return await self._commit(self._batch, asked, None)
            if news := self._unheard.news(asked):
                return news
            fresh = self._batch is None
            ticket = self._ticket(asked, alone=commit and fresh)
            if (batch := self._batch) is None:
                batch = Batch(self._proxy.engine, self._proxy.effects)
                await batch.begin()
                self._batch = batch
            if commit:
                return await self._make(batch, asked, ticket, commit=True)
            self._flying.add(asked.errand.task)
        try:
            return await self._make(batch, asked, ticket, commit=False)
        finally:
            self._flying.discard(asked.errand.task)

    async def _outwait_calls(self) -> None:
        if self.parked:
            raise Refusal("an earlier call is still waiting for input")
        if self._flying:
            await asyncio.wait(self._flying)

    def _ticket(self, asked: Asked, *, alone: bool) -> Ticket:
        """Raises Refusal. The guard is asked last, since only a call that goes ahead counts."""
        proxy, rule = self._proxy, self._proxy.config.rules[asked.name]
        if why := self._leaving or proxy.catalog.flaw(rule, asked.arguments):
            raise Refusal(why)
        touched = rule.scopes(asked.arguments)
        if obstacle := EngineHandle.of(proxy.engine).blocker(touched, writes=rule.kind != "read"):
            raise Refusal(f"{obstacle} until a person settles it. Tell the user.")
        if self._batch and not rule.queues and (write := self._batch.queued_over(touched)):
            raise Refusal(f"it would miss `{write}`, which is queued until the commit.")
        meta = self._observer.admit(asked)
        responses = asked.errand.params.get("inputResponses")
        hear = self._observer.overhear
        return Ticket(rule, asked.arguments, asked.link, meta, asked.errand, hear, alone, responses)

    async def _make(self, batch: Batch, asked: Asked, ticket: Ticket, *, commit: bool) -> Json:
        failure: Exception | None = None
        try:
            await batch.make(ticket)
        except (NotDone, ServerError, Lost, TimeoutError, Aborted, Misuse, GuardError) as error:
            failure = error
        except BaseException:
            if batch.doomed or batch in self._lone:
                batch.doom(f"`{asked.name}` was cancelled")
                await batch.end()
            raise
        if batch.doomed:
            return await self._fail(batch, asked, failure=failure)
        if ticket.rule.queues and failure is None:
            if commit:
                return await self._commit(batch, asked, ticket)
            ticket.meta.pop("progressToken", None)  # it ends with this request
            return telling.queued(asked.name, batch, self._grouping)
        reply = ticket.reply or results.own("failed", _failed(asked, failure))
        ticket.troubles += self._observer.answer(asked, reply)
        if ticket.troubles:
            return await self._fail(batch, asked, ticket.troubles.pop(0))
        if commit and results.succeeded(reply):
            return await self._commit(batch, asked, ticket)
        if batch in self._lone:
            batch.doom(f"`{asked.name}` failed")
            await batch.end()
        return reply

    async def _commit(self, batch: Batch, asked: Asked, last: Ticket | None) -> Json:
        def cancelled() -> None:
            if last is not None:
                self._unheard.add(batch, last)  # it may yet commit before the task hears of this
                if batch.committed:
                    last.withdraw()

        asked.errand.on_cancel = cancelled
        for ticket in batch.tickets:
            ticket.errand = asked.errand  # the request that is open while they are made
        try:
            fate = await self._end(batch, asked)
        finally:
            if (batch.committed or batch.declined) and batch is self._batch:
                self._batch, self._last = None, batch
        if isinstance(fate, Declined):
            return telling.declined(fate, batch, self._grouping)
        if fate is not None:
            return telling.failed(fate, batch, self._grouping, self._leaving)
        return telling.committed(batch, last, self._grouping)

    async def _fail(
        self, batch: Batch, asked: Asked, why: str = "", failure: Exception | None = None
    ) -> Json:
        batch.doom(why)
        fate = await self._end(batch, asked)
        assert fate is not None
        reply = telling.failed(fate, batch, self._grouping, self._leaving)
        if failure is None or (isinstance(failure, Aborted) and isinstance(fate, Aborted)):
            return reply  # the call failed only of the abort, which the reply tells of
        return results.extended(reply, _failed(asked, failure))

    async def _abort(self, asked: Asked) -> Json:
        self._observer.count(asked)
        self._forgotten = False
        if (batch := self._batch) is None:
            return telling.nothing_open(self._last, committing=False)
        batch.doom("the client aborted it")
        self._batch, self._last = None, batch
        fate = await self._end(batch, asked)
        assert fate is not None
        return telling.aborted(fate, batch)

    async def _end(self, batch: Batch, asked: Asked) -> Aborted | Stuck | None:
        fate = await batch.end()
        for ticket in batch.tickets:
            asked.notes += ticket.troubles
            ticket.troubles.clear()
        return fate


def _failed(asked: Asked, failure: Exception | None) -> str:
    return f"`{asked.name}` failed: {str(failure) or 'it timed out'}"
