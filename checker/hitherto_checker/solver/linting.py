"""`lint`: guards that are probably not what their author meant.

Each check is a `_Probe`: one satisfiability question, and the outcome that makes it a finding.
Guards that are constant are found first, and are left out of the other checks.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import combinations

from hitherto import Guards
from hitherto.guards.plan import Plan
from hitherto_checker.checking.trace import Progress
from hitherto_checker.smt.deadlines import deadline_after
from hitherto_checker.solver import answers
from hitherto_checker.solver.answers import DEFAULT_TIMEOUT, Answer, Outcome, Path
from hitherto_checker.solver.decide import Decision, decide_all
from hitherto_checker.solver.problem import Question, World, names_used, renamed, with_operands
from hitherto_checker.solver.witness import Lines
from hitherto_spec.errors import GuardError
from hitherto_spec.guards import syntax
from hitherto_spec.guards.fragment import Fragment, not_in_fragment
from hitherto_spec.guards.oracle import Oracle
from hitherto_spec.guards.printer import show_formula, show_lifeline
from hitherto_spec.guards.runs import moments
from hitherto_spec.guards.syntax import Definition, Formula, GuardFile, Named, Not
from hitherto_spec.text import clip, counted
from hitherto_spec.values import spell

Site = tuple[int, ...]  # the way down to an operand

_ADVICE = {
    True: "The rest already demands it.",
    False: "Either the rest already allows it, or it is mistaken and cannot hold there.",
}


@dataclass(frozen=True)
class _Probe:
    """A question, and the finding that one of its outcomes makes."""

    name: str
    question: Callable[[], Question]
    finding_if: str  # "sat" or "unsat"
    result: str
    message: str
    site: Site = ()


def lint(
    guards: Guards | Path, *, timeout: float = DEFAULT_TIMEOUT, html: Path | None = None
) -> list[Answer]:
    """Findings: never-true, always-true, passes-unheard, equivalent, redundant-part, unknown."""
    answers.refuse_overwriting(html, [guards])
    return run_lint(guards, timeout, lambda *_: None).finish(html)


def run_lint(guards: Guards | Path, timeout: float, progress: Progress) -> Outcome:
    deadline = deadline_after(timeout)
    source = answers.source_of(guards)
    linter = _Linter(source, answers.asked_in(source, guards))
    # A hard question here must leave time for the others.
    results = _settle(list(linter.constancy()), deadline - min(timeout, 1e9) / 2, progress)
    constant = {probe.name for probe, decision in results if decision.outcome == "unsat"}
    linter.asked = {name: d for name, d in linter.asked.items() if name not in constant}
    samples = [decision.witness for _, decision in results if decision.witness]
    probes = [*linter.silence(), *linter.equivalence(samples), *linter.redundancy()]
    return linter.outcome(results + _settle(probes, deadline, progress))


def _settle(
    probes: list[_Probe], deadline: float, progress: Progress
) -> list[tuple[_Probe, Decision]]:
    decisions = decide_all([probe.question for probe in probes], deadline, progress)
    return list(zip(probes, decisions, strict=True))


class _Linter:
    def __init__(self, source: GuardFile, asked: dict[str, Definition]) -> None:
        self._source, self._fragment = source, Fragment(source)
        self._file = self._fragment.file
        self.asked = {name: d for name, d in asked.items() if name in self._file.definitions}
        self._left_out = [name for name in asked if name not in self.asked]
        self._bodies = answers.bodies_of(self._file)
        self._world = World.of(source)

    def _quick(self, formula: Formula, at: str | None) -> Callable[[], Question]:
        return partial(Question, formula, at, self._bodies, self._world, polish=False)

    def constancy(self) -> Iterator[_Probe]:
        for name, d in self.asked.items():
            never, always = self._quick(Named(name), d.at), self._quick(Not(Named(name)), d.at)
            yield _Probe(name, never, "unsat", "never-true", "It holds in no run.")
            yield _Probe(
                name, always, "unsat", "always-true", "It cannot fail, so it checks nothing."
            )

    def silence(self) -> Iterator[_Probe]:
        for name, d in self.asked.items():
            if d.keyword != "guard":
                continue
            plan = Plan(Question(Named(name), d.at, self._bodies, self._world).as_file())
            for lifeline in (lifeline for lifeline in plan.watched if lifeline != d.at):
                shown = show_lifeline(lifeline)
                message = (
                    f"It holds at the witness's last event only because {shown} has never been "
                    f"heard from. Demand `@{shown}(true)`, or test for good news, not against bad."
                )
                question = partial(self._silence_question, plan, d, lifeline)
                yield _Probe(name, question, "sat", "passes-unheard", message)

    def _silence_question(self, plan: Plan, guard: Definition, lifeline: str) -> Question:
        surely, bodies = distrusting(plan, guard.name, lifeline)
        formula = syntax.And((Named(guard.name), Not(heard_from(lifeline)), Not(surely)))
        return Question(formula, guard.at, {**self._bodies, **bodies}, self._world)

    def equivalence(self, samples: list[Lines]) -> Iterator[_Probe]:
        """Runs that are already at hand tell most pairs apart."""
        oracles = []
        for lines in (lines for lines in samples if len(lines) <= 32):
            with suppress(GuardError):  # one guard's regex may take too long on another's text
                oracles.append(Oracle(moments(lines), self._file))
        alike: dict[object, list[Definition]] = {}
        for name, d in self.asked.items():
            truths = tuple(
                e in oracle.named[name]
                for oracle in oracles
                for e, event in enumerate(oracle.run)
                if d.is_asked_on(event.lifeline)
            )
            alike.setdefault((d.keyword, d.at, truths), []).append(d)
        for group in alike.values():
            for one, other in combinations(group, 2):
                differ = self._quick(Not(syntax.Iff(Named(one.name), Named(other.name))), one.at)
                message = f"It agrees with `{one.name}` at every event."
                yield _Probe(other.name, differ, "unsat", "equivalent", message)

    def redundancy(self) -> Iterator[_Probe]:
        """A part must be idle in everything that uses it, by name or otherwise."""
        asked = [d for d in self._file.definitions.values() if d.keyword != "let"]
        uses = {d.name: names_used(Named(d.name), self._bodies) for d in asked}
        used_beyond = self._fragment.used_beyond()
        for name, d in self._source.definitions.items():
            users = [user for user in asked if name in uses[user.name]]
            if not any(user.name in self.asked for user in (users if d.keyword == "let" else [d])):
                continue
            for site, operand, neutral in removable(d.body):
                text = clip(show_formula(operand, self._source))
                message = (
                    f"The part `{text}` never matters: with `{spell(neutral)}` in its place, no "
                    f"verdict changes. {_ADVICE[neutral]}"
                )
                result = "redundant-part"
                if name in used_beyond:
                    result = "unknown"
                    message = (
                        f"The part `{text}` can matter only where `{name}` is used by a `keep`, or "
                        "with collections, kept values or time, which the solver does not follow."
                    )
                question = partial(self._deletion_question, name, site, users)
                yield _Probe(name, question, "unsat", result, message, site)

    def _deletion_question(self, edited: str, site: Site, users: list[Definition]) -> Question:
        after = self._bodies | {edited: without(self._bodies[edited], site)}
        bodies = self._bodies | {f"{n}'": renamed(body, "{}'".format) for n, body in after.items()}
        at = users[0].at if len({user.at for user in users}) == 1 else None
        changes = []
        for user in users:
            differs = Not(syntax.Iff(Named(user.name), Named(f"{user.name}'")))
            elsewhere = user.at is not None and user.at != at
            changes.append(syntax.And((syntax.On(str(user.at)), differs)) if elsewhere else differs)
        return Question(syntax.Or(tuple(changes)), at, bodies, self._world, polish=False)

    def outcome(self, results: list[tuple[_Probe, Decision]]) -> Outcome:
        outcome, reported = Outcome("hitherto lint"), set[tuple[str, object]]()
        unknown = [(probe.name, d) for probe, d in results if d.outcome == "unknown"]
        for probe, decision in results:
            outer = [(probe.name, probe.site[:n]) for n in range(1, len(probe.site))]
            if decision.outcome != probe.finding_if or reported & {
                *outer,
                (probe.name, probe.message),
            }:
                continue
            reported |= {(probe.name, probe.site), (probe.name, probe.message)}
            if probe.result == "unknown":
                outcome.answers.append(
                    Answer(name=probe.name, result="unknown", message=probe.message, bound=0)
                )
                continue
            definition = self._source.definitions[probe.name]
            witness = answers.as_decision(decision.witness, definition)
            outcome.answers.append(
                Answer(name=probe.name, result=probe.result, message=probe.message, witness=witness)
            )
            outcome.show(
                f"{probe.name} ({len(outcome.answers)})",
                decision.witness,
                self._bodies,
                {probe.name: definition.at},
            )
            outcome.has_finding = True
        for name, count in Counter(name for name, _ in unknown).items():
            weakest = min((d for other, d in unknown if other == name), key=lambda d: d.bound)
            message = f"{counted(count, 'check')} of it stayed open. {answers.undecided(weakest)}"
            outcome.answers.append(
                Answer(name=name, result="unknown", message=message, bound=weakest.bound)
            )
        for name in self._left_out:
            outcome.answers.append(answers.unfollowed(name, self._fragment.left_out[name]))
        order = {name: place for place, name in enumerate(self._source.definitions)}
        outcome.answers.sort(key=lambda answer: order[answer.name])
        return outcome


# The altered formulas that a guard is compared with


def removable(formula: Formula, site: Site = ()) -> Iterator[tuple[Site, Formula, bool]]:
    """Each operand that could be deleted, outer ones first, with the constant to replace it."""
    if isinstance(formula, syntax.FormulaCall):  # its parts may matter to other arguments
        return
    for place, operand in enumerate(syntax.operands(formula)):
        if (neutral := _neutral(formula, place)) is not None:
            yield (*site, place), operand, neutral
        yield from removable(operand, (*site, place))


def without(formula: Formula, site: Site) -> Formula:
    place, operands = site[0], list(syntax.operands(formula))
    if len(site) > 1:
        operands[place] = without(operands[place], site[1:])
    else:
        operands[place] = syntax.Constant(bool(_neutral(formula, place)))
    return with_operands(formula, operands)


def _neutral(formula: Formula, place: int) -> bool | None:
    """The constant that has the effect of deleting this operand."""
    match formula:
        case syntax.And():
            return True
        case syntax.Or():
            return False
        case syntax.Implies():
            return place == 0
        case syntax.Since():
            return True if place == 0 else None
        case syntax.Not() | syntax.Prev() | syntax.Once() | syntax.Historically() | syntax.Seen():
            return None
        case syntax.Iff() | syntax.At() | syntax.Constant() | syntax.On() | syntax.Named():
            return None
        case syntax.Compare() | syntax.Matches() | syntax.Defined():
            return None
        case _:
            raise not_in_fragment(formula)


def heard_from(lifeline: str) -> Formula:
    return syntax.At(lifeline, syntax.Constant(True))


def distrusting(plan: Plan, name: str, lifeline: str) -> tuple[Formula, Mapping[str, Formula]]:
    """`name`, if each test of an unheard `lifeline` could go either way: must it still hold?

    Each part gets two definitions: that it surely holds, and that it possibly does.
    """
    bodies: dict[str, Formula] = {}

    def bound(part: int, surely: bool) -> Formula:
        return syntax.Named(f"{'surely' if surely else 'possibly'} {part}")

    def body(part: int, surely: bool) -> Formula:
        formula, operands = plan.parts[part]
        same, opposite = ([bound(o, side) for o in operands] for side in (surely, not surely))
        match formula:
            case syntax.Not():
                return syntax.Not(opposite[0])
            case syntax.Implies():
                return syntax.Implies(opposite[0], same[1])
            case syntax.Iff():
                return syntax.And(tuple(map(syntax.Implies, opposite, reversed(same))))
            # The rest are monotone in their operands.
            case syntax.And() | syntax.Or() | syntax.Constant() | syntax.On() | syntax.Named():
                tests = False
            case syntax.Prev() | syntax.Once() | syntax.Historically() | syntax.Since():
                tests = False
            case syntax.Seen():
                tests = False
            # `defined(@A.x)` and `@A(true)` ask about silence on purpose, and do not count.
            case syntax.Defined():
                tests = False
            case syntax.At(viewed, inner):
                tests = viewed == lifeline and not isinstance(inner, syntax.Constant)
            case syntax.Compare() | syntax.Matches():
                read = syntax.readings(formula)
                tests = any(isinstance(t, syntax.Remote) and t.lifeline == lifeline for t in read)
            case _:
                raise not_in_fragment(formula)
        rebuilt = with_operands(formula, same)
        if tests and not surely:
            return syntax.Or((rebuilt, syntax.Not(heard_from(lifeline))))
        return rebuilt

    for part in range(plan.names[name] + 1):
        for surely in (True, False):
            bodies[f"{'surely' if surely else 'possibly'} {part}"] = body(part, surely)
    return bound(plan.names[name], True), bodies
