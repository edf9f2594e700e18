"""Contracts on monitors: comparing values, and merging what stamps know."""

import operator
from collections.abc import Sequence
from typing import Any

from hitherto.guards import state
from hitherto.guards.compiled import Compiled
from hitherto.guards.errors import StampError
from hitherto.guards.state import Known, Record
from hitherto_proofs.contracts.contract import Inputs, contract, require
from hitherto_spec import values
from hitherto_spec.guards.parser import parse_guards
from hitherto_spec.values import COMPARISONS, UNDEFINED

# The value rules against G21 to G24, and the generated comparisons against the value rules.

_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_SCALARS = ("undefined", "null", "boolean", "integer", "string")
_NO_FRACTIONS = "no floats or Decimals"


def _scalar(inputs: Inputs, name: str, kinds: Sequence[str] = _SCALARS) -> tuple[str, Any]:
    """Its kind comes with it, so that no expectation rests on `values.kind`."""
    kind = inputs.choice(f"kind of {name}", kinds)
    if kind == "boolean":
        return kind, inputs.flag(name)
    if kind == "integer":
        return kind, inputs.integer(name)
    if kind == "string":
        return kind, inputs.text(name, (0, 1, 2))
    return kind, None if kind == "null" else UNDEFINED


def _members(inputs: Inputs, name: str, keys: Sequence[object]) -> list[tuple[str, Any]]:
    return [_scalar(inputs, f"{name}[{key!r}]", ("boolean", "integer")) for key in keys]


def _only(left: Any, right: Any, truths: dict[str, bool]) -> None:
    """A comparison that `truths` does not name is false."""
    for symbol in ("==", "!=", *_ORDERINGS, "in", "not in"):
        expected = truths.get(symbol, False)
        require(COMPARISONS[symbol](left, right) == expected, f"`{symbol}` is wrong")


@contract(
    "Every comparison with an undefined side is false, scalars of different kinds are unequal, "
    "so that true is not 1, and only two numbers or two strings are ordered (G21 to G24).",
    cases=("undefined", "different kinds", "null", "boolean", "integer", "string"),
    bound=f"any integers, and any strings of up to 2 code points; {_NO_FRACTIONS}",
)
def scalars_compare_by_kind(inputs: Inputs) -> str:
    (kind, left), (other_kind, right) = _scalar(inputs, "left"), _scalar(inputs, "right")
    if "undefined" in (kind, other_kind):
        _only(left, right, {})
        return "undefined"
    if kind != other_kind:
        _only(left, right, {"!=": True})
        return "different kinds"
    truths = {"==": left == right, "!=": left != right}
    if kind in ("integer", "string"):
        truths |= {symbol: holds(left, right) for symbol, holds in _ORDERINGS.items()}
    if kind == "string":
        truths |= {"in": left in right, "not in": left not in right}
    _only(left, right, truths)
    return kind


@contract(
    "Two lists, or two objects, are equal exactly when they have equal members at the same places "
    "or keys, and they are never ordered (G22, G23).",
    cases=("equal lists", "unequal lists", "equal objects", "unequal objects"),
    bound="up to 2 members, each a boolean or any integer, under the keys a and b",
)
def containers_compare_by_member(inputs: Inputs) -> str:
    lists = inputs.choice("kind", ("lists", "objects")) == "lists"
    shapes: list[Sequence[Any]] = [(), (0,), (0, 1)] if lists else ["a", "b", "ab", "ba"]
    keys = inputs.choice("keys of left", shapes[:3])
    other_keys = inputs.choice("keys of right", shapes[:2] + shapes[-1:])
    one, other = _members(inputs, "left", keys), _members(inputs, "right", other_keys)
    left, right = [value for _, value in one], [value for _, value in other]
    same = sorted(keys) == sorted(other_keys) and all(
        member == other[other_keys.index(key)] for key, member in zip(keys, one, strict=True)
    )
    truths = {"==": same, "!=": not same, "not in": True}
    if lists:
        _only(left, right, truths)
    else:
        _only(_object(keys, left), _object(other_keys, right), truths)
    return f"{'equal' if same else 'unequal'} {'lists' if lists else 'objects'}"


