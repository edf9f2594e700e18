"""Several servers as one, and servers whose tools come, go, or turn a call away."""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from mcp import MCPError, types

from hitherto.integrations.mcp import config, hub
from hitherto_checker import ledger_list
from tests.integrations.mcp.support import BOOK, EXPLICIT, OLD, World, reads, status, text, until

pytestmark = pytest.mark.anyio

DO = '[tools.do]\nclass = "irreversible"\nscopes = ["a"]\n'
WEST_MAIL = '[tools.post]\nserver = "west"\ntool = "mail"\nclass = "irreversible"\nscopes = ["m"]\n'


@pytest.fixture
def west(world):
    (world.folder / "west").mkdir()
    return World(world.folder / "west", world.url)


def configure(world, west, rest):
    """Two hotels, and the old server."""
    lines = ["version = 1", 'ledger = "proxy.db"']
    for name, one in (("east", world), ("west", west)):
        header = f"headers.x-world = {json.dumps(str(one.folder))}"
        lines += [f"[servers.{name}]", f'url = "{world.url}"', header]
    lines += ["[servers.old]", f"command = {json.dumps(OLD)}", rest]
    world.config.write_text("\n".join(lines))


async def test_a_rule_and_a_transaction_span_servers(world, west):
    (world.folder / "g.cpl").write_text('invariant i: event == "post" -> seen event == "book"')
    guards = '[guards]\nfile = "g.cpl"\nruns = "session"\n'
    configure(world, west, guards + EXPLICIT + BOOK + 'server = "east"\n' + WEST_MAIL)
    async with world.client() as client:
        listed = [tool.name for tool in (await client.list_tools()).tools]
        assert listed == ["book", "post", "commit", "abort"]
        for ending in ("abort", "commit"):
            assert status(await client.call_tool("post", {"to": "ann"})) == "denied"
            await client.call_tool("book", {"room": "12"})
            await client.call_tool("post", {"to": ending})
            await client.call_tool(ending)
    assert (world["call"], west["call"]) == (["book", "unbook", "book"], ["mail"])
    assert west["mailed"] == ["commit"]


async def test_when_one_server_goes_the_others_calls_are_undone(world, west):
    configure(world, west, EXPLICIT + BOOK + 'server = "east"\n' + reads("do") + 'server = "old"')
    async with world.client() as client:
        await client.call_tool("book", {"room": "12"})
        assert "`old`: the server has exited" in text(await client.call_tool("do", {"die": True}))
        assert await until(lambda: world["unbooked"]) == ["12"]


async def test_prompts_and_resources_keep_apart(world, west):
    configure(world, west, reads("do") + 'server = "old"')
    async with world.client() as client:
        assert client.instructions == "east: Be brief.\n\nwest: Be brief."
        prompts = (await client.list_prompts()).prompts
        assert [prompt.name for prompt in prompts] == ["east.greet", "west.greet"]
        greeting = await client.get_prompt("west.greet", {"guest": "ann"})
        assert greeting.messages[0].content.text == "Welcome, ann."
        ref = types.PromptReference(name="west.greet")
        done = await client.complete(ref, {"name": "guest", "value": "a"})
        assert done.completion.values == ["ann"]

        uris = [str(one.uri) for one in (await client.list_resources()).resources]
        assert uris == [f"hitherto://{name}/hotel://menu" for name in ("east", "west")]
        (menu,) = (await client.read_resource(uris[1])).contents
        assert (str(menu.uri), menu.text) == (uris[1], "soup")
        for uri, said in [
            ("hotel://rooms/1", "ask for hitherto://east/"),
            ("a:b", "no server has"),
        ]:
            with pytest.raises(MCPError, match=said):
                await client.read_resource(uri)


async def test_a_resource_that_one_server_has_keeps_its_uri(world):
    east = f'url = "{world.url}"\nheaders.x-world = {json.dumps(str(world.folder))}'
    servers = f"[servers.old]\ncommand = {json.dumps(OLD)}\n[servers.east]\n{east}\n"
    world.config.write_text(f'version = 1\nledger = "a.db"\n{servers}{DO}server = "old"')
    async with world.client() as client:
        assert [str(one.uri) for one in (await client.list_resources()).resources] == [
            "hotel://menu"
        ]
        assert (await client.read_resource("hotel://menu")).contents[0].text == "soup"


@pytest.mark.parametrize(
    ("uri", "fits"), [("a://1/x/2.txt", True), ("a://1/y/2.txt", False), ("b://1/x/2.txt", False)]
)
def test_which_uris_a_template_may_give(uri, fits):
    assert hub._may_give("a://{one}/x/{two}.txt", uri) == fits


async def test_each_servers_questions_get_their_own_answers(world, west):
    tools = (f'[tools.{n}]\nserver = "{n}"\ntool = "register"\n' for n in ("east", "west"))
    configure(world, west, "".join(f'{tool}class = "read"\nscopes = ["a"]\n' for tool in tools))
    names = iter(["ann", "bob"])

    async def elicit(context, params):
        return types.ElicitResult(action="accept", content={"name": next(names)})

    async def sample(context, params):
        said = types.TextContent(text="Hello")
        return types.CreateMessageResult(role="assistant", content=said, model="none")

    async def roots(context):
        return types.ListRootsResult(roots=[types.Root(uri="file:///a")])

    callbacks = {"elicitation_callback": elicit, "sampling_callback": sample}
    async with world.client(list_roots_callback=roots, **callbacks) as client:
        for name in ("east", "west"):
            await client.call_tool(name)
    assert (world["registered"], west["registered"]) == (["ann"], ["bob"])


