"""A conversation's monitors as the data that a framework stores, and back.

The monitors sum up the messages that they have read, so those may be trimmed. They are bound to a
digest of the guards. If that changes, the history is read again, which needs all of it.
"""

import logging
import zlib
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

import msgspec
from lru import LRU

from hitherto.guards.conversation.conversation import Conversation
from hitherto.guards.conversation.hooks import Hooks
from hitherto.guards.conversation.policy import Policy, compared_labels
from hitherto.guards.errors import StampError
from hitherto.guards.guards import Guards, policy_of
from hitherto.guards.monitor import Handler
from hitherto_spec import chat
from hitherto_spec.errors import GuardError
from hitherto_spec.text import did_you_mean

KEY = "hitherto"
VERSION = 1

_log = logging.getLogger("hitherto")
_REREAD = "give `reread=True`, to start the monitors again from the messages that are left"


class StoredMonitors(msgspec.Struct):
    """A stored format. Each framework adds the fields that say how far the history was read."""

    version: int
    guards: str
    speaker: str
    monitors: dict[str, str]


K = TypeVar("K", bound=StoredMonitors)


class MonitorStore:
    def __init__(self, policy: Policy, on_violation: Handler | None, reread: bool) -> None:
        self.policy = policy
        self._hooks = Hooks.checked(on_violation=on_violation)
        self._reread = reread
        self._digest = policy.compiled.plan.digest
        # Mostly it is this process that reads what it saved, and it need not parse that.
        self._parsed: LRU[tuple[str, ...], Conversation] = LRU(256)
        self._names_checked = False

    @classmethod
    def of(
        cls,
        guards: Guards | None,
        lifeline: str | None,
        guarded: Mapping[str, str] | None,
        on_violation: Handler | None,
        reread: bool,
    ) -> "MonitorStore | None":
        if guards is not None:
            return cls(policy_of(guards, lifeline, guarded), on_violation, reread)
        if lifeline is not None or guarded or on_violation or reread:
            raise TypeError("`lifeline`, `guarded`, `on_violation` and `reread` need `guards`")
        return None

    def save(self, conversation: Conversation, **cursor: object) -> dict[str, Any]:
        """The conversation is kept for `restore`, so it must get no more events."""
        monitors, speaker = conversation.saved_monitors(), conversation.speaker
        self._parsed[speaker, *monitors.values()] = conversation
        head = {"version": VERSION, "guards": self._digest, "speaker": speaker}
        return {**head, "monitors": monitors, **cursor}

    def open(self, stored: object, shape: type[K]) -> K:
        version = stored.get("version") if isinstance(stored, dict) else None
        if type(version) is int and version != VERSION:
            message = f"the stored monitors have format version {version}"
            raise StampError(
                f"{message}, and this release reads {VERSION}", hint="upgrade hitherto"
            )
        try:
            return msgspec.convert(stored, shape)
        except msgspec.ValidationError as error:
            raise StampError(f"the monitors stored under `{KEY}` are damaged: {error}") from None

    def restore(self, stored: StoredMonitors) -> Conversation | None:
        """None if the guards have changed. It may be shared, so give events only to a copy."""
        if stored.guards != self._digest:
            return None
        if parsed := self._parsed.get((stored.speaker, *stored.monitors.values())):
            return parsed
        conversation = self.start()
        conversation.restore_monitors(stored.speaker, stored.monitors)
        return conversation

    def start(self) -> Conversation:
        return Conversation(self.policy, self._hooks)

    def start_over(self, *, whole: bool, why: str, hint: str = "") -> Conversation:
        """New monitors, to read the history from its start. They would miss what was removed."""
        if not whole and not self._reread:
            raise StampError(
                f"{why}, so the guards' verdicts cannot be known",
                hint=f"{hint}; or {_REREAD}" if hint else _REREAD,
            )
        return self.start()

    def check_names(self, tools: Iterable[str]) -> None:
        """A misspelt name, in `guarded` or in the guards, would leave the real tool unguarded."""
        if self._names_checked:
            return
        names, guarded = set(tools), self.policy.guarded
        if name := min(guarded.keys() - names, default=None):
            message = f"`guarded` names `{name}`, and the agent has no such tool"
            raise GuardError(message, hint=did_you_mean(name, names))
        self._names_checked = True
        # A label may be another agent's tool, so only a near miss is suspect.
        formulas = (part.formula for part in self.policy.compiled.plan.parts)
        labels = set(compared_labels(formulas, remote=True))
        for label in sorted(labels - names - {"", chat.USER_LABEL, chat.REPLY_LABEL}):
            if meant := did_you_mean(label, names - labels - guarded.keys()):
                _log.warning(
                    "the guards name `%s`, and the agent has no such tool; %s", label, meant
                )


def checksum(text: str) -> int:
    """For noticing that a message was edited. It is part of the stored formats."""
    return zlib.crc32(text.encode("utf-8", "surrogatepass"))
