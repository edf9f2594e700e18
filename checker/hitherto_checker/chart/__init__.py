"""Message sequence charts of runs: `page` writes one as HTML, and `text` draws one in ASCII.

`data` turns an evaluation into JSON, with the `annotations` that were noted while the trace was
read, within `limits`. The scripts in assets/ draw it; parts.js shows a guard operator by operator.
A page loads nothing from elsewhere.
"""
