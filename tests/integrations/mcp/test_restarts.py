"""The server restarts, and no longer knows the proxy's sessions."""

import asyncio
import contextlib

import pytest
from mcp import Client

from hitherto.integrations.mcp.links import Link, Lost, RenewingLink, UnknownSession, Unsent
from hitherto_checker import audit, ledger_list
from tests.integrations.mcp.support import (
    BOOK,
    EXPLICIT,
    MAIL,
    OLD,
    PATIENCE,
    PRICE,
    Wire,
    hotel,
    reads,
    status,
    text,
    until,
)

pytestmark = pytest.mark.anyio


@pytest.mark.slow
async def test_a_proxy_on_standard_streams_goes_on_with_the_clients_handshake(world):
    with contextlib.ExitStack() as stack:
        with hotel() as world.url:
            world.configure(MAIL)
            wire = Wire(proxy := stack.enter_context(world.process()))
            wire.ask("logging/setLevel", {"level": "error"})
            wire.ask("resources/subscribe", {"uri": "hotel://menu"})
        with hotel(world.url):
            sent = wire.call("mail", to="ann")["result"]
            proxy.stdin.close()
            assert proxy.wait(PATIENCE) == 0
        assert sent["_meta"]["hitherto/status"] == "committed"
        assert "what it kept for it is lost" in sent["content"][-1]["text"]
        assert proxy.stderr.read().decode().splitlines() == [
            "warning: the server had ended the session, so a new one has begun"
        ]
    assert (world["call"], world["mailed"]) == (["mail"], ["ann"])
    for method in ("initialize", "logging/setLevel", "resources/subscribe"):
        assert world[method][-2] == world[method][-1]
    assert world["initialize"][-1]["clientInfo"]["name"] == "wire"


@pytest.mark.slow
async def test_open_transactions_and_parallel_calls_go_on(world):
    async with contextlib.AsyncExitStack() as stack:
        with hotel() as world.url:
            world.configure(EXPLICIT + PRICE + BOOK + MAIL)
            url = await stack.enter_async_context(world.listening())
            ann, bob, eve, joe = [
                await stack.enter_async_context(Client(url, mode="legacy")) for _ in range(4)
            ]
            await ann.call_tool("mail", {"to": "ann"})
            await bob.call_tool("book", {"room": "12"})
        with hotel(world.url):
            assert status(await ann.call_tool("commit")) == "committed"
            assert status(await bob.call_tool("abort")) == "aborted"

            greeted = len(world["initialize"])
            await asyncio.gather(*(eve.call_tool("book", {"room": room}) for room in "abcd"))
            assert status(await eve.call_tool("commit")) == "committed"
            assert len(world["initialize"]) == greeted + 1

            with world.having("closed"):
                unsent = await joe.call_tool("book", {"room": "14"})
            assert (status(unsent), "gave no new one" in text(unsent)) == ("failed", True)
            assert not (await joe.call_tool("price", {"room": "14"})).is_error
    assert (world["mailed"], world["unbooked"]) == (["ann"], ["12"])
    assert sorted(world["booked"]) == ["12", *"abcd"]
    assert (ledger_list(world.ledger).unsettled, audit(world.ledger).result) == (0, "holds")


async def test_a_session_that_ends_with_its_server_is_not_told_to_abort(world):
    world.configure(EXPLICIT + reads("do"), command=OLD)
    async with world.client() as client:
        told = text(await client.call_tool("do", {"die": True}))
    assert "This session is over, since the server has exited." in told
    assert "`abort`" not in told


class Scripted(Link):
    """One session, in which the test answers all but the handshake."""

    def __init__(self, revision="1"):
        super().__init__(None)
        self.revision, self.got = revision, []

    async def _carry(self):
        while (message := await self._outbox.get()) is not None:
            if message.get("method") == "initialize":
                self._settle(message["id"], {"result": {"protocolVersion": self.revision}})
            elif "id" in message:
                self.got.append(message)
        return self.ended

    async def answer(self, method, outcome):
        found = await until(lambda: [each for each in self.got if each.get("method") == method])
        self._settle(found[-1]["id"], outcome)


@contextlib.asynccontextmanager
async def renewing(revision="1"):
    old, new = Scripted(), Scripted(revision)
    link = RenewingLink(old, lambda: new, PATIENCE)
    try:
        await link.request("initialize", {})
        yield link, old, new
    finally:
        await asyncio.gather(link.close(), new.close())


async def test_only_a_request_that_was_turned_away_is_sent_again_and_only_once():
    async with renewing() as (link, old, new):
        slow, late = (asyncio.create_task(link.request(name, {})) for name in ("slow", "late"))
        await old.answer("late", UnknownSession("gone"))
        await new.answer("late", UnknownSession("gone again"))
        with pytest.raises(Unsent, match="gone again"):
            await late
        await old.answer("slow", Lost("no reply"))
        with pytest.raises(Lost, match="no reply"):
            await slow
        assert [message["method"] for message in new.got] == ["late"]
        assert (bool(old.ended), link.ended) == (True, "")


async def test_another_revision_ends_the_link():
    async with renewing(revision="2") as (link, old, new):
        call = asyncio.create_task(link.request("pay", {}))
        await old.answer("pay", UnknownSession("gone"))
        with pytest.raises(Unsent, match="another revision"):
            await call
        assert (new.got, "another revision" in link.ended) == ([], True)


async def test_the_answer_to_an_old_sessions_question_does_not_reach_the_new_one():
    async with renewing() as (link, old, new):
        link.listener = (asked := []).append
        call = asyncio.create_task(link.request("pay", {}))
        await until(lambda: old.got)
        old._receive({"id": 0, "method": "elicitation/create"})
        await old.answer("pay", UnknownSession("gone"))
        await new.answer("pay", {"result": {}})
        await call
        new._receive({"id": 0, "method": "elicitation/create"})
        for question, action in zip(asked, ("accept", "decline"), strict=True):
            link.send({"id": question["id"], "result": {"action": action}})
        assert await until(lambda: new.got[1:]) == [{"id": 0, "result": {"action": "decline"}}]
