"""The whole check: syntax rules, then mypy, then rules on mypy's types."""

import ast
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from hitherto.holes.checker import host_calls, source, syntax, typed
from hitherto.holes.checker.facts import SCOPE, Facts
from hitherto.holes.checker.host_calls import HostCalls
from hitherto.holes.helpers.mypy_client import GaveUp, mypy_client
from hitherto.holes.outcomes import Diagnostic, Halt
from hitherto.holes.scopes import stubs
from hitherto.holes.scopes.scope import Scope
from hitherto_spec.errors import HithertoError
from hitherto_spec.text import clip

_MOST_DIAGNOSTICS = 10
_PLAINER = {
    SCOPE: "",
    "_code.": "",
    "builtins.": "",
    "__agent__": "agent",
    "__parallel__": "parallel",
}


@dataclass(frozen=True)
class Checked:
    function: ast.FunctionDef
    facts: Facts
    outward: HostCalls
    sites: dict[ast.Call, host_calls.Site]


def check(
    code: str, scope: Scope, *, may_nest: bool = True, tick: Callable[[], object] = lambda: None
) -> Checked:
    """Raises Halt if the code is refused."""
    try:
        return _check(code, scope, may_nest, tick)
    except (GaveUp, RecursionError):
        raise Halt("refused", Diagnostic("L1", "the code is too intricate to check")) from None


def _check(code: str, scope: Scope, may_nest: bool, tick: Callable[[], object]) -> Checked:
    body = source.parse(code)
    nodes = source.all_nodes(body)
    _refuse(syntax.faults(nodes))
    if (casting := host_calls.Casting(nodes, scope, may_nest)).needed:
        body = [casting.visit(statement) for statement in body]
        _refuse(casting.faults)
    (written,) = source.read(f"{stubs.signature(scope)} pass").body
    assert isinstance(written, ast.FunctionDef)
    written.body = body
    # This text, which has no comments, is what is checked; and its tree is what is run.
    text, rewritten = _rewritten(written)
    function = rewritten.statement
    assert isinstance(function, ast.FunctionDef)
    # mypy obeys a line that begins with `# mypy:`, even in a string.
    reply = mypy_client.check(
        stubs.for_checker(scope), text.replace("\n# mypy:", "\n# MYPY:"), tick
    )
    facts = Facts(reply["facts"], function, scope)
    last = source.place_of(body[-1]) or (None, None)
    errors = []
    for module, line, column, message in reply["errors"]:
        if module != "_code":
            raise HithertoError(f"the scope cannot be described to mypy: {message}")
        place = rewritten.written_at(line, column) or last
        rule = "L7" if message.startswith("Returning Any") else "L5"
        errors.append(Diagnostic(rule, _plain(message, rule), *place))
    # An unknown name is an Any too, which need not be said as well.
    errors = [one for one in errors if one.rule == "L5"] or errors
    _refuse([*typed.names(facts), *errors])
    outward = HostCalls(facts)
    _refuse([*typed.faults(facts), *outward.faults()])
    return Checked(function, facts, outward, host_calls.sites(facts))


def _rewritten(function: ast.FunctionDef) -> tuple[str, source.Rewritten]:
    rewritten = None
    try:
        text = f"from _scope import *\n{ast.unparse(function)}\n"
        rewritten = source.Rewritten(text, function, 1)
        source.try_compiling(text)
    except (SyntaxError, ValueError) as error:
        place = rewritten and rewritten.written_at(getattr(error, "lineno", 0))
        message = f"not Python: {getattr(error, 'msg', error)}"
        raise Halt("refused", Diagnostic("L1", message, *(place or (None, None)))) from None
    return text, rewritten


def _plain(message: str, rule: str) -> str:
    for ours, theirs in _PLAINER.items():
        message = message.replace(ours, theirs)
    mend = ": convert the value, or assign it to an annotated variable" * (rule == "L7")
    return clip(message, 500) + mend


def _refuse(diagnostics: Iterable[Diagnostic]) -> None:
    found = sorted(dict.fromkeys(diagnostics), key=lambda one: (one.line or 0, one.column or 0))
    if found:
        raise Halt("refused", *found[:_MOST_DIAGNOSTICS])
