"""Loops, each proved by induction on its rounds.

The compiler says which function is a loop's, and which terms it is given. To its callers, and to
the rules, the loop is then that function's result, whatever it is. What justifies this is proved
here: the function runs over the right rounds, and in any one round it does what the rules say.
"""

import ast
import graphlib
import inspect
from collections import deque
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from types import FunctionType

from hitherto.guards import expressions
from hitherto_proofs.compiled import operations
from hitherto_proofs.compiled.cells import Cells
from hitherto_proofs.compiled.executor import (
    Code,
    Executor,
    LoopCall,
    loop_error,
    loop_result,
    stored_in,
)
from hitherto_proofs.compiled.layout import Misplaced
from hitherto_proofs.compiled.obligations import Obligation, Topic, words
from hitherto_proofs.compiled.operations import NO_WRITES
from hitherto_proofs.compiled.python_model import Object, Row, Unmodelled, as_term, as_value
from hitherto_proofs.compiled.recurrences import Recurrences, Scope
from hitherto_proofs.compiled.terms import FALSE, NULL, TRUE, UNDEFINED, ZERO, Term, Terms
from hitherto_spec.guards import syntax
from hitherto_spec.guards.printer import show_formula, show_term
from hitherto_spec.guards.syntax import Keep, Write
from hitherto_spec.text import clip

_Line = tuple[Keep, Write, int]  # the last is the place of one of its loops


@dataclass(frozen=True)
class _Use:
    """A loop, with any values for the variables of the loops around it."""

    subject: syntax.Looping | _Line
    scope: Scope
    function: FunctionType
    inputs: list[syntax.Node]

    @property
    def loop(self) -> syntax.Loop:
        subject = self.subject
        return subject[1].loops[subject[2]] if isinstance(subject, tuple) else subject.loop

    def __str__(self) -> str:
        if isinstance(subject := self.subject, tuple):
            return f"loop {subject[2] + 1} of line {subject[1].line}"
        text = show_term(subject) if isinstance(subject, syntax.Sum) else show_formula(subject)
        return f"`{clip(text)}`"


class _Run:
    """A loop's function, with any one round standing for all. It has none unless `entered`."""

    def __init__(
        self, use: _Use, arguments: list[Term], item: Object, code: Code, terms: Terms
    ) -> None:
        self._item, self._is_sum = item, isinstance(use.subject, syntax.Sum)
        self.entered = terms.fresh("Bool")
        self.reached, self.stops = FALSE, FALSE  # the loop, and a return from inside it
        self.sequence: Term | None = None
        # A sum's total at first, before the round, after it, and at the end.
        self.first = self.after = UNDEFINED
        self.before, self.last = terms.fresh("Value"), terms.fresh("Value")
        if inspect.isgeneratorfunction(use.function) != isinstance(use.subject, tuple):
            raise Unmodelled(f"`{use.function.__name__}` is not the kind of function of {use}")
        self.executor = Executor(terms, code, self._round)
        self.result = as_term(self.executor.run(use.function, arguments), terms)

    def _round(self, executor: Executor, loop: ast.For, sequence: Object) -> None:
        if self.sequence is not None:
            raise Unmodelled("a second loop in one function")
        terms, frame, stored = executor.terms, executor.frame, stored_in(loop)
        self.reached, self.sequence = executor.path(), as_value(sequence, terms)
        carried = [name for name in stored if frame.names.get(name) is not None]
        if len(carried) > self._is_sum:
            raise Unmodelled(f"a loop that changes `{carried[-1]}`, which is no sum's total")
        for name in carried:
            self.first, frame.names[name] = as_value(executor.look_up(name), terms), self.before
        returns = len(frame.returns)
        with executor.given(self.entered):
            executor.assign(loop.target, self._item)
            executor.block(_without_continue(loop.body))
        self.stops = terms.any(path for path, _ in frame.returns[returns:])
        for name in carried:
            self.after = as_value(executor.look_up(name), terms)
        frame.names.update(dict.fromkeys(stored) | dict.fromkeys(carried, self.last))


def _without_continue(body: list[ast.stmt]) -> list[ast.stmt]:
    for place, statement in enumerate(body):
        match statement:
            case ast.If(test, [ast.Continue()], []):
                rest = ast.If(test, [], _without_continue(body[place + 1 :]))
                return [*body[:place], ast.copy_location(rest, statement)]
    return body


def _outer_names(subject: syntax.Looping | _Line) -> list[str]:
    if isinstance(subject, tuple):
        return [name for loop in subject[1].loops[: subject[2]] for name in loop.names]
    return sorted(syntax.free_names(subject))


def _inputs(nodes: list[syntax.Node], rules: Recurrences) -> list[Term]:
    return [rules.holds(n) if isinstance(n, syntax.Formula) else rules.value(n) for n in nodes]


