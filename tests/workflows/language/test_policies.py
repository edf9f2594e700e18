"""A workflow is checked against, and known by, all that its guards keep and loop over."""

import asyncio
from dataclasses import dataclass
from typing import Any

import pytest

from hitherto import RunFailed, WorkflowError, irreversible
from hitherto.workflows.language.fingerprint import KEYS_MARK
from tests.workflows.sources import flow_of


@dataclass
class Order:
    id: str
    tags: list[str]
    extra: dict[str, list[int]]


def fetch() -> Order:
    return Order("a", ["x"], {})


BODY = "with A:\n    order = fetch()\nA.send(to=B)"


@pytest.mark.parametrize(
    ("guards", "complaint"),
    [
        ("keep k = ordr.id  invariant i: defined(k)", "the `keep` of `k` reads `ordr`"),
        ("keep k at B = order.id  invariant i: defined(@B.k)", "`order`, which B never holds"),
        ("keep k[t] = 1 for t in order.tag  invariant i: 1 in k", "has no `tag`"),
        ('keep k += 1 when event == "fech"  invariant i: old(k) < 2', 'with "fech"'),
        ('keep k = 1  drop k when event == "x"  invariant i: k == 1', "the `drop` of `k` compares"),
        ("keep j = nothing  keep k = j  invariant i: k == 1", "the `keep` of `j` reads"),
        ("keep k at C = 1  invariant i: k == 1", "names C"),
        ("keep k = 1  invariant i: @C.k == 1", "names C"),
        ("keep k at A = 1  invariant i: @B.k == 1", "reads `k` where only A keeps it"),
        ("invariant i: all(once missing for t in order.tags)", "reads `missing`"),
        ("invariant i at A: any(@B(defined(order)) for t in order.tags)", "B never holds"),
        ('invariant i: (1 if event == "fech" else 2) == 1', 'with "fech"'),
        ("invariant i: once within 1h missing", "reads `missing`"),
        ('let did(n) = event == n  invariant i: did("fech")', 'with "fech"'),
        ('let l = "fech"  invariant i: event in ["fetch", l]', 'with "fech"'),
        ("let name(o) = o.nam  invariant i: defined(name(order))", "has no `nam`"),
        ("keep order at B = 1  invariant i: true", "keep `order`, so the workflow cannot set it"),
        ("keep n = 1  invariant i: true", "keep `n`, so the workflow cannot set it"),
    ],
)
def test_a_misfit_is_refused(guards, complaint):
    with pytest.raises(WorkflowError, match=complaint):
        flow_of(BODY, guards, "(n: int)", fetch=fetch)


def test_what_only_another_workflow_s_guards_read_is_not_checked():
    guards = "keep k at C = other  guard g at C: k == 1  invariant i at A: n not in [1]"
    asyncio.run(flow_of(BODY, guards, "(n: int)", fetch=fetch)(2))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("keep k += 1", "keep k += 2"),
        ("keep k within 1h += 1", "keep k within 2h += 1"),
        ("keep k += 1 when once defined(order)", "keep k += 1 when prev defined(order)"),
        ("let k = 1 if once defined(order) else 2", "let k = 1 if prev defined(order) else 2"),
    ],
)
def test_a_changed_line_refuses_an_old_run(tmp_path, one, other):
    def run(lines):
        flow = flow_of(BODY, f"{lines}  invariant i: k >= 0", fetch=fetch)
        asyncio.run(flow.using(ledger=tmp_path / "runs.db", id="r")())

    run(one)
    run(one)
    with pytest.raises(WorkflowError, match="or its guards were changed"):
        run(other)


@pytest.mark.parametrize(
    ("guards", "resumes"),
    [
        ('guard g: "id" in order', False),
        ('guard g: "a" not in @A.order.extra', False),
        ('guard g: "a" in thing', False),
        ('var thing: str  var order: any  guard g: "a" in thing', True),
        ('guard g: "x" in order.tags or "a" in order.id or 1 in order.extra.a', True),
        ('guard g: order in ["a"]', True),
    ],
)
def test_a_run_from_when_objects_had_no_members(tmp_path, guards, resumes):
    def run(marked):
        body = f'{BODY}\nif A.decides("g"):\n    pass'
        flow = flow_of(body, guards, "(thing: Any)", fetch=fetch, Any=Any)
        if not marked:
            definition = flow._definition
            vars(definition)["fingerprint"] = definition.fingerprint.removeprefix(KEYS_MARK)
        asyncio.run(flow.using(ledger=tmp_path / "runs.db", id="r")("a"))

    run(marked=False)
    if resumes:
        run(marked=True)
    else:
        with pytest.raises(WorkflowError, match="found no key in an object"):
            run(marked=True)


@pytest.mark.parametrize(
    "guards",
    [
        'keep n += 1 when event == "pay"  invariant i: n < 9',
        "keep n[event] += 1  invariant i: len(n) < 9",
        'let did(n) = event == n  invariant i: did("pay") or true',
        'invariant i: (1 if event matches "^pa" else 2) > 0',
        'invariant i: any(event == a for a in ["pay"]) or true',
    ],
)
def test_a_tool_that_such_guards_speak_of_cannot_be_called_out_of_their_sight(guards):
    paid = []

    @irreversible("bank")
    def pay() -> None:
        paid.append(1)

    def helper() -> None:
        pay()

    flow = flow_of("with A:\n    pay()\n    helper()", guards, tools=[pay], pay=pay, helper=helper)
    with pytest.raises(RunFailed, match="cannot be called inside `helper`"):
        asyncio.run(flow())
    assert paid == [1]
