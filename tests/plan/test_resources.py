"""Plans with resources, roles and the keys that came with them."""

# ruff: noqa: E501

import msgspec
import pytest

from tenantbleed.model.op_names import kind_of, qualified, resource_of
from tenantbleed.plan.placeholders import fill
from tenantbleed.plan.schema import Match, Plan, Resource, Thresholds
from tests.support.plan_files import LIST, SAMPLES, TARGET, WRITE, load, problems

TEXT = (SAMPLES / "plan-resources.toml").read_text(encoding="utf-8")
GET = 'request = "GET /pages/{id}"'
MEMBERS = '[resources.members.ops.list]\nrequest = "GET /orgs/{tenant}/members?as={role}"'


def extra(resource, kind, request):
    return "[load]", f'[resources.{resource}.ops.{kind}]\nrequest = "{request}"\n[load]'


@pytest.mark.parametrize(("name", "parts"), [("page.get", ("page", "get")), ("get", ("", "get"))])
def test_operation_names(name, parts):
    assert (resource_of(name), kind_of(name)) == parts
    assert qualified(*parts) == name


def test_resources_are_flattened_and_know_their_ancestors(tmp_path):
    (tmp_path / "api.json").write_text("{}")
    plan = load(tmp_path, TEXT.replace("[target]", '[target]\nopenapi = "api.json"'))
    assert plan.resources == {
        "comment": Resource(parents=("project", "page")),
        "page": Resource(isolates=("tenant", "user"), forgets=True, parents=("project",)),
        "project": Resource(isolates=()),
        "members": Resource(),
    }
    reads = {name: op.surface for name, op in plan.ops.items() if op.surface}
    assert reads == dict.fromkeys(["page.get", "page.suggest", "page.feed", "members.list"], "memory")
    assert plan.ops.keys() - reads.keys() == {"revoke", "comment.write", "page.write", "project.write"}
    assert plan.ops["page.write"].id == Match(source="header:Location", pattern="/pages/([^/]+)$")
    assert plan.target.openapi == str(tmp_path / "api.json")
    assert plan.thresholds == Thresholds(routes=0.9, latency={"page.get": {"p99": 0.25}})
    assert msgspec.msgpack.decode(msgspec.msgpack.encode(plan), type=Plan) == plan


def test_a_role_is_a_secret_only_without_roles(tmp_path):
    plan = load(tmp_path, TEXT)
    ann = plan.identities.accounts[0]
    assert (ann.role, ann.secrets) == ("admin", {"token": "ann-secret"})
    assert ann.columns == {"token": "ann-secret", "role": "admin"}
    assert "admin" not in plan.secrets
    assert "admin-secret" in plan.secrets

    plan = load(tmp_path, TEXT.replace('[roles.admin]\ncrosses = ["user"]', "").replace('= ""', '= "guest"'))
    ann = plan.identities.accounts[0]
    assert (ann.role, ann.secrets["role"]) == ("", "admin")
    assert "admin" in plan.secrets


def test_a_plan_without_resources_keeps_its_meaning(tmp_path):
    text = TARGET + LIST + 'json = ["{a.b}", "{{user.name}}", "${X}{a.b}{user}", "{owner.user}"]\n'
    text += '[ops.revoke]\nrequest = "GET /a"\nsurface = "events"\nrecords = "@"\n'
    text += '[ops.routes]\nrequest = "GET /b"\nsurface = "spans"\n[thresholds]\nroutes.p99 = "1s"\n'
    plan = load(tmp_path, text, X="{c.d}")
    sent = fill(plan.ops["list"].json, {"user": "ann", "owner.user": "bob"})
    assert sent == ["{a.b}", "{{user.name}}", "{c.d}{a.b}ann", "bob"]
    assert plan.ops["revoke"].surface == "events"
    assert plan.thresholds == Thresholds(latency={"routes": {"p99": 1.0}})


def test_only_a_named_resource_can_do_without_content(tmp_path):
    [found] = problems(tmp_path, TARGET + WRITE.replace("{content}", "{title}"))
    assert found.startswith("ops.write: never sends {content}")


def test_a_thousand_routes_load(tmp_path):
    text = TARGET
    for n in range(500):
        parent = f"/r/{{r{n - 1}.id}}" if n % 10 else ""
        text += f'[resources.r{n}.ops.write]\nrequest = "POST {parent}/r{n}?t={{title}}"\nid = "id"\n'
        text += f'[resources.r{n}.ops.get]\nrequest = "GET /r{n}/{{id}}"\n'
    plan = load(tmp_path, text)
    assert len(plan.ops) == 1000
    assert plan.resources["r499"].parents == tuple(f"r{n}" for n in range(490, 499))


