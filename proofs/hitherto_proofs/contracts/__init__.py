"""Contracts on the Python itself, which CrossHair executes symbolically.

A contract (`contract`) is a function that draws inputs, calls the product, and requires something
of the result. `guards`, `keeping` and `settlement` hold them. `checking` starts `exploring` as a
child process, where the inputs are symbolic and every path is tried. CrossHair only models Python,
so each example and counterexample is then replayed without it. A contract lists its cases, and one
that no input reaches leaves it unknown, so that none passes vacuously.

To add one, write a function with `@contract` beside those on its subject, and a fault that it must
catch in tests/proofs/contract_faults.py.
"""
