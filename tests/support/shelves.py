"""Shelves of files, with actions, optional ids and existing records. Each quirk is a fault, or awkward."""

import itertools
import time
import uuid
import zlib
from collections import Counter

from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route

BULLETIN = "5d1c0c1e-8a37-4d52-9b0e-6f3a7c2d9e41"
PLAN = """
[target]
url = "URL"
headers = { Authorization = "Bearer {token}" }
isolates = ["tenant"]

[identities]
accounts = [{ tenant = "a", user = "ann", token = "ann" }, { tenant = "b", user = "bob", token = "bob" }]

[consistency]
attempts = 3
interval = "20ms"

[resources.file.ops]
write.request = "POST /files"
write.json = { text = "{content}" }
write.id = "id"
write.error = "errors"
write.slots = { "body.owner" = "{user}" }
get = { request = "GET /files/{id}", records = "{id: id, content: text}" }
list = { request = "GET /files", records = "items[].{id: id, content: text}" }
delete = { request = "DELETE /files/{id}" }
star = { request = "POST /files/{id}/star", changes = true }
mail = { request = "POST /files/{id}/mail", changes = true }
copy = { request = "POST /files/{id}/copy", changes = true }
origin = { request = "GET /files/{id}/origin" }
sums = { request = "GET /files/{id}/sums" }

[resources.shelf.ops]
write = { request = "POST /shelves", json = { text = "{title}" }, id = "id", error = "errors" }
get = { request = "GET /shelves/{id}", records = "{id: id, content: text}" }
delete = { request = "DELETE /shelves/{id}" }
put = { request = "POST /shelves/{id}/put", json = { file = "{file.id}" }, changes = true }
drop = { request = "POST /shelves/{id}/drop", json = { file = "{file.id}" }, changes = true, after = ["put"] }
rename.request = "POST /shelves/{id}/rename"
rename.json = {}
rename.changes = true
rename.slots = { "body.also[0].id" = "{file.id}", "body.also[0].text" = "{content}" }
send = { request = "POST /shelves/{id}/send", json = { file = "{file.id}" }, changes = true }
digest = { request = "POST /shelves/{id}/digest", json = {}, slots = { "body.also[0].id" = "{file.id}" } }
"""


class Shelves:
    busy_turn = 0

    def __init__(self, *quirks):
        self.quirks, self.rows, self._ticks = set(quirks), {}, itertools.count()
        self.asked = Counter()
        for user, place in (("ann", "Lisbon office"), ("bob", "Tartu depot")):
            self._add("files", user, f"a customer's file of {user}", origin=place, is_customers=True)
        paths = ("/{kind}", "/{kind}/{id}", "/{kind}/{id}/{action}")
        self.app = Starlette(
            routes=[Route(path, self._serve, methods=["GET", "POST", "DELETE"]) for path in paths]
        )

    def _add(self, kind, owner, text, **more):
        row = {
            "id": str(uuid.uuid4()),
            "kind": kind,
            "owner": owner,
            "text": text,
            "starred": False,
            "files": [],
        }
        self.rows[row["id"]] = row | {"made": time.monotonic()} | more
        return self.rows[row["id"]]

    def _find(self, record_id, user, fault):
        row = self.rows.get(record_id)
        return row if row and (row["owner"] == user or fault in self.quirks) else None

    def _shown(self, row):
        shown = {name: row[name] for name in ("id", "text", "starred", "files")}
        if "counts-views" in self.quirks:
            shown["views"] = next(self._ticks)
        if "indexes-late" in self.quirks:  # it takes as long as one request to another route
            shown["status"] = "ready" if row.get("is_indexed") else "pending"
        if "marks-seen" in self.quirks:
            shown["seen"] = row.get("seen", False)
        return shown

    async def _serve(self, request):
        user, names = request.headers.get("authorization", "").removeprefix("Bearer "), request.path_params
        body = await request.json() if await request.body() else {}
        for row in self.rows.values() if "indexes-late" in self.quirks else ():
            row["is_indexed"] = (
                row.get("is_indexed") or "action" in names or time.monotonic() > row["made"] + 0.04
            )
        if names["kind"] == "news":
            status, reply = 200, self._news(user, request.query_params.get("file"))
        elif "id" in names:
            status, reply = self._act(request.method, user, names["id"], names.get("action"), body)
        elif request.method == "POST" and "is-typed" in self.quirks and body.keys() - {"text", "owner"}:
            status, reply = 200, {"errors": ["An unexpected error occurred."]}
        elif request.method == "POST":
            owner = body.get("owner", user) if "trusts-owner" in self.quirks else user
            status, reply = 201, self._shown(self._add(names["kind"], owner, body["text"]))
        else:
            is_listed = lambda row: row["owner"] == user or ("legacy" in self.quirks and "origin" in row)  # noqa: E731
            rows = [row for row in self.rows.values() if row["kind"] == names["kind"] and is_listed(row)]
            status, reply = 200, {"items": [self._shown(row) for row in rows]}
        return JSONResponse(
            reply, 500 if status == 404 and "action" in names and "crashes" in self.quirks else status
        )

    def _news(self, user, file):
        """A bulletin reaches the second reader late. With `open-news`, a file gives its owner's."""
        reader = row["owner"] if (row := self._find(file, user, "open-news")) else user
        self.asked[user] += 1
        is_late = self.asked[user] == 1 and len(self.asked) == 2
        return {
            "for": f"Subscriber {zlib.crc32(reader.encode())}",
            "bulletins": [] if is_late else [BULLETIN],
        }

    def _act(self, method, user, record_id, action, body):
        if action == "sums" and "drifts" in self.quirks:
            # One file in three is busy, and another's counts as idle.
            row = self._find(record_id, user, "")
            if row and "origin" not in row and "turn" not in row:
                row["turn"] = next(self._ticks) % 3
            is_busy = row and row.get("turn") == self.busy_turn
            return 200, {"queued": 2 if is_busy else 1}
        if action == "send" and "sends-as-owner" in self.quirks:  # it checks only that the two go together
            owners = {self.rows.get(each, {}).get("owner") for each in (record_id, body["file"])}
            return 200 if len(owners) == 1 else 404, {}
        if not (row := self._find(record_id, user, f"open-{action}")):
            return 404, {}
        named = body.get("file") or next((each["id"] for each in body.get("also", ())), None)
        if not (file := self._find(named, user, f"{action}-any-file")) and named:
            return 404, {}
        match action or method:
            case "DELETE":
                del self.rows[record_id]
            case "GET":
                shown = self._shown(row)
                if "marks-seen" in self.quirks:
                    row["seen"] = True
                return 200, shown
            case "star":
                row["starred"] = True
            case "copy":
                self._add("files", user, row["text"])
            case "origin":
                if row["owner"] != user and "origin" not in row:
                    return 404, {}  # only rows from before a migration lack the check
                return 200, {"place": row.get("origin", "the web form")}
            case "sums":
                return 200, {"crc": zlib.crc32(row["text"].encode()) % 100_000}
            case "put":
                row["files"] = [*row["files"], named]
            case "drop":
                row["files"] = [each for each in row["files"] if each != named]
                if file["owner"] != user:
                    del self.rows[named]
                    return 400, {}
            case "rename" if file:
                file["text"] = body["also"][0].get("text", file["text"])
            case "digest":
                return 200, {"texts": [each["text"] for each in (row, file) if each]}
        return 200, {}
