"""Keeping a set's order out of an expression's value (W9).

Python orders a set of strings differently in each process, and a run that is resumed or replayed
elsewhere must go the same way. A set that is written in the workflow, or is a constant, is refused
where its order would show: the verifier evaluates those itself. Any variable may hold a set, so
wherever an expression goes through a value or prints it, the value first passes a function that
sorts a set. Those calls are only in the compiled code, and not in the tree that is fingerprinted.
"""

import ast
import numbers
import uuid
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from hitherto.values.encoding import fields_of, in_order
from hitherto_spec.errors import BadValue

PROBLEM = "a set's order differs from one process to the next"
MEND = "put it in `sorted(...)`"

_ORDERLESS = ("all", "any", "bool", "len", "sorted")
_ITERATING = ("dict", "list", "sorted", "sum", "tuple")


def sets_whose_order_shows(
    node: ast.AST, constants: Mapping[str, object], stored: bool = True, hidden: bool = False
) -> Iterator[ast.expr]:
    """A set that is `stored`, as all or part of the expression's value, is sorted then."""
    value = constants.get(node.id) if isinstance(node, ast.Name) else None
    is_set = isinstance(node, ast.Set | ast.SetComp) or isinstance(value, set | frozenset)
    holds_one = any(one is not value for one in _sets_in([value]))
    if not stored and (holds_one or (is_set and not hidden)):
        assert isinstance(node, ast.expr)
        yield node
    is_algebra = isinstance(node, ast.BinOp) and not isinstance(node.op, ast.Mod)
    stored &= is_algebra or isinstance(node, ast.Tuple | ast.List | ast.Dict | ast.IfExp)
    if not is_algebra:
        called = ast.unparse(node.func) if isinstance(node, ast.Call) else ""
        hidden = isinstance(node, ast.Compare) or called in _ORDERLESS or _picks_an_item(node)
    for part in ast.iter_child_nodes(node):
        yield from sets_whose_order_shows(part, constants, stored, hidden)


def _picks_an_item(node: ast.AST) -> bool:
    if not isinstance(node, ast.Call):
        return False
    return len(node.args) == 1 and ast.unparse(node.func) in ("min", "max")


class Sorter(ast.NodeTransformer):
    """Adds the calls. `helpers` has the functions that they name."""

    def __init__(self) -> None:
        self.helpers: dict[str, Any] = {}

    def visit(self, node: ast.AST) -> Any:
        self.generic_visit(node)
        match node:
            case ast.comprehension():
                node.iter = self._through(_items_, node.iter)
            case ast.Starred():
                node.value = self._through(_items_, node.value)
            case ast.FormattedValue():
                node.value = self._through(_printed_, node.value)
            case ast.BinOp(op=ast.Mod()) if not isinstance(node.right, ast.Constant):
                node.right = self._through(_printed_, node.right)
            case ast.Call(ast.Name(name), [first, *_]) if not isinstance(first, ast.Starred):
                if name == "str":
                    node.args[0] = self._through(_printed_, first)
                elif name in _ITERATING or _picks_an_item(node):
                    node.args[0] = self._through(_items_, first)
        return node

    def _through(self, helper: Any, node: ast.expr) -> ast.expr:
        self.helpers[helper.__name__] = helper
        return ast.copy_location(ast.Call(ast.Name(helper.__name__, ast.Load()), [node], []), node)


def _items_(value: Any) -> Any:
    if not _varies(value):
        return value
    try:
        return in_order(value)
    except BadValue:  # a model's set may hold what only pydantic has a JSON form for
        return sorted(value, key=repr)


def _printed_(value: Any) -> Any:
    if type(value) is str or type(value) is int:
        return value
    parts = value if isinstance(value, set | frozenset) else [value]
    if any(_varies(one) for one in _sets_in(parts)):
        raise BadValue(
            f"the text of a {type(value).__name__} would show a set: {PROBLEM}", hint=MEND
        )
    return _Text(f"{{{', '.join(map(repr, _items_(value)))}}}") if _varies(value) else value


class _Text(str):
    __repr__ = str.__str__


def _varies(value: object) -> bool:
    """Whether it is a set whose order depends on the process. A number's hash does not."""
    return isinstance(value, set | frozenset) and not all(map(_has_a_fixed_hash, value))


def _has_a_fixed_hash(item: object) -> bool:
    if isinstance(item, tuple | frozenset):
        return all(map(_has_a_fixed_hash, item))
    return isinstance(item, numbers.Number | uuid.UUID)


def _sets_in(values: Iterable[Any]) -> Iterator[set[Any] | frozenset[Any]]:
    """At any depth, but not inside a pydantic model, whose text is its own code's."""
    for value in values:
        if isinstance(value, set | frozenset):
            yield value
        if isinstance(value, list | tuple | set | frozenset | deque):
            yield from _sets_in(value)
        elif not hasattr(value, "model_dump"):
            members = value if isinstance(value, Mapping) else fields_of(value) or {}
            yield from _sets_in(members.values())
