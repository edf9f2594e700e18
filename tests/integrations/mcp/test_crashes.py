"""The proxy, or its server, is killed or stopped."""

import asyncio
import contextlib
import signal

import pytest
from mcp import MCPError

from hitherto_checker import audit, ledger_list, ledger_resolve
from tests.integrations.mcp.support import (
    BOOK,
    EXPLICIT,
    HOTEL,
    IDEMPOTENT,
    LOOKED_UP,
    MAIL,
    OLD,
    PATIENCE,
    Wire,
    doomed,
    hotel,
    is_running,
    reads,
    status,
    text,
    until,
)

pytestmark = pytest.mark.anyio

GUESTS = ["ann", "bob", "eve"]


async def kill_in_mid_commit(world, obstacle):
    """The booking stands, and the first of three e-mails has reached the server."""
    with world.having(obstacle):
        async with doomed(world) as client:
            await client.call_tool("book", {"room": "12"})
            for guest in GUESTS:
                await client.call_tool("mail", {"to": guest})
            commit = asyncio.create_task(client.call_tool("commit"))
            await until(lambda: world["mailed"] if "hold" in obstacle else "mail" in world["call"])
        with pytest.raises(MCPError):
            await commit
        # The call that was under way must be over before it is let go.
        children = world["started"]
        await until(lambda: not any(map(is_running, children)) if children else world["cancelled"])


@pytest.mark.slow
async def test_a_kill_in_mid_commit_repeats_nothing_and_asks_a_person(world):
    world.configure(EXPLICIT + BOOK + MAIL, command=HOTEL)
    await kill_in_mid_commit(world, "hold-mail")
    async with world.listening():
        assert ledger_list(world.ledger).stuck == 1
        assert world["call"] == ["book", "mail"]
        ledger_resolve(world.ledger, 1, "done")
        await until(lambda: ledger_list(world.ledger).committed)
    assert world["call"] == ["book", "mail", "mail", "mail"]
    assert (world["mailed"], world["unbooked"]) == (GUESTS, [])
    assert audit(world.ledger).result == "holds"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("promise", "obstacle", "recovery"),
    [
        (LOOKED_UP, "hold-mail", ["was_mailed", "mail", "mail"]),
        (LOOKED_UP, "delay-mail", ["was_mailed", "mail", "mail", "mail"]),
        (IDEMPOTENT, "hold-mail", ["mail", "mail", "mail"]),
    ],
    ids=["look-up, sent", "look-up, not sent", "idempotent"],
)
async def test_a_kill_in_mid_commit_is_finished_once(world, promise, obstacle, recovery):
    world.configure(EXPLICIT + BOOK + MAIL + promise)
    await kill_in_mid_commit(world, obstacle)
    async with world.listening():
        assert ledger_list(world.ledger).committed == 1
    assert world["call"] == ["book", "mail", *recovery]
    assert (world["mailed"], world["unbooked"]) == (GUESTS, [])


@pytest.mark.slow
@pytest.mark.parametrize("rooms", [["12"], ["12", "taken"]])
async def test_a_kill_before_the_commit_is_undone(world, rooms):
    world.configure(EXPLICIT + BOOK + MAIL)
    async with doomed(world) as client:
        await client.call_tool("mail", {"to": "ann"})
        for room in rooms:
            await client.call_tool("book", {"room": room})
        await client.call_tool("mail", {"to": "bob"})
    assert world["unbooked"] == []
    async with world.listening():
        assert (world["unbooked"], world["mailed"]) == (["12"], [])
    assert (ledger_list(world.ledger).aborted, audit(world.ledger).result) == (1, "holds")


@pytest.mark.slow
async def test_a_signal_lets_a_commit_finish(world):
    world.configure(EXPLICIT + MAIL)
    with world.process() as proxy:
        wire = Wire(proxy)
        for guest in GUESTS:
            wire.call("mail", to=guest)
        with world.having("hold-mail"):
            wire.send({"id": 1, "method": "tools/call", "params": {"name": "commit"}})
            await until(lambda: world["mailed"])
            proxy.terminate()
        assert proxy.wait(PATIENCE) == 128 + signal.SIGTERM
        assert proxy.stderr.read() == b""
    assert world["mailed"] == GUESTS


@pytest.mark.slow
@pytest.mark.parametrize(("ending", "code"), [("kill", -9), ("terminate", 143), ("close", 0)])
async def test_no_child_outlives_the_proxy(world, ending, code):
    world.configure(reads("do"), command=OLD)
    with world.process() as proxy:
        Wire(proxy).call("do", linger=True)
        assert [is_running(pid) for pid in world["started"]] == [False, True, True]
        getattr(proxy.stdin if ending == "close" else proxy, ending)()
        assert proxy.wait(PATIENCE) == code
        await until(lambda: not any(map(is_running, world["started"])))


@pytest.mark.slow
async def test_a_server_that_dies_in_a_call_is_not_sent_it_again(world):
    world.configure('[tools.do]\nclass = "irreversible"\nscopes = ["/"]', command=OLD)
    with world.process() as proxy:
        reply = Wire(proxy).call("do", die=True)["result"]
        assert reply["_meta"]["hitherto/status"] == "stuck"
        assert proxy.wait(PATIENCE) == 2
        assert proxy.stderr.read().endswith(b"error: the server has exited\n")
    with world.process() as proxy:
        proxy.stdin.close()
        assert proxy.wait(PATIENCE) == 1
    assert world["call"] == ["do"]


async def test_the_undo_starts_a_server_that_has_died(world):
    tool = '[tools.do]\nclass = "reversible"\nscopes = ["/"]\nundo.tool = "undo"\nvoids = true'
    world.configure(tool, command=OLD)
    async with world.client() as client:
        reply = await client.call_tool("do", {"die": True})
        assert (status(reply), "the server has exited" in text(reply)) == ("aborted", True)
    assert world["call"] == ["do", "undo"]


async def test_a_lost_reply_is_stuck_and_a_call_that_never_left_is_not(world):
    async with contextlib.AsyncExitStack() as stack:
        with hotel() as world.url:
            world.configure(MAIL + BOOK)
            client = await stack.enter_async_context(world.client())
            stack.enter_context(world.having("hold-mail"))
            lost = asyncio.create_task(client.call_tool("mail", {"to": "ann"}))
            await until(lambda: world["mailed"])
        assert status(await lost) == "stuck"
        for tool, arguments in (("mail", {"to": "bob"}), ("book", {"room": "12"})):
            unsent = await client.call_tool(tool, arguments)
            assert (status(unsent), "was not called: cannot" in text(unsent)) == ("failed", True)
    assert ledger_list(world.ledger).unsettled == 1


async def test_a_second_proxy_on_one_ledger_is_refused(world, cli):
    world.configure(MAIL)
    async with world.listening():
        second = await asyncio.to_thread(cli, "mcp", world.config, "--listen", "0")
    assert (second.exit_code, "proxy.db" in second.stderr) == (2, True)
