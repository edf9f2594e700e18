"""The short explanation of a verdict: the subformulas that decide it, down to the values read.

`Explainer` walks a guard from the top, and at each connective follows only the operands that give
it its value. What it can say of the past depends on the evidence, which a subclass supplies. A
monitor has only its present state. The checker has the whole trace, and cites its lines.
Inside a leaf with collections, kept values or time, the words come from `facts`.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Generic, NamedTuple, TypeAlias, assert_never

from hitherto.guards.compiled import Compiled
from hitherto.guards.compiler import follow
from hitherto.guards.facts import Facts, Piece, Point, Round, show_age, show_value
from hitherto.guards.secrecy import Secrecy
from hitherto.guards.state import CELLS, COUNT, KNOWN, LABEL, TRUTHS, VARIABLES, State
from hitherto_spec.guards import syntax
from hitherto_spec.guards.printer import show_duration, show_formula, show_term
from hitherto_spec.guards.walking import walk
from hitherto_spec.text import clip, printable
from hitherto_spec.values import UNDEFINED, MaybeValue, prefixes, spell

# A remark, and what it rests on: parts, and pieces of leaves.
Grounds: TypeAlias = tuple[str, Sequence[tuple[int | Piece, Point]]]

_MOST_LINES = 14
_MOST_ASIDES = 4  # lines on how a value came about, so that they leave room for what decides
_MOST_OPERANDS = 4

_Plain = syntax.Atom | syntax.Literal | syntax.Local | syntax.Remote | syntax.Arithmetic


class _Step(NamedTuple):
    what: int | Piece
    at: Any
    depth: int
    is_aside: bool = False
    heading: str = ""


def _is_plain(formula: syntax.Formula) -> bool:
    """Whether it reads only variables and labels, which needs no state."""
    return all(isinstance(node, _Plain) for node in walk(formula))


class Explainer(ABC, Generic[Point]):
    """It is also the `Evidence` of `facts`."""

    def __init__(self, compiled: Compiled, hidden: str = "") -> None:
        """Nothing is shown that may tell the value of the variable `hidden`."""
        self.compiled, self.plan = compiled, compiled.plan
        self.secrecy = Secrecy(self.plan.source, hidden)
        names = self.plan.names.items()
        self._lets = {part: name for name, part in names if name not in self.plan.asked}
        self._texts: dict[int, str] = {}

    @abstractmethod
    def state(self, at: Point) -> tuple[str, State]: ...

    @abstractmethod
    def origin(self, term: syntax.Local | syntax.Remote, at: Point) -> str: ...

    @abstractmethod
    def latest(self, lifeline: str, at: Point) -> tuple[str, Point | None] | None: ...

    @abstractmethod
    def numbered(self, number: int, at: Point) -> tuple[str, Point | None]: ...

    @abstractmethod
    def before(self, at: Point) -> Point | None: ...

    @abstractmethod
    def truth(self, part: int, at: Point) -> bool: ...

    @abstractmethod
    def cite(self, at: Point) -> str: ...

    @abstractmethod
    def reading(self, term: syntax.Local | syntax.Remote, at: Point) -> str:
        """What `term` is at this event, and where that comes from."""

    @abstractmethod
    def elsewhere(self, lifeline: str, body: int, at: Point) -> Grounds[Point]:
        """The grounds for `@lifeline(body)`."""

    @abstractmethod
    def earlier(self, formula: syntax.Temporal, part: int, at: Point) -> Grounds[Point]:
        """The grounds for `part`, whose `formula` looks into the past."""

    def explanation_of(self, name: str, at: Point) -> str:
        root = self.plan.names[name]
        lines = [f"{name} is {spell(self.truth(root, at))} at {self.cite(at)}, because:"]
        pending, asides = [_Step(root, at, 1)], 0
        told: set[object] = set()
        while pending:
            what, point, depth, is_aside, heading = pending.pop()
            if isinstance(what, Piece):
                heading += what.heading
                is_aside |= not isinstance(what.node, syntax.Formula) and not what.is_item
                what = self._as_part(what)
            if (identity := (_identity(what), point)) in told:
                continue
            if is_aside and (asides == _MOST_ASIDES or len(lines) == _MOST_LINES):
                continue
            if len(lines) == _MOST_LINES:
                lines.append("  ...")
                break
            told.add(identity)
            if isinstance(what, Piece):
                line, supports = self._piece_line(what, point)
            else:
                line, supports = self._part_line(what, point, what == root)
            if line:
                lines.append("  " * depth + heading + line)
                depth, heading, asides = depth + 1, "", asides + is_aside
            pending += [_Step(*one, depth, is_aside, heading) for one in reversed(supports)]
        return "\n".join(map(printable, lines))

    def _as_part(self, piece: Piece) -> int | Piece:
        if isinstance(node := piece.node, syntax.Formula) and not syntax.free_names(node):
            part = None if isinstance(node, syntax.Constant) else self.plan.part_of(node)
            return piece if part is None else part
        return piece

    def _part_line(self, part: int, at: Point, is_root: bool) -> Grounds[Point]:
        """The line is empty if its supports say it all."""
        remark, supports = self._grounds(part, at)
        if (
            remark
            or not supports
            or (part in self._lets and not is_root)
            or part in self.plan.calls
        ):
            return _claim(self.text(part), self.truth(part, at), remark), supports
        return "", supports

    def _piece_line(self, piece: Piece, at: Point) -> Grounds[Point]:
        node, facts, remark = piece.node, Facts(self, at, piece.round), ""
        if isinstance(node, syntax.Keep):
            return facts.of_lines(node), ()
        if not isinstance(node, syntax.Formula):
            if isinstance(node, syntax.TermCall) and not piece.is_item:
                line = facts.of_macro(node)
            else:
                line = facts.of_term(node)
            return line, [(one, at) for one in facts.pieces]
        body = node
        while isinstance(body, syntax.FormulaCall):
            body = body.body
        if isinstance(body, syntax.Atom | syntax.Quantifier) and syntax.free_names(body):
            remark = self._leaf(body, facts, is_named=body is not node)
        elif isinstance(body, syntax.Boolean) and syntax.free_names(body):
            operands = syntax.operands(body)
            places = _deciding(body, facts.value(body), [facts.value(one) for one in operands])
            facts.pieces += [Piece(operands[n], piece.round) for n in places[:_MOST_OPERANDS]]
        elif body is not node:
            facts.pieces.append(Piece(body, piece.round))
        supports = [(one, at) for one in facts.pieces]
        if remark or not supports or body is not node or piece.heading:
            return _claim(self._formula_text(node), facts.value(node), remark), supports
        return "", supports

    def _leaf(
        self, leaf: syntax.Atom | syntax.Quantifier, facts: Facts[Point], is_named: bool
    ) -> str:
        test = f"it tests `{self._formula_text(leaf)}`" * is_named
        told = facts.of_atom(leaf) if isinstance(leaf, syntax.Atom) else facts.of_quantifier(leaf)
        return "; ".join(filter(None, [test, told]))

    def _formula_text(self, formula: syntax.Formula) -> str:
        return clip(show_formula(formula, self.plan.source))

    def text(self, part: int) -> str:
        if part in self._lets:
            return self._lets[part]
        if part not in self._texts:
            formula = self.plan.calls.get(part, self.plan.parts[part].formula)
            self._texts[part] = self._formula_text(formula)
        return self._texts[part]

    def quote(self, part: int) -> str:
        return f"`{self.text(part)}`"

    def term_text(self, term: syntax.Term) -> str:
        return clip(show_term(term, self.plan.source.definitions))

    def _grounds(self, part: int, at: Point) -> Grounds[Point]:
        formula, operands = self.plan.parts[part]
        is_named = part in self._lets or part in self.plan.calls
        match formula:
            case syntax.Constant():
                return "", ()
            case syntax.On():
                return f"the event is {self.cite(at)}", ()
            case syntax.Compare() | syntax.Matches() | syntax.Defined() if _is_plain(formula):
                terms = list(dict.fromkeys(syntax.readings(formula)))
                read = [self.reading(term, at) for term in terms[:_MOST_OPERANDS]]
                read += ["..."] * (len(terms) > _MOST_OPERANDS)
                test = [f"it tests `{self._formula_text(formula)}`"] * is_named
                return "; ".join(test + read), ()
            case (
                syntax.Compare()
                | syntax.Matches()
                | syntax.Defined()
                | syntax.All()
                | syntax.Any_()
            ):
                facts = Facts(self, at, Round())
                return self._leaf(formula, facts, is_named), [(one, at) for one in facts.pieces]
            case syntax.At(lifeline):
                return self.elsewhere(lifeline, operands[0], at)
        if isinstance(formula, syntax.Boolean):
            truths = [self.truth(operand, at) for operand in operands]
            deciding = [operands[n] for n in _deciding(formula, self.truth(part, at), truths)]
            shown = [(operand, at) for operand in deciding[:_MOST_OPERANDS]]
            more = len(deciding) > len(shown)
            return f"{len(deciding):,} of its parts decide it, first these" * more, shown
        if isinstance(formula, syntax.Temporal):
            return self.earlier(formula, part, at)
        assert_never(formula)

    def now(self, at: Point) -> Any:
        return Facts(self, at, Round()).value(syntax.Now())


def _deciding(formula: syntax.Boolean, truth: bool, operands: Sequence[bool]) -> Sequence[int]:
    """The places of the operands that give a connective its value."""
    match formula:
        case syntax.And() | syntax.Or():
            return [place for place, operand in enumerate(operands) if operand == truth]
        case syntax.Implies() if truth:
            return [1] if operands[0] else [0]
        case syntax.Implies() | syntax.Not() | syntax.Iff():
            return range(len(operands))
    assert_never(formula)


def _claim(text: str, truth: bool, remark: str) -> str:
    return f"{text} is {spell(truth)}" + f": {remark}" * bool(remark)


def _identity(what: int | Piece) -> object:
    if isinstance(what, int):
        return what
    if isinstance(what.node, syntax.Keep):
        return what.node.name
    used = sorted(syntax.free_names(what.node))
    return what.node, what.heading, *(repr(what.round.values[name]) for name in used)


class MonitorExplainer(Explainer[None]):
    def __init__(self, compiled: Compiled, lifeline: str, state: State, hidden: str = "") -> None:
        super().__init__(compiled, hidden)
        self._lifeline = lifeline
        self._slots = compiled.program(lifeline).slots
        self._state = state

    def state(self, at: None) -> tuple[str, State]:
        return self._lifeline, self._state

    def origin(self, term: syntax.Local | syntax.Remote, at: None) -> str:
        latest = self.latest(term.lifeline, at) if isinstance(term, syntax.Remote) else None
        return f" at {latest[0]}" if latest else ""

    def latest(self, lifeline: str, at: None) -> tuple[str, None] | None:
        number = self._state[KNOWN][self.plan.watched[lifeline].slot][0]
        return (f"{lifeline} #{number}", None) if number else None

    def numbered(self, number: int, at: None) -> tuple[str, None]:
        return f"{self._lifeline} #{number}", None

    def before(self, at: None) -> None:
        return None

    def truth(self, part: int, at: None = None) -> bool:
        return self._state[TRUTHS][self._slots[part]]

    def cite(self, at: None) -> str:
        return f"{self._lifeline} #{self._state[COUNT]}"

    def reading(self, term: syntax.Local | syntax.Remote, at: None) -> str:
        name = self.term_text(term)
        if isinstance(term, syntax.Label):
            return show_value(name, self._state[LABEL])
        if isinstance(term, syntax.Variable):
            choices = [(self.plan.variables[n], keys) for n, keys in prefixes(term.path)]
            return self._show(term, follow(self._state[VARIABLES], choices))
        if isinstance(term, syntax.Remote):
            layout = self.plan.watched[term.lifeline]
            record = self._state[KNOWN][layout.slot]
            if not record[0]:
                return f"no {term.lifeline} event is known"
            value = self._show(term, record[layout.fields[term.term]])
            return f"{value} at {term.lifeline} #{record[0]}"
        assert_never(term)

    def _show(self, term: syntax.Local | syntax.Remote, value: MaybeValue) -> str:
        name = self.term_text(term)
        return f"{name} is not shown" if self.secrecy.hides(term) else show_value(name, value)

    def elsewhere(self, lifeline: str, body: int, at: None) -> Grounds[None]:
        if lifeline == self._lifeline:
            return "", [(body, None)]
        layout = self.plan.watched[lifeline]
        record = self._state[KNOWN][layout.slot]
        if not record[0]:
            return f"no {lifeline} event is known", ()
        formulas = [self.plan.parts[p].formula for p in self.plan.local_parts([body], lifeline)]
        terms = dict.fromkeys(term for formula in formulas for term in syntax.readings(formula))
        is_plain = all(
            _is_plain(f) for f in formulas if isinstance(f, syntax.Atom | syntax.Quantifier)
        )
        carried = [
            self._show(term, record[layout.fields[term]])
            for term in terms
            if is_plain
            and not isinstance(term, syntax.Remote)
            and term in layout.fields
            and term not in layout.read  # of such a value, only some fields travel
        ]
        # Some of the values, without the rest, would pass for the cause.
        where = ", where " + " and ".join(carried) if 0 < len(carried) == len(terms) <= 4 else ""
        return f"the latest {lifeline} event known is {lifeline} #{record[0]}{where}", ()

    def earlier(self, formula: syntax.Temporal, part: int, at: None) -> Grounds[None]:
        operands = self.plan.parts[part].operands
        truth, first, last = self.truth(part), operands[0], operands[-1]
        body, count = self.quote(last), self._state[COUNT]
        match formula:
            case syntax.OnceWithin() | syntax.HistoricallyWithin() | syntax.SinceWithin():
                return self._window(formula, part)
            case syntax.Prev() if count == 1:
                return f"this is the first event of {self._lifeline}", ()
            case syntax.Prev():
                return f"{body} was {spell(truth)} at {self._lifeline} #{count - 1}", ()
            case syntax.Historically() if truth:
                return f"{body} has held at every event of {self._lifeline}", ()
            case syntax.Historically():
                if self.truth(last):
                    return f"{body} failed at an earlier event of {self._lifeline}", ()
                return f"{body} fails now", [(last, None)]
            case syntax.Once() | syntax.Seen() | syntax.Since() if truth and self.truth(last):
                return f"{body} holds now", [(last, None)]
            case syntax.Once():
                when = "held at an earlier" if truth else "has held at no"
                return f"{body} {when} event of {self._lifeline}", [(last, None)] * (not truth)
            case syntax.Seen():
                return f"{body} held at {'an' if truth else 'no'} event in the causal past", ()
            case syntax.Since():
                kept = self.quote(first)
                if truth:
                    return f"{body} held earlier, and {kept} at every event after that", ()
                if not self.truth(first):
                    return f"neither {kept} nor {body} holds now", [(first, None), (last, None)]
                return f"{body} has never held, or not since {kept} failed", [(last, None)]
        assert_never(formula)

    def _window(self, formula: syntax.Windowed, part: int) -> Grounds[None]:
        """A state has the time of the event that counts, and only while it counts."""
        first, last = (self.plan.parts[part].operands[n] for n in (0, -1))
        body, span = self.quote(last), f"in the last {show_duration(formula.seconds)}"
        then = self._state[CELLS][self.compiled.program(self._lifeline).cells[part]]
        age = "" if then is UNDEFINED else show_age(then, self.now(None))
        if isinstance(formula, syntax.HistoricallyWithin):
            if not age:
                return f"{body} has held at every event of {self._lifeline} {span}", ()
            if self.truth(last):
                return f"{body} failed {age} ago", ()
            return f"{body} fails now", [(last, None)]
        if self.truth(last):
            return f"{body} holds now", [(last, None)]
        if isinstance(formula, syntax.OnceWithin):
            if age:
                return f"{body} held {age} ago", ()
            return f"{body} has held at no event of {self._lifeline} {span}", [(last, None)]
        kept = self.quote(first)
        if age:
            return f"{body} held {age} ago, and {kept} at every event after that", ()
        if not self.truth(first):
            return f"neither {kept} nor {body} holds now", [(first, None), (last, None)]
        return f"{body} has not held {span}, or not since {kept} failed", [(last, None)]
