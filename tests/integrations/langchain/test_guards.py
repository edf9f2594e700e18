"""Guards on LangGraph's tool calls."""

import inspect
import threading

import pytest
from langchain.agents.middleware import (
    HumanInTheLoopMiddleware,
    PIIMiddleware,
    ToolRetryMiddleware,
    wrap_tool_call,
)
from langchain_core.messages import AIMessage, convert_to_openai_messages
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command

from hitherto import GuardError, Guards, HithertoError
from hitherto.guards.conversation.messages import DENIED
from hitherto.integrations._agents.status_messages import OUT_OF_TURN
from hitherto.integrations.langchain import HithertoMiddleware, HithertoState
from tests.integrations import transcripts
from tests.integrations.langchain.graphs import THREAD, Script, Stack, call, tool_node
from tests.integrations.world import CONSENT, ONE_CHARGE, Shop

SMALL = Guards.parse('invariant small at Assistant: event == "charge" -> args.amount <= 10')


def test_the_model_is_told_why_a_call_was_denied(stack):
    shop, model = Shop(), Script(call("charge", amount=5), "May I?", call("charge", amount=5))
    graph = stack.build(model, shop.bare, HithertoMiddleware(guards=CONSENT))
    state = stack.run(graph, "Hello")
    assert shop.log == []
    assert model.shown[-1][-1].status == "error"
    assert model.told[0].startswith(f"{DENIED} needs_a_yes is false at Assistant #2, because:")
    assert '@User.text = "Hello"' in model.told[0]
    stack.run(graph, state | {"messages": [*state["messages"], "Yes"]})
    assert (shop.log, model.told[1]) == (["charge 5"], "charged 5")


@pytest.mark.slow
def test_check_makes_the_same_decisions_on_the_transcript(stack, tmp_path):
    counts = []
    for seed in range(4):
        ran, model = [], Script()
        ours = HithertoMiddleware(guards=transcripts.GUARDS)
        graph = stack.build(model, transcripts.tools(ran), ours, checkpointer=InMemorySaver())
        for prompt, responses in transcripts.conversation(
            seed + 10 * stack.node + 20 * bool(stack.loop)
        ):
            model.steps += [
                AIMessage(text, tool_calls=[call(name, str(a["n"]), **a) for name, a in calls])
                for text, calls in responses
            ]
            state = stack.run(graph, prompt, THREAD)
        transcript = convert_to_openai_messages(state["messages"])
        counts.append(transcripts.assert_check_agrees(transcript, ran, tmp_path / "chat.json"))
    assert min(map(sum, zip(*counts, strict=True))) >= 10


@pytest.mark.parametrize("stored_as_text", [False, True])
def test_a_denied_call_leaves_no_event(stack, stored_as_text):
    guards = Guards.parse(
        'invariant small at Assistant: event == "book" -> args.room < 10\n'
        'invariant booked at Assistant: event == "charge" -> once event == "book"'
    )
    shop, model = Shop(), Script(call("book", room=12), "Sorry.", call("charge", amount=5))
    graph = stack.build(model, shop.bare, HithertoMiddleware(guards=guards))
    history = stack.run(graph)["messages"]
    history = convert_to_openai_messages(history) if stored_as_text else history
    stack.run(graph, {"messages": [*history, "Again."]})
    assert shop.log == []
    assert "booked is false" in model.told[1]


def test_parallel_calls_are_events_in_the_messages_order():
    """They reach the middleware in reverse, and may overlap."""
    shop, done = Shop(), {n: threading.Event() for n in (1, 2, 3, 4)}
    done[4].set()

    @wrap_tool_call
    def last_first(request, handler):
        amount = request.tool_call["args"]["amount"]
        assert done[amount + 1].wait(60)
        answer = handler(request)
        done[amount].set()
        return answer

    model = Script([call("charge", amount=n) for n in (1, 2, 3)])
    ours = HithertoMiddleware(guards=ONE_CHARGE, parallel=["charge"])
    stack = Stack()
    stack.run(stack.build(model, shop.bare, ours, others=[last_first]))
    assert shop.log == ["charge 1"]
    assert [text.startswith(DENIED) for text in model.told] == [False, True, True]


