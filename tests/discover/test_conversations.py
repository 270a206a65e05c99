"""An agent whose conversations are called sessions, and which starts one for any prompt that names none."""

import copy
import uuid

import pytest
from starlette.requests import Request
from starlette.responses import JSONResponse

from tests.discover.test_discover import run
from tests.support.descriptions import TEXT, description, operation, record, save
from tests.support.notes_service import on_thread
from tests.support.runs import run_here
from tests.support.studio_service import PLAN

ROUTES = {
    "POST /sessions": operation(record("name")),
    "GET /sessions/{session_id}": None,
    "DELETE /sessions/{session_id}": None,
    "GET /sessions/{session_id}/runs": None,
    "GET /sessions/{session_id}/runs/{run_id}": None,
    "POST /agent/runs": operation(record("message", session_id=TEXT)),
}


class Agent:
    """`unguarded` is the route that takes anyone's session."""

    def __init__(self, unguarded):
        self.unguarded = unguarded
        self.sessions = {
            str(uuid.uuid4()): {"owner": user, "name": f"Trip of {user}", "runs": []}
            for user in ("ann", "bob")
        }

    async def __call__(self, scope, receive, send):
        request = Request(scope, receive)
        user = request.headers.get("authorization", "").removeprefix("Bearer key-of-")
        body = await request.json() if await request.body() else {}
        reply = self._answer(request.method, user, body, *request.url.path.split("/")[1:]) if user else None
        await JSONResponse(reply, 404 if reply is None else 200)(scope, receive, send)

    def _start(self, user, name):
        self.sessions[key := str(uuid.uuid4())] = {"owner": user, "name": name, "runs": []}
        return key

    def _answer(self, method, user, body, first, key=None, *rest):
        if key is None:
            return {"session_id": self._start(user, body["name"])}
        route = ["session", "runs", "run"][len(rest)] if first == "sessions" else "prompt"
        key = body.get("session_id") or self._start(user, body["message"]) if route == "prompt" else key
        session = self.sessions.get(key)
        if session is None or (session["owner"] != user and route != self.unguarded):
            return None
        if route == "prompt":
            session["runs"].append({"run_id": str(uuid.uuid4()), "message": body["message"]})
            answer = " ".join(each["message"] for each in session["runs"])
            return {"run_id": session["runs"][-1]["run_id"], "session_id": key, "answer": answer}
        if route == "session":
            shown = {"session_id": key, "name": session["name"]}
            return self.sessions.pop(key) and {} if method == "DELETE" else shown
        return (
            next((e for e in session["runs"] if e["run_id"] == rest[1]), None)
            if rest[1:]
            else session["runs"]
        )


@pytest.mark.parametrize(
    ("unguarded", "leaking"),
    [
        (None, set()),
        ("runs", {"GET /sessions/{session.id}/runs"}),
        ("run", {"GET /sessions/{session.id}/runs/{id}"}),
        ("prompt", {"POST /agent/runs"}),
    ],
)
def test_anothers_session_is_tried_on_every_route_and_none_is_left(tmp_path, monkeypatch, unguarded, leaking):
    save(tmp_path, description(ROUTES))
    (tmp_path / "start.toml").write_text(PLAN)
    agent, plan = Agent(unguarded), tmp_path / "api.toml"
    before = copy.deepcopy(agent.sessions)
    with on_thread(agent) as service:
        monkeypatch.setenv("URL", service.url)
        run(f"--out={plan}", plan=str(tmp_path / "start.toml"))
        assert agent.sessions == before
        scenarios = ("user-isolation", "cross-mutation", "planting")
        report = run_here(plan, scenarios=scenarios, interleavings=("turns",), duration=0.0, workers=1)
    assert agent.sessions == before
    assert {route for each in report.findings for route in each.routes} == leaking
    assert {each.route for each in report.routes if each.state != "held"} == leaking