class Loops:
    def __init__(self, code: Code, claimed: expressions.Loops, terms: Terms) -> None:
        self._code, self._claimed, self._terms = code, claimed, terms
        self._met: set[Hashable] = set()
        self._waiting: deque[_Use] = deque()
        self._proved: dict[FunctionType, dict[tuple[Term, ...], None]] = {}  # for these arguments
        self.requirements: list[tuple[int, Term]] = []

    def result(self, rules: Recurrences, node: syntax.Looping) -> Term:
        function, arguments = self._use(rules, node)
        is_sum = isinstance(node, syntax.Sum)
        return loop_result(self._terms, function, "Value" if is_sum else "Bool", *arguments)

    def writes(self, rules: Recurrences, keep: Keep, write: Write, level: int) -> tuple[Term, Term]:
        function, arguments = self._use(rules, (keep, write, level))
        writes = loop_result(self._terms, function, "Value", *arguments)
        return writes, loop_error(self._terms, function, *arguments)

    def _use(
        self, rules: Recurrences, subject: syntax.Looping | _Line
    ) -> tuple[FunctionType, tuple[Term, ...]]:
        place = (subject[0].name, *subject[1:]) if isinstance(subject, tuple) else subject
        if place not in self._claimed:
            raise Misplaced("one of its loops has no function")
        name, inputs = self._claimed[place]
        function = self._code.function(name)
        if place not in self._met:
            self._met.add(place)
            scope = {outer: self._terms.fresh("Value") for outer in _outer_names(subject)}
            self._waiting.append(_Use(subject, scope, function, inputs))
        arguments = tuple(map(self._terms.as_value, _inputs(inputs, rules)))
        self._proved.setdefault(function, {})[arguments] = None
        return function, arguments

    def obligations(self, rules: Recurrences, cells: Cells, step: Executor) -> Iterator[Obligation]:
        """Of every loop that the rules have met, and of those inside them."""
        calls = list(step.loop_calls)
        callees: dict[FunctionType, set[FunctionType]] = {}
        while self._waiting:
            use = self._waiting.popleft()
            try:
                run, goals = self._induction(use, rules.within(use.scope), cells)
            except Misplaced as error:
                yield Obligation(Topic.RUNS_LOOPS, FALSE, words(use, " cannot be right: ", error))
                continue
            for complaint, goal in goals.items():
                yield Obligation(Topic.RUNS_LOOPS, goal, words(use, " ", complaint))
            inner = run.executor.loop_calls
            calls += inner
            callees.setdefault(use.function, set()).update(call.function for call in inner)
            self.requirements += run.executor.requirements
        try:
            graphlib.TopologicalSorter(callees).prepare()
        except graphlib.CycleError:
            raise Unmodelled("the generated code has recursion") from None
        yield from map(self._is_covered, calls)

    def _is_covered(self, call: LoopCall) -> Obligation:
        """A function has been executed only on the terms that its loop is given."""
        terms, proved = self._terms, self._proved.get(call.function, {})
        fitting = (one for one in proved if len(one) == len(call.arguments))
        covered = terms.any(terms.all(map(terms.same, one, call.arguments)) for one in fitting)
        complaint = f"the loop `{call.function.__name__}` is run on the wrong terms"
        return Obligation(Topic.RUNS_LOOPS, terms.implies(call.path, covered), complaint)

    def _induction(
        self, use: _Use, outer: Recurrences, cells: Cells
    ) -> tuple[_Run, dict[str, Term]]:
        """G45 and G49. Each goal comes after what is wrong if it is false."""
        terms, subject = self._terms, use.subject
        is_collection, sequence, item, bound = self._rounds(use.loop, outer)
        rules = outer.within({**use.scope, **dict(zip(use.loop.names, bound, strict=True))})
        run = _Run(use, _inputs(use.inputs, outer), item, self._code, terms)
        in_round = terms.all([is_collection, run.entered])
        counts = terms.all([in_round, rules.holds(use.loop.condition)])
        stops, writes, refused, goals = FALSE, NO_WRITES, FALSE, {}
        match subject:
            case syntax.All(body=body):
                stops = terms.all([counts, terms.no(rules.holds(body))])
                result = terms.all([is_collection, terms.no(stops)])
            case syntax.Any_(body=body):
                result = stops = terms.all([counts, rules.holds(body)])
            case syntax.Sum(body=body):
                more = terms.calculate("+", run.before, rules.value(body))
                grows = terms.same(run.after, terms.choose(counts, more, run.before))
                goals["does not start at 0"] = terms.implies(in_round, terms.same(run.first, ZERO))
                goals["adds the wrong amount in a round"] = terms.implies(in_round, grows)
                result = terms.choose(is_collection, run.last, UNDEFINED)
            case keep, write, level:
                if level + 1 < len(write.loops):
                    acts, (writes, refused) = TRUE, self.writes(rules, keep, write, level + 1)
                else:
                    acts, key, value, refused = cells.round(write, rules.scope)
                    writes = operations.one_write(terms, key, value)
                writes = terms.choose(terms.all([counts, acts]), writes, NO_WRITES)
                refused, result = terms.all([counts, acts, refused]), NULL
        executor = run.executor
        runs_over = FALSE if run.sequence is None else terms.same(run.sequence, sequence)
        return run, goals | {
            "mistakes what is a collection": terms.same(run.reached, is_collection),
            "has the wrong rounds": terms.implies(is_collection, runs_over),
            "stops in the wrong round": terms.same(run.stops, stops),
            "gives the wrong result": terms.same(run.result, result),
            "makes the wrong writes in a round": terms.same(executor.yielded, writes),
            "refuses the wrong writes": terms.same(terms.any(executor.errors), refused),
            "refuses a stamp": terms.no(terms.any(executor.refusals)),
        }

    def _rounds(
        self, loop: syntax.Loop, rules: Recurrences
    ) -> tuple[Term, Term, Object, tuple[Term, ...]]:
        """G44: whether it runs, over what, any one item of that, and what this binds."""
        terms, over = self._terms, rules.value(loop.over)
        pair = terms.fresh("Value"), terms.fresh("Value")
        bound = pair[: len(loop.names)]
        if rules.table(loop.over):
            entries = operations.all_entries(terms, over)
            return terms.test("defined", over), entries, Row(pair, has_more=True), bound
        is_list = terms.test("is_array", over)
        runs = terms.any([is_list, terms.test("is_object", over)])
        if len(bound) == 1:
            items = terms.choose(is_list, over, operations.keys_in_order(terms, over))
            return runs, items, bound[0], bound
        pairs = operations.numbered(terms, over), operations.pairs_in_order(terms, over)
        return runs, terms.choose(is_list, *pairs), Row(pair), bound
