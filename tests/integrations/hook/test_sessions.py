"""Verdicts over a session's events, through the Python call."""

import fcntl
import random
import stat

import pytest

from hitherto import Denied, Guards
from hitherto.integrations.hook import hook
from hitherto_checker import check
from tests.integrations.hook.conftest import ONCE
from tests.support import ROOT

PAY = 'invariant i at Assistant: event == "pay" -> '
AGREED = PAY + '@User.text == "yes"'


def test_the_examples_guards(agent):
    agent.guards.write_text((ROOT / "examples/hook/agent.cpl").read_text())
    commit, push, test = ({"command": c} for c in ("git commit -am x", "git push", "make test"))
    agent.says("Fix it, and do not push.")
    assert agent.runs("Edit")
    assert agent.asks("Bash", **commit).denied == ("commits_tested_code",)
    assert agent.runs("Bash", **test)
    agent.send("PreToolUse", **(call := agent.call("Bash", **test)))
    agent.send("PostToolUseFailure", **call, error="Exit code 1")
    assert not agent.runs("Bash", **commit)
    assert agent.runs("Bash", **test)
    assert agent.runs("Read")
    assert agent.runs("Bash", **commit)
    assert not agent.runs("Bash", **push)
    agent.says("Push it.")
    assert agent.runs("Bash", **push)
    report = check(agent.guards, *agent.records.iterdir())
    assert (report.result, len(report.blocked)) == ("holds", 3)


def test_a_rejected_call_satisfies_no_guard(agent):
    agent.guards.write_text(PAY + 'once event == "approve"')
    assert agent.asks("approve").status == 0
    assert not agent.runs()
    agent.says("No.")
    assert not agent.runs()
    assert agent.runs("approve")
    assert agent.runs()


def test_a_call_with_no_answer_may_have_run_until_the_person_says_otherwise(agent):
    assert agent.asks().status == 0
    agent.says("Try again.")
    assert "`hitherto: go on`" in agent.asks().message
    agent.says("hitherto: go on", source="system")
    assert not agent.runs()
    agent.says("hitherto: go on")
    assert agent.runs()
    agent.says("hitherto: go on")
    assert "go on" not in (reply := agent.asks()).message
    assert reply.status == 2


@pytest.mark.parametrize(
    "guard", ["not @Tool(failed)", 'not @Tool(event == "look" and not failed)']
)
def test_a_lost_answer_may_have_been_a_failure_or_a_success(agent, guard):
    agent.guards.write_text(PAY + guard)
    agent.asks("look")
    agent.send("Stop")
    assert not agent.runs()


def test_rejected_calls_that_no_guard_cares_about_do_not_pile_up(agent):
    agent.guards.write_text(ONCE + " and not @Tool(failed)")
    for _ in range(12):
        for _ in range(3):
            assert agent.asks("edit").status == 0
        agent.says("No.")
    assert agent.runs("look")
    assert agent.runs()


def test_too_much_doubt_blocks_until_the_person_ends_it(agent):
    agent.guards.write_text(PAY + " or ".join(f'once event == "t{n}"' for n in range(7)))
    for n in range(7):
        agent.asks(f"t{n}")
    assert "cannot be told" in agent.asks("look").message
    agent.says("hitherto: go on")
    assert agent.runs("look")


@pytest.mark.parametrize("seed", range(12))
def test_no_call_is_allowed_that_what_really_ran_forbids(agent, seed):
    """Calls are rejected, and answers lost, at random. The hook is told of neither."""
    text = PAY + '(once event == "a" -> once event == "b") and not @Tool(event == "c" and failed)'
    agent.guards.write_text(text)
    rng, truth, is_in_doubt = random.Random(seed), Guards.parse(text).conversation(), False
    for _ in range(8):
        call, failed = agent.call(tool := rng.choice("abc")), rng.random() < 0.5
        agent.send("PreToolUse", **call)
        fate = rng.choice(["rejected", "lost", "answered", "answered", "answered"])
        if fate != "rejected":
            truth.answer(truth.call(tool), "", failed=failed)
        if fate == "answered":
            agent.send(f"PostToolUse{'Failure' * failed}", **call, tool_response="")
        is_in_doubt |= fate != "answered"
        agent.send("Stop")
        is_allowed = agent.send("PreToolUse", **(pay := agent.call())).status == 0
        agent.send("PermissionDenied", **pay)
        holds = not isinstance(truth.copy().try_call("pay", {}), Denied)
        assert is_allowed <= holds if is_in_doubt else is_allowed == holds


