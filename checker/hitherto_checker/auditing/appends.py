"""The audit of a history of lists, by the method of Elle (Kingsbury and Alvaro, VLDB 2020).

A read shows every append before it, in order. So a key's longest read orders the appenders that it
holds, and all others come after those. Each reader stands between the appenders that it saw and
the rest. Nothing more is demanded, so there is a serial order just when these steps have no cycle.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import Literal, NamedTuple

from hitherto_checker.auditing.citing import cite, key_of, read_anomaly, value_of, what, who
from hitherto_checker.auditing.history_format import History, Operation, Transaction
from hitherto_checker.auditing.precedence import Hop, Precedence
from hitherto_checker.auditing.report import Anomaly, Kind, Proof, Step, proved


class _View(NamedTuple):
    """What a transaction saw of others' appends to a key."""

    reader: int
    read: Operation
    appenders: list[int]


class _Why(NamedTuple):
    rule: Literal["read", "list-order", "unseen-append"]
    view: _View


class Lists:
    """An `order` that is yet to be replayed, or `findings` that rule one out."""

    def __init__(self, history: History, committed: Sequence[Transaction]) -> None:
        self.findings: list[Anomaly] = []
        self._writes = history.writes
        self._committed = committed
        self._numbers = {one.id: number for number, one in enumerate(committed)}
        self._appends: dict[str, dict[int, list[Operation]]] = defaultdict(dict)
        for number, transaction in enumerate(committed):
            for op in transaction.ops:
                if op.action == "append":
                    self._appends[op.key].setdefault(number, []).append(op)
        views = defaultdict(list)
        for number in range(len(committed)):
            for view in self._views(number):
                views[view.read.key].append(view)
        graph = Precedence[_Why](len(committed))
        for key, of_key in views.items():
            self._link(graph, key, of_key)
        for hops in graph.cycles():
            steps = list(map(self._step, hops))
            proof = Proof(steps=steps, cycle=[step.before for step in steps])
            self.findings.append(proved("cycle", proof.cycle, proof))
        self.order = None if self.findings else graph.order()

    def _views(self, number: int) -> Iterator[_View]:
        reader = self._committed[number]
        appended: dict[str, list[Operation]] = defaultdict(list)
        first: dict[str, tuple[Operation, list[Hashable]]] = {}
        for op in reader.ops:
            own = appended[op.key]
            if op.action == "append":
                own.append(op)
                continue
            items = op.items()
            others = items[: max(len(items) - len(own), 0)]
            if items[len(others) :] != [append.identity for append in own]:
                fault = "which does not end with its own appends"
                self._find("missed-write", reader, op, fault, *((reader, one) for one in own))
            elif op.key not in first:
                first[op.key] = op, others
                if (appenders := self._appenders(reader, op, others)) is not None:
                    yield _View(number, op, appenders)
            elif others != first[op.key][1]:
                earlier = first[op.key][0]
                fault = f"after it read {what(earlier)}, and not by its own appends alone"
                self._find("unrepeatable-read", reader, op, fault, (reader, earlier))

    def _appenders(
        self, reader: Transaction, read: Operation, items: list[Hashable]
    ) -> list[int] | None:
        """Whose appends make up `items`. None, with a finding, if no order could give them."""
        appenders: dict[int, None] = {}
        place = 0
        while place < len(items):
            if (written := self._writes.get((read.key, items[place]))) is None:
                fault = f"whose item {place + 1} no transaction appended"
                self._find("unwritten-read", reader, read, fault)
                return None
            writer, append = written
            if writer is reader:
                fault = f"with {value_of(append)} before it appended that itself"
                self._find("unwritten-read", reader, read, fault, written)
                return None
            if not writer.committed:
                fault = f"with {value_of(append)} from {who(writer)}, which aborted"
                self._find("aborted-read", reader, read, fault, written)
                return None
            if (number := self._numbers[writer.id]) in appenders:
                fault = f"which has {value_of(append)} twice"
                self._find("duplicate-item", reader, read, fault, written)
                return None
            block = self._appends[read.key][number]
            if items[place : place + len(block)] != [one.identity for one in block]:
                fault = f"which does not have the appends of {who(writer)} whole and in order"
                cited = ((writer, one) for one in block)
                self._find("intermediate-read", reader, read, fault, *cited)
                return None
            appenders[number] = None
            place += len(block)
        return list(appenders)

    def _link(self, graph: Precedence[_Why], key: str, views: list[_View]) -> None:
        longest = max(views, key=lambda view: len(view.appenders))
        chain = graph.chain(list(dict.fromkeys([*longest.appenders, *self._appends[key]])))
        for start, appender in enumerate(longest.appenders, 1):
            graph.link(appender, chain, start, _Why("list-order", longest))
        for view in views:
            if view.appenders != longest.appenders[: len(view.appenders)]:
                reader, other = self._committed[view.reader], self._committed[longest.reader]
                fault = f"and {who(other)} read {what(longest.read)}, and neither starts the other"
                self._find("incompatible-order", reader, view.read, fault, (other, longest.read))
                continue
            graph.link(view.reader, chain, len(view.appenders), _Why("unseen-append", view))
            if view.appenders:
                graph.link(view.appenders[-1], graph.chain([view.reader]), 0, _Why("read", view))

    def _step(self, hop: Hop[_Why]) -> Step:
        rule, view = hop.why
        reader = self._committed[view.reader]
        evidence = [cite(reader, view.read)]

        def appended(number: int) -> str:
            appender, append = self._committed[number], self._appends[view.read.key][number][0]
            evidence.append(cite(appender, append))
            return f"the {value_of(append)} that {who(appender)} appended to {key_of(append)}"

        if rule == "unseen-append":
            fact = f"lacks {appended(hop.after)}"
        else:
            fact = f"has {appended(hop.before)}"
        if rule == "list-order":
            link = "and later" if hop.after in view.appenders else "and not before it"
            fact += f", {link} {appended(hop.after)}"
        return Step(
            before=self._committed[hop.before].id,
            after=self._committed[hop.after].id,
            rule=rule,
            because=f"{who(reader)} read {what(view.read)}, which {fact}",
            evidence=evidence,
        )

    def _find(
        self,
        kind: Kind,
        reader: Transaction,
        read: Operation,
        fault: str,
        *others: tuple[Transaction, Operation],
    ) -> None:
        self.findings.append(read_anomaly(kind, reader, read, fault, *others))


def replays(committed: Sequence[Transaction], order: Sequence[int]) -> bool:
    """Whether running `committed` one at a time, in `order`, gives each read its list."""
    store: dict[str, list[Hashable]] = defaultdict(list)
    for number in order:
        for op in committed[number].ops:
            if op.action == "append":
                store[op.key].append(op.identity)
            elif store[op.key] != op.items():
                return False
    return sorted(order) == list(range(len(committed)))
