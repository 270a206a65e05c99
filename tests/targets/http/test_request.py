import json
from datetime import UTC, datetime
from urllib.parse import parse_qsl, unquote
from uuid import UUID

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tenantbleed.plan import schema
from tenantbleed.targets.http import prepare
from tenantbleed.targets.http.request import RequestTemplate
from tenantbleed.targets.protocol import Alteration, Caller

TARGET = schema.TargetSpec(
    url="http://service.test:81/base/", isolates=(), headers={"X-User": "{user}", "X-Session": "{session}"}
)
ANN = {"tenant": "a", "user": "ann", "session": None}
AWKWARD = st.text(
    st.sampled_from('./?#&=%+;\\"\r\n\0\t {}é') | st.characters(codec="utf-8"), min_size=1, max_size=8
)
quick = settings(max_examples=100, deadline=None, database=None)


def render(values=None, *, caller=None, alteration=None, request_id=None, request="POST /x", **keys):
    template = RequestTemplate(schema.RequestSpec(request=request, **keys), TARGET)
    _, path, block, body = template.render_altered(
        caller or Caller(ANN), values or {}, request_id, alteration or Alteration()
    )
    lines = [line.split(": ", 1) for line in block.decode().split("\r\n")[:-1]]
    assert len({name.lower() for name, _ in lines}) == len(lines)
    return path.decode("ascii"), dict(lines), body


@quick
@given(AWKWARD)
@example(".")
@example("..")
def test_a_value_stays_in_its_segment_parameter_and_string(value):
    target, _, body = render(
        {"id": value}, request="GET /r/{id}/t?a={id}&b=1", params={"c": "{id}"}, json=["<{id}>"]
    )
    path, query = target.split("?")
    segments = path.split("/")
    assert [unquote(segment) for segment in segments] == ["", "base", "r", value, "t"]
    assert segments[3] not in (".", "..")
    assert "#" not in target
    assert parse_qsl(query) == [("a", value), ("b", "1"), ("c", value)]
    assert json.loads(body) == [f"<{value}>"]


@quick
@given(AWKWARD)
def test_a_value_stays_in_its_header_cookie_and_form_field(value):
    caller = Caller({"user": value}, {"jar": value})
    _, headers, body = render(
        caller=caller, request_id=value, headers={"Cookie": "u={user}"}, form={"u": "{user}"}
    )
    assert len(headers) == 7
    assert not set("".join(headers.values())) & set("\r\n\0")
    assert headers["X-User"] == headers["X-User"].strip(" \t")
    assert headers["Cookie"].count(";") == 1
    assert parse_qsl(body.decode("ascii")) == [("u", value)]


def test_unset_values_drop_out():
    path, headers, _ = render(
        {"ids": [1, 2]}, request="GET /x?s={session}", params={"c": "{cursor}", "i": "{ids}"}
    )
    assert path == "/base/x?i=1&i=2"
    assert "X-Session" not in headers


@pytest.mark.parametrize("values", [{}, {"id": None}, {"id": ""}])
def test_a_path_without_its_id_is_not_sent(values):
    assert prepare(schema.RequestSpec(request="DELETE /records/{id}"), TARGET, values) is None


def test_an_operation_overrides_headers_in_any_case():
    own = {"host": "other.test", "x-user": "é{user}", "x-request-id": "mine", "Content-Length": "1"}
    _, headers, _ = render(headers=own, request_id="ours")
    assert (headers["host"], headers["x-user"], headers["x-request-id"]) == ("other.test", "éann", "mine")
    assert "Content-Length" not in headers
    _, headers, _ = render(request_id="ours")
    assert (headers["Host"], headers["X-Request-Id"]) == ("service.test:81", "ours")


def test_only_the_callers_own_headers_are_remembered():
    template = RequestTemplate(
        schema.RequestSpec(request="GET /", headers={"X-Owner": "{owner.user}"}), TARGET
    )
    caller = Caller(ANN)
    for owner in ("bob", "cy"):
        block = template.render(caller, {"owner.user": owner, "user": "loses"})[2]
        assert f"X-Owner: {owner}\r\n".encode() in block
        assert b"X-User: ann\r\n" in block
    assert b"X-User: dee\r\n" in template.render(Caller({"user": "dee"}), {})[2]


def test_built_in_values():
    first, second = (json.loads(render(json=["{uuid}", "{now}", "{null}"])[2]) for _ in range(2))
    assert UUID(first[0]) != UUID(second[0])
    assert datetime.fromisoformat(first[1]).tzinfo == UTC
    assert first[2] is None
    assert render({"uuid": "given"}, json="{uuid}")[2] == b'"given"'


