"""`--html`, short of the browser."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from hitherto import Guards, HithertoError
from hitherto_checker import check
from hitherto_checker.chart import limits
from tests.support import REVIEW

WRONG = REVIEW.with_name("wrong_candidate.jsonl")


@pytest.mark.parametrize("flags", [[], ["--json"], ["--verdicts"], ["--log-order"]])
def test_a_chart_changes_no_result(cli, tmp_path, flags):
    plain = cli("check", REVIEW, WRONG, *flags)
    charted = cli("check", REVIEW, WRONG, *flags, "--html", tmp_path / "command.html")
    assert (charted.exit_code, charted.stdout) == (1, plain.stdout)
    check(REVIEW, WRONG, html=tmp_path / "call.html")
    assert (tmp_path / "command.html").read_bytes() == (tmp_path / "call.html").read_bytes()


@pytest.mark.parametrize("path", ["absent/chart.html", "."])
def test_an_unwritable_path_is_a_located_error(cli, write, path):
    result = cli("check", REVIEW, write("t.jsonl", WRONG.read_text()), "--html", path)
    assert result.exit_code == 2
    assert result.stderr.startswith(f"error: {path}: cannot write the chart: ")


@pytest.mark.parametrize("path", ["", "-"])
def test_the_chart_needs_a_file(cli, path):
    result = cli("check", REVIEW, WRONG, "--html", path)
    assert result.exit_code == 2
    assert "needs a file" in result.stderr


@pytest.mark.parametrize("path", ["g.cpl", "t.jsonl", "./t.jsonl", "soft", "hard"])
def test_no_input_is_overwritten(cli, write, path):
    files = write("g.cpl", REVIEW.read_text()), write("t.jsonl", WRONG.read_text())
    os.symlink("t.jsonl", "soft")
    os.link("g.cpl", "hard")
    before = Path(path).read_bytes()
    result = cli("check", *files, "--html", path)
    assert result.exit_code == 2
    assert result.stderr.startswith(f"error: {path}: the output would overwrite this input")
    with pytest.raises(HithertoError, match="overwrite"):
        check(Guards.load("g.cpl"), Path("t.jsonl"), html=Path(path))
    assert Path(path).read_bytes() == before


def test_the_file_behind_standard_input_is_not_overwritten(write):
    trace = write("t.jsonl", WRONG.read_text())
    command = [sys.executable, "-m", "hitherto_checker", "check", REVIEW, "-", "--html", trace]
    with open(trace) as stdin:
        assert subprocess.run(command, stdin=stdin, capture_output=True).returncode == 2
    assert Path(trace).read_text() == WRONG.read_text()


@pytest.mark.parametrize(
    "limit", ["EVENTS", "RUNS", "EVENTS_IN_A_RUN", "LIFELINES_IN_A_RUN", "MARKS", "PAGE_BYTES"]
)
def test_too_large_an_input_is_refused_and_the_old_chart_kept(cli, write, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 2)
    trace = write("t.jsonl", [{"run": run, "lifeline": name} for run in "xyz" for name in "ABC"])
    result = cli("check", "-e", "false", trace, "--html", write("chart.html", "old"))
    assert result.exit_code == 2
    assert "too large to chart: more than 2 " in result.stderr
    assert Path("chart.html").read_text() == "old"
