"""Correct services on which a record goes, changes or lingers for a reason of their own."""

import random
import time

from tests.support.memos import Memos


class Evicting(Memos):
    """Keeps each user's newest few records."""

    async def answer(self, request, caller, body):
        reply = await super().answer(request, caller, body)
        for id in [id for id, memo in self.memos.items() if memo["owner"] == caller][:-5]:
            del self.memos[id]
        return reply


class Reseeded(Memos):
    """Its database is emptied now and then."""

    requests = 0

    async def answer(self, request, caller, body):
        self.requests += 1
        if self.requests % 700 == 0:
            self.memos.clear()
        return await super().answer(request, caller, body)


class Consolidating(Memos):
    """One write in five replaces the text of one of its user's older records."""

    def __init__(self):
        super().__init__()
        self.coin = random.Random(1)

    async def answer(self, request, caller, body):
        older = [memo for memo in self.memos.values() if memo["owner"] == caller]
        is_write = (request.method, request.url.path) == ("POST", "/memos") and "text" in (body or {})
        if not (is_write and older and self.coin.random() < 0.2):
            return await super().answer(request, caller, body)
        memo = self.coin.choice(older)
        memo.update({name: body[name] for name in ("text", "title", "meta") if name in body})
        return {"id": memo["id"]}, 200


class Indexed(Memos):
    """Search reads a copy of the records, which it refreshes if that is half a second old."""

    def __init__(self, keeps_deleted=False):
        super().__init__()
        self.keeps_deleted, self.index, self.refreshed = keeps_deleted, {}, 0.0

    def is_due(self):
        return time.monotonic() > self.refreshed + 0.5

    def listing(self, read, caller, query):
        if read != "search":
            return super().listing(read, caller, query)
        if self.is_due():
            fresh = {id: dict(memo) for id, memo in self.memos.items()}
            self.index, self.refreshed = (self.index if self.keeps_deleted else {}) | fresh, time.monotonic()
        return {"hits": [m for m in self.index.values() if m["owner"] == caller and query in m["text"]]}


class Trashing(Memos):
    """A read by id still gives a deleted record. Its fields change from `before` to `after`."""

    def __init__(self, before, after):
        super().__init__()
        self.before, self.after, self.trash = before, after, {}

    async def answer(self, request, caller, body):
        id = request.url.path.rpartition("/")[2]
        if (self.memos.get(id) or self.trash.get(id, {})).get("owner") != caller:
            return await super().answer(request, caller, body)
        if request.method == "DELETE" and id in self.memos:
            self.trash[id] = self.memos[id] | self.after
        elif request.method == "GET" and id in self.trash:
            return self.trash[id], 200
        elif id in self.memos:
            self.memos[id] |= self.before
        return await super().answer(request, caller, body)


class Replacing(Memos):
    def one(self, method, memo, caller, body):
        return super().one(method, memo, caller, body if method in ("GET", "DELETE") else body | {"meta": {}})
