"""The conformance kit: holding any implementation to the specification (spec/conformance.md).

An implementation answers `questions`, a line of JSON each, for the `features` that it claims.
`answers` puts a reply in normal form, so that equivalent ones are equal. There are two uses: the
`suites` have cases with known answers, and a crosscheck generates questions for two
implementations, and hands each disagreement to the `shrinker`. `display` and `junit` report them.

`implementations.Session` is the one way to ask. It treats a crash, a hang or a malformed reply as
an error of that question, and never as an answer. `builtin` has the oracle and the reference, which
is `live` code. `registry` names them, along with Lean's monitor and the `adapters`.
"""
