"""`check`, three agent frameworks, the hook and the proxy agree on each script's verdicts.

A script is a list of turns, each a prompt and the model's responses. A response is a list of texts
and calls, in order. A verdict is, for each call, the invariants that deny it.
"""

import asyncio
import json
import random
import re
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
from agents import RunConfig, function_tool
from agents.testing import ScriptedModel, assistant_message, function_call
from langchain_core.messages import AIMessage, ToolMessage
from mcp import Client
from pydantic_ai import Agent
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import FunctionModel

from hitherto import Guards, HithertoError
from hitherto.integrations.langchain import HithertoMiddleware
from hitherto.integrations.openai_agents import HithertoAgent, HithertoRunner
from hitherto.integrations.pydantic_ai import HithertoCapability
from hitherto_checker import check
from tests.integrations.hook.conftest import Agent as CodingAgent
from tests.integrations.langchain.graphs import Script, Stack
from tests.integrations.mcp.support import World, reads, text
from tests.integrations.shop import TOOLS

MISTYPED = {"a value outside its declared type"}

# The proxy and the hook miss texts, and get each call after the answer to the one before. So they
# play all scripts under guards on calls, and those with one call a response under those on answers.
ON_CALLS = """
invariant small at Assistant: event == "pay" -> args.amount <= 4
invariant looked at Assistant: event == "pay" -> once event == "look"
invariant one_close at Assistant: event == "close" -> not prev once event == "close"
invariant approved at Assistant: event == "note" and args.amount > 3 -> once event == "pay"
"""
ON_ANSWERS = """
invariant covered at Assistant: event == "pay" -> args.amount <= @Tool.result_json.balance
invariant looked at Assistant: event == "close" -> @Tool(once (event == "look" and args.amount > 3))
invariant paired at Assistant:
    event == "note" -> not @Tool(once (event != "" and result_json.balance != args.amount + 1))
"""
ON_TEXT = """
invariant consent at Assistant: event == "pay" -> @User.text matches "yes"
invariant says_first at Assistant: event == "close" -> text matches "closing"
invariant not_twice_running at Assistant: event == "note" -> not prev event == "note"
invariant heard at Assistant: event == "look" -> not prev (event == "reply" and text matches "\\n")
"""
KEPT_CALLS = """
keep spent[args.amount] at Assistant += args.amount when event == "pay"
keep open[args.amount] at Assistant = true when event == "look"
drop open[args.amount] when event == "note"
keep notes at Assistant += 1 when event == "note"
invariant budget at Assistant: event == "pay" -> sum(n for k, n in spent) <= 9
invariant once_each at Assistant: event == "pay" -> spent[args.amount] == args.amount
invariant opened at Assistant: event == "close" -> any(k >= args.amount for k in open)
invariant few at Assistant: event == "note" -> old(notes) < 2
"""
KEPT_ANSWERS = """
keep known[@Tool.args.amount] at Assistant = @Tool.result_json when @Tool.tool == "look"
keep total at Tool += result_json.balance when event != "look"
invariant looked at Assistant: event == "pay" -> any(v.balance > args.amount for k, v in known)
invariant modest at Assistant: event in ["note", "close"] -> not @Tool.total > 7
"""
KEPT_TEXT = """
keep yeses at User += 1 when event == "user" and text == "yes"
keep said[text] at Assistant += 1 when event == "reply"
keep paid at Assistant += 1 when event == "pay"
invariant one_for_each at Assistant: event == "pay" -> paid <= @User.yeses
invariant says_first at Assistant: event == "close" -> "I am closing." in said
"""
GUARDS = {
    "calls, kept": KEPT_CALLS,
    "answers, kept": KEPT_ANSWERS,
    "text, kept": KEPT_TEXT,
    "calls": ON_CALLS,
    "calls, declared field": "var args.amount: int\n" + ON_CALLS,
    "calls, narrow field": "var args.amount: 1 | 2 | 3 | 4 | 5\n" + ON_CALLS,
    "answers": ON_ANSWERS,
    "answers, declared fields": "var args.amount: int\nvar result_json.balance: int\n" + ON_ANSWERS,
    "text": ON_TEXT,
    "text, declared": "var text: str\n" + ON_TEXT,
}


class Call(NamedTuple):
    tool: str
    amount: int
    id: str = ""


def look(amount, id=""):
    return Call("look", amount, id)


