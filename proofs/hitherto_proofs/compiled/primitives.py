"""The functions, methods and attributes that the executor knows by what they are. This is trusted.

They are not executed. Each stands for a value rule or for one of `operations`, and each use must
be proved to be on the kinds of operand for which it does.
"""

from collections.abc import Callable, Mapping, Sequence
from types import ModuleType

from hitherto.guards import admission, clock, lineage, state, tables, windows
from hitherto.guards.plan import RecordLayout
from hitherto_proofs.compiled import operations
from hitherto_proofs.compiled.operations import Writing
from hitherto_proofs.compiled.python_model import (
    Constant,
    Maybe,
    Object,
    Row,
    TypeOf,
    Unmodelled,
    as_term,
    as_value,
    items_of,
)
from hitherto_proofs.compiled.terms import NULL, Term, Terms
from hitherto_spec import values
from hitherto_spec.regexes.matching import Regex

_RULES = {rule: operator for operator, rule in {**values.COMPARISONS, **values.ARITHMETIC}.items()}
_MATCH = Term("Value", "(other (- 1))")
# Whether each adds, and how many arguments follow the value.
_WRITES: dict[object, tuple[bool, int]] = {
    tables.assigned: (False, 1),
    tables.added: (True, 1),
    windows.assigned: (False, 2),
    windows.added: (True, 2),
}
_DROPS: dict[object, str] = {tables.dropped: "table", windows.dropped: "window"}
_OF_WINDOWS = {"entries": operations.entries, "living": operations.living, "due": operations.due}


def finds(pattern: Regex, text: Term, terms: Terms) -> Term:
    return terms.test("finds", terms.number_for(pattern.plain), text)


def global_in(namespace: Mapping[str, object], name: str) -> Constant:
    if name not in namespace:
        raise Unmodelled(f"`{name}`, which is not defined")
    return Constant(namespace[name])


