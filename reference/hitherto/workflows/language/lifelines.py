"""The names with which a workflow says who acts. Their methods are read, and never run."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NoReturn

from hitherto.workflows.errors import WorkflowError


@dataclass(frozen=True)
class Lifeline:
    """An agent in a workflow. `with lifeline:` holds what it does."""

    name: str

    def __post_init__(self) -> None:
        if type(self.name) is not str or not self.name or not self.name.isprintable():
            raise WorkflowError("a lifeline's name is printable text, and not empty")

    def send(self, *names: object, to: "Lifeline | Iterable[Lifeline]") -> None:
        """One message to each of `to`, in order. It sets these variables there."""
        self._misplaced()

    def decides(self, guard: str) -> bool:
        """A condition: the guard's value, on what this lifeline knows."""
        self._misplaced()

    def chooses(self, condition: bool) -> bool:
        """A condition on this lifeline's own variables."""
        self._misplaced()

    def __enter__(self) -> None:
        self._misplaced()

    def __exit__(self, *_: object) -> None:
        pass

    def _misplaced(self) -> NoReturn:
        raise WorkflowError(
            f"the lifeline {self.name} was used outside a workflow's own body",
            hint="decorate this function with @workflow, and call it from the other one",
        )
