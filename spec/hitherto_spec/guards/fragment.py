"""The part of a guard file that needs no collections, kept values or time (G41 to G57).

It is what the solver, the verifier and the proofs follow. No definition in it reads a kept name
or a time, so each has the same truth with or without the rest of the file.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeAlias

from hitherto_spec import limits
from hitherto_spec.guards import syntax
from hitherto_spec.guards.syntax import Definition, GuardFile, Node
from hitherto_spec.guards.walking import walk, with_children
from hitherto_spec.text import clip

_OfCollections: TypeAlias = (
    syntax.Index
    | syntax.ListOf
    | syntax.Conditional
    | syntax.Length
    | syntax.Looping
    | syntax.Bound
)
_OfTime: TypeAlias = syntax.Now | syntax.Instant | syntax.Windowed
Beyond: TypeAlias = _OfCollections | syntax.KeptTerm | _OfTime

_WORDS: dict[type, str] = {
    syntax.Index: "an index or a field of a term",
    syntax.ListOf: "a list of terms",
    syntax.Conditional: "a conditional",
    syntax.Now: "`now()`",
}


def not_in_fragment(node: Beyond | syntax.Call) -> AssertionError:
    """Ends a match on what a fragment holds, as `assert_never` ends one on the whole language."""
    return AssertionError(f"a fragment has no {type(node).__name__}")


class _LeftOut(Exception):
    """Its text names the form."""


class Fragment:
    """`file` has the definitions that are within it, and no macros.

    A use of a formula's macro is a `let` there, so that it stays shared. A term's is written out.
    """

    def __init__(self, source: GuardFile) -> None:
        self.source = source
        self.left_out: dict[str, str] = {}  # why, as "`g` (line 3) uses `len`"
        self._definitions: dict[str, Definition] = {}
        self._calls: dict[syntax.Call, tuple[Node, int]] = {}
        self._room = limits.EXPANDED_NODES  # for the terms that are written out
        for name, definition in source.definitions.items():
            self._add(name, definition)
        self.file = GuardFile(source.lifelines, source.variables, self._definitions)

    def used_beyond(self) -> set[str]:
        """The definitions on which a `keep`, or a guard or invariant that is left out, rests."""
        source, used = self.source, set[str]()

        def below(node: Node) -> Sequence[Node]:
            if not isinstance(node, syntax.Named) or node.name in used:
                return syntax.children(node)
            used.add(node.name)
            return [source.definitions[node.name].body]

        roots: list[Node] = [
            syntax.Named(name)
            for name in self.left_out
            if source.definitions[name].keyword != "let"
        ]
        roots += [
            part for keep in source.kept.values() for one in keep.writes for part in one.parts
        ]
        for _ in walk(*roots, below=below):
            pass
        return used

    def _add(self, name: str, definition: Definition) -> None:
        names = (node.name for node in walk(definition.body) if isinstance(node, syntax.Named))
        if (inherited := next((one for one in names if one in self.left_out), None)) is not None:
            self.left_out[name] = self.left_out[inherited]
            return
        try:
            body, _ = self._expanded(definition.body, in_macro=False)
        except _LeftOut as form:
            self.left_out[name] = f"`{clip(definition.name)}` (line {definition.line}) uses {form}"
        else:
            self._definitions[name] = replace(definition, body=body)

    def _expanded(self, node: Node, *, in_macro: bool) -> tuple[Any, int]:
        """With the number of nodes that terms' macros put in it, if it is a term."""
        if isinstance(node, syntax.Call):
            if node not in self._calls:
                self._calls[node] = self._call(node)
            return self._calls[node]
        if isinstance(node, Beyond) and not isinstance(node, syntax.ListOf):
            raise _LeftOut(_form(node))
        parts = [self._expanded(child, in_macro=in_macro) for child in syntax.children(node)]
        rebuilt = with_children(node, [part for part, _ in parts])
        if isinstance(rebuilt, syntax.ListOf):  # one of constants has become a literal
            raise _LeftOut(_form(rebuilt))
        size = in_macro + sum(size for _, size in parts)
        if size > self._room:
            raise _LeftOut(f"macros that come to more than {limits.EXPANDED_NODES:,} nodes")
        if isinstance(node, syntax.Term):
            return rebuilt, size
        self._room -= size
        return rebuilt, 0

    def _call(self, call: syntax.Call) -> tuple[Node, int]:
        if isinstance(call, syntax.TermCall):
            return self._expanded(call.body, in_macro=True)
        body, _ = self._expanded(call.body, in_macro=False)
        name = f"{call.name}#{len(self._calls)}"  # no name in a file has this sign
        self._definitions[name] = Definition("let", name, body)
        return syntax.Named(name), 0


def _form(node: Beyond) -> str:
    if isinstance(node, syntax.KeptTerm):
        return f"the kept name `{clip(node.name)}`"
    return _WORDS.get(type(node)) or f"`{syntax.operator_of(node).word.replace('_', ' ')}`"
