"""Random runs of a configuration that is too large to search, judged as a search judges them."""

from dataclasses import replace

from hitherto_spec.settlement import messages as m
from tests.settlement.scheduler import deadlock
from tests.settlement.scheduler.moves import moves
from tests.settlement.scheduler.search import Counterexample, successor
from tests.settlement.scheduler.twin import Twin
from tests.settlement.scheduler.world import PROBES, Violation


def sample(configuration, random, note):
    """One run of the oracle and the scheduler together, until nothing can move.

    Some runs get no crash and no abort, since either would rescue a run from a deadlock.
    """
    configuration = replace(
        configuration,
        crashes=random.randint(0, configuration.crashes),
        aborts=random.randint(0, configuration.aborts),
        eager=random.random() < 0.5,
    )
    twin, world, path = Twin(PROBES), configuration.start(), []
    try:
        while True:
            for move in shuffled(moves(configuration, world, note), random):
                path.append(move)
                if (after := successor(move, twin.step, note)) is not None:
                    world = after
                    break
                path.pop()
            else:
                deadlock.check_rest(world, note)
                return
    except Violation as violation:
        raise Counterexample(violation, path) from None


def shuffled(options, random):
    """A long menu of calls does not crowd out other moves, and bad luck is rare."""
    options = list(options)
    actors = [(getattr(move.command, "epoch", 0), type(move.command)) for move in options]

    def delay(pair):
        move, actor = pair
        rare = isinstance(move.command, m.Crash | m.Abort) or (
            isinstance(move.command, m.Report) and move.command.outcome != "done"
        )
        return random.expovariate((0.03 if rare else 1) / actors.count(actor))

    return [move for move, _ in sorted(zip(options, actors, strict=True), key=delay)]
