"""What a serial run of the committed transactions, in epoch order, would have seen and left."""

from msgspec.structs import replace

from tests.settlement.scheduler.world import CELLS, World, cells, require, view, written

EFFECT_ORDER = ("reversible", "buffered", "irreversible")


def in_effect_order(calls):
    return sorted(calls, key=lambda call: EFFECT_ORDER.index(call.command.kind))


def serial_store(clients):
    store = World().store
    for client in clients:
        if client.decided:
            for call in in_effect_order(call for call in client.calls if call.due):
                store = written(store, call)
    return store


def serial_view(world, client, call):
    """A call sees the earlier commits, and its own earlier writes that were not yet rolled back."""
    store = serial_store(world.clients[: client.epoch - 1])
    own = [
        earlier
        for earlier in client.calls[: call.number - 1]
        if earlier.accepted and (earlier.rolled_back_after or call.number) >= call.number
    ]
    for earlier in in_effect_order(own):
        store = written(store, earlier)
    return view(store, call)


def check_reads(world):
    """It must hold from each decision on, since everything undecided may yet abort."""
    for client in world.clients:
        for call in client.calls if client.decided else ():
            if call.reply == "done" and call.saw != (due := serial_view(world, client, call)):
                require(False, "serializable", f"{call} saw {call.saw}, and not {due}")


def check_store(world):
    """A cell is as a serial run leaves it, unless an unsettled transaction has written it."""
    pending = (call for client in world.clients if not client.settled for call in client.calls)
    busy = cells([scope for call in pending if call.applied for scope in call.command.scopes])
    for n, due in enumerate(serial_store([c for c in world.clients if c.settled])):
        if n not in busy and world.store[n] != due:
            require(False, "serializable", f"{CELLS[n]} holds {world.store[n]}, and not {due}")


def excuse_failures(world):
    """A failure is sound if, at some moment after it, all that it had read is current.

    What a branch saw of its own siblings is left out.
    """
    for client in world.clients:
        if client.failure_rests_on:
            siblings = {other.epoch for other in world.siblings(client)}
            reads = [client.calls[number - 1] for number in client.failure_rests_on]
            if all(
                ignoring(siblings, read.saw) == ignoring(siblings, serial_view(world, client, read))
                for read in reads
            ):
                world = world.with_client(replace(client, failure_rests_on=()))
    return world


def ignoring(epochs, seen):
    return [[version for version in cell or () if version.epoch not in epochs] for cell in seen]
