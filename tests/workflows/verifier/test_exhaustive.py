"""`verify` against an exhaustive search, on generated workflows with finite data."""

import os
import random
from collections import Counter

import pytest

from hitherto import Guards
from hitherto_checker import check, verify
from hitherto_spec.workflows.oracle import Run
from tests.workflows.generating import generate
from tests.workflows.sources import flow_of
from tests.workflows.verifier.exhaustive import Search, TooMany

COUNT = int(os.environ.get("HITHERTO_EXAMPLES", "200"))
PARTS = 2


def compare(seed, size=8):
    """What was compared."""
    generated = generate(seed, size=size, invariants=2, blocking=False)
    flow = generated.define()
    try:
        search = Search(flow)
    except TooMany:
        return Counter(skipped=1)
    found, loops = verify(flow, timeout=600), "while" in generated.text
    wanted = {name: "violated" if name in search.broken else "proved" for name in ("i0", "i1")}
    assert {one.name: one.result for one in found.results} == wanted, (seed, str(generated))
    for one in found.results:
        if one.witness is not None:
            report = check(Guards.parse(generated.guards), one.witness)
            assert one.name in {finding.name for finding in report.violations}, seed
    dead = {
        (line, not answer)
        for line, ways in search.ways.items()
        if len(ways) == 1
        for answer in ways
    }
    reported = {(one.line, one.value, one.result) for one in found.branches}
    assert reported == {(*way, "dead") for way in dead}, (seed, str(generated))
    return Counter([(one.result, loops) for one in found.results] + ["dead"] * len(dead))


@pytest.mark.parametrize("part", range(PARTS))
def test_verify_equals_an_exhaustive_search(part):
    seen = sum((compare(seed) for seed in range(part, COUNT, PARTS)), Counter())
    kinds = [(result, loops) for result in ("proved", "violated") for loops in (False, True)]
    assert min(seen[kind] for kind in [*kinds, "dead"]) > COUNT / PARTS / 10
    assert seen["skipped"] < COUNT / PARTS / 10


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(5))
def test_relayed_news_keeps_its_order(seed):
    """Generated workflows are too short for old news to overtake new by way of several relays."""
    chance, body = random.Random(seed), ["A.send(to=[B, C, D])"]
    for n in range(60):
        sender, receiver = chance.sample("ABCD", 2)
        body += [f"with A: n = {n}"] * (sender == "A") + [f"{sender}.send(to={receiver})"]
        body += [f"with {receiver}: step = {n}"]
    flow = flow_of("\n".join(body), signature="(n: int)")
    chart = list(Run(flow._definition.program, {"n": -1}, None))
    heard, latest, facts = {}, {}, []
    for line in chart:
        who, values = line["lifeline"], line.get("set", {})
        latest[who] = max(latest.get(who, -1), heard.get(line.get("recv"), -1), values.get("n", -1))
        heard[line.get("send", "")] = latest[who]
        if "step" in values and latest[who] >= 0:
            facts.append(f"(not prev step == {values['step']} and step == {values['step']}")
            facts[-1] += f" -> @A.n == {latest[who]})"
    guards = f"invariant right: {' and '.join(facts)}"
    assert not check(Guards.parse(guards), chart).violations
    found = verify(flow_of("\n".join(body), guards, "(n: int)"), timeout=600)
    assert found.results[0].result == "proved"
