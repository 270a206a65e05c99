import re

import pytest

from tenantbleed.plan.documents import normalised
from tenantbleed.plan.openapi.description import Description
from tenantbleed.plan.openapi.fillers import filler
from tenantbleed.plan.openapi.requests import Givens, Manner, RequestDraft
from tenantbleed.plan.openapi.resources import Inventory
from tenantbleed.plan.openapi.shapes import Schemas
from tests.support.descriptions import TEXT, description, operation, record, save

FLAG = {"type": "boolean"}
NOTE, BY_ID = operation(record("text")), operation(record("id"))


def infer(tmp_path, routes, allowed=()):
    return Inventory(Description(save(tmp_path, description(routes))), allowed)


def sent(inventory, name, role="write", **givens):
    kind = next(kind for kind in inventory.kinds if kind.name == name)
    route = kind.write if role == "write" else kind.deletes[0]
    return RequestDraft(inventory, Givens(**givens), route, role, kind)


@pytest.mark.parametrize(
    ("write", "delete"),
    [
        ("POST /notes", "DELETE /notes/{id}"),
        ("POST /note/new", "POST /notes/{id}/delete"),
        ("POST /notes.create", "POST /notes.delete"),
        ("POST /rpc/createNote", "POST /rpc/deleteNote"),
        ("POST /v1.NoteService/CreateNote", "POST /v1.NoteService/DeleteNote"),
        ("PUT /notes/{id}", "DELETE /notes/{id}"),
    ],
)
def test_a_resource_is_found_in_any_style_of_path(tmp_path, write, delete):
    inventory = infer(tmp_path, {write: NOTE, delete: None if "{" in delete else BY_ID})
    assert [(kind.name, kind.write.name, kind.deletes[0].name) for kind in inventory.kinds] == [
        ("note", write, delete)
    ]
    assert "{id}" in str(sent(inventory, "note", "delete").keys)


@pytest.mark.parametrize(
    "sign",
    [
        {"links": {"it": {"operationRef": "#/paths/~1files~1{id}/delete"}}},
        {"headers": {"Location": {"example": "https://example.com/files/7"}}},
    ],
)
def test_links_and_location_join_paths_that_share_no_name(tmp_path, sign):
    routes = {"POST /imports": operation(record("text")), "DELETE /files/{id}": None}
    assert not infer(tmp_path, routes).kinds
    routes["POST /imports"] = operation(record("text"), **sign)
    assert [kind.name for kind in infer(tmp_path, routes).kinds] == ["file"]


def test_parents_come_from_paths_and_from_bodies_and_never_form_a_cycle(tmp_path):
    routes = {
        "POST /comments": operation(record("text", "pageId")),
        "POST /projects/{project}/pages": NOTE,
        "POST /projects": operation(record("name", pinned_comment_id=TEXT)),
        **dict.fromkeys(f"DELETE /{name}/{{id}}" for name in ("comments", "pages", "projects")),
    }
    inventory = infer(tmp_path, routes)
    assert [kind.name for kind in inventory.kinds[-1].lineage()] == ["comment", "page", "project"]
    assert sent(inventory, "comment").keys["json"] == {"text": "{content}", "pageId": "{page.id}"}
    assert sent(inventory, "page").keys["request"] == "POST /projects/{project.id}/pages"


@pytest.mark.parametrize(
    ("delete", "described"),
    [
        ("DELETE /notes", None),
        ("DELETE /notes", operation(query=["id"])),
        ("DELETE /notes/{user_id}", None),
        ("POST /notes/delete-all", BY_ID),
        ("POST /notes/delete", operation(record("ids", ids={"type": "array", "items": TEXT}))),
        ("DELETE /admin/notes/{id}", None),
    ],
)
def test_nothing_is_written_unless_a_delete_names_one_record(tmp_path, delete, described):
    inventory = infer(tmp_path, {"POST /notes": NOTE, delete: described})
    assert not inventory.kinds
    assert set(inventory.unused((), {})) == {"POST /notes", delete}


