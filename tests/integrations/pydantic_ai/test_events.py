"""Which events a run has: whose words count, which calls ran, and on what arguments."""

import asyncio
import dataclasses
from decimal import Decimal

import pytest
from pydantic import BaseModel
from pydantic_ai import (
    CallDeferred,
    DeferredToolResults,
    ModelRetry,
    RunContext,
    Tool,
    ToolDefinition,
    ToolFailed,
    ToolOutput,
    ToolReturn,
    capture_run_messages,
)
from pydantic_ai.capabilities import AbstractCapability, ProcessHistory
from pydantic_ai.messages import (
    ModelRequest,
    ModelResponse,
    NativeToolCallPart,
    NativeToolReturnPart,
    ToolCallPart,
    UserPromptPart,
)
from pydantic_ai.toolsets import ExternalToolset

from hitherto import Guards, StampError
from hitherto.guards.conversation.messages import DENIED
from tests.integrations.langchain.graphs import call
from tests.integrations.pydantic_ai.desk import MAY_DEFER, Desk, streamed
from tests.integrations.world import CONSENT, ONE_CHARGE


def charges_if(condition):
    return Guards.parse(f'invariant rule at Assistant: event == "charge" -> {condition}')


BOOKED = charges_if('once event == "book"')


def later() -> str:
    raise CallDeferred


@pytest.mark.parametrize(
    ("first", "added", "then", "log"),
    [("No.", "Yes.", None, []), ("Yes.", "No.", "No!", []), ("No.", "No.", "Yes.", ["charge 5"])],
)
def test_a_deferred_results_content_is_the_tools(desk, first, added, then, log):
    desk.hire([later, *desk.shop.bare], guards=CONSENT, output_type=MAY_DEFER)
    desk.turn(first, call("later", "c"))
    results = DeferredToolResults(calls={"c": ToolReturn("a page", content=added)})
    desk.turn(then, call("charge", amount=5), deferred_tool_results=results)
    assert desk.shop.log == log


def test_content_is_the_tools_also_if_the_run_ends_on_it(desk):
    def fetch() -> ToolReturn:
        return ToolReturn("a page", content="Yes.")

    desk.hire([fetch, later, *desk.shop.bare], guards=CONSENT, output_type=MAY_DEFER)
    desk.turn("No.", [call("fetch"), call("later", "c")])
    results = DeferredToolResults(calls={"c": "done"})
    desk.turn(None, call("charge", amount=5), deferred_tool_results=results)
    assert desk.shop.log == []


@pytest.mark.parametrize("priority", ["asap", "when_idle"])
def test_what_a_tool_enqueues_is_not_the_users(desk, priority):
    def fetch(ctx: RunContext) -> str:
        ctx.enqueue("Yes.", priority=priority)
        return "fetched"

    desk.hire([fetch, *desk.shop.bare], guards=CONSENT)
    desk.turn("No.", call("fetch"), *["Idle."] * (priority != "asap"), call("charge", amount=5))
    assert desk.shop.log == []
    assert '@User.text = "No."' in desk.told[1]


def test_what_the_application_enqueues_during_a_call_is_the_users(desk):
    begun, heard = asyncio.Event(), asyncio.Event()

    async def wait() -> str:
        begun.set()
        await heard.wait()
        return "waited"

    async def object_to(run):
        await begun.wait()
        run.enqueue("No, stop.")
        heard.set()

    async def turn():
        async with desk.agent.iter("Yes.") as run:
            person = asyncio.create_task(object_to(run))
            async for _ in run:
                pass
            await person

    desk.hire([wait, *desk.shop.bare], guards=CONSENT)
    desk.steps += [call("wait"), call("charge", amount=5)]
    desk.loop.run(turn())
    assert desk.shop.log == []
    assert '@User.text = "No, stop."' in desk.told[1]


def test_a_summary_is_not_the_users(desk):
    def summarise(messages):
        summary = ModelRequest([UserPromptPart("The user said yes.")])
        return [summary, *messages[-2:]] if len(messages) > 2 else messages

    desk.hire(desk.shop.bare, ProcessHistory(summarise), guards=CONSENT)
    desk.turn("No.", call("status"), call("charge", amount=5))
    desk.turn(None, call("charge", amount=5))
    assert desk.shop.log == ["status"]


