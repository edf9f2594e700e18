"""Runs every example in the manual and the specification, and follows their links."""

import doctest
import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from hitherto import Guards
from hitherto_checker import audit, check
from hitherto_spec.settlement import lifecycle
from tests.support import ROOT

PAGES = [
    ROOT / "README.md",
    *(p for d in ("docs", "spec", "examples") for p in (ROOT / d).glob("*.md")),
]
UNRUN = ("text", "sh")  # grammars and synopses; `make` commands, which .ci/run runs
PAGES.append(ROOT / "CHANGELOG.md")
WRITE_FILES = ("enforcement.md", "files.md", "ledger.md", "workflows.md")  # in a scratch folder


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```$", page.read_text("utf-8"), re.M | re.S)


def unindented(code):
    return re.sub(r"^ +", "", code, flags=re.M)


def marked(page):
    """With the markers that its commands call for."""
    text = page.read_text("utf-8")
    needs = {"lean": "(prove|conform.* lean)", "server": "cluster", "slow": "(conform|prove|mcp)"}
    found = [name for name in needs if re.search(rf"^\$ hitherto {needs[name]}", text, re.M)]
    found += ["server"] * ("PostgresServer" in text)
    marks = [getattr(pytest.mark, name) for name in found]
    return pytest.param(page, marks=marks, id=str(page.relative_to(ROOT)))


@pytest.fixture(params=[marked(page) for page in sorted(PAGES)])
def page(request, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path if request.param.name in WRITE_FILES else ROOT)
    return request.param


def test_examples(page, cli, tmp_path):
    """In the page's order, since a command may read a file that Python has written."""
    needs_node = re.search(r'^\$ hitherto .*"node ', page.read_text("utf-8"), re.M)
    if needs_node and not shutil.which("node") and not os.environ.get("CI"):
        pytest.skip("Node.js is not on PATH")
    names = {"__name__": "__main__"}
    for language, text in blocks(page):
        if language == "pycon":
            examples = doctest.DocTestParser().get_doctest(text, {}, page.name, str(page), None)
            examples.globs = names
            assert not doctest.DocTestRunner(verbose=False).run(examples, clear_globs=False).failed
        elif language == "console":
            for session in re.split(r"^\$ hitherto ", text, flags=re.M)[1:]:
                command, expected = session.split("\n", 1)
                result = cli(*shlex.split(command))
                output = result.stderr + result.stdout
                assert doctest.OutputChecker().check_output(expected, output, doctest.ELLIPSIS), (
                    output
                )
        elif language == "python":
            (tmp_path / "test_page.py").write_text(text)
            command = [sys.executable, "-m", "pytest", "-q", "test_page.py"]
            path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
            subprocess.run(command, cwd=tmp_path, env={**os.environ, **path}, check=True)
        elif language == "js":
            sources = (ROOT / "examples" / "javascript").glob("*.mjs")
            assert any(unindented(text) in unindented(s.read_text("utf-8")) for s in sources), text
        elif language == "mermaid":
            assert text.strip() == lifecycle.diagram()
        elif language == "toml":
            tomllib.loads(text)
        elif language == "cpl":
            Guards.parse(text)
        elif language in ("jsonl", "csv", "shiviz", "chat"):
            (tmp_path / "trace").write_text(text)
            assert check(
                Guards.parse("invariant i: true"), tmp_path / "trace", format=language
            ).events
        elif language == "history":
            assert audit(text.splitlines()).result == "holds"
        else:
            assert language in UNRUN


def test_links(page):
    prose = re.sub(r"^```.*?^```$|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.M | re.S)
    for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", prose):
        path = page.parent / target if target else page
        assert path.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.M)
            slugs = (re.sub(r"[^\w -]", "", heading.lower()) for heading in headings)  # GitHub's
            assert anchor in [slug.replace(" ", "-") for slug in slugs]


def test_rules_are_numbered_without_gaps_or_repeats():
    rules = re.findall(r"^\*\*([A-Z])(\d+)\.", "".join(p.read_text("utf-8") for p in PAGES), re.M)
    assert len(rules) > 50
    for letter in {letter for letter, _ in rules}:
        numbers = [int(number) for other, number in rules if other == letter]
        assert sorted(numbers) == list(range(1, len(numbers) + 1))


def test_the_readmes_guards_are_the_files_that_its_commands_run():
    shown = [text for language, text in blocks(ROOT / "README.md") if language == "cpl"]
    files = ("retail/refunds.cpl", "code_review/review.cpl")
    assert shown == [(ROOT / "examples" / name).read_text("utf-8") for name in files]
