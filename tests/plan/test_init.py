import json
import re

import pytest
import typer
from typer.testing import CliRunner

from tenantbleed.cli.init import init
from tenantbleed.discover.draft import draft_plan
from tenantbleed.model.errors import UsageError
from tenantbleed.plan.placeholders import fill
from tenantbleed.plan.presets import PRESETS, preset_text
from tests.support.plan_files import SAMPLES, load, variables_of


def run(*arguments):
    app = typer.Typer()
    app.command()(init)
    return CliRunner().invoke(app, [str(argument) for argument in arguments], catch_exceptions=False)


def load_written(tmp_path, text):
    return load(tmp_path, text, **variables_of(text))


def draft(tmp_path, document):
    (tmp_path / "api.json").write_text(json.dumps(document))
    return load_written(tmp_path, draft_plan(tmp_path / "api.json"))


def swagger(properties, required=(), path="/notes", **more):
    body = {"name": "note", "in": "body", "schema": {"$ref": "#/definitions/Note"}}
    note = {"properties": {"text": {"type": "string"}, **properties}, "required": list(required)}
    post = {"parameters": [body], "responses": {"200": {"schema": body["schema"]}}}
    paths = {path: {"post": post}, f"{path}/{{id}}": {"delete": {}}}
    return {"swagger": "2.0", "paths": paths, "definitions": {"Note": note}, **more}


@pytest.mark.parametrize("name", [None, *PRESETS])
def test_every_preset_loads(tmp_path, name):
    written = run("--out", "-", *(["--preset", name] if name else [])).stdout
    assert load_written(tmp_path, written).ops


def test_the_langgraph_presets_commented_tables_load(tmp_path):
    head, _, tail = preset_text("langgraph").partition("fit these to it:\n")
    text = head.replace('"output", ', "") + "\n" + re.sub(r"(?m)^# ?", "", tail)
    assert load_written(tmp_path, text).ops["ask"].snapshots


def test_a_plan_is_written_once_and_never_overwritten(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "set STAGING_URL, then" in run().stdout
    with pytest.raises(UsageError, match="exists"):
        run("--preset", "chroma")
    assert (tmp_path / "plan.toml").read_text() == preset_text(None)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--preset", "croma"], "Did you mean `chroma`"),
        (["--preset", "chroma", "--openapi", "a.json"], "Use one"),
        (["--openapi", SAMPLES / "plan-format-1.toml"], "has no `openapi"),
        (["--out", "plan.yaml"], "the plan is TOML"),
        (["--out", "no/plan.toml"], "directory is missing"),
    ],
)
def test_bad_usage_writes_nothing(tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UsageError, match=message):
        run(*arguments)
    assert not list(tmp_path.iterdir())


def test_a_draft_from_openapi_3(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = run("--openapi", SAMPLES / "openapi-notes.yaml", "--out", "-").stdout
    plan = load_written(tmp_path, text)
    assert (plan.target.url, plan.target.headers) == ("http://127.0.0.1:1/v2", {"X-Api-Key": "{key}"})
    assert {name: op.request for name, op in plan.ops.items()} == {
        "note.write": "POST /orgs/{tenant}/notes",
        "note.get": "GET /orgs/{tenant}/notes/{id}",
        "note.list": "GET /orgs/{tenant}/notes",
        "note.update": "PATCH /orgs/{tenant}/notes/{id}",
        "note.delete": "DELETE /orgs/{tenant}/notes/{id}",
        "note.search": "GET /orgs/{tenant}/notes/search",
        "chat.ask": "POST /chat",
    }
    assert plan.ops["note.write"].json == {"body": "{content}", "kind": "plain", "metadata": "{metadata}"}
    assert (plan.ops["note.write"].id, plan.ops["note.list"].next) == ("note.id", '"next-cursor"')
    assert plan.ops["note.search"].records == "data[].{id: id, content: body, metadata: metadata}"
    assert plan.ops["chat.ask"].json["messages"] == [{"role": "user", "content": "{query}"}]
    assert plan.ops["chat.ask"].stream == "sse"
    assert 'model = "${API_MODEL}"' in text
    assert plan.target.absent == ()
    assert "login in use" in plan.untested.withheld["POST /auth/login"]


def test_a_draft_from_swagger_2_with_ids_in_the_body(tmp_path):
    plan = draft(tmp_path, swagger({"userId": {}, "id": {}}, basePath="/api/"))
    assert (plan.target.url, plan.target.isolates) == ("http://127.0.0.1:1/api", ("user",))
    assert (plan.ops["note.write"].json, plan.ops["note.write"].id) == (
        {"text": "{content}", "userId": "{user}"},
        "id",
    )


@pytest.mark.parametrize(
    ("scheme", "sent"),
    [
        ({"type": "basic"}, {"Authorization": "Basic {key}"}),
        ({"type": "http", "scheme": "bearer"}, {"Authorization": "Bearer {key}"}),
        ({"type": "oauth2", "flow": "application"}, {"Authorization": "Bearer {token}"}),
        ({"type": "apiKey", "in": "cookie", "name": "sid"}, {"Cookie": "sid={key}"}),
        ({"type": "apiKey", "in": "query", "name": "k"}, {"k": "{key}"}),
    ],
)
def test_security_schemes(tmp_path, scheme, sent):
    plan = draft(tmp_path, swagger({}, securityDefinitions={"a": scheme}, security=[{"a": []}]))
    assert plan.target.headers | plan.ops["note.write"].params == sent


def test_the_descriptions_text_stays_text(tmp_path):
    odd = '"\n[load]\nworkers = 9 # ${HOME} {user} \x7f\x1b\\'
    info = {"title": odd}
    plan = draft(tmp_path, swagger({odd: {"default": odd}}, [odd], "/no tes$/{org}/${user}/notes", info=info))
    assert plan.load.workers is None
    assert fill(plan.ops["note.write"].json, {"content": "c"}) == {"text": "c", odd: odd}
    assert plan.ops["note.write"].request == "POST /no%20tes%24/{tenant}/%24{user}/notes"


def test_cyclic_and_outside_references_end(tmp_path):
    own = {"$ref": "#/definitions/Note"}
    fields = {f"p{n}": own for n in range(30)} | {"far": {"$ref": "other.json#/a"}}
    assert draft(tmp_path, swagger(fields, fields)).ops["note.write"].json["text"] == "{content}"
    assert "leads nowhere: other.json#/a" in (tmp_path / "plan.toml").read_text()
