import json
import subprocess
import sys

import pytest

from tests.support import REVIEW, ROOT

EXAMPLES = ROOT / "examples"
COMMAND = [sys.executable, "-m", "hitherto_checker"]


@pytest.mark.parametrize(
    ("trace", "status", "decisions", "differing"),
    [
        ("code_review/failure_seen.jsonl", 0, [False, True], []),
        ("code_review/failure_unseen.jsonl", 0, [True], [10]),
        ("code_review/wrong_candidate.jsonl", 1, [], []),
        ("stale_status/overtaken.jsonl", 0, [True, False], []),
    ],
)
def test_examples(cli, trace, status, decisions, differing):
    guards = (EXAMPLES / trace).with_name("review.cpl" if "review" in trace else "deploy.cpl")
    result = cli("check", guards, EXAMPLES / trace, "--json", "--log-order")
    report = json.loads(result.stdout)
    assert (result.exit_code, result.stderr) == (status, "")
    keys = [
        "result",
        "undecided",
        "runs",
        "events",
        "rules",
        "violations",
        "decisions",
        "denials",
        "warnings",
    ]
    assert list(report) == [*keys, "log_order"]
    assert [decision["value"] for decision in report["decisions"]] == decisions
    assert [decision["line"] for decision in report["log_order"]] == differing


def test_a_recorded_result_that_differs_is_a_violation(cli, write):
    trace = write(
        "t", [{"lifeline": "Committer", "decide": "may_merge", "result": True, "time": 9.5}]
    )
    result = cli("check", REVIEW, trace)
    assert result.exit_code == 1
    assert "\nVIOLATION may_merge at t:1, time 9.5: the run recorded true\n" in result.stdout
    assert result.stderr.startswith("warning: lifeline `Tests` has no event")


def test_verdicts_leave_out_what_is_asked_elsewhere(cli, write):
    guards = write("g", "let a = p\nguard g at A: a\ninvariant i: not a")
    trace = '{"lifeline": "A", "set": {"p": true}}\n{"lifeline": "B", "run": "r"}\n'
    result = cli("check", guards, "-", "--verdicts", stdin=trace)
    assert result.exit_code == 1
    assert list(map(json.loads, result.stdout.splitlines())) == [
        {"run": "", "lifeline": "A", "index": 1, "verdicts": {"g": True, "i": False}},
        {"run": "r", "lifeline": "B", "index": 1, "verdicts": {"i": True}},
    ]


def test_the_first_few_are_shown_and_the_rest_counted(cli, write):
    trace = write("t", [{"lifeline": "A"}] * 12)
    short, whole = (cli("check", "-e", "false", trace, *flags).stdout for flags in ([], ["--all"]))
    assert (short.count("VIOLATION formula"), whole.count("VIOLATION formula")) == (5, 12)
    assert "and 7 more violations" in short


@pytest.mark.parametrize(
    ("arguments", "start"),
    [
        (["-e", "1 < x < 3", "t"], "error: -e:1:7: comparisons do not chain"),
        (["-e", "x", "-e", "y", "t"], "error: -e is given twice"),
        (["-e", "x"], "error: both guards and a trace"),
        ([REVIEW], "error: both guards and a trace"),
        (["absent.cpl", "t"], "error: absent.cpl: cannot read"),
        ([REVIEW, "t"], "error: t:1: lifeline `A` is not declared"),
        ([REVIEW, "."], "error: ./t:1: lifeline `A` is not declared"),
        (["-e", "x", "t", "--format", "chat"], "error: t:1: this is not a conversation"),
        (["-e", "x", "t", "--format", "chat", "--regex", "a"], "error: a regex"),
        (["-e", "x", "t", "--format", "yaml"], "Usage"),
    ],
)
def test_bad_input_exits_with_2(cli, write, arguments, start):
    write("t", [{"lifeline": "A"}])
    result = cli("check", *arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    assert result.stderr.startswith(start)


def test_a_user_s_text_stays_text(cli, write):
    nasty = "\x1b[2J\x9b\u202e[red]\n\ud800é"
    line = {"lifeline": nasty, "run": nasty, "time": nasty, "set": {"x": nasty}, nasty: 1}
    trace = write("t", [line])
    result = cli("check", "-e", "x == 1", trace)
    assert all(row.isprintable() for row in (result.stdout + result.stderr).split("\n"))
    assert "[red]" in result.stdout
    text = cli("check", "-e", "x == 1", trace, "--json").stdout
    (violation,) = json.loads(text)["violations"]
    assert text.isascii()
    assert violation["lifeline"] == violation["evidence"][0]["values"]["x"] == nasty


@pytest.mark.slow
def test_a_reader_that_stops_early_changes_nothing(write):
    trace = write("t", [{"lifeline": "A"}] * 20_000)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(
        [*COMMAND, "check", "-e", "true", trace, "--verdicts"], **pipes
    ) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_version(cli):
    assert cli("--version").stdout.startswith("hitherto 0.")
