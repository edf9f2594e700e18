"""Slow and obvious judges of histories, and a checker of the proofs that `audit` gives."""

import functools
from itertools import combinations, pairwise


def committed(*ops, **more):
    """A line with no id. An operation such as "r x 1" has an integer value, or null for "-"."""
    actions = {"r": "read", "w": "write"}
    parts = [op.split() if isinstance(op, str) else None for op in ops]
    spelt = [
        [actions[part[0]], part[1], None if part[2] == "-" else int(part[2])] if part else op
        for op, part in zip(ops, parts, strict=True)
    ]
    return {"status": "committed", "ops": spelt, **more}


def aborted(*ops, **more):
    return committed(*ops, **more) | {"status": "aborted"}


def history(*lines):
    return [{"id": f"T{number}", **line} for number, line in enumerate(lines, 1)]


def keys(line, action):
    return {op[1] for op in line["ops"] if op[0] == action}


def must_precede(lines):
    """The pairs that sessions and `order` put in order."""
    for one, other in combinations(lines, 2):
        if one.get("session") is not None and one.get("session") == other.get("session"):
            yield one["id"], other["id"]
        if "order" in one and keys(one, "write") & keys(other, "write"):
            yield tuple(line["id"] for line in sorted([one, other], key=lambda t: t["order"]))


def run(line, store):
    """The store afterwards, or None if a read would differ."""
    store = dict(store)
    for action, key, *value in line["ops"]:
        if action == "write":
            store[key] = value[0]
        elif action == "read" and store.get(key) != value[0]:
            return None
    return frozenset(store.items())


def serializable(lines):
    """Tries every serial order, and gives one up at its first wrong read."""
    by_id = {line["id"]: line for line in lines if line["status"] == "committed"}
    pairs = set(must_precede(by_id.values()))

    @functools.cache
    def can_finish(left, store):
        return not left or any(
            can_finish(left - {name}, after)
            for name in sorted(left)
            if not any((other, name) in pairs for other in left)
            and (after := run(by_id[name], store)) is not None
        )

    return can_finish(frozenset(by_id), frozenset())


def assert_serial(lines, order):
    by_id = {line["id"]: line for line in lines if line["status"] == "committed"}
    assert sorted(order) == sorted(by_id)
    assert all(order.index(one) < order.index(other) for one, other in must_precede(by_id.values()))
    store = frozenset()
    for name in order:
        assert (store := run(by_id[name], store)) is not None


def only(lines, ids):
    """These transactions, less their reads of what others wrote."""
    kept = [line for line in lines if line["id"] in ids]
    written = [op[1:] for line in kept for op in line["ops"] if op[0] == "write"]
    return [
        line | {"ops": [op for op in line["ops"] if op[-1] is None or op[1:] in written]}
        for line in kept
    ]


def assert_proves(lines, proof, known=frozenset()):
    """Each step follows from the history and the steps before it, and each case ends in a cycle."""
    known = set(known)
    for step in proof.steps:
        if step.rule == "supposed":
            assert (step.before, step.after) in known
        else:
            assert set(pairwise(step.given)) <= known
            assert _follows(lines, step), step
        known.add((step.before, step.after))
    if not proof.cases:
        assert len(proof.cycle) > 1
        assert set(pairwise([*proof.cycle, proof.cycle[0]])) <= known
        return
    horns = [(case.steps[0].before, case.steps[0].after) for case in proof.cases]
    read, source, other = _cited(lines, proof.cases[0].steps[0])
    assert _saw(read, source, other)
    reader, writer, rival = (one["transaction"] for one in (read, source, other))
    assert horns == [(rival, writer), (reader, rival)]
    assert rival not in (reader, writer)
    for horn, case in zip(horns, proof.cases, strict=True):
        assert_proves(lines, case, known | {horn})


def _cited(lines, step):
    for one in step.evidence:
        line = lines[one["line"] - 1]
        assert (line["id"], line["status"]) == (one["transaction"], "committed")
        assert line["ops"][one["op"] - 1] == [one["action"], one["key"], one["value"]]
    assert len({one["key"] for one in step.evidence}) <= 1
    return step.evidence


def _saw(read, source, *writes):
    actions = [one["action"] for one in (read, source, *writes)]
    return actions == ["read"] + ["write"] * (1 + len(writes)) and read["value"] == source["value"]


def _follows(lines, step):
    cited = _cited(lines, step)
    names, ends = [one["transaction"] for one in cited], [step.before, step.after]
    actions = [one["action"] for one in cited]
    orders = [lines[one["line"] - 1].get("order") for one in cited]
    match step.rule:
        case "session":
            pair = [line for line in lines if line["id"] in ends]
            return [t["id"] for t in pair] == ends and pair[0]["session"] == pair[1]["session"]
        case "read":
            return _saw(*cited) and names[::-1] == ends
        case "initial":
            return actions == ["read", "write"] and cited[0]["value"] is None and names == ends
        case "update":
            same = cited[0]["value"] == cited[1]["value"]
            return same and actions == ["read", "read", "write"] and names == [*ends, step.after]
        case "order":
            return actions == ["write", "write"] and names == ends and orders[0] < orders[1]
        case "later-order":
            return _saw(*cited) and names[::2] == ends and orders[1] < orders[2]
        case "later-write":
            spans = [step.given[0], step.given[-1]] == names[1:]
            return _saw(*cited) and names[::2] == ends and spans
        case "earlier-write":
            spans = [step.given[-1], step.given[0]] == names[::2]
            return _saw(*cited) and names[:0:-1] == ends and spans
    return False
