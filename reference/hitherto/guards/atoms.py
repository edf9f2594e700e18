"""The code of a comparison, a search and a sum of two terms.

Each is the specification's own rule, behind a shortcut for the types on which Python's operator
gives the same answer.
"""

from collections.abc import Callable

from hitherto.guards.source import Source
from hitherto_spec import values
from hitherto_spec.guards import syntax
from hitherto_spec.guards.parser import compile_pattern
from hitherto_spec.guards.syntax import Term

_MIRRORED = {"==": "==", "!=": "!=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}
_RULES = {
    "==": "equal",
    "!=": "unequal",
    "<": "less",
    "<=": "at_most",
    ">": "greater",
    ">=": "at_least",
    "in": "within",
    "not in": "outside",
    "+": "add",
    "-": "subtract",
    "*": "multiply",
}


def match_code(pattern: str, text: str, old_text: str, old_truth: str, code: Source) -> str:
    """A text that is as it was at the event before is not searched again."""
    search = f"{code.constant(compile_pattern(pattern).search)}({text}) is not None"
    unchanged = f"count > 0 and {text} == {old_text}"
    return f"type({text}) is str and ({old_truth} if {unchanged} else {search})"


def atom_code(
    atom: syntax.Compare | syntax.Defined, code: Source, name_of: Callable[[Term], str]
) -> str:
    """`name_of` gives the name that holds a term's value."""
    if isinstance(atom, syntax.Defined):
        return f"{name_of(atom.term)} is not UNDEFINED"
    operator, left, right = atom.operator, atom.left, atom.right
    if isinstance(left, syntax.Literal) and operator in _MIRRORED:
        operator, left, right = _MIRRORED[operator], right, left
    one, other = name_of(left), name_of(right)
    rule = f"{code.helper(_RULES[operator], values.COMPARISONS[operator])}({one}, {other})"
    literal = right.value if isinstance(right, syntax.Literal) else values.UNDEFINED
    if operator not in _MIRRORED:
        if isinstance(literal, list) and all(type(member) is str for member in literal):
            members = code.constant(frozenset(literal))
            return f"{one} {operator} {members} if type({one}) is str else {rule}"
        return rule
    plain = f"{one} {operator} {other}"
    if operator in ("==", "!=") and (literal is None or isinstance(literal, bool | str)):
        same = f"{one} {'==' if isinstance(literal, str) else 'is'} {other}"
        return same if operator == "==" else f"{one} is not UNDEFINED and not {same}"
    if type(literal) in (int, float):
        return f"{plain} if type({one}) is int or type({one}) is float else {rule}"
    defined = f"{one} is not UNDEFINED and {other} is not UNDEFINED"
    general = f"{defined} and ({plain} if type({one}) is int and type({other}) is int else {rule})"
    # A string is equal to nothing but a string, so `==` need not look at the other side.
    texts = f"type({one}) is str" + (f" and type({other}) is str" if operator != "==" else "")
    return f"{plain} if {texts} else {general}"


def arithmetic_code(operator: str, one: str, other: str, code: Source) -> str:
    rule = f"{code.helper(_RULES[operator], values.ARITHMETIC[operator])}({one}, {other})"
    return f"{one} {operator} {other} if type({one}) is int and type({other}) is int else {rule}"
