"""`sat` and `valid`."""

from dataclasses import replace
from functools import partial

from hitherto import Guards
from hitherto_checker.checking.trace import Progress
from hitherto_checker.smt.deadlines import deadline_after
from hitherto_checker.solver import answers
from hitherto_checker.solver.answers import DEFAULT_TIMEOUT, Answer, Outcome, Path
from hitherto_checker.solver.decide import decide_all
from hitherto_checker.solver.problem import Question, World
from hitherto_spec.errors import GuardError
from hitherto_spec.guards import syntax
from hitherto_spec.guards.declarations import check_lifeline
from hitherto_spec.guards.fragment import Fragment
from hitherto_spec.guards.parser import parse_formula
from hitherto_spec.guards.syntax import Definition, GuardFile

_FORMULA = "-e"  # its name among the definitions, where a file's own "formula" cannot meet it
_WORDING = {
    ("sat", "sat"): ("sat", "It holds at the witness's last event."),
    ("sat", "unsat"): ("unsat", "It holds at no event{}, in any run."),
    ("valid", "sat"): ("invalid", "It fails at the witness's last event."),
    ("valid", "unsat"): ("valid", "It holds at every event{}, in every run."),
}


def sat(
    guards: Guards | Path | None = None,
    *,
    formula: str | None = None,
    at: str | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    html: Path | None = None,
) -> list[Answer]:
    """Whether `formula`, or else each guard and invariant, can ever hold: sat, unsat or unknown."""
    answers.refuse_overwriting(html, [guards])
    return ask("sat", guards, formula, at, timeout, lambda *_: None).finish(html)


def valid(
    guards: Guards | Path | None = None,
    *,
    formula: str | None = None,
    at: str | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    html: Path | None = None,
) -> list[Answer]:
    """Whether `formula`, or each guard and invariant, always holds: valid, invalid, unknown."""
    answers.refuse_overwriting(html, [guards])
    return ask("valid", guards, formula, at, timeout, lambda *_: None).finish(html)


def ask(
    verb: str,
    guards: Guards | Path | None,
    formula: str | None,
    at: str | None,
    timeout: float,
    progress: Progress,
) -> Outcome:
    deadline = deadline_after(timeout)
    if guards is None and formula is None:
        raise GuardError("there is nothing to ask about", hint="give a guard file, or a formula")
    source = GuardFile() if guards is None else answers.source_of(guards)
    if at is not None:
        check_lifeline(source.lifelines, at)
    if formula is not None:
        body = parse_formula(formula, "-e", source)
        asked = {_FORMULA: Definition("invariant", "formula", body)}
    else:
        every = answers.asked_in(source, guards)
        asked = {name: d for name, d in every.items() if at is None or d.is_asked_on(at)}
        if not asked:
            raise GuardError(f"no guard or invariant is asked at {at}")
    goal = syntax.Named if verb == "sat" else lambda name: syntax.Not(syntax.Named(name))
    world = World.of(source)
    fragment = Fragment(replace(source, definitions={**source.definitions, **asked}))
    bodies = answers.bodies_of(fragment.file)
    questions = {
        name: partial(Question, goal(name), d.at or at, bodies, world)
        for name, d in asked.items()
        if name not in fragment.left_out
    }
    decisions = decide_all(list(questions.values()), deadline, progress)
    decided = dict(zip(questions, decisions, strict=True))
    outcome = Outcome(f"hitherto {verb}")
    for key, d in asked.items():
        if (decision := decided.get(key)) is None:
            outcome.answers.append(answers.unfollowed(d.name, fragment.left_out[key]))
            continue
        if decision.outcome == "unknown":
            message = answers.undecided(decision)
            answer = Answer(name=d.name, result="unknown", message=message, bound=decision.bound)
        else:
            result, message = _WORDING[verb, decision.outcome]
            message = message.format(f" of {d.at or at}" if d.at or at else "")
            witness = answers.as_decision(decision.witness, d)
            answer = Answer(name=d.name, result=result, message=message, witness=witness)
        outcome.answers.append(answer)
        outcome.has_finding |= answer.result in ("unsat", "invalid")
        shown = key if d.name in source.definitions else d.name
        outcome.show(d.name, decision.witness, bodies | {shown: bodies[key]}, {shown: d.at or at})
    return outcome
