"""A workflow's values as SMT terms: those of `smt.policies`, and shortcuts that suit Spacer.

A record that is made here remembers its fields, and a whole number its Int. Both are carried
through each choice, so a copy or a sum is plain arithmetic, with no function to be eliminated.
"""

from collections.abc import Callable, Iterable, Mapping
from fractions import Fraction

from hitherto_checker.smt import smtlib
from hitherto_checker.smt.policies.structures import KIND, UNDEFINED
from hitherto_checker.smt.policies.values import Values
from hitherto_checker.smt.policies.vocabulary import Vocabulary
from hitherto_checker.smt.smtlib import FALSE, TRUE, Circuit, both, either, implies
from hitherto_checker.smt.symbolic import Symbol
from hitherto_spec.values import FLOAT_BOUND, Value

Path = tuple[str | int, ...]


class Symbols:
    """With a `width` it is for a search, and with None for a proof."""

    def __init__(
        self, vocabulary: Vocabulary, width: int | None, followed: int, poll: Callable[[], None]
    ) -> None:
        self.circuit = Circuit()
        self.values = Values(vocabulary, self.circuit, width, followed, poll=poll)
        self.name = self.values.name
        self.leaves: dict[tuple[object, ...], str] = {}  # truths, by part and by the values read
        self.records: dict[Symbol, tuple[str, ...]] = {}  # if it is an object, all its keys
        self._integers: dict[str, str] = {}  # the Int of each Real that is known to be whole
        self._floors: dict[str, str] = {}
        self._truths: dict[str, str] = {}
        self._parts: dict[tuple[Symbol, str | int], Symbol] = {}
        self._choices: dict[Symbol, tuple[str, Symbol, Symbol]] = {}

    def constant(self, number: str) -> Fraction | None:
        return self.values.functions.constants.get(number)

    def literal(self, value: Value) -> Symbol:
        if isinstance(value, dict):
            return self.record({key: self.literal(item) for key, item in value.items()})
        if isinstance(value, list):
            return self.values.list_of([self.literal(item) for item in value])
        return self.values.literal(value)

    def choose(self, condition: str, one: Symbol, other: Symbol) -> Symbol:
        if one == other or condition in (TRUE, FALSE):
            return other if condition == FALSE else one
        choose, condition = self.values.functions.choose, self.name(condition)
        first, second = self._known_integer(one.number), self._known_integer(other.number)
        if first is None or second is None or first == second:
            number = choose(condition, one.number, other.number, "Real")
        else:
            number = self.real(choose(condition, first, second, "Int"))
        chosen = Symbol(choose(condition, one.kind, other.kind, "Int"), number, ())
        self._choices.setdefault(chosen, (condition, one, other))
        return chosen

    # Truths and whole numbers

    def boolean(self, truth: str) -> Symbol:
        truth = self.name(truth)
        symbol = self.choose(truth, self.literal(True), self.literal(False))
        self._truths[symbol.number] = truth
        return symbol

    def truth(self, symbol: Symbol) -> str:
        return self._truths.get(symbol.number) or self.values.same(
            symbol.number, self.values.constant(1)
        )

    def real(self, integer: str) -> str:
        self._integers[real := f"(to_real {integer})"] = integer
        return real

    def integer(self, real: str) -> str:
        """The Int that it is, or else its floor."""
        if (known := self._known_integer(real)) is not None:
            return known
        if real not in self._floors:
            self._floors[real] = floor = self.circuit.fresh("Int")
            above = f"(to_real (+ {floor} 1))"
            self.circuit.require(f"(<= (to_real {floor}) {real})", f"(< {real} {above})")
        return self._floors[real]

    def _known_integer(self, real: str) -> str | None:
        if (number := self.constant(real)) is not None and number.denominator == 1:
            return str(number) if number >= 0 else f"(- {-number})"
        return self._integers.get(real)

    # Records

    def record(self, fields: Mapping[str, Symbol]) -> Symbol:
        """The object with just these fields, all of which are defined."""
        record = Symbol(KIND["object"], self.identity(fields), ())
        if record not in self.records:
            self.records[record] = tuple(sorted(fields))
            size = self.values.size("object", record.number)
            self.circuit.require(self.values.same(size, self.values.constant(len(fields))))
            for key, field in fields.items():
                self.put(record, key, field)
        return record

    def identity(self, fields: Mapping[str, Symbol]) -> str:
        """It is a function of the fields, so that records with equal fields are equal."""
        keys = sorted(fields)
        ranks = [int(self.constant(self.literal(key).number) or 0) for key in keys]
        arguments = [t for key in keys for t in (self._kind(fields[key]), fields[key].number)]
        function = "_".join(["record", *map(str, ranks)])
        return self.values.functions.apply(function, ("0.0", *arguments), ["Real"])[0][0]

    def _kind(self, symbol: Symbol) -> str:
        is_known = symbol.kind.isdigit()
        return self.values.constant(int(symbol.kind)) if is_known else f"(to_real {symbol.kind})"

    def put(self, whole: Symbol, key: str | int, part: Symbol) -> None:
        """Say that this is what `whole` has at the key."""
        if (whole, key) not in self._parts:
            self._parts[whole, key] = part
            self.circuit.require(self.alike(self.values.index(whole, self.literal(key)), part))

    def alike(self, one: Symbol, other: Symbol) -> str:
        """That they are equal, or both undefined."""
        same = self.values.same
        return both(
            same(one.kind, other.kind), implies(other.defined, same(one.number, other.number))
        )

    def at(self, whole: Symbol, path: Iterable[str | int]) -> Symbol:
        for key in path:
            whole = self._part(whole, key)
        return whole

    def _part(self, whole: Symbol, key: str | int) -> Symbol:
        pending = [whole]
        while pending:  # a long run would go too deep for recursion
            if (top := pending[-1], key) in self._parts:
                pending.pop()
            elif top.is_a("object" if isinstance(key, str) else "list") == FALSE:
                self._parts[top, key] = UNDEFINED
            elif top not in self._choices:
                self._parts[top, key] = self.values.index(top, self.literal(key))
            else:
                condition, *options = self._choices[top]
                pending += (missing := [one for one in options if (one, key) not in self._parts])
                if not missing:
                    parts = (self._parts[one, key] for one in options)
                    self._parts[top, key] = self.choose(condition, *parts)
        return self._parts[whole, key]

    # What a copy may change

    def rounded(self, symbol: Symbol, paths: Iterable[Path]) -> Symbol:
        """It, with any of its large whole numbers turned into a float."""
        high, low = (self.values.constant(sign * int(FLOAT_BOUND)) for sign in (1, -1))

        def may_become(old: Symbol, new: Symbol) -> str:
            above = both(f"(> {old.number} {high})", f"(>= {new.number} {high})")
            below = both(f"(< {old.number} {low})", f"(<= {new.number} {low})")
            return both(old.is_a("number"), either(above, below))

        return self._altered(symbol, paths, may_become)

    def copied(self, symbol: Symbol, paths: Iterable[Path], unsteady: frozenset[str]) -> Symbol:
        """It, with anything under the keys that are `unsteady`."""
        steady = [path for path in paths if unsteady.isdisjoint(path)]
        return self._altered(symbol, steady, lambda *_: FALSE)

    def _altered(
        self, symbol: Symbol, paths: Iterable[Path], may_become: Callable[[Symbol, Symbol], str]
    ) -> Symbol:
        """A value with the same kinds and scalars along these paths. A set's items may move."""
        altered, same = self.values.unknown(), self.values.same
        of_fields = (path for path in paths if all(isinstance(key, str) for key in path))
        for path in dict.fromkeys([(), *of_fields]):
            old, new = self.at(symbol, path), self.at(altered, path)
            is_free = old.is_a("undefined", "list", "object")
            stays = either(is_free, same(old.number, new.number), may_become(old, new))
            self.circuit.require(smtlib.both(same(old.kind, new.kind), stays))
        return altered
