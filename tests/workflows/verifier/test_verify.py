"""`verify` on endless data, and on what it does not follow (W22 to W25)."""

import asyncio
import datetime
import enum
import time
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Literal

import pydantic
import pytest

from hitherto import RunFailed, Violation, WorkflowError
from hitherto_checker import verify
from tests.workflows.sources import flow_of

TIME = 600  # seconds, so that no result depends on speed


class Level(enum.IntEnum):
    LOW = 0
    HIGH = 1


@dataclass
class Order:
    cents: int
    payee: str


class Review(pydantic.BaseModel):
    verdict: Literal["accept", "revise"]
    score: int
    notes: list[str] = []


def action(annotation):
    def get():
        raise AssertionError("verify calls no action")

    get.__annotations__ = {"return": annotation}
    return get


def verified(body, guards, annotation=int, signature="()", **names):
    flow = flow_of(body, guards, signature, get=action(annotation), Level=Level, **names)
    return verify(flow, timeout=TIME)


def result(*arguments, **names):
    (answer,) = verified(*arguments, **names).results
    return answer.result


GET = "with A:\n    v = get()\n"


@pytest.mark.parametrize(
    ("annotation", "invariant", "wanted"),
    [
        (int, "v > 0 or v <= 0", "proved"),
        (int, "not (v > 0 and v < 1)", "proved"),
        (float, "not (v > 0 and v < 1)", "violated"),
        (int, "v != 123456789", "violated"),
        (bool, "v == true or v == false", "proved"),
        (bool, "v != 1", "proved"),
        (str, 'v != "rm -rf"', "violated"),
        (str, 'not (v matches "^a+b$")', "violated"),
        (Literal["a", "b"], 'v in ["a", "b"]', "proved"),
        (Literal["a", "b"] | None, 'v in ["a", "b"]', "violated"),
        (Level, "v == 0 or v == 1", "proved"),
        (Order, "defined(v.cents)", "proved"),
        (Order | None, "defined(v.cents)", "violated"),
        (Order, 'v.payee == "eve" -> v.cents < 100', "violated"),
        (Review, 'v.verdict == "accept" or v.verdict == "revise"', "proved"),
        (Review, 'v.verdict == "accept" -> v.score > 5', "violated"),
        (list[int], "v != null", "proved"),
        (object, "v > 0 or v <= 0", "violated"),
        (dict[str, int], "not defined(v.any)", "violated"),
    ],
)
def test_an_action_gives_any_value_of_its_type(annotation, invariant, wanted):
    assert result(GET, f'invariant i: event == "get" -> ({invariant})', annotation) == wanted


def test_a_declaration_narrows_it():
    assert result(GET, 'var v: "a" | "b"\ninvariant i: not (v matches "c")', str) == "proved"


def test_so_does_an_argument():
    assert result("pass", "invariant i: n != 3", signature="(n: int)") == "violated"
    assert result("pass", "invariant i: n != true", signature="(n: int)") == "proved"


BUDGET = """
    with B:
        spent = 0
    while A.chooses(True):
        with A:
            cost = get()
        A.send(cost, to=B)
        if B.decides("affords"):
            with B:
                spent += cost
"""


@pytest.mark.parametrize(
    ("guard", "wanted"),
    [("spent + cost <= 1000", "proved"), ("cost <= 1000 and spent <= 1000", "violated")],
)
def test_a_budget_over_any_number_of_rounds(guard, wanted):
    guards = f"guard affords at B: {guard}\ninvariant capped at B: not (spent > 1000)"
    assert result(BUDGET, guards) == wanted


@pytest.mark.parametrize(("least", "wanted"), [(8, "proved"), (7, "violated")])
def test_a_choice_on_a_models_field(least, wanted):
    body = f"{GET}if A.chooses(v.score >= {least}):\n    with A:\n        ok = True"
    (answer,) = verified(body, "invariant i: ok -> v.score >= 8", Review).results
    assert (answer.result, "impossible" in answer.message) == (wanted, False)


def test_a_witness_that_may_be_impossible_says_so():
    class Dated(pydantic.BaseModel):
        day: datetime.date

    (answer,) = verified(GET, "invariant i: not (v.day == 3)", Dated).results
    assert (answer.result, "`v` may be impossible" in answer.message) == ("violated", True)


def test_builtins_are_no_actions():
    body = f"{GET}    w = min(abs(v), 100)"
    assert result(body, 'invariant i: event == "min" -> w >= 0 and w <= 100') == "proved"
    assert result(body, 'invariant i: event == "min" -> w < 100') == "violated"


