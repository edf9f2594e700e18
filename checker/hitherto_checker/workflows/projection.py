"""`project`."""

from hitherto_checker.workflows.loader import Target, load
from hitherto_spec.workflows.printer import show_program


def project(workflow: Target) -> dict[str, list[str]]:
    """Each lifeline's program, as lines of text. `workflow` is one, or `FILE[:NAME]`."""
    program = load(workflow)._definition.program
    return {lifeline: show_program(program, lifeline) for lifeline in program.lifelines}
