"""Kept values, time and exact numbers at the proxy."""

import contextlib
import gzip
import http.server
import json
import sys
import threading
import time
from decimal import Decimal

import pytest
from mcp import Client

from hitherto import Guards, HithertoError
from tests.integrations.mcp.support import BOOK, EXPLICIT, MAIL, PRICE, Wire, status, text

pytestmark = pytest.mark.anyio

STAMP = "hitherto/stamp"
TRUSTING = "trust_unsigned = true"


@pytest.mark.parametrize(
    "source",
    [
        "keep n += 1\ninvariant i: n < 9",
        "keep n[event] = 1\ninvariant i: len(old(n)) < 9",
        'invariant i: once within 1m event == "price"',
        'invariant i: historically within 1m event != "mail"',
        'invariant i: true since within 1m event == "price"',
        "invariant i: all(x > 0 and once true for x in [1])",
    ],
)
async def test_a_keep_or_a_window_needs_runs(world, source):
    world.configure(PRICE, guards=source, runs=None)
    with pytest.raises(HithertoError, match="needs `runs`"):
        async with world.listening():
            pass


@pytest.mark.parametrize("window", ["", "within 1d"])
async def test_a_table_goes_out_in_stamps_and_forgets_what_is_undone(world, window):
    source = f"""
    keep rooms[args.room] at Assistant {window} += 1 when event == "book"
    invariant alone at Assistant: event == "book" and args.room != "12" -> rooms["12"] == 0
    guard booked at Clerk: @Assistant.rooms["12"] == 1
    """
    guards = Guards.parse(source)
    clerk = guards.monitor("Clerk", run="trip")
    world.configure(EXPLICIT + BOOK, guards=source, options=TRUSTING)

    async def call(tool, **arguments):
        meta = {STAMP: guards.encode(clerk.send())} if tool != "book" else {"hitherto/run": "trip"}
        result = await client.call_tool(tool, arguments, meta=meta)
        clerk.receive(stamp := guards.decode(result.meta[STAMP]))
        return result, stamp.index

    async with world.client() as client:
        for ending in ("abort", "commit"):
            _, answered = await call("book", room="12")
            denied, _ = await call("book", room="14")
            assert status(denied) == "denied"
            assert f"at Assistant #{answered - 1}" in text(denied).splitlines()[-1]
            assert clerk.holds("booked")
            await call(ending)
            assert clerk.holds("booked") == (ending == "commit")
    async with world.client() as client:
        assert status((await call("book", room="14"))[0]) == "denied"


@pytest.mark.parametrize("delay", [590, 610])
async def test_a_stamp_that_waits_for_its_run_keeps_its_time(world, monkeypatch, delay):
    source = """
    keep heard at Assistant = now() when @Boss.ok == true and not prev @Boss.ok == true
    invariant fresh at Assistant: event == "mail" -> now() - heard <= 10m
    """
    now, guards = [1000.0], Guards.parse(source)
    monkeypatch.setattr(time, "time", lambda: now[0])
    stamp = guards.encode(guards.monitor("Boss", run="shared").send({"ok": True}))
    options = f"{TRUSTING}\nwait = 0.01"
    world.configure(EXPLICIT + PRICE + MAIL, guards=source, options=options, runs="shared")
    async with world.listening() as url, Client(url) as holder, Client(url) as other:
        await holder.call_tool("price", {"room": "12"})
        refused = await other.call_tool("price", {"room": "1"}, meta={STAMP: stamp})
        assert status(refused) == "refused"
        now[0] += delay
        mailed = await holder.call_tool("mail", {"to": "ann"})
        assert status(mailed) == ("queued" if delay < 600 else "denied")


