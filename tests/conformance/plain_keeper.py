"""The plain monitor with collections, kept names, time and macros. It too is correct."""

import datetime
import itertools
import re
from fractions import Fraction
from typing import NamedTuple

from tests.conformance.plain_monitor import UNDEFINED, PlainMonitor

LOOPING = ("all", "any", "sum")
WINDOWS = ("once_within", "historically_within", "since_within")
REMEMBERING = (*WINDOWS, "prev", "once", "historically", "since", "seen", "at")
REMEMBERING += ("remote", "remote_event", "remote_kept")
INSTANT = re.compile(
    r"(\d{4}-\d\d-\d\d)(?:[Tt ](\d\d):(\d\d)(?::(\d\d)(?:[.,](\d+))?)?"
    r"(?:[Zz]|([+-])(\d\d)(?::?(\d\d))?)?)?",
    re.ASCII,
)


class Refused(Exception):
    pass


class Write(NamedTuple):
    key: object
    value: object
    time: Fraction


class Table(NamedTuple):
    pairs: list
    absent: object


def parts(node):
    start = 2 if node[0] in ("lit", *LOOPING) else 1
    return [part for part in node[start:] if isinstance(part, list)]


def below(node):
    return [node, *(one for part in parts(node) for one in below(part))]


def roots_of(lines):
    for keys, value, loops, when in lines:
        yield from (*keys, when, *(part for loop in loops for part in loop[1:]))
        yield from [value] if value else []


class Expansion:
    """Writes out each use of a macro, and gives each loop's variable a name of its own."""

    def __init__(self, macros):
        self.macros = {name: rest for name, *rest in macros}
        self.numbers = itertools.count()

    def fresh(self, name):
        return f"{name} {next(self.numbers)}"

    def loop(self, names, over, condition, given):
        fresh = list(map(self.fresh, names))
        inner = given | {old: ["bound", new] for old, new in zip(names, fresh, strict=True)}
        return [fresh, self.node(over, given), self.node(condition, inner)], inner

    def call(self, name, arguments):
        names, body = self.macros[name]
        return self.node(body, dict(zip(names, arguments, strict=True)))

    def node(self, node, given):
        if node[0] == "lit":
            return list(node)
        if node[0] == "bound":
            return given[node[1]]
        if node[0] in LOOPING:
            loop, inner = self.loop(*node[1:4], given)
            return [node[0], *loop, self.node(node[4], inner)]
        new = [self.node(part, given) if isinstance(part, list) else part for part in node]
        return self.call(new[1], new[2:]) if node[0] in ("call", "term_call") else new

    def line(self, keys, value, loops, when):
        given, expanded = {}, []
        for one in loops:
            loop, given = self.loop(*one, given)
            expanded.append(loop)
        keys = [self.node(key, given) for key in keys]
        return [keys, value and self.node(value, given), expanded, self.node(when, given)]


