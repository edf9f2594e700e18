"""One session's tool calls: grouped into transactions, judged, and answered.

A call's arguments are checked, and it is then made in a transaction: its own if `ends = "call"`, or
else the session's open one. That one stays after a failure, until the client aborts it, so that the
rest of a failed plan cannot commit by itself. Under guards a transaction first waits for its run.
Then the run hears the call's stamps, and the engine judges the call.

Calls begin in order of arrival, under `_turn`, and then overlap. A commit waits for them all.
"""

import asyncio
import collections
import contextlib
from typing import Any

from hitherto.guards.errors import Denied, StampError
from hitherto.integrations.mcp import messages, results, status_messages
from hitherto.integrations.mcp.catalog import tools_on
from hitherto.integrations.mcp.config import TransactionConfig
from hitherto.integrations.mcp.effects import NotDone, ProxiedCall, ServerError
from hitherto.integrations.mcp.guards import Refusal, SessionGuard, ToolRequest, warn
from hitherto.integrations.mcp.links import Link, Lost, all_pages
from hitherto.integrations.mcp.messages import Json, member
from hitherto.integrations.mcp.proxy import Proxy
from hitherto.integrations.mcp.requests import PendingRequest
from hitherto.integrations.mcp.rules import Rule
from hitherto.integrations.mcp.transactions import ProxyTransaction
from hitherto.settlement.embedding import EngineHandle
from hitherto.settlement.errors import Aborted, Declined, Misuse, Stuck
from hitherto_spec.errors import GuardError
from hitherto_spec.text import clip, did_you_mean

_MOST_LOST_REPLIES = 1000
_RENEWED = "a server has ended this session and begun another, so what it kept for it is lost"


