"""The server's tools as the engine's, and a transaction that stays open between requests.

Each rule of the file becomes a decorated function, whose body, undo and look-up are calls to the
server. The ledger stores only the arguments and an id. That id finds the `ProxiedCall`, with the
client's link and request, while this process lives. Recovery does without, on the proxy's own link.
"""

import asyncio
import logging
import secrets
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, assert_never

from hitherto.integrations.mcp import messages, results, templates
from hitherto.integrations.mcp.catalog import Catalog
from hitherto.integrations.mcp.config import Helper, Rule
from hitherto.integrations.mcp.links import Link, Lost, Unsent
from hitherto.integrations.mcp.messages import Json, member
from hitherto.integrations.mcp.requests import PendingRequest
from hitherto.integrations.mcp.upstream import Upstream
from hitherto.settlement.embedding import (
    Block,
    Call,
    Engine,
    EngineHandle,
    buffered,
    irreversible,
    reads,
    reversible,
)
from hitherto.settlement.errors import Aborted, Declined, Stuck
from hitherto_spec.settlement.messages import Scope
from hitherto_spec.text import clip

Tool = Callable[[Json, str], Awaitable[object]]
_log = logging.getLogger("hitherto")


class NotDone(Exception):
    """Nothing happened."""


class Inconclusive(NotDone):
    """This attempt did nothing, but an earlier one may have."""


class ServerError(Exception):
    """An error of which the configuration promises nothing, so the call may have happened."""


@dataclass(eq=False)
class ProxiedCall:
    """What a call needs that the ledger does not keep. After a crash, the proxy does without."""

    rule: Rule
    arguments: Json
    link: Link
    meta: Json
    pending: PendingRequest | None
    receive_stamps: Callable[
        [Json], list[str]
    ]  # takes a result's `_meta`, and says what is wrong with it
    alone: bool  # it is its transaction's only call
    responses: Any = None  # input that the client gave unasked
    reply: Json | None = None
    in_doubt: Callable[[], bool] = lambda: False  # whether an earlier attempt may have landed
    refusal: Json | None = None  # the reply to its latest attempt, if that did not happen
    warnings: list[str] = field(default_factory=list)  # of which the client has not been told
    id: str = field(default_factory=lambda: secrets.token_hex(8))
    attempt: "asyncio.Task[Any] | None" = None  # the latest

    def withdraw(self) -> None:
        """Cancels a release at the server, unless the engine would only make it again, or other
        calls have committed with it."""
        rule = self.rule
        if self.attempt and self.alone and rule.queues and not (rule.idempotent or rule.lookup):
            self.attempt.cancel("the client cancelled it")


