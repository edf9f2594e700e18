"""What is refused when a workflow is defined (W12, W13), and where the error points."""

import asyncio
import functools
from dataclasses import dataclass
from typing import Literal

import pytest

from hitherto import GuardError, Guards, Lifeline, WorkflowError, irreversible, workflow
from hitherto_spec import limits
from tests.workflows.sources import define, flow_of


@dataclass
class Patch:
    size: int
    state: Literal["passed", "failed"]


def make() -> Patch:
    raise AssertionError("nothing may run")


def count(n: int = 0) -> int:
    raise AssertionError("nothing may run")


async def later() -> int:
    raise AssertionError("nothing may run")


@irreversible("mail")
def mail() -> int:
    raise AssertionError("nothing may run")


def lazy():
    yield


NAMES = {"lazy": lazy, "make": make, "count": count, "later": later, "mail": mail}
GUARD = "guard ok at B: @A.n > 0\ninvariant calm: true\nlet part = true"
OPENING = "with A:\n    n = count()\nA.send(to=B)\n"  # lines 3 to 5


def refusal(body, guards=GUARD, **options):
    with pytest.raises(WorkflowError) as caught:
        flow_of(OPENING + body, guards, **NAMES, **options)
    assert caught.value.file.startswith("flow_")
    return caught.value


@pytest.mark.parametrize(
    ("body", "line", "message", "hint"),
    [
        ("if n > 1:\n    pass", 6, "no owner", "L.chooses"),
        ("with A:\n    while n:\n        pass", 7, "no owner", "L.chooses"),
        ('if B.decides("ok") and A.chooses(n > 1):\n    pass', 6, "no owner", "inside the guard"),
        ("with B:\n    m = n", 7, "B does not hold `n`", "A.send(n, to=B)"),
        ("B.send(n, to=A)", 6, "B does not hold `n`", "A.send(n, to=B)"),
        ("if B.chooses(n > 0):\n    pass", 6, "B does not hold `n`", "send it first"),
        ("with B:\n    return n", 7, "B does not hold `n`", "send it first"),
        ("with A:\n    m = m + 1", 7, "A does not hold `m`", "assign it first"),
        ("if A.chooses(n > 0):\n    A.send(n, to=B)\nB.send(n, to=A)", 8, "not hold", "some paths"),
        ("while A.chooses(n > 0):\n    A.send(n, to=B)\nB.send(n, to=A)", 8, "hold", "some paths"),
        ('if B.decides("okk"):\n    pass', 6, "no guard named `okk`", "`ok`"),
        ('if B.decides("calm"):\n    pass', 6, "no guard named `calm`", "`invariant`"),
        ('if B.decides("part"):\n    pass', 6, "no guard named `part`", "`let`"),
        ('if A.decides("ok"):\n    pass', 6, "only by B, not by A", ""),
        ('if B.decides("o" + "k"):\n    pass', 6, "literal string", ""),
        ("if A.chooses(n):\n    pass", 6, "int, not a bool", "compare"),
        ("with A:\n    m = [n]\nif A.chooses(m):\n    pass", 8, "not a bool", "compare"),
        ("with A:\n    lazy()", 7, "is a generator", "goes through it"),
        ("if A.chooses(count() > 1):\n    pass", 6, "inside an expression", "of its own"),
        ('with B:\n    ok = B.decides("ok")', 7, "cannot stand here", "follow `if`"),
        ("count()", 6, "no lifeline does this", "with L:"),
        ("with A:\n    m = count(count())", 7, "inside an expression", "of its own"),
        ("with A:\n    m = count(1, 2)", 7, "too many", ""),
        ("with A:\n    m = cuont()", 7, "`cuont` is not defined", "`count`"),
        ("with A:\n    m = later()", 7, "is async", "await"),
        ("with A:\n    m = await count()", 7, "is not async", "leave out"),
        ("with A:\n    m = [await later()]", 7, "part of an expression", "of its own"),
        ("with A:\n    m = [1]\n    m.append(2)", 8, "only a copy", "new value"),
        ("with A:\n    m = make()\n    m.size = 2", 8, "whole variable", "new value"),
        ("with A:\n    m = k = 1", 7, "one `=`", ""),
        ("with A:\n    m = list({'a', 'b'} - {'c'})", 7, "a set's order", "sorted"),
        ("with A:\n    m = sorted([k for k in {'a', 'b'}][:1])", 7, "a set's order", "sorted"),
        ("with A:\n    n + 1", 7, "does nothing", ""),
        ("with A:\n    mail()", 7, "not among the workflow's tools", "tools="),
        ("with A:\n    m = await ask('Sure?')", 7, "ask[T]", ""),
        ("with A, B:\n    pass", 6, "one lifeline", ""),
        ("with count:\n    pass", 6, "not a lifeline", "Lifeline("),
        ("A.send(n, B)", 6, "needs `to=`", ""),
        ("A.send(n + 1, to=B)", 6, "only a variable", "assign it"),
        ("A.send(n, to=A)", 6, "to itself", ""),
        ("A.send(n, to=[B, B])", 6, "each once", ""),
        ("for m in [1]:\n    pass", 6, "`for`", "while"),
        ("while A.chooses(n > 0):\n    break", 7, "`break`", "condition"),
        ("try:\n    pass\nfinally:\n    pass", 6, "`try`", "inside the action"),
        ("assert True", 6, "`assert`", "invariant"),
        ("def inner():\n    pass", 6, "this statement", "ordinary function"),
        ("if A.chooses(n > 0):\n    with A:\n        return n", 8, "last statement", "at the end"),
        ("return 1", 6, "no lifeline does this", "with L:"),
    ],
)
def test_text(body, line, message, hint):
    error = refusal(body)
    assert (error.line, message in error.message, hint in error.hint) == (line, True, True), error


