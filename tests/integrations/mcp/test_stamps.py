"""Stamps that leave while their transaction may still abort."""

import pytest

from hitherto import Guards
from hitherto_checker import check
from tests.integrations.mcp.support import BOOK, EXPLICIT, MAIL, PRICE, doomed, status

pytestmark = pytest.mark.anyio

STAMP = "hitherto/stamp"
SOURCE = """
    invariant by_record at Assistant: event == "mail" and args.to == "record"
        -> @Tool(once event == "book") and @Assistant.tool == "mail"
    invariant by_bit at Assistant: event == "mail" and args.to == "bit" -> seen event == "book"
    invariant allowed at Assistant: event == "mail" -> not @Clerk.stop == true
    guard booked at Clerk: @Tool(once event == "book")
    guard seen_booked at Clerk: seen event == "book"
    guard seen_priced at Clerk: seen event == "price"
"""
GUARDS = Guards.parse(SOURCE)
OPTIONS = 'trust_unsigned = true\nrecord = "run.jsonl"'


class Clerk:
    """A client with a monitor, which takes each stamp and sends its own with each call."""

    def __init__(self):
        self.monitor = GUARDS.monitor("Clerk", run="trip")
        self.got = []

    async def call(self, client, tool, values=None, **arguments):
        meta = {STAMP: GUARDS.encode(self.monitor.send(values))}
        result = await client.call_tool(tool, arguments, meta=meta)
        self.got.append(GUARDS.decode(result.meta[STAMP]))
        self.monitor.receive(self.got[-1])
        return status(result)

    async def mails(self, client):
        return [await self.call(client, "mail", to=way) for way in ("record", "bit")]


@pytest.fixture
def clerk(world):
    world.configure(EXPLICIT + PRICE + BOOK + MAIL, guards=SOURCE, options=OPTIONS)
    return Clerk()


async def test_an_undone_call_does_not_come_back_by_a_stamp(world, clerk):
    async with world.client() as client:
        await clerk.call(client, "book", room="12")
        await clerk.call(client, "price", room="14")
        known = [clerk.monitor.holds(name) for name in ("booked", "seen_booked", "seen_priced")]
        assert known == [True, False, True]
        assert await clerk.call(client, "abort") == "aborted"
        assert not clerk.monitor.holds("booked")
        assert await clerk.mails(client) == ["denied", "denied"]

        await clerk.call(client, "book", room="12")
        assert await clerk.mails(client) == ["queued", "queued"]
        before = clerk.monitor.save()
        assert not clerk.monitor.holds("seen_booked")
        assert status(await client.call_tool("commit")) == "committed"
        await clerk.call(client, "price", room="14")
    assert clerk.monitor.holds("seen_booked")
    numbers = [stamp.index for stamp in clerk.got]
    assert numbers == sorted(set(numbers))

    clerk.monitor = GUARDS.restore(before)
    clerk.monitor.receive(GUARDS.decode(world.lines("call")[-2]["meta"][STAMP]))
    assert clerk.monitor.holds("seen_booked")  # by a release, the booking is sure to stand


async def test_the_proxys_own_stamp_may_come_back_and_the_record_stays_checkable(world, clerk):
    async with world.client() as client:
        meta = {STAMP: (await client.call_tool("book", {"room": "12"})).meta[STAMP]}
        await client.call_tool("abort", meta=meta)
        assert status(await client.call_tool("mail", {"to": "record"}, meta=meta)) == "denied"
        assert status(await client.call_tool("mail", {"to": "ann"}, meta=meta)) == "queued"
    assert list(check(GUARDS, world.folder / "run.jsonl").violations) == []


@pytest.mark.slow
async def test_a_kill_neither_locks_a_client_out_nor_loses_its_stamp(world, clerk):
    async with doomed(world) as client:
        await clerk.call(client, "book", room="12")
        await clerk.call(client, "mail", to="ann")
        assert await clerk.call(client, "mail", {"stop": True}, to="ann") == "denied"
    async with world.client() as client:
        unstamped = await client.call_tool("mail", {"to": "ann"}, meta={"hitherto/run": "trip"})
        assert status(unstamped) == "denied"
        await clerk.call(client, "price", {"stop": False}, room="12")
        assert await clerk.mails(client) == ["denied", "denied"]
        assert await clerk.call(client, "mail", to="ann") == "queued"
    numbers = [stamp.index for stamp in clerk.got]
    assert (numbers, world["unbooked"]) == (sorted(set(numbers)), ["12"])


async def test_the_stamp_of_a_refused_call_counts(world, clerk):
    async with world.client() as client:
        assert await clerk.call(client, "price", {"stop": True}, room=12) == "refused"
    async with world.client() as client:
        unstamped = await client.call_tool("mail", {"to": "ann"}, meta={"hitherto/run": "trip"})
    assert status(unstamped) == "denied"
