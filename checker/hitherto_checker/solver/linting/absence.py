"""Rules that pass for lack of something: news of a lifeline, or a value of the right kind."""

from collections.abc import Iterator
from functools import partial

from hitherto.guards.plan import Plan
from hitherto_checker.solver.linting.probes import Probe, Subject, about
from hitherto_checker.solver.problem import Question, with_operands
from hitherto_spec.guards import syntax
from hitherto_spec.guards.printer import show_lifeline
from hitherto_spec.guards.syntax import And, Compare, Definition, Formula, Named, Node, Not, Or
from hitherto_spec.guards.walking import rewriter, walk
from hitherto_spec.values import kind

_OPPOSITES = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "in": "not in"}
_OPPOSITES |= {"!=": "==", "not in": "in"}
_Test = Compare | syntax.Matches | syntax.Quantifier  # what is false of a missing value
_Signed = tuple[Formula, bool]  # a part, and whether it is negated


def silence(subject: Subject) -> Iterator[Probe]:
    for name, d in subject.asked.items():
        viewed = _viewed(subject, Named(name), d.at) if d.keyword == "guard" else []
        negated = _negated(subject, Named(name)) if viewed else []
        for lifeline in (one for one in viewed if any(_tests(test, one) for test in negated)):
            shown = show_lifeline(lifeline)
            message = (
                f"It holds at the witness's last event only because {shown} has never been "
                f"heard from. Demand `@{shown}(true)`, or test for good news, not against bad."
            )
            question = partial(_unheard, subject, d, lifeline)
            yield Probe(about(d, "passes-unheard", message), question, "sat")


def _viewed(subject: Subject, formula: Formula, at: str | None) -> list[str]:
    views = syntax.At | syntax.Remote | syntax.RemoteKept
    named = (node.lifeline for node in subject.expanded(formula) if isinstance(node, views))
    return [lifeline for lifeline in dict.fromkeys(named) if lifeline != at]


def _negated(subject: Subject, formula: Formula) -> list[Formula]:
    """The parts whose falsity may help it to hold. Most guards test no other lifeline there."""
    pending, met = [(formula, False)], set()
    while pending:
        if (item := pending.pop()) not in met:
            met.add(item)
            pending += _signed_operands(subject, *item)
    return [part for part, negated in met if negated]


def _signed_operands(subject: Subject, formula: Formula, negated: bool) -> list[_Signed]:
    match formula:
        case Named(name):
            return [(subject.bodies[name], negated)]
        case Not(body):
            return [(body, not negated)]
        case syntax.Implies(left, right):
            return [(left, not negated), (right, negated)]
        case syntax.Iff(left, right):
            return [(side, sign) for side in (left, right) for sign in (False, True)]
    return [(operand, negated) for operand in syntax.operands(formula)]


def _unheard(subject: Subject, guard: Definition, lifeline: str) -> Question:
    """That it holds, and need not if each test of the unheard `lifeline` could go either way."""
    plan = Plan(subject.question(Named(guard.name), guard.at).as_file())
    unheard = Not(syntax.At(lifeline, syntax.TRUE))
    bounds: dict[tuple[int, bool], Formula] = {}  # that a part surely holds, or possibly does

    def bound(part: int, surely: bool) -> Formula:
        formula, operands = plan.parts[part]
        same, opposite = ([bounds[o, side] for o in operands] for side in (surely, not surely))
        if isinstance(formula, Not):
            return Not(opposite[0])
        if isinstance(formula, syntax.Implies):
            return syntax.Implies(opposite[0], same[1])
        if isinstance(formula, syntax.Iff):
            return And(tuple(map(syntax.Implies, opposite, reversed(same))))
        rebuilt = with_operands(formula, same)  # the rest are monotone in their operands
        return Or((rebuilt, unheard)) if not surely and _tests(formula, lifeline) else rebuilt

    for part in range(plan.names[guard.name] + 1):
        for surely in (True, False):
            bounds[part, surely] = subject.define(bound(part, surely))
    sure = bounds[plan.names[guard.name], True]
    return subject.question(And((Named(guard.name), unheard, Not(sure))), guard.at)


