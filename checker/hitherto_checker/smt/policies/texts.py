"""Strings that do what a model says of them: its tests, lengths, instants, parts and order.

Where none is found, the nearest will do, since the model may have said it of a string that plays no
part. A *doubt* is then left: a fact to add, should the candidate fail its replay.
"""

import datetime
import operator
from collections.abc import Callable, Iterator, Mapping
from decimal import Decimal
from fractions import Fraction
from functools import partial
from itertools import chain, count
from typing import NamedTuple

from hitherto_checker.smt.models import Refinement, decimal_near, find_string, guesses
from hitherto_checker.smt.policies.values import Values
from hitherto_checker.smt.smtlib import both, either, every, implies, negate, real, same, truth
from hitherto_checker.smt.symbolic import Signature
from hitherto_checker.smt.z3_process import Z3
from hitherto_spec.values import UNDEFINED, exact, instant

_LONGEST = 100_000  # characters
_MOST_LITERALS = 200


class _Demand(NamedTuple):
    fact: str  # the model's, as a term
    meets: Callable[[str], bool]


class Texts:
    def __init__(self, values: Values, model: Mapping[str, Fraction], z3: Z3) -> None:
        self.refinement, self.doubts = Refinement(), list[str]()
        self._values, self._model, self._z3 = values, model, z3
        self._domain = values.vocabulary.domain
        self._known = {Fraction(rank): text for rank, text in enumerate(self._domain.strings)}
        self._begun: set[Fraction] = set()
        self._said: dict[str, dict[Fraction, tuple[str, tuple[str, ...]]]] = {}
        applied = values.functions.applications
        for function in ("string", "instant", *(f"test{n}" for n in self._domain.tests.values())):
            known = applied.get(function, {}).items()
            self._said[function] = {model[rank]: (rank, results) for (rank,), results in known}
        self._parts = [(*pair, bit) for pair, (bit,) in applied.get("occurs", {}).items()]
        self._order = [
            (one.number, other.number)
            for one, other in values.ordered
            if model[one.is_a("string")] and model[other.is_a("string")]
        ]

    def text(self, rank: Fraction) -> str:
        if rank not in self._known and rank not in self._begun:
            self._z3.poll()
            self._begun.add(rank)
            model = self._model
            earlier = [model[part] for part, whole, _ in self._parts if model[whole] == rank]
            for pair in self._order:
                earlier += [min(model[n] for n in pair)] * (max(model[n] for n in pair) == rank)
            for other in earlier:
                self.text(other)
            self._known[rank] = self._make(rank)
        return self._known.get(rank, "")

    def _make(self, rank: Fraction) -> str:
        tests, taken = list(self._domain.tests), set(self._known.values())
        said = {name: by_rank[rank] for name, by_rank in self._said.items() if rank in by_rank}
        signature = tuple(
            (n, bool(self._model[said[name][1][0]]))
            for n in range(len(tests))
            if (name := f"test{n}") in said
        )

        def passes(text: str) -> bool:
            return text not in taken and all(tests[n].passes(text) == on for n, on in signature)

        demands, options = list(self._demands(rank, said)), partial(self._options, rank, signature)
        found = (t for t in options(said) if all(d.meets(t) for d in demands) and passes(t))
        if (text := next(found, None)) is not None:
            return text
        text = next(filter(passes, options({})), None)
        if text is None:
            text, core = find_string(self._domain, signature, self._domain.strings, self._z3)
            if text is None or not passes(text):
                return self._give_up(signature, core, text)
        if unmet := [demand for demand in demands if not demand.meets(text)]:
            self._doubt(said, signature, text, unmet)
        return text

    def _demands(
        self, rank: Fraction, said: Mapping[str, tuple[str, tuple[str, ...]]]
    ) -> Iterator[_Demand]:
        model, known = self._model, self._known
        if "string" in said:
            (size,) = said["string"][1]
            yield _Demand(same(size, str(model[size])), lambda text: len(text) == model[size])
        if "instant" in said:
            is_date, seconds = said["instant"][1]
            wanted = decimal_near(model[seconds]) if model[is_date] else UNDEFINED
            yield _Demand(
                same(is_date, truth(bool(model[is_date]))), lambda t: instant(t) == wanted
            )

        def related(
            one: str, other: str, holds: Callable[[str, str], bool], fact: str
        ) -> Iterator[_Demand]:
            if model[one] == rank and model[other] in known:
                yield _Demand(fact, lambda text: holds(text, known[model[other]]))
            if model[other] == rank and model[one] in known:
                yield _Demand(fact, lambda text: holds(known[model[one]], text))

        for part, whole, bit in self._parts:
            if model[bit]:
                yield from related(whole, part, operator.contains, bit)
            elif model[part] != 0:
                yield from related(whole, part, lambda a, b: b not in a, negate(bit))
        for pair in self._order:
            low, high = sorted(pair, key=model.__getitem__)
            yield from related(low, high, operator.lt, f"(< {low} {high})")

    def _options(
        self, rank: Fraction, signature: Signature, said: Mapping[str, tuple[str, tuple[str, ...]]]
    ) -> Iterator[str]:
        model, known = self._model, self._known
        if "instant" in said and model[said["instant"][1][0]]:
            yield from _dates(model[said["instant"][1][1]])
        pairs = [(model[part], model[whole]) for part, whole, bit in self._parts if model[bit]]
        contained = [known[part] for part, whole in pairs if whole == rank and part in known]
        wholes = [known[whole] for part, whole in pairs if part == rank and whole in known]
        is_ordered = any(model[n] == rank for pair in self._order for n in pair)
        near = {model[n] for pair in self._order for n in pair} if is_ordered else ()
        floor = max((known[n] for n in near if n < rank and n in known), default="")
        plain = list(guesses(self._domain, signature, contained))
        stems = chain(
            [] if floor else plain,
            (floor + ending for ending in ("a", "0", " ", "\0", *(" " + one for one in plain))),
            plain if floor else [],
            (whole[n : n + size] for whole in wholes for size in (1, 2) for n in range(len(whole))),
            (f"{floor}text {n}" for n in range(len(known) + 1)),
        )
        wanted = int(model[said["string"][1][0]]) if "string" in said else 0
        for stem in stems:
            padding = "a" * (min(wanted, _LONGEST) - len(stem))
            yield from (stem + padding, padding + stem) if padding else (stem,)

    def _subjects(self, signature: Signature) -> list[str]:
        """Every term that is put to one of these tests."""
        applied = self._values.functions.applications
        ranks = {rank: None for n, _ in signature for (rank,) in applied[f"test{n}"]}
        return [rank for rank in ranks if rank not in self._values.functions.constants]

    def _has(self, rank: str, signature: Signature) -> str:
        outcomes = (same(f"(test{n}_0 {rank})", truth(on)) for n, on in signature)
        unlisted = (negate(same(rank, real(n))) for n in range(len(self._domain.strings)))
        return both(*outcomes, *unlisted)

    def _give_up(self, signature: Signature, core: Signature | None, example: str | None) -> str:
        if core is not None:
            self.refinement.impossible.append((self._domain, core))
        elif example in self._known.values() and len(self._domain.strings) < _MOST_LITERALS:
            self.refinement.literals.append((self._domain, str(example)))  # it may be the only one
        shunned = core or tuple(pair for pair in signature if pair[1]) or signature
        self.doubts += [negate(self._has(rank, shunned)) for rank in self._subjects(shunned)]
        return next(text for n in count() if (text := f"text {n}") not in self._known.values())

    def _doubt(
        self,
        said: Mapping[str, tuple[str, tuple[str, ...]]],
        signature: Signature,
        text: str,
        unmet: list[_Demand],
    ) -> None:
        """A string with such tests is told to be more like `text`, which passes them."""
        passed = tuple(pair for pair in signature if pair[1])
        likeness = []
        if "string" in said and (wanted := self._model[said["string"][1][0]]) != len(text):
            likeness.append(f"({'>=' if wanted < len(text) else '='} (string_0 {{0}}) {len(text)})")
        if "instant" in said and (instant(text) is UNDEFINED) == bool(
            self._model[said["instant"][1][0]]
        ):
            likeness.append(same("(instant_0 {0})", truth(instant(text) is not UNDEFINED)))
        if passed and likeness:
            for rank in self._subjects(passed):
                self.doubts.append(implies(self._has(rank, passed), every(likeness).format(rank)))
            return
        facts = [demand.fact for demand in unmet]
        facts += [self._has(rank, signature) for rank, _ in list(said.values())[:1]]
        self.doubts.append(either(*map(negate, facts)))
        if passed and len(self._domain.strings) < _MOST_LITERALS:
            self.refinement.literals.append((self._domain, text))  # then all is known of it


def _dates(seconds: Fraction) -> Iterator[str]:
    """Several spellings of one instant, since different strings may need it."""
    whole, rest = divmod(seconds, 1)
    try:
        moment = datetime.datetime(1970, 1, 1) + datetime.timedelta(seconds=whole)
    except OverflowError:
        return
    fraction = f"{Decimal(exact(decimal_near(rest))):f}".removeprefix("0")  # type: ignore[arg-type]
    if seconds % 86_400 == 0:
        yield moment.date().isoformat()
    for gap in "T t":
        for zone in ("", "Z", "+00:00", "z", "+00", "-00", "+0000"):
            yield f"{moment.isoformat(gap)}{fraction}{zone}"
