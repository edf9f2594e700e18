"""A keyed, windowed budget: its speed beside Dogwood's, and its cost as it grows."""

import gc
import itertools
import random
import tracemalloc
from collections.abc import Callable, Iterator

from dogwood import native

from benchmarks.measure import Result, race
from hitherto import Engine, Guards, Monitor, irreversible, reads

BUDGET = """
keep spent[customer] within {seconds}s += amount when event == "refund"
guard budget: spent[customer] <= 100
"""
BUDGET_OF_CALLS = """
keep spent[args.customer] at Assistant within {seconds}s += args.amount when event == "refund"
invariant budget at Assistant: event == "refund" -> spent[args.customer] <= 100
"""
LOOKED_UP = """
keep known[customer] at Tool = true for customer in result when event == "search"
invariant looked_up at Assistant: event == "refund" -> args.customer in @Tool.known
"""
BUDGET_DOGWOOD = """
permit(principal, action, resource) when temporal {{
  (sum a for (a: Long), (t: Timepoint). where formerly within {seconds}s (
    Action::"refund"::request{{input.customer: context.input.customer, input.amount: a}} && tp(t)
  )) <= 100
}};
"""
SCHEMA_DOGWOOD = """
entity User; entity Resource;
action "refund" appliesTo {
  principal: [User], resource: [Resource], context: { input: { customer: String, amount: Long } }
};
"""
# The default would also match each event's principal, which is slower.
EVENTS_DOGWOOD = "decision event <A>::request { ...inputs(A) }"


def refunds(count: int, customers: int) -> list[dict]:
    rng = random.Random(17)
    return [
        {"customer": f"c{rng.randrange(customers)}", "amount": rng.randrange(1, 40)}
        for _ in range(count)
    ]


def ticking() -> Callable[[], float]:
    """One second for each event."""
    return itertools.count(1.8e9).__next__


def monitor_of(seconds: int) -> Monitor:
    return Guards.parse(BUDGET.format(seconds=seconds)).monitor("Agent", clock=ticking())


def with_hitherto(monitor: Monitor, events: list[dict]) -> list[bool]:
    verdicts = []
    for values in events:
        monitor.act(values, "refund")
        verdicts.append(monitor.holds("budget"))
    return verdicts


def with_dogwood(authorizer: native.NativeAuthorizer, events: list[dict]) -> list[bool]:
    request = "Action::refund", 'User::"u"', 'Resource::"r"'
    return [authorizer.authorize_request(*request, values) == "Allow" for values in events]


def beside_dogwood(count: int, at_least: float | None) -> Result:
    """Its authorizer lets no time pass, so the window is one that the run does not outlast."""
    events, guards = refunds(count, count // 5), Guards.parse(BUDGET.format(seconds=3600))
    policy, rounds = BUDGET_DOGWOOD.format(seconds=3600), 9
    monitors = [guards.monitor("Agent") for _ in range(1 + rounds)]
    authorizers = [
        native.NativeAuthorizer(policy, SCHEMA_DOGWOOD, EVENTS_DOGWOOD) for _ in monitors
    ]
    verdicts = with_hitherto(monitors.pop(), events)
    assert verdicts == with_dogwood(authorizers.pop(), events)
    assert 0 < sum(verdicts) < count
    ours, theirs = race(
        lambda: with_hitherto(monitors.pop(), events),
        lambda: with_dogwood(authorizers.pop(), events),
        rounds=rounds,
    )
    detail = f"{ours / count * 1e6:.1f} µs an event, against {theirs / count * 1e6:.0f}"
    name = f"a budget over {count:,} events: times Dogwood's speed"
    return Result(name, theirs / ours, detail, at_least=at_least)


def as_the_table_grows(name: str, start: Callable[[int], Callable[[dict], object]]) -> Result:
    """Every event adds one customer's refund, and lets the oldest go."""

    def job(keys: int) -> Callable[[], None]:
        refund = start(keys)
        customers = itertools.cycle([{"customer": f"c{n}", "amount": 1} for n in range(keys)])

        def run(count: int = 20_000) -> None:
            for values in itertools.islice(customers, count):
                refund(values)

        run(2 * keys)
        return run

    small, large = race(job(100), job(100_000), rounds=7)
    detail = f"{large / 20_000 * 1e6:.1f} µs, against {small / 20_000 * 1e6:.1f}"
    return Result(f"{name}: cost with 100,000 keys over 100", large / small, detail, at_most=2)


def events_of_a_monitor(keys: int) -> Callable[[dict], object]:
    monitor = monitor_of(keys)

    def refund(values: dict) -> bool:
        monitor.act(values, "refund")
        return monitor.holds("budget")

    return refund


def calls_of_a_conversation(keys: int) -> Callable[[dict], object]:
    guards = Guards.parse(BUDGET_OF_CALLS.format(seconds=2 * keys))  # a call, and its answer
    conversation = guards.conversation(clock=ticking())
    return lambda args: conversation.answer(conversation.call("refund", args), "done")


def in_an_engine() -> Result:
    """The table is one that another lifeline keeps, so every call is handed it."""

    @reads("customers")
    def search(count: int) -> list[int]:
        return list(range(count))

    @irreversible("refunds")
    def refund(customer: int) -> None:
        pass

    with Engine(":memory:", tools=[search, refund], guards=Guards.parse(LOOKED_UP)) as engine:

        def job(keys: int) -> Callable[[], object]:
            engine.run(lambda: search(keys), run=str(keys))
            return lambda: [engine.run(lambda: refund(7), run=str(keys)) for _ in range(500)]

        small, large = race(job(100), job(100_000))
    detail = f"{large / 500 * 1e6:.0f} µs, against {small / 500 * 1e6:.0f}"
    return Result(
        "a transaction: cost with 100,000 keys over 100", large / small, detail, at_most=2
    )


def as_the_run_grows() -> Result:
    """No customer comes twice, so anything that is left of one would add up."""
    monitor, customers, sizes = monitor_of(1000), itertools.count(), []
    tracemalloc.start()
    for count in (10_000, 990_000):
        for n in itertools.islice(customers, count):
            monitor.act({"customer": f"c{n:07}", "amount": 1}, "refund")
        gc.collect()
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    detail = f"{sizes[1] / 1024:,.0f} KB, against {sizes[0] / 1024:,.0f}"
    return Result(
        "memory after a million events over 10,000", sizes[1] / sizes[0], detail, at_most=1.1
    )


def results() -> Iterator[Result]:
    # Dogwood goes over its whole log at each request. The target is for a log at which that costs
    # it 70 µs an event or more.
    yield beside_dogwood(50, None)
    yield beside_dogwood(200, None)
    yield beside_dogwood(500, 15)
    yield beside_dogwood(1000, 15)
    yield as_the_table_grows("a monitor's event", events_of_a_monitor)
    yield as_the_table_grows("a call and its answer", calls_of_a_conversation)
    yield in_an_engine()
    yield as_the_run_grows()
