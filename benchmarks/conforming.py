"""How long conformance takes, and how often the peers part from the monitor."""

import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator

from benchmarks.measure import Result
from hitherto_checker import crosscheck
from hitherto_checker.conformance.questions import Message, formula_of
from hitherto_checker.conformance.registry import PEERS, load
from hitherto_spec.guards.walking import features

OWN_CASES, PEER_CASES = 5_000, 10_000
_BATCH = 1_000


def whole_suite() -> Result:
    command = [sys.executable, "-m", "hitherto_checker", "conform", "reference"]
    start = time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True)
    seconds = time.perf_counter() - start
    if done.returncode:
        raise SystemExit(f"the reference does not conform:\n{done.stdout}{done.stderr}")
    summary = done.stdout.splitlines()[-1]
    return Result("seconds for `conform reference`, wall time", seconds, summary, at_most=10)


def own_crosscheck() -> Result:
    start = time.perf_counter()
    result = crosscheck("spec", "reference", cases=OWN_CASES)
    rate = OWN_CASES / (time.perf_counter() - start)
    if not result.ok:
        raise SystemExit(str(result.disagreements[0]))
    return Result("cases a second of `crosscheck spec reference`", rate, str(result), at_least=200)


def against(peer: str) -> Result:
    result = crosscheck("reference", peer, cases=PEER_CASES, features=["core"], keep_going=True)
    name = f"cases of {PEER_CASES:,} on which {peer} does not agree"
    return Result(name, PEER_CASES - result.agreed, str(result), at_most=0)


def on_policies(peer: str) -> Result:
    """A case counts if its formula reads a kept name or uses time, and the peer can say it."""
    adapter, counts = load(peer), Counter[str]()

    def asked(request: Message) -> Message:
        if request["op"] == "verdicts":
            if not (used := features(*formula_of(request)) & {"kept", "time"}):
                return {"id": request["id"], "declined": "it has no kept name and no time"}
            reply = adapter(request)
            counts.update(["asked", *([] if "declined" in reply else ["expressible", *used])])
            return reply
        return adapter(request)

    agreed = failed = seed = 0
    while agreed + failed < PEER_CASES:
        result = crosscheck("reference", asked, cases=_BATCH, seed=seed, keep_going=True)
        agreed, failed = agreed + result.agreed, failed + result.disagreed + result.errored
        seed += 1
    detail = (
        f"{agreed:,} agreed; {counts['expressible']:,} of {counts['asked']:,} were expressible, "
        f"{counts['kept']:,} with kept names and {counts['time']:,} with time"
    )
    return Result(f"policies on which {peer} does not agree", failed, detail, at_most=0)


def results() -> Iterator[Result]:
    yield whole_suite()
    yield own_crosscheck()
    yield from map(against, PEERS)
    yield from map(on_policies, ("reelay", "dogwood"))
