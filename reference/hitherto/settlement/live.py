"""What the engine keeps for a transaction and its calls, beside what the core keeps."""

import asyncio
import os
import threading
import time
from collections import deque
from collections.abc import Callable
from contextvars import Context
from typing import TYPE_CHECKING, Any, TypeAlias

from hitherto.settlement import interrupts
from hitherto.settlement.calls import Call
from hitherto.settlement.core.state import UNDECIDED, Entry, Txn
from hitherto.settlement.definitions import Definition
from hitherto.settlement.ledgers.rows import call_key
from hitherto.values import data
from hitherto.values.data import Frozen
from hitherto_spec.errors import HithertoError
from hitherto_spec.settlement import messages as m

if TYPE_CHECKING:
    from hitherto.settlement.frames import Frame

Alarms: TypeAlias = list[Callable[[], object]]
Job: TypeAlias = m.Run | m.LookUp | m.Undo


class Effect:
    number = 0
    stem: str | None = None  # of its key; a call from schema version 1 has none
    entry: Entry | None = None
    state: m.State | None = None  # as last recorded
    unfit = ""  # why the engine's tool of this name is not the one that was recorded
    offered = False  # to the core, which has not refused it
    refusal: HithertoError | None = None
    withdrawn = False  # its caller has left, and will run nothing more
    job: m.Run | None = None  # for the caller to take
    unreported = False  # the caller has started a job, and not said how it ended
    reply: m.Reply | None = None
    began: int | None = None
    ended: int | None = None
    attempt = 0  # the tick of its latest job
    setbacks = 0  # jobs in a row that did not end in `done`
    running = False  # its tool, look-up or undo has been entered, or is about to be
    returned = False
    result: Any = None
    stored_result: Frozen | None = None
    before: Frozen | None = None
    lacks_image = False  # it cannot run until its before-image is saved
    error: BaseException | None = None
    error_text = ""
    doubt = False
    resolutions: tuple[dict[str, str], ...] = ()

    def __init__(
        self,
        name: str,
        tool: Definition | None,  # None if recovery was not given it
        request: m.Call,
        args: dict[str, Any],
        typed: list[str] | None,
    ) -> None:
        self.name = name
        self.tool = tool
        self.request = request
        self.args = args
        self.typed = typed
        self.alarms: Alarms = []

    def key(self, ledger_id: str) -> str:
        return call_key(self.stem or ledger_id, self.request.epoch, self.number)

    def as_call(self, tool: Definition, ledger_id: str) -> Call:
        args = tool.thaw_arguments(self.args, self.typed)
        call = Call(self.name, args, self.key(ledger_id), self.attempt, self.result)
        if self.stored_result is not None:
            call._result = data.thaw(self.stored_result, tool.result_type)
        if self.before is not None:
            call.before = data.thaw(self.before, tool.before_type)
        return call


class Live:
    tx: Txn
    key: str | None = None
    result: str | None = None  # JSON, for the key
    phase: m.Phase | None = None  # as last recorded
    resolved = False  # since the last record
    end: m.Settle | m.Stick | None = None
    chore: Job | None = None  # a release, look-up or undo, for whoever attends to take
    chores_given = 0
    warned = False  # that it is stuck
    gated: bool | None = None  # from the end of its block on
    asked = False
    sent = landed = 0  # how many commands it has given, and how many of those have taken effect
    offering = False  # a call has not landed, so the next one's number is not known
    backlog: deque[Callable[[], object]]  # what waits for that, in order; only on PostgreSQL
    may_commit = False  # it has given the last command that a commit needs
    abort_reason: str | None = None  # of an abort that has been asked for
    cancellations = 0  # that its task had outstanding when it began
    attended = 0  # how many are there to take chores
    abandoned = False  # its owner cannot be counted on to come back
    holder: "Frame | None" = None  # the innermost savepoint that has made calls and is not over
    refused: tuple[m.Call, ...] = ()
    awaiting = 0  # async calls under way
    wants_turn = 0  # calls that wait for a savepoint to end
    would_block = False
    detail = ""  # more on why it aborts
    cause: BaseException | None = None
    lost: HithertoError | None = None  # why it is no longer this process's to settle
    timer: asyncio.TimerHandle | None = None
    context: Context | None = None  # where it began, if the hub has an outbox

    def __init__(self, epoch: int, timeout: float, loop: asyncio.AbstractEventLoop | None) -> None:
        self.epoch = epoch
        self.stem = os.urandom(16).hex()
        self.loop = loop
        self.clock = time.monotonic if loop is None else loop.time
        self.timeout = timeout
        self.deadline = self.clock() + timeout
        self.began_at = time.time()
        self.ctrl_c_count = interrupts.ctrl_c_count
        self.thread: int | None = threading.get_ident()
        self.effects: list[Effect] = []
        self.alarms: Alarms = []

    @property
    def undecided(self) -> bool:
        return self.tx.phase in UNDECIDED

    @property
    def reason(self) -> str | None:
        """Why it aborts, or is about to."""
        return self.tx.reason or (None if self.tx.committed else self.abort_reason)

    @property
    def perhaps_committed(self) -> bool:
        return self.tx.committed or (self.may_commit and self.undecided and not self.tx.reason)


def ring(alarms: Alarms) -> None:
    while alarms:
        alarms.pop()()
