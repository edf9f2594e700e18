"""The audit of a history (spec/histories.md).

Values are unique, so each read names the write that it saw. Reads that no order could explain are
reported first, and then cycles of dependencies. If there is neither, a topological order is
replayed, and only if that fails does the search begin.
"""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any, assert_never

from hitherto_checker.auditing import appends
from hitherto_checker.auditing.citing import cite, key_of, read_anomaly, value_of, what, who
from hitherto_checker.auditing.dependencies import (
    INITIAL,
    Footprint,
    Footprints,
    Why,
    dependencies,
    restricted,
    writers_by_key,
)
from hitherto_checker.auditing.history_format import History, Operation, Transaction
from hitherto_checker.auditing.refutation import Argument, CaseSplit, HasSerialOrder, refutation
from hitherto_checker.auditing.report import Anomaly, Audit, Kind, Proof, Step, proved
from hitherto_checker.auditing.search import Refuted, Search
from hitherto_checker.checking.trace import Progress
from hitherto_checker.smt.deadlines import deadline_after
from hitherto_checker.smt.z3_process import Stopped
from hitherto_spec.text import clip, printable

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
        if history.of_lists:
            lists = appends.Lists(history, committed)
            self.findings = lists.findings
            if lists.order is not None:
                self._accept(lists.order, appends.replays)
            return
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
            self._accept(order, replays)
        else:
            self._search(reads.footprints, Search(deadline_after(timeout), progress))

    def _versions(self, footprints: Footprints) -> dict[str, list[int]]:
        return {
            key: sorted(writers, key=lambda number: self._committed[number].order or 0)
            for key, writers in writers_by_key(footprints).items()
        }

    def _accept(
        self,
        order: Sequence[int],
        is_serial: Callable[[Sequence[Transaction], Sequence[int]], bool],
    ) -> None:
        if is_serial(self._committed, order):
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
                self._accept(outcome, replays)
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


# The definition of a serial order. Every order is held to it before it is reported


def replays(committed: Sequence[Transaction], order: Sequence[int]) -> bool:
    """Whether running `committed` one at a time, in `order`, gives each read its value."""
    if sorted(order) != list(range(len(committed))):
        return False
    store: dict[str, Hashable] = {}
    latest: dict[str, int] = {}  # of each session
    for number in order:
        transaction = committed[number]
        if transaction.session is not None:
            if latest.get(transaction.session, -1) > number:
                return False
            latest[transaction.session] = number
        for op in transaction.ops:
            if op.action == "write":
                store[op.key] = op.identity
            elif op.action == "read" and store.get(op.key) != op.identity:
                return False
    return True


# Whose write each read saw, and the reads that no order could explain


class Reads:
    """The `footprints` of the `committed` transactions leave out the reads that are `findings`."""

    def __init__(self, history: History, committed: Sequence[Transaction]) -> None:
        self.findings: list[Anomaly] = []
        self._writes = history.writes
        self._numbers = {one.id: number for number, one in enumerate(committed)}
        self._last_writes = [
            {op.key: op for op in one.ops if op.action == "write"} for one in committed
        ]
        self.footprints: Footprints = {
            number: Footprint(self._sources(one), self._last_writes[number], one.session)
            for number, one in enumerate(committed)
        }

    def _sources(self, reader: Transaction) -> dict[str, int]:
        sources: dict[str, int] = {}
        known: dict[str, Operation] = {}  # its latest write of each key, or else its first read
        for op in reader.ops:
            if op.action == "write":
                known[op.key] = op
            elif op.action == "read" and op.key not in known:
                known[op.key] = op
                if (source := self._source(reader, op)) is not None:
                    sources[op.key] = source
            elif op.action == "read" and op.identity != known[op.key].identity:
                self._changed(reader, known[op.key], op)
        return sources

    def _source(self, reader: Transaction, read: Operation) -> int | None:
        if read.value is None:
            return INITIAL
        if (read.key, read.identity) not in self._writes:
            self._find("unwritten-read", reader, read, "which no transaction wrote")
            return None
        writer, write = written = self._writes[read.key, read.identity]
        if writer is reader:
            self._find("unwritten-read", reader, read, "before it wrote that itself", written)
        elif not writer.committed:
            self._find("aborted-read", reader, read, f"from {who(writer)}, which aborted", written)
        elif (last := self._last_writes[self._numbers[writer.id]][read.key]) is not write:
            fault = f"from {who(writer)}, which went on to write {what(last)}"
            self._find("intermediate-read", reader, read, fault, written, (writer, last))
        else:
            return self._numbers[writer.id]
        return None

    def _changed(self, reader: Transaction, earlier: Operation, read: Operation) -> None:
        if earlier.action == "write":
            fault = f"after it wrote {what(earlier)}"
            self._find("missed-write", reader, read, fault, (reader, earlier))
        else:
            fault = f"after it read {what(earlier)}, and did not write {key_of(read)} in between"
            self._find("unrepeatable-read", reader, read, fault, (reader, earlier))

    def _find(
        self,
        kind: Kind,
        reader: Transaction,
        read: Operation,
        fault: str,
        *others: tuple[Transaction, Operation],
    ) -> None:
        self.findings.append(read_anomaly(kind, reader, read, fault, *others))


