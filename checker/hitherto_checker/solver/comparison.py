"""`compare`: what an edit to a guard file lets through, and what it keeps out."""

from functools import partial

from hitherto import Guards
from hitherto.guards.plan import Plan
from hitherto_checker.checking.trace import Progress
from hitherto_checker.solver import answers
from hitherto_checker.solver.answers import DEFAULT_TIMEOUT, Answer, Outcome, Path
from hitherto_checker.solver.decide import Decision, decide_all
from hitherto_checker.solver.problem import Question, World, renamed
from hitherto_spec.guards import syntax
from hitherto_spec.guards.syntax import Definition, Formula, GuardFile

_LETS_THROUGH = "The new one holds at the witness's last event, and the old one does not"
_RESULTS = {
    ("unsat", "unsat"): ("equivalent", "They agree at every event, in every run."),
    ("sat", "unsat"): ("looser", f"{_LETS_THROUGH}. The reverse never happens."),
    ("sat", "sat"): ("incomparable", f"{_LETS_THROUGH}. The second witness shows the reverse."),
    ("unsat", "sat"): (
        "stricter",
        "The old one holds at the witness's last event, and the new one does not. "
        "The reverse never happens.",
    ),
}


def compare(
    old: Guards | Path,
    new: Guards | Path,
    *,
    timeout: float = DEFAULT_TIMEOUT,
    html: Path | None = None,
) -> list[Answer]:
    """Each guard and invariant of `new` against the one of that name in `old`.

    A result is equivalent, stricter, looser, incomparable, unknown, added or removed.
    """
    answers.refuse_overwriting(html, [old, new])
    return run_compare(old, new, timeout, lambda *_: None).finish(html)


def run_compare(
    old: Guards | Path, new: Guards | Path, timeout: float, progress: Progress
) -> Outcome:
    deadline = answers.deadline_after(timeout)
    sources = answers.source_of(old), answers.source_of(new)
    before, after = answers.asked_in(sources[0], old), answers.asked_in(sources[1], new)
    bodies = {
        f"{side} {name}": renamed(definition.body, f"{side} {{}}".format)
        for side, source in zip(("old", "new"), sources, strict=True)
        for name, definition in source.definitions.items()
    }
    world, questions = _either_world(*sources), []
    shared = [n for n in after if n in before and before[n].keyword == after[n].keyword]
    for name in shared:
        at = before[name].at if before[name].at == after[name].at else None
        was, now = _passes("old", before[name], at), _passes("new", after[name], at)
        for one, other in ((now, was), (was, now)):
            questions.append(
                partial(Question, syntax.And((one, syntax.Not(other))), at, bodies, world)
            )
    decisions = decide_all(questions, deadline, progress)
    outcome = Outcome("hitherto compare")
    for name, more, less in zip(shared, decisions[::2], decisions[1::2], strict=True):
        outcome.answers.append(answer := _answer(after[name], more, less))
        outcome.has_finding |= answer.witness is not None
        asked = {f"old {name}": before[name].at, f"new {name}": after[name].at}
        outcome.show(f"{name}: only the new one holds", more.witness, bodies, asked)
        outcome.show(f"{name}: only the old one holds", less.witness, bodies, asked)
    for result, having, side in (("added", after, "new"), ("removed", before, "old")):
        for name in (name for name in having if name not in shared):
            message = f"Only the {side} file has this {having[name].keyword}."
            outcome.answers.append(Answer(name=name, result=result, message=message))
            outcome.has_finding = True
    return outcome


def _passes(side: str, definition: Definition, at: str | None) -> Formula:
    """Where it is not asked, a guard lets nothing through, and an invariant everything."""
    body = syntax.Named(f"{side} {definition.name}")
    if definition.at is None or definition.at == at:
        return body
    here = syntax.On(definition.at)
    return syntax.And((here, body)) if definition.keyword == "guard" else syntax.Implies(here, body)


def _either_world(*sources: GuardFile) -> World:
    """The runs that either file allows, since widening a type may itself let more through."""
    closed = all(source.lifelines for source in sources)
    lifelines = dict.fromkeys(name for source in sources for name in source.lifelines if closed)
    read = [(source, Plan(source).variables) for source in sources]
    types = {
        path: tuple(dict.fromkeys(s.variables[path] for s in sources if path in s.variables))
        for source in sources
        for path in source.variables
        if all(path in other.variables or path not in paths for other, paths in read)
    }
    return World(tuple(lifelines), types)


def _answer(new: Definition, more: Decision, less: Decision) -> Answer:
    found = [answers.as_decision(d.witness, new) for d in (more, less) if d.witness is not None]
    witness, second, *_ = (*found, None, None)
    if (more.outcome, less.outcome) in _RESULTS:
        result, message = _RESULTS[more.outcome, less.outcome]
        return Answer(
            name=new.name, result=result, message=message, witness=witness, second_witness=second
        )
    facts = {
        "sat": "Yes, at the witness's last event.",
        "unsat": "Never.",
    }
    message = " ".join(
        f"Does only the {side} one ever hold? {facts.get(d.outcome) or answers.undecided(d)}"
        for side, d in (("new", more), ("old", less))
    )
    bound = min(d.bound for d in (more, less) if d.outcome == "unknown")
    return Answer(name=new.name, result="unknown", message=message, witness=witness, bound=bound)
