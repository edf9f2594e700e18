"""Overlap, as the oracle, the core and the core's indexes compute it, against S4; and S31."""

import inspect

from hitherto.settlement import scopes
from hitherto.settlement.scheduler.state import Holders, Marks, overlaps
from hitherto_proofs.contracts.contract import Inputs, contract, require
from hitherto_spec.settlement import state as oracle
from hitherto_spec.settlement.messages import Scope

# An index hashes its scopes, and CrossHair can do that only by trying each one.
_HELD: tuple[Scope, ...] = ((), ("a",), ("a", "b"), ("a", "c"))
_ASKED = (*_HELD, ("a", "b", "c"), ("b",))
_INDEXED = "2 entries with any positive numbers, on 4 scopes up to 2 deep, asked about 6 scopes"


def _overlap(one: Scope, other: Scope) -> bool:
    """One is a prefix of the other exactly when they agree for as long as both last."""
    return all(a == b for a, b in zip(one, other, strict=False))


def _scope(inputs: Inputs, name: str, deepest: int, last: tuple[int, ...] = (1,)) -> Scope:
    depth = inputs.choice(f"len({name})", range(deepest + 1))
    lengths = [last if place == depth - 1 else (1,) for place in range(depth)]
    return tuple(inputs.text(f"{name}[{place}]", each) for place, each in enumerate(lengths))


@contract(
    "The oracle's `overlap` and the core's `overlaps` hold exactly when one scope is a prefix of "
    "the other, by whole segments (S4).",
    cases=("overlapping", "apart"),
    bound="up to 3 segments of any one code point, or any two in the last segment",
)
def overlap_is_by_prefix(inputs: Inputs) -> str:
    one, other = _scope(inputs, "one", 3, (1, 2)), _scope(inputs, "other", 3, (1, 2))
    expected = _overlap(one, other)
    require(oracle.overlap(one, other) == expected, "the oracle is wrong")
    require(overlaps(one, (other,)) == expected, "the core is wrong")
    return "overlapping" if expected else "apart"


@contract(
    "A claim conflicts with others exactly when it overlaps one and either is a write, and the "
    "core's `overlaps` looks at all of their scopes (S4).",
    cases=("conflict", "shared reading", "apart"),
    bound="one claim against up to 2, each on everything or on a segment of any one code point",
)
def conflict_needs_a_write(inputs: Inputs) -> str:
    names = ["one", "first", "second"][: 1 + inputs.choice("others", (0, 1, 2))]
    one, *others = [oracle.Claim(_scope(inputs, n, 1), inputs.flag(f"{n}.write")) for n in names]
    met = [claim for claim in others if _overlap(one.scope, claim.scope)]
    expected = any(one.write | claim.write for claim in met)
    require(oracle.conflict([one], others) == expected, "the oracle is wrong")
    require(oracle.conflict(others, [one]) == expected, "the oracle is wrong the other way round")
    require(overlaps(one.scope, tuple(c.scope for c in others)) == bool(met), "the core is wrong")
    return "conflict" if expected else "shared reading" if met else "apart"


def _entries(inputs: Inputs) -> list[tuple[Scope, int]]:
    names = ("first", "second")
    return [(inputs.choice(f"{n}.scope", _HELD), inputs.integer(f"{n}.number", 1)) for n in names]


def _numbers_over(asked: Scope, entries: list[tuple[Scope, int]]) -> list[int]:
    return [number for scope, number in entries if _overlap(scope, asked)]


@contract(
    "`Holders` finds exactly the holders of overlapping scopes that are after a limit, and the "
    "latest before it, both after additions and after a removal.",
    cases=("all before", "some after"),
    bound=_INDEXED,
)
def holders_finds_the_overlapping(inputs: Inputs) -> str:
    entries, limit, holders = _entries(inputs), inputs.integer("limit", 0), Holders()
    for entry in entries:
        holders.add(*entry)
    _check_holders(holders, entries, limit)
    holders.remove(*entries[0])
    _check_holders(holders, entries[1:], limit)
    return "some after" if holders.after((), limit) else "all before"


def _check_holders(holders: Holders, entries: list[tuple[Scope, int]], limit: int) -> None:
    before = [entry for entry in entries if entry[1] < limit]
    after = [entry for entry in entries if entry[1] > limit]
    for asked in _ASKED:
        latest = max(_numbers_over(asked, before), default=0)
        require(holders.latest_before(asked, limit) == latest, f"`latest_before` {asked} is wrong")
        found, expected = list(holders.after(asked, limit)), _numbers_over(asked, after)
        same = all(n in expected for n in found) and all(n in found for n in expected)
        require(same, f"`after` {asked} is wrong")


@contract(
    "`Marks` says that a scope exceeds a number exactly when an overlapping scope has a higher "
    "mark, also once the marks up to that number are forgotten.",
    cases=("exceeded", "not exceeded"),
    bound=_INDEXED,
)
def marks_finds_the_overlapping(inputs: Inputs) -> str:
    entries, limit, marks = _entries(inputs), inputs.integer("limit", 0), Marks()
    for entry in entries:
        marks.put(*entry)
    higher = [entry for entry in entries if entry[1] > limit]
    for moment in ("before", "after"):
        for asked in _ASKED:
            expected = bool(_numbers_over(asked, higher))
            require(marks.exceed(asked, limit) == expected, f"{asked} is wrong {moment} forgetting")
        marks.forget_up_to(limit)
    return "exceeded" if higher else "not exceeded"


_SIGNATURE = inspect.signature(lambda id: None)
_TEMPLATES = [
    (scopes.maker("orders/{id}/lines", _SIGNATURE), ""),
    (scopes.maker(("orders", "{id}", "lines"), _SIGNATURE), ""),
    (scopes.maker("orders/no-{id}/lines", _SIGNATURE), "no-"),
]


@contract(
    "A string that is put into a scope's template stays whole, in one segment, whatever it "
    "contains (S31).",
    cases=("empty", "with a slash", "plain"),
    bound="3 templates, and any string of up to 4 code points",
)
def an_argument_is_one_segment(inputs: Inputs) -> str:
    argument = inputs.text("argument", range(5))
    for make, prefix in _TEMPLATES:
        expected = ("orders", prefix + argument, "lines")
        require(make({"id": argument}) == (expected,), "the scope has other segments")
    return "with a slash" if "/" in argument else "plain" if argument else "empty"
