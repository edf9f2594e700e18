"""Gzip, folders, and files of no known format."""

import gzip
import json
import os
from pathlib import Path

import pytest

from hitherto import Guards, HithertoError
from hitherto_checker import TraceError, check
from hitherto_spec import limits

RISING = Guards.parse("invariant i: n == 10 -> prev n == 2")
LINES = b'{"lifeline": "A", "set": {"n": 2}}\n', b'{"lifeline": "A", "set": {"n": 10}}\n'
PACKED = b"".join(gzip.compress(line, mtime=0) for line in LINES)


def test_gzip_is_read_whole_from_a_file_or_a_pipe(write, cli):
    assert check(RISING, write("t", PACKED)).events == 2
    assert "2 events" in cli("check", "-e", "true", "-", stdin=PACKED).stdout
    assert check(RISING, write("u", gzip.compress(LINES[0].decode().encode("utf-16")))).events == 1


@pytest.mark.parametrize("content", [PACKED[:-3], PACKED[:5], PACKED[:-8] + b"12345678"])
def test_damaged_gzip_is_refused(write, content):
    with pytest.raises(TraceError, match="t: the gzip file is damaged"):
        check(RISING, write("t", content))


def test_gzip_expands_only_to_the_limit(write, monkeypatch):
    monkeypatch.setattr(limits, "UNPACKED_BYTES", len(b"".join(LINES)))
    assert check(RISING, write("t", PACKED)).events == 2
    with pytest.raises(TraceError, match="expands to more than the limit"):
        check(RISING, write("t", PACKED + gzip.compress(b"\n")))


def test_a_folder_is_its_files_in_order(write, cli):
    Path("logs/old").mkdir(parents=True)
    write("logs/old/part10.gz", gzip.compress(LINES[1]))
    write("logs/old/part2", LINES[0])
    for name in (".hidden", "README.md", "rules.cpl"):
        write(f"logs/{name}", "no trace")
    report = check(RISING, Path("logs"))
    assert (report.events, report.result) == (2, "holds")
    assert "2 events" in cli("check", "-e", "true", "logs").stdout
    with pytest.raises(HithertoError, match="would overwrite"):
        check(RISING, "logs", html="logs/old/part2")
    with pytest.raises(TraceError, match="given twice"):
        check(RISING, "logs", "logs/old/part2")
    write("logs/notes.txt", "no trace")
    with pytest.raises(TraceError, match=r"notes.txt:1: cannot tell"):
        check(RISING, "logs")


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda _: None, "has no trace"),
        (os.mkfifo, "neither a file nor a folder"),
        (lambda path: path.symlink_to(path.parent), "leads back"),
    ],
)
def test_folders_that_cannot_be_read(tmp_path, make, words):
    make(tmp_path / "entry")
    with pytest.raises(TraceError, match=words):
        check(RISING, tmp_path)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ('{"Who": "A", "what": {"x": 1}}', "unknown format, with the keys `Who`, `what`\n"),
        ('[\n {\n  "who": "A"\n }\n]', "unknown format, with the keys `who`\n"),
        (json.dumps(dict.fromkeys(map(str, range(20)))), "`11` and 8 more"),
        ('{"type": "ok", "process": 0}', "hitherto audit"),
        ("{:type :ok, :process 0}", "hitherto audit"),
        ('{"lifelin": "A"}', "is `lifelin` meant to be `lifeline`"),
    ],
)
def test_an_unknown_format_is_called_that(write, content, words):
    with pytest.raises(TraceError, match=words):
        check(RISING, write("t", content))


def test_a_format_is_found_after_a_long_preamble(write):
    chat = [{"notes": "x" * 600_000, "messages": [{"role": "user", "content": "Hello"}]}]
    assert (
        check(Guards.parse("invariant i: true"), write("t", json.dumps(chat, indent=1))).runs == 1
    )
