"""What the code cannot reach, and what becomes of the helper processes."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from hitherto.holes import Budget, check, evaluate, library, pure
from hitherto.holes.checker import syntax, typed
from hitherto.holes.helpers import mypy_client, watchdog
from tests.holes.shop import failure

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")

READS = {
    "open": "return open(path).read()",
    "write": "open(path, 'w').write('changed')\nreturn ''",
    "pathlib": "import pathlib\nreturn pathlib.Path(path).read_text()",
    "environ": "import os\nreturn os.environ['HOLE_TEST_VARIABLE']",
    "getenv": "import os\nreturn os.getenv('HOLE_TEST_VARIABLE') or ''",
    "clock": "import datetime\nreturn str(datetime.datetime.now())",
    "object": "return str(eval('OUTSIDE'))",
    "function": "return str(eval('outside()'))",
}
OUTSIDE = "kept-outside"


@pytest.mark.parametrize("code", READS.values(), ids=READS)
def test_the_check_and_the_sandbox_each_keep_the_code_in(code, tmp_path, monkeypatch):
    path = tmp_path / "private.txt"
    path.write_text(OUTSIDE)
    monkeypatch.setenv("HOLE_TEST_VARIABLE", OUTSIDE)
    scope = {"path": str(path)}
    assert failure(str, code, scope=scope).reason == "refused"
    monkeypatch.setattr(syntax, "faults", lambda _: [])
    monkeypatch.setattr(typed, "names", lambda _: [])
    monkeypatch.setattr(library, "LACKING", {})
    error = failure(str, code, scope=scope)
    assert (error.reason, error.attempts[0].diagnostics[0].rule) == ("denied", "L12")
    assert (OUTSIDE in str(error), path.read_text()) == (False, OUTSIDE)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("code", "limit"),
    [
        ("while True:\n  pass", "code_seconds"),
        ("return sum(range(10 ** 15))", "code_seconds"),
        ("while True:\n  try:\n    get()\n  except BaseException:\n    pass", "tool_calls"),
        ("while True:\n  print('x' * 1000)", "code_seconds"),
        ("x = 9 ** 9 ** 9\nreturn x", "memory"),
        ("x = 'x' * 10 ** 11\nreturn len(x)", "memory"),
        ("x: list[object] = [0]\nfor _ in range(45):\n  x = [x, x]\nreturn x", None),
    ],
)
def test_a_runaway_stops_with_no_effect_and_the_next_hole_works(shop, code, limit):
    budget = Budget(code_seconds=0.3 if limit in (None, "code_seconds") else 100, memory=32 << 20)
    error = shop.fill(f"book(1)\nmail('x')\n{code}", "return 1", result=object, budget=budget)
    assert (error.reason, shop.effects) == ("spent", ([], []))
    assert limit is None or f"`{limit}`" in str(error)
    assert len(shop.attempts[0].output) <= 10_000
    assert shop.fill("return book(2)") == 2


@pytest.mark.parametrize(
    "code",
    [
        "return " + "1 + " * 5000 + "1",
        "return " + "(" * 500 + "1" + ")" * 500,
        "return " + "-" * 20_000 + "1",
        "x = 1\n" * 10_000,
        "return 1\0",
        "return '\ud800'",
        "return " + "9" * 5000,
        "return 0x" + "f" * 5000,
    ],
    ids=range(8),
)
def test_monstrous_code_is_refused(code):
    assert [one.rule for one in check[int](code).diagnostics] == ["L1"]


def test_a_long_chain_of_elif_is_accepted():
    arms = "".join(f"elif n == {n}:\n  return {n}\n" for n in range(1, 50))
    assert evaluate[int](f"if n == 0:\n  return 0\n{arms}return -1", scope={"n": 49}) == 49


def test_pythons_warnings_about_the_code_are_not_the_hosts():
    assert evaluate[str]('x = 1\nif x is 1:\n  print()\nreturn "\\d"') == "\\d"


def test_a_worker_that_dies_fails_one_attempt(shop):
    @pure
    def crash() -> None:
        (watch,) = watchdog._watcher.watches
        os.kill(watch.pid, signal.SIGKILL)

    assert shop.fill("book(1)\ncrash()\nreturn 1", "return book(2)", more={"crash": crash}) == 2
    assert (shop.outcomes, shop.booked) == (["failed", "done"], {2})


def test_a_check_that_takes_too_long_is_refused_and_the_checker_replaced(monkeypatch):
    assert check[int]("return 1")
    os.kill(mypy_client.mypy_client._process.pid, signal.SIGSTOP)
    with monkeypatch.context() as patch:
        patch.setattr(mypy_client, "LONGEST_CHECK", 0.2)
        assert "too intricate" in str(check[int]("return 1").diagnostics[0])
    assert check[int]("return 1")


@pytest.mark.slow
def test_the_fallback_agrees_with_the_warm_check():
    stubs, code = (
        "def f(n: int) -> str: ...",
        "from _scope import *\ndef g() -> int:\n  return f('')",
    )
    warm = mypy_client.mypy_client.check(stubs, code, lambda: None)
    script = (
        "import json, sys; from hitherto.holes.helpers.mypy_server import cold; "
        "print(json.dumps(cold(*sys.argv[1:])))"
    )
    cold = subprocess.check_output([sys.executable, "-c", script, stubs, code])
    assert (warm.pop("warm"), len(warm["errors"])) == (True, 2)
    assert json.loads(cold) == warm


OWNER = """
import os, sys
from hitherto import HithertoError
from hitherto.holes import Budget, evaluate
def ready() -> None:
    if not (child := os.fork()):
        try:
            evaluate[int]("return 1")
        except HithertoError as error:
            print(error.message, flush=True)
        os._exit(0)
    os.waitpid(child, 0)
    print("ready", flush=True)
    sys.stdin.readline()
evaluate[None]("ready()\\n" + sys.argv[1], scope={"ready": ready}, budget=Budget(code_seconds=600))
"""


def status(pid):
    """Its state and its parent."""
    try:
        state, parent = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[:2]
    except OSError:
        return "Z", 0
    return state, int(parent)


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.slow
@on_linux
@pytest.mark.parametrize("killed", [False, True])
def test_no_helper_outlives_its_owner(killed):
    code = "while True: pass" if killed else "pass"
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", OWNER, code]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, text=True, **pipes) as owner:
        try:
            assert "cannot be used in a fork" in owner.stdout.readline()
            assert owner.stdout.readline() == "ready\n"
            every = (int(path.name) for path in Path("/proc").glob("[0-9]*"))
            helpers = [pid for pid in every if status(pid)[1] == owner.pid]
            assert len(helpers) >= 3
            print(file=owner.stdin, flush=True)
            if killed:

                def ticks():
                    fields = (Path(f"/proc/{pid}/stat").read_text().split() for pid in helpers)
                    return sum(int(each[13]) for each in fields)

                before = ticks()
                eventually(lambda: ticks() > before + 10)  # the worker is in its loop
            else:
                assert (owner.wait(60), owner.stderr.read()) == (0, "")
        finally:
            owner.kill()
    eventually(lambda: all(status(pid)[0] == "Z" for pid in helpers))
