"""What the runtime keeps for a transaction and its calls, beside what the scheduler keeps.

The scheduler knows phases and states. These know the rest: tools, arguments, results, deadlines,
and who is waiting. Only their own methods change their fields, and callers hold the manager's lock,
except for a field that only the holder of a job touches.
"""

import asyncio
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from contextvars import Context, copy_context
from typing import Any, Generic, NoReturn, TypeAlias, TypeVar

from hitherto.guards.conversation import steps
from hitherto.guards.conversation.steps import Step
from hitherto.settlement.errors import Misuse, describe
from hitherto.settlement.ledgers.rows import CallRow, TransactionRow, call_key
from hitherto.settlement.ledgers.standing import DETAIL, TURN, RunRow, Sighting, run_row
from hitherto.settlement.runtime import drivers
from hitherto.settlement.runtime.definitions import Call, Stored, ToolDefinition, form_of
from hitherto.settlement.scheduler.state import SETTLED, UNDECIDED, Entry, Txn
from hitherto.values import data
from hitherto.values.data import Frozen
from hitherto_spec.errors import HithertoError
from hitherto_spec.settlement import messages as m

R_co = TypeVar("R_co", covariant=True)

Waiters: TypeAlias = list[Callable[[], object]]  # each wakes one thread or task, once
Job: TypeAlias = m.Run | m.LookUp | m.Undo

NO_TIMER = 1e9  # seconds: for a timeout so long, none is set
_UNBEGUN = Txn(0)
# `urandom` lets go of the GIL, which costs a switch of threads in each transaction.
_random_bytes: Callable[[int], bytes] = getattr(os, "getrandom", os.urandom)


def notify(waiters: Waiters) -> None:
    while waiters:
        waiters.pop()()


