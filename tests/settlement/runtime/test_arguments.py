"""A call's scope, record, runs and undo all have the arguments as they were at the call."""

import asyncio
import contextlib
import dataclasses
import tracemalloc
import types

import pydantic
import pytest

from hitherto import Engine, HithertoError, buffered, reads, reversible


@dataclasses.dataclass
class Request:
    room: str


def test_an_async_write_runs_on_what_it_was_called_with(open_engine):
    log = []

    @reversible("room/{request.room}", undo=lambda call: log.append(call.args["request"].room))
    async def book(request: Request):
        log.append(request.room)

    engine = open_engine([book])

    async def main():
        with contextlib.suppress(KeyError):
            async with engine.transaction():
                call = book(request := Request("12"))
                request.room = "14"
                await call
                raise KeyError

    asyncio.run(main())
    assert log == ["12", "12"]


@pytest.mark.parametrize("passed", [True, False])
def test_neither_a_tool_nor_its_scope_function_changes_what_the_others_get(open_engine, passed):
    log, ids = [], [1, 2]

    def scopes(ids):
        return [("item", ids.pop()) for _ in range(len(ids))]

    @reversible(scopes, scopes, undo=lambda call: log.append(call.args["ids"]), idempotent=True)
    def hold(ids=ids):
        log.append([*ids])
        ids.clear()
        if len(log) == 1:
            raise TimeoutError

    engine = open_engine([hold])
    with contextlib.suppress(KeyError), engine.transaction() as tx:
        hold(*[ids] * passed)
        assert engine.frontier("item/1") == tx.epoch
        raise KeyError
    assert (log, ids) == ([[1, 2]] * 3, [1, 2])


def test_hooks_see_defaults_and_a_tool_keeps_its_own(open_engine):
    store, seen = {}, []

    @reversible("a", undo=lambda call: seen.append(call.args))
    def put(name, cents=500, store=store):
        store[name] = cents

    stage = buffered("b", name="stage")(lambda cents=7: None)
    get = reads("b", overlay=lambda read, write: write.args["cents"], name="get")(lambda: 0)
    with contextlib.suppress(KeyError), open_engine([put, stage]).transaction():
        put("ann"), stage(), seen.append(get())
        raise KeyError
    assert (store, seen) == ({"ann": 500}, [7, {"name": "ann", "cents": 500, "store": {}}])


def read_after_a_change(request):
    @reads("room/{request.room}")
    async def look(request):
        return request.room

    async def body():
        call = look(request)
        request.room = "14"
        return await call

    return asyncio.run(Engine(":memory:", tools=[]).arun(body))


def test_a_read_reads_what_it_claims_or_is_refused():
    assert read_after_a_change(Request("12")) == "12"
    with pytest.raises(HithertoError, match="other scopes"):
        read_after_a_change(types.SimpleNamespace(room="12"))


def test_a_read_takes_any_object_and_its_iterator_is_not_used_up():
    engine, client, notes = Engine(":memory:", tools=[]), types.SimpleNamespace(db="eu"), []

    @reads(lambda client, ids: [(client.db, id) for id in ids])
    def fetch(client, ids, notes):
        return client, list(ids), notes

    got = engine.run(lambda: fetch(client, (n for n in (1, 2)), notes))
    assert (got[0] is client, got[1], got[2] is notes) == (True, [1, 2], True)

    class Cursor:
        rows = iter([1, 2])

        def __iter__(self):
            return self.rows

    with pytest.raises(HithertoError, match="other scopes"):
        engine.run(lambda: fetch(client, Cursor(), notes))


@dataclasses.dataclass
class Pages:
    pages: list[str]


class Book(pydantic.BaseModel):
    pages: list[str]


PAGES = ["x" * 1_000_000] * 200


@pytest.mark.parametrize(
    "value",
    [PAGES, tuple(PAGES), Pages(PAGES), Book(pages=PAGES), [b"x" * 1_000_000] * 200, {1: PAGES}],
    ids=lambda value: type(value).__name__,
)
def test_an_oversized_value_is_never_written_out(value):
    take = buffered("a", name="take")(lambda value: None)
    image = reversible("a", undo=print, before=lambda call: value, name="image")(lambda: None)
    give = reversible("a", undo=print, name="give")(lambda: value)
    engine = Engine(":memory:", tools=[take, image, give])
    tracemalloc.start()
    try:
        for body in (lambda: take(value), image, lambda: value):
            with pytest.raises(HithertoError, match="more than 16,777,216"):
                engine.run(body, key="k")
        assert engine.run(give) is value
        assert tracemalloc.get_traced_memory()[1] < 10_000_000
    finally:
        tracemalloc.stop()