def test_repeated_events_count_once(agent):
    agent.guards.write_text(PAY + 'not prev once (event == "pay" and prev once event == "pay")')
    call = agent.call()
    for name in ("PreToolUse",) * 3 + ("PostToolUse",) * 2:
        assert agent.send(name, **call, tool_response="ok").status == 0
    assert [agent.runs(), agent.runs()] == [True, False]


def test_a_call_that_ran_unjudged_counts(agent):
    agent.send("PostToolUse", **agent.call(), tool_response="ok")
    assert not agent.runs()


def test_a_call_counts_with_the_arguments_that_it_ran_with(agent):
    agent.guards.write_text(PAY + "not once args.n == 2")
    agent.send("PreToolUse", **(call := agent.call("look", n=1)))
    agent.send("PostToolUse", **call | {"tool_input": {"n": 2}}, tool_response="ok")
    assert not agent.runs()


def test_sub_agents_share_the_session_and_outlast_its_turns(agent):
    agent.guards.write_text(PAY + 'not prev once (event == "pay" and prev once event == "pay")')
    call = agent.call()
    assert agent.send("PreToolUse", **call, agent_id="a").status == 0
    agent.send("Stop")
    agent.says("Go on.")
    agent.send("PostToolUse", **call, agent_id="a", tool_response="ok")
    assert [agent.runs(), agent.runs()] == [True, False]


@pytest.mark.parametrize(
    "fields", [{"source": "system"}, {"source": "loop_wakeup"}, {"agent_id": "a"}]
)
def test_a_prompt_that_no_person_typed(agent, fields):
    agent.guards.write_text(AGREED)
    agent.says("yes", **fields)
    assert not agent.runs()
    agent.says("yes")
    agent.says("<task-notification>done</task-notification>")
    assert agent.runs()


def test_the_agent_cannot_schedule_its_own_yes(agent):
    agent.guards.write_text(AGREED)
    assert agent.runs("ScheduleWakeup", prompt="yes")
    agent.says("yes")
    assert not agent.runs()
    agent.says("yes", source="user")
    assert agent.runs()


@pytest.mark.parametrize(
    ("response", "guard"),
    [
        ('{"n": 1}', "result_json.n == 1 and not failed"),
        ({"stdout": "a\nb", "stderr": "c"}, r'result == "a\nb\nc" and result_json.stderr == "c"'),
        ({"stdout": "", "interrupted": True}, "failed"),
        ([{"type": "resource", "resource": {"text": "a"}}], 'result == "a"'),
        ({"content": [{"type": "text", "text": "a"}], "isError": True}, 'result == "a" and failed'),
        ({"content": [], "structuredContent": {"n": 1}}, "result_json.n == 1"),
        ("\ud800", r'result == "\ud800"'),
    ],
)
def test_answers(agent, response, guard):
    agent.guards.write_text(PAY + f"@Tool({guard})")
    assert agent.runs("look", response)
    assert agent.runs()


def test_a_resumed_session_remembers_and_a_fork_waits_for_the_person(agent):
    agent.send("SessionStart", source="startup")
    assert agent.runs()
    agent.send("SessionEnd")
    agent.send("SessionStart", source="resume")
    assert agent.asks().denied == ("one",)
    call = agent.call() | {"session_id": "../fork"}
    agent.says("A prompt may come first.", session_id="../fork")
    agent.send("SessionStart", source="fork", session_id="../fork")
    assert "not known here" in agent.send("PreToolUse", **call).message
    agent.says("hitherto: go on", session_id="../fork")
    assert agent.send("PreToolUse", **call).status == 0
    assert len(list(agent.state.iterdir())) == 2


def test_edited_guards(agent):
    limit = PAY + 'args.n < {} and not prev once event == "pay"'
    agent.guards.write_text(limit.format(5))
    assert not agent.runs(n=7)
    agent.guards.write_text(limit.format(9))
    assert agent.runs(n=7)
    agent.guards.write_text(PAY + 'once event == "look"')
    assert "needs a past" in agent.asks("look").message
    agent.guards.write_text(limit.format(20))
    assert [agent.runs("look"), agent.runs(n=7)] == [True, False]


