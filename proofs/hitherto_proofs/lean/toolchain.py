"""Finding Lean, and running it."""

import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from hitherto import processes
from hitherto_proofs import programs

VERSION = "4.33"
MISSING = (
    f"Lean {VERSION} is not on PATH or in the cache; `hitherto prove --install-lean` fetches it"
)

_NAME = f"lean-{VERSION}"


@dataclass(frozen=True)
class Toolchain:
    folder: Path  # of `lean` and `lake`
    version: str

    def lake(self, *arguments: str, within: Path) -> tuple[bool, str]:
        """Whether it succeeded, and all that it printed."""
        # Settings of the user's could put other modules in the place of ours.
        settings = {k: v for k, v in os.environ.items() if not k.startswith(("LEAN_", "LAKE_"))}
        settings["PATH"] = f"{self.folder}{os.pathsep}{settings.get('PATH', os.defpath)}"
        return processes.run([self.folder / "lake", *arguments], cwd=within, env=settings)


def find() -> Toolchain | None:
    on_path = shutil.which("lake")
    for folder in (on_path and Path(on_path).absolute().parent, programs.installed(_NAME)):
        if folder and (version := _version(folder)).startswith(f"{VERSION}."):
            return Toolchain(folder, version)
    return None


def install() -> Toolchain | None:
    if (found := find()) is None:
        programs.install(_NAME, f"lean4 {VERSION}.*")
    return found or find()


def _version(folder: Path) -> str:
    try:
        _, output = processes.run([folder / "lean", "--version"], seconds=120)
    except OSError:
        return ""
    found = re.search(r"version ([\d.]+)", output)
    return found[1] if found else ""
