"""The cookbook's policies through each front end, with a restart before every turn."""

import asyncio
import json
import sys
import time
from pathlib import Path

import pytest

from hitherto import Guards, reads
from hitherto_checker import check
from tests.integrations.hook.conftest import Agent
from tests.integrations.mcp import support
from tests.integrations.openai_agents import desk as openai_desk
from tests.integrations.pydantic_ai.desk import Desk
from tests.integrations.shop import TOOLS

SOURCE = """
keep known[@Tool.args.amount] at Assistant = @Tool.result_json.balance when @Tool.tool == "look"
keep spent[args.amount] at Assistant within 1d += args.amount when event == "pay"
keep notes at Assistant within 1m += 1 when event == "note"
keep approved[args.amount] at Tool within 10m = now() when event == "note" and not failed
invariant looked at Assistant: event == "pay" -> known[args.amount] > 0
invariant budget at Assistant: event == "pay" -> spent[args.amount] <= LIMIT
invariant slowly at Assistant: event == "note" -> notes <= 2
invariant fresh at Assistant: event == "close" -> now() - @Tool.approved[args.amount] <= 10m
"""
START = 1_700_000_000.1234567
# Seconds since the start, the budget, and each call with whether it is allowed.
TURNS = [
    (0, 10, [("pay", 4, False), ("look", 4, True), ("look", 5, True), ("pay", 4, True)]),
    (1, 10, [("note", 1, True), ("note", 2, True), ("note", 3, False), ("close", 3, False)]),
    (60, 10, [("note", 3, False), ("pay", 4, True), ("pay", 4, False), ("pay", 5, True)]),
    (62, 12, [("note", 3, True), ("pay", 4, True), ("pay", 4, False)]),
    (600, 12, [("close", 1, True)]),
    (602, 12, [("close", 1, False), ("close", 3, True)]),
    (86_399, 12, [("pay", 4, False), ("close", 3, False)]),
    (86_401, 12, [("pay", 4, True), ("pay", 4, False), ("pay", 6, False)]),
]


def source(limit):
    return SOURCE.replace("LIMIT", str(limit))


def play(turn, now):
    """`turn` takes the guards' text and the calls, and says which were allowed."""
    for seconds, limit, calls in TURNS:
        now[0] = START + seconds
        allowed = turn(source(limit), [call[:2] for call in calls])
        assert allowed == [call[2] for call in calls], f"after {seconds} s"


def assert_check_agrees(path):
    lines = list(map(json.loads, path.read_text().splitlines()))
    made = [one for one in lines if one["lifeline"] == "Assistant" and one.get("event") in TOOLS]
    expected = [(tool, ok, at) for at, _, calls in TURNS for tool, _, ok in calls]
    found = [(one["event"], "denied" not in one, round(one["time"] - START)) for one in made]
    assert sorted(found) == sorted(expected)
    assert not check(Guards.parse(source(12)), path).violations
    assert {one.name for one in check(Guards.parse(source(10)), path).violations} == {"budget"}


@pytest.mark.parametrize("where", ["front end", "engine", "both"])
@pytest.mark.parametrize("framework", ["pydantic-ai", "openai-agents"])
def test_an_agent_framework(framework, where, loop, open_engine, tmp_path):
    now, lines, path = [0], [], tmp_path / "record.jsonl"
    desk = Desk(loop) if framework == "pydantic-ai" else openai_desk.Desk(loop, False)
    tools = [reads(name)(tool) for name, tool in TOOLS.items()]
    ids = iter(range(100))

    def step(tool, amount):
        if framework == "pydantic-ai":
            return {"name": tool, "args": {"amount": amount}, "id": f"c{next(ids)}"}
        return openai_desk.call(tool, amount=amount)

    def turn(text, calls):
        own = {"guards": Guards.parse(text), "clock": lambda: now[0], "record": lines.append}
        others = own if where == "engine" else {}
        if where == "both":
            others = {"guards": own["guards"], "clock": lambda: now[0] - 5000}
        with open_engine(*tools, ledger=tmp_path / "ledger", **others) as engine:
            desk.hire(tools, engine=engine, **{} if where == "engine" else own)
            desk.turn("Go.", *(step(*call) for call in calls))
        return [told.startswith('{"balance"') for told in desk.told[-len(calls) :]]

    play(turn, now)
    path.write_text("".join(f"{json.dumps(line, default=float)}\n" for line in lines))
    assert_check_agrees(path)


@pytest.fixture
def now(monkeypatch):
    now = [START]
    monkeypatch.setattr(time, "time", lambda: now[0])
    return now


def test_the_hook(tmp_path, now):
    agent = Agent(tmp_path)

    def turn(text, calls):
        agent.guards.write_text(text)
        agent.says("Go.")
        return [agent.runs(tool, TOOLS[tool](amount), amount=amount) for tool, amount in calls]

    play(turn, now)
    assert_check_agrees(*agent.records.iterdir())


@pytest.mark.slow
@pytest.mark.parametrize("stamps", ["", "trust_unsigned = true"])
def test_the_proxy(tmp_path, now, stamps):
    world = support.World(tmp_path, None)
    server = [sys.executable, "-S", str(Path(__file__).with_name("shop.py"))]

    async def turn(text, calls):
        options = {"options": f'record = "record.jsonl"\n{stamps}', "runs": "shared"}
        world.configure(support.reads(*TOOLS), command=server, guards=text, **options)
        async with world.client(mode="legacy") as client:
            return [not (await client.call_tool(t, {"amount": n})).is_error for t, n in calls]

    play(lambda *given: asyncio.run(turn(*given)), now)
    assert_check_agrees(tmp_path / "record.jsonl")