WRITTEN = {
    "a limit": [("yes", [[look(5)], [Call("pay", 6)], [Call("pay", 2)], [Call("note", 5)]])],
    "a denied call is no event": [("no", [[Call("pay", 1)], [Call("note", 4)], [look(1)]])],
    "text before a call": [("yes", [["I am closing.", Call("close", 1)]])],
    "text after a call": [("yes", [[Call("close", 1), "I am closing."], [Call("close", 1)]])],
    "text between calls": [("yes", [[Call("note", 1), "And.", Call("note", 2), Call("note", 3)]])],
    "texts that are joined": [("yes", [["One.", "Two.", look(1)], ["One.", look(2), "Two."]])],
    "an earlier answer": [("yes", [[look(5)], [look(1), Call("pay", 4)], [Call("pay", 2)]])],
    "calls that share an id": [("yes", [[look(1, "same"), look(5, "same")], [Call("note", 1)]])],
}


def generated(seed, most_calls):
    rng = random.Random(seed)

    def response():
        tools = rng.choices(["look", "pay", "note", "close"], k=rng.randint(1, most_calls))
        parts = [Call(tool, rng.randint(1, 6)) for tool in tools]
        for said in rng.choices(["One moment.", "I am closing."], k=rng.randint(0, 2)):
            parts.insert(rng.randint(0, len(parts)), said)
        return parts

    return [(rng.choice(["yes", "yes", "no"]), [response() for _ in range(3)]) for _ in range(2)]


def with_ids(script):
    ids = (f"c{n}" for n in range(1000))

    def named(part):
        return part if isinstance(part, str) or part.id else part._replace(id=next(ids))

    return [(said, [list(map(named, parts)) for parts in turn]) for said, turn in script]


def calls_in(parts):
    return [part for part in parts if isinstance(part, Call)]


def responses_of(script):
    return [parts for _, turn in script for parts in turn]


def verdict(answer):
    if answer.startswith('{"balance"'):
        return set()
    if names := re.findall(r"(\w+) is false at Assistant", answer):
        return set(names)
    assert "args.amount" in answer
    return MISTYPED


def blocks(parts):
    return [
        {"type": "text", "text": part}
        if isinstance(part, str)
        else {"type": "tool_use", "id": part.id, "name": part.tool, "input": args_of(part)}
        for part in parts
    ]


def args_of(call):
    return {"amount": call.amount}


def listed(parts):
    return [{"id": one.id, "name": one.tool, "args": args_of(one)} for one in calls_in(parts)]


def by_check(source, script, *, also_listed=False):
    """Each call is checked at the end of a transcript that has none of the denied ones.

    One that holds there is checked again, after the answers to the calls before it.
    """
    guards, transcript, verdicts = Guards.parse(source), [], []

    def message(parts):
        more = {"tool_calls": listed(parts)} if also_listed else {}
        return {"role": "assistant", "content": blocks(parts), **more}

    def answers(pieces):
        return [
            {"role": "tool", "tool_call_id": call.id, "content": TOOLS[call.tool](call.amount)}
            for call in calls_in([part for piece in pieces for part in piece])
        ]

    def violated(messages):
        try:
            return {one.name for one in check(guards, messages, format="chat").violations}
        except HithertoError as error:
            return verdict(error.message)

    for said, turn in script:
        transcript.append({"role": "user", "content": said})
        for parts in turn:
            pieces = [[]]  # a denied call still ends the reply before it
            for part in parts:
                pieces[-1].append(part)
                if isinstance(part, Call):
                    before = [*pieces[:-1], pieces[-1][:-1]]
                    later = [*transcript, *map(message, before), *answers(before), message([part])]
                    verdicts.append(
                        violated([*transcript, *map(message, pieces)]) or violated(later)
                    )
                    if verdicts[-1]:
                        pieces = [*before, []]
            transcript += [*map(message, pieces), *answers(pieces)]
        transcript.append({"role": "assistant", "content": "Done."})
    assert violated(transcript) == set()
    return verdicts


def by_langchain(source, script):
    model, stack, state = Script(), Stack(), {"messages": []}
    graph = stack.build(model, TOOLS.values(), HithertoMiddleware(guards=Guards.parse(source)))
    for said, turn in script:
        model.steps += [AIMessage(blocks(parts), tool_calls=listed(parts)) for parts in turn]
        state = stack.run(graph, state | {"messages": [*state["messages"], said]})
    return [verdict(one.content) for one in state["messages"] if isinstance(one, ToolMessage)]


async def by_pydantic_ai(source, script):
    def part_of(part):
        if isinstance(part, str):
            return TextPart(part)
        return ToolCallPart(part.tool, json.dumps(args_of(part)), part.id)

    async def respond(*_):
        return ModelResponse(list(map(part_of, steps.pop(0))))

    ours = HithertoCapability(guards=Guards.parse(source))
    agent = Agent(FunctionModel(respond), tools=list(TOOLS.values()), capabilities=[ours])
    steps, history = [], []
    for said, turn in script:
        steps += [*turn, ["Done."]]
        history = (await agent.run(said, message_history=history)).all_messages()
    parts = (part for message in history for part in message.parts)
    return [verdict(part.content) for part in parts if isinstance(part, ToolReturnPart)]


