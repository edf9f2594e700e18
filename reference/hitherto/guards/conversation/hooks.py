"""Who hears of a conversation's events, denials and violations, and whether a denial binds."""

import contextlib
import inspect
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from hitherto.guards.errors import Denied, Violation
from hitherto.guards.monitor import Handler, Recorder
from hitherto.values.encoding import as_seen
from hitherto_spec import chat
from hitherto_spec.errors import BadValue
from hitherto_spec.text import clip, printable

Mode: TypeAlias = Literal["enforce", "observe"]
DenialHandler: TypeAlias = Callable[[Denied], object]
Clock: TypeAlias = Callable[[], float]

_log = logging.getLogger("hitherto")


@dataclass(frozen=True, slots=True)
class Hooks:
    """As it stands, it tells nobody. `checked` makes one from a user's options."""

    observes: bool = False
    record: Recorder | None = None
    on_denial: DenialHandler | None = None
    on_violation: Handler | None = None
    clock: Clock = time.time

    @classmethod
    def checked(
        cls,
        mode: Mode = "enforce",
        record: Recorder | None = None,
        on_denial: DenialHandler | None = None,
        on_violation: Handler | None = None,
        clock: Clock | None = None,
    ) -> "Hooks":
        if mode not in ("enforce", "observe"):
            raise ValueError(f'`mode` is "enforce" or "observe", not {mode!r}')
        given = {"record": record, "on_denial": on_denial, "on_violation": on_violation}
        for name, hook in (given | {"clock": clock}).items():
            if hook is not None and (not callable(hook) or inspect.iscoroutinefunction(hook)):
                raise TypeError(f"`{name}` must be a function, and not an async one")
        return cls(mode == "observe", record, on_denial, on_violation or _warn, clock or time.time)

    def quiet(self) -> "Hooks":
        """For trying events out, or for going over them again."""
        return Hooks(self.observes, clock=self.clock)

    def report(self, denied: Denied) -> None:
        """Once for each denial, with no lock held."""
        verb = "would deny" if self.observes else "denied"
        where = f" in run `{printable(clip(denied.run))}`" if denied.run else ""
        _log.warning("%s `%s`%s: %s", verb, printable(clip(denied.tool)), where, denied)
        if self.record is not None:
            self.record(self.line_of(denied))
        if self.on_denial is not None:
            self.on_denial(denied)

    def line_of(self, denied: Denied) -> dict[str, Any]:
        """A trace line that is no event."""
        line: dict[str, Any] = {"run": denied.run} if denied.run else {}
        line |= {"lifeline": denied.lifeline, "event": denied.tool}
        with contextlib.suppress(BadValue):  # which is then the reason
            line["set"] = chat.call_values(denied.tool, as_seen(denied.arguments))
        line |= {"denied": list(denied.names), "reason": denied.reason, "time": self.clock()}
        return line | {"observed": True} if self.observes else line


def _warn(violation: Violation) -> None:
    _log.warning("%s", violation)
