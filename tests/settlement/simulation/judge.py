"""Running a seed, and giving the verdict on it."""

import contextlib
import os
import tempfile

from hitherto_checker import audit
from tests import servers
from tests.settlement.simulation import (
    blocking,
    declines,
    effects,
    endings,
    halts,
    serial,
    verdicts,
)
from tests.settlement.simulation.fates import Fates
from tests.settlement.simulation.simulation import simulate

_SUBJECTS = (effects, serial, endings, halts, declines, blocking, verdicts)
_CHECKS = [check for subject in _SUBJECTS for check in subject.CHECKS]
_IN_MEMORY = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None


def violations(history):
    fates = Fates(history)
    return history.surprises + [found for check in _CHECKS for found in check(fates)]


@contextlib.contextmanager
def scratch_ledger():
    with tempfile.TemporaryDirectory(dir=_IN_MEMORY) as folder:
        yield os.path.join(folder, "ledger.db")


def trial(seed, *, shared=False, guarded=False):
    """A run's history, and each (rule, evidence) that it breaks."""
    with contextlib.nullcontext(servers.new_ledger()) if shared else scratch_ledger() as path:
        history = simulate(seed, path, guarded=guarded)
        verdict = audit(path)
    return history, violations(history) + list(_objections(history, verdict))


def _objections(history, verdict):
    """The audit may fault only what was abandoned, and be unsure only of that."""
    abandoned = [halt for halt in history.halts if halt.answer == "abandon"]
    known = [halt.key.split("-") for halt in abandoned if not halt.doubt]
    for reason in (finding.reason for finding in verdict.findings):
        named = any(f"call {number} of T{epoch} " in reason for epoch, number in known)
        if not (named and "abandoned" in reason):
            yield "audit", reason
    unsure = verdict.result == "unknown" and len(known) == len(abandoned)
    if unsure or verdict.unsettled:
        yield "audit", f"{verdict.result}, with {verdict.unsettled} unsettled"


def clean_history(seed, *, shared=False, guarded=False):
    """Raises unless the run breaks no rule."""
    command = f"python -m tests.settlement.simulation {seed}" + " postgres" * shared
    command += " guarded" * guarded
    replay = f"seed {seed}; replay it with `{command}`"
    try:
        history, found = trial(seed, shared=shared, guarded=guarded)
    except Exception as error:
        error.add_note(replay)
        raise
    if found:
        raise AssertionError("\n".join([replay, *(f"{rule}: {why}" for rule, why in found)]))
    return history
