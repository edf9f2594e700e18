"""A workflow's default may be a credential, so a ledger has only its mark."""

import asyncio

import pytest

from hitherto import Lifeline, WorkflowError, workflow

A = Lifeline("A")


def greeting(default):
    @workflow(start=A)
    async def greet(name: str, token: str = default) -> int:
        with A:
            return len(name) + len(token)

    return greet


def test_a_default_is_not_stored_and_a_changed_one_is_not_taken_for_it(tmp_path):
    def run(default, **given):
        return asyncio.run(
            greeting(default).using(ledger=tmp_path / "l.db", id="r")("ann", **given)
        )

    assert [run("sk-first"), run("sk-first")] == [11, 11]
    assert not any(b"sk-first" in file.read_bytes() for file in tmp_path.iterdir())
    with pytest.raises(WorkflowError, match="was begun with another `token`"):
        run("sk-rotated")
    assert run("sk-rotated", token="sk-first") == 11
