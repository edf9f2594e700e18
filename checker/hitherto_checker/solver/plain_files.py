"""Files with no collection, kept value or time, made ready for the simpler encoding (Q8)."""

from dataclasses import replace
from typing import Any, assert_never

from hitherto_checker.smt.symbolic import Beyond, not_plain
from hitherto_spec import limits
from hitherto_spec.guards import syntax
from hitherto_spec.guards.syntax import Definition, Formula, GuardFile, Node, Term
from hitherto_spec.guards.walking import with_children


class _NotPlain(Exception):
    pass


def as_plain(file: GuardFile) -> GuardFile | None:
    """`file` without macros. None if it is not plain, or if that would be too large."""
    if file.kept:
        return None
    writer = _Writer()
    try:
        for name, definition in file.definitions.items():
            body, _ = writer.expanded(definition.body, in_macro=False)
            writer.definitions[name] = replace(definition, body=body)
    except _NotPlain:
        return None
    return GuardFile(definitions=writer.definitions)


class _Writer:
    """A formula's macro becomes a `let`, so that it stays shared. A term's is written out."""

    def __init__(self) -> None:
        self.definitions: dict[str, Definition] = {}
        self._calls: dict[syntax.Call, tuple[Node, int]] = {}
        self._room = limits.EXPANDED_NODES  # for the terms that are written out

    def expanded(self, node: Node, *, in_macro: bool) -> tuple[Any, int]:
        """With the number of nodes that terms' macros put in it, if it is a term."""
        if isinstance(node, syntax.Call):
            if node not in self._calls:
                self._calls[node] = self._call(node)
            return self._calls[node]
        if isinstance(node, Beyond) and not isinstance(node, syntax.ListOf):
            raise _NotPlain
        parts = [self.expanded(child, in_macro=in_macro) for child in syntax.children(node)]
        rebuilt = with_children(node, [part for part, _ in parts])
        size = in_macro + sum(size for _, size in parts)
        if isinstance(rebuilt, syntax.ListOf) or size > self._room:  # constants make a literal
            raise _NotPlain
        if isinstance(node, syntax.Term):
            return rebuilt, size
        self._room -= size
        return _asked_at_source(rebuilt) if isinstance(rebuilt, syntax.Atom) else rebuilt, 0

    def _call(self, call: syntax.Call) -> tuple[Node, int]:
        if isinstance(call, syntax.TermCall):
            return self.expanded(call.body, in_macro=True)
        body, _ = self.expanded(call.body, in_macro=False)
        name = f"{call.name}#{len(self._calls)}"  # no name in a file has this sign
        self.definitions[name] = Definition("let", name, body)
        return syntax.Named(name), 0


def _asked_at_source(formula: syntax.Atom) -> Formula:
    """`@A.x > 3` as `@A(x > 3)`, so that what passes between lifelines is a bit, not a value."""
    owners = {
        t.lifeline if isinstance(t, syntax.Remote) else None for t in syntax.readings(formula)
    }
    if len(owners) != 1 or (owner := owners.pop()) is None:
        return formula
    match formula:
        case syntax.Compare(_, left, right):
            return syntax.At(owner, replace(formula, left=_own(left), right=_own(right)))
        case syntax.Matches(term) | syntax.Defined(term):
            return syntax.At(owner, replace(formula, term=_own(term)))
        case _:
            assert_never(formula)


def _own(term: Term) -> Term:
    match term:
        case syntax.Arithmetic(operator, left, right):
            return syntax.Arithmetic(operator, _own(left), _own(right))
        case syntax.Remote():
            return term.term
        case syntax.Literal() | syntax.Variable() | syntax.Label():
            return term
        case _:
            raise not_plain(term)
