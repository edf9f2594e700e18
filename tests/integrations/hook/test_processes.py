"""The command, in real processes: side by side, and killed."""

import json
import os
import signal
import subprocess
import sys

import pytest

from hitherto_checker import check
from tests.support import ROOT

# Runs the command, and kills it just before its Nth change to the session's files or the record.
MORTAL = """
import os, signal, sys
from hitherto_checker.__main__ import main
left = {}
def audit(name, args):
    global left
    writes = name == "open" and args[2] & (os.O_WRONLY | os.O_RDWR) and "pycache" not in str(args)
    if writes or name in ("os.rename", "os.remove", "os.truncate"):
        if not (left := left - 1):
            os.kill(os.getpid(), signal.SIGKILL)
sys.addaudithook(audit)
main()
"""


def together(agent, events):
    processes = [agent.start() for _ in events]
    for process, event in zip(processes, events, strict=True):
        process.stdin.write(json.dumps(event))
    for process in processes:
        process.stdin.close()
    for process in processes:
        with process:
            process.stderr.read()
    return [process.returncode for process in processes]


@pytest.mark.slow
def test_of_parallel_calls_one_gets_what_is_allowed_once_and_no_answer_is_lost(agent):
    calls = [agent.call(tool) for tool in ("pay", "look") * 5]
    statuses = together(agent, [agent.event("PreToolUse", **call) for call in calls])
    assert (sorted(statuses[::2]), statuses[1::2]) == ([0, 2, 2, 2, 2], [0] * 5)
    made = [call for call, status in zip(calls, statuses, strict=True) if not status]
    answers = [agent.event("PostToolUse", **call, tool_response="ok") for call in made]
    assert together(agent, answers) == [0] * 6
    report = check(agent.guards, *agent.records.iterdir())
    assert (report.result, report.events, len(report.blocked)) == ("holds", 18, 4)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["PreToolUse", "PostToolUse"])
def test_a_kill_at_any_step_loses_and_repeats_nothing(agent, name):
    for step in range(1, 30):
        own = {"session_id": f"s{step}"}
        call = agent.call() | own
        if name == "PostToolUse":
            assert agent.send("PreToolUse", **call).status == 0
        event = agent.event(name, **call, tool_response="ok")
        status, _, _ = agent.command(event, program=("-c", MORTAL.format(step)))
        if name == "PreToolUse":  # an agent may make the call, though its hook has died
            assert agent.send("PostToolUse", **call, tool_response="ok").status == 0
        assert agent.send("SessionEnd", **own).status == 0
        assert agent.send("PreToolUse", **agent.call(), **own).denied == ("one",)
        [record] = agent.records.glob(f"s{step}.*")
        events = map(json.loads, record.read_text().splitlines())
        is_lost = name == "PostToolUse" and step <= 3  # before its event is on disk
        assert [line["lifeline"] for line in events if "denied" not in line] == (
            [] if is_lost else ["Assistant", "Tool", "Assistant"]
        )
        if status != -signal.SIGKILL:
            break
    assert (status, step > 4) == (0, True)


def test_what_the_agent_gets(agent):
    first, second, third = (agent.event("PreToolUse", **agent.call()) for _ in range(3))
    assert agent.command(first) == (0, "", "")
    status, out, err = agent.command(second)
    assert (status, out, err.startswith("Denied by a guard")) == (2, "", True)
    status, out, err = agent.command(third, "--observe")
    assert (status, list(json.loads(out)), err) == (0, ["systemMessage"], "")


@pytest.mark.parametrize("words", [["--obsrve"], ["--context", "{"], ["--timeout", "x"], ["more"]])
def test_bad_usage_blocks_a_call_and_never_a_stop(agent, cli, words):
    for event, status in (agent.event("PreToolUse", **agent.call()), 2), (agent.event("Stop"), 1):
        result = cli("hook", agent.guards, *words, stdin=json.dumps(event))
        assert (result.exit_code, result.stdout) == (status, "")
        assert result.stderr.startswith("hitherto hook: ")


def test_a_broken_installation_blocks(agent):
    code = "import sys; sys.modules['lark'] = None; import hitherto_checker.__main__ as m; m.main()"
    status, _, err = agent.command(agent.event("PreToolUse", **agent.call()), program=("-c", code))
    assert (status, "lark" in err) == (2, True)


def test_it_loads_no_engine_solver_or_command_line(agent):
    event = agent.event("PreToolUse", **agent.call())
    status, _, err = agent.command(event, program=("-X", "importtime", "-m", "hitherto_checker"))
    loaded = {line.rpartition("|")[2].strip() for line in err.splitlines()}
    unwanted = "hitherto.settlement hitherto.workflows hitherto_checker.cli typer asyncio z3"
    assert (status, "hitherto.guards" in loaded, loaded & set(unwanted.split())) == (0, True, set())


def test_the_examples_settings(agent, tmp_path):
    example = ROOT / "examples" / "hook"
    (project := tmp_path / "my project" / ".claude").mkdir(parents=True)
    (project / "agent.cpl").write_text((example / "agent.cpl").read_text())
    hooks = json.loads((example / "settings.json").read_text())["hooks"]
    [command] = {one["command"] for [group] in hooks.values() for one in group["hooks"]}
    path = f"{os.path.dirname(sys.executable)}{os.pathsep}{os.environ['PATH']}"
    names = {"CLAUDE_PROJECT_DIR": str(project.parent), "XDG_STATE_HOME": str(tmp_path)}
    event = json.dumps(agent.event("PreToolUse", **agent.call("Bash", command="git push")))
    options = {"env": os.environ | names | {"PATH": path}, "capture_output": True, "text": True}
    result = subprocess.run(command, shell=True, input=event, **options)
    assert (result.returncode, "pushes_when_asked is false" in result.stderr) == (2, True)
    for name in hooks:
        fields = agent.call() | {"prompt": "Hi.", "tool_response": "ok", "session_id": name}
        assert agent.send(name, **fields).status == 0
