"""Questions about all runs of a guard file, answered with Z3 (spec/solver.md).

`satisfiability`, `comparison` and `linting` turn each command into `problem.Question`s, which all
have one form: can this formula hold at some event? For each, `decide` races two procedures:

    search   bounded model checking, of an `unrolling`. It can show `sat`, and only by a `witness`
             that has been replayed on the oracle.
    proof    Horn clauses that over-approximate all runs. It can show `unsat`, and only by
             invariants that have been checked again.

If neither succeeds in time, the answer is `unknown`. The search runs in the caller's thread and
the proof in another, each with its own Z3. They share the `Problem`, whose domains are refined only
between races, so there is no lock.

Only a file's `Fragment` is asked about, and the rest of it is `unknown`. Every match on a formula
ends in `assert_never` or `not_in_fragment`: mypy lists what a new operator needs here.
"""
