"""What is known of tests and mutants, so that a run does only what is new."""

import sqlite3
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from benchmarks.mutation import mutants
from benchmarks.mutation.mutants import Mutant
from benchmarks.mutation.targets import ROOT, TARGETS

DEFAULT = ROOT / "build" / "mutation.db"
T = TypeVar("T")


class Baseline(msgspec.Struct):
    """How a test went with no mutant."""

    passed: bool
    seconds: float  # of CPU
    lines: dict[str, list[int]]  # by function


class Fate(msgspec.Struct):
    killer: str | None = None
    hung: bool = False
    survived: set[str] = set()  # digests of tests
    untried: int | None = None  # how many more tests reach it


class Store:
    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._db = sqlite3.connect(path, timeout=600, isolation_level=None)
        self._db.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF;"
            "CREATE TABLE IF NOT EXISTS known (key TEXT PRIMARY KEY, value BLOB)"
        )

    def mutants(self, target: str) -> list[Mutant]:
        found = []
        for key, function in mutants.functions().items():
            if function.file in TARGETS[target].files:
                if (made := self._get(key, list[Mutant])) is None:
                    self.put(key, made := mutants.mutants_of(function))
                found += made
        return found

    def baseline(self, test: str) -> Baseline | None:
        """None also if a function that the test ran has changed."""
        found = self._get(test, Baseline)
        return found if found and found.lines.keys() <= mutants.functions().keys() else None

    def fate(self, mutant: Mutant) -> Fate:
        return self._get(mutant.key, Fate) or Fate()

    def put(self, key: str, value: Any) -> None:
        self._db.execute("REPLACE INTO known VALUES (?, ?)", (key, msgspec.json.encode(value)))

    def _get(self, key: str, kind: type[T]) -> T | None:
        row = self._db.execute("SELECT value FROM known WHERE key = ?", (key,)).fetchone()
        return row and msgspec.json.decode(row[0], type=kind)
