"""What a kept name holds at one key, and how a write or the passing of time changes it (Q26).

A cell maps each of its fields to a term. An absent key has the `empty` cell and no other, so equal
keys have equal cells.
"""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping
from fractions import Fraction
from typing import NamedTuple, TypeAlias

from hitherto_checker.smt.policies.structures import Column
from hitherto_checker.smt.policies.values import Values
from hitherto_checker.smt.policies.vocabulary import expanded
from hitherto_checker.smt.smtlib import FALSE, TRUE, both, either, every, implies, negate, some
from hitherto_checker.smt.symbolic import Symbol
from hitherto_spec.guards import syntax
from hitherto_spec.guards.syntax import Keep
from hitherto_spec.values import exact, kind

Cell: TypeAlias = Mapping[Hashable, str]

_NOTHING = {"Bool": FALSE, "Int": "0", "Real": "0.0"}


class Addition(NamedTuple):
    site: object  # tells it from every other write
    value: Symbol
    time: str


class Cells(ABC):
    """The cells of one kept name."""

    sorts: Mapping[Hashable, str]  # any other field is a Bool
    guesses = False  # whether `expired` leaves anything open

    def __init__(self, values: Values, keep: Keep) -> None:
        self.values, self.keep = values, keep
        self.window = None if keep.within is None else values.literal(keep.within).number
        if self.window is None:
            self.sorts = {field: sort for field, sort in self.sorts.items() if field != "time"}
        self.empty: Cell = {field: _NOTHING[sort] for field, sort in self.sorts.items()}

    @staticmethod
    def of(values: Values, keep: Keep) -> "Cells":
        if not keep.adds:
            return _Latest(values, keep)
        if keep.within is None:
            return _Total(values, keep)
        return _Fading(values, keep) if values.width is None else _Additions(values, keep)

    @abstractmethod
    def read(self, cell: Cell) -> Symbol: ...

    @abstractmethod
    def written(self, cell: Cell, addition: Addition) -> Cell: ...

    def is_present(self, cell: Cell) -> str:
        return cell["present"]

    def expired(self, cell: Cell, now: str) -> Cell:
        return self.choose(self.is_recent(cell["time"], now), cell, self.empty)

    def is_recent(self, time: str, now: str) -> str:
        return self.values.name(f"(<= (- {now} {time}) {self.window})")

    def choose(self, condition: str, one: Cell, other: Cell) -> Cell:
        choose, sort = self.values.functions.choose, self.sorts.get
        return {
            field: choose(
                condition, one.get(field, FALSE), other.get(field, FALSE), sort(field, "Bool")
            )
            for field in {**one, **other}
        }

    def same(self, one: Cell, other: Cell) -> str:
        return every(self.values.same(one[field], other[field]) for field in self.sorts)

    def unknown(self, now: str) -> Cell:
        """Any cell that there may be after an event at that time."""
        cell = self._fresh()
        is_present = self.is_present(cell)
        self.values.script.require(either(is_present, self.same(cell, self.empty)))
        if self.window is not None:
            fits = both(f"(<= {cell['time']} {now})", self.is_recent(cell["time"], now))
            self.values.script.require(implies(is_present, fits))
        return cell

    def _fresh(self) -> Cell:
        return {field: self.values.script.fresh(sort) for field, sort in self.sorts.items()}

    def columns(self, cell: Cell) -> list[Column]:
        return [(cell[field], sort) for field, sort in self.sorts.items()]

    def _least_addition(self) -> str | None:
        """If every line adds a positive literal, the least of them."""
        added = [expanded(one.value) for one in self.keep.writes if one.value is not None]
        numbers = [
            Fraction(exact(term.value))  # type: ignore[arg-type]
            for term in added
            if isinstance(term, syntax.Literal) and kind(term.value) == "number"
        ]
        is_positive = len(numbers) == len(added) and min(numbers) > 0
        return self.values.constant(min(numbers)) if is_positive else None

    def _amount(self, value: Symbol) -> str:
        return self.values.functions.choose(value.is_a("number"), value.number, "0.0", "Real")

    def _plus(self, one: str, other: str) -> str:
        return self.values.name(f"(+ {one} {other})", "Real")


class _Latest(Cells):
    """`=`: the last value written, and when."""

    sorts = {"kind": "Int", "number": "Real", "time": "Real"}  # noqa: RUF012

    def read(self, cell: Cell) -> Symbol:
        return Symbol(cell["kind"], cell["number"], ())

    def is_present(self, cell: Cell) -> str:
        return self.read(cell).defined

    def written(self, cell: Cell, addition: Addition) -> Cell:
        _, value, time = addition
        new: Cell = {"kind": value.kind, "number": value.number, "time": time}
        return self.choose(value.defined, {field: new[field] for field in self.sorts}, self.empty)

    def _fresh(self) -> Cell:
        value = self.values.unknown()
        return {**super()._fresh(), "kind": value.kind, "number": value.number}

    def columns(self, cell: Cell) -> list[Column]:
        times = [(cell["time"], "Real")] if self.window is not None else []
        return [*self.values.columns(self.read(cell), syntax.Kept(self.keep.name)), *times]


