"""The guards of a guarded run. A call's role ends its token, so any tool can play any."""

import dataclasses
from random import Random

from hitherto import Guards
from tests.settlement.simulation.scenario import Step

WRITES = ("refund", "charge", "ship", "mail", "quote", "close")
READS = ("secret", "check")
RUNS = ("ann", "bob", "eve")

GUARDS = Guards.parse(
    "".join(f'let {r} = event != "" and args.token matches ":{r}$"\n' for r in WRITES + READS)
    + """
    let checked = check and not failed and result != null
    invariant only_once at Assistant: refund -> not prev once refund
    invariant after_a_write at Assistant: ship -> @Tool(once (charge and not failed))
    invariant never_after_a_read at Assistant: mail -> not once secret
    invariant after_a_read at Assistant: quote -> once check
    invariant after_its_answer at Assistant: close -> @Tool(once checked)
    """
)
_STORIES = (
    (("refund",), ()),
    (("charge", "ship"), ()),
    (("mail",), ("secret",)),
    (("quote", "close"), ("check",)),
)
# Chance seldom gives this, which only the winner's second judgement can catch.
_READ_AFTER_A_RIVALS_MAIL = (
    (Step("pause", seconds=1), Step("read", "look", "a/0", role="secret")),
    (Step("write", "send_keyed", "b/0", "b/0", role="mail"),),
)


class Casting:
    """Gives jobs their runs, and calls their roles. Each seed dwells on a few of the guards."""

    def __init__(self, seed):
        self.random = random = Random(f"roles {seed}")
        self.runs = RUNS[: random.choice((1, 2, 2, 3))]
        stories = random.sample(_STORIES, random.choice((1, 1, 2, 4)))
        self.writes = [role for writes, _ in stories for role in writes]
        self._reads = [role for _, reads in stories for role in reads]
        self._lazy = random.choice((0, 0.5, 1))

    def cast(self, job):
        random = self.random
        plain = job.form == "run" and not (job.reads or job.writes or job.uses("give_up"))
        lazy = plain and random.random() < self._lazy
        thinking = (Step("pause", seconds=random.choice((0, 1, 4))),) * lazy  # so it may be late
        plans = tuple((*thinking, *map(self._step, plan)) for plan in job.plans)
        if len(plans) > 1 and "secret" in self._reads and random.random() < 0.3:
            plans = _READ_AFTER_A_RIVALS_MAIL
        return dataclasses.replace(job, plans=plans, run=random.choice(self.runs), lazy=lazy)

    def _step(self, step):
        roles = {"write": self.writes * 2, "read": self._reads}.get(step.verb, [])
        role = self.random.choice([*roles, ""])
        return dataclasses.replace(step, role=role, steps=tuple(map(self._step, step.steps)))
