"""Generated workflows against the oracle: on a cruel network with no server, and on Temporal."""

import asyncio
import random
from collections import Counter

import pytest

from hitherto import RunFailed, Violation
from hitherto.workflows.temporal import records
from hitherto.workflows.temporal.channels import Channels
from hitherto.workflows.temporal.records import Ledger, Post, Role, Saved, Tuning
from hitherto_spec.workflows.tree import Act
from tests.workflows.generating import generate
from tests.workflows.language.test_agreement import COUNT, World, expected
from tests.workflows.sources import by_lifeline
from tests.workflows.temporal.hosting import in_time, legs, remote, serving

pytestmark = pytest.mark.server


def simulate(definition, seed, seen):
    """Signals are delayed, reordered and repeated, windows are small, and saves are frequent."""
    chance, world, lines, signals = random.Random(seed), World(seed), [], []
    tuning = Tuning(window=chance.choice([1, 2500, 10**6]))

    def new(name):
        mail = Channels(definition, Role("run", name, "", Ledger("", ""), None, tuning))
        mail.stepper._record = lines.append
        return mail

    mails = {name: new(name) for name in definition.instructions}
    mails["A"].stepper.start({"x": seed % 3})
    able, finished, delivered = set(mails), set(), set()
    while able or signals:
        if signals and (not able or chance.random() < 0.15):
            to, text = signals.pop(place := chance.randrange(len(signals)))
            seen.update(early=any(other == to for other, _ in signals[:place]))
            seen.update(repeated=(to, text) in delivered)
            delivered.add((to, text))
            signals += [(to, text)] * (chance.random() < 0.3)
            mails[to].accept(records.parse(text, Post))
            able |= {to} - finished
            continue
        if not able:
            continue
        mail = mails[name := chance.choice(sorted(able))]
        seen.update(held_up=mail.is_blocked)
        need = "message" if mail.is_blocked else mail.stepper.advance(1)
        if isinstance(need, Act):
            mail.stepper.finish(need, definition.pack_result(need, world.result(need.label, name)))
        elif need != "turn":
            able.remove(name)
            finished |= {name} if need == "nothing" else set()
        signals += [(to, records.text_of(post)) for to, post in mail.outgoing()]
        if chance.random() < 0.3:
            mails[name] = new(name)
            mails[name].restore(records.parse(records.text_of(mail.save()), Saved))
    assert finished == mails.keys(), "a lifeline waits for ever"
    return mails[definition.program.returner].stepper.result(), lines


def test_no_order_or_repetition_of_signals_and_no_save_changes_a_run():
    seen = Counter()
    for seed in range(COUNT):
        generated = generate(seed)
        if (run := expected(generated, seed)) is not None:
            result, lines = simulate(generated.define()._definition, seed, seen)
            assert by_lifeline(lines) == by_lifeline(run.chart), generated
            assert result == run.result(), generated
    assert min(seen["early"], seen["repeated"], seen["held_up"]) > COUNT / 2


@in_time
async def test_temporal_gives_the_oracles_chart_result_and_violations(tune, tmp_path):
    tune(events=25, window=2500)
    seen = Counter()

    async def compare(seed):
        generated = generate(seed, invariants=seed % 2 * 3)
        if (run := expected(generated, seed)) is None:
            return
        flow, lines = generated.define(World(seed, seed).perform), []
        there, whole = remote(flow, record=lines.append), by_lifeline(run.chart)
        async with serving(flow, tmp_path / f"{seed}.db"):
            try:
                result = await there(seed % 3)
            except RunFailed as failure:
                result = failure
        assert isinstance(result, Violation) == bool(run.violations()), generated
        if run.violations():
            for lifeline, events in by_lifeline(lines).items():
                assert events == whole[lifeline][: len(events)], generated
            assert len(by_lifeline(lines)[result.lifeline]) == result.index, generated
        else:
            assert (result, by_lifeline(lines)) == (run.result(), whole), generated
        sent = set()
        for line in lines:
            assert line.get("recv") in {None, *sent}, "a receipt is recorded before its send"
            sent.add(line.get("send"))
        seen.update(runs=1, broken=bool(run.violations()))
        seen.update(continued=len(await legs(there, "A")) > 1)

    for first in range(0, max(COUNT // 14, 15), 5):
        await asyncio.gather(*map(compare, range(first, first + 5)))
    assert seen["runs"] >= 10
    assert min(seen["broken"], seen["continued"]) >= 2
