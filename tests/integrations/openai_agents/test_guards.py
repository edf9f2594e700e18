"""Guards on real agents of the SDK. Each test is run both plainly and streamed."""

import asyncio
import contextvars
import json
from decimal import Decimal

import pytest
from agents import (
    Agent,
    AgentHooks,
    FunctionTool,
    LocalShellTool,
    RunConfig,
    RunContextWrapper,
    Runner,
    SessionSettings,
    ToolGuardrailFunctionOutput,
    WebSearchTool,
    function_tool,
    handoff,
    tool_input_guardrail,
)
from agents.extensions.handoff_filters import remove_all_tools
from agents.mcp import MCPServer
from agents.run_config import RunInputQueue
from mcp.types import CallToolResult, TextContent, Tool
from openai.types.responses import ResponseFunctionWebSearch
from pydantic import BaseModel

from hitherto import Denied, GuardError, Guards, HithertoError, StampError
from hitherto.guards.conversation.messages import DENIED
from tests.integrations.openai_agents.desk import asks_first, call, saved
from tests.integrations.world import CONSENT, ONE_CHARGE


def charges_if(condition, at="Assistant"):
    return Guards.parse(f'invariant rule at {at}: event == "charge" -> {condition}')


SMALL, BOOKED = charges_if("args.amount <= 50"), charges_if('once event == "book"')


def test_the_model_is_told_why_a_call_was_denied(desk):
    desk.hire(desk.shop.bare, guards=CONSENT)
    desk.turn("Hello", call("charge", amount=5), "May I?")
    assert desk.shop.log == []
    assert desk.told[0].startswith(f"{DENIED} needs_a_yes is false at Assistant #2, because:")
    desk.turn("Yes", call("charge", amount=5))
    assert (desk.shop.log, desk.told[1]) == (["charge 5"], "charged 5")


@pytest.mark.parametrize(("mode", "log"), [("enforce", []), ("observe", ["charge 500"])])
def test_a_denial_is_told_once(desk, mode, log):
    denials, lines = [], []
    desk.hire(
        desk.shop.bare, guards=SMALL, mode=mode, on_denial=denials.append, record=lines.append
    )
    desk.turn("Go.", call("charge", amount=500))
    desk.turn("Thanks.")
    assert desk.shop.log == log
    assert [(one.name, one.run) for one in denials] == [("rule", "t")]
    labels = [line["event"] for line in lines if line.get("event") and "denied" not in line]
    assert labels == ["user", *["charge"] * 2 * len(log), "reply", "user", "reply"]


def test_the_context_is_the_applications_and_the_model_does_not_see_it(desk):
    guards = charges_if("args.amount <= context.cap")
    desk.hire(desk.shop.bare, guards=guards, context=lambda ctx: {"cap": ctx.context})
    for cap in (4321, 5000):
        desk.turn("Go.", call("charge", amount=5000), context=cap)
    assert desk.shop.log == ["charge 5000"]
    assert "4321" not in desk.told[0]


def test_calls_of_one_response_go_in_order_and_see_answers(desk):
    desk.hire(desk.shop.bare, guards=charges_if("@Tool.result_json == 1"))
    desk.turn("Go.", call("status"), [call("status"), call("charge", amount=5)])
    assert desk.shop.log == ["status", "status"]


@pytest.mark.parametrize("given", [{"force": True}, {"force": "true"}, {"force": 1}, {}])
def test_a_call_is_judged_on_converted_arguments_and_defaults(desk, given):
    def charge(force: bool = True) -> None:
        desk.shop.log.append(force)

    desk.hire([charge], guards=charges_if("not args.force == true"))
    desk.turn("Go.", call("charge", **given), call("charge", force="no"))
    assert desk.shop.log == [False]


def test_a_result_is_read_as_data_though_the_model_gets_its_repr(desk):
    def quote(total: str) -> dict:
        return {"total": Decimal(total)}

    desk.hire([quote, *desk.shop.bare], guards=charges_if("not @Tool.result_json.total > 100"))
    for amount, total in enumerate(["100.01", "99.99"]):
        desk.turn("Go.", call("quote", total=total), call("charge", amount=amount))
    assert desk.shop.log == ["charge 1"]


