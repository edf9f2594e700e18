"""How many of an author's questions about the two τ-bench policies the solver decides.

Of each invariant: can it hold, must it, and do the others imply it? Of each action: is it ever
allowed? And do the invariants imply each of the goals below, which are true and false ones?
"""

import sys
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import Result
from hitherto_checker import Answer, sat, valid
from hitherto_spec import parse_guards

EXAMPLES = Path(__file__).parent.parent / "examples"
SECONDS_EACH = 10
GOALS = {
    "retail": {
        "writes -> once identifies": "valid",
        'cancels -> order.status != "delivered"': "valid",
        'returns or exchanges -> not order.status matches "^pending"': "valid",
        "writes -> @User(true)": "valid",
        "amends -> @Tool(once defined(result_json.order_id))": "valid",
        'cancels -> once event == "get_order_details"': "invalid",
        "cancels -> not prev once cancels": "invalid",
    },
    "airline": {
        'books -> once event == "get_user_details"': "valid",
        "books -> len(args.passengers) < 6": "valid",
        "changes_bags -> defined(trip)": "valid",
        'cancels and trip.cabin == "economy" and not is_recent -> trip.insurance == "yes"': "valid",
        "compensates -> args.amount <= 500": "invalid",
        "compensates -> args.amount > 0": "invalid",
        "cancels -> not prev once cancels": "invalid",
    },
}


def answers(policy: str) -> Iterator[tuple[str, Answer]]:
    file = EXAMPLES / policy / "policy.cpl"
    rules = parse_guards(file.read_text("utf-8")).definitions.values()
    timeout = SECONDS_EACH * sum(rule.keyword == "invariant" for rule in rules)
    found = sat(file, timeout=timeout)
    yield from (("sat", one) for one in found)
    yield from {a.name: ("action", a) for one in found for a in one.actions}.values()
    yield from (("valid", one) for one in valid(file, timeout=timeout))
    yield from (("implied", one) for one in valid(file, enforced=True, timeout=timeout))
    for goal in GOALS[policy]:
        (answer,) = valid(file, formula=goal, at="Assistant", enforced=True, timeout=SECONDS_EACH)
        yield goal, answer


def results() -> Iterator[Result]:
    for policy, goals in GOALS.items():
        start, found = time.perf_counter(), list(answers(policy))
        counts = Counter(answer.result for _, answer in found)
        for question, answer in found:
            if answer.result == "unknown":
                print("unknown:", policy, question, answer.name, answer.message, file=sys.stderr)
        detail = ", ".join(f"{count} {result}" for result, count in counts.most_common())
        detail += f"; {len(found)} in {time.perf_counter() - start:.0f} s"
        decided = 100 - 100 * counts["unknown"] / len(found)
        yield Result(f"percent of questions decided, {policy}", decided, detail, at_least=90)
        wrong = sum(a.result not in (goals[q], "unknown") for q, a in found if q in goals)
        yield Result(f"goals with the wrong answer, {policy}", wrong, f"of {len(goals)}", at_most=0)
