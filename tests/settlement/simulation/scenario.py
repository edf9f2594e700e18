"""What the clients of a run set out to do, drawn from its seed."""

from dataclasses import dataclass

from tests.settlement.simulation.promises import PROMISES, READERS
from tests.settlement.simulation.world import CELLS

PATIENT = 2.0**16  # longer than anything takes, unless it waits for a block that dozes
DOZE = 2.0**18
_PAUSES = (0, 0.25, 0.5, 1, 3)


@dataclass(frozen=True)
class Step:
    """`verb` names the method of `Block` that does it."""

    verb: str
    tool: str = ""
    scope: str = ""
    cell: str = ""
    seconds: float | None = None
    passes: bool = True
    steps: tuple["Step", ...] = ()
    role: str = ""  # under guards

    def walk(self):
        yield self
        for step in self.steps:
            yield from step.walk()


@dataclass(frozen=True)
class Job:
    form: str  # block, run or speculate
    plans: tuple[tuple[Step, ...], ...]
    start: float = 0
    timeout: float = PATIENT
    limit: float | None = None  # of an `asyncio.timeout` round it
    key: str | None = None
    reads: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()
    declares_all: bool = False
    wait: bool = False
    careless: bool = False  # it catches what it should not, and goes on
    run: str | None = None  # under guards
    lazy: bool = False  # it takes its run's turn at its first call

    def uses(self, verb):
        return any(s.verb == verb for plan in self.plans for step in plan for s in step.walk())


class Author:
    """Each run has its own mix of features, so that rare ones meet each other."""

    def __init__(self, random, *, brief):
        self.random = random
        self.cells = random.sample(CELLS, random.randint(1, 4))
        self.writers = random.sample(sorted(PROMISES), random.choice((1, 2, 4, 8, len(PROMISES))))
        self.readers = random.choices(READERS, (2, 1, 4), k=3)
        self.forms = random.choices(("block", "run", "keyed", "speculate"), k=4)
        extras = ("savepoint", "savepoint", "together", "race", "rivals", "hurry", "gate", "fail")
        self.verbs = ["read", "read", "write", "write", "write", "write", "pause"]
        self.verbs += random.sample(extras, random.randint(0, 4))
        self.haste = random.choice((0, 0.2, 0.5))
        self.most_steps = 5
        self.gated = random.random() < 0.2
        self.spread = random.choice((1, 8, 64, 256))
        if brief:  # only a lone queued write can be declined
            queued = [name for name, promise in PROMISES.items() if promise.kind != "reversible"]
            self.most_steps, self.writers = 2, random.sample(queued, 3)
            self.forms.append("keyed")

    def jobs(self):
        return [self._job() for _ in range(self.random.randint(3, 8))]

    def _job(self):
        random = self.random
        form, hasty = random.choice(self.forms), random.random() < self.haste
        count = random.randint(1, 3) if form == "speculate" else 1
        plans = tuple(self._plan(hasty) for _ in range(count))
        calls = [s for step in plans[0] for s in step.walk() if s.verb in ("read", "write")]
        share = 0 if form == "speculate" else random.choice((0, 0, 0.5, 1))
        declared = [call for call in calls if random.random() < share]
        claims = {"read": [], "write": []}
        for call in declared:
            claims[call.verb].append(self._widen(call.scope))
        if share == 0.5 and random.random() < 0.5:
            plans = ((Step("give_up", scope=self._widen(random.choice(self.cells))), *plans[0]),)
        return Job(
            "run" if form == "keyed" else form,
            plans,
            start=random.randint(0, self.spread) / 4,
            timeout=random.choice((0.5, 1, 2, 4, 8)) if hasty else PATIENT,
            limit=random.choice((0.25, 1, 2, 4)) if random.random() < self.haste / 2 else None,
            key=random.choice("kl") if form == "keyed" else None,
            reads=tuple(claims["read"]),
            writes=tuple(claims["write"]),
            declares_all=share == 1,
            wait=form == "block" and random.random() < 0.3,
            careless=random.random() < 0.3,
        )

    def _plan(self, hasty):
        steps = self._steps(self.verbs, self.most_steps, depth=0)
        if self.gated:
            steps += (Step("gate", seconds=self.random.choice(_PAUSES)),)
        if hasty and self.random.random() < 0.3:
            steps += (Step("pause", seconds=DOZE),)
        elif self.random.random() < 0.1:
            steps += (Step("detach", steps=(self._step("write", (), 0),)),)
        return steps

    def _steps(self, verbs, most, depth):
        chosen = self.random.choices(verbs, k=self.random.randint(1, most))
        steps = [self._step(verb, verbs, depth) for verb in chosen]
        if self.random.random() < 0.7:  # or most blocks would be refused for missing a queued write
            steps.sort(key=lambda s: s.verb == "write" and PROMISES[s.tool].kind != "reversible")
        return tuple(steps)

    def _step(self, verb, verbs, depth):
        random = self.random
        cell, seconds = random.choice(self.cells), random.choice(_PAUSES)
        if verb == "read":
            return Step(verb, random.choice(self.readers), self._widen(cell))
        if verb == "write":
            scope = cell if random.random() < 0.85 else cell[0]
            return Step(verb, random.choice(self.writers), scope, cell)
        if verb in ("together", "race", "hurry"):
            calls = self._steps(("read", "write"), 1 if verb == "hurry" else 3, depth)
            return Step(verb, seconds=seconds, steps=calls)
        if verb == "rivals" and depth < 2:
            # Calls that wait for a turn together have no order, so these make one at a time.
            serial = [v for v in verbs if v not in ("together", "race", "rivals")]
            return Step(verb, steps=tuple(self._step("savepoint", serial, depth) for _ in "ab"))
        if verb == "savepoint" and depth < 2:
            steps = self._steps(verbs, 3, depth + 1) + (Step("fail"),) * (random.random() < 0.4)
            return Step(verb, seconds=1 if random.random() < 0.1 else None, steps=steps)
        if verb in ("gate", "fail"):
            return Step(verb, seconds=seconds, passes=random.random() < 0.7)
        return Step("pause", seconds=seconds)

    def _widen(self, scope):
        return self.random.choices((scope, scope[0], "/"), (7, 2, 1))[0]
