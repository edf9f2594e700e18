"""The guards at the proxy: runs, their stamps, and which run each session is in.

A run is a `Conversation` of the caller and the tools, so its events and verdicts are those of a
transcript. The proxy adds only stamps in `_meta`, and the record. No method here awaits, so on the
proxy's one event loop none needs a lock.
"""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from hitherto.guards import errors, lineage
from hitherto.guards.conversation.conversation import Conversation
from hitherto.guards.conversation.events import OpenCall
from hitherto.guards.conversation.hooks import Hooks
from hitherto.guards.conversation.policy import Policy
from hitherto.guards.errors import StampError, Violation
from hitherto.guards.monitor import Recorder
from hitherto.guards.stamps import Stamp
from hitherto.integrations.mcp import messages, results
from hitherto.integrations.mcp.config import GuardConfig
from hitherto.integrations.mcp.links import Link, log
from hitherto.integrations.mcp.messages import Json, member
from hitherto.integrations.mcp.requests import PendingRequest
from hitherto_spec.errors import HithertoError
from hitherto_spec.text import clip, printable

_MOST_RUNS = 100_000
_LONGEST_NAME = 1000


class Denied(Exception):
    """A guard or an invariant is false, for this reason."""


class GuardedRun:
    """A conversation whose stamps come and go, and whose events are recorded."""

    def __init__(
        self, guard_config: GuardConfig, policy: Policy, run: str, record: Recorder | None
    ) -> None:
        self.run = run
        self._guard_config = guard_config
        self._record = record
        self._missed = ""  # why an answer could not be counted
        self._lines: list[Json] = []  # held until it is sure that their events stand
        self._violations: list[Violation] = []
        self._conversation = Conversation(
            policy,
            Hooks(
                record=self._lines.append if record else None, on_violation=self._violations.append
            ),
            run=run,
            identity=lineage.new_name(),
        )

    def receive_stamps(self, stamps: list[Stamp]) -> None:
        """Raises StampError, and counts nothing; or Denied, and counts the event."""
        self._conversation.receive(stamps)
        self._publish()

    def call(self, tool: str, args: Json, *, anyway: bool = False) -> tuple[OpenCall[Stamp], Json]:
        """The call's event and its `_meta`. Raises Denied or HithertoError, and counts nothing."""
        if self._missed and not anyway:
            raise Denied(f"this run is over, since the guards missed an answer: {self._missed}")
        before, self._conversation = self._conversation, self._conversation.copy()
        try:
            call = self._conversation.try_call(tool, args, happened=anyway)
            if isinstance(call, errors.Denied):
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
        guard_config = self._guard_config
        if self._missed or not guard_config.takes_stamps:
            return {}
        stamp = self._conversation.stamp(guard_config.caller)
        return {messages.STAMP: guard_config.guards.encode(stamp, key=guard_config.key)}

    def _publish(self) -> None:
        lines, reasons = self._lines[:], [violation.reason for violation in self._violations]
        self._lines.clear()
        self._violations.clear()
        if self._record is not None:
            for line in lines:
                self._record(line)
        if reasons:
            raise Denied("\n".join(reasons))


class GuardedRuns:
    """Runs that have a name outlast their sessions, so that to connect again forgets nothing."""

    def __init__(
        self, guard_config: GuardConfig, guarded: Mapping[str, str], record: Recorder | None
    ) -> None:
        self._guard_config = guard_config
        self._policy = Policy(
            guard_config.guards._compiled, guard_config.caller, guarded, guard_config.tool
        )
        self._record = record
        self._named: dict[str, GuardedRun] = {}

    def of(self, run: str | None) -> GuardedRun:
        if run is None:
            return GuardedRun(self._guard_config, self._policy, secrets.token_hex(8), self._record)
        if run not in self._named:
            if len(run) > _LONGEST_NAME:
                raise HithertoError(f"a run's name has at most {_LONGEST_NAME:,} characters")
            if len(self._named) >= _MOST_RUNS:
                raise HithertoError(f"the proxy already follows {_MOST_RUNS:,} named runs")
            self._named[run] = GuardedRun(self._guard_config, self._policy, run, self._record)
        return self._named[run]

    def stamps(self, meta: Json) -> list[Stamp]:
        if messages.STAMP not in meta:
            return []
        guard_config, given = self._guard_config, meta[messages.STAMP]
        if not guard_config.takes_stamps:
            raise StampError("the proxy trusts no stamp, since [guards] has no `key_env`")
        texts: list[Any] = given if isinstance(given, list) else [given]
        return [guard_config.guards.decode(text, key=guard_config.key) for text in texts]


