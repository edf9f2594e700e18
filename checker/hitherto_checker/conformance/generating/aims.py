"""Questions that are aimed at one kind of fault."""

from decimal import Decimal
from typing import Any

from hitherto_checker.conformance.generating.dice import Dice
from hitherto_checker.conformance.wire import Message
from hitherto_spec.guards.syntax import CONNECTIVES, Memory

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


class Aim:
    """One small formula, and the updates that try it hardest.

    In a random formula a fault must be both reached and not masked, which is rare.
    """

    def __init__(self, dice: Dice, features: frozenset[str]) -> None:
        self.dice = dice
        self.has = features.__contains__

    def formula(self) -> list[Any]:
        raise NotImplementedError

    def update(self) -> Message:
        raise NotImplementedError


class News(Aim):
    def formula(self) -> list[Any]:
        here, there = (["cmp", "==", x, ["lit", 1]] for x in (_X, ["remote", "A", "x"]))
        rare = ["and", ["on", "A"], ["and", here, ["prev", here]]]
        both = ["cmp", "==", ["remote", "A", "x"], ["remote", "B", "x"]]
        options: list[Any] = [there, ["at", "A", here], both, ["prev", there], ["at", "B", there]]
        return self.dice.pick([*options, ["seen", rare], ["seen", rare]])

    def update(self) -> Message:
        return {"set": {"x": self.dice.below(2)}}


class _Histories(Aim):
    """A temporal operand that its neighbour often makes needless."""

    def formula(self) -> list[Any]:
        dice = self.dice
        x, y = (["cmp", "==", term, ["lit", 1]] for term in (_X, _Y))
        past = dice.pick(
            [[one.word, y] if one.arity == 1 else [one.word, x, y] for one in _LOCAL_PAST]
        )
        operands = [past, x] if dice.chance(0.3) else [x, past]
        return [dice.pick(["and", "or", "implies", "since"]), *operands]

    def update(self) -> Message:
        return {"set": {name: self.dice.below(2) for name in "xy"}}


class _Comparisons(Aim):
    def formula(self) -> list[Any]:
        return ["cmp", self.dice.pick(ORDERS), _X, _Y]

    def update(self) -> Message:
        dice = self.dice
        x, y = dice.picks(dice.pick(_TWINS * 2 * self.has("values") + _WIDE), 2)
        if self.has("structures") and dice.chance(0.3):
            x, y = dice.pick([([x], [y]), ({"a": x, "b": 0}, {"b": 0, "a": y})])
        return {"set": {"x": x, "y": y}}


class _Sums(Aim):
    def formula(self) -> list[Any]:
        left = ["arith", self.dice.pick("++-*"), _X, _Y]
        return ["cmp", self.dice.pick(["==", "!=", ">"]), left, ["var", "z"]]

    def update(self) -> Message:
        family = self.dice.pick(_OPERANDS) if self.has("values") else [0, 1, 2]
        return {"set": dict(zip("xyz", self.dice.picks(family, 3), strict=True))}


class _Searches(Aim):
    def formula(self) -> list[Any]:
        if self.has("regex") and (not self.has("text") or self.dice.chance(0.5)):
            return ["matches", _Y, self.dice.pick(PATTERNS)]
        return ["cmp", self.dice.pick(["in", "not in"]), _X, _Y]

    def update(self) -> Message:
        wholes: list[Any] = ["a", "ab", "ba", "A1", 1]
        wholes += [["a"], [True], {"a": 1}] * self.has("structures")
        return {"set": {"x": self.dice.pick(["a", "a", "", 1]), "y": self.dice.pick(wholes)}}


class _Paths(Aim):
    def formula(self) -> list[Any]:
        path = ["var", self.dice.pick(["x.a.b", "x.a.b", "x.a"])]
        return ["defined", path] if self.dice.chance(0.5) else ["cmp", "==", path, ["lit", 1]]

    def update(self) -> Message:
        inner: list[Any] = [1, {"b": 1}, {"b": 0}, {}, [1], *[None] * self.has("values")]
        updates = {"x": {"a": self.dice.pick(inner)}, "x.a": self.dice.pick(inner)}
        kept = [name for name in updates if not self.has("core") or self.dice.chance(0.6)]
        return {"set": {name: updates[name] for name in kept}} if kept else {}


class _Labels(Aim):
    def formula(self) -> list[Any]:
        remote = self.has("core") and self.dice.chance(0.5)
        label = ["remote_event", "A"] if remote else ["event"]
        return ["cmp", "==", label, ["lit", self.dice.pick(["a", ""])]]

    def update(self) -> Message:
        return {"event": self.dice.pick("ab")} if self.dice.chance(0.5) else {}


def choose_aim(dice: Dice, features: frozenset[str]) -> Aim | None:
    has = features.__contains__
    options: list[tuple[type[Aim] | None, float]] = [
        (None, 14),
        (_Histories, 2),
        (News, 7 * has("core")),
        (_Comparisons, 1 + 4 * (has("values") or has("structures"))),
        (_Sums, 2 * has("arithmetic")),
        (_Searches, 2 * (has("values") and (has("text") or has("regex")))),
        (_Paths, has("structures")),
        (_Labels, has("values") and has("text")),
    ]
    aim = dice.weighted(options)
    return aim(dice, features) if aim else None
