"""Generators of questions: `guards` and `policies` for verdicts, and one each for the rest.

`mixture` chooses among them. Every choice comes from one source of whole numbers, so the same code
serves a seeded crosscheck and a Hypothesis strategy. Operators are drawn from the spec's table.
"""
