"""What a view keeps of a reply, and when two views differ."""

import pytest

from tenantbleed.judge.views import entries_for, is_empty, moved, owners_alone, rows_of, view_of
from tenantbleed.model.history import StoredRecord

ID = "5d1c0c1e-8a37-4d52-9b0e-6f3a7c2d9e41"
OTHER = "0b9e7a52-13c4-4f6d-8a21-d47c95e0b3f8"
NOTE = {"id": ID, "pinned": False, "children": 0, "updated_at": "2026-03-01T10:00:00Z", "deleted_at": None}


def view(document, *sent):
    return view_of([document], sent)


@pytest.mark.parametrize(
    "change", [{"pinned": True}, {"children": 1}, {"deleted_at": "2026-03-01T10:00:09Z"}, {"share": OTHER}]
)
def test_a_flag_a_count_or_a_new_value_moves_a_view(change):
    assert len(moved(view(NOTE), view(NOTE | change))) == 1


@pytest.mark.parametrize("change", [{"updated_at": "2026-03-01T10:00:09Z"}, {"score": 0.31}, {"tags": []}])
def test_a_later_time_or_a_score_does_not(change):
    assert not moved(view(NOTE), view(NOTE | change))


def test_a_place_is_the_same_in_every_record():
    first, second = (moved(view({}), view({"messages": {key: {"read": True}}})) for key in (ID, OTHER))
    assert first == second


def test_only_the_records_own_entry_of_a_list_is_kept():
    listed = [{"items": [{"id": 7, "stars": 8}, {"id": 8, "stars": 7}, {"uuid": ID}], "total": 3}]
    assert entries_for(listed, 7) == [{"id": 7, "stars": 8}]
    assert entries_for(listed, ID) == [{"uuid": ID}]


def test_an_echo_a_default_or_a_changing_value_is_not_the_owners_alone():
    def reply(org, company, nonce):
        return view({"org": org, "url": f"/orgs/{org}", "plan": "free", "company": company, "n": nonce}, org)

    alone = owners_alone(
        [reply("acme", "Acme Ltd", 1), reply("acme", "Acme Ltd", 2)], [reply("b", "Bolt AG", 3)]
    )
    assert [leaf.exact for leaf in alone] == [leaf.exact for leaf in view({"company": "Acme Ltd"})]


def test_an_empty_list_in_its_envelope_is_nothing():
    assert is_empty([{"status": "ok", "items": []}])
    assert not is_empty([{"status": "ok", "items": [1]}])


@pytest.mark.parametrize(
    ("one", "other", "is_shared"),
    [
        ({"id": 1}, {"id": 2}, False),
        ({"created_at": "2026-03-01T10:00:00Z"}, {"created_at": "2026-03-01T10:00:01Z"}, False),
        ({}, {}, True),
        ({"id": 1, "can_edit": True, "views": 3}, {"id": 1, "can_edit": False, "views": 4}, True),
        ({"created_at": "2026-03-01T10:00:00Z"}, {"created_at": "2026-03-01T12:00:00+02:00"}, True),
        ({"created": "2026-03-01 10:00"}, {"created": "2026-03-01 12:00"}, True),
        ({"created": "59 seconds ago"}, {"created": "a minute ago"}, True),
    ],
)
def test_rows_of_one_name_and_text_are_one_record_unless_their_origins_differ(one, other, is_shared):
    record, row = StoredRecord(id="accounts", content="Our books"), {"name": "accounts", "about": "Our books"}
    assert bool(rows_of([record], [[row | one]]) & rows_of([record], [[row | other]])) is is_shared
