"""The transactions that wait for a person, and what they hold."""

from collections.abc import Iterable

from hitherto.settlement.live import Live
from hitherto.settlement.scheduler.state import Claim, Holders
from hitherto_spec.settlement.messages import Scope


class StuckTransactions(dict[int, Live]):
    """By epoch. Change it only by `add` and `remove`."""

    def __init__(self) -> None:
        self._held = (Holders(), Holders())  # reads, then writes

    def add(self, live: Live) -> None:
        self[live.epoch] = live
        for scope, write in live.tx.footprint:
            self._held[write].add(scope, live.epoch)

    def remove(self, epoch: int) -> Live:
        live = self.pop(epoch)
        for scope, write in live.tx.footprint:
            self._held[write].remove(scope, epoch)
        return live

    def holder(self, claims: Iterable[Claim], before: int) -> tuple[Live, Scope] | None:
        """One with a lower epoch that conflicts with one of the claims, and that one's scope."""
        for scope, write in claims:
            for holders in self._held[0 if write else 1 :]:
                if epoch := holders.latest_before(scope, before):
                    return self[epoch], scope
        return None
