"""Guard files that together have every shortcut, every kind of role, and every operator but those
of collections, kept values and time.
"""

SAMPLES = {
    "time": """
        let fresh = (not edited) since tested
        guard may_merge at Committer: fresh and prev approved and once reviewed
        invariant calm: historically (alarm -> prev (alarm <-> drill)) or false
        invariant worded at Committer: true and not (event == "push" and not may_merge)
    """,
    "places": """
        lifelines Tests, Security, Committer, Relay, Auditor
        var status: "passed" | "failed" | null
        var critical: bool
        var revision: int
        var cost: number
        var note: str
        guard may_merge at Committer:
            @Tests(status == "passed" and prev critical) and not @Security(critical)
            and @Tests.revision == revision and @Security.revision >= @Tests.revision
        guard nested: @Tests(@Security(seen critical) since @Tests.event == "run")
        invariant told: seen (on(Auditor) and cost > 1.5) -> @Security(once defined(note))
        invariant apart: @Tests(critical) or not @Security(critical) or seen prev @Tests(critical)
    """,
    "values": """
        guard ordered: a < b or a <= 2 or 3 > b or a >= 0.5 or a < "m" or 1 < 2
        guard equal: a == b or a != b or a != 1 or a != "x" or a == null or false != b or a == [1]
        guard members: a in b or a not in b or a in ["x", "y"] or b not in ["y"] or "x" in a
            or a in [1, "x"] or a not in "xyz"
        guard texts: a matches "^x+$" or @Peer.event matches r"\\d" or event != "stop"
            or order.note matches "rush" or event matches "^re"
        guard sums: a + 1 < b * 2 or a - @Peer.a == 0 or defined(2 * 3)
        guard paths: order.total.net > @Peer.order.total or defined(order.id)
    """,
    "macros": """
        let limit = 100
        let ours = ["x", "y"]
        let twice(t) = t + t
        let kept_to(t, most) = historically twice(t) <= most
        guard modest: kept_to(a, limit) and not @Peer(kept_to(twice(a), b)) and b in ours
    """,
}