# fmt: off
FAULTS = [
    ("POST /projects\"", "POST /c/{page.id}\"", "resources.page.ops.write: makes a cycle of parents (page in project in page)"),
    (GET, GET.replace("{id}", "{page.id}"), "resources.page.ops.get.request: {page.id} would make `page` its own parent"),
    (GET, GET.replace("{id}", "{projet.id}"), "resources.page.ops.get.request: {projet.id} names an unknown resource. Did you mean `project`?"),
    (GET, GET.replace("{id}", "{members.id}"), "resources.page.ops.get.request: {members.id} needs a record to be the parent"),
    (GET, GET.replace("{id}", "{owner.project.id}"), "resources.page.ops.get.request: {owner.project.id} is not needed"),
    (GET, GET.replace("{id}", "{folder}"), "resources.page.ops.get.request: {folder} has no value here"),
    (GET, GET.replace("{id}", "{content}"), "resources.page.ops.get: sends {content}"),
    (GET, GET + '\nheaders = { Authorization = "" }\nnovelty = 1', "resources.page.ops.get.novelty: unknown key"),
    ("{project.folder}", "{project.dir}", "resources.page.ops.suggest.request: {project.dir} has no value. Add capture"),
    ('id = "id"', "", 'resources.page.ops.write.request: {project.id} has no value. Add id = "PATH" to resources.project.ops.write.'),
    ("members/{user}", "{project.id}/{user}", "ops.revoke.request: {project.id} has a value only in a resource's"),
    ("/orgs/{tenant}/members/{user}", "/members", "ops.revoke: does not say whose access"),
    ("[ops.revoke]", '[ops."page.list"]', "ops.page.list: is not an operation's name"),
    ("members?as={role}", "{id}", "resources.members.ops.list.request: {id} has no value here"),
    (MEMBERS, '[resources.members.ops.list]\nrequest = "GET /m"\nheaders = { Authorization = "x" }', "target.isolates: has `tenant`, but nothing that is sent for `members`"),
    (MEMBERS, "[resources.members]", "resources.members: has no operations"),
    ("resources.members", "resources.owner", "resources.owner: would make {owner.id} mean two things"),
    ("resources.members", 'resources."a b"', "resources.a b: is not a resource's name"),
    ("forgets = true", 'parents = ["project"]', "resources.page.parents: unknown key"),
    (*extra("comment", "get", "GET /c/{id}"), "resources.comment.ops.get: needs {id}, but the write gives none"),
    (*extra("members", "delete", "DELETE /m"), "resources.members.ops.delete: would change data that the run did not write"),
    (*extra("page", "remove", "DELETE /p/{id}"), "resources.page.ops.remove.surface: is missing"),
    (*extra("page", "delte", "POST /p/{id}/x"), "resources.page.ops.delte.surface: is missing. Did you mean `resources.page.ops.delete`?"),
    (*extra("page", "revoke", "POST /r/{user}"), "resources.page.ops.revoke: is about the whole service"),
    (*extra("page", "poll", "GET /p"), "resources.page.ops.poll: has the name"),
    ('body = "{content}"', 'body = "{content}"\njson = 1', "resources.comment.ops.write.body: stands beside `json`"),
    ("filename =", "filname =", "resources.page.ops.write.multipart.file.filname: unknown key. Did you mean `filename`?"),
    (' content = "{content}",', "", "resources.page.ops.write.multipart.file.content: is missing"),
    ("([^/]+)", "[^/]+", "resources.page.ops.write.id.match: has no group"),
    ("([^/]+)", "([^/]+", "resources.page.ops.write.id.match: is not a regular expression"),
    ('from = "header:Location", ', "", "resources.page.ops.write.id.from: is missing"),
    ("from_json(settings)", "from_json()", "resources.project.ops.write.capture.folder: gives from_json() 0 arguments"),
    ('"denied"', '"$.denied"', "resources.page.ops.get.refused: is not JMESPath"),
    ('stream = "sse"', "", "resources.page.ops.feed.listen: is about a stream"),
    ("roles.admin", "roles.admn", "roles.admn: unknown role, which no account has. Did you mean `admin`?"),
    ('"member"', '"Admin"', "roles.admin: is spelt `Admin` in account 2"),
    (', role = "', ', rank = "', "roles: fit no account"),
    ('crosses = ["user"]', 'crosses = ["tenant"]', "roles.admin.crosses: has `tenant`"),
    ('handles = ["folder"]', 'handles = ["foldr"]', "target.handles: has a name that is no column or capture. Did you mean `folder`?"),
    ("[target]", '[target]\ncredentials = "folder"', "target.handles: has `folder`, as `credentials` does"),
    ("[target]", '[target]\nopenapi = "none.json"', "target.openapi: names no file"),
    ("GET /health", "/health", "target.public[1]: is not a method, one space and a path"),
    ("{topic} ", "", "fixtures.wording: has no {topic}"),
    ("{marker}", "secret", "fixtures.wording: has neither {marker} nor {word}"),
    ("{marker}", "{marker} {user}", "fixtures.wording: has {user}"),
    ("page.get.p99", "page.got.p99", "thresholds.page.got: unknown operation. Did you mean `page.get`?"),
    ("routes = 0.9", "routes = 90", "thresholds.routes: is out of range"),
    ('resources = ["page"]', 'resource = "pages"', "load.resources: unknown resource `pages`. Did you mean `page`?"),
    ('ops = ["page.get"]', 'ops = ["get"]', "known[1].ops: unknown operation `get`"),
    ('ops = ["page.get"]', "ops = []", "known[1].ops: is empty"),
]
# fmt: on


@pytest.mark.parametrize(("old", "new", "message"), FAULTS, ids=[fault[2][:70] for fault in FAULTS])
def test_a_fault_is_named_by_its_key(tmp_path, old, new, message):
    assert old in TEXT
    assert problems(tmp_path, TEXT.replace(old, new))[-1].startswith(message)