class CallContext:
    # Most calls never change most of these, so each starts as the class's value.

    # On its way to the scheduler.
    offered = False  # and not refused
    refusal: HithertoError | None = None
    number = 0
    entry: Entry | None = None

    # Its first run, which is its caller's to make.
    job: m.Run | None = None
    unreported = False  # the caller has started that job, and not said how it ended
    reply: m.Reply | None = None
    withdrawn = False  # the caller has left, and will run nothing more

    # All its jobs.
    running = False  # its tool, look-up or undo has been entered, or is about to be
    attempt = 0  # the tick of the latest
    failed_attempts = 0  # in a row
    error: BaseException | None = None
    returned = False  # it has been released, and `result` is what it gave
    result: Any = None

    # Its record.
    state: m.State | None = None
    began: int | None = None
    ended: int | None = None
    stored_result: Frozen | None = None
    before: Frozen | None = None
    forms: dict[str, str] | None = None  # of those two, if they are typed
    error_text = ""
    doubt = False
    resolutions: tuple[dict[str, str], ...] = ()

    # Under guards.
    sighting: Sighting | None = None  # what the engine's were told of it
    steps: tuple[tuple[str, Step], ...] = ()  # those in it, so that they need not be parsed
    on_release: Callable[[Any], None] | None = None  # gives its result to those that watch it

    # After a crash.
    unfit = ""  # why the engine's tool of this name is not the one that was recorded
    made_by: float | None = None  # a Unix time before the call

    def __init__(
        self,
        name: str,
        tool: ToolDefinition | None,  # None if recovery was not given it
        request: m.Call,
        args: dict[str, Any],
        typed: list[str] | None,
        stem: str | None,  # of its key; a call from schema version 1 has none
    ) -> None:
        self.name, self.tool, self.request = name, tool, request
        self.args, self.typed, self.stem = args, typed, stem
        # It cannot run until its before-image is saved.
        self.lacks_image = tool is not None and tool.contract.before is not None
        self.waiters: Waiters = []

    def key(self, ledger_id: str) -> str:
        return call_key(self.stem or ledger_id, self.request.epoch, self.number)

    def as_call(self, tool: ToolDefinition, ledger_id: str) -> Call:
        """With fresh copies of all that its record holds."""
        args, result, before = tool.thaw_arguments(self.args, self.typed), self.result, None
        if self.stored_result is not None:
            result = data.thaw(self.stored_result, tool.result_type)
        if self.before is not None:
            before = data.thaw(self.before, tool.before_type)
        key = self.key(ledger_id)
        return Call(self.name, args, key, self.attempt, result, before, self.made_by)

    @classmethod
    def for_a_turn(cls, request: m.Call, stem: str) -> "CallContext":
        call = cls(TURN, None, request, {}, None, stem)
        call.lacks_image = True  # so that no record says that it may have run
        return call

    def sight(self, sighting: Sighting) -> None:
        """Always a new one, since a shared log may not have taken the last yet."""
        self.sighting = sighting

    def keep_step(self, step: Step) -> str:
        self.steps += ((text := steps.dump(step), step),)
        return text

    def tell_release(self, value: object) -> None:
        listener, self.on_release = self.on_release, None  # it refers back to this call
        if listener is not None:
            listener(value)

    def watch_release(self, listener: Callable[[Any], None]) -> None:
        self.on_release = listener

    def offer(self, offered: bool = True) -> None:
        self.offered = offered

    def refuse(self, error: HithertoError) -> None:
        self.offered, self.refusal = False, error

    def enter(self, number: int, entry: Entry) -> None:
        self.number, self.entry = number, entry

    def hear(self, action: m.Answer | m.Run) -> None:
        if type(action) is m.Answer:
            self.reply, self.failed_attempts = action.reply, 0
        else:
            self.job = action  # type: ignore[assignment]
        if self.waiters:
            notify(self.waiters)

    def start_job(self) -> None:
        self.job, self.unreported = None, True

    def end_job(self) -> None:
        self.job, self.unreported = None, False

    def withdraw(self) -> m.Outcome | None:
        """What must be reported of a job that its caller leaves behind."""
        owed, started = (self.job or self.unreported) and self.reply is None, self.unreported
        self.withdrawn = True
        self.end_job()
        return ("unknown" if started else "not done") if owed else None

    def stamp_job(self, tick: int) -> bool:
        """Says whether it is the first."""
        self.attempt, first = tick, self.began is None
        if first:
            self.began = tick
        return first

    def stamp_end(self, tick: int) -> None:
        self.ended = tick

    def set_running(self, running: bool) -> None:
        self.running = running

    def note_outcome(self, outcome: m.Outcome, error: BaseException | None) -> None:
        self.failed_attempts = 0 if outcome == "done" else self.failed_attempts + 1
        if error is not None:
            self.error, self.error_text = error, describe(error)

    def start_afresh(self, revived: "CallContext | None" = None) -> None:
        """Its next job has no back-off. `revived` is it as this process's tools would have it."""
        self.failed_attempts = 0
        if revived is not None:
            self.tool, self.unfit = self.tool or revived.tool, revived.unfit

    def keep_image(self, image: object, tool: ToolDefinition) -> None:
        """Raises BadValue."""
        self.before = self._frozen("before", image, tool.before_type)
        self.lacks_image = False

    def keep_result(self, value: object, tool: ToolDefinition) -> None:
        """Of a reversible call, for its undo."""
        try:
            self.stored_result = self._frozen("result", value, tool.result_type)
        except Exception:  # the call has happened, and must be reported whatever its result is
            self.result = value  # good for an undo in this process, and lost in a crash

    def keep_release(self, value: object) -> None:
        self.returned, self.result = True, value

    def _frozen(self, name: str, value: object, annotation: Callable[[], Any]) -> Frozen:
        if (frozen := data.freeze(value, annotation)).typed:
            self.forms = (self.forms or {}) | {name: form_of(value)}
        return frozen

    def record(self, state: m.State) -> None:
        self.state = state

    def stick(self, doubt: bool) -> None:
        self.doubt = doubt

    def resolve(self, answer: m.Resolution, note: str, tick: int) -> None:
        self.resolutions += ({"answer": answer, "note": note},)
        self.ended, self.failed_attempts = tick, 0
        self.doubt &= answer == "abandon"  # which leaves open whether it happened

    def row(self) -> CallRow:
        assert self.state is not None
        ticks, detail = (self.began, self.ended), self.detail()
        return CallRow.of(
            self.number, self.name, self.request, self.state, ticks, detail, self.lacks_image
        )

    def detail(self) -> dict[str, Any]:
        """The JSON of its row. `load` is its inverse."""
        request, args = self.request, self.args
        if request.kind == "read" or self.name == TURN:
            return {} if self.sighting is None else {DETAIL: self.sighting}
        detail = {"args": args, "idempotent": request.idempotent, "voids": request.voids}
        if self.sighting is not None:
            detail[DETAIL] = self.sighting
        if isinstance(args, Stored):
            more = {"defaults": args.marks, "scoped": args.scope_mark, "forms": args.forms}
            detail |= {"args": dict(args)} | {name: one for name, one in more.items() if one}
        if self.stem is not None:
            detail["stem"] = self.stem
        if self.typed:
            detail["typed"] = self.typed
        for name, frozen in (("result", self.stored_result), ("before", self.before)):
            if frozen is not None:
                form = {"form": self.forms[name]} if self.forms and name in self.forms else {}
                detail[name] = {"value": frozen.data, "typed": frozen.typed} | form
        if self.doubt:
            detail["doubt"] = True
        if self.error_text:
            detail["error"] = self.error_text
        if self.resolutions:
            detail["resolutions"] = self.resolutions
        return detail

    def load(self, row: CallRow, made_by: float, unfit: str) -> None:
        """Its caller is gone, so it counts as answered."""
        detail = row.detail
        self.number, self.state, self.reply = row.number, row.state, "dropped"
        self.began, self.ended, self.lacks_image = row.began, row.ended, False
        kept = {name: detail[name] for name in ("result", "before") if name in detail}
        frozen = {name: Frozen(one["value"], one["typed"]) for name, one in kept.items()}
        self.stored_result, self.before = frozen.get("result"), frozen.get("before")
        self.forms = {name: one["form"] for name, one in kept.items() if "form" in one}
        self.doubt, self.error_text = detail.get("doubt", False), detail.get("error", "")
        self.resolutions = tuple(detail.get("resolutions", ()))
        self.made_by, self.unfit, self.sighting = made_by, unfit, detail.get(DETAIL)


