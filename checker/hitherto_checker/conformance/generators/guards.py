"""Random formulas and runs. They share a small vocabulary, so that comparisons are often true.

This is swarm testing: each `Vocabulary` leaves out some features, so that the rest meet often. Or
it has a `Target`, one small formula with the updates likeliest to expose one kind of fault.
"""

import itertools
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any

from hitherto_checker.conformance.generators.random_source import RandomSource
from hitherto_checker.conformance.questions import Message
from hitherto_spec.guards.syntax import CONNECTIVES, OPERATORS, Arithmetic, Memory

ORDERS = ["==", "!=", "==", "<", "<=", ">", ">="]
PATTERNS = ["a", "^a$", "^a", "b$", "", "a.", "[0-9]", "A"]
# Pairs that are equal, or in order, to one who is careless.
_TWINS: list[list[Any]] = [
    [1, True],
    [False, True],
    [0, None],
    [1, "1"],
    ["a", "A"],
    ["é", "e\u0301"],
    ["\uffff", "\U00010000"],
    [2**53, 2**53 + 1],
    [0.1, Decimal("0.10000000000000000001")],
]
_OPERANDS: list[list[Any]] = [[0.1, 0.2, 0.3], [2**53, 1, 0], ["a", "", 1], [True, 1, None]]
_LOCAL_PAST = [
    one for one in CONNECTIVES.values() if one.remembers is not Memory.NOTHING and not one.features
]
_X, _Y = ["var", "x"], ["var", "y"]
# The same, for one whose integers are too narrow, or are floats.
_WIDE = [[0, 256], [0, 65_536], [1, 32_768], [2**24, 2**24 + 1], [-999_999_999, 999_999_999]]


class Target:
    """One small formula, and the updates that try it hardest.

    In a random formula a fault must be both reached and not masked, which is rare.
    """

    def __init__(self, rng: RandomSource, features: frozenset[str]) -> None:
        self.rng = rng
        self.has = features.__contains__

    def formula(self) -> list[Any]:
        raise NotImplementedError

    def update(self) -> Message:
        raise NotImplementedError


class News(Target):
    def formula(self) -> list[Any]:
        here, there = (["cmp", "==", x, ["lit", 1]] for x in (_X, ["remote", "A", "x"]))
        rare = ["and", ["on", "A"], ["and", here, ["prev", here]]]
        both = ["cmp", "==", ["remote", "A", "x"], ["remote", "B", "x"]]
        options: list[Any] = [there, ["at", "A", here], both, ["prev", there], ["at", "B", there]]
        return self.rng.pick([*options, ["seen", rare], ["seen", rare]])

    def update(self) -> Message:
        return {"set": {"x": self.rng.below(2)}}


class _Histories(Target):
    """A temporal operand that its neighbour often makes needless."""

    def formula(self) -> list[Any]:
        rng = self.rng
        x, y = (["cmp", "==", term, ["lit", 1]] for term in (_X, _Y))
        past = rng.pick(
            [[one.word, y] if one.arity == 1 else [one.word, x, y] for one in _LOCAL_PAST]
        )
        operands = [past, x] if rng.chance(0.3) else [x, past]
        return [rng.pick(["and", "or", "implies", "since"]), *operands]

    def update(self) -> Message:
        return {"set": {name: self.rng.below(2) for name in "xy"}}


class _Comparisons(Target):
    def formula(self) -> list[Any]:
        return ["cmp", self.rng.pick(ORDERS), _X, _Y]

    def update(self) -> Message:
        rng = self.rng
        x, y = rng.picks(rng.pick(_TWINS * 2 * self.has("values") + _WIDE), 2)
        if self.has("structures") and rng.chance(0.3):
            x, y = rng.pick([([x], [y]), ({"a": x, "b": 0}, {"b": 0, "a": y})])
        return {"set": {"x": x, "y": y}}


class _Sums(Target):
    def formula(self) -> list[Any]:
        left = ["arith", self.rng.pick("++-*"), _X, _Y]
        return ["cmp", self.rng.pick(["==", "!=", ">"]), left, ["var", "z"]]

    def update(self) -> Message:
        family = self.rng.pick(_OPERANDS) if self.has("values") else [0, 1, 2]
        return {"set": dict(zip("xyz", self.rng.picks(family, 3), strict=True))}