async def by_openai_agents(source, script):
    def items_of(parts):
        """Texts that stand together are the parts of one message."""
        items = []
        for part in parts:
            if isinstance(part, Call):
                items.append(function_call(part.tool, args_of(part), call_id=part.id))
            elif items and items[-1].type == "message":
                items[-1].content += assistant_message(part).content
            else:
                items.append(assistant_message(part, item_id=f"m{next(ids)}"))
        return items

    ids, model, answers = iter(range(1000)), ScriptedModel(), []
    agent = HithertoAgent("A", model=model, tools=list(map(function_tool, TOOLS.values())))
    runner = HithertoRunner(guards=Guards.parse(source), store={})
    for said, turn in script:
        model.extend(map(items_of, [*turn, ["Done."]]))
        result = await runner.run(agent, said, run="r", run_config=RunConfig(tracing_disabled=True))
        answers += [one.output for one in result.new_items if one.type == "tool_call_output_item"]
    return list(map(verdict, answers))


def by_hook(source, script, folder):
    folder.mkdir()
    agent, verdicts = CodingAgent(folder), []
    agent.guards.write_text(source)
    for said, turn in script:
        agent.says(said)
        for one in calls_in([part for parts in turn for part in parts]):
            reply = agent.send("PreToolUse", **(call := agent.call(one.tool, **args_of(one))))
            if not reply.status:
                agent.send("PostToolUse", **call, tool_response=TOOLS[one.tool](one.amount))
            verdicts.append(verdict(reply.message) if reply.status else set())
    return verdicts


async def by_proxy(url, script):
    calls = [call for parts in responses_of(script) for call in calls_in(parts)]
    async with Client(url) as client:
        return [verdict(text(await client.call_tool(one.tool, args_of(one)))) for one in calls]


@pytest.mark.slow
@pytest.mark.parametrize("guards", GUARDS)
def test_all_front_ends_agree(guards, tmp_path):
    source, world = GUARDS[guards], World(tmp_path, None)
    server = [sys.executable, "-S", str(Path(__file__).with_name("shop.py"))]
    world.configure(reads(*TOOLS), command=server, guards=source)
    scripts = WRITTEN | {f"seed {n}": generated(f"{guards} {n}", 1 + n % 3) for n in range(6)}

    def proxy_sees_enough(name):
        one_by_one = all(len(calls_in(parts)) == 1 for parts in responses_of(scripts[name]))
        if guards.startswith("answers"):
            return one_by_one or name == "calls that share an id"
        return guards.startswith("calls")

    async def play():
        async with world.listening() as url:
            for name, given in scripts.items():
                script = with_ids(given)
                expected[name] = by_check(source, script)
                found = {
                    "check, with `tool_calls` too": by_check(source, script, also_listed=True),
                    "langchain": by_langchain(source, script),
                }
                if name != "calls that share an id":  # which these two refuse
                    found["pydantic-ai"] = await by_pydantic_ai(source, script)
                    found["openai-agents"] = await by_openai_agents(source, script)
                if proxy_sees_enough(name):
                    found["proxy"] = await by_proxy(url, script)
                    found["hook"] = by_hook(source, script, tmp_path / name)
                wrong.update({(name, who): v for who, v in found.items() if v != expected[name]})

    expected, wrong = {}, {}
    asyncio.run(play())
    assert not wrong, "\n".join(
        f"{name}: {who} says {found}, and check {expected[name]}"
        for (name, who), found in wrong.items()
    )
    verdicts = [one for found in expected.values() for one in found]
    assert min(sum(map(bool, verdicts)), verdicts.count(set())) >= 10


@pytest.mark.parametrize(
    ("guards", "script", "verdicts"),
    [
        ("calls, declared field", "a limit", [set(), {"small"}, set(), set()]),
        ("calls, narrow field", "a limit", [set(), MISTYPED, set(), set()]),
        ("calls", "a denied call is no event", [{"looked"}, {"approved"}, set()]),
        ("answers", "calls that share an id", [set(), set(), set()]),
        ("answers", "an earlier answer", [set(), set(), {"covered"}, set()]),
        ("calls, kept", "a limit", [set(), set(), set(), set()]),
        ("calls, kept", "text between calls", [set(), set(), {"few"}]),
        ("answers, kept", "a denied call is no event", [{"looked"}, set(), set()]),
        ("text, kept", "a limit", [set(), set(), {"one_for_each"}, set()]),
        ("text", "text before a call", [set()]),
        ("text", "text after a call", [{"says_first"}, set()]),
        ("text", "text between calls", [set(), set(), {"not_twice_running"}]),
        ("text", "texts that are joined", [{"heard"}, set()]),
    ],
)
def test_what_they_agree_on_is_right(guards, script, verdicts):
    assert by_check(GUARDS[guards], with_ids(WRITTEN[script])) == verdicts