def test_a_fault_that_takes_many_rounds():
    body = "with A:\n    n = 0\nwhile A.chooses(n < 40):\n    with A:\n        n += 1"
    (answer,) = verified(body, "invariant i: not (n == 25)").results
    assert (answer.result, answer.witness[-1]["set"]) == ("violated", {"n": 25})
    assert result(body, "invariant i: not (n > 40)") == "proved"


def test_a_witness_breaks_a_real_run_in_the_same_place():
    guards = "guard affords at B: cost <= 1000\ninvariant capped at B: not (spent > 1000)"
    (answer,) = verified(BUDGET, guards).results
    costs = iter(line["set"]["cost"] for line in answer.witness if line.get("event") == "get")

    async def get() -> int:
        return cost if (cost := next(costs, None)) is not None else await asyncio.Future()

    with pytest.raises(Violation) as caught:
        asyncio.run(flow_of(BUDGET.replace("get()", "await get()"), guards, get=get)())
    assert caught.value.index == sum(line["lifeline"] == "B" for line in answer.witness)


# Python and the guards differ on these. Each invariant is false on some real run, or on none.
@pytest.mark.parametrize(
    ("annotation", "expression", "invariant", "can_break"),
    [
        (bool, "v == 1", "not w", True),
        (bool, "v + 1", "not (w == 2)", True),
        (Level, "v == 1", "not w", True),
        (int, "v // -2", "not (v == 1 and w == -1)", True),
        (int, "v % -2", "not (w == -1)", True),
        (int, "v // 2", "not (v == -1 and w == 0)", False),
        (int, "v / 2", "not (w == 0.5)", True),
        (int, "v or 7", "not (w == 7)", True),
        (int, "abs(v)", "not (w < 0)", False),
        (float, "v + 0.2", "not (v == 0.1 and w > 0.3)", True),
        (str, "v + 'x'", 'not (w == "x")', True),
        (str, "len(v)", "not (w < 0)", False),
        (str, "v < 'b'", 'not (v == "a" and w)', True),
        (int | None, "v is None", "not (w and v == null)", True),
        (Order, "v.cents * 2", "not (w == 7)", False),
    ],
)
def test_no_verdict_is_wrong_where_python_is_subtle(annotation, expression, invariant, can_break):
    found = result(f"{GET}    w = {expression}", f"invariant i: {invariant}", annotation)
    assert found != ("proved" if can_break else "violated")


def test_what_is_not_followed_is_named_in_an_unknown():
    (answer,) = verified(f"{GET}    w = v**2", "invariant i: not (w < 0)").results
    assert (answer.result, answer.witness) == ("unknown", None)
    assert "`v ** 2` (line 5) is not followed" in answer.message


def test_another_broken_invariant_is_not_assumed_to_stop_the_run():
    guards = "invariant first at A: not (v > 5)\ninvariant second at B: not (v > 5)"
    first, second = verified(GET + "A.send(v, to=B)", guards).results
    assert (first.result, second.result) == ("violated", "violated")
    assert "`first` fails before that" in second.message


def test_old_news_that_arrives_last_does_not_count():
    body = """
        with A:
            ok = True
        A.send(to=B)
        with A:
            ok = False
        A.send(to=C)
        C.send(to=D)
        B.send(to=D)
        with D:
            get()
    """
    assert result(body, 'invariant i: event == "get" -> @A.ok == false') == "proved"
    assert result(body, 'invariant i: event == "get" -> @B(@A.ok == false)') == "violated"


def test_a_guard_on_a_lifeline_that_is_never_heard_of():
    body = GET + 'A.send(to=C)\nif B.decides("g"):\n    pass\nA.send(to=B)'
    (branch,) = verified(body, "guard g: @A.v > 0").branches
    assert (branch.line, branch.guard, branch.value, branch.result) == (6, "g", True, "dead")
    assert "no news of A can reach B by then" in branch.message


def test_a_loop_that_never_ends():
    (branch,) = verified(GET + "while A.chooses(v == v):\n    pass", None).branches
    assert branch.message.endswith("is never false, so the loop never ends")


def test_no_time_gives_unknown_and_never_a_verdict():
    guards = "guard affords at B: spent + cost <= 1000\ninvariant capped at B: not (spent > 1000)"
    found = verify(flow_of(BUDGET, guards, get=action(int)), timeout=1e-9)
    assert [one.result for one in found.results] == ["unknown"]


def test_checking_nothing_is_an_error():
    with pytest.raises(WorkflowError, match="nothing would be checked"):
        verified(GET, None)


def test_a_verification_is_no_condition():
    with pytest.raises(TypeError):
        bool(verified(GET, "invariant i: true"))


