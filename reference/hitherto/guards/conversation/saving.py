"""A conversation as text, and back, also under guards that have changed.

The text holds the guards that it was made with. So it can be opened with no file at hand, and
`migration` can tell which parts of the state the new guards share with those.
"""

import functools
import sys
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from hitherto.guards import envelope, wire
from hitherto.guards.compiled import Compiled
from hitherto.guards.conversation.events import OpenCall
from hitherto.guards.conversation.migration import Migration, Past
from hitherto.guards.conversation.policy import Policy
from hitherto.guards.stamps import Stamp
from hitherto_spec.errors import GuardError
from hitherto_spec.guards.parser import parse_guards

_FORMAT = envelope.Format("saved conversation", "hc", "1")


class SavedPolicy(msgspec.Struct, forbid_unknown_fields=True):
    guards: str  # their text
    lifeline: str
    tool_lifeline: str
    guarded: dict[str, str]

    @staticmethod
    def of(policy: Policy) -> "SavedPolicy":
        text = policy.compiled.text
        return SavedPolicy(text, policy.lifeline, policy.tool_lifeline, policy.guarded)

    def opened(self) -> Policy:
        try:
            return Policy(_compiled(self.guards), self.lifeline, self.guarded, self.tool_lifeline)
        except GuardError:
            raise envelope.damaged(_FORMAT) from None


class _SavedCall(msgspec.Struct, array_like=True, forbid_unknown_fields=True):
    tool: str
    args: Any
    stamp: str
    id: str | None


class Saved(msgspec.Struct, forbid_unknown_fields=True):
    """A stored format."""

    policy: SavedPolicy
    run: str
    identity: str
    speaker: str
    context: Any
    monitors: dict[str, str]
    waiting: list[_SavedCall]
    earlier: list[str] = []


def dump(
    policy: Policy,
    run: str,
    identity: str,
    speaker: str,
    context: Any,
    monitors: Mapping[str, str],
    waiting: Iterable[OpenCall[Stamp]],
    earlier: list[str],
) -> str:
    plan = policy.compiled.plan
    calls = [[c.tool, c.args, wire.encode(plan, c.sent, None, sys.maxsize), c.id] for c in waiting]
    head = {"policy": msgspec.structs.asdict(SavedPolicy.of(policy)), "run": run}
    state = {"speaker": speaker, "context": context, "monitors": monitors, "waiting": calls}
    return envelope.seal(_FORMAT, {**head, "identity": identity, **state, "earlier": earlier})


def load(text: str) -> Saved:
    try:
        return msgspec.convert(envelope.unseal(_FORMAT, text), Saved)
    except msgspec.ValidationError:
        raise envelope.damaged(_FORMAT) from None


def past(saved: Saved, policy: Policy) -> Past:
    """As `policy`'s guards have it."""
    new = policy.compiled
    old = new if saved.policy.guards == new.text else saved.policy.opened().compiled
    found = {name: wire.restore(old, text)[1] for name, text in saved.monitors.items()}
    stamps = [wire.decode(old.plan, call.stamp, None, sys.maxsize) for call in saved.waiting]
    restored = (wire.restore(old, text) for text in saved.earlier)
    earlier = {(stamp.lifeline, stamp.index): state for stamp, state in restored}
    pairs = zip(saved.waiting, stamps, strict=True)
    waiting = [OpenCall(sent.lifeline, c.tool, c.args, sent, c.id) for c, sent in pairs]
    kept = Past(found, earlier, waiting)
    return kept if old is new else Migration(old, policy, saved.run, saved.identity).of(kept)


@functools.lru_cache(maxsize=16)
def _compiled(text: str) -> Compiled:
    return Compiled(parse_guards(text))