class Effects:
    def __init__(self, upstream: Upstream, catalog: Catalog, rules: list[Rule]) -> None:
        self.proxied_calls: dict[str, ProxiedCall] = {}
        self._upstream = upstream
        self._catalog = catalog
        self.tools = {rule.name: self._tool(rule) for rule in rules}

    def _tool(self, rule: Rule) -> Tool:
        # The ledger stores these parameters by name. `ticket` is a ProxiedCall's id.
        async def run(arguments: Json, ticket: str) -> Any:
            return await self._run(rule, arguments, self.proxied_calls.get(ticket))

        async def undo(call: Call) -> None:
            assert rule.undo is not None
            reply = await self._help(rule.undo, call)
            if not rule.undo.undone.include(reply):
                _value(reply)

        async def look_up(call: Call) -> Any:
            assert rule.lookup is not None
            value = _value(await self._help(rule.lookup, call))
            return templates.fill(rule.lookup.happened, {"result": value})

        async def take_image(call: Call) -> Any:
            assert rule.before is not None
            return _value(await self._help(rule.before, call))

        def scopes(arguments: Json) -> list[tuple[str, ...]]:
            return rule.scopes(arguments)

        if rule.kind == "read":
            return reads(scopes, name=rule.name)(run)
        promises: dict[str, Any] = {
            "name": rule.name,
            "not_done": (NotDone, Unsent),
            "idempotent": rule.idempotent,
            "lookup": look_up if rule.lookup else None,
            "voids": rule.voids,
            "tries": rule.tries,
        }
        if rule.kind == "reversible":
            before = take_image if rule.before else None
            return reversible(scopes, undo=undo, before=before, **promises)(run)
        if rule.kind == "buffered":
            return buffered(scopes, **promises)(run)
        if rule.kind == "irreversible":
            return irreversible(scopes, **promises)(run)
        assert_never(rule.kind)

    async def _run(self, rule: Rule, arguments: Json, proxied: ProxiedCall | None) -> Any:
        if rule.key_argument:
            arguments = arguments | {rule.key_argument: Call.current().key}
        if proxied is not None:
            proxied.reply = proxied.refusal = None
            proxied.attempt = asyncio.current_task()
        try:
            reply = await self._call(rule.name, arguments, proxied, for_client=True)
        except Unsent as error:
            reply = results.own("failed", f"`{rule.name}` was not called: {error}")
            why_not: str | None = str(error)
        else:
            why_not = clip(results.text_of(reply), 300) if rule.not_done.include(reply) else None
        complete = results.kind_of(reply) == "complete"
        # An error is no answer to a release, which a look-up may yet find done.
        if proxied is not None and (results.succeeded(reply) or (complete and not rule.queues)):
            proxied.reply = reply
        if why_not is not None:
            if proxied is not None and proxied.in_doubt():
                raise Inconclusive(f"an earlier attempt may have landed; the last met: {why_not}")
            if proxied is not None:
                proxied.refusal = reply
            raise NotDone(why_not)
        return None if rule.kind == "read" and complete else _value(reply)

    async def _help(self, helper: Helper, call: Call) -> Json:
        arguments = self._catalog.with_defaults(call.tool, call.args["arguments"])
        roots = {"args": arguments, "key": call.key, "before": call.before}
        if call.result is not None:
            roots["result"] = call.result
        try:
            filled = templates.fill(helper.arguments, roots)
        except templates.Missing as missing:
            raise NotDone(f"`{helper.tool}` needs {missing}, which is not known") from None
        proxied = self.proxied_calls.get(call.args["ticket"])
        return await self._call(helper.tool, filled, proxied, for_client=False)

    async def _call(
        self, name: str, arguments: Json, proxied: ProxiedCall | None, *, for_client: bool
    ) -> Json:
        link, meta = await self._route(proxied, for_client)
        call = Call.current()
        meta |= {messages.KEY: call.key, messages.ATTEMPT: call.attempt}
        params = {"name": name, "arguments": arguments, "_meta": meta}
        pending = proxied.pending if proxied and for_client and link is proxied.link else None
        given = {"inputResponses": proxied.responses} if proxied and pending else {}
        while True:
            sent = params | {key: value for key, value in given.items() if value is not None}
            try:
                reply = await link.request(messages.CALL, sent, pending.relay if pending else None)
            except Unsent as error:
                if "requestState" in given:  # an earlier round did arrive
                    raise Lost(str(error)) from None
                raise
            result = member(reply, "result")
            if proxied is not None:
                proxied.warnings += proxied.receive_stamps(member(result, "_meta"))
            if results.kind_of(reply) != "input_required" or pending is None:
                return reply
            await pending.ask(result)
            given = {
                "inputResponses": pending.params.get("inputResponses"),
                "requestState": result.get("requestState"),
            }
            meta.pop("progressToken", None)
            if (token := member(pending.params, "_meta").get("progressToken")) is not None:
                meta["progressToken"] = token

    async def _route(self, proxied: ProxiedCall | None, for_client: bool) -> tuple[Link, Json]:
        """The client's own link while it lasts, since the server may keep state for it."""
        meta = proxied.meta if proxied else {}
        envelope = {key: value for key, value in meta.items() if key.startswith(messages.RESERVED)}
        rest = {key: value for key, value in meta.items() if for_client and key not in envelope}
        if proxied is not None and not proxied.link.ended:
            return proxied.link, rest | envelope
        link, envelope = await self._upstream.own()
        return link, rest | envelope


def _value(reply: Json) -> Any:
    if (kind := results.kind_of(reply)) != "complete":
        raise ServerError(f"the server's result is of the type `{clip(str(kind))}`")
    if not results.succeeded(reply):
        raise ServerError(clip(results.text_of(reply), 300))
    return results.value_of(reply)


class ProxyTransaction:
    def __init__(self, engine: Engine, effects: Effects, only: ProxiedCall | None = None) -> None:
        """With its `only` call known, it waits its turn, and so is never stale or late."""
        self.proxied_calls: list[ProxiedCall] = []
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
    def declined(self) -> ProxiedCall | None:
        """Its only write, if that did not happen."""
        if self._block.abort_reason != "declined":
            return None
        states = self.states()
        return next(t for t in self.proxied_calls if t.rule.queues and states.get(t.id) == "failed")

    async def make(self, proxied: ProxiedCall) -> None:
        """Runs the call, or queues it."""
        self.proxied_calls.append(proxied)
        proxied.in_doubt = lambda: any(
            call.doubt for call in self._block.calls() if call.args.get("ticket") == proxied.id
        )
        if not self._ended:
            self._effects.proxied_calls[proxied.id] = proxied
        try:
            with self._held.joined():
                await self._effects.tools[proxied.rule.name](proxied.arguments, proxied.id)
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
        return self.outcome()

    def outcome(self) -> Aborted | Stuck | None:
        return self._held.fate()

    def states(self) -> dict[object, str]:
        """That of each write, by its ProxiedCall's id."""
        return {call.args.get("ticket"): call.state for call in self._block.calls()}

    def queued_over(self, touched: list[Scope]) -> str | None:
        return self._block.queued_over(touched)
