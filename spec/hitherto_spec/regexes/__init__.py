"""Users' regexes: the answers of Python's `re`, in bounded time (spec/guards.md, G25).

This is the defence against catastrophic backtracking (ReDoS). `matching.Regex` is the entry point.
`trees` parses a pattern as `re` does, and `translation` writes it again for the `regex` package,
which can time out. A search that runs out of time raises, and is never taken for "no match".
"""
