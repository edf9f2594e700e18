"""The sizes past which input is refused. docs/limits.md states them for users."""

NESTING = 200
GUARD_FILE_BYTES = 1 << 20
EXPANDED_NODES = 100_000  # in the expansions of a file's macros, together
KEPT_ENTRIES = 1_000_000  # of one kept name on one lifeline
KEPT_SIZE = 1_000_000  # values and characters, in one key or value that a line writes
TRACE_LINE_BYTES = 16 << 20
DOCUMENT_CHARACTERS = 512 << 20
UNPACKED_BYTES = 1 << 30  # of one gzip file
STAMP_BYTES = 64 << 10
REGEX_SECONDS = 0.5  # of CPU time
REGEX_CHARACTERS = 1_000_000  # each so many in a text give its search that time again
NUMBER_DIGITS = 1000
SCOPE_SEGMENTS = 256
STORED_CHARACTERS = 16 << 20
KEY_CHARACTERS = 1 << 20
SHARED_CHARACTERS = 64 << 20
WORKFLOW_STATEMENTS = 100_000
