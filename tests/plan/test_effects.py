import pytest

from tenantbleed.plan.openapi.description import Description
from tenantbleed.plan.openapi.effects import effect_of, why_withheld
from tenantbleed.plan.openapi.inputs import Input
from tenantbleed.plan.openapi.shapes import Shape
from tenantbleed.plan.openapi.tools import tool_endpoints
from tests.support.descriptions import TEXT, description, operation, record, save

IDS = {"type": "array", "items": {"type": "integer"}}
GO_DEFAULTS = {"readOnlyHint": False, "destructiveHint": True, "idempotentHint": False, "openWorldHint": True}


def takes(*required, summary="", **optional):
    return operation(record(*required, **optional) if required or optional else None) | {"summary": summary}


def first_key_that_sends(api, endpoint):
    effect = effect_of(api, endpoint)
    assert not why_withheld(effect, allowed=True, disposable=False)
    reason = why_withheld(effect, allowed=False, disposable=False, deletable=effect.noun == "note")
    if why_withheld(effect, allowed=False, disposable=True):
        assert "--allow" in reason and "disposable" not in reason
        return "allow"
    assert not reason or "identities.disposable" in reason
    return f"{effect.verb} if disposable" if reason else effect.verb


ROUTES = {
    "read": {
        "GET /notes": None,
        "GET /address": None,
        "GET /assignees": None,
        "GET /data": {"summary": "Return the data", "description": "Takes a chart's id."},
        "GET /suggest": operation(query=["prefix!"]) | {"summary": "Complete a word"},
        "GET /feed": operation(content={"text/event-stream": {}}) | {"summary": "Subscribe to changes"},
        "GET /settings": None,
        "GET /notes/deleted": None,
        "GET /marketplace": operation(reply=record(offers=IDS)),
        "GET /usage": None,
        "GET /notes/recent": None,
        "GET /ledger": operation(query=["page"]),
        "GET /digest": takes(summary="Download the digest"),
        "GET /notes/{id}/raw": None,
        "GET /posts/{id}": None,
        "GET /chats/share/{id}": None,
        "GET /auth/me": None,
        "GET /sync/status": takes(summary="Get the sync status"),
        "GET /Customers({key})": None,
        "POST /notes/search": takes("query"),
        "POST /query/doc": takes("collection_name", "query"),
        "POST /notes.info": takes("id"),
        "POST /threads/{id}/history": takes(summary="Get Thread History"),
    },
    "create": {"POST /notes": takes("text", callback_url=TEXT), "POST /notes/new": takes("title")},
    "update": {
        "PATCH /notes/{id}": takes("text"),
        "POST /notes/{id}/update": takes("text"),
        "POST /kb/update_setting": takes("kb_id"),
        "PUT /projects/{id}/settings": takes("theme"),
    },
    "delete": {
        "DELETE /notes/{id}": None,
        "DELETE /auth/runs/{id}": None,
        "POST /kb/rm": takes("kb_id"),
        "DELETE /orgs/{org}/notes/{id}": None,
    },
    "create if disposable": {
        "POST /reports": takes("title"),
        "POST /api-keys": takes("name"),
        "POST /process/text": takes("content"),
    },
    "update if disposable": {
        "PATCH /me/preferences": takes("theme"),
        "PATCH /auth/me": takes("title"),
        "PUT /notes/{id}/permissions": takes("level"),
    },
    "action if disposable": {
        "POST /notes/{id}/pin": None,
        "POST /notes/{id}/frobnicate": None,
        "GET /notes/{id}/delete": None,
        "POST /notes/bulk": operation(record("action", ids=IDS) | {"required": ["ids"]}),
        "POST /process/text": takes("content", summary="Process text", collection_name=TEXT),
        "POST /albums/{id}/photos": takes("photo_id"),
        "POST /bases/{id}/reset": None,
        "POST /process/file": takes("file_id"),
    },
    "ask if disposable": {
        "POST /chat/completions": operation({"type": "object"}),
        "POST /chat/{token}": takes("message"),
        "POST /threads/{id}/runs/wait": takes("assistant_id", input={"type": "object"}),
    },
    "allow": {
        **dict.fromkeys(
            f"GET /{name}"
            for name in (
                "createdb",
                "resetdb",
                "initdb",
                "dbreset",
                "db/init",
                "seed",
                "migrate",
                "drop",
                "truncate",
                "cron",
                "deleteall",
                "trash/empty",
                "notifications/mark-read",
                "inbox/next",
                "sign-out",
                "admin/users",
                "proxy/{path}",
                "auth/token",
            )
        ),
        "GET /prepare": None,
        "GET /notes/compact": operation(reply=record("status", "freed")),
        "GET /drafts": takes(summary="Shred the old drafts"),
        "GET /notifications": {"responses": {"204": {}}},
        "GET /bin": takes(summary="Permanently deletes everything"),
        "GET /room": takes(summary="Get or create the caller's room"),
        "GET /inbox": {"operationId": "popMessage"},
        "GET /feed": {"summary": "List news", "description": "Returns the news and marks it as seen."},
        "GET /preview": operation(query=["url!"]),
        "POST /notes/find-and-delete": takes(status=TEXT),
        "POST /notes/search": takes("q", summary="Replace text"),
        "POST /messages/read": None,
        "POST /sources": takes("title", host=TEXT),
        "POST /predictors": takes("title", url=TEXT),
        "GET /tidy": takes(summary="This endpoint removes old notes"),
        "POST /tickets": takes("text", notify={"type": "boolean", "default": True}),
        "POST /cache/bust": takes("keys") | {"responses": {"201": {}}},
        "PATCH /notes": takes("id", summary="Update multiple notes"),
        "POST /frobnicate": takes(force={"type": "boolean"}),
        "DELETE /notes": operation(query=["folder_id"]),
        "DELETE /orgs/{org_id}/notes": None,
        "POST /functions/sync": takes("id"),
        "POST /query": takes("sql"),
        "POST /configs/models": takes("models"),
        "PUT /settings/{key}": takes("value"),
        "DELETE /users/{pk}": None,
        "PATCH /me": takes(username=TEXT),
        "POST /calendars/{id}/default": None,
        "POST /cards/{id}/make-primary": None,
        "POST /repos/{id}/registration-token": takes(summary="Get a token"),
        "POST /auth/api_key": None,
        "POST /users.suspend": takes("id"),
        "POST /orgs/{org}/members": takes("user_id"),
        "POST /bookmarks": takes("url"),
        "POST /stores": takes("name", "s3_bucket"),
        "POST /models": takes("name", "api_key"),
        "POST /invoices/{id}/send": None,
        "POST /orders/{id}/pay": None,
        "POST /notes/{id}/share": takes("email"),
        "POST /process/web/search": takes("query"),
        "POST /mcp/servers/{name}": takes("title"),
        "POST /filters": takes("name", summary="Register Filter"),
        "POST /checks/connection": takes(summary="Get the state of the link"),
        "POST /validate/code": takes("code"),
        "POST /weights/download": takes("name"),
    },
}


