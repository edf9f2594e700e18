"""The search itself, as a program: it prints one line of JSON for each contract that is named.

Loading CrossHair runs its plugins and patches other libraries, so no other module imports this.
"""

import contextlib
import dataclasses
import inspect
import json
import sys
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from typing import Any

import crosshair.core_and_libs  # noqa: F401 (it registers the models of the built-in types)
from crosshair.core import deep_realize, explore_paths
from crosshair.libimpl.builtinslib import (
    LazyIntSymbolicStr,
    SymbolicBool,
    SymbolicBoundedInt,
    SymbolicInt,
)
from crosshair.options import DEFAULT_OPTIONS
from crosshair.statespace import RootNode, StateSpace, VerificationStatus, context_statespace
from crosshair.tracers import COMPOSITE_TRACER, NoTracing

from hitherto_proofs.contracts.checking import CONTRACTS
from hitherto_proofs.contracts.contract import Contract, Inputs, Search, T

_CPU_SECONDS = 120.0  # only a backstop: the budget is a count of paths
_untraced: Callable[[], contextlib.AbstractContextManager[object]] = NoTracing


class _Symbolic(Inputs):
    def __init__(self) -> None:
        self.drawn: list[Any] = []

    def flag(self, name: str) -> Any:
        return self._draw(SymbolicBool, bool)

    def integer(self, name: str, least: int | None = None, most: int | None = None) -> Any:
        return self._draw(SymbolicBoundedInt, int, least, most)

    def any_text(self, name: str) -> Any:
        return self._draw(LazyIntSymbolicStr, str)

    def choice(self, name: str, options: Sequence[T]) -> T:
        with _untraced():
            place = 0
            while place < len(options) - 1 and not context_statespace().smt_fork():
                place += 1
            self.drawn.append(place)
            return options[place]

    def _draw(self, make: Callable[..., object], *details: object) -> object:
        with _untraced():
            self.drawn.append(make(f"input{len(self.drawn)}_", *details))
            return self.drawn[-1]


@contextlib.contextmanager
def _integers_unspelt(assume: Callable[[str], None]) -> Iterator[None]:
    """CrossHair spells an integer out to format it, or for a Decimal, and that has no last path."""

    def decimal(*args: Any) -> Any:
        if len(args) != 1 or not isinstance(args[0], int):
            return Decimal(*args)
        assume("the Decimal of an integer compares as that integer does")
        return args[0]

    def formatted(value: object, form: str = "") -> str:
        with _untraced():
            if isinstance(value, SymbolicInt):
                assume("the digits of a number in a message do not matter")
                return "N"
        return format(value, form)

    patches: dict[Callable[..., Any], Callable[..., Any]] = {Decimal: decimal, format: formatted}
    with _untraced():
        COMPOSITE_TRACER.patching_module.add(patches)
    try:
        yield
    finally:
        with _untraced():
            COMPOSITE_TRACER.patching_module.pop(patches)


def explore(contract: Contract, budget: int) -> Search:
    search, root, inputs = Search(), RootNode(), _Symbolic()
    assumed: set[str] = set()

    def run(_: object) -> str:
        inputs.drawn.clear()
        with _integers_unspelt(assumed.add):
            return contract.check(inputs)

    def finish(space: StateSpace, _: Any, __: Any, case: str, error: object, ___: Any) -> object:
        if error is not None or case not in search.examples:
            space.detach_path()  # so that choosing an example adds no branch
            example: list[Any] = deep_realize(inputs.drawn)
            if error is not None:
                return example
            search.examples[case] = example
        search.paths += 1
        return None

    options = DEFAULT_OPTIONS.overlay(
        max_iterations=budget, per_condition_timeout=_CPU_SECONDS, per_path_timeout=_CPU_SECONDS
    )
    exploration = explore_paths(run, inspect.Signature(), options, root, finish)
    search.counterexample = next(iter(exploration), None)
    search.assumptions = sorted(assumed)
    search.confirmed = (
        exploration.exhausted
        and search.paths == exploration.iterations  # CrossHair may drop a path in silence
        and root.child.get_result().verification_status is VerificationStatus.CONFIRMED
    )
    return search


if __name__ == "__main__":
    for name in sys.argv[2:]:
        found = explore(CONTRACTS[name], int(sys.argv[1]))
        # Unlike msgspec, json takes a lone surrogate.
        print(json.dumps(dataclasses.asdict(found)), flush=True)
