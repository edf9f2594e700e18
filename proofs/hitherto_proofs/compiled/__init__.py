"""Translation validation: Z3 proves the code that was generated for one guard file, for all runs.

The compiler is not trusted. For each role, `executor` runs the generated `step` symbolically from
any state (`event`), and `conditions` says that the result is what spec/monitor.md defines, with the
truths and values of `recurrences` and the kept values and times of `cells`. With the first state
checked, that is an induction on events. `loops` adds one on the rounds of each loop, and `memos`
the invariant under which work is skipped. `obligations` puts the conditions to Z3, as the SMT-LIB
text of `terms`. `trimming` needs no solver.

What is trusted is the executor, with the meaning that `python_model` gives to Python and that
`primitives` and `operations` give to the library. Code that it does not model makes a claim
unknown, and never proved. `recurrences`, `cells`, `loops` and `trimming` repeat the rules on
purpose, and must share none of them with the compiler.
"""
