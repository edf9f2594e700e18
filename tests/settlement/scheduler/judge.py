"""How a step of the machine changes the world, and which property that would break.

`note` is told of what happens, so that a test can show that no property holds only for lack of it.
"""

from msgspec.structs import replace

from hitherto_spec.settlement import messages as m
from tests.settlement.scheduler import deadlock, endpoints, serial
from tests.settlement.scheduler.world import Call, Client, require

PROPERTIES = {
    "serializable": "Committed reads and the store are those of a serial run in epoch order.",
    "no leak": "Nothing is released without a durable decision that holds every queued write.",
    "intent first": "No reversible call or undo starts before its intent is durable.",
    "release order": "A release starts only when those before it have landed.",
    "lands once": "No effect lands twice, and an undo that does not void meets a standing call.",
    "all or nothing": "On settling, just the kept calls of a commit stand, and nothing can land.",
    "consent": "A commit was sealed, passed by its gates and picked, and never told to abort.",
    "fresh gates": "A transaction decides in the step in which its gates approve.",
    "true decline": "A commit is declined just when its only write is known not to have happened.",
    "hands off": "A call that was not tried waits for a person, and an abandoned one is left be.",
    "key once": "A key commits at most once, and only a committed key makes a duplicate.",
    "one winner": "At most one branch of a group is picked.",
    "sound failure": "A failure that is reported rests on no dirty or stale read.",
    "declared is safe": "What is declared is never stale or late, nor awaited once relied on.",
    "answered once": "A numbered call gets one true answer, or none if a crash comes first.",
    "honest halt": "A call that is stuck with no doubt has not landed, and cannot.",
    "no deadlock": "With no timeouts, all settles or is stuck, or waits behind what is stuck.",
    "no livelock": "Every run ends, unless a person keeps asking for another try.",
}
CLIENT_FAILURES = ("error", "vetoed")


def observe(world, command, actions, note):
    world = after_command(world, command, actions, note)
    for action in actions:
        client = world.client(action.epoch)
        require(not client.settled, "all or nothing", f"{action} comes after the settling")
        world = world.with_client(after_action(world, client, action, note))
    if any(isinstance(action, m.Record) for action in actions):
        serial.check_reads(world)
        serial.check_store(world)
    return serial.excuse_failures(world)


def after_command(world, command, actions, note):
    match command:
        case m.Begin():
            return joined(world, begin=command)
        case m.Speculate(branches):
            first = len(world.clients) + 1
            for _ in range(branches):
                world = joined(world, group=first)
            return world
        case m.Crash():
            if any(c.crashed and call.job for c in world.clients for call in c.calls):
                note("a crash interrupts recovery")
            return replace(world, down=True, clients=tuple(map(after_crash, world.clients)))
        case m.Recover():
            return replace(world, down=False)
        case m.Pick(epoch):
            client = world.client(epoch)
            rivals = world.siblings(client)
            require(not any(r.picked for r in rivals), "one winner", f"{epoch} is a second winner")
            return world.with_client(client, picked=True)
    return world.with_client(after_request(world.client(command.epoch), command, actions, note))


def joined(world, **fields):
    epoch = len(world.clients) + 1
    return replace(world, clients=(*world.clients, Client(epoch, **fields)))


def after_crash(client):
    if client.settled:
        return client
    calls = tuple(map(endpoints.abandon, client.calls))
    calls = tuple(replace(c, untried=c.untried and bool(client.stuck_at)) for c in calls)
    client = replace(client, calls=calls, position=None, crashed=True, gate=None, rolling=False)
    client = replace(client, failure_rests_on=(), doomed=not client.decided, stuck_at=None)
    return client if client.recorded else settled(client)