class PlainKeeper(PlainMonitor):
    features = (*PlainMonitor.features, "collections", "kept", "time", "macros")
    expansion = Expansion

    @classmethod
    def reply(cls, request):
        if request["op"] == "hello":
            return super().reply(request)
        expansion = cls.expansion(request.get("macros", []))
        kept = [
            [*heading, [expansion.line(*line) for line in lines]]
            for *heading, lines in request.get("kept", [])
        ]
        policy = expansion.node(request["formula"], {}), kept
        try:
            return super().reply({**request, "formula": policy})
        except Refused:
            return {"id": request["id"], "verdicts": None}

    def __init__(self, lifeline, policy):
        formula, self.keeps = policy
        super().__init__(lifeline, ["policy", formula])
        self.roots = [(formula, lifeline)]
        self.roots += [(root, k[1] or lifeline) for k in self.keeps for root in roots_of(k[4])]
        self.names, self.clock = {}, None
        self.writes = {keep[0]: [] for keep in self.keeps if self.is_mine(keep)}
        self.old_writes = self.writes

    def is_mine(self, keep):
        return keep[1] in (None, self.lifeline)

    def needs_time(self):
        def needs(node, here):
            if here and node[0] in ("now", *WINDOWS):
                return True
            here = node[1] == self.lifeline if node[0] == "at" else here or node[0] == "seen"
            return any(needs(part, here) for part in parts(node))

        expiring = any(keep[2] is not None and self.is_mine(keep) for keep in self.keeps)
        return expiring or any(needs(root, at == self.lifeline) for root, at in self.roots)

    def update(self, line):
        super().update(line)
        time = self.read_time(line.get("time")) if self.needs_time() else Fraction(0)
        self.clock = time if self.clock is None else self.advance(time)

    def read_time(self, given):
        time = self.instant(given) if given is None or isinstance(given, str) else self.value(given)
        if time is UNDEFINED:
            raise Refused
        return time

    def advance(self, time):
        return max(self.clock, time)

    def eval_policy(self, node, formula):
        self.old_writes, self.writes = self.writes, dict(self.writes)
        for keep in filter(self.is_mine, self.keeps):
            self.run_lines(keep)
        self.catch_up()
        return self.evaluate(formula)

    def catch_up(self):
        """What remembers must see each event, even one at which a loop or a branch skips it."""
        for root, _ in self.roots:
            for node in below(root):
                if node[0] in REMEMBERING:
                    self.evaluate(node)

    def run_lines(self, keep):
        name, lines = keep[0], self.lines(keep)
        self.expire(keep)
        for keys, value, loops, when in lines:
            for _ in self.nested(loops):
                key = self.key([self.evaluate(key) for key in keys])
                if key is not UNDEFINED and self.evaluate(when):
                    if value is None:
                        self.drop(name, key)
                    else:
                        self.write(keep, self.admitted(key), self.admitted(self.evaluate(value)))

    def lines(self, keep):
        return keep[4]

    def key(self, keys):
        return keys[0] if len(keys) == 1 else self.listed(keys)

    def nested(self, loops):
        if not loops:
            yield
            return
        for _ in self.rounds(*loops[0]) or ():
            yield from self.nested(loops[1:])

    def expire(self, keep):
        if (within := keep[2]) is not None:
            self.writes[keep[0]] = [w for w in self.writes[keep[0]] if self.lasts(w.time, within)]

    def lasts(self, time, seconds):
        return self.is_recent(time, seconds)

    def is_recent(self, time, seconds):
        return self.clock - time <= self.value(seconds)

    def drop(self, name, key):
        self.writes[name] = [w for w in self.writes[name] if not self.same_key(w.key, key)]

    def write(self, keep, key, value):
        name, adds = keep[0], keep[3] == "+="
        if not adds:
            self.writes[name] = [w for w in self.writes[name] if not self.same_key(w.key, key)]
        if adds or value is not UNDEFINED:
            self.writes[name] = [*self.writes[name], Write(key, value, self.clock)]

    def admitted(self, value):
        if self.size(value) > 1_000_000:
            raise Refused
        return value

    def size(self, value):
        if isinstance(value, Fraction) and max(abs(value), value.denominator) >= 10**1000:
            raise Refused
        if isinstance(value, dict):
            return 1 + sum(len(key) + self.size(item) for key, item in value.items())
        if isinstance(value, list):
            return 1 + sum(map(self.size, value))
        return 1 + len(value) if isinstance(value, str) else 1

    def same_key(self, a, b):
        return self.equal(a, b)

    def held(self, name, writes):
        if name not in writes:
            return UNDEFINED
        [(*_, sign, lines)] = [keep for keep in self.keeps if keep[0] == name]
        pairs = []
        for key, value, _ in writes[name]:
            if not any(self.same_key(key, other) for other, _ in pairs):
                own = [w.value for w in writes[name] if self.same_key(w.key, key)]
                pairs.append((key, self.added(own) if sign == "+=" else value))
        table = Table(pairs, self.absent(sign))
        return table if lines[0][0] else self.item(table, [])

    def absent(self, sign):
        return Fraction(0) if sign == "+=" else UNDEFINED

    def added(self, additions):
        return self.total(additions)

    def total(self, items):
        numbers = all(isinstance(item, Fraction) for item in items)
        return sum(items, Fraction(0)) if numbers else UNDEFINED

    def eval_kept(self, node, name):
        return self.held(name, self.writes)

    def eval_old(self, node, name):
        return self.held(name, self.old_writes)

    def eval_remote_kept(self, node, lifeline, name):
        return self.known(lifeline, node, self.held(name, self.writes), UNDEFINED)

    def eval_bound(self, node, name):
        return self.names[name]

    def eval_if(self, node, f, t, u):
        return self.evaluate(t if self.evaluate(f) else u)

    def eval_list(self, node, *terms):
        return self.listed([self.evaluate(term) for term in terms])

    def listed(self, items):
        return UNDEFINED if any(item is UNDEFINED for item in items) else items

    def eval_index(self, node, t, k):
        return self.item(self.evaluate(t), self.evaluate(k))

    def item(self, whole, key):
        if isinstance(whole, Table) and key is not UNDEFINED:
            return next((v for k, v in whole.pairs if self.same_key(k, key)), whole.absent)
        if isinstance(whole, dict) and isinstance(key, str):
            return whole.get(key, UNDEFINED)
        if isinstance(whole, list) and isinstance(key, Fraction) and key.denominator == 1:
            return whole[int(key)] if -len(whole) <= key < len(whole) else UNDEFINED
        return UNDEFINED

    def eval_len(self, node, t):
        return self.length(self.evaluate(t))

    def length(self, whole):
        items = whole if isinstance(whole, str) else self.pairs(whole)
        return UNDEFINED if items is None else Fraction(len(items))

    def pairs(self, whole):
        """None of what is no collection."""
        if isinstance(whole, list):
            return [(Fraction(n), item) for n, item in enumerate(whole)]
        if isinstance(whole, dict):
            return [(key, whole[key]) for key in sorted(whole)]
        return whole.pairs if isinstance(whole, Table) else None

    def alone(self, whole, pair):
        """What a loop with one name binds."""
        return pair[isinstance(whole, list)]

    def rounds(self, names, over, condition):
        def each():
            for pair in pairs:
                bound = pair if len(names) == 2 else [self.alone(whole, pair)]
                self.names.update(zip(names, bound, strict=True))
                if self.evaluate(condition):
                    yield

        pairs = self.pairs(whole := self.evaluate(over))
        return None if pairs is None else each()

    def results(self, names, over, condition, body):
        rounds = self.rounds(names, over, condition)
        return None if rounds is None else [self.evaluate(body) for _ in rounds]

    def eval_all(self, node, *loop):
        return (truths := self.results(*loop)) is not None and all(truths)

    def eval_any(self, node, *loop):
        return any(self.results(*loop) or ())

    def eval_sum(self, node, *loop):
        return UNDEFINED if (items := self.results(*loop)) is None else self.total(items)

    def occurs(self, a, b):
        if isinstance(b, Table):
            return any(self.same_key(a, key) for key, _ in b.pairs)
        return super().occurs(a, list(b) if isinstance(b, dict) else b)

    def eval_now(self, node):
        return self.clock

    def eval_instant(self, node, t):
        return self.instant(self.evaluate(t))

    def instant(self, text):
        if not (found := isinstance(text, str) and INSTANT.fullmatch(text)):
            return UNDEFINED
        date, hour, minute, second, fraction, sign, *zone = found.groups("00")
        try:
            moment = datetime.datetime.fromisoformat(date).replace(
                hour=int(hour), minute=int(minute), second=int(second), tzinfo=datetime.UTC
            )
        except ValueError:
            return UNDEFINED
        return int(moment.timestamp()) + Fraction(f"0.{fraction}") - self.ahead(sign, *zone)

    def ahead(self, sign, hours, minutes):
        return (int(hours) * 3600 + int(minutes) * 60) * (-1 if sign == "-" else 1)

    def window(self, node, seconds, goes_on, starts):
        start = self.start(self.old.get((id(node), "start")), goes_on, starts)
        self.now[id(node), "start"] = start
        return start is not None and self.is_recent(start, seconds)

    def start(self, earlier, goes_on, starts):
        return self.clock if starts else earlier if goes_on else None

    def eval_once_within(self, node, seconds, f):
        return self.window(node, seconds, True, self.evaluate(f))

    def eval_historically_within(self, node, seconds, f):
        return not self.window(node, seconds, True, not self.evaluate(f))

    def eval_since_within(self, node, seconds, f, g):
        return self.window(node, seconds, self.evaluate(f), self.evaluate(g))
