"""`hitherto run` and `hitherto answer`.

To a run, the command adds arguments read from text, progress on the terminal, and its trace and
chart as files.
"""

import asyncio
import contextlib
import dataclasses
import sys
import traceback
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Annotated, Any

import typer

from hitherto import Denied, Engine, Guards, RunFailed, Violation, Workflow, WorkflowError
from hitherto.values import forms, shapes
from hitherto.values.encoding import as_value
from hitherto.values.packing import Packed
from hitherto.workflows.language.definition import Definition
from hitherto.workflows.language.stepper import Line
from hitherto.workflows.questions import Question
from hitherto.workflows.runtime.settings import Observer
from hitherto.workflows.workflow import run as run_workflow
from hitherto_checker.chart import page
from hitherto_checker.cli import terminal
from hitherto_checker.ledger.opening import shown
from hitherto_checker.solver.answers import refuse_overwriting
from hitherto_checker.workflows import answers
from hitherto_checker.workflows.loader import files_of, load
from hitherto_spec.errors import BadValue, HithertoError
from hitherto_spec.text import clip, did_you_mean, in_ascii, printable
from hitherto_spec.values import spell
from hitherto_spec.workflows.tree import Act

_INTERRUPTED = 130

Target = Annotated[str, typer.Argument(metavar="FILE[:NAME]", show_default=False)]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Inputs = Annotated[
    list[str] | None,
    typer.Option("--input", metavar="NAME=VALUE", help="An argument, as text or JSON."),
]
Trace = Annotated[str | None, typer.Option("--trace", metavar="FILE", help="Record its events.")]
Html = Annotated[str | None, typer.Option("--html", metavar="FILE", help="Draw it.")]
Timeout = Annotated[
    float | None, typer.Option("--timeout", metavar="SECONDS", help="For each action: 300.")
]
Quiet = Annotated[bool, typer.Option("--quiet", help="Show no progress.")]
CallGuards = Annotated[
    str | None,
    typer.Option("--call-guards", metavar="FILE", help="Guards that judge each tool call."),
]
Flow = Workflow[..., Any]


