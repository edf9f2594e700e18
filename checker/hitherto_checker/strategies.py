"""Hypothesis strategies for formulas, runs, policies and schedules, as the protocol has them."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from hypothesis import strategies as st

from hitherto_checker.conformance import answers
from hitherto_checker.conformance.features import chosen, needed
from hitherto_checker.conformance.generators.guards import Vocabulary
from hitherto_checker.conformance.generators.policies import FEATURES, Policy
from hitherto_checker.conformance.generators.random_source import RandomSource
from hitherto_checker.conformance.generators.schedules import Walk
from hitherto_spec.errors import HithertoError

__all__ = ["formulas", "policies", "runs", "schedules"]

_T = TypeVar("_T")


def formulas(
    features: Iterable[str] | None = None, *, max_depth: int = 4
) -> st.SearchStrategy[list[Any]]:
    """Formulas as data, about the lifelines and variables of `runs`. By default, all features."""
    allowed = _for_guards(features)
    _check("max_depth", max_depth, 0)
    return _drawn(lambda d: Vocabulary(d, allowed, shared=True).formula(d.between(0, max_depth)))


def runs(
    features: Iterable[str] | None = None, *, max_events: int = 20
) -> st.SearchStrategy[list[dict[str, Any]]]:
    """Lists of trace lines, with each send before its receives."""
    allowed = _for_guards(features)
    _check("max_events", max_events, 1)
    return _listed(lambda rng: Vocabulary(rng, allowed, shared=True).events(), max_events)


def policies(features: Iterable[str] | None = None) -> st.SearchStrategy[dict[str, Any]]:
    """Whole `verdicts` questions: kept names, macros, a formula, and a timed run for them."""
    if (allowed := _for_guards(features)).isdisjoint(FEATURES):
        raise HithertoError(f"policies need one of the features {', '.join(FEATURES)}")
    drawn = _drawn(lambda rng: Policy(rng, allowed).question())
    return drawn.filter(lambda question: needed(question) <= allowed)


def schedules(*, max_commands: int = 40) -> st.SearchStrategy[list[dict[str, Any]]]:
    """Lists of commands for a settlement machine, most of them in place."""
    _check("max_commands", max_commands, 1)
    return _listed(lambda rng: map(answers.plain, Walk(rng).commands()), max_commands)


def _drawn(make: Callable[[RandomSource], _T]) -> st.SearchStrategy[_T]:
    @st.composite
    def drawn(draw: st.DrawFn) -> _T:
        return make(RandomSource(lambda bound: draw(st.integers(0, bound - 1))))

    return drawn()


def _listed(
    start: Callable[[RandomSource], Iterator[_T]], most: int
) -> st.SearchStrategy[list[_T]]:
    """Each item is a draw of its own, with the choice to go on, so shrinking can cut it out."""

    @st.composite
    def listed(draw: st.DrawFn) -> list[_T]:
        rng = RandomSource(lambda bound: draw(st.integers(0, bound - 1)))
        source = start(rng)
        more = _drawn(lambda _: [next(source)] if rng.below(most) else [])
        items = draw(_drawn(lambda _: [next(source)]))
        while len(items) < most and (item := draw(more)):
            items += item
        return items

    return listed()


def _for_guards(features: Iterable[str] | None) -> frozenset[str]:
    if "local" not in (allowed := chosen(features)):
        raise HithertoError("formulas and runs need the feature `core` or `local`")
    return allowed


def _check(name: str, given: int, least: int) -> None:
    if type(given) is not int or given < least:
        raise HithertoError(f"`{name}` is a whole number, {least} or more")