class Refusal(Exception):
    """A call that is not made, and is no event."""

    def __init__(self, why: str, status: str = "refused") -> None:
        super().__init__(why)
        self.status = status


@dataclass
class ToolRequest:
    """A client's tool call."""

    name: str
    arguments: Json
    pending: PendingRequest
    link: Link
    event: OpenCall[Stamp] | None = None  # until it is answered
    notes: list[str] = field(default_factory=list)


class SessionGuard:
    """With no guard file it does nothing, and stamps pass through like any other `_meta`."""

    def __init__(self, runs: GuardedRuns | None, name: str | None) -> None:
        self._runs = runs
        self._name = name
        self._run: GuardedRun | None = None

    def receive_stamps(self, meta: Json) -> None:
        """Takes in a client's stamps, which count whatever becomes of the call.

        Raises Refusal for a bad one, and Denied if an invariant fails on their arrival.
        """
        if self._runs is None:
            return
        try:
            stamps = self._runs.stamps(meta)
            run = meta.get(messages.RUN, stamps[0].run if stamps else None)
            if not isinstance(run, str | None):
                raise HithertoError(f"`{messages.RUN}` must be a string")
            guarded = self._run or self._runs.of(self._name if run is None else run)
            if run is not None and run != guarded.run:
                raise StampError(
                    f"this session is in the run `{clip(guarded.run)}`, not in `{clip(run)}`; "
                    f"its first call chooses, by a stamp or by `{messages.RUN}`"
                )
            try:
                if stamps:
                    guarded.receive_stamps(stamps)
            except Denied:
                self._run = guarded
                raise
            self._run = guarded
        except HithertoError as error:
            raise Refusal(error.message, "bad stamp") from None

    def receive_server_stamps(self, meta: Json) -> list[str]:
        """Takes in the server's stamps, and says what was wrong."""
        try:
            if self._runs and self._run and (stamps := self._runs.stamps(meta)):
                self._run.receive_stamps(stamps)
        except HithertoError as error:
            return [_warned(f"the server's stamp was refused: {error.message}")]
        except Denied as denial:
            return [_warned(str(denial))]
        return []

    def admit(self, request: ToolRequest) -> Json:
        """Counts the call, and gives what the server is to get in `_meta`. Raises Refusal."""
        meta = member(request.pending.params, "_meta")
        passed = {key: value for key, value in meta.items() if not key.startswith(messages.OURS)}
        if messages.CAPABILITIES in meta:
            offered = member(meta, messages.CAPABILITIES)
            passed[messages.CAPABILITIES] = messages.without_tasks(offered)
        if self._runs is None:
            return passed | {
                key: meta[key] for key in (messages.STAMP, messages.RUN) if key in meta
            }
        assert self._run is not None
        try:
            request.event, stamped = self._run.call(request.name, request.arguments)
        except Denied as denial:
            raise Refusal(str(denial), "denied") from None
        except HithertoError as error:
            raise Refusal(f"the guards cannot judge it: {error.message}", "denied") from None
        return passed | stamped

    def count(self, request: ToolRequest) -> None:
        """For the one call that nothing may deny."""
        try:
            if self._run is not None:
                request.event, _ = self._run.call(request.name, request.arguments, anyway=True)
        except HithertoError as error:
            request.notes.append(_warned(error.message))

    def answer(self, request: ToolRequest, reply: Json) -> list[str]:
        """Counts a call's answer, once, and says what was wrong."""
        event, request.event = request.event, None
        try:
            if self._run is not None and event is not None:
                self._run.answer(event, results.text_of(reply))
        except HithertoError as error:
            return [_warned(f"the guards cannot take in the answer: {error.message}")]
        except Denied as denial:
            return [_warned(str(denial))]
        return []

    def stamped(self, reply: Json) -> Json:
        if self._run is None or "result" not in reply:
            return reply
        member(reply["result"], "_meta").pop(messages.STAMP, None)
        try:
            return results.extended(reply, meta=self._run.encode())
        except HithertoError as error:
            return results.extended(reply, _warned(f"this result has no stamp: {error.message}"))


def _warned(warning: str) -> str:
    warn(warning)
    return warning


def warn(text: str) -> None:
    log.warning("%s", "\n".join(map(printable, text.split("\n"))))
