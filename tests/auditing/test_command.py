"""`hitherto audit`: exit status, text and JSON."""

import json
import random

import pytest

from benchmarks.auditing import with_knot
from tests.auditing.oracles import aborted, committed, history

KNOT = with_knot(random.Random(1), history(committed("w k 1")))


@pytest.mark.parametrize(
    ("lines", "options", "status", "words"),
    [
        (KNOT[:-1], [], 0, "8 committed: serializable; no finding."),
        (KNOT, ["--timeout", "inf"], 1, "There are two cases"),
        (KNOT, ["--timeout", "1e-9"], 3, "undecided"),
        (KNOT[:1], ["--timeout", "0"], 2, "more than 0 seconds"),
        ([], [], 2, "nothing to audit"),
    ],
)
def test_exit_status(cli, write, lines, options, status, words):
    result = cli("audit", write("h", lines), *options)
    assert result.exit_code == status
    assert words in result.stdout + result.stderr


@pytest.mark.parametrize("name", ["absent", "."])
def test_a_file_that_cannot_be_read(cli, name):
    result = cli("audit", name)
    assert (result.exit_code, result.stdout) == (2, "")
    assert "cannot read the file" in result.stderr


def test_json_carries_the_evidence(cli):
    lines = history(committed("r x -", "w x 1"), committed("r x -", "w x 2"))
    result = cli("audit", "-", "--json", stdin="\n".join(map(json.dumps, lines)))
    report = json.loads(result.stdout)
    assert (result.exit_code, report["result"], report["order"]) == (1, "violated", None)
    step = report["findings"][0]["proof"]["steps"][0]
    assert (step["before"], step["after"], step["rule"]) == ("T1", "T2", "initial")
    assert step["evidence"] == [
        {"transaction": "T1", "line": 1, "op": 1, "action": "read", "key": "x", "value": None},
        {"transaction": "T2", "line": 2, "op": 2, "action": "write", "key": "x", "value": 2},
    ]


def test_long_output_is_cut_unless_all_is_asked_for(cli, write):
    ring = [committed(f"r k{n} -", f"w k{(n + 1) % 50} 1") for n in range(50)]
    write("h", history(*ring, *[aborted(["send", "m"])] * 6))
    short, whole = cli("audit", "h").stdout, cli("audit", "h", "--all").stdout
    assert (short.count("VIOLATION"), short.count("because")) == (5, 40)
    assert "11 more lines" in short
    assert "2 more findings" in short
    assert (whole.count("VIOLATION"), whole.count("because")) == (7, 50)


def test_users_text_stays_text(cli, write):
    odd = "\x1b[2J[red]\n\ud800"
    lines = [
        committed(["write", odd, odd], session=odd, id=odd) | {odd: 1},
        committed(["read", odd, None], ["read", odd, [odd]], session=odd, id="b"),
        aborted(["send", odd], id=odd * 2),
    ]
    result = cli("audit", write("h", lines))
    assert result.stdout.count("VIOLATION") == 3
    assert (result.stdout + result.stderr).replace("\n", "").isprintable()
    assert "[red]\n" not in result.stdout + result.stderr
    assert json.loads(cli("audit", "h", "--json").stdout)["findings"][1]["transactions"][0] == odd
