"""One process among those that share a ledger: it follows the log, and acts on its own part.

Only the courier's thread talks to the server, and never under the lock. So a server that is slow
or frozen holds up nobody but those who wait for it, and they wait with a limit. Others post their
entries, and all that are posted during one round trip go in the next line together.
"""

import asyncio
import contextlib
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, TypeVar

from hitherto.settlement import driving, journal, verdicts
from hitherto.settlement.definitions import Definition
from hitherto.settlement.errors import LedgerError
from hitherto.settlement.hub import Hub, Query
from hitherto.settlement.ledgers.addresses import Address
from hitherto.settlement.live import Live, ring
from hitherto.settlement.postgres import entries as e
from hitherto.settlement.postgres.courier import Courier
from hitherto.settlement.postgres.kept import Kept
from hitherto.settlement.postgres.ledger import PostgresLedger, clock
from hitherto.settlement.postgres.listener import Listener
from hitherto.settlement.postgres.log import LeftBehind
from hitherto.settlement.postgres.replica import JOBS, REJECTED, tick_of_job
from hitherto.settlement.postgres.rounds import Rounds
from hitherto.settlement.stuck import StuckTransactions
from hitherto.settlement.watchdog import Watchdog
from hitherto_spec.errors import HithertoError
from hitherto_spec.settlement import messages as m

T = TypeVar("T")

_EVERYBODY = 0
_LONG_SILENCE = 2.0  # seconds
_LEAST_PATIENCE = 30.0
_MOST_UNSAVED = 32 << 20
_Landed = Callable[[list[m.Action]], object]


class Parcel(NamedTuple):
    entry: e.Entry
    landed: _Landed | None = None  # gets the entry's own actions, before they are handed out
    lives: tuple[Live, ...] = ()  # those that wait for it

    @property
    def command(self) -> m.Command | None:
        return self.entry.command if type(self.entry) is e.Step else None

    @property
    def ends_a_line(self) -> bool:
        """The server looks up one run key, or evicts one member, for each line."""
        return type(self.entry) is e.Evict or getattr(self.command, "key", None) is not None


