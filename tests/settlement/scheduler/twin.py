"""The oracle and the scheduler, stepped together."""

from hitherto.settlement.scheduler.scheduler import Scheduler
from hitherto_spec.settlement.oracle import Machine


def disagreement(oracle, expected, scheduler, command, scopes):
    """Steps the scheduler as the oracle was just stepped. Says how the two differ, if they do."""
    if (actual := scheduler.step(command)) != expected:
        return f"the oracle answers {expected}, and the scheduler {actual}"
    for scope in scopes:
        if (wanted := oracle.frontier(scope)) != (found := scheduler.frontier(scope)):
            return (
                f"the frontier of {scope} is {wanted} in the oracle, and {found} in the scheduler"
            )
    return None


class Twin:
    def __init__(self, scopes):
        self.scopes = scopes
        self.ledger_keys = set()
        self.oracle = Machine()
        self.scheduler = Scheduler(was_bound=self.ledger_keys.__contains__)
        self.commands = []

    def step(self, command):
        self.commands.append(command)
        actions = self.oracle.step(command)
        fault = disagreement(self.oracle, actions, self.scheduler, command, self.scopes)
        assert fault is None, "\n".join([*map(repr, self.commands), fault])
        return actions

    def hand_over_keys(self):
        """What a driver does once its ledger knows which keys are bound."""
        self.ledger_keys |= self.scheduler.bound
        self.ledger_keys -= self.scheduler.unbound
        self.scheduler.bound.clear()
        self.scheduler.unbound.clear()
