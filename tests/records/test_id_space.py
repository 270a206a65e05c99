"""Which ids may name another record for another caller."""

import random
import uuid
from base64 import b64encode, urlsafe_b64encode
from hashlib import md5
from itertools import count

import pytest

from tenantbleed.records.ids import ALTERNATION, IdSpace, Numbering, is_random_uuid, is_unguessable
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


def having_given(*ids):
    space = IdSpace()
    for each in ids:
        space.learn(each)
    return space


@pytest.mark.parametrize(
    "record_id", [UUID, UUID.replace("-", ""), f"file-{UUID}", b64encode(f"Note:{UUID}".encode()).decode()]
)
def test_random_uuids_are_unique_until_one_names_two_records(record_id):
    assert having_given(record_id).numbering(record_id, "tenant") is Numbering.UNKNOWN
    space = having_given(*[record_id] * 3)
    assert space.numbering(record_id, "tenant") is Numbering.UNIQUE
    space.learn_clash("tenant")
    assert space.numbering(record_id, "tenant") is Numbering.SCOPED


@pytest.mark.parametrize("spell", [str, lambda digest: str(uuid.UUID(digest))], ids=["bare", "hyphens"])
def test_hashes_of_a_counter_are_not_unique_though_some_look_like_uuids(spell):
    hashes = [spell(md5(b"%d" % number).hexdigest()) for number in range(3000)]
    assert any(map(is_random_uuid, hashes))
    for first in range(len(hashes) - 3):
        given = hashes[first : first + 3]
        assert having_given(*given).numbering(given[0], "tenant") is Numbering.UNKNOWN


@pytest.mark.parametrize(
    "record_id",
    [
        "V1StGXR8Z5jdHi6BmyT4q",
        str(uuid.uuid5(uuid.NAMESPACE_URL, "7")),
        "00000000-0000-4000-8000-000000000012",
        f"{UUID}/pages/3",
    ],
)
def test_an_id_that_only_looks_random_is_unique_only_if_the_plan_says_so(record_id):
    assert having_given(*[record_id] * 3).numbering(record_id, "tenant") is Numbering.UNKNOWN
    assert IdSpace(declared_unique=True).is_unique(record_id)


def test_an_id_that_two_callers_were_given_is_not_unique_whatever_the_plan_says():
    digest = md5(b"1").hexdigest()
    assert not after_writes(lambda _: digest, (0, 1), IdSpace(declared_unique=True)).is_unique(digest)
