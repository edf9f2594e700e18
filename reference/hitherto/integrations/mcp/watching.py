"""The monitors of one run, which see the events that its transcript would have (docs/traces.md)."""

import secrets
from typing import Any

from hitherto.guards.errors import StampError, Violation
from hitherto.guards.monitor import Recorder
from hitherto.guards.stamps import Stamp
from hitherto.integrations.mcp import messages
from hitherto.integrations.mcp.config import Guarding
from hitherto.integrations.mcp.messages import Json
from hitherto_spec import chat
from hitherto_spec.errors import HithertoError

_MOST_RUNS = 100_000
_LONGEST_NAME = 1000


class Denied(Exception):
    """A guard or an invariant is false, for this reason."""


class Watch:
    def __init__(self, guarding: Guarding, run: str, record: Recorder | None) -> None:
        self.run = run
        self._guarding = guarding
        self._record = record
        self._missed = ""  # why an answer could not be counted
        self._lines: list[Json] = []
        self._violations: list[Violation] = []
        self._caller, self._tool = (
            guarding.guards.monitor(
                lifeline,
                run=run,
                record=self._lines.append if record else None,
                on_violation=self._violations.append,
            )
            for lifeline in (guarding.caller, guarding.tool)
        )

    def hear(self, stamps: list[Stamp]) -> None:
        """Raises StampError, and counts nothing; or Denied, and counts the event."""
        self._caller.receive(stamps)
        self._publish()

    def call(
        self, tool: str, args: Json, guard: str = "", *, anyway: bool = False
    ) -> tuple[Stamp, Json]:
        """Counts the call's event only if it may go ahead, so that a denied call leaves no trace.

        Otherwise `once(event == "approve")` would be made true by a call that never happened.
        """
        if self._missed and not anyway:
            raise Denied(f"this run is over, since the guards missed an answer: {self._missed}")
        monitor, before = self._caller, self._caller._state
        try:
            stamp = monitor.send(self._declared(chat.call_values(tool, args)), tool)
            reasons = [violation.reason for violation in self._violations]
            if guard and not monitor.holds(guard):
                reasons = [monitor.why(guard), *reasons]
            if reasons and not anyway:
                raise Denied("\n".join(dict.fromkeys(reasons)))
            stamped = self.encode()  # one that is too large must stop the call before it counts
        except (Denied, HithertoError):
            monitor._state = before  # a state is immutable, and nobody has seen the new one
            self._lines.clear()
            raise
        finally:
            self._violations.clear()
        self._publish()
        return stamp, stamped

    def answer(self, call: Stamp, tool: str, args: Json, text: str) -> None:
        """These events cannot be refused. Raises Denied if an invariant fails at one.

        One that cannot be counted ends the run, or a guard would go by an older answer.
        """
        try:
            self._tool.receive(call, self._declared(chat.answer_values(tool, args, text)), tool)
            self._caller.receive(self._tool.stamp)
        except HithertoError as error:
            self._missed = error.message
            raise
        self._publish()

    def encode(self) -> Json:
        """The caller's stamp, for `_meta`. It holds values, so none goes out unless asked for."""
        guarding = self._guarding
        if self._missed or not guarding.takes_stamps:
            return {}
        text = guarding.guards.encode(self._caller.stamp, key=guarding.key)
        return {messages.STAMP: text}

    def _declared(self, values: Json) -> Json:
        declared = self._guarding.guards._compiled.declared
        return {name: value for name, value in values.items() if not declared or name in declared}

    def _publish(self) -> None:
        lines, reasons = self._lines[:], [violation.reason for violation in self._violations]
        self._lines.clear()
        self._violations.clear()
        if self._record is not None:
            for line in lines:
                self._record(line)
        if reasons:
            raise Denied("\n".join(reasons))


class Watches:
    """Runs that have a name outlast their sessions, so that to connect again forgets nothing."""

    def __init__(self, guarding: Guarding, record: Recorder | None) -> None:
        self._guarding = guarding
        self._record = record
        self._named: dict[str, Watch] = {}

    def of(self, run: str | None) -> Watch:
        if run is None:
            return Watch(self._guarding, secrets.token_hex(8), self._record)
        if run not in self._named:
            if len(run) > _LONGEST_NAME:
                raise HithertoError(f"a run's name has at most {_LONGEST_NAME:,} characters")
            if len(self._named) >= _MOST_RUNS:
                raise HithertoError(f"the proxy already follows {_MOST_RUNS:,} named runs")
            self._named[run] = Watch(self._guarding, run, self._record)
        return self._named[run]

    def stamps(self, meta: Json) -> list[Stamp]:
        if messages.STAMP not in meta:
            return []
        guarding, given = self._guarding, meta[messages.STAMP]
        if not guarding.takes_stamps:
            raise StampError("the proxy trusts no stamp, since [guards] has no `key_env`")
        texts: list[Any] = given if isinstance(given, list) else [given]
        return [guarding.guards.decode(text, key=guarding.key) for text in texts]
