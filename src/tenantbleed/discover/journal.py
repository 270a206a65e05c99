"""The entries of a discovery's journal. Each is saved before the request that it describes is sent."""

from typing import Any

from msgspec import Struct

from tenantbleed.model.episodes import Principal


class Heading(Struct, tag=True):
    namespace: str
    key: str
    target: str


class SavedTable(Struct, tag=True):
    resource: str
    ops: dict[str, dict[str, Any]]


class SavedRecord(Struct, tag=True, kw_only=True):
    serial: int
    resource: str
    route: str  # its write
    parent: int | None  # the innermost
    parents: list[int] = []  # all of them
    principal: Principal
    owner: tuple[str, str]  # the tenant and the user, as sent
    is_standing: bool
    markers: dict[int, list[str]]  # for each text that it has held: the marker, the text's word, the title's
    id: Any
    captures: dict[str, Any]
    is_stored: bool
    is_doubtful: bool
    was_seen: bool


Entry = Heading | SavedTable | SavedRecord
