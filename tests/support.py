"""Ways to get verdicts from the fast implementations, in the shape that the oracle gives them."""

from collections import Counter
from pathlib import Path

from hitherto import Guards
from hitherto.guards.lineage import INCARNATIONS
from hitherto_checker import check

ROOT = Path(__file__).parent.parent
REVIEW = ROOT / "examples" / "code_review" / "review.cpl"


def received(line):
    recv = line.get("recv", [])
    return recv if isinstance(recv, list) else [recv]


def play(guards, trace, *, serialized=False, **options):
    """Drives a monitor for each lifeline, and yields it after each line.

    With `serialized`, every stamp travels as text and every monitor is restored at each event,
    unless that would leave a stamp of its own, still on its way, too far behind to be taken.
    """
    monitors, stamps = {}, {}
    awaited = Counter(message for line in trace for message in received(line))
    restores = {}  # of each lifeline's messages, how many its sender has had since
    options["clock"] = lambda: line.get("time")
    for line in trace:
        name = line["lifeline"]
        monitor = monitors.get(name) or guards.monitor(name, run="r", **options)
        since = restores.setdefault(name, {})
        if serialized and all(n + 1 < INCARNATIONS for one, n in since.items() if awaited[one]):
            monitor = guards.restore(monitor.save(), **options)
            since.update({message: n + 1 for message, n in since.items()})
        awaited.subtract(received(line))
        monitors[name] = monitor
        arguments = line.get("set"), line.get("event", "")
        incoming = [stamps[message] for message in received(line)]
        if incoming:
            monitor.receive(incoming[0] if len(incoming) == 1 else incoming, *arguments)
            stamp = monitor.stamp
        elif "send" in line:
            stamp = monitor.send(*arguments)
        else:
            monitor.act(*arguments)
        if "send" in line:
            since[line["send"]] = 0
            stamps[line["send"]] = guards.decode(guards.encode(stamp)) if serialized else stamp
        yield monitor


def monitor_verdicts(text, trace, *, serialized=False):
    guards = Guards.parse(f"guard g: {text}")
    return [monitor.holds("g") for monitor in play(guards, trace, serialized=serialized)]


def checker_verdicts(text, *traces, **options):
    report = check(Guards.parse(f"guard g: {text}"), *traces, verdicts=True, **options)
    return [line.verdicts["g"] for line in report.verdicts]
