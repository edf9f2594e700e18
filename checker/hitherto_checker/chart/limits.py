"""The sizes past which a chart is refused or cut short. docs/chart.md states them for users."""

from hitherto_spec.errors import HithertoError

EVENTS = 1_000_000
RUNS = 10_000
EVENTS_IN_A_RUN = 250_000  # browsers cannot scroll much further
LIFELINES_IN_A_RUN = 10_000
MARKS = 1_000_000
PAGE_BYTES = 256 << 20

REASONS = 10_000
VALUE_CHARACTERS = 10_000
FORMULA_CHARACTERS = 240


def refuse_over(limit: int, count: int, what: str) -> None:
    if count > limit:
        raise HithertoError(
            f"too large to chart: more than {limit:,} {what}",
            hint="chart a part of the input, or leave out --html",
        )
