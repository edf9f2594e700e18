"""Exported spans as runs (docs/spans.md).

`otlp`, `jaeger`, `zipkin`, `flat`, `openai_agents` and `langfuse` each turn a document into
`records.Span`s, and the rest is common. `grouping` says which traces make a run, `span_tree` merges
repeated spans and finds parents, `moments` puts them in causal order, and `runs` makes the events,
with what `tools` finds of a call. What had to be guessed is counted in `warnings`.
"""
