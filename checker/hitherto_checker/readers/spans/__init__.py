"""Exported spans as runs (docs/spans.md).

`otlp`, `jaeger` and `zipkin` each turn a document into `records.Span`s, and the rest is common.
`span_tree` merges repeated spans and finds parents, `moments` puts them in causal order, and `runs`
makes the events. What had to be guessed is counted in `warnings`.
"""