def test_observing(agent):
    agent.options["mode"] = "observe"
    assert agent.runs()
    assert agent.runs()
    report = check(agent.guards, *agent.records.iterdir())
    assert (len(report.violations), len(report.denials), len(report.blocked)) == (1, 1, 0)


def test_the_context_is_read_and_not_shown(agent):
    agent.guards.write_text(PAY + "args.n < context.most")
    agent.options["context"] = {"most": 4321}
    assert agent.runs(n=1)
    assert (reply := agent.asks(n=5000)).status == 2
    assert "4321" not in reply.message


def test_an_answer_outlives_a_broken_guard_file_and_a_blocked_prompt_does_not(agent):
    text = PAY + '@Tool.result == "new" and not defined(@User.text)'
    agent.guards.write_text(text)
    agent.send("PreToolUse", **(call := agent.call("look")))
    agent.guards.write_text("invariant")
    assert agent.send("PostToolUse", **call, tool_response="new").status == 2
    assert agent.send("UserPromptSubmit", prompt="yes").status == 2
    assert (agent.asks("look").status, agent.send("Stop").status) == (2, 1)
    agent.guards.write_text(text)
    assert agent.runs()


def test_a_busy_lock_blocks_calls_and_loses_no_answer(agent):
    agent.guards.write_text(PAY + '@Tool.result == "new"')
    agent.options["timeout"] = 0
    agent.send("PreToolUse", **(call := agent.call("look")))
    with agent.file("lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        agent.send("PostToolUse", **call, tool_response="new")
        assert (reply := agent.asks("look")).status == 2
        assert "has held this lock" in reply.message
    assert agent.runs()


def test_an_answer_that_the_guards_cannot_take_blocks_until_they_are_mended(agent):
    agent.guards.write_text("var result: str\n" + ONCE)
    agent.send("PostToolUse", **agent.call(), tool_response=7)
    assert "`result` is set to 7" in agent.asks("look").message
    agent.guards.write_text(ONCE)
    assert [agent.runs("look"), agent.runs()] == [True, False]


@pytest.mark.parametrize("damage", [None, lambda _: b"", lambda b: b[:-9], lambda b: b"\xff" + b])
def test_damaged_state_blocks(agent, damage):
    assert agent.runs("look")
    path = agent.file("state")
    path.write_bytes(damage(path.read_bytes())) if damage else path.unlink()
    assert (reply := agent.asks("look")).status == 2
    assert str(path) in reply.message


@pytest.mark.parametrize(
    "event",
    [
        b"",
        b"\xff",
        "[]",
        "[" * 100_000,
        {"hook_event_name": "BeforeTool", "session_id": "s"},
        {"hook_event_name": "PreToolUse", "session_id": "s", "tool_name": "pay"},
        {"hook_event_name": "UserPromptSubmit", "session_id": "", "prompt": ""},
        None,
    ],
    ids=lambda event: repr(event)[:30],
)
def test_what_is_no_event_blocks(agent, event):
    assert hook(agent.guards, event, state=agent.state).status == 2


@pytest.mark.parametrize(
    "option",
    [{"mode": "watch"}, {"state": "here"}, {"timeout": float("nan")}, {"context": object()}],
)
def test_a_wrong_option_blocks(agent, option):
    agent.options |= option
    assert agent.asks().status == 2


def test_files_are_private_and_by_default_outside_the_project(agent, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("XDG_STATE_HOME", "relative")
    del agent.options["state"]
    assert agent.runs()
    roots = tmp_path / "home/.local/state/hitherto/hook", agent.records
    paths = [path for root in roots for path in (root, *root.rglob("*"))]
    assert len(paths) == 6
    assert {stat.S_IMODE(path.stat().st_mode) for path in paths} == {0o700, 0o600}


def test_guards_at_another_lifeline_get_a_hint_that_the_hook_can_follow(agent):
    agent.guards.write_text('invariant i at Agent: event != "pay"')
    reply = agent.asks()
    assert reply.status == 2
    assert "write `invariant NAME at Assistant" in reply.message
    assert "lifeline=" not in reply.message
