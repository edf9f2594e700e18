"""The functions that are known by what they are, and are not executed. These are trusted."""

import functools
from collections.abc import Callable, Sequence

from hitherto.guards import admission, lineage
from hitherto_proofs.compiled.objects import Constant, Object, TypeOf, as_term, as_value
from hitherto_proofs.compiled.terms import NULL, Term, Terms
from hitherto_spec import values
from hitherto_spec.regexes.matching import Regex

_RULES = {rule: operator for operator, rule in {**values.COMPARISONS, **values.ARITHMETIC}.items()}
_MATCH = Term("Value", "(other (- 1))")


def finds(pattern: Regex, text: Term, terms: Terms) -> Term:
    return terms.test("finds", terms.number_for(pattern.plain), text)


def call(
    function: object, arguments: Sequence[Object], terms: Terms, require: Callable[[Term], None]
) -> Object | None:
    """The result, or None if this is no call of a primitive."""
    pattern = getattr(function, "__self__", None)
    operator = _RULES.get(function) if callable(function) else None
    match arguments:
        case [thing] if function is type:
            return TypeOf(thing)
        case [thing] if isinstance(pattern, Regex) and function == pattern.search:
            text = as_value(thing, terms)
            require(terms.test("is_text", text))
            return terms.choose(finds(pattern, text, terms), _MATCH, NULL)
        case [_, _] if function is lineage.are_strangers:
            return terms.test("strangers", *(as_value(one, terms) for one in arguments))
        case [_, _, _, _] if function is lineage.are_forked:
            given = [as_term(one, terms) for one in arguments]
            if [one.sort for one in given] == ["Int", "Value", "Int", "Value"]:
                return terms.test("forked", *given)
        case [thing, Constant(list(keys))] if function is values.descend:
            return terms.descend(as_value(thing, terms), keys)
        case [thing, Constant(list(whole))] if operator in ("in", "not in"):
            return terms.compare(operator, as_value(thing, terms), terms.collection(whole))
        case [left, right] if operator is not None:
            rule = terms.compare if operator in values.COMPARISONS else terms.calculate
            return rule(operator, as_value(left, terms), as_value(right, terms))
        case [name, given] if isinstance(function, functools.partial):
            if function.func is admission.admit:
                return terms.apply("Value", "admit", as_value(name, terms), as_value(given, terms))
    return None
