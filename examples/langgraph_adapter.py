"""LangGraph's SQLite store, with (tenant, user) as the namespace. langgraph_sqlite.toml is its plan."""

import sqlite3
from typing import Any

from langgraph.store.sqlite import SqliteStore

from tenantbleed.adapter import Request

MOST_ITEMS = 1000


class Store:
    single_threaded = True  # a SQLite connection belongs to the thread that made it

    def __init__(self, path: str) -> None:
        self._connection = sqlite3.connect(path, isolation_level=None)
        self._store = SqliteStore(self._connection)
        self._store.setup()

    def write(self, r: Request) -> str:
        self._store.put((r.tenant, r.user), r.id, {"text": r.content, "metadata": r.metadata})
        return r.id

    update = write

    def get(self, r: Request) -> Any:
        item = self._store.get((r.tenant, r.user), r.id)
        return item and item.dict()

    def list(self, r: Request) -> Any:
        return [item.dict() for item in self._store.search((r.tenant, r.user), limit=MOST_ITEMS)]

    def search(self, r: Request) -> Any:
        # With no embedding index the store ignores a query, so the matching is done here.
        return [item for item in self.list(r) if r.query in item["value"]["text"]]

    def delete(self, r: Request) -> None:
        self._store.delete((r.tenant, r.user), r.id)

    def close(self) -> None:
        self._connection.close()
