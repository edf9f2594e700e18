"""The `hitherto` command. Each subcommand has a module of its own."""

import re
import sys
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from hitherto_checker import hook_command
from hitherto_checker.cli import terminal

# Each one's module, the function or group there, and its options. To load all would take longer
# than most commands run.
_COMMANDS: dict[str, tuple[str, str, dict[str, Any]]] = {
    "check": ("check", "command", {}),
    "sat": ("solve", "sat", {"help": "Can a guard ever hold?"}),
    "valid": ("solve", "valid", {"help": "Does a guard always hold?"}),
    "compare": ("solve", "compare", {}),
    "lint": ("solve", "lint", {}),
    "run": ("run", "run", {}),
    "answer": ("run", "answer", {"context_settings": {"ignore_unknown_options": True}}),
    "worker": ("deploy", "worker", {}),
    "cluster": ("deploy", "cluster", {}),
    "verify": ("verify", "verify", {}),
    "project": ("verify", "project", {}),
    "audit": ("audit", "command", {}),
    "ledger": ("ledger", "app", {}),
    "conform": ("conform", "conform", {}),
    "crosscheck": ("conform", "crosscheck", {}),
    "serve": ("conform", "serve", {}),
    "prove": ("prove", "command", {}),
    "hole": ("hole", "app", {}),
    "mcp": ("mcp", "command", {}),
}


class _Discreet(TyperGroup):
    """A usage error quotes the words that it did not expect, and one may be a ledger's URL."""

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except Exception as error:
            if isinstance(message := vars(error).get("message"), str):
                vars(error)["message"] = re.sub(r"(://|password=).*", r"\1...", message, flags=re.S)
            raise


def application(first_word: str = "") -> typer.Typer:
    """With just the command of that name, or else with all."""
    app = typer.Typer(
        cls=_Discreet,
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_root)
    for name in [first_word] if first_word in _COMMANDS else _COMMANDS:
        module, attribute, options = _COMMANDS[name]
        command = getattr(import_module(f"{__name__}.{module}"), attribute)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name, **options)(command)
    app.command(
        "hook",
        help=hook_command.SUMMARY,
        add_help_option=False,
        context_settings={"ignore_unknown_options": True, "allow_extra_args": True},
    )(_hook)
    return app


def _hook(context: typer.Context) -> None:
    raise typer.Exit(hook_command.run(context.args))


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib import metadata  # slow to load, and no command needs it

        print(f"hitherto {metadata.version('hitherto')}")
        raise typer.Exit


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
    application("".join(sys.argv[1:2]))(prog_name="hitherto")
