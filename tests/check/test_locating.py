import pytest

from tenantbleed.check.diagnosis import fields
from tenantbleed.check.locating import active_flag, id_guesses, id_names, records_at


def is_marked(value):
    return "MARK" in str(value)


@pytest.mark.parametrize(
    ("document", "setting"),
    [
        ({"ids": [["a", "7"]], "documents": [["x", "MARK"]]}, {"id": "ids", "content": "documents"}),
        ({"items": [{"key": 7, "value": {"text": "MARK"}}]}, "items[].{id: key, content: value.text}"),
        ({"rows": [{"id": 7, "parts": [{"text": "MARK"}]}]}, "rows[].{id: id, content: parts[0].text}"),
        ({"a-b": {"text": "MARK"}}, '{content: "a-b".text}'),
        ([{"url": "https://a.test/notes/7", "text": "MARK"}], "[].{id: last_segment(url), content: text}"),
        ({"id": 7, "path": "/uploads/7_MARK.txt", "name": "MARK.txt"}, "{id: id, content: name}"),
        ({"id": 7, "preview": "A MARK", "body": "A MARK and more"}, "{id: id, content: body}"),
        ({"ann@a.test": {"id": 7, "text": "MARK"}}, None),
        ({"text": "other"}, None),
    ],
)
def test_the_records_that_find_a_text(document, setting):
    assert records_at(document, is_marked, 7) == setting


def test_a_number_that_only_equals_the_id_is_not_taken_for_it():
    assert records_at({"stars": 7, "text": "MARK"}, is_marked, 7, ["id"]) is None


@pytest.mark.parametrize(
    ("parameter", "document", "source"),
    [
        ("id", {"author": {"id": 3}, "text": "MARK", "id": 7}, "id"),
        ("index", {"id": 90, "number": 7, "text": "MARK"}, "number"),
        ("note", {"id": 90, "name": "a-note", "text": "MARK"}, "name"),
        ("", {"data": {"note_id": "n1"}}, "data.note_id"),
    ],
)
def test_the_likeliest_id_in_the_reply_to_a_write(parameter, document, source):
    assert id_guesses(document, id_names("note", parameter), is_marked)[0].source == source


@pytest.mark.parametrize(
    ("before", "after", "flag"),
    [
        ({"deleted_at": None}, {"deleted_at": "2020-01-01"}, "!deleted_at"),
        ({"isActive": True}, {"isActive": False}, "isActive"),
        ({"state": "open"}, {"state": "trashed"}, "state != 'trashed'"),
        ({"updated_at": 1}, {"updated_at": 2}, None),
    ],
)
def test_a_soft_deletes_flag(before, after, flag):
    assert active_flag(before, after) == flag


def test_a_key_that_may_be_data_is_not_named():
    assert fields([{"counts": {"ann@a.test": 2}, "total": 2}]) == ["counts.*", "total"]
