"""Telling whether a ledger's file and its write-ahead log belong together, and lack nothing.

Every commit advances a mark in the table `ledger`. Once that is durable, the writer puts
the same mark straight into the file's header, in bytes that SQLite reserves and ignores.
So the header never claims a commit that was not made, whenever a crash comes and whoever empties
the log into the file. If the tables are behind the header, commits have been lost.
"""

import contextlib
import os
import re
import struct
import zlib
from typing import NamedTuple

from hitherto.settlement.ledgers.descriptors import Descriptor

_RESERVED, _FIELDS, _CHECK = 72, struct.Struct(">8sQ"), struct.Struct(">I")
_FIRST_PAGES = 3 << 16  # `ledger` is the first table, so it is on the second or the third


class Mark(NamedTuple):
    lineage: str  # random; a backup has its own, so that it takes no log of its original's
    commits: int

    @staticmethod
    def first() -> "Mark":
        return Mark(os.urandom(8).hex(), 0)

    @staticmethod
    def parse(text: object) -> "Mark | None":
        found = re.fullmatch(r"([0-9a-f]{16}):([0-9]{18})", text) if type(text) is str else None
        return None if found is None else Mark(found[1], int(found[2]))

    def __str__(self) -> str:
        return f"{self.lineage}:{self.commits:018}"

    def next(self) -> "Mark":
        return Mark(self.lineage, self.commits + 1)


def write_header(file: Descriptor, mark: Mark) -> None:
    fields = _FIELDS.pack(bytes.fromhex(mark.lineage), mark.commits)
    file.write(_RESERVED, fields + _CHECK.pack(zlib.crc32(fields)))


def in_header(file: Descriptor) -> Mark | None:
    """None for schema version 1, and for a file that SQLite has written anew."""
    found = file.read(_RESERVED, _FIELDS.size + _CHECK.size)
    fields, check = found[: _FIELDS.size], found[_FIELDS.size :]
    if len(fields) < _FIELDS.size or check != _CHECK.pack(zlib.crc32(fields)):
        return None
    lineage, commits = _FIELDS.unpack(fields)
    return Mark(lineage.hex(), commits)


def commits_in_file(file: Descriptor, lineage: str) -> int:
    """Without its log. SQLite cannot say: halfway through a checkpoint, that is no database."""
    return _earliest(file.read(0, _FIRST_PAGES), lineage) or 0


def first_in_log(path: str, lineage: str) -> int | None:
    """SQLite takes no lock on a log, so this file can be opened and closed."""
    with contextlib.suppress(FileNotFoundError), open(path, "rb") as log:
        tail = b""
        while chunk := log.read(1 << 18):
            if (found := _earliest(tail + chunk, lineage)) is not None:
                return found
            tail = chunk[-64:]
    return None


def _earliest(data: bytes, lineage: str) -> int | None:
    found = re.search(lineage.encode() + rb":([0-9]{18})", data)
    return None if found is None else int(found[1])
