"""The server's tools as the engine's: each rule becomes a decorated function."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

from hitherto.integrations.mcp import messages, results, templates
from hitherto.integrations.mcp.catalog import Catalog
from hitherto.integrations.mcp.errands import Errand
from hitherto.integrations.mcp.links import Link, Lost, Unsent
from hitherto.integrations.mcp.messages import Json, member
from hitherto.integrations.mcp.rules import Helper, Rule
from hitherto.integrations.mcp.upstream import Upstream
from hitherto.settlement.embedding import (
    Call,
    buffered,
    irreversible,
    reads,
    reversible,
)
from hitherto_spec.text import clip

Tool = Callable[[Json, str], Awaitable[object]]


class NotDone(Exception):
    """Nothing happened."""


class Inconclusive(NotDone):
    """This attempt did nothing, but an earlier one may have."""


class ServerError(Exception):
    """An error of which the configuration promises nothing, so the call may have happened."""


@dataclass(eq=False)
class Ticket:
    """What a call needs that the ledger does not keep. After a crash, the proxy does without."""

    rule: Rule
    arguments: Json
    link: Link
    meta: Json
    errand: Errand | None
    hear: Callable[[Json], list[str]]  # takes a result's `_meta`, and says what is wrong with it
    alone: bool  # it is its transaction's only call
    responses: Any = None  # input that the client gave unasked
    reply: Json | None = None
    in_doubt: Callable[[], bool] = lambda: False  # whether an earlier attempt may have landed
    refusal: Json | None = None  # the reply to its latest attempt, if that did not happen
    troubles: list[str] = field(default_factory=list)  # of which the client has not been told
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
        self.tickets: dict[str, Ticket] = {}
        self._upstream = upstream
        self._catalog = catalog
        self.tools = {rule.name: self._tool(rule) for rule in rules}

    def _tool(self, rule: Rule) -> Tool:
        # The ledger stores these parameters by name.
        async def run(arguments: Json, ticket: str) -> Any:
            return await self._run(rule, arguments, self.tickets.get(ticket))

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
        return (buffered if rule.kind == "buffered" else irreversible)(scopes, **promises)(run)

    async def _run(self, rule: Rule, arguments: Json, ticket: Ticket | None) -> Any:
        if rule.key_argument:
            arguments = arguments | {rule.key_argument: Call.current().key}
        if ticket is not None:
            ticket.reply = ticket.refusal = None
            ticket.attempt = asyncio.current_task()
        try:
            reply = await self._call(rule.name, arguments, ticket, for_client=True)
        except Unsent as error:
            reply = results.own("failed", f"`{rule.name}` was not called: {error}")
            why_not: str | None = str(error)
        else:
            why_not = clip(results.text_of(reply), 300) if rule.not_done.include(reply) else None
        complete = results.kind_of(reply) == "complete"
        # An error is no answer to a release, which a look-up may yet find done.
        if ticket is not None and (results.succeeded(reply) or (complete and not rule.queues)):
            ticket.reply = reply
        if why_not is not None:
            if ticket is not None and ticket.in_doubt():
                raise Inconclusive(f"an earlier attempt may have landed; the last met: {why_not}")
            if ticket is not None:
                ticket.refusal = reply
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
        ticket = self.tickets.get(call.args["ticket"])
        return await self._call(helper.tool, filled, ticket, for_client=False)

    async def _call(
        self, name: str, arguments: Json, ticket: Ticket | None, *, for_client: bool
    ) -> Json:
        link, meta = await self._route(ticket, for_client)
        call = Call.current()
        meta |= {messages.KEY: call.key, messages.ATTEMPT: call.attempt}
        params = {"name": name, "arguments": arguments, "_meta": meta}
        errand = ticket.errand if ticket and for_client and link is ticket.link else None
        given = {"inputResponses": ticket.responses} if ticket and errand else {}
        while True:
            sent = params | {key: value for key, value in given.items() if value is not None}
            try:
                reply = await link.request(messages.CALL, sent, errand.relay if errand else None)
            except Unsent as error:
                if "requestState" in given:  # an earlier round did arrive
                    raise Lost(str(error)) from None
                raise
            result = member(reply, "result")
            if ticket is not None:
                ticket.troubles += ticket.hear(member(result, "_meta"))
            if results.kind_of(reply) != "input_required" or errand is None:
                return reply
            await errand.ask(result)
            given = {
                "inputResponses": errand.params.get("inputResponses"),
                "requestState": result.get("requestState"),
            }
            meta.pop("progressToken", None)
            if (token := member(errand.params, "_meta").get("progressToken")) is not None:
                meta["progressToken"] = token

    async def _route(self, ticket: Ticket | None, for_client: bool) -> tuple[Link, Json]:
        """The client's own link while it lasts, since the server may keep state for it."""
        meta = ticket.meta if ticket else {}
        envelope = {key: value for key, value in meta.items() if key.startswith(messages.RESERVED)}
        rest = {key: value for key, value in meta.items() if for_client and key not in envelope}
        if ticket is not None and not ticket.link.ended:
            return ticket.link, rest | envelope
        link, envelope = await self._upstream.own()
        return link, rest | envelope


def _value(reply: Json) -> Any:
    if (kind := results.kind_of(reply)) != "complete":
        raise ServerError(f"the server's result is of the type `{clip(str(kind))}`")
    if not results.succeeded(reply):
        raise ServerError(clip(results.text_of(reply), 300))
    return results.value_of(reply)
