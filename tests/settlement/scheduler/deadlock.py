"""The states in which a run may come to rest."""

from tests.settlement.scheduler.world import cells, require


def check_rest(world, note):
    """Nothing can move but by a timeout, a crash, a stray or a person."""
    unsettled = [client for client in world.clients if not client.settled]
    halted = {client for client in unsettled if client.stuck_at}
    while more := {c for c in unsettled if any(may_wait_on(c, h) for h in halted)} - halted:
        halted |= more
        note("a wait behind what is stuck")
    for client in unsettled:
        require(client in halted, "no deadlock", f"transaction {client.epoch} waits for ever")
    if not unsettled:
        note("all is settled")


def may_wait_on(client, other):
    if client.group and client.group == other.group and client.sealed and not other.stuck_at:
        return not client.picked  # the chooser waits for the other's result
    if other.stuck_at and not client.opened:
        return other.epoch < client.epoch and client.begin.key in {other.begin.key} - {None}
    reads, writes = reach(client)
    other_reads, other_writes = reach(other)
    clash = writes & (other_reads | other_writes) or reads & other_writes
    return other.epoch < client.epoch and bool(clash)


def reach(client):
    """The cells that a transaction may be reading, and the cells and key that it may be writing."""
    reads, writes = set(), {client.begin.key} - {None}
    if not (client.sealed or client.doomed or client.stuck_at):
        reads, writes = cells(client.begin.reads), writes | cells(client.begin.writes)
    for call in client.calls:
        (reads if call.command.kind == "read" else writes).update(cells(call.command.scopes))
    return reads, writes