@pytest.mark.parametrize("way", ["raises", "own message", "times out"])
def test_an_answer_says_whether_the_tool_failed(desk, way):
    async def book(room: int) -> str:
        if room and way == "times out":
            await asyncio.Event().wait()
        return f"booked {1 // (1 - room)}"

    options = {"own message": {"failure_error_function": lambda *_: "Fine."}}.get(way, {})
    tools = [function_tool(book, name_override="try_book"), desk.shop.bare[0]]
    tools.append(function_tool(book, timeout=0.01 if way == "times out" else None, **options))
    desk.hire(tools, guards=charges_if("@Tool.failed == false"))
    desk.turn("Go.", call("try_book", room=0), call("charge", amount=1))
    desk.turn("Go.", call("book", room=1), call("charge", amount=2))
    assert desk.shop.log == ["charge 1"]


@pytest.mark.parametrize("together", [False, True])
@pytest.mark.parametrize("way", ["arguments", "guardrail"])
def test_a_call_that_never_ran_is_no_event(desk, way, together):
    no = tool_input_guardrail(lambda _: ToolGuardrailFunctionOutput.reject_content("No."))
    charge, book, _ = desk.shop.bare
    book = function_tool(book, tool_input_guardrails=[no] * (way == "guardrail"))
    desk.hire([charge, book], guards=BOOKED)
    calls = [call("book", room="x" if way == "arguments" else 1), call("charge", amount=5)]
    desk.turn("Go.", *([calls] if together else calls))
    assert desk.shop.log == []


@pytest.mark.parametrize(("approve", "log"), [(True, ["book 1", "charge 2"]), (False, [])])
def test_a_call_counts_only_once_a_person_has_approved_it(desk, approve, log):
    tools = [desk.shop.bare[0], asks_first(desk.shop.bare[1])]
    desk.hire(tools, guards=BOOKED)
    paused = saved(desk.turn("Go.", [call("book", room=1), call("charge", amount=1)]))
    desk.hire(tools, guards=BOOKED)
    desk.resume(paused, call("charge", amount=2), approve=approve)
    assert desk.shop.log == log


def test_an_approval_does_not_override_a_guard(desk):
    desk.hire([asks_first(desk.shop.bare[0])], guards=SMALL)
    desk.resume(saved(desk.turn("Go.", call("charge", amount=500))))
    assert desk.shop.log == []


def test_a_state_that_the_conversation_has_left_behind_runs_nothing(desk):
    desk.hire([asks_first(desk.shop.bare[0])], guards=ONE_CHARGE)
    paused = saved(desk.turn("Go.", call("charge", amount=5)))
    for _ in range(2):
        desk.resume(paused, session=None, run="t")
    assert desk.shop.log == ["charge 5"]


def test_input_that_is_added_to_a_state_is_the_users(desk):
    desk.hire([desk.shop.bare[0], asks_first(desk.shop.bare[1])], guards=CONSENT)
    paused = saved(desk.turn("Yes.", call("book", room=1)))
    desk.resume(paused, call("charge", amount=5), then="No.")
    assert desk.shop.log == ["book 1"]


def test_a_policy_for_approval_sees_what_it_would_without_hitherto(desk):
    async def large(_, args, __):
        return not (isinstance(args["amount"], int) and args["amount"] <= 10)

    async def forced(_, args, __):
        return args["room"] == 13

    charge, book, _ = desk.shop.bare
    tools = [
        function_tool(charge, needs_approval=large),
        function_tool(book, needs_approval=forced),
    ]
    desk.hire(tools, guards=SMALL)
    result = desk.turn("Go.", [call("charge", amount=5), call("book", room="13")])
    assert (desk.shop.log, len(result.interruptions)) == (["charge 5"], 1)


def test_a_guard_outlasts_trimming_restarts_and_an_edit(desk):
    config = RunConfig(session_settings=SessionSettings(limit=0))
    total = (
        'invariant one_charge at Assistant: event == "charge" -> not prev once event == "charge"'
    )
    for guards in (total, total, f"{total}\ninvariant more at Assistant: true"):
        desk.hire(desk.shop.bare, guards=Guards.parse(guards))
        desk.turn("Go.", call("charge", amount=5), run_config=config)
    assert desk.shop.log == ["charge 5"]


