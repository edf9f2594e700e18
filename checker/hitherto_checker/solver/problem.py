"""A question in the one form that the solver takes: can this formula hold at some event?"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, cast

from hitherto.guards.plan import Plan
from hitherto_checker.smt.policies.vocabulary import Vocabulary
from hitherto_checker.smt.symbolic import Domains
from hitherto_checker.solver.arguments import Arguments
from hitherto_checker.solver.plain_files import as_plain
from hitherto_checker.solver.shapes import Shape
from hitherto_spec.guards import syntax
from hitherto_spec.guards.syntax import (
    Definition,
    Formula,
    GuardFile,
    Keep,
    Kept,
    Loop,
    Named,
    Node,
    Type,
)
from hitherto_spec.guards.walking import rewriter, walk, with_children

GOAL = "?goal"  # no name in a file can start like this
MOST_FOLLOWED = 3  # keys of tables, in a proof
_FEW_SPARE_LIFELINES = 2


class Held(NamedTuple):
    """A name among a question's `bodies`, and where it is asked. None is every lifeline."""

    name: str
    at: str | None

    @property
    def key(self) -> str:
        """Its name as an invariant of `Question.as_file`."""
        return f"?held {self.name} {self.at!r}"


@dataclass(frozen=True)
class Chat:
    """That only the runs of a conversation are in question (Q16)."""

    tools: Mapping[str, Shape] = field(default_factory=dict)  # what their `args` fit


@dataclass(frozen=True)
class World:
    """The runs in question. Empty `lifelines` leave them open, and so does a missing type."""

    lifelines: tuple[str, ...] = ()
    types: Mapping[str, tuple[Type, ...]] = field(default_factory=dict)  # a value fits one of them
    files: tuple[GuardFile, ...] = ()  # whole. A witness has their times, and none refuses it
    kept: Mapping[str, Keep] = field(default_factory=dict)  # their lines may use a question's names
    held: tuple[Held, ...] = ()  # true wherever they are asked, the event in question included
    chat: Chat | None = None

    @classmethod
    def of(cls, source: GuardFile, *, enforced: bool = False) -> "World":
        types = {name: (type_,) for name, type_ in source.variables.items()}
        invariants = (d for d in source.definitions.values() if d.keyword == "invariant")
        held = tuple(Held(d.name, d.at) for d in invariants if enforced)
        return cls(source.lifelines, types, (source,), source.kept, held)


@dataclass(frozen=True)
class Question:
    formula: Formula
    at: str | None
    bodies: Mapping[str, Formula]  # what the names in it stand for
    world: World
    polish: bool = True  # whether a witness will be shown, and so is worth making plain

    def as_file(self) -> GuardFile:
        """The guard GOAL and the held invariants, with just the names that they rest on."""
        asked = [Definition("guard", GOAL, self.formula, self.at)]
        asked += [Definition("invariant", h.key, Named(h.name), h.at) for h in self.world.held]
        used = _reached([d.body for d in asked], self.bodies, self.world.kept)
        lets = [Definition("let", n, body) for n, body in self.bodies.items() if Named(n) in used]
        kept = {name: keep for name, keep in self.world.kept.items() if Kept(name) in used}
        return GuardFile(definitions={d.name: d for d in (*lets, *asked)}, kept=kept)


class Problem:
    def __init__(self, question: Question) -> None:
        self.question = question
        file = question.as_file()
        plain = None if question.world.chat else as_plain(file)
        self.is_plain = plain is not None  # and so it takes the simpler encoding
        self.plan = plan = Plan(file if plain is None else plain)
        self.goal = plan.names[GOAL]
        self.held = [(plan.names[held.key], held.at) for held in question.world.held]
        self.in_question = [self.goal, *(part for part, _ in self.held)]
        places = [question.at, *(at for _, at in self.held), *(k.at for k in file.kept.values())]
        named = [at for at in places if at is not None]
        named += [f.lifeline for f, _ in plan.parts if isinstance(f, syntax.On)]
        self.named = list(dict.fromkeys([*named, *plan.watched]))
        declared = question.world.lifelines
        self.spare = [name for name in declared if name not in self.named]
        if plan.sticky and len(self.spare) <= _FEW_SPARE_LIFELINES:
            self.named, self.spare = self.named + self.spare, []
        # How many other lifelines can matter (spec/solver.md, Q7); None is any number.
        self.unnamed: int | None = len(self.spare) if declared else None
        if not plan.sticky:
            self.unnamed = int(question.at is None and self.unnamed != 0)
            if question.at is not None:
                self.named = list(dict.fromkeys([question.at, *plan.watched]))

    @cached_property
    def domains(self) -> Domains:
        """Of a plain problem."""
        return Domains(self.plan, self.question.world.types)

    @cached_property
    def vocabulary(self) -> Vocabulary:
        literals = self.arguments.literals() if self.question.world.chat else ()
        return Vocabulary(self.plan, self.question.world.types, literals)

    @cached_property
    def arguments(self) -> Arguments:
        """Of a problem about conversations."""
        world = self.question.world
        return Arguments(world.chat.tools if world.chat else {}, self.plan, world.types)


def _reached(
    roots: Iterable[Node], bodies: Mapping[str, Formula], kept: Mapping[str, Keep]
) -> set[Named | Kept]:
    """The definitions and kept names on which `roots` rest: their cone of influence."""
    used: set[Named | Kept] = set()

    def below(node: Node) -> Sequence[Node]:
        if isinstance(node, Named) and node not in used:
            used.add(node)
            return [bodies[node.name]]
        if isinstance(node, syntax.KeptTerm) and node.name in kept and Kept(node.name) not in used:
            used.add(Kept(node.name))
            return [part for write in kept[node.name].writes for part in write.parts]
        return syntax.children(node)

    for _ in walk(*roots, below=below):
        pass
    return used


def names_used(
    formula: Formula, bodies: Mapping[str, Formula], kept: Mapping[str, Keep] | None = None
) -> set[str]:
    """The definitions that it rests on. With `kept`, also the kept names, and what those use."""
    return {node.name for node in _reached([formula], bodies, kept or {})}


def with_operands(formula: Formula, operands: list[Formula]) -> Formula:
    """Unlike `with_children`, this flattens no chain, so each operand keeps its place."""
    if isinstance(formula, syntax.Chain):
        return type(formula)(tuple(operands))
    return cast(Formula, with_children(formula, operands)) if operands else formula


def renamed(formula: Formula, rename: Callable[[str], str]) -> Formula:
    """`rename` is given the names of definitions, and kept names."""
    return cast(Formula, _renaming(rename)(formula))


def renamed_keep(keep: Keep, rename: Callable[[str], str]) -> Keep:
    new = _renaming(rename)
    writes = [
        replace(
            write,
            keys=tuple(map(new, write.keys)),
            value=None if write.value is None else new(write.value),
            loops=tuple(Loop(o.names, new(o.over), new(o.condition)) for o in write.loops),
            when=new(write.when),
        )
        for write in keep.writes
    ]
    return replace(keep, name=rename(keep.name), writes=tuple(writes))


def _renaming(rename: Callable[[str], str]) -> Callable[[Node], Any]:
    def instead(node: Node) -> Node | None:
        if isinstance(node, Named | syntax.KeptTerm):
            return replace(node, name=rename(node.name))
        return None

    return rewriter(instead)
