"""The transactions that get killed, and what each must leave behind."""

import contextlib
from dataclasses import dataclass

# What the first call of these tools in a world meets, so that a clean run has look-ups too.
MISHAPS = {"send_keyed": "lost", "send_fenced": "unanswered"}
REFUSED = "add_fenced"  # in a world's first transaction, however often it is tried


class GaveUp(Exception):
    pass


@dataclass(frozen=True)
class Script:
    calls: tuple  # names of tools; a tuple among them is a savepoint, which fails
    commits: bool = True
    kept: tuple[str, ...] = ()  # in the order in which they must land

    def perform(self, engine, call):
        for item in self.calls:
            if isinstance(item, str):
                call(item)
                continue
            with contextlib.suppress(GaveUp), engine.transaction():
                Script(item, commits=False).perform(engine, call)
        if not self.commits:
            raise GaveUp


# Each is short, because its kills grow as the square of its steps.
SCRIPTS = {
    "commit": Script(("book", "send_keyed", "put"), kept=("book", "put", "send_keyed")),
    "commit with look-ups": Script(("send_fenced", "send_seen"), kept=("send_fenced", "send_seen")),
    "commit with no promises": Script(
        ("book_blind", "send_blind"), kept=("book_blind", "send_blind")
    ),
    "abort": Script(("book_seen", "edit", "send_blind"), commits=False),
    "rollback": Script(("book", ("edit", "send_blind"), "add_keyed"), kept=("book", "add_keyed")),
}
ENDINGS = {
    "decline": Script((REFUSED,), kept=(REFUSED,)),
    "abandon": Script(("add_blind", "send_blind")),
}
