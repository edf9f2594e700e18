"""Jepsen's histories (H21 to H25), against a trial of every outcome in every order."""

import gzip
import json
import random
from collections import Counter
from itertools import combinations, count, permutations

import pytest

from hitherto_checker import TraceError, audit


def history(*transactions):
    """Each is like "ok ax1 ry12": append 1 to x, and read y as [1, 2]. `R` reads a register."""

    def step(word):
        values = list(map(int, word[2:]))
        action = {"a": "append", "w": "w"}.get(word[0], "r")
        return [action, word[1], values if word[0] == "r" else next(iter(values), None)]

    return operations([(one.split()[0], list(map(step, one.split()[1:]))) for one in transactions])


def operations(transactions):
    invoked, ended = [], []
    for process, (type_, steps) in enumerate(transactions):
        asked = [[f, key, None if f == "r" else value] for f, key, value in steps]
        invoked.append({"process": process, "type": "invoke", "f": "txn", "value": asked})
        if type_ != "lost":
            ended.append(invoked[-1] | {"type": type_, "value": steps if type_ == "ok" else None})
    return invoked + ended


def is_serial(transactions):
    store = {}
    for type_, steps in transactions:
        for f, key, value in steps:
            if f != "r":
                store[key] = value if f == "w" else [*store.get(key, []), value]
            elif type_ == "ok" and (store.get(key) or None) != (value or None):
                return False
    return True


def is_serializable(transactions):
    sure = [one for one in transactions if one[0] == "ok"]
    doubtful = [one for one in transactions if one[0] in ("info", "lost")]
    choices = (some for n in range(len(doubtful) + 1) for some in combinations(doubtful, n))
    return any(is_serial(order) for some in choices for order in permutations([*sure, *some]))


def generated(rng, action):
    """A serial run, in which some reads are stale or garbled, and some failures take effect."""
    values, states, transactions = count(1), [{}], []
    for number in range(rng.randint(2, 5)):
        type_ = rng.choice(["ok"] * 5 + ["fail", "info", "lost"]) if number else "ok"
        seen = dict(rng.choice(states) if rng.random() < 0.4 else states[-1])
        store, steps = dict(states[-1]), []
        for key in rng.choices("xy", k=rng.randint(1, 4)):
            if rng.random() < 0.5:
                steps.append([action, key, value := next(values)])
                for state in (seen, store):
                    state[key] = value if action == "w" else [*state.get(key, []), value]
                continue
            value = seen.get(key)
            if rng.random() < 0.1:
                some = rng.choices(range(1, 6), k=rng.randint(1, 2))
                garbled = [some, (value or [])[::-1], (value or [])[:-1]] if action != "w" else some
                value = rng.choice(garbled)
            steps.append(["r", key, value])
        transactions.append((type_, steps))
        if rng.random() < {"ok": 1, "fail": 0.2}.get(type_, 0.6):
            states.append(store)
    rng.shuffle(transactions)
    return transactions


def assert_follows(step):
    read, *appends = step.evidence
    places = [
        read["value"].index(one["value"]) if one["value"] in (read["value"] or []) else None
        for one in appends
    ]
    names = [one["transaction"] for one in step.evidence]
    assert {one["key"] for one in appends} == {read["key"]}
    if step.rule == "read":
        assert (names, None in places) == ([step.after, step.before], False)
    elif step.rule == "unseen-append":
        assert (names, places) == ([step.before, step.after], [None])
    else:
        assert names[1:] == [step.before, step.after]
        assert places[0] is not None
        assert places[1] is None or places[0] < places[1]


@pytest.mark.parametrize("action", ["append", "w"])
def test_verdicts_are_those_of_trying_everything(action):
    met = Counter()
    for seed in range(1500):
        transactions = generated(random.Random(seed), action)
        report = audit(operations(transactions))
        assert report.result == ("holds" if is_serializable(transactions) else "violated"), seed
        met.update([report.result, *(finding.kind for finding in report.findings)])
        for finding in report.findings if action == "append" else ():
            for step in finding.proof.steps if finding.proof else ():
                assert_follows(step)
    assert min(met["holds"], met["violated"]) > 300
    assert met["cycle"] > 30