def _tests(formula: Formula, lifeline: str) -> bool:
    """`defined(@A.x)` and `@A(true)` ask about silence on purpose, and do not count."""
    if isinstance(formula, syntax.At):
        return formula.lifeline == lifeline and not isinstance(formula.body, syntax.Constant)
    read = (*syntax.readings(formula), *syntax.kept_readings(formula))
    return isinstance(formula, _Test) and any(getattr(t, "lifeline", 0) == lifeline for t in read)


def missing_values(subject: Subject) -> Iterator[Probe]:
    for name, d in subject.asked.items():
        for test in dict.fromkeys(_against(subject, Named(name))):
            if (fits := _fits(test)) is not None:
                message = (
                    f"It holds at the witness's last event only because {subject.shown(test)} is "
                    "false of a value that is missing, or of another kind. Test for what is "
                    "allowed, not against what is forbidden."
                )
                question = partial(_misfit, subject, d, test, fits)
                yield Probe(about(d, "passes-undefined", message), question, "sat")


def _against(subject: Subject, formula: Formula) -> Iterator[_Test]:
    """The tests of present values whose falsity helps it to hold.

    `x == 1 -> f` and `x in [1] -> f` pick out a case, and a missing x is rightly not that case.
    """
    pending, met = [(formula, False)], set()
    while pending:
        if (item := pending.pop()) in met:
            continue
        met.add(item)
        part, negated = item
        match part:
            case Not(Compare() as test) if not negated and _picks_a_case(test):
                yield test
            case Compare() | syntax.Matches() if negated and not _picks_a_case(part):
                yield part
            case syntax.All(loop, body) | syntax.Any_(loop, body):
                yield from [part] * negated
                skips_help = negated != isinstance(part, syntax.All)
                pending += [(body, negated), (loop.condition, skips_help)]
            case _ if not isinstance(part, syntax.Temporal):
                pending += reversed(_signed_operands(subject, part, negated))


def _picks_a_case(test: Compare | syntax.Matches) -> bool:
    if isinstance(test, syntax.Matches):
        return False
    is_listed = isinstance(test.right, syntax.Literal | syntax.ListOf | syntax.KeptTerm)
    return test.operator == "==" or (test.operator == "in" and is_listed)


def _fits(test: _Test) -> Formula | None:
    """That its values are there, and of a kind that it tests. None if that is not in doubt."""
    if isinstance(test, syntax.Quantifier):
        return syntax.All(syntax.Loop(test.loop.names, test.loop.over, syntax.TRUE), syntax.TRUE)
    sides = syntax.children(test)
    read = [node for node in walk(*sides) if not syntax.children(node)]
    labels = (getattr(node, "term", node) for node in read)
    if all(isinstance(node, syntax.Literal | syntax.Label) for node in labels):
        return None
    if isinstance(test, syntax.Matches):
        return Compare(">=", test.term, syntax.Literal(""))
    if test.operator in ("==", "!="):
        for side, other in (test.left, test.right), (test.right, test.left):
            if isinstance(other, syntax.Literal):
                if kind(other.value) == "boolean":  # as in `not failed`: an unset flag is down
                    return None
                if kind(other.value) in ("number", "string"):
                    return Or((Compare("<", side, other), Compare(">=", side, other)))
    return Or((test, Compare(_OPPOSITES[test.operator], test.left, test.right)))


def _misfit(subject: Subject, rule: Definition, test: _Test, fits: Formula) -> Question:
    """That the rule holds, and would not if the test were true of values that do not fit."""

    def strictly(node: Node) -> Node | None:
        if node == test:
            return Or((test, Not(fits)))
        if isinstance(node, Named):
            if node.name not in copies:
                copies[node.name] = subject.define(rewrite(subject.bodies[node.name]))
            return copies[node.name]
        return node if isinstance(node, syntax.Temporal | syntax.Term) else None

    copies: dict[str, Named] = {}
    rewrite = rewriter(strictly)
    parts: list[Formula] = [Named(rule.name), Not(rewrite(Named(rule.name)))]
    if rule.keyword == "guard":  # `silence` has its own word for the rest
        parts += [syntax.At(one, syntax.TRUE) for one in _viewed(subject, test, rule.at)]
    held = subject.invariants if rule.keyword == "invariant" else ()
    return subject.question(And(tuple(parts)), rule.at, held)
