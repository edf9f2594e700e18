"""What an attempt has claimed, as far as its calls show. A claim is (path, whether it writes)."""


def of(acts):
    return {(act.scope.strip("/"), act.verb == "write") for act in acts if act.tool}


def certain(fates, attempt):
    """Those of the calls that the engine is known to have taken."""
    return of(act for act in attempt.acts if act.outcome == "done" or fates.requests(act))


def possible(visit, attempts):
    key = {(f"#run/{visit.job.key}", True)} if visit.job.key else set()
    turn = {(f"#conversation/{visit.job.run}/", True)} if visit.job.run else set()
    return key | turn | of(act for attempt in attempts for act in attempt.acts)


def conflict(ours, theirs):
    return any(
        (writes or overwrites) and (path.startswith(other) or other.startswith(path))
        for path, writes in ours
        for other, overwrites in theirs
    )