# Steps in words, with the operations that they cite


class Wording:
    """Transactions are numbered by their places in `committed`."""

    def __init__(self, committed: Sequence[Transaction]) -> None:
        self._committed = committed

    def ids(self, numbers: Sequence[int]) -> list[str]:
        return [self._committed[number].id for number in numbers]

    def proof(self, argument: Argument, case_of: CaseSplit | None = None) -> Proof:
        return Proof(
            steps=[
                self._supposition(*edge, case_of)
                if case_of and why.rule == "supposed"
                else self._step(*edge, why)
                for edge, why in argument.steps
            ],
            cycle=self.ids(argument.cycle[:-1]),
            cases=[self.proof(case, argument.split) for case in argument.cases],
        )

    def _supposition(self, before: int, after: int, split: CaseSplit) -> Step:
        say = _Sentence(self._committed, split.key)
        because = (
            f"{say.read(split.reader)} from {say.source(split.writer)}, "
            f"and {say.wrote(split.other)}, which cannot come between them"
        )
        earlier, later = self.ids([before, after])
        return Step(
            before=earlier, after=later, rule="supposed", because=because, evidence=say.evidence
        )

    def _step(self, before: int, after: int, why: Why) -> Step:
        say = _Sentence(self._committed, why.key)
        earlier, later = self.ids([before, after])
        return Step(
            before=earlier,
            after=later,
            rule=why.rule,
            because=self._because(before, after, why, say),
            given=self.ids(why.path),
            evidence=say.evidence,
        )

    def _because(self, before: int, after: int, why: Why, say: "_Sentence") -> str:
        earlier, later = self._committed[before], self._committed[after]
        path = " before ".join(printable(clip(name)) for name in self.ids(why.path))
        match why.rule:
            case "session":
                session = printable(clip(str(earlier.session)))
                return f"session {session} has {who(earlier)} and then {who(later)}"
            case "read":
                return f"{say.read(after)} from {say.source(before)}"
            case "initial":
                return f"{say.read(before)}, the initial value, and {say.wrote(after)}"
            case "update":
                return f"{say.read(before)}, and {say.read(after)} and {say.replaced(after)}"
            case "order":
                return (
                    f"{say.wrote(before)} {say.at(before)}, and {say.wrote(after)} {say.at(after)}"
                )
            case "later-order":
                read = f"{say.read(before)} from {say.source(why.third)} {say.at(why.third)}"
                return f"{read}, and {say.wrote(after)} {say.at(after)}"
            case "later-write":
                read = f"{say.read(before)} from {say.source(why.third)}"
                return f"{read}, and {say.wrote(after)} after that write ({path})"
            case "earlier-write":
                read = f"{say.read(why.third)} from {say.source(after)}"
                return f"{read}, and {say.wrote(before)} before that read ({path})"
            case "supposed":
                raise AssertionError("a supposition is worded with its case split")
            case _:
                assert_never(why.rule)


class _Sentence:
    """Phrases about one key. Each adds what it speaks of to `evidence`."""

    def __init__(self, committed: Sequence[Transaction], key: str) -> None:
        self.evidence: list[Mapping[str, Any]] = []
        self._committed = committed
        self._key = key

    def read(self, number: int) -> str:
        return f"{who(self._committed[number])} read {what(self._cited(number, 'read'))}"

    def wrote(self, number: int) -> str:
        return f"{who(self._committed[number])} wrote {what(self._cited(number, 'write'))}"

    def replaced(self, number: int) -> str:
        return f"replaced it with {value_of(self._cited(number, 'write'))}"

    def source(self, number: int) -> str:
        self._cited(number, "write")
        return who(self._committed[number])

    def at(self, number: int) -> str:
        return f"at order {clip(str(self._committed[number].order))}"

    def _cited(self, number: int, action: str) -> Operation:
        """The first read or the last write: those that bear on other transactions."""
        transaction = self._committed[number]
        matching = [op for op in transaction.ops if op.action == action and op.key == self._key]
        operation = matching[0 if action == "read" else -1]
        self.evidence.append(cite(transaction, operation))
        return operation
