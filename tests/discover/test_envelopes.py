"""No id in a reply is lost, be it in an envelope or under another name."""

import tomllib
import uuid

from starlette.requests import Request
from starlette.responses import JSONResponse

from tests.discover.test_discover import run
from tests.support.descriptions import description, operation, record, save
from tests.support.notes_service import on_thread
from tests.support.studio_service import PLAN

ROUTES = {
    "POST /notes": operation(record("text")),
    "GET /notes/{id}": None,
    "DELETE /notes/{id}": None,
    "POST /notes/{id}/clone": None,
    "POST /notes/{id}/merge": operation(record("other_note_id")),
}


class Wrapped:
    """A note cannot be merged into itself, so a merge needs the id that a clone gives."""

    def __init__(self):
        self.notes = {}

    async def __call__(self, scope, receive, send):
        request = Request(scope, receive)
        notes = self.notes.setdefault(request.headers.get("authorization"), {})
        key, _, action = request.url.path.removeprefix("/notes").strip("/").partition("/")
        note = notes.get(key) if key else await request.json()
        if note and (not key or action == "clone"):
            note = note | {"id": str(uuid.uuid4())}
            notes[note["id"]] = note
        elif action == "merge" and (await request.json())["other_note_id"] not in notes.keys() - {key}:
            note = None
        elif request.method == "DELETE":
            notes.pop(key, None)
        await JSONResponse({"data": note}, 200 if note else 404)(scope, receive, send)


def test_the_id_that_an_action_gives_is_kept_from_inside_the_writes_envelope(tmp_path, monkeypatch):
    save(tmp_path, description(ROUTES))
    (tmp_path / "start.toml").write_text(PLAN)
    with on_thread(Wrapped()) as service:
        monkeypatch.setenv("URL", service.url)
        run(f"--out={tmp_path / 'api.toml'}", plan=str(tmp_path / "start.toml"))
    ops = tomllib.loads((tmp_path / "api.toml").read_text())["resources"]["note"]["ops"]
    assert (ops["clone"]["capture"], ops["merge"]["after"]) == ({"note_id": "data.id"}, ["clone"])


PARTS = {
    "POST /notes": operation(record("text")),
    "GET /notes/{id}": None,
    "DELETE /notes/{id}": None,
    "POST /notes/{id}/restore": operation(record("version_id")),
    "GET /notes/{id}/history": None,
    "GET /notes/{id}/history/{history_id}": None,
    "POST /notes/{id}/blocks/{block_id}/fold": None,
    "POST /pages/{page_id}/fold": None,
}


class Versioned:
    """A note's `version_id` is the id of an entry in its history, and any name will do for a block."""

    def __init__(self):
        self.notes, self.heard = {}, []

    async def __call__(self, scope, receive, send):
        request = Request(scope, receive)
        self.heard.append(request.url.path)
        notes = self.notes.setdefault(request.headers.get("authorization"), {})
        _, _, *path = request.url.path.split("/")
        if not path:
            path = [str(uuid.uuid4())]
            notes[path[0]] = await request.json() | {"id": path[0], "version_id": str(uuid.uuid4())}
        reply = note = notes.pop(path[0], None) if request.method == "DELETE" else notes.get(path[0])
        if note and path[1:2] == ["history"]:
            entry = {"id": note["version_id"], "text": note["text"]}
            reply = [entry] if not path[2:] else entry if path[2] == entry["id"] else None
        await JSONResponse(reply, 200 if reply else 404)(scope, receive, send)


def test_the_parts_of_a_record_are_named_by_what_a_reply_gave_or_by_the_runs_word(tmp_path, monkeypatch):
    save(tmp_path, description(PARTS))
    (tmp_path / "start.toml").write_text(PLAN)
    with on_thread(Versioned()) as service:
        monkeypatch.setenv("URL", service.url)
        run(f"--out={tmp_path / 'api.toml'}", plan=str(tmp_path / "start.toml"))
    ops = tomllib.loads((tmp_path / "api.toml").read_text())["resources"]["note"]["ops"]
    requests = {op["request"] for op in ops.values()}
    assert {"GET /notes/{id}/history/{note_version_id}", "POST /notes/{id}/blocks/{run}/fold"} <= requests
    assert not [path for path in service.heard if path.startswith("/pages")]
