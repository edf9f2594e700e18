"""`hitherto sat`, `valid`, `compare` and `lint`."""

import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, NamedTuple

import typer

from hitherto_checker.chart.text import MOST_EVENTS, draw
from hitherto_checker.checking.trace import Progress
from hitherto_checker.cli import terminal
from hitherto_checker.solver import answers, comparison, linting, satisfiability, transcripts
from hitherto_checker.solver.answers import DEFAULT_TIMEOUT, Answer, Outcome, Witness
from hitherto_spec.errors import HithertoError
from hitherto_spec.text import counted, printable

_GOOD = ("sat", "valid", "equivalent", "proved", "allowed", "banned")

_File = Annotated[str | None, typer.Argument(metavar="[GUARDS]", show_default=False)]
_Formulas = Annotated[
    list[str] | None,
    typer.Option("-e", metavar="FORMULA", help="Ask about this. It may use the names of GUARDS."),
]
_At = Annotated[
    str | None, typer.Option("--at", metavar="LIFELINE", help="Ask only of its events.")
]
_Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Timeout = Annotated[
    float, typer.Option("--timeout", metavar="SECONDS", help="The time for the whole command.")
]
WitnessFile = Annotated[
    str | None, typer.Option("--witness", metavar="FILE", help="Save witnesses as a trace.")
]
Html = Annotated[str | None, typer.Option("--html", metavar="FILE", help="Draw them on a page.")]
_Transcript = Annotated[
    str | None,
    typer.Option("--transcript", metavar="FILE", help="Save witnesses as chat transcripts."),
]
_Enforced = Annotated[
    bool, typer.Option("--enforced", help="Ask only of runs in which the invariants have held.")
]
_Chat = Annotated[
    bool | None,
    typer.Option(
        "--chat/--no-chat",
        help="Ask only of conversations. The default if the guards name nothing else.",
        show_default=False,
    ),
]
_Tools = Annotated[
    str | None,
    typer.Option("--tools", metavar="FILE", help="Calls fit this list: OpenAI's or MCP's."),
]


class _Outputs(NamedTuple):
    as_json: bool
    witness: str | None
    transcript: str | None
    html: str | None


def _asking(verb: str) -> Callable[..., None]:
    """`sat` or `valid`, which take the same arguments."""

    def command(
        guards: _File = None,
        formulas: _Formulas = None,
        at: _At = None,
        enforced: _Enforced = False,
        chat: _Chat = None,
        tools: _Tools = None,
        as_json: _Json = False,
        timeout: Timeout = DEFAULT_TIMEOUT,
        witness: WitnessFile = None,
        transcript: _Transcript = None,
        html: Html = None,
    ) -> None:
        def solve(progress: Progress) -> Outcome:
            formula = terminal.one_formula(formulas)
            return satisfiability.ask(
                verb, guards, formula, at, timeout, progress, enforced, chat, tools
            )

        _run(solve, [guards, tools], _Outputs(as_json, witness, transcript, html))

    return command


sat, valid = _asking("sat"), _asking("valid")


def compare(
    old: Annotated[str, typer.Argument(metavar="OLD")],
    new: Annotated[str, typer.Argument(metavar="NEW")],
    enforced: _Enforced = False,
    chat: _Chat = None,
    tools: _Tools = None,
    as_json: _Json = False,
    timeout: Timeout = DEFAULT_TIMEOUT,
    witness: WitnessFile = None,
    transcript: _Transcript = None,
    html: Html = None,
) -> None:
    """Did an edit to the guards let more through, or less?"""

    def solve(progress: Progress) -> Outcome:
        return comparison.run_compare(old, new, timeout, progress, enforced, chat, tools)

    _run(solve, [old, new, tools], _Outputs(as_json, witness, transcript, html))


def lint(
    guards: Annotated[str, typer.Argument(metavar="GUARDS")],
    chat: _Chat = None,
    tools: _Tools = None,
    as_json: _Json = False,
    timeout: Timeout = DEFAULT_TIMEOUT,
    witness: WitnessFile = None,
    transcript: _Transcript = None,
    html: Html = None,
) -> None:
    """Find guards that are probably not what their author meant."""

    def solve(progress: Progress) -> Outcome:
        return linting.run_lint(guards, timeout, progress, chat, tools)

    _run(solve, [guards, tools], _Outputs(as_json, witness, transcript, html), located_in=guards)


