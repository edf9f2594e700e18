"""The rules on mypy's types, and on regular expressions (L9). `host_calls` has the others."""

import ast
import builtins
import re
from collections import Counter
from collections.abc import Iterator
from re import _parser

from hitherto.holes import library
from hitherto.holes.checker import syntax
from hitherto.holes.checker.facts import SCOPE, Facts, Type
from hitherto.holes.checker.host_calls import tests_a_class
from hitherto.holes.checker.source import fault
from hitherto.holes.outcomes import Diagnostic, HoleError

_ONLY_TYPES = ("typing.", "collections.abc.")
_OTHER_ERRORS = (
    "decimal.InvalidOperation json.decoder.JSONDecodeError re.error statistics.StatisticsError"
)
_JUDGED = (ast.Name, ast.Attribute, ast.Call, ast.Assert, ast.MatchClass)
_ONE_STRING = "an exception takes one string, or nothing: use an f-string"


def names(facts: Facts) -> Iterator[Diagnostic]:
    """These hold even of code that mypy has refused, and say more than it does."""
    for node in facts.nodes:
        if not isinstance(node, ast.Name):
            continue
        target, parent = facts.of(node).target, facts.parents[node]
        if target.startswith("builtins.") and node.id not in library.BUILTINS:
            if hasattr(builtins, node.id) or node.id in ("exit", "quit", "help"):
                yield fault("L3", f"`{node.id}` is not available", node)
        elif target in library.MODULES and isinstance(node.ctx, ast.Load):
            if not isinstance(parent, ast.Attribute):
                yield fault("L4", f"the module `{target}` is not a value", node)
            elif parent.attr not in library.MODULES[target]:
                yield fault("L4", syntax.unavailable(target, parent.attr), node)


def faults(facts: Facts) -> Iterator[Diagnostic]:
    skipped = next((node for node in facts.nodes if _is_skipped(facts, node)), None)
    if skipped:
        message = "by the types, this can never be reached, so it cannot be checked: remove it"
        yield fault("L6", message, skipped)
    for node in facts.nodes:
        if not isinstance(node, _JUDGED):
            continue
        odd = _odd_arguments(facts, node) if isinstance(node, ast.Call) else ()
        for message in (*_lacking(facts, node), *odd):
            yield fault("L9", message, node)
    yield from _pattern_faults(facts)


def _is_skipped(facts: Facts, node: ast.AST) -> bool:
    if isinstance(node, ast.Return) and node.value is not None:
        return facts.of(node.value).type is None
    if not isinstance(node, ast.Call) or facts.of(node).type is not None:
        return False
    # A guard that only raises is harmless.
    raising = any(isinstance(outer, ast.Raise | ast.Assert) for outer, _ in facts.around(node))
    return not (raising and (_is_error(facts, node.func) or _is_builtin(facts, node.func)))


def _is_builtin(facts: Facts, node: ast.expr) -> bool:
    return facts.of(node).target.startswith("builtins.")


def _is_error(facts: Facts, node: ast.expr) -> bool:
    target = facts.of(node).target
    is_builtin = target.removeprefix("builtins.") in library.ERRORS and _is_builtin(facts, node)
    return is_builtin or facts.kind(node) == "error" or facts.thing(target) is HoleError


def _is_caught_only(fullname: str) -> bool:
    builtin = fullname.startswith("builtins.") and fullname[9:] in library.CAUGHT_ONLY
    return builtin or fullname in _OTHER_ERRORS.split()


def _holds_error(facts: Facts, node: ast.expr) -> bool:
    for option in facts.type(node).options():
        name, thing = option.name, facts.thing(option.name)
        builtin = name.startswith("builtins.") and name[9:] in library.ERRORS
        own = isinstance(thing, type) and issubclass(thing, BaseException)
        if option.kind == "instance" and (builtin or own or _is_caught_only(name)):
            return True
    return False


def _is_text(facts: Facts, node: ast.expr) -> bool:
    found = facts.of(node).type
    if found is None:  # it is out of reach
        return isinstance(node, ast.JoinedStr) or isinstance(getattr(node, "value", 0), str)
    return all(option.name == "builtins.str" for option in found.options())


def _lacking(facts: Facts, node: ast.AST) -> Iterator[str]:
    match node:
        case ast.Attribute(owner, name):
            for option in facts.type(owner).options():
                if name in library.LACKING.get(option.name, ()):
                    cls = option.name.partition(".")[2]
                    yield f"`{cls}.{name}` is not available"
                is_time = option.kind == "instance" and option.name.startswith("datetime.")
                if is_time and name in library.ONLY_ON_THE_CLASS:
                    yield f"`{name}` is available only on the class"
            if name != "args" and _holds_error(facts, owner):
                yield f"an exception has no `{name}` here: use `str(error)`"
        case ast.Call(function, args, keywords) if _is_error(facts, function):
            if keywords or len(args) > 1 or not all(_is_text(facts, given) for given in args):
                yield _ONE_STRING
        case ast.Call(function) if _is_caught_only(facts.type(function).name):
            yield "this exception can be caught, but not raised: raise a ValueError"
        case ast.Assert(msg=ast.expr() as message) if not _is_text(facts, message):
            yield _ONE_STRING
        case ast.Name(name, ast.Load()) if _is_only_a_type(facts, node):
            yield f"`{name}` can be used only as a type"
        case ast.MatchClass(cls) if facts.kind(cls) == "error":
            yield "`case` cannot test for this exception: use `except`"
        case ast.MatchClass(cls) if _may_miss_a_member(facts, node, facts.of(cls).target):
            yield "this `case` would miss an enum's member of that type: use `isinstance`"


