"""A service whose callers name their records, and whose routes say little of what they take or list."""

import copy
import tomllib

import pytest
from starlette.requests import Request
from starlette.responses import JSONResponse

from tests.discover.test_discover import run
from tests.support.descriptions import TEXT, description, operation, record, save
from tests.support.notes_service import on_thread
from tests.support.runs import run_here
from tests.support.studio_service import PLAN

ROW = record("size", id=TEXT, value=TEXT, size={"type": "integer"})
ROUTES = {
    "POST /variables/{variablename}": operation(record("value"))
    | {"summary": "Create a variable", "operationId": "createVariable"},
    "GET /variables/{variablename}": None,
    "PUT /variables/{variablename}": operation(
        record("value", name=TEXT, variables={"type": "array", "items": ROW})
    ),
    "DELETE /variables/{variablename}": None,
    "POST /variables/{variablename}/star": None,
    "GET /raw/{variablename}": None,
    "GET /me/starred": None,
    "PUT /secrets/{secretname}": operation(record("value")),
    "DELETE /secrets/{secretname}": None,
}


class Settings:
    """Names must be identifiers, and no route reads a secret. With `is_leaky`, /raw shows anyone's value."""

    def __init__(self, is_leaky):
        self.is_leaky = is_leaky
        self.rows = {(user, "variables", "region"): {"value": f"{user}'s own"} for user in ("ann", "bob")}

    async def __call__(self, scope, receive, send):
        request = Request(scope, receive)
        user = request.headers.get("authorization", "").removeprefix("Bearer key-of-")
        body = await request.json() if await request.body() else {}
        status, reply = self._answer(request.method, user, body, *request.url.path.split("/")[1:])
        await JSONResponse(reply, status if user else 401)(scope, receive, send)

    def _answer(self, method, user, body, kind, name, action=""):
        if kind == "me":
            return 200, [row for key, row in self.rows.items() if key[0] == user and "is_starred" in row]
        if not name.isidentifier():
            return 400, {}
        key = (user, kind.replace("raw", "variables"), name)
        if kind == "raw" and self.is_leaky:
            key = next((each for each in self.rows if each[1:] == key[1:]), key)
        if (method, kind, action) in (("POST", "variables", ""), ("PUT", "secrets", "")):
            self.rows[key] = {"value": body["value"]}
            return 201, {}
        if key not in self.rows:
            return 404, {}
        if method == "PUT":
            self.rows[user, kind, body.get("name", name)] = self.rows.pop(key) | {"value": body["value"]}
        elif method == "DELETE":
            del self.rows[key]
        elif action:
            self.rows[key]["is_starred"] = True
        return 200, self.rows[key] if method == "GET" else {}


@pytest.mark.parametrize("is_leaky", [True, False])
def test_records_that_the_caller_names_are_tested_and_removed(tmp_path, monkeypatch, is_leaky):
    save(tmp_path, description(ROUTES))
    (tmp_path / "start.toml").write_text(PLAN)
    settings, plan = Settings(is_leaky), tmp_path / "api.toml"
    before = copy.deepcopy(settings.rows)
    with on_thread(settings) as service:
        monkeypatch.setenv("URL", service.url)
        run(f"--out={plan}", plan=str(tmp_path / "start.toml"))
        assert settings.rows == before
        scenarios = ("user-isolation", "cross-mutation")
        report = run_here(plan, scenarios=scenarios, interleavings=("turns",), duration=0.0, workers=1)
    assert settings.rows == before
    assert {route for each in report.findings for route in each.routes} == (
        {"GET /raw/{id}"} if is_leaky else set()
    )
    assert {each.route: each.state for each in report.routes}["GET /me/starred"] == "held"
    assert tomllib.loads(plan.read_text())["resources"]["variable"]["ops"]["update"]["slots"] == {
        "body.variables[0].id": "{id}",
        "body.variables[0].size": 1,
        "body.variables[0].value": "{content}",
    }
