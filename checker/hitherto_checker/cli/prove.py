"""`hitherto prove`."""

import textwrap
from collections import Counter
from collections.abc import Iterator
from typing import Annotated, get_args

import typer

from hitherto_checker.cli import terminal
from hitherto_checker.proving import run_proofs
from hitherto_proofs.claims import Claim, Status
from hitherto_spec.errors import HithertoError
from hitherto_spec.text import counted, printable

_STATUS = {"holds": 0, "failed": terminal.FINDING, "undecided": terminal.UNDECIDED}
_COLOURS = {"proved": "green", "checked to a bound": "green", "tested": "green", "failed": "red"}


def command(
    lean: Annotated[
        bool, typer.Option("--lean", help="The theorems, and tests that the Python agrees.")
    ] = False,
    smt: Annotated[
        bool, typer.Option("--smt", help="Z3: settlement's invariants, and generated code.")
    ] = False,
    symbolic: Annotated[
        bool, typer.Option("--symbolic", help="CrossHair: contracts on the Python itself.")
    ] = False,
    guards: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE", help="Z3: the code generated for these guards."),
    ] = None,
    install_lean: Annotated[
        bool, typer.Option("--install-lean", help="Fetch Lean into the cache if it is missing.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Reproduce the proofs: all of them, or those that are named."""
    with terminal.reporting_errors():
        if guards and len(guards) > 1:
            raise HithertoError("--guards is given twice", hint="prove one file at a time")
        file = guards[0] if guards else None
        with terminal.tidy_on_signals(), terminal.progress_bar() as progress:
            proofs = run_proofs(lean, smt, symbolic, file, install_lean, progress)
        with terminal.writing_results():
            if as_json:
                terminal.print_json_object(vars(proofs), lambda *_: None)
            else:
                print("\n".join(_lines(proofs.claims)))
    raise typer.Exit(_STATUS[proofs.result])


def _lines(claims: list[Claim]) -> Iterator[str]:
    for claim in claims:
        status = terminal.emphasis(claim.status.upper(), _COLOURS.get(claim.status, "yellow"))
        yield f"{status} ({claim.method}) {printable(claim.name)}"
        yield from (f"  {line}" for line in textwrap.wrap(printable(claim.statement), 98))
        yield from (f"    {printable(line)}" for line in claim.detail.split("\n") if line)
    counts = Counter(claim.status for claim in claims)
    totals = ", ".join(f"{counts[s]:,} {s}" for s in get_args(Status) if counts[s])
    yield f"\n{counted(len(claims), 'claim')}: {totals}."