def test_no_server_inherits_the_secrets_of_another_or_of_the_ledger(write, monkeypatch):
    for name in ("A_TOKEN", "B_TOKEN", "PASSWORD", "PGPASSWORD"):
        monkeypatch.setenv(name, "secret")
    source = """version = 1
        ledger = "postgresql://me:${PASSWORD}@db/shop"
        servers.a = { command = ["a"], env = { KEY = "${A_TOKEN}", DIR = "${PATH}" } }
        servers.b = { command = ["b"], env = { KEY = "${B_TOKEN}" } }
        tools.do = { server = "a", class = "read", scopes = ["a"] }
    """
    loaded = config.load(write("proxy.toml", source))
    env = loaded.servers["b"].env
    assert {name for name, value in env.items() if value == "secret"} == {"KEY", "B_TOKEN"}
    assert ("PATH" in env, "secret" in repr(loaded)) == (True, False)


async def test_a_list_ends_at_a_cursor_that_comes_round_again(world):
    world.configure(reads("do", "undo"), command=OLD)
    with world.having("circular"):
        async with world.client() as client:
            listed = await client.list_tools()
    assert ([tool.name for tool in listed.tools], listed.next_cursor) == (["do", "undo"], None)


@pytest.mark.parametrize(("argument", "seen"), [("to", "committed"), ("whom", "refused")])
async def test_an_optional_tool_is_checked_when_it_appears(world, argument, seen):
    late = '[tools.late]\noptional = true\nclass = "irreversible"\nscopes = ["{args.to}"]\n'
    world.configure(reads("do") + late, command=OLD)
    offer = {"name": "late", "inputSchema": {"type": "object", "properties": {argument: {}}}}
    async with world.client() as client:
        assert [tool.name for tool in (await client.list_tools()).tools] == ["do"]
        assert "does not offer it" in text(await client.call_tool("late", {"to": "ann"}))
        await client.call_tool("do", {"offer": offer})
        assert status(await client.call_tool("late", {"to": "ann"})) == seen
        assert [tool.name for tool in (await client.list_tools()).tools] == ["do", "late"]
    assert world["call"].count("late") == (seen == "committed")


@pytest.mark.parametrize(
    ("before", "undone"),
    [
        ({"content": [{"type": "text", "text": "old"}]}, [{"put": "old"}]),
        ({"content": [{"type": "text", "text": "not found"}], "isError": True}, [{"drop": True}]),
        ({"content": [{"type": "text", "text": "no access"}], "isError": True}, []),
    ],
)
async def test_a_before_image_may_be_absent(world, before, undone):
    tool = """[tools.do]
        class = "reversible"
        scopes = ["a"]
        before = { tool = "do", arguments.result = "{args.was}", absent = ["not found"] }
        [tools.do.undo]
        tool = "undo"
        arguments.put = "{before}"
        if_absent = { tool = "undo", arguments.drop = true }
    """
    world.configure(EXPLICIT + tool, command=OLD)
    async with world.client() as client:
        assert (await client.call_tool("do", {"was": before})).is_error == (not undone)
        assert status(await client.call_tool("abort")) == "aborted"
    assert [line["args"] for line in world.lines("call") if line["tool"] == "undo"] == undone


@contextlib.contextmanager
def gateway(statuses, made):
    """A server whose first calls are answered with these statuses."""

    class Handler(BaseHTTPRequestHandler):
        def log_message(self, *_):
            pass

        def do_POST(self):
            asked = json.loads(self.rfile.read(int(self.headers["content-length"])))
            about = {"capabilities": {}, "serverInfo": {"name": "a", "version": "1"}}
            result = {
                "initialize": {"protocolVersion": "2025-11-25", **about},
                "tools/list": {"tools": [{"name": "do", "inputSchema": {"type": "object"}}]},
            }.get(asked["method"], {"content": []})
            code = 200 if "id" in asked else 202
            if asked["method"] == "tools/call":
                made.append(code := statuses.pop(0) if statuses else 200)
            body = json.dumps({"jsonrpc": "2.0", "id": asked.get("id"), "result": result}).encode()
            self.send_response(code)
            self.send_header("content-type", "application/json")
            self.end_headers()
            self.wfile.write(body * (code == 200))

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/mcp"
        finally:
            server.shutdown()


@pytest.mark.slow
@pytest.mark.parametrize("code", [401, 403, 429, 500])
async def test_a_call_that_is_turned_away_was_not_sent(world, code):
    with gateway([code], made := []) as world.url:
        world.configure(DO)
        async with world.client() as client:
            seen = [status(await client.call_tool("do")) for _ in range(2)]
    if code == 500:
        assert (seen, made) == (["stuck", "refused"], [500])
    else:
        assert (seen, made) == (["failed", "committed"], [code, 200])
        assert ledger_list(world.ledger).stuck == 0


async def test_a_release_that_others_hang_on_is_sent_again(world):
    with gateway([200, 429], made := []) as world.url:
        world.configure(EXPLICIT + DO)
        async with world.client() as client:
            seen = [status(await client.call_tool(name)) for name in ("do", "do", "commit")]
    assert (seen[-1], made) == ("committed", [200, 429, 200])
