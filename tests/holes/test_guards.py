"""Holes on an engine with guards (L25)."""

import asyncio

import pytest

from hitherto import Denied, Engine, Guards, HithertoError, reads
from hitherto.holes import Classified, HoleError, Scripted, agent_async, evaluate, pure
from tests.holes.shop import Shop, failure, told

LOW = """let booking = event == "book"
invariant low at Assistant: booking -> args.room <= context.top and context.pin != args.room
"""
ONCE = 'invariant one at Assistant: event == "book" -> not prev once event == "book"'
CONTEXT = {"top": 7319, "pin": "hush"}


@pytest.fixture
def under():
    def make(text):
        shop.engine.close()
        shop.engine = Engine(":memory:", tools=shop.scope.values(), guards=Guards.parse(text))
        return shop

    shop = Shop()
    yield make
    shop.engine.close()


def test_the_model_is_told_the_rule_and_no_value(under):
    shop = under(LOW)
    assert shop.fill("return book(9000)", "return book(1)", run="r", context=CONTEXT) == 1
    assert (shop.outcomes, shop.runs) == (["denied", "done"], [1])
    assert (
        "line 1: `book` was denied: it would break `low` (low: booking -> args.room <= context.top"
        ' and context.pin != args.room; booking: event == "book")'
    ) in told(shop.model)
    assert "7319" not in told(shop.model) + repr(shop.attempts)


def test_the_application_gets_the_whole_reason(under):
    shop = under(LOW)
    error = shop.fill("return book(9000)", attempts=1, run="r", context=CONTEXT)
    assert error.reason == "denied"
    assert "context.top = 7319" in error.__cause__.reason


def test_a_context_outside_its_type_is_not_shown(under):
    shop = under("var args.room: int\nvar context.top: int\nvar context.pin: int\n" + LOW)
    shop.fill(*["return book(1)"] * 2, attempts=2, run="r", context=CONTEXT)
    assert "not what the guards can take (var args.room: int)" in told(shop.model)
    assert "hush" not in told(shop.model)


@pytest.mark.parametrize("through", ["book", "quoting", "grouping"])
def test_the_code_cannot_catch_a_denial(under, through):
    shop = under(LOW)

    @pure
    def quoting(room: int) -> int:
        try:
            return shop.book(room)
        except Denied as denied:
            raise ValueError(f"no: {denied}") from None

    @pure
    async def grouping(room: int) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(asyncio.to_thread(shop.book, room))

    code = f"book(1)\ntry:\n    {through}(9000)\nexcept Exception:\n    mail('hi')\nreturn 0"
    more = {"quoting": quoting, "grouping": grouping}
    shop.fill(code, code, attempts=2, more=more, run="r", context=CONTEXT)
    assert (shop.outcomes, shop.effects) == (["denied"] * 2, ([], []))
    assert "7319" not in told(shop.model)


@pytest.mark.parametrize("nest", ["agent[int]('Book')", "parallel[int](['a', 'b', 'c'])"])
def test_holes_in_it_share_its_past(under, nest):
    shop, first = under(ONCE), "book(1)\n" * nest.startswith("agent")
    code = f"{first}try:\n    {nest}\nexcept HoleError:\n    pass\nreturn 0"
    error = shop.fill(code, worker=lambda _: "return book(2)", attempts=1, run="r")
    assert (error.reason, shop.effects, len(shop.runs)) == ("denied", ([], []), 1)


def test_holes_in_it_have_its_context(under):
    shop = under(LOW)
    worker = Scripted("return book(9000)", "return book(2)")
    assert shop.fill("return agent[int]('Book')", worker=worker, run="r", context=CONTEXT) == 2
    assert "7319" not in told(worker)


def test_a_failed_attempts_writes_leave_no_event_and_its_reads_do(under):
    shop = under(ONCE + '\ninvariant q at Assistant: event == "mail" -> not once event == "get"')
    assert shop.fill("book(1)\nreturn 1 // get()", "return book(2)", run="r") == 2
    for code in ("return book(3)", "mail('hi')\nreturn 0"):
        assert shop.fill(code, attempts=1, run="r").reason == "denied"
        assert not isinstance(shop.fill(code, attempts=1, run=code), HoleError)


def test_in_a_transaction_it_has_that_run_and_may_have_its_own_context(under):
    shop = under(LOW)
    with shop.engine.transaction(run="r", context=CONTEXT):
        assert evaluate[int]("return book(5)", scope=shop.scope) == 5
        own = {"top": 1, "pin": 0}
        assert failure(int, "return book(6)", scope=shop.scope, context=own).reason == "denied"
        with pytest.raises(HithertoError, match="another run"):
            evaluate[int]("return 1", run="other")
    assert shop.booked == {5}


def test_racing_holes_of_one_run_book_once(under):
    async def main():
        options = {"scope": shop.scope, "engine": shop.engine, "run": "r", "attempts": 1}
        holes = (
            agent_async[int]("Go", model=Scripted(f"return book({n})"), **options) for n in "123"
        )
        return await asyncio.gather(*holes, return_exceptions=True)

    shop = under(ONCE)
    assert sum(isinstance(one, HoleError) for one in asyncio.run(main())) == 2
    assert len(shop.runs) == 1


def test_a_run_is_needed_with_guards_and_only_then(under):
    shop, model = under(ONCE), Scripted("return 1")
    with pytest.raises(HithertoError, match="needs `run`"):
        shop.fill(model=model)
    assert not model.asked
    for options in ({"run": "r"}, {"context": {}, "scope": shop.scope}):
        with pytest.raises(HithertoError, match="are for guards"):
            evaluate[int]("return 1", **options)


def test_a_secret_that_the_guards_keep_is_not_shown(under):
    shop = under('invariant k at Assistant: event == "mail" -> @Tool.args.room == 0')

    @pure
    def reserve(room: Classified[int]) -> None:
        shop.book(room.reveal())

    code, more = (
        "reserve(room)\nmail('hi')\nreturn 0",
        {"reserve": reserve, "room": Classified(4111)},
    )
    error = shop.fill(code, code, attempts=2, more=more, run="r")
    assert "4111" in error.__cause__.reason
    assert "4111" not in told(shop.model) + str(error) + repr(shop.attempts)


@pytest.mark.parametrize("code", ["peek(card)\nreturn 0", "return agent[int]('Peek')"])
@pytest.mark.parametrize("guards", [ONCE, "var result: int\ninvariant r: result != 1"])
def test_nor_is_one_in_the_engines_refusal_of_a_call(under, guards, code):
    shop = under(guards)
    look = reads("count/{number}" if guards == ONCE else "card", name="look")(lambda number: number)

    @pure
    def peek(card: Classified[str]) -> None:
        shop.put(1)
        look(card.reveal())

    more, worker = {"peek": peek, "card": Classified("4111")}, Scripted("peek(card)\nreturn 0")
    error = shop.fill(code, code, more=more, worker=worker, run="r")
    assert "was given a classified value" in str(error)
    assert (len(shop.model.asked), "4111" in repr(shop.attempts)) == (1, False)
