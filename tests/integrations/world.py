"""Tools that leave a log, either bare or declared to an engine."""

import inspect

from hitherto import Guards, irreversible, reads, reversible

CONSENT = Guards.parse(
    'invariant needs_a_yes at Assistant: event == "charge" -> @User.text matches "(?i)yes"'
)
ONE_CHARGE = Guards.parse(
    'invariant one_charge at Assistant: event == "charge" -> not prev once event == "charge"'
)
# Whether each holds after a call of `book` that may or may not have run.
IN_DOUBT = {
    'once event == "book"': False,
    'not @Tool(once (event == "book" and not failed))': False,
    'not once event == "mail"': True,
}


class Shop:
    def __init__(self):
        self.log = log = []

        @irreversible("card")
        def charge(amount: int) -> str:
            """Charges the card."""
            log.append(f"charge {amount}")
            return f"charged {amount}"

        @irreversible("mail/{to}")
        async def mail(to: str) -> dict:
            """Sends an e-mail."""
            log.append(f"mail {to}")
            return {"sent": to}

        @reversible("room/{room}", undo=lambda call: log.append(f"cancel {call.args['room']}"))
        def book(room: int) -> str:
            """Books a room."""
            log.append(f"book {room}")
            return f"booked {room}"

        @reads("status")
        def status() -> int:
            """Counts how often it was asked."""
            log.append("status")
            return log.count("status")

        self.charge, self.mail, self.book, self.status = charge, mail, book, status
        self.tools = [charge, book, status]
        self.bare = [inspect.unwrap(tool) for tool in self.tools]
