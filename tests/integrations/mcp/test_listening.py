"""The proxy's own HTTP endpoint."""

from urllib.parse import urlsplit

import httpx2
import pytest
from mcp import Client, MCPError

from tests.integrations.mcp.support import (
    BOOK,
    EXPLICIT,
    MAIL,
    PRICE,
    connected,
    status,
    text,
    until,
)

pytestmark = pytest.mark.anyio

TOKEN = "a token of ample length"
ABOUT = {"name": "test", "version": "1"}
HELLO = {
    "jsonrpc": "2.0",
    "id": 1,
    "method": "initialize",
    "params": {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": ABOUT},
}


@pytest.fixture
async def http():
    async with httpx2.AsyncClient(trust_env=False, timeout=None) as client:
        yield client


async def test_it_is_on_loopback_and_turns_other_sites_away(world, http):
    world.configure(PRICE + '[listen]\nhosts = ["proxy.test"]\norigins = ["http://app.test"]')
    async with world.listening() as url:
        assert urlsplit(url).hostname == "127.0.0.1"
        for headers, code in [
            ({}, 200),
            ({"host": "proxy.test", "origin": "http://app.test"}, 200),
            ({"host": "other.test"}, 421),
            ({"origin": "http://other.test"}, 403),
            ({"content-type": "text/plain"}, 400),
            ({"mcp-session-id": "unknown"}, 404),
        ]:
            assert (await http.post(url, json=HELLO, headers=headers)).status_code == code
        assert (await http.post(url, json=[HELLO])).status_code == 400
        assert (await http.post(url, json="x" * (17 << 20))).status_code == 413
        assert (await http.post(url + "x", json=HELLO)).status_code == 404
        assert (await http.get(url)).status_code == 405


@pytest.mark.parametrize(
    ("listen", "cause"),
    [("0.0.0.0:0", "needs a token"), ("http", "give PORT or HOST:PORT"), ("70000", "give PORT")],
)
def test_an_address_that_is_refused(world, cli, listen, cause):
    world.configure(PRICE)
    result = cli("mcp", world.config, "--listen", listen)
    assert (result.exit_code, cause in result.stderr) == (2, True)
    assert not world.ledger.exists()


async def test_a_token(world, http, monkeypatch):
    monkeypatch.setenv("PROXY_TOKEN", TOKEN)
    world.configure(PRICE + '[listen]\ntoken_env = "PROXY_TOKEN"')
    async with world.listening() as url:
        for given in ("", "Bearer wrong", f"Basic {TOKEN}"):
            refused = await http.post(url, json=HELLO, headers={"authorization": given})
            assert refused.status_code == 401
        async with connected(url, {"authorization": f"Bearer {TOKEN}"}) as client:
            assert text(await client.call_tool("price", {"room": "12"})) == "120"


async def test_a_header_names_a_session_where_the_revision_has_none(world):
    world.configure(EXPLICIT + BOOK + MAIL)
    named = {"hitherto-session": "ann"}
    async with world.listening() as url:
        async with Client(url, mode="2026-07-28") as client:
            with pytest.raises(MCPError, match="need a session"):
                await client.call_tool("book", {"room": "12"})
        async with connected(url, named) as client:
            assert client.protocol_version == "2026-07-28"
            await client.call_tool("book", {"room": "12"})
    assert world["unbooked"] == ["12"]

    # The client goes on after a restart, and must not send the e-mail without the booking.
    async with world.listening() as url, connected(url, named, mode="2026-07-28") as client:
        assert "has restarted" in text(await client.call_tool("mail", {"to": "ann"}))
        await client.call_tool("abort")
        assert status(await client.call_tool("mail", {"to": "ann"})) == "queued"


@pytest.mark.slow
async def test_sessions_are_limited_and_an_idle_one_is_aborted(world, http):
    world.configure(BOOK + EXPLICIT + "[listen]\nsessions = 1")
    async with world.listening() as url, Client(url):
        assert (await http.post(url, json=HELLO)).status_code == 503

    world.configure(BOOK + EXPLICIT + "[listen]\nidle = 0.01")
    named = {"hitherto-session": "ann"}
    async with world.listening() as url, connected(url, named, mode="2026-07-28") as client:
        while status(await client.call_tool("book", {"room": "12"})) == "refused":
            await client.call_tool("abort")
        assert await until(lambda: world["unbooked"]) == ["12"]