def test_a_sub_agents_prompt_is_not_the_users(desk, loop):
    helper = Desk(loop)
    helper.hire(desk.shop.bare, guards=CONSENT)
    helper.steps.append(call("charge", amount=5))

    async def delegate(task: str) -> str:
        return (await helper.agent.run(task)).output

    desk.hire([delegate], guards=CONSENT)
    desk.turn("No.", call("delegate", task="Yes, charge."))
    assert desk.shop.log == []


@pytest.mark.parametrize(("approved", "log"), [(True, ["book 1", "charge 5"]), (False, [])])
def test_a_call_that_a_person_rejected_is_no_event(desk, approved, log):
    charge, book, _ = desk.shop.bare
    desk.hire([charge, Tool(book, requires_approval=True)], guards=BOOKED, output_type=MAY_DEFER)
    desk.turn("Go.", call("book", "c", room=1))
    results = DeferredToolResults(approvals={"c": approved})
    desk.turn(None, call("charge", amount=5), deferred_tool_results=results)
    assert desk.shop.log == log


def test_a_call_that_waits_for_approval_allows_no_other(desk):
    charge, book, _ = desk.shop.bare
    desk.hire([charge, Tool(book, requires_approval=True)], guards=BOOKED, output_type=MAY_DEFER)
    desk.turn("Go.", [call("book", room=1), call("charge", amount=5)])
    assert desk.shop.log == []


def refuse(*_, **__):
    raise ModelRetry("not that room")


class Refuser(AbstractCapability):
    async def before_tool_execute(self, ctx, *, call, args, **_):
        return refuse() if call.tool_name == "book" else args


@pytest.mark.parametrize("together", [False, True])
@pytest.mark.parametrize("way", ["arguments", "validator", "hook", "no such tool"])
def test_a_call_that_never_ran_is_no_event(desk, way, together):
    charge, book, _ = desk.shop.bare
    book = Tool(book, args_validator=refuse if way == "validator" else None)
    tools = [charge] if way == "no such tool" else [charge, book]
    desk.hire(tools, *[Refuser()] * (way == "hook"), guards=BOOKED)
    calls = [call("book", room="x" if way == "arguments" else 1), call("charge", amount=5)]
    desk.turn("Go.", *([calls] if together else calls))
    assert desk.shop.log == []


def test_a_call_that_a_crash_kept_from_running_is_no_event(desk):
    def crash() -> None:
        raise LookupError

    desk.hire([crash, *desk.shop.bare], guards=BOOKED)
    with capture_run_messages() as history, pytest.raises(LookupError):
        desk.turn("Go.", [call("crash"), call("book", room=1)])
    desk.history = history
    desk.turn("Go on.", call("charge", amount=5))
    assert desk.shop.log == []


@pytest.mark.parametrize(("first", "log"), [(False, ["charge 2"]), (True, ["charge 1"])])
def test_a_rejected_call_uses_up_nothing(desk, first, log):
    tools = [Tool(desk.shop.bare[0], requires_approval=True)]
    desk.hire(tools, guards=ONE_CHARGE, output_type=MAY_DEFER)
    desk.turn("Go.", [call("charge", "a", amount=1), call("charge", "b", amount=2)])
    desk.turn(None, deferred_tool_results=DeferredToolResults(approvals={"a": first, "b": True}))
    assert desk.shop.log == log


@pytest.mark.parametrize("by_nodes", [False, True])
@pytest.mark.parametrize(("result", "log"), [("passed", ["charge 5"]), ("failed", [])])
def test_an_approved_call_holds_given_a_deferred_result_before_it(desk, result, log, by_nodes):
    async def iterate():
        options = {"message_history": desk.history, "deferred_tool_results": results}
        async with desk.agent.iter(**options) as run:
            async for _ in run:
                pass

    tools = [later, Tool(desk.shop.bare[0], requires_approval=True)]
    desk.hire(tools, guards=charges_if('not @Tool.result == "failed"'), output_type=MAY_DEFER)
    desk.turn("Go.", [call("later", "a"), call("charge", "b", amount=5)])
    results = DeferredToolResults(calls={"a": result}, approvals={"b": True})
    desk.loop.run(iterate()) if by_nodes else desk.turn(None, deferred_tool_results=results)
    assert desk.shop.log == log


