"""What every member does for all: evicting the silent, taking over, and saving the tables."""

import time
from typing import TYPE_CHECKING

from hitherto.settlement import verdicts
from hitherto.settlement.errors import LedgerError
from hitherto.settlement.postgres import entries as e
from hitherto.settlement.postgres.kept import Kept
from hitherto.settlement.postgres.ledger import Survey, clock
from hitherto.settlement.postgres.listener import ROUND_SECONDS

if TYPE_CHECKING:
    from hitherto.settlement.postgres.member import Member

_SECONDS_BETWEEN_SAVES = 1.0
_LINES_BETWEEN_SAVES = 1000
_SNAPSHOT_BYTES_A_SECOND = 1 << 20


class Rounds:
    """Made on the courier's thread."""

    def __init__(self) -> None:
        self._due = 0.0
        self._left_since: dict[int, float] = {}  # for a process that has the tools, by epoch
        self._answered: set[tuple[int, int]] = set()  # the questions, as of the last round

    def are_due(self) -> bool:
        return time.monotonic() >= self._due

    def make(self, hub: "Member", *, opening: bool) -> None:
        """When `opening`, the caller drives what is taken over."""
        ledger = hub.ledger
        hub.refresh()
        survey = ledger.survey()
        # An owner with no row, as after someone has deleted it, has no lease either.
        owners = {kept.owner for kept in ledger.log.replica.kept.values()}
        for member in owners | survey.ended.keys():
            if member is not None and member != ledger.member and survey.ended.get(member, True):
                hub.send(e.Evict(member))
        if not hub.closing:
            self._take_over(hub, survey, opening)
        lines, seconds = ledger.log.position - ledger.log.marker, clock() - ledger.saved_at
        wanted = lines >= _LINES_BETWEEN_SAVES or (lines > 0 and seconds >= _SECONDS_BETWEEN_SAVES)
        if wanted and seconds >= ledger.snapshot_size / _SNAPSHOT_BYTES_A_SECOND:
            ledger.checkpoint()
        self._due = time.monotonic() + ROUND_SECONDS * 0.9

    def _take_over(self, hub: "Member", survey: Survey, opening: bool) -> None:
        replica, left, answered = hub.ledger.log.replica, {}, set()
        for epoch, kept in list(replica.kept.items()):
            if kept.owner is not None or hub.ledger.log.replica.kept.get(epoch) is not kept:
                continue
            given = survey.answers.get((epoch, kept.question))
            if kept.tx.phase == "stuck":
                if given is None:
                    continue
                # An engine that has just left this answer is about to take it up itself.
                answered.add((epoch, kept.question))
                if not opening and (epoch, kept.question) not in self._answered:
                    continue
            if (given is None or given.answer != "abandon") and (lacking := _lacking(hub, kept)):
                left[epoch] = self._left_since.get(epoch, time.monotonic())
                if epoch not in self._left_since:
                    message = f"transaction {epoch} waits for a process with the tool `{lacking}`"
                    verdicts.warn_of(LedgerError(message, file=hub.ledger.name))
                if time.monotonic() < left[epoch] + hub.timeout:
                    continue
            answer, note = (None, "") if given is None else given[1:]
            hub.take(kept, answer, note, attended=opening)
        self._left_since, self._answered = left, answered


def _lacking(hub: "Member", kept: Kept) -> str | None:
    """A tool that is needed to settle it, and that this process does not have."""
    tx = kept.tx
    for entry, effect in zip(tx.calls, hub.revive(kept).effects, strict=True):
        to_undo = not tx.committed and entry.call.kind == "reversible" and entry.state == "done"
        if effect.tool is None and (to_undo or entry.state in ("queued", "started", "undoing")):
            return effect.name
    return None