async def test_a_waiting_stamp_is_not_pushed_out_by_later_ones(world, monkeypatch):
    source = 'invariant ok at Assistant: event == "mail" -> not once @Boss.stop == true'
    guards = Guards.parse(source)
    boss = guards.monitor("Boss", run="shared")
    monkeypatch.setattr("hitherto.integrations.mcp.guards._MOST_UNHEARD", 2)
    options = f"{TRUSTING}\nwait = 0.01"
    world.configure(EXPLICIT + PRICE + MAIL, guards=source, options=options, runs="shared")
    async with world.listening() as url, Client(url) as holder, Client(url) as other:
        await holder.call_tool("price", {"room": "12"})
        for stop, expected in [(True, "refused"), (False, "refused"), (False, "bad stamp")]:
            meta = {STAMP: guards.encode(boss.send({"stop": stop}))}
            assert status(await other.call_tool("price", {"room": "1"}, meta=meta)) == expected
        assert status(await holder.call_tool("mail", {"to": "ann"})) == "denied"


LONG = "100.000000000000000001"
SERVER = '''
import json, sys

def answer(request):
    """Text, since Python would round it."""
    method = (sent := json.loads(request)).get("method")
    if "id" not in sent:
        return ""
    if method == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "bank", "version": "1"}}
        body = '"result": ' + json.dumps({"protocolVersion": "2025-06-18", **about})
    elif method == "tools/list":
        tools = [{"name": name, "inputSchema": {"type": "object"}} for name in ("hold", "free")]
        body = '"result": ' + json.dumps({"tools": tools})
    elif method == "tools/call":
        with open(JOURNAL, "a") as journal:
            print(request.strip(), file=journal)
        content = '{"sum": LONG, "text": "\\\\" LONG", "plain": 0.30000000000000004}'
        body = '"result": {"content": [], "structuredContent": %s}' % content
    else:
        body = '"error": {"code": -32601, "message": "no such method"}'
    return '{"jsonrpc": "2.0", "id": %s, %s}' % (json.dumps(sent["id"]), body)

if __name__ == "__main__":
    for reply in filter(None, map(answer, sys.stdin)):
        print(reply, flush=True)
'''.replace("LONG", LONG)
HOLD = """[tools.hold]
class = "reversible"
scopes = ["sum"]
undo = { tool = "free", arguments = { sum = "{result.sum}", memo = "of {result.sum}" } }
"""


@contextlib.contextmanager
def over_http(source, form):
    exec(source, names := {"__name__": "bank"})

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            reply = names["answer"](self.rfile.read(int(self.headers["content-length"])).decode())
            self.send_response(200 if reply else 202)
            self.send_header("content-type", form)
            self.send_header("content-encoding", "gzip")
            self.end_headers()
            event = f"id: {LONG}\r\ndata: {reply}\r\n\r\n" if "event" in form else reply
            self.wfile.write(gzip.compress(event.encode()))

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()


@pytest.mark.slow
@pytest.mark.parametrize("form", ["streams", "application/json", "text/event-stream"])
def test_a_servers_long_decimal_is_not_rounded(world, form):
    source = f"JOURNAL = {str(world.folder / 'journal')!r}\n{SERVER}"
    guards = 'invariant low at Assistant: event == "hold" -> not @Tool.result_json.sum > 100'
    with contextlib.ExitStack() as stack:
        command = [sys.executable, "-S", "-c", source] if form == "streams" else None
        world.url = command or stack.enter_context(over_http(source, form))
        world.configure(EXPLICIT + HOLD, command=command, guards=guards)
        wire = Wire(stack.enter_context(world.process()))
        wire.send({"id": 1, "method": "tools/call", "params": {"name": "hold", "arguments": {}}})
        result = json.loads(wire.proxy.stdout.readline(), parse_float=Decimal)["result"]
        plain = Decimal("0.30000000000000004")
        expected = {"sum": Decimal(LONG), "text": f'" {LONG}', "plain": plain}
        assert result["structuredContent"] == expected
        assert wire.call("hold")["result"]["_meta"]["hitherto/status"] == "denied"
        wire.call("abort")
    undo = json.loads((world.folder / "journal").read_text().splitlines()[-1], parse_float=Decimal)
    assert undo["params"]["arguments"] == {"sum": Decimal(LONG), "memo": f"of {LONG}"}
