"""What an explanation says of collections, kept values and time at one event.

Every value is read from the event's state by the compiled code, so nothing is evaluated a second
way. A fact shows the piece that a formula uses, and never the table or object around it: that
keeps it short, and a record that came in a stamp holds no more than those pieces (`demand`).
"""

import heapq
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import msgspec

from hitherto.guards import reading, windows
from hitherto.guards.clock import is_recent
from hitherto.guards.compiled import Compiled
from hitherto.guards.secrecy import Secrecy
from hitherto.guards.state import CELLS, COUNT, State
from hitherto_spec import values
from hitherto_spec.guards import syntax
from hitherto_spec.guards.placement import table_in
from hitherto_spec.guards.printer import show_duration, show_term, show_write
from hitherto_spec.guards.syntax import Node, Term
from hitherto_spec.text import clip, counted
from hitherto_spec.values import UNDEFINED, MaybeValue, Number, spell

Point = TypeVar("Point")  # how the evidence names an event

_LONGEST_VALUE = 600
_LONGEST_LINE = 160  # of a `keep`
_MOST_FACTS = 6
_MOST_ITEMS = 2  # of an `any` that none fits
_MOST_ADDENDS = 6
_MOST_WRITES = 3
_MOST_KEYS = 12
_LOOKED_BACK = 100  # events, for a key that has expired or was dropped
_SEARCHED = 1000  # of a window's latest writes, so that a denial's cost does not grow with it


def show_value(name: str, value: MaybeValue) -> str:
    if value is UNDEFINED:
        return f"{name} is not set"
    return f"{name} = {clip(spell(value), _LONGEST_VALUE)}"


def show_age(then: Number, now: Number) -> str:
    """Exactly, since a fraction of a second may decide: `1h 2m 0.5s`."""
    age: Any = values.ARITHMETIC["-"](now, then)
    whole, pieces = int(age), []
    for unit, seconds in (("d", 86400), ("h", 3600), ("m", 60)):
        count, whole = divmod(whole, seconds)
        pieces += [f"{count}{unit}"] * bool(count)
    rest: Any = values.ARITHMETIC["-"](age, int(age) - whole)
    if rest or not pieces:
        pieces.append(f"{spell(values.canonical_number(rest))}s")
    return " ".join(pieces)


class Evidence(Protocol[Point]):
    compiled: Compiled
    secrecy: Secrecy

    def state(self, at: Point) -> tuple[str, State]:
        """The event's lifeline, and its state there."""

    def reading(self, term: syntax.Local | syntax.Remote, at: Point) -> str: ...

    def origin(self, term: syntax.Local | syntax.Remote, at: Point) -> str:
        """What `reading` says after the value."""

    def latest(self, lifeline: str, at: Point) -> tuple[str, Point | None] | None:
        """The latest known event of a lifeline: its name, and itself if its state can be had."""

    def numbered(self, number: int, at: Point) -> tuple[str, Point | None]:
        """The same for an event of `at`'s own lifeline."""

    def before(self, at: Point) -> Point | None:
        """The lifeline's previous event, if its state can be had."""


@dataclass(frozen=True)
class Round:
    """The loop variables around a piece of a leaf."""

    values: Mapping[str, MaybeValue] = field(default_factory=dict)
    hidden: frozenset[str] = frozenset()


class Piece(NamedTuple):
    """A formula or a term in a leaf, or a kept name's line, that gets a line of its own."""

    node: Node | syntax.Keep
    round: Round
    heading: str = ""  # the loop's item, if this is the first line about it

    @property
    def is_item(self) -> bool:
        return bool(self.heading)


