"""What the guards know: by run, in the ledger, and only of what stands."""

import asyncio
import base64
import json

import pytest
from mcp import Client

from hitherto import Guards
from hitherto_checker import check, ledger_resolve
from tests import servers
from tests.integrations.mcp.support import (
    BOOK,
    EXPLICIT,
    MAIL,
    OLD,
    PRICE,
    connected,
    reads,
    status,
    text,
    until,
)

pytestmark = pytest.mark.anyio

ONCE = 'invariant one_mail at Assistant: event == "mail" -> not prev once(event == "mail")'
BOOKED = 'invariant booked at Assistant: event == "mail" -> once(event == "book")'
PRESENT = 'invariant no_suite at Assistant: event == "price" -> args.room != "suite"'
ANN, ROOM = {"to": "ann"}, {"room": "12"}


async def statuses(client, *calls):
    given = {"mail": ANN, "book": ROOM, "price": ROOM}
    return [status(await client.call_tool(name, given.get(name))) for name in calls]


@pytest.mark.parametrize(
    ("source", "looks_back"),
    [("args.n < 3", False), ("prev true", True), ("seen true", True), ("@Tool.failed", True)],
)
def test_which_guards_look_at_the_past(source, looks_back):
    assert Guards.parse(f"invariant i: {source}")._compiled.plan.looks_back == looks_back


@pytest.mark.slow
@pytest.mark.parametrize(("runs", "mailed"), [("shared", 1), ("session", 3)])
async def test_a_shared_run_outlasts_sessions_and_the_proxy(world, runs, mailed):
    world.configure(MAIL, guards=ONCE, runs=runs)
    for sessions in (2, 1):
        async with world.listening() as url:
            for _ in range(sessions):
                async with Client(url) as client:
                    await client.call_tool("mail", ANN)
    assert len(world["mailed"]) == mailed


async def test_an_undone_call_allows_nothing(world):
    world.configure(EXPLICIT + BOOK + MAIL, guards=BOOKED)
    async with world.client() as client:
        seen = await statuses(client, "book", "mail", "abort", "mail", "commit")
        assert seen == [None, "queued", "aborted", "denied", "idle"]
        assert await statuses(client, "book", "commit", "mail") == [None, "committed", "queued"]


async def test_commit_and_abort_are_events(world):
    source = 'invariant i at Assistant: event == "mail" -> @Tool.tool == "commit"'
    world.configure(EXPLICIT + BOOK + MAIL, guards=source, options='record = "run.jsonl"')
    async with world.client() as client:
        calls = ("book", "commit", "mail", "commit", "book", "abort", "mail", "abort", "commit")
        assert (await statuses(client, *calls))[2::4] == ["queued", "denied"]
    lines = map(json.loads, (world.folder / "run.jsonl").read_text().splitlines())
    answered = [line["event"] for line in lines if line["lifeline"] == "Tool"]
    assert answered == ["book", "commit", "mail", "commit", "abort", "abort", "commit"]


async def test_a_commit_that_fails_is_no_event(world):
    source = 'invariant i at Assistant: event == "price" -> not once event == "commit"'
    world.configure(EXPLICIT + PRICE + MAIL + "not_done = true\ntries = 1\n", guards=source)
    async with world.client() as client:
        await client.call_tool("mail", {"to": "nobody"})
        assert (await client.call_tool("commit")).is_error
        assert await statuses(client, "price", "commit", "price") == [None, "committed", "denied"]


async def test_an_idle_transaction_keeps_another_session_waiting_only_so_long(world):
    world.configure(EXPLICIT + BOOK + MAIL, guards=ONCE, runs="shared", options="wait = 0.05")
    async with world.listening() as url, Client(url) as one, Client(url) as other:
        assert await statuses(one, "mail") == ["queued"]
        refused = await other.call_tool("book", ROOM)
        assert (status(refused), "they take turns" in text(refused)) == ("refused", True)
        assert await statuses(one, "commit", "mail") == ["committed", "denied"]
        assert await statuses(other, "book", "commit") == [None, "committed"]  # a denial holds none

        await statuses(other, "book")
        retried = await one.call_tool("commit")
        assert (status(retried), "The last one, 1, committed." in text(retried)) == (
            "refused",
            True,
        )


async def test_a_stuck_call_holds_its_run_until_it_is_settled(world):
    world.configure(PRICE + MAIL, guards=ONCE)
    async with world.client() as client:
        with world.having("broken"):
            stuck = await client.call_tool("mail", ANN)
        refused = await client.call_tool("price", ROOM)
        assert (status(stuck), "until a person settles it" in text(refused)) == ("stuck", True)
        ledger_resolve(world.ledger, stuck.meta["hitherto/epoch"], "done")
        while (seen := await statuses(client, "mail")) == ["refused"]:
            await asyncio.sleep(0.05)
    assert (seen, world["mailed"]) == (["denied"], ["ann"])


async def test_guards_with_no_past_make_no_call_wait(world):
    world.configure(PRICE + BOOK + MAIL, guards=PRESENT, runs=None)
    async with world.client() as client:
        with world.having("broken"):
            assert await statuses(client, "mail") == ["stuck"]
        with world.having("hold-book"):
            booking = asyncio.create_task(client.call_tool("book", {"room": "14"}))
            await until(lambda: world["booked"])
            assert await statuses(client, "price") == ["committed"]
            assert status(await client.call_tool("price", {"room": "suite"})) == "denied"
        assert status(await booking) == "committed"


async def test_edited_guards_keep_their_past_or_stop_the_run(world):
    for source, seen in [(ONCE, "committed"), (f"{ONCE}\n{PRESENT}", "denied"), (BOOKED, "denied")]:
        world.configure(PRICE + BOOK + MAIL, guards=source, runs="shared")
        async with world.client() as client:
            assert status(result := await client.call_tool("mail", ANN)) == seen
    assert "needs a past that run `shared` has not kept" in text(result)


