"""Which ids may name another record for another caller."""

import random
from base64 import b64encode, urlsafe_b64encode
from hashlib import md5
from itertools import count
from uuid import NAMESPACE_URL, uuid5

import pytest

from tenantbleed.records.ids import ALTERNATION, IdSpace, Numbering, is_unguessable
from tenantbleed.records.record import Record, Seen
from tenantbleed.records.writes import Writes

UUID = "3f2b8c1e-9a47-4d05-b6e2-71c0d5a8f943"
USERS = [("acme", "ann"), ("zenith", "bob")]
SPELLINGS = [
    lambda number: number,
    lambda number: f"note-{number}",
    lambda number: f"N{number + 10}",
    lambda number: b64encode(b"DocumentNode:%d" % number).decode(),
    lambda number: urlsafe_b64encode(b'[1, "public", "notes", %d]' % number).decode().rstrip("="),
]


def after_writes(next_id, sides=ALTERNATION, space=None):
    writes = Writes(space := space or IdSpace())
    for moment, side in enumerate(sides):
        record = Record(next_id(side))
        record.note(Seen.WRITTEN, moment)
        writes.add(record, USERS[side], moment - 0.5)
    return space


@pytest.mark.parametrize("spell", SPELLINGS)
def test_a_counter_is_guessable_however_it_is_spelt(spell):
    assert not any(is_unguessable(spell(number)) for number in range(1, 2000))


@pytest.mark.parametrize("spell", SPELLINGS)
def test_one_counter_is_shared_only_after_many_turns(spell):
    numbers = count(5)
    assert after_writes(lambda _: spell(next(numbers)), (0, 1, 0)).numbering(7, "tenant") is Numbering.UNKNOWN
    space = after_writes(lambda _: spell(next(numbers)))
    assert (space.numbering(7, "tenant"), space.numbering(7, "user")) == (Numbering.SHARED, Numbering.UNKNOWN)


def test_two_busy_counters_are_never_taken_for_one():
    for seed in range(3000):
        rng = random.Random(seed)
        counters = [rng.randrange(3), rng.randrange(3)]

        def next_id(side, rng=rng, counters=counters):
            counters[side] += 1
            while rng.random() < 0.5:  # a colleague writes too
                counters[side] += 1
            return counters[side]

        assert after_writes(next_id).numbering(7, "tenant") is Numbering.SCOPED, seed


def test_one_counter_example_lasts_for_good():
    numbers = count()
    space = after_writes(lambda _: next(numbers), space=after_writes(lambda _: 1, (0, 1)))
    assert space.numbering(7, "tenant") is Numbering.SCOPED


@pytest.mark.parametrize("record_id", [UUID, f"file-{UUID}", b64encode(f"Note:{UUID}".encode()).decode()])
def test_a_random_uuid_is_unique(record_id):
    assert IdSpace().numbering(record_id, "tenant") is Numbering.UNIQUE


@pytest.mark.parametrize(
    "record_id",
    [
        "V1StGXR8Z5jdHi6BmyT4q",
        str(uuid5(NAMESPACE_URL, "7")),
        "00000000-0000-4000-8000-000000000012",
        f"{UUID}/pages/3",
    ],
)
def test_an_id_that_only_looks_random_is_unique_only_if_the_plan_says_so(record_id):
    assert IdSpace().numbering(record_id, "tenant") is Numbering.UNKNOWN
    assert IdSpace(declared_unique=True).is_unique(record_id)


@pytest.mark.parametrize("declared", [False, True])
def test_an_id_that_two_callers_were_given_is_not_unique_whatever_it_looks_like(declared):
    digest = md5(b"1").hexdigest()
    assert (space := IdSpace(declared_unique=declared)).is_unique(digest)
    assert not after_writes(lambda _: digest, (0, 1), space).is_unique(digest)
