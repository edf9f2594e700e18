"""Random policies: kept names, macros and a formula that reads them, with a timed run.

Each term is drawn for a sort, such as a key or an amount, and the run gives each variable values
of its sort. So a lookup mostly finds something, and a comparison could go either way. As in
`guards`, each `Policy` has habits of its own. An untidy one also has values of the wrong sort.
"""

import datetime
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from hitherto_checker.conformance.generators.guards import ORDERS, add_messages
from hitherto_checker.conformance.generators.random_source import RandomSource
from hitherto_checker.conformance.questions import Message

FEATURES = ("collections", "kept", "time", "macros")

_Data: TypeAlias = list[Any]
_Option: TypeAlias = tuple[Callable[[], _Data], float]

_TRUE = ["const", True]
_VARIABLES = {
    "key": ["k", "k", "j"],
    "amount": ["n"],
    "keys": ["ks"],  # a list
    "prices": ["ps"],  # an object from keys to amounts
    "row": ["r"],  # an object with the fields below
    "rows": ["rs"],
    "date": ["d"],
}
_FIELDS = {"key": "k", "amount": "n", "keys": "ks"}
# What a loop over each sort binds: with one name, and with two.
_ROUNDS = {
    "keys": (["key"], ["amount", "key"]),
    "prices": (["key"], ["key", "amount"]),
    "rows": (["row"], ["amount", "row"]),
}
_RATES = {"core": 0.5, "joins": 0.5, "values": 0.7, "macros": 0.35, "arithmetic": 0.6, "time": 0.6}
_KEYS: list[list[Any]] = [["a", "b"], ["a", "b", "c"], ["b", "a", "B"]]
_TWIN_KEYS: list[list[Any]] = [[1, True, "1"], [1, 1.0, 2], [None, 0, False]]
_NESTED_KEYS: list[list[Any]] = [[[1], [True], 1], [{"a": 1, "b": 2}, {"b": 2, "a": 1}, {}]]
_DATES = ["1970-01-01", "1970-01-01T00:00:02Z", "1970-01-01 01:00:03+01:00", "1970-02-30"]
_DATES += ["1969-12-31T23:00:01-01", "1970-01-01T00:00:01.5"]


class _Name(NamedTuple):
    sort: str
    is_looped: bool  # or else a macro's parameter


_Scope: TypeAlias = Mapping[str, _Name]


@dataclass
class _Kept:
    name: str
    keys: int
    sort: str
    at: str | None
    adds: bool
    lines: list[_Data] = field(default_factory=list)


class _Macro(NamedTuple):
    name: str
    parameters: list[str]  # their sorts
    sort: str  # or "formula"
    looks_back: bool  # so no argument may be a loop's variable (G46)


