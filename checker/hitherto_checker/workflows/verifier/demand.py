"""What is worth knowing of each variable at a loop's head, where a proof forgets all else.

That is what the guards and the expressions read of it, or of a variable that it is copied to.
To leave something out is sound, and proves less.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from hitherto.guards.plan import Plan
from hitherto.values import shapes
from hitherto.values.shapes import ANYTHING, Items, Record, Row, Shape
from hitherto_checker.smt.policies.vocabulary import Vocabulary, expanded
from hitherto_checker.smt.symbolic import Test
from hitherto_checker.workflows.verifier.expressions import Term, walk_terms
from hitherto_checker.workflows.verifier.symbols import Path
from hitherto_checker.workflows.verifier.typed import json_options, kind_of
from hitherto_spec.guards import syntax
from hitherto_spec.guards.walking import walk

_DEEPEST = 8  # `x = x.next` in a loop has no last path
_MOST_READS = 200  # of one variable

_NOT_PLAIN = syntax.Named | syntax.Temporal | syntax.At | syntax.On | syntax.Now | syntax.KeptTerm


class Read(NamedTuple):
    path: Path
    what: Test | Literal["value", "length", "instant"]


class Demand:
    def __init__(
        self, vocabulary: Vocabulary, terms: Iterable[Term], assigned: list[tuple[str, Term]]
    ) -> None:
        self._reads: dict[str, dict[Read, None]] = defaultdict(dict)
        for root, observations in vocabulary.observed.items():
            for steps, what in observations if isinstance(root, syntax.Variable) else ():
                path = tuple(one.value for one in steps if type(one.value) in (str, int))
                if len(path) == len(steps):
                    self._push(Term("variable", detail=root.path), Read(path, what))  # type: ignore[arg-type, union-attr]
        for term in walk_terms(terms):
            self._push(term, Read((), "value"))
            if term.operator == "len":
                self._push(term.operands[0], Read((), "length"))
            elif (test := substring_test(term)) is not None:
                self._push(term.operands[test.how == "has"], Read((), test))
        known = -1
        while known < (known := sum(map(len, self._reads.values()))):
            for name, term in assigned:
                for read in list(self._reads[name]):
                    self._push(term, read)

    def _push(self, term: Term, read: Read) -> None:
        match term:
            case Term("variable", _, name):
                if len(read.path) <= _DEEPEST and len(self._reads[name]) < _MOST_READS:
                    self._reads[name] |= {
                        Read(read.path[:n], "value"): None for n in range(len(read.path) + 1)
                    }
                    self._reads[name][read] = None
            case Term("field", (whole,), key) | Term(
                "index", (whole, Term("literal", _, int(key)))
            ):
                self._push(whole, Read((key, *read.path), read.what))
            case Term("ite" | "copy" | "rounded", operands):
                for operand in operands[-2:]:
                    self._push(operand, read)

    def of(self, name: str, below: Path = ()) -> list[Read]:
        """Each part's value comes before all else that is read at or under it."""
        reads = (one for one in self._reads[name] if one.path[: len(below)] == below)
        return [Read(path[len(below) :], what) for path, what in reads]


def substring_test(term: Term) -> Test | None:
    match term:
        case Term("in", (Term("literal", _, str(text)), _)):
            return Test("has", syntax.Literal(text))
        case Term("in", (_, Term("literal", _, str(text)))):
            return Test("inside", syntax.Literal(text))
    return None


def shape_at(shape: Shape, path: Path) -> Shape:
    """That of a part of its JSON, where there is one."""
    for key in path:
        shape = shapes.either(_part(option, key) for option in json_options(shape))
    return shape


def _part(option: Shape, key: str | int) -> Shape:
    if kind_of(option) not in (None, "object" if isinstance(key, str) else "list"):
        return shapes.NONE
    match option:
        case Record(cls, fields) if isinstance(key, str):
            return dict(fields).get(key, ANYTHING if cls is dict else shapes.NONE)
        case Items(_, item):
            return item
        case Row(items):
            return shapes.either(items)
    return ANYTHING


def plain_leaves(plan: Plan) -> Iterator[tuple[int, list[syntax.Local | syntax.Remote]]]:
    """The leaves whose truth depends only on the values that they read, each with those."""
    for part, (leaf, _) in enumerate(plan.parts):
        nodes = list(walk(leaf)) if isinstance(leaf, syntax.Atom | syntax.Quantifier) else []
        if nodes and not any(isinstance(node, _NOT_PLAIN) for node in nodes):
            yield part, [one for one in nodes if isinstance(one, syntax.Local | syntax.Remote)]


def lasting_leaves(plan: Plan) -> Iterator[tuple[int, set[str]]]:
    """The leaves that look through variables' collections, each with those variables."""
    for part, readings in plain_leaves(plan):
        paths = [one.path for one in readings if isinstance(one, syntax.Variable)]
        if len(paths) == len(readings) and any(map(_looks_through, walk(plan.parts[part].formula))):
            yield part, {path.partition(".")[0] for path in paths}


def _looks_through(node: syntax.Node) -> bool:
    match node:
        case syntax.Compare("in" | "not in", _, other) | syntax.Index(_, other):
            return not isinstance(expanded(other), syntax.Literal)
    return isinstance(node, syntax.Looping)