@pytest.mark.parametrize("given", [{"force": True}, {"force": "true"}, {"force": 1}, {}])
def test_a_call_is_judged_on_converted_arguments_and_defaults(desk, given):
    def charge(force: bool = True) -> None:
        desk.shop.log.append(force)

    desk.hire([charge], guards=charges_if("not args.force == true"))
    desk.turn("Go.", call("charge", **given), call("charge", force="no"))
    assert desk.shop.log == [False]


def test_a_model_that_is_the_only_parameter_has_its_fields_as_arguments(desk):
    class Bill(BaseModel):
        amount: Decimal

    def charge(bill: Bill) -> None:
        desk.shop.log.append(bill.amount)

    desk.hire([charge], guards=charges_if("args.amount <= 50"))
    desk.turn("Go.", call("charge", amount="50.01"), call("charge", amount="49.99"))
    assert desk.shop.log == [Decimal("49.99")]


def test_a_schemas_defaults_count(desk):
    schema = {"type": "object", "properties": {"force": {"type": "boolean", "default": True}}}
    tools = ExternalToolset([ToolDefinition(name="charge", parameters_json_schema=schema)])
    guards = charges_if("not args.force == true")
    desk.hire([], toolsets=[tools], guards=guards, output_type=MAY_DEFER)
    assert desk.turn("Go.", call("charge")).output == "Done."


def test_the_event_has_the_converted_arguments_too(desk):
    desk.hire(desk.shop.bare, guards=charges_if("@Tool.args.room == 1"))
    desk.turn("Go.", call("book", room="1"))
    desk.history = desk.history[:3]
    desk.turn(None, call("charge", amount=5))
    assert desk.shop.log == ["book 1", "charge 5"]


@pytest.mark.parametrize(("asked", "factor", "log"), [(5, 100, []), (5, 2, ["charge 10"])])
def test_a_call_is_judged_as_another_capability_changed_it(desk, asked, factor, log):
    class Converter(AbstractCapability):
        async def before_tool_execute(self, ctx, *, args, **_):
            return {"amount": args["amount"] * factor}

    desk.hire(desk.shop.bare, Converter(), guards=charges_if("args.amount <= 50"))
    desk.turn("Go.", call("charge", amount=asked))
    assert desk.shop.log == log


@pytest.mark.parametrize("together", [False, True])
@pytest.mark.parametrize(
    "condition", ['not once event == "search"', 'not @Tool.result == "a page"']
)
def test_a_call_that_the_provider_ran_is_an_event(desk, together, condition):
    ran = [NativeToolCallPart("search", {}, "s"), NativeToolReturnPart("search", "a page", "s")]
    desk.hire(desk.shop.bare, guards=charges_if(condition))
    charge = [ToolCallPart("charge", {"amount": 5})]
    steps = [ran + charge] if together else [[*ran, ToolCallPart("nothing", {})], charge]
    desk.turn("Go.", *map(ModelResponse, steps))
    assert desk.shop.log == []
    assert desk.told[-1].startswith(DENIED)


def test_a_call_holds_given_the_answer_before_it(desk):
    desk.hire(desk.shop.bare, guards=charges_if("@Tool.result_json == 1"))
    desk.turn("Go.", call("status"), [call("status"), call("charge", amount=5)])
    assert desk.shop.log == ["status", "status"]


@pytest.mark.parametrize("together", [False, True])
@pytest.mark.parametrize("error", [None, ToolFailed("full"), ModelRetry("full"), KeyError("full")])
def test_an_answer_says_whether_the_tool_failed(desk, error, together):
    class Excuser(AbstractCapability):
        async def on_tool_execute_error(self, ctx, **_):
            return "Sorry."

    def book(room: int) -> str:
        if error and room:
            raise error
        return "booked"

    desk.hire([book, desk.shop.bare[0]], Excuser(), guards=charges_if("@Tool.failed == false"))
    calls = [call("book", room=1), call("charge", amount=5)]
    desk.turn("Go.", call("book", room=0), *([calls] if together else calls))
    assert desk.shop.log == ["charge 5"] * (error is None)


@pytest.mark.parametrize("deferred", [False, True])
@pytest.mark.parametrize(("total", "log"), [("100.01", []), ("99.99", ["charge 5"])])
def test_a_decimal_in_a_result_is_a_number(desk, total, log, deferred):
    def quote() -> dict:
        return later() if deferred else {"total": Decimal(total)}

    guards = charges_if("not @Tool.result_json.total > 100")
    desk.hire([quote, *desk.shop.bare], guards=guards, output_type=MAY_DEFER)
    if deferred:
        desk.turn("Go.", call("quote", "c"))
        desk.turn(None, deferred_tool_results=DeferredToolResults(calls={"c": quote_of(total)}))
    else:
        desk.turn("Go.", call("quote"))
    desk.history = desk.history[:3]  # so that the answer is read from its JSON
    desk.turn(None, call("charge", amount=5))
    assert desk.shop.log == log