class Policy:
    def __init__(self, rng: RandomSource, features: frozenset[str]) -> None:
        self.rng = rng
        # A plain policy is one lifeline's rules on its own variables, as most real ones are.
        self.plain = rng.chance(0.3)
        chosen = {name for name in sorted(features) if rng.chance(_RATES.get(name, 0.85))}
        chosen.add(rng.pick([name for name in FEATURES if name in features]))
        self.has = (chosen - ({"core", "structures"} if self.plain else set())).__contains__
        self.lifelines = ["A", "B", "C"][: rng.between(2, 3) if self.has("core") else 1]
        self.untidy = not self.plain and self.has("values") and rng.chance(0.35)
        self.keys: list[Any] = rng.pick([[0, 1], [0, 1, 2]])
        self.amounts: list[Any] = rng.pick([[0, 1, 2], [1, 2, 3], [-1, 1, 2]])
        self.tick: int | Decimal = 1
        if self.has("values"):
            odd = (_TWIN_KEYS + _NESTED_KEYS * self.has("structures")) * self.untidy
            self.keys = rng.pick([self.keys, *_KEYS, *odd])
            if not self.plain and rng.chance(0.3):
                self.amounts, self.tick = [0.1, 0.2, 0.3], Decimal("0.1")
        self.nested = self.has("structures") and self.has("collections")
        self._kept: list[_Kept] = []
        self._readable: list[_Kept] = []  # those whose lines are all written
        self._macros: list[_Macro] = []
        self._sorts: dict[str, str] = {}  # of the variables that are read
        self._looks_back = self._timed = False

    def question(self) -> Message:
        rng = self.rng
        count = rng.pick([1, 1, 2, 3]) * self.has("kept")
        self._kept = [self._heading(name) for name in "tuv"[:count]]
        macros, kept = [], []
        for one in self._kept:
            macros += [self._macro()] if self.has("macros") and rng.chance(0.4) else []
            kept.append(self._keep(one))
        macros += [self._macro() for _ in range(rng.between(1, 2) * self.has("macros"))]
        formula = self._formula(rng.pick([0, 0, 1, 1, 2] if kept else [1, 1, 2, 3]), {}, aimed=True)
        declared = {key: data for key, data in (("macros", macros), ("kept", kept)) if data}
        trace = list(self._run(rng.between(4, 12) + 8 * self.has("core")))
        return {"op": "verdicts", **declared, "formula": formula, "trace": trace}

    def _choose(self, options: Sequence[_Option]) -> _Data:
        return self.rng.weighted(options)()

    def _heading(self, name: str) -> _Kept:
        rng = self.rng
        keys = rng.pick([0, 1, 1, 1, 2]) * self.has("collections")
        sorts = ["amount", "amount", "key", *["row", "row", "keys"] * self.nested]
        sorts += ["moment"] * (self.has("time") and not self.plain)
        at = rng.pick(self.lifelines) if self.has("core") and rng.chance(0.5) else None
        adds = rng.chance(0.4)
        return _Kept(name, keys, "amount" if adds else rng.pick(sorts), at, adds)

    def _keep(self, kept: _Kept) -> _Data:
        rng = self.rng
        within = self._seconds() if self.has("time") and rng.chance(0.65) else None
        for word in rng.pick(["k", "k", "k", "kd", "kd", "dk", "kk", "kdk"]):
            scope: _Scope = {}
            loops: list[_Data] = []
            while word == "k" and len(loops) < 2 and self._may_loop(0.25):
                loop, scope = self._loop(0, scope, tables=False)
                loops.append(loop)
            keys = [self._term("key", 0, scope) for _ in range(kept.keys)]
            value = self._term(kept.sort, rng.below(2), scope) if word == "k" else None
            always = word == "k" and not kept.lines and rng.chance(0.3)
            kept.lines.append([keys, value, loops, _TRUE if always else self._condition(scope)])
        self._readable.append(kept)
        return [kept.name, kept.at, within, "+=" if kept.adds else "=", kept.lines]

    def _may_loop(self, rate: float) -> bool:
        return self.has("collections") and not self.plain and self.rng.chance(rate)

    def _macro(self) -> _Data:
        rng = self.rng
        sort = rng.pick(["formula", "formula", "amount", "key", *["row"] * self.nested])
        sorts = ["key", "amount", *["keys", "row"] * self.nested]
        taken = rng.picks(sorts, rng.between(sort == "formula", 2))
        scope = {name: _Name(one, False) for name, one in zip("ba", taken, strict=False)}
        self._looks_back = False
        body = self._formula(1, scope) if sort == "formula" else self._term(sort, 1, scope)
        self._macros.append(_Macro(f"f{len(self._macros)}", taken, sort, self._looks_back))
        return [self._macros[-1].name, list(scope), body]

    def _calls(self, sort: str, scope: _Scope, weight: float) -> Iterator[_Option]:
        def call() -> _Data:
            macro = self.rng.pick(fitting)
            inner = self._elsewhere(scope) if macro.looks_back else scope
            arguments = [self._term(one, 0, inner, calls=False) for one in macro.parameters]
            return ["call" if sort == "formula" else "term_call", macro.name, *arguments]

        if fitting := [macro for macro in self._macros if macro.sort == sort]:
            yield call, weight

    def _elsewhere(self, scope: _Scope) -> _Scope:
        self._looks_back = True
        return {name: one for name, one in scope.items() if not one.is_looped}

    def _seconds(self) -> int | Decimal:
        self._timed = True
        return self.rng.pick([0, 1, 2, 2, 3, 3, 5]) * self.tick

    def _condition(self, scope: _Scope) -> _Data:
        """Mostly one that holds at some events, whatever else is drawn."""
        if self.rng.chance(0.08 if self.plain else 0.25):
            return self._formula(self.rng.below(2), scope)
        return self._flag()

    def _flag(self) -> _Data:
        name = self.rng.pick("pq")
        self._sorts[name] = "flag"
        return ["cmp", "==", ["var", name], ["lit", self.rng.below(2)]]

    def _formula(self, depth: int, scope: _Scope, *, aimed: bool = False) -> _Data:
        """If `aimed`, it reads a kept name, or has a window or a loop, wherever it can."""
        rng, has = self.rng, self.has
        if not depth:
            return self._atom(scope, aimed)

        def joined(word: str, *first: Any, inner: _Scope = scope) -> _Data:
            parts = [self._formula(depth - 1, inner, aimed=aimed), self._condition(inner)]
            return [word, *first, *(parts if rng.chance(0.5) else parts[::-1])]

        def past(word: str, *first: Any) -> _Data:
            if word.startswith("since"):
                return joined(word, *first, inner=self._elsewhere(scope))
            return [word, *first, self._formula(depth - 1, self._elsewhere(scope), aimed=aimed)]

        windows = ["once_within", "historically_within", "since_within"]
        return self._choose(
            [
                (lambda: joined(rng.pick(["and", "or", "implies"])), 2),
                (lambda: ["not", self._formula(depth - 1, scope, aimed=aimed)], 0.5),
                (lambda: past(rng.pick(["prev", "prev", "since", "once", "historically"])), 1.5),
                (lambda: past(rng.pick(windows), self._seconds()), 6 * has("time")),
                (lambda: past("at", rng.pick(self.lifelines)), 2 * has("core")),
                (lambda: past("seen"), 0.4 * has("core")),
                (lambda: self._quantified(depth, scope), 5 * self._may_loop(1)),
                *self._calls("formula", scope, 6),
            ]
        )

    def _quantified(self, depth: int, scope: _Scope) -> _Data:
        loop, inner = self._loop(depth - 1, scope)
        return [self.rng.pick(["all", "any"]), *loop, self._formula(depth - 1, inner)]

    def _loop(self, depth: int, scope: _Scope, *, tables: bool = True) -> tuple[_Data, _Scope]:
        rng = self.rng
        if tables and (table := self._table()) and rng.chance(0.5):
            over, key = self._reference(table), "key" if table.keys == 1 else "keys"
            sorts = rng.pick([[key], [key, table.sort]])
        else:
            sort = rng.pick(["keys", *["prices", "rows"] * self.nested])
            over = self._term("amount" if self.untidy and rng.chance(0.1) else sort, depth, scope)
            sorts = rng.pick(_ROUNDS[sort])
        # These hide a parameter, an outer loop's variable, or a variable of the run.
        names = rng.pick([["a", "b"], ["b", "c"], ["c", "k"]])[-len(sorts) :]
        inner = {**scope, **{n: _Name(sort, True) for n, sort in zip(names, sorts, strict=True)}}
        return [names, over, self._atom(inner) if rng.chance(0.3) else _TRUE], inner

    def _table(self) -> _Kept | None:
        tables = [kept for kept in self._readable if kept.keys]
        return self.rng.pick(tables) if tables else None

    def _atom(self, scope: _Scope, aimed: bool = False) -> _Data:
        rng, has = self.rng, self.has
        simple = ["key", "amount", "amount", *["moment"] * (has("time") and not self.plain)]
        if scope and rng.chance(0.8):
            name = rng.pick(list(scope)[-2:])
            return self._test(["bound", name], scope[name].sort, scope)
        options: list[_Option] = [
            (self._flag, 0 if aimed and (self._readable or self._macros) else 2),
            (lambda: self._test(self._term(s := rng.pick(simple), 1, scope), s, scope), 2),
            *self._calls("formula", scope, 5),
        ]
        for sort in ("key", "amount", "row") if aimed else ():
            for call, _ in self._calls(sort, scope, 1):
                options.append((partial(self._test_of, call, sort, scope), 4))
        if self._may_loop(1) and not scope:
            options.append((lambda: self._quantified(1, scope), 1))
            if has("text") and self.nested:
                options.append((lambda: self._search(self._term("prices", 0, scope), 1, scope), 1))
        if self._readable:
            kept, weight = rng.pick([*self._readable, self._readable[-1]]), 12 if aimed else 2
            options.append((lambda: self._test(self._read(kept, scope), kept.sort, scope), weight))
            if kept.keys:
                table = self._reference(kept)
                options += [
                    (lambda: self._search(table, kept.keys, scope), weight / 2 * has("text")),
                    (lambda: self._test(["len", table], "count", scope), weight / 4),
                ]
        return self._choose(options)

    def _search(self, whole: _Data, keys: int, scope: _Scope) -> _Data:
        return ["cmp", self.rng.pick(["in", "not in"]), self._key(keys, scope), whole]

    def _key(self, keys: int, scope: _Scope) -> _Data:
        parts = [self._term("key", 0, scope, calls=False) for _ in range(keys)]
        return parts[0] if keys == 1 else ["list", *parts]

    def _test(self, term: _Data, sort: str, scope: _Scope) -> _Data:
        rng = self.rng
        if self.has("structures") and rng.chance(0.12):
            return ["defined", term]
        match sort:
            case "count":
                return ["cmp", rng.pick(ORDERS), term, ["lit", rng.between(1, 2)]]
            case "row" if rng.chance(0.85):
                part = rng.pick(list(_FIELDS))
                return self._test(["index", term, ["lit", _FIELDS[part]]], part, scope)
            case "keys" if rng.chance(0.8):
                if self.has("text") and rng.chance(0.5):
                    return self._search(term, 1, scope)
                return self._test(["index", term, ["lit", rng.between(-2, 1)]], "key", scope)
            case "moment" if self.has("arithmetic") and rng.chance(0.6):
                age = ["arith", "-", ["now"], term]
                return ["cmp", rng.pick(ORDERS), age, ["lit", self._seconds()]]
            case "moment":
                return ["cmp", rng.pick(ORDERS), term, ["lit", self._seconds() * 2]]
        symbol = rng.pick(ORDERS if sort == "amount" else ["==", "!="])
        other = self._literal(sort) if sort == "amount" and rng.chance(0.6) else None
        other = other or self._term(sort, 0, scope, calls=False)
        return ["cmp", symbol, term, self._literal(sort) if other == term else other]

    def _test_of(self, make: Callable[[], _Data], sort: str, scope: _Scope) -> _Data:
        return self._test(make(), sort, scope)

    def _literal(self, sort: str) -> _Data:
        scalars = [key for key in self.keys if not isinstance(key, dict)] or [0]
        return ["lit", self.rng.pick(self.amounts if sort == "amount" else scalars)]

    def _reference(self, kept: _Kept) -> _Data:
        rng = self.rng
        if kept not in self._readable or rng.chance(0.15):
            return ["old", kept.name]
        if self.has("core") and rng.chance(0.8 if kept.at else 0.4):
            owner = kept.at if kept.at and rng.chance(0.9) else rng.pick(self.lifelines)
            return ["remote_kept", owner, kept.name]
        return ["kept", kept.name]

    def _read(self, kept: _Kept, scope: _Scope) -> _Data:
        whole = self._reference(kept)
        return ["index", whole, self._key(kept.keys, scope)] if kept.keys else whole

    def _variable(self, sort: str) -> _Data:
        rng = self.rng
        if sort == "moment":
            self._timed = True
            dated = self.has("values") and rng.chance(0.25)
            return ["instant", self._variable("date")] if dated else ["now"]
        if sort == "keys" and not (self.has("structures") and rng.chance(0.85)):
            return ["list", self._variable("key"), self._variable("key")]
        self._sorts[name := rng.pick(_VARIABLES[sort])] = sort
        if self.has("core") and rng.chance(0.12):
            return ["remote", rng.pick(self.lifelines), name]
        return ["var", name]

    def _term(self, sort: str, depth: int, scope: _Scope, *, calls: bool = True) -> _Data:
        rng = self.rng
        options: list[_Option] = [(lambda: self._variable(sort), 5)]
        if sort in ("key", "amount"):
            options.append((lambda: self._literal(sort), 0.5))
        if names := [name for name, one in scope.items() if one.sort == sort]:
            options.append((lambda: ["bound", rng.pick(names)], 15))
        if sort in _FIELDS and (rows := [name for name, one in scope.items() if one.sort == "row"]):
            options.append((lambda: ["index", ["bound", rows[-1]], ["lit", _FIELDS[sort]]], 15))
        if calls:
            options += self._calls(sort, scope, 4)
        if depth and not self.plain:
            options += self._compounds(sort, depth - 1, scope)
        return self._choose(options)

    def _compounds(self, sort: str, depth: int, scope: _Scope) -> Iterator[_Option]:
        rng = self.rng

        def term(of: str = sort) -> _Data:
            return self._term(of, depth, scope)

        def total() -> _Data:
            loop, inner = self._loop(depth, scope)
            return ["sum", *loop, self._term("amount", depth, inner)]

        def item(of: str) -> _Data:
            odd = self.untidy and rng.chance(0.4)
            return ["index", term(of), term("key") if odd else ["lit", rng.between(-2, 2)]]

        if fitting := [kept for kept in self._kept if kept.sort == sort]:
            yield lambda: self._read(rng.pick(fitting), scope), 5
        if sort == "amount" and self.has("arithmetic"):
            yield lambda: ["arith", rng.pick("++-*"), self._term(sort, 1, scope), term()], 2
        if not self.has("collections"):
            return
        yield lambda: ["if", self._condition(scope), term(), term()], 2
        if sort == "key":
            yield lambda: item("keys"), 4
        if sort == "amount":
            yield total, 4
            yield lambda: ["len", term(rng.pick(["keys", "key", *["prices"] * self.nested]))], 2
            yield lambda: ["index", term("prices"), term("key")], 2 * self.nested
        if sort == "row":
            yield lambda: item("rows"), 2
        if sort in _FIELDS:
            yield lambda: ["index", term("row"), ["lit", _FIELDS[sort]]], self.nested

    def _value(self, sort: str) -> Any:
        rng = self.rng
        if self.untidy and sort != "flag" and rng.chance(0.12):
            return rng.pick([None, True, "1", "ab", "\U00010000", 0.5, *[[], {}] * self.nested])
        match sort:
            case "keys" | "rows":
                return [self._value(sort.removesuffix("s")) for _ in range(rng.below(4))]
            case "prices":
                names = [str(key) for key in rng.picks(self.keys, rng.below(4))]
                return {name: self._value("amount") for name in names}
            case "row":
                return {name: self._value(of) for of, name in _FIELDS.items() if rng.chance(0.9)}
        return rng.pick(
            {"flag": [0, 1], "key": self.keys, "amount": self.amounts, "date": _DATES}[sort]
        )

    def _run(self, length: int) -> Iterator[Message]:
        rng, causal = self.rng, self.has("core")
        travelling: list[str] = []
        rate = rng.pick([1, 0.8, 0.5]) if causal else 1
        clock = _Clock(self)
        for n in range(1, length + 1):
            line: Message = {"lifeline": rng.pick(self.lifelines)}
            if causal:
                add_messages(rng, line, travelling, f"m{n}", joins=self.has("joins"))
            if self._timed and (time := clock.read(line["lifeline"])) is not None:
                line["time"] = time
            names = [name for name in sorted(self._sorts) if rng.chance(rate)]
            yield line | ({"set": {n: self._value(self._sorts[n]) for n in names}} if names else {})


