"""One session's tool calls: judged, grouped into transactions, and answered.

A call's stamps are taken in, its arguments are checked, and the guards are asked last, since only a
call that goes ahead may count. Then it is made in a transaction: its own if `ends = "call"`, or
else the session's open one. That one stays after a failure, until the client aborts it, so that the
rest of a failed plan cannot commit by itself.

Calls begin in order of arrival, under `_turn`, and then overlap. A commit waits for them all.
"""

import asyncio
import collections
from typing import Any

from hitherto.integrations.mcp import messages, results, status_messages
from hitherto.integrations.mcp.config import TransactionConfig
from hitherto.integrations.mcp.guards import Denied, Refusal, SessionGuard, ToolRequest, warn
from hitherto.integrations.mcp.links import Link, Lost
from hitherto.integrations.mcp.messages import Json, member
from hitherto.integrations.mcp.proxy import Proxy
from hitherto.integrations.mcp.requests import PendingRequest
from hitherto.integrations.mcp.transactions import (
    NotDone,
    ProxiedCall,
    ProxyTransaction,
    ServerError,
)
from hitherto.settlement.embedding import EngineHandle
from hitherto.settlement.errors import Aborted, Declined, Misuse, Stuck
from hitherto_spec.errors import GuardError
from hitherto_spec.text import clip, did_you_mean

_MOST_LOST_REPLIES = 1000


class LostReplies:
    """Calls that the client cancelled while they were committing, and so takes to have failed."""

    def __init__(self, tx_config: TransactionConfig) -> None:
        self._tx_config = tx_config
        self._calls: collections.deque[tuple[ProxyTransaction, ProxiedCall]] = collections.deque(
            maxlen=_MOST_LOST_REPLIES
        )

    def add(self, tx: ProxyTransaction, proxied: ProxiedCall) -> None:
        if proxied.rule.kind != "read" or self._tx_config.committers:
            self._calls.append((tx, proxied))

    def earlier_outcome(self, request: ToolRequest) -> Json | None:
        """What became of an earlier call that was the same, unless this one may go ahead.

        That call is forgotten only when it has settled, so no number of retries repeats it.
        """
        for tx, proxied in list(self._calls):
            if (proxied.rule.name, proxied.arguments) != (request.name, request.arguments):
                continue
            if tx.doomed or (not tx.under_way and tx.outcome() is None):
                self._calls.remove((tx, proxied))
            if not tx.doomed:
                warn(f"refused `{request.name}`: it repeats the call of transaction {tx.epoch}")
                return status_messages.repeated(tx, proxied, self._tx_config)
        return None