def _run(
    solve: Callable[[Progress], Outcome],
    inputs: list[str | None],
    outputs: _Outputs,
    located_in: str | None = None,
) -> None:
    files = {
        "--html": outputs.html,
        "--witness": outputs.witness,
        "--transcript": outputs.transcript,
    }
    with terminal.reporting_errors():
        terminal.refuse_same_file(files)
        for file in files.values():
            answers.refuse_overwriting(file, inputs)
        with terminal.progress_bar() as progress:
            outcome = solve(progress)
        for warning in outcome.warnings:
            terminal.warn(warning)
        shown = _each_witness_once(outcome)
        with terminal.writing_results():
            if outputs.as_json:
                terminal.print_json_object({"results": outcome.answers}, lambda *_: None)
            else:
                texts = (_place(located_in, answer) + answer_text(answer) for answer in shown)
                print("\n".join(texts) or "No finding.")
        if outputs.witness is not None:
            save_witnesses(shown, outputs.witness)
        if outputs.transcript is not None:
            _save_transcripts(shown, outputs.transcript)
        outcome.draw(outputs.html)
    undecided = any(answer.result == "unknown" for answer in shown)
    raise typer.Exit(
        terminal.FINDING if outcome.has_finding else terminal.UNDECIDED if undecided else 0
    )


def _each_witness_once(outcome: Outcome) -> list[Answer]:
    """An invariant's witness may be that of one of its actions, and is then shown with that."""
    return [
        replace(one, witness=None) if any(one.witness is a.witness for a in one.actions) else one
        for one in outcome.listed()
    ]


def _place(file: str | None, answer: Answer) -> str:
    return f"{printable(file)}:{answer.line}: " if file and answer.line else ""


def _witnesses(answer: Answer) -> Iterator[Witness]:
    return (lines for lines in (answer.witness, answer.second_witness) if lines is not None)


def answer_text(answer: Answer, most_drawn: int = MOST_EVENTS) -> str:
    colour = (
        "green" if answer.result in _GOOD else "yellow" if answer.result == "unknown" else "red"
    )
    result = terminal.emphasis(answer.result, colour)
    blocks = [f"{printable(answer.name)}: {result}. {printable(answer.message)}"]
    for lines in _witnesses(answer):
        too_large = (
            f"The witness has {counted(len(lines), 'event')}: see --html, --witness or --json."
        )
        drawn = transcripts.spelt_out(lines) if answer.chat else draw(lines, most_drawn)
        blocks.append(textwrap.indent((drawn or too_large).rstrip("\n"), "  "))
    return "\n\n".join(blocks) + "\n" * (len(blocks) > 1)


def _named_witnesses(results: Iterable[Answer]) -> dict[str, Witness]:
    runs: dict[str, Witness] = {}
    for answer in results:
        for lines in _witnesses(answer):
            runs[f"{answer.name} ({len(runs) + 1})" if answer.name in runs else answer.name] = lines
    return runs


def save_witnesses(results: Sequence[Answer], file: str) -> None:
    """Several witnesses are several runs of one trace."""
    runs = _named_witnesses(results)
    trace = [{"run": run, **line} if len(runs) > 1 else line for run in runs for line in runs[run]]
    _save(trace, file, "witness")


def _save_transcripts(results: Sequence[Answer], file: str) -> None:
    if not all(answer.chat for answer in results if answer.witness):
        hint = "add --chat, or save a trace with --witness"
        raise HithertoError("these answers are not about conversations", hint=hint, file=file)
    conversations = []
    for name, lines in _named_witnesses(results).items():
        if (transcript := transcripts.transcript_of(lines)) is None:
            terminal.warn(f"no transcript can hold the witness of {printable(name)}: use --witness")
        else:
            conversations.append({"name": name, **transcript})
    _save(conversations, file, "transcript")


def _save(lines: Sequence[object], file: str, noun: str) -> None:
    if not lines:
        terminal.warn(f"there is no {noun}, so {printable(file)} was not written")
        return
    try:
        Path(file).write_text("".join(terminal.json_text(line) + "\n" for line in lines), "ascii")
    except OSError as error:
        raise HithertoError(f"cannot write the {noun}: {error.strerror}", file=file) from None
