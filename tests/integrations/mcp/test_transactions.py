"""The official client, through the proxy, to a real server in another process."""

import asyncio

import pytest
from mcp import Client, MCPError

from hitherto_checker import audit, ledger_list, ledger_resolve
from tests.integrations.mcp.support import (
    BOOK,
    EXPLICIT,
    HOTEL,
    IDEMPOTENT,
    LOOKED_UP,
    MAIL,
    MODES,
    PRICE,
    cancel,
    reads,
    status,
    text,
    until,
)

pytestmark = pytest.mark.anyio

CHEAP = "guard cheap at Assistant: @Tool.args.room == args.room and @Tool.result_json.result < 200"
VOIDING_BOOK = """[tools.book]
class = "reversible"
scopes = ["room"]
undo = { tool = "free", arguments = { room = "{args.room}" } }
voids = true
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("front", "command", "mode"),
    [
        ("stdio", HOTEL, "auto"),
        ("stdio", None, "legacy"),
        ("http", HOTEL, "legacy"),
        ("http", None, "auto"),
    ],
    ids=["stdio-stdio", "stdio-http", "http-stdio", "http-http"],
)
async def test_denied_aborted_and_committed(world, front, command, mode):
    tools = EXPLICIT + PRICE + MAIL + BOOK + 'guard = "cheap"'
    world.configure(tools, command=command, guards=CHEAP)
    async with world.client(front, mode=mode) as client:
        await client.call_tool("price", {"room": "suite"})
        denied = await client.call_tool("book", {"room": "suite"})
        assert (denied.is_error, status(denied)) == (True, "denied")
        assert "@Tool.result_json.result = 900" in text(denied)
        assert world["call"] == ["price"]

        for room, guest, ending in (("12", "ann", "abort"), ("14", "bob", "commit")):
            await client.call_tool("price", {"room": room})
            assert not (await client.call_tool("book", {"room": room})).is_error
            queued = await client.call_tool("mail", {"to": guest})
            assert (status(queued), "has not happened yet" in text(queued)) == ("queued", True)
            assert world["mailed"] == []
            ended = await client.call_tool(ending)
            assert world["unbooked"] == ["12"]
        assert (status(ended), "sent to bob" in text(ended)) == ("committed", True)
        assert status(await client.call_tool("commit")) == "idle"
    assert (world["booked"], world["unbooked"], world["mailed"]) == (["12", "14"], ["12"], ["bob"])
    assert audit(world.ledger).result == "holds"


@pytest.mark.parametrize("mode", MODES)
async def test_an_unlisted_tool_is_hidden_and_refused(world, mode):
    world.configure(PRICE + BOOK)
    async with world.client(mode=mode) as client:
        assert [tool.name for tool in (await client.list_tools()).tools] == ["price", "book"]
        for name in ("mail", "unbook", "Book", "book ", "commit", "abort", ""):
            with pytest.raises(MCPError, match="Unknown tool"):
                await client.call_tool(name, {"room": "12"})
    assert world["call"] == []


async def test_by_default_each_call_is_a_transaction(world):
    world.configure(BOOK + MAIL + 'not_done = ["no such address"]')
    async with world.client() as client:
        sent = await client.call_tool("mail", {"to": "ann"})
        assert (sent.structured_content, status(sent)) == ({"result": "sent to ann"}, "committed")
        assert (await client.call_tool("book", {"room": "12"})).structured_content == {"id": 1}
        for tool, arguments in (("mail", {"to": "nobody"}), ("book", {"room": "taken"})):
            refused = await client.call_tool(tool, arguments)
            assert (refused.is_error, status(refused)) == (True, None)
        await client.call_tool("mail", {"to": "ann"})
    assert world["call"] == ["mail", "book", *["mail"] * 3, "book", "mail"]  # three tries of one
    assert (world["mailed"], world["unbooked"]) == (["ann", "ann"], [])
    assert len({line["meta"]["hitherto/key"] for line in world.lines("call")}) == 5
    assert ledger_list(world.ledger).unsettled == 0


async def test_one_of_the_servers_tools_can_end_the_transaction(world):
    world.configure('[transaction]\nends = "tool"\ncommit = "book"\n' + MAIL + BOOK)
    async with world.client() as client:
        listed = (await client.list_tools()).tools
        assert [tool.name for tool in listed] == ["book", "mail", "abort"]
        await client.call_tool("mail", {"to": "ann"})
        assert (await client.call_tool("book", {"room": "taken"})).is_error
        assert world["mailed"] == []
        booked = await client.call_tool("book", {"room": "12"})
        assert (booked.structured_content, status(booked)) == ({"id": 1}, "committed")
        assert world["mailed"] == ["ann"]


async def test_buffered_calls_go_first_and_an_undo_can_use_an_image(world):
    sign = '[tools.set_sign]\nscopes = ["get_sign"]\n'
    world.configure(EXPLICIT + MAIL + reads("get_sign") + sign + 'class = "buffered"')
    async with world.client() as client:
        await client.call_tool("mail", {"to": "ann"})
        await client.call_tool("set_sign", {"text": "full"})
        assert "it would miss `set_sign`" in text(await client.call_tool("get_sign"))
        await client.call_tool("commit")
    assert world["call"] == ["set_sign", "mail"]

    undo = 'undo = { tool = "set_sign", arguments = { text = "{before.result}" } }'
    world.configure(EXPLICIT + sign + f'class = "reversible"\nbefore.tool = "get_sign"\n{undo}')
    async with world.client() as client:
        await client.call_tool("set_sign", {"text": "closed"})
        await client.call_tool("abort")
    assert world["sign"] == ["full", "closed", "full"]


@pytest.mark.slow
@pytest.mark.parametrize("front", ["stdio", "http"])
async def test_a_client_that_leaves_aborts(world, front):
    world.configure(EXPLICIT + BOOK + MAIL)
    async with world.client(front) as client:
        await client.call_tool("book", {"room": "12"})
        await client.call_tool("mail", {"to": "ann"})
    async with world.listening():  # recovery, in case the client was too impatient
        assert (set(world["unbooked"]), world["mailed"]) == ({"12"}, [])


async def test_after_a_timeout_the_rest_of_the_work_cannot_commit_alone(world):
    world.configure(EXPLICIT + "timeout = 1\n" + VOIDING_BOOK + MAIL)
    async with world.client() as client:
        await client.call_tool("book", {"room": "12"})
        await until(lambda: world["unbooked"])
        for tool, arguments in (("mail", {"to": "ann"}), ("commit", {})):
            late = await client.call_tool(tool, arguments)
            assert (late.is_error, status(late)) == (True, "aborted")
            assert "until you call `abort`" in text(late)
        await client.call_tool("abort")
        assert status(await client.call_tool("mail", {"to": "bob"})) == "queued"
    assert world["mailed"] == []


async def test_two_clients_take_turns_on_a_scope_and_keep_their_own_transactions(world):
    world.configure(EXPLICIT + BOOK + MAIL)
    async with world.listening() as url, Client(url) as ann, Client(url) as bob:
        await ann.call_tool("book", {"room": "12"})
        await ann.call_tool("mail", {"to": "ann"})
        await bob.call_tool("mail", {"to": "bob"})
        waiting = asyncio.create_task(bob.call_tool("book", {"room": "12"}))
        await bob.call_tool("book", {"room": "14"})
        await ann.call_tool("abort")
        await waiting
        await bob.call_tool("commit")
    rooms = [(line["tool"], line["args"].get("room")) for line in world.lines("call")]
    assert rooms[:4] == [("book", "12"), ("book", "14"), ("unbook", None), ("book", "12")]
    assert world["mailed"] == ["bob"]
    assert audit(world.ledger).result == "holds"


async def test_a_commit_waits_for_a_call_in_flight(world):
    world.configure(EXPLICIT + BOOK + MAIL)
    async with world.client() as client:
        await client.call_tool("mail", {"to": "ann"})
        with world.having("delay-book"):
            booking = asyncio.create_task(client.call_tool("book", {"room": "12"}))
            await until(lambda: world["call"])
            commit = asyncio.create_task(client.call_tool("commit"))
            await client.list_tools()
            assert world["call"] == ["book"]
        assert (status(await commit), (await booking).is_error) == ("committed", False)
    assert world["mailed"] == ["ann"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "arguments", [{}, {"to": 7}, {"to": "ann", "To": "eve"}, {"to": "ann", "key": "mine"}]
)
async def test_arguments_that_do_not_fit_are_refused_before_they_are_queued(world, arguments):
    world.configure(EXPLICIT + MAIL + IDEMPOTENT)
    async with world.client() as client:
        assert "key" not in (await client.list_tools()).tools[0].input_schema["properties"]
        assert status(await client.call_tool("mail", arguments)) == "refused"
        assert status(await client.call_tool("commit")) == "idle"


async def test_a_failed_undo_is_stuck_until_a_person_answers(world, caplog):
    world.configure(EXPLICIT + BOOK)
    async with world.client() as client:
        await client.call_tool("book", {"room": "12"})
        with world.having("broken"):
            stuck = await client.call_tool("abort")
        assert (stuck.is_error, status(stuck)) == (True, "stuck")
        assert "the desk is closed\\u001b" in caplog.text
        assert "transaction 1 is stuck" in text(await client.call_tool("book", {"room": "12"}))
        assert not (await client.call_tool("book", {"room": "14"})).is_error
        ledger_resolve(world.ledger, 1, "not undone")
        assert await until(lambda: world["unbooked"]) == ["12"]


async def test_a_failed_release_holds_back_the_later_ones_and_says_so(world):
    world.configure(EXPLICIT + MAIL)
    async with world.client() as client:
        for guest in ("ann", "nobody", "bob"):
            await client.call_tool("mail", {"to": guest})
        stuck = await client.call_tool("commit")
    assert (stuck.is_error, status(stuck)) == (True, "stuck")
    assert text(stuck).splitlines()[1:] == [
        "Queued call 1, `mail`, was made.",
        "sent to ann",
        "Queued call 2, `mail`, is stuck.",
        "Queued call 3, `mail`, is not made yet, and will be.",
    ]
    assert world["call"] == ["mail", "mail"]


async def test_an_error_is_not_passed_on_if_a_look_up_finds_the_call_done(world):
    world.configure(MAIL + LOOKED_UP)
    async with world.client() as client:
        with world.having("broken"):
            sent = await client.call_tool("mail", {"to": "ann"})
    assert (status(sent), "Do not repeat it" in text(sent)) == ("result lost", True)
    assert (world["call"], world["mailed"]) == (["mail", "was_mailed"], ["ann"])


@pytest.mark.slow
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("tool", "arguments", "stuck"),
    [("price", {"room": "12"}, 0), ("book", {"room": "12"}, 1), ("mail", {"to": "ann"}, 1)],
)
async def test_cancellation_reaches_the_server(world, mode, tool, arguments, stuck):
    world.configure(PRICE + BOOK + MAIL)
    async with world.client(mode=mode) as client:
        with world.having(f"hold-{tool}"):
            call = asyncio.create_task(client.call_tool(tool, arguments))
            await until(lambda: world["call"])
            await cancel(call)
            assert await until(lambda: world["cancelled"]) == [tool]
        await until(lambda: ledger_list(world.ledger).stuck == stuck)
        # Nobody knows whether a write happened, so it is not made a second time.
        assert status(await client.call_tool(tool, arguments)) == (
            "refused" if stuck else "committed"
        )


@pytest.mark.slow
async def test_cancellation_crosses_standard_streams(world):
    world.configure(PRICE, command=HOTEL)
    async with world.client("stdio") as client:
        with world.having("hold-price"):
            call = asyncio.create_task(client.call_tool("price", {"room": "12"}))
            await until(lambda: world["call"])
            await cancel(call)
            assert await until(lambda: world["cancelled"]) == ["price"]


async def test_a_cancelled_booking_is_undone_if_its_undo_voids(world):
    world.configure(VOIDING_BOOK)
    async with world.client() as client:
        with world.having("hold-book"):
            call = asyncio.create_task(client.call_tool("book", {"room": "12"}))
            await until(lambda: world["booked"])
            await cancel(call)
            assert await until(lambda: world["unbooked"]) == ["12"]
        assert status(await client.call_tool("book", {"room": "12"})) == "committed"


@pytest.mark.slow
@pytest.mark.parametrize("promise", [IDEMPOTENT, LOOKED_UP], ids=["idempotent", "looked up"])
async def test_a_send_that_times_out_at_the_client_is_not_blindly_sent_again(world, promise):
    world.configure(MAIL + promise)
    async with world.client(mode="legacy") as client:
        with world.having("hold-mail"):
            call = asyncio.create_task(client.call_tool("mail", {"to": "ann"}))
            await until(lambda: world["mailed"])
            await cancel(call)
            for _ in range(2):
                again = await client.call_tool("mail", {"to": "ann"})
                assert (status(again), "is still under way" in text(again)) == ("refused", True)
        await until(lambda: ledger_list(world.ledger).committed)
        again = await client.call_tool("mail", {"to": "ann"})
        assert (status(again), "and did happen" in text(again)) == ("refused", True)
        assert text(again).endswith("\nsent to ann")
        assert (world["mailed"], world["cancelled"]) == (["ann"], [])
        assert status(await client.call_tool("mail", {"to": "ann"})) == "committed"


async def test_a_cancelled_commit_is_finished(world):
    world.configure(EXPLICIT + MAIL)
    async with world.client() as client:
        for guest in ("ann", "bob"):
            await client.call_tool("mail", {"to": guest})
        with world.having("hold-mail"):
            commit = asyncio.create_task(client.call_tool("commit"))
            await until(lambda: world["mailed"])
            await cancel(commit)
        again = text(await client.call_tool("commit"))
        assert ("The last one, 1, committed" in again, "sent to bob" in again) == (True, True)
    assert (world["mailed"], world["cancelled"]) == (["ann", "bob"], [])


async def test_a_cancelled_wait_lets_later_calls_go_on(world):
    world.configure(BOOK + PRICE)
    async with world.client(mode="legacy") as client:
        with world.having("hold-book"):
            first = asyncio.create_task(client.call_tool("book", {"room": "12"}))
            await until(lambda: world["booked"])
            waiting = asyncio.create_task(client.call_tool("book", {"room": "12"}))
            await client.call_tool("price", {"room": "14"})
            await cancel(waiting)
            last = asyncio.create_task(client.call_tool("price", {"room": "12"}))
            await client.call_tool("price", {"room": "14"})
        assert [status(await call) for call in (first, last)] == ["committed"] * 2
    assert world["booked"] == ["12"]
