"""A syntax tree as JSON data (spec/guards.md, "Formulas as data")."""

from typing import Any

from hitherto_spec.guards import syntax
from hitherto_spec.guards.syntax import Formula, GuardFile, Term


def as_data(node: Formula | Term) -> list[Any]:
    match node:
        case syntax.Literal(value):
            return ["lit", value]
        case syntax.Variable(path):
            return ["var", path]
        case syntax.Label():
            return ["event"]
        case syntax.Remote(lifeline, syntax.Variable(path)):
            return ["remote", lifeline, path]
        case syntax.Remote(lifeline):
            return ["remote_event", lifeline]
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
    return [syntax.WORDS[type(node)], *map(as_data, syntax.operands(node))]


def file_as_data(guards: GuardFile) -> list[Any]:
    variables = [
        [name, type_.name, *(choice.value for choice in type_.choices)]
        for name, type_ in guards.variables.items()
    ]
    definitions = [[d.keyword, d.name, d.at, as_data(d.body)] for d in guards.definitions.values()]
    return [list(guards.lifelines), variables, definitions]
