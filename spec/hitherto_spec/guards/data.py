"""A syntax tree as JSON data (spec/guards.md, "Formulas as data")."""

import reprlib
from typing import Any, assert_never

from hitherto_spec import limits, values
from hitherto_spec.errors import BadValue
from hitherto_spec.guards import syntax
from hitherto_spec.guards.syntax import Formula, GuardFile, Term
from hitherto_spec.text import clip


def as_data(node: Formula | Term) -> list[Any]:
    match node:
        case syntax.Literal(value):
            return ["lit", value]
        case syntax.Variable(path):
            return ["var", path]
        case syntax.Label():
            return ["event"]
        case syntax.Remote(lifeline, local):
            return [syntax.operator_of(node).word, lifeline, *as_data(local)[1:]]
        case syntax.Arithmetic(operator, left, right):
            return ["arith", operator, as_data(left), as_data(right)]
        case syntax.Constant(truth):
            return ["const", truth]
        case syntax.On(lifeline):
            return ["on", lifeline]
        case syntax.Compare(operator, left, right):
            return ["cmp", operator, as_data(left), as_data(right)]
        case syntax.Matches(term, pattern):
            return ["matches", as_data(term), pattern]
        case syntax.Defined(term):
            return ["defined", as_data(term)]
        case syntax.Named(name):
            return ["name", name]
        case syntax.At(lifeline, body):
            return ["at", lifeline, as_data(body)]
    if isinstance(node, syntax.Connective):
        return [syntax.operator_of(node).word, *map(as_data, syntax.operands(node))]
    assert_never(node)


def operator_in(data: list[Any]) -> syntax.Operator:
    """The outermost operator of a well-formed formula's or term's data."""
    return syntax.OPERATORS[data[1] if data[0] in ("cmp", "arith") else data[0]]


def file_as_data(guards: GuardFile) -> list[Any]:
    variables = [
        [name, type_.name, *(choice.value for choice in type_.choices)]
        for name, type_ in guards.variables.items()
    ]
    definitions = [[d.keyword, d.name, d.at, as_data(d.body)] for d in guards.definitions.values()]
    return [list(guards.lifelines), variables, definitions]


def from_data(data: object, depth: int = 0) -> Formula:
    """The formula that `data` stands for. A chain nested to the left is flattened."""
    if depth > limits.NESTING:
        raise BadValue(f"a formula is nested more than {limits.NESTING} deep")
    deeper = depth + 1
    match data:
        case ["const", bool(truth)]:
            return syntax.Constant(truth)
        case ["on", str(lifeline)] if lifeline:
            return syntax.On(lifeline)
        case ["name", str(name)]:
            return syntax.Named(name)
        case ["cmp", str(operator), left, right] if operator in values.COMPARISONS:
            return syntax.Compare(operator, _term(left, depth), _term(right, depth))
        case ["matches", term, str(pattern)]:
            return syntax.Matches(_term(term, depth), pattern)
        case ["defined", term]:
            return syntax.Defined(_term(term, depth))
        case ["at", str(lifeline), body] if lifeline:
            return syntax.At(lifeline, from_data(body, deeper))
        case [str(word), *given] if _arity(word) == len(given):
            return syntax.CONNECTIVES[word].apply(*[from_data(part, deeper) for part in given])
        case [str(word), first, second, *more] if _arity(word) == syntax.MANY:
            backwards = [*reversed(more), second]
            while isinstance(first, list) and len(first) > 2 and first[0] == word:
                backwards += first[:1:-1]
                first = first[1]
            parts = [from_data(part, deeper) for part in (first, *reversed(backwards))]
            return syntax.CONNECTIVES[word].apply(*parts)
    raise BadValue(f"{_glimpse(data)} is not a formula")


def _arity(word: str) -> int | None:
    return syntax.CONNECTIVES[word].arity if word in syntax.CONNECTIVES else None


def _term(data: object, depth: int) -> Term:
    if depth > limits.NESTING:
        raise BadValue(f"a formula is nested more than {limits.NESTING} deep")
    match data:
        case ["lit", value]:
            return syntax.Literal(values.copy_value(value))
        case ["var", str(path)]:
            return syntax.Variable(path)
        case ["event"]:
            return syntax.Label()
        case ["remote", str(lifeline), str(path)] if lifeline:
            return syntax.Remote(lifeline, syntax.Variable(path))
        case ["remote_event", str(lifeline)] if lifeline:
            return syntax.Remote(lifeline, syntax.Label())
        case ["arith", str(operator), left, right] if operator in values.ARITHMETIC:
            return syntax.Arithmetic(operator, _term(left, depth + 1), _term(right, depth + 1))
    raise BadValue(f"{_glimpse(data)} is not a term")


def _glimpse(data: object) -> str:
    return clip(reprlib.repr(data), 60)