@pytest.mark.parametrize(
    ("transactions", "kinds"),
    [
        (["ok ax1 ay1", "ok ax2 ay2", "ok rx12 ry21"], ["cycle"]),
        (["ok rx ax1", "ok rx ax2"], ["cycle"]),
        (["fail ax1", "ok rx1"], ["aborted-read"]),
        (["ok ax1 ax2", "ok rx1"], ["intermediate-read"]),
        (["ok ax1", "ok rx11"], ["duplicate-item"]),
        (["ok ax1", "ok ax2", "ok rx1", "ok rx2"], ["incompatible-order"]),
        (["ok ax1 rx"], ["missed-write"]),
        (["ok ax1", "ok rx rx1"], ["unrepeatable-read"]),
        (["ok rx1 ax1"], ["unwritten-read"]),
        (["info ax1 ay1", "ok rx1 ry"], ["cycle"]),
        (["lost wx1 wy1", "ok Rx1 Ry"], ["cycle"]),
        (["info ax2 ry", "ok ax1 ay1", "ok rx12 ry1"], []),
        (["info ax1", "ok ax2", "ok rx2"], []),
    ],
)
def test_anomalies(transactions, kinds):
    assert [finding.kind for finding in audit(history(*transactions)).findings] == kinds


EDN = r"""; a write skew
#jepsen.history.Op{:index 10, :type :invoke, :process 0, :value [[:r :x nil] [:append 7 1N]]}
{:index 11, :type :info, :process :nemesis, :f :start, :value {"n1" #{"n2"}, [1] ##Inf, :r 1/2}}
{:index 12 :type :ok :process 0 :value ([:r :x []] #_ #_ [:r 1 1] 2 [:append 7 1])}
{:index 13, :type :ok, :process 1, :value [[:r 7 nil] [:append :x "é\"}"]], :time 1.5e3}
{:index 14, :type :fail, :process 2, :value [[:append :x 2.50M]], :c [\} \space]
 :exception #error {:via [{:type a.B$c, :at #object[a.B 0x1f "no"], :pattern #"\d+"}]}}
"""


@pytest.mark.parametrize("saved", [str, "[{}]".format, lambda text: gzip.compress(text.encode())])
def test_edn(write, cli, saved):
    path = write("history", saved(EDN))
    report = audit(path)
    assert (report.transactions, report.committed) == (3, 2)
    assert report.findings[0].reason.startswith(
        r'T12 before T13, because T12 (line 4) read x = [], which lacks the "é\"}" that T13'
    )
    assert report.findings == audit(EDN.splitlines()).findings
    assert cli("audit", path, "--json").exit_code == 1


def test_json_in_any_layout(write):
    given = history("ok rx ay1", "ok ry ax1", "info az1")
    with_colons = json.dumps(given).replace('"type": "', '":type": ":').replace('"r"', '":r"')
    for content in (given, json.dumps(given, indent=1), with_colons):
        report = audit(write("history", content))
        assert (report.result, report.transactions, report.committed) == ("violated", 3, 2)
        assert report.warnings[0].startswith("1 indeterminate transaction: 0 taken as committed")


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (EDN[:-4], "h:7.*cut short"),
        ("{:type :ok}\n{:type :ok]", "h:2:11: this is not EDN"),
        ("{:type :ok}\n {:type}", "h:2:2: .*has no value"),
        ("{:type :ok :f :cas :value [1 2]}", "`cas` is an operation of a workload that is not"),
        ("{:type :ok :value [[:append 1 1] [:r 1 #{1}]]}", "h:1"),
        ("{:type :done :value []}", "must be invoke, ok, fail or info"),
        (history("ok ax1", "ok wy1"), "h:3: line 4 writes a register"),
        (history("ok ax1", "ok Rx1"), "h:4: operation 1 must read a list"),
        (history("ok ax1", "fail ax1"), "h:4: .*as line 3 does"),
        (history("info ax1"), "no transaction ended with `ok`"),
        (history("lost ax1") * 2, "h:2: its process is still in the operation of line 1"),
    ],
)
def test_errors_are_located(write, content, words):
    with pytest.raises(TraceError, match=words):
        audit(write("h", content))