def _say(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def _lines_of(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


class _Progress(Observer):
    """A line for each action and decision, and on a terminal, one below for what is under way."""

    def __init__(self, run: str, ledger: str | None, quiet: bool) -> None:
        self._run, self._ledger, self._quiet = run, ledger, quiet
        self._ledgers: dict[str, str] = {}
        self._busy: dict[str, str] = {}
        self._replayed: set[str] = set()
        self._live = sys.stderr.isatty() and not quiet

    def began(self, act: Act) -> None:
        self._busy[act.lifeline] = act.label
        self._show(None)

    def ended(self, act: Act, replayed: bool) -> None:
        self._replayed.update([act.lifeline] * replayed)

    def record(self, line: Line) -> None:
        lifeline = line["lifeline"]
        if "decide" in line:
            self._show(f"{lifeline}: {line['decide']} is {spell(line['result'])}")
        elif "event" in line:
            self._busy.pop(lifeline, None)
            values = [
                f"{name} = {clip(spell(one), 50)}" for name, one in line.get("set", {}).items()
            ]
            again = " (from the ledger)" * (lifeline in self._replayed)
            self._replayed.discard(lifeline)
            self._show(
                f"{lifeline}: {line['event']}{' -> ' * bool(values)}{', '.join(values)}{again}"
            )

    def asked(self, act: Act, question: Question) -> None:
        self._busy.pop(act.lifeline, None)
        self.clear()
        if (ledger := self._ledgers.get(act.lifeline, self._ledger)) is not None:
            print(f"{act.lifeline} asks: {_lines_of(question.text)}", file=sys.stderr)
            command = answers.command(ledger, self._run, question.id)
            _say(f"  waiting for {shapes.show(question.shape)}: {command}")

    def joined(self, lifeline: str, ledger: str) -> None:
        self._ledgers[lifeline] = ledger

    def clear(self) -> None:
        if self._live:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)

    def _show(self, text: str | None) -> None:
        self.clear()
        if text is not None and not self._quiet:
            _say(text)
        if self._live and self._busy:
            busy = ", ".join(f"{lifeline}: {label}" for lifeline, label in self._busy.items())
            print(clip(printable(busy), 70), end=" ...\r", file=sys.stderr, flush=True)


def _prompt(question: Question) -> Any:
    print(_lines_of(question.text), file=sys.stderr)
    while True:
        print(f"{printable(shapes.show(question.shape))}> ", end="", file=sys.stderr, flush=True)
        if not (text := sys.stdin.readline()):
            print(file=sys.stderr)
            hint = "with --ledger, the run waits for `hitherto answer`"
            raise HithertoError("standard input has no answer", hint=hint)
        try:
            return forms.json_of_text(question.shape, text.rstrip("\r\n"), "the answer")
        except BadValue as error:
            _say(error.message)


def run(
    target: Target,
    inputs: Inputs = None,
    ledger: Annotated[
        str | None, typer.Option("--ledger", metavar="PATH|URL", help="Make the run durable.")
    ] = None,
    id_: Annotated[
        str | None, typer.Option("--id", metavar="ID", help="On a ledger, the same id resumes it.")
    ] = None,
    temporal: Annotated[
        str | None, typer.Option("--temporal", metavar="HOST:PORT", help="Have workers run it.")
    ] = None,
    trace: Trace = None,
    html: Html = None,
    timeout: Timeout = None,
    quiet: Quiet = False,
    call_guards: CallGuards = None,
    as_json: Json = False,
) -> None:
    """Run a workflow, and print its result."""

    @contextlib.contextmanager
    def guarded(workflow: Flow) -> Iterator[Flow]:
        if call_guards is None:
            yield workflow
            return
        if workflow._settings.temporal is not None:
            raise HithertoError("on Temporal, --call-guards is an option of `hitherto worker`")
        tools, guards = workflow._definition.tools, Guards.load(call_guards)
        with Engine(ledger or ":memory:", tools=tools, guards=guards) as engine:
            yield workflow.using(ledger=engine)

    conduct(target, inputs, ledger, id_, temporal, trace, html, timeout, quiet, as_json, guarded)


def conduct(
    target: str,
    inputs: list[str] | None,
    ledger: str | None,
    id_: str | None,
    temporal: str | None,
    trace: str | None,
    html: str | None,
    timeout: float | None,
    quiet: bool,
    as_json: bool,
    hosting: Callable[[Flow], AbstractContextManager[Flow]] = contextlib.nullcontext,
) -> None:
    """`hosting` is entered around the run itself, once the input has been checked."""
    name = uuid.uuid4().hex[:12] if id_ is None else id_
    ledger = None if ledger == ":memory:" else ledger
    durable = ledger is not None or temporal is not None
    # What the user's code prints must not get into the JSON.
    own_output = contextlib.redirect_stdout(sys.stderr if as_json else sys.stdout)
    # A run on Temporal outlives its terminal: only Ctrl-C cancels it.
    tidying = terminal.tidy_on_signals() if temporal is None else contextlib.nullcontext()
    with terminal.reporting_errors():
        with own_output, tidying:
            workflow = load(target).using(
                ledger=ledger, id=name, timeout=timeout, temporal=temporal
            )
            name_of_ledger = ledger and shown(ledger)
            terminal.refuse_same_file(
                {"--trace": trace, "--html": html, "--ledger": name_of_ledger}
            )
            for output in (trace, html):
                refuse_overwriting(output, files_of(workflow))
            resumes = durable and id_ is not None and not inputs
            arguments = None if resumes else arguments_of(workflow._definition, inputs or [])
            if durable and id_ is None:
                _say(f"This run's id is {name}. To resume it, add --id {name}")
            progress = _Progress(name, name_of_ledger, quiet)
            with hosting(workflow) as hosted:
                prompts = ledger is None and hosted._settings.temporal is None
                result, failure = _drive(
                    hosted, arguments, progress, prompts, trace, html, id_is_new=id_ is None
                )
        if failure is not None:
            _report(failure)
        with terminal.writing_results():
            if as_json:
                summary = {"run": name, "result": result, "failure": failure and _as_data(failure)}
                print(terminal.json_text(summary))
            elif result is not None:
                print(_lines_of(result) if isinstance(result, str) else terminal.json_text(result))
    raise typer.Exit(terminal.FINDING if failure else 0)


def _drive(
    workflow: Workflow[..., Any],
    arguments: dict[str, Any] | None,
    progress: _Progress,
    prompts: bool,
    trace: str | None,
    html: str | None,
    *,
    id_is_new: bool,
) -> tuple[Any, RunFailed | None]:
    definition, lines = workflow._definition, list[Line]()
    with trace_file(trace) as write:

        def record(line: Line) -> None:
            write(line)
            lines.extend([line] * (html is not None))
            progress.record(line)

        settings = dataclasses.replace(
            workflow._settings,
            id_is_new=id_is_new,
            record=record,
            observer=progress,
            answer=_prompt if prompts else None,
        )
        note = "The run was stopped."
        try:
            result = as_value(asyncio.run(run_workflow(definition, settings, arguments)))
            note = f"The run returned {clip(spell(result), 200)}."
            return result, None
        except RunFailed as failure:
            note = str(failure)
            return None, failure
        except KeyboardInterrupt as interrupt:
            progress.clear()
            for place in getattr(interrupt.__context__, "__notes__", ()):
                _say(place)
            raise typer.Exit(_INTERRUPTED) from None
        finally:
            progress.clear()
            if html is not None and lines:
                write_chart(
                    definition, lines, f"hitherto run {definition.program.name}", note, html
                )


def _report(failure: RunFailed) -> None:
    print(f"{terminal.emphasis('failed', 'red', sys.stderr)}: {failure}", file=sys.stderr)
    cause = failure.__cause__
    if cause is not None and not isinstance(cause, HithertoError):
        for frame in traceback.extract_tb(cause.__traceback__)[-1:]:
            _say(f"  raised at {frame.filename}:{frame.lineno}, in {frame.name}")
    for note in getattr(failure, "__notes__", ()):
        print(note, file=sys.stderr)


def _as_data(failure: RunFailed) -> dict[str, object]:
    fields = ("lifeline", "action", "file", "line", "message")
    invariant = failure.name if isinstance(failure, Violation | Denied) else None
    return {name: getattr(failure, name) for name in fields} | {"invariant": invariant}


def answer(
    ledger: Annotated[str, typer.Argument(metavar="LEDGER")],
    id_: Annotated[str, typer.Argument(metavar="ID")],
    value: Annotated[str | None, typer.Argument(metavar="[VALUE]", show_default=False)] = None,
    question: Annotated[
        str | None,
        typer.Option("--question", metavar="QUESTION", help="Its id. Needed but for the first."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Show, or answer, what a run has asked a person."""
    with terminal.reporting_errors():
        if value is None:
            asked = answers.questions(ledger, id_)
        else:
            asked = [answers.give(ledger, id_, value, question, as_text=True)]
        with terminal.writing_results():
            if as_json:
                print(terminal.json_text({"questions" if value is None else "answered": asked}))
                return
            for one in asked:
                print(f"{printable(one.event)} {'asks' if value is None else 'asked'}: ", end="")
                print(_lines_of(one.question))
                wish = f"wants {one.type}: {answers.command(shown(ledger), id_, one.id)}"
                state = wish if value is None else "is answered"
                print(printable(f"  question {one.id} {state}"))
            if not asked:
                print(printable(f"Run {id_} has no open question."))


def arguments_of(definition: Definition, inputs: list[str]) -> dict[str, Packed]:
    """Each of `inputs` is NAME=VALUE."""
    parameters, given = definition.program.parameters, {}
    for text in inputs:
        name, equals, value = text.partition("=")
        if not equals or name in given:
            problem = "is given twice" if equals else "has no `=`"
            raise WorkflowError(f"--input {clip(name)} {problem}", hint="write --input NAME=VALUE")
        if name not in parameters:
            hint = did_you_mean(name, parameters, f"it has: {', '.join(parameters) or 'none'}")
            raise WorkflowError(f"the workflow has no parameter `{clip(name)}`", hint=hint)
        try:
            data = forms.json_of_text(parameters[name], value, f"--input {name}")
            given[name] = forms.from_json(parameters[name], data, f"--input {name}")
        except BadValue as error:
            raise WorkflowError._from(error) from None
    for name, parameter in definition.signature.parameters.items():
        if name not in given and parameter.default is parameter.empty:
            raise WorkflowError(f"`{name}` is not given", hint=f"add --input {name}=VALUE")
    defaults = {name: one.default for name, one in definition.signature.parameters.items()}
    return definition.pack_named(defaults | given)


@contextlib.contextmanager
def trace_file(file: str | None) -> Iterator[Callable[[Line], None]]:
    """Each line is written as it happens. The file is not touched before the first."""
    with contextlib.ExitStack() as stack:
        stream = None

        def write(line: Line) -> None:
            nonlocal stream
            if file is None:
                return
            try:
                stream = stream or stack.enter_context(open(file, "wb", buffering=0))
                stream.write(in_ascii(spell(line)).encode() + b"\n")
            except OSError as error:
                raise HithertoError(f"cannot write the trace {file}: {error.strerror}") from None

        yield write


def write_chart(
    definition: Definition, lines: list[Line], heading: str, note: str, file: str
) -> None:
    guards = definition.guards or Guards.parse("invariant no_guards: true")._compiled
    exhibit = page.Exhibit(f"run {lines[0]['run']}", guards, lines, is_witness=False)
    page.write_page(file, page.witness_page(heading, [note], [exhibit]))
