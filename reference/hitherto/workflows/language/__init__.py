"""What a workflow means: from a function's source to a program that can be stepped. No I/O.

    source, expressions, parser   Python's syntax tree -> `hitherto_spec.workflows.tree.Program`
    sets                          keeps a set's order out of an expression's value
    inference, guard_checks       the variables' shapes, and whether the guards fit them
    definition, fingerprint       the projected programs, and the digest that a stored run keeps
    stepper                       the interpreter of one lifeline

All but the stepper run once, at the decorator, and what they make never changes. So a workflow that
is refused has done nothing, and one definition serves any number of runs and threads.
"""
