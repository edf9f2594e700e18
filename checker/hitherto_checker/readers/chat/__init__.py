"""Chat transcripts as runs of User, Assistant and Tool (docs/traces.md)."""

from hitherto_checker.readers.chat.detection import is_conversation_log
from hitherto_checker.readers.chat.reading import ClaimedDenial, read_chat

__all__ = ["ClaimedDenial", "is_conversation_log", "read_chat"]
