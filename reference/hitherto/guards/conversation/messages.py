"""A conversation's messages, with no framework or provider in them."""

import enum
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

from hitherto_spec import chat, exact_json

# How a denied call's answer begins. Stored histories hold it, so its spelling is fixed.
DENIED = "Denied by a guard, so this call was not made."


class Prompt(NamedTuple):
    """What the user said."""

    text: str
    agent: str | None = None  # to whom. None for the one whose turn it is
    time: float | None = None  # for `history`, which may read it late. Likewise below


class Call(NamedTuple):
    """A call's key in the ledger is a digest of these three, so no field can be added."""

    id: str | None
    tool: str
    args: Any


class Response(NamedTuple):
    """What a model said: texts and calls, in their order."""

    parts: "Sequence[str | Call | Served]"
    agent: str | None = None  # None for the one whose turn it is
    time: float | None = None

    @property
    def calls(self) -> list[Call]:
        """Those that are left to the application."""
        return [part for part in self.parts if isinstance(part, Call)]


class Account(NamedTuple):
    """What became of a call that reached a middleware, beyond what its answer shows.

    It is stored with the answer. Each step is the text that `steps.dump` gives.
    """

    stands: bool = True  # if not, the call was refused or undone, and is no event
    call: str = ""  # as the guards judged it, unless that is just what the model asked for
    inner: tuple[str, ...] = ()  # the engine's calls that it made, and their answers
    json: str = ""  # the result's structured content, unless that is the result's text
    slot: int | None = None  # its place in its message, if its id does not tell
    pending: str = ""  # names the application's transaction, which may yet take its writes back
    reads: tuple[str, ...] = ()  # those of `inner` that would then stay

    def undone(self) -> "Account":
        return Account(stands=False, inner=self.reads, slot=self.slot)


class Doubt(enum.Enum):
    """What is not known of a call. With no result, neither is it known whether it failed."""

    WHEN = enum.auto()  # it ran, at some time from `began` to `time`
    HOW = enum.auto()  # likewise, and how it ended, and each inner call that has no answer
    IF_ALLOWED = enum.auto()  # also whether it ran, but these guards would have judged it
    WHETHER = enum.auto()  # likewise, and they may not have


class Answer(NamedTuple):
    """What a tool gave for the call with this id."""

    id: str | None
    result: Any
    failed: bool = False
    withheld: bool = False  # a guard or a person did not let the call through
    edited: Call | None = None  # what ran, if that is not what the model asked for
    json: Any = chat.FROM_RESULT  # its structured content
    account: Account | None = None
    time: float | None = None
    began: float | None = None  # the time of its call, if that is not `time`
    doubt: Doubt | None = None


class Served(NamedTuple):
    """Part of a live response: a call that the provider ran, or that call's answer."""

    item: Call | Answer


Message: TypeAlias = Prompt | Response | Answer


class CallBlock(NamedTuple):
    """A place in a response's content, for a call that is also listed beside the content."""

    id: str


def parts_of(
    content: Iterable[str | Call | Served | CallBlock], listed: Sequence[Call] = ()
) -> list[str | Call | Served]:
    """A response's parts. Texts that stand together are one, and an empty one is none.

    The `listed` calls keep their order, which is the one that they run in. Each stands where its
    block is, and those that have no block come last.
    """
    parts: list[str | Call | Served] = []
    placed = 0  # how many of `listed`
    for part in content:
        if isinstance(part, CallBlock):
            ids = [call.id for call in listed[placed:]]
            end = placed + ids.index(part.id) + 1 if part.id in ids else placed
            parts += listed[placed:end]
            placed = end
        elif isinstance(part, str) and parts and isinstance(parts[-1], str):
            parts[-1] += f"\n{part}"
        else:
            parts.append(part)
    parts += listed[placed:]
    return [part for part in parts if part] if "" in parts else parts


def parse_arguments(text: str) -> Any:
    """A call's arguments from the model's JSON. Raises ValueError or RecursionError."""
    args = exact_json.loads(text.strip() or "{}")
    return {} if args is None else args
