"""The causal order that spans give, against other readings of the same spans."""

import base64
import itertools
import json
import random
from dataclasses import replace

import networkx as nx
import pytest

from hitherto import Guards
from hitherto_checker import check
from tests.readers.spans import KINDS, WRITERS, S, causal_graph, otlp, pasts, read

SEEDS = range(60)


def simulated(dice, services):
    """Calls and messages between services, and the order of what really happened.

    With no `services`, each callee is one of its own. Otherwise they serve requests side by side.
    """
    spans, truth, numbers, clock = [], nx.DiGraph(), itertools.count(1), itertools.count(1)
    last, tasks = {}, []

    def happen(service, label, *causes):
        truth.add_node(label)
        truth.add_edges_from((cause, label) for cause in (*causes, last.get(service)) if cause)
        last[service] = label
        return next(clock)

    def begin(service, parent, kind):
        n = next(numbers)
        start = happen(service, f"s{n}", parent and f"s{parent}")
        spans.append(S(n, service, start, None, parent, kind))
        return spans[-1]

    def serve(parent, kind, depth):
        span = begin(dice.choice(services) if services else f"v{len(spans)}", parent, kind)
        for _ in range(dice.randint(depth == 0, 3 - depth)):
            yield
            waits, replies = dice.random() < 0.6, []
            call = begin(span.service, span.n, "client" if waits else "producer")
            yield
            if waits:
                replies.append((yield from serve(call.n, "server", depth + 1)))
            else:
                tasks.append(serve(call.n, "consumer", depth + 1))
            yield
            call.end = happen(span.service, f"end of s{call.n}", *replies)
        yield
        span.end = happen(span.service, f"end of s{span.n}")
        return f"end of s{span.n}"

    tasks.append(serve(0, "server", 0))
    while tasks:
        if next(task := dice.choice(tasks), "over") == "over":
            tasks.remove(task)
    return spans, truth


def skewed(dice, spans):
    shifts = {s.service: dice.choice([0, 3, -3, 10**7, -(10**7)]) for s in spans}
    moved = [
        replace(s, start=s.start + shifts[s.service], end=s.end + shifts[s.service]) for s in spans
    ]
    return dice.sample(moved, len(moved))


@pytest.mark.parametrize("services", [(), "AB", "ABCD"])
@pytest.mark.parametrize("format_", WRITERS)
def test_the_order_is_what_really_happened_whatever_the_clocks_say(services, format_):
    for seed in SEEDS:
        dice = random.Random(seed)
        spans, truth = simulated(dice, services)
        document = WRITERS[format_](skewed(dice, spans))
        assert pasts(document, format_) == {n: nx.ancestors(truth, n) for n in truth}, seed


def test_guards_see_that_order():
    verdicts = set()
    for seed in range(15):
        dice = random.Random(seed)
        spans, truth = simulated(dice, "ABC")
        labels = dice.sample(sorted(truth), 3)
        text = "\n".join(f'invariant i{n}: seen event == "{x}"' for n, x in enumerate(labels))
        report = check(Guards.parse(text), [otlp(skewed(dice, spans))], format="otlp")
        unknown = {(labels[int(v.name[1])], v.event) for v in report.violations}
        for pair in itertools.product(labels, truth):
            verdicts.add(known := nx.has_path(truth, *pair))
            assert (pair not in unknown) == known
    assert verdicts == {True, False}


def chaotic(dice):
    """Any tree, with any kinds, times, agents, hosts and links."""
    count = dice.randint(1, 12)
    return [
        S(
            n,
            dice.choice("ABC"),
            start := dice.randint(0, 12),
            dice.choice([None, *[start + dice.randint(0, 12)] * 6]),
            dice.choice([0, 99, *range(1, n), *range(1, n), n - 1]),
            dice.choice(KINDS[1:]),
            attributes={"gen_ai.agent.name": dice.choice("XYA")} if dice.random() < 0.3 else {},
            events=[(dice.randint(0, 24), f"e{n}", {})] * (dice.random() < 0.3),
            links=[(1, dice.randint(1, count))] * (dice.random() < 0.3),
            host=dice.choice("112"),
        )
        for n in range(1, count + 1)
    ]


def test_no_times_make_a_cycle_lose_a_span_or_reverse_a_parent():
    doubts = set()
    for seed in range(500):
        dice = random.Random(seed)
        spans = chaotic(dice)
        known, expected = pasts(otlp(spans)), set()
        for s in spans:
            inner = {s.name, *(name for _, name, _ in s.events)}
            expected |= inner | ({f"end of {s.name}"} if s.end is not None else set())
            assert s.parent in (0, 99) or f"s{s.parent}" in known[s.name], seed
            assert all(s.name in known[name] for _, name, _ in s.events), seed
            assert s.end is None or inner <= known[f"end of {s.name}"], seed
        assert known.keys() == expected
        again = dice.sample(spans * 2, 2 * len(spans))
        assert pasts(otlp(again)) == known, seed
        doubts.update(warning.split(": ")[2] for warning in read(otlp(spans), "otlp")[1])
    for remedy in ("link is not followed", "went on before", "is overruled"):
        assert any(remedy in doubt for doubt in doubts)