class Invoice(pydantic.BaseModel):
    total: Decimal
    lines: list[str] = []
    due: datetime.datetime | None = None
    count: int = pydantic.Field(1, ge=1, lt=10)


class Stamped(pydantic.BaseModel):
    n: int

    @pydantic.computed_field
    def read_at(self) -> int:
        return time.monotonic_ns()


class Terse(pydantic.BaseModel):
    day: datetime.date | None = None

    def model_dump(self, **options):
        return super().model_dump(**options, exclude_none=True)


class Spelt(pydantic.BaseModel):
    n: Level | Annotated[int, pydantic.PlainSerializer(str)]  # a Level is copied as an int


Maybe = pydantic.RootModel[int | None]
PASSED = "A.send(v, to=B)\nwith B:\n    w = 0"


@pytest.mark.parametrize(
    ("annotation", "rest", "claim", "holds"),
    [
        (Invoice, "    w = v.total", "w == v.total and (w > 100 -> v.total > 100)", True),
        (Invoice, "    w = v.lines", "w == v.lines", True),
        (Invoice, "    w = v.due", "w == v.due", False),
        (Invoice, "    w = v.due is None", "(w -> v.due == null) and (v.due == null -> w)", True),
        (Invoice, "    w = v.count", "w >= 1 and w <= 9", True),
        (Invoice, "    w = v.count", "w > 1", False),
        (Invoice, "    w = v.count", "w < 9", False),
        (Invoice, PASSED, "v == @A.v", True),
        (Spelt, "    w = v.n", "w == v.n", False),
        (Spelt, "    w = 0", 'v.n != "1"', False),
        (Spelt, "    w = v", "w == v", False),
        (Terse, "    w = 0", "defined(v.day)", False),
        (Stamped, PASSED, "v == @A.v", False),
        (Stamped, PASSED, "@A.v.n > 3 -> v.n > 3", True),
        (Stamped, "    w = v", "w == v", False),
        (int, "    w: float = v", "w == v", False),
        (int, "    w: float = v", "(v > 100 -> w > 100) and (v == 7 -> w == 7)", True),
        (int, "    w: int | float = v", "w == v", True),
        (list[int], "    w: list[float] = v", "w == v", False),
        (set[int], "    w: set[float] = v", "defined(v[1]) -> defined(w[1])", False),
        (list[float], "    w: list[float] = v", "w == v", True),
        (Maybe, "    w = v is None", "v == null -> w", False),
        (Maybe | None, "    w = v is None", "w -> v == null", True),
        (object, "    w = v is None", "v == null -> w", True),
        (dict, "    w = [{'a': 1}, {'a': 2}]", "v in w -> v.a == 1", False),
        (int, "    u = [{'a': 1, 'b': 2}]\n    w = [{'b': 2, 'a': 1}]", "u == w", True),
    ],
)
def test_a_copy_is_its_source_just_where_their_json_agrees(annotation, rest, claim, holds):
    found = result(GET + rest, f"invariant i: defined(w) -> ({claim})", annotation)
    assert (found == "proved") == holds


def test_a_property_of_a_constant_is_not_a_constant():
    @dataclass
    class Clock:
        @property
        def is_late(self):
            return False

    body, guards = "with A:\n    late = CLOCKS[0].is_late", "invariant i: not late"
    assert result(body, guards, CLOCKS=[Clock()]) == "unknown"


def test_a_witness_that_its_model_refuses_says_so():
    class Coded(pydantic.BaseModel):
        code: str = pydantic.Field(pattern="^a")

    (answer,) = verified(GET, 'invariant i: not (v.code == "")', Coded).results
    assert "`v` may be impossible" in answer.message


def test_a_guard_on_a_decimal_field_holds_a_real_run_back():
    body = 'if not A.decides("large"):\n    with A:\n        get()'
    flow = flow_of(body, "guard large: v.total > 100", "(v: T)", T=Invoice, get=action(int))
    asyncio.run(flow(Invoice(total="5000.00")))
    with pytest.raises(RunFailed, match="calls no action"):
        asyncio.run(flow(Invoice(total="100.00")))


@pytest.mark.parametrize(("waiting", "is_proved"), [("A.send(to=B)", True), ("", False)])
def test_only_what_waits_for_an_exception_does_not_happen(waiting, is_proved):
    body = f"{GET}A.send(to=B)\nwith A:\n    w = v + 1\n{waiting}\nwith B:\n    u = 1"
    guards = "invariant i at B: defined(u) -> @A.v != null or @A.w == 1"
    assert (result(body, guards, int | None) == "proved") == is_proved
