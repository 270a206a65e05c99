"""The first guesses at an API, which `--dry-run` shows and `init --openapi` writes."""

import pytest

from tenantbleed.discover.drafting import Setting
from tenantbleed.discover.pool import Pool
from tenantbleed.discover.routes import routes_of
from tenantbleed.discover.survey import Survey
from tenantbleed.discover.untried import assume
from tenantbleed.plan.openapi.description import Description
from tests.support.descriptions import TEXT, description, operation, record, save

NOTE, BY_ID = operation(record("text")), operation(record("id"))
FLAG = {"type": "boolean"}


@pytest.fixture
def guess(tmp_path):
    def ops(routes, allowed=(), given=None, **setting):
        api = Description(save(tmp_path, description(routes)))
        assume(survey := Survey(routes_of(api, allowed), Setting(Pool(given or {}, ()), **setting)))
        return {f"{kind.name}.{name}": op.keys for kind in survey.kinds for name, op in kind.ops.items()}

    return ops


def notes(body):
    return {"POST /notes": operation(body), "DELETE /notes/{id}": None}


@pytest.mark.parametrize(
    ("write", "delete"),
    [
        ("POST /notes", "DELETE /notes/{id}"),
        ("POST /note/new", "POST /notes/{id}/delete"),
        ("POST /notes.create", "POST /notes.delete"),
        ("POST /rpc/createNote", "POST /rpc/deleteNote"),
        ("POST /v1.NoteService/CreateNote", "POST /v1.NoteService/DeleteNote"),
        ("PUT /notes/{id}", "DELETE /notes/{id}"),
        ("POST /odata/Notes", "DELETE /odata/Notes({key})"),
    ],
)
def test_a_resource_is_found_in_any_style_of_path(guess, write, delete):
    ops = guess({write: NOTE, delete: None if "{" in delete else BY_ID})
    assert ops["note.write"]["request"] == write and "{id}" in str(ops["note.delete"])


def test_a_parameter_that_takes_an_id_or_a_name_gets_the_id(guess):
    ops = guess(notes(record("text")) | {"GET /preview/{note_id_or_slug}": None})
    assert "GET /preview/{id}" in [keys["request"] for keys in ops.values()]


def test_a_required_owner_is_the_caller_and_a_new_row_gets_a_fresh_id(guess):
    cell = record("content", id=TEXT | {"format": "uuid"}) | {"required": ["content", "id"]}
    body = guess(notes(record("name", "owner", cells={"type": "array", "items": cell})))["note.write"]["json"]
    assert (body["owner"], body["cells"]) == ("{user}", [{"content": "{content}", "id": "{uuid}"}])


def test_parents_come_from_paths_and_from_bodies_and_never_form_a_cycle(guess):
    ops = guess(
        {
            "POST /comments": operation(record("text", "pageId")),
            "POST /projects/{project}/pages": NOTE,
            "POST /projects": operation(record("name", pinned_comment_id=TEXT)),
            **dict.fromkeys(f"DELETE /{name}/{{id}}" for name in ("comments", "pages", "projects")),
        }
    )
    assert ops["comment.write"]["json"] == {"text": "{content}", "pageId": "{page.id}"}
    assert ops["page.write"]["request"] == "POST /projects/{project.id}/pages"
    assert list(ops["project.write"]["json"]) == ["name"]


@pytest.mark.parametrize(
    ("delete", "described"),
    [
        ("DELETE /notes", None),
        ("DELETE /notes/{user_id}", None),
        ("POST /notes/delete-all", None),
        ("DELETE /admin/notes/{id}", None),
        ("DELETE /blog/notes/{id}", None),
    ],
)
def test_accounts_in_use_get_no_write_unless_a_delete_names_its_record(guess, delete, described):
    assert not guess({"POST /notes": NOTE, delete: described})
    assert list(guess({"POST /notes": NOTE, delete: described}, disposable=True)) == ["note.write"]


