"""The last release, to measure beside this one. It is read from the repository's history."""

import os
import resource
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

COMMIT = "5106872"
HERE = Path(__file__).parents[1]
_PACKAGES = ("spec", "reference", "proofs", "checker")


@contextmanager
def last_release() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", COMMIT, *_PACKAGES], cwd=HERE)
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        yield Path(folder)


def hitherto(tree: Path, *arguments: str | Path) -> subprocess.CompletedProcess[str]:
    """The command line of the source in `tree`. Its first run compiles the modules."""
    path = os.pathsep.join(str(tree / package) for package in _PACKAGES)
    return subprocess.run(
        [sys.executable, "-m", "hitherto_checker", *arguments],
        env=os.environ | {"PYTHONPATH": path, "PYTHONDONTWRITEBYTECODE": ""},
        capture_output=True,
        text=True,
    )


def children_time() -> float:
    """A clock of the CPU seconds of the processes that have ended, and of theirs."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
