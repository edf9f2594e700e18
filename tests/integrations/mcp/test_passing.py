"""All but tool calls is as it would be with no proxy."""

import asyncio
import json
import warnings

import pytest
from mcp import Client, types

from tests.integrations.mcp.support import (
    EXPLICIT,
    HOTEL,
    MODES,
    OLD,
    PATIENCE,
    Wire,
    reads,
    status,
    text,
    until,
)

pytestmark = pytest.mark.anyio

ROUTES = pytest.mark.parametrize(
    ("front", "command"), [("http", None), ("stdio", HOTEL)], ids=["http", "stdio"]
)


async def answer_name(context, params):
    return types.ElicitResult(action="accept", content={"name": "Ann"})


async def answer_model(context, params):
    hello = types.TextContent(text="hello")
    return types.CreateMessageResult(role="assistant", content=hello, model="script")


async def answer_roots(context):
    return types.ListRootsResult(roots=[types.Root(uri="file:///trip")])


ANSWERS = {
    "elicitation_callback": answer_name,
    "sampling_callback": answer_model,
    "list_roots_callback": answer_roots,
}


@pytest.mark.slow
@ROUTES
@pytest.mark.parametrize("mode", MODES)
async def test_everything_else_passes_through(world, front, command, mode):
    world.configure(reads("clean", "register", "echo"), command=command)
    logs, notices, progress = [], [], []

    async def on_log(params):
        logs.append(params.data)

    async def on_message(message):
        notices.append(getattr(message, "method", message))

    async def on_progress(*report):
        progress.append(report)

    options = {"logging_callback": on_log, "log_level": "info", "message_handler": on_message}
    async with world.client(front, mode=mode, **options, **ANSWERS) as client:
        assert (client.protocol_version > "2026") == (mode == "auto")
        assert (client.server_info.name, client.instructions) == ("hotel", "Be brief.")
        assert [item.name for item in (await client.list_resources()).resources] == ["menu"]
        assert len((await client.list_resource_templates()).resource_templates) == 1
        assert (await client.read_resource("hotel://menu")).contents[0].text == "soup"
        assert (await client.read_resource("hotel://rooms/12")).contents[0].blob == "MTL/"
        assert [item.name for item in (await client.list_prompts()).prompts] == ["greet"]
        prompt = await client.get_prompt("greet", {"guest": "Zoë"})
        assert prompt.messages[0].content.text == "Welcome, Zoë."
        reference = types.PromptReference(name="greet")
        completed = await client.complete(reference, {"name": "guest", "value": "A"})
        assert completed.completion.values == ["Ann"]

        assert text(await client.call_tool("register")) == "hello Ann at file:///trip"
        assert world["registered"] == ["Ann"]

        echoed = await client.call_tool("echo", {"value": 1}, meta={"trip/id": 7})
        assert echoed.meta["hotel/wing"] == "east"
        assert world.lines("call")[-1]["meta"]["trip/id"] == 7

        if mode == "auto":
            async with client.listen(resources_list_changed=True) as changes:
                await client.call_tool("clean", {"room": "12"}, progress_callback=on_progress)
                assert type(await anext(changes)).__name__ == "ResourcesListChanged"
        else:
            with warnings.catch_warnings(action="ignore"):  # it is deprecated
                await client.send_ping()
            await client.call_tool("clean", {"room": "12"}, progress_callback=on_progress)
            await until(lambda: "notifications/resources/list_changed" in notices)
        await until(lambda: logs and len(progress) == 2)
        assert (logs, progress) == (["cleaning 12"], [(1, 2, "12"), (2, 2, "12")])


async def test_clients_that_share_a_link_get_only_their_own_progress(world):
    world.configure(reads("clean"))
    heard = {"12": [], "14": []}

    async def clean(client, room):
        async def on_progress(done, total, message):
            heard[room].append(message)

        await client.call_tool("clean", {"room": room}, progress_callback=on_progress)

    async with world.listening() as url, Client(url) as ann, Client(url) as bob:
        with world.having("pause"):  # both have the same request id and progress token
            both = asyncio.gather(clean(ann, "12"), clean(bob, "14"))
            await until(lambda: all(heard.values()))
        await both
        await until(lambda: sum(map(len, heard.values())) == 4)
    assert heard == {"12": ["12", "12"], "14": ["14", "14"]}


