"""The guards of a guarded run. A call's role ends its token, so any tool can play any."""

import dataclasses
from random import Random

from hitherto import Guards

WRITES = ("refund", "charge", "ship", "mail", "quote", "close")
READS = ("secret", "check")
RUNS = ("ann", "bob", "eve")

GUARDS = Guards.parse(
    "".join(f'let {r} = event != "" and args.token matches ":{r}$"\n' for r in WRITES + READS)
    + """
    invariant only_once at Assistant: refund -> not prev once refund
    invariant after_a_write at Assistant: ship -> @Tool(once (charge and not failed))
    invariant never_after_a_read at Assistant: mail -> not once secret
    invariant after_a_read at Assistant: quote -> once check
    invariant after_its_answer at Assistant: close -> @Tool(once (check and not failed))
    """
)
_STORIES = (
    (("refund",), ()),
    (("charge", "ship"), ()),
    (("mail",), ("secret",)),
    (("quote", "close"), ("check",)),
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
        return dataclasses.replace(
            job,
            plans=tuple(tuple(map(self._step, plan)) for plan in job.plans),
            run=random.choice(self.runs),
            lazy=plain and random.random() < self._lazy,
        )

    def _step(self, step):
        roles = {"write": self.writes * 2, "read": self._reads}.get(step.verb, [])
        role = self.random.choice([*roles, ""])
        return dataclasses.replace(step, role=role, steps=tuple(map(self._step, step.steps)))
