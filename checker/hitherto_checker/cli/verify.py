"""`hitherto verify` and `hitherto project`."""

import contextlib
import sys
import textwrap
from collections.abc import Iterator

import typer

from hitherto import Guards
from hitherto.workflows.language.definition import Definition
from hitherto_checker.check_traces import check
from hitherto_checker.cli import solve, terminal
from hitherto_checker.cli.run import Json, Target
from hitherto_checker.solver.answers import DEFAULT_TIMEOUT, refuse_overwriting
from hitherto_checker.workflows import projection, verifying
from hitherto_checker.workflows.loader import files_of, load
from hitherto_checker.workflows.verifying import Verification
from hitherto_spec.errors import HithertoError
from hitherto_spec.text import clip, printable
from hitherto_spec.values import spell

_MOST_DRAWN = 70  # events
_MOST_LISTED = 30  # actions


def verify(
    target: Target,
    as_json: Json = False,
    timeout: solve.Timeout = DEFAULT_TIMEOUT,
    witness: solve.WitnessFile = None,
    html: solve.Html = None,
) -> None:
    """Prove a workflow's invariants for all results of its actions, or show how one breaks."""
    with terminal.reporting_errors():
        with contextlib.redirect_stdout(sys.stderr):
            workflow = load(target)
        terminal.refuse_same_file({"--html": html, "--witness": witness})
        for output in (html, witness):
            refuse_overwriting(output, files_of(workflow))
        with terminal.progress_bar() as progress:
            found = verifying.run_verify(workflow._definition, timeout, progress)
        with terminal.writing_results():
            if as_json:
                terminal.print_json_object(vars(found), lambda *_: None)
            else:
                print("\n".join(_text(workflow._definition, found)))
        if witness is not None:
            solve.save_witnesses(found.results, witness)
        verifying.draw(workflow._definition, found, html)
    results = {one.result for one in found.results}
    useless = any(one.guard and one.value and one.result == "dead" for one in found.branches)
    finding = "violated" in results or useless
    raise typer.Exit(terminal.FINDING if finding else terminal.UNDECIDED * ("unknown" in results))


def _text(definition: Definition, found: Verification) -> Iterator[str]:
    for answer in found.results:
        yield solve.answer_text(answer, _MOST_DRAWN)
        if answer.witness is None or definition.guards is None:
            continue
        actions = [line for line in answer.witness if "event" in line and "set" in line]
        listed = [
            f"{line['lifeline']}: {line['event']} -> "
            + ", ".join(f"{name} = {clip(spell(value))}" for name, value in line["set"].items())
            for line in actions[-_MOST_LISTED:]
        ]
        if listed:
            yield f"  The {'last ' * (len(actions) > len(listed))}actions' results:"
            yield from (f"    {printable(line)}" for line in listed)
        try:
            violations = check(Guards(definition.guards), answer.witness).violations
            reason = next(one.reason for one in violations if one.name == answer.name)
        except HithertoError as error:  # a regex may run out of time. The verdict stands
            reason = f"There is no explanation: {printable(error.message)}"
        yield textwrap.indent(reason, "  ") + "\n"
    for branch in found.branches:
        title = "dead branch" if branch.result == "dead" else "note"
        place = printable(f"{branch.file}:{branch.line}")
        yield f"{place}: {terminal.emphasis(title, 'yellow')}: {printable(branch.message)}"
    if not found.results:
        dead = sum(branch.result == "dead" for branch in found.branches)
        yield f"There is no invariant to prove. Dead branches found: {dead}."


def project(target: Target, as_json: Json = False) -> None:
    """Print each lifeline's program."""
    with terminal.reporting_errors():
        with contextlib.redirect_stdout(sys.stderr):
            programs = projection.project(target)
        with terminal.writing_results():
            if as_json:
                print(terminal.json_text({"lifelines": programs}))
                return
            blocks = (
                "\n    ".join(map(printable, [f"{name}:", *(lines or ["pass"])]))
                for name, lines in programs.items()
            )
            print("\n\n".join(blocks))
