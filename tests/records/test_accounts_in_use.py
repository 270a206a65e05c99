"""What is made of existing records that move, and of a parent's counts."""

from tenantbleed.model.history import StoredRecord
from tenantbleed.records.contents import Counts, counts_in
from tenantbleed.records.existing import Account, Existing
from tenantbleed.records.record import Record

ROWS = [StoredRecord(number, f"Invoice {number}") for number in range(3)]


def test_a_view_tells_of_what_went_or_changed_and_keeps_no_text():
    view = Existing(ROWS, 3)
    assert view.compare([*ROWS, StoredRecord(9, "new")]) == ([], [], False)
    assert view.compare([ROWS[0], edited := StoredRecord(1, "other")]) == ([2], [edited], True)
    assert "Invoice" not in repr(vars(view))


def blamed(account, *looks):
    """Each look is the operation on trial before it, if any, and whether records had moved."""
    for tried, moved in looks:
        account.on_trial += [tried] if tried else []
        found = account.looked(0, 0, moved=moved)
    return found


def test_only_a_change_on_trial_is_blamed():
    assert blamed(Account(), ("write", False), ("write", True)) == ["write"]
    assert blamed(Account(), ("write", False), (None, True)) == []


def test_where_others_are_at_work_it_takes_three_losses_in_a_row():
    busy = [(None, True), ("write", True), ("write", True)]
    assert blamed(Account(), *busy, ("write", False), ("write", True)) == []
    assert blamed(Account(), *busy, ("write", True)) == ["write"]


def unexplained(counts, shown, inside=0, ever=0, **fields):
    parent = Record(counts=counts_in([{"data": {"title": "ours", **shown}}], "ours".__eq__), **fields)
    return counts.unexplained(parent, inside=inside, ever=ever)


def test_a_count_that_is_named_after_the_children_must_be_the_runs_own():
    shown = {"id": 41, "position": 3, "max_notes": 50, "member_count": 1, "noteCount": 2, "notes": [1, 2]}
    assert sorted(unexplained(Counts(["note"]), shown, inside=1)) == ["noteCount", "notes"]
    assert unexplained(Counts(["note"]), shown, inside=2) == []


def test_another_total_counts_once_it_has_been_zero_in_an_emptied_parent():
    counts = Counts(["note"])
    assert unexplained(counts, {"item_count": 0}) == []
    assert unexplained(counts, {"item_count": 1}) == ["item_count"]
    assert unexplained(counts, {"item_count": 1}, actions=1) == []


def test_a_count_may_keep_the_runs_deleted_records_until_it_is_seen_to_fall():
    counts, began_empty = Counts(["note"]), {"first_counts": {"note_count": 0}}
    assert unexplained(counts, {"note_count": 1}, ever=1, **began_empty) == []
    assert unexplained(counts, {"note_count": 0}, ever=1, **began_empty) == []
    assert unexplained(counts, {"note_count": 1}, ever=1, **began_empty) == ["note_count"]
