"""The hub of an engine that shares its ledger. A command counts once it is in the log.

So other processes' commands may come between a flow's look at its transaction and its own command.
They can only make it abort, or go on; and the core rejects a command that is then out of place.
"""

import asyncio
from collections import deque
from collections.abc import Callable

from hitherto.settlement import journal
from hitherto.settlement.errors import Misuse
from hitherto.settlement.ledgers.rows import Resolution
from hitherto.settlement.live import Effect, Live
from hitherto.settlement.postgres import entries as e
from hitherto.settlement.postgres.ledger import clock
from hitherto.settlement.postgres.member import Member, Parcel
from hitherto.settlement.postgres.replica import tick_of_job
from hitherto.settlement.scheduler.state import Entry, Txn
from hitherto_spec import limits
from hitherto_spec.settlement import messages as m

_HOLD_SECONDS, _MOST_HELD, _LARGEST_HELD = 0.01, 16, 10_000


class SharedHub(Member):
    def begin(
        self, command: m.Begin | m.Speculate, timeout: float, loop: asyncio.AbstractEventLoop | None
    ) -> list[Live]:
        if self.closing:
            raise Misuse("the engine is closed")
        self.check()
        count = command.branches if type(command) is m.Speculate else 1
        lives = [self._create(timeout, loop) for _ in range(count)]
        for live in lives:
            live.tx, live.backlog = Txn(0), deque()

        def enrol(_: object) -> None:
            self._beginning.difference_update(lives)
            self._enrol(lives, getattr(command, "key", None))
            for live in lives:
                if reason := live.abort_reason or ("closed" if self.closing else None):
                    live.abort_reason = None
                    self.abort(live, reason, live.detail)

        self._beginning.update(lives)
        self.post(e.Step(command), enrol, *lives)
        return lives

    def step(self, command: m.Command) -> None:
        if self.failure is None and (live := self.lives.get(getattr(command, "epoch", 0))):
            result = live.result if type(command) is m.Seal else None
            self.post(e.Step(command, result=result), None, live)

    def submit(self, live: Live, effect: Effect, refused: Callable[[m.Refusal], None]) -> None:
        self.check(live)
        request, tx = effect.request, live.tx
        step = e.Step(request, effect.name, journal.detail_of(effect), effect.lacks_image)
        size = 0 if effect.typed is None else len(e.CODEC.encode([step]))  # else it is all small
        most = limits.SHARED_CHARACTERS
        if request.kind != "read" and self.ledger.log.replica.size + size > most:
            raise Misuse(
                f"the ledger's unsettled transactions would hold over {most:,} characters",
                hint="keep large values elsewhere, and pass their names",
            )
        queued = request.kind in ("buffered", "irreversible") and size < _LARGEST_HELD
        if queued and self._may_hold(live) and not self.core.claims.late(tx, request.scopes, True):
            # If it is refused after all, its transaction aborts, and takes no later call either.
            live.effects.append(effect)
            effect.number, effect.reply = len(live.effects), "queued"
            self._hold(live, effect, step, "queued")
            return

        def number(actions: list[m.Action]) -> None:
            if len(live.tx.calls) > len(live.effects):
                live.effects.append(effect)
                effect.number, effect.entry = len(live.effects), live.tx.calls[-1]
            else:  # with no word of why, another process's step has come first
                refused(next((a.why for a in actions if type(a) is m.Refuse), "not open"))

        live.offering = True
        self.post(step, number, live)

    def save_image(self, live: Live, effect: Effect) -> None:
        self.check(live)
        image = e.Image(live.epoch, effect.number, journal.detail_of(effect)["before"])
        self.post(image, None, live)

    def save_ending(self, live: Live, effect: Effect) -> None:
        self.post(e.Heed(), None, live)

    def permits(self, live: Live, effect: Effect) -> bool:
        """The log must show that a write may have started, and the lease must still run."""
        unheard = effect.request.kind != "read" and effect.attempt > tick_of_job(self._heard)
        if unheard or self._evicted or clock() >= self.ledger.renewed_at + self.ledger.lease:
            self.post(e.Heed(), None, live)
            return False
        return True

    def report(self, live: Live, effect: Effect, outcome: m.Outcome) -> None:
        self.check()
        if live.lost is None:
            detail = journal.detail_of(effect)
            first_run = effect.reply is None
            news = {k: detail[k] for k in ("error", "result")[: 1 + first_run] if k in detail}
            step = e.Step(m.Report(live.epoch, effect.number, outcome), detail=news)
            awaited = len(live.tx.unfinished) > live.tx.jobs
            if first_run and outcome == "done" and not awaited and self._may_hold(live):
                effect.reply = "done"
                self._hold(live, effect, step, "done")
            else:
                self.post(step, None, live)

    def _may_hold(self, live: Live) -> bool:
        quiet = live.tx.phase == "open" and not live.tx.rolling and live.landed == live.sent
        return quiet and len(self._unsent) < _MOST_HELD

    def _hold(self, live: Live, effect: Effect, step: e.Step, state: m.State) -> None:
        """Its answer is known, and starts nothing. So it goes with the next entry."""
        effect.entry = Entry(effect.number, effect.request, state)

        def landed(_: object) -> None:
            if effect.number <= len(live.tx.calls):
                effect.entry = live.tx.calls[effect.number - 1]
            else:
                effect.entry = Entry(effect.number, effect.request, "dropped")

        self._unsent.append(Parcel(step, landed))
        self._sender.call_within(_HOLD_SECONDS)

    def resolve(self, live: Live, answer: m.Resolution, note: str) -> m.Resolution:
        kept = self.ledger.log.replica.kept[live.epoch]
        _, answer, note = self.ledger.offer(Resolution(live.epoch, answer, note), kept.question)
        if not self.take(kept, answer, note, attended=True):
            message = f"the answer was not taken: transaction {live.epoch} has changed meanwhile"
            raise Misuse(message, hint="it may have been answered elsewhere: see `engine.stuck()`")
        return answer