class Facts(Generic[Point]):
    """The methods that give words also add to `pieces`, which they rest on."""

    def __init__(self, evidence: Evidence[Point], at: Point, round_: Round) -> None:
        self.pieces: list[Piece] = []
        self._evidence, self._at, self._round = evidence, at, round_
        self._file = evidence.compiled.plan.source

    def value(self, node: Node, round_: Round | None = None) -> Any:
        lifeline, state = self._evidence.state(self._at)
        bound = (round_ or self._round).values
        used = {name: bound[name] for name in sorted(syntax.free_names(node))}
        return reading.value_at(self._evidence.compiled, lifeline, state, node, used)

    def of_atom(self, atom: syntax.Atom) -> str:
        if isinstance(atom, syntax.Compare) and atom.operator in ("in", "not in"):
            return _joined([*self._of(atom.left), *self._of_searched(atom.left, atom.right)])
        return _joined(fact for term in _terms_in(atom) for fact in self._of(term))

    def of_quantifier(self, node: syntax.Quantifier) -> str:
        loop, is_all, over = node.loop, isinstance(node, syntax.All), self._text(node.loop.over)
        if (rounds := self._rounds(loop)) is None:
            return self._no_collection(loop.over)
        taken = [one for one in rounds if self.value(loop.condition, one[1])]
        deciding = [one for one in taken if self.value(node.body, one[1]) != is_all]
        is_hidden = self._hides(loop.over)
        if deciding:
            self._add_rounds(node.body, loop, deciding, 1)
            verb = "fails" if is_all else "holds"
            if is_hidden:
                return f"it {verb} for an item of {over}"
            return f"it {verb} for {len(deciding):,} of {counted(len(taken), 'item')}"
        if not is_all:
            self._add_rounds(
                node.body if taken else loop.condition, loop, taken or rounds, _MOST_ITEMS
            )
        if is_hidden:
            return f"it holds for {'every' if is_all else 'no'} item of {over}"
        if not rounds:
            self._add_lines(loop.over)
            return f"{over} is empty"
        if not taken:
            return f"its `if` leaves out every item of {over}"
        return f"it holds for {len(taken) * is_all:,} of {counted(len(taken), 'item')}"

    def of_macro(self, call: syntax.TermCall) -> str:
        """A line on how a macro's value is worked out."""
        name, body = self._text(call), _expanded(call)
        if isinstance(body, syntax.Sum | syntax.Length):
            return f"{name} is {_joined(self._of(body))}"
        operands = _joined(self._of_operands(body))
        return f"{name} is `{self._text(body)}`" + f": {operands}" * bool(operands)

    def of_term(self, term: Term) -> str:
        """A line on an item of a `sum` that is no number."""
        return _joined(self._of(term)) or f"{self._text(term)} is no number"

    def of_lines(self, keep: syntax.Keep) -> str:
        writes = [write for write in keep.writes if write.value is not None]
        line = clip(show_write(keep, writes[0], self._file), _LONGEST_LINE)
        more = f" and {counted(len(writes) - 1, 'more line')}" * (len(writes) > 1)
        return f"{keep.name} is written by `{line}`{more}"

    # Terms

    def _of(self, term: Term) -> list[str]:
        name, body = self._text(term), _expanded(term)
        if isinstance(term, syntax.Literal):
            return []
        if self._hides(term):
            is_made = isinstance(term, syntax.Arithmetic | syntax.ListOf | syntax.Conditional)
            shown = self._of_operands(term) if is_made else []
            return shown or [f"{name} is not shown"]
        if isinstance(term, syntax.Local | syntax.Remote):
            return [self._evidence.reading(term, self._at)]
        if isinstance(term, syntax.ListOf | syntax.Conditional):
            return self._of_operands(term)
        value = self.value(term)
        fact = show_value(name, value)
        if isinstance(body, syntax.Literal | syntax.Now):
            return [fact]
        if isinstance(term, syntax.Sum):
            return self._of_sum(term, value)
        if isinstance(term, syntax.Instant) and value is UNDEFINED:
            return [f"{self._text(term.term)} is no ISO 8601 date", *self._of_operands(term)]
        if isinstance(term, syntax.Arithmetic | syntax.Instant):
            return [fact] * (value is not UNDEFINED) + self._of_operands(term)
        if isinstance(term, syntax.Length):
            if value is UNDEFINED:
                return [fact, *self._of(term.term)]
            return [fact + self._provenance(term.term)]
        if isinstance(body, _Computed):
            self.pieces.append(Piece(term, self._round))
            return [fact]
        return [fact + (self._absence(term) if value is UNDEFINED else self._provenance(term))]

    def _of_operands(self, term: Term) -> list[str]:
        if isinstance(term, syntax.Conditional):
            self.pieces.append(Piece(term.condition, self._round))
            chosen = term.then if self.value(term.condition) else term.otherwise
            return self._of(chosen) or [f"the `if` gives {self._text(chosen)}"]
        # Of `a + b + c`, the partial sums say nothing.
        pending, facts = _terms_in(term)[::-1], []
        while pending:
            if isinstance(operand := pending.pop(), syntax.Arithmetic):
                pending += [operand.right, operand.left]
            else:
                facts += self._of(operand)
        return facts

    def _of_sum(self, term: syntax.Sum, total: MaybeValue) -> list[str]:
        name, loop = self._text(term), term.loop
        if (rounds := self._rounds(loop)) is None:
            return [f"{name} is not set, since {self._no_collection(loop.over)}"]
        taken = [one for one in rounds if self.value(loop.condition, one[1])]
        if total is UNDEFINED:
            wrong = [r for r in taken if values.kind(self.value(term.body, r[1])) != "number"]
            self._add_rounds(term.body, loop, wrong, 1)
            return [f"{name} is not set, since an item is no number"]
        fact = show_value(name, total)
        if len(taken) < 2 or isinstance(term.body, syntax.Literal):
            return [f"{fact}, over {counted(len(taken), 'item')}"]
        first = heapq.nsmallest(_MOST_ADDENDS, taken, key=_place)
        addends = " + ".join(clip(spell(self.value(term.body, one))) for _, one in first)
        more = f" + {len(taken) - len(first):,} more" * (len(taken) > len(first))
        return [f"{fact}, from {addends}{more}"]

    def _of_searched(self, item: Term, whole: Term) -> list[str]:
        """Of the right side of `in`."""
        name, body = self._text(whole), _expanded(whole)
        if isinstance(body, syntax.KeptTerm) and table_in(body, self._file.kept):
            if self._hides(item) or self._hides(whole):
                return [f"{name} is not shown"]
            if self.value(whole) is UNDEFINED:
                return [f"{name} is not set{self._absence(whole)}"]
            key = self.value(item)
            return [] if key is UNDEFINED else [self._entry(body, key, item)]
        if self._hides(whole) or not isinstance(found := self.value(whole), dict):
            return self._of(whole)
        keys = clip(spell(heapq.nsmallest(_MOST_KEYS, found)), _LONGEST_VALUE)
        more = f" and {len(found) - _MOST_KEYS:,} more" * (len(found) > _MOST_KEYS)
        return [f"{name} has the keys {keys}{more}{self._provenance(whole)}"]

    def _provenance(self, term: Term) -> str:
        """Where the value of a name, or of a piece of it, comes from."""
        base, keys = _path_of(term)
        if isinstance(base, syntax.Local | syntax.Remote):
            return self._evidence.origin(base, self._at)
        if not isinstance(base, syntax.KeptTerm):
            return ""
        if not self._file.kept[base.name].is_table:
            return f" ({self._entry(base, None, None)})"
        return f" ({self._entry(base, self.value(keys[0]), keys[0])})" if keys else ""

    def _absence(self, term: Term) -> str:
        """Why a name, or a piece of it, has no value."""
        base, keys = _path_of(term)
        reader = self._lifeline
        if isinstance(base, syntax.Remote | syntax.RemoteKept):
            reader = base.lifeline
            if self._evidence.latest(reader, self._at) is None:
                return f" (no {reader} event is known)"
        if isinstance(base, syntax.KeptTerm):
            keeper = self._file.kept[base.name].at
            if keeper not in (None, reader):
                return f" (it is kept at {keeper}, not at {reader})"
        for key in keys:
            if self.value(key) is UNDEFINED:
                return f", since {_joined(self._of(key))}"
        if keys and isinstance(base, _Computed):
            return f", where {_joined(self._of(base))}"
        read = [key for key in keys if not isinstance(key, syntax.Literal)]
        if read and table_in(base, self._file.kept) and read[0] is keys[0]:
            del read[0]  # the entry shows it
        where = _joined(fact for key in read for fact in self._of(key))
        return self._provenance(term) + f", where {where}" * bool(where)

    # Kept values

    def _entry(self, term: syntax.KeptTerm, key: Any, key_term: Term | None) -> str:
        """The events that wrote one key, or a single value."""
        keep, at = self._file.kept[term.name], self._at
        shown = ""
        if key_term is not None:
            text = self._text(key_term) if self._hides(key_term) else clip(spell(key), 120)
            is_list = isinstance(key, list) and len(keep.writes[0].keys) > 1
            shown = f"{self._text(term)}[{text[1:].removesuffix(']') if is_list else text}] "
        if isinstance(term, syntax.RemoteKept) and term.lifeline != self._lifeline:
            latest = self._evidence.latest(term.lifeline, at)
            assert latest is not None  # or it would be undefined
            known = f"as of {latest[0]}"
            if latest[1] is not None:
                there = Facts(self._evidence, latest[1], Round())
                told = there._writes(syntax.Kept(keep.name), key)
                self.pieces += there.pieces
                return f"{shown}{told}, {known}"
            if key_term is None:
                return known
            if values.within(key, self.value(term)):
                return f"{shown}is present {known}"
            self._add_lines(term)
            return f"{shown}has no entry {known}"
        return shown + self._writes(
            term if isinstance(term, syntax.Old) else syntax.Kept(keep.name), key
        )

    def _writes(self, term: syntax.Kept | syntax.Old, key: Any) -> str:
        keep, cell = self._file.kept[term.name], self._cell(term)
        within = "" if keep.within is None else f" in the last {show_duration(keep.within)}"
        entry = (cell.entries if isinstance(cell, windows.Window) else cell).get(values.key_of(key))
        if entry is None:
            self._add_lines(term)
            lack = "has no entry" if keep.is_table else "nothing is written"
            return lack + within + (self._loss(term, key) if isinstance(term, syntax.Kept) else "")
        if isinstance(cell, windows.Window):
            recent = msgspec.structs.replace(cell, start=max(cell.start, cell.end - _SEARCHED))
            own = [w for w in windows.writes(recent, keep.adds) if values.equal(w.key, key)]
            told = [self._dated(write, keep.adds) for write in own[: -_MOST_WRITES - 1 : -1]]
            if told:
                more = f" and {entry[4] - len(told):,} earlier" * (entry[4] > len(told))
                return f"{'adds ' if keep.adds else 'written '}{', '.join(told)}{more}"
        elif keep.adds and isinstance(term, syntax.Kept):
            return self._additions(term, key, entry)
        return f"{'last changed' if keep.adds else 'written'} {self._place(entry[2])}"

    def _loss(self, term: syntax.Kept, key: Any) -> str:
        """Of a key that was there a few events ago, if the evidence reaches that far."""
        keep, hashed, later = self._file.kept[term.name], values.key_of(key), self._at
        if keep.within is None and all(write.value is not None for write in keep.writes):
            return ""
        compiled = self._evidence.compiled
        for _ in range(_LOOKED_BACK):
            if (point := self._evidence.before(later)) is None:
                break
            if entry := reading.entries_at(compiled, *self._evidence.state(point), term).get(
                hashed
            ):
                name, writer = self._evidence.numbered(entry[2], self._at)
                if keep.within is not None and writer is not None:
                    then = Facts(self._evidence, writer, Round()).value(syntax.Now())
                    if not is_recent(then, now := self.value(syntax.Now()), keep.within):
                        return f", the latest write being {show_age(then, now)} ago at {name}"
                return (
                    f", since it was removed {self._place(self._evidence.state(later)[1][COUNT])}"
                )
            later = point
        return ""

    def _dated(self, write: windows.Write, adds: bool) -> str:
        amount = f"{_amount(write.value)} " * adds
        if write.event == self._evidence.state(self._at)[1][COUNT]:
            return amount + self._place(write.event)
        age = show_age(write.time, self.value(syntax.Now()))
        return f"{amount}({age} ago) {self._place(write.event)}"

    def _additions(self, term: syntax.Kept, key: Any, entry: Sequence[Any]) -> str:
        """A state has only the total and its latest event. The state before that has the next."""
        told: list[str] = []
        while len(told) < _MOST_WRITES and entry[1] is not UNDEFINED:
            point = self._evidence.numbered(entry[2], self._at)[1]
            if point is None:
                break
            before = self._evidence.before(point)
            cell = {} if before is None else Facts(self._evidence, before, Round())._cell(term)
            earlier = cell.get(values.key_of(key))
            if earlier is not None and self._may_drop(term.name, point):
                break
            amount = values.ARITHMETIC["-"](entry[1], 0 if earlier is None else earlier[1])
            told.append(f"{_amount(amount)} {self._place(entry[2])}")
            if earlier is None:
                return f"adds {', '.join(told)}"
            entry = earlier
        if not told:
            return f"last changed {self._place(entry[2])}"
        return f"adds {', '.join(told)} and {_amount(entry[1])} earlier"

    def _may_drop(self, name: str, at: Point) -> bool:
        there = Facts(self._evidence, at, Round())
        return any(w.value is None and there.value(w.when) for w in self._file.kept[name].writes)

    def _place(self, number: int) -> str:
        if number == self._evidence.state(self._at)[1][COUNT]:
            return "at this event"
        return f"at {self._evidence.numbered(number, self._at)[0]}"

    def _cell(self, term: syntax.Kept | syntax.Old) -> Any:
        lifeline, state = self._evidence.state(self._at)
        return state[CELLS][self._evidence.compiled.program(lifeline).cells[term]]

    def _add_lines(self, term: Term) -> None:
        if isinstance(body := _expanded(term), syntax.KeptTerm):
            self.pieces.append(Piece(self._file.kept[body.name], Round()))

    # Loops

    def _rounds(self, loop: syntax.Loop) -> list[tuple[MaybeValue, Round]] | None:
        """Each with its index or key."""
        whole, outer = self.value(loop.over), self._round
        if (pairs := values.rounds(whole, 2)) is None:
            return None
        hidden = outer.hidden.difference(loop.names)
        if self._hides(loop.over):
            hidden = hidden.union(loop.names)
        skipped = isinstance(whole, list) and len(loop.names) == 1
        return [
            (
                pair[0],
                Round(
                    {**outer.values, **dict(zip(loop.names, pair[skipped:], strict=False))}, hidden
                ),
            )
            for pair in pairs
        ]

    def _add_rounds(
        self, node: Node, loop: syntax.Loop, rounds: Sequence[tuple[MaybeValue, Round]], most: int
    ) -> None:
        is_hidden, over = self._hides(loop.over), self._text(loop.over)
        has_items = len(loop.names) == 2 or isinstance(self.value(loop.over), list)
        for key, round_ in heapq.nsmallest(1 if is_hidden else most, rounds, key=_place):
            item = f"{over}[{clip(spell(key))}]" if has_items else clip(spell(key))
            heading = "" if is_hidden else f"for {loop.names[-1]} = {item}, "
            self.pieces.append(Piece(node, round_, heading))

    def _no_collection(self, over: Term) -> str:
        if self._hides(over):
            return f"{self._text(over)} is not shown"
        if self.value(over) is UNDEFINED:
            return _joined(self._of(over))
        return f"{self._text(over)} is no list or object"

    @property
    def _lifeline(self) -> str:
        return self._evidence.state(self._at)[0]

    def _hides(self, node: Node) -> bool:
        return self._evidence.secrecy.hides(node, self._round.hidden)

    def _text(self, term: Term) -> str:
        return clip(show_term(term, self._file.definitions))


_Computed = (
    syntax.Arithmetic
    | syntax.ListOf
    | syntax.Conditional
    | syntax.Length
    | syntax.Sum
    | syntax.Instant
)


def _expanded(term: Term) -> Term:
    while isinstance(term, syntax.TermCall):
        term = term.body
    return term


def _path_of(term: Term) -> tuple[Term, list[Term]]:
    """What is indexed in `t[a].f`, and by which keys."""
    keys: list[Term] = []
    while isinstance(term := _expanded(term), syntax.Index):
        keys.insert(0, term.key)
        term = term.term
    return term, keys


def _terms_in(node: Node) -> list[Term]:
    return [child for child in syntax.children(node) if isinstance(child, Term)]


def _place(round_: tuple[MaybeValue, Round]) -> tuple[int, str]:
    """A table has no order, and a reason must be the same each time."""
    key = round_[0]
    return (key, "") if type(key) is int else (0, spell(key))


def _amount(value: MaybeValue) -> str:
    return "a non-number" if value is UNDEFINED else clip(spell(value))


def _joined(facts: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(facts))
    return "; ".join(distinct[:_MOST_FACTS] + ["..."] * (len(distinct) > _MOST_FACTS))