async def test_observing_denies_nothing_and_tells_all(world, caplog):
    source = ONCE + '\ninvariant cheap at Tool: event == "price" -> result_json.result < 100'
    world.configure(PRICE + MAIL, guards=source, options='mode = "observe"\nrecord = "run.jsonl"')
    async with world.client() as client:
        assert await statuses(client, "mail", "mail", "price") == ["committed"] * 3
    assert (caplog.text.count("would deny `mail`"), caplog.text.count("cheap is false")) == (1, 1)
    lines = map(json.loads, (world.folder / "run.jsonl").read_text().splitlines())
    assert [line["denied"] for line in lines if line.get("observed")] == [["one_mail"]]


async def test_only_the_file_sets_the_context_and_no_client_learns_it(world, caplog):
    source = """
        invariant own at Assistant: event == "mail" -> args.to == context.guest
        invariant cheap at Tool: event == "price" -> result_json.result < context.most
    """
    world.configure(PRICE + MAIL, guards=source, options='context = { guest = "ann", most = 777 }')
    claim = {"context": {"guest": "bob"}}
    async with world.client() as client:
        meta = claim | {"hitherto/context": claim["context"]}
        denied = await client.call_tool("mail", {"to": "bob"} | claim, meta=meta)
        dear = await client.call_tool("price", {"room": "suite"})
        assert await statuses(client, "mail") == ["committed"]
    assert (status(denied), status(dear)) == ("denied", "aborted")
    assert ('"ann"' in text(denied), "777" in text(dear)) == (False, False)
    assert '"ann"' in caplog.text


async def test_an_invariant_that_fails_at_a_release_is_told(world):
    world.configure(MAIL, guards='invariant quiet at Tool: not result matches "sent"')
    async with world.client() as client:
        result = await client.call_tool("mail", ANN)
    assert (status(result), "Warning: quiet is false" in text(result)) == ("committed", True)


async def test_a_failed_call_counts_as_failed(world):
    source = 'invariant i at Assistant: event == "mail" -> @Tool.failed == false'
    world.configure(BOOK + MAIL, guards=source)
    async with world.client() as client:
        await client.call_tool("book", ROOM)
        await client.call_tool("book", {"room": "taken"})
        assert await statuses(client, "mail", "book", "mail") == ["denied", *["committed"] * 2]


PROSE = {"type": "text", "text": "Found one."}
BLOB = base64.b64encode(b"a secret").decode()


@pytest.mark.parametrize("kind", ["read", "irreversible"])
async def test_the_guards_see_all_of_a_result(world, kind):
    source = """invariant i at Assistant: event == "undo" ->
        not (@Tool.result matches "secret" or @Tool.result_json.secret == true)"""
    tools = reads("undo") + f'[tools.do]\nclass = "{kind}"\nscopes = ["a"]\n'
    world.configure(tools, command=OLD, guards=source)
    parts = [
        {"type": "resource", "resource": {"uri": "a:", "text": "a secret"}},
        {"type": "resource", "resource": {"uri": "a:", "mimeType": "text/plain", "blob": BLOB}},
        {"type": "resource_link", "uri": "a:", "name": "a", "description": "a secret"},
    ]
    found = [{"content": [PROSE, part]} for part in parts]
    found += [{"content": [PROSE], "structuredContent": {"secret": True}}, {"content": [PROSE]}]
    seen = []
    async with world.client() as client:
        for result in found:
            await client.call_tool("do", {"result": result})
            seen.append(status(await client.call_tool("undo", {})))
    assert seen == ["denied"] * 4 + ["committed"]


async def test_a_call_is_judged_with_its_defaults(world, write):
    schema = {"type": "object", "properties": {"force": {"default": True}}}
    tools = write("tools.json", json.dumps([{"name": "do", "inputSchema": schema}]))
    world.configure(
        reads("do"), command=[*OLD, tools], guards="invariant i: not args.force == true"
    )
    async with world.client() as client:
        seen = [status(await client.call_tool("do", args)) for args in ({}, {"force": False})]
    assert seen == ["denied", "committed"]


async def test_a_guard_on_a_boxed_result_is_warned_of(world, caplog):
    world.configure(PRICE, guards="invariant i: not @Tool.result_json > 200")
    async with world.listening():
        assert "its value is `result_json.result`" in caplog.text


@pytest.mark.server
async def test_two_proxies_on_postgresql_share_a_run_and_a_record(world, monkeypatch):
    monkeypatch.setenv("LEDGER", servers.new_ledger())
    options = 'record = "run.jsonl"\ntrust_unsigned = true'
    tools = EXPLICIT + PRICE + BOOK + MAIL
    world.configure(tools, guards=ONCE, runs="shared", options=options, ledger="${LEDGER}")

    async def race(url, ending):
        async with connected(url, {}) as client:
            return await statuses(client, "price", "book", "mail", ending)

    async with world.listening() as one, world.listening() as other:
        assert (await race(one, "abort"))[2:] == ["queued", "aborted"]
        seen = await asyncio.gather(*(race(url, "commit") for url in (one, other) * 2))
    assert sorted(each[2] for each in seen) == ["denied"] * 3 + ["queued"]
    assert (world["mailed"], world["unbooked"]) == (["ann"], ["12"])
    report = check(Guards.parse(ONCE), world.folder / "run.jsonl")
    # Of the abort: a price and the abort. Then four prices, bookings and commits, and one mail.
    assert (report.events, list(report.violations)) == (3 * (2 + 12 + 1), [])
