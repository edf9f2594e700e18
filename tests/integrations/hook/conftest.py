import itertools
import json
import subprocess
import sys

import pytest

from hitherto.integrations.hook import hook

ONCE = 'invariant one at Assistant: event == "pay" -> not prev once event == "pay"'


class Agent:
    """Sends the events that a coding agent would."""

    def __init__(self, folder):
        self.guards, self.state, self.records = (folder / n for n in ("g.cpl", "state", "records"))
        self.guards.write_text(ONCE)
        self.options = {"state": self.state, "record": self.records}
        self._ids = itertools.count()

    def event(self, name, **fields):
        return {"hook_event_name": name, "session_id": "s", "cwd": "/project", **fields}

    def send(self, name, **fields):
        return hook(self.guards, self.event(name, **fields), **self.options)

    def call(self, tool="pay", **args):
        return {"tool_name": tool, "tool_input": args, "tool_use_id": f"c{next(self._ids)}"}

    def asks(self, tool="pay", **args):
        return self.send("PreToolUse", **self.call(tool, **args))

    def runs(self, tool="pay", response="ok", **args):
        call = self.call(tool, **args)
        if (reply := self.send("PreToolUse", **call)).status == 0:
            assert self.send("PostToolUse", **call, tool_response=response).status == 0
        return reply.status == 0

    def says(self, text, **fields):
        assert self.send("UserPromptSubmit", prompt=text, **fields).status == 0

    def start(self, *more, program=("-m", "hitherto_checker")):
        """The command, which waits for its event."""
        options = ["--state", self.state, "--record", self.records, "--timeout", "50", *more]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = [sys.executable, *program, "hook", self.guards, *options]
        return subprocess.Popen(command, text=True, **pipes)

    def command(self, event, *more, **options):
        with self.start(*more, **options) as process:
            out, err = process.communicate(json.dumps(event))
        return process.returncode, out, err

    def file(self, name):
        [path] = self.state.glob(f"*/{name}")
        return path


@pytest.fixture
def agent(tmp_path):
    return Agent(tmp_path)
