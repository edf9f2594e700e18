"""What a model is told, and how code is found in its reply."""

import re
import textwrap
from collections.abc import Sequence

from hitherto.holes import library
from hitherto.holes.chat import Message
from hitherto.holes.checker import source
from hitherto.holes.outcomes import Attempt, Halt
from hitherto.holes.scopes import stubs
from hitherto.holes.scopes.scope import Scope
from hitherto_spec.text import clip

_RULES = f"""\
Complete the Python function `hole`. Reply with its code in one code fence.
The code is checked by strict mypy, and then runs in a sandbox.
It can use its parameters, what is declared above it, ordinary built-ins, and the modules \
{", ".join(library.MODULES)}.
It cannot use classes, decorators, `del`, `yield`, `with`, `async`, `typing`, files or the clock.
Annotate helper functions. Call declared functions directly, not in a lambda or through `map`, \
`any` or `all`."""
_NESTING = """
For a step that needs judgement, `agent[T](task)` has a model do it, and gives a T. It sees the \
variables, or only `scope={"name": value}` if that is given. `parallel[T](tasks)` does several at \
once, and gives a list."""
# Small models write little that passes without them.
_EXAMPLES = (
    ("def hole(words: list[str]) -> int:", "Count the words", "return len(words)"),
    (
        "def hole(numbers: list[int]) -> list[int]:",
        "Keep the numbers above 10",
        "return [n for n in numbers if n > 10]",
    ),
)
_FENCE = re.compile(
    r"^[ \t]*(`{3,}|~{3,})[ \t]*(\w*)[^\n]*\n(.*?)(?:^[ \t]*\1|\1\s*\Z|\Z)", re.M | re.S
)
_THOUGHTS = re.compile(r"\A\s*<think>.*?</think>", re.S)
_LONGEST_REPLY = 1_000_000
_LONGEST_SHOWN = 2000  # of what a failed attempt printed

Around = tuple[str, int | None]  # the code around a nested hole, and the hole's line in it


def messages(
    task: str, scope: Scope, around: Around | None, tried: Sequence[Attempt], *, may_nest: bool
) -> list[Message]:
    turns = [("system", _RULES + _NESTING * may_nest)]
    for signature, example, code in _EXAMPLES:
        turns.append(("user", _fenced(_function(signature, example))))
        turns.append(("assistant", _fenced(f"{signature}\n    {code}")))
    declared = stubs.for_model(scope)
    request = _fenced(f"{declared}\n\n".lstrip() + _function(stubs.signature(scope), task))
    if around is not None:
        place = f"line {around[1]} of this code" if around[1] else "this code"
        request = f"The result is needed by {place}:\n{_fenced(around[0])}\nComplete:\n{request}"
    turns.append(("user", request))
    for attempt in tried:
        if attempt.outcome != "no reply":
            turns += [("assistant", _fenced(attempt.code)), ("user", _feedback(attempt))]
    return [Message(role=role, content=content) for role, content in turns]


def _function(signature: str, task: str) -> str:
    return f"{signature}\n{textwrap.indent(stubs.docstring(task), '    ')}"


def _fenced(code: str) -> str:
    fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", code))])
    return f"{fence}python\n{code}\n{fence}"


def _feedback(attempt: Attempt) -> str:
    ending = "was refused" if attempt.outcome == "refused" else "failed, and was rolled back"
    lines = [f"That code {ending}:", *map(str, attempt.diagnostics)]
    if attempt.output:
        lines += ["It printed:", clip(attempt.output.rstrip(), _LONGEST_SHOWN)]
    return "\n".join([*lines, "Write the whole function again."])


def code_in(reply: str) -> str:
    """All of the reply if that is Python, and otherwise its first fence of Python."""
    reply = _THOUGHTS.sub("", reply[:_LONGEST_REPLY]).replace("\r\n", "\n")
    fences = [f for f in _FENCE.finditer(reply) if f[2].lower() in ("", "python", "py", "python3")]
    if fences:
        try:
            source.parse(reply)  # a fence may be in one of its strings
        except Halt:
            reply = fences[0][3]
    return re.sub(r"\A(?:[ \t]*\n)+", "", reply).rstrip()
