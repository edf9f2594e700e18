"""Monitors with one plausible mistake each."""

import re
from fractions import Fraction

from tests.conformance.plain_monitor import (
    ARITHMETIC,
    ORDERS,
    UNDEFINED,
    PlainMonitor,
    Record,
    Stamp,
)


class PrevTrueAtTheStart(PlainMonitor):
    def eval_prev(self, node, f):
        self.evaluate(f)
        return self.before(f, at_start=True)


class PrevRepeatsTheFirstEvent(PlainMonitor):
    def eval_prev(self, node, f):
        return self.before(f, at_start=self.evaluate(f))


class StrictSince(PlainMonitor):
    """Its right side counts only at earlier events."""

    def eval_since(self, node, f, g):
        self.evaluate(g)
        return self.evaluate(f) and (self.before(g) or self.before(node))


class WeakSince(PlainMonitor):
    def eval_since(self, node, f, g):
        return self.evaluate(g) | (self.evaluate(f) and self.before(node, at_start=True))


class SinceNeedsBothAtItsStart(PlainMonitor):
    def eval_since(self, node, f, g):
        return self.evaluate(f) & (self.evaluate(g) or self.before(node))


class StrictOnce(PlainMonitor):
    def eval_once(self, node, f):
        self.evaluate(f)
        return self.before(f) or self.before(node)


class HistoricallyFalseAtTheStart(PlainMonitor):
    def eval_historically(self, node, f):
        return self.evaluate(f) and self.before(node)


class ShortCircuits(PlainMonitor):
    """A skipped operand misses an event of its history."""

    def eval_and(self, node, f, g):
        return self.evaluate(f) and self.evaluate(g)

    def known(self, lifeline, node, here, unknown):
        try:
            return super().known(lifeline, node, here, unknown)
        except KeyError:
            return unknown


class LastMessageWins(PlainMonitor):
    def is_newer(self, record, held):
        return True


class FirstMessageWins(PlainMonitor):
    def is_newer(self, record, held):
        return False


class TrustsTheSenderAboutItself(PlainMonitor):
    """It takes channels to keep their order."""

    def merge_records(self, stamp):
        super().merge_records(stamp)
        self.records[stamp.sender] = stamp.records[stamp.sender]


class ComparesEventNumbersAsText(PlainMonitor):
    def is_newer(self, record, held):
        return str(record.number) > str(held.number)


class DoesNotRelay(PlainMonitor):
    def stamp(self):
        return super().stamp()._replace(records={self.lifeline: self.records[self.lifeline]})


class DropsStaleMessagesWhole(PlainMonitor):
    """One record that is older than its own hides the newer ones beside it."""

    def merge_records(self, stamp):
        both = (stamp.records.keys() & self.records.keys()) - {self.lifeline}
        if not any(self.is_newer(self.records[name], stamp.records[name]) for name in both):
            super().merge_records(stamp)


class StrictAtOnItsOwnLifeline(PlainMonitor):
    def eval_at(self, node, lifeline, f):
        truth = super().eval_at(node, lifeline, f)
        return self.before(f) if lifeline == self.lifeline else truth


class AtTrueOfTheUnknown(PlainMonitor):
    def eval_at(self, node, lifeline, f):
        return self.known(lifeline, node, self.evaluate(f), True)


class RemoteFallsBackOnLocal(PlainMonitor):
    def eval_remote(self, node, lifeline, path):
        return self.known(lifeline, node, self.read(path), self.read(path))


class StampsBeforeTheUpdate(PlainMonitor):
    def step(self, line, stamps):
        earlier = self.stamp()
        return super().step(line, stamps)[0], earlier


class SharesItsRecords(PlainMonitor):
    def stamp(self):
        return Stamp(self.lifeline, self.records, set(self.sightings))


class SharesItsSightings(PlainMonitor):
    def stamp(self):
        return Stamp(self.lifeline, dict(self.records), self.sightings)


class MergesAfterEvaluating(PlainMonitor):
    def step(self, line, stamps):
        verdict, _ = super().step(line, [])
        self.merge(stamps)
        return verdict, self.stamp()


class MergesOnlyTheFirstMessage(PlainMonitor):
    def merge(self, stamps):
        super().merge(stamps[:1])


class HasAnEventForEachMessage(PlainMonitor):
    def step(self, line, stamps):
        for stamp in stamps[:-1]:
            super().step(line, [stamp])
        return super().step(line, stamps[-1:])


