"""Translation validation: Z3 proves the code that was generated for one guard file, for all runs.

The compiler is not trusted. For each role, `executor` runs the generated `step` symbolically from
any state (`event`), and `conditions` says that the result is what spec/monitor.md defines, with the
truths of `recurrences`. With the first state checked, that is an induction on events.
`obligations` puts the conditions to Z3, as the SMT-LIB text of `terms`.

What is trusted is the executor, with the meaning that `python_model` gives to Python. Code that it
does not model makes a claim unknown, and never proved. `recurrences` repeats the operators'
meanings on purpose, and must share none of them with the compiler.
"""
