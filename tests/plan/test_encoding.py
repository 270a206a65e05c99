"""Requests follow the description's own rules, in whichever way OpenAPI lets it state them."""

import json
import re

import pytest

from tenantbleed.plan.documents import normalised
from tenantbleed.plan.openapi.credentials import credentials_for
from tenantbleed.plan.openapi.description import Description
from tenantbleed.plan.openapi.fillers import filler
from tenantbleed.plan.openapi.inputs import inputs_of
from tenantbleed.plan.openapi.pages import paging_of
from tenantbleed.plan.openapi.shapes import Schemas
from tenantbleed.plan.openapi.tools import tool_endpoints
from tests.support.descriptions import TEXT, description, operation, record, save
from tests.support.filled import filled, slots_of

LIST = {"type": "array", "items": TEXT}
NUMBER = {"type": "integer"}


def ref(name):
    return {"$ref": f"#/components/schemas/{name}"}


@pytest.fixture
def api_of(tmp_path):
    return lambda routes, **more: Description(save(tmp_path, description(routes, **more)))


@pytest.mark.parametrize(
    ("version", "keys", "value", "sent"),
    [
        ("3.1.0", {}, ["a", "b"], {"p": ["a", "b"]}),
        ("3.1.0", {"explode": False}, ["a", "{id}"], {"p": "a,{id}"}),
        ("3.1.0", {"style": "pipeDelimited"}, ["a", "b"], {"p": "a|b"}),
        ("3.1.0", {"style": "deepObject"}, {"mode": "a"}, {"p[mode]": "a"}),
        ("3.1.0", {}, {"mode": "a"}, {"mode": "a"}),
        ("3.1.0", {"content": {"application/json": {}}}, {"mode": "a"}, {"p": {"mode": "a"}}),
        ("2.0", {}, ["a", "b"], {"p": "a,b"}),
        ("2.0", {"collectionFormat": "multi"}, ["a", "b"], {"p": ["a", "b"]}),
    ],
)
def test_a_query_parameter_has_its_style(api_of, version, keys, value, sent):
    api = api_of({"GET /a": {"parameters": [{"name": "p", "in": "query", **keys}]}}, openapi=version)
    assert filled(api, "GET /a", {"query.p": value})["params"] == sent


def test_required_headers_and_cookies_are_sent_beside_the_login_cookie(api_of):
    version = {"name": "X-Api-Version", "in": "header", "required": True, "schema": NUMBER | {"default": 2}}
    region = {"name": "region", "in": "cookie", "required": True, "schema": {"enum": ["eu"]}}
    api = api_of({"GET /a({key})": {"parameters": [version, region]}})
    api.cookie = "sid={key}"
    headers = {"X-Api-Version": "2", "Cookie": "sid={key}; region=eu"}
    assert filled(api, "GET /a({key})") == {"request": "GET /a({id})", "headers": headers}


def test_all_the_parts_of_a_schema_hold_together(api_of):
    kinds = {"propertyName": "kind", "mapping": {"cat": "#/components/schemas/Cat"}}
    schemas = {
        "Cat": record("kind"),
        "Stamp": TEXT,
        "Note": {
            "allOf": [
                record(count=NUMBER, version={"const": "v2"}, a=TEXT, b=TEXT),
                record("count", "version", "pet", "made", count={"minimum": 3}, version=TEXT),
                record(
                    pet={"oneOf": [ref("Cat")], "discriminator": kinds},
                    made=ref("Stamp") | {"readOnly": True},
                ),
            ],
            "oneOf": [{"required": ["a"]}, {"required": ["b"]}],
        },
    }
    api = api_of({"POST /a": operation(ref("Note"))}, components={"schemas": schemas})
    assert filled(api, "POST /a")["json"] == {
        "count": 3,
        "version": "v2",
        "a": "{slug}",
        "pet": {"kind": "cat"},
    }


def test_a_multipart_body_has_files_and_json_parts(api_of):
    body = record(
        "file", "meta", "raw", file={}, meta=record("title"), raw=TEXT | {"contentEncoding": "base64"}
    )
    assert filled(api_of({"POST /a": operation(body, media="multipart/form-data")}), "POST /a")[
        "multipart"
    ] == {
        "file": {"filename": "{slug}.txt", "content": "{slug}", "type": "text/plain"},
        "meta": {"content": {"title": "{slug}"}, "type": "application/json"},
        "raw": "dGVzdA==",
    }


