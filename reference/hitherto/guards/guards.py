"""The entry point: a guard file, compiled once."""

import os
import warnings
from collections.abc import Mapping
from typing import NoReturn

from hitherto.guards import lineage, wire
from hitherto.guards.compiled import Compiled, read_guards
from hitherto.guards.conversation import saving
from hitherto.guards.conversation.conversation import Conversation
from hitherto.guards.conversation.hooks import DenialHandler, Hooks, Mode
from hitherto.guards.conversation.policy import Policy
from hitherto.guards.errors import StampError
from hitherto.guards.monitor import Clock, Handler, Monitor, Recorder
from hitherto.guards.stamps import Stamp
from hitherto.guards.state import State
from hitherto_spec import chat
from hitherto_spec.guards.declarations import check_lifeline
from hitherto_spec.guards.parser import parse_guards


class Guards:
    """Guards and invariants, ready to run. Get them from `load` or `parse`, and share them."""

    def __init__(self, compiled: Compiled) -> None:
        if not isinstance(compiled, Compiled):
            raise TypeError("use Guards.load(path) or Guards.parse(text)")
        self._compiled = compiled

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Guards":
        return cls(Compiled(read_guards(path), os.fspath(path)))

    @classmethod
    def parse(cls, text: str) -> "Guards":
        if not isinstance(text, str):
            raise TypeError(f"expected text, not a {type(text).__name__}; Guards.load reads a file")
        return cls(Compiled(parse_guards(text)))

    def __repr__(self) -> str:
        return f"<Guards {', '.join(self._compiled.plan.asked)}>"

    def __bool__(self) -> NoReturn:
        raise TypeError(
            "guards are true or false only at an event: ask monitor.decide(name) "
            "or monitor.holds(name)"
        )

    def monitor(
        self,
        lifeline: str,
        *,
        run: str = "",
        record: Recorder | None = None,
        on_violation: Handler | None = None,
        clock: Clock | None = None,
    ) -> Monitor:
        """A new monitor, with a new identity, for one lifeline of one run.

        `record` is given each event as a trace line. `on_violation` is given each `Violation`,
        which is otherwise raised. `clock` gives each event's time in seconds, if the guards use it.
        """
        if not isinstance(lifeline, str) or not isinstance(run, str):
            raise TypeError("a lifeline and a run are named by strings")
        lifeline, run = str.__str__(lifeline), str.__str__(run)
        check_lifeline(self._compiled.plan.lifelines, lifeline)
        if meant := self._compiled.plan.mistaken_for(lifeline):
            warnings.warn(
                f"the guards name {meant!r}, and {lifeline!r} is another lifeline", stacklevel=2
            )
        return self._monitor(lifeline, run, record, on_violation, clock)

    def _monitor(
        self,
        lifeline: str,
        run: str,
        record: Recorder | None,
        on_violation: Handler | None,
        clock: Clock | None = None,
    ) -> Monitor:
        state = self._compiled.start(lifeline, lineage.new_name())
        return self._assemble(run, lifeline, state, record, on_violation, clock)

    def _assemble(
        self,
        run: str,
        lifeline: str,
        state: State,
        record: Recorder | None,
        on_violation: Handler | None,
        clock: Clock | None,
    ) -> Monitor:
        """Every monitor is made here, so that an integration can make its own kind."""
        return Monitor(self._compiled, run, lifeline, state, record, on_violation, clock)

    def restore(
        self,
        saved: str,
        *,
        record: Recorder | None = None,
        on_violation: Handler | None = None,
        clock: Clock | None = None,
    ) -> Monitor:
        """The monitor that `Monitor.save` wrote, as a new incarnation of it."""
        stamp, state = wire.restore(self._compiled, _text(saved))
        monitor = self._assemble(stamp.run, stamp.lifeline, state, record, on_violation, clock)
        monitor._reincarnate()
        return monitor

    def conversation(
        self,
        *,
        run: str = "",
        context: object = None,
        mode: Mode = "enforce",
        record: Recorder | None = None,
        on_denial: DenialHandler | None = None,
        on_violation: Handler | None = None,
        clock: Clock | None = None,
        guarded: Mapping[str, str] | None = None,
        lifeline: str | None = None,
    ) -> Conversation:
        """A new conversation of a user, an agent and its tools, whose calls these guards judge.

        Each denial is logged, and given to `on_denial` and `record`. With `mode="observe"` the call
        then goes ahead. `guarded` names a guard that must also hold for a tool's calls.
        """
        if not isinstance(run, str):
            raise TypeError("a run is named by a string")
        hooks = Hooks.checked(mode, record, on_denial, on_violation, clock)
        conversation = Conversation(policy_of(self, lifeline, guarded), hooks, run=str.__str__(run))
        conversation.context = context
        return conversation

    def resume(
        self,
        saved: str,
        *,
        context: object = None,
        mode: Mode = "enforce",
        record: Recorder | None = None,
        on_denial: DenialHandler | None = None,
        on_violation: Handler | None = None,
        clock: Clock | None = None,
        guarded: Mapping[str, str] | None = None,
    ) -> Conversation:
        """The conversation that `save` wrote. It keeps its `context` and `guarded`, unless given.

        It may be from other guards. Raises StampError if these need a past that it has not kept.
        """
        data = saving.load(_text(saved))
        lifeline = None if data.policy.lifeline == chat.ASSISTANT else data.policy.lifeline
        policy = policy_of(self, lifeline, data.policy.guarded if guarded is None else guarded)
        hooks = Hooks.checked(mode, record, on_denial, on_violation, clock)
        conversation = Conversation.resume(data, policy, hooks)
        if context is not None:
            conversation.context = context
        return conversation

    def encode(self, stamp: Stamp, *, key: bytes | None = None) -> str:
        """`stamp` as ASCII text that is fit for an HTTP header, signed if there is a `key`."""
        if not isinstance(stamp, Stamp):
            raise StampError(f"expected a stamp, but got a {type(stamp).__name__}")
        if not stamp.run:
            raise wire.unnamed_run()
        return wire.encode(self._compiled.plan, stamp, key)

    def decode(self, text: str | bytes, *, key: bytes | None = None) -> Stamp:
        """The stamp in `text`. With a `key`, only a stamp signed with it is accepted."""
        return wire.decode(self._compiled.plan, _text(text), key)


def policy_of(guards: Guards, lifeline: str | None, guarded: Mapping[str, str] | None) -> Policy:
    """From a user's options. Raises GuardError if they do not fit the guards."""
    if not isinstance(guards, Guards):
        raise TypeError("`guards` come from Guards.load(path) or Guards.parse(text)")
    return Policy.checked(guards._compiled, lifeline, guarded)


def _text(given: object) -> str:
    if isinstance(given, bytes):
        return given.decode("latin-1")
    if not isinstance(given, str):
        raise StampError(f"expected text, but got a {type(given).__name__}")
    return given
