"""Collections, kept values and time in the monitor."""

import json

import pytest

from hitherto import Guards
from hitherto_spec import parse_guards
from tests.support import play


def without_kept_names(trace, source):
    """A trace may try to set one. A monitor refuses to be given it."""
    return [
        line | {"set": {k: v for k, v in line.get("set", {}).items() if k not in source.kept}}
        for line in trace
    ]


@pytest.mark.parametrize("serialized", [False, True])
def test_known_verdicts(corpus, serialized):
    cases = list(map(json.loads, (corpus / "cases" / "policies.jsonl").read_text().splitlines()))
    assert len(cases) == 41
    for case in cases:
        source, guards = parse_guards(case["guards"]), Guards.parse(case["guards"])
        trace = without_kept_names(case["trace"], source)
        monitors = play(guards, trace, serialized=serialized)
        for line, monitor, expected in zip(trace, monitors, case["verdicts"], strict=True):
            if source.definitions["g"].is_asked_on(line["lifeline"]):
                assert monitor.holds("g") is expected, case["name"]
                assert monitor.why("g").startswith("g is ")