def test_swagger_names_the_type_of_a_form(api_of):
    field = {"name": "text", "in": "formData", "required": True, "type": "string"}
    api = api_of({"POST /a": {"parameters": [field], "consumes": ["multipart/form-data"]}}, openapi="2.0")
    assert filled(api, "POST /a")["multipart"] == {"text": "{slug}"}


@pytest.mark.parametrize(
    ("rules", "value"),
    [
        ({"minimum": 5, "exclusiveMinimum": True}, 6),
        ({"exclusiveMaximum": 1}, 0),
        ({"multipleOf": 15, "minimum": 20}, 30),
        ({"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1}, 0.5),
    ],
)
def test_a_number_keeps_its_bounds(rules, value):
    assert filler("n", Schemas().shape(normalised(NUMBER | rules))) == value


def test_a_list_has_as_many_items_as_it_must(api_of):
    body = record("tags", tags=LIST | {"minItems": 2, "uniqueItems": True})
    assert filled(api_of({"POST /a": operation(body)}), "POST /a")["json"] == {"tags": ["{slug}", "{slug}1"]}


def test_two_cookies_and_another_scheme_than_bearer():
    cookies = [{"type": "apiKey", "in": "cookie", "name": name} for name in "ab"]
    found = credentials_for([*cookies, {"type": "http", "scheme": "token"}])
    assert found.headers == {"Cookie": "a={key}; b={key2}", "Authorization": "Token {key3}"}


def test_files_beside_the_description_are_read_and_no_others(tmp_path):
    (tmp_path / "api/paths").mkdir(parents=True)
    (tmp_path / "outside.json").write_text(json.dumps({"get": {}}))
    (tmp_path / "api/note.yaml").write_text(
        "Note: {$ref: '#/Real'}\nReal: {required: [text], properties: {text: {}}}"
    )
    (tmp_path / "api/paths/notes.json").write_text(
        json.dumps({"post": operation({"$ref": "../note.yaml#/Note"})})
    )
    names = {"/notes": "paths/notes.json", "/far": "http://127.0.0.1:1/a.json", "/out": "../outside.json"}
    paths = {path: {"$ref": name} for path, name in names.items()}
    api = Description(save(tmp_path / "api", {"openapi": "3.1.0", "paths": paths}))
    assert filled(api, "POST /notes")["json"] == {"text": "{slug}"}
    assert [each.route for each in api.endpoints] == ["POST /notes", "ANY /far", "ANY /out"]
    assert "../outside.json" in api.endpoints[2].unread


def test_a_route_may_have_a_server_of_its_own(api_of):
    routes = {
        "GET /a": None,
        "GET /b": {"servers": [{"url": "/v2"}]},
        "GET /c": {"servers": [{"url": "https://cdn.test"}]},
    }
    api = api_of(routes, servers=[{"url": "https://api.test/v1"}])
    api.mount("")
    assert [(each.path, bool(each.unread)) for each in api.endpoints] == [
        ("/v1/a", False),
        ("/v2/b", False),
        ("/c", True),
    ]


def test_the_methods_of_openapi_3_2_are_routes(tmp_path):
    paths = {"/a": {"head": {}, "query": {}, "additionalOperations": {"COPY": {}}}}
    api = Description(save(tmp_path, {"openapi": "3.2.0", "paths": paths}))
    assert [each.route for each in api.endpoints] == ["HEAD /a", "QUERY /a", "COPY /a"]


@pytest.mark.parametrize(
    ("name", "schema", "headers", "expected"),
    [
        ("cursor", TEXT, {"link": "</a?cursor=x>; rel=next"}, ("{cursor}", "header:Link")),
        ("page", NUMBER | {"default": 0}, {}, ("{page_index}", None)),
        ("page", NUMBER | {"default": 1, "minimum": 0}, {}, ("{page_number}", None)),
    ],
)
def test_later_pages_are_asked_for(api_of, name, schema, headers, expected):
    api = api_of({"GET /a": {"parameters": [{"name": name, "in": "query", "schema": schema}]}})
    [endpoint] = api.endpoints
    assert paging_of(api, endpoint, inputs_of(api, endpoint), headers)[1:] == expected


def test_a_tools_argument_is_repeated_in_its_header():
    api = Description()
    arguments = record("id", id={"$ref": "#/$defs/Id"}) | {"$defs": {"Id": TEXT | {"x-mcp-header": "Note"}}}
    api.endpoints = tool_endpoints([{"name": "get", "inputSchema": arguments}], api.schemas)
    assert filled(api, "TOOL get") == {
        "tool": "get",
        "arguments": {"id": "{id}"},
        "headers": {"Mcp-Param-Note": "{id}"},
    }


def test_ids_are_known_by_name_and_by_what_routes_address(api_of):
    body = record("project", "project_name", "text", "files", "title", files={"items": record("id", "name")})
    slots = slots_of(api_of({"POST /notes": operation(body), "GET /projects/{id}": None}), "POST /notes")
    assert {slot for slot, each in slots.items() if each.is_id} == {
        "body.project",
        "body.project_name",
        "body.files[0].id",
    }


def test_a_schema_that_requires_itself_gives_a_request_of_bounded_size(api_of):
    knot = record(*"abcdefghij", **dict.fromkeys("abcdefghij", ref("Knot")))
    api = api_of({"POST /a": operation(ref("Knot"))}, components={"schemas": {"Knot": knot}})
    assert len(json.dumps(filled(api, "POST /a"))) < 1000


@pytest.mark.parametrize(
    ("schema", "expected"),
    [
        (TEXT | {"pattern": "^[A-Z]{3}-\\d+$"}, r"[A-Z]{3}-\d+"),
        (TEXT | {"pattern": "((A{999}){999}){999}"}, "x"),
        (TEXT | {"minLength": 30}, "x{30}"),
        (TEXT | {"format": "uri", "example": "https://real.example.com"}, "https://example.invalid/"),
        (NUMBER | {"exclusiveMinimum": 10}, "11"),
        ({"enum": ["STATE_UNSPECIFIED", "OPEN"]}, "OPEN"),
    ],
)
def test_a_filler_keeps_to_its_schema(schema, expected):
    assert re.fullmatch(expected, str(filler("field", Schemas().shape(normalised(schema)))))


@pytest.mark.parametrize(("name", "sent"), [("isDefault", False), ("primary", False), ("enabled", True)])
def test_a_flag_that_only_one_record_may_have_is_never_set(name, sent):
    assert filler(name, Schemas().shape(normalised({"type": "boolean", "example": True}))) is sent


def test_a_parameters_place_is_read_in_any_letter_case(api_of):
    api = api_of({"GET /a": {"parameters": [{"name": "cursor", "in": "Query"}]}})
    assert list(slots_of(api, "GET /a")) == ["query.cursor"]


def test_a_body_may_be_shown_only_by_example(api_of):
    api = api_of({"POST /a": {"requestBody": {"content": {"application/json": {"example": {"size": 3}}}}}})
    assert slots_of(api, "POST /a")["body.size"].shape.kind == "integer"


@pytest.mark.parametrize(
    ("query", "reply", "expected"),
    [
        (["offset"], {"next": TEXT}, ("offset", "{cursor}", "next")),
        (["page", "cursor"], {"next_cursor": TEXT}, ("cursor", "{cursor}", "next_cursor")),
        (["offset"], {"next": {"type": "boolean"}}, ("offset", "{offset}", None)),
        (["page"], {"next_cursor": TEXT}, ("page", "{page_number}", None)),
    ],
)
def test_a_reply_may_name_its_next_page(api_of, query, reply, expected):
    api = api_of({"GET /a": operation(None, record(**reply), query=query)})
    paging = paging_of(api, api.endpoints[0], inputs_of(api, api.endpoints[0]))
    assert (paging.input.name, *paging[1:]) == expected


@pytest.mark.parametrize(
    ("url", "base"),
    [
        ("127.0.0.1:8055", ""),
        ("api.test/v1/", "/v1"),
        ("https://api.test/v1", "/v1"),
        ("./v1", "/v1"),
        ("v1.2", "/v1.2"),
    ],
)
def test_a_servers_host_is_no_part_of_its_base_path(api_of, url, base):
    assert api_of({"GET /a": None}, servers=[{"url": url}]).base_path() == base


def test_one_record_is_sent_where_a_list_of_them_would_do_too(api_of):
    body = {"oneOf": [{"type": "array", "items": ref("Note")}, ref("Note")]}
    api = api_of({"POST /a": operation(body)}, components={"schemas": {"Note": record("text")}})
    assert filled(api, "POST /a")["json"] == {"text": "{slug}"}
