"""The servers' tools as the engine's.

Each rule of the file becomes a decorated function, whose body, undo and look-up are calls to a
server. The ledger stores only the arguments and an id. That id finds the `ProxiedCall`, with the
client's link and request, while this process lives. Recovery does without, on the proxy's own link.
"""

import asyncio
import secrets
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, assert_never, cast

from hitherto.integrations.mcp import messages, results, templates
from hitherto.integrations.mcp.catalog import Catalog
from hitherto.integrations.mcp.links import Link, Lost, TurnedAway, Unsent
from hitherto.integrations.mcp.messages import Json, member
from hitherto.integrations.mcp.requests import PendingRequest
from hitherto.integrations.mcp.rules import Helper, Rule
from hitherto.integrations.mcp.upstream import Servers
from hitherto.settlement import embedding
from hitherto.settlement.embedding import (
    Call,
    GuardView,
    ToolDefinition,
    buffered,
    irreversible,
    reads,
    reversible,
)
from hitherto_spec.text import clip

Tool = Callable[[Json, str], Awaitable[object]]

_ABSENT = {"hitherto/absent": True}  # the before-image of what was not there; a stored format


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
    alone: bool  # it is its transaction's only call
    responses: Any = None  # input that the client gave unasked
    # These two are for stamps. The first says what is wrong with those in a result's `_meta`.
    receive_stamps: Callable[[Json], list[str]] = lambda _: []
    on_counted: Callable[[int], None] = lambda _: None
    sure_meta: Json = field(default_factory=dict)  # for when nothing can take the call back
    turned_away: TurnedAway | None = None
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


class _View(GuardView):
    """The guards see the client's call and the server's result, and not the engine's tool."""

    def __init__(self, effects: "Effects", catalog: Catalog, rule: Rule) -> None:
        self._effects, self._catalog, self._rule = effects, catalog, rule

    def arguments(self, tool: ToolDefinition, args: dict[str, Any]) -> dict[str, Any]:
        return self._catalog.with_defaults(self._rule, args["arguments"])

    def counted(self, args: dict[str, Any], number: int) -> None:
        if (proxied := self._effects.proxied_calls.get(args["ticket"])) is not None:
            proxied.on_counted(number)

    def answer(
        self, args: dict[str, Any], value: Any, error: BaseException | None
    ) -> tuple[Any, bool, tuple[Any, ...]]:
        reply = self._effects.take_reply(args["ticket"])
        return super().answer(args, value, error) if reply is None else results.answer_of(reply)


