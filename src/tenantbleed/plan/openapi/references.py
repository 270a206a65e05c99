"""Following `$ref`, within a document and to the files beside it. Nothing is ever fetched."""

import re
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from tenantbleed.model.errors import UsageError
from tenantbleed.plan.documents import Limits, read_document

LIMITS = Limits(size=16 * 1024 * 1024, depth=100, values=2_000_000)

_MOST_FILES = 5000


class _Home(NamedTuple):
    document: Any
    file: Path | None


class References:
    def __init__(self) -> None:
        self._homes: dict[int, _Home] = {}  # of each table that has a `$ref`, by its id
        self._files: dict[Path, Any] = {}
        self._folder: Path | None = None
        self.unresolved: set[str] = set()

    def read(self, file: Path) -> Any:
        """The first file that is read gives the folder which references may not leave."""
        real = file.parent.resolve() / file.name
        self._folder = self._folder or real.parent
        if real not in self._files:
            if len(self._files) >= _MOST_FILES:
                raise UsageError(
                    f"{file}: the description has over {_MOST_FILES:,} files. Bundle it into one."
                )
            self._files[real] = self.adopt(read_document(file, LIMITS), real)
        return self._files[real]

    def adopt(self, document: Any, file: Path | None = None) -> Any:
        """Notes that the references inside `document` start from it."""
        home, queue = _Home(document, file), [document]
        for node in queue:
            if isinstance(node, dict) and "$ref" in node:
                self._homes[id(node)] = home
            inside = node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()
            queue += [each for each in inside if isinstance(each, dict | list)]
        return document

    def target(self, node: dict[str, Any]) -> Any:
        """What the node's `$ref` points at, or None."""
        name, _, pointer = node["$ref"].partition("#")
        found, file = self._homes.get(id(node), (None, None))
        if name:
            found = self._beside(file, unquote(name))
        for part in pointer.split("/")[1:]:
            key = unquote(part).replace("~1", "/").replace("~0", "~")
            if isinstance(found, list) and re.fullmatch("[0-9]{1,9}", key):
                found = found[int(key)] if int(key) < len(found) else None
            else:
                found = found.get(key) if isinstance(found, dict) else None
        if found is None or pointer[:1] not in ("", "/"):
            self.unresolved.add(node["$ref"])
            return None
        return found

    def _beside(self, file: Path | None, name: str) -> Any:
        """A file elsewhere on the disk could put its secrets into requests, as examples."""
        if not file or not self._folder or re.match(r"[A-Za-z][\w+.-]*:|/", name):
            return None
        try:
            other = (file.parent / name).resolve()
            is_beside = other.is_relative_to(self._folder) and other.is_file()
        except (OSError, ValueError, RuntimeError):
            return None
        return self.read(other) if is_beside else None
