"""Monitors with one plausible mistake each, in collections, kept names, time or macros."""

from fractions import Fraction

from tests.conformance.plain_keeper import (
    Expansion,
    PlainKeeper,
    Table,
    Write,
    below,
)
from tests.conformance.plain_monitor import UNDEFINED, PlainMonitor


class AllIsTrueOfNoCollection(PlainKeeper):
    def eval_all(self, node, *loop):
        return all(self.results(*loop) or ())


class AllIsFalseOfNothing(PlainKeeper):
    def eval_all(self, node, *loop):
        return bool(truths := self.results(*loop)) and all(truths)


class SumSkipsWhatIsNoNumber(PlainKeeper):
    def eval_sum(self, node, *loop):
        items = self.results(*loop)
        return UNDEFINED if items is None else self.total([n for n in items if type(n) is Fraction])


class IgnoresALoopsFilter(PlainKeeper):
    def rounds(self, names, over, condition):
        return super().rounds(names, over, ["const", True])


class LoopsOverAnObjectsValues(PlainKeeper):
    def alone(self, whole, pair):
        return pair[1]


class NoNegativeIndexes(PlainKeeper):
    def item(self, whole, key):
        is_negative = isinstance(whole, list) and isinstance(key, Fraction) and key < 0
        return UNDEFINED if is_negative else super().item(whole, key)


class IndexesWrapAround(PlainKeeper):
    def item(self, whole, key):
        wraps = isinstance(whole, list) and whole and isinstance(key, Fraction)
        return super().item(whole, key % len(whole) if wraps else key)


class ListsSkipTheUndefined(PlainKeeper):
    def listed(self, items):
        return [item for item in items if item is not UNDEFINED]


class ObjectsHaveNoMembers(PlainKeeper):
    def occurs(self, a, b):
        return (PlainKeeper if isinstance(b, Table) else PlainMonitor).occurs(self, a, b)


class SkippedHistoryIsLost(PlainKeeper):
    """A temporal formula misses each event at which a loop or a branch does not reach it."""

    def catch_up(self):
        for root, _ in self.roots:
            for node in below(root):
                if node[0] == "at" or node[0].startswith("remote"):
                    self.evaluate(node)


class WritesAfterEvaluating(PlainKeeper):
    def eval_kept(self, node, name):
        return self.eval_old(node, name)


class OldIsCurrent(PlainKeeper):
    def eval_old(self, node, name):
        return self.eval_kept(node, name)


class UndefinedLeavesTheOldValue(PlainKeeper):
    def write(self, keep, key, value):
        if value is not UNDEFINED or keep[3] == "+=":
            super().write(keep, key, value)


class SkipsBadAdditions(PlainKeeper):
    def added(self, additions):
        return self.total([n for n in additions if isinstance(n, Fraction)])


class AbsentTotalsAreUndefined(PlainKeeper):
    def absent(self, sign):
        return UNDEFINED


class FirstWriteWins(PlainKeeper):
    def write(self, keep, key, value):
        if keep[3] == "+=" or not any(self.same_key(w.key, key) for w in self.writes[keep[0]]):
            super().write(keep, key, value)


class DropsComeLast(PlainKeeper):
    def lines(self, keep):
        return sorted(keep[4], key=lambda line: line[1] is None)


class DropEmptiesTheTable(PlainKeeper):
    def drop(self, name, key):
        self.writes[name] = []


class TrueIsTheKeyOne(PlainKeeper):
    def same_key(self, a, b):
        return a == b


class UsesOnlyTheFirstKey(PlainKeeper):
    def same_key(self, a, b):
        lists = isinstance(a, list) and isinstance(b, list)
        return super().same_key(a[:1], b[:1]) if lists else super().same_key(a, b)


class SkipsAnEventThatChangesNothing(PlainKeeper):
    """Right for `=` with no window, and wrong for `+=`."""

    def update(self, line):
        before = dict(self.variables)
        super().update(line)
        self.is_idle = self.number > 0 and before == self.variables

    def lines(self, keep):
        return [] if self.is_idle else keep[4]


class KeepsEverywhere(PlainKeeper):
    def is_mine(self, keep):
        return True

    def needs_time(self):
        return PlainKeeper(self.lifeline, (self.formula[1], self.keeps)).needs_time()


class SendsTheValueBeforeTheWrite(PlainKeeper):
    def eval_remote_kept(self, node, lifeline, name):
        value = super().eval_remote_kept(node, lifeline, name)
        self.now[id(node), "here"] = self.held(name, self.old_writes)
        return value


class UnknownTotalsAreZero(PlainKeeper):
    """It takes no news for the starting value."""

    def eval_remote_kept(self, node, lifeline, name):
        return self.known(lifeline, node, self.held(name, self.writes), self.held(name, {name: []}))


class WindowsAreOpen(PlainKeeper):
    def is_recent(self, time, seconds):
        return time == self.clock or self.clock - time < self.value(seconds)

    def lasts(self, time, seconds):
        return super().is_recent(time, seconds)


class WritesExpireAtTheirEdge(PlainKeeper):
    def lasts(self, time, seconds):
        return self.clock - time < self.value(seconds)


class KeepsTheFirstWitness(PlainKeeper):
    def start(self, earlier, goes_on, starts):
        return earlier if goes_on and earlier is not None else self.clock if starts else None


class SinceWithinNeverBreaks(PlainKeeper):
    def start(self, earlier, goes_on, starts):
        return super().start(earlier, True, starts)


class TheClockRunsBackwards(PlainKeeper):
    def advance(self, time):
        return time


class AMissingTimeStandsStill(PlainKeeper):
    def read_time(self, given):
        return (self.clock or Fraction(0)) if given is None else super().read_time(given)


class AddsTheZone(PlainKeeper):
    def ahead(self, *zone):
        return -super().ahead(*zone)


class AnAdditionRenewsTheOthers(PlainKeeper):
    def write(self, keep, key, value):
        super().write(keep, key, value)
        self.writes[keep[0]] = [
            Write(w.key, w.value, self.clock if self.same_key(w.key, key) else w.time)
            for w in self.writes[keep[0]]
        ]


class ExpiresOnlyWhenItWrites(PlainKeeper):
    def expire(self, keep):
        pass

    def write(self, keep, key, value):
        super().expire(keep)
        super().write(keep, key, value)


class OldExpiresToo(PlainKeeper):
    def expire(self, keep):
        super().expire(keep)
        self.old_writes[keep[0]] = self.writes[keep[0]]


class SwapsArguments(PlainKeeper):
    class expansion(Expansion):
        def call(self, name, arguments):
            return super().call(name, arguments[::-1])


class SharesAnExpansionByName(PlainKeeper):
    class expansion(Expansion):
        def __init__(self, macros):
            super().__init__(macros)
            self.first = {}

        def call(self, name, arguments):
            is_closed = all(node[0] != "bound" for one in arguments for node in below(one))
            given = self.first.setdefault(name, arguments) if is_closed else arguments
            return super().call(name, given)
