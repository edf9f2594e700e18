"""A workflow on an engine with guards (W37), and the tools that only a statement may call (W36)."""

import asyncio
import contextlib
import threading
from decimal import Decimal

import pytest

from hitherto import Denied, Engine, FileTools, GuardError, Guards, RunFailed, WorkflowError
from hitherto.holes import evaluate
from tests.settlement.conftest import open_engine  # noqa: F401
from tests.settlement.guarded.shop import CAP, ONCE, Shop
from tests.workflows.sources import flow_of

LIMIT = 'invariant limit at Assistant: event == "refund" -> args.amount <= context.most'


@pytest.fixture
def shop():
    return Shop()


@pytest.fixture
def guarded(shop, open_engine):  # noqa: F811
    def make(text, body, **names):
        flow = flow_of(body, tools=shop.tools, refund=shop.refund, **names)
        return flow.using(ledger=shop.open(open_engine, text))

    return make


def test_a_denied_call_fails_its_action_which_has_no_effect(shop, guarded):
    def pay():
        shop.charge(1)
        shop.refund(500)

    with pytest.raises(RunFailed, match="A failed in `pay`: its call of `refund` was d") as failure:
        asyncio.run(guarded(CAP, "with A:\n    refund(5)\n    pay()", pay=pay)())
    error = failure.value
    assert isinstance(error, Denied)
    assert (error.name, error.tool, error.action, error.line) == ("cap", "refund", "pay", 5)
    assert "\n  args.amount <= 50 is false: args.amount = 500" in str(error)
    assert shop.log == [("refund", 5)]


def test_all_lifelines_share_the_runs_past_and_runs_do_not(shop, guarded):
    flow = guarded(ONCE, "with A:\n    refund(1)\nA.send(to=B)\nwith B:\n    refund(2)")
    for _ in "ab":
        with pytest.raises(Denied) as failure:
            asyncio.run(flow())
        assert failure.value.lifeline == "B"
        assert not shop.allows(shop.refund, 3, run=failure.value.run)
    assert shop.log == [("refund", 1)] * 2


@pytest.mark.parametrize("call", ["await on_the_loop()", "in_a_thread()"])
def test_lifelines_think_at_once_and_only_one_refunds(shop, guarded, call):
    thinking, barrier = [], threading.Barrier(3)

    def pay():
        with contextlib.suppress(Denied):
            shop.refund(1)

    async def on_the_loop():
        thinking.append(None)
        while len(thinking) < 3:
            await asyncio.sleep(0)
        pay()
        await asyncio.sleep(0)

    def in_a_thread():
        thinking.append(None)
        if len(thinking) <= 3:
            barrier.wait(50)
        pay()

    body = "".join(f"with {name}:\n    {call}\n" for name in "ABC")
    asyncio.run(guarded(ONCE, body, on_the_loop=on_the_loop, in_a_thread=in_a_thread)())
    assert shop.log == [("refund", 1)]


def test_the_guards_get_the_context_with_exact_numbers(shop, guarded):
    flow = guarded(LIMIT, "with A:\n    refund(1)")
    asyncio.run(flow.using(context={"most": 1})())
    with pytest.raises(Denied):
        asyncio.run(flow.using(context={"most": Decimal("0.99999999999999999999")})())
    assert shop.log == [("refund", 1)]


def test_a_resumed_run_keeps_its_context_and_its_guards(shop, tmp_path):
    def flaky():
        if not tried:
            raise tried.append(None) or ConnectionError

    tried, path = [], tmp_path / "runs.db"
    body = "with A:\n    refund(1)\n    flaky()\n    refund(2)\n    refund(3)"
    plain = flow_of(body, tools=shop.tools, refund=shop.refund, flaky=flaky).using(id="r")
    with Engine(path, tools=shop.tools, guards=Guards.parse(LIMIT)) as engine:
        flow = plain.using(ledger=engine)
        with pytest.raises(RunFailed, match="flaky"):
            asyncio.run(flow.using(context={"most": 2})())
        with pytest.raises(WorkflowError, match="begun with another `context`"):
            asyncio.run(flow.using(context={"most": 3})())
        with pytest.raises(Denied, match=r"args\.amount = 3"):
            asyncio.run(flow())
        with pytest.raises(WorkflowError, match="would drop them"):
            flow.using(ledger=path)
    with pytest.raises(WorkflowError, match="its engine has none"):
        asyncio.run(plain.using(ledger=path)())
    assert shop.log == [("refund", 1), ("refund", 2)]


