"""Talking to Z3, for the solver, the workflow verifier and the audit.

Z3 runs as a child process and is spoken to in SMT-LIB text, so a term is a string, and a query
that overruns is ended by killing the process. One thread gives a process its commands; any thread
may stop it. Nothing else is shared between threads, and nothing here knows what a caller asks.

    smtlib       terms and scripts
    replies      S-expressions and constants, as Z3 prints them
    z3_process   the process
    deadlines    time limits, and processes that end at one
    horn         constrained Horn clauses: solving them, and checking the solution

The rest encodes guards, for the solver and the verifier:

    symbolic     values and atoms, where there is no collection, kept value or time
    policies     the whole language
    recurrences  each operator's truth at one event
    models       from a model back to JSON values
    regexes      Python's regexes as Z3's

The encoding over-approximates, so `unsat` is final, while a model counts only once its caller has
replayed it on the oracle. When a model needs a string that does not exist, the encoding is refined
and the query starts again (counterexample-guided abstraction refinement).
"""
