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

A question with no collection, kept value or time is *plain*, and takes a simpler encoding of values
(`plain_files`, `plain_runs`). Any other takes that of `smt.policies` (`policy_runs`). For a proof,
`encodings` has both.

`scope` says whether a command is about all runs, or only `conversations`, which have an unrolling
and clauses of their own. A tool list becomes `shapes` of their `arguments`. `actions` finds what
the invariants constrain, and `assumptions` looks into a proof that has assumed them.
`sieve` finds witnesses of many like questions at once, for `linting`.
"""