@pytest.mark.parametrize("most", [None, 1, 2])
def test_the_calls_of_a_message_run_in_its_order(stack, most):
    shop, model = Shop(), Script([call("charge", amount=n) for n in range(8)])
    graph = stack.build(model, shop.bare, HithertoMiddleware(guards=SMALL))
    stack.run(graph, config={"max_concurrency": most})
    assert shop.log == [f"charge {n}" for n in range(8)]


def test_twins_with_one_id_are_two_events(stack):
    shop, model = Shop(), Script([call("charge", "same", amount=5) for _ in range(2)])
    stack.run(stack.build(model, shop.bare, HithertoMiddleware(guards=ONE_CHARGE)))
    assert shop.log == ["charge 5"]


def test_a_named_guard_holds_its_tool_only(stack):
    guards = Guards.parse('guard agreed: @User.text == "Yes"')
    shop, model = Shop(), Script([call("book", room=1), call("charge", amount=5)])
    ours = HithertoMiddleware(guards=guards, guarded={"charge": "agreed"})
    stack.run(stack.build(model, shop.bare, ours))
    assert shop.log == ["book 1"]
    assert "agreed is false" in model.told[1]


def test_what_cannot_be_denied_is_reported(stack):
    guards = Guards.parse('invariant polite at Assistant: event == "reply" -> text != "No."')
    seen, shop = [], Shop()
    model = Script(AIMessage("No.", tool_calls=[call("status")]), call("status"), call("status"))
    stack.run(
        stack.build(model, shop.bare, HithertoMiddleware(guards=guards, on_violation=seen.append))
    )
    assert [(one.name, one.index) for one in seen] == [("polite", 2)]
    assert len(shop.log) == 3


def test_an_argument_outside_its_declared_type_is_denied(stack):
    guards = Guards.parse(
        "var args.amount: 1 | 5\n"
        'invariant small at Assistant: event == "charge" -> not args.amount > 10'
    )
    shop, model = Shop(), Script(call("charge", amount=7), call("charge", amount=5))
    stack.run(stack.build(model, shop.bare, HithertoMiddleware(guards=guards)))
    assert shop.log == ["charge 5"]
    assert model.told[0].startswith(DENIED)


def reviewed(stack, ours, steps, mode, **decision):
    """Runs a turn in which a person decides on a charge. Gives the log, and the model's answers."""
    shop, model = Shop(), Script(*steps)
    person = HumanInTheLoopMiddleware({"charge": True}, interrupt_mode=mode)
    graph = stack.build(model, shop.bare, ours, others=[person], checkpointer=InMemorySaver())
    (question,) = stack.run(graph, config=THREAD)["__interrupt__"]
    answer = {question.id: decision} if mode == "per_call" else {"decisions": [decision]}
    stack.run(graph, Command(resume=answer), THREAD)
    return shop.log, model.told


@pytest.mark.parametrize("mode", ["batched", "per_call"])
@pytest.mark.parametrize(("asked", "edited", "log"), [(5, 50, []), (50, 5, ["charge 5", "book 1"])])
def test_a_call_is_judged_as_a_person_edited_it(agent_stack, mode, asked, edited, log):
    guards = Guards.parse(
        'invariant small at Assistant: event == "charge" -> args.amount <= 10\n'
        'invariant paid at Assistant: event == "book" -> @Tool.args.amount == 5'
    )
    steps = call("charge", amount=asked), call("book", room=1)
    edit = {"type": "edit", "edited_action": {"name": "charge", "args": {"amount": edited}}}
    assert reviewed(agent_stack, HithertoMiddleware(guards=guards), steps, mode, **edit)[0] == log


def test_a_rejected_call_holds_up_no_later_one(agent_stack):
    ours = HithertoMiddleware(guards=SMALL, patience=600)
    steps = [[call("charge", amount=5), call("book", room=1)]]
    assert reviewed(agent_stack, ours, steps, "batched", type="reject")[0] == ["book 1"]


