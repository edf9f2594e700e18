"""A folder with a server's journal and a proxy's files, and ways to run the proxy on it."""

import asyncio
import contextlib
import functools
import json
import signal
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import urlsplit

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from hitherto.integrations.mcp import serve

HOTEL = [sys.executable, str(Path(__file__).with_name("hotel.py"))]
OLD = [sys.executable, "-S", str(Path(__file__).with_name("old.py"))]
HITHERTO = str(Path(sys.executable).with_name("hitherto"))
PATIENCE = 90
MODES = ("auto", "legacy")  # the revision without sessions, and the handshake

EXPLICIT = '[transaction]\nends = "explicit"\n'
PRICE = '[tools.price]\nclass = "read"\nscopes = ["room/{args.room}"]\n'
BOOK = """[tools.book]
class = "reversible"
scopes = ["room/{args.room}"]
not_done = ["is taken$"]
undo = { tool = "unbook", arguments = { id = "{result.id}" } }
"""
MAIL = '[tools.mail]\nclass = "irreversible"\nscopes = ["mail/{args.to}"]\n'
IDEMPOTENT = 'key_argument = "key"\nidempotent = true\n'
LOOKED_UP = """key_argument = "key"
voids = true
lookup = { tool = "was_mailed", arguments = { key = "{key}" }, happened = "{result.result}" }
"""


def reads(*names):
    return "".join(f'[tools.{name}]\nclass = "read"\nscopes = ["{name}"]\n' for name in names)


def text(result):
    return "\n".join(part.text for part in result.content)


def status(result):
    return (result.meta or {}).get("hitherto/status")


async def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline
        await asyncio.sleep(0.01)
    return found


async def cancel(task):
    task.cancel()
    with contextlib.suppress(asyncio.CancelledError):
        await task


@contextlib.asynccontextmanager
async def connected(url, headers, **options):
    """The official client, sending these headers."""
    transport = functools.partial(streamable_http_client, keep_open_on_network_error=True)
    async with (
        httpx2.AsyncClient(headers=headers, trust_env=False, timeout=None) as http,
        Client(transport(url, http_client=http), **options) as client,
    ):
        yield client


@contextlib.contextmanager
def hotel(url=""):
    """With the address of one that has gone, this is its restart."""
    command = [*HOTEL, "http", str(urlsplit(url).port or 0)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.kill()


def is_running(pid):
    """A zombie is not: an orphan stays one where nothing reaps it."""
    listed = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return listed.stdout.strip()[:1] not in ("", "Z")


class World:
    def __init__(self, folder, url):
        self.folder, self.url = folder, url
        self.config, self.ledger = folder / "proxy.toml", folder / "proxy.db"
        (folder / "journal").touch()

    def configure(
        self, rest, *, command=None, guards=None, options="", runs="session", ledger="proxy.db"
    ):
        """The server is the hotel over HTTP, unless there is a `command`."""
        server = f"command = {json.dumps(command)}"
        if command is None:
            server = f'url = "{self.url}"\nheaders.x-world = {json.dumps(str(self.folder))}'
        if guards is not None:
            (self.folder / "guards.cpl").write_text(guards)
            rest += f'\n[guards]\nfile = "guards.cpl"\n{options}\n'
            rest += f'runs = "{runs}"\n' if runs else ""
        self.config.write_text(f'version = 1\nledger = "{ledger}"\n[server]\n{server}\n{rest}')

    def lines(self, what):
        whole = (self.folder / "journal").read_text().split("\n")[:-1]
        return [line for line in map(json.loads, whole) if line["what"] == what]

    def __getitem__(self, what):
        """The tools of the calls that came or were cancelled, or the values of an effect."""
        return [line.get("tool") or line["value"] for line in self.lines(what)]

    @contextlib.contextmanager
    def having(self, name):
        (self.folder / name).touch()
        try:
            yield
        finally:
            (self.folder / name).unlink()

    @contextlib.asynccontextmanager
    async def listening(self):
        """The proxy, in this process. Gives its address."""
        ready = asyncio.get_running_loop().create_future()
        task = asyncio.create_task(serve(self.config, listen=0, ready=ready.set_result))
        try:
            await asyncio.wait([task, ready], return_when=asyncio.FIRST_COMPLETED)
            yield ready.result() if ready.done() else task.result()
        finally:
            await cancel(task)

    @contextlib.asynccontextmanager
    async def client(self, front="http", **options):
        """The official client. On standard streams, it starts the proxy as a process."""
        async with contextlib.AsyncExitStack() as stack:
            proxy = StdioServerParameters(command=HITHERTO, args=["mcp", str(self.config)])
            if front == "http":
                proxy = await stack.enter_async_context(self.listening())
            client = Client(proxy, read_timeout_seconds=PATIENCE, **options)
            yield await stack.enter_async_context(client)

    @contextlib.contextmanager
    def process(self, *arguments):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with subprocess.Popen([HITHERTO, "mcp", self.config, *arguments], **pipes) as proxy:
            try:
                yield proxy
            finally:
                proxy.kill()


@contextlib.asynccontextmanager
async def doomed(world):
    """The official client of a proxy that is a process, which is killed when the block ends."""
    with world.process("--listen", "0") as proxy:
        url = proxy.stderr.readline().split()[-1].decode()
        async with connected(url, {"hitherto-session": "trip"}) as client:
            yield client
            proxy.kill()
            assert proxy.wait() == -signal.SIGKILL


class Wire:
    """A client with no library, on a proxy's standard streams."""

    def __init__(self, proxy):
        self.proxy = proxy
        about = {"name": "wire", "version": "1"}
        hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": about}
        self.greeting = self.ask("initialize", hello)["result"]
        self.send({"method": "notifications/initialized"})

    def write(self, data):
        self.proxy.stdin.write(data + b"\n")
        self.proxy.stdin.flush()

    def send(self, message):
        self.write(json.dumps({"jsonrpc": "2.0", **message}).encode())

    def read(self):
        return json.loads(self.proxy.stdout.readline())

    def ask(self, method, params):
        self.send({"id": "a", "method": method, "params": params})
        return self.read()

    def call(self, tool, **arguments):
        return self.ask("tools/call", {"name": tool, "arguments": arguments})
