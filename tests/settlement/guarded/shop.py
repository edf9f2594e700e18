"""Tools of each class, whose own log says what has really happened."""

from decimal import Decimal

from hitherto import Denied, Guards, buffered, irreversible, reads, reversible

CAP = 'invariant cap at Assistant: event == "refund" -> args.amount <= 50\n'
ONCE = 'invariant one at Assistant: event == "refund" -> not prev once event == "refund"\n'
PAID = """let charged = event == "charge" and not failed
invariant paid at Assistant: event == "ship" -> @Tool(once charged)
"""
QUIET = 'invariant quiet at Assistant: event == "mail" -> not once event == "look"\n'
SECRET = 'invariant kept at Assistant: event == "mail" -> not @Tool(once result == "secret")\n'


class NotDone(Exception):
    pass


class Shop:
    def __init__(self):
        self.log, self.cells, self.failing = [], {}, {}

        def effect(*entry):
            if error := self.failing.get(entry[0]):
                raise error
            self.log.append(entry)

        def uncharge(call):
            if error := self.failing.get("undo"):
                raise error
            self.log.remove(("charge", call.args["amount"]))

        def put_back(call):
            self.cells[call.args["cell"]] = call.before

        @reads("cell/{cell}")
        def look(cell):
            return self.cells.get(cell)

        @reversible("cell/{cell}", undo=put_back, before=lambda c: self.cells.get(c.args["cell"]))
        def put(cell, value):
            self.cells[cell] = value

        @reversible("card/{amount}", undo=uncharge, not_done=NotDone)
        def charge(amount):
            effect("charge", amount)
            return "charged"

        @buffered("parcel")
        def ship():
            effect("ship")

        @irreversible("refund/{order}", not_done=NotDone)
        def refund(amount: int | Decimal, order=1, force=False):
            effect("refund", amount)
            return {"paid": amount}

        @irreversible("mail")
        def mail():
            effect("mail")

        self.tools = [look, put, charge, ship, refund, mail]
        vars(self).update({tool.__name__: tool for tool in self.tools})

    def open(self, open_engine, text, **options):
        self.engine = open_engine(self.tools, guards=Guards.parse(text), **options)
        return self.engine

    def allows(self, tool, *args, run="r", **options):
        """Makes the call in a transaction of its own."""
        try:
            self.engine.run(lambda: tool(*args), run=run, **options)
        except Denied:
            return False
        return True
