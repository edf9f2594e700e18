"""Replays a seed, on PostgreSQL if `postgres` follows it, and prints all that the judge saw."""

import sys
from pprint import pprint

from tests.settlement.simulation.judge import trial

history, found = trial(int(sys.argv[1]), shared=sys.argv[2:] == ["postgres"])
pprint(history, width=160)
for rule, evidence in found:
    print(f"{rule}: {evidence}")
sys.exit(bool(found))
