"""Guards on calls, and stamps in `_meta`."""

import pytest
from mcp import Client

from hitherto import Guards, HithertoError
from hitherto.integrations.mcp import config
from hitherto_checker import check
from tests.integrations.mcp.support import BOOK, EXPLICIT, MAIL, OLD, PRICE, reads, status, text

pytestmark = pytest.mark.anyio

STAMP = "hitherto/stamp"
KEY = b"sixteen bytes, or more"
SIGNED = 'key_env = "STAMP_KEY"\n'
APPROVED = "guard approved at Assistant: @Manager.room == args.room"
GUARDED = BOOK + 'guard = "approved"\n'
ROOM = {"room": "12"}


@pytest.fixture(autouse=True)
def _key(monkeypatch):
    monkeypatch.setenv("STAMP_KEY", KEY.decode())


def approval(source=APPROVED, key=KEY, run="trip", room="12"):
    guards = Guards.parse(source)
    return guards.encode(guards.monitor("Manager", run=run).send({"room": room}), key=key)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "stamp"),
    [
        ("", approval(key=None)),
        ("", approval()),
        (SIGNED, approval(key=None)),
        (SIGNED, approval(key=b"another key, just as long")),
        (SIGNED, approval(APPROVED + " or false")),
        (SIGNED, approval()[:-2]),
        (SIGNED, [approval(), approval(run="other")]),
        (SIGNED, 7),
    ],
    ids=["unsigned", "no key", "not signed", "wrong key", "other guards", "cut", "two runs", "7"],
)
async def test_a_stamp_that_is_not_trusted_refuses_the_call(world, options, stamp):
    world.configure(GUARDED, guards=APPROVED, options=options)
    async with world.client() as client:
        refused = await client.call_tool("book", ROOM, meta={STAMP: stamp})
        assert (refused.is_error, status(refused)) == (True, "bad stamp")
        assert status(await client.call_tool("book", ROOM)) == "denied"
    assert world["call"] == []


@pytest.mark.parametrize(("options", "key"), [(SIGNED, KEY), ("trust_unsigned = true", None)])
async def test_a_trusted_stamp_counts_and_travels_on(world, options, key):
    source = APPROVED + '\nguard booked at Clerk: @Tool(event == "book") and @Manager.room == "12"'
    world.configure(GUARDED, guards=source, options=options)
    async with world.client() as client:
        other = await client.call_tool("book", {"room": "14"}, meta={STAMP: approval(source, key)})
        assert status(other) == "denied"
        booked = await client.call_tool("book", ROOM)
    assert world["booked"] == ["12"]

    guards = Guards.parse(source)
    clerk = guards.monitor("Clerk", run="trip")
    clerk.receive(guards.decode(world.lines("call")[0]["meta"][STAMP], key=key))
    assert not clerk.holds("booked")
    clerk.receive(guards.decode(booked.meta[STAMP], key=key))
    assert clerk.holds("booked")


@pytest.mark.parametrize(("key", "booked"), [(KEY, ["12"]), (None, [])])
async def test_a_servers_stamp_is_held_to_the_same_rule(world, key, booked):
    world.configure(reads("echo") + GUARDED, guards=APPROVED, options=SIGNED)
    async with world.client() as client:
        arguments = {"value": 1, "stamp": approval(key=key)}
        echoed = await client.call_tool("echo", arguments, meta={"hitherto/run": "trip"})
        assert ("the server's stamp was refused" in text(echoed)) == (not booked)
        await client.call_tool("book", ROOM)
    assert world["booked"] == booked


async def test_no_stamp_goes_out_unasked_and_no_key_comes_in(world):
    world.configure(PRICE, guards="invariant i: not @Tool.result == 1")
    async with world.client() as client:
        result = await client.call_tool("price", ROOM, meta={"hitherto/key": "mine"})
    (sent,) = world.lines("call")
    assert STAMP not in result.meta | sent["meta"]
    assert sent["meta"]["hitherto/key"] != "mine"


async def test_the_server_is_not_given_the_proxys_secrets(world):
    tools = 'env.SHOWN = "$${STAMP_KEY} is ${HOME}"\n' + reads("do")
    world.configure(tools, command=OLD, guards="invariant i: true", options=SIGNED)
    async with world.client() as client:
        assert text(await client.call_tool("do", {"variable": "STAMP_KEY"})) == "null"
        shown = text(await client.call_tool("do", {"variable": "SHOWN"}))
    assert shown.startswith('"${STAMP_KEY} is /')


