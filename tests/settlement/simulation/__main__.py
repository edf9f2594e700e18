"""Replays a seed, and prints all that the judge saw. `postgres` and `guarded` may follow it."""

import sys
from pprint import pprint

from tests.settlement.simulation.judge import trial

history, found = trial(
    int(sys.argv[1]), shared="postgres" in sys.argv, guarded="guarded" in sys.argv
)
pprint(history, width=160)
for rule, evidence in found:
    print(f"{rule}: {evidence}")
sys.exit(bool(found))
