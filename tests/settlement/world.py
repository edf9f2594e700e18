"""A store and a mailbox, with a tool of each class and faults on demand."""

import asyncio
import contextvars
import functools
import threading
import time
from collections import defaultdict

from hitherto import Call, buffered, irreversible, reads, reversible


class NotDone(Exception):
    pass


class World:
    """`faults[name]` says how the next attempts fail: "not done", "lost", or "late" (it lands)."""

    def __init__(self, **promises):
        self.store = {}
        self.log = []  # what landed
        self.keys = []  # of every attempt
        self.landed = set()
        self.faults = defaultdict(list)

        def get(name):
            return self.store.get(name)

        def put(name, value):
            self.land("put", name, value)

        def stage(name, value):
            self.land("stage", name, value)

        def send(to):
            self.land("send", to)
            return f"sent to {to}"

        def undo(call):
            self.land("undo", call.args["name"], call.before)

        def before(call):
            return self.store.get(call.args["name"])

        def options(name):
            chosen = {"not_done": NotDone, **promises.get(name, {})}
            if chosen.get("lookup") is True:
                chosen["lookup"] = self.look_up
            return chosen

        decorators = {
            get: reads("store/{name}", **promises.get("get", {})),
            put: reversible("store/{name}", undo=undo, before=before, **options("put")),
            stage: buffered("store/{name}", **options("stage")),
            send: irreversible("mail/{to}", **options("send")),
        }
        self.tools = []
        for function, decorate in decorators.items():
            self.tools += [decorate(function), decorate(as_async(function))]
        self.everything = reads("store")(lambda: dict(self.store))
        for tool in self.tools:
            setattr(self, tool.__name__, tool)

    def land(self, what, name, *value):
        self.keys.append(key := Call.current().key)
        fault = self.faults[what].pop(0) if self.faults[what] else None
        if isinstance(fault, BaseException):
            raise fault
        if fault in ("not done", "lost"):
            raise NotDone if fault == "not done" else TimeoutError("lost")
        if key not in self.landed:
            self.landed.add(key)
            self.log.append((what, name, *value))
            if value:
                self.store[name] = value[0]
                self.store = {k: v for k, v in self.store.items() if v is not None}
        if fault == "late":
            raise TimeoutError("late")

    def look_up(self, call):
        if self.faults["lookup"]:
            return self.faults["lookup"].pop(0)
        return call.key in self.landed


def as_async(function):
    @functools.wraps(function)
    async def later(*args, **kwargs):
        await asyncio.sleep(0)
        return function(*args, **kwargs)

    later.__name__ = f"a{function.__name__}"
    return later


class Actor:
    """A transaction that a test moves one call at a time, as if it had a thread of its own."""

    def __init__(self, engine, **options):
        self.context = contextvars.Context()
        self.tx = engine.transaction(**options)
        self.context.run(self.tx.__enter__)

    def __call__(self, function, *args):
        return self.context.run(function, *args)

    def commit(self):
        self.context.run(self.tx.__exit__, None, None, None)

    def abort(self):
        self.context.run(self.tx.__exit__, ValueError, ValueError("no"), None)


class Background(threading.Thread):
    def __init__(self, function, *args):
        super().__init__(daemon=True)
        self.work = functools.partial(function, *args)
        self.value = self.error = None
        self.start()

    def run(self):
        try:
            self.value = self.work()
        except BaseException as error:
            self.error = error

    def result(self):
        self.join(60)
        assert not self.is_alive()
        if self.error is not None:
            raise self.error
        return self.value


def eventually(condition):
    """The limit only keeps a broken engine from hanging the tests."""
    limit = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < limit
        time.sleep(0.002)


def waiting(engine):
    """The epochs that wait for another transaction."""
    with engine._manager.lock:
        return [epoch for epoch, ctx in engine._manager.contexts.items() if ctx.tx.blockers]


async def until(condition):
    limit = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < limit
        await asyncio.sleep(0)
