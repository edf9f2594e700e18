"""Choices from one source of whole numbers: a seeded generator, or Hypothesis.

A 0 always makes the plainest choice, so that Hypothesis shrinks well.
"""

import itertools
from bisect import bisect_right
from collections.abc import Callable, Sequence
from typing import TypeVar

T = TypeVar("T")
_GRAIN = 250


class RandomSource:
    def __init__(self, below: Callable[[int], int]) -> None:
        self.below = below

    def between(self, least: int, most: int) -> int:
        return least + self.below(most - least + 1)

    def pick(self, options: Sequence[T]) -> T:
        return options[self.below(len(options))]

    def picks(self, options: Sequence[T], count: int) -> list[T]:
        return [self.pick(options) for _ in range(count)]

    def chance(self, rate: float) -> bool:
        return self.below(_GRAIN) >= _GRAIN * (1 - rate)

    def weighted(self, options: Sequence[tuple[T, float]]) -> T:
        bounds = list(itertools.accumulate(round(weight * 100) for _, weight in options))
        return options[bisect_right(bounds, self.below(bounds[-1]))][0]
