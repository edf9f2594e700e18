"""Users' regexes: the answers of Python's `re`, in bounded time (spec/guards.md, G25)."""
