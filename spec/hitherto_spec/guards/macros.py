"""The expansion of macros (spec/guards.md, G38 to G40)."""

import itertools
from collections.abc import Mapping
from typing import Any

from hitherto_spec import limits
from hitherto_spec.errors import GuardError
from hitherto_spec.guards import syntax
from hitherto_spec.guards.syntax import Call, Macro, Node, Term
from hitherto_spec.guards.walking import with_children


class Expander:
    """Makes the calls of one file. It expands each distinct call once."""

    def __init__(self, macros: Mapping[str, Macro]) -> None:
        self._macros = macros
        self._calls: dict[tuple[str, tuple[Term, ...]], Call] = {}
        self._nodes = 0

    def call(self, name: str, arguments: tuple[Term, ...]) -> Call:
        if (name, arguments) not in self._calls:
            macro = self._macros[name]
            body = self._substitute(macro.body, dict(zip(macro.parameters, arguments, strict=True)))
            self._calls[name, arguments] = (
                syntax.TermCall(name, arguments, body)
                if isinstance(body, Term)
                else syntax.FormulaCall(name, arguments, body)
            )
        return self._calls[name, arguments]

    def _substitute(self, node: Node, given: Mapping[str, Term]) -> Any:
        if isinstance(node, syntax.Bound) and node.name in given:
            self._count(given[node.name])
            return given[node.name]
        self._grow()
        if isinstance(node, syntax.Looping):
            names, inner = _rebound(node, given)
            over = self._substitute(node.loop.over, given)
            loop = syntax.Loop(names, over, self._substitute(node.loop.condition, inner))
            return type(node)(loop, self._substitute(node.body, inner))
        new = list(map(self._substitute, syntax.written_children(node), itertools.repeat(given)))
        if isinstance(node, Call):
            return self.call(node.name, tuple(new))
        return with_children(node, new)

    def _count(self, argument: Term) -> None:
        pending: list[tuple[Node, int]] = [(argument, 0)]
        while pending:
            node, depth = pending.pop()
            if depth > limits.NESTING:
                raise GuardError(f"nesting is deeper than the limit of {limits.NESTING}")
            self._grow(_items(node.value) if isinstance(node, syntax.Literal) else 1)
            pending += [(child, depth + 1) for child in syntax.written_children(node)]

    def _grow(self, nodes: int = 1) -> None:
        self._nodes += nodes
        if self._nodes > limits.EXPANDED_NODES:
            raise GuardError(
                f"the `let`s expand past the limit of {limits.EXPANDED_NODES:,} operators",
                hint="give a large argument a `let` of its own, which is expanded only once",
            )


def _items(value: object) -> int:
    return 1 + sum(map(_items, value)) if isinstance(value, list) else 1


def _rebound(
    node: syntax.Looping, given: Mapping[str, Term]
) -> tuple[tuple[str, ...], dict[str, Term]]:
    """The loop's names, changed where they would capture an argument's, and what holds inside."""
    inner = {name: term for name, term in given.items() if name not in node.loop.names}
    incoming = frozenset[str]().union(*map(syntax.free_names, inner.values()))
    names = list(node.loop.names)
    for place, name in enumerate(node.loop.names):
        if name in incoming:
            used = incoming | syntax.free_names(node) | set(names)
            fresh = (f"{name}{n}" for n in itertools.count(2))
            names[place] = next(one for one in fresh if one not in used)
            inner[name] = syntax.Bound(names[place])
    return tuple(names), inner