class TransactionContext:
    # As for a call, each of these starts as the class's value.

    epoch = 0  # until it has begun
    tx = _UNBEGUN
    key: str | None = None
    timer: asyncio.TimerHandle | None = None
    origin: Context | None = None  # of the code that began it, if someone has subscribed

    # While its block runs.
    refused: tuple[m.Call, ...] = ()
    async_calls = 0  # under way
    turn_waiters = 0  # calls that wait for a savepoint to end
    rollbacks: tuple[tuple[int, int], ...] = ()  # each failed savepoint's first and last call
    rollbacks_ended = 0

    # On its way to a decision.
    gated: bool | None = None  # from the end of its block on
    asked = False  # its gates are due
    result: str | None = None  # JSON, for the key
    may_commit = False  # it has given the last command that a commit needs
    abort_reason: str | None = None  # of an abort that has been asked for
    would_block = False  # it aborts because a wait would have blocked an event loop
    detail = ""  # more on why it aborts
    cause: BaseException | None = None

    # Its completion.
    job: Job | None = None  # a release, look-up or undo, for a worker to take
    jobs_given = 0
    workers = 0  # its owner, once that waits for its end, and any that stand in for that
    orphaned = False  # its owner cannot be counted on to come back
    end: m.Settle | m.Stick | None = None
    told = False  # someone has heard of that end

    # Its record.
    phase: m.Phase | None = None
    resolved = False  # since the last one
    _run_row: RunRow | None = None

    # On PostgreSQL, a command takes effect when it comes back in the log.
    sent = applied = 0
    offering = False  # a call is on its way, so the next one's number is not known
    backlog: deque[Callable[[], object]] | None = None  # what waits for that, in order
    lost: HithertoError | None = None  # why it is no longer this process's to settle

    def __init__(
        self, timeout: float, loop: asyncio.AbstractEventLoop | None, traced: bool = False
    ) -> None:
        self.stem = _random_bytes(16).hex()  # the prefix of its calls' idempotency keys
        self.loop = loop
        self.clock = time.monotonic if loop is None else loop.time
        self.timeout = timeout
        self.deadline = self.clock() + timeout
        self.began_at = time.time()
        self.thread: int | None = threading.get_ident()  # its owner's
        self.ctrl_c_count, self.cancellations = drivers.ctrl_c_count, 0  # when it began
        self.calls: list[CallContext] = []
        self.waiters: Waiters = []
        if traced:
            self.origin = copy_context()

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

    @property
    def is_guarded(self) -> bool:
        """Whether its first call is its turn at a run."""
        return bool(self.calls) and self.calls[0].name == TURN

    @property
    def is_overdue(self) -> bool:
        return self.clock() >= self.deadline

    @property
    def needs_telling(self) -> bool:
        """Whether its end must be logged, if no caller is there to hear of it."""
        bad = type(self.end) is m.Stick or (self.end is not None and self.tx.reason == "declined")
        return bad and not self.told

    def begin(self, tx: Txn) -> None:
        self.tx, self.epoch, self.key = tx, tx.epoch, tx.key

    def load(self, row: TransactionRow, calls: list[CallContext]) -> None:
        """As a crash left it. Whoever recovers it is its owner."""
        self.epoch, self.key, self.phase = row.epoch, row.key, row.phase
        self.began_at, self.thread, self.calls = row.began_at, None, calls

    def belong_to(self, thread: int, timeout: float | None = None) -> None:
        """With a `timeout`, its time starts again."""
        self.thread = thread
        if timeout is not None:
            self.timeout, self.deadline = timeout, self.clock() + timeout

    def note_cancellations(self, outstanding: int) -> None:
        self.cancellations = outstanding

    def set_timer(self, expire: Callable[["TransactionContext"], None]) -> None:
        """On its loop's thread."""
        if self.loop is not None and self.end is None and self.timeout < NO_TIMER:
            self.timer = self.loop.call_at(self.deadline, expire, self)

    def add_call(self, call: CallContext, entry: Entry) -> None:
        self.calls.append(call)
        call.number, call.entry = len(self.calls), entry

    def note_refusal(self, call: CallContext) -> None:
        """A retry declares its scopes too."""
        self.refused += (call.request,)

    def note_rollback(self, first: int) -> None:
        """A call that is on its way to a shared log gets its number first, and so is in it."""
        self.rollbacks += ((first, len(self.calls) + self.offering),)

    def trim_rollbacks(self) -> bool:
        """That call was refused, so its number will be another's. Says whether any had it."""
        before, most = self.rollbacks, len(self.calls)
        self.rollbacks = tuple((first, min(last, most)) for first, last in before)
        return self.rollbacks != before

    def end_rollback(self) -> None:
        self.rollbacks_ended += 1

    def count_callers(self, *, async_calls: int = 0, turn_waiters: int = 0) -> None:
        self.async_calls += async_calls
        self.turn_waiters += turn_waiters

    def bind(self, result: str) -> None:
        self.result = result

    def end_block(self, *, gated: bool) -> None:
        self.gated = gated

    def ask_to_commit(self) -> None:
        self.may_commit = True

    def ask_to_abort(self, reason: str, detail: str) -> None:
        self.abort_reason, self.detail = reason, detail
        notify(self.waiters)

    def explain(self, detail: str | None = None, cause: BaseException | None = None) -> None:
        """The first cause counts."""
        self.detail = self.detail if detail is None else detail
        self.cause = self.cause or cause

    def refuse_to_block(self) -> None:
        self.would_block = True

    def hear(self, action: Any) -> None:
        """Takes any action of the scheduler's that is neither a record nor for a call's caller."""
        kind = type(action)
        if kind is m.Settle:
            self.end = action
        elif kind is m.Run or kind is m.Undo or kind is m.LookUp:
            self.job = action
            self.jobs_given += 1
        elif kind is m.Ask:
            self.asked = True
        elif kind is m.Stick:
            self.end = action
            self.calls[action.number - 1].stick(action.doubt)
        if self.waiters:
            notify(self.waiters)

    def take_job(self) -> Job | None:
        job, self.job = self.job, None
        return job

    def put_back(self, job: Job) -> None:
        self.job = None if self.lost else job

    def count_workers(self, change: int) -> None:
        self.workers += change

    def set_orphaned(self, orphaned: bool) -> None:
        self.orphaned = orphaned

    def set_told(self, told: bool) -> None:
        self.told = told

    def resume(self, *, orphaned: bool) -> None:
        """After a person's answer, or under a new owner."""
        self.end, self.told, self.orphaned, self.resolved = None, False, orphaned, True

    def record(self, record: m.Record) -> None:
        self.phase = record.phase
        for number, state in record.calls:
            self.calls[number - 1].state = state

    def take_row(self, numbers: Iterable[int]) -> TransactionRow:
        """With these calls. A key's result and an answer go into one row only."""
        tx, count = self.tx, len(self.calls)
        while count and self.calls[count - 1].state is None:
            count -= 1
        assert self.phase is not None
        head = (self.epoch, self.phase, tx.committed, tx.reason, self.key, count, self.began_at)
        calls = [self.calls[number - 1].row() for number in sorted(numbers)]
        row = TransactionRow(*head, calls, self.result if tx.committed else None, self.resolved)
        if self.phase in SETTLED and self.is_guarded:
            row = row._replace(run=self.run_row())
        self.result, self.resolved = None if tx.committed else self.result, False
        return row

    def run_row(self) -> RunRow | None:
        """Once it has settled."""
        self._run_row = self._run_row or run_row(self.tx, [call.sighting for call in self.calls])
        return self._run_row

    def count_sent(self, *, call: bool) -> None:
        self.sent += 1
        self.offering |= call

    def after_the_call(self, step: Callable[[], object]) -> None:
        """While `offering`: `step` is taken once that call has its number."""
        self.backlog = self.backlog or deque()
        self.backlog.append(step)

    def count_applied(self, *, call: bool) -> None:
        self.applied += 1
        if call:
            self.offering = False
            while self.backlog and not self.offering:
                self.backlog.popleft()()
        notify(self.waiters)

    def lose(self, error: HithertoError) -> None:
        self.lost, self.job = error, None


