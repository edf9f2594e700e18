"""A block of code in a transaction: the root, or a savepoint within it."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextvars import ContextVar
from types import FrameType
from typing import TypeAlias

from hitherto.settlement import generators, verdicts
from hitherto.settlement.calls import running
from hitherto.settlement.errors import Aborted, Misuse
from hitherto.settlement.hub import Hub
from hitherto.settlement.live import Live
from hitherto.settlement.paces import running_loop
from hitherto_spec.settlement import messages as m

Gate: TypeAlias = Callable[[], bool | Awaitable[bool]]


class Frame:
    begun = True  # unless it is deferred
    over = False
    failed = False
    doom: Aborted | None = None  # a refusal, which catching cannot take back
    first: int | None = None  # the number of a savepoint's first call
    unawaited = 0
    deadline: float | None = None  # a savepoint's own
    generator: FrameType | None = None  # whose `with` it is
    consumer: object = None  # the task or thread that ran that generator

    def __init__(self, hub: Hub, live: Live, parent: "Frame | None") -> None:
        self.hub = hub
        self.live = live
        self.parent = parent
        self.gates: list[Gate] = []

    def lineage(self) -> Iterator["Frame"]:
        frame: Frame | None = self
        while frame is not None:
            yield frame
            frame = frame.parent

    def has_turn(self) -> bool:
        """A rollback undoes all calls from some number on, so savepoints cannot interleave."""
        holder = self.live.holder
        return holder is None or holder in self.lineage()

    def take_turn(self) -> None:
        for frame in self.lineage():
            if frame.first is None:
                frame.first = len(self.live.effects) + 1
        self.live.holder = self

    def refuse(self, detail: str, hint: str = "") -> Aborted:
        """Dooms this frame. The caller holds the lock."""
        error = verdicts.aborted(self.live, "refused", detail, hint)
        if self.parent is not None:
            error.message = f"a savepoint of {error.message}"
        self.doom = self.doom or error
        if self.parent is None and self.live.tx.phase in ("open", "sealed"):
            self.live.detail = detail
            self.hub.step(m.Fail(self.live.epoch, "refused"))
        return error

    def loose_end(self) -> str | None:
        """Work that the block began and that would be lost if it ended well now."""
        if self.unawaited:
            return "an async tool was called, and never awaited"
        holder = self.live.holder
        if holder is not None and holder is not self and self in holder.lineage():
            return "the block ended while a savepoint in it was still running"
        return None


current: ContextVar[Frame | None] = ContextVar("hitherto_frame", default=None)


def refuse_inside_tool(what: str) -> None:
    if (call := running.get()) is not None and not call._over:
        raise Misuse(
            f"{what} inside the tool `{call.tool}`, or its undo or look-up",
            hint="call plain functions there; a tool's own is `inspect.unwrap(tool)`",
        )


def here() -> object:
    return (running_loop() and asyncio.current_task()) or threading.get_ident()


def refuse_suspended(frame: Frame, what: str, *, from_anywhere: bool) -> None:
    """What joined a block that its generator never resumes would be lost without a word.

    Another task may be the block's or the consumer's. A tool call shows that it counts on being in
    a transaction, and so is the block's. A new transaction shows nothing.
    """
    for outer in frame.lineage():
        if (generator := outer.generator) is None or not generators.is_at_yield(generator):
            continue
        if from_anywhere or outer.consumer == here():
            raise Misuse(
                f"{what} while the generator `{generator.f_code.co_name}` is suspended inside "
                f"transaction {outer.live.epoch}",
                hint="open the transaction round the loop that reads the generator, or close the "
                "generator first, as `contextlib.closing` and `aclosing` do",
            )


def enclosing() -> Frame | None:
    """The frame that a new transaction here would be a savepoint of."""
    frame = current.get()
    if frame is None or any(outer.over for outer in frame.lineage() if outer.parent is None):
        return None
    return frame
