"""Which terms may tell the value of a variable that an explanation must not show.

It errs towards hiding: a term counts if anything in it, or in the lines of a kept name that it
reads, reads the variable.
"""

from collections.abc import Collection, Iterable, Sequence

from hitherto_spec.guards import syntax
from hitherto_spec.guards.syntax import GuardFile, Node
from hitherto_spec.guards.walking import walk


class Secrecy:
    def __init__(self, file: GuardFile, variable: str) -> None:
        """With "" for `variable`, nothing is hidden."""
        self._file, self._variable = file, variable

    def hides(self, node: Node, names: Collection[str] = ()) -> bool:
        """`names` are the loop variables whose values are hidden."""
        if not self._variable:
            return False
        if not syntax.free_names(node).isdisjoint(names):
            return True
        return self._is_read_by([node]) and not self._is_own_total(node)

    def _is_own_total(self, node: Node) -> bool:
        """As `spent[context.user]`, where the secret only ever picks the key of a sum."""
        while isinstance(node, syntax.TermCall):
            node = node.body
        if not isinstance(node, syntax.Index) or not isinstance(node.term, syntax.KeptTerm):
            return False
        keep = self._file.kept[node.term.name]
        return keep.adds and all(
            write.key == node.key
            and not self._is_read_by(part for part in write.parts if part not in write.keys)
            and write.value not in write.keys
            and not write.loops
            for write in keep.writes
        )

    def _is_read_by(self, nodes: Iterable[Node]) -> bool:
        followed = set()

        def below(node: Node) -> Sequence[Node]:
            if isinstance(node, syntax.Remote):
                return [node.term]
            if not isinstance(node, syntax.Named | syntax.KeptTerm) or node.name in followed:
                return syntax.children(node)
            followed.add(node.name)
            if isinstance(node, syntax.Named):
                return [self._file.definitions[node.name].body]
            return [part for write in self._file.kept[node.name].writes for part in write.parts]

        return any(
            isinstance(node, syntax.Variable) and node.path.partition(".")[0] == self._variable
            for node in walk(*nodes, below=below)
        )
