"""`hitherto conform`, `crosscheck` and `serve`."""

import contextlib
import os
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Annotated, Any

import typer

from hitherto_checker import junit
from hitherto_checker.checking.trace import Progress
from hitherto_checker.cli import terminal
from hitherto_checker.conformance import server, suites
from hitherto_checker.conformance.differential import (
    DEFAULT_CASES,
    SAVED_MARK,
    Crosscheck,
    Disagreement,
    run_crosscheck,
)
from hitherto_checker.conformance.implementations import DEFAULT_TIMEOUT
from hitherto_checker.conformance.junit import of_conformance, of_crosscheck
from hitherto_checker.conformance.registry import NAMES
from hitherto_checker.conformance.runner import Conformance, Outcome, run_suites
from hitherto_spec.errors import HithertoError
from hitherto_spec.text import counted, printable

_FIRST_FEW = 3
_IMPL = f"One of {', '.join(NAMES)}, or a command line in one argument."

Impl = Annotated[str, typer.Argument(metavar="IMPL", help=_IMPL)]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
JUnit = Annotated[str | None, typer.Option("--junit", metavar="FILE", help="Also write JUnit XML.")]
Timeout = Annotated[float, typer.Option(metavar="SECONDS", help="The time for each reply.")]
ShowAll = Annotated[
    bool, typer.Option("--all", help=f"Show every failure, not the smallest {_FIRST_FEW}.")
]


def conform(
    implementation: Impl,
    suite: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE", help="A suite, or a folder of them, for the built-in ones."),
    ] = None,
    only: Annotated[
        list[str] | None,
        typer.Option(metavar="WHAT", help="Only the cases of a rule, a topic or a name."),
    ] = None,
    show_all: ShowAll = False,
    timeout: Timeout = DEFAULT_TIMEOUT,
    as_json: AsJson = False,
    junit_file: JUnit = None,
) -> None:
    """Does this implementation pass the specification's suites?"""
    with terminal.reporting_errors():
        _check_writable(junit_file, suite or [])
        with _running(junit_file) as progress:
            cases = suites.cases(*suite or [], only=only or [])
            result = run_suites(implementation, cases, timeout, progress)
        data = {**vars(result), "outcomes": [_outcome_data(o) for o in result.outcomes]}
        lines = [
            *_smallest([o for o in result.failures if o.asked], show_all),
            *_skipped(result),
            str(result),
        ]
        _report(result, data if as_json else None, lines)
        if junit_file is not None:
            junit.write(junit_file, of_conformance(result))
        if result.skipped == len(cases):
            raise HithertoError(
                "every case was skipped, so nothing was checked",
                hint="its reply to `hello` lists too few features",
            )
    raise typer.Exit(0 if result.ok else terminal.FINDING)


def crosscheck(
    first: Impl,
    second: Impl,
    cases: Annotated[int, typer.Option(metavar="N", help="How many to generate.")] = DEFAULT_CASES,
    seed: Annotated[int, typer.Option(metavar="S", help="The same seed gives the same cases.")] = 0,
    features: Annotated[
        str | None, typer.Option(metavar="A,B", help="Use no features but these.")
    ] = None,
    keep_going: Annotated[
        bool, typer.Option("--keep-going", help="Do not stop at the first disagreement.")
    ] = False,
    save: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Where to save it.  [default: disagreement-HASH.json]"),
    ] = None,
    show_all: ShowAll = False,
    timeout: Timeout = DEFAULT_TIMEOUT,
    as_json: AsJson = False,
    junit_file: JUnit = None,
) -> None:
    """Do these two agree on generated cases? A disagreement is shrunk and saved."""
    with terminal.reporting_errors():
        _check_writable(save, [])
        _check_writable(junit_file, [save] if save else [])
        wanted = None if features is None else features.replace(",", " ").split()
        if (
            save
            and os.path.isfile(save)
            and os.path.getsize(save)
            and SAVED_MARK not in _head(save)
        ):
            raise HithertoError("this file is no saved disagreement, and would be lost", file=save)
        with _running(junit_file) as progress:
            result = run_crosscheck(
                first, second, cases, seed, wanted, keep_going, timeout, progress
            )
        lines, path, failure = list(_smallest(result.disagreements, show_all)), None, None
        if result.disagreements:
            try:
                result.save(chosen := save or _unused_name(result))
                path = chosen
            except HithertoError as error:
                failure = error
        if path is not None:
            wrong = second if result.names[0] in result.disagreements[0].supported else first
            limit = ["--timeout", f"{timeout:g}"] * (timeout != DEFAULT_TIMEOUT)
            rerun = shlex.join(["hitherto", "conform", wrong, "--suite", path, *limit])
            lines.append(printable(f"Saved. To rerun: {rerun}"))
        lines += [f"Features: {', '.join(result.features)}.", str(result)]
        found = [_disagreement_data(d) for d in result.disagreements]
        data = {**vars(result), "disagreements": found, "saved": path}
        _report(result, data if as_json else None, lines)
        if junit_file is not None:
            junit.write(junit_file, of_crosscheck(result))
        if failure is not None:
            raise failure
    raise typer.Exit(0 if result.ok else terminal.FINDING)