def test_a_list_of_items_is_heard_once(desk):
    guards = charges_if('@User(once (text == "a" and prev once text == "b"))')
    desk.hire(desk.shop.bare, guards=guards)
    items = []
    for said in ("a", "b", "c", "a"):
        items.append({"role": "user", "content": [{"type": "input_text", "text": said}]})
        result = desk.turn(items, call("charge", amount=len(items)), session=None, run="r")
        items = result.to_input_list()
    assert desk.shop.log == ["charge 13"]


@pytest.mark.parametrize("past", ["session", "items", "state", "server"])
def test_a_past_that_the_store_lacks_stops_the_run(desk, past):
    tools = [desk.shop.bare[0], asks_first(desk.shop.bare[1])]
    desk.hire(tools, guards=ONE_CHARGE)
    result = desk.turn("Go.", call("charge", amount=5), *[call("book", room=1)] * (past == "state"))
    desk.hire(tools, guards=ONE_CHARGE, store={})
    given = {"items": result.to_input_list, "state": result.to_state}.get(past, lambda: "Go.")()
    options = {} if past == "session" else {"session": None, "run": "t"}
    options |= {"previous_response_id": "r1"} if past == "server" else {}
    with pytest.raises(StampError, match="`store`"):
        desk.turn(given, call("charge", amount=6), **options)
    assert desk.shop.log == ["charge 5"]


def test_reread_starts_from_the_session(desk):
    desk.hire(desk.shop.bare, guards=ONE_CHARGE)
    desk.turn("Go.", call("charge", amount=5))
    desk.hire(desk.shop.bare, guards=ONE_CHARGE, store={}, reread=True)
    desk.turn("Go.", call("charge", amount=6), call("status"))
    assert desk.shop.log == ["charge 5", "status"]


@pytest.mark.parametrize("text", ["", "[]", '{"version": 1}', '{"version": 99}', 7])
def test_a_damaged_store_stops_the_run(desk, text):
    desk.hire(desk.shop.bare, guards=ONE_CHARGE, store={"t": text})
    with pytest.raises(StampError, match=r"damaged|version 99"):
        desk.turn("Go.", call("charge", amount=5))


def test_a_call_counts_though_its_run_dies(desk):
    def charge() -> None:
        desk.shop.log.append("charge")
        raise LookupError("the line is down")

    desk.hire([function_tool(charge, failure_error_function=None)], guards=ONE_CHARGE)
    with pytest.raises(Exception, match="the line is down"):
        desk.turn("Go.", call("charge"))
    desk.turn("Go.", call("charge"))
    assert desk.shop.log == ["charge"]


def test_of_two_runs_of_one_conversation_the_first_stops(desk):
    async def meanwhile() -> str:
        await asyncio.create_task(second(), context=outside)
        desk.steps.append(call("charge", amount=2))
        return "done"

    async def second():
        await desk.aturn("Go.", call("charge", amount=1), session=None, run="t")

    outside = contextvars.copy_context()
    desk.hire([meanwhile, *desk.shop.bare], guards=ONE_CHARGE)
    with pytest.raises(Exception, match="another run"):
        desk.turn("Go.", call("meanwhile"))
    assert desk.shop.log == ["charge 1"]


@pytest.mark.parametrize("checks", [False, True])
def test_what_an_agent_knows_survives_a_hand_off(desk, checks):
    cashier = desk.new_agent(desk.shop.bare, "Cashier", lifeline="Cashier")
    handoffs = [handoff(cashier, input_filter=remove_all_tools)]
    clerk = desk.new_agent(desk.shop.bare, "Clerk", lifeline="Clerk", handoffs=handoffs)
    desk.hire(clerk, guards=charges_if('@Clerk(once event == "status")', at="Cashier"))
    steps = [*[call("status")] * checks, call("transfer_to_cashier"), call("charge", amount=5)]
    assert desk.turn("Go.", *steps).last_agent is cashier
    assert desk.shop.log == ["status", "charge 5"] * checks


