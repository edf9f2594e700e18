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
from hitherto_spec.guards import syntax
from hitherto_spec.guards.walking import walk
from hitherto_spec.text import clip, counted
from hitherto_spec.workflows import tree
from hitherto_spec.workflows.printer import show_test
from hitherto_spec.workflows.tree import If, While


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
    model = Model(definition)
    statuses = decide(model, goals, deadline, progress)
    return Verification(
        results=[_answer(model, name, statuses[name]) for name in invariants],
        branches=list(_branches(program, tests, statuses)),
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


def _doubt(model: Model, status: Status) -> str:
    if status.refusal:
        return f"There is no witness, and no proof: {status.refusal}."
    if status.misses:
        message = "There is no proof, and no run that Z3 proposed broke it when replayed."
    else:
        rounds = counted(status.cleared - 1, "test")
        searched = f"within {rounds} of loops" if status.cleared > 1 else "so far"
        searched += f", with up to {status.width} items in a collection" if status.width else ""
        message = f"There is no witness {searched}, and no proof."
        if not status.abstract:
            return f"{message} A longer --timeout may settle it."
        message += " It may fail in a longer or larger run, or rest on more than a proof follows."
    for place, text in list(model.unfollowed.items())[:3]:
        message += f" `{clip(text)}` (line {place.line}) is not followed exactly."
    return message


def _branches(
    program: tree.Program, tests: list[If | While], statuses: dict[Goal, Status]
) -> Iterator[Branch]:
    heard = information_flow.sources(program.body)
    for statement in tests:
        test = statement.test
        outcomes = {taken: statuses[Way(statement, taken)].outcome for taken in (True, False)}
        if set(outcomes.values()) == {"never"}:
            continue  # it is inside a branch that is reported
        guard = test.asks if isinstance(test.asks, str) else None
        for taken, outcome in outcomes.items():
            value = taken != test.negated
            ending = "it ends" if not taken and isinstance(statement, While) else ""
            message = f"`{show_test(test)}` is never {str(taken).lower()}"
            if outcome == "unknown":
                message = f"it is unknown whether `{show_test(test)}` is ever {str(taken).lower()}"
            elif ending:
                message += ", so the loop never ends"
            named = _asked_of(program.guards, guard) if outcome == "never" else []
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
    pending: list[syntax.Node] = [] if guard is None else [syntax.Named(guard)]
    names, lifelines = set(), set()
    while pending:
        for node in walk(pending.pop()):
            if isinstance(node, syntax.Named) and node.name not in names:
                names.add(node.name)
                pending.append(guards.definitions[node.name].body)
            elif isinstance(node, syntax.At | syntax.Remote | syntax.RemoteKept):
                lifelines.add(node.lifeline)
    return sorted(lifelines)
