"""The record follows the ledger: through restarts, kills, and changes of ledger."""

import asyncio
import json

import pytest
from mcp import MCPError

from hitherto import Guards
from hitherto.integrations.mcp.record import Record
from hitherto_checker import check
from tests.integrations.mcp.support import (
    BOOK,
    EXPLICIT,
    IDEMPOTENT,
    MAIL,
    OLD,
    PRICE,
    Wire,
    doomed,
    reads,
    status,
    until,
)

pytestmark = pytest.mark.anyio

SOURCE = 'invariant i at Assistant: event == "price" -> not @Tool(once result matches "sent")'
OPTIONS = 'record = "run.jsonl"'
ROOM = {"room": "12"}


def answers(world):
    report = check(Guards.parse(SOURCE), path := world.folder / "run.jsonl")
    lines = list(map(json.loads, path.read_text().splitlines()))
    found = [(line["run"], line["event"]) for line in lines if line["lifeline"] == "Tool"]
    assert (report.events, list(report.violations)) == (3 * len(found), [])
    return found


async def price(world, times=1):
    async with world.client() as client:
        for _ in range(times):
            await client.call_tool("price", ROOM)


async def test_what_a_crash_cut_off_is_filled_in_and_nothing_is_repeated(world):
    world.configure(PRICE, guards=SOURCE, options=OPTIONS, runs="shared")
    record, mark = world.folder / "run.jsonl", world.folder / "run.jsonl.mark"
    await price(world)
    marked = mark.read_bytes()
    await price(world, 2)
    whole = record.read_bytes()
    for cut in (1, len(whole) // 2):  # as if it had been killed before it wrote the rest
        record.write_bytes(whole[:-cut])
        mark.write_bytes(marked)
        await price(world, 0)
        assert record.read_bytes() == whole
    assert answers(world) == [("shared", "price")] * 3


async def test_a_run_that_is_compacted_is_recorded_once(world):
    world.configure(PRICE, guards=SOURCE, options=OPTIONS, runs="shared")
    await price(world, 70)
    await price(world)
    assert answers(world) == [("shared", "price")] * 71


@pytest.mark.slow
async def test_what_recovery_finishes_is_judged_and_recorded(world):
    world.configure(EXPLICIT + PRICE + BOOK + MAIL + IDEMPOTENT, guards=SOURCE, options=OPTIONS)
    with world.having("hold-mail"):
        async with doomed(world) as client:
            await client.call_tool("book", ROOM)
            await client.call_tool("mail", {"to": "ann"})
            commit = asyncio.create_task(client.call_tool("commit"))
            await until(lambda: world["mailed"])
        with pytest.raises(MCPError):
            await commit
    async with world.client() as client:
        assert answers(world) == [("trip", tool) for tool in ("book", "mail", "commit")]
        denied = await client.call_tool("price", ROOM, meta={"hitherto/run": "trip"})
    assert (status(denied), len(answers(world))) == ("denied", 3)


async def test_the_same_name_in_another_ledger_is_another_run(world):
    for ledger in (":memory:", ":memory:", "proxy.db", "proxy.db"):
        world.configure(PRICE, guards=SOURCE, options=OPTIONS, runs="shared", ledger=ledger)
        await price(world)
    names = [run for run, _ in answers(world)]
    assert (names[0], len(set(names)), names[2]) == ("shared", 3, names[3])


def test_a_line_that_cannot_be_written_is_not_skipped(tmp_path, monkeypatch, caplog):
    record = Record(str(path := tmp_path / "run.jsonl"))
    record.follow("ledger", durable=True)
    lines = [
        {"run": "r", "lifeline": "A", "send": f"A#{n}", "set": {"x": "\ud800"}} for n in (1, 2)
    ]

    def full(line):
        raise OSError("no space is left")

    with monkeypatch.context() as patch:
        patch.setattr(record, "_append", full)
        record.write(lines[0])
    for line in (lines[1], *lines):
        record.write(line)
    record.close()
    assert list(map(json.loads, path.read_text().splitlines())) == lines
    assert "the record is behind" in caplog.text


def test_an_older_records_last_line_is_kept_though_it_has_no_end(tmp_path):
    line = {"run": "r", "lifeline": "A", "send": "A#1"}
    (path := tmp_path / "run.jsonl").write_text(json.dumps(line))
    record = Record(str(path))
    record.follow("ledger", durable=True)
    record.write(line)
    record.close()
    assert [json.loads(one)["run"] for one in path.read_text().splitlines()] == ["r", "r@ledger"]


def test_a_record_may_be_a_pipe(world):
    options = 'record = "/dev/stderr"'
    world.configure(reads("do"), command=OLD, guards="invariant i: true", options=options)
    with world.process() as proxy:
        Wire(proxy).call("do")
        assert json.loads(proxy.stderr.readline())["event"] == "do"
