"""`verify`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from hitherto import WorkflowError
from hitherto.workflows.language.definition import Definition
from hitherto_checker.chart import page
from hitherto_checker.checking.trace import Progress
from hitherto_checker.smt.deadlines import deadline_after
from hitherto_checker.solver import answers
from hitherto_checker.solver.answers import DEFAULT_TIMEOUT, Answer, Path
from hitherto_checker.workflows import information_flow
from hitherto_checker.workflows.loader import Target, files_of, load
from hitherto_checker.workflows.verifier.blocks import Goal, Way
from hitherto_checker.workflows.verifier.decide import Status, decide
from hitherto_checker.workflows.verifier.model import Model
from hitherto_checker.workflows.verifier.value_classes import RecursiveValue
from hitherto_spec.guards import syntax
from hitherto_spec.guards.fragment import Fragment
from hitherto_spec.text import clip, counted
from hitherto_spec.workflows import tree
from hitherto_spec.workflows.printer import show_test
from hitherto_spec.workflows.tree import If, While

_ENDLESS = "A value is copied to, or compared with, one of its own fields, which is not followed."


@dataclass(frozen=True, kw_only=True)
class Branch:
    """A way that a test was proved never to go, or of which that is unknown."""

    file: str
    line: int
    guard: str | None
    value: bool  # of the guard or the choice, before any `not`
    result: Literal["dead", "unknown"]
    message: str


@dataclass(frozen=True, kw_only=True)
class Verification:
    results: Sequence[Answer]  # for each invariant: proved, violated or unknown
    branches: Sequence[Branch]

    def __bool__(self) -> bool:
        raise TypeError("a result may be unknown, so this is no condition: look at `results`")


def verify(
    workflow: Target, *, timeout: float = DEFAULT_TIMEOUT, html: Path | None = None
) -> Verification:
    """Prove each invariant for all results of the actions, or find results that break it.

    `workflow` is one, or `FILE[:NAME]`. No action is called.
    """
    loaded = load(workflow)
    answers.refuse_overwriting(html, files_of(loaded))
    verification = run_verify(loaded._definition, timeout, lambda *_: None)
    draw(loaded._definition, verification, html)
    return verification


def run_verify(definition: Definition, timeout: float, progress: Progress) -> Verification:
    deadline, program = deadline_after(timeout), definition.program
    invariants = [n for n, one in program.guards.definitions.items() if one.keyword == "invariant"]
    tests = [one for one in tree.walk(program.body) if isinstance(one, If | While)]
    goals: list[Goal] = [*invariants, *(Way(one, way) for one in tests for way in (True, False))]
    if not goals:
        message = f"`{program.name}` has no invariant and no branch, so nothing would be checked"
        hint = "add `invariant NAME: FORMULA` to its guards"
        raise WorkflowError(message, hint=hint, **program.place._asdict())
    fragment = Fragment(program.guards)
    try:
        model = Model(definition, fragment)
    except RecursiveValue:
        unknown = [Answer(name=name, result="unknown", message=_ENDLESS) for name in invariants]
        unsettled = _branches(program, fragment, tests, {goal: Status() for goal in goals})
        return Verification(results=unknown, branches=list(unsettled))
    followed = [goal for goal in goals if goal not in fragment.left_out]
    statuses = decide(model, followed, deadline, progress)
    return Verification(
        results=[_answer(model, name, statuses.get(name, Status())) for name in invariants],
        branches=list(_branches(program, fragment, tests, statuses)),
    )


def draw(definition: Definition, verification: Verification, html: Path | None) -> None:
    if html is None:
        return
    notes = [f"{one.name}: {one.result}. {one.message}" for one in verification.results]
    notes += [f"line {one.line}: {one.message}" for one in verification.branches]
    exhibits = [
        page.Exhibit(one.name, definition.guards, one.witness, lists_actions=True)
        for one in verification.results
        if one.witness is not None and definition.guards is not None
    ]
    heading = f"hitherto verify {definition.program.name}"
    page.write_page(html, page.witness_page(heading, notes or ["No finding."], exhibits))


def _answer(model: Model, name: str, status: Status) -> Answer:
    if name in model.left_out:
        return Answer(name=name, result="unknown", message=f"{_unfollowed(model.left_out[name])}.")
    if status.outcome == "never":
        message = "It holds for all results of the actions, in any number of rounds."
        return Answer(name=name, result="proved", message=message)
    if (witness := status.witness) is None:
        return Answer(name=name, result="unknown", message=_doubt(model, status))
    message = "It fails at the witness's last event."
    if witness.earlier:
        message += f" `{witness.earlier[0]}` fails before that, where a run may stop."
    if witness.loose:
        message += f" But its `{witness.loose[0]}` may be impossible: that type is not followed."
    return Answer(name=name, result="violated", message=message, witness=witness.lines)


def _unfollowed(reason: str) -> str:
    return f"{reason}, which `verify` does not follow"


def _doubt(model: Model, status: Status) -> str:
    if status.refusal:
        return f"There is no witness, and no proof: {status.refusal}."
    if not status.misses:
        rounds = counted(status.cleared - 1, "test")
        searched = f"within {rounds} of loops" if status.cleared > 1 else "so far"
        return f"There is no witness {searched}, and no proof. A longer --timeout may settle it."
    message = "There is no proof, and no run that Z3 proposed broke it when replayed."
    for place, text in list(model.unfollowed.items())[:3]:
        message += f" `{clip(text)}` (line {place.line}) is not followed exactly."
    asked = (one.test.asks for one in tree.walk(model.program.body) if isinstance(one, If | While))
    reasons = (
        model.left_out[one] for one in asked if isinstance(one, str) and one in model.left_out
    )
    for reason in list(dict.fromkeys(reasons))[:3]:
        message += f" {_unfollowed(reason)}."
    return message


def _branches(
    program: tree.Program, fragment: Fragment, tests: list[If | While], statuses: dict[Goal, Status]
) -> Iterator[Branch]:
    heard = information_flow.sources(program.body)
    for statement in tests:
        test = statement.test
        outcomes = {taken: statuses[Way(statement, taken)].outcome for taken in (True, False)}
        if set(outcomes.values()) == {"never"}:
            continue  # it is inside a branch that is reported
        guard = test.asks if isinstance(test.asks, str) else None
        reason = fragment.left_out.get(guard or "")
        for taken, outcome in outcomes.items():
            outcome = "unknown" if reason else outcome
            value = taken != test.negated
            ending = "it ends" if not taken and isinstance(statement, While) else ""
            message = f"`{show_test(test)}` is never {str(taken).lower()}"
            if outcome == "unknown":
                message = f"it is unknown whether `{show_test(test)}` is ever {str(taken).lower()}"
                message += f": {_unfollowed(reason)}" if reason else ""
            elif ending:
                message += ", so the loop never ends"
            named = _asked_of(fragment.file, guard) if outcome == "never" else []
            if silent := [one for one in named if one not in heard[statement]]:
                message += f": no news of {' or '.join(silent)} can reach {test.owner} by then"
            if outcome != "reached":
                yield Branch(
                    **test.place._asdict(),
                    guard=guard,
                    value=value,
                    result="dead" if outcome == "never" else "unknown",
                    message=message,
                )


def _asked_of(guards: syntax.GuardFile, guard: str | None) -> list[str]:
    """The lifelines that a guard names after `@`."""
    pending: list[syntax.Formula] = [] if guard is None else [syntax.Named(guard)]
    names, lifelines = set(), set()
    while pending:
        formula = pending.pop()
        if isinstance(formula, syntax.Named) and formula.name not in names:
            names.add(formula.name)
            pending.append(guards.definitions[formula.name].body)
        parts = (formula, *syntax.readings(formula))
        lifelines |= {one.lifeline for one in parts if isinstance(one, syntax.At | syntax.Remote)}
        pending += syntax.operands(formula)
    return sorted(lifelines)