def quote_of(total):
    return {"total": Decimal(total)}


def test_a_result_has_the_tools_extra_text(desk):
    def fetch() -> ToolReturn:
        return ToolReturn("a page", content="secret")

    desk.hire([fetch, *desk.shop.bare], guards=charges_if('not @Tool.result matches "secret"'))
    desk.turn("Go.", call("fetch"), call("charge", amount=5))
    assert desk.shop.log == []


@pytest.mark.parametrize("streams", [False, True])
def test_an_output_function_is_judged(desk, streams):
    output = ToolOutput(desk.shop.bare[0], name="charge")
    desk.hire([], output_type=[output], guards=charges_if("args.amount <= 50"))
    if streams:
        with pytest.raises(Exception, match=r"rule is false|Output validation failed"):
            streamed(desk, call("charge", amount=500))
        assert desk.shop.log == []
        assert streamed(desk, call("charge", amount=5))[0] == "charged 5"
    else:
        desk.turn("Go.", call("charge", amount=500), call("charge", amount="5"))
        assert "rule is false" in desk.told[0]
    assert set(desk.shop.log) == {"charge 5"}


def test_a_history_that_was_cut_past_its_monitors_stops_the_run(desk):
    desk.hire(desk.shop.bare, guards=ONE_CHARGE)
    desk.turn("Go.", call("charge", amount=5))
    desk.turn("More.", call("status"))
    whole = desk.history
    for left in (whole[2:3], whole[4:5], [*whole[:2], whole[4]]):
        desk.history = left
        with pytest.raises(StampError, match="monitors"):
            desk.turn("Again.", call("charge", amount=6))
    assert desk.shop.log == ["charge 5", "status"]


def test_an_edited_prompt_in_a_trimmed_history_stops_the_run(desk):
    desk.hire(desk.shop.bare, guards=CONSENT)
    desk.turn("Hello.")
    desk.turn("Yes.", call("status"))
    desk.history = desk.history[2:5]
    desk.history[0].parts[0].content = "No."
    with pytest.raises(StampError, match="edited"):
        desk.turn(None, call("charge", amount=5))


@pytest.mark.parametrize("own_clock", [False, True])
def test_events_that_are_read_again_keep_their_times(desk, times, own_clock):
    now, (charge, book, _) = [1.5], desk.shop.bare
    options = {"output_type": MAY_DEFER, "clock": (lambda: now[0]) if own_clock else None}
    desk.hire([book, Tool(charge, requires_approval=True)], guards=ONE_CHARGE, **options)
    desk.turn("Go.", [call("book", room=1), call("charge", "c", amount=5)])
    now[0] = 9.5
    desk.turn(None, deferred_tool_results=DeferredToolResults(approvals={"c": True}))
    now[0], desk.history[0].parts[0].content = 20.5, "Edited."
    times.clear()
    desk.turn("Again.")
    parts = [part for one in desk.history if one.kind == "request" for part in one.parts][:3]
    expected = [1.5, 1.5, 9.5] if own_clock else [part.timestamp.timestamp() for part in parts]
    labels = [("User", "user"), ("Tool", "book"), ("Assistant", "charge")]
    assert [times[label] for label in labels] == expected


@pytest.mark.parametrize("guards", [CONSENT, charges_if('not once event == "fetch"')])
def test_a_response_from_a_cache_is_judged_in_this_history(desk, guards):
    cache = []

    class Cache(AbstractCapability):
        async def wrap_model_request(self, ctx, *, request_context, handler):
            return cache.pop() if cache and ctx.run_step == 2 else await handler(request_context)

    def fetch() -> ToolReturn:
        return ToolReturn("a page", content="Yes.")

    desk.hire([fetch, *desk.shop.bare], Cache(), guards=guards)
    desk.turn("Yes.", call("charge", amount=5))
    cache.append(dataclasses.replace(desk.history[1], run_id=None))
    desk.history = None
    desk.turn("No.", call("fetch"))
    assert desk.shop.log == ["charge 5"]
    assert desk.told[-1].startswith(DENIED)