def test_a_number_is_not_sent_to_another_table_of_the_same_name(guess):
    routes = {"POST /issues/comments": NOTE, "DELETE /issues/comments/{id}": None}
    ops = guess(routes | {"PATCH /blog/comments/{id}": NOTE, "PATCH /issues/comments/{id}": NOTE})
    assert [keys["request"] for keys in ops.values() if "PATCH" in keys["request"]] == [
        "PATCH /issues/comments/{id}"
    ]


def test_an_id_is_given_by_the_user_and_never_taken_from_an_example(guess):
    routes = notes(record("text", "queue_id", queue_id={"type": "integer", "example": 1}))
    routes["DELETE /queues/{queue_id}"] = None
    assert not guess(routes)
    ops = guess(routes, given={"queueid": "{queue_id}"}, disposable=True)
    assert (list(ops), ops["note.write"]["json"]["queue_id"]) == (["note.write", "note.delete"], "{queue_id}")


@pytest.mark.parametrize(
    ("name", "schema", "expected"),
    [
        ("slug", TEXT | {"example": "home"}, "{slug}"),
        ("noteCode", TEXT | {"example": "N-1"}, "{slug}"),
        ("sku", TEXT | {"example": "A1", "maxLength": 6}, "babebi"),
        ("number", {"type": "integer", "example": 1, "maximum": 999}, 999),
        ("currency_code", TEXT | {"example": "USD"}, "USD"),
    ],
)
def test_a_records_own_key_is_never_the_files_example(guess, name, schema, expected):
    assert guess(notes(record("text", name, **{name: schema})))["note.write"]["json"][name] == expected


@pytest.mark.parametrize(("isolates", "visibility"), [(("tenant", "user"), "private"), (("tenant",), "team")])
def test_a_record_is_made_as_private_as_the_plan_promises(guess, isolates, visibility):
    body = record("text", visibility={"enum": ["public", "team", "private"]}, public=FLAG)
    expected = {"text": "{content}", "visibility": visibility, "public": False}
    assert guess(notes(body), isolates=isolates)["note.write"]["json"] == expected


def test_an_object_that_takes_any_key_can_hold_the_text(guess):
    assert guess(notes(record(data={"type": "object"})))["note.write"]["json"]["data"]["text"] == "{content}"


def test_a_request_has_the_media_type_and_the_precondition_that_the_file_asks_for(guess):
    write = operation(record("text"), media="application/vnd.api+json")
    delete = {"parameters": [{"name": "If-Match", "in": "header", "required": True, "schema": TEXT}]}
    ops = guess({"POST /notes": write, "DELETE /notes/{id}": delete})
    assert ops["note.write"]["headers"] == {"Content-Type": "application/vnd.api+json"}
    assert ops["note.delete"]["headers"] == {"If-Match": "*"}


def test_a_parent_may_be_named_by_a_link(guess):
    routes = dict.fromkeys(("GET /boards/{id}", "DELETE /boards/{id}", "DELETE /comments/{id}"))
    routes["POST /boards"] = NOTE
    routes["POST /comments"] = operation(record("text", "board", board=TEXT | {"format": "uri"}))
    assert guess(routes)["comment.write"]["json"]["board"] == "/boards/{board.id}"


def test_an_id_inside_an_object_named_for_another_kind_is_that_kinds(guess):
    ops = guess(
        notes(record("text", "project", project=record("id")))
        | {"POST /projects": NOTE, "DELETE /projects/{id}": None}
        | {"POST /notes/update": operation(record("note", note=record("id", "text")))}
    )
    assert ops["note.write"]["json"]["project"] == {"id": "{project.id}"}
    assert ops["note.update"]["json"]["note"]["id"] == "{id}"


def test_a_nested_row_is_of_the_kind_that_any_word_of_its_holder_names(guess):
    rows = {"type": "array", "items": record("id")}
    ops = guess(
        notes(record("text"))
        | {"POST /projects": operation(record("name", "notes_attributes", notes_attributes=rows))}
        | {"DELETE /projects/{id}": None}
    )
    assert ops["project.write"]["json"]["notes_attributes"] == [{"id": "{note.id}"}]
