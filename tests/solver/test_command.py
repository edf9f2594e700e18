import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from hitherto import processes
from hitherto_checker import sat
from tests.support import REVIEW

# Z3 can neither solve nor refute this, so it runs until it is stopped.
ENDLESS = "var x: int var y: int var z: int guard g: x*x*x + y*y*y + z*z*z == 114"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "status", "results"),
    [
        (["sat", "-e", "p"], 0, ["sat"]),
        (["sat", "-e", "on(B)", "--at", "A"], 1, ["unsat"]),
        (["valid", "-e", "p -> once p"], 0, ["valid"]),
        (["valid", "old"], 1, ["invalid"]),
        (["sat", "declarations", "-e", "big and n < 11"], 1, ["unsat"]),
        (["compare", "old", "old"], 0, ["equivalent"]),
        (["compare", "old", "new"], 1, ["looser"]),
        (["lint", "old"], 0, []),
        (["lint", "new"], 1, ["passes-unheard"]),
        (["sat", "endless", "--timeout", "1"], 3, ["unknown"]),
        (["lint", "endless", "--timeout", "1"], 3, ["unknown"]),
    ],
)
def test_results_and_exit_statuses(cli, write, arguments, status, results):
    write("old", "guard g at C: @T(ok)")
    write("new", "guard g at C: not @T(not ok)")
    write("declarations", "var n: int let big = n > 10")
    write("endless", ENDLESS)
    result = cli(*arguments, "--json", "--html", "page.html")
    assert result.exit_code == status
    assert [answer["result"] for answer in json.loads(result.stdout)["results"]] == results
    assert Path("page.html").read_text().startswith("<!")
    text = cli(*arguments).stdout
    assert all(f": {word}. " in text for word in results)


def test_saved_witnesses_replay_with_check(cli, write):
    assert cli("valid", REVIEW, "--witness", "w.jsonl").exit_code == 1
    report = json.loads(cli("check", REVIEW, "w.jsonl", "--json").stdout)
    assert [(d["run"], d["value"]) for d in report["decisions"]] == [("may_merge", False)]
    assert [v["run"] for v in report["violations"]] == ["merges_tested_code"]


def test_no_witness_writes_no_file(cli, write):
    result = cli("sat", "-e", "false", "--witness", "w.jsonl")
    assert "was not written" in result.stderr
    assert not Path("w.jsonl").exists()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["sat"], "nothing to ask about"),
        (["sat", "-e", "1 < x < 3"], "-e:1:7"),
        (["valid", "lets"], "no guard or invariant"),
        (["sat", REVIEW, "--at", "Tests"], "no guard or invariant is asked at Tests"),
        (["sat", REVIEW, "-e", "stauts"], "did you mean `status`"),
        (["sat", "-e", "p", "--timeout", "0"], "more than 0"),
        (["sat", "lets", "-e", "a", "--witness", "lets"], "overwrite"),
        (["sat", "-e", "p", "--witness", "o", "--html", "./o"], "the same file"),
        (["sat", "x > 1"], "after -e"),
        (["lint", "lets", "--html", "lets"], "overwrite"),
        (["sat", "-e", "p", "--witness", "no/such/folder"], "cannot write"),
        (["compare", REVIEW, "absent"], "cannot read"),
    ],
)
def test_bad_input(cli, write, arguments, words):
    write("lets", "let a = p")
    result = cli(*arguments)
    assert result.exit_code == 2
    assert words in result.stderr
    assert Path("lets").read_text() == "let a = p"


def test_every_z3_process_has_ended_when_a_call_returns(monkeypatch):
    processes.run([sys.executable, "-V"])  # so that the reaper, which stays, is not counted
    started, popen = [], subprocess.Popen
    monkeypatch.setattr(
        subprocess,
        "Popen",
        lambda *a, **k: started.append(popen(*a, **k)) or started[-1],
    )
    sat(formula="p and not p")
    sat(formula="3 * x == 1", timeout=1)
    assert started
    assert all(process.returncode is not None for process in started)


@pytest.mark.skipif(os.name != "posix", reason="sends SIGINT")
def test_an_interrupt_stops_it(write):
    """The timeout is a day, so only the interrupt can end this."""
    script = f"""
import signal, sys
from hitherto_checker.cli import main
from hitherto_checker.smt.z3_process import Z3
signal.signal(signal.SIGINT, signal.default_int_handler)
check = Z3.check
Z3.check = lambda *a, **k: print("solving", flush=True) or check(*a, **k)
sys.argv = ["hitherto", "sat", {write("g", ENDLESS)!r}, "--timeout", "86400"]
main()
"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as process:
        assert process.stdout.readline() == b"solving\n"
        process.send_signal(signal.SIGINT)
        _, errors = process.communicate()
    assert (process.returncode, errors.strip()) == (130, b"")