def _object(keys: Sequence[str], members: list[Any]) -> dict[str, Any]:
    return {key: members[place] for place, key in enumerate(keys)}


@contract(
    "A scalar is `in` a list exactly when a member equals it, and `not in` it exactly when it is "
    "defined and no member does (G21, G24).",
    cases=("undefined", "member", "no member"),
    bound="up to 2 members, each a boolean or any integer; no string is sought",
)
def membership_is_by_equality(inputs: Inputs) -> str:
    kind, item = _scalar(inputs, "item", _SCALARS[:-1])
    members = _members(inputs, "list", range(inputs.choice("len(list)", (0, 1, 2))))
    whole = [value for _, value in members]
    if kind == "undefined":
        _only(item, whole, {})
        return "undefined"
    found = (kind, item) in members
    _only(item, whole, {"!=": True, "in": found, "not in": not found})
    return "member" if found else "no member"


@contract(
    "A scalar is `in` an object exactly when it is one of its keys, and `not in` it exactly when "
    "it is defined and is none of them (G21, G24).",
    cases=("undefined", "key", "no key"),
    bound="the keys a and b, and any integers under them; the strings sought are a, b, c and ab",
)
def objects_hold_their_keys(inputs: Inputs) -> str:
    keys = inputs.choice("keys", ("", "a", "ab"))
    whole = {key: inputs.integer(f"object[{key!r}]") for key in keys}
    if inputs.flag("a string is sought"):  # it is hashed, so CrossHair would try each in turn
        kind, item = "string", inputs.choice("item", ("a", "b", "c", "ab"))
    else:
        kind, item = _scalar(inputs, "item", _SCALARS[:-1])
    if kind == "undefined":
        _only(item, whole, {})
        return "undefined"
    found = kind == "string" and item in list(keys)
    _only(item, whole, {"!=": True, "in": found, "not in": not found})
    return "key" if found else "no key"


class _Atoms:
    """Comparisons of `x`, `y` and literals, as one compiled step."""

    def __init__(self, atoms: list[tuple[Any, str, Any]]) -> None:
        self.atoms = atoms
        self._texts = [f"{_spell(left)} {symbol} {_spell(right)}" for left, symbol, right in atoms]
        text = "\n".join(f"guard g{n}: {atom}" for n, atom in enumerate(self._texts))
        compiled = Compiled(parse_guards(text))
        self._names = list(compiled.plan.variables)
        self._program, self._start = compiled.program("A"), compiled.start("A", "")

    def check(self, **given: Any) -> None:
        known, count, label, _, before, sound = self._start
        state = known, count, label, tuple(given[name] for name in self._names), before, sound
        truths = self._program.step(state, None, "", ())[4]
        for number, (left, symbol, right) in enumerate(self.atoms):
            one = given[left] if left in ("x", "y") else left
            other = given[right] if right in ("x", "y") else right
            truth = truths[self._program.verdicts[f"g{number}"]]
            require(truth == COMPARISONS[symbol](one, other), f"`{self._texts[number]}` is wrong")


def _spell(side: Any) -> str:
    return str(side) if side in ("x", "y") else values.spell(side)


# The code hashes a string to seek it in a list, and CrossHair can do that only by trying each one.
_SAMPLES = ("", "a", "b", "ab", "c", ["a"], [True], {"a": 1})
_OF_VARIABLES = _Atoms([("x", symbol, "y") for symbol in COMPARISONS])
_EQUATED = [(s, literal) for s in ("==", "!=") for literal in (None, True, False, 0, 1, "a", ["a"])]
_ORDERED = [(s, literal) for s in _ORDERINGS for literal in (1, "a")]
_WITH_LITERALS = _Atoms(
    [("x", symbol, literal) for symbol, literal in _EQUATED + _ORDERED]
    + [(literal, symbol, "x") for symbol, literal in _EQUATED + _ORDERED]
    + [("x", s, whole) for s in ("in", "not in") for whole in ([], ["a", "b"], [1, "a"], "ab")]
)


