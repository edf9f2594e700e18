"""The examples print what their pages say, and a missing extra says what to install."""

import importlib
import runpy
import sys

import pytest

from tests.support import ROOT


def printed(capsys, script):
    runpy.run_path(str(ROOT / "examples" / script), run_name="__main__")
    return [line for line in capsys.readouterr().out.splitlines() if line[:1].strip()]


def test_refunds(capsys):
    assert printed(capsys, "langchain/refunds.py") == [
        'look_up: {"paid": 40}',
        "refund: Denied by a guard, so this call was not made. "
        "agreed is false at Assistant #4, because:",
        "refund: refunded 40",
        "Refunds after a replay: [40]",
        "In the first turn, check finds blocked: ['agreed']",
    ]


def test_trip(capsys):
    lines = printed(capsys, "pydantic_ai/trip.py")
    assert lines[3].startswith("mail: Queued, and not done yet: `mail`.")
    assert lines[4:6] == ["The turn was vetoed", "Nights booked: 0. E-mails sent: 0."]
    assert lines[-1] == "Nights booked: 3. E-mails sent: 1."


def test_support(capsys):
    assert printed(capsys, "openai_agents/support.py") == [
        "refund: Denied by a guard, so this call was not made. "
        "looked_up is false at Cashier #2, because:",
        'look_up: {"paid": 40}',
        "Waiting for approval: refund",
        "refund: refunded 40",
        "refund: refunded 40",
        "Refunds after resuming twice: [40]",
    ]


@pytest.mark.parametrize("library", ["langchain", "pydantic_ai", "openai_agents"])
def test_a_missing_extra(library, monkeypatch):
    monkeypatch.setitem(sys.modules, library.removeprefix("openai_"), None)
    monkeypatch.delitem(sys.modules, f"hitherto.integrations.{library}", raising=False)
    with pytest.raises(ImportError, match=rf"pip install '\.\[{library.replace('_', '-')}\]'"):
        importlib.import_module(f"hitherto.integrations.{library}")
