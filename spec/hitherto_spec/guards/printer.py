"""A syntax tree as text that parses back to the same tree."""

from collections.abc import Container
from typing import assert_never

from hitherto_spec.guards import syntax
from hitherto_spec.guards.syntax import Binding, Formula, GuardFile, Term, Type
from hitherto_spec.guards.tokens import IDENTIFIER, KEYWORDS
from hitherto_spec.text import printable
from hitherto_spec.values import spell

# The levels at which an operand on that side may have the same operator without brackets (G6).
_GROUPS_LEFT = (Binding.IFF, Binding.SUM, Binding.PRODUCT)
_GROUPS_RIGHT = (Binding.IMPLIES, Binding.PREFIX)


def show_guards(guards: GuardFile) -> str:
    """The text of a guard file, a declaration a line."""
    lines = [f"var {_path(name, ())}: {show_type(t)}" for name, t in guards.variables.items()]
    if guards.lifelines:
        lines.insert(0, "lifelines " + ", ".join(map(show_lifeline, guards.lifelines)))
    for definition in guards.definitions.values():
        at = "" if definition.at is None else f" at {show_lifeline(definition.at)}"
        joint = " =" if definition.keyword == "let" else ":"
        body = show_formula(definition.body, guards)
        lines.append(f"{definition.keyword} {definition.name}{at}{joint} {body}")
    return "".join(line + "\n" for line in lines)


def show_formula(formula: Formula, within: GuardFile | None = None) -> str:
    """The text of a formula. A variable that shares a name with one of `within` is quoted."""
    return _formula(formula, 0, () if within is None else within.definitions)


def _formula(formula: Formula, needed: int, taken: Container[str]) -> str:
    """`needed` is how tightly the text must bind to stand without brackets."""
    if isinstance(formula, syntax.Connective):
        operator = syntax.operator_of(formula)
        word, (left, right) = operator.spellings[0], _needs(operator.binding)
        first, *rest = syntax.operands(formula)
        if operator.binding is Binding.PREFIX:
            return f"{word} {_formula(first, right, taken)}"
        texts = [_formula(first, left, taken)] + [_formula(part, right, taken) for part in rest]
        text = f" {word} ".join(texts)
        return text if operator.binding >= needed else f"({text})"
    match formula:
        case syntax.Constant(value):
            return spell(value)
        case syntax.Named(name):
            return name
        case syntax.On(lifeline):
            return f"on({show_lifeline(lifeline)})"
        case syntax.At(lifeline, body):
            return f"@{show_lifeline(lifeline)}({_formula(body, 0, taken)})"
        case syntax.Defined(term):
            return f"defined({show_term(term, taken)})"
        case syntax.Matches(term, pattern):
            return f"{show_term(term, taken)} matches {_regex(pattern)}"
        case syntax.Compare("==", syntax.Variable() | syntax.Remote() as t, syntax.Literal(True)):
            return show_term(t, taken)
        case syntax.Compare(symbol, one, other):
            return f"{show_term(one, taken)} {symbol} {show_term(other, taken)}"
    assert_never(formula)


def _needs(binding: Binding) -> tuple[int, int]:
    """How tightly an operator's left and right operands must bind."""
    return binding + (binding not in _GROUPS_LEFT), binding + (binding not in _GROUPS_RIGHT)


def show_term(term: Term, taken: Container[str] = (), needed: int = 0) -> str:
    match term:
        case syntax.Literal(value):
            return printable(spell(value))
        case syntax.Label():
            return "event"
        case syntax.Variable(path):
            return _path(path, taken)
        case syntax.Remote(lifeline, local):
            return f"@{show_lifeline(lifeline)}.{show_term(local, taken)}"
        case syntax.Arithmetic(operator, left, right):
            binding = syntax.operator_of(term).binding
            on_left, on_right = _needs(binding)
            one, other = show_term(left, taken, on_left), show_term(right, taken, on_right)
            text = f"{one} {operator} {other}"
            return text if binding >= needed else f"({text})"
    assert_never(term)


def show_type(type_: Type) -> str:
    return " | ".join(map(show_term, type_.choices)) or type_.name


def show_lifeline(name: str) -> str:
    plain = IDENTIFIER.fullmatch(name) and name not in KEYWORDS
    return name if plain else printable(spell(name))


def _path(path: str, taken: Container[str]) -> str:
    segments = path.split(".")
    if all(map(IDENTIFIER.fullmatch, segments)) and not (segments[0] in KEYWORDS or path in taken):
        return path
    return "`" + printable(path.replace("\\", "\\\\").replace("`", "\\`")) + "`"


def _regex(pattern: str) -> str:
    if "\\" in pattern and '"' not in pattern and pattern.isprintable():
        return f'r"{pattern}"'
    return printable(spell(pattern))
