"""Kept values and time, where events are taken in late or may not have happened."""

import contextlib
import time

import pytest

from hitherto.integrations.hook.store import Store

BUDGET = """
keep spent[args.to] at Assistant within 1d += args.amount when event == "pay"
invariant budget at Assistant: event == "pay" -> spent[args.to] <= 100
"""
APPROVAL = """
keep approved at Tool = now() when event == "approve" and not failed
invariant fresh at Assistant: event == "pay" -> now() - @Tool.approved <= 10m
"""


@pytest.fixture
def now(monkeypatch):
    now = [1000.0]
    monkeypatch.setattr(time, "time", lambda: now[0])
    return now


@pytest.mark.parametrize("delay", [599, 601])
def test_an_answer_that_is_taken_in_late_has_its_own_time(agent, now, delay):
    agent.guards.write_text(APPROVAL)
    agent.send("PreToolUse", **(call := agent.call("approve")))
    agent.guards.write_text("broken")
    assert agent.send("PostToolUse", **call, tool_response="ok").status == 2
    agent.guards.write_text(APPROVAL)
    now[0] += delay
    assert agent.runs() == (delay < 600)


def test_steps_behind_an_open_call_keep_their_times(agent, now):
    agent.guards.write_text(APPROVAL)
    agent.asks("sleep")
    assert [agent.runs("approve"), agent.runs()] == [True, True]
    now[0] += 601
    assert not agent.runs()


def test_a_call_is_judged_at_the_time_when_it_gets_the_lock(agent, now, monkeypatch):
    @contextlib.contextmanager
    def slowly(*given, locked=Store.locked):
        now[0] += 9
        with locked(*given):
            yield

    agent.guards.write_text(APPROVAL)
    agent.runs("approve")
    now[0] += 595
    monkeypatch.setattr(Store, "locked", slowly)
    assert not agent.runs()


@pytest.mark.parametrize("window", ["within 1d", ""])
def test_unanswered_calls_that_change_no_kept_value_leave_no_doubt(agent, now, window):
    agent.guards.write_text(BUDGET.replace("within 1d", window))
    for n in range(12):
        now[0] += 1
        assert agent.asks("read").status == 0
        agent.says("No.")
        assert agent.runs(to=f"shop {n}", amount=60)
    assert not agent.runs(to="shop 0", amount=60)


def test_histories_that_differ_only_in_a_time_are_kept_apart(agent, now):
    agent.guards.write_text("""
    keep last[args.to] at Assistant within 1h = true when event == "pay"
    invariant later at Assistant: event == "mail" -> not last[args.to] == true
    """)
    agent.runs(to="ann")
    now[0] += 1000
    agent.asks(to="ann")
    agent.says("No.")
    agent.runs("look")
    now[0] += 3000
    assert "may or may not have run" in agent.asks("mail", to="ann").message
    now[0] += 601
    assert agent.runs("mail", to="ann")


def test_a_lost_answer_may_have_come_as_late_as_its_turn_ended(agent, now):
    agent.guards.write_text("""
    keep paid at Tool = now() when event == "pay"
    invariant slowly at Assistant: event == "pay" -> not now() - @Tool.paid <= 1m
    """)
    agent.asks()
    now[0] += 100
    agent.says("Stop that.")
    assert not agent.runs()
    now[0] += 61
    assert agent.runs()