class Effects:
    def __init__(self, servers: Servers, catalog: Catalog, rules: list[Rule]) -> None:
        self.proxied_calls: dict[str, ProxiedCall] = {}
        self._servers = servers
        self._catalog = catalog
        self._recovered: dict[str, Json] = {}  # the replies to releases whose client has gone
        self.tools = {rule.name: self._tool(rule) for rule in rules}
        for rule in rules:
            tool = cast(embedding.Tool, self.tools[rule.name])
            embedding.definition_of(tool).view = _View(self, catalog, rule)

    def take_reply(self, ticket: str) -> Json | None:
        """To that call's latest attempt. The engine has only the value that an undo may need."""
        if (proxied := self.proxied_calls.get(ticket)) is not None:
            return proxied.reply
        return self._recovered.pop(ticket, None)

    def _tool(self, rule: Rule) -> Tool:
        # The ledger stores these parameters by name. `ticket` is a ProxiedCall's id.
        async def run(arguments: Json, ticket: str) -> Any:
            return await self._run(rule, arguments, ticket)

        async def undo(call: Call) -> None:
            helper = rule.undo_if_absent if call.before == _ABSENT else rule.undo
            if helper is None:
                raise NotDone("nothing was there before the call, and its undo has no `if_absent`")
            reply = await self._help(rule, helper, call)
            if not helper.undone.include(reply):
                _value(reply)

        async def look_up(call: Call) -> Any:
            assert rule.lookup is not None
            value = _value(await self._help(rule, rule.lookup, call))
            return templates.fill(rule.lookup.happened, {"result": value})

        async def take_image(call: Call) -> Any:
            assert rule.before is not None
            if rule.before.absent.include(reply := await self._help(rule, rule.before, call)):
                return _ABSENT
            if (image := _value(reply)) == _ABSENT:
                raise ServerError("this before-image could not be told from an absent one")
            return image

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

    async def _run(self, rule: Rule, arguments: Json, ticket: str) -> Any:
        proxied = self.proxied_calls.get(ticket)
        if rule.key_argument:
            arguments = arguments | {rule.key_argument: Call.current().key}
        if proxied is not None:
            proxied.reply = proxied.refusal = None
            proxied.attempt = asyncio.current_task()
        try:
            if proxied is not None and proxied.turned_away is not None:
                raise proxied.turned_away
            reply = await self._call(rule, arguments, proxied, for_client=True)
        except Unsent as error:
            # If nothing else hangs on the call, the client is the one to say when to try again.
            if isinstance(error, TurnedAway) and proxied and proxied.alone:
                proxied.turned_away = None if proxied.in_doubt() else error
            reply = results.own("failed", f"`{rule.name}` was not called: {error}")
            why_not: str | None = str(error)
        else:
            why_not = clip(results.text_of(reply), 300) if rule.not_done.include(reply) else None
        complete = results.kind_of(reply) == "complete"
        # An error is no answer to a release, which a look-up may yet find done.
        if proxied is not None and (results.succeeded(reply) or (complete and not rule.queues)):
            proxied.reply = reply
        elif proxied is None and rule.queues and results.succeeded(reply):
            self._recovered[ticket] = reply
        if why_not is not None:
            if proxied is not None and proxied.in_doubt():
                raise Inconclusive(f"an earlier attempt may have landed; the last met: {why_not}")
            if proxied is not None:
                proxied.refusal = reply
            raise NotDone(why_not)
        return None if rule.kind == "read" and complete else _value(reply)

    async def _help(self, rule: Rule, helper: Helper, call: Call) -> Json:
        arguments = self._catalog.with_defaults(rule, call.args["arguments"])
        roots = {"args": arguments, "key": call.key, "before": call.before}
        if call.result is not None:
            roots["result"] = call.result
        try:
            filled = templates.fill(helper.arguments, roots)
        except templates.Missing as missing:
            raise NotDone(f"`{helper.tool}` needs {missing}, which is not known") from None
        proxied = self.proxied_calls.get(call.args["ticket"])
        return await self._call(helper, filled, proxied, for_client=False)

    async def _call(
        self,
        callee: Rule | Helper,
        arguments: Json,
        proxied: ProxiedCall | None,
        *,
        for_client: bool,
    ) -> Json:
        link, meta = await self._route(callee.server, proxied, for_client)
        call = Call.current()
        meta |= {messages.KEY: call.key, messages.ATTEMPT: call.attempt}
        params = {"name": callee.tool, "arguments": arguments, "_meta": meta}
        attended = proxied and for_client and link is proxied.link.part(callee.server)
        pending = proxied.pending if proxied and attended else None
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
                proxied.link.note_result(callee.server, result)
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

    async def _route(
        self, server: str, proxied: ProxiedCall | None, for_client: bool
    ) -> tuple[Link, Json]:
        """The client's own link while it lasts, since the server may keep state for it."""
        meta = proxied.meta if proxied else {}
        envelope = {key: value for key, value in meta.items() if key.startswith(messages.RESERVED)}
        rest = {key: value for key, value in meta.items() if for_client and key not in envelope}
        if proxied is not None and not proxied.link.part(server).ended:
            return proxied.link.part(server), rest | envelope
        link, envelope = await self._servers.each[server].own()
        return link, rest | envelope


def _value(reply: Json) -> Any:
    if (kind := results.kind_of(reply)) != "complete":
        raise ServerError(f"the server's result is of the type `{clip(str(kind))}`")
    if not results.succeeded(reply):
        raise ServerError(clip(results.text_of(reply), 300))
    return results.value_of(reply)
