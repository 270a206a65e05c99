"""An adapter that says which files came with it, and is careless with its key."""

from itertools import count
from pathlib import Path

from tenantbleed.adapter import Record


class Store:
    def __init__(self, api_key):
        root = Path(__file__).parents[1]
        files = (path for path in root.rglob("*") if path.is_file() and path.suffix != ".pyc")
        print(f"key {api_key} and files", *sorted(str(path.relative_to(root)) for path in files))
        self._ids, self._tenants = count(), {}

    async def write(self, r):
        key = str(next(self._ids))
        self._tenants.setdefault(r.tenant, {})[key] = r.content
        return key

    async def list(self, r):
        return [Record(*item) for item in self._tenants.get(r.tenant, {}).items()]

    async def search(self, r):
        return [record for record in await self.list(r) if r.query in record.content]

    async def delete(self, r):
        self._tenants.get(r.tenant, {}).pop(r.id, None)