def test_a_bulk_delete_that_is_asked_for_gets_only_the_records_id(tmp_path):
    bulk = operation(record("ids", ids={"type": "array", "items": TEXT}))
    inventory = infer(
        tmp_path, {"POST /notes": NOTE, "POST /notes:batchDelete": bulk}, ["POST /notes:batchDelete"]
    )
    assert sent(inventory, "note", "delete").keys["json"] == {"ids": ["{id}"]}


def test_an_id_is_asked_for_and_never_taken_from_an_example(tmp_path):
    body = record("text", "queue_id", queue_id={"type": "integer", "example": 1})
    inventory = infer(tmp_path, {"POST /notes": operation(body), "DELETE /notes/{id}": None})
    assert sent(inventory, "note").missing == ["queue_id"]
    assert sent(inventory, "note", values={"queueid": "{queue_id}"}).keys["json"]["queue_id"] == "{queue_id}"


@pytest.mark.parametrize(
    ("name", "schema", "expected"),
    [
        ("slug", {"type": "string", "example": "home"}, "{slug}"),
        ("noteCode", {"type": "string", "example": "N-1"}, "{slug}"),
        ("sku", {"type": "string", "example": "A1", "maxLength": 6}, "babebi"),
        ("code", {"type": "string", "example": "ABC", "pattern": "^[A-Z]{3}$"}, "MYN"),
        ("number", {"type": "integer", "example": 1, "maximum": 999}, 999),
        ("url", {"type": "string", "format": "uri"}, "https://example.invalid/{slug}"),
        ("currency_code", {"type": "string", "example": "USD"}, "USD"),
    ],
)
def test_a_records_own_key_is_never_the_files_example(tmp_path, name, schema, expected):
    body = record("text", name, **{name: schema})
    inventory = infer(tmp_path, {"POST /notes": operation(body), "DELETE /notes/{id}": None})
    assert sent(inventory, "note").keys["json"][name] == expected


@pytest.mark.parametrize(("isolates", "visibility"), [(("tenant", "user"), "private"), (("tenant",), "team")])
def test_a_record_is_made_as_private_as_the_plan_promises(tmp_path, isolates, visibility):
    body = record("text", visibility={"enum": ["public", "team", "private"]}, public={"type": "boolean"})
    inventory = infer(tmp_path, {"POST /notes": operation(body), "DELETE /notes/{id}": None})
    expected = {"text": "{content}", "visibility": visibility, "public": False}
    assert sent(inventory, "note", isolates=isolates).keys["json"] == expected


def test_a_body_may_be_shown_only_by_example(tmp_path):
    write = {"requestBody": {"content": {"application/json": {"example": {"content": "Hi", "size": 3}}}}}
    inventory = infer(tmp_path, {"POST /notes": write, "DELETE /notes/{id}": None})
    assert sent(inventory, "note").keys["json"] == {"content": "{content}"}


@pytest.mark.parametrize(
    ("schema", "expected"),
    [
        ({"type": "string", "pattern": "^[A-Z]{3}-\\d+$"}, r"[A-Z]{3}-\d+"),
        ({"type": "string", "pattern": "((A{999}){999}){999}"}, "x"),
        ({"type": "string", "minLength": 30}, "x{30}"),
        (
            {"type": "string", "format": "uri", "example": "https://real.example.com"},
            "https://example.invalid/",
        ),
        ({"type": "integer", "exclusiveMinimum": 10}, "11"),
        ({"enum": ["STATE_UNSPECIFIED", "OPEN"]}, "OPEN"),
    ],
)
def test_a_filler_keeps_to_its_schema(schema, expected):
    assert re.fullmatch(expected, str(filler("field", Schemas().shape(normalised(schema)))))


@pytest.mark.parametrize(("name", "sent"), [("isDefault", False), ("primary", False), ("enabled", True)])
def test_a_flag_that_only_one_record_may_have_is_never_set(name, sent):
    assert filler(name, Schemas().shape(normalised({"type": "boolean", "example": True}))) is sent


def test_a_parameters_place_is_read_in_any_letter_case(tmp_path):
    listing = operation(query=["cursor"])
    listing["parameters"][0]["in"] = "Query"
    [endpoint] = Description(save(tmp_path, description({"GET /notes": listing}))).endpoints
    assert [(each.name, each.place) for each in endpoint.parameters] == [("cursor", "query")]


