"""Stored files: written whole or not at all, and read back with one check of their format."""

import contextlib
import json
import os
import secrets
from pathlib import Path
from typing import TypeVar

import msgspec

from tenantbleed.model.errors import UsageError
from tenantbleed.plan.documents import unique_keys

_Stored = TypeVar("_Stored")


def decode_stored(text: str, kind: type[_Stored], newest: int, path: Path, noun: str, mend: str) -> _Stored:
    """`newest` is the latest format that this release reads. `mend` says what to do about a bad file."""
    try:
        raw = json.loads(text, object_pairs_hook=unique_keys)
    except (ValueError, RecursionError) as error:
        cause = "it is nested too deeply" if isinstance(error, RecursionError) else error
        what = f"is damaged, or is not JSON ({cause})" if text.strip() else "is empty"
        raise UsageError(f"{path}: {what}. {mend}") from None
    found = raw.get("format") if isinstance(raw, dict) else None
    if type(found) is int and not 1 <= found <= newest:
        why = (
            f"is newer than format {newest}. Upgrade tenantbleed." if found > 0 else f"does not exist. {mend}"
        )
        raise UsageError(f"{path}: has format {found}, which {why}")
    try:
        return msgspec.convert(raw, kind, str_keys=True)
    except (ValueError, msgspec.ValidationError) as error:
        cause = ascii(str(error))[1:-1][:300]
        raise UsageError(f"{path}: is damaged, or is not {noun}: {cause}. {mend}") from None


def write_atomically(path: Path, data: bytes) -> None:
    """Replace `path` with `data`. If that fails, as on a full disk, the old file stands alone."""
    # Not mkstemp, whose mode 0600 would hide reports from a CI job's other users.
    temporary = path.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        with temporary.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    except BaseException as error:
        with contextlib.suppress(OSError):
            temporary.unlink()
        if isinstance(error, OSError):
            error.filename, error.filename2 = os.fspath(path), None
        raise
