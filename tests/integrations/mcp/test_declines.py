"""Calls that the server turns down after the decision to commit, and what the model hears."""

import asyncio

import pytest

from hitherto_checker import audit, ledger_list, ledger_resolve
from tests.integrations.mcp.support import (
    BOOK,
    EXPLICIT,
    IDEMPOTENT,
    LOOKED_UP,
    MAIL,
    MODES,
    PRICE,
    cancel,
    status,
    text,
    until,
)

pytestmark = pytest.mark.anyio

DECLINING = MAIL + 'not_done = ["no such address"]\n'
ONCE = "tries = 1\n"
BY_MAIL = '[transaction]\nends = "tool"\ncommit = "mail"\n'
NOBODY = {"to": "nobody"}


async def time_out(world, client, tool, arguments):
    """The client gives up on a call while the server has an e-mail in hand."""
    with world.having("hold-mail"):
        call = asyncio.create_task(client.call_tool(tool, arguments))
        await until(lambda: "mail" in world["call"])
        await cancel(call)
        await client.list_tools()  # the cancellation has arrived
    await until(
        lambda: (found := ledger_list(world.ledger)).aborted or found.committed or found.stuck
    )


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("ends", ["", BY_MAIL], ids=["call", "tool"])
async def test_the_retry_of_a_declined_call_is_made(world, cli, caplog, mode, ends):
    world.configure(ends + DECLINING + ONCE + IDEMPOTENT)
    async with world.client(mode=mode) as client:
        await time_out(world, client, "mail", NOBODY)
        await until(lambda: "(declined): `mail` did not happen: " in caplog.text)
        again = await client.call_tool("mail", NOBODY)
    assert (again.is_error, status(again), "no such address" in text(again)) == (True, None, True)
    assert (world["call"], ledger_list(world.ledger).unsettled) == (["mail", "mail"], 0)
    shown = cli("ledger", "show", world.ledger, "1").stdout
    assert ("declined" in shown.lower(), "mail (irreversible), failed" in shown) == (True, True)
    assert audit(world.ledger).result == "holds"


async def test_the_retry_of_a_stuck_call_is_told_so_until_a_person_answers(world):
    world.configure(MAIL + IDEMPOTENT)
    async with world.client(mode="legacy") as client:
        with world.having("broken"):
            await time_out(world, client, "mail", {"to": "ann"})
        for _ in range(2):
            again = text(await client.call_tool("mail", {"to": "ann"}))
            assert ("and is stuck" in again, "must find out" in again) == (True, True)
        ledger_resolve(world.ledger, 1, "done")
        await until(lambda: ledger_list(world.ledger).committed)
        assert "and did happen" in text(await client.call_tool("mail", {"to": "ann"}))
    assert world["mailed"] == ["ann"]


async def test_a_retried_commit_hears_of_the_decline(world):
    world.configure(EXPLICIT + DECLINING)
    async with world.client(mode="legacy") as client:
        await client.call_tool("mail", NOBODY)
        await time_out(world, client, "commit", {})
        again = await client.call_tool("commit")
    assert (again.is_error, "`mail` did not happen" in text(again)) == (True, True)
    assert "committed" not in text(again)


@pytest.mark.slow
@pytest.mark.parametrize("ends", [EXPLICIT, BY_MAIL], ids=["explicit", "tool"])
@pytest.mark.parametrize("before", [{}, {"price": "12", "book": "taken"}], ids=["alone", "beside"])
async def test_an_only_write_that_is_declined_is_just_an_error(world, ends, before):
    world.configure(ends + PRICE + BOOK + DECLINING)
    async with world.client() as client:
        for tool, room in before.items():
            await client.call_tool(tool, {"room": room})
        last = await client.call_tool("mail", NOBODY)
        if ends == EXPLICIT:
            last = await client.call_tool("commit")
        assert (last.is_error, status(last), "no such address" in text(last)) == (True, None, True)
        assert not (await client.call_tool("mail", {"to": "ann"})).is_error
    assert (world["call"].count("mail"), ledger_list(world.ledger).stuck) == (
        3 if ends == EXPLICIT else 4,
        0,
    )


async def test_a_declined_commit_tool_leaves_the_rest_standing_and_says_so(world, caplog):
    world.configure(BY_MAIL + BOOK + DECLINING)
    async with world.client() as client:
        assert "`mail` is sent only after the decision to commit" in caplog.text
        described = {tool.name: tool.description for tool in (await client.list_tools()).tools}
        assert "is only then made" in described["mail"]
        await client.call_tool("book", {"room": "12"})
        for told in (await client.call_tool("mail", NOBODY), await client.call_tool("abort")):
            assert (told.is_error, status(told)) == (True, "stuck")
            assert "did not happen" in text(told)
            assert ("cannot be aborted" in text(told), "find out" in text(told)) == (True, False)
    assert (world["booked"], world["unbooked"]) == (["12"], [])


async def test_an_undo_that_did_not_happen_is_no_mystery(world):
    world.configure(
        EXPLICIT
        + '[tools.echo]\nclass = "reversible"\nscopes = ["/"]\n'
        + 'undo = { tool = "unbook", arguments = { id = "{result.id}" } }'
    )
    async with world.client() as client:
        await client.call_tool("echo", {"value": 1})
        told = text(await client.call_tool("abort"))
    assert ("did not happen" in told, "find out" in told) == (True, False)


@pytest.mark.parametrize(
    ("promise", "stuck"), [(IDEMPOTENT, 1), (LOOKED_UP, 0)], ids=["idempotent", "looked up"]
)
async def test_a_decline_after_an_unclear_attempt_counts_only_if_that_is_voided(
    world, promise, stuck
):
    world.configure(DECLINING + promise)
    (world.folder / "hiccup").touch()
    async with world.client() as client:
        told = text(await client.call_tool("mail", NOBODY))
    assert ledger_list(world.ledger).stuck == stuck
    assert ("may have landed" in told, "find out" in told) == (bool(stuck), bool(stuck))
    assert ("no such address" in told, "did not happen" in told) == (True, False)