class _NoTurn(Refusal):
    """A transaction could not begin."""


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
        self._engine = EngineHandle.of(proxy.engine)
        self._tx_config = proxy.config.tx_config
        self._guard = SessionGuard(proxy.runs, name)
        self._forgotten = forgotten and bool(self._tx_config.abort)
        self._leaving = ""
        self._turn = asyncio.Lock()  # calls begin in the order of their arrival
        self._in_flight: set[asyncio.Task[Any]] = set()
        self._single: set[ProxyTransaction] = set()
        self._beginning: set[ProxyTransaction] = set()
        self._renewals = 0  # of which the client has been told
        self._tx: ProxyTransaction | None = None  # if it fails, it stays until `abort`
        self._last: ProxyTransaction | None = None
        self._lost_replies = LostReplies(self._tx_config)

    async def call(self, pending: PendingRequest, link: Link) -> Json:
        name, arguments = pending.params.get("name"), pending.params.get("arguments")
        if not isinstance(name, str) or not isinstance(arguments, dict | None):
            why = "`name` must be a string, and `arguments` an object"
            return messages.failure(messages.INVALID_PARAMS, why)
        request = ToolRequest(name, arguments or {}, pending, link)
        try:
            reply = await self._answer(request)
        finally:
            self._guard.postpone_stamps(request.stamps)  # they count whatever becomes of the call
        renewals = sum(link.part(server).renewals for server in self._proxy.servers.each)
        if renewals > self._renewals:
            self._renewals = renewals
            request.notes.append(_RENEWED)
        notes = [f"Warning: {note}" for note in request.notes]
        return self._guard.stamped(results.extended(reply, *notes))

    async def _answer(self, request: ToolRequest) -> Json:
        name, offered = request.name, self._proxy.config.offered
        aborts = bool(name) and name == self._tx_config.abort
        try:
            try:
                request.stamps = self._guard.stamps_in(member(request.pending.params, "_meta"))
            except Refusal as refusal:
                if not aborts:
                    raise
                warn(str(refusal))
                request.notes.append(str(refusal))
                self._guard.stamps_in({})
            if name in offered:
                make = self._in_transaction if self._tx_config.committers else self._alone
                reply = await make(request)
            else:
                warn(f"refused `{clip(name)}`: it is not listed")
                why = f"Unknown tool: {clip(name)}. {did_you_mean(name, offered)}"
                reply = messages.failure(messages.INVALID_PARAMS, why.strip())
        except _NoTurn as refusal:
            return self._refused(name, refusal)
        except Refusal as refusal:
            reply = self._refused(name, refusal)
        if why := await self._catch_up(request):
            assert self._tx is not None
            return await self._fail(self._tx, request, why)
        return reply

    async def _catch_up(self, request: ToolRequest) -> str:
        """Tells the run what no transaction has. Says why, if that must fail the open one."""
        self._guard.postpone_stamps(request.stamps)
        request.stamps = []
        if not self._guard.has_news:
            return ""
        if self._tx is not None and self._tx.is_open:
            request.notes += self._guard.tell_news(self._tx)
            return self._guard.violations(self._tx)
        if not self._turn.locked():  # or else a call is under way, and will do it
            with contextlib.suppress(Refusal):  # the run's next transaction will
                tx = await self._begin(bounded=True)
                try:
                    request.notes += self._guard.tell_news(tx)
                finally:
                    await self._end(tx, request)
        return ""

    def receive_later_stamps(self, name: str, meta: Json) -> Json | None:
        """Takes in the stamps of a call's later round. Gives the reply, if that is refused."""
        try:
            stamps = self._guard.stamps_in(meta)
            for tx in filter(None, (self._tx, *self._single)):
                self._guard.hear(tx, stamps, lasting=True)
                if why := self._guard.violations(tx):
                    tx.doom(why)
        except Refusal as refusal:
            return self._refused(name, refusal)
        self._guard.postpone_stamps(stamps)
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
        for tx in filter(None, (self._tx, *self._single, *self._beginning)):
            tx.doom(why)

    def _abandon_parked(self) -> None:
        for pending in self.parked.values():
            pending.abandon()

    def _refused(self, name: str, refusal: Refusal) -> Json:
        if not refusal.logged:
            warn(f"refused `{clip(name)}`: {refusal}")
        return status_messages.not_made(refusal.status, str(refusal))

    async def _begin(self, only: ProxiedCall | None = None, *, bounded: bool) -> ProxyTransaction:
        """Raises Refusal. The wait for the run is `bounded` if its holder may well be idle."""
        run, on_end = self._guard.next_run(self._engine)
        tx = ProxyTransaction(self._proxy.engine, self._proxy.effects, run, only)
        tx.on_end = on_end
        self._beginning.add(tx)
        with contextlib.ExitStack() as stack:
            stack.callback(self._beginning.discard, tx)
            if bounded and run and (guard_config := self._proxy.config.guard_config):
                why = (
                    f"another transaction of the run `{clip(run.name)}` is still open after "
                    f"{guard_config.wait:g} seconds, and they take turns. Try again later"
                )
                timer = asyncio.get_running_loop().call_later(guard_config.wait, tx.doom, why)
                stack.callback(timer.cancel)
            try:
                await tx.begin()
            except Aborted as error:
                raise _NoTurn(error.message) from None
            except (StampError, GuardError) as error:
                raise _NoTurn(str(Refusal.of(error)), "denied") from None
        self._guard.begun(tx)
        if self._leaving:
            tx.doom(self._leaving)
        return tx

    async def _alone(self, request: ToolRequest) -> Json:
        if earlier := self._lost_replies.earlier_outcome(request):
            return earlier
        proxied = await self._admit(request, alone=True)
        tx = await self._begin(proxied, bounded=False)
        self._single.add(tx)
        try:
            return await self._make(tx, request, proxied, commit=True)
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
                return await self._commit_as_asked(request)
            if earlier := self._lost_replies.earlier_outcome(request):
                return earlier
            proxied = await self._admit(request, alone=commit and self._tx is None)
            tx = self._tx = self._tx or await self._begin(bounded=True)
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

    async def _admit(self, request: ToolRequest, *, alone: bool) -> ProxiedCall:
        """Raises Refusal. The guards are asked later, since only a call that goes ahead counts."""
        proxy, rule = self._proxy, self._proxy.config.rules[request.name]
        self._require_all_answers()
        if rule.optional:
            await self._require_offered(rule, request)
        if why := self._leaving or proxy.catalog.argument_error(rule, request.arguments):
            raise Refusal(why)
        touched = rule.scopes(request.arguments)
        if obstacle := self._engine.blocker(touched, writes=rule.kind != "read"):
            raise Refusal(f"{obstacle} until a person settles it. Tell the user.")
        if self._tx and not rule.queues and (write := self._tx.queued_over(touched)):
            raise Refusal(f"it would miss `{write}`, which is queued until the commit.")
        meta, pending = self._guard.passed_on(request), request.pending
        responses = pending.params.get("inputResponses")
        return ProxiedCall(rule, request.arguments, request.link, meta, pending, alone, responses)

    def _require_all_answers(self) -> None:
        if missed := self._guard.missed:
            why = f"this session is over, since the guards missed an answer: {missed}"
            raise Refusal(why, "denied")

    async def _require_offered(self, rule: Rule, request: ToolRequest) -> None:
        """A server's error for a tool that it lacks could not be told from the tool's own."""
        meta = member(request.pending.params, "_meta")
        envelope = {key: value for key, value in meta.items() if key.startswith(messages.RESERVED)}
        link, params = request.link.part(rule.server), {"_meta": envelope} if envelope else {}
        try:
            reply = await all_pages(link, messages.LIST, "tools", params)
        except Lost as error:
            raise Refusal(str(error), "failed") from None
        self._proxy.catalog.learn(rule.server, listed := tools_on(member(reply, "result")))
        if rule.tool not in listed:
            raise Refusal("the server does not offer it at present")

    def _hear(self, tx: ProxyTransaction, request: ToolRequest) -> None:
        """Raises Refusal for a bad stamp, or for one at which an invariant fails."""
        request.notes += self._guard.tell_news(tx)
        self._guard.hear(tx, request.stamps, lasting=tx not in self._single)
        if why := self._guard.violations(tx):
            if tx.proxied_calls:
                tx.doom(why)
            raise Refusal(why, "denied")

    async def _leave_if_idle(self, tx: ProxyTransaction) -> None:
        """After a refusal. One that has no call must not keep its run from others."""
        if not tx.proxied_calls and tx is self._tx:
            self._tx = None
        if not tx.proxied_calls or tx.doomed:
            await tx.end()

    async def _make(
        self, tx: ProxyTransaction, request: ToolRequest, proxied: ProxiedCall, *, commit: bool
    ) -> Json:
        failure: Exception | None = None
        try:
            self._hear(tx, request)
            self._guard.attend(tx, proxied)
            await tx.make(proxied)
        except (Refusal, Denied, StampError) as error:
            await self._leave_if_idle(tx)
            raise error if isinstance(error, Refusal) else Refusal.of(error) from None
        except (NotDone, ServerError, Lost, TimeoutError, Aborted, Misuse, GuardError) as error:
            failure = error
        except BaseException:
            if tx.doomed or tx in self._single:
                tx.doom(f"`{request.name}` was cancelled")
                await tx.end()
            raise
        if isinstance(failure, Aborted) and tx.refused and proxied.reply is not None:
            self._guard.missed = failure.message  # a guard would go by an older answer
        if tx.doomed:
            return await self._fail(tx, request, failure=failure)
        if why := self._guard.violations(tx):
            return await self._fail(tx, request, why)
        if proxied.rule.queues and failure is None:
            if commit:
                return await self._commit(tx, request, proxied)
            proxied.meta.pop("progressToken", None)  # it ends with this request
            return status_messages.queued(request.name, tx, self._tx_config)
        reply = proxied.reply or results.own("failed", _failed(request, failure))
        if proxied.warnings:
            return await self._fail(tx, request, proxied.warnings.pop(0))
        if commit and results.succeeded(reply):
            return await self._commit(tx, request, proxied)
        if tx in self._single:
            if tx.turn is None:  # under guards it commits, so that they keep the failed answer
                tx.doom(f"`{request.name}` failed")
            await tx.end()
        return reply

    async def _commit_as_asked(self, request: ToolRequest) -> Json:
        """The added `commit`, which the guards judge even if there is nothing to commit."""
        if (tx := self._tx) is not None:
            await self._judge_commit(tx, request, status_messages.committed_text(tx), failed=False)
            return await self._commit(tx, request, None)
        reply = status_messages.nothing_open(self._last, committing=True)
        if self._proxy.runs is not None:
            text, failed, _ = results.answer_of(reply)
            try:
                tx = await self._begin(bounded=True)
                await self._judge_commit(tx, request, text, failed=failed)
            except Refusal:
                request.notes.append(text)  # a retry must learn what became of the first
                raise
            await self._end(tx, request)
        return reply

    async def _judge_commit(
        self, tx: ProxyTransaction, request: ToolRequest, answer: str, *, failed: bool
    ) -> None:
        try:
            self._require_all_answers()
            self._hear(tx, request)
            if tx.turn is not None:
                with contextlib.suppress(Aborted):  # the commit then says why
                    tx.turn.close_with(request.name, request.arguments, answer, failed=failed)
        except (Refusal, Denied, GuardError) as error:
            await self._leave_if_idle(tx)
            raise error if isinstance(error, Refusal) else Refusal.of(error) from None

    async def _commit(
        self, tx: ProxyTransaction, request: ToolRequest, last: ProxiedCall | None
    ) -> Json:
        def cancelled() -> None:
            if last is not None:
                self._lost_replies.add(tx, last)  # it may yet commit before the task hears of this
                if tx.committed:
                    last.withdraw()

        request.pending.on_cancel = cancelled
        is_sure = any(one.sure_meta for one in tx.proxied_calls) and not tx.may_be_declined()
        for proxied in tx.proxied_calls:
            proxied.pending = request.pending  # the request that is open while they are made
            if is_sure and proxied.rule.queues:  # it is sent only if the transaction commits
                proxied.meta |= proxied.sure_meta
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
        if why and tx.is_open:
            warn(why)
        tx.doom(why)
        outcome = await self._end(tx, request)
        assert outcome is not None
        reply = status_messages.failed(outcome, tx, self._tx_config, self._leaving)
        if failure is None or (isinstance(failure, Aborted) and isinstance(outcome, Aborted)):
            return reply  # the call failed only of the abort, which the reply tells of
        return results.extended(reply, _failed(request, failure))

    async def _abort(self, request: ToolRequest) -> Json:
        self._forgotten = False
        self._guard.postpone_stamps(request.stamps)
        request.stamps = []
        if (tx := self._tx) is None:
            reply = status_messages.nothing_open(self._last, committing=False)
            self._guard.postpone_call(request, reply)
            return reply
        self._guard.postpone_call(request, status_messages.undone(tx))
        request.notes += self._guard.tell_news(tx)
        tx.doom("the client aborted it")
        self._tx, self._last = None, tx
        outcome = await self._end(tx, request)
        assert outcome is not None
        return status_messages.aborted(outcome, tx)

    async def _end(self, tx: ProxyTransaction, request: ToolRequest) -> Aborted | Stuck | None:
        with self._guard.late_violations(tx, request.notes):
            outcome = await tx.end()
        for proxied in tx.proxied_calls:
            request.notes += proxied.warnings
            proxied.warnings.clear()
        return outcome


def _failed(request: ToolRequest, failure: Exception | None) -> str:
    return f"`{request.name}` failed: {str(failure) or 'it timed out'}"
