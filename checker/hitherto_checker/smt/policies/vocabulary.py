"""What an encoding must know of a file before it starts."""

from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple, TypeAlias

from hitherto.guards.plan import Plan
from hitherto_checker.smt.symbolic import Domain, Test
from hitherto_spec import values
from hitherto_spec.guards import syntax
from hitherto_spec.guards.syntax import Node, Term, Type
from hitherto_spec.guards.walking import roots, walk
from hitherto_spec.values import Value

Root: TypeAlias = syntax.Local | syntax.Kept  # of a table, it stands for the value at any key

_USUAL_WIDTH, _GREATEST_WIDTH = 3, 12


class Observation(NamedTuple):
    """Something that a file reads of a value: it follows `path`, and then does `what`."""

    path: tuple[syntax.Literal, ...]
    what: Test | Literal["value", "length", "instant"]


def expanded(term: Term) -> Term:
    while isinstance(term, syntax.TermCall):
        term = term.body
    return term


class Vocabulary:
    def __init__(
        self,
        plan: Plan,
        types: Mapping[str, tuple[Type, ...]],
        literals: Iterable[Value] = (),
        nodes: Iterable[Node] = (),
    ) -> None:
        """`literals` and `nodes` are what the caller will encode besides the plan's file."""
        self.plan, self.declared = plan, types
        self.domain = Domain(0)  # the strings and the tests, which a `Refinement` adds to
        self.terms: dict[syntax.Local, None] = {}  # the variables that are read, and `event`
        self.observed: dict[Root, dict[Observation, None]] = {}
        self.counted: set[str] = set()  # the tables whose `len` is read
        self.looped: set[str] = set()  # those, and the ones that are looped over
        self.widest = _USUAL_WIDTH  # the most items that a witness is likely to need
        self._free: dict[int, tuple[Node, tuple[str, ...]]] = {}
        for node in walk(*roots(plan.source), *nodes):
            self._note(node)
        for path, options in types.items():
            self._add(path.split(".")[1:])  # type: ignore[arg-type]
            self._add([choice.value for type_ in options for choice in type_.choices])
        self._add(list(literals))
        self.domain.sort()

    def types(self, term: syntax.Local) -> tuple[Type, ...]:
        if isinstance(term, syntax.Label):
            return (Type("str"),)
        return self.declared.get(term.path, (Type("any"),))

    def free_names(self, node: Node) -> tuple[str, ...]:
        if id(node) not in self._free:  # it holds the node, so that no id is reused
            self._free[id(node)] = node, tuple(sorted(syntax.free_names(node)))
        return self._free[id(node)][1]

    def _add(self, value: Value) -> None:
        if isinstance(value, str):
            self.domain.strings.append(value)
        elif isinstance(value, list | dict):
            for member in [*value, *value.values()] if isinstance(value, dict) else value:
                self._add(member)

    def _note(self, node: Node) -> None:
        match node:
            case syntax.Literal(value):
                self._add(value)
            case syntax.Remote(_, local):
                self._note(local)
            case syntax.Label():
                self.terms[node] = None
            case syntax.Variable(path):
                self.terms[node] = None
                self._add(path.split(".")[1:])  # type: ignore[arg-type]
                self._observe(node, "value")
            case syntax.Index(_, key):
                self._observe(node, "value")
                self._widen(key)
            case syntax.Instant(term):
                self._observe(term, "instant")
            case syntax.Length(term):
                self._observe(term, "length")
                if isinstance(table := expanded(term), syntax.KeptTerm):
                    self.counted.add(table.name)
                    self.looped.add(table.name)
            case syntax.All(loop) | syntax.Any_(loop) | syntax.Sum(loop):
                if isinstance(table := expanded(loop.over), syntax.KeptTerm):
                    self.looped.add(table.name)
            case syntax.Matches(term, pattern):
                self._test(term, Test("matches", syntax.Literal(pattern)))
            case syntax.Compare():
                self._note_comparison(node.operator, expanded(node.left), expanded(node.right))

    def _note_comparison(self, operator: str, left: Term, right: Term) -> None:
        for one, other, how in ((left, right, "inside"), (right, left, "has")):
            if isinstance(one, syntax.Length | syntax.Sum):
                self._widen(other)
            is_text = isinstance(other, syntax.Literal) and isinstance(other.value, str)
            if is_text and operator in ("in", "not in"):
                self._test(one, Test(how, other))  # type: ignore[arg-type]

    def _widen(self, term: Term) -> None:
        if isinstance(term, syntax.Literal) and values.kind(term.value) == "number":
            wanted = abs(int(term.value)) + 1  # type: ignore[arg-type]
            self.widest = max(self.widest, wanted if wanted <= _GREATEST_WIDTH else 0)

    def _test(self, term: Term, test: Test) -> None:
        self.domain.tests.setdefault(test, len(self.domain.tests))
        self._observe(term, test)

    def _observe(self, term: Term, what: Test | Literal["value", "length", "instant"]) -> None:
        keys: list[Term] = []
        while isinstance(term := expanded(term), syntax.Index):
            keys.insert(0, expanded(term.key))
            term = term.term
        starts: list[tuple[Root, list[Term]]] = []
        match term.term if isinstance(term, syntax.Remote) else term:
            case syntax.Variable(path):
                for name, rest in values.prefixes(path):
                    starts.append((syntax.Variable(name), [*map(syntax.Literal, rest), *keys]))
            case syntax.Label():
                starts.append((syntax.Label(), keys))
            case syntax.Kept(name) | syntax.Old(name) | syntax.RemoteKept(_, name):
                is_table = self.plan.source.kept[name].is_table
                starts += [(syntax.Kept(name), keys[is_table:])] * (len(keys) >= is_table)
        for root, steps in starts:
            path_ = tuple(step for step in steps if isinstance(step, syntax.Literal))
            if len(path_) == len(steps) and (path_ or what != "value"):
                self.observed.setdefault(root, {})[Observation(path_, what)] = None
