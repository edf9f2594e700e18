"""When each message arrived, for guards that read the time. LangChain's messages do not say.

A message is dated when a hook first meets it, if it is then new. For any other, the thread's
checkpoints may tell, but only by the system's clock. What is left has no date, and stops the run
if a guard needs one: dated now, an approval that has expired would be fresh again.
"""

import time
from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.messages import AIMessage, ToolMessage

from hitherto.guards.errors import StampError
from hitherto.guards.monitor import Clock
from hitherto.integrations.langchain import pregel
from hitherto.integrations.langchain.messages import as_message, id_of, in_users_role
from hitherto.settlement.embedding import IODriver

# By `name_of`. None if it was looked for in vain. Of a call, under MESSAGE/PLACE, when it was
# judged, and under MESSAGE/PLACE/ when it was answered. A stored format.
Dates = dict[str, float | None]


def name_of(message: Any, place: int) -> str:
    return id_of(message) or str(place)


def undated() -> StampError:
    return StampError(
        "the guards read the time, and it is not known when an earlier message arrived",
        hint="keep the `hitherto` state with the messages, and in a graph of your own let each "
        "prompt pass the middleware's `before_agent` as a node; or start a new conversation",
    )


async def completed(
    known: Mapping[str, float | None],
    given: Sequence[Any],
    clock: Clock,
    loops: Sequence[pregel.Loop],
    key: str,
    driver: IODriver,
    *,
    begins: bool,
) -> Dates:
    """`known`, with each of these messages. At the start of a turn, the hook `begins`."""
    dates = dict(known)
    places = [n for n, one in enumerate(given) if name_of(one, n) not in dates]
    if not places:
        return dates
    messages, now = list(map(as_message, given)), clock()
    names = [name_of(one, n) for n, one in enumerate(messages)]
    asked = len(messages) - (not begins and isinstance(messages[-1], AIMessage))
    prompts = _prompts_before(messages, asked)
    turn = max((n for n, one in enumerate(messages) if in_users_role(one)), default=-1)
    can_pause = any(loop.checkpointer is not None for loop in loops)
    wanted = set()
    for place in places:
        if isinstance(messages[place], ToolMessage):
            dates[names[place]] = dates.get(f"{_asker(messages, names, place)}/0/")
        if place >= asked or (place >= prompts and (not can_pause or (begins and len(loops) < 2))):
            dates[names[place]] = now
        elif dates.get(names[place]) is None:
            wanted.add(names[place])
    found: Dates = {}
    if wanted and clock is time.time:
        for loop in loops:  # a graph round this one had them first
            arrivals = await _arrivals(loop, key, wanted, driver)
            found |= {n: t for n, t in arrivals.items() if t is not None or n not in found}
    for place in places:
        if (name := names[place]) not in wanted:
            continue
        before = dates.get(names[place - 1]) if place else None
        if (date := found.get(name)) is not None:
            dates[name] = date
        elif place >= prompts:  # unless it has waited in a checkpoint
            dates[name] = now if begins or (clock is time.time and name not in found) else None
        elif in_users_role(messages[place]) or before is None:
            dates[name] = None
        elif _is_unanswered(messages, place):  # a model speaks as soon as it is asked
            dates[name] = before
        else:
            dates[name] = now if not begins and place > turn else None
    return dates


def trimmed(dates: Dates, messages: Sequence[Any]) -> Dates:
    """Without those of messages that are gone, once they are many."""
    if len(dates) <= 64 + 4 * len(messages):
        return dates
    names = {name_of(one, n) for n, one in enumerate(messages)}
    return {n: t for n, t in dates.items() if {n, n.rstrip("/").rpartition("/")[0]} & names}


def _prompts_before(messages: Sequence[Any], end: int) -> int:
    """Where those begin that nothing before `end` has answered."""
    while end and not isinstance(messages[end - 1], AIMessage | ToolMessage):
        if getattr(messages[end - 1], "role", None) == "assistant":
            break
        end -= 1
    return end


def _asker(messages: Sequence[Any], names: Sequence[str], place: int) -> str:
    return next((names[n] for n in range(place, -1, -1) if isinstance(messages[n], AIMessage)), "")


def _is_unanswered(messages: Sequence[Any], place: int) -> bool:
    """Whether it is a model's message, or what stands for an answer, and shows no call as made."""
    end = place + 1
    while end < len(messages) and isinstance(messages[end], ToolMessage):
        end += 1
    return all(one.status == "error" for one in messages[place:end] if isinstance(one, ToolMessage))


async def _arrivals(loop: pregel.Loop, key: str, wanted: set[str], driver: IODriver) -> Dates:
    """Of those that its checkpoints hold. None for one that came with a history from elsewhere."""
    ancestors, found = pregel.Ancestors(loop, key, driver), Dates()
    later = await ancestors.next()
    while later is not None and not wanted.isdisjoint(map(id_of, later.value or ())):
        past = await ancestors.next()
        old = set(map(id_of, (past and past.value) or ()))
        new = [one for one in later.value if id_of(one) not in old]
        prompts = _prompts_before(new, len(new))
        is_one_step = all(isinstance(one, ToolMessage) for one in new[1:prompts])
        for place, one in enumerate(new):
            if (name := id_of(one)) in wanted:
                found[name] = later.time if is_one_step or place >= prompts else None
        later = past
    return found
