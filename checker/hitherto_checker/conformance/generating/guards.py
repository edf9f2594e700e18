"""Formulas and runs. They share a small vocabulary, so that comparisons are often true."""

import itertools
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any

from hitherto_checker.conformance.generating.aims import ORDERS, PATTERNS, News, choose_aim
from hitherto_checker.conformance.generating.dice import Dice
from hitherto_checker.conformance.wire import Message
from hitherto_spec.guards.syntax import OPERATORS, Arithmetic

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
    one for one in OPERATORS.values() if one.arity for _ in range(_WEIGHTS.get(one.word, 1))
]
_ARITHMETIC = [word for word, one in OPERATORS.items() if one.node is Arithmetic]


class Vocabulary:
    """Each instance has habits of its own: an even mix would test everything a little."""

    def __init__(self, dice: Dice, features: frozenset[str], *, shared: bool = False) -> None:
        """With `shared`, it uses what any other instance does, for formulas and runs made apart."""
        self.dice = dice
        self.aim = None if shared else choose_aim(dice, features)
        self.busy = isinstance(self.aim, News)  # long runs, and more events on A
        self.features = frozenset(
            name
            for name in sorted(features)
            if shared or dice.chance({"core": 0.9, "joins": 0.6, "values": 0.5}.get(name, 0.3))
        )
        self.causal = self.busy or "core" in self.features
        count = 3 if shared else dice.pick([2, 3, 3, 4])
        self.lifelines = ["A", "B", "C", "D"][: count if self.causal else 1]
        self.names = ["x", "y"][: 2 if shared else dice.between(1, 2)]
        self.scalars: list[Any] = (
            [0, 1, 2] if shared else dice.pick([[0, 1], [0, 1, 2], [-1, 2, 10]])
        )
        if "values" in self.features:
            everything = [value for family in _VALUES[:4] * 2 + _VALUES[4:] for value in family]
            self.scalars = everything if shared else dice.pick(_VALUES)
        self.paths = list(self.names)
        if "structures" in self.features:
            self.paths += ["x.a", "x.a", "x.b", "x.a.b"]
        allowed = self.features | {"core"} if self.causal else self.features
        compounds = [one for one in _COMPOUNDS if allowed.issuperset(one.features)]
        self._compounds = sorted(compounds, key=lambda one: one.features)  # the plainest first

    def value(self, depth: int = 2, objects: bool = True) -> Any:
        dice = self.dice
        if not (depth and "structures" in self.features and dice.chance(0.4)):
            return dice.pick(self.scalars)
        if objects and dice.chance(0.6):
            return {key: self.value(depth - 1) for key in dice.pick(["a", "ab", "ba", "b", ""])}
        return [self.value(depth - 1, objects) for _ in range(dice.between(0, 2))]

    def formula(self, depth: int) -> list[Any]:
        dice = self.dice
        if self.aim:
            return self.aim.formula()
        if not depth:
            return self._atom()
        operator = dice.pick(self._compounds)
        word, deep = operator.word, self.formula(depth - 1)
        if word == "at":
            return ["at", dice.pick(self.lifelines), deep]
        if operator.arity == 1:
            return [word, deep]
        other = self.formula(dice.below(depth))
        return [word, other, deep] if dice.chance(0.5) else [word, deep, other]

    def _atom(self) -> list[Any]:
        dice, has = self.dice, self.features.__contains__
        options = [("cmp", 12), ("const", 1), ("on", self.causal), ("in", 6 * has("text"))]
        options += [("defined", 3 * has("structures")), ("matches", 5 * has("regex"))]
        match dice.weighted(options):
            case "const":
                return ["const", dice.chance(0.5)]
            case "on":
                return ["on", dice.pick(self.lifelines)]
            case "defined":
                return ["defined", self._term()]
            case "matches":
                return ["matches", self._term(), dice.pick(PATTERNS)]
            case "in":
                return ["cmp", dice.pick(["in", "not in"]), self._side(), self._side()]
        sides = [self._term(), self._side()]
        return ["cmp", dice.pick(ORDERS), *(sides[::-1] if dice.chance(0.15) else sides)]

    def _side(self) -> list[Any]:
        return self._term() if self.dice.chance(0.4) else ["lit", self.value(objects=False)]

    def _term(self) -> list[Any]:
        dice = self.dice
        if "arithmetic" in self.features and dice.chance(0.35):
            other = self._reading() if dice.chance(0.5) else ["lit", self.value(objects=False)]
            return ["arith", dice.pick(_ARITHMETIC), self._term(), other]
        return self._reading()

    def _reading(self) -> list[Any]:
        dice = self.dice
        where = [dice.pick(self.lifelines)] if self.causal and dice.chance(0.4) else []
        if "text" in self.features and dice.chance(0.3):
            return ["remote_event", *where] if where else ["event"]
        return ["remote" if where else "var", *where, dice.pick(self.paths)]

    def run(self, length: int) -> list[Message]:
        """Of `length` events, or of more if news must travel."""
        return list(itertools.islice(self.events(), length + _TIME_FOR_NEWS * self.busy))

    def events(self) -> Iterator[Message]:
        """Messages overtake each other, are relayed, and are lost."""
        dice = self.dice
        travelling: list[str] = []
        for n in itertools.count(1):
            line: Message = {"lifeline": dice.pick(["A"] * self.busy + self.lifelines)}
            if self.causal:
                self._add_messages(line, travelling, f"m{n}")
            yield line | (self.aim.update() if self.aim else self._update())

    def _update(self) -> Message:
        update: Message = {}
        if names := self._updated():
            update["set"] = {name: self.value() for name in names}
        if "text" in self.features and self.dice.chance(0.5):
            update["event"] = self.dice.pick(["a", "ab", "b", ""])
        return update

    def _updated(self) -> Sequence[str]:
        if not self.causal:
            return self.names
        dotted = ["x.a"] if "structures" in self.features and self.dice.chance(0.15) else []
        return [name for name in self.names if self.dice.chance(0.45)] + dotted

    def _add_messages(self, line: Message, travelling: list[str], name: str) -> None:
        dice, joins = self.dice, "joins" in self.features
        if travelling and dice.chance(0.45):
            count = dice.pick([1, 1, 2, 3]) if joins else 1
            messages = list(dict.fromkeys(dice.picks(travelling[::-1], count)))
            line["recv"] = messages if len(messages) > 1 else messages[0]
            if not (joins and dice.chance(0.4)):
                travelling[:] = [message for message in travelling if message not in messages]
        if (joins or "recv" not in line) and dice.chance(0.6):
            line["send"] = name
            travelling.append(name)