def test_a_call_waits_with_one_that_waits_for_a_person(agent_stack):
    ours = HithertoMiddleware(guards=SMALL, patience=600)
    steps = [[call("charge", amount=5), call("book", room=1)]]
    log, _ = reviewed(agent_stack, ours, steps, "per_call", type="approve")
    assert log == ["charge 5", "book 1"]


def test_a_call_does_not_overtake_one_that_is_held_and_is_no_event():
    guards = Guards.parse(
        'invariant booked at Assistant: event == "status" -> once event == "book"'
    )
    refused = threading.Event()

    @wrap_tool_call
    def hold(request, handler):
        if request.tool_call["name"] == "charge":
            assert refused.wait(60)
        answer = handler(request)
        refused.set()
        return answer

    shop, model = Shop(), Script([call("charge", amount=5), call("book", room=1)], call("status"))
    ours = HithertoMiddleware(guards=guards, patience=0.01)
    Stack().run(Stack().build(model, shop.bare, ours, others=[hold]))
    assert (shop.log, model.told[:2]) == (["charge 5"], ["charged 5", OUT_OF_TURN])
    assert "booked is false" in model.told[2]


def test_a_call_that_other_middleware_repeats_is_one_event(agent_stack):
    faults = [ConnectionError()]

    def charge() -> str:
        """Charges."""
        if faults:
            raise faults.pop()
        return "charged"

    shop, model = Shop(), Script([call("charge"), call("book", room=1)])
    graph = agent_stack.build(
        model,
        [charge, inspect.unwrap(shop.book)],
        HithertoMiddleware(guards=ONE_CHARGE),
        others=[ToolRetryMiddleware(initial_delay=0, jitter=False)],
    )
    agent_stack.run(graph)
    assert model.told[0] == "charged"
    assert (shop.log, model.told[1]) in [(["book 1"], "booked 1"), ([], OUT_OF_TURN)]


def test_the_guards_read_an_answer_as_other_middleware_left_it(agent_stack):
    def whose() -> str:
        """Finds the customer."""
        return "ann@example.com"

    guards = Guards.parse(
        'invariant i at Assistant: event == "charge" -> @Tool.result matches "REDACTED"'
    )
    shop, model = Shop(), Script(call("whose"), call("charge", amount=5))
    ours = HithertoMiddleware(guards=guards)
    redactor = PIIMiddleware("email", apply_to_tool_results=True)
    agent_stack.run(agent_stack.build(model, [whose, *shop.bare], ours, others=[redactor]))
    assert model.told == ["[REDACTED_EMAIL]", "charged 5"]


def test_answers_are_still_streamed_and_returned_directly():
    last = tool(Shop().bare[0], return_direct=True)
    model = Script([call("charge", amount=5), call("charge", amount=7)])
    graph = Stack().build(model, [last], HithertoMiddleware(guards=SMALL))
    streamed = [one for one, _ in graph.stream({"messages": ["Go."]}, stream_mode="messages")]
    assert sorted(one.content for one in streamed if one.type == "tool") == [
        "charged 5",
        "charged 7",
    ]
    assert len(model.shown) == 1


@pytest.mark.parametrize("mode", ["batched", "per_call"])
@pytest.mark.parametrize(("edited", "log"), [(50, []), (7, ["charge 7"])])
def test_middleware_after_it_in_the_list_still_comes_first(agent_stack, mode, edited, log):
    shop, person = Shop(), HumanInTheLoopMiddleware({"charge": True}, interrupt_mode=mode)
    others = [HithertoMiddleware(guards=SMALL), ToolRetryMiddleware()]
    model = Script(call("charge", amount=5))
    graph = agent_stack.build(model, shop.bare, person, others=others, checkpointer=InMemorySaver())
    agent_stack.run(graph, config=THREAD)
    edit = {"type": "edit", "edited_action": {"name": "charge", "args": {"amount": edited}}}
    answer = edit if mode == "per_call" else {"decisions": [edit]}
    agent_stack.run(graph, Command(resume=answer), THREAD)
    assert shop.log == log


