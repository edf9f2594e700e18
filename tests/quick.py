"""`pytest --quick`: the tests that carry none of `MARKERS`, with fewer examples.

The programs that such a run must do without are shadowed on PATH by decoys, which child processes
find too. A test that starts one fails, even if it expects an error.
"""

import os
import shlex
import tempfile
from pathlib import Path

import pytest

from hitherto_proofs.lean.toolchain import VERSION

MARKERS = {
    "server": "starts PostgreSQL or Temporal",
    "browser": "starts Chromium",
    "lean": "runs Lean",
    "slow": "makes a long search, or starts many processes",
}
EXAMPLES = 20

_PROGRAMS = ("postgres", "initdb", "pg_ctl", "temporal", "chromium", "lean", "lake")
_FIXTURES = {"browser": "browser", "lean": "lean"}  # and the marker of a test that uses each
_STARTED = pytest.StashKey[Path]()


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help=f"leave out {', '.join(MARKERS)} tests")


def pytest_configure(config):
    for name, meaning in MARKERS.items():
        config.addinivalue_line("markers", f"{name}: {meaning}")
    if not config.getoption("quick"):
        return
    os.environ.setdefault("HITHERTO_EXAMPLES", str(EXAMPLES))
    folder = tempfile.TemporaryDirectory()
    config.add_cleanup(folder.cleanup)
    config.stash[_STARTED] = started = Path(folder.name, "started")
    for name in _PROGRAMS:
        (decoy := Path(folder.name, name)).write_text(
            "#!/bin/sh\n"
            f'[ "$1" = --version ] && echo "version {VERSION}.0" && exit\n'
            f"echo {name} >> {shlex.quote(str(started))}\n"
            "exit 1\n"
        )
        decoy.chmod(0o755)
    os.environ["PATH"] = f"{folder.name}{os.pathsep}{os.environ['PATH']}"


@pytest.hookimpl(tryfirst=True)  # before `-m` selects
def pytest_collection_modifyitems(config, items):
    kept, left_out = [], []
    for item in items:
        for fixture in _FIXTURES.keys() & item.fixturenames:
            item.add_marker(_FIXTURES[fixture])
        (left_out if any(map(item.get_closest_marker, MARKERS)) else kept).append(item)
    if config.getoption("quick"):
        config.hook.pytest_deselected(items=left_out)
        items[:] = kept


@pytest.fixture(autouse=True)
def _starts_no_decoy(pytestconfig):
    yield
    if (started := pytestconfig.stash.get(_STARTED, None)) and started.exists():
        names = ", ".join(sorted(set(started.read_text().split())))
        started.unlink()
        pytest.fail(f"a quick test started {names}: mark it `server`, `browser` or `lean`")
