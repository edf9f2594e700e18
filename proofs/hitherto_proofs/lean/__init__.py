"""Building and auditing the Lean development.

`toolchain` finds Lean and runs Lake. Every build is of a clean copy of the `sources`, so nothing
stale counts. `checking` turns a build, an audit of its axioms and a replay in the kernel into
claims, each with the rules that counterexamples show it to need.
`executable` builds the program that conformance runs against the Python.
"""
