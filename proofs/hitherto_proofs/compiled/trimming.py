"""That an encoded stamp leaves out nothing that is read (M14).

The compiler works backwards from each use to the paths that it needs (`demand`). This works
forwards, as a type checker does: each term has the paths along which its value is intact, and each
use of it must stay on them.
"""

from collections.abc import Hashable, Iterator, Mapping
from typing import TypeAlias

from hitherto.guards import demand
from hitherto.guards.demand import WHOLE, Paths
from hitherto.guards.plan import Plan
from hitherto_spec.guards import syntax
from hitherto_spec.guards.placement import table_in
from hitherto_spec.guards.printer import show_term
from hitherto_spec.guards.syntax import Node
from hitherto_spec.text import clip

_Scope: TypeAlias = Mapping[str, Paths]
_ANY = demand._Step.ANY


def unsent(plan: Plan) -> Iterator[str]:
    """A complaint for each use that may meet a value with something left out."""
    if not any(watch.read for watch in plan.watched.values()):
        return
    checker = _Checker(plan)
    for name, definition in plan.source.definitions.items():
        if definition.keyword != "let":
            checker.whole(syntax.Named(name), {})
    for keep in plan.source.kept.values():
        for write in keep.writes:
            scope: _Scope = {}
            for loop in write.loops:
                scope = checker.entered(loop, scope)
            for node in (write.when, *write.keys, write.value):
                if node is not None:
                    checker.whole(node, scope)
    for term in checker.damaged:
        yield f"a stamp may leave out what is read of `{clip(show_term(term))}`"


class _Checker:
    def __init__(self, plan: Plan) -> None:
        self._plan, self._kept = plan, plan.source.kept
        self._shared: dict[Hashable, Paths] = {}
        self.damaged: dict[syntax.Term, None] = {}

    def whole(self, node: Node, scope: _Scope) -> None:
        if () not in self._intact(node, scope):
            self._complain(node)

    def entered(self, loop: syntax.Loop, scope: _Scope) -> _Scope:
        """Keys and indexes are sent as they are, wherever their items are."""
        items = self._under(loop.over, _ANY, scope)
        only_keys = len(loop.names) == 1 and table_in(loop.over, self._kept)
        inner = {**scope, loop.names[0]: WHOLE, loop.names[-1]: WHOLE if only_keys else items}
        self.whole(loop.condition, inner)
        return inner

    def _under(self, term: syntax.Term, step: object, scope: _Scope) -> Paths:
        """What is intact of the item at one key, or of every item. It must at least be there."""
        if () in (paths := self._intact(term, scope)):
            return WHOLE
        if not (below := frozenset(path[1:] for path in paths if path[0] in (step, _ANY))):
            self._complain(term)
        return below or WHOLE

    def _complain(self, node: Node) -> None:
        assert isinstance(node, syntax.Term)  # a truth is never trimmed
        self.damaged[node] = None

    def _intact(self, node: Node, scope: _Scope) -> Paths:
        match node:
            case syntax.Remote(lifeline, local):
                return self._sent(lifeline, local)
            case syntax.RemoteKept(lifeline, name):
                return self._sent(lifeline, syntax.Kept(name))
            case syntax.Bound(name):
                return scope[name]
            case syntax.Named(name):
                return self._once(node, self._plan.source.definitions[name].body, scope)
            case syntax.TermCall() | syntax.FormulaCall():
                return self._once(node, node.body, scope)
            case syntax.Index(whole, syntax.Literal(str(name))):
                return self._under(whole, name, scope)
            case syntax.Index(whole, key):
                self.whole(key, scope)
                return self._under(whole, _ANY, scope)
            case syntax.Length(whole) if table_in(whole, self._kept):
                self._under(whole, _ANY, scope)
            case syntax.Compare("in" | "not in", key, whole) if table_in(whole, self._kept):
                self.whole(key, scope)
                self._under(whole, _ANY, scope)
            case syntax.All(loop, body) | syntax.Any_(loop, body) | syntax.Sum(loop, body):
                self.whole(body, self.entered(loop, scope))
            case _:
                for child in syntax.children(node):
                    self.whole(child, scope)
        return WHOLE

    def _once(self, use: Node, body: Node, scope: _Scope) -> Paths:
        key = use, *(scope[name] for name in sorted(syntax.free_names(use)))
        if key not in self._shared:
            self._shared[key] = self._intact(body, scope)
        return self._shared[key]

    def _sent(self, lifeline: str, item: syntax.Local | syntax.Kept) -> Paths:
        watch = self._plan.watched.get(lifeline)  # a missing record is another claim's failure
        return WHOLE if watch is None else watch.read.get(item, WHOLE)