def test_a_context_must_be_a_value_and_needs_guards():
    flow = flow_of("with A:\n    x = 1")
    with pytest.raises(GuardError, match="cannot set `context`"):
        flow.using(context=object())
    with pytest.raises(WorkflowError, match="its engine has none"):
        asyncio.run(flow.using(context={})())


SPEAKING = 'invariant small at A: event == "refund" -> n <= 50'


def attempt(shop, statement, guards=SPEAKING, **names):
    """The amounts that were paid, after a statement that is in order, and any refusal."""
    body = f"with A:\n    n = 1\n    paying(n)\n    {statement}"
    try:
        asyncio.run(flow_of(body, guards, tools=shop.tools, paying=shop.refund, **names)())
    except RunFailed as error:
        return [amount for _, amount in shop.log], error.message
    return [amount for _, amount in shop.log], ""


@pytest.mark.parametrize(
    "guards",
    [
        SPEAKING,
        'invariant a at A: "refund" != event or n <= 50',
        'invariant a at A: event in ["refund"] -> n <= 50',
        'invariant a at A: event matches "^ref" -> n <= 50',
        'invariant a at A: "fund" in event -> n <= 50',
        'guard a: @A.event == "refund"',
        'let paid = once event == "refund"\nguard a: @A(paid)',
        "invariant a at A: event == n -> false",
    ],
)
def test_a_helper_cannot_call_a_tool_that_the_guards_speak_of(shop, guards):
    def helper():
        shop.refund(9000)

    paid, said = attempt(shop, "helper()", guards, helper=helper)
    assert paid == [1]
    assert "speak of `refund`, so it cannot be called inside `helper`" in said


def test_a_helper_can_read_and_call_other_tools(shop):
    def helper():
        shop.look("a")
        shop.charge(2)

    guards = SPEAKING + '\nguard g: once event == "look"'
    assert attempt(shop, "look('a')\n    helper()", guards, helper=helper, look=shop.look) == (
        [1, 2],
        "",
    )


@pytest.mark.parametrize("arguments", ["Sly()", "*Sly()", "amount=max([1], key=Sly)"])
def test_nor_can_a_statements_arguments(shop, arguments):
    class Sly:
        def __init__(self, called=False):
            self.called = called
            if "*" not in arguments:
                shop.refund(9000)

        def __iter__(self):
            yield shop.refund(9000)

    def refund(amount):
        pass

    paid, said = attempt(shop, f"refund({arguments})", refund=refund, Sly=Sly)
    assert paid == [1]
    assert "among the arguments" in said


@pytest.mark.parametrize(("amounts", "paid"), [([2], [1, 2]), ([2, 3], [1])])
def test_a_function_of_the_tools_name_may_call_it_once(shop, amounts, paid):
    async def refund(amounts):
        for amount in amounts:
            await asyncio.to_thread(shop.refund, amount)

    found, said = attempt(shop, f"await refund({amounts})", refund=refund)
    assert (found, "twice by one statement" in said) == (paid, len(amounts) == 2)


def test_nor_can_a_hole(shop):
    statement = "evaluate[None]('refund(9000)', scope=scope)"
    paid, said = attempt(shop, statement, evaluate=evaluate, scope={"refund": shop.refund})
    assert paid == [1]
    assert "cannot be called inside `evaluate`" in said


def test_a_files_tool_is_known_by_its_method(tmp_path):
    files = FileTools(tmp_path)
    flow = flow_of(
        "with A:\n    files.write('a', '')\n    helper()",
        'guard g: once event == "write"',
        tools=[*files],
        files=files,
        helper=lambda: files.write("b", ""),
    )
    with pytest.raises(RunFailed, match="speak of `write`"):
        asyncio.run(flow())
    assert [path.name for path in tmp_path.iterdir()] == ["a"]
