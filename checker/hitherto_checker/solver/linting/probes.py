"""What the checks of `lint` share: the file that they ask about, and the form of what they give."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import Literal, NamedTuple

from hitherto_checker.solver import answers, assumptions
from hitherto_checker.solver.problem import Held, Question, World
from hitherto_checker.solver.scope import Scope
from hitherto_spec.guards import syntax
from hitherto_spec.guards.printer import show_formula
from hitherto_spec.guards.syntax import Definition, Formula, GuardFile, Keep, Named, Node
from hitherto_spec.guards.walking import walk
from hitherto_spec.text import clip

Site = tuple[int, ...]  # the way down to an operand


class Finding(NamedTuple):
    name: str
    line: int
    result: str
    message: str


@dataclass(frozen=True, eq=False)
class Probe:
    """A question, and the finding that one of its outcomes makes."""

    finding: Finding
    question: Callable[[], Question]  # a large file has more of them than there is time to write
    finding_if: Literal["sat", "unsat"]
    site: Site = ()  # a finding here makes those further down needless

    @property
    def group(self) -> str:
        """Probes of one group are about the same formulas, and are best asked together."""
        return "" if self.finding.result in ("never-allowed", "implied") else self.finding.name


class Subject:
    """A file, and the definitions and kept names that the probes have added to it."""

    def __init__(self, source: GuardFile, asked: Mapping[str, Definition], scope: Scope) -> None:
        self.source, self.asked, self.scope = source, dict(asked), scope
        self.bodies, self.kept = answers.bodies_of(source), dict(source.kept)
        self.invariants = World.of(source, enforced=True).held
        self._world = replace(scope.world(World.of(source)), kept=self.kept)
        self._names = (f"?{number}" for number in count())

    def question(self, formula: Formula, at: str | None, held: Sequence[Held] = ()) -> Question:
        world = replace(self._world, held=tuple(held))
        return Question(formula, at, self.bodies, world, polish=False)

    def by_denial(self, question: Question) -> Question:
        """With the shared `bodies`, since probes are asked together."""
        weaker = assumptions.by_denial(question)
        self.bodies.update(weaker.bodies)
        return replace(weaker, bodies=self.bodies)

    def leave_out(self, names: Collection[str]) -> None:
        """These rules are no longer asked about, or assumed."""
        self.asked = {name: d for name, d in self.asked.items() if name not in names}
        self.invariants = tuple(one for one in self.invariants if one.name not in names)

    def define(self, body: Formula) -> Named:
        self.bodies[name := next(self._names)] = body
        return Named(name)

    def keep(self, at: str | None, value: syntax.Term, when: Formula, *, adds: bool = False) -> str:
        name = next(self._names)
        self.kept[name] = Keep(name, (syntax.Write((), value, when=when),), at, adds=adds)
        return name

    def expanded(
        self, *roots: Node, into: Callable[[Node], bool] = lambda _: True
    ) -> Iterator[Node]:
        """All under `roots`, through names too, but nothing under a node that `into` refuses."""
        entered: set[Named] = set()

        def below(node: Node) -> Sequence[Node]:
            if not isinstance(node, Named):
                return syntax.children(node) if into(node) else ()
            is_new = node not in entered
            entered.add(node)
            return [self.bodies[node.name]] * is_new

        return walk(*roots, below=below)

    def shown(self, formula: Formula) -> str:
        return f"`{clip(show_formula(formula, self.source))}`"


def about(definition: Definition, result: str, message: str) -> Finding:
    return Finding(definition.name, definition.line, result, message)
