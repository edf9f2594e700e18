"""Runs of a subgraph that stopped half-way, and that the graph round them has gone on without.

Such a run passes nothing on, but its own checkpoints hold its messages and its monitors.
"""

import itertools
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from langchain_core.messages import AIMessage

from hitherto.guards.conversation.messages import Answer
from hitherto.integrations._agents.monitor_store import KEY
from hitherto.integrations.langchain import pregel, recovery
from hitherto.integrations.langchain.messages import id_of
from hitherto.settlement.embedding import IODriver


class Remains(NamedTuple):
    """What the subgraphs of one step left."""

    given: set[str | None]  # the ids of the messages that they began with
    messages: list[Any]  # those that they added
    calls: dict[str, dict[int, Answer]]  # what their last steps had noted, by message
    states: list[dict[str, Any]]  # the last of each, under KEY

    def put_into(self, history: Sequence[Any]) -> list[Any]:
        names = list(map(id_of, history))
        at = max((n + 1 for n, name in enumerate(names) if name in self.given), default=0)
        new = [one for one in self.messages if one.id not in names]
        return [*history[:at], *new, *history[at:]]


def is_shared(history: Sequence[Any], loops: Sequence[pregel.Loop], key: str) -> bool:
    """Whether the outermost graph has this conversation too."""
    outer = set(map(id_of, pregel.value_of(loops[-1], key) or ())) - {None}
    return not outer.isdisjoint(map(id_of, history))


async def since(
    cursor: Collection[str | None],
    loops: Sequence[pregel.Loop],
    key: str,
    driver: IODriver,
) -> list[Remains]:
    """Latest first, back to when one of the messages in `cursor` came, or else to the start."""
    outer, stopped, sure = loops[-1], list[pregel.Past](), 0
    ancestors, later, was_seen = pregel.Ancestors(outer, key, driver), None, False
    while (past := await ancestors.next()) is not None:
        has_it = not cursor or any(id_of(one) in cursor for one in past.value or ())
        if was_seen and not has_it:
            break
        if later is not None and pregel.may_have_stopped(outer, past, later):
            stopped.append(past)
        later, was_seen, sure = past, has_it, len(stopped) if has_it else sure
    found = []
    if stopped := stopped[:sure]:
        everything = await pregel.all_checkpoints(outer, driver)
        for past in stopped:
            remains = Remains(set(map(id_of, past.value or ())), [], {}, [])
            for run in pregel.runs_left_by(past, everything):
                _add(remains, [await pregel.past_of(loops[0], key, s, driver) for s in run])
            found += [remains] if remains.messages or remains.states else []
    return found


def _add(remains: Remains, run: list[pregel.Past]) -> None:
    held = {id_of(one): one for one in itertools.chain(*(past.value or () for past in run))}
    if None in held or remains.given.isdisjoint(held):  # its conversation is another
        return
    known = {*remains.given, *map(id_of, remains.messages)}
    remains.messages.extend(one for name, one in held.items() if name not in known)
    last = run[-1]
    if state := last.saved.checkpoint["channel_values"].get(KEY):
        remains.states.append(state)
    asked = [one for one in last.value or () if isinstance(one, AIMessage)]
    for one in asked[-1:]:
        if (name := one.id or "") not in known and (last.waited or last.notes):
            remains.calls[name] = recovery.noted(name, len(one.tool_calls), last)
