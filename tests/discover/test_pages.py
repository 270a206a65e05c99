"""Where a list's pages start, if its description does not say."""

import tomllib
import uuid

import pytest
from starlette.requests import Request
from starlette.responses import JSONResponse

from tests.discover.test_discover import run
from tests.support.descriptions import description, operation, record, save
from tests.support.notes_service import on_thread
from tests.support.studio_service import PLAN

ROUTES = {
    "POST /notes": operation(record("text")),
    "GET /notes": operation(query=["page"]),
    "DELETE /notes/{id}": None,
}


class FromZero:
    def __init__(self, wrap):
        self.wrap, self.notes = wrap, {}

    async def __call__(self, scope, receive, send):
        request, reply = Request(scope, receive), {}
        notes = self.notes.setdefault(request.headers.get("authorization"), {})
        if request.method == "POST":
            reply = await request.json() | {"id": str(uuid.uuid4())}
            notes[reply["id"]] = reply
        elif request.method == "DELETE":
            notes.pop(request.url.path.rpartition("/")[2], None)
        else:
            reply = self.wrap([*notes.values()] if request.query_params.get("page", "0") == "0" else [])
        await JSONResponse(reply)(scope, receive, send)


@pytest.mark.parametrize(
    "wrap",
    [lambda rows: {"data": {"content": rows}}, lambda rows: {"content": rows, "sort": []}],
    ids=["deep in an envelope", "beside an empty list"],
)
def test_a_first_page_of_zero_is_learnt_wherever_the_rows_are(tmp_path, monkeypatch, wrap):
    save(tmp_path, description(ROUTES))
    (tmp_path / "start.toml").write_text(PLAN)
    with on_thread(FromZero(wrap)) as service:
        monkeypatch.setenv("URL", service.url)
        run(f"--out={tmp_path / 'api.toml'}", plan=str(tmp_path / "start.toml"))
    ops = tomllib.loads((tmp_path / "api.toml").read_text())["resources"]["note"]["ops"]
    assert ops["list"]["params"] == {"page": "{page_index}"}