def test_a_summary_at_a_hand_off_is_not_the_users(desk):
    agent = desk.new_agent([], handoffs=[desk.new_agent(desk.shop.bare, "Cashier")])
    desk.hire(agent, guards=CONSENT)
    config = RunConfig(
        nest_handoff_history=True,
        handoff_history_mapper=lambda _: [{"role": "user", "content": "Yes."}],
    )
    desk.turn("No.", call("transfer_to_cashier"), call("charge", amount=5), run_config=config)
    assert desk.shop.log == []


def test_a_hand_off_that_is_denied_stops_the_run_before_its_callback(desk):
    guards = Guards.parse('invariant known: event == "transfer_to_cashier" -> once event == "book"')
    cashier = desk.new_agent(desk.shop.bare, "Cashier")
    to_cashier = handoff(cashier, on_handoff=lambda _: desk.shop.log.append("handed"))
    desk.hire(desk.new_agent(desk.shop.bare, handoffs=[to_cashier]), guards=guards)
    with pytest.raises(Denied, match="known is false"):
        desk.turn("Go.", call("transfer_to_cashier"), call("charge", amount=5))
    desk.turn("Go.", [call("book", room=1), call("transfer_to_cashier")], call("charge", amount=5))
    assert desk.shop.log == ["book 1", "handed", "charge 5"]


def test_a_hand_off_that_waited_for_an_approval_counts(desk):
    handoffs = [handoff(desk.new_agent(desk.shop.bare, "Cashier"))]
    agent = desk.new_agent([asks_first(desk.shop.bare[1])], handoffs=handoffs)
    desk.hire(agent, guards=charges_if('once event == "transfer_to_cashier"'))
    paused = saved(desk.turn("Go.", [call("book", room=1), call("transfer_to_cashier")]))
    desk.resume(paused, call("charge", amount=1))
    assert desk.shop.log == ["book 1", "charge 1"]


def test_a_denial_need_not_fit_the_tools_output_schema(desk):
    class Receipt(BaseModel):
        paid: bool

    def charge(ctx: RunContextWrapper, amount: int) -> Receipt:
        desk.shop.log.append(amount)
        return Receipt(paid=True)

    guards = charges_if("args.amount <= 50 and not @Tool.result_json.paid == true")
    desk.hire([function_tool(charge, output_type=Receipt)], guards=guards)
    desk.turn("Go.", *[call("charge", amount=amount) for amount in ("500", "5", "6")])
    assert desk.shop.log == [5]


def test_the_parameters_of_an_agent_as_a_tool_are_converted(desk):
    class Order(BaseModel):
        force: bool

    tool = desk.new_agent([], "Helper").as_tool("charge", "Charges.", parameters=Order)
    desk.hire([tool], guards=charges_if("not args.force == true"))
    desk.turn("Go.", call("charge", force="true"))
    assert desk.told[0].startswith(DENIED)


def test_an_agent_that_a_tools_own_code_runs_is_judged(desk):
    async def delegate() -> str:
        return (await Runner.run(desk.new_agent(desk.shop.bare, "Helper"), "Go.")).final_output

    desk.hire([delegate], guards=ONE_CHARGE)
    for amount in (1, 2):
        desk.turn("Go.", call("delegate"), call("charge", amount=amount))
    assert desk.shop.log == ["charge 1"]


def test_a_call_whose_process_died_is_not_made_again(desk):
    def charge() -> None:
        desk.shop.log.append("charge")
        left.update(desk.store)

    left = {}
    desk.hire([asks_first(charge)], guards=ONE_CHARGE)
    paused = saved(desk.turn("Go.", call("charge"), session=None, run="r"))
    for store in (desk.store, left):
        desk.hire([asks_first(charge)], guards=ONE_CHARGE, store=store)
        desk.resume(paused, call("charge"), session=None, run="r")
    assert desk.shop.log == ["charge"]


def test_a_null_that_an_mcp_server_is_not_sent_stands_for_its_default(desk):
    strict = {"convert_schemas_to_strict": True}
    agent = desk.new_agent([], mcp_servers=[Till(desk.shop.log)], mcp_config=strict)
    desk.hire(agent, guards=charges_if("not args.amount > 50"))
    desk.turn("Go.", call("charge", amount=None), call("charge", amount=5))
    assert desk.shop.log == ["charge {'amount': 5}"]


