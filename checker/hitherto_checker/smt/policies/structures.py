"""Values, and what can be read of them without a loop (spec/solver.md, Q24).

Each function here is total. At a number that is the identity of no list or object, it is as if
that were an empty one. So the facts about an application hold whatever the kinds turn out to be.
"""

import operator
from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction

from hitherto_checker.smt import smtlib
from hitherto_checker.smt.policies.functions import Functions, Terms
from hitherto_checker.smt.policies.vocabulary import Root, Vocabulary
from hitherto_checker.smt.smtlib import FALSE, TRUE, both, either, every, implies, negate, some
from hitherto_checker.smt.symbolic import KINDS, Signature, Symbol, Test
from hitherto_spec import values
from hitherto_spec.guards import syntax
from hitherto_spec.guards.syntax import Type
from hitherto_spec.values import Value

Column = tuple[str, str]  # a term and its sort

UNDEFINED = Symbol("0", "0.0", ())
KIND = {kind: str(place) for place, kind in enumerate(KINDS)}

_VALUE = ("Int", "Real")
_FOLDED = {"+": operator.add, "-": operator.sub, "*": operator.mul}
_MOST_FOLDED_BITS = 8000
_FEW_STRINGS = 10  # so few that it pays to say which of them are parts of which


class Structures:
    UNDEFINED = UNDEFINED

    def __init__(
        self, vocabulary: Vocabulary, script: smtlib.Script, width: int | None, *, linear: bool
    ) -> None:
        self.vocabulary, self.script, self.width = vocabulary, script, width
        self.functions = functions = Functions(script, declared=width is not None)
        self.name, self.same, self.constant = functions.name, functions.same, functions.constant
        self.limited = False  # whether some real values are ruled out
        self.items: dict[Symbol, tuple[Symbol, ...]] = {}  # of the lists that are written out
        self.compared: dict[Symbol, None] = {}  # with another value that is not a literal
        self.ordered: dict[tuple[Symbol, Symbol], None] = {}
        self.keys_read: dict[object, dict[Symbol, None]] = {}  # of each value, and each table
        # Facts that would make a search ten times slower, and that few of its models break.
        self.postponed: dict[Symbol, str] = {}
        self._linear = linear
        self._texts = {self.constant(n): text for n, text in enumerate(vocabulary.domain.strings)}
        self._ranks = {text: rank for rank, text in self._texts.items()}
        self._objects: dict[syntax.Literal, Symbol] = {}
        self._wholes: dict[str, str] = {}
        self._lengths: set[str] = set()
        self._excluded: set[tuple[str, Signature]] = set()

    # Making values

    def unknown(self) -> Symbol:
        """Any value, or undefined."""
        return self._fresh(self.script.fresh("Int"))

    def _fresh(self, kind: str) -> Symbol:
        self.script.require(self._is_value(symbol := Symbol(kind, self.script.fresh("Real"), ())))
        return symbol

    def variable(self, term: syntax.Local) -> Symbol:
        """Any value that `term` may have at an event."""
        if isinstance(term, syntax.Label):
            return self._fresh(KIND["string"])
        self.script.require(self.is_declared(symbol := self.unknown(), term))
        return symbol

    def is_declared(self, symbol: Symbol, term: syntax.Local) -> str:
        fits = (self.fits(symbol, type_) for type_ in self.vocabulary.types(term))
        return either(symbol.is_a("undefined"), *fits)

    def fits(self, symbol: Symbol, type_: Type) -> str:
        if type_.name == "choice":
            return self.among(symbol, [choice.value for choice in type_.choices])
        if type_.name == "any":
            return symbol.defined
        if type_.name == "int":
            return self.is_whole(symbol)
        return symbol.is_a(*filter(type_.admits_kind, KINDS[1:]))

    def literal(self, value: Value) -> Symbol:
        if isinstance(value, list):
            return self.list_of([self.literal(item) for item in value])
        if isinstance(value, dict):
            return self._object(value)
        if isinstance(value, str):
            return Symbol(KIND["string"], self._ranks[value], ())
        number = Fraction(values.exact(value or 0))
        return Symbol(KIND[values.kind(value)], self.constant(number), ())

    def number(self, term: str, defined: str = TRUE) -> Symbol:
        return self.only(defined, Symbol(KIND["number"], term, ()))

    def only(self, condition: str, symbol: Symbol) -> Symbol:
        """`symbol`, or else undefined. The number of what is undefined means nothing."""
        return Symbol(self.functions.choose(condition, symbol.kind, "0", "Int"), symbol.number, ())

    def choose(self, condition: str, one: Symbol, other: Symbol) -> Symbol:
        pairs = zip(one.fields, other.fields, _VALUE, strict=True)
        kind, number = (self.functions.choose(condition, *pair) for pair in pairs)
        return Symbol(kind, number, ())

    def list_of(self, items: Sequence[Symbol]) -> Symbol:
        defined = self.name(every(item.defined for item in items))
        arguments = tuple(t for item in items for t in (self._real(item.kind), item.number))
        if items:
            (identity,), _ = self.functions.apply(f"list{len(items)}", arguments, ["Real"])
        else:
            identity = self.constant(-1)
        whole = self.only(defined, Symbol(KIND["list"], identity, ()))
        if whole not in self.items:
            self.items[whole] = tuple(items)
            self.script.require(implies(defined, self._has_items(identity, items)))
        return whole

    def _has_items(self, identity: str, items: Sequence[Symbol]) -> str:
        held = (self.item_at(identity, self.constant(n)) for n in range(len(items)))
        size = self.same(self.size("list", identity), self.constant(len(items)))
        return both(size, *map(self.equal, held, items))

    def _object(self, value: dict[str, Value]) -> Symbol:
        if (key := syntax.Literal(value)) not in self._objects:
            self._objects[key] = whole = Symbol(KIND["object"], self.script.fresh("Real"), ())
            self.script.require(
                self.same(self.size("object", whole.number), self.constant(len(value))),
                *(self.equal(self.field(whole, k), self.literal(v)) for k, v in value.items()),
            )
        return self._objects[key]

    def _is_value(self, symbol: Symbol) -> str:
        """Or undefined. Any other kind and number stand for nothing."""
        kind, number, _ = symbol
        zero = self.same(number, "0.0")
        return both(
            TRUE if kind.isdigit() else f"(<= 0 {kind} {len(KINDS) - 1})",
            implies(symbol.is_a("null"), zero),
            implies(symbol.is_a("boolean"), either(zero, self.same(number, "1.0"))),
            implies(symbol.is_a("string"), f"(>= {number} 0.0)"),  # the empty one is the least
        )

    def _real(self, integer: str) -> str:
        return self.constant(int(integer)) if integer.isdigit() else f"(to_real {integer})"

    # Fields and items

    def index(self, whole: Symbol, key: Symbol) -> Symbol:
        self.keys_read.setdefault(whole, {})[key] = None
        return self.look_up(whole, key)

    def look_up(self, whole: Symbol, key: Symbol) -> Symbol:
        """`index`, for a key at which no loop need be instantiated."""
        in_object = both(whole.is_a("object"), key.is_a("string"))
        in_list = both(whole.is_a("list"), key.is_a("number"))
        found = UNDEFINED
        if in_object != FALSE:
            found = self.only(in_object, self.field_at(whole.number, key.number))
        if in_list != FALSE:
            item = self.item_at(whole.number, self.from_the_start(whole, key.number))
            found = self.choose(in_list, item, found) if in_object != FALSE else item
            found = self.only(either(in_list, in_object), found)
        return found

    def field(self, whole: Symbol, key: str) -> Symbol:
        return self.index(whole, self.literal(key))

    def path(self, whole: Symbol, keys: Iterable[str]) -> Symbol:
        for key in keys:
            whole = self.field(whole, key)
        return whole

    def from_the_start(self, whole: Symbol, place: str) -> str:
        known = self.functions.constants.get(place)
        is_negative = f"(< {place} 0.0)" if known is None else smtlib.truth(known < 0)
        if is_negative == FALSE:
            return place
        from_the_end = self.name(f"(+ {self.size('list', whole.number)} {place})", "Real")
        start = self.functions.choose(is_negative, from_the_end, place, "Real")
        self._wholes[start] = self._is_whole(place)
        return start

    def field_at(self, identity: str, rank: str) -> Symbol:
        return self._part("field", identity, rank)[0]

    def item_at(self, identity: str, place: str) -> Symbol:
        item, is_new = self._part("item", identity, place)
        if is_new:
            in_range = both(f"(<= 0.0 {place})", f"(< {place} {self.size('list', identity)})")
            self.script.require(self.same(item.defined, both(in_range, self._is_whole(place))))
        return item

    def _part(self, function: str, identity: str, key: str) -> tuple[Symbol, bool]:
        (kind, number), is_new = self.functions.apply(function, (identity, key), _VALUE)
        part = Symbol(kind, number, ())
        if is_new and self.width is None:
            self.script.require(self._is_value(part))
        elif is_new:
            is_nested = both(part.is_a("list", "object"), negate(self.same(number, "(- 1.0)")))
            is_smaller = implies(is_nested, f"(< {number} {identity})")  # so none contains itself
            self.postponed[part] = both(self._is_value(part), is_smaller)
        return part, is_new

    def size(self, kind: str, identity: str) -> str:
        """The length of the string, list or object that has this identity."""
        if kind == "string":
            (size,), is_new = self._of_text(kind, identity, ["Int"], lambda t: (str(len(t)),))
        else:
            (size,), is_new = self.functions.apply(kind, (identity,), ["Int"])
        if is_new:
            self.script.require(f"(>= {size} 0)")
        if is_new and kind == "string":
            self.script.require(self.same(self.same(size, "0"), self.same(identity, "0.0")))
        self._wholes[real := self._real(size)] = TRUE
        return real

    def measure(self, whole: Symbol) -> Symbol:
        """`len`, with no fact that needs a loop."""
        if whole in self.items:
            return self.number(self.constant(len(self.items[whole])), whole.defined)
        kinds = [kind for kind in ("string", "object", "list") if whole.is_a(kind) != FALSE]
        size = self.size(kinds[0], whole.number) if kinds else "0.0"
        for kind in kinds[1:]:
            other = self.size(kind, whole.number)
            size = self.functions.choose(whole.is_a(kind), other, size, "Real")
        self._wholes[size] = TRUE
        self._lengths.add(size)
        return self.number(size, whole.is_a(*kinds))

    # Numbers

    def is_whole(self, symbol: Symbol) -> str:
        is_number = symbol.is_a("number")
        return FALSE if is_number == FALSE else both(is_number, self._is_whole(symbol.number))

    def _is_whole(self, number: str) -> str:
        if (known := self.functions.constants.get(number)) is not None:
            return smtlib.truth(known.denominator == 1)
        if number not in self._wholes:
            floor = self._real(self.script.fresh("Int"))
            self.script.require(f"(<= {floor} {number})", f"(< {number} (+ {floor} 1.0))")
            self._wholes[number] = self.same(number, floor)
        return self._wholes[number]

    def arithmetic(self, sign: str, one: Symbol, other: Symbol) -> Symbol:
        defined = self.name(both(one.is_a("number"), other.is_a("number")))
        if defined == FALSE:
            return UNDEFINED
        left, right = map(self.functions.constants.get, (one.number, other.number))
        if left is not None and right is not None:
            result = _FOLDED[sign](left, right)
            if (
                max(result.numerator.bit_length(), result.denominator.bit_length())
                < _MOST_FOLDED_BITS
            ):
                return self.number(self.constant(result), defined)
        if sign == "*" and left is None and right is None:
            return self.number(self._product(one.number, other.number, defined), defined)
        number = self.name(f"({sign} {one.number} {other.number})", "Real")
        if self._wholes.get(one.number) == TRUE and right is not None and right.denominator == 1:
            self._wholes[number] = TRUE
        return self.number(number, defined)

    def _product(self, one: str, other: str, defined: str) -> str:
        if self.width is None and self._linear:
            return self.functions.apply("product", tuple(sorted((one, other))), ["Real"])[0][0]
        for size, factor in ((one, other), (other, one)) if self.width is not None else ():
            if size in self._lengths:  # a case for each length keeps the search linear
                most, product = self.limit(defined, size), "0.0"
                for n in map(self.constant, range(1, most + 1)):
                    case = self.same(size, n)
                    product = self.functions.choose(case, f"(* {n} {factor})", product, "Real")
                return product
        return self.name(f"(* {one} {other})", "Real")

    def limit(self, matters: str, size: str) -> int:
        """In a search, keep a size within the width wherever it matters."""
        assert self.width is not None
        self.limited |= matters != FALSE
        self.script.require(implies(matters, f"(<= {size} {self.constant(self.width)})"))
        return self.width

    # Strings

    def _of_text(
        self, function: str, rank: str, sorts: Sequence[str], compute: Callable[[str], Terms]
    ) -> tuple[Terms, bool]:
        if rank in self._texts:
            return compute(self._texts[rank]), False
        if function not in self.functions.applications:
            for known, text in self._texts.items():
                self.functions.define(function, (known,), compute(text), sorts)
        return self.functions.apply(function, (rank,), sorts)

    def passes(self, symbol: Symbol, test: Test) -> str:
        """Whether it is a string that passes."""
        if symbol.is_a("string") == FALSE:
            return FALSE
        domain = self.vocabulary.domain
        bit = self._outcome(symbol.number, number := domain.tests[test])
        for signature in (one for one in domain.impossible if number in dict(one)):
            if (symbol.number, signature) not in self._excluded:
                self._excluded.add((symbol.number, signature))
                self.script.require(self.excluded(symbol.number, signature))
        return both(symbol.is_a("string"), bit)

    def excluded(self, rank: str, signature: Iterable[tuple[int, bool]]) -> str:
        """That no string but a literal has these outcomes of tests."""
        bits = [self.same(self._outcome(rank, n), smtlib.truth(on)) for n, on in signature]
        return implies(every(bits), self.is_listed(rank))

    def _outcome(self, rank: str, number: int) -> str:
        test = list(self.vocabulary.domain.tests)[number]
        (bit,), _ = self._of_text(
            f"test{number}", rank, ["Bool"], lambda text: (smtlib.truth(test.passes(text)),)
        )
        return bit

    def is_listed(self, rank: str) -> str:
        return self.name(some(self.same(rank, known) for known in self._texts))

    def occurs(self, part: Symbol, whole: Symbol) -> str:
        """Whether both are strings, and one occurs in the other."""
        if (are_texts := both(part.is_a("string"), whole.is_a("string"))) == FALSE:
            return FALSE
        inner, outer = self._texts.get(part.number), self._texts.get(whole.number)
        if inner is not None and outer is not None:
            return both(are_texts, smtlib.truth(inner in outer))
        for test, subject in (
            (Test("has", syntax.Literal(inner)), whole),
            (Test("inside", syntax.Literal(outer)), part),
        ):
            if test in self.vocabulary.domain.tests:
                return both(are_texts, self.passes(subject, test))
        if "occurs" not in self.functions.applications and len(self._texts) <= _FEW_STRINGS:
            for one, short in self._texts.items():
                for other, long in self._texts.items():
                    outcome = (smtlib.truth(short in long),)
                    self.functions.define("occurs", (one, other), outcome, ["Bool"])
        (bit,), _ = self.functions.apply("occurs", (part.number, whole.number), ["Bool"])
        surely = either(self.same(part.number, whole.number), self.same(part.number, "0.0"))
        return both(are_texts, either(surely, bit))

    def instant(self, text: Symbol) -> Symbol:
        def compute(known: str) -> Terms:
            seconds = values.instant(known)
            if seconds is values.UNDEFINED:
                return FALSE, self.constant(0)
            return TRUE, self.literal(seconds).number

        if text.is_a("string") == FALSE:
            return UNDEFINED
        (is_date, seconds), _ = self._of_text("instant", text.number, ["Bool", "Real"], compute)
        return self.number(seconds, both(text.is_a("string"), is_date))

    # Equality

    def equal(self, one: Symbol, other: Symbol) -> str:
        defined = other.defined if other.kind.isdigit() else one.defined
        alike = both(defined, self.same(one.kind, other.kind), self.same(one.number, other.number))
        if alike == FALSE and not (one in self.items and other in self.items):
            return FALSE
        alike = self.name(alike)
        for written, rest in ((one, other), (other, one)):
            if written in self.items and rest not in self.items:  # a list is its items
                has_them = both(
                    rest.is_a("list"), self._has_items(rest.number, self.items[written])
                )
                self.script.require(implies(has_them, alike))
        return alike

    def among(self, item: Symbol, members: Iterable[Value]) -> str:
        return some(self.equal(item, self.literal(member)) for member in members)

    def columns(self, symbol: Symbol, root: Root | None = None) -> list[Column]:
        """What a Horn predicate carries of a value: its identity, and what the file reads of it."""
        columns = self._own_columns(symbol)
        for path, what in self.vocabulary.observed.get(root, ()) if root is not None else ():
            part = symbol
            for key in path:
                part = self.index(part, self.literal(key.value))
            if isinstance(what, Test):
                columns.append((self.name(self.passes(part, what)), "Bool"))
            else:
                ways = {"length": self.measure, "instant": self.instant}
                columns += self._own_columns(ways[what](part) if what in ways else part)
        return columns

    def _own_columns(self, symbol: Symbol) -> list[Column]:
        number = self.functions.choose(symbol.defined, symbol.number, "0.0", "Real")
        return [(symbol.kind, "Int"), (number, "Real")]
