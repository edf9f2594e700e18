"""What drives the scheduler: it turns users' code into commands, and actions into tool calls.

    tools         the decorators, and a call from its arguments to its result
    transactions  a block from `with` to its end; savepoints and gates
    attempts      a function as a transaction: its retries, and its key
    completion    waiting, and making releases, look-ups and undos
    manager       the lock, under which the scheduler steps and the ledger is written
    context       what is kept for each transaction and call
    drivers       blocking or on an event loop; and keeping interruptions out of all this
    turns, runs   under guards: a transaction's turn at its run, and the run as it is stored
    judging       a call before those guards, on a `journal` of the calls that may be taken back

Three invariants hold throughout.

- One lock, the manager's, orders all steps. No tool, gate or hook of the user's runs under it.
- Nobody hears of an action until its step's records are durable.
- Each job that the scheduler gives is reported exactly once, whatever becomes of its caller. If a
  transaction's owner is away, a background *worker* takes its jobs.

Each flow is written once, as a coroutine that takes an `IODriver`. With a `BlockingDriver` it never
suspends, so the plain interface needs no event loop.
"""
