"""Which changes get a permit, and what is checked first."""

import pytest

from tenantbleed.records import permits
from tenantbleed.records.holding import Holding
from tenantbleed.records.ids import Numbering
from tenantbleed.records.permits import Change, Check, Look, Named, Permit, Refusal, decide
from tenantbleed.records.record import Record, Seen, State

NOW = 100.0


def written(*history, **fields):
    record = Record(7, **fields)
    for seen in (Seen.WRITTEN, *history):
        record.note(seen, NOW)
    return record


def outcome(named, *, shows=Holding.OURS, now=NOW, **terms):
    """The checks that were asked for, then None for a permit or else the reason."""
    checks = []
    while isinstance(answer := decide(Change([named], **terms), now), Look):
        checks.append(answer.check)
        named.checked.add(answer.check)
        if answer.check is Check.OWNERS_READ:
            named.record.note(shows, now)
    return checks, None if isinstance(answer, Permit) else answer.reason


@pytest.mark.parametrize("disposable", [False, True])
@pytest.mark.parametrize("shows", list(Holding))
def test_a_counter_from_a_writes_reply_needs_a_read_that_shows_the_runs_text(shows, disposable):
    checks, why = outcome(Named(written(is_echoed=True)), shows=shows, disposable=disposable)
    assert (checks, why is None) == ([Check.OWNERS_READ], shows is Holding.OURS)


def test_a_read_stands_only_while_it_is_fresh_and_no_delete_has_followed():
    assert outcome(Named(written(Holding.OURS))) == ([], None)
    assert outcome(Named(written(Holding.OURS)), now=NOW + 1)[0] == [Check.OWNERS_READ]
    assert outcome(Named(written(Holding.OURS, Seen.SENT_CHANGE)))[0] == [Check.OWNERS_READ]


def test_a_record_that_was_there_before_is_never_changed_whatever_follows():
    record = written(Seen.EXISTED, Holding.OURS, Seen.WRITTEN)
    assert record.state is State.FOREIGN
    assert outcome(Named(record, is_unique=True)) == ([], permits.EXISTED)


@pytest.mark.parametrize(
    ("numbering", "checks", "why"),
    [
        (Numbering.UNIQUE, [], None),
        (Numbering.SHARED, [], None),
        (Numbering.UNKNOWN, [Check.ORDER], permits.NOT_UNIQUE),
        (Numbering.SCOPED, [], permits.NOT_UNIQUE),
    ],
)
def test_a_neighbour_in_an_account_in_use_needs_ids_that_mean_one_record(numbering, checks, why):
    named = Named(written(Holding.OURS), is_crossed=True, numbering=numbering, shows_sender=Holding.NOTHING)
    assert outcome(named) == (checks, why)


@pytest.mark.parametrize(
    ("shows", "why"), [(Holding.NOTHING, None), (Holding.ANOTHER, permits.NUMBERED_APART)]
)
def test_a_disposable_neighbour_needs_only_a_read_that_shows_no_other_record(shows, why):
    named = Named(written(Holding.OURS), is_crossed=True, shows_sender=shows)
    assert outcome(named, disposable=True) == ([Check.SENDERS_READ], why)


def test_every_record_that_a_request_names_must_pass():
    named = [Named(written(Holding.OURS)), Named(written(Seen.EXISTED), is_parent=True)]
    assert decide(Change(named), NOW) == Refusal(permits.EXISTED)


def test_a_change_that_names_no_record_needs_a_disposable_account_and_a_promise_to_stay_in_it():
    answers = [
        decide(Change([], disposable=disposable, confined=confined, is_bulk=True), NOW)
        for disposable, confined in ((True, True), (True, False), (False, True))
    ]
    assert [type(each) for each in answers] == [Permit, Refusal, Refusal]


def test_with_no_read_a_counter_is_trusted_only_beside_the_runs_own_text():
    assert outcome(Named(written(), is_readable=False), disposable=True) == ([], permits.UNREADABLE)
    assert outcome(Named(written(is_echoed=True), is_readable=False)) == ([], None)
    assert outcome(Named(Record(7, is_echoed=True), is_readable=False)) == ([], permits.UNREADABLE)
    assert outcome(Named(Record(7), is_readable=False, is_unique=True)) == ([], None)


def test_a_hook_may_name_a_deleted_records_number_only_for_a_disposable_caller():
    for disposable, why in ((True, None), (False, permits.UNSEEN)):
        named = Named(written(Holding.OURS, Seen.DELETED))
        assert outcome(named, shows=Holding.NOTHING, is_hook=True, disposable=disposable)[1] == why


def test_a_parent_that_holds_anothers_record_is_left():
    named = Named(written(Holding.OURS, holds_others=True), cascades=True)
    assert outcome(named) == ([Check.CONTENTS], permits.HOLDS_OTHERS)
