"""Text files as editors and spreadsheets save them."""

import json
import os
import stat
from pathlib import Path

from tenantbleed.model.errors import UsageError

_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_text(path: Path, limit: int) -> str:
    """The text of a regular file of at most `limit` bytes, with no byte-order mark and LF line ends."""
    data = read_bytes(path, limit)
    if data.startswith(_WORKBOOKS):
        raise UsageError(f"{path}: is a workbook or an archive, not text. Export it as text, such as CSV.")
    try:
        # Only Unicode is read. A few names cannot tell one code page from another, and a wrong guess would
        # silently change ids and passwords.
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UsageError(
            f"{path} line {line}: is not UTF-8 or UTF-16, and a code page such as Windows-1252 or Shift-JIS "
            'cannot be told from another. Save the file as UTF-8 (in Excel, "CSV UTF-8").'
        ) from None
    if "\0" in text:
        raise UsageError(f"{path}: holds NUL bytes, so it is not text. Save the file as UTF-8.")
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def read_bytes(path: Path, limit: int) -> bytes:
    try:
        # Checked before opening, because opening a pipe waits for a writer.
        mode = path.stat().st_mode
        if not stat.S_ISREG(mode):
            kind = "a directory" if stat.S_ISDIR(mode) else "a pipe or a device"
            raise UsageError(f"{path}: is {kind}. Name a regular file.")
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}. Name a file that can be read.") from None
    except ValueError:
        raise UsageError(f"{os.fspath(path)!r} is not a file name. Check the path.") from None
    if len(data) > limit:
        raise UsageError(f"{path}: is over the limit of {limit:,} bytes. Make it smaller.")
    return data