def after_request(client, command, actions, note):
    match command:
        case m.Call():
            within = client.begin.writes + (client.begin.reads if command.kind == "read" else ())
            covered = all(any(s[: len(d)] == d for d in within) for s in command.scopes)
            if covered and client.begin.wait and not client.waits:
                heard = any(isinstance(a, m.Run | m.Answer | m.Refuse) for a in actions)
                require(heard, "declared is safe", "a declared call waits, in spite of `wait`")
                note("a call goes ahead after `wait`")
            client = replace(client, undeclared=client.undeclared or not covered)
            if any(isinstance(action, m.Refuse) for action in actions):
                return client
            return replace(client, calls=(*client.calls, Call(command, len(client.calls) + 1)))
        case m.Report(_, number, outcome):
            call = client.calls[number - 1]
            ended = replace(call, job=None, result=None, shows=())
            if outcome == "not tried" and (call.deferred or call.job != "run"):
                note(f"not tried: {call.job}")
                ended = replace(ended, untried=True)
            return client.with_call(endpoints.abandon(call) if outcome == "unknown" else ended)
        case m.GiveUp(_, scope):
            reads, writes = (
                tuple(s for s in scopes if s[: len(scope)] != scope)
                for scopes in (client.begin.reads, client.begin.writes)
            )
            return replace(client, begin=replace(client.begin, reads=reads, writes=writes))
        case m.RollBack(_, number):
            for call in client.calls[number - 1 :]:
                if call.rolled_back_after is None:
                    client = client.with_call(call, rolled_back_after=len(client.calls))
            return replace(client, rolling=True)
        case m.Seal(_, gated):
            return replace(client, sealed=True, gate="shut" if gated else None)
        case m.Approve(epoch):
            phases = {a.phase for a in actions if isinstance(a, m.Record) and a.epoch == epoch}
            require(phases & {"committing", "committed"}, "fresh gates", "an approval goes stale")
            return replace(client, gate="passed")
        case m.Fail():
            reads = (call for call in client.calls if call.command.kind == "read")
            basis = tuple(call.number for call in reads if call.reply == "done")
            if basis:
                note("a failure rests on a read")
            return replace(client, position=None, gate=None, doomed=True, failure_rests_on=basis)
        case m.Abort():
            return replace(client, position=None, gate=None, doomed=True, failure_rests_on=())
        case m.Resolve(_, answer):
            note(f"a person says {answer}")
            call = client.calls[client.stuck_at - 1]
            if answer == "abandon":
                check_abandoning(client, call, actions, note)
            client = client.with_call(call, untried=False, abandoned=answer == "abandon")
            return replace(client, stuck_at=None, stuck_in_doubt=False)
    raise AssertionError(command)


def check_abandoning(client, call, actions, note):
    declined = m.Settle(client.epoch, "declined") in actions
    void = client.only_write_is(call) and not client.stuck_in_doubt
    require(declined == void, "true decline", f"{call} is abandoned as the wrong thing")
    [record] = [a for a in actions if isinstance(a, m.Record) and a.epoch == client.epoch]
    state = "failed" if declined else "abandoned"
    require((call.number, state) in record.calls, "hands off", f"{call} is not recorded {state}")
    note(f"abandoning leaves {'a release' if call.deferred else 'an undo'} {state}")


def after_action(world, client, action, note):
    match action:
        case m.Record(_, phase, states):
            for number, state in states:
                client = client.with_call(client.calls[number - 1], recorded=state)
            if phase in ("committing", "committed") and not client.decided:
                check_decision(world, client, note)
                client = replace(client, decided=True)
            return replace(client, recorded=True)
        case m.Open():
            client = replace(client, opened=True)
            stuck = (other for other in world.clients if other.stuck_at)
            if client.begin.wait and any(deadlock.may_wait_on(client, other) for other in stuck):
                note("`wait` goes past what is stuck")
                return replace(client, begin=replace(client.begin, wait=False))
            return client
        case m.Run() | m.LookUp() | m.Undo():
            return with_job(client, client.calls[action.number - 1], action, note)
        case m.Answer(_, number, reply):
            return answered(client, client.calls[number - 1], reply, note)
        case m.Refuse(_, why):
            note(f"a call is refused: {why}")
            fatal = why == "late" or (why == "not open" and not client.decided)
            return replace(client, doomed=client.doomed or fatal)
        case m.RolledBack():
            for call in client.calls:
                if call.rolled_back_after and (call.standing or call.strays or call.job):
                    require(False, "all or nothing", f"{call} outlives its savepoint")
            note("a savepoint is rolled back")
            return replace(client, rolling=False)
        case m.Ask():
            ready = client.gate == "shut" and all(call.reply for call in client.calls)
            require(ready, "consent", f"{action} is out of turn")
            return replace(client, gate="asked")
        case m.Stick(_, number, doubt):
            call = client.calls[number - 1]
            job, landed = in_question(call)
            sure = not landed and job not in call.strays
            require(doubt or sure, "honest halt", f"the {job} of {call} is in doubt")
            note(f"stuck {'in' if doubt else 'with no'} doubt: {job}")
            needed = doubt or call.untried or not client.only_write_is(call)
            require(needed, "true decline", f"{call} is stuck, though it could be declined")
            return replace(client, stuck_at=number, stuck_in_doubt=doubt)
        case m.Settle(_, reason):
            if reason == "declined":
                check_decline(client, note)
                client = replace(client, decided=False)
            check_reason(world, client, reason)
            note("a commit" if reason is None else f"an abort: {reason}")
            if reason == "stale" and client.failure_rests_on:
                note("a failure turns out stale")
            if client.decided and client.crashed:
                note("recovery finishes a commit")
            return settled(client)
    raise AssertionError(action)


