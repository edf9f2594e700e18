"""What a job does to the world at the moment when it takes effect.

An endpoint keeps the promises that its call's flags make, and no others.
"""

from msgspec.structs import replace

from tests.settlement.scheduler.world import require, view, written


def land(world, call, job, note):
    """Gives the new world, and the job's true outcome."""
    if job == "lookup":
        return look_up(world, call, note), "done" if call.applied else "not done"
    if job == "undo":
        return undo(world, call, note), "done"
    return (read if call.command.kind == "read" else write)(world, call, note), "done"


def read(world, call, note):
    store, client = world.store, world.client(call.command.epoch)
    for number in call.shows if call.command.overlay else ():
        store = written(store, client.calls[number - 1])
        note("an overlay shows a write")
    saw = view(store, call)
    writers = {version.epoch for versions in saw for version in versions or ()} - {client.epoch}
    if any(not world.client(epoch).decided for epoch in writers):
        note("a read is dirty")
    return world.with_call(call, saw=saw)


def write(world, call, note):
    if call.applied and call.command.idempotent:
        note("a repeat is deduplicated")
        return world
    require(not call.applied, "lands once", f"{call} lands again")
    saw = None if call.deferred else view(world.store, call)
    world = replace(world, store=written(world.store, call))
    return world.with_call(call, applied=True, saw=saw)


def look_up(world, call, note):
    note(f"a look-up finds {'it' if call.applied else 'nothing'}")
    if call.applied or not call.command.voids or "run" not in call.strays:
        return world
    note("a look-up voids an attempt")
    return world.with_call(call, strays=without(call.strays, "run"))


def undo(world, call, note):
    if call.standing:
        pairs = zip(world.store, call.saw, strict=True)
        world = replace(world, store=tuple(now if old is None else old for now, old in pairs))
        note("an undo restores")
    if not call.command.voids:
        require(call.standing, "lands once", f"{call} is undone, though it does not stand")
        return world.with_call(call, undone=True)
    if "run" in call.strays:
        note("an undo voids an attempt")
    return world.with_call(call, undone=True, strays=())


def abandon(call):
    """Nobody waits for its job any more. If that has not taken effect, it still may.

    A stray read changes nothing, and a stray look-up could only void what need never land.
    """
    lingers = call.result is None and call.job != "lookup" and call.command.kind != "read"
    strays = tuple(sorted((*call.strays, call.job))) if call.job and lingers else call.strays
    return replace(call, job=None, result=None, shows=(), strays=live(call, strays))


def live(call, strays):
    """The strays that can still change anything. Two that cannot both count are as one."""
    for job, harmless_again, landed in [
        ("run", call.command.idempotent, call.applied),
        ("undo", call.command.voids, call.undone),
    ]:
        if harmless_again and job in strays:
            strays = tuple(sorted(without(strays, job) + (() if landed else (job,))))
    return strays


def without(strays, job):
    return tuple(stray for stray in strays if stray != job)