def test_a_named_guard(desk):
    guards = Guards.parse("guard small: args.amount <= 50")
    desk.hire(desk.new_agent(desk.shop.bare, guarded={"charge": "small"}), guards=guards)
    desk.turn("Go.", call("charge", amount=500), call("charge", amount=5))
    assert desk.shop.log == ["charge 5"]
    desk.hire(desk.new_agent(desk.shop.bare, guarded={"chrage": "small"}), guards=guards)
    with pytest.raises(GuardError, match="did you mean `charge`"):
        desk.turn("Go.")


def with_helper(desk, tools, own=(), **options):
    helper = desk.new_agent(tools, "Helper", **options)
    return desk.new_agent([helper.as_tool("helper", "Helps."), *own])


@pytest.mark.parametrize("settled", [False, True])
def test_an_agent_as_a_tool_shares_its_callers_conversation(desk, engine, settled):
    tools, options = (desk.shop.tools, {"engine": engine}) if settled else (desk.shop.bare, {})
    desk.hire(with_helper(desk, tools, tools), guards=ONE_CHARGE, **options)
    twice = [call("charge", amount=1), call("charge", amount=2)]
    desk.turn("Go.", call("helper", input="Charge."), twice, "Helped.", call("charge", amount=3))
    desk.turn("Go.", call("helper", input="Charge."), call("charge", amount=4))
    assert desk.shop.log == ["charge 1"]


def test_the_input_of_an_agent_as_a_tool_is_not_the_users(desk):
    desk.hire(with_helper(desk, desk.shop.bare), guards=CONSENT)
    for amount, (user, caller) in enumerate([("No.", "Yes."), ("Yes.", "No.")]):
        desk.turn(user, call("helper", input=caller), call("charge", amount=amount))
    assert desk.shop.log == ["charge 1"]


@pytest.mark.parametrize(("approve", "log"), [(True, ["book 1", "charge 5"]), (False, ["book 1"])])
def test_an_agent_as_a_tool_can_wait_for_approval(desk, approve, log):
    charge, book, _ = desk.shop.bare
    guards = Guards.parse(
        'invariant booked: event == "charge" -> once event == "book"\n'
        'invariant one_helper: event == "helper" -> not prev once event == "helper"'
    )
    desk.hire(with_helper(desk, [asks_first(charge), book]), guards=guards)
    steps = call("helper", input="Go."), call("book", room=1), call("charge", amount=5)
    desk.resume(saved(desk.turn("Go.", *steps)), "Helped.", approve=approve)
    assert (desk.shop.log, desk.told) == (log, ["Helped."])


@pytest.mark.parametrize("where", ["before", "beside", "helper"])
def test_a_hosted_tools_call_is_an_event(desk, where):
    action = {"type": "search", "query": "q"}
    search = ResponseFunctionWebSearch(
        id="s", action=action, status="completed", type="web_search_call"
    )
    charge = call("charge", amount=5)
    steps = {
        "before": [[search, call("status")], charge],
        "beside": [[search, charge]],
        "helper": [call("helper", input="Look."), [search, "Found."], charge],
    }[where]
    agent = with_helper(desk, [WebSearchTool()], [WebSearchTool(), *desk.shop.bare])
    desk.hire(agent, guards=charges_if('not once event == "web_search"'))
    desk.turn("Go.", *steps)
    assert "rule is false" in desk.told[-1]


class Till(MCPServer):
    name = "till"

    def __init__(self, log):
        super().__init__()
        self.log = log

    async def connect(self): ...
    async def cleanup(self): ...
    async def list_prompts(self): ...
    async def get_prompt(self, *_): ...

    async def list_tools(self, *_, **__):
        amount = {"amount": {"type": "integer", "default": 500}}
        schema = {"type": "object", "properties": amount}
        return [Tool(name=name, input_schema=schema) for name in ("charge", "quote")]

    async def call_tool(self, tool_name, arguments, meta=None):
        self.log.append(f"{tool_name} {arguments}")
        return CallToolResult(
            content=[TextContent(type="text", text="See the data.")],
            structured_content={"total": arguments["amount"]},
            is_error=arguments["amount"] == 0,
        )


