from collections import defaultdict
from contextlib import ExitStack


class Sieve(ExitStack):
    def __init__(self, source, deadline):
        super().__init__()
        self.truths = defaultdict(tuple)

    def witnesses(self, questions, until):
        return {}
