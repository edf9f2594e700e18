"""Ready tools for text files. Writes are buffered, and reads see them through overlays.

Programs outside the engine take no part in its ordering. So each change is a compare-and-swap: it
names the version of the file that the transaction read, and is refused if another is there.
"""