class _Searches(Target):
    def formula(self) -> list[Any]:
        if self.has("regex") and (not self.has("text") or self.rng.chance(0.5)):
            return ["matches", _Y, self.rng.pick(PATTERNS)]
        return ["cmp", self.rng.pick(["in", "not in"]), _X, _Y]

    def update(self) -> Message:
        wholes: list[Any] = ["a", "ab", "ba", "A1", 1]
        wholes += [["a"], [True], {"a": 1}] * self.has("structures")
        return {"set": {"x": self.rng.pick(["a", "a", "", 1]), "y": self.rng.pick(wholes)}}


class _Paths(Target):
    def formula(self) -> list[Any]:
        path = ["var", self.rng.pick(["x.a.b", "x.a.b", "x.a"])]
        return ["defined", path] if self.rng.chance(0.5) else ["cmp", "==", path, ["lit", 1]]

    def update(self) -> Message:
        inner: list[Any] = [1, {"b": 1}, {"b": 0}, {}, [1], *[None] * self.has("values")]
        updates = {"x": {"a": self.rng.pick(inner)}, "x.a": self.rng.pick(inner)}
        kept = [name for name in updates if not self.has("core") or self.rng.chance(0.6)]
        return {"set": {name: updates[name] for name in kept}} if kept else {}


class _Labels(Target):
    def formula(self) -> list[Any]:
        remote = self.has("core") and self.rng.chance(0.5)
        label = ["remote_event", "A"] if remote else ["event"]
        return ["cmp", "==", label, ["lit", self.rng.pick(["a", ""])]]

    def update(self) -> Message:
        return {"event": self.rng.pick("ab")} if self.rng.chance(0.5) else {}


def choose_target(rng: RandomSource, features: frozenset[str]) -> Target | None:
    has = features.__contains__
    options: list[tuple[type[Target] | None, float]] = [
        (None, 14),
        (_Histories, 2),
        (News, 7 * has("core")),
        (_Comparisons, 1 + 4 * (has("values") or has("structures"))),
        (_Sums, 2 * has("arithmetic")),
        (_Searches, 2 * (has("values") and (has("text") or has("regex")))),
        (_Paths, has("structures")),
        (_Labels, has("values") and has("text")),
    ]
    target = rng.weighted(options)
    return target(rng, features) if target else None


# Families whose members are easily taken for one another.
_VALUES: list[list[Any]] = [
    [0, 1, True, False],
    [0, None, "", False],
    [1, "1", 1.0, 1.5, 2],
    ["a", "ab", "b", "A", ""],
    ["10", "9", 10, 9],
    ["\uffff", "\U00010000", "é", "e\u0301", "z"],
    [0.1, 0.2, 0.3, Decimal("0.30000000000000004"), Decimal("0.10000000000000000001")],
    [2**53, 2**53 + 1, 10**23, Decimal("1E+23"), -1],
]
_TIME_FOR_NEWS = 12  # events
_WEIGHTS = {"since": 2, "at": 3, "seen": 2, "iff": 0}  # others have 1. No question has `iff` (C5)
_COMPOUNDS = [
    one
    for one in OPERATORS.values()
    if one.word in CONNECTIVES or one.word == "at"
    for _ in range(_WEIGHTS.get(one.word, 1))
]
_ARITHMETIC = [word for word, one in OPERATORS.items() if one.node is Arithmetic]


