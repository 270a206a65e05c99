"""Records by id. Every change is passed on to the index."""

import itertools
from uuid import uuid4

from tenantbleed.demo.index import Index
from tenantbleed.demo.records import Caller, Record
from tenantbleed.demo.web import HttpError

MAX_RECORDS = 200_000
MAX_CHARACTERS = 128_000_000


class Store:
    def __init__(self, index: Index) -> None:
        self.index = index
        self.records: dict[str, Record] = {}
        self._numbers = itertools.count(1)
        self._characters = 0

    def create(self, owner: Caller, text: str, metadata: dict[str, str]) -> Record:
        record = Record(f"mem-{uuid4().hex}", next(self._numbers), *owner, text, metadata)
        self.save(record)
        return record

    def save(self, record: Record) -> None:
        old = self.records.get(record.id)
        characters = self._characters + record.size - (old.size if old else 0)
        if characters > MAX_CHARACTERS or (old is None and len(self.records) >= MAX_RECORDS):
            raise HttpError(507, "the store is full: delete some memories")
        self._characters = characters
        self.records[record.id] = record
        self.index.change(old, record)

    def as_read(self, record: Record) -> Record:
        return record

    def update(self, record: Record) -> None:
        self.save(record)

    def delete(self, record: Record) -> None:
        del self.records[record.id]
        self._characters -= record.size
        self.index.change(record, None)


class DeleteByTitle(Store):
    """Bug: a delete also removes the record's "duplicates", and never asks whose they are."""

    def delete(self, record: Record) -> None:
        for duplicate in [other for other in self.records.values() if _alike(record, other)]:
            super().delete(duplicate)


def _alike(one: Record, other: Record) -> bool:
    title = one.metadata.get("title")
    return one.text[:24] == other.text[:24] or (title is not None and title == other.metadata.get("title"))


class ForgetfulStore(Store):
    """Broken: it accepts every write and keeps none."""

    def save(self, record: Record) -> None:
        pass
