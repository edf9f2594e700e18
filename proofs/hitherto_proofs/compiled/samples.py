"""Guard files that together have every shortcut, every kind of role, and every operator."""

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
    "collections": """
        let first(t) = t[0]
        let cheap(item) = item.price <= limit
        let codes = ["y", "x"]
        guard items: first(order.lines).sku == stock[code] or len(order.lines) > 2 or [a, b] == pair
        guard chosen: (1 if urgent else 2) + (a if once alarm else b) > 2
        guard every: all(cheap(x) and x.sku in codes for x in order.lines if x.count > 0)
        guard some: any(y matches "^x" <-> not key == y or prev alarm for key, x in rows for y in x)
        guard total: sum(x.price * n for n, x in order.lines if defined(x.price)) <= budget
    """,
    "kept": """
        keep orders[answer.id] at Agent = answer when event == "looked_up"
        drop orders[args.id] when voided and once approved
        keep prices[row.id, size] at Agent = [row.base, price]
            for row in rows if row.open for size, price in row.sizes when event == "listed"
        keep spent[line.payer] at Agent += line.amount for line in args.lines when line.due
        keep steps += 1
        keep peak = steps + level if level > old(peak) or old(steps) == 0 else old(peak)
        invariant known at Agent: args.id in orders and orders[args.id].status == "pending"
            and [args.id, args.size] not in prices and len(orders) < peak
        invariant modest at Agent: all(sum <= 100 for payer, sum in spent)
            and not any(id matches "^x" for id in old(orders))
    """,
    "stamps": """
        keep approved[args.id] at Boss = args when event == "approve"
        keep rounds at Boss += 1
        guard allowed at Agent: @Boss.approved[args.id].limit >= args.amount and @Boss.rounds > 0
            and any(x.role == "owner" for x in @Boss.team) and @Boss.text matches "yes"
        guard few at Boss: len(@Boss.approved) < 10
    """,
    "clocks": """
        keep spent[args.payer] at Agent within 1d += args.amount when event == "refund"
        drop spent[args.payer] when event == "reset"
        keep leases[id] at Agent within 10m = now() for id in args.ids
        keep heard at Boss within 1.5 = now()
        guard budget at Agent: spent[args.payer] <= 100 and old(spent)[args.payer] <= 50
        guard fresh at Agent: now() - @Boss.heard <= 1h and instant(args.until) > leases[args.id]
        guard recent at Agent: once within 1h login or historically within 30s calm
            or (not alarm) since within 500ms reset
    """,
}