def serve(
    name: Annotated[str, typer.Argument(metavar="NAME", help=f"One of {', '.join(NAMES)}.")],
) -> None:
    """Speak the conformance protocol on standard input and output."""
    with terminal.reporting_errors(), terminal.tidy_on_signals(), terminal.writing_results():
        server.serve(name)


@contextlib.contextmanager
def _running(junit_file: str | None) -> Iterator[Progress]:
    """A run that cannot start must not leave an earlier run's report standing."""
    try:
        with terminal.tidy_on_signals(), terminal.progress_bar() as progress:
            yield progress
    except HithertoError as error:
        if junit_file is not None:
            junit.write_error(junit_file, error.message)
        raise


def _report(
    result: Conformance | Crosscheck, data: dict[str, Any] | None, lines: list[str]
) -> None:
    for warning in result.warnings:
        terminal.warn(printable(warning))
    with terminal.writing_results():
        if data is None:
            print("\n".join(lines))
        else:
            terminal.print_json_object({"ok": result.ok, **data}, lambda *_: None)


def _smallest(failures: Sequence[Outcome | Disagreement], show_all: bool) -> Iterator[str]:
    shown = failures if show_all else failures[:_FIRST_FEW]
    for failure in shown:
        word, _, rest = str(failure).partition(" ")
        yield f"{terminal.emphasis(word, 'red')} {rest}\n"
    if hidden := len(failures) - len(shown):
        yield f"... and {counted(hidden, 'more failure')} (--all shows them)"


def _skipped(result: Conformance) -> Iterator[str]:
    failed = Counter(rule for o in result.failures if o.asked for rule in o.case.rules)
    if unasked := [outcome for outcome in result.failures if not outcome.asked]:
        yield f"{counted(len(unasked), 'errored case')} {unasked[0].reason}. Try --only."
    if len(result.failures) > _FIRST_FEW and failed:
        counts = ", ".join(f"{rule} ({count})" for rule, count in failed.most_common(8))
        yield printable(f"The rules with most failures: {counts}.")
    lacking = {f for o in result.outcomes for f in o.case.features} - set(result.features)
    if lacking:
        yield f"Skipped for want of: {', '.join(sorted(lacking))}."


def _outcome_data(outcome: Outcome) -> dict[str, Any]:
    case = outcome.case
    data: dict[str, Any] = {"name": case.name, "rules": case.rules, "status": outcome.status}
    if outcome.reason:
        data["reason"] = outcome.reason
    if outcome.failed:
        data |= {"description": case.description, "question": case.question}
        data |= {"expected": case.expected, "answer": outcome.answer}
    return data


def _disagreement_data(found: Disagreement) -> dict[str, Any]:
    rest = {key: value for key, value in vars(found).items() if key not in ("case", "names")}
    return {"question": found.case.question, "expected": found.case.expected, **rest}


def _unused_name(result: Crosscheck) -> str:
    """Or one that has this very content."""
    stem = f"disagreement-{result.disagreements[0].case.name.partition('/')[2]}"
    text, name, count = suites.as_suite(d.case for d in result.disagreements), f"{stem}.json", 1
    while os.path.lexists(name) and _head(name, len(text) + 1) != text:
        name, count = f"{stem}-{count + 1}.json", count + 1
    return name


def _head(path: str, size: int = 4096) -> str:
    try:
        with open(path, encoding="ascii", errors="replace") as file:
            return file.read(size)
    except OSError:
        return ""


def _check_writable(path: str | None, others: list[str]) -> None:
    """Before the work, not after it."""
    if path is None:
        return
    if os.path.isdir(path) or not os.path.isdir(os.path.dirname(path) or ".") or not path:
        raise HithertoError("this is not a file in a folder that exists", file=path)
    if os.path.realpath(path) in map(os.path.realpath, others):
        raise HithertoError("this file is named twice, and would be overwritten", file=path)
