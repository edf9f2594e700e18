"""How a workflow is to be run."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from hitherto.settlement.embedding import (
    Engine,
)
from hitherto.workflows.questions import Question
from hitherto_spec.workflows.tree import Act

if TYPE_CHECKING:
    from temporalio.client import Client


class Observer:
    """Is told what a run is busy with, beyond its events."""

    def began(self, act: Act) -> None:
        pass

    def ended(self, act: Act, replayed: bool) -> None:
        pass

    def asked(self, act: Act, question: Question) -> None:
        pass

    def joined(self, lifeline: str, ledger: str) -> None:
        """On Temporal, each lifeline has its worker's ledger."""


@dataclass(frozen=True)
class Settings:
    ledger: str | Engine = ":memory:"
    id: str | None = None
    id_is_new: bool = False  # it was made up for this run, so nobody counts on resuming by it
    record: Callable[[dict[str, Any]], object] | None = None
    answer: Callable[[Question], object] | None = None
    timeout: float | None = None
    clock: Callable[[], float] = time.time
    context: str | None = None  # for the engine's guards: JSON, with exact numbers
    temporal: "str | Client | None" = None
    observer: Observer = Observer()  # noqa: RUF009 (it has no state)
