"""Chat transcripts as runs of User, Assistant and Tool (docs/traces.md).

`layouts` finds the conversations in a file's `documents`, and `chains` joins those that were logged
a response at a time. Each is a list of records. One of the `dialects` restates a record in the
common form, which is OpenAI's messages and items with Anthropic's blocks. `messages` maps that onto
the types of `guards.conversation`, and those become `events` as a live agent's do.

What is not understood is an error, since it might be a call, and to leave that out would pass a run
unchecked. `strays` looks for calls wherever the other modules did not.
"""

from hitherto_checker.readers.chat.detection import is_conversation_log
from hitherto_checker.readers.chat.events import ClaimedDenial
from hitherto_checker.readers.chat.reading import read_chat

__all__ = ["ClaimedDenial", "is_conversation_log", "read_chat"]
