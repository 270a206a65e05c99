import json

import pytest

from tenantbleed.model.problems import Problem
from tenantbleed.targets.http import interpret, prepare
from tests.support.plan_files import TARGET, load, problems

MCP = TARGET + 'protocol = "mcp"\n'
DOCUMENT = "query($id: ID!) { note(id: $id) {id author{name}} }"
GET = f'[ops.get]\nrequest = "POST /graphql"\ngraphql = "{DOCUMENT}"\nvariables = {{ id = "{{id}}" }}\n'
LIST = '[ops.list]\ntool = "notes"\n'
CHAT = '[ops.ask]\nrequest = "WS /chat"\njson = { q = "{query}" }\n'


def test_a_graphql_document_is_sent_as_written(tmp_path):
    plan = load(tmp_path, TARGET + GET)
    body = prepare(plan.ops["get"], plan.target, {"id": 7, "name": "x"}).body
    assert json.loads(body) == {"query": DOCUMENT, "variables": {"id": 7}}


def test_a_graphql_get_goes_in_the_query(tmp_path):
    plan = load(tmp_path, TARGET + GET.replace("POST", "GET"))
    sent = prepare(plan.ops["get"], plan.target, {"id": 7})
    assert sent.body is None and sent.url.endswith("&variables=%7B%22id%22%3A7%7D")
    assert dict(sent.headers)["Content-Type"] == "application/json"
    assert "application/graphql-response+json" in dict(sent.headers)["Accept"]


@pytest.mark.parametrize(
    ("data", "problem"),
    [
        (None, Problem.UNAUTHENTICATED),
        ({"note": None}, Problem.UNAUTHENTICATED),
        ({"note": {}}, Problem.ABSENT),
    ],
)
def test_an_expired_graphql_login_is_no_refusal_of_the_record(tmp_path, data, problem):
    op = load(tmp_path, TARGET + GET + 'refused = "errors"\n').ops["get"]
    body = {"data": data, "errors": [{"extensions": {"code": "UNAUTHENTICATED"}}]}
    assert interpret(op, 200, [], json.dumps(body).encode()).problem is problem


@pytest.mark.parametrize(
    ("body", "outcome"),
    [
        ({"data": {"note": None}, "errors": []}, "ok"),
        ({"errors": [{"message": "FORBIDDEN"}]}, "refused"),
        ({"errors": [{"message": "timed out"}]}, "failed"),
        ({"data": {"failure": True}}, "failed"),
        ({"errors": [{"extensions": {"code": "THROTTLED"}}]}, "throttled"),
        ({"errors": [{"type": "RATE_LIMITED"}], "data": None}, "throttled"),
        ({"errors": [{"type": "RATE_LIMITED"}], "data": {"note": {"id": 7}}}, "failed"),
    ],
)
def test_graphql_errors_are_failures_unless_refused_names_them(tmp_path, body, outcome):
    keys = "refused = \"errors[?message == 'FORBIDDEN']\"\nerror = 'data.failure'\n"
    op = load(tmp_path, TARGET + GET + keys).ops["get"]
    assert interpret(op, 200, [], json.dumps(body).encode()).outcome == outcome


@pytest.mark.parametrize(
    ("error", "problem"),
    [
        ({"locations": [{"line": 1}]}, Problem.REJECTED),
        ({"locations": [{"line": 1}], "path": ["note"]}, Problem.ERROR_IN_BODY),
        ({"message": "the upstream timed out"}, Problem.ERROR_IN_BODY),
    ],
)
def test_only_a_graphql_request_that_was_never_run_is_rejected(tmp_path, error, problem):
    op = load(tmp_path, TARGET + GET).ops["get"]
    assert interpret(op, 200, [], json.dumps({"errors": [error]}).encode()).problem is problem


@pytest.mark.parametrize("path", ["/mcp", "/mcp/"])
def test_an_mcp_endpoint_is_used_as_written(tmp_path, path):
    plan = load(tmp_path, MCP.replace(":1", f":1{path}") + LIST)
    for request in (plan.ops["list"], *plan.setup["session"], *plan.teardown["session"]):
        assert prepare(request, plan.target, {}).url == f"http://127.0.0.1:1{path}"


def test_a_session_id_is_borrowed_unless_it_is_the_credential(tmp_path):
    bare = '[target]\nurl = "http://127.0.0.1:1"\nprotocol = "mcp"\nisolates = ["tenant"]\n'
    login = '[[setup.session]]\ntool = "sign_in"\narguments = { team = "{tenant}" }\n'
    assert load(tmp_path, MCP + LIST).target.handles == ("mcp_session",)
    assert load(tmp_path, MCP + 'credentials = ["mcp_session"]\n' + LIST).target.handles == ()
    assert load(tmp_path, bare + login + LIST).target.handles == ()
    assert "nothing that is sent tells two tenants apart" in problems(tmp_path, bare + LIST)[0]


@pytest.mark.parametrize(
    ("text", "start"),
    [
        (TARGET + LIST, "ops.list.tool: is about MCP"),
        (TARGET + 'mcp_version = "2026-07-28"\n', "target.mcp_version: is about MCP"),
        (MCP + "[ops.list]\n", "ops.list.tool: is missing"),
        (MCP + LIST + 'request = "GET /"\n', "ops.list.request: stands beside `tool`"),
        (MCP + LIST + 'arguments = { q = "{qeury}" }\n', "ops.list.arguments.q: unknown placeholder"),
        (MCP + '[ops.list]\ntool = "a\\nb"\n', "ops.list.tool: is not a name"),
        (MCP + '[ops.list]\nrpc = "initialize"\n', "ops.list.rpc: is a part of the handshake"),
        (MCP + '[ops.write]\ntool = "add"\n', "ops.write: never sends {content}"),
        (MCP + '[[setup.user]]\ntool = "add"\n', "setup.user[1].tool: would be called before"),
        (TARGET + GET + "json = {}\n", "ops.get.json: stands beside `graphql`"),
        (TARGET + GET.replace("$id) {", '\\"{id}\\") {'), "ops.get.graphql: has a placeholder"),
        (TARGET + '[ops.list]\nrequest = "GET /"\nvariables = {}\n', "ops.list.variables: fits only"),
        (TARGET + '[ops.list]\nrequest = "GET /"\nuntil = "done"\n', "ops.list.until: fits only a `WS`"),
        (TARGET + CHAT + 'until = "type =="\n', "ops.ask.until: is not JMESPath"),
        (TARGET + CHAT + 'until = "done"\nlisten = true\n', "ops.ask.until: would end a subscription"),
        (TARGET + '[[setup.user]]\nrequest = "WS /"\n', "setup.user[1].request: is a WebSocket"),
        (TARGET + 'asgi = "app:app"\n' + CHAT, "ops.ask.request: is a WebSocket, which needs a socket"),
    ],
)
def test_keys_that_do_not_fit(tmp_path, text, start):
    [problem] = problems(tmp_path, text)
    assert problem.startswith(start)


@pytest.mark.parametrize(("keys", "timeout"), [("", 34), ('timeout = "2s"', 2)])
def test_a_subscription_outlasts_a_long_consistency_window(tmp_path, keys, timeout):
    feed = f'[ops.feed]\nrequest = "GET /feed"\nsurface = "events"\nstream = "sse"\nlisten = true\n{keys}\n'
    plan = load(tmp_path, TARGET + feed + '[consistency]\nattempts = 8\ninterval = "1s"\n')
    assert plan.ops["feed"].timeout == timeout
