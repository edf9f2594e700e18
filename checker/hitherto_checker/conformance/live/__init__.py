"""The `reference` implementation: Hitherto's own code, through the calls that users make."""

import contextlib
import logging
import warnings
from collections.abc import Iterator


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """Here a denial or a stuck transaction is an answer, and two lifelines may be named alike."""
    log = logging.getLogger("hitherto")
    log.addFilter(silence := logging.Filter("nothing"))
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "the guards name .* is another lifeline")
            yield
    finally:
        log.removeFilter(silence)
