"""A claim, and how it stands."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, TypeAlias

Method: TypeAlias = Literal["Lean", "Z3", "CrossHair", "testing"]
# "unknown" is a check that ran, and ended with no answer.
Status: TypeAlias = Literal[
    "proved", "checked to a bound", "tested", "failed", "unknown", "not run"
]
Progress: TypeAlias = Callable[[str, int, int | None], object]  # a stage, done, and the total


@dataclass(frozen=True)
class Claim:
    name: str
    statement: str  # in English
    method: Method
    status: Status
    detail: str = ""  # the bound, the counterexample, or why there is no answer
