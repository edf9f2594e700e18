"""What a conversation was told, as data: enough to take it through the same events again.

The engine stores a transaction's steps, and later replays those that stand. As JSON, each is a list
that starts with its tag. That is a stored format.
"""

import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeAlias

import msgspec

from hitherto.guards import wire
from hitherto.guards.conversation.conversation import Conversation
from hitherto.guards.conversation.events import OpenCall
from hitherto.guards.errors import StampError
from hitherto.guards.stamps import Stamp
from hitherto_spec import chat, exact_json
from hitherto_spec.errors import GuardError
from hitherto_spec.values import spell


class _Step(msgspec.Struct, frozen=True, array_like=True, tag=str.lower):
    time: float | None  # None only if no guard uses it
    context: Any  # None if no guard reads it


class Said(_Step, frozen=True):
    by_user: bool
    text: str
    id: str = ""  # so that a message which is offered again is heard once


class Called(_Step, frozen=True):
    number: int  # its own, among the steps that are replayed together
    tool: str
    args: Any


class Answered(_Step, frozen=True):
    number: int
    result: Any
    failed: bool
    structured: tuple[Any, ...] = ()  # `result_json`, if that is apart from the result


class Received(_Step, frozen=True):
    stamps: tuple[str, ...]


class Numbered(_Step, frozen=True):
    """No event. Those that follow are numbered from above `floor`."""

    floor: int


Step: TypeAlias = Said | Called | Answered | Received | Numbered
Waiting: TypeAlias = dict[int, OpenCall[Stamp]]  # the calls that have no answer, by number

_encode = msgspec.json.Encoder(decimal_format="number").encode


def dump(step: Step) -> str:
    try:
        return _encode(step).decode()
    except UnicodeEncodeError:  # a lone surrogate
        return spell([type(step).__name__.lower(), *msgspec.structs.astuple(step)], gap="")


def load(text: str) -> Step:
    try:
        step: Step = msgspec.convert(exact_json.loads(text), Step, strict=False)
    except (ValueError, RecursionError, msgspec.ValidationError):
        raise StampError("a stored step of the conversation is damaged") from None
    return step


def renumbered(texts: Iterable[str], numbers: Iterator[int]) -> Iterator[Called | Answered]:
    """The calls and answers among these, to stand among other steps."""
    own: dict[int, int] = {}
    for step in map(load, texts):
        if isinstance(step, Called | Answered):
            yield msgspec.structs.replace(step, number=own.setdefault(step.number, next(numbers)))


def ended(texts: Sequence[str], failed: bool) -> tuple[str, ...]:
    """These steps, and then an answer with no result for each call that waits, the last first."""
    waiting: dict[int, Called] = {}
    for step in map(load, texts):
        if isinstance(step, Called):
            waiting[step.number] = step
        elif isinstance(step, Answered):
            waiting.pop(step.number, None)
    answers = (Answered(c.time, c.context, c.number, None, failed) for c in waiting.values())
    return (*texts, *reversed(list(map(dump, answers))))


def take(conversation: Conversation, step: Step, calls: Waiting) -> None:
    """One that has happened."""
    if isinstance(step, Numbered):
        conversation.floor = step.floor
        return
    conversation.time, conversation.context = step.time, step.context
    if isinstance(step, Called):
        try:
            calls[step.number] = conversation.count_call(step.tool, step.args)
        except GuardError:
            if not conversation.hooks.observes:
                raise
    elif isinstance(step, Answered):
        if (call := calls.get(step.number)) is not None:
            [structured] = step.structured or (chat.FROM_RESULT,)
            try:
                conversation.answer(call, step.result, failed=step.failed, result_json=structured)
            except GuardError:  # a result that was lost is null, whatever type is declared
                if step.result is not None and not conversation.hooks.observes:
                    raise
                conversation.abandon(call)
            del calls[step.number]
    elif isinstance(step, Said):
        (conversation.user if step.by_user else conversation.reply)(step.text)
    else:
        plan = conversation.policy.compiled.plan
        conversation.receive([wire.decode(plan, text, None, sys.maxsize) for text in step.stamps])


def replay(conversation: Conversation, steps: Iterable[Step], calls: Waiting | None = None) -> None:
    """A call that they do not answer is never answered."""
    calls, context = calls or {}, conversation.context
    for step in steps:
        take(conversation, step, calls)
    for call in calls.values():
        conversation.abandon(call)
    conversation.time, conversation.context = None, context
