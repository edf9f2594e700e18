"""From a model's ranks and test outcomes to JSON values. Only a replay shows that they will do.

Values are made in order of rank. For a string, plain guesses are tried first, and then Z3's theory
of strings is asked. If it shows that no string passes the tests, its unsat core becomes a
`Refinement` of the domain.
"""

import string
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from fractions import Fraction
from itertools import chain, count, islice, permutations, product
from typing import NamedTuple

from hitherto_checker.smt import regexes, smtlib
from hitherto_checker.smt.replies import parse
from hitherto_checker.smt.symbolic import KINDS, Domain, Membership, Signature, Symbol, Test
from hitherto_checker.smt.z3_process import Z3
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
class Refinement:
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


class Refine(Exception):
    """A model needed a string that is not to be had. Apply `refinement`, and start again."""

    def __init__(self, refinement: Refinement) -> None:
        self.refinement = refinement


class Concrete:
    def __init__(
        self,
        model: Model,
        symbols: Iterable[tuple[Domain, Symbol]],
        memberships: Iterable[Membership],
        z3: Z3,
    ) -> None:
        self.refinement = Refinement()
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
            return decimal_near(number)
        if kind not in ("string", "list", "object"):
            return {"undefined": UNDEFINED, "null": None, "boolean": bool(number)}[kind]
        items = [
            self._value(i) for (i, whole), holds in self._within.items() if holds and whole == point
        ]
        members = [item for item in items if item is not UNDEFINED]
        if kind == "string":
            return self._string(point, [member for member in members if isinstance(member, str)])
        tests = list(domain.tests)
        members += [
            tests[n].literal.value for n, passed in self._signatures.get(point, ()) if passed
        ]
        return self._list(point, members) if kind == "list" else self._object(point, members)

    def _object(self, point: Point, members: list[Value]) -> Value:
        """The value under each key tells it from every other object."""
        keys = [member for member in members if isinstance(member, str)]
        if not keys:
            sought = [self._value(item) for item, whole in self._within if whole == point]
            spare = chain([""], (f"key {n}" for n in count(1)))
            tested = [test.literal.value for test in point.domain.tests]
            keys = [next(key for key in spare if key not in sought and key not in tested)]
        return dict.fromkeys(keys, list(self._values).index(point) + 1)

    def _list(self, point: Point, members: list[Value]) -> Value:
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

        options = chain(
            guesses(domain, signature, contained),
            (floor + ending for ending in ("a", "0", " ", "\0")),
            (floor + " " + guess for guess in guesses(domain, signature, contained)),
            (
                whole[n : n + size]
                for whole, _ in wholes
                for size in (1, 2)
                for n in range(len(whole))
            ),
            (f"text {n}" for n in range(len(texts) + 1)),
        )
        text = next(filter(fits, options), None)
        if text is None:
            text = self._ask(domain, signature, list(texts.values()))
            if text is None or not passes(text):
                self.refinement.avoided += [(domain, signature)] * (text is not None)
                text = f"text {len(texts)}"
            elif not fits(text):
                self.refinement.literals.append((domain, text))  # then its place is known exactly
        texts[point.number] = text
        return text

    def _ask(self, domain: Domain, signature: Signature, taken: list[str]) -> str | None:
        if not signature:
            return None
        example, core = find_string(domain, signature, taken, self._z3)
        chosen = [text for text in taken if text not in domain.strings]
        if core is not None and chosen:  # only the literals may be left out of a lasting fact
            _, core = find_string(domain, signature, domain.strings, self._z3)
            if core is None:
                self.refinement.literals += [(domain, text) for text in chosen]
                return None
        if core is not None:
            self.refinement.impossible.append((domain, core))
        elif example is None:
            self.refinement.avoided.append((domain, signature))
        return example


def decimal_near(number: Fraction) -> Value:
    """The number itself if it is a decimal. If not, a near one may still do."""
    exact = (p for p in range(limits.NUMBER_DIGITS + 1) if not 10**p % number.denominator)
    places = next(exact, 6)
    try:
        return values.canonical_number(Decimal(f"{round(number * 10**places)}e-{places}"))
    except (BadValue, ValueError):
        return 0


# Finding a string that passes given tests, or proving that there is none

_EFFORT = 5_000_000
_MOST_ORDERS = 24
_FILLERS = string.ascii_lowercase + string.digits


class _Example(NamedTuple):
    """At most one is given. `core` is a part of the signature that no other string has."""

    example: str | None = None
    core: Signature | None = None


def guesses(domain: Domain, signature: Signature, contained: list[str]) -> Iterator[str]:
    """Plain strings that might pass these tests and contain these texts, the plainest first."""
    tests = list(domain.tests)
    pieces = list(contained)
    for test in (tests[number] for number, passed in signature if passed):
        text = str(test.literal.value)
        if test.how == "inside":
            yield from (text[n : n + size] for size in (1, 2, 3) for n in range(len(text)))
        elif test.how != "above":
            pieces.append(regexes.sample(text) if test.how == "matches" else text)
    for order in islice(permutations(dict.fromkeys(pieces)), _MOST_ORDERS):
        stems = dict.fromkeys(("".join(order), " ".join(order)))
        yield from stems
        for shape, stem in product(("{}{}", "{} {}", "{1}{0}", "{1} {0}"), stems):
            yield from (shape.format(stem, filler) for filler in _FILLERS)


def find_string(domain: Domain, signature: Signature, others: Iterable[str], z3: Z3) -> _Example:
    """Look for a string with this signature that is none of `others`.

    A test that Z3 cannot express is left out, so an example may fail it, but a core is sure.
    """
    translator, tests = regexes.Translator(), list(domain.tests)
    demands: dict[str, str] = {}
    for number, passed in signature:
        with suppress(regexes.Inexpressible, RecursionError):
            fact = f"(str.in_re s {_language(tests[number], translator)})"
            demands[f"test{number}"] = fact if passed else smtlib.negate(fact)
    facts = ["(str.in_re s (re.* letter))"]
    facts += [f"(not (str.in_re s {translator.text(other)}))" for other in others]
    facts += [f"(= {name} {fact})" for name, fact in demands.items()]
    z3.send(
        "\n".join(
            ["(reset) (set-option :produce-unsat-cores true) (declare-const s String)"]
            + [translator.alphabet(), *(f"(declare-const {name} Bool)" for name in demands)]
            + [f"(assert {fact})" for fact in facts]
        )
    )
    z3.send("(declare-const plain Bool) (assert (= plain (str.in_re s (re.* familiar))))")
    outcome = z3.check([*demands, "plain"], _EFFORT)
    if outcome != "sat":
        outcome = z3.check(demands, _EFFORT)
    if outcome == "sat":
        return _Example(example=translator.decode(z3.send("(get-value (s))")))
    if outcome == "unsat":
        (core,) = parse(z3.send("(get-unsat-core)"))
        return _Example(core=tuple(pair for pair in signature if f"test{pair[0]}" in core))
    return _Example()


def _language(test: Test, translator: regexes.Translator) -> str:
    text = test.literal.value
    if not isinstance(text, str):
        return "re.none"
    if test.how == "has":
        return f"(re.++ {regexes.ANYTHING} {translator.text(text)} {regexes.ANYTHING})"
    ways = {"matches": translator.search, "inside": translator.parts_of, "above": translator.above}
    return ways[test.how](text)
