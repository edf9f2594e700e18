"""`run`, `verify` and `project`, on the examples and on small files."""

import json
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.support import REVIEW, ROOT

REVIEWS, REFUND = REVIEW.parent, ROOT / "examples" / "approval" / "refund.py"
HEAD = """from hitherto import Guards, Lifeline, workflow
A, B = Lifeline("A"), Lifeline("B")
"""
ECHO = f"""{HEAD}
def shout(text: str) -> str:
    print("own output")
    return text.upper() or str(1 / 0)

@workflow(start=A, guards=Guards.parse("invariant few: not (n > 9)"))
async def echo(text: str, n: int = 1, extra=None) -> object:
    with A:
        text = shout(text)
        return [text, n, extra]
"""


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(sys, "path", list(sys.path))


def results(outcome):
    return {one["name"]: one["result"] for one in json.loads(outcome.stdout)["results"]}


def test_the_review_is_proved_merges_its_third_patch_and_resumes(cli):
    assert results(cli("verify", REVIEWS / "review.py", "--json")) == {
        "merges_tested_code": "proved"
    }
    command = ["run", REVIEWS / "review.py", "--ledger", "runs.db", "--id", "pr-17"]
    first = cli(
        *command, "--input", "task=fix the parser", "--trace", "t.jsonl", "--html", "t.html"
    )
    assert (first.exit_code, first.stdout) == (0, "notice: 23b6d89 is on main\nmerged 23b6d89\n")
    assert "no violation; 3 decisions, 2 blocked" in cli("check", REVIEW, "t.jsonl").stdout
    assert "may_merge" in Path("t.html").read_text("utf-8")
    again = cli(*command)
    assert (again.stdout, again.stderr.count("(from the ledger)")) == ("merged 23b6d89\n", 12)
    assert cli("audit", "runs.db").exit_code == 0


def test_the_hasty_review_is_caught_before_it_runs_and_when_it_does(cli):
    hasty = REVIEWS / "hasty_review.py"
    found = cli("verify", hasty, "--witness", "w.jsonl", "--html", "w.html")
    assert (found.exit_code, found.stdout.count("write_patch -> candidate")) == (1, 2)
    assert "VIOLATION merges_tested_code" in cli("check", REVIEWS / "hasty.cpl", "w.jsonl").stdout
    assert Path("w.html").exists()
    ran = cli("run", hasty, "--input", "task=x", "--json")
    failure = json.loads(ran.stdout)["failure"]
    assert (ran.exit_code, failure["action"], failure["invariant"]) == (
        1,
        "merge",
        "merges_tested_code",
    )
    assert "notice" not in ran.stderr
    (repo,) = Path().glob("review-*")
    log = subprocess.check_output(["git", "--git-dir", repo, "log", "--format=%s", "main"])
    assert log == b"Start a parser\n"


@pytest.mark.parametrize(
    ("answers", "output"),
    [("what\nyes\nY\n", "paid 4500 cents to ann\ntrue\n"), ("yes\r\nno\r\n", "false\n")],
)
def test_an_approval_is_bound_to_its_arguments(cli, answers, output):
    assert results(cli("verify", REFUND, "--json")) == {"pays_what_was_approved": "proved"}
    outcome = cli("run", REFUND, "--input", "customer=ann", stdin=answers)
    assert (outcome.exit_code, outcome.stdout) == (0, output)
    assert outcome.stderr.count("Pay 4000") == outcome.stderr.count("Pay 4500") == 1


def test_a_question_with_no_input_fails(cli):
    outcome = cli("run", REFUND, "--input", "customer=ann", stdin="")
    assert (outcome.exit_code, "--ledger" in outcome.stderr) == (1, True)


