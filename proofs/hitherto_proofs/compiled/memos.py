"""What a step remembers in order to skip work, and the invariant that makes skipping safe.

The invariant is guessed from the code's text. It is assumed of the state before an event and
proved of the state after, and the first state has no memos. So a wrong guess proves nothing.
"""

import ast
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hitherto_proofs.compiled import operations
from hitherto_proofs.compiled.executor import Code, Executor
from hitherto_proofs.compiled.obligations import Obligation, Topic
from hitherto_proofs.compiled.primitives import global_in
from hitherto_proofs.compiled.python_model import (
    Maybe,
    Object,
    Row,
    as_maybe,
    as_term,
    as_value,
    items_of,
)
from hitherto_proofs.compiled.terms import Term, Terms
from hitherto_spec.text import clip


class _Guess(NamedTuple):
    """A memo is `(function(*inputs), *inputs)`, or else some writes and the table they left."""

    function: str | None
    inputs: int
    text: str


def _guesses(step: ast.FunctionDef) -> list[_Guess]:
    found: dict[int, _Guess] = {}
    for node in ast.walk(step):
        match node:
            case ast.Assign([ast.Name(name)], ast.Tuple([first, *rest])):
                if re.fullmatch(r"m\d+", name):
                    called = first.func if isinstance(first, ast.Call) else None
                    function = called.id if isinstance(called, ast.Name) else None
                    found[int(name[1:])] = _Guess(function, len(rest), ast.unparse(node))
    return [found[number] for number in sorted(found)]


class Memos:
    def __init__(self, code: Code, terms: Terms) -> None:
        self._code, self._terms = code, terms
        self._guesses = _guesses(code.tree(code.step))
        self._before = list(map(self._any_memo, self._guesses))
        row = Row(tuple(self._before))
        self.held: Object = Maybe(terms.fresh("Bool"), row, ()) if self._before else row

    def obligations(self, after: Object, errors: Sequence[Term]) -> Iterator[Obligation]:
        terms = self._terms
        accepted = terms.no(terms.any(errors))
        memos = items_of(after, len(self._before))
        for guess, before, thing in zip(self._guesses, self._before, memos, strict=True):
            memo = as_maybe(thing, before)
            first, *rest = [as_value(item, terms) for item in memo.row.items]
            goal = terms.implies(
                terms.all([accepted, memo.present]), self._holds(guess, first, rest)
            )
            complaint = f"what is remembered by `{clip(guess.text)}` may be stale"
            yield Obligation(Topic.SKIPS_ONLY_REPEATS, goal, complaint)

    def _any_memo(self, guess: _Guess) -> Maybe:
        terms = self._terms
        rest = [terms.fresh("Value") for _ in range(guess.inputs)]
        first = terms.fresh("Value") if guess.function is None else self._call(guess, rest)[0]
        present = terms.all([terms.fresh("Bool"), self._holds(guess, first, rest)])
        return Maybe(present, Row((first, *rest)))

    def _holds(self, guess: _Guess, first: Term, rest: list[Term]) -> Term:
        terms = self._terms
        if guess.function is None:
            return terms.all(operations.is_settled(terms, first, table) for table in rest)
        result, raises = self._call(guess, rest)
        return terms.all([terms.same(first, result), terms.no(raises)])

    def _call(self, guess: _Guess, inputs: list[Term]) -> tuple[Term, Term]:
        """The result, and whether the event is refused instead."""
        executor = Executor(self._terms, self._code)
        function = global_in(self._code.step.__globals__, str(guess.function))
        result = as_term(executor.call(function, inputs), self._terms)
        return result, self._terms.any(executor.errors)