async def test_each_session_is_a_run_unless_it_names_one(world):
    once = 'invariant one_mail at Assistant: event == "mail" -> not prev once(event == "mail")'
    world.configure(MAIL, guards=once)
    seen = []
    async with world.listening() as url:
        for meta in ({}, {}, {"hitherto/run": "trip"}, {"hitherto/run": "trip"}):
            async with Client(url) as client:
                seen.append(status(await client.call_tool("mail", {"to": "ann"}, meta=meta)))
                again = await client.call_tool("mail", {"to": "ann"}, meta={"hitherto/run": "new"})
                assert status(again) == "bad stamp"
    assert seen == ["committed", "committed", "committed", "denied"]


async def test_a_denied_call_is_no_event_and_the_record_agrees(world):
    source = """
        invariant no_suite at Assistant: event == "price" -> args.room != "suite"
        invariant priced at Assistant: event == "book" -> once(event == "price")
    """
    world.configure(PRICE + BOOK, guards=source, options='record = "run.jsonl"')
    calls = [("price", "suite"), ("book", "12"), ("price", "12"), ("book", "12")]
    async with world.client() as client:
        seen = [status(await client.call_tool(tool, {"room": room})) for tool, room in calls]
    assert seen == ["denied", "denied", "committed", "committed"]
    report = check(Guards.parse(source), world.folder / "run.jsonl")
    assert (report.events, list(report.violations)) == (6, [])


async def test_a_guard_on_the_commit_leaves_the_transaction_open(world):
    source = 'guard booked at Assistant: @Tool(once(event == "book" and result_json.id > 0))'
    world.configure(EXPLICIT + 'guard = "booked"\n' + BOOK + MAIL, guards=source)
    async with world.client() as client:
        await client.call_tool("mail", {"to": "ann"})
        await client.call_tool("book", {"room": "taken"})
        assert (status(await client.call_tool("commit")), world["mailed"]) == ("denied", [])
        await client.call_tool("book", ROOM)
        assert (status(await client.call_tool("commit")), world["mailed"]) == ("committed", ["ann"])


async def test_an_invariant_that_fails_at_an_answer_aborts(world):
    source = 'invariant cheap at Tool: event == "price" -> result_json.result < 200'
    world.configure(EXPLICIT + PRICE + BOOK + MAIL, guards=source)
    async with world.client() as client:
        await client.call_tool("book", ROOM)
        await client.call_tool("mail", {"to": "ann"})
        dear = await client.call_tool("price", {"room": "suite"})
        assert (status(dear), "cheap is false" in text(dear)) == ("aborted", True)
        assert status(await client.call_tool("commit")) == "aborted"
    assert (world["unbooked"], world["mailed"]) == (["12"], [])


async def test_an_answer_that_cannot_be_counted_never_leaves_the_older_pass(world):
    source = 'var result_json: "passed" | "failed"\n'
    source += 'guard tested at Assistant: @Tool.result_json == "passed"'
    world.configure(reads("echo") + MAIL + 'guard = "tested"', guards=source, options=SIGNED)
    async with world.client() as client:
        assert STAMP in (await client.call_tool("echo", {"value": "passed"})).meta
        assert (await client.call_tool("echo", {"value": "crashed"})).is_error
        denied = await client.call_tool("mail", {"to": "ann"})
    assert (status(denied), STAMP in denied.meta, world["mailed"]) == ("denied", False, [])


@pytest.mark.parametrize("source", ["guard g at Assistant: true", "invariant i at Agent: false"])
async def test_guards_that_check_no_call_are_refused(world, source):
    world.configure(PRICE, guards=source)
    with pytest.raises(HithertoError, match=r"proxy\.toml:.*no call would be checked"):
        config.load(world.config)


@pytest.mark.parametrize(
    ("source", "warning"),
    [
        ("guard g at Assistant: true\ninvariant i: true", "no tool has the guard `g`"),
        ('invariant i: not @User(text == "no")', "no event of User can be known"),
        ('invariant i: event != "prices"', "no listed tool\n  hint: did you mean `price`?"),
        ('invariant i: event != "price"', None),
    ],
)
async def test_a_guard_that_guards_nothing_is_warned_of(world, caplog, source, warning):
    world.configure(PRICE, guards=source)
    async with world.listening():
        said = [record.getMessage() for record in caplog.records if record.name == "hitherto"]
    assert [warning in line and "proxy.toml:" in line for line in said] == [True] * bool(warning)
