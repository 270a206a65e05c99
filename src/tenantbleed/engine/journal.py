"""What a command is about to make, saved first, so that `cleanup` can follow a crash."""

import fcntl
import os
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, cast

import msgspec

from tenantbleed.model.errors import UsageError

SUFFIX = ".journal"

_MOST_BYTES = 256 * 1024 * 1024
_encode = msgspec.json.Encoder(enc_hook=str).encode


class Journal:
    """Lines of JSON, of which a later one about a subject replaces the earlier."""

    def __init__(self, path: Path, file: BinaryIO) -> None:
        self.path, self._file = path, file
        self._latest: dict[Hashable, bytes] = {}

    def note(self, subject: Hashable, entry: object) -> None:
        """Raises UsageError if the entry was not saved whole. What it describes must not be sent then."""
        self.note_all([(subject, entry)])

    def note_all(self, entries: Iterable[tuple[Hashable, object]]) -> None:
        lines = {subject: _encode(entry) + b"\n" for subject, entry in entries}
        lines = {subject: line for subject, line in lines.items() if self._latest.get(subject) != line}
        size, data = self._file.tell(), b"".join(lines.values())
        try:
            while data:
                data = data[self._file.write(data) :]
        except OSError as error:
            self._file.truncate(size)  # half a line would spoil the next one
            self._file.seek(size)
            raise UsageError(f"cannot write {self.path}: {error.strerror}.") from None
        self._latest |= lines

    def keep_only(self, subjects: Iterable[Hashable]) -> None:
        """Forgets the rest, by a new file that takes the journal's place in one step."""
        kept = {subject: self._latest[subject] for subject in subjects if subject in self._latest}
        if len(kept) == len(self._latest):
            return
        spare = self.path.with_name(f".{self.path.name}")
        file = _open(spare, "wb")
        try:
            data = b"".join(kept.values())
            while data:
                data = data[file.write(data) :]
            spare.replace(self.path)
        except OSError:  # the old file says all that the new one would
            file.close()
            spare.unlink(missing_ok=True)
            return
        self._file.close()
        self._file, self._latest = file, kept

    def read(self, entry_type: Any) -> list[Any]:
        self._file.seek(0)
        *lines, _ = self._file.read(_MOST_BYTES).split(b"\n")  # a kill may have cut the last one short
        try:
            return [msgspec.json.decode(line, type=entry_type) for line in lines]
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise UsageError(f"{self.path} is no journal, or is damaged: {error}") from None

    def close(self) -> None:
        self._file.close()


@contextmanager
def open_journal(path: Path, *, new: bool) -> Iterator[Journal]:
    journal = Journal(path, _open(path, "xb" if new else "rb"))
    try:
        yield journal
    finally:
        journal.close()


def _open(path: Path, mode: str) -> BinaryIO:
    """The file is locked, so that `cleanup` cannot delete the records of a command that is still running."""
    try:
        file = open(  # noqa: SIM115 (the journal closes it)
            path, mode, buffering=0, opener=lambda name, flags: os.open(name, flags, 0o600)
        )
    except OSError as error:
        raise UsageError(f"cannot {'read' if mode == 'rb' else 'write'} {path}: {error.strerror}.") from None
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        raise UsageError(f"{path} is in use: wait for its command to end.") from None
    except OSError:
        pass  # some network file systems have no locks
    return cast(BinaryIO, file)
