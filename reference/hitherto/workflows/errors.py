"""How a workflow is refused, and how a run fails."""

from collections.abc import Sequence
from typing import Any, Self

from hitherto.guards.errors import Denied, Violation
from hitherto_spec.errors import HithertoError
from hitherto_spec.text import clip
from hitherto_spec.workflows.tree import Place


class WorkflowError(HithertoError):
    """A workflow is wrongly written or used, or one of its runs has failed."""


class RunFailed(WorkflowError):
    """A lifeline could not go on, so all have stopped. The cause is in `__cause__`.

    `action` is the label of the action that failed, or "" for any other event.
    """

    def __init__(
        self, message: str, *, run: str = "", lifeline: str = "", action: str = "", **where: Any
    ) -> None:
        HithertoError.__init__(self, message, **where)
        self.run = run
        self.lifeline = lifeline
        self.action = action


class RunViolated(RunFailed, Violation):
    def __str__(self) -> str:
        return f"{HithertoError.__str__(self)}\n{self.reason}"


class RunDenied(RunFailed, Denied):
    def __str__(self) -> str:
        return f"{HithertoError.__str__(self)}\n{Denied.__str__(self)}"

    def for_call(self, tool: str, names: Sequence[str], reason: str) -> Self:
        self.tool, self.names, self.reason = tool, tuple(names), reason
        self.name, self.arguments, self.rules = names[0] if names else "", None, ()
        self.for_model = self.message
        return self


def refusal(place: Place, message: str, hint: str = "") -> WorkflowError:
    return WorkflowError(message, hint=hint, file=place.file, line=place.line)


def failure(run: str, lifeline: str, action: str, place: Place, cause: BaseException) -> RunFailed:
    who = f"{lifeline} failed" + f" in `{action}`" * bool(action)
    where: dict[str, Any] = {"run": run, "lifeline": lifeline, "action": action, **place._asdict()}
    error: RunFailed
    if isinstance(cause, Violation):
        error = violated = RunViolated(f"{who}: it breaks the invariant `{cause.name}`", **where)
        violated.name, violated.index, violated.reason = cause.name, cause.index, cause.reason
    elif isinstance(cause, Denied):
        by = f" by `{cause.name}`" * bool(cause.name)
        denied = RunDenied(f"{who}: its call of `{clip(cause.tool)}` was denied{by}", **where)
        error = denied.for_call(cause.tool, cause.names, cause.reason)
        denied.arguments, denied.rules = cause.arguments, cause.rules
        denied.for_model = cause.for_model
    elif isinstance(cause, HithertoError):
        error = RunFailed(f"{who}: {cause.message}", hint=cause.hint, **where)
    else:
        said = f": {clip(str(cause), 500)}" * bool(str(cause))
        error = RunFailed(f"{who}: {type(cause).__name__}{said}", **where)
    error.__cause__ = cause
    return error
