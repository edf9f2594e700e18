"""The manager of an engine that shares its ledger. A command counts once it is in the log.

Callers only *post* entries. One I/O thread appends them, reads what others have appended, steps the
replica through both, and delivers this process's actions. It never holds the lock during a round
trip, so a slow or frozen server holds up only those who wait for it, and they wait with a limit.
All that is posted during one round trip goes in the next line together.

Other processes' commands may come between a caller's look at its transaction and its own command.
They can only make it abort, or go on; and the scheduler rejects a command that is out of place.
"""

import asyncio
import contextlib
import time
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeVar

from hitherto.settlement.errors import LedgerError, Misuse, warn_of
from hitherto.settlement.ledgers.addresses import Address
from hitherto.settlement.ledgers.rows import Resolution
from hitherto.settlement.ledgers.standing import DETAIL
from hitherto.settlement.postgres import entries as e
from hitherto.settlement.postgres.ledger import PostgresLedger, Survey, clock
from hitherto.settlement.postgres.log import LeftBehind
from hitherto.settlement.postgres.replica import JOBS, REJECTED, ReplicatedTransaction, tick_of_job
from hitherto.settlement.postgres.threads import ROUND_SECONDS, IOThread, Listener
from hitherto.settlement.runtime import abort_reasons, recovery
from hitherto.settlement.runtime.context import CallContext, TransactionContext, notify
from hitherto.settlement.runtime.manager import (
    Options,
    Query,
    StartWorker,
    StuckTransactions,
    TransactionManager,
)
from hitherto.settlement.runtime.watchdog import Watchdog
from hitherto.settlement.scheduler.state import Entry
from hitherto_spec import limits
from hitherto_spec.errors import HithertoError
from hitherto_spec.settlement import messages as m

T = TypeVar("T")
OnApplied = Callable[[list[m.Action]], object]

_EVERYBODY = 0  # in a notice
_LONG_SILENCE = 2.0  # seconds
_LEAST_PATIENCE = 30.0  # seconds, for a server that is away
_HOLD_SECONDS, _MOST_HELD, _LARGEST_HELD = 0.01, 16, 10_000
_MOST_UNSAVED = 32 << 20
_SECONDS_BETWEEN_SAVES, _LINES_BETWEEN_SAVES = 1.0, 1000
_SNAPSHOT_BYTES_A_SECOND = 1 << 20


class Posted(NamedTuple):
    entry: e.Entry
    on_applied: OnApplied | None = None  # gets the entry's own actions, before they are delivered
    contexts: tuple[TransactionContext, ...] = ()  # those that wait for it

    @property
    def command(self) -> m.Command | None:
        return self.entry.command if type(self.entry) is e.Step else None

    @property
    def ends_a_line(self) -> bool:
        """The server looks up one run key, or evicts one member, for each line."""
        return type(self.entry) is e.Evict or getattr(self.command, "key", None) is not None


