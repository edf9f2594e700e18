"""From a model's ranks and test outcomes to real values. Only a replay shows that they will do."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from fractions import Fraction
from itertools import chain, count
from typing import NamedTuple

from hitherto_checker.solver import strings
from hitherto_checker.solver.domains import Domain, Signature
from hitherto_checker.solver.symbolic import KINDS, Membership, Symbol
from hitherto_checker.solver.z3_process import Z3
from hitherto_spec import limits, values
from hitherto_spec.errors import BadValue
from hitherto_spec.values import UNDEFINED, MaybeValue, Value

Model = Mapping[str, bool | Fraction | None]


class Point(NamedTuple):
    """One abstract value. Equal points are one value, and different points different ones."""

    domain: Domain
    kind: str
    number: Fraction


@dataclass
class Lessons:
    """What to change in the domains, should the witness fail for want of a string."""

    impossible: list[tuple[Domain, Signature]] = field(default_factory=list)
    avoided: list[tuple[Domain, Signature]] = field(default_factory=list)
    literals: list[tuple[Domain, str]] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.impossible or self.avoided or self.literals)

    def apply(self) -> None:
        for domain, signature in self.impossible:
            domain.impossible.append(signature)
        for domain, signature in self.avoided:
            domain.avoided.append(signature)
        for domain, text in self.literals:
            domain.add_literal(text)
            domain.sort()


class Concrete:
    def __init__(
        self,
        model: Model,
        symbols: Iterable[tuple[Domain, Symbol]],
        memberships: Iterable[Membership],
        z3: Z3,
    ) -> None:
        self.lessons = Lessons()
        self._model, self._z3 = model, z3
        self._signatures: dict[Point, Signature] = {}
        self._values: dict[Point, MaybeValue] = {}
        self._texts: dict[Domain, dict[Fraction, str]] = {}
        for domain, symbol in symbols:
            passes = tuple(enumerate(bool(model[bit]) for bit in symbol.passes))
            self._signatures[self._point(domain, symbol)] = passes
        self._within = {
            (self._point(m.domain, m.item), self._point(m.domain, m.whole)): bool(model[m.holds])
            for m in memberships
        }
        for point in sorted(self._signatures, key=lambda point: point.number):
            z3.poll()
            self._value(point)

    def value(self, domain: Domain, symbol: Symbol) -> MaybeValue:
        return self._value(self._point(domain, symbol))

    def _point(self, domain: Domain, symbol: Symbol) -> Point:
        kind = KINDS[int(self._model[symbol.kind] or 0)]
        return Point(domain, kind, Fraction(self._model[symbol.number] or 0))

    def _value(self, point: Point) -> MaybeValue:
        if point not in self._values:
            self._values[point] = UNDEFINED  # in case it is asked to contain itself
            self._values[point] = self._make(point)
        return self._values[point]

    def _make(self, point: Point) -> MaybeValue:
        domain, kind, number = point
        listed = domain.strings if kind == "string" else [known.value for known in domain.lists]
        if kind in ("string", "list") and number.denominator == 1 and 0 <= number < len(listed):
            return listed[int(number)]
        if kind == "number":
            return _decimal(number)
        if kind == "object":
            return {"": len(self._values)}
        if kind not in ("string", "list"):
            return {"undefined": UNDEFINED, "null": None, "boolean": bool(number)}[kind]
        items = [
            self._value(i) for (i, whole), holds in self._within.items() if holds and whole == point
        ]
        members = [item for item in items if item is not UNDEFINED]
        if kind == "list":
            return self._list(point, members)
        return self._string(point, [member for member in members if isinstance(member, str)])

    def _list(self, point: Point, members: list[Value]) -> Value:
        tests = list(point.domain.tests)
        members += [
            tests[n].literal.value for n, passed in self._signatures.get(point, ()) if passed
        ]
        taken = [*self._values.values(), *(known.value for known in point.domain.lists)]
        fillers: Iterable[list[Value]] = chain([[]], ([{"": -n}] for n in count(1)))
        padded: Iterable[list[Value]] = ([*members, *filler] for filler in fillers)
        return next(one for one in padded if not any(values.equal(one, other) for other in taken))

    def _string(self, point: Point, contained: list[str]) -> str:
        domain, signature = point.domain, self._signatures.get(point, ())
        texts = self._texts.setdefault(domain, dict(enumerate(domain.strings)))  # type: ignore[arg-type]
        floor = max((text for rank, text in texts.items() if rank < point.number), default="")
        ceiling = min((text for rank, text in texts.items() if rank > point.number), default=None)
        wholes = [
            (whole, holds)
            for (item, other), holds in self._within.items()
            if item == point and isinstance(whole := self._values.get(other), str)
        ]
        absent = [
            text
            for (other, whole), holds in self._within.items()
            if whole == point and not holds and isinstance(text := self._values.get(other), str)
        ]

        def passes(text: str) -> bool:
            return all(
                test.passes(text) == s[1] for test, s in zip(domain.tests, signature, strict=False)
            )

        def fits(text: str) -> bool:
            in_order = floor < text and (ceiling is None or text < ceiling)
            return (
                text not in texts.values()
                and (in_order or not domain.ordered)
                and all(part in text for part in contained)
                and not any(part in text for part in absent)
                and all((text in whole) == holds for whole, holds in wholes)
                and passes(text)
            )

        guesses = chain(
            strings.guesses(domain, signature, contained),
            (floor + ending for ending in ("a", "0", " ", "\0")),
            (floor + " " + guess for guess in strings.guesses(domain, signature, contained)),
            (
                whole[n : n + size]
                for whole, _ in wholes
                for size in (1, 2)
                for n in range(len(whole))
            ),
            (f"text {n}" for n in range(len(texts) + 1)),
        )
        text = next(filter(fits, guesses), None)
        if text is None:
            text = self._ask(domain, signature, list(texts.values()))
            if text is None or not passes(text):
                self.lessons.avoided += [(domain, signature)] * (text is not None)
                text = f"text {len(texts)}"
            elif not fits(text):
                self.lessons.literals.append((domain, text))  # then its place is known exactly
        texts[point.number] = text
        return text

    def _ask(self, domain: Domain, signature: Signature, taken: list[str]) -> str | None:
        if not signature:
            return None
        example, core = strings.ask(domain, signature, taken, self._z3)
        chosen = [text for text in taken if text not in domain.strings]
        if core is not None and chosen:  # only the literals may be left out of a lasting fact
            _, core = strings.ask(domain, signature, domain.strings, self._z3)
            if core is None:
                self.lessons.literals += [(domain, text) for text in chosen]
                return None
        if core is not None:
            self.lessons.impossible.append((domain, core))
        elif example is None:
            self.lessons.avoided.append((domain, signature))
        return example


def _decimal(number: Fraction) -> Value:
    """The number itself if it is a decimal. If not, a near one may still do."""
    exact = (p for p in range(limits.NUMBER_DIGITS + 1) if not 10**p % number.denominator)
    places = next(exact, 6)
    try:
        return values.canonical_number(Decimal(f"{round(number * 10**places)}e-{places}"))
    except (BadValue, ValueError):
        return 0