class Queued(Generic[R_co]):
    """A call that will be made if its transaction commits."""

    __slots__ = ("_call",)

    def __init__(self, call: CallContext) -> None:
        self._call = call

    @property
    def result(self) -> R_co:
        call = self._call
        if call.returned:
            return call.result  # type: ignore[no-any-return]
        if call.state == "done":
            why = "a look-up or a person said that it happened, and what it returned is lost"
        elif call.state == "started":
            why = "it is being released, or is stuck"
        elif call.state in ("failed", "abandoned"):
            why = "it was declined" if call.state == "failed" else "a person gave it up"
        elif call.entry is not None and call.entry.state == "dropped":
            why = "it was dropped, and never ran"
        else:
            why = "it runs only when the transaction commits, after the block"
        raise Misuse(f"`{call.name}` has no result: {why}")

    def __bool__(self) -> NoReturn:
        raise Misuse(
            f"`{self._call.name}` was queued, so its result is neither true nor false",
            hint="read `.result` after the transaction has committed",
        )

    def __str__(self) -> str:
        """Until it is made, text that holds it is a slip that could go out in another call."""
        if (entry := self._call.entry) is not None and entry.state == "queued":
            raise Misuse(
                f"`{self._call.name}` was queued, so it has no result to put into text",
                hint="make it reversible, or use `.result` in a later transaction; if a sub-agent "
                "has called it, give that agent the middleware too",
            )
        return repr(self)

    def __repr__(self) -> str:
        return f"<Queued {self._call.name}>"
