"""Checking and copying the values that an event sets."""

import functools
from collections.abc import Iterable, Mapping

from hitherto.guards.plan import Plan
from hitherto.guards.source import Source
from hitherto.values.encoding import json_form
from hitherto_spec import values
from hitherto_spec.errors import BadValue, GuardError
from hitherto_spec.guards import declarations, syntax
from hitherto_spec.guards.syntax import Type
from hitherto_spec.text import clip
from hitherto_spec.values import Value

# Both are well inside the limit on digits. The first test is the one that Python does fastest.
_INTEGER = "type({0}) is int and (0 <= {0} < 1000000000 or {0}.bit_length() < 3000)"
_FLOAT = "type({0}) is float and -9e15 < {0} < 9e15"  # inside FLOAT_BOUND, and not NaN
_PLAIN = {
    "bool": "{0} is True or {0} is False",
    "int": _INTEGER,
    "number": f"{_INTEGER} or {_FLOAT}",
    "str": "type({0}) is str",
}
_USUAL_TYPES = {"boolean": "bool", "number": "number"}


def admit(
    declared: Mapping[str, Type],
    fields: Mapping[str, list[tuple[str, list[str]]]],
    name: str,
    given: object,
) -> Value:
    try:
        value = values.copy_value(given, json_form)
    except BadValue as error:
        raise GuardError(f"cannot set `{name}`: {error.message}", hint=error.hint) from None
    if not declared:
        return value
    try:
        declarations.check_value(declared, name, value)
        for path, keys in fields.get(name, ()):
            if (field := values.descend(value, keys)) is not values.UNDEFINED:
                declarations.check_value(declared, path, field)
    except BadValue as error:
        raise GuardError._from(error) from None
    return value


def refuse_kept_names(plan: Plan, names: Iterable[object]) -> None:
    """A step ignores them (G48). A caller that sets one is mistaken about what will happen."""
    for name in names:
        if (kept := str(name).partition(".")[0]) in plan.source.kept:
            hint = "only its `keep` lines write it: set a variable of another name for them to read"
            raise GuardError(f"cannot set `{clip(str(name))}`: `{kept}` is a kept name", hint=hint)


def as_dict(given: object) -> dict[str, object]:
    if not isinstance(given, Mapping):
        raise TypeError(f"values are a mapping from names, not a {type(given).__name__}")
    return dict(given)


def write_assignments(plan: Plan, code: Source, depth: int) -> None:
    """Code that takes each variable vN from `values`, if it is there. Plain values skip `admit`."""
    declared, usual = plan.source.variables, _usual_types(plan)
    code.helper("admit", functools.partial(admit, declared, declarations.declared_fields(declared)))
    for name, slot in plan.variables.items():
        key, type_ = code.constant(name), declared.get(name, Type("any"))
        if type_.name == "choice":
            words = frozenset(c.value for c in type_.choices if isinstance(c.value, str))
            plain = f"{_PLAIN['str']} and {{0}} in {code.constant(words)}"
        else:
            plain = _PLAIN[usual.get(name, "str") if type_.name == "any" else type_.name]
        code.add(depth, f"if {key} in values:")
        code.add(depth + 1, f"v{slot} = values[{key}]", f"if not ({plain.format(f'v{slot}')}):")
        code.add(depth + 2, f"v{slot} = admit({key}, v{slot})")


def _usual_types(plan: Plan) -> dict[str, str]:
    """A guess at each open variable's type, from its comparisons. It only picks the shortcut."""
    usual = {}
    for formula, _ in plan.parts:
        if isinstance(formula, syntax.Compare):
            kinds = [
                values.kind(side.value) if isinstance(side, syntax.Literal) else "number"
                for side in (formula.left, formula.right)
                if isinstance(side, syntax.Literal | syntax.Arithmetic)
            ]
            for term in syntax.readings(formula):
                local = term.term if isinstance(term, syntax.Remote) else term
                if kinds and isinstance(local, syntax.Variable):
                    usual[local.path] = _USUAL_TYPES.get(kinds[0], "str")
    return usual