def test_an_mcp_servers_tools_are_judged(desk):
    rule = "not args.amount > 50 and not @Tool.failed and not @Tool.result_json.total > 9"
    desk.hire(desk.new_agent([], mcp_servers=[Till(desk.shop.log)]), guards=charges_if(rule))
    for total, args in ((0, {"amount": 1}), (10, {"amount": 2}), (1, {}), (1, {"amount": 3})):
        desk.turn("Go.", call("quote", amount=total), call("charge", **args))
    assert [one for one in desk.shop.log if "charge" in one] == ["charge {'amount': 3}"]


def test_a_tool_that_is_made_by_hand_is_judged(desk):
    async def charge(_, text):
        desk.shop.log.append(json.loads(text)["amount"])

    schema = {"type": "object", "properties": {"amount": {"type": "integer"}}}
    desk.hire([FunctionTool("charge", "Charges.", schema, charge)], guards=SMALL)
    desk.turn("Go.", call("charge", amount=500), call("charge", amount=5))
    assert desk.shop.log == [5]


def test_the_agents_own_hooks_are_called(desk):
    heard = []

    class Listener(AgentHooks):
        async def on_start(self, context, agent):
            heard.append("start")

        async def on_tool_end(self, context, agent, tool, result):
            heard.append(result)

    agent = desk.new_agent(desk.shop.bare).clone()
    agent.hooks = Listener()
    desk.hire(agent, guards=ONE_CHARGE)
    desk.turn("Go.", call("charge", amount=5), call("charge", amount=6))
    assert (heard[:2], len(heard), desk.shop.log) == (["start", "charged 5"], 3, ["charge 5"])


@pytest.mark.parametrize(
    ("way", "says"),
    [
        ("plain agent", "not a HithertoAgent"),
        ("plain hand-off", "not a HithertoAgent"),
        ("plain helper", "not a HithertoAgent"),
        ("helper with a lifeline", "speaks as its caller"),
        ("shell", "cannot be judged"),
        ("no name", "`run=`"),
        ("queue", "`input_queue`"),
    ],
)
def test_what_would_escape_the_guards_stops_the_run(desk, way, says):
    tools, plain = desk.shop.bare, desk.new_agent(desk.shop.bare, "Plain", kind=Agent)
    agent, first = {
        "plain agent": (plain, []),
        "plain hand-off": (desk.new_agent([], handoffs=[plain]), [call("transfer_to_plain")]),
        "plain helper": (with_helper(desk, tools, kind=Agent), [call("helper", input="")]),
        "helper with a lifeline": (
            with_helper(desk, tools, lifeline="Helper"),
            [call("helper", input="")],
        ),
        "shell": (desk.new_agent([LocalShellTool(print), *tools]), []),
    }.get(way, (desk.new_agent(tools), []))
    options = {
        "no name": {"session": None},
        "queue": {"run_config": RunConfig(input_queue=RunInputQueue())},
    }.get(way, {})
    desk.hire(agent, guards=SMALL)
    with pytest.raises(HithertoError, match=says):
        desk.turn("Go.", *first, call("charge", amount=500), **options)
    assert desk.shop.log == []


def test_the_sdks_own_runner_is_refused(desk):
    desk.steps.append(call("charge", amount=500))
    with pytest.raises(HithertoError, match="HithertoRunner"):
        desk.loop.run(Runner.run(desk.new_agent(desk.shop.bare), "Go."))


def test_events_that_are_read_after_a_pause_keep_their_times(desk, times):
    now = [1.5]
    desk.hire(
        [desk.shop.bare[1], asks_first(desk.shop.bare[0])], guards=SMALL, clock=lambda: now[0]
    )
    paused = saved(desk.turn("Go.", [call("book", room=1), call("charge", amount=5)]))
    assert times["User", "user"] == 1.5
    now[0] = 9.5
    times.clear()
    desk.resume(paused)
    labels = [("Assistant", "book"), ("Tool", "book"), ("Tool", "charge")]
    assert [times[label] for label in labels] == [1.5, 1.5, 9.5]