def test_only_parents_and_links_carry_news():
    """Each message joins a span to its parent or to a span that it links, and no other."""
    for seed in range(200):
        spans = chaotic(random.Random(seed))
        events, _ = read(otlp(spans), "otlp")
        senders = {e.send: e.set["span"] for e in events}
        for event in events:
            for message in event.recv or ():
                sender, receiver = senders[message], event.set["span"]
                cause, effect = (spans[int(one["id"], 16) - 1] for one in (sender, receiver))
                replies = cause.parent == effect.n and sender["phase"] == "end"
                awaited = cause.kind != "consumer" and effect.kind != "producer"
                assert (
                    effect.parent == cause.n
                    or (1, cause.n) in effect.links
                    or (replies and awaited)
                ), seed


@pytest.mark.slow
def test_a_deep_trace_and_a_wide_one():
    size = 3000
    deep = [S(n, "AB"[n % 2], n, 3 * size - n, n - 1) for n in range(1, size + 1)]
    wide = [S(n, f"w{n}", 1, 2, 1, "server") for n in range(2, size + 1)]
    guards = Guards.parse(
        f'invariant i: event == "end of s1" -> not seen event == "end of s{size}"'
    )
    for spans in deep, [S(1, "A", 0, 9, 0, "client"), *wide]:
        report = check(guards, [otlp(spans)], format="otlp")
        assert [v.event for v in report.violations] == ["end of s1"]


SPANS_IN = {
    "jaeger-helm": ("spanID", 96),
    "otlp-research": ("spanId", 8),
    "otlp-tempo": ("spanId", 86),
    "zipkin-kafka": ("id", 28),
    "zipkin-oauth": ("id", 175),
    "zipkin-skew": ("id", 4),
}


def records(path, key):
    found = []
    json.loads(path.read_text(), object_hook=lambda o: found.append(o) or o)
    return [o for o in found if key in o and "refType" not in o]


def test_every_public_export_is_listed(corpus):
    assert {path.stem for path in (corpus / "data" / "spans").glob("*.json")} == SPANS_IN.keys()


@pytest.mark.parametrize("name", SPANS_IN)
def test_no_public_span_is_lost_or_put_before_its_parent(corpus, cli, name):
    path, (key, count) = corpus / "data" / "spans" / f"{name}.json", SPANS_IN[name]
    raw, (events, _) = records(path, key), read(path)
    starts = {n: e for n, e in enumerate(events) if e.set["span"]["phase"] == "start"}
    names = [span.get("name", span.get("operationName", "")) for span in raw]
    assert len(raw) == count
    assert sorted(event.event for event in starts.values()) == sorted(names)
    marks = sum(len(s.get("events") or s.get("logs") or s.get("annotations") or ()) for s in raw)
    assert sum(event.set["span"]["phase"] == "event" for event in events) == marks

    def plain(id_):
        return base64.b64decode(id_).hex() if id_.endswith("=") else id_

    graph, places = causal_graph(events), {}
    for n, event in starts.items():
        places.setdefault(event.set["span"]["id"], []).append(n)
    for span in raw:
        parents = [span.get("parentId"), span.get("parentSpanId")]
        parents += [reference["spanID"] for reference in span.get("references", ())]
        for parent in (plain(one) for one in parents if one and plain(one) in places):
            for child in places[plain(span[key])]:
                assert any(nx.has_path(graph, cause, child) for cause in places[parent])
    assert cli("check", "-e", "true", "--lenient", path).exit_code == 0


def holds_at(path, formula, where):
    """The formula's values at the starts and ends that `where` picks."""
    guards = Guards.parse(f"guard where: {where}\nguard asked: {formula}")
    rows = [row.verdicts for row in check(guards, path, verdicts=True).verdicts]
    return [row["asked"] for row in rows if row["where"]]


def test_a_guard_across_two_public_services(corpus):
    folder = corpus / "data" / "spans"
    # By their clocks, serviceb's `post` starts 62 ms before the request that caused it.
    skew = folder / "zipkin-skew.json"
    assert holds_at(skew, '@servicea(once event == "post")', "on(serviceb)") == [True] * 4
    asked = '@serviceb(event == "end of post")'
    assert holds_at(skew, asked, "on(servicea)") == [False, False, True, True]

    # serviceb only consumes, so servicea never hears of it.
    kafka = folder / "zipkin-kafka.json"
    assert set(holds_at(kafka, '@servicea(event == "send")', "on(serviceb)")) == {True}
    assert set(holds_at(kafka, "@serviceb(true)", "on(servicea)")) == {False}

    # The controller serves the agent's calls, except for those whose parents were not exported.
    tempo = folder / "otlp-tempo.json"
    raw = records(tempo, "spanId")
    clients = {span["spanId"] for span in raw if span["kind"] == "SPAN_KIND_CLIENT"}
    served = [s for s in raw if s["parentSpanId"] in clients and "/api/" in s["name"]]
    assert len(served) > 5
    for span in served[:3]:
        where = f'span.id == "{span["parentSpanId"]}" and span.phase in ["start", "end"]'
        asked = f'@"kagent-controller"(once span.id == "{span["spanId"]}")'
        assert holds_at(tempo, asked, where) == [False, True]
