"""What `check` returns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, Literal, NoReturn, TypeVar, overload

from hitherto_spec.errors import TraceError

Item = TypeVar("Item")


@dataclass(frozen=True, kw_only=True)
class Citation:
    """An event that a reason cites, with the values set there that the reason uses."""

    lifeline: str
    index: int
    event: str
    file: str
    line: int
    values: Mapping[str, Any]


@dataclass(frozen=True, kw_only=True)
class Finding:
    """The value of a guard or an invariant at one event, or the denial of a call."""

    name: str
    kind: Literal["invariant", "decision", "denial"]
    value: bool
    recorded: bool | None  # the decision's `result` in the trace, or whether the call went ahead
    run: str
    lifeline: str
    index: int  # 0 for a denial, which is no event
    event: str
    file: str
    line: int
    time: Any
    reason: str  # empty for a true decision that is no violation
    evidence: tuple[Citation, ...]


@dataclass(frozen=True, kw_only=True)
class Verdicts:
    """Every guard and invariant that is asked at one event."""

    run: str
    lifeline: str
    index: int
    verdicts: Mapping[str, bool]


@dataclass(frozen=True, kw_only=True)
class Rule:
    """How one guard or invariant fared, over all runs."""

    name: str
    kind: Literal["invariant", "guard"]
    triggered: int  # its decisions, the calls that it denied, and what `triggers` counts
    violated: int
    runs: tuple[str, ...]  # those that violate it
    blocked: int


@dataclass(frozen=True, kw_only=True)
class Report:
    """Its sequences are in reading order. Their items are worked out as they are taken."""

    result: Literal["holds", "violated", "undecided"]
    undecided: Sequence[str]  # why, if it is
    runs: int
    events: int
    rules: Sequence[Rule]  # in the order of the guard file
    violations: "Listing"  # if it is undecided, to look into this raises TraceError
    violating_runs: int
    decisions: Sequence[Finding]
    denials: Sequence[Finding]  # also those that were only observed
    blocked: "Listing"  # the false decisions that are no violations, and calls not made
    log_order: "Listing"  # empty unless asked for
    verdicts: Sequence[Verdicts]  # empty unless asked for
    warnings: Sequence[str]

    def __bool__(self) -> bool:
        raise TypeError("a check may be undecided, so it is no condition: compare its `result`")


class Lazy(Sequence[Item]):
    """A sequence that makes each item from its key, so that counting a million costs nothing."""

    def __init__(self, keys: Sequence[int], make: Callable[[int], Item]) -> None:
        self._keys = keys
        self._make = make

    def __len__(self) -> int:
        return len(self._keys)

    @overload
    def __getitem__(self, index: int) -> Item: ...

    @overload
    def __getitem__(self, index: slice) -> list[Item]: ...

    def __getitem__(self, index: int | slice) -> Item | list[Item]:
        if isinstance(index, slice):
            return [self._make(key) for key in self._keys[index]]
        return self._make(self._keys[index])

    def __iter__(self) -> "map[Item]":
        return map(self._make, self._keys)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and len(self) == len(other) and self[:] == list(other)

    def __repr__(self) -> str:
        return repr(self[:]) if len(self) <= 3 else f"[{self[0]!r}, and {len(self) - 1:,} more]"


class Listing(Lazy[Finding]):
    """Findings whose rules are known without working out their reasons."""

    def __init__(
        self, keys: Sequence[int], make: Callable[[int], Finding], name: Callable[[int], str]
    ) -> None:
        super().__init__(keys, make)
        self._name = name

    def examples(self, at_least: int) -> list[Finding]:
        """The first of every rule, and then the earliest others. They stay in order."""
        chosen = {places[0] for places in self._places(1).values()}
        others = (place for place in range(len(self)) if place not in chosen)
        chosen |= set(islice(others, max(0, at_least - len(chosen))))
        return [self[place] for place in sorted(chosen)]

    def first_of_each(self, most: int) -> dict[str, list[Finding]]:
        return {name: [self[n] for n in places] for name, places in self._places(most).items()}

    def _places(self, most: int, /) -> dict[str, list[int]]:
        found: dict[str, list[int]] = {}
        for place, name in enumerate(map(self._name, self._keys)):
            if len(places := found.setdefault(name, [])) < most:
                places.append(place)
        return found


class Undecided(Listing):
    """The violations of an undecided check. As an empty list, they would read as a pass."""

    def __init__(self, reasons: Sequence[str]) -> None:
        self._reasons = reasons

    def _refuse(self, *_: object) -> NoReturn:
        raise TraceError(
            f"the check is undecided: {'; '.join(self._reasons[:3])}",
            hint="mend the guards or the trace, or pass lenient=True if both are right",
        )

    __len__ = __getitem__ = __iter__ = __eq__ = _places = _refuse

    def __repr__(self) -> str:
        return "<undecided>"
