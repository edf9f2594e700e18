"""A stored run that was decided on pydantic's own JSON resumes only if it must go the same way."""

import asyncio
from dataclasses import dataclass
from decimal import Decimal

import pytest
from pydantic import BaseModel

from hitherto import WorkflowError
from hitherto.workflows.language.fingerprint import MARK
from tests.workflows.sources import flow_of


class Line(BaseModel):
    name: str = "tea"
    price: Decimal = Decimal(2)


class Order(BaseModel):
    total: Decimal = Decimal(5000)
    status: str = "new"
    line: Line = Line()
    taxes: dict[str, Decimal] = {"vat": Decimal(1)}
    tags: set[str] = {"a"}


@dataclass
class Box:
    order: Order
    cost: Decimal


@pytest.mark.parametrize(
    ("formula", "resumes"),
    [
        ("order.total > 100", False),
        ("order.line.price > 1", False),
        ("order.taxes.vat > 0", False),
        ("box.order.total > 100", False),
        ("order == box.order", False),
        ('order.tags == ["a"]', False),
        ('order.status == "new"', True),
        ('order.line.name == "tea"', True),
        ('"a" in order.tags', True),
        ("defined(order.total) and order != null", True),
        ("box.cost > 100", True),
        ("amount > 100", True),
    ],
)
def test_a_run_without_the_mark(tmp_path, formula, resumes):
    calls = []

    def fetch() -> tuple[Order, Box]:
        calls.append("fetch")
        return Order(), Box(Order(), Decimal(1))

    def finish(run, marked=True):
        body = "with A:\n    order, box = fetch()\n    amount = order.total\n"
        body += 'if A.decides("g"):\n    pass'
        flow = flow_of(body, f"guard g: {formula}", fetch=fetch)
        if not marked:
            vars(flow._definition)["fingerprint"] = flow._definition.fingerprint.removeprefix(MARK)
        asyncio.run(flow.using(ledger=tmp_path / "runs.db", id=run)())

    finish("old", marked=False)
    if resumes:
        finish("old")
    else:
        with pytest.raises(WorkflowError, match="might now take another branch"):
            finish("old")
    finish("new")
    finish("new")
    assert len(calls) == 2
