"""Recorded runs, in any format, as events.

`inputs` has the table of formats, and says how to add one. Each format has a module: `jsonl`,
`shiviz`, `chat`, and those in `spans`. They read a `source.Source`, which is decoded text, and
`json_text` parses JSON for them with line numbers, so that every error has a place.

A reader checks shapes only. Whether the events make a run is for `checking` to say.
"""
