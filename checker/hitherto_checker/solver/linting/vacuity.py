"""Rules that are constant or repeat each other, and parts that change no verdict."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import combinations

from hitherto.guards.plan import down_to_parts
from hitherto_checker.solver.linting.probes import Probe, Site, Subject, about
from hitherto_checker.solver.problem import Question, names_used, renamed, with_operands
from hitherto_spec.guards import syntax
from hitherto_spec.guards.syntax import Definition, Formula, Iff, Named, Not
from hitherto_spec.values import spell

_ADVICE = {
    True: "The rest already demands it.",
    False: "Either the rest already allows it, or it is mistaken and cannot hold there.",
}
_User = tuple[Formula, str | None]  # a formula on whose truth something turns, and where


def constancy(subject: Subject) -> Iterator[Probe]:
    for name, d in subject.asked.items():
        never = about(d, "never-true", f"It holds in no {subject.scope.noun}.")
        always = about(d, "always-true", "It cannot fail, so it checks nothing.")
        yield Probe(never, partial(subject.question, Named(name), d.at), "unsat")
        yield Probe(always, partial(subject.question, Not(Named(name)), d.at), "unsat")


def equivalence(subject: Subject, verdicts: Mapping[str, Sequence[bool]]) -> Iterator[Probe]:
    """Each rule's `verdicts` on some runs tell most pairs apart."""
    alike: dict[object, list[Definition]] = {}
    for name, d in subject.asked.items():
        alike.setdefault((d.keyword, d.at, *verdicts[name]), []).append(d)
    for group in alike.values():
        for one, other in combinations(group, 2):
            differ = partial(subject.question, Not(Iff(Named(one.name), Named(other.name))), one.at)
            finding = about(other, "equivalent", f"It agrees with `{one.name}` at every event.")
            yield Probe(finding, differ, "unsat")


def redundancy(subject: Subject) -> Iterator[Probe]:
    """A part must be idle in everything that uses it, by name or otherwise."""
    users_of: dict[str, list[_User]] = {}
    for user in _users(subject):
        for name in names_used(user[0], subject.bodies):
            users_of.setdefault(name, []).append(user)
    for name, d in subject.source.definitions.items():
        users = users_of.get(name, [])
        for site, operand, neutral in _removable(d.body) if users else ():
            message = (
                f"The part {subject.shown(operand)} never matters: with `{spell(neutral)}` in its "
                f"place, no verdict changes. {_ADVICE[neutral]}"
            )
            question = partial(_deletion, subject, name, site, users)
            yield Probe(about(d, "redundant-part", message), question, "unsat", site)


def _users(subject: Subject) -> Iterator[_User]:
    """While no formula in its lines changes, neither does a kept name."""
    for name, d in subject.source.definitions.items():
        if d.keyword != "let":
            yield Named(name), d.at
    for keep in subject.source.kept.values():
        yield from ((formula, keep.at) for formula in formulas_in(keep))


def formulas_in(keep: syntax.Keep) -> Iterator[Formula]:
    """The outermost that use no loop's variable."""
    nodes = down_to_parts(part for write in keep.writes for part in write.parts)
    return (node for node in nodes if isinstance(node, Formula) and not syntax.free_names(node))


def _deletion(subject: Subject, edited: str, site: Site, users: Sequence[_User]) -> Question:
    """That some user's truth changes. Each definition that rests on the edited one is copied."""
    copies = {edited: subject.define(_without(subject.bodies[edited], site)).name}

    def copy(formula: Formula) -> Formula:
        return renamed(formula, lambda name: copies.get(name, name))

    used = {name for formula, _ in users for name in names_used(formula, subject.bodies)}
    for name in (name for name in subject.source.definitions if name in used and name != edited):
        if (body := copy(subject.bodies[name])) != subject.bodies[name]:
            copies[name] = subject.define(body).name
    at = users[0][1] if len({place for _, place in users}) == 1 else None
    changes: list[Formula] = []
    for formula, place in users:
        differs = Not(Iff(formula, copy(formula)))
        changes.append(differs if place in (None, at) else syntax.And((syntax.On(place), differs)))
    return subject.question(syntax.Or(tuple(changes)), at)


def _removable(formula: Formula, site: Site = ()) -> Iterator[tuple[Site, Formula, bool]]:
    """Each operand that could be deleted, outer ones first, with the constant to replace it."""
    if isinstance(formula, syntax.FormulaCall):  # its parts may matter to other arguments
        return
    for place, operand in enumerate(syntax.operands(formula)):
        if (neutral := _neutral(formula, place)) is not None:
            yield (*site, place), operand, neutral
        yield from _removable(operand, (*site, place))


def _without(formula: Formula, site: Site) -> Formula:
    place, operands = site[0], list(syntax.operands(formula))
    if len(site) > 1:
        operands[place] = _without(operands[place], site[1:])
    else:
        operands[place] = syntax.Constant(bool(_neutral(formula, place)))
    return with_operands(formula, operands)


def _neutral(formula: Formula, place: int) -> bool | None:
    """The constant that has the effect of deleting this operand."""
    if isinstance(formula, syntax.Chain):
        return isinstance(formula, syntax.And)
    if isinstance(formula, syntax.Implies):
        return place == 0
    return True if isinstance(formula, syntax.Since | syntax.SinceWithin) and place == 0 else None
