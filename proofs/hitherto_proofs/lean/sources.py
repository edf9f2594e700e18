"""The Lake project's files, the theorems that it claims, and their counterexamples."""

import contextlib
import hashlib
import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

_PACKAGE = Path(__file__).parent.parent
_IN_WHEEL, _IN_CHECKOUT = _PACKAGE / "lake", _PACKAGE.parent.parent / "lean"
PROJECT = _IN_WHEEL if _IN_WHEEL.is_dir() else _IN_CHECKOUT


def files(project: Path) -> list[Path]:
    """Relative to the project, and without what Lake has built."""
    found = (path.relative_to(project) for path in project.rglob("*") if path.is_file())
    return sorted(path for path in found if not any(part.startswith(".") for part in path.parts))


def digest(project: Path) -> str:
    listing = [(path.as_posix(), (project / path).read_bytes()) for path in files(project)]
    return hashlib.sha256(repr(listing).encode()).hexdigest()[:16]


@contextlib.contextmanager
def clean_copy(project: Path) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="hitherto-lean-") as name:
        for path in files(project):
            (target := Path(name) / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(project / path, target)
        yield Path(name)


def theorems(project: Path) -> dict[str, str]:
    """The English of each theorem in a Claims.lean, by full name. Its folder is its namespace."""
    found = {}
    for namespace, text in _texts(project, "Claims.lean"):
        for words, name in re.findall(r"/--((?:(?!-/).)*)-/\s*theorem\s+([\w']+)", text, re.S):
            found[f"{namespace}.{name}"] = " ".join(words.split())
    return found


class Counterexample(NamedTuple):
    """The theorem that `claim` is false without `rule`."""

    claim: str
    rule: str

    @property
    def name(self) -> str:
        return f"{self.claim}_needs_{self.rule}"


def counterexamples(project: Path) -> list[Counterexample]:
    """Each theorem of a Counterexamples.lean that is named `<claim>_needs_<rule>`."""
    return [
        Counterexample(f"{namespace}.{claim}", rule)
        for namespace, text in _texts(project, "Counterexamples.lean")
        for claim, rule in re.findall(r"^theorem\s+([\w']+?)_needs_([\w']+)", text, re.M)
    ]


def _texts(project: Path, name: str) -> Iterator[tuple[str, str]]:
    for path in files(project):
        if path.name == name:
            yield ".".join(path.parent.parts), (project / path).read_text("utf-8")
