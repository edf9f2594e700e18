"""Reading the wrong moment: the past for the present, an old answer as new, a stopped clock."""

from collections.abc import Iterator
from functools import partial

from hitherto_checker.solver.linting.probes import Finding, Probe, Subject, about
from hitherto_checker.solver.problem import Question
from hitherto_spec import chat
from hitherto_spec.guards import syntax
from hitherto_spec.guards.printer import show_lifeline
from hitherto_spec.guards.syntax import And, Compare, Formula, Keep, Literal, Named, Node, Write
from hitherto_spec.guards.walking import placed, walk

_NAMING = (syntax.Label(), syntax.Variable("tool"))  # what tells which action an event is
_UNLABELLED = Compare("==", syntax.Label(), Literal(""))


def past_comparisons(subject: Subject) -> Iterator[Finding]:
    for name, d in subject.asked.items():
        for node in subject.expanded(Named(name)):
            if isinstance(node, syntax.Since | syntax.SinceWithin):
                earlier = node.right
            elif isinstance(node, syntax.Once | syntax.OnceWithin | syntax.Prev | syntax.Seen):
                earlier = node.body
            else:
                continue
            for test in _misplaced(subject, earlier, d.at):
                word = syntax.operator_of(node).word.removesuffix("_within")
                message = (
                    f"Under `{word}`, both sides of {subject.shown(test)} are read at the earlier "
                    "event, and neither at this one. To compare this event with an earlier one, "
                    "`keep` the earlier value."
                )
                yield about(d, "compares-past", message)


def _misplaced(subject: Subject, earlier: Formula, at: str | None) -> Iterator[Compare]:
    """A term against itself, or one's own value against another's at an event that is not named."""
    nodes = subject.expanded(earlier, into=lambda n: not isinstance(n, syntax.Temporal | syntax.At))
    tests = [node for node in nodes if isinstance(node, Compare)]
    is_named = any(test.left in _NAMING or test.right in _NAMING for test in tests)
    for test in tests:
        left, right = (_owners(side, at) for side in (test.left, test.right))
        crosses = any(
            one == {at} and other and at not in other
            for one, other in ((left, right), (right, left))
        )
        if (left and test.left == test.right) or (crosses and not is_named):
            yield test


def _owners(node: Node, at: str | None) -> set[str | None]:
    """The lifelines whose variables or labels it reads."""
    return {getattr(term, "lifeline", at) for term in syntax.readings(node)}


def stale_windows(subject: Subject) -> Iterator[Finding]:
    for name, d in subject.asked.items():
        nodes = list(placed(subject.source, [(Named(name), d.at)]))
        dated = {
            read
            for node, at in nodes
            if at == d.at and isinstance(node, Compare) and syntax.Now() in walk(node)
            for read in syntax.kept_readings(node)
        }
        for node, at in nodes:
            owner = node.lifeline if isinstance(node, syntax.RemoteKept) else at
            if owner in (None, d.at) or node in dated:
                continue
            if isinstance(node, syntax.Windowed):
                what = f"The window of {subject.shown(node)}"
            elif isinstance(node, syntax.KeptTerm) and subject.kept[node.name].within is not None:
                what = f"The window of `{node.name}`"
            else:
                continue
            assert owner is not None
            shown = show_lifeline(owner)
            message = (
                f"{what} ends at the latest known event of {shown}, however old that is. Keep "
                f"`now()` there in a name t, and ask for its age here: `now() - @{shown}.t`."
            )
            yield about(d, "stale-window", message)


def double_counts(subject: Subject) -> Iterator[Probe]:
    """A value stays until the next replaces it, so a line that reads it runs at each event."""
    for keep in (keep for keep in subject.source.kept.values() if keep.adds):
        at = keep.at or (chat.ASSISTANT if subject.scope.chat else None)
        for write in (write for write in keep.writes if write.value is not None):
            nodes = list(subject.expanded(*write.parts))
            views = syntax.At | syntax.Remote | syntax.RemoteKept
            others = [n.lifeline for n in nodes if isinstance(n, views) and n.lifeline != at]
            for other in dict.fromkeys(others):
                shown = show_lifeline(other)
                message = (
                    f"It can count one event of {shown} twice, since `@{shown}` shows that event "
                    f"until the next is heard of. Keep it `at {shown}`, and read "
                    f"`@{shown}.{keep.name}`."
                )
                question = partial(_again, subject, keep, write, other)
                yield Probe(
                    Finding(keep.name, write.line, "counts-twice", message), question, "sat"
                )
            roots = {n.path.partition(".")[0] for n in nodes if isinstance(n, syntax.Variable)}
            if not others and subject.scope.chat and at == chat.ASSISTANT and roots - {"context"}:
                message = (
                    "It can count one call or reply twice, since its variables are still set when "
                    'a message is received. Name the event: `when event == "..."`.'
                )
                question = partial(subject.question, _repeats(write), at)
                yield Probe(
                    Finding(keep.name, write.line, "counts-twice", message), question, "sat"
                )


def _repeats(write: Write) -> Formula:
    """That it adds at an event that is no action, and did at the one before."""
    assert write.value is not None
    keyed = [] if write.key is None else [syntax.Defined(write.key)]
    adds: Formula = And((write.when, *keyed, Compare("!=", write.value, Literal(0))))
    for loop in reversed(write.loops):
        adds = syntax.Any_(loop, adds)
    return And((adds, _UNLABELLED, syntax.Prev(adds)))


def _again(subject: Subject, keep: Keep, write: Write, other: str) -> Question:
    """That it repeats an addition with no news of `other`, whose events are numbered for that."""
    events = syntax.RemoteKept(other, subject.keep(other, Literal(1), syntax.TRUE, adds=True))
    last = syntax.Old(subject.keep(keep.at, events, syntax.TRUE))
    goal = And((_repeats(write), Compare("==", last, events)))
    return subject.question(goal, keep.at)
