"""A set is written in an order that differs between processes. A run resumes all the same."""

import os
import subprocess
import sys

import pydantic
import pytest

from hitherto.values.packing import Codec

PROGRAM = """
import asyncio, pydantic
from hitherto import Lifeline, workflow
from hitherto.values import marks

A = Lifeline("A")

class Labels(pydantic.BaseModel):
    tags: set[str]
    groups: set[frozenset[str]]

LABELS = Labels(tags=set("abcdef"), groups={frozenset([c, c * 2]) for c in "abcdef"})

@workflow(start=A)
async def flow(given: Labels, default: Labels = LABELS) -> None:
    with A:
        print("ran")

asyncio.run(flow.using(ledger="runs.db", id="r")(LABELS))
print(marks.mark(LABELS, "salt"))
"""


def test_a_run_resumes_and_a_mark_is_the_same_under_another_hash_seed(tmp_path):
    (tmp_path / "flow.py").write_text(PROGRAM)

    def run(seed):
        settings = os.environ | {"PYTHONHASHSEED": seed}
        command = [sys.executable, "flow.py"]
        return subprocess.check_output(command, cwd=tmp_path, env=settings, text=True).split()

    ran, mark = run("1")
    assert (ran, run("2")) == ("ran", [mark])


class Order(pydantic.BaseModel):
    tags: set[str]
    steps: list[str]


@pytest.mark.parametrize(("field", "same"), [("tags", True), ("steps", False)])
def test_only_the_order_of_a_set_makes_no_difference(field, same):
    codec, value = Codec([Order]), {"class": Order(tags={"a", "b"}, steps=["a", "b"]), "json": 1}
    one, other = codec.pack(value), codec.pack(value)
    other["dict"]["class"]["json"]["fields"][field].reverse()
    assert (codec.canonical(one) == codec.canonical(other)) == same
