"""From a search's model to JSON values. Only a replay shows that they will do."""

from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from itertools import count, islice

from hitherto_checker.smt import smtlib
from hitherto_checker.smt.models import Refine, Refinement, decimal_near
from hitherto_checker.smt.policies.texts import Texts
from hitherto_checker.smt.policies.values import Values
from hitherto_checker.smt.smtlib import both, every, implies, negate, same, some
from hitherto_checker.smt.symbolic import KINDS, Symbol
from hitherto_checker.smt.z3_process import Z3
from hitherto_spec.values import UNDEFINED, MaybeValue, Value, equal

_EFFORT = 3_000_000  # Z3's steps for one query: about a second
_PATIENCE = 1000  # milliseconds for whole numbers, which can cost much time and few steps
_MOST_TRIES, _PATIENT_TRIES = 8, 2
_MOST_IN_VAIN = 2  # wishes that Z3 gives up on
_FEW_NUMBERS = {"null": [0], "boolean": [0, 1]}
_LARGEST = 2000  # items or keys
_PLACES = (0, 3)  # the decimal places allowed to numbers, if a fraction has failed


class Realized:
    """Z3's present model. `terms` and `symbols` are those that will be asked for."""

    def __init__(
        self,
        values: Values,
        z3: Z3,
        z3_for_strings: Z3,
        terms: Iterable[str] = (),
        symbols: Iterable[Symbol] = (),
    ) -> None:
        applied = values.functions.applications
        wanted = [*terms, *(field for one in (*symbols, *values.compared) for field in one.fields)]
        wanted += [t for known in applied.values() for pair in known.items() for t in sum(pair, ())]
        wanted += [t for pair in values.ordered for s in pair for t in (s.is_a("string"), s.number)]
        wanted += [one.matters for one in values.enumerations]
        constants = values.functions.constants
        read = z3.values([smtlib.TRUE, *(term for term in wanted if term not in constants)])
        self.model = model = {t: Fraction(v or 0) for t, v in read.items()} | constants
        self.inexact: list[str] = []  # the numbers that are no decimals
        self._values, self._texts = values, Texts(values, model, z3_for_strings)
        self.doubts, self.refinement = self._texts.doubts, self._texts.refinement
        self._made: dict[tuple[str, Fraction], MaybeValue] = {}
        self.is_ill_formed = False
        self._begun: set[tuple[str, Fraction]] = set()
        self._compared = set(map(self._point, values.compared))
        self._parts: dict[tuple[str, Fraction], list[tuple[str, str, Symbol]]] = {}
        for kind, function in (("list", "item"), ("object", "field")):
            for (whole, key), (sort, number) in applied.get(function, {}).items():
                self._parts.setdefault((kind, model[whole]), []).append(
                    (whole, key, Symbol(sort, number, ()))
                )
        self._sizes = {
            (kind, model[whole]): (whole, size)
            for kind in ("list", "object")
            for (whole,), (size,) in applied.get(kind, {}).items()
        }

    def number(self, term: str) -> Value:
        if (10**40 * self.model[term]).denominator != 1:
            self.inexact.append(term)
        return decimal_near(self.model[term])

    def value(self, symbol: Symbol) -> MaybeValue:
        kind, number = point = self._point(symbol)
        if kind == "number":
            return self.number(symbol.number)
        if kind == "string":
            return self._texts.text(number)
        if kind == "nothing":
            return self._stand_in(symbol, point)
        if kind not in ("list", "object"):
            return {"undefined": UNDEFINED, "null": None, "boolean": bool(number)}[kind]
        if point in self._begun and point not in self._made:  # it is asked to contain itself
            self.doubts += self._values.postponed.values()
            return None
        if point not in self._made:
            self._begun.add(point)
            self._made[point] = self._list(point) if kind == "list" else self._object(point)
        return self._made[point]

    def _stand_in(self, symbol: Symbol, point: tuple[str, Fraction]) -> Value:
        """For a kind and a number that are no value's. Any value that is unlike the rest may do."""
        self.doubts.append(self._values.postponed.get(symbol, smtlib.TRUE))
        self.is_ill_formed = True
        return self._made.setdefault(point, f"value {len(self._made)}")  # type: ignore[return-value]

    def _point(self, symbol: Symbol) -> tuple[str, Fraction]:
        place, number = int(self.model[symbol.kind]), self.model[symbol.number]
        kind = KINDS[place] if 0 <= place < len(KINDS) else None
        if kind is None or number not in _FEW_NUMBERS.get(kind, [number]):
            return "nothing", number + Fraction(place, 1009)  # so that two kinds seldom meet
        return kind, number

    def _size(self, point: tuple[str, Fraction]) -> int | None:
        if point not in self._sizes:
            return None
        _, size = self._sizes[point]
        if self.model[size] > _LARGEST:
            self.doubts.append(f"(<= {size} {_LARGEST})")
        return min(int(self.model[size]), _LARGEST)

    def _is_taken(self, point: tuple[str, Fraction], value: Value) -> bool:
        """Whether it would be equal to a value from which the model may have told it apart."""
        others = (made for other, made in self._made.items() if other in self._compared)
        return point in self._compared and any(equal(value, other) for other in others)

    def _list(self, point: tuple[str, Fraction]) -> Value:
        known = {self.model[key]: self.value(item) for _, key, item in self._parts.get(point, ())}
        size = self._size(point)
        if size is None and point[1] != -1:  # that is the identity of the empty list
            size = 1

        def filled(filler: int) -> Value:
            items = (known.get(Fraction(n), filler) for n in range(size or 0))
            return [item for item in items if item is not UNDEFINED]

        options = map(filled, range(len(self._compared) + 1))
        if (made := next((one for one in options if not self._is_taken(point, one)), None)) is None:
            if point in self._sizes:
                self.doubts.append(f"(> {self._sizes[point][1]} {size})")
            return filled(0)
        return made

    def _object(self, point: tuple[str, Fraction]) -> Value:
        parts, size = self._parts.get(point, []), self._size(point)
        there = [(key, part) for _, key, part in parts if self._point(part)[0] != "undefined"]
        found = {self._texts.text(self.model[key]): self.value(part) for key, part in there}
        made = {key: value for key, value in found.items() if value is not UNDEFINED}
        if size is not None and len(made) > size:
            self._doubt_keys(point)
        spare = (key for n in count(1) if (key := f"key {n}") not in made)
        filler = len(self._made)
        made |= dict.fromkeys(list(islice(spare, max(0, (size or 0) - len(made)))), filler)
        if self._is_taken(point, made) and size is None:
            made[next(spare)] = filler
        return made

    def _doubt_keys(self, point: tuple[str, Fraction]) -> None:
        """It has more fields than its length allows, or than a loop has seen."""
        parts, (whole, size) = self._parts[point], self._sizes[point]
        distinct = {self.model[key]: both(same(of, whole), part.defined) for of, key, part in parts}
        ones = (f"(ite {is_there} 1 0)" for is_there in distinct.values())
        self.doubts.append(f"(<= (+ 0 {' '.join(ones)}) {size})")
        for matters, identity, ranks in self._values.enumerations:
            for of, key, part in parts if self.model[identity] == point[1] else ():
                places = (f"(< {n} (object_0 {identity}))" for n in range(len(ranks)))
                is_met = some(
                    both(there, same(key, r)) for there, r in zip(places, ranks, strict=True)
                )
                self.doubts.append(implies(both(matters, same(of, identity), part.defined), is_met))