def test_an_anonymous_request_has_no_identity_and_leaves_the_caller_alone():
    caller = Caller(ANN, {"sid": "1"})
    _, headers, _ = render(caller=caller, alteration=Alteration(anonymous=True), headers={"X-Version": "2"})
    assert set(headers) == {"Host", "Accept-Encoding", "User-Agent", "X-Version"}
    assert caller.memo == {}


SEARCH = {
    "filter": {"topic": "{query}"},
    "key": "{user}:{query}",
    "title": "{title}",
    "m": [{"q": ["{query}"]}],
}
INTACT = {"filter": {"topic": "t"}, "key": "ann:t", "title": "T"}


@pytest.mark.parametrize(
    ("kind", "left"), [("missing-field", {}), ("wrong-type", {"q": {"malformed": True}})]
)
def test_malforming_spares_identity_and_filters(kind, left):
    body = render({"query": "t", "title": "T"}, json=SEARCH, alteration=Alteration(malformed=kind))[2]
    assert json.loads(body) == INTACT | {"m": [left]}


@pytest.mark.parametrize(
    ("kind", "request_line", "document"),
    [
        ("truncated", "POST /x", {"q": "{query}"}),
        ("missing-field", "POST /x", {"user": "{user}", "private": True}),
        ("missing-field", "DELETE /x", {"q": "{query}"}),
    ],
)
def test_a_body_is_truncated_when_no_field_may_be_spoiled(kind, request_line, document):
    whole = render({"query": "t"}, request=request_line, json=document)[2]
    assert (
        render({"query": "t"}, request=request_line, json=document, alteration=Alteration(malformed=kind))[2]
        == whole[:-1]
    )


def test_twists_without_a_body():
    alteration = Alteration(malformed="wrong-type", pad_to=99)
    path, _, body = render({"query": "t"}, params={"q": "{query}", "u": "{user}"}, alteration=alteration)
    assert (path, body) == ("/base/x?u=ann", None)


def test_padding_keeps_the_meaning():
    body = render(json={"u": "{user}"}, alteration=Alteration(pad_to=5000))[2]
    assert (len(body), body[-1:], json.loads(body)) == (5000, b"}", {"u": "ann"})


def test_a_login_may_go_to_another_host_without_the_targets_headers():
    request = schema.RequestSpec(request="POST https://login.test/token?v=1", form={"name": "{user}"})
    prepared = prepare(request, TARGET, ANN, target_headers=False)
    assert (prepared.method, prepared.url, prepared.body) == (
        "POST",
        "https://login.test/token?v=1",
        b"name=ann",
    )
    assert [name for name, _ in prepared.headers] == ["User-Agent", "Content-Type"]
    assert ("X-User", "ann") in prepare(request, TARGET, ANN).headers


def placing(placed, values=None, **keys):
    return render(values or {"id": "own"}, alteration=Alteration(placed=placed), **keys)


def test_a_placed_value_fills_its_own_slot_and_no_other():
    keys = {"request": "POST /r/{id}?a={id}", "params": {"b": "{id}"}, "json": {"c": "{id}"}}
    assert placing({"path.id": "x/y"}, **keys)[::2] == ("/base/r/x%2Fy?a=x%2Fy&b=own", b'{"c":"own"}')
    assert placing({"query.a": "x&"}, **keys)[::2] == ("/base/r/own?b=own&a=x%26", b'{"c":"own"}')
    assert placing({"query.b": 7}, **keys)[::2] == ("/base/r/own?a=own&b=7", b'{"c":"own"}')
    assert placing({"body.c": 7}, **keys)[::2] == ("/base/r/own?a=own&b=own", b'{"c":7}')
    assert placing({"text.id": "x"}, request="PUT /{id}", body="<{id}>")[::2] == ("/base/own", b"<x>")


def test_a_placed_value_makes_the_places_that_the_plan_left_out():
    path, headers, body = placing({"query.q": "x", "header.X-Org": "x\n", "body.a.b[0].c": "x"})
    assert (path, body) == ("/base/x?q=x", b'{"a":{"b":[{"c":"x"}]}}')
    assert (headers["X-Org"], headers["Content-Type"]) == ("x%0A", "application/json")


def test_a_placed_header_replaces_the_callers_for_one_request():
    caller = Caller(ANN)
    assert render(caller=caller, alteration=Alteration(placed={"header.x-user": "bob"}))[1]["x-user"] == "bob"
    assert render(caller=caller)[1]["X-User"] == "ann"


def test_a_placed_item_leaves_the_rest_of_its_list():
    written = {"files": [{"id": "{id}", "kind": "k"}, {"id": "{id}"}]}
    assert json.loads(placing({"body.files[0].id": "x"}, json=written)[2]) == {
        "files": [{"id": "x", "kind": "k"}, {"id": "own"}]
    }
