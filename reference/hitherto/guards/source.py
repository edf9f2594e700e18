"""Python source under construction."""

from collections.abc import Callable, Iterable
from typing import Any

from hitherto_spec.values import UNDEFINED


class Source:
    """Lines of code, and the objects they name. No text of a user's ever enters the lines."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self._globals: dict[str, object] = {"UNDEFINED": UNDEFINED}
        self._others: list[Source] = []

    def beside(self) -> tuple[str, "Source"]:
        """The name and the lines of one more function, which these lines can call."""
        other = Source()
        other._globals, other._others = self._globals, self._others
        self._others.append(other)
        return f"f{len(self._others)}", other

    def add(self, depth: int, *lines: str) -> None:
        self.lines += ["    " * depth + line for line in lines]

    def constant(self, value: object) -> str:
        name = f"c{len(self._globals)}"
        self._globals[name] = value
        return name

    def helper(self, name: str, value: object) -> str:
        self._globals[name] = value
        return name

    def text(self) -> str:
        return "".join(f"{line}\n" for one in (*self._others, self) for line in one.lines)

    def function(self, name: str) -> Callable[..., Any]:
        namespace: dict[str, Any] = dict(self._globals)
        exec(compile(self.text(), "<guards>", "exec"), namespace)
        function: Callable[..., Any] = namespace[name]
        return function


def tuple_of(items: Iterable[str]) -> str:
    return "(" + "".join(f"{item}, " for item in items).rstrip() + ")"