def realizations(
    values: Values,
    z3: Z3,
    z3_for_strings: Z3,
    terms: Iterable[str] = (),
    symbols: Iterable[Symbol] = (),
    assumptions: Sequence[str] = (),
    preferences: Iterable[str] = (),
) -> Iterator[Realized]:
    """Models of the script that `z3` has, the plainest first, for as long as the caller goes on.

    Each takes account of what could not be made in the one before. If they run out and the
    vocabulary could be improved, this raises Refine.
    """
    terms, symbols, refinement = list(terms), list(symbols), Refinement()
    outcomes: list[str] = []

    def model(facts: Iterable[str], patience: int = 0, effort: int = _EFFORT) -> Realized | None:
        z3.send(f"(push) (assert {every(facts)})")
        outcomes.append(z3.check(assumptions, effort, patience))
        is_sat = outcomes[-1] == "sat"
        found = Realized(values, z3, z3_for_strings, terms, symbols) if is_sat else None
        z3.send("(pop)")
        return found

    wishes = [*preferences, *values.preferences()]
    if (found := model(wishes)) is None:
        options, wishes = wishes, []
        for wish in options if len(options) > 1 else ():
            if (better := model([*wishes, wish])) is not None:
                found, wishes = better, [*wishes, wish]
            if outcomes.count("unknown") >= _MOST_IN_VAIN:
                break
    doubts: list[str] = []
    for tries in range(_MOST_TRIES):
        if found is None:
            wishes = []
            if (found := model(doubts, effort=_EFFORT * (1 if doubts else 20))) is None:
                break
        yield found
        if found.refinement.impossible:
            raise Refine(found.refinement)
        refinement = refinement or found.refinement
        doubts += found.doubts
        if found.is_ill_formed and tries >= _PATIENT_TRIES:
            doubts += values.postponed.values()
        if found.inexact:
            scaled = [[f"(* {10**places}.0 {n})" for n in found.inexact] for places in _PLACES]
            round_ = [every(f"(is_int {number})" for number in numbers) for numbers in scaled]
            fitting = (fact for fact in round_ if model([*wishes, *doubts, fact], _PATIENCE))
            doubts.append(
                next(
                    fitting,
                    negate(every(same(n, smtlib.real(found.model[n])) for n in found.inexact)),
                )
            )
        if found.doubts or found.inexact:
            found = model([*wishes, *doubts], _PATIENCE * bool(found.inexact))
        elif wishes:
            found = None
        else:
            break
    if refinement:
        raise Refine(refinement)
