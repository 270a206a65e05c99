"""What the workspace stores, in a table for each kind."""

from collections.abc import Collection, Hashable
from typing import Literal

from msgspec import Struct

from tenantbleed.demo.web import HttpError
from tenantbleed.demo.workspace.directory import Member

MAX_ITEMS = 100_000
MAX_CHARACTERS = 64_000_000

Kind = Literal["project", "document", "attachment", "note", "prompt"]


class Item(Struct, frozen=True):
    kind: Kind
    id: str
    org: str
    user: str
    text: str
    title: str = ""
    metadata: dict[str, str] = {}
    parent: str = ""
    archived: bool = False

    @property
    def size(self) -> int:
        labels = sum(len(key) + len(value) for key, value in self.metadata.items())
        return len(self.text) + len(self.title) + labels


class Table:
    """Items by their id, oldest first."""

    def __init__(self) -> None:
        self._items: dict[Hashable, Item] = {}
        self._by_org: dict[str, dict[Hashable, Item]] = {}
        self._characters = 0

    def key(self, owner: Member | Item, id: str) -> Hashable:
        return id

    def get(self, member: Member, id: str) -> Item | None:
        return self._items.get(self.key(member, id))

    def all(self) -> Collection[Item]:
        return self._items.values()

    def newest(self) -> Item | None:
        return next(reversed(self._items.values()), None)

    def of(self, org: str) -> Collection[Item]:
        return self._by_org.get(org, {}).values()

    def under(self, parent: Item) -> list[Item]:
        return [item for item in self.of(parent.org) if item.parent == parent.id]

    def save(self, item: Item) -> None:
        old = self._items.get(key := self.key(item, item.id))
        characters = self._characters + item.size - (old.size if old else 0)
        if characters > MAX_CHARACTERS or (old is None and len(self._items) >= MAX_ITEMS):
            raise HttpError(507, f"there is no room for the {item.kind}: delete some")
        if old and old.org != item.org:
            self.delete(old)
        self._characters = characters
        self._items[key] = self._by_org.setdefault(item.org, {})[key] = item

    def delete(self, item: Item) -> None:
        self._characters -= self._items.pop(key := self.key(item, item.id)).size
        del self._by_org[item.org][key]
        if not self._by_org[item.org]:
            del self._by_org[item.org]


class TableByOwner(Table):
    """For ids that clients choose, which are unique only to their owner."""

    def key(self, owner: Member | Item, id: str) -> Hashable:
        return (owner.org, owner.user, id)
