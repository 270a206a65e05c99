"""Replay files on disk."""

import json
from pathlib import Path
from typing import Any

import msgspec

from tenantbleed.model.errors import UsageError
from tenantbleed.model.replay_file import REPLAY_FORMAT, ReplayFile
from tenantbleed.plan.textfile import read_text
from tenantbleed.replay.checking import flaws
from tenantbleed.report.files import decode_stored, write_atomically

LARGEST_FILE = 4 << 20


def write_replay(path: Path, file: ReplayFile) -> None:
    write_atomically(path, f"{_laid_out(json.loads(msgspec.json.encode(file)), 0)}\n".encode())


def read_replay(path: Path) -> ReplayFile:
    return parse_replay(read_text(path, LARGEST_FILE), path)


def parse_replay(text: str, path: Path = Path("the file")) -> ReplayFile:
    mend = "Name a file from a run's replays/ folder."
    file = decode_stored(text, ReplayFile, REPLAY_FORMAT, path, "a replay file", mend)
    if flaw := next(flaws(file), None):
        raise UsageError(f"{path}: is damaged: {flaw}.")
    return file


def _laid_out(value: Any, depth: int) -> str:
    """Indented, but with each step, fixture and principal on one line."""
    inner = list(value.values()) if isinstance(value, dict) else value
    if isinstance(value, dict) and any(map(_lists_objects, inner)):
        lines = [f"{json.dumps(key)}: {_laid_out(item, depth + 1)}" for key, item in value.items()]
    elif _lists_objects(value):
        lines = [_laid_out(item, depth + 1) for item in value]
    else:
        return json.dumps(value)
    opening, closing = "{}" if isinstance(value, dict) else "[]"
    margin = "\n" + "  " * depth
    return f"{opening}{margin}  " + f",{margin}  ".join(lines) + margin + closing


def _lists_objects(value: Any) -> bool:
    return isinstance(value, list) and any(isinstance(item, dict) for item in value)
