"""A syntax tree as text that parses back to the same tree."""

from collections.abc import Container

from hitherto_spec.guards import syntax
from hitherto_spec.guards.syntax import Formula, GuardFile, Term, Type
from hitherto_spec.guards.tokens import IDENTIFIER, KEYWORDS
from hitherto_spec.text import printable
from hitherto_spec.values import spell

_IFF, _IMPLIES, _OR, _AND, _SINCE, _PREFIX, _ATOM = range(7)

# The operator, how tightly it binds, and how tightly its left and right operands must.
_INFIX: dict[type, tuple[str, int, int, int]] = {
    syntax.Iff: ("<->", _IFF, _IFF, _IMPLIES),
    syntax.Implies: ("->", _IMPLIES, _OR, _IMPLIES),
    syntax.Or: ("or", _OR, _AND, _AND),
    syntax.And: ("and", _AND, _SINCE, _SINCE),
    syntax.Since: ("since", _SINCE, _PREFIX, _PREFIX),
}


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
    return _formula(formula, _IFF, () if within is None else within.definitions)


def _formula(formula: Formula, needed: int, taken: Container[str]) -> str:
    if type(formula) in _INFIX:
        word, binding, left, right = _INFIX[type(formula)]
        first, *rest = syntax.operands(formula)
        texts = [_formula(first, left, taken)] + [_formula(part, right, taken) for part in rest]
        text = f" {word} ".join(texts)
        return text if binding >= needed else f"({text})"
    if isinstance(formula, syntax.Prefixed):
        return f"{syntax.WORDS[type(formula)]} {_formula(formula.body, _PREFIX, taken)}"
    match formula:
        case syntax.Constant(value):
            return spell(value)
        case syntax.Named(name):
            return name
        case syntax.On(lifeline):
            return f"on({show_lifeline(lifeline)})"
        case syntax.At(lifeline, body):
            return f"@{show_lifeline(lifeline)}({_formula(body, _IFF, taken)})"
        case syntax.Defined(term):
            return f"defined({show_term(term, taken)})"
        case syntax.Matches(term, pattern):
            return f"{show_term(term, taken)} matches {_regex(pattern)}"
        case syntax.Compare("==", syntax.Variable() | syntax.Remote() as t, syntax.Literal(True)):
            return show_term(t, taken)
        case syntax.Compare(operator, one, other):
            return f"{show_term(one, taken)} {operator} {show_term(other, taken)}"
    raise TypeError(f"not a formula: {formula!r}")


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
            binding = 1 if operator == "*" else 0
            one, other = show_term(left, taken, binding), show_term(right, taken, binding + 1)
            text = f"{one} {operator} {other}"
            return text if binding >= needed else f"({text})"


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