@pytest.mark.parametrize(
    ("inputs", "result"),
    [
        (["text=a=b"], ["A=B", 1, None]),
        (["text=1", "n= 2 ", "extra=3"], ["1", 2, 3]),
        (["text=no", "extra=no"], ["NO", 1, "no"]),
        (["text=a", 'extra={"k": [true]}'], ["A", 1, {"k": [True]}]),
    ],
)
def test_inputs_are_read_by_their_annotations(cli, write, inputs, result):
    outcome = cli("run", write("e.py", ECHO), "--json", *(f"--input={one}" for one in inputs))
    assert json.loads(outcome.stdout)["result"] == result


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["e.py"], "add --input text=VALUE"),
        (["e.py", "--input", "txt=a"], "did you mean `text`"),
        (["e.py", "--input", "text"], "has no `=`"),
        (["e.py", "--input", "text=a", "--input", "text=b"], "given twice"),
        (["e.py", "--input", "text=a", "--input", "n=1.5"], "not int"),
        (["e.py", "--input", "text=a", "--trace", "e.py"], "e.py"),
        (["e.py", "--input", "text=a", "--ledger", "e.py"], "e.py"),
        (["e.py", "--input", "text=a", "--trace", "x", "--ledger", "x"], "--ledger"),
        (["e.py", "--input", "text=a", "--timeout", "-1"], "timeout"),
        (["e.py:ecko"], "did you mean `echo`"),
        (["missing.py"], "no such file"),
        (["."], "folder"),
    ],
)
def test_bad_usage_loses_nothing(cli, write, arguments, message):
    write("e.py", ECHO)
    outcome = cli("run", *arguments)
    assert (outcome.exit_code, outcome.stdout, message in outcome.stderr) == (2, "", True)
    assert Path("e.py").read_text() == ECHO


@pytest.mark.parametrize("command", ["run", "verify", "project"])
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "f.py: it defines no workflow"),
        ("x = (", "f.py:1:5: not Python"),
        ("\nimport missing_module", "f.py:2: loading it failed: ModuleNotFoundError"),
        (HEAD + "Guards.parse('guard g: 0 < n < 5')", "f.py:3: "),
        (
            HEAD + "@workflow(start=A)\nasync def f(n: int):\n    B.send(n, to=A)",
            "f.py:5:12: B does",
        ),
        (ECHO + ECHO.replace("def echo", "def other"), "several workflows"),
    ],
)
def test_a_bad_file_gives_a_located_error(cli, write, command, text, message):
    outcome = cli(command, write("f.py", text))
    assert (outcome.exit_code, message in outcome.stderr) == (2, True), outcome.stderr


def test_a_file_as_people_save_it(cli, write):
    saved = b"\xef\xbb\xbf\r\n" + ECHO.replace("\n", "\r\n").encode()
    assert (
        cli("project", write("saved.py", saved)).stdout
        == cli("project", write("e.py", ECHO)).stdout
    )


def test_a_failure_names_its_place_and_keeps_the_trace(cli, write):
    outcome = cli("run", write("e.py", ECHO), "--input", "text=", "--trace", "t.jsonl")
    assert outcome.exit_code == 1
    assert "e.py:11: A failed in `shout`: ZeroDivisionError" in outcome.stderr
    assert "raised at e.py:6, in shout" in outcome.stderr
    assert json.loads(Path("t.jsonl").read_text())["set"]["text"] == ""


def test_a_value_stays_text_on_the_terminal(cli, write):
    outcome = cli("run", write("e.py", ECHO), "--input", "text=\x1b[2J[red]")
    assert "\x1b" not in outcome.stdout + outcome.stderr


@pytest.mark.parametrize(
    ("guards", "test", "status"),
    [
        ("guard g: @A.n > 0", "A.decides('g')", 0),
        ("guard g: @A.n > 0", "B.decides('g')", 1),
        ("guard g: @A.n > 0", "not B.decides('g')", 1),
        ("invariant i: true", "A.chooses(n != n)", 0),
        ("invariant i: not (m < 0)", "A.chooses(n > 0)", 3),
    ],
)
def test_the_exit_status_of_verify(cli, write, guards, test, status):
    text = f"{HEAD}@workflow(start=A, guards=Guards.parse({guards!r}))\nasync def f(n: int):\n"
    text += f"    with A:\n        m = n**2\n    if {test}:\n        pass\n"
    assert cli("verify", write("f.py", text), "--timeout", "600").exit_code == status


@pytest.mark.slow
def test_an_interrupt_aborts_and_says_where(write):
    text = f"""import asyncio
from hitherto import reversible
{HEAD}
@reversible("room", undo=lambda call: print("undone"))
def book() -> None: ...

async def wait() -> None:
    book()
    print("booked", flush=True)
    await asyncio.Event().wait()

@workflow(start=A, tools=[book])
async def f():
    with A:
        await wait()
"""
    code = "import signal; signal.signal(2, signal.default_int_handler)"  # a shell may ignore it
    code += "; from hitherto_checker.cli import main; main()"
    command = [sys.executable, "-c", code, "run", write("f.py", text)]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as run:
        assert run.stdout.readline() == "booked\n"
        run.send_signal(signal.SIGINT)
        output, errors = run.communicate()
    assert (run.returncode, output, errors) == (
        130,
        "undone\n",
        "f.py:17: A was cancelled in `wait`\n",
    )
