"""The `hitherto` command. Each subcommand has a module of its own."""

import re
from importlib import metadata
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from hitherto_checker import hook_command
from hitherto_checker.cli import (
    audit,
    check,
    conform,
    deploy,
    hole,
    ledger,
    mcp,
    prove,
    run,
    solve,
    terminal,
    verify,
)


class _Discreet(TyperGroup):
    """A usage error quotes the words that it did not expect, and one may be a ledger's URL."""

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except Exception as error:
            if isinstance(message := vars(error).get("message"), str):
                vars(error)["message"] = re.sub(r"(://|password=).*", r"\1...", message, flags=re.S)
            raise


app = typer.Typer(
    cls=_Discreet,
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command("check")(check.command)
app.command("sat", help="Can a guard ever hold?")(solve.asking("sat"))
app.command("valid", help="Does a guard always hold?")(solve.asking("valid"))
app.command("compare")(solve.compare)
app.command("lint")(solve.lint)
app.command("run")(run.run)
app.command("answer", context_settings={"ignore_unknown_options": True})(run.answer)
app.command("worker")(deploy.worker)
app.command("cluster")(deploy.cluster)
app.command("verify")(verify.verify)
app.command("project")(verify.project)
app.command("audit")(audit.command)
app.add_typer(ledger.app, name="ledger")
app.command("conform")(conform.conform)
app.command("crosscheck")(conform.crosscheck)
app.command("serve")(conform.serve)
app.command("prove")(prove.command)
app.add_typer(hole.app, name="hole")
app.command("mcp")(mcp.command)


@app.command(
    "hook",
    help=hook_command.SUMMARY,
    add_help_option=False,
    context_settings={"ignore_unknown_options": True, "allow_extra_args": True},
)
def _hook(context: typer.Context) -> None:
    raise typer.Exit(hook_command.run(context.args))


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"hitherto {metadata.version('hitherto')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Causal guards and transactional tools for multi-agent systems.

    Exit status: 0 if all holds, 1 for a finding, 2 for bad input or usage, 3 if undecided.
    """


def main() -> None:
    terminal.prepare_streams()
    app(prog_name="hitherto")
