"""All that clients, endpoints, a person and bad luck may do next."""

from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from hitherto_spec.settlement import messages as m
from tests.settlement.scheduler import endpoints, judge
from tests.settlement.scheduler.world import Violation, World


@dataclass(frozen=True)
class Configuration:
    """A script is a list of steps, and a step is a list of commands, of which any one is given.

    The first step begins the transaction. The later branches of a group have None there.
    """

    scripts: list
    crashes: float = 0  # these three bound a whole run
    aborts: float = 0
    faults: float = 0  # reports other than the job's true outcome once it has taken effect
    eager: bool = False  # whether a client goes on before it is answered, and picks at any time

    def start(self):
        return World(crashes=self.crashes, aborts=self.aborts, faults=self.faults)


class Move(NamedTuple):
    world: World | Violation  # before the machine hears of it
    command: m.Command | None = None
    remark: str = ""  # what happens outside the machine
    forced: bool = True  # whether a run may count on it to get further


def moves(configuration, world, note):
    if world.down:  # a stray that lands now is one that lands just after
        yield Move(world, m.Recover())
        return
    if len(world.clients) < len(configuration.scripts):
        for command in configuration.scripts[len(world.clients)][0]:
            yield Move(world, command)
    for client in world.clients:
        if not client.settled:
            yield from client_moves(configuration, world, client)
            for call in client.calls:
                yield from endpoint_moves(world, call, note)
            if client.stuck_at:
                yield from resolutions(world, client.calls[client.stuck_at - 1], note)
    if world.crashes and world.clients:
        yield Move(replace(world, crashes=world.crashes - 1), m.Crash(), forced=False)


def client_moves(configuration, world, client):
    epoch, steps = client.epoch, configuration.scripts[client.epoch - 1][1:]
    going = client.opened and client.position is not None and client.position < len(steps)
    if going and (configuration.eager or not client.waits):
        further = world.with_client(client, position=client.position + 1)
        for command in steps[client.position]:
            yield Move(further, replace(command, epoch=epoch))
    if client.gate == "asked":
        yield Move(world, m.Approve(epoch))
        yield Move(world, m.Fail(epoch, "vetoed"))
    if client.group and not client.picked and may_pick(configuration, world, client):
        yield Move(world, m.Pick(epoch))
    if world.aborts:
        yield Move(replace(world, aborts=world.aborts - 1), m.Abort(epoch, "timed out"), "", False)


def may_pick(configuration, world, client):
    """A patient chooser wants every branch's result, or to hear that it has none."""
    ended = (c.sealed or c.settled or c.stuck_at for c in world.siblings(client))
    return configuration.eager or (client.sealed and all(ended))


def endpoint_moves(world, call, note):
    epoch, number = call.version
    if call.job and call.result is None:
        yield landing(world, call, call.job, note, f"the {call.job} of {call} takes effect")
    elif call.job:
        yield Move(world, m.Report(epoch, number, call.result))
    if call.job and world.faults:
        unlucky = replace(world, faults=world.faults - 1)
        yield Move(unlucky, m.Report(epoch, number, "unknown"))
        if call.result is None:
            yield Move(unlucky, m.Report(epoch, number, "not tried"))
        if call.result is None and call.job != "lookup":
            yield Move(unlucky, m.Report(epoch, number, "not done"))
    for job in dict.fromkeys(call.strays):
        strays = list(call.strays)
        strays.remove(job)
        note(f"a stray {job} lands")
        rest, remark = replace(call, strays=tuple(strays)), f"a stray {job} of {call} takes effect"
        yield landing(world, rest, job, note, remark, awaited=False)._replace(forced=False)


def landing(world, call, job, note, remark, awaited=True):
    try:
        world, outcome = endpoints.land(world.with_call(call), call, job, note)
    except Violation as violation:
        return Move(violation, remark=remark)
    call = world.client(call.command.epoch).calls[call.number - 1]
    result = outcome if awaited else call.result
    world = world.with_call(call, result=result, strays=endpoints.live(call, call.strays))
    return Move(world, remark=remark)


def abandoning(world, call, note):
    """A person takes the call over: stops its attempts, and undoes it by hand if that was due."""
    call = replace(call, strays=())
    world = world.with_call(call)
    if call.standing and not call.deferred:
        world = endpoints.undo(world, call, note)
    command = m.Resolve(call.command.epoch, "abandon")
    return Move(world, command, f"a person takes over {call}", forced=False)


def resolutions(world, call, note):
    """A person tells the truth, and says "not done" only having made sure that it stays so."""
    epoch = call.command.epoch
    job, landed = judge.in_question(call)
    yield Move(world, m.Resolve(epoch, "retry"), forced=False)
    yield abandoning(world, call, note)
    if landed:
        yield Move(world, m.Resolve(epoch, "done"), forced=False)
        return
    call = replace(call, strays=endpoints.without(call.strays, job))
    remark = f"a person makes sure that no {job} of {call} can land"
    yield Move(world.with_call(call), m.Resolve(epoch, "not done"), remark, forced=False)
    by_hand = landing(world, call, job, note, f"{remark}, and does it by hand", awaited=False)
    yield by_hand._replace(command=m.Resolve(epoch, "done"), forced=False)