@pytest.mark.parametrize(
    ("schema", "options", "complaint"),
    [(MessagesState, {}, "use HithertoState"), (HithertoState, {"messages_key": "chat"}, "`chat`")],
)
def test_a_graph_that_is_wired_wrongly_runs_no_tool(schema, options, complaint):
    shop = Shop()
    node = tool_node(shop.bare, HithertoMiddleware(guards=SMALL, **options))
    graph = StateGraph(schema).add_node("tools", node).add_edge(START, "tools").compile()
    with pytest.raises(HithertoError, match=complaint):
        graph.invoke({"messages": [AIMessage("", tool_calls=[call("charge", amount=5)])]})
    assert shop.log == []


def test_misspelt_tools_are_pointed_out(stack, caplog):
    def run(text, **options):
        ours = HithertoMiddleware(guards=Guards.parse(text), **options)
        stack.run(stack.build(Script(call("status"), call("status")), Shop().bare, ours))

    with pytest.raises(GuardError, match="did you mean `charge`"):
        run("guard g: true", guarded={"chrage": "g"})
    run('invariant i at Assistant: event not in ["charge", "charge_card", "deploy"]')
    assert caplog.messages == []
    run('invariant i at Assistant: event != "charge_card"')
    run('invariant i at Assistant: event not in ["charge", "charges"]')
    assert caplog.messages == [
        f"the guards name `{name}`, and the agent has no such tool; did you mean `charge`?"
        for name in ("charge_card", "charges")
    ]


@pytest.mark.parametrize(
    ("options", "error", "complaint"),
    [
        ({}, TypeError, "give `guards`"),
        ({"guards": "consent.cpl"}, TypeError, "Guards.load"),
        ({"engine": ":memory:"}, TypeError, "is an Engine"),
        ({"guards": SMALL, "parallel": "look"}, TypeError, "list of tools"),
        ({"guards": SMALL, "mode": "watch"}, ValueError, "observe"),
        ({"guards": SMALL, "context": {"tier": 1}}, TypeError, "`context` must be a function"),
        ({"guards": SMALL, "run": str}, TypeError, "for the engine's guards"),
        ({"guards": SMALL, "patience": 0}, HithertoError, "seconds"),
        ({"guards": SMALL, "guarded": {"charge": "smal"}}, GuardError, "did you mean `small`"),
        ({"guards": SMALL, "lifeline": "assistant"}, GuardError, "another lifeline"),
        ({"guards": SMALL, "lifeline": "Tool"}, GuardError, "cannot be an agent's"),
        ({"guards": SMALL, "lifeline": "Cashier"}, GuardError, "at Cashier, so no call would be"),
        ({"guards": Guards.parse("guard g at A: p"), "lifeline": "A"}, GuardError, "no call would"),
        ({"guards": Guards.parse("guard g: p")}, GuardError, "no call would be checked"),
    ],
)
def test_bad_options(options, error, complaint):
    with pytest.raises(error, match=complaint):
        HithertoMiddleware(**options)


@pytest.mark.parametrize(
    "source",
    [
        'invariant i at Cashier: @Clerk(once event == "verify")',
        "lifelines User, Tool, Clerk, Cashier\ninvariant i at Cashier: seen p",
        'invariant i at Cashier: seen (on(Clerk) and event == "verify")',
    ],
)
def test_an_agent_that_is_only_watched_needs_no_invariant(source):
    guards = Guards.parse(source)
    assert HithertoMiddleware(guards=guards, lifeline="Clerk").state_schema
    with pytest.raises(GuardError, match="Clark"):
        HithertoMiddleware(guards=guards, lifeline="Clark")


def test_a_call_of_a_tool_that_the_agent_only_describes_is_judged(agent_stack):
    described = {"name": "charge", "description": "Runs elsewhere.", "parameters": {}}
    model = Script(call("charge", amount=500))
    agent_stack.run(agent_stack.build(model, [described], HithertoMiddleware(guards=SMALL)))
    assert "small is false" in model.told[0]