@pytest.mark.parametrize(
    ("guards", "message", "hint"),
    [
        ("guard ok at B: @A.nn > 0", "reads `nn`, which A never holds", "`n`"),
        ("guard ok at B: n > 0", "reads `n`, which B never holds", "@A.n"),
        ("guard ok: n > 0", "reads `n`, which B never holds", "@A.n"),
        ("let l = not once nn\nguard ok at B: @A(l)", "reads `nn`, which A never holds", "`n`"),
        ("guard ok at B: seen nn == 1", "which no lifeline holds", "`n`"),
        ("guard ok at B: @A.patch.sise > 0", "Patch has no `sise`", "`size`"),
        ("guard ok at B: @A.n.size > 0", "int has no `size`", ""),
        ('guard ok at B: @A.patch.state != "Failed"', "which it never is", '"failed"'),
        ('guard ok at B: @A(patch.state in ["pased"])', "which it never is", '"passed"'),
        ("guard ok at B: @AA.n > 0", "names AA, which is not in the workflow", "A"),
        ('guard ok at B: @A(once event == "cuont")', "no action of A has that label", "count"),
        ('guard ok at B: once event in ["count"]', "no action of B has that label", ""),
        ('guard ok: true\ninvariant i: event != "merge"', "no action has that label", ""),
        ("guard ok: true\ninvariant i at C: false", "names C", ""),
        ("var n: str\nguard ok: true", "`n` is int here, but the guards declare it str", ""),
        ("lifelines A\nguard ok: true", "B", ""),
    ],
)
def test_guards_that_do_not_fit(guards, message, hint):
    error = refusal('with A:\n    patch = make()\nif B.decides("ok"):\n    pass', guards)
    assert (message in error.message, hint in error.hint) == (True, True), error


def test_a_chained_comparison_never_reaches_a_workflow():
    with pytest.raises(GuardError, match="chain"):
        flow_of(OPENING, "guard ok at B: 0 < @A.n < 5", **NAMES)


def test_a_guard_for_another_workflows_lifeline_is_left_alone():
    flow_of(OPENING, GUARD + "\nguard other at D: elsewhere", **NAMES)


def test_a_word_that_is_no_slip_is_left_alone():
    flow_of("with A:\n    patch = make()", 'invariant i: not (patch.state == "skipped")', **NAMES)


def test_a_queued_tool_has_no_result():
    assert "is queued" in refusal("with A:\n    m = mail()", tools=[mail]).message


def test_a_result_that_is_promised_must_be_given():
    assert "returns nothing" in refusal("pass", signature="() -> int").message


def test_an_inlined_workflow_takes_the_names_that_it_sets():
    inner = flow_of("with A:\n    n = 1")
    with pytest.raises(WorkflowError, match="has a variable of that name"):
        flow_of(OPENING + "await inner()\nA.send(n, to=B)", inner=inner, **NAMES)


def test_an_inlined_workflow_has_the_same_guards():
    inner = flow_of("with A:\n    m = 1", "invariant i: m != 2")
    assert "other guards" in refusal("await inner()", inner=inner).message


def test_a_workflow_past_the_limit_is_refused_however_it_grew():
    def doubled(flow, _):
        return flow_of("await inner()\nawait inner()", inner=flow)

    with pytest.raises(WorkflowError, match=f"{limits.WORKFLOW_STATEMENTS:,} statements"):
        functools.reduce(doubled, range(30), flow_of("with A:\n    n = 1"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("@workflow(start=A)\ndef flow(): pass", "async def"),
        ("@workflow(start=A)\nasync def flow(*n): pass", "name of its own"),
        ("@workflow(start='A')\nasync def flow(): pass", "is a Lifeline"),
        ("@workflow(start=A, guards='a.cpl')\nasync def flow(): pass", "Guards.load"),
        ("@workflow(start=A)\nasync def flow(n: 'Missing'): pass", "annotation cannot be read"),
    ],
)
def test_the_decorator(text, message):
    with pytest.raises(WorkflowError, match=message):
        define(text)


def test_a_function_without_source():
    names = {}
    exec("async def flow(): pass", names)
    with pytest.raises(WorkflowError, match="source cannot be found"):
        workflow(start=Lifeline("A"))(names["flow"])


def test_a_lifeline_does_nothing_outside_a_workflow():
    with pytest.raises(WorkflowError, match="outside a workflow"), Lifeline("A"):
        pass


def test_a_workflow_may_close_over_a_functions_names():
    owner, step = Lifeline("Owner"), 2

    @workflow(start=owner, guards=Guards.parse("invariant i: n < 9"))
    async def flow(n: int) -> int:
        with owner:
            n += step
            return n

    step = 100  # a constant is read when the workflow is defined
    assert asyncio.run(flow(1)) == 3