class Primitives:
    def __init__(
        self, terms: Terms, require: Callable[[Term], None], refuse: Callable[[Term], None]
    ) -> None:
        self._terms, self._require, self._refuse = terms, require, refuse

    def _value(self, thing: Object, *tests: str) -> Term:
        """It must pass one of `tests`, if there are any."""
        value = as_value(thing, self._terms)
        if tests:
            self._require(self._terms.any(self._terms.test(test, value) for test in tests))
        return value

    def attribute(self, owner: Object, name: str) -> Object:
        match owner:
            case Constant(ModuleType() | RecordLayout() as holder):
                return global_in(vars(holder), name)
            case Constant(Regex() as pattern) if name == "search":
                return Constant(pattern.search)
        if name not in _OF_WINDOWS:
            raise Unmodelled(f"an attribute that is not modelled (`{name}`)")
        return _OF_WINDOWS[name](self._terms, self._value(owner, "is_window"))

    def method(self, owner: Object, name: str, arguments: Sequence[Object]) -> Object | None:
        """The result, or None if this is no method of a dictionary or a table."""
        terms = self._terms
        match owner, name, arguments:
            case Constant(dict(known)), "items", []:
                return Constant(tuple(known.items()))
            case Constant(dict(known)), "get", [Constant(key), Constant(default)]:
                return Constant(known.get(key, default))
            case _, "get", [key, default]:
                whole, at = self._value(owner, "is_object"), self._value(key, "is_text")
                field = terms.index(whole, at)  # what an object holds is never undefined
                return terms.choose(terms.test("defined", field), field, self._value(default))
            case _, "get", [key]:
                place = terms, self._value(owner, "is_table"), self._value(key)
                return Maybe(operations.has(*place), Row(operations.entry(*place), has_more=True))
            case _, "values", []:
                return operations.all_entries(terms, self._value(owner, "is_table"))
        return None

    def call(self, function: object, arguments: Sequence[Object]) -> Object | None:
        """The result, or None if this is no call of a primitive."""
        if not callable(function):
            return None
        for group in (self._of_values, self._of_records, self._of_cells):
            if (result := group(function, arguments)) is not None:
                return result
        return None

    def _of_values(self, function: object, arguments: Sequence[Object]) -> Object | None:
        terms, value = self._terms, self._value
        pattern = getattr(function, "__self__", None)
        match arguments:
            case [thing] if function is type:
                return TypeOf(thing)
            case [thing] if isinstance(pattern, Regex) and function == pattern.search:
                return terms.choose(finds(pattern, value(thing, "is_text"), terms), _MATCH, NULL)
            case [thing] if function is len:
                return operations.size(terms, value(thing, "is_text", "is_table"))
            case [thing] if function is list:
                return operations.listed(terms, [value(x, "defined") for x in items_of(thing)])
            case [thing] if function is sorted:
                return operations.keys_in_order(terms, value(thing, "is_object"))
            case [thing] if function is enumerate:
                return operations.numbered(terms, value(thing, "is_array"))
            case [thing] if function is values.length:
                return operations.length(terms, value(thing))
            case [thing] if function is values.instant:
                return operations.instant(terms, value(thing))
            case [thing] if function is values.key_of:
                return operations.hashed(terms, value(thing))
            case [whole, key] if function is values.index:
                return terms.index(value(whole), value(key))
            case [thing, Constant(list(keys))] if function is values.descend:
                return terms.descend(value(thing), keys)
            case [left, right] if operator := _RULES.get(function):  # type: ignore[call-overload]
                rule = terms.compare if operator in values.COMPARISONS else terms.calculate
                return rule(operator, value(left), value(right))
            case [_, _, name, given] if function is admission.admit:
                return terms.apply("Value", "admit", value(name), value(given))
        return None

    def _of_records(self, function: object, arguments: Sequence[Object]) -> Object | None:
        terms, value = self._terms, self._value
        match arguments:
            case [one, other] if function is lineage.are_strangers:
                return terms.test("strangers", value(one), value(other))
            case [_, _, _, _] if function is lineage.are_forked:
                given = [as_term(one, terms) for one in arguments]
                if [one.sort for one in given] == ["Int", "Value", "Int", "Value"]:
                    return terms.test("forked", *given)
            case [one, other, Constant(frozenset(paths))] if function is state._read_alike:
                return operations.alike_as_sent(terms, paths, value(one), value(other))
        return None

    def _of_cells(self, function: object, arguments: Sequence[Object]) -> Object | None:
        terms, value = self._terms, self._value
        match arguments:
            case [held, key, new, *rest] if function in _WRITES:
                how = self._writing(function, rest)
                place = value(held, f"is_{how.kind}"), value(key, "defined")
                return operations.written(terms, how, *place, value(new))
            case [held, key] if kind := _DROPS.get(function):
                place = value(held, f"is_{kind}"), value(key, "defined")
                return operations.dropped(terms, kind, *place)
            case [held, now, seconds, adds] if function is windows.aged:
                times = value(now, "is_number"), value(seconds, "is_number")
                return operations.aged(terms, value(held, "is_window"), *times, value(adds))
            case [Constant(), Constant(bool(is_admitted)), thing] if function is tables.storable:
                self._refuse(operations.is_too_large(terms, kept := value(thing)))
                if not is_admitted:
                    self._refuse(operations.is_no_value(terms, kept))
                return kept
            case [given, before] if function is clock.tick:
                self._refuse(operations.is_no_time(terms, value(given)))
                time, now = operations.seconds_of(terms, value(given)), value(before)
                is_first = terms.no(terms.test("defined", now))
                self._require(terms.any([is_first, terms.test("is_number", now)]))
                is_later = terms.any([is_first, terms.compare("<=", now, time)])
                return Row((time, terms.choose(is_later, time, now)))
            case [_, _, _] if function is clock.is_recent:
                then, now, seconds = (value(one, "is_number") for one in arguments)
                return terms.compare("<=", terms.calculate("-", now, then), seconds)
        return None

    def replay(self, write: Object, held: Object, writes: Object, rest: Sequence[Object]) -> Term:
        """`write(held, key, value, *rest)` for each of `writes`, each time on the last result."""
        how = self._writing(write.value if isinstance(write, Constant) else None, rest)
        given = self._value(held, f"is_{how.kind}"), self._value(writes, "is_writes")
        return operations.replayed(self._terms, how, *given)

    def _writing(self, function: object, rest: Sequence[Object]) -> Writing:
        if not callable(function) or function not in _WRITES or _WRITES[function][1] != len(rest):
            raise Unmodelled("a write that is not modelled")
        now = self._value(rest[1], "is_number") if len(rest) > 1 else None
        return Writing(_WRITES[function][0], self._value(rest[0]), now)
