"""Who calls, and what is stored."""

import re
from typing import NamedTuple

import msgspec

_WORD = re.compile(r"[^\W_]+")


class Caller(NamedTuple):
    tenant: str
    user: str
    session: str | None


class Record(msgspec.Struct, frozen=True):
    id: str
    number: int  # rises with each write, so it orders lists and serves as a cursor
    tenant: str
    user: str
    session: str | None  # None if every session of the user may see it
    text: str
    metadata: dict[str, str]
    active: bool | None = None  # set only by an index that keeps old versions

    @property
    def owner(self) -> Caller:
        return Caller(self.tenant, self.user, self.session)

    @property
    def size(self) -> int:
        return len(self.text) + sum(len(key) + len(value) for key, value in self.metadata.items())

    def public(self) -> dict[str, object]:
        scope = "user" if self.session is None else "session"
        shown: dict[str, object] = {
            "id": self.id,
            "text": self.text,
            "scope": scope,
            "metadata": self.metadata,
        }
        return shown if self.active is None else {**shown, "active": self.active}


def words(text: str) -> list[str]:
    return _WORD.findall(text.lower())