@contract(
    "The code that is generated for each comparison of two variables agrees with the value rules.",
    cases=("one kind", "different kinds"),
    bound=f"any integers, any strings of up to 2 code points, and the other scalars; "
    f"{_NO_FRACTIONS}, lists or objects",
)
def generated_comparisons_of_variables(inputs: Inputs) -> str:
    (kind, x), (other_kind, y) = _scalar(inputs, "x"), _scalar(inputs, "y")
    _OF_VARIABLES.check(x=x, y=y)
    return "one kind" if kind == other_kind else "different kinds"


@contract(
    "The code that is generated for a comparison with a literal agrees with the value rules.",
    cases=("scalar", "sample"),
    bound=f"{len(_WITH_LITERALS.atoms)} comparisons, on undefined, null, the booleans, any "
    f"integer, and {len(_SAMPLES)} strings, lists and objects; {_NO_FRACTIONS}",
)
def generated_comparisons_with_literals(inputs: Inputs) -> str:
    sort = inputs.choice("x is a", ("scalar", "sample"))
    x = inputs.choice("x", _SAMPLES) if sort == "sample" else _scalar(inputs, "x", _SCALARS[:-1])[1]
    _WITH_LITERALS.check(x=x)
    return sort


# The merge in a compiled step, and the rules that it calls, against M4 and M9 to M11.

# What a monitor knows here is A's record, with the value of x, and one `seen` bit.
_GUARDS = Compiled(parse_guards("guard g: defined(@A.x) and seen on(C)"))
_PROGRAMS = {name: (_GUARDS.program(name), _GUARDS.start(name, "")) for name in "AB"}
_RECORDS = "any event numbers, identities of one code point, and one term, which is any integer"
_STAMPS = f"one watched lifeline and one `seen`; {_RECORDS}"
_FORKED_KINDS = ("integer", "boolean")
_FORKS = (
    "any event numbers, identities of one code point, and one term, which is any "
    + " or ".join(_FORKED_KINDS)
)
_ONE_STAMP = f"one stamp to an event, one watched lifeline and one `seen`; {_FORKS}"


def _record(
    inputs: Inputs, name: str, kinds: tuple[str, ...] = ("integer",), own: bool = False
) -> Record:
    if inputs.choice(name, ("blank", "of an event")) == "blank":
        return 0, inputs.text(f"{name}.identity", (1,) if own else (0, 1)), UNDEFINED
    number, identity = inputs.integer(f"{name}.number", 1), inputs.text(f"{name}.identity")
    draw = inputs.flag if inputs.choice(f"kind of {name}.x", kinds) == "boolean" else inputs.integer
    return number, identity, draw(f"{name}.x")


def _knowledge(inputs: Inputs, name: str, kinds: tuple[str, ...] = ("integer",)) -> Known:
    return _record(inputs, name, kinds), inputs.flag(f"{name}.seen")


def _receive(lifeline: str, known: Known, *stamps: Known) -> Known | None:
    """What it knows afterwards, or None if it refuses."""
    program, (_, _, label, variables, before, sound) = _PROGRAMS[lifeline]
    count = known[0][0] if lifeline == "A" else 0
    try:
        return program.step((known, count, label, variables, before, sound), None, "", stamps)[0]
    except StampError:
        return None


def _refusal(held: Record, offered: Record, own: bool) -> str | None:
    """The rule that refuses `offered`, as the specification words it."""
    (number, identity, x), (offered_number, offered_identity, offered_x) = held, offered
    if offered_number == 0:
        return None
    if (own or number > 0) and offered_identity != identity:
        return "M9"
    if own and offered_number > number:
        return "M10"
    forked = offered_number == number and (type(offered_x) is not type(x) or offered_x != x)
    return "M11" if forked else None


def _tell_the_same(one: Known, other: Known) -> bool:
    """A blank record's identity means nothing."""
    both_blank = one[0][0] == 0 and other[0][0] == 0
    return bool((both_blank or one[0] == other[0]) and one[1] == other[1])


