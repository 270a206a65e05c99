import base64
import json

import pytest

from tenantbleed.model.errors import UsageError
from tenantbleed.plan.openapi import har
from tenantbleed.plan.openapi.description import Description
from tenantbleed.plan.openapi.recording import add_recordings
from tests.support.descriptions import description, operation, record, save
from tests.support.filled import filled, slots_of
from tests.support.recorded_service import PERSONAL, SAMPLE


def recorded(file, api=None, url="https://staging.test"):
    api = api or Description()
    add_recordings(api, [file], url)
    return api


def call(route, sent=None, reply=None, **request):
    method, path = route.split()
    posted = {"postData": {"mimeType": "application/json", "text": json.dumps(sent)}} if sent else {}
    content = {"mimeType": "application/json", "text": json.dumps(reply)}
    request = {"method": method, "url": f"https://app.test{path}", **posted, **request}
    return {"request": request, "response": {"status": 200, "content": content}}


def saved(tmp_path, *entries, encoding="utf-8"):
    (tmp_path / "a.har").write_text(json.dumps({"log": {"entries": entries}}), encoding)
    return tmp_path / "a.har"


def test_a_browsers_recording_gives_routes_in_order_and_the_flow_of_ids():
    api = recorded(SAMPLE)
    assert [each.route for each in api.endpoints] == [
        "POST /api/login",
        "GET /api/users/{user_id}/folders",
        "POST /api/folders",
        "POST /api/notes",
        "GET /api/notes/{note_id}",
        "GET /api/notes",
        "POST /api/files",
        "POST /api/index/query",
        "PATCH /api/notes/{note_id}",
        "DELETE /api/notes/{note_id}",
        "DELETE /api/folders/{folder_id}",
        "POST /api/trash/empty",
    ]
    private = {"text": "{slug}", "folder_id": "{id}", "visibility": "private", "sharing": {}}
    assert filled(api, "POST /api/notes")["json"] == private
    assert slots_of(api, "POST /api/index/query")["body.index"].source == (
        "POST /api/notes",
        ("id",),
        "note-{}",
    )
    assert filled(api, "POST /api/files")["multipart"]["file"]["filename"]  # the browser dropped this body


def test_nothing_of_the_recordings_own_is_kept():
    api, text = recorded(SAMPLE), SAMPLE.read_text()
    assert all(each in text for each in PERSONAL)
    assert not [each for each in PERSONAL if each.lower() in repr(api.endpoints).lower()]


def test_values_hidden_in_keys_paths_and_choices_are_not_kept(tmp_path):
    people = [{"id": 4711, "username": "mirela", "role": "owner"}]
    body = {"votes": {"mirela": 1, "a1b2c3d4e5f6": 2, "a@b.test": 3}, "sort": "mirela", "salary": 91234}
    headers = [{"name": "X-Api-Key", "value": "key-one"}, {"name": "X-Trace", "value": "trace-one"}]
    file = saved(
        tmp_path,
        call("GET /people", reply=people),
        call("POST /people/4711/polls/My%20Poll?access_token=key-two&by=mirela", body, headers=headers),
    )
    api = recorded(file)
    kept = repr(api.endpoints)
    assert api.endpoints[1].route == "POST /people/{person_id}/polls/{poll_id}"
    assert not [
        each for each in ("mirela", "4711", "a1b2", "@", "91234", "key-", "trace", "My") if each in kept
    ]


def test_a_recording_is_joined_to_the_description(tmp_path):
    routes = {"GET /other": None, "POST /notes": operation(record("title")), "GET /notes/{key}": None}
    api = recorded(SAMPLE, Description(save(tmp_path, description(routes))), "https://staging.test/api")
    names = [each.route for each in api.endpoints]
    assert names[-1] == "GET /other" and "GET /notes/{note_id}" not in names
    assert slots_of(api, "GET /notes/{key}")["path.key"].source.route == "POST /notes"
    assert {"title", "visibility"} <= set(filled(api, "POST /notes")["json"])


