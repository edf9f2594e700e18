"""What `lifelines` and `var` forbid, in formulas and in runs (spec/guards.md, G15 to G18)."""

from collections.abc import Collection, Mapping
from typing import assert_never

from hitherto_spec.errors import BadValue, GuardError
from hitherto_spec.guards import syntax
from hitherto_spec.guards.printer import show_term, show_type
from hitherto_spec.guards.syntax import Term, Type
from hitherto_spec.text import clip, did_you_mean
from hitherto_spec.values import Value, kind, prefixes, spell

_ANY = Type("any")


def check_lifeline(declared: Collection[str], lifeline: str) -> None:
    if not lifeline:
        raise GuardError("a lifeline's name cannot be empty")
    if declared and lifeline not in declared:
        hint = did_you_mean(lifeline, declared, "add it to `lifelines`")
        raise GuardError(f"lifeline `{clip(lifeline)}` is not declared", hint=hint)


def undeclared(declared: Mapping[str, Type], name: str) -> GuardError:
    hint = did_you_mean(name, declared, "declare it with `var`")
    return GuardError(f"variable `{clip(name)}` is not declared", hint=hint)


def check_value(declared: Mapping[str, Type], name: str, value: Value) -> None:
    if name in declared and not declared[name].admits(value):
        raise BadValue(
            f"`{name}` is set to {clip(spell(value))}, but is declared as "
            f"{clip(show_type(declared[name]))}",
            hint=_nearest_choice(declared[name], value),
        )


def declared_fields(declared: Mapping[str, Type]) -> dict[str, list[tuple[str, list[str]]]]:
    """For each variable, the declared paths that lead into its value, with their keys."""
    fields: dict[str, list[tuple[str, list[str]]]] = {}
    for path in declared:
        for name, keys in prefixes(path)[1:]:
            fields.setdefault(name, []).append((path, keys))
    return fields


def type_of(declared: Mapping[str, Type], path: str) -> Type:
    """The type of what `path` reads. Only a variable of type `any` has fields."""
    if path in declared:
        return declared[path]
    if not declared or any(declared.get(name) == _ANY for name, _ in prefixes(path)):
        return _ANY
    for name, _ in prefixes(path):
        if name in declared:
            raise GuardError(
                f"`{name}` is declared as {clip(show_type(declared[name]))}, which has no fields",
                hint="declare it as `any`",
            )
    raise undeclared(declared, path)


def check_atom(declared: Mapping[str, Type], atom: syntax.Atom) -> None:
    """Refuse a test of a declared variable against a literal that it can never meet."""
    match atom:
        case syntax.Matches(term):
            _need_kind(declared, term, "string")
        case syntax.Compare("in" | "not in", term, syntax.Literal(list(members))):
            for member in members:
                _need_value(declared, term, member)
        case syntax.Compare("in" | "not in", term, syntax.Literal(str())):
            _need_kind(declared, term, "string")
        case syntax.Compare("in" | "not in", syntax.Literal(value), term):
            if not _term_type(declared, term).admits_kind("list"):
                _need_kind(declared, term, "string" if isinstance(value, str) else "list")
        case syntax.Compare("in" | "not in"):
            pass
        case syntax.Compare(operator, term, syntax.Literal(value)) | syntax.Compare(
            operator, syntax.Literal(value), term
        ):
            if operator in ("==", "!="):
                _need_value(declared, term, value)
            else:
                _need_kind(declared, term, kind(value))
        case syntax.Compare() | syntax.Defined():
            pass
        case _:
            assert_never(atom)


def check_collection(declared: Mapping[str, Type], node: syntax.Node) -> None:
    """Refuse to index, loop over or count a declared variable that can have no items."""
    if isinstance(node, syntax.Index):
        _need_kind(declared, node.term, "list")
    elif isinstance(node, syntax.Looping):
        _need_kind(declared, node.loop.over, "list")
    elif isinstance(node, syntax.Length):
        _need_kind(declared, node.term, "string")


def _term_type(declared: Mapping[str, Type], term: Term) -> Type:
    match term:
        case syntax.Variable(path):
            return type_of(declared, path)
        case syntax.Remote(_, local):
            return _term_type(declared, local)
        case syntax.TermCall(body=body):
            return _term_type(declared, body)
    return _ANY  # only a variable has a declared type


def _need_value(declared: Mapping[str, Type], term: Term, value: Value) -> None:
    type_ = _term_type(declared, term)
    if not type_.admits(value):
        raise _impossible(term, type_, clip(spell(value)), _nearest_choice(type_, value))


def _need_kind(declared: Mapping[str, Type], term: Term, wanted: str) -> None:
    type_ = _term_type(declared, term)
    if not type_.admits_kind(wanted):
        raise _impossible(term, type_, f"a {wanted}", "")


def _impossible(term: Term, type_: Type, what: str, hint: str) -> GuardError:
    message = f"{show_term(term)} can never be {what}: it is declared as {clip(show_type(type_))}"
    return GuardError(message, hint=hint)


def _nearest_choice(type_: Type, value: Value) -> str:
    words = [choice.value for choice in type_.choices if isinstance(choice.value, str)]
    return did_you_mean(value, words) if isinstance(value, str) else ""
