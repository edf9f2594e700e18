"""Finding the workflow that `FILE[:NAME]` names. This runs the file, as an import does."""

import importlib.machinery
import importlib.util
import itertools
import os
import sys
import traceback
from pathlib import Path
from types import ModuleType
from typing import Any, TypeAlias

from hitherto import Workflow, WorkflowError
from hitherto_spec.errors import HithertoError
from hitherto_spec.text import clip, did_you_mean

Target: TypeAlias = "Workflow[..., Any] | str | os.PathLike[str]"


def load(target: Target) -> Workflow[..., Any]:
    if isinstance(target, Workflow):
        return target
    file, name = os.fspath(target), ""
    if not os.path.exists(file) and file.rpartition(":")[2].isidentifier() and ":" in file:
        file, _, name = file.rpartition(":")
    module = _module(file)
    found = {key: value for key, value in vars(module).items() if isinstance(value, Workflow)}
    own = {key: value for key, value in found.items() if value.__module__ == module.__name__}
    if name in found or (not name and len(own or found) == 1):
        return found[name or next(iter(own or found))]
    if not found:
        raise WorkflowError("it defines no workflow", hint="one is made by @workflow", file=file)
    listed = f"name one, as in {file}:{list(own or found)[-1]}; it has {', '.join(found)}"
    if name:
        hint = did_you_mean(name, found, listed)
        raise WorkflowError(f"it has no workflow named `{name}`", hint=hint, file=file)
    raise WorkflowError("it has several workflows", hint=listed, file=file)


def _module(file: str) -> ModuleType:
    path = Path(file)
    if not path.is_file():
        raise WorkflowError("this is a folder" if path.is_dir() else "no such file", file=file)
    # As `python FILE` has it, or `python -m` if the file is in a package.
    packages = list(itertools.takewhile(_is_package, path.resolve().parents))
    for folder in [path.resolve().parent, *(last.parent for last in packages[-1:])]:
        if str(folder) not in sys.path:
            sys.path.insert(0, str(folder))
    dotted = ".".join(
        [*(package.name for package in reversed(packages)), path.stem.replace(".", "_")]
    )
    names = itertools.chain([dotted], (f"{dotted}_{n}" for n in itertools.count(2)))
    name = next(
        one for one in names if one not in sys.modules and one not in sys.stdlib_module_names
    )
    loader = importlib.machinery.SourceFileLoader(name, file)
    spec = importlib.util.spec_from_file_location(name, file, loader=loader)
    assert spec is not None
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    try:
        # Not from cached bytecode, which misses an edit within one second.
        exec(compile(path.read_bytes(), file, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        del sys.modules[name]
        if isinstance(error, HithertoError) and error.file:
            raise
        raise _located(error, file) from error
    return module


def _is_package(folder: Path) -> bool:
    return folder.name.isidentifier() and (folder / "__init__.py").is_file()


def _located(error: BaseException, file: str) -> WorkflowError:
    if isinstance(error, SyntaxError):
        where: dict[str, Any] = {"line": error.lineno or None, "column": error.offset}
        return WorkflowError(f"not Python: {error.msg}", file=error.filename or file, **where)
    lines = [
        one.lineno for one in traceback.extract_tb(error.__traceback__) if one.filename == file
    ]
    line = lines[-1] if lines else None
    if isinstance(error, HithertoError):
        inside = f" (line {error.line} of the guards)" * bool(error.line)
        return WorkflowError(error.message + inside, hint=error.hint, file=file, line=line)
    hint = 'keep what it does under `if __name__ == "__main__":`' * isinstance(error, SystemExit)
    message = f"loading it failed: {type(error).__name__}: {clip(str(error), 500)}"
    return WorkflowError(message, hint=hint, file=file, line=line)


def files_of(workflow: Workflow[..., Any]) -> list[str | None]:
    """What an output must not overwrite."""
    guards = workflow._definition.guards
    return [workflow._definition.program.place.file, None if guards is None else guards.file]
