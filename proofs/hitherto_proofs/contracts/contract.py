"""A contract: a function that draws its inputs, calls the product, and says what must be so.

A `Search` is what exploring its paths found, and `judge` gives the claim that this supports.
"""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypeVar

from hitherto_proofs.claims import Claim, Status
from hitherto_spec.text import counted

T = TypeVar("T")
Drawn: TypeAlias = bool | int | str


class Broken(Exception):
    """The product did what a contract forbids."""


class Diverged(Exception):
    """A replay wants more inputs than the search drew."""


def require(condition: object, complaint: str) -> None:
    if not condition:
        raise Broken(complaint)


class Inputs(ABC):
    """Symbolic values during a search, and plain ones during a replay."""

    @abstractmethod
    def flag(self, name: str) -> bool: ...

    @abstractmethod
    def integer(self, name: str, least: int | None = None, most: int | None = None) -> int: ...

    @abstractmethod
    def choice(self, name: str, options: Sequence[T]) -> T: ...

    @abstractmethod
    def any_text(self, name: str) -> str:
        """A search that compares two of these with each other never ends."""

    def text(self, name: str, lengths: Sequence[int] = (1,)) -> str:
        length = self.choice(f"len({name})", lengths) if len(lengths) > 1 else lengths[0]
        points = [self.integer(f"ord({name}[{i}])", 0, sys.maxunicode) for i in range(length)]
        return "".join([chr(point) for point in points])


class Replay(Inputs):
    def __init__(self, drawn: Iterable[Drawn]) -> None:
        self._drawn = iter(drawn)
        self.shown: list[str] = []

    def flag(self, name: str) -> bool:
        return self._show(name, bool(self._next()))

    def integer(self, name: str, least: int | None = None, most: int | None = None) -> int:
        return self._show(name, int(self._next()))

    def choice(self, name: str, options: Sequence[T]) -> T:
        return self._show(name, options[int(self._next())])

    def any_text(self, name: str) -> str:
        return self._show(name, str(self._next()))

    def text(self, name: str, lengths: Sequence[int] = (1,)) -> str:
        start = len(self.shown)
        text = super().text(name, lengths)
        del self.shown[start:]
        return self._show(name, text)

    def _next(self) -> Drawn:
        if (drawn := next(self._drawn, None)) is None:
            raise Diverged
        return drawn

    def _show(self, name: str, value: T) -> T:
        self.shown.append(f"{name} = {value!a}")
        return value


class _Unread:
    def _refuse(self, *_: object) -> Any:
        raise Broken("it reads a field that should not matter")

    __bool__ = __eq__ = __hash__ = _refuse


# For a field that must not matter: testing it, comparing it or looking into it raises.
UNREAD: Any = _Unread()

Check: TypeAlias = Callable[[Inputs], str]


@dataclass(frozen=True)
class Contract:
    name: str
    statement: str
    check: Check  # it returns the name of the case that its inputs fell into
    cases: tuple[str, ...]  # each needs a concrete example, or the contract might be vacuous
    bound: str | None  # None if the inputs are all that the statement speaks of
    given: str = ""  # a precondition that the statement leaves unsaid


def contract(
    statement: str, *, cases: tuple[str, ...], bound: str | None, given: str = ""
) -> Callable[[Check], Contract]:
    return lambda check: Contract(check.__name__, statement, check, cases, bound, given)


@dataclass
class Search:
    paths: int = 0
    confirmed: bool = False  # no path is left, and none was cut short or approximated
    counterexample: list[Drawn] | None = None
    examples: dict[str, list[Drawn]] = field(default_factory=dict)  # one for each case reached
    assumptions: list[str] = field(default_factory=list)
    trouble: str = ""  # why the search itself broke off


def judge(contract: Contract, search: Search) -> Claim:
    return Claim(contract.name, contract.statement, "CrossHair", *_verdict(contract, search))


def _verdict(contract: Contract, search: Search) -> tuple[Status, str]:
    # CrossHair only models Python, so each example is run again without it.
    reached = set()
    suspects = [] if search.counterexample is None else [search.counterexample]
    for drawn in [*suspects, *search.examples.values()]:
        replay = Replay(drawn)
        try:
            reached.add(contract.check(replay))
        except Diverged:
            return "unknown", "a replay took another path than CrossHair did"
        except Exception as error:
            complaint = str(error) if isinstance(error, Broken) else f"it raises {error!r}"
            return "failed", f"{complaint}\nreplayed with {', '.join(replay.shown)}"
    paths = counted(search.paths, "path")
    if suspects:
        return "unknown", "CrossHair's counterexample passes when it is replayed"
    if not search.confirmed:
        return "unknown", search.trouble or f"{paths} confirmed, but those are not all"
    if missing := [case for case in contract.cases if case not in reached]:
        return "unknown", f"no input reaches these cases: {', '.join(missing)}"
    limits = [f"bound: {contract.bound}"] if contract.bound else []
    limits += [f"assumed: {assumption}" for assumption in search.assumptions]
    given = [f"given: {contract.given}"] if contract.given else []
    evidence = f"all {paths} confirmed; an example replayed of each: {', '.join(contract.cases)}"
    return "checked to a bound" if limits else "proved", "\n".join([*limits, *given, evidence])