def _may_miss_a_member(facts: Facts, pattern: ast.AST, tested: str) -> bool:
    """In the sandbox, the member of an IntEnum is no `int`."""
    base = {"builtins.int": int, "builtins.str": str, "builtins.float": float}.get(tested, ())
    enums = (found.thing for found in facts.scope.classes.values() if found.kind == "enum")
    if not any(issubclass(thing, base) for thing in enums):
        return False
    match = next(outer for outer, _ in facts.around(pattern) if isinstance(outer, ast.Match))
    return _is_open(facts.type(match.subject))


def _is_open(found: Type) -> bool:
    name = str(found.name)
    is_vague = found.kind == "any" or name == "builtins.object" or name.startswith(SCOPE)
    return is_vague or (found.kind != "literal" and any(map(_is_open, found.inner())))


def _odd_arguments(facts: Facts, call: ast.Call) -> Iterator[str]:
    given = [*call.args, *(keyword.value for keyword in call.keywords)]
    if facts.type(call.func)[:2] == ("class", "datetime.timedelta"):
        kinds = [option.name for each in given for option in facts.type(each).options()]
        if "builtins.float" in kinds:
            yield "`timedelta` takes only whole numbers here: use a smaller unit"
    if not isinstance(call.func, ast.Attribute):
        return
    name, owner = call.func.attr, facts.type(call.func.value).name
    several = len(given) > 1 or any(isinstance(each, ast.Starred) for each in given)
    if several and name in library.OF_ONE_ARGUMENT.get(owner, ()):
        yield f"`{name}` takes only one argument here"
    if (owner, name) in (("builtins.str", "encode"), ("builtins.bytes", "decode")):
        named = [keyword.value for keyword in call.keywords if keyword.arg == "encoding"]
        for each in (*call.args[:1], *named):
            if isinstance(each, ast.Constant) and str(each.value).lower() not in library.ENCODINGS:
                yield "the only encodings are UTF-8 and ASCII"


def _is_only_a_type(facts: Facts, node: ast.Name) -> bool:
    target = facts.of(node).target
    if target.startswith(_ONLY_TYPES) and node.id != "__cast__":
        return True
    if not target.startswith(SCOPE) or node.id in facts.scope.functions or node.id[:2] == "__":
        return False
    kind, parent = facts.kind(node), facts.parents[node]
    if isinstance(parent, ast.Dict) and node.id in facts.scope.entries:  # as for a nested hole
        return False
    if kind == "handle":
        return not tests_a_class(facts, node)
    return kind in (None, "alias") and facts.thing(target) is not HoleError


_SCANNING = ("findall", "finditer", "split", "sub")
_FUNCTIONS = {
    f"re.{name}": name for name in (*_SCANNING, "compile", "fullmatch", "match", "search")
}
_TOKEN = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]", re.S)


def _literals(facts: Facts) -> Iterator[tuple[ast.expr, str, str]]:
    """Each argument that is a pattern, its text, and the function that it is given to.

    The pattern may be in a variable, if that is assigned once.
    """
    calls = [node for node in facts.nodes if isinstance(node, ast.Call)]
    if not any(facts.of(call.func).target in _FUNCTIONS for call in calls):
        return
    bound = Counter(name for node in facts.nodes for name in syntax.bound_by(node))
    constants = {
        target.id: node.value
        for node in facts.nodes
        if isinstance(node, ast.Assign | ast.AnnAssign)
        for target in (node.targets if isinstance(node, ast.Assign) else [node.target])
        if isinstance(target, ast.Name) and bound[target.id] == 1
    }
    for call in calls:
        if used := _FUNCTIONS.get(facts.of(call.func).target):
            named = [keyword.value for keyword in call.keywords if keyword.arg == "pattern"]
            for given in (*call.args[:1], *named):
                value = constants.get(given.id) if isinstance(given, ast.Name) else given
                if isinstance(value, ast.Constant) and isinstance(value.value, str):
                    yield given, value.value, used


def _pattern_faults(facts: Facts) -> Iterator[Diagnostic]:
    methods = [node for node in facts.nodes if isinstance(node, ast.Attribute)]
    on_patterns = [m for m in methods if facts.type(m.value).name == "re.Pattern"]
    scans = any(method.attr in _SCANNING for method in on_patterns)
    for node, pattern, used in _literals(facts):
        sets = [token[1:] for token in _TOKEN.findall(pattern) if token[0] == "["]
        if any(re.search(r"\[|--|&&|~~|\|\|", re.sub(r"\\.", "x", each)) for each in sets):
            yield fault("L9", "inside `[...]`, escape `[`, and any doubled `-&~|`", node)
            continue
        try:
            least, most = _parser.parse(pattern).getwidth()
        except (re.error, RecursionError, OverflowError):
            continue  # the sandbox says so, where the code can catch it
        if least == 0 < most and (used in _SCANNING or (used == "compile" and scans)):
            yield fault("L9", "this pattern can match nothing as well as something: use `+`", node)
    for call in facts.nodes:
        if isinstance(call, ast.Call):
            is_sub = facts.of(call.func).target == "re.sub" or (
                call.func in on_patterns and getattr(call.func, "attr", "") == "sub"
            )
            given = (*call.args, *(keyword.value for keyword in call.keywords))
            if is_sub and any(facts.type(each).kind == "function" for each in given):
                yield fault("L9", "`sub` takes only text as its replacement", call)
