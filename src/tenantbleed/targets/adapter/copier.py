"""Whatever an adapter returns, copied into plain data that can be scanned."""

import dataclasses
from collections.abc import Iterable, Mapping
from enum import Enum
from typing import Any
from uuid import UUID

_DEEPEST = 100


class Copier:
    """`whole` turns False once its copies pass `limit`, in bytes roughly, or one is nested too deeply."""

    def __init__(self, limit: int) -> None:
        self.whole = True
        self._room = limit
        self._ancestors: set[int] = set()

    def copy(self, value: Any) -> Any:
        self._room -= 8
        self.whole &= self._room >= 0
        if value is None or type(value) in (bool, int, float):
            return value
        if isinstance(value, Enum):
            return self.copy(value.value)
        if isinstance(value, bytes | bytearray | memoryview):
            return self._text(bytes(value).decode(errors="replace"))
        if isinstance(value, str | UUID):
            return self._text(str(value))
        if id(value) in self._ancestors:
            return None
        if len(self._ancestors) >= _DEEPEST:
            self.whole = False
            return None
        self._ancestors.add(id(value))
        copied = self._copy_container(value)
        self._ancestors.remove(id(value))
        return copied

    def _copy_container(self, value: Any) -> Any:
        fields = value if isinstance(value, Mapping) else _declared_fields(value)
        if fields is None and isinstance(value, Iterable):
            return [self.copy(item) for item in self._while_room(value)]
        fields = _public_attributes(value) if fields is None else fields
        if not fields and not isinstance(value, Mapping):
            return self._text(str(value))
        return {self._text(str(key)): self.copy(item) for key, item in self._while_room(fields.items())}

    def _while_room(self, items: Iterable[Any]) -> Iterable[Any]:
        for item in items:
            if self._room < 0:
                return
            yield item

    def _text(self, text: str) -> str:
        if len(text) > self._room:
            self.whole, text = False, text[: max(self._room, 0)]
        self._room -= len(text)
        return text if text.isascii() else text.encode(errors="replace").decode()


def _declared_fields(value: Any) -> Mapping[str, Any] | None:
    if dataclasses.is_dataclass(value):
        names = [field.name for field in dataclasses.fields(value)]
        return {name: getattr(value, name, None) for name in names if not name.startswith("_")}
    for method in ("model_dump", "_asdict"):  # pydantic's models, named tuples and database rows
        if callable(dump := getattr(value, method, None)):
            return dict(dump())
    return None


def _public_attributes(value: Any) -> Mapping[str, Any]:
    """Private ones often point back at the whole store, which the caller was not given."""
    slots = [name for kind in type(value).__mro__ for name in getattr(kind, "__slots__", ())]
    names = [*getattr(value, "__dict__", ()), *slots]
    return {name: getattr(value, name) for name in names if not name.startswith("_") and hasattr(value, name)}