class ReplicatedManager(TransactionManager):
    """`contexts` has this process's transactions, and those that are stuck, which are nobody's."""

    ledger: PostgresLedger
    remote = True

    def __init__(
        self,
        address: Address,
        keep: int | None,
        lease: float,
        options: Options,
        start_worker: StartWorker,
    ) -> None:
        ledger = PostgresLedger(address, keep, lease, max(options.timeout, _LEAST_PATIENCE))
        super().__init__(ledger, options, start_worker)
        # For the I/O thread to do.
        self._unsent: list[Posted] = []
        self._urgent = False  # some of those cannot wait for the next
        self._queries: list[Query[Any]] = []
        self._notices: dict[int, int] | None = None  # None unless the listener has come by
        self._beginning: set[TransactionContext] = set()  # with no epoch yet
        self._busy_since: float | None = None
        self._warned = False  # of the present silence
        # The I/O thread's own.
        self._loop: asyncio.AbstractEventLoop | None = None  # for what is taken over
        self._heard = 0  # the position of this member's latest entry
        self._evicted = False
        self._broken = False  # the replica may have missed a line
        self._to_wake: set[int] = set()
        self._maintenance_due = 0.0
        self._left_since: dict[int, float] = {}  # for a process that has the tools, by epoch
        self._answered: set[tuple[int, int]] = set()  # the questions, as of the last maintenance

        self._sender = Watchdog(self.send_held)
        self._listener = Listener(ledger, self.hear_notices)
        self._io = IOThread(self.work, ledger.link.close)

    # Commands, from any thread that holds the lock.

    def begin(
        self, command: m.Begin | m.Speculate, timeout: float, loop: asyncio.AbstractEventLoop | None
    ) -> list[TransactionContext]:
        contexts = self._create(command, timeout, loop)

        def enrol(_: object) -> None:
            self._beginning.difference_update(contexts)
            self._enrol(contexts, getattr(command, "key", None))
            for ctx in contexts:
                if ctx.abort_reason:  # it was asked for when there was no epoch to name
                    self.step(m.Abort(ctx.epoch, ctx.abort_reason))
                elif self.closing:
                    self.abort(ctx, "closed")

        self._beginning.update(contexts)
        self._post(e.Step(command), enrol, *contexts)
        return contexts

    def step(self, command: m.Command) -> None:
        if self.failure is None and (ctx := self.contexts.get(getattr(command, "epoch", 0))):
            result = ctx.result if type(command) is m.Seal else None
            self._post(e.Step(command, result=result), None, ctx)

    def submit(
        self, ctx: TransactionContext, call: CallContext, refused: Callable[[m.Refusal], None]
    ) -> None:
        self.check(ctx)
        request = call.request
        step = e.Step(request, call.name, call.detail(), call.lacks_image)
        size = 0 if call.typed is None else len(e.CODEC.encode([step]))  # else it is all small
        most = limits.SHARED_CHARACTERS
        if request.kind != "read" and self.ledger.log.replica.size + size > most:
            raise Misuse(
                f"the ledger's unsettled transactions would hold over {most:,} characters",
                hint="keep large values elsewhere, and pass their names",
            )
        queued = request.kind in m.QUEUED and size < _LARGEST_HELD
        claims = self.scheduler.claims
        if queued and self._may_hold(ctx) and not claims.late(ctx.tx, request.scopes, True):
            # If it is refused after all, its transaction aborts, and takes no later call either.
            ctx.add_call(call, Entry(len(ctx.calls) + 1, request, "queued"))
            self._hold(ctx, call, step, "queued")
            return

        def number(actions: list[m.Action]) -> None:
            if len(ctx.tx.calls) > len(ctx.calls):
                ctx.add_call(call, ctx.tx.calls[-1])
            else:  # with no word of why, another process's step has come first
                refused(next((a.why for a in actions if type(a) is m.Refuse), "not open"))

        self._post(step, number, ctx)

    def save_image(self, ctx: TransactionContext, call: CallContext) -> None:
        self.check(ctx)
        self._post(e.Image(ctx.epoch, call.number, call.detail()["before"]), None, ctx)

    def save_ending(self, ctx: TransactionContext, call: CallContext) -> None:
        self._post(e.Acknowledge(), None, ctx)

    def amend(self, ctx: TransactionContext, call: CallContext) -> None:
        if self.failure is None and ctx.lost is None:
            self._post(e.Amend(ctx.epoch, call.number, {DETAIL: call.sighting}), None, ctx)

    def permits(self, ctx: TransactionContext, call: CallContext) -> bool:
        """The log must show that a write may have started, and the lease must still run (P6)."""
        unheard = call.request.kind != "read" and call.attempt > tick_of_job(self._heard)
        if unheard or self._evicted or clock() >= self.ledger.renewed_at + self.ledger.lease:
            self._post(e.Acknowledge(), None, ctx)
            return False
        return True

    def report(self, ctx: TransactionContext, call: CallContext, outcome: m.Outcome) -> None:
        self.check()
        if ctx.lost is None:
            detail, first_run = call.detail(), call.reply is None
            keys = (DETAIL, "error", "result")[: 2 + first_run]
            news = {k: detail[k] for k in keys if k in detail}
            step = e.Step(m.Report(ctx.epoch, call.number, outcome), detail=news)
            is_sighted_read = call.sighting is not None and call.request.kind == "read"
            awaited = is_sighted_read or len(ctx.tx.unfinished) > ctx.tx.jobs
            if first_run and outcome == "done" and not awaited and self._may_hold(ctx):
                call.enter(call.number, Entry(call.number, call.request, "done"))
                self._hold(ctx, call, step, "done")
            else:
                self._post(step, None, ctx)

    def _post(
        self, entry: e.Entry, on_applied: OnApplied | None, *contexts: TransactionContext
    ) -> None:
        self._unsent.append(posted := Posted(entry, on_applied, contexts))
        for ctx in contexts:
            ctx.count_sent(call=type(posted.command) is m.Call)
        self._urgent = True
        self._io.wake()

    def _may_hold(self, ctx: TransactionContext) -> bool:
        quiet = ctx.tx.phase == "open" and not ctx.tx.rolling and ctx.applied == ctx.sent
        return quiet and len(self._unsent) < _MOST_HELD

    def _hold(
        self, ctx: TransactionContext, call: CallContext, step: e.Step, reply: m.Reply
    ) -> None:
        """Its answer is known, and starts nothing. So it goes with the next entry (P5)."""
        number = call.number

        def link(_: object) -> None:
            entries = ctx.tx.calls[number - 1 : number]
            call.enter(number, entries[0] if entries else Entry(number, call.request, "dropped"))

        call.hear(m.Answer(ctx.epoch, number, reply))
        self._unsent.append(Posted(step, link))
        self._sender.call_within(_HOLD_SECONDS)

    def ask(self, look: Callable[[], T]) -> Query[T]:
        self._queries.append(query := Query(look))
        self._io.wake()
        return query

    def silence(self) -> float:
        since = self._busy_since
        return 0.0 if since is None else time.monotonic() - max(since, self.ledger.link.heard_at)

    def hear_notices(self, notices: dict[int, int]) -> bool:
        """Takes the lock. Says whether the engine goes on."""
        with self.lock:
            self._notices = (self._notices or {}) | notices
            self._io.wake()
            warned, self._warned = self._warned, (silence := self.silence()) > _LONG_SILENCE
        if self._warned and not warned:
            warn_of(abort_reasons.silent(self.ledger, silence))
        return self.failure is None

    def send_held(self, _: float) -> None:
        """Takes the lock."""
        with self.lock:
            if self._unsent:
                self._urgent = True
                self._io.wake()

    def _wake_all(self) -> None:
        super()._wake_all()
        for ctx in self._beginning:
            notify(ctx.waiters)

    def _close_ledger(self, *, sound: bool) -> Query[None]:
        self._sender.dismiss()
        closed = self.ask(lambda: self.ledger.leave(sound=sound and not self._broken))
        self._io.dismiss()
        return closed

    # From here on, all runs on the I/O thread, which takes the lock only to change what others see.

    def work(self) -> None:
        with self.lock:
            urgent, queries, notices = self._urgent, self._queries, self._notices
            self._queries, self._notices, self._busy_since = [], None, time.monotonic()
        try:
            try:
                with contextlib.suppress(HithertoError):  # the engine has stopped, and all are told
                    if urgent:
                        self._send()
            finally:  # or those who asked would wait for good
                for query in queries:
                    if not query.withdrawn:
                        query.run()
                    with self.lock:
                        query.finish()
            if notices is not None and self.failure is None:
                self._act_on(notices)
        except Exception as error:
            with self.lock:
                self.stop(error)
            if isinstance(self.failure, LedgerError):
                warn_of(self.failure)
        finally:
            self._busy_since = None

    def recover(self, loop: asyncio.AbstractEventLoop | None) -> list[TransactionContext]:
        self._loop = loop
        try:
            self.ledger.open()
            self._join()
            self._maintain(opening=True)
        except Exception as error:
            self._break(error)
            raise
        with self.lock:
            for ctx in self.stuck.values():
                ctx.set_told(False)
            self._listener.start()
            return list(self.contexts.values())

    def refresh(self) -> None:
        self._send()

    def resolve(self, ctx: TransactionContext, answer: m.Resolution, note: str) -> m.Resolution:
        shared = self.ledger.log.replica.transactions[ctx.epoch]
        first = self.ledger.offer(Resolution(ctx.epoch, answer, note), shared.question)
        if not self._take(shared, first, orphaned=False):
            message = f"the answer was not taken: transaction {ctx.epoch} has changed meanwhile"
            raise Misuse(message, hint="it may have been answered elsewhere: see `engine.stuck()`")
        return first.answer

    # Following the log.

    def _send(self, entry: e.Entry | None = None, on_applied: OnApplied | None = None) -> None:
        """Appends what is posted and `entry`, and acts on all that is new."""
        with self.lock:
            self.check()
            unsent, self._unsent, self._urgent = self._unsent, [], False
        if entry is not None:
            unsent.append(Posted(entry, on_applied))
        try:
            while True:
                end = next((n for n, one in enumerate(unsent, 1) if one.ends_a_line), len(unsent))
                line, unsent = unsent[:end], unsent[end:]
                self._exchange(line)
                if self._evicted:
                    self._join_anew(line + unsent)
                    return
                if not unsent:
                    break
            if self.ledger.log.unsaved > _MOST_UNSAVED:
                self.ledger.checkpoint()
        except Exception as error:
            self._break(error)
            raise

    def _break(self, error: Exception) -> None:
        with self.lock:
            self._broken = True
            self.stop(error)

    def _exchange(self, posted: list[Posted]) -> None:
        """Leaves in `posted` those that the log did not take, as when this member is evicted."""
        ledger = self.ledger
        try:
            if clock() > ledger.renewed_at + ledger.lease / 4 and not ledger.renew():
                self._evicted = True
            if posted and not self._evicted:
                self._follow(ledger.append([one.entry for one in posted]), posted)
            else:
                self._follow(ledger.log.read(), posted)
            self._evicted |= bool(posted)
        except LeftBehind:
            self._evicted = True
        if self._to_wake:
            ledger.notify(self._to_wake)
            self._to_wake.clear()

    def _follow(self, lines: Iterable[tuple[e.Line, e.Entry]], sent: list[Posted]) -> None:
        sent.reverse()
        for line, entry in lines:
            with self.lock:
                self._apply(line, entry, sent.pop() if line.member == self.ledger.member else None)
        sent.reverse()

    def _apply(self, line: e.Line, entry: e.Entry, mine: Posted | None) -> None:
        actions = self.ledger.log.replica.apply(line, entry)
        if mine is not None:
            self._heard = line.position
            if mine.on_applied is not None:
                mine.on_applied(actions)
        if type(entry) is e.Evict and line.confirmed and entry.member == self.ledger.member:
            self._evicted = True
            self._cut_off(known=True)
        if not self._evicted and actions != REJECTED:
            if type(entry) is e.Take and entry.answer is not None and mine is None:
                del self.contexts[self.stuck.remove(entry.epoch).epoch]
            if mine is not None and type(entry) in (e.Evict, e.Take):
                self._to_wake.add(_EVERYBODY)
            self._hand_out(actions, line.position, mine is not None)
        if mine is not None:
            self._count_applied(mine)

    def _count_applied(self, posted: Posted) -> None:
        for ctx in posted.contexts:
            ctx.count_applied(call=type(posted.command) is m.Call)
            self.ensure_worker(ctx)

    def _hand_out(self, actions: list[Any], position: int, mine: bool) -> None:
        replica = self.ledger.log.replica
        for action in actions:
            kind, ctx = type(action), self.contexts.get(action.epoch)
            if kind is m.Stick and mine:
                self._to_wake.add(_EVERYBODY)
            if ctx is None:
                if kind is m.Stick:
                    self._learn_of_stuck(replica.transactions[action.epoch])
                elif mine and (owner := replica.owner_of(action.epoch)) is not None:
                    self._to_wake.add(owner)
            elif kind is m.Record:
                ctx.record(action)
            else:
                if kind in JOBS:
                    ctx.calls[action.number - 1].stamp_job(tick_of_job(position))
                self._deliver(ctx, action)

    # Membership.

    def _join(self) -> None:
        self.ledger.join()
        replica = self.ledger.log.replica
        with self.lock:
            self.scheduler, self._heard, self._evicted = replica.scheduler, 0, False
        if self.scheduler.crashed:
            self._recover_a_file(list(replica.transactions.values()))
        with self.lock:
            for shared in replica.transactions.values():
                if shared.tx.phase == "stuck" and shared.tx.epoch not in self.stuck:
                    self._learn_of_stuck(shared)

    def _join_anew(self, untaken: list[Posted]) -> None:
        """What had not even begun has lost nothing, and is sent again."""
        with self.lock:
            self._cut_off(known=False)
            waiting, self._unsent = untaken + self._unsent, []
            for posted in waiting:
                if isinstance(posted.command, m.Begin | m.Speculate):
                    self._unsent.append(posted)
                else:
                    self._count_applied(posted)
        self._join()
        self._send()

    def _cut_off(self, *, known: bool) -> None:
        """From here on, this process's transactions are left to whoever takes them over."""
        for ctx in self.contexts.values():
            if ctx.end is None:
                ctx.lose(abort_reasons.taken_over(self.ledger, ctx, known=known))
        if known:
            message = "this process was silent for longer than its lease, and has been evicted"
            hint = "it goes on as a new member; if this recurs, give a longer `lease=`"
            warn_of(LedgerError(message, hint=hint, file=self.ledger.name))
        self._wake_all()
        self.contexts, self.stuck = {}, StuckTransactions()

    # Other members' transactions.

    def _revive(self, shared: ReplicatedTransaction) -> TransactionContext:
        ctx = TransactionContext(self.timeout, self._loop)
        recovery.revive(shared.row(), ctx, self.tools, lambda: 0)
        ctx.begin(shared.tx)
        return ctx

    def _admit(self, ctx: TransactionContext) -> TransactionContext:
        self.contexts = dict(sorted({**self.contexts, ctx.epoch: ctx}.items()))
        return ctx

    def _learn_of_stuck(self, shared: ReplicatedTransaction) -> None:
        ctx, halted = self._revive(shared), shared.tx.next_to_complete()
        assert halted is not None
        ctx.hear(m.Stick(ctx.epoch, halted.number, halted.doubt))
        ctx.set_told(True)  # by the process in which it stuck
        self._note_stuck(self._admit(ctx))

    def _take(
        self, shared: ReplicatedTransaction, given: Resolution | None, *, orphaned: bool
    ) -> bool:
        """Makes a transaction this process's, unless another process is first."""
        epoch, revived, taken = shared.tx.epoch, self._revive(shared), list[TransactionContext]()

        def own(actions: list[m.Action]) -> None:
            if actions != REJECTED:
                ctx = self.stuck.remove(epoch) if epoch in self.stuck else revived
                for call, fresh in zip(ctx.calls, revived.calls, strict=False):
                    call.start_afresh(fresh)
                ctx.resume(orphaned=orphaned)
                taken.append(self._admit(ctx))

        answer = () if given is None else (given.answer, given.note, shared.question)
        self._send(e.Take(epoch, [call.request for call in revived.calls], *answer), own)
        return bool(taken)

    def _recover_a_file(self, unsettled: list[ReplicatedTransaction]) -> None:
        contexts = [self._revive(shared) for shared in unsettled]

        def own(actions: list[m.Action]) -> None:
            for ctx in contexts if actions != REJECTED else ():
                self._admit(ctx)

        takes = [e.Take(ctx.epoch, [call.request for call in ctx.calls]) for ctx in contexts]
        self._send(e.Recover(takes), own)

    # Maintenance, which every member does for all.

    def _act_on(self, notices: dict[int, int]) -> None:
        if notices.get(self.ledger.member, 0) > self._heard:
            self._send(e.Acknowledge())
        if _EVERYBODY in notices or time.monotonic() >= self._maintenance_due:
            self._maintain(opening=False)
        elif clock() > self.ledger.renewed_at + self.ledger.lease / 4:
            self._send()

    def _maintain(self, *, opening: bool) -> None:
        """Evicts the silent, takes over, and saves the tables. An opener drives what it takes."""
        ledger = self.ledger
        self._send()
        survey = ledger.survey()
        # An owner with no row, as after someone has deleted it, has no lease either.
        owners = {shared.owner for shared in ledger.log.replica.transactions.values()}
        for member in owners | survey.ended.keys():
            if member is not None and member != ledger.member and survey.ended.get(member, True):
                self._send(e.Evict(member))
        if not self.closing:
            self._take_over(survey, opening)
        lines, seconds = ledger.log.position - ledger.log.marker, clock() - ledger.saved_at
        wanted = lines >= _LINES_BETWEEN_SAVES or (lines > 0 and seconds >= _SECONDS_BETWEEN_SAVES)
        if wanted and seconds >= ledger.snapshot_size / _SNAPSHOT_BYTES_A_SECOND:
            ledger.checkpoint()
        self._maintenance_due = time.monotonic() + ROUND_SECONDS * 0.9

    def _take_over(self, survey: Survey, opening: bool) -> None:
        left, answered = {}, set()
        for epoch, shared in list(self.ledger.log.replica.transactions.items()):
            is_present = self.ledger.log.replica.transactions.get(epoch) is shared
            if shared.owner is not None or not is_present:
                continue
            given = survey.answers.get(question := (epoch, shared.question))
            if shared.tx.phase == "stuck":
                if given is None:
                    continue
                # An engine that has just left this answer is about to take it up itself.
                answered.add(question)
                if not opening and question not in self._answered:
                    continue
            if (given is None or given.answer != "abandon") and (lacking := self._lacking(shared)):
                left[epoch] = self._left_since.get(epoch, time.monotonic())
                if epoch not in self._left_since:
                    message = f"transaction {epoch} waits for a process with the tool `{lacking}`"
                    warn_of(LedgerError(message, file=self.ledger.name))
                if time.monotonic() < left[epoch] + self.timeout:
                    continue
            self._take(shared, given, orphaned=not opening)
        self._left_since, self._answered = left, answered

    def _lacking(self, shared: ReplicatedTransaction) -> str | None:
        """A tool that is needed to settle it, and that this process does not have."""
        tx = shared.tx
        for entry, call in zip(tx.calls, self._revive(shared).calls, strict=True):
            to_undo = not tx.committed and entry.call.kind == "reversible" and entry.state == "done"
            if call.tool is None and (to_undo or entry.state in ("queued", "started", "undoing")):
                return call.name
        return None
