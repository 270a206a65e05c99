"""Records that no route can make are read by the ids in their lists."""

import tomllib
import uuid

from starlette.requests import Request
from starlette.responses import JSONResponse

from tests.discover.test_discover import run
from tests.support.descriptions import description, save
from tests.support.notes_service import on_thread
from tests.support.studio_service import PLAN

LISTS = ["GET /tables/notes/rows", "GET /tables/tasks/rows"]
GETS = [f"{each}/{{id}}" for each in LISTS]


class Tables:
    """Each caller has one row in each table."""

    async def __call__(self, scope, receive, send):
        request = Request(scope, receive)
        table, _, key = request.url.path.partition("/rows")
        own = str(uuid.uuid5(uuid.NAMESPACE_URL, table + request.headers.get("authorization", "")))
        row = {"id": own, "text": f"The text of {own}"}
        reply = {"": {"items": [row]}, f"/{own}": row}.get(key)
        await JSONResponse(reply, 200 if reply else 404)(scope, receive, send)


def test_lists_that_share_a_noun_are_each_a_resource(tmp_path, monkeypatch):
    save(tmp_path, description(dict.fromkeys(LISTS + GETS)))
    (tmp_path / "start.toml").write_text(PLAN)
    with on_thread(Tables()) as service:
        monkeypatch.setenv("URL", service.url)
        run(f"--out={tmp_path / 'api.toml'}", plan=str(tmp_path / "start.toml"))
    resources = tomllib.loads((tmp_path / "api.toml").read_text())["resources"].values()
    routes = [[op["request"] for op in each["ops"].values()] for each in resources]
    assert routes == [list(pair) for pair in zip(LISTS, GETS, strict=True)]
