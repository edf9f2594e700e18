"""The audit of a history (spec/histories.md)."""

from collections.abc import Iterator, Sequence

from hitherto_checker.auditing.cases import Argument, HasSerialOrder, refutation
from hitherto_checker.auditing.dependencies import dependencies
from hitherto_checker.auditing.footprints import Footprints, restricted, writers_by_key
from hitherto_checker.auditing.reads import Reads
from hitherto_checker.auditing.replay import replays
from hitherto_checker.auditing.report import Anomaly, Audit, proved
from hitherto_checker.auditing.search import Refuted, Search
from hitherto_checker.auditing.wording import Wording, cite, key_of, who
from hitherto_checker.checking.trace import Progress
from hitherto_checker.readers.history import History, Transaction
from hitherto_checker.smt.deadlines import deadline_after
from hitherto_checker.solver.z3_process import Stopped
from hitherto_spec.text import printable

_STOPPED = (
    "the search for a serial order ran out of time or memory; "
    "a longer --timeout may settle it, and `order` on each transaction surely does"
)
_DEFECT = (
    "the search's answer failed its own check, which is a defect in Hitherto; please report it"
)


def audit_history(history: History, timeout: float, progress: Progress) -> Audit:
    committed = [one for one in history.transactions if one.committed]
    judgement = _Judgement(history, committed, timeout, progress)
    findings, order = [*judgement.findings, *_leaks(history)], judgement.order
    warnings = history.warnings + judgement.warnings
    if not committed:
        warnings.append("no transaction committed, so only sends were judged")
    return Audit(
        result="violated" if findings else "unknown" if order is None else "holds",
        format="history",
        transactions=len(history.transactions),
        committed=len(committed),
        findings=findings,
        order=None if order is None else [committed[number].id for number in order],
        warnings=[printable(warning) for warning in warnings],
    )


def _leaks(history: History) -> Iterator[Anomaly]:
    for transaction in history.transactions:
        for op in transaction.ops if not transaction.committed else ():
            if op.action == "send":
                yield Anomaly(
                    kind="leak",
                    transactions=[transaction.id],
                    reason=f"{who(transaction)} sent to {key_of(op)}, and yet it aborted",
                    evidence=[cite(transaction, op)],
                )


class _Judgement:
    """A replayed `order`, or `findings` that rule one out, or a warning that says why neither."""

    def __init__(
        self, history: History, committed: Sequence[Transaction], timeout: float, progress: Progress
    ) -> None:
        self.order: Sequence[int] | None = None
        self.warnings: list[str] = []
        self._committed = committed
        self._wording = Wording(committed)
        progress("looking for cycles among transactions:", len(committed), None)
        reads = Reads(history, committed)
        self.findings = reads.findings
        versions = self._versions(reads.footprints) if history.ordered else None
        graph = dependencies(reads.footprints, versions)
        for hops in graph.cycles():
            members = [hop.before for hop in hops]
            steps = [((hop.before, hop.after), hop.why) for hop in hops]
            proof = self._wording.proof(Argument(steps, (*members, members[0])))
            self.findings.append(proved("cycle", proof.cycle, proof))
        if self.findings or (order := graph.order()) is None:
            return
        if history.ordered or replays(committed, order):
            self._accept(order)
        else:
            self._search(reads.footprints, Search(deadline_after(timeout), progress))

    def _versions(self, footprints: Footprints) -> dict[str, list[int]]:
        return {
            key: sorted(writers, key=lambda number: self._committed[number].order or 0)
            for key, writers in writers_by_key(footprints).items()
        }

    def _accept(self, order: Sequence[int]) -> None:
        if replays(self._committed, order):
            self.order = order
        else:
            self.warnings.append(_DEFECT)

    def _search(self, footprints: Footprints, search: Search) -> None:
        try:
            outcome = search.serial_order(footprints)
            if isinstance(outcome, Refuted):
                argument = refutation(restricted(footprints, outcome.transactions), search.poll)
                self.findings.append(self._no_serial_order(outcome, argument))
            else:
                self._accept(outcome)
        except Stopped:
            self.warnings.append(_STOPPED)
        except HasSerialOrder:
            self.warnings.append(_DEFECT)

    def _no_serial_order(self, refuted: Refuted, argument: Argument | None) -> Anomaly:
        ids = self._wording.ids(refuted.transactions)
        opening = f"These {len(ids):,} transactions have no serial order"
        opening += ", and none of them can be left out." if refuted.minimal else "."
        if argument is not None:
            return proved("no-serial-order", ids, self._wording.proof(argument), opening)
        names = [who(self._committed[number]) for number in refuted.transactions]
        lines = [opening, "The argument was too long to give, or time ran out. They are:", *names]
        return Anomaly(kind="no-serial-order", transactions=ids, reason="\n".join(lines))
