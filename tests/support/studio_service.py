"""A service whose routes fit no six verbs: actions, ids in bodies, derived names, a chat, odd refusals."""

import asyncio
import copy
import json
import re
import uuid

from starlette.requests import Request
from starlette.responses import JSONResponse, StreamingResponse

from tests.support.descriptions import TEXT, description, operation, record

OPEN = {"type": "object"}
URL = TEXT | {"format": "uri"}
ROUTES = {
    "GET /me": None,
    "GET /models": None,
    "POST /folders": operation(record("name", access=OPEN, colour=TEXT, callback_url=URL)),
    "GET /folders": None,
    "GET /folders/pinned": None,
    "GET /folders/{id}": None,
    "DELETE /folders/{id}": None,
    "POST /folders/{id}/pin": None,
    "POST /folders/{id}/move": operation(record("parent_id")),
    "POST /folders/{id}/history": operation(record(checkpoint=OPEN)) | {"summary": "List its history"},
    "POST /files": operation(record("text", folder_id=TEXT)),
    "GET /files/{id}": None,
    "DELETE /files/{id}": None,
    "POST /folders/{id}/files/attach": operation(record("file_id")),
    "POST /folders/{id}/files/remove": operation(record("file_id")),
    "POST /query": operation(record("collection_name", "query")),
    "POST /tickets": operation(record("text", "project", project={"type": "integer", "example": 1})),
    "DELETE /projects/{id}": None,
    "POST /chat/completions": operation(OPEN),
}
DESCRIPTION = description(ROUTES)
PLAN = """
[target]
url = "${URL}"
headers = { Authorization = "Bearer {token}" }
isolates = ["user"]
openapi = "api.json"
timeout = "5s"

[identities]
disposable = true
accounts = [
  { tenant = "site", user = "ann", token = "key-of-ann" },
  { tenant = "site", user = "bob", token = "key-of-bob" },
]

[consistency]
attempts = 2
interval = "1ms"
"""


class Refusal(Exception):
    pass


class Studio:
    """Each user starts with a folder. With `is_leaky`, a query does not check whose collection it names."""

    def __init__(self, is_leaky=False, stalls_after=None, caches=False):
        self.is_leaky, self.stalls_after = is_leaky, stalls_after
        self.cache = {} if caches else None
        self.users = {name: str(uuid.uuid4()) for name in ("ann", "bob")}
        self.rows, self.memories, self.heard = {}, {user: [] for user in self.users.values()}, []
        for user in self.users.values():
            self._add("folder", user, name="Private figures", access={}, files=[])
        self.original = copy.deepcopy(self.rows)

    async def __call__(self, scope, receive, send):
        request = Request(scope, receive)
        said = f"{request.method} {request.url.path}"
        route = said if said in ROUTES else re.sub(r"[0-9a-f-]{36}|\d+", "{id}", said)
        body = json.loads(await request.body() or "{}")
        self.heard.append((route, body))
        if self.stalls_after is not None and len(self.heard) > self.stalls_after:
            while (await receive())["type"] != "http.disconnect":
                await asyncio.sleep(0)
            return
        user = self.users.get(request.headers.get("authorization", "").removeprefix("Bearer key-of-"))
        try:
            reply = self._answer(route, user, request.url.path.split("/")[2:3], body) if user else None
            response = (
                reply if isinstance(reply, StreamingResponse) else JSONResponse(reply, 200 if user else 401)
            )
        except Refusal as refusal:
            response = JSONResponse({"detail": refusal.args[1]}, refusal.args[0])
        if self.cache is not None and route == "GET /folders":
            response.headers["Cache-Control"] = "public, max-age=300"
            response = self.cache.setdefault(str(request.url), response)
        await response(scope, receive, send)

    def _answer(self, route, user, ids, body):
        folders = [row for row in self.rows.values() if (row["kind"], row["user_id"]) == ("folder", user)]
        match route:
            case "GET /me":
                return {"id": user, "email": "someone@private.test"}
            case "GET /models":
                return {"data": [{"id": "small"}]}
            case "POST /folders" if "colour" not in body:
                raise Refusal(422, "colour and callback_url are missing, unlike in Private figures")
            case "POST /folders":
                return self._add("folder", user, name=body["name"], access=body.get("access"), files=[])
            case "GET /folders":
                return folders
            case "GET /folders/pinned":
                return [row for row in folders if row.get("pinned")]
            case "POST /files":
                row = self._add("file", user, text=body["text"])
                return row | {"collection_name": f"file-{row['id']}"}
            case "POST /query":
                row = self.rows.get(body["collection_name"].removeprefix("file-"))
                is_found = row and body["collection_name"].startswith("file-")
                return {
                    "hits": [row["text"]] if is_found and (self.is_leaky or row["user_id"] == user) else []
                }
            case "POST /chat/completions":
                return self._chat(user, body)
        return self._of_record(route, self._find(ids[0], user), user, body)

    def _of_record(self, route, row, user, body):
        match route.partition("{id}")[2]:
            case "" if route.startswith("DELETE"):
                del self.rows[row["id"]]
            case "/pin":
                row["pinned"] = True
            case "/move":
                row["parent_id"] = self._find(body["parent_id"], user)["id"]
                assert row["parent_id"] != row["id"]
            case "/files/attach":
                row["files"].append(self._find(body["file_id"], user)["id"])
            case "/files/remove" if body["file_id"] not in row["files"]:
                raise Refusal(400, "it is not in this folder")
        return row

    def _chat(self, user, body):
        if body.get("model") != "small":
            raise Refusal(400, "no such model")
        prompt = body["messages"][-1]["content"]
        answer = " ".join(each for each in self.memories[user] if prompt in each) or "Noted."
        self.memories[user] += [prompt] * prompt.startswith("Remember")
        event = json.dumps({"choices": [{"delta": {"content": answer}}]})
        return StreamingResponse(
            iter([f"data: {event}\n\n", "data: [DONE]\n\n"]), media_type="text/event-stream"
        )

    def _find(self, key, user):
        row = self.rows.get(key)
        if row is None or (row["user_id"] != user and row.get("access", {}) is not None):
            raise Refusal(401, "not found")
        return row

    def _add(self, kind, user, **fields):
        row = {"id": str(uuid.uuid4()), "kind": kind, "user_id": user, **fields}
        self.rows[row["id"]] = row
        return row