@contract(
    "`reconcile` and `check_own` refuse a record exactly when it has another identity, comes from "
    "the receiver's own future, or differs from the held record of the same event (M9 to M11).",
    cases=("M9", "M10", "M11", "accepted"),
    bound=_FORKS,
)
def records_are_refused_by_the_rules(inputs: Inputs) -> str:
    own = inputs.choice("own", (False, True))
    held = _record(inputs, "held", _FORKED_KINDS, own)
    offered = _record(inputs, "offered", _FORKED_KINDS)
    rule = _refusal(held, offered, own)
    try:
        (state.check_own if own else state.reconcile)(held, offered, "A")
    except StampError:
        require(rule, "it refuses a sound record")
    else:
        require(not rule, f"it accepts what {rule} refuses")
    return rule or "accepted"


@contract(
    "A compiled step refuses a stamp exactly as M9 and M11 say, and otherwise keeps the later "
    "record of another lifeline, and each `seen` bit that either side had (M4).",
    cases=("M9", "M11", "taken", "kept"),
    bound=_ONE_STAMP,
)
def merging_keeps_the_latest(inputs: Inputs) -> str:
    known = _knowledge(inputs, "held", _FORKED_KINDS)
    stamp = _knowledge(inputs, "offered", _FORKED_KINDS)
    merged = _receive("B", known, stamp)
    if rule := _refusal(known[0], stamp[0], own=False):
        require(merged is None, f"it accepts what {rule} refuses")
        return rule
    newer = stamp[0][0] > known[0][0]
    expected = stamp[0] if newer else known[0], known[1] | stamp[1]
    require(merged is not None, "it refuses a sound stamp")
    require(merged and _tell_the_same(merged, expected), "it keeps the wrong record or bit")
    return "taken" if newer else "kept"


@contract(
    "A compiled step refuses a stamp's record of its own lifeline exactly as M9 to M11 say, and "
    "otherwise counts one more event under the same identity.",
    cases=("M9", "M10", "M11", "accepted"),
    bound=_ONE_STAMP,
)
def a_lifeline_knows_itself_best(inputs: Inputs) -> str:
    held = _record(inputs, "held", _FORKED_KINDS, own=True)
    offered = _record(inputs, "offered", _FORKED_KINDS)
    merged = _receive("A", (held, False), (offered, False))
    if rule := _refusal(held, offered, own=True):
        require(merged is None, f"it accepts what {rule} refuses")
        return rule
    require(merged is not None, "it refuses a sound stamp")
    require(merged and merged[0][:2] == (held[0] + 1, held[1]), "its own record is wrong")
    return "accepted"


@contract(
    "Receiving a stamp a second time, or one that holds what is already known, changes nothing.",
    cases=("accepted",),
    bound=_STAMPS,
)
def merging_is_idempotent(inputs: Inputs) -> str:
    known, stamp = _knowledge(inputs, "held"), _knowledge(inputs, "offered")
    once = _receive("B", known, stamp)
    if once is None:
        return "refused"
    # The step has a shortcut for the very same tuple, and a decoded stamp is never that.
    for again in (stamp, ((*stamp[0],), stamp[1]), once):
        twice = _receive("B", once, again)
        require(twice and _tell_the_same(once, twice), "the second time differs")
    return "accepted"


@contract(
    "If an event accepts two stamps in either order, it knows the same after both orders.",
    cases=("accepted",),
    bound=f"{_STAMPS}; the receiver holds a record of an event, with its bit clear",
)
def merging_is_commutative(inputs: Inputs) -> str:
    held = inputs.integer("held.number", 1), inputs.text("held.identity"), inputs.integer("held.x")
    first, second = _knowledge(inputs, "first"), _knowledge(inputs, "second")
    one = _receive("B", (held, False), first, second)
    other = one and _receive("B", (held, False), second, first)
    if one is None or other is None:
        return "refused"
    require(_tell_the_same(one, other), "the order matters")
    return "accepted"
