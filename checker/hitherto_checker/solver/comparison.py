"""`compare`: what an edit to a guard file lets through, and what it keeps out."""

from dataclasses import replace
from functools import partial

from hitherto import Guards
from hitherto.guards.plan import Plan
from hitherto_checker.checking.trace import Progress
from hitherto_checker.smt.deadlines import deadline_after
from hitherto_checker.solver import answers
from hitherto_checker.solver.answers import DEFAULT_TIMEOUT, Answer, Outcome, Path
from hitherto_checker.solver.decide import Decision, decide_all
from hitherto_checker.solver.problem import Question, World, names_used, renamed
from hitherto_spec.guards import syntax
from hitherto_spec.guards.fragment import Fragment
from hitherto_spec.guards.syntax import Definition, Formula, GuardFile
from hitherto_spec.text import clip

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
    deadline = deadline_after(timeout)
    sources = answers.source_of(old), answers.source_of(new)
    before, after = answers.asked_in(sources[0], old), answers.asked_in(sources[1], new)
    fragments = Fragment(sources[0]), Fragment(sources[1])
    bodies = _both_bodies(fragments[0].file, fragments[1].file)
    world, questions = _either_world(*sources), []
    shared = [n for n in after if n in before and before[n].keyword == after[n].keyword]
    left_out = {
        name: f"in the {side} file, {reason}"
        for side, fragment in zip(("old", "new"), fragments, strict=True)
        for name, reason in fragment.left_out.items()
    }
    for name in (name for name in shared if name not in left_out):
        at = before[name].at if before[name].at == after[name].at else None
        was, now = _passes("old", before[name], at), _passes("new", after[name], at)
        for one, other in ((now, was), (was, now)):
            questions.append(
                partial(Question, syntax.And((one, syntax.Not(other))), at, bodies, world)
            )
    decisions = iter(decide_all(questions, deadline, progress))
    outcome = Outcome("hitherto compare")
    for name in shared:
        if name in left_out:
            outcome.answers.append(answers.unfollowed(name, left_out[name]))
            continue
        more, less = next(decisions), next(decisions)
        # A witness can end in a decision only if both files would ask it there.
        answer = _answer(
            name, after[name] if before[name].at == after[name].at else None, more, less
        )
        if changed := _retyped(name, fragments[0].file, fragments[1].file):
            note = f" The files declare {changed} differently; the values of either were tried."
            answer = replace(answer, message=answer.message + note)
        outcome.answers.append(answer)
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


def _both_bodies(old: GuardFile, new: GuardFile) -> dict[str, Formula]:
    """Every definition as "old NAME" and "new NAME". What is unchanged keeps its plain name."""
    bodies: dict[str, Formula] = {}
    old_bodies = answers.bodies_of(old)
    for name, d in new.definitions.items():
        same = name in old_bodies and old_bodies[name] == d.body
        if same and names_used(d.body, old_bodies) <= bodies.keys():
            bodies[name] = d.body
    unchanged = set(bodies)
    for side, source in (("old", old), ("new", new)):
        names = {n: n if n in unchanged else f"{side} {n}" for n in source.definitions}
        for name, d in source.definitions.items():
            bodies[f"{side} {name}"] = renamed(d.body, names.__getitem__)
    return bodies


def _retyped(name: str, old: GuardFile, new: GuardFile) -> str:
    """The variables that `name` reads, and that the two files give different types."""
    read = Plan(Question(syntax.Named(name), None, answers.bodies_of(new), World()).as_file())
    differing = [p for p in read.variables if old.variables.get(p) != new.variables.get(p)]
    return clip(", ".join(f"`{path}`" for path in differing))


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
    return World(tuple(lifelines), types, sources)


def _answer(name: str, guard: Definition | None, more: Decision, less: Decision) -> Answer:
    found = [answers.as_decision(d.witness, guard) for d in (more, less) if d.witness is not None]
    witness, second, *_ = (*found, None, None)
    if (more.outcome, less.outcome) in _RESULTS:
        result, message = _RESULTS[more.outcome, less.outcome]
        return Answer(
            name=name, result=result, message=message, witness=witness, second_witness=second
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
    return Answer(name=name, result="unknown", message=message, witness=witness, bound=bound)