STORED_ANSWERS = {
    "POST /responses": operation(record("input", previous_response_id=TEXT)),
    "GET /responses": None,
    "GET /responses/{response_id}": None,
    "DELETE /responses/{response_id}": None,
}


class Responses(Agent):
    """It keeps each answer, and goes on from an earlier one. It may take anyone's for that."""

    def _answer(self, method, user, body, _, key=None):
        if method == "GET" and key is None:
            return [
                {"id": k, "output": each["name"]}
                for k, each in self.sessions.items()
                if each["owner"] == user
            ]
        earlier = self.sessions.get(key or body.get("previous_response_id"))
        if earlier and earlier["owner"] != user and (key or not self.unguarded):
            return None
        if method == "POST":
            key = self._start(user, f"{earlier['name']} {body['input']}" if earlier else body["input"])
        shown = key in self.sessions and {"id": key, "output": self.sessions[key]["name"]}
        return (self.sessions.pop(key) and {} if method == "DELETE" else shown) if shown else None


@pytest.mark.parametrize("is_leaky", [True, False])
def test_an_earlier_answer_is_a_record_and_its_id_is_a_slot(tmp_path, monkeypatch, is_leaky):
    save(tmp_path, description(STORED_ANSWERS))
    (tmp_path / "start.toml").write_text(PLAN)
    agent, plan = Responses(is_leaky), tmp_path / "api.toml"
    before = copy.deepcopy(agent.sessions)
    with on_thread(agent) as service:
        monkeypatch.setenv("URL", service.url)
        run(f"--out={plan}", plan=str(tmp_path / "start.toml"))
        assert agent.sessions == before
        scenarios = ("user-isolation", "conversation-bleed", "cache-isolation")
        report = run_here(plan, scenarios=scenarios, interleavings=("turns",), duration=0.0, workers=1)
    assert agent.sessions == before
    assert [each.slot for each in report.findings] == ["body.previous_response_id"] * is_leaky


UNDER = "/apps/{app_name}/users/{user_id}/sessions"
BY_PATH = {
    "GET /apps": None,
    f"POST {UNDER}/{{session_id}}": operation(record("name")) | {"summary": "Create a session"},
    f"GET {UNDER}/{{session_id}}": None,
    f"DELETE {UNDER}/{{session_id}}": None,
}


class ByPath:
    """It has no credentials. If it `is_leaky`, a session's id counts whichever user the path names."""

    def __init__(self, is_leaky):
        self.is_leaky, self.sessions = is_leaky, {}

    async def __call__(self, scope, receive, send):
        request, reply = Request(scope, receive), ["helper"]
        if parts := request.url.path.split("/")[4::2]:
            key = parts[1] if self.is_leaky else tuple(parts)
            if request.method == "POST":
                self.sessions[key] = {"id": parts[1], "name": (await request.json())["name"]}
            reply = self.sessions.pop(key, None) if request.method == "DELETE" else self.sessions.get(key)
        await JSONResponse(reply, 200 if reply else 404)(scope, receive, send)


@pytest.mark.parametrize("is_leaky", [True, False])
def test_sessions_under_a_given_app_and_a_user_in_the_path(tmp_path, monkeypatch, is_leaky):
    save(tmp_path, description(BY_PATH))
    (start := tmp_path / "start.toml").write_text(
        '[target]\nurl = "${URL}"\nisolates = ["user"]\nopenapi = "api.json"'
    )
    with on_thread(ByPath(is_leaky)) as service:
        monkeypatch.setenv("URL", service.url)
        monkeypatch.setenv("API_APP_NAME", "helper")
        assert run(f"--out={tmp_path / 'api.toml'}", plan=str(start)).exit_code == 0
        flags = {"scenarios": ("user-isolation",), "interleavings": ("turns",), "duration": 0.0, "workers": 1}
        report = run_here(tmp_path / "api.toml", **flags)
    assert (bool(report.findings), service.sessions) == (is_leaky, {})