class Member(Hub):
    """`lives` has this process's transactions, and those that are stuck, which are nobody's."""

    ledger: PostgresLedger
    remote = True

    def __init__(
        self,
        address: Address,
        tools: Mapping[str, Definition],
        timeout: float,
        backoff: float,
        keep: int | None,
        lease: float,
    ) -> None:
        ledger = PostgresLedger(address, keep, lease, max(timeout, _LEAST_PATIENCE))
        super().__init__(ledger, tools, timeout, backoff, driving.adopt)
        self._loop: asyncio.AbstractEventLoop | None = None  # for what is taken over
        self._heard = 0  # the position of this member's latest entry
        self._evicted = False
        self._broken = False  # the replica may have missed a line
        self._to_wake: set[int] = set()
        self._unsent: list[Parcel] = []
        self._urgent = False  # some of those cannot wait for the next
        self._queries: list[Query[Any]] = []
        self._notices: dict[int, int] | None = None  # None unless the listener has come by
        self._beginning: set[Live] = set()  # with no epoch yet
        self._busy_since: float | None = None
        self._warned = False  # of the present silence
        self._sender = Watchdog(self.send_held)
        self._rounds = Rounds()
        self._listener = Listener(ledger, self.tend)
        self._courier = Courier(self.work, ledger.link.close)

    # For any thread that holds the lock, or that takes it.

    def post(self, entry: e.Entry, landed: _Landed | None, *lives: Live) -> None:
        for live in lives:
            live.sent += 1
        self._unsent.append(Parcel(entry, landed, lives))
        self._urgent = True
        self._courier.wake()

    def ask(self, look: Callable[[], T]) -> Query[T]:
        self._queries.append(query := Query(look))
        self._courier.wake()
        return query

    def silence(self) -> float:
        since = self._busy_since
        return 0.0 if since is None else time.monotonic() - max(since, self.ledger.link.heard_at)

    def tend(self, notices: dict[int, int]) -> bool:
        """Takes the lock. Says whether the engine goes on."""
        with self.lock:
            self._notices = (self._notices or {}) | notices
            self._courier.wake()
            warned, self._warned = self._warned, (silence := self.silence()) > _LONG_SILENCE
        if self._warned and not warned:
            verdicts.warn_of(verdicts.silent(self.ledger, silence))
        return self.failure is None

    def send_held(self, _: float) -> None:
        """Takes the lock."""
        with self.lock:
            if self._unsent:
                self._urgent = True
                self._courier.wake()

    def _wake_all(self) -> None:
        super()._wake_all()
        for live in self._beginning:
            ring(live.alarms)

    def _look_for_answers(self, *, now: bool) -> None:
        """Every round does."""

    def _close_ledger(self, *, sound: bool) -> Query[None]:
        self._sender.dismiss()
        closed = self.ask(lambda: self.ledger.leave(sound=sound and not self._broken))
        self._courier.dismiss()
        return closed

    # For the courier's thread, which does not hold the lock.

    def work(self) -> None:
        with self.lock:
            urgent, queries, notices = self._urgent, self._queries, self._notices
            self._queries, self._notices, self._busy_since = [], None, time.monotonic()
        try:
            try:
                with contextlib.suppress(HithertoError):  # the engine has stopped, and all are told
                    if urgent:
                        self.send(None)
            finally:  # or those who asked would wait for good
                for query in queries:
                    if not query.withdrawn:
                        query.run()
                    with self.lock:
                        query.finish()
            if notices is not None and self.failure is None:
                self._heed(notices)
        except Exception as error:
            with self.lock:
                self.stop(error)
            if isinstance(self.failure, LedgerError):
                verdicts.warn_of(self.failure)
        finally:
            self._busy_since = None

    def _heed(self, notices: dict[int, int]) -> None:
        if notices.get(self.ledger.member, 0) > self._heard:
            self.send(e.Heed())
        if _EVERYBODY in notices or self._rounds.are_due():
            self._rounds.make(self, opening=False)
        elif clock() > self.ledger.renewed_at + self.ledger.lease / 4:
            self.refresh()

    def recover(self, loop: asyncio.AbstractEventLoop | None) -> list[Live]:
        self._loop = loop
        try:
            self.ledger.open()
            self._join()
            self._rounds.make(self, opening=True)
        except Exception as error:
            self._break(error)
            raise
        with self.lock:
            for live in self.stuck.values():
                live.warned = False
            self._listener.start()
            return list(self.lives.values())

    def refresh(self) -> None:
        self.send(None)

    def take(self, kept: Kept, answer: m.Resolution | None, note: str, *, attended: bool) -> bool:
        """Makes a transaction this process's, unless another process is first."""
        epoch, revived, taken = kept.tx.epoch, self.revive(kept), list[Live]()

        def own(actions: list[m.Action]) -> None:
            if actions != REJECTED:
                live = self.stuck.remove(epoch) if epoch in self.stuck else revived
                for effect, fresh in zip(live.effects, revived.effects, strict=False):
                    effect.tool, effect.setbacks = effect.tool or fresh.tool, 0
                    effect.unfit = fresh.unfit
                live.end, live.warned, live.abandoned = None, False, not attended
                taken.append(self._admit(live))

        calls = [effect.request for effect in revived.effects]
        self.send(e.Take(epoch, calls, answer, note, 0 if answer is None else kept.question), own)
        return bool(taken)

    def revive(self, kept: Kept) -> Live:
        live = Live(kept.tx.epoch, self.timeout, self._loop)
        journal.revive(kept.row(), live, self.tools, lambda: 0)
        live.tx = kept.tx
        return live

    def send(self, entry: e.Entry | None, landed: _Landed | None = None) -> None:
        """Appends what is posted and `entry`, and acts on all that is new."""
        with self.lock:
            self.check()
            parcels, self._unsent, self._urgent = self._unsent, [], False
        if entry is not None:
            parcels.append(Parcel(entry, landed))
        try:
            while True:
                end = next((n for n, p in enumerate(parcels, 1) if p.ends_a_line), len(parcels))
                line, parcels = parcels[:end], parcels[end:]
                self._exchange(line)
                if self._evicted:
                    self._join_anew(line + parcels)
                    return
                if not parcels:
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

    def _exchange(self, parcels: list[Parcel]) -> None:
        """Leaves in `parcels` those that did not land, which means that this member is evicted."""
        ledger = self.ledger
        try:
            if clock() > ledger.renewed_at + ledger.lease / 4 and not ledger.renew():
                self._evicted = True
            if parcels and not self._evicted:
                self._follow(ledger.append([parcel.entry for parcel in parcels]), parcels)
            else:
                self._follow(ledger.log.read(), parcels)
            self._evicted |= bool(parcels)
        except LeftBehind:
            self._evicted = True
        if self._to_wake:
            ledger.notify(self._to_wake)
            self._to_wake.clear()

    def _follow(self, lines: Iterable[tuple[e.Line, e.Entry]], sent: list[Parcel]) -> None:
        sent.reverse()
        for line, entry in lines:
            with self.lock:
                mine = line.member == self.ledger.member
                self._apply(line, entry, sent.pop() if mine else None)
        sent.reverse()

    def _apply(self, line: e.Line, entry: e.Entry, mine: Parcel | None) -> None:
        actions = self.ledger.log.replica.apply(line, entry)
        if mine is not None:
            self._heard = line.position
            if mine.landed is not None:
                mine.landed(actions)
        if type(entry) is e.Evict and line.confirmed and entry.member == self.ledger.member:
            self._evicted = True
            self._cut_off(known=True)
        if not self._evicted and actions != REJECTED:
            if type(entry) is e.Take and entry.answer is not None and mine is None:
                del self.lives[self.stuck.remove(entry.epoch).epoch]
            if mine is not None and type(entry) in (e.Evict, e.Take):
                self._to_wake.add(_EVERYBODY)
            self._hand_out(actions, line.position, mine is not None)
        if mine is not None:
            self._count_landed(mine)

    def _count_landed(self, parcel: Parcel) -> None:
        for live in parcel.lives:
            live.landed += 1
            if type(parcel.command) is m.Call:
                live.offering = False
                while live.backlog and not live.offering:
                    live.backlog.popleft()()
            ring(live.alarms)
            self.see_attended(live)

    def _join_anew(self, unlanded: list[Parcel]) -> None:
        """What had not even begun has lost nothing, and is sent again."""
        with self.lock:
            self._cut_off(known=False)
            waiting, self._unsent = unlanded + self._unsent, []
            for parcel in waiting:
                if isinstance(parcel.command, m.Begin | m.Speculate):
                    self._unsent.append(parcel)
                else:
                    self._count_landed(parcel)
        self._join()
        self.send(None)

    def _hand_out(self, actions: list[Any], position: int, mine: bool) -> None:
        replica = self.ledger.log.replica
        for action in actions:
            kind, live = type(action), self.lives.get(action.epoch)
            if kind is m.Stick and mine:
                self._to_wake.add(_EVERYBODY)
            if live is None:
                if kind is m.Stick:
                    self._learn_of_stuck(replica.kept[action.epoch])
                elif mine and (owner := replica.owner_of(action.epoch)) is not None:
                    self._to_wake.add(owner)
            elif kind is m.Record:
                for number, state in action.calls:
                    live.effects[number - 1].state = state
            else:
                if kind in JOBS:
                    live.effects[action.number - 1].attempt = tick_of_job(position)
                self._deliver(live, action)

    def _join(self) -> None:
        self.ledger.join()
        replica = self.ledger.log.replica
        with self.lock:
            self.core, self._heard, self._evicted = replica.core, 0, False
        if self.core.crashed:
            self._recover_a_file(list(replica.kept.values()))
        with self.lock:
            for kept in replica.kept.values():
                if kept.tx.phase == "stuck" and kept.tx.epoch not in self.stuck:
                    self._learn_of_stuck(kept)

    def _recover_a_file(self, unsettled: list[Kept]) -> None:
        lives = [self.revive(kept) for kept in unsettled]

        def own(actions: list[m.Action]) -> None:
            for live in lives if actions != REJECTED else ():
                self._admit(live)

        takes = [e.Take(live.epoch, [effect.request for effect in live.effects]) for live in lives]
        self.send(e.Recover(takes), own)

    def _learn_of_stuck(self, kept: Kept) -> None:
        live, halted = self.revive(kept), kept.tx.next_to_complete()
        assert halted is not None
        live.end, live.warned = m.Stick(live.epoch, halted.number, halted.doubt), True
        self._note_stuck(self._admit(live))

    def _admit(self, live: Live) -> Live:
        self.lives = dict(sorted({**self.lives, live.epoch: live}.items()))
        return live

    def _cut_off(self, *, known: bool) -> None:
        """From here on, this process's transactions are left to whoever takes them over."""
        for live in self.lives.values():
            if live.end is None:
                live.lost, live.chore = verdicts.taken_over(self.ledger, live, known=known), None
        if known:
            message = "this process was silent for longer than its lease, and has been evicted"
            hint = "it goes on as a new member; if this recurs, give a longer `lease=`"
            verdicts.warn_of(LedgerError(message, hint=hint, file=self.ledger.name))
        self._wake_all()
        self.lives, self.stuck = {}, StuckTransactions()
