"""`hitherto worker`, `hitherto run --temporal` and `hitherto cluster`, as a person uses them."""

import json
import os
import re
import shlex
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import uuid
from pathlib import Path

import pytest

from hitherto import HithertoError
from hitherto_checker.servers import base
from hitherto_checker.servers.clusters import COMMAND, WorkerProcess
from tests.support import REVIEW, ROOT
from tests.test_processes import eventually, has_ended
from tests.workflows.temporal.hosting import PATIENCE, server

REFUND = ROOT / "examples" / "approval" / "refund.py"
SECRET = "s3cret-of-the-test"


@pytest.fixture
def spawn(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    children = []

    def start(*arguments):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        children.append(subprocess.Popen([*COMMAND, *map(str, arguments)], **pipes))
        return children[-1]

    yield start
    for child in children:
        child.terminate()
        child.communicate(timeout=PATIENCE)


def read_until(child, words):
    seen, deadline = "", threading.Timer(PATIENCE, child.kill)  # which ends the read
    deadline.start()
    try:
        while words not in (line := child.stderr.readline()):
            assert line, seen
            seen += line
    finally:
        deadline.cancel()
    return line


def suggested_answer(child):
    return shlex.split(read_until(child, "waiting for bool").partition(": hitherto ")[2])[:-1]


@pytest.mark.server
def test_a_run_outlives_its_terminal_and_its_worker_and_a_person_answers(spawn, cli):
    on = [REFUND, "--temporal", server().address]
    name = uuid.uuid4().hex
    others = spawn("worker", *on, "--lifelines", "Cashier, Agent", "--ledger", "others.db")
    approver = spawn("worker", *on, "--lifelines", "Approver", "--ledger", "approver.db")
    first = spawn("run", *on, "--id", name, "--input", "customer=ann")
    answering = suggested_answer(first)
    assert answering[:4] == ["answer", os.path.abspath("approver.db"), name, "--question"]
    first.send_signal(signal.SIGHUP)
    approver.kill()
    assert "Pay 4000 cents" in cli(*answering).stdout
    assert cli(*answering, "yes").exit_code == 0

    spawn("worker", *on, "--lifelines", "Approver", "--ledger", "approver.db")
    second = spawn("run", *on, "--id", name)
    read_until(second, "Approver asks: Pay 4500 cents")
    earlier, answering = answering, suggested_answer(second)
    assert cli(*earlier, "yes").exit_code == cli(*earlier[:3], "yes").exit_code == 2
    second.send_signal(signal.SIGINT)
    assert read_until(second, "cancelled").endswith(
        "refund.py:42: Approver was cancelled in `ask`\n"
    )
    assert second.wait() == 130

    assert cli(*answering, "yes").exit_code == 0
    third = spawn("run", *on, "--id", name, "--json", "--trace", "t.jsonl", "--html", "t.html")
    output, progress = third.communicate()
    assert json.loads(output) == {"run": name, "result": True, "failure": None}
    assert re.search(r"Agent: propose -> .* \(from the ledger\)", progress)
    assert cli("check", REFUND.with_suffix(".cpl"), "t.jsonl").exit_code == 0
    assert "Cashier" in Path("t.html").read_text()
    others.terminate()
    assert others.communicate()[0] == "paid 4500 cents to ann\n"
    assert others.returncode == 0


def descendants(pid):
    listed = subprocess.check_output(["ps", "-A", "-o", "pid=,ppid="], text=True).split()
    children = [
        int(one)
        for one, parent in zip(listed[::2], listed[1::2], strict=True)
        if int(parent) == pid
    ]
    return children + [one for child in children for one in descendants(child)]


@pytest.mark.server
def test_the_cluster_runs_the_review(spawn, monkeypatch):
    monkeypatch.setenv("TEMPORAL_NAMESPACE", "of-another-server")
    child = spawn("cluster", REVIEW.with_suffix(".py"), "--input", "task=fix", "--json")
    output, progress = child.communicate(timeout=PATIENCE)
    assert (child.returncode, json.loads(output)["result"]) == (0, "merged c736a88"), progress
    assert "notice: c736a88 is on main" in progress


@pytest.mark.server
def test_the_cluster_can_be_answered_and_leaves_nothing_after_ctrl_c(spawn, cli):
    child = spawn("cluster", REFUND, "--input", "customer=ann")
    answering = suggested_answer(child)
    assert cli(*answering, "yes").exit_code == 0
    suggested_answer(child)
    started, passfile = descendants(child.pid), Path(answering[1].partition("passfile=")[2])
    assert len(started) >= 5
    assert passfile.read_text().split(":")[-1].strip() not in answering[1]
    child.send_signal(signal.SIGINT)
    assert "Approver was cancelled in `ask`" in child.communicate(timeout=PATIENCE)[1]
    assert (child.returncode, passfile.exists()) == (130, False)
    for pid in started:
        with pytest.raises(ProcessLookupError):
            os.kill(pid, 0)


@pytest.mark.server
def test_kill_9_of_the_cluster_leaves_no_process(spawn, monkeypatch):
    # Its data stays behind. PostgreSQL may run as `nobody`, who cannot reach `tmp_path`.
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o711)
        monkeypatch.setenv("TMPDIR", folder)
        child = spawn("cluster", REFUND, "--input", "customer=ann")
        suggested_answer(child)
        started = descendants(child.pid)
        assert len(started) >= 5
        child.kill()
        eventually(lambda: all(map(has_ended, started)))


