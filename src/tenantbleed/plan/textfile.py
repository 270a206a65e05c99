"""Text files as editors and spreadsheets save them."""

import codecs
import os
import stat
from pathlib import Path

from tenantbleed.model.errors import UsageError

# UTF-32 comes first because its little-endian mark starts with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_text(path: Path, limit: int) -> str:
    """The text of a regular file of at most `limit` bytes, with no byte-order mark and LF line ends."""
    data = _read_bytes(path, limit)
    if data.startswith(_WORKBOOKS):
        raise UsageError(f"{path}: is a workbook or an archive, not text. Export it as text, such as CSV.")
    try:
        text = _decode(data)
    except UnicodeDecodeError as error:
        raise UsageError(f"{path}: byte {error.start} is not text. Save the file as UTF-8.") from None
    if "\0" in text:
        raise UsageError(f"{path}: holds NUL bytes, so it is not text. Save the file as UTF-8.")
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _read_bytes(path: Path, limit: int) -> bytes:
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


def _decode(data: bytes) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return data.decode(encoding)
    # UTF-16 with no mark: the high byte of most characters is zero.
    head = data[:200]
    if head.count(0) * 4 > len(head):
        return data.decode("utf-16-be" if head[::2].count(0) > head[1::2].count(0) else "utf-16-le")
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data.decode("cp1252")
