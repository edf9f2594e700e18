"""The monitors of one run, which see the events that its transcript would have (docs/traces.md)."""

import secrets
from collections.abc import Mapping
from typing import Any

from hitherto.conversation.events import Denial, OpenCall
from hitherto.conversation.monitors import Conversation, Policy
from hitherto.guards import lineage
from hitherto.guards.errors import StampError, Violation
from hitherto.guards.monitor import Recorder
from hitherto.guards.stamps import Stamp
from hitherto.integrations.mcp import messages
from hitherto.integrations.mcp.config import Guarding
from hitherto.integrations.mcp.messages import Json
from hitherto_spec.errors import HithertoError

_MOST_RUNS = 100_000
_LONGEST_NAME = 1000


class Denied(Exception):
    """A guard or an invariant is false, for this reason."""


class Watch:
    """A conversation whose stamps come and go, and whose events are recorded."""

    def __init__(
        self, guarding: Guarding, policy: Policy, run: str, record: Recorder | None
    ) -> None:
        self.run = run
        self._guarding = guarding
        self._record = record
        self._missed = ""  # why an answer could not be counted
        self._lines: list[Json] = []  # held until it is sure that their events stand
        self._violations: list[Violation] = []
        self._conversation = Conversation(
            policy,
            self._violations.append,
            run=run,
            identity=lineage.new_name(),
            record=self._lines.append if record else None,
        )

    def hear(self, stamps: list[Stamp]) -> None:
        """Raises StampError, and counts nothing; or Denied, and counts the event."""
        self._conversation.receive(stamps)
        self._publish()

    def call(self, tool: str, args: Json, *, anyway: bool = False) -> tuple[OpenCall[Stamp], Json]:
        """The call's event and its `_meta`. Raises Denied or HithertoError, and counts nothing."""
        if self._missed and not anyway:
            raise Denied(f"this run is over, since the guards missed an answer: {self._missed}")
        before, self._conversation = self._conversation, self._conversation.copy()
        try:
            call = self._conversation.call(tool, args, happened=anyway)
            if isinstance(call, Denial):
                raise Denied(call.reason) if call.names else HithertoError(call.reason)
            stamped = self.encode()  # one that is too large must stop the call before it counts
        except (Denied, HithertoError):
            self._conversation = before
            self._lines.clear()
            raise
        finally:
            self._violations.clear()
        self._publish()
        return call, stamped

    def answer(self, call: OpenCall[Stamp], text: str) -> None:
        """These events cannot be refused. Raises Denied if an invariant fails at one.

        One that cannot be counted ends the run, or a guard would go by an older answer.
        """
        try:
            self._conversation.answer(call, text)
        except HithertoError as error:
            self._missed = error.message
            raise
        self._publish()

    def encode(self) -> Json:
        """The caller's stamp, for `_meta`. It holds values, so none goes out unless asked for."""
        guarding = self._guarding
        if self._missed or not guarding.takes_stamps:
            return {}
        stamp = self._conversation.stamp(guarding.caller)
        return {messages.STAMP: guarding.guards.encode(stamp, key=guarding.key)}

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

    def __init__(
        self, guarding: Guarding, guarded: Mapping[str, str], record: Recorder | None
    ) -> None:
        self._guarding = guarding
        self._policy = Policy(guarding.guards, guarding.caller, guarded, guarding.tool)
        self._record = record
        self._named: dict[str, Watch] = {}

    def of(self, run: str | None) -> Watch:
        if run is None:
            return Watch(self._guarding, self._policy, secrets.token_hex(8), self._record)
        if run not in self._named:
            if len(run) > _LONGEST_NAME:
                raise HithertoError(f"a run's name has at most {_LONGEST_NAME:,} characters")
            if len(self._named) >= _MOST_RUNS:
                raise HithertoError(f"the proxy already follows {_MOST_RUNS:,} named runs")
            self._named[run] = Watch(self._guarding, self._policy, run, self._record)
        return self._named[run]

    def stamps(self, meta: Json) -> list[Stamp]:
        if messages.STAMP not in meta:
            return []
        guarding, given = self._guarding, meta[messages.STAMP]
        if not guarding.takes_stamps:
            raise StampError("the proxy trusts no stamp, since [guards] has no `key_env`")
        texts: list[Any] = given if isinstance(given, list) else [given]
        return [guarding.guards.decode(text, key=guarding.key) for text in texts]