class Calls:
    def __init__(self, proxy: Proxy, name: str | None, *, forgotten: bool) -> None:
        """`forgotten` means that the client may be amid a transaction that the proxy has lost."""
        self.parked: dict[str, PendingRequest] = {}  # those that wait for the client's input
        self._proxy = proxy
        self._tx_config = proxy.config.tx_config
        self._guard = SessionGuard(proxy.runs, name)
        self._forgotten = forgotten and bool(self._tx_config.abort)
        self._leaving = ""
        self._turn = asyncio.Lock()  # calls begin in the order of their arrival
        self._in_flight: set[asyncio.Task[Any]] = set()
        self._single: set[ProxyTransaction] = set()
        self._tx: ProxyTransaction | None = None  # if it fails, it stays until `abort`
        self._last: ProxyTransaction | None = None
        self._lost_replies = LostReplies(self._tx_config)

    async def call(self, pending: PendingRequest, link: Link) -> Json:
        name, arguments = pending.params.get("name"), pending.params.get("arguments")
        if not isinstance(name, str) or not isinstance(arguments, dict | None):
            why = "`name` must be a string, and `arguments` an object"
            return messages.failure(messages.INVALID_PARAMS, why)
        request = ToolRequest(name, arguments or {}, pending, link)
        offered = self._proxy.config.offered
        try:
            await self._receive_stamps(request)
            if name not in offered:
                warn(f"refused `{clip(name)}`: it is not listed")
                why = f"Unknown tool: {clip(name)}. {did_you_mean(name, offered)}"
                return messages.failure(messages.INVALID_PARAMS, why.strip())
            make = self._in_transaction if self._tx_config.committers else self._alone
            reply = await make(request)
            request.notes += self._guard.answer(request, reply)
            if request.notes and self._tx is not None and name != self._tx_config.abort:
                reply = await self._fail(self._tx, request, request.notes.pop(0))
        except Refusal as refusal:
            reply = self._refused(name, refusal)
        notes = [f"Warning: {note}" for note in request.notes]
        return self._guard.stamped(results.extended(reply, *notes))

    def receive_later_stamps(self, name: str, meta: Json) -> Json | None:
        """Takes in the stamps of a call's later round. Gives the reply, if that is refused."""
        try:
            self._guard.receive_stamps(meta)
        except Refusal as refusal:
            return self._refused(name, refusal)
        except Denied as denial:
            self._doom(str(denial))
        return None

    def interrupt(self, why: str) -> None:
        """The client has gone, or the server: nothing more begins, or commits."""
        self._leaving = self._leaving or why
        self._doom(why)
        self._abandon_parked()

    async def close(self) -> None:
        if self._tx is not None:
            await self._tx.end()

    def _doom(self, why: str) -> None:
        for tx in filter(None, (self._tx, *self._single)):
            tx.doom(why)

    def _abandon_parked(self) -> None:
        for pending in self.parked.values():
            pending.abandon()

    def _refused(self, name: str, refusal: Refusal) -> Json:
        warn(f"refused `{clip(name)}`: {refusal}")
        return results.own(refusal.status, f"`{clip(name)}` was not called: {refusal}")

    async def _receive_stamps(self, request: ToolRequest) -> None:
        try:
            try:
                self._guard.receive_stamps(member(request.pending.params, "_meta"))
            except Denied as denial:
                self._doom(str(denial))
                if self._tx is not None and self._tx.doomed:
                    await self._tx.end()
                raise Refusal(str(denial), "denied") from None
        except Refusal as refusal:
            if not request.name or request.name != self._tx_config.abort:
                raise
            warn(str(refusal))
            request.notes.append(str(refusal))

    async def _alone(self, request: ToolRequest) -> Json:
        if earlier := self._lost_replies.earlier_outcome(request):
            return earlier
        proxied = self._admit(request, alone=True)
        tx = ProxyTransaction(self._proxy.engine, self._proxy.effects, only=proxied)
        self._single.add(tx)
        try:
            await tx.begin()
            return await self._make(tx, request, proxied, commit=True)
        except Aborted as error:
            return status_messages.failed(error, tx, self._tx_config)
        finally:
            self._single.discard(tx)

    async def _in_transaction(self, request: ToolRequest) -> Json:
        tx_config = self._tx_config
        if request.name == tx_config.abort:
            self._abandon_parked()  # before its turn, which a commit that waits for input may hold
        async with self._turn:
            commit = request.name in tx_config.committers
            if request.name == tx_config.abort:
                return await self._abort(request)
            if commit:
                await self._wait_for_calls()
            if self._tx is not None and self._tx.doomed:
                return await self._fail(self._tx, request)
            if self._forgotten:
                raise Refusal(
                    "the proxy has restarted, or this session has expired, so any transaction "
                    f"that was open has aborted. Call `{tx_config.abort}` to go on."
                )
            if commit and tx_config.ends == "explicit":
                self._guard.admit(request)
                if self._tx is None:
                    return status_messages.nothing_open(self._last, committing=True)
                return await self._commit(self._tx, request, None)
            if earlier := self._lost_replies.earlier_outcome(request):
                return earlier
            fresh = self._tx is None
            proxied = self._admit(request, alone=commit and fresh)
            if (tx := self._tx) is None:
                tx = ProxyTransaction(self._proxy.engine, self._proxy.effects)
                await tx.begin()
                self._tx = tx
            if commit:
                return await self._make(tx, request, proxied, commit=True)
            self._in_flight.add(request.pending.task)
        try:
            return await self._make(tx, request, proxied, commit=False)
        finally:
            self._in_flight.discard(request.pending.task)

    async def _wait_for_calls(self) -> None:
        if self.parked:
            raise Refusal("an earlier call is still waiting for input")
        if self._in_flight:
            await asyncio.wait(self._in_flight)

    def _admit(self, request: ToolRequest, *, alone: bool) -> ProxiedCall:
        """Raises Refusal. The guard is asked last, since only a call that goes ahead counts."""
        proxy, rule = self._proxy, self._proxy.config.rules[request.name]
        if why := self._leaving or proxy.catalog.argument_error(rule, request.arguments):
            raise Refusal(why)
        touched = rule.scopes(request.arguments)
        if obstacle := EngineHandle.of(proxy.engine).blocker(touched, writes=rule.kind != "read"):
            raise Refusal(f"{obstacle} until a person settles it. Tell the user.")
        if self._tx and not rule.queues and (write := self._tx.queued_over(touched)):
            raise Refusal(f"it would miss `{write}`, which is queued until the commit.")
        meta = self._guard.admit(request)
        responses = request.pending.params.get("inputResponses")
        receive_stamps = self._guard.receive_server_stamps
        return ProxiedCall(
            rule,
            request.arguments,
            request.link,
            meta,
            request.pending,
            receive_stamps,
            alone,
            responses,
        )

    async def _make(
        self, tx: ProxyTransaction, request: ToolRequest, proxied: ProxiedCall, *, commit: bool
    ) -> Json:
        failure: Exception | None = None
        try:
            await tx.make(proxied)
        except (NotDone, ServerError, Lost, TimeoutError, Aborted, Misuse, GuardError) as error:
            failure = error
        except BaseException:
            if tx.doomed or tx in self._single:
                tx.doom(f"`{request.name}` was cancelled")
                await tx.end()
            raise
        if tx.doomed:
            return await self._fail(tx, request, failure=failure)
        if proxied.rule.queues and failure is None:
            if commit:
                return await self._commit(tx, request, proxied)
            proxied.meta.pop("progressToken", None)  # it ends with this request
            return status_messages.queued(request.name, tx, self._tx_config)
        reply = proxied.reply or results.own("failed", _failed(request, failure))
        proxied.warnings += self._guard.answer(request, reply)
        if proxied.warnings:
            return await self._fail(tx, request, proxied.warnings.pop(0))
        if commit and results.succeeded(reply):
            return await self._commit(tx, request, proxied)
        if tx in self._single:
            tx.doom(f"`{request.name}` failed")
            await tx.end()
        return reply

    async def _commit(
        self, tx: ProxyTransaction, request: ToolRequest, last: ProxiedCall | None
    ) -> Json:
        def cancelled() -> None:
            if last is not None:
                self._lost_replies.add(tx, last)  # it may yet commit before the task hears of this
                if tx.committed:
                    last.withdraw()

        request.pending.on_cancel = cancelled
        for proxied in tx.proxied_calls:
            proxied.pending = request.pending  # the request that is open while they are made
        try:
            outcome = await self._end(tx, request)
        finally:
            if (tx.committed or tx.declined) and tx is self._tx:
                self._tx, self._last = None, tx
        if isinstance(outcome, Declined):
            return status_messages.declined(outcome, tx, self._tx_config)
        if outcome is not None:
            return status_messages.failed(outcome, tx, self._tx_config, self._leaving)
        return status_messages.committed(tx, last, self._tx_config)

    async def _fail(
        self,
        tx: ProxyTransaction,
        request: ToolRequest,
        why: str = "",
        failure: Exception | None = None,
    ) -> Json:
        tx.doom(why)
        outcome = await self._end(tx, request)
        assert outcome is not None
        reply = status_messages.failed(outcome, tx, self._tx_config, self._leaving)
        if failure is None or (isinstance(failure, Aborted) and isinstance(outcome, Aborted)):
            return reply  # the call failed only of the abort, which the reply tells of
        return results.extended(reply, _failed(request, failure))

    async def _abort(self, request: ToolRequest) -> Json:
        self._guard.count(request)
        self._forgotten = False
        if (tx := self._tx) is None:
            return status_messages.nothing_open(self._last, committing=False)
        tx.doom("the client aborted it")
        self._tx, self._last = None, tx
        outcome = await self._end(tx, request)
        assert outcome is not None
        return status_messages.aborted(outcome, tx)

    async def _end(self, tx: ProxyTransaction, request: ToolRequest) -> Aborted | Stuck | None:
        outcome = await tx.end()
        for proxied in tx.proxied_calls:
            request.notes += proxied.warnings
            proxied.warnings.clear()
        return outcome


def _failed(request: ToolRequest, failure: Exception | None) -> str:
    return f"`{request.name}` failed: {str(failure) or 'it timed out'}"