@pytest.mark.slow
@pytest.mark.parametrize("front", ["stdio", "http"])  # without a session, and with one
async def test_a_queued_call_asks_its_questions_at_the_commit(world, front):
    world.configure(EXPLICIT + '[tools.register]\nclass = "irreversible"\nscopes = ["/"]')
    async with world.client(front, **ANSWERS) as client:
        assert status(await client.call_tool("register")) == "queued"
        done = await client.call_tool("commit")
    assert (status(done), "hello Ann" in text(done)) == ("committed", True)
    assert world["registered"] == ["Ann"]


async def test_arguments_come_out_of_the_ledger_unchanged(world):
    world.configure(EXPLICIT + '[tools.echo]\nclass = "buffered"\nscopes = ["e/{args.value}"]')
    values = [0.1, 1.0, 1e22, 5e-324, -0.0, 2**70, True, None, "", "{args.x}\0\n😀", [[], {"": {}}]]
    async with world.client() as client:
        for value in values:
            await client.call_tool("echo", {"value": value})
        assert status(await client.call_tool("commit")) == "committed"
    assert repr([line["args"]["value"] for line in world.lines("call")]) == repr(values)


async def test_an_older_server_and_what_no_revision_knows(world):
    world.configure(reads("undo", "do"), command=OLD)
    with world.process() as proxy:
        wire = Wire(proxy)
        assert wire.greeting["protocolVersion"] == "2025-06-18"
        assert wire.greeting["capabilities"] == {"tools": {}}  # no tasks
        assert wire.ask("novel/echo", {"a": [None]})["result"] == {"a": [None]}
        error = {"code": -32601, "message": "no such method", "data": "novel/other"}
        assert wire.ask("novel/other", {}) == {"jsonrpc": "2.0", "id": "a", "error": error}
        wire.send({"method": "notifications/novel", "params": {"a": 1}})
        page = wire.ask("tools/list", {})["result"]
        assert ([tool["name"] for tool in page["tools"]], list(page)) == (["do", "undo"], ["tools"])
        assert wire.call("do", chatter=True)["result"]["novel"] == [1]
        assert wire.call("do", error=error)["error"] == error
        assert world["told"][-1]["params"] == {"a": 1}
        proxy.stdin.close()
        assert (proxy.wait(PATIENCE), proxy.stdout.read()) == (0, b"")
        assert b"no message: Loading\\u001b[2J" in proxy.stderr.read()


async def test_a_malformed_message_gets_an_error_and_goes_no_further(world):
    world.configure(reads("do"), command=OLD)
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "undo"}}
    whole = json.dumps(call)
    lines = {
        "not JSON": "{",
        "NaN is no value": whole.replace('"undo"', "NaN"),
        "batches are refused": f"[{whole}]",
        "the same key twice": whole.replace('"name"', '"name": "do", "name"'),
        "spelt exactly so": whole.replace("tools/call", "Tools/Call"),
        "have an `id`": whole.replace('"id": 1, ', ""),
        "`id` must be": whole.replace('"id": 1', '"id": true'),
        "`jsonrpc` must be": whole.replace("2.0", "1.0"),
        "`name` must be": whole.replace('"undo"', '["do"]'),
        "surrogate": whole.replace("undo", "\\ud800"),
        "too large": whole.replace('"undo"', "1e999"),
        "more than 100 deep": whole.replace('"undo"', "[" * 200 + "]" * 200),
        "at most 16 MiB": whole.replace("undo", "x" * (17 << 20)),
        "waiting for input": whole.replace('"undo"', '"do", "requestState": "made up"'),
    }
    with world.process() as proxy:
        wire = Wire(proxy)
        for cause, line in lines.items():
            wire.write(line.encode())
            assert cause in wire.read()["error"]["message"]
        wire.write(b"\r\n\xef\xbb\xbf" + whole.replace("undo", "do").encode() + b"\r")
        assert not wire.read()["result"].get("isError")
    assert world["call"] == ["do"]