class SendsBeforeItReceives(PlainMonitor):
    def step(self, line, stamps):
        earlier = self.stamp()
        verdict, stamp = super().step(line, stamps)
        own = {self.lifeline: Record(self.number, self.now)}
        return verdict, stamp._replace(records=earlier.records | own)


class SeenIsNotSticky(PlainMonitor):
    """A message replaces what it has seen."""

    def merge_sightings(self, stamp):
        self.sightings = set(stamp.sightings)


class SeenIsOnce(PlainMonitor):
    def merge_sightings(self, stamp):
        pass


class SeenIsNotRelayed(PlainMonitor):
    """It tells only of what it saw for itself."""

    def __init__(self, *args):
        super().__init__(*args)
        self.witnessed = set()

    def eval_seen(self, node, f):
        truth = super().eval_seen(node, f)
        if self.now[id(f)]:
            self.witnessed.add(id(node))
        return truth

    def stamp(self):
        return super().stamp()._replace(sightings=set(self.witnessed))


class ForgetsVariables(PlainMonitor):
    def update(self, line):
        self.variables = {}
        super().update(line)


class KeepsTheLastLabel(PlainMonitor):
    def update(self, line):
        super().update({"event": self.label, **line})


class UnsetIsZero(PlainMonitor):
    def read(self, path):
        return next(self.readings(path), Fraction(0))


class UndefinedDiffers(PlainMonitor):
    def compare(self, op, a, b):
        return not super().compare("==", a, b) if op == "!=" else super().compare(op, a, b)


class UndefinedEqualsItself(PlainMonitor):
    def compare(self, op, a, b):
        return (op == "==" and a is b) or super().compare(op, a, b)


class NullIsUndefined(PlainMonitor):
    def read(self, path):
        value = super().read(path)
        return UNDEFINED if value is None else value


class TrueEqualsOne(PlainMonitor):
    def equal(self, a, b):
        return a == b


class TrueEqualsOneInsideLists(PlainMonitor):
    def equal(self, a, b):
        return type(a) is type(b) and a == b


class KindsNeverDiffer(PlainMonitor):
    def compare(self, op, a, b):
        return (op != "!=" or type(a) is type(b)) and super().compare(op, a, b)


class KeyOrderCounts(PlainMonitor):
    def equal(self, a, b):
        return super().equal(a, b) and (not isinstance(a, dict) or list(a) == list(b))


class ReadsNumbersAsFloats(PlainMonitor):
    def exact(self, number):
        rounded = float(number)
        return super().exact(rounded if abs(rounded) < float("inf") else number)


class FloatArithmetic(PlainMonitor):
    def calculate(self, op, a, b):
        result = super().calculate(op, a, b)
        if result is UNDEFINED or max(abs(a), abs(b), abs(result)) > 1e300:
            return result
        return self.exact(ARITHMETIC[op](float(a), float(b)))


class PlusJoinsStrings(PlainMonitor):
    def calculate(self, op, a, b):
        strings = isinstance(a, str) and isinstance(b, str)
        return a + b if op == "+" and strings else super().calculate(op, a, b)


class OrdersByUtf16(PlainMonitor):
    def ordered(self, op, a, b):
        if isinstance(a, str) and isinstance(b, str):
            return ORDERS[op](a.encode("utf-16-be"), b.encode("utf-16-be"))
        return super().ordered(op, a, b)


class OrdersBooleans(PlainMonitor):
    def ordered(self, op, a, b):
        booleans = isinstance(a, bool) and isinstance(b, bool)
        return ORDERS[op](a, b) if booleans else super().ordered(op, a, b)


class AtMostIsLessOrEqual(PlainMonitor):
    """Even of values that have no order."""

    def ordered(self, op, a, b):
        return super().ordered(op, a, b) or ("=" in op and self.equal(a, b))


class NotInNegatesIn(PlainMonitor):
    def occurs(self, a, b):
        return bool(super().occurs(a, b))


class MatchesFromTheStart(PlainMonitor):
    def matches(self, text, pattern):
        return bool(re.match(pattern, text))


class MatchesTheWhole(PlainMonitor):
    def matches(self, text, pattern):
        return bool(re.fullmatch(pattern, text))


class TriesShorterPrefixes(PlainMonitor):
    def read(self, path):
        return next((value for value in self.readings(path) if value is not UNDEFINED), UNDEFINED)


class TakesTheShortestPrefix(PlainMonitor):
    def read(self, path):
        return [UNDEFINED, *self.readings(path)][-1]
