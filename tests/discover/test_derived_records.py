"""A store that wraps every reply, splits documents into chunks, and attaches documents by their path."""

import copy
import uuid

import pytest
from starlette.requests import Request
from starlette.responses import JSONResponse

from tests.discover.test_discover import run
from tests.support.descriptions import description, operation, record, save
from tests.support.notes_service import on_thread
from tests.support.runs import run_here
from tests.support.studio_service import PLAN

USERS = {name: str(uuid.uuid4()) for name in ("ann", "bob")}
ROUTES = {
    "GET /users/me": None,
    "GET /users/{user_id}/documents": None,
    "POST /documents": operation(record("text")),
    "POST /binders": operation(record("text")),
    **dict.fromkeys(f"{m} /{kind}/{{id}}" for m in ("GET", "DELETE") for kind in ("documents", "binders")),
    "GET /documents/{id}/chunks": None,
    "DELETE /chunks/{id}": None,
    "POST /binders/{id}/documents/{document_id}": {"summary": "Add a document"},
}


class Library:
    """`unguarded` is the kind of request that takes anyone's id."""

    def __init__(self, unguarded):
        self.unguarded, self.rows = unguarded, {}
        for user in USERS:
            self._add("documents", user, f"The will of {user}")

    def _add(self, kind, owner, text, parent=None):
        row = {"id": str(uuid.uuid4()), "text": text, "attached": []}
        self.rows[row["id"]] = (kind, owner, parent, row)
        if kind == "documents":
            self._add("chunks", owner, text, row["id"])
        return row

    def _find(self, kind, key, user, use=""):
        found, owner, _, row = self.rows.get(key, (None,) * 4)
        return row if found == kind and (owner == user or use == self.unguarded) else None

    async def __call__(self, scope, receive, send):
        request = Request(scope, receive)
        user = request.headers.get("authorization", "").removeprefix("Bearer key-of-")
        body = await request.json() if await request.body() else {}
        reply = self._answer(request.method, user, body, *request.url.path.split("/")[1:]) if user else None
        await JSONResponse({"results": reply}, 404 if reply is None else 200)(scope, receive, send)

    def _answer(self, method, user, body, kind, key=None, inner=None, other=None):
        if kind == "users":
            owner = {key: name for name, key in USERS.items()}.get(key)
            listed = [row for found, by, _, row in self.rows.values() if (found, by) == ("documents", owner)]
            may_list = owner == user or (owner and self.unguarded == "list")
            return {"id": USERS[user]} if key == "me" else listed if may_list else None
        if key is None:
            return self._add(kind, user, body["text"])
        if (row := self._find(kind, key, user, f"{method} {kind}")) is None:
            return None
        if method == "DELETE":
            self.rows = {k: each for k, each in self.rows.items() if key not in (k, each[2])}
        elif other and (document := self._find(inner, other, user, "attach")):
            row["attached"].append(document["text"])
        elif inner:
            return None if other else [each for _, _, parent, each in self.rows.values() if parent == key]
        return row


@pytest.mark.parametrize(
    ("unguarded", "leaking"),
    [
        (None, set()),
        ("list", {"GET /users/{user_id}/documents"}),
        ("attach", {"POST /binders/{binder.id}/documents/{id}"}),
        ("DELETE chunks", {"DELETE /chunks/{document_chunk_id}"}),
    ],
)
def test_every_id_that_a_reply_gives_is_crossed(tmp_path, monkeypatch, unguarded, leaking):
    save(tmp_path, description(ROUTES))
    (tmp_path / "start.toml").write_text(PLAN)
    library, plan = Library(unguarded), tmp_path / "api.toml"
    before = copy.deepcopy(library.rows)
    with on_thread(library) as service:
        monkeypatch.setenv("URL", service.url)
        run(f"--out={plan}", plan=str(tmp_path / "start.toml"))
        scenarios = ("user-isolation", "cross-mutation")
        report = run_here(plan, scenarios=scenarios, interleavings=("turns",), duration=0.0, workers=1)
    assert library.rows == before
    assert {route for each in report.findings for route in each.routes} == leaking