def with_burst(rng: RandomSource, question: Message) -> Message:
    """An early event is followed by dozens at its time, so a window fills and then empties.

    A monitor may keep a long window quite differently from a short one.
    """
    trace = question["trace"]
    place = rng.below(len(trace) // 2)
    shared = {key: value for key, value in trace[place].items() if key in ("lifeline", "time")}
    burst = [shared | {"set": rng.pick(trace).get("set", {})} for _ in range(rng.between(20, 70))]
    return question | {"trace": [*trace[: place + 1], *burst, *trace[place + 1 :]]}


class _Clock:
    """Its steps are of the size of the windows, so an age is often exactly a window's length."""

    def __init__(self, policy: Policy) -> None:
        rng = self._rng = policy.rng
        self._tick, self._ticks = policy.tick, 0
        self._steps = rng.pick([[1], [0, 1, 1, 2], [0, 0, 1, 3], [0, 1, 2, 6], [-3, -1, 1, 2, 4]])
        self._skews = {name: rng.pick([0, 0, 0, 4, -4]) for name in policy.lifelines}
        self._in_text = policy.has("values") and not policy.plain and rng.chance(0.15)
        self._stopped = rng.pick(policy.lifelines) if rng.chance(0.04) else None

    def read(self, lifeline: str) -> int | Decimal | str | None:
        self._ticks += self._rng.pick(self._steps)
        if lifeline == self._stopped and self._rng.chance(0.3):
            return None
        seconds = (self._ticks + self._skews[lifeline]) * self._tick
        if not self._in_text:
            return seconds
        zone = datetime.timezone(datetime.timedelta(minutes=self._rng.pick([0, 60, -90])))
        start = datetime.datetime.fromtimestamp(0, zone)
        return (start + datetime.timedelta(milliseconds=int(seconds * 1000))).isoformat()