class Vocabulary:
    """Each instance has habits of its own: an even mix would test everything a little."""

    def __init__(
        self, rng: RandomSource, features: frozenset[str], *, shared: bool = False
    ) -> None:
        """With `shared`, it uses what any other instance does, for formulas and runs made apart."""
        self.rng = rng
        self.target = None if shared else choose_target(rng, features)
        self.busy = isinstance(self.target, News)  # long runs, and more events on A
        self.features = frozenset(
            name
            for name in sorted(features)
            if shared or rng.chance({"core": 0.9, "joins": 0.6, "values": 0.5}.get(name, 0.3))
        )
        self.causal = self.busy or "core" in self.features
        count = 3 if shared else rng.pick([2, 3, 3, 4])
        self.lifelines = ["A", "B", "C", "D"][: count if self.causal else 1]
        self.names = ["x", "y"][: 2 if shared else rng.between(1, 2)]
        self.scalars: list[Any] = (
            [0, 1, 2] if shared else rng.pick([[0, 1], [0, 1, 2], [-1, 2, 10]])
        )
        if "values" in self.features:
            everything = [value for family in _VALUES[:4] * 2 + _VALUES[4:] for value in family]
            self.scalars = everything if shared else rng.pick(_VALUES)
        self.paths = list(self.names)
        if "structures" in self.features:
            self.paths += ["x.a", "x.a", "x.b", "x.a.b"]
        allowed = self.features | {"core"} if self.causal else self.features
        compounds = [one for one in _COMPOUNDS if allowed.issuperset(one.features)]
        self._compounds = sorted(compounds, key=lambda one: one.features)  # the plainest first

    def value(self, depth: int = 2, objects: bool = True) -> Any:
        rng = self.rng
        if not (depth and "structures" in self.features and rng.chance(0.4)):
            return rng.pick(self.scalars)
        if objects and rng.chance(0.6):
            return {key: self.value(depth - 1) for key in rng.pick(["a", "ab", "ba", "b", ""])}
        return [self.value(depth - 1, objects) for _ in range(rng.between(0, 2))]

    def formula(self, depth: int) -> list[Any]:
        rng = self.rng
        if self.target:
            return self.target.formula()
        if not depth:
            return self._atom()
        operator = rng.pick(self._compounds)
        word, deep = operator.word, self.formula(depth - 1)
        if word == "at":
            return ["at", rng.pick(self.lifelines), deep]
        if operator.arity == 1:
            return [word, deep]
        other = self.formula(rng.below(depth))
        return [word, other, deep] if rng.chance(0.5) else [word, deep, other]

    def _atom(self) -> list[Any]:
        rng, has = self.rng, self.features.__contains__
        options = [("cmp", 12), ("const", 1), ("on", self.causal), ("in", 6 * has("text"))]
        options += [("defined", 3 * has("structures")), ("matches", 5 * has("regex"))]
        match rng.weighted(options):
            case "const":
                return ["const", rng.chance(0.5)]
            case "on":
                return ["on", rng.pick(self.lifelines)]
            case "defined":
                return ["defined", self._term()]
            case "matches":
                return ["matches", self._term(), rng.pick(PATTERNS)]
            case "in":
                return ["cmp", rng.pick(["in", "not in"]), self._side(), self._side()]
        sides = [self._term(), self._side()]
        return ["cmp", rng.pick(ORDERS), *(sides[::-1] if rng.chance(0.15) else sides)]

    def _side(self) -> list[Any]:
        return self._term() if self.rng.chance(0.4) else ["lit", self.value(objects=False)]

    def _term(self) -> list[Any]:
        rng = self.rng
        if "arithmetic" in self.features and rng.chance(0.35):
            other = self._reading() if rng.chance(0.5) else ["lit", self.value(objects=False)]
            return ["arith", rng.pick(_ARITHMETIC), self._term(), other]
        return self._reading()

    def _reading(self) -> list[Any]:
        rng = self.rng
        where = [rng.pick(self.lifelines)] if self.causal and rng.chance(0.4) else []
        if "text" in self.features and rng.chance(0.3):
            return ["remote_event", *where] if where else ["event"]
        return ["remote" if where else "var", *where, rng.pick(self.paths)]

    def run(self, length: int) -> list[Message]:
        """Of `length` events, or of more if news must travel."""
        return list(itertools.islice(self.events(), length + _TIME_FOR_NEWS * self.busy))

    def events(self) -> Iterator[Message]:
        """Messages overtake each other, are relayed, and are lost."""
        rng = self.rng
        travelling: list[str] = []
        for n in itertools.count(1):
            line: Message = {"lifeline": rng.pick(["A"] * self.busy + self.lifelines)}
            if self.causal:
                add_messages(rng, line, travelling, f"m{n}", joins="joins" in self.features)
            yield line | (self.target.update() if self.target else self._update())

    def _update(self) -> Message:
        update: Message = {}
        if names := self._updated():
            update["set"] = {name: self.value() for name in names}
        if "text" in self.features and self.rng.chance(0.5):
            update["event"] = self.rng.pick(["a", "ab", "b", ""])
        return update

    def _updated(self) -> Sequence[str]:
        if not self.causal:
            return self.names
        dotted = ["x.a"] if "structures" in self.features and self.rng.chance(0.15) else []
        return [name for name in self.names if self.rng.chance(0.45)] + dotted


def add_messages(
    rng: RandomSource, line: Message, travelling: list[str], name: str, *, joins: bool
) -> None:
    """Lets `line` receive some of the `travelling` messages, and send one of this `name`."""
    if travelling and rng.chance(0.45):
        count = rng.pick([1, 1, 2, 3]) if joins else 1
        messages = list(dict.fromkeys(rng.picks(travelling[::-1], count)))
        line["recv"] = messages if len(messages) > 1 else messages[0]
        if not (joins and rng.chance(0.4)):
            travelling[:] = [message for message in travelling if message not in messages]
    if (joins or "recv" not in line) and rng.chance(0.6):
        line["send"] = name
        travelling.append(name)
