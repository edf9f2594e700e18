"""`hitherto hole`."""

import builtins
import collections.abc
import contextlib
import os
import sys
import typing
from typing import Annotated, Any

import typer

from hitherto import holes
from hitherto_checker.cli import terminal
from hitherto_checker.readers.source import open_source
from hitherto_checker.workflows import loader
from hitherto_spec.errors import HithertoError
from hitherto_spec.text import clip, did_you_mean, printable

app = typer.Typer(help="Check code for a typed hole.", no_args_is_help=True, rich_markup_mode=None)

_TYPES = {
    **{name: getattr(typing, name) for name in ("Any", "Literal")},
    **{name: getattr(collections.abc, name) for name in ("Iterable", "Mapping", "Sequence")},
}


@app.command("check")
def check(
    snippet: Annotated[
        str, typer.Argument(metavar="SNIPPET", help="The body of a function; - for standard input.")
    ],
    result: Annotated[
        str, typer.Option("--type", metavar="TYPE", help="Its result's type, such as list[int].")
    ],
    scope: Annotated[
        str | None,
        typer.Option(
            metavar="FILE[:NAME]",
            help="A Python file, which is run, and its dict: `scope` if unsaid.",
        ),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Say whether a snippet would be allowed to start. The snippet is not run."""
    with terminal.reporting_errors():
        with open_source(snippet, terminal.warn, "snippet") as source:
            code = source.head  # which is longer than any code may be
            source.refuse_undecoded(code, 1)
        if not code.strip():
            raise HithertoError("there is no code to check", file=source.name)
        with contextlib.redirect_stdout(sys.stderr):
            entries, names = _load(scope) if scope is not None else ({}, {})
        with terminal.progress_bar() as progress:
            progress("checking", 0, None)
            verdict = holes.check[_type(result, {**entries, **names})](code, scope=entries)
        with terminal.writing_results():
            if as_json:
                found = {"accepted": verdict.accepted, "diagnostics": verdict.diagnostics}
                print(terminal.json_text(found))
            else:
                for one in verdict.diagnostics:
                    place = ":".join(str(p) for p in (source.name, one.line, one.column) if p)
                    print(printable(f"{place}: {one.message} [{one.rule}]"))
                print("Accepted." if verdict else "Refused.")
    raise typer.Exit(0 if verdict else terminal.FINDING)


def _load(target: str) -> tuple[Any, dict[str, Any]]:
    """The scope, and all the names of its file."""
    file, name = target, "scope"
    if not os.path.exists(target) and ":" in target and target.rpartition(":")[2].isidentifier():
        file, _, name = target.rpartition(":")
    names = vars(loader._module(file))
    if not isinstance(names.get(name), collections.abc.Mapping):
        dicts = [key for key, value in names.items() if isinstance(value, dict) and key[0] != "_"]
        hint = did_you_mean(name, dicts, 'define one, as in `scope = {"orders": orders}`')
        raise HithertoError(f"it has no dict named `{name}`", hint=hint, file=file)
    return names[name], names


def _type(text: str, names: dict[str, Any]) -> Any:
    known = {**_TYPES, **names}
    try:
        return eval(text, known)  # it is the user's own, as the scope's file is
    except Exception as error:
        classes = [n for n, one in (vars(builtins) | known).items() if isinstance(one, type)]
        hint = did_you_mean(getattr(error, "name", None) or "", classes)
        message = f"--type {clip(text)} is not a type: {getattr(error, 'msg', error)}"
        raise HithertoError(message, hint=hint) from None
