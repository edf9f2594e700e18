"""Child processes: none outlives its parent, its deadline or its group's leader."""

import contextlib
import os
import re
import signal
import subprocess
import sys
import time

import pytest

from hitherto import processes
from tests.support import ROOT

pytestmark = pytest.mark.skipif(os.name != "posix", reason="it needs process groups")

# It ignores its input and SIGTERM, and so does the child whose number it prints.
STUBBORN = ["/bin/sh", "-c", "trap '' TERM; sleep 600 & echo $$ $!; wait"]

PARENT = f"""
import asyncio, os, sys, threading
from hitherto import processes

def start():
    global child
    child = processes.Child({STUBBORN}, stdout=processes.PIPE)

def tell():
    print(child.stdout.readline().decode(), end="", flush=True)

async def piped():
    async with processes.piped({STUBBORN}, grace=600) as (stdout, _):
        print((await stdout.readline()).decode(), end="", flush=True)
        sys.stdin.read()
"""
STARTS = {
    "plainly": "start(); tell()",
    "on asyncio": "asyncio.run(piped())",
    "with a fork that lives on": "start()\nif os.fork(): tell()",
    "with a reaper that was killed": """
start(); processes._reaper._process.kill(); processes._reaper._process.wait()
processes.run(["true"]); tell()""",
}


def eventually(condition):
    deadline = time.monotonic() + 50
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def has_ended(pid):
    """A zombie has: an orphan stays one where nothing waits for orphans."""
    listed = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return listed.stdout.strip()[:1] in ("", "Z")


@contextlib.contextmanager
def parent_of(code):
    command = [sys.executable, "-c", f"{PARENT}\n{code}\nsys.stdin.read()"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        yield parent, pids_from(parent)


def pids_from(process):
    leader, other = map(int, process.stdout.readline().split())
    assert not any(map(has_ended, (leader, other)))
    return leader, other


@pytest.mark.parametrize("code", STARTS.values(), ids=STARTS)
def test_kill_9_of_the_parent_ends_the_child_and_what_that_started(code):
    with parent_of(code) as (parent, pids):
        parent.kill()
        eventually(lambda: all(map(has_ended, pids)))


def test_a_child_outlives_the_thread_that_started_it_but_not_the_parents_exit():
    code = "(thread := threading.Thread(target=start)).start(); thread.join(); tell()"
    with parent_of(code) as (parent, pids):
        parent.stdin.close()
        assert parent.wait() == 0
        eventually(lambda: all(map(has_ended, pids)))


def test_a_fork_that_exits_leaves_its_parents_child_alone():
    code = """
child = processes.Child(["cat"], stdin=processes.PIPE, stdout=processes.PIPE, bufsize=0)
if not (fork := os.fork()):
    child.close(); processes.run(["true"]); sys.exit()
os.waitpid(fork, 0)
child.stdin.write(b"alive\\n"); tell()
"""
    assert subprocess.check_output([sys.executable, "-c", PARENT + code]) == b"alive\n"


def test_a_child_leads_its_own_group_which_ends_with_it():
    with processes.Child(STUBBORN, stdout=processes.PIPE) as child:
        leader, other = pids_from(child)
        assert os.getpgid(other) == leader == child.pid
        child.signal(signal.SIGKILL)
        assert child.wait() == -signal.SIGKILL
        eventually(lambda: has_ended(other))
        assert -leader not in processes._reaper._targets  # the number may be used again


def test_a_child_that_will_not_stop_is_killed():
    with processes.Child(STUBBORN, stdout=processes.PIPE) as child:
        pids_from(child)
        assert child.wait(0.01) is None
        child.stop(signal.SIGTERM, 0.01)
        assert child.wait() == -signal.SIGKILL


def test_a_deadline_ends_the_whole_group():
    """The grandchild holds the output open, so nothing less would end the read."""
    assert processes.run(STUBBORN, seconds=0.05)[0] is False


def test_run_gives_both_streams():
    assert processes.run(["/bin/sh", "-c", "echo a; echo b >&2"]) == (True, "a\nb\n")


@pytest.mark.parametrize("logged", [False, True])
def test_the_end_of_a_flood_on_standard_error_is_kept(logged, tmp_path):
    code = "import os; [os.write(2, b'noise\\n' * 500) for _ in range(99)]; exit('\\nthe cause')"
    stderr = tmp_path / "log" if logged else "tail"
    with processes.Child([sys.executable, "-c", code], stderr=stderr) as child:
        assert child.wait() == 1
    assert child.last_errors()[-2:] == ["noise", "the cause"]
    assert len(child.last_errors()) < 1000


@pytest.mark.parametrize(
    ("script", "seconds", "ready"),
    [("echo; sleep 600", 600, True), ("exit", 600, False), ("sleep 600", 0.05, False)],
)
def test_a_child_is_ready_or_gone(script, seconds, ready):
    with (
        contextlib.closing(processes.ReadinessPipe()) as pipe,
        processes.Child(["/bin/sh", "-c", script], stdout=pipe.fd) as child,
    ):
        assert child.await_ready(pipe.is_written, seconds) is child.is_running is ready


def test_no_other_module_starts_a_process():
    starts = re.compile(
        r"^\s*(from|import) .*\b(subprocess|multiprocessing|pty)\b|create_subprocess|ProcessPool"
        r"|\bos\.(system|popen|fork|posix_spawn|spawn|exec)\w*\(",
        re.MULTILINE,
    )
    packages = ("spec", "reference", "proofs", "checker")
    sources = [path for package in packages for path in (ROOT / package).rglob("*.py")]
    found = [path.name for path in sources if starts.search(path.read_text("utf-8"))]
    assert found == ["processes.py"]


def test_importing_hitherto_does_not_load_it():
    code = "import sys, hitherto; print('hitherto.processes' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code]) == b"False\n"