class _Total(Cells):
    """`+=`: the sum of the numbers added, and whether anything else was."""

    sorts = {"present": "Bool", "spoilt": "Bool", "total": "Real"}  # noqa: RUF012

    def read(self, cell: Cell) -> Symbol:
        return self.values.number(cell["total"], negate(cell["spoilt"]))

    def written(self, cell: Cell, addition: Addition) -> Cell:
        spoilt = self.values.name(either(cell["spoilt"], negate(addition.value.is_a("number"))))
        total = self._plus(cell["total"], self._amount(addition.value))
        return {"present": TRUE, "spoilt": spoilt, "total": total}

    def _fresh(self) -> Cell:
        cell = super()._fresh()
        if (least := self._least_addition()) is not None:
            counts = both(negate(cell["spoilt"]), f"(>= {cell['total']} {least})")
            self.values.script.require(implies(cell["present"], counts))
        return cell


class _Additions(Cells):
    """`+=` with a window, in a search: of each addition, whether it still counts."""

    sorts = {}  # noqa: RUF012

    def _additions(self, cell: Cell) -> list[tuple[str, Addition]]:
        return [(on, one) for one, on in cell.items() if isinstance(one, Addition) and on != FALSE]

    def read(self, cell: Cell) -> Symbol:
        counting = [(on, one.value) for on, one in self._additions(cell)]
        defined = every(implies(on, value.is_a("number")) for on, value in counting)
        return self.values.number(self.values.sum_of(counting), self.values.name(defined))

    def is_present(self, cell: Cell) -> str:
        return self.values.name(some(cell.values()))

    def written(self, cell: Cell, addition: Addition) -> Cell:
        return {**cell, addition: TRUE}

    def expired(self, cell: Cell, now: str) -> Cell:
        name, recent = self.values.name, self.is_recent
        return {one: name(both(on, recent(one.time, now))) for on, one in self._additions(cell)}


class _Fading(Cells):
    """`+=` with a window, in a proof: the sums of the positive and of the negative additions.

    `time` is that of the `newest` addition, and none is from before `since`.
    """

    sorts = {  # noqa: RUF012
        "present": "Bool",
        "spoilt": "Bool",
        "gains": "Real",
        "losses": "Real",
        "newest": "Real",
        "since": "Real",
        "time": "Real",
    }
    guesses = True

    def read(self, cell: Cell) -> Symbol:
        return self.values.number(self._plus(cell["gains"], cell["losses"]), negate(cell["spoilt"]))

    def written(self, cell: Cell, addition: Addition) -> Cell:
        values, amount = self.values, self._amount(addition.value)
        choose, is_gain = values.functions.choose, values.name(f"(> {amount} 0.0)")
        return {
            "present": TRUE,
            "spoilt": values.name(either(cell["spoilt"], negate(addition.value.is_a("number")))),
            "gains": self._plus(cell["gains"], choose(is_gain, amount, "0.0", "Real")),
            "losses": self._plus(cell["losses"], choose(is_gain, "0.0", amount, "Real")),
            "newest": amount,
            "since": choose(cell["present"], cell["since"], addition.time, "Real"),
            "time": addition.time,
        }

    def expired(self, cell: Cell, now: str) -> Cell:
        rest = self._fresh()  # what is left if some additions may have gone, and the newest has not
        self.values.script.require(
            implies(rest["spoilt"], cell["spoilt"]),
            f"(<= {rest['gains']} {cell['gains']})",
            f"(>= {rest['losses']} {cell['losses']})",
            *(
                self.values.same(rest[field], cell[field])
                for field in ("present", "newest", "since", "time")
            ),
        )
        return super().expired(self.choose(self.is_recent(cell["since"], now), cell, rest), now)

    def _fresh(self) -> Cell:
        cell = super()._fresh()
        facts = [
            f"(<= {cell['losses']} 0.0 {cell['gains']})",
            f"(<= {cell['losses']} {cell['newest']} {cell['gains']})",
            f"(<= {cell['since']} {cell['time']})",
        ]
        if (least := self._least_addition()) is not None:
            facts += [negate(cell["spoilt"]), self.values.same(cell["losses"], "0.0")]
            facts += [implies(cell["present"], f"(>= {cell['gains']} {least})")]
        self.values.script.require(*facts)
        return cell
