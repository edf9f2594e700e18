"""What mypy found out about each expression, joined to Python's own tree."""

import ast
import collections
from collections import abc
from collections.abc import Iterator
from typing import Any, NamedTuple

from hitherto.holes.checker.source import children
from hitherto.holes.marks import Capability
from hitherto.holes.scopes import types
from hitherto.holes.scopes.scope import Scope
from hitherto.values import annotations
from hitherto.values import shapes as s

SCOPE = "_scope."

_LIBRARY: dict[str, Any] = {
    **{f"{cls.__module__}.{cls.__name__}": cls for cls in annotations.SCALARS},
    **{f"builtins.{cls.__name__}": cls for cls in (list, set, frozenset, dict, object)},
    **{f"typing.{n}": getattr(abc, n) for n in ("Collection", "Mapping", "Sequence")},
    **{f"collections.{n}": getattr(collections, n) for n in ("Counter", "defaultdict", "deque")},
    "typing.AbstractSet": abc.Set,
}


class Type(NamedTuple):
    kind: str  # any, none, instance, union, tuple, literal, class, function or other
    name: Any
    parts: list[Any]

    def inner(self) -> list["Type"]:
        return [Type(*part) for part in self.parts]

    def options(self) -> list["Type"]:
        return [o for p in self.inner() for o in p.options()] if self.kind == "union" else [self]


UNKNOWN = Type("other", "", [])


class Fact(NamedTuple):
    type: Type | None  # None if mypy skipped it
    target: str  # what a name or a module's attribute refers to, in full
    declared: Type | None  # a variable's type, before any narrowing


class Facts:
    def __init__(self, rows: list[Any], function: ast.AST, scope: Scope) -> None:
        self.scope = scope
        self.things = {name: thing for thing, name in scope.names.items()}
        self._facts: dict[tuple[Any, ...], Fact] = {}
        for place, name, found, target, declared in reversed(rows):
            fact = Fact(found and Type(*found), target or "", declared and Type(*declared))
            # mypy makes up nodes, as for f-strings, at the place of a real one.
            if fact.type or (*place, name) not in self._facts:
                self._facts[*place, name] = fact
        self.parents: dict[ast.AST, ast.AST] = {}
        self._found: dict[ast.expr, Fact] = {}
        self.nodes: list[ast.AST] = []
        self._walk(function)

    def _walk(self, node: ast.AST) -> None:
        """In the order of the text, leaving out what is only a type."""
        self.nodes.append(node)
        types = [getattr(node, field, None) for field in ("annotation", "returns")]
        if isinstance(node, ast.Call) and is_named(node.func, "__cast__"):
            types.append(node.args[0])
        if isinstance(node, ast.Subscript) and self.type(node.value).kind == "class":
            types.append(None if self.kind(node.value) == "enum" else node.slice)
        for child in children(node):
            if child not in types:
                self.parents[child] = node
                self._walk(child)

    def of(self, node: ast.expr) -> Fact:
        return self._found.get(node) or self._found.setdefault(node, self._look_up(node))

    def _look_up(self, node: ast.expr) -> Fact:
        name = getattr(node, "id", None) or getattr(node, "attr", "")
        if isinstance(node, ast.Constant) and (node.value is None or type(node.value) is bool):
            name = repr(node.value)
        # mypy starts a field of an f-string where its braces do, and gives a lambda no end.
        parent = self.parents.get(node)
        first = parent if isinstance(parent, ast.FormattedValue) and parent.value is node else node
        end = (node.end_lineno, node.end_col_offset, name)
        end = (None, None, "<lambda>") if isinstance(node, ast.Lambda) else end
        return self._facts.get((first.lineno, first.col_offset, *end)) or Fact(None, "", None)

    def type(self, node: ast.expr) -> Type:
        return self.of(node).type or UNKNOWN

    def given(self, node: ast.AST) -> str | None:
        """The name, if this is one that the stubs give and the code has not hidden."""
        if isinstance(node, ast.Name) and self.of(node).target == SCOPE + node.id:
            return node.id
        return None

    def thing(self, fullname: str) -> Any:
        """The class or capability that the stubs declare under this name."""
        if not fullname.startswith(SCOPE):
            return None
        synonym = self.scope.synonyms.get(name := fullname.removeprefix(SCOPE))
        return synonym.thing if isinstance(synonym, s.Named) else self.things.get(name)

    def kind(self, node: ast.AST) -> str | None:
        """The kind of class that this name is, if it is one of the scope's."""
        thing = self.thing(SCOPE + name) if (name := self.given(node)) else None
        if isinstance(thing, Capability):
            return "handle"
        return found.kind if (found := self.scope.classes.get(thing)) else None

    def is_called(self, node: ast.AST) -> bool:
        parent = self.parents[node]
        if isinstance(parent, ast.Subscript) and parent.value is node:  # as in `Box[int](1)`
            return self.type(parent.value).kind == "class" and self.is_called(parent)
        return isinstance(parent, ast.Call) and parent.func is node

    def around(self, node: ast.AST) -> Iterator[tuple[ast.AST, ast.AST]]:
        """Each node around it, from the innermost, with its child that leads there."""
        while (parent := self.parents.get(node)) is not None:
            yield parent, node
            node = parent

    def shape(self, found: Type) -> s.Shape:
        """Raises Unsupported if such a value cannot leave the sandbox."""
        thing = self.thing(found.name)
        if found.kind in ("any", "none"):
            return s.ANY if found.kind == "any" else s.NONE
        if found.kind == "literal":
            value = found.inner()[0].name
            value = thing[value] if thing else value
            is_bytes = found.name == "builtins.bytes"  # mypy keeps only its spelling
            return s.Instance(bytes) if is_bytes else s.only(value)
        if found.kind == "tuple" and thing is not None:
            return types.READER.read(thing)
        parts = tuple(map(self.shape, found.inner()))
        if found.kind in ("union", "tuple"):
            return s.union(parts) if found.kind == "union" else s.Row(parts)
        if found.kind == "instance" and found.name == "builtins.tuple":
            return s.Items(tuple, parts[0])
        if found.kind == "instance" and isinstance(thing, Capability):
            return s.Named(thing)
        if found.kind == "instance" and (origin := thing or _LIBRARY.get(found.name)):
            return s.ANYTHING if origin is object else types.READER.applied(origin, parts)
        raise annotations.Unsupported("such a value cannot leave the sandbox")


def is_named(node: ast.AST, *names: str) -> bool:
    return isinstance(node, ast.Name) and node.id in names
