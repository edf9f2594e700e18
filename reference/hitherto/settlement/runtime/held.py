"""Guards, for a front end that holds transactions open for a client, and passes stamps on.

Such a front end has calls of its own, such as `commit`, which reach no tool. And what it tells
others of a transaction that may yet abort cannot be taken back. So a stamp's event numbers are
never used again (see `standing`), a stamp has no sticky bit that an abort would clear, and one that
comes back is not asked about this run's own lifelines.
"""

import functools
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import msgspec

from hitherto.guards import wire
from hitherto.guards.conversation.steps import Answered, Called, Received
from hitherto.guards.errors import StampError, Violation
from hitherto.guards.stamps import Stamp, seen_by_both
from hitherto.settlement.errors import warn_of
from hitherto.settlement.ledgers.standing import MOST_NUMBERED, RUNS, RunRow, floor_of
from hitherto.settlement.runtime import abort_reasons, completion, sightings
from hitherto.settlement.runtime.drivers import IODriver
from hitherto.settlement.runtime.manager import TransactionManager
from hitherto.settlement.runtime.turns import Turn
from hitherto_spec.errors import HithertoError


class HeldTurn:
    """A turn that has come. What adds an event raises Aborted if the transaction is not open."""

    def __init__(self, turn: Turn) -> None:
        assert turn.journal is not None
        self._turn, self._journal = turn, turn.journal
        self._hooks, self._caller = turn.enforcer.hooks, turn.enforcer.policy.lifeline
        self._context = turn.seen_of(turn.run.context)

    @property
    def violations(self) -> list[Violation]:
        """Of events that could not be refused, up to the decision."""
        return self._journal.violations

    def receive(self, stamps: Sequence[Stamp], time: float | None = None) -> None:
        """An event that no abort takes back. Raises StampError, and then counts nothing."""
        news = map(self._turn.state.conversation.news_in, stamps)
        texts = tuple(wire.encode(self._journal.plan, one, None, sys.maxsize) for one in news)
        time = self._hooks.clock() if time is None else time
        self._turn.note(Received(time, self._context, texts))

    def count(
        self, tool: str, args: Mapping[str, Any], result: str, time: float, *, failed: bool
    ) -> None:
        """A call that nothing may deny, and its answer. No abort takes them back."""
        for step in self._exchange(tool, args, result, failed):
            self._turn.note(msgspec.structs.replace(step, time=time))

    def close_with(self, tool: str, args: Mapping[str, Any], result: str, *, failed: bool) -> None:
        """The call that commits. It and its answer stand if that succeeds. Raises Denied."""
        turn, ctx = self._turn, self._turn.ctx
        call, answer = self._exchange(tool, args, result, failed)
        with turn.manager.lock:
            if ctx.tx.phase != "open":
                raise abort_reasons.aborted(ctx, ctx.reason or "refused")
            counted, denied = self._journal.judge(call, ctx, None)
            if counted:
                turn.note_closing(call, answer)
            if denied is not None:
                turn.note_denial(denied, call.time)
        if denied is not None:
            self._hooks.report(denied)
            if not self._hooks.observes:
                raise denied

    def save(self) -> None:
        """Makes what it has been told durable, before the transaction is idle for long."""
        self._turn.save_notes()

    def stamp(self) -> Stamp | None:
        """The caller's latest. There is none while the transaction is being undone."""
        turn = self._turn
        if turn.after is not None:
            return turn.after.conversation.stamp(self._caller)
        with turn.manager.lock:
            if turn.ctx.reason is not None:
                return None
            return self._fit_to_leave(self._journal.live().stamp(self._caller))

    def stamps_of(self, number: int) -> tuple[Stamp, Stamp]:
        """For `GuardView.counted`: that call's stamp for now, and for when it is sure to stand."""
        stamp = self._journal.sent(number)
        return self._fit_to_leave(stamp), stamp

    def _fit_to_leave(self, stamp: Stamp) -> Stamp:
        plan, ctx = self._journal.plan, self._turn.ctx
        if stamp.index >= floor_of(ctx.epoch, aborted=True):
            raise StampError(f"a transaction with stamps has at most {MOST_NUMBERED:,} events")
        if not plan.sticky:
            return stamp
        return seen_by_both(plan, stamp, self._journal.if_aborted().stamp(self._caller))

    def _exchange(
        self, tool: str, args: Mapping[str, Any], result: str, failed: bool
    ) -> tuple[Called, Answered]:
        plan, head = self._journal.plan, (self._hooks.clock(), self._context)
        call = Called(
            *head, next(self._journal.numbers), tool, sightings.seen_arguments(plan, args)
        )
        seen = result if sightings.reads_results(plan) else None
        return call, Answered(*head, call.number, seen, failed)


async def retell(manager: TransactionManager, since: int, driver: IODriver) -> int:
    """`record` hears of a transaction only if this process settles it, and does not then crash."""
    enforcer, ledger = manager.enforcer, manager.ledger
    assert enforcer is not None
    enforcer.folding = replace(enforcer.quiet, record=enforcer.after_the_end.record)

    def changed() -> tuple[int, list[str]]:
        return manager.scheduler.frontier((RUNS,)), ledger.runs_since(since)

    def rows_of(name: str) -> list[RunRow]:
        rows = ledger.run_rows(name, 0)
        for row in rows:
            enforcer.reader.policy(row.policy)
        return rows

    frontier, names = await completion.query(manager, driver, changed, afresh=True)
    for name in names:
        rows = await completion.query(manager, driver, functools.partial(rows_of, name))
        try:
            enforcer.reader.fold(None, rows, enforcer.folding)
        except HithertoError as error:  # the run's next transaction meets it too, and stops
            warn_of(error)
    return frontier
