"""Runs a suite of snippets. `python -m tests.holes.suite PATH` prints the rates of any suite.

spec/holes.md has the format. PATH is one TOML file, or a folder of them.
"""

import ast
import asyncio
import contextlib
import copy
import inspect
import io
import sys
import textwrap
import tomllib
import types
import typing
from collections import Counter, abc
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

from hitherto import Engine
from hitherto.holes import Capability, HoleError, Scripted, Typed, evaluate
from hitherto.settlement.runtime.tools import Tool

PACKAGED = Path(str(resources.files("hitherto_spec"))) / "snippets"
KINDS = ("accepted", "refused", "stopped")
GIVEN = {
    "Any": typing.Any,
    "Literal": typing.Literal,
    **{name: getattr(abc, name) for name in ("Callable", "Iterable", "Mapping", "Sequence")},
}


@dataclass(frozen=True)
class Case:
    kind: str
    scope: str
    name: str
    code: str
    type: str
    rule: str = ""
    result: str | None = None
    replies: list[str] | None = None


def load(path=PACKAGED):
    files = sorted(path.glob("*.toml")) if path.is_dir() else [path]
    parts = [tomllib.loads(file.read_text("utf-8")) for file in files]
    assert all(part["version"] == 1 for part in parts)
    (scope,) = [part["scope"] for part in parts if "scope" in part]
    return [Case(kind, scope, **c) for p in parts for kind in KINDS for c in p.get(kind, [])]


class World:
    """A scope, freshly made."""

    def __init__(self, source):
        module = sys.modules["snippet_scope"] = types.ModuleType("snippet_scope")
        self.names = vars(module)
        exec(compile(source, "<scope>", "exec", dont_inherit=True), self.names)
        self.scope, self.log = self.names["scope"], self.names.get("log", [])
        self.state = self.names.get("state")

    def type(self, text):
        return eval(text, {**GIVEN, "Counter": Counter, **self.names})

    def engine(self):
        tools = [each for each in self.names.values() if isinstance(each, Tool)]
        return Engine(":memory:", tools=tools)

    def in_sandbox(self, code, result, replies=None):
        """The value or the HoleError, and the attempt."""
        attempts, model = [], Scripted(*replies or [])
        with self.engine() as engine:
            options = {"scope": self.scope, "engine": engine, "on_attempt": attempts.append}
            try:
                return evaluate[self.type(result)](code, model=model, **options), attempts[0]
            except HoleError as error:
                return error, attempts[0]

    def in_cpython(self, code):
        """The value or the exception, and what was printed."""
        given = {name: _bare(entry) for name, entry in self.scope.items()}
        variables = {name: entry for name, entry in given.items() if not callable(entry)}
        names = {**GIVEN, **self.names, **given}
        code = textwrap.dedent(code)
        if "def hole(" in code:
            exec(code, names)
            variables = {name: given[name] for name in inspect.signature(names["hole"]).parameters}
        else:
            module = ast.parse(f"def hole({', '.join(variables)}): pass")
            module.body[0].body = ast.parse(code).body  # indenting would change its long strings
            exec(compile(module, "<hole>", "exec"), names)
        with self.engine() as engine, contextlib.redirect_stdout(io.StringIO()) as output:
            try:
                value = engine.run(lambda: names["hole"](**variables))
            except Exception as error:
                value = error
        return value, output.getvalue()


def _bare(entry):
    if isinstance(entry, Typed):
        return _bare(entry.value)
    if inspect.iscoroutinefunction(entry):  # the code calls it plainly
        return lambda *args, **kwargs: asyncio.run(entry(*args, **kwargs))
    return entry._target if isinstance(entry, Capability) else entry


def shown(value):
    """Two worlds have different classes, so values are compared as text. Sets have no order."""
    if isinstance(value, set | frozenset):
        return "{" + ", ".join(sorted(map(repr, value))) + "}"
    return repr(dict(value) if type(value).__name__ == "defaultdict" else value)


def judge(case):
    """What became of it: one of KINDS. And what is wrong besides, if anything."""
    world = World(case.scope)
    before = copy.deepcopy(world.state)
    value, attempt = world.in_sandbox(case.code, case.type, case.replies)
    if isinstance(value, HoleError):
        kind = "refused" if value.reason == "refused" else "stopped"
        said = "; ".join(f"{one.rule} {one}" for one in attempt.diagnostics)
        if world.state != before or (kind == "refused" and world.log):
            return kind, f"it left an effect: {world.state}"
        cited = not case.rule or case.rule in [one.rule for one in attempt.diagnostics]
        return kind, None if kind == case.kind and cited else said
    got = (shown(value), repr(world.log), repr(world.state), attempt.output)
    if case.kind != "accepted" or case.result not in (None, got[0]):
        return "accepted", f"it gave {got[0]}"
    if case.replies is not None:  # CPython has no nested holes
        return "accepted", None
    plain = World(case.scope)
    value, output = plain.in_cpython(case.code)
    wanted = (shown(value), repr(plain.log), repr(plain.state), output)
    return "accepted", None if got == wanted else f"it gave {got}, and CPython {wanted}"


def main(path):
    counts = Counter()
    for case in load(Path(path)):
        kind, problem = judge(case)
        counts[case.kind, kind] += 1
        if problem:
            print(f"{case.name} (to be {case.kind}) was {kind}: {problem}")
    for wanted in KINDS:
        if total := sum(counts[wanted, kind] for kind in KINDS):
            rates = (f"{counts[wanted, k]} {k} ({counts[wanted, k] / total:.0%})" for k in KINDS)
            print(f"Of {total} to be {wanted}: {', '.join(rates)}")


if __name__ == "__main__":
    main(sys.argv[1] if sys.argv[1:] else PACKAGED)