def test_swaggers_form_fields_make_a_multipart_body(tmp_path):
    upload = {"parameters": [{"name": "attachment", "in": "formData", "type": "file", "required": True}]}
    api = Description(save(tmp_path, {"swagger": "2.0", "paths": {"/files": {"post": upload}}}))
    [endpoint] = api.endpoints
    assert endpoint.body.encoding == "multipart"


def listing(tmp_path, query, **reply):
    routes = {"POST /notes": NOTE, "DELETE /notes/{id}": None}
    inventory = infer(tmp_path, routes | {"GET /notes": operation(None, record(**reply), query=query)})
    keys = RequestDraft(inventory, Givens(), inventory.reads[0], "read", inventory.kinds[0]).keys
    return keys.get("params"), keys.get("next")


@pytest.mark.parametrize(
    ("query", "reply", "params", "source"),
    [
        (["page"], {"next": TEXT}, {"page": "{cursor}"}, "next"),
        (["offset"], {"next": TEXT}, {"offset": "{cursor}"}, "next"),
        (["page", "cursor"], {"next_cursor": TEXT}, {"cursor": "{cursor}"}, "next_cursor"),
        (["offset"], {"next": {"type": "boolean"}}, {"offset": "{offset}"}, None),
        (["page"], {"next_cursor": TEXT}, {"page": "{page_number}"}, None),
        (["cursor"], {}, None, None),
    ],
)
def test_a_list_asks_for_its_later_pages(tmp_path, query, reply, params, source):
    assert listing(tmp_path, query, **reply) == (params, source)


def test_a_parent_may_be_named_by_a_link_and_filtered_by_its_bare_name(tmp_path):
    routes = {"POST /notes": NOTE, "GET /notes/{id}": None, "DELETE /notes/{id}": None}
    write = operation(record("text", "note", note=TEXT | {"format": "uri"}))
    routes |= {
        "POST /comments": write,
        "GET /comments": operation(query=["note"]),
        "DELETE /comments/{id}": None,
    }
    inventory = infer(tmp_path, routes)
    assert sent(inventory, "comment").keys["json"]["note"] == "/notes/{note.id}"
    read = RequestDraft(inventory, Givens(), inventory.reads[-1], "read", inventory.kinds[-1])
    assert read.keys["params"] == {"note": "{note.id}"}


@pytest.mark.parametrize(("others", "kinds"), [({}, ["bucket"]), (True, ["bucket"]), (False, [])])
def test_an_object_that_takes_any_key_can_hold_the_text(tmp_path, others, kinds):
    data = record(expires={"type": "integer"}) | {"additionalProperties": others}
    inventory = infer(tmp_path, {"POST /buckets": operation(record(data=data)), "DELETE /buckets/{id}": None})
    assert [kind.name for kind in inventory.kinds] == kinds


def test_a_read_can_be_asked_for_all_that_it_includes_and_for_nothing_else(tmp_path):
    read = operation(query=["expand", "include_archived", "mark_read", "filter[search]"])
    for parameter, schema in zip(read["parameters"], [{"enum": ["tasks"]}, FLAG, FLAG], strict=False):
        parameter["schema"] = schema
    inventory = infer(tmp_path, {"POST /notes": NOTE, "DELETE /notes/{id}": None, "GET /notes": read})
    draft = RequestDraft(
        inventory, Givens(), inventory.reads[0], "read", inventory.kinds[0], Manner(expands=True)
    )
    assert draft.keys["params"] == {"expand": "tasks", "include_archived": True, "filter[search]": "{query}"}


def test_a_request_has_the_media_type_and_the_precondition_that_the_file_asks_for(tmp_path):
    write = operation(record("text"), media="application/vnd.api+json")
    delete = {"parameters": [{"name": "If-Match", "in": "header", "required": True, "schema": TEXT}]}
    inventory = infer(tmp_path, {"POST /notes": write, "DELETE /notes/{id}": delete})
    assert sent(inventory, "note").keys["headers"] == {"Content-Type": "application/vnd.api+json"}
    assert sent(inventory, "note", "delete").keys["headers"] == {"If-Match": "*"}