def in_question(call):
    """The job that a person is asked about, and whether it has landed."""
    return ("undo", call.undone) if call.recorded == "undoing" else ("run", call.applied)


def check_decision(world, client, note):
    who = f"transaction {client.epoch}"
    willing = client.sealed and client.gate in (None, "passed") and not client.doomed
    require(willing and (client.picked or not client.group), "consent", f"{who} decides")
    for call in client.calls:
        require(call.recorded or not call.kept, "no leak", f"the decision lacks {call}")
    if (key := client.begin.key) is not None:
        require(not binders(world, key), "key once", f"{who} commits {key!r} again")
        note("a key commits")
    if client.calls and not client.undeclared:
        note("a declared commit")
    if client.gate:
        note("a gated commit")
    if client.group:
        note("a winner commits")


def check_decline(client, note):
    writes = [call for call in client.calls if call.kept]
    alone = client.decided and len(writes) == 1
    void = not any(call.standing or call.strays or call.untried for call in writes)
    require(alone and void, "true decline", f"transaction {client.epoch} is declined")
    if client.begin.key is not None:
        note("a decline frees a key")


def binders(world, key):
    return [other for other in world.clients if other.decided and other.begin.key == key]


def with_job(client, call, action, note):
    job = type(action).__name__.lower()
    require(call.job is None, "lands once", f"{call} has two jobs in flight")
    require(not (call.untried or call.abandoned), "hands off", f"{call} is given a job")
    if job == "undo":
        require(call.recorded == "undoing", "intent first", f"the undo of {call} is not recorded")
    elif job == "run" and call.command.kind != "read":
        require(client.decided or not call.deferred, "no leak", f"{call} is released undecided")
        require(call.recorded == "started", "intent first", f"{call} is not recorded")
        if call.deferred:
            require(call.kept, "no leak", f"{call} is released, though it was rolled back")
            order = serial.in_effect_order(other for other in client.calls if other.due)
            before = order[: order.index(call)]
            require(all(c.applied for c in before), "release order", f"{call} is released early")
            note(f"a release: {call.command.kind}")
            if any(other.deferred for other in before):
                note("a release follows another")
    if job in call.strays:
        note("a job is repeated")
    return client.with_call(call, job=job, shows=action.shows if job == "run" else ())


def answered(client, call, reply, note):
    require(call.reply is None, "answered once", f"{call} is answered again")
    happened = call.applied or (call.command.kind == "read" and reply == "done" and bool(call.saw))
    truthful = reply == "unknown" or (happened == (reply == "done") and not call.strays)
    require(truthful, "answered once", f"{call} is not {reply}")
    note(f"an answer: {reply}")
    client = client.with_call(call, reply=reply)
    return replace(client, doomed=client.doomed or reply == "unknown")


def check_reason(world, client, reason):
    who = f"transaction {client.epoch}"
    require((reason is None) == client.decided, "all or nothing", f"{who} belies its record")
    if reason in CLIENT_FAILURES:
        sound = not serial.excuse_failures(world).client(client.epoch).failure_rests_on
        require(sound, "sound failure", f"{who} fails on what it should not have read")
    elif reason in ("stale", "late"):
        require(client.undeclared, "declared is safe", f"{who} is {reason}")
    elif reason == "duplicate":
        committed = any(other.settled for other in binders(world, client.begin.key))
        require(committed, "key once", f"{who} is no duplicate")


def settled(client):
    """Keeps only what later steps are judged by, so that more states are equal."""
    for call in client.calls:
        require(call.reply or client.crashed, "answered once", f"{call} is never answered")
        require(not (call.job or call.strays), "all or nothing", f"{call} may yet land")
        due = client.decided and call.due
        fate = "is lost" if due else "stands"
        require(call.standing == due, "all or nothing", f"{call} {fate}")
    calls = tuple(
        Call(
            *(c.command, c.number, c.reply, None, c.rolled_back_after),
            saw=c.saw,
            abandoned=c.abandoned and not c.applied,
        )
        for c in (client.calls if client.decided else ())
    )
    return Client(
        client.epoch,
        position=None,
        begin=m.Begin(key=client.begin.key if client.decided else None),
        group=client.group,
        picked=client.picked,
        calls=calls,
        decided=client.decided,
        settled=True,
    )
