"""The hub of an engine that has its ledger to itself: in memory, or in a file."""

import asyncio
import itertools
from collections.abc import Callable, Mapping
from typing import Any

from hitherto.settlement import interrupts, journal
from hitherto.settlement.definitions import Definition
from hitherto.settlement.errors import LedgerError, Misuse
from hitherto.settlement.hub import Hub, Query
from hitherto.settlement.ledgers.rows import TICKS_PER_OPENING, Resolution, SoleLedger
from hitherto.settlement.live import Effect, Live
from hitherto.settlement.scheduler.scheduler import Scheduler
from hitherto_spec.settlement import messages as m

_POLL_SECONDS = 0.25


class SoleHub(Hub):
    ledger: SoleLedger

    def __init__(
        self,
        ledger: SoleLedger,
        tools: Mapping[str, Definition],
        timeout: float,
        backoff: float,
        adopt: Callable[[Hub, Live], None],
    ) -> None:
        super().__init__(ledger, tools, timeout, backoff, adopt)
        self.core = Scheduler(ledger.first_epoch, lambda key: ledger.result_of(key) is not None)
        self.journal = journal.Journal(ledger)
        self.tick = itertools.count(ledger.opening * TICKS_PER_OPENING).__next__

    def recover(self, loop: asyncio.AbstractEventLoop | None) -> list[Live]:
        saved = []
        for row in self.ledger.unsettled():
            live = self.lives[row.epoch] = Live(row.epoch, self.timeout, loop)
            saved.append(journal.revive(row, live, self.tools, self.tick))
        self.core.load(saved)
        for epoch, live in self.lives.items():
            live.tx = self.core.unsettled[epoch]
        self.step(m.Recover())
        self.take_resolutions()
        return list(self.lives.values())

    def begin(
        self, command: m.Begin | m.Speculate, timeout: float, loop: asyncio.AbstractEventLoop | None
    ) -> list[Live]:
        if self.closing:
            raise Misuse("the engine is closed")
        self.check()
        count = command.branches if type(command) is m.Speculate else 1
        try:
            self.ledger.reserve(self.core.next_epoch + count - 1)
            actions = self.core.step(command)
            lives = [self._create(timeout, loop) for _ in range(count)]
            self._enrol(lives, getattr(command, "key", None))
            self._hand_out(actions)
        except BaseException as error:
            self.stop(error)
            raise
        return lives

    @interrupts.shielded
    def step(self, command: m.Command) -> None:
        if self.failure is not None:
            self.check()
        try:
            self._hand_out(self.core.step(command))
        except BaseException as error:
            self.stop(error)
            raise

    def submit(self, live: Live, effect: Effect, refused: Callable[[m.Refusal], None]) -> None:
        self.check()
        try:
            actions = self.core.step(effect.request)
            taken = len(live.tx.calls) > len(live.effects)
            if taken:
                live.effects.append(effect)
                effect.number, effect.entry = len(live.effects), live.tx.calls[-1]
            self._hand_out(actions)
        except BaseException as error:
            self.stop(error)
            raise
        if not taken:
            refused(next(a.why for a in actions if isinstance(a, m.Refuse)))

    def save_image(self, live: Live, effect: Effect) -> None:
        self.check()
        self.journal.amend(live, effect)
        try:
            self._flush()
        except BaseException as error:
            self.stop(error)
            raise

    def save_ending(self, live: Live, effect: Effect) -> None:
        state = effect.entry.state if effect.entry else None
        if self.failure is None and live.tx.phase == "open" and state in ("done", "failed"):
            effect.state = state
            self.save_image(live, effect)

    def report(self, live: Live, effect: Effect, outcome: m.Outcome) -> None:
        effect.ended = self.tick()
        self.step(m.Report(live.epoch, effect.number, outcome))

    def _flush(self) -> None:
        if self.journal.pending:
            self.journal.flush()
            self.core.bound.clear()
            self.core.unbound.clear()

    def _hand_out(self, actions: list[Any]) -> None:
        """Nobody hears of an action until the step's records are durable."""
        lives, records, jobs, imaging = self.lives, 0, 0, False
        for action in actions:
            kind = type(action)
            if kind is m.Record:
                records += 1
                self.journal.note(lives[action.epoch], action)
            elif kind is m.Run or kind is m.Undo or kind is m.LookUp:
                jobs += 1
                effect = lives[action.epoch].effects[action.number - 1]
                effect.attempt = self.tick()
                if effect.began is None:
                    effect.began, imaging = effect.attempt, effect.lacks_image
            elif kind is m.Stick and records:
                effect = lives[action.epoch].effects[action.number - 1]
                effect.doubt = action.doubt
                self.journal.amend(lives[action.epoch], effect)
            elif kind is m.Reject:
                raise AssertionError("the engine gave its core a command out of place")
        # An intent that needs a before-image is written with it, in one commit.
        if records and not (imaging and records == jobs == 1):
            self._flush()
        for action in actions[records:]:
            self._deliver(lives[action.epoch], action)

    def _look_for_answers(self, *, now: bool) -> None:
        if self.ledger.durable:
            self.watchdog.call_within(_POLL_SECONDS)
            for live in self.take_resolutions() if now else ():
                self.expire(live)

    def take_resolutions(self) -> list[Live]:
        resolved = []
        for epoch, answer, note in self.ledger.resolutions():
            if live := self.stuck.get(epoch):
                self._take_answer(live, answer, note)
                resolved.append(live)
        return resolved

    def resolve(self, live: Live, answer: m.Resolution, note: str) -> m.Resolution:
        try:
            _, answer, note = self.ledger.offer(Resolution(live.epoch, answer, note))
        except LedgerError as error:
            self.stop(error)
            raise
        live.abandoned = False
        self._take_answer(live, answer, note)
        return answer

    def _take_answer(self, live: Live, answer: m.Resolution, note: str) -> None:
        assert isinstance(live.end, m.Stick)
        effect = live.effects[live.end.number - 1]
        effect.resolutions += ({"answer": answer, "note": note},)
        effect.ended, effect.setbacks = self.tick(), 0
        effect.doubt &= answer == "abandon"
        live.end, live.resolved, live.warned = None, True, False
        self.stuck.remove(live.epoch)
        self.journal.amend(live, effect)
        self.step(m.Resolve(live.epoch, answer))

    def _close_ledger(self, *, sound: bool) -> Query[None]:
        return self.ask(lambda: self.ledger.close(self.core.next_epoch if sound else None))