@pytest.mark.parametrize(
    ("expected", "route", "described"),
    [(key, route, described) for key, routes in ROUTES.items() for route, described in routes.items()],
)
def test_each_route_needs_the_key_that_its_effect_calls_for(tmp_path, expected, route, described):
    api = Description(save(tmp_path, description({route: described})))
    assert first_key_that_sends(api, api.endpoints[0]) == expected


@pytest.mark.parametrize(
    ("name", "arguments", "hints", "expected"),
    [
        ("get_note", "id", GO_DEFAULTS, "read"),
        ("create_note", "text", GO_DEFAULTS, "create"),
        ("acme_notes_search", "query", {}, "read"),
        ("whoami", "", GO_DEFAULTS | {"readOnlyHint": True}, "read"),
        ("generate_chart", "chart_name", {}, "create if disposable"),
        ("remember", "text", {}, "create if disposable"),
        ("update_chart", "identifier", {}, "update"),
        ("mark_read", "id", {}, "action if disposable"),
        ("get_and_delete_note", "id", {"readOnlyHint": True}, "action if disposable"),
        ("get_report", "", {"readOnlyHint": False}, "allow"),
        ("create_note", "text", {"openWorldHint": True}, "allow"),
        ("delete_all_notes", "", {}, "allow"),
        ("send_email", "text", {}, "allow"),
        ("whoami", "", {}, "allow"),
    ],
)
def test_tools_are_judged_by_the_same_rules(name, arguments, hints, expected):
    api = Description()
    tool = {"name": name, "inputSchema": record(*arguments.split()), "annotations": hints}
    [endpoint] = tool_endpoints([tool, 7, {"name": None}], api.schemas)
    assert first_key_that_sends(api, endpoint) == expected


def test_fields_that_lead_elsewhere_are_told_from_text():
    outward = "url webhookUrl OPENAI_API_BASE_URLS smtp_host endpoint email to recipients card_number api_key"
    plain = "text title description hosting_notes keyword token_count folder_id"
    inputs = [
        Input("body", (name,), Shape("string"), is_id=name.endswith("_id"))
        for name in f"{outward} {plain}".split()
    ]
    assert [each.name for each in inputs if each.outward] == outward.split()


@pytest.mark.parametrize(
    ("names", "nouns"),
    [
        ("remember recall forget", "memory memory memory"),
        ("acme_remember acme_get_note_by_id send_message_to_room", "acme note message"),
        ("acme_remember acme_get_note_by_id", "note note"),
        ("note_add note_get", "note note"),
        ("create_notes_item insert_notes_one notes_by_pk add_order_item", "note note note item"),
    ],
)
def test_a_tool_that_names_nothing_is_about_what_the_others_name(names, nouns):
    api = Description()
    endpoints = tool_endpoints(
        [{"name": name, "inputSchema": record("id")} for name in names.split()], api.schemas
    )
    assert [effect_of(api, each).noun for each in endpoints] == nouns.split()


def test_what_stands_beside_a_back_end_is_one_too(tmp_path):
    routes = dict.fromkeys(
        ("POST /api/storages/s3", "POST /api/storages/folders", "POST /api/notes"), takes("title")
    )
    api = Description(save(tmp_path, description(routes)))
    assert [first_key_that_sends(api, each) for each in api.endpoints] == ["allow", "allow", "create"]