@pytest.mark.server
def test_a_worker_that_cannot_start_says_why(tmp_path):
    said = []
    worker = WorkerProcess(
        str(REFUND), "Cashir", server().address, str(tmp_path / "a"), said.append
    )
    worker.start()
    with pytest.raises(HithertoError, match="the worker for Cashir did not start"):
        worker.await_ready()
    worker.stop()
    assert "no lifeline `Cashir`" in said[0]


@pytest.mark.server
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["worker", "--lifelines", "Agent,Cashir"], "no lifeline `Cashir`\n  hint: did you mean"),
        (["worker", "--lifelines", " ,"], "--lifelines names none"),
        (["worker", "--lifelines", "Cashier,Agent"], "--ledger refund_order.Agent+Cashier.db"),
        (["worker", "--ledger", ":memory:"], "a ledger that outlives it"),
        (["worker", "--ledger", str(REFUND)], "refund.py"),
        (["run", "--input", "customer=ann", "--ledger", "runs.db"], "belongs to the workers"),
        (["run", "--id", "never-begun"], "missing a required argument: 'customer'"),
    ],
)
def test_misuse(arguments, message, cli, write):
    result = cli(arguments[0], REFUND, "--temporal", server().address, *arguments[1:])
    assert (result.exit_code, message in result.stderr) == (2, True), result.stderr
    assert not os.listdir()


@pytest.mark.server
@pytest.mark.parametrize(
    "command", [["worker", "--ledger", "w.db"], ["run", "--input", "customer=ann"]]
)
@pytest.mark.parametrize(
    ("address", "settings", "message"),
    [
        (f"https://me:{SECRET}@127.0.0.1", {}, "address is HOST:PORT"),
        ("127.0.0.1", {}, "address is HOST:PORT"),
        ("stopped", {"API_KEY": SECRET}, "cannot connect to Temporal at 127.0.0.1:"),
        (None, {"API_KEY": SECRET}, "cannot connect"),  # a key turns TLS on
        (None, {"API_KEY": f"{SECRET}\n\x01", "TLS": "false"}, "that no key has"),
        (None, {"API_KEY": SECRET, "TLS": "false", "NAMESPACE": "other"}, "other is not found"),
        (None, {"TLS_CLIENT_KEY_DATA": SECRET, "TLS_CLIENT_CERT_DATA": SECRET}, "cannot connect"),
        (None, {"TLS_CLIENT_KEY_PATH": SECRET, "TLS_CLIENT_CERT_PATH": SECRET}, "cannot be read"),
        (None, {"CONFIG_FILE": "broken.toml"}, "settings cannot be read"),
        (None, {"CONFIG_FILE": "mistyped.toml"}, "settings cannot be read"),
        (None, {"CONFIG_FILE": "sound.toml", "PROFILE": "staging"}, "staged is not found"),
    ],
)
def test_bad_settings_say_why_and_show_no_secret(
    command, address, settings, message, cli, write, monkeypatch
):
    write("broken.toml", f'[profile.default]\napi_key = "{SECRET}\n')
    write("mistyped.toml", f'[profile.default]\ntls = "{SECRET}"\n')
    write("sound.toml", '[profile.staging]\nnamespace = "staged"\n')
    for name, value in settings.items():
        monkeypatch.setenv(f"TEMPORAL_{name}", value)
    with socket.socket() as deaf:  # it holds a port, and does not listen
        deaf.bind((base.HOST, 0))
        address = f"{base.HOST}:{deaf.getsockname()[1]}" if address == "stopped" else address
        result = cli(command[0], REFUND, "--temporal", address or server().address, *command[1:])
    assert (result.exit_code, message in result.stderr) == (2, True), result.stderr
    assert SECRET not in result.output


@pytest.mark.server
@pytest.mark.parametrize("command", ["worker", "run", "cluster"])
def test_a_missing_extra_is_one_line(command):
    hide = f"import sys; sys.modules['temporalio'] = None; {COMMAND[-1]}"
    options = ["--temporal", server().address] * (command != "cluster")
    options += ["--input", "customer=ann", "--quiet"] * (command != "worker")
    ran = subprocess.run(
        [sys.executable, "-c", hide, command, REFUND, *options], capture_output=True, text=True
    )
    assert (ran.returncode, "temporal]'` in" in ran.stderr.splitlines()[-1]) == (2, True), (
        ran.stderr
    )