def test_a_number_comes_from_the_reply_about_its_own_kind(tmp_path):
    made = [call(f"POST /{kind}", {"name": "n"}, {"id": 1}) for kind in ("lists", "tasks")]
    api = recorded(saved(tmp_path, *made, call("PUT /tasks/1", {"list_id": 1, "count": 1})))
    sources = {
        slot: each.source.route for slot, each in slots_of(api, "PUT /tasks/{task_id}").items() if each.source
    }
    assert sources == {"path.task_id": "POST /tasks", "body.list_id": "POST /lists"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_other_tools_spellings_are_read(tmp_path, encoding):
    parts = '--x\r\nContent-Disposition: form-data; name="doc"; filename="a"\r\n\r\n\ud800\r\n--x--\r\n'
    upload = call(
        "POST /files", postData={"mimeType": "multipart/form-data; boundary=x", "params": [], "text": parts}
    )
    upload["response"]["content"] |= {
        "encoding": "base64",
        "text": base64.b64encode(b'{"id": "f81d4fae7dec"}').decode(),
    }
    form = {
        "mimeType": "application/x-www-form-urlencoded",
        "params": [{"name": "doc", "value": "f81d4fae7dec"}],
    }
    unanswered = {"request": {"method": "GET", "url": "https://app.test/lost"}, "response": {}}
    api = recorded(saved(tmp_path, upload, call("POST /scans", postData=form), unanswered, encoding=encoding))
    assert [each.route for each in api.endpoints] == ["POST /files", "POST /scans"]
    assert slots_of(api, "POST /files")["body.doc"].shape.is_file
    assert filled(api, "POST /scans")["form"] == {"doc": "{id}"}


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (SAMPLE.read_bytes()[:900], "cut short"),
        (b'{"openapi": "3.1.0"}', "not a HAR file.*log"),
        (b'{"log": {"entries": []}}', "no call to an API"),
        (b"PK\x03\x04", "archive"),
        (b"", "cut short"),
        (b" " * 1001, "limit of 1,000 bytes"),
    ],
    ids=range(6),
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, monkeypatch, data, cause):
    monkeypatch.setattr(har, "MAX_BYTES", 1000)
    (tmp_path / "a.har").write_bytes(data)
    with pytest.raises(UsageError, match=cause):
        recorded(tmp_path / "a.har")


def test_a_name_that_only_a_path_shows_is_a_value(tmp_path):
    sent = (
        "POST /projects/roadmap/notes",
        "GET /projects/archived",
        "GET /projects/search",
        "GET /Items('a')",
    )
    routes = [each.path for each in recorded(saved(tmp_path, *map(call, sent))).endpoints]
    assert routes == [
        "/projects/{project_id}/notes",
        "/projects/archived",
        "/projects/search",
        "/Items({item_id})",
    ]


def test_a_record_that_is_sent_back_whole_is_reduced_to_its_id(tmp_path):
    file = {"id": "f81d4fae7dec", "type": "file", "size": 9, "meta": {"pages": 2}}
    asked = {"prompt": "Hi", "session_id": "c0ffee123456", "files": [file]}
    calls = [call("POST /files", reply=file), *[call("POST /ask", asked, asked)] * 2]
    slots = slots_of(recorded(saved(tmp_path, *calls)), "POST /ask")
    sources = {slot: each.source and each.source.route for slot, each in slots.items() if each.is_leaf}
    assert sources == {
        "body.prompt": None,
        "body.session_id": None,
        "body.files[0].id": "POST /files",
        "body.files[0].type": None,
    }


def documents(tmp_path, *entries):
    return {
        each.route: each.graphql and each.graphql.full
        for each in recorded(saved(tmp_path, *entries)).endpoints
    }


def test_each_graphql_field_is_a_route_whose_document_has_no_value(tmp_path):
    save = 'mutation Save($t: String!) { a: addNote(input: {text: $t, folderId: "f-81", kind: MEMO}) { id } }'
    page = "{ notes(first: 20) @include(if: true) { id ann_smith: text } broken { id } __typename }"
    grouped = 'mutation { admin { purge(before: "2020") } }'
    messages = [{"query": save, "variables": {"t": "Dentist"}}, {"query": page}, {"query": grouped}]
    results = [
        {"a": {"id": "n-1"}},
        {"notes": [], "broken": None, "__typename": "Query"},
        {"admin": {"purge": 1}},
    ]
    assert documents(tmp_path, call("POST /graphql", messages, [{"data": each} for each in results])) == {
        "MUTATION addNote": "mutation addNote($text: String!, $folderId: ID!) "
        "{ addNote(input: { text: $text, folderId: $folderId, kind: MEMO }) { id } }",
        "QUERY notes": "query notes($first: Int!) { notes(first: $first) { id } }",
        "MUTATION admin.purge": "mutation admin__purge($before: String!) "
        "{ admin { purge(before: $before) } }",
    }


def test_a_number_too_long_to_read_is_a_variable_like_any_other(tmp_path):
    asked = call("POST /graphql", {"query": f"{{ a(n: {'9' * 5000}) }}"}, {"data": {"a": 1}})
    assert documents(tmp_path, asked) == {"QUERY a": "query a($n: Int!) { a(n: $n) }"}


@pytest.mark.parametrize(
    "message",
    [
        {"operationName": "Wipe", "extensions": {"persistedQuery": {"version": 1}}},
        {"query": "{ a { "},
        {"query": "{ ...F } fragment F on Query { ...F ...F }"},
    ],
)
def test_a_graphql_request_that_cannot_be_read_is_no_route(tmp_path, message):
    search = call("POST /search", {"query": "query about {braces}"}, {"hits": []})
    unread = call("POST /graphql", message, {"data": {"a": 1}})
    assert documents(tmp_path, unread, search) == {"POST /search": None}
