import pickle
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tenantbleed.model.markers import LENGTH, PREFIX, Mark, Mint
from tests.support.marks import WIDTHS, marks

MINT = Mint(b"this run")
ZERO = Mark(0, False, 0, 0, 0, 0, 0, 0)


@settings(max_examples=50)
@given(marks, st.binary(max_size=100))
def test_a_marker_reads_back_only_under_its_own_key(mark, key):
    token = Mint(key).write(mark)
    assert re.fullmatch(f"{PREFIX}[0-9a-f]+", token)
    assert len(token) == LENGTH
    assert Mint(key).read(token.encode()) == mark
    assert Mint(key + b"!").read(token.encode()) is None


@pytest.mark.parametrize("field", WIDTHS)
def test_each_field_takes_its_whole_range_and_no_more(field):
    largest = ZERO._replace(**{field: 2 ** WIDTHS[field] - 1})
    assert MINT.read(MINT.write(largest).encode()) == largest
    for value in (-1, 2 ** WIDTHS[field]):
        with pytest.raises(ValueError, match=f"{field} must be .* not {value}"):
            MINT.write(ZERO._replace(**{field: value}))


def test_changing_any_character_spoils_a_marker():
    token = MINT.write(ZERO).encode()
    for at in range(LENGTH):
        for other in set(b"0123456789abcdefg \xff") - {token[at]}:
            assert MINT.read(token[:at] + bytes([other]) + token[at + 1 :]) is None
    assert [MINT.read(bad) for bad in (b"", token[:-1], token + b"0")] == [None] * 3


def test_neighbouring_markers_do_not_look_alike():
    digits = [MINT.write(ZERO._replace(slot=slot))[len(PREFIX) :] for slot in range(200)]
    assert not any("0" * 7 in each for each in digits)
    for at in range(0, 32, 4):
        assert len({each[at : at + 7] for each in digits}) == 200


def test_a_mint_can_be_sent_to_another_process():
    assert pickle.loads(pickle.dumps(MINT)).write(ZERO) == MINT.write(ZERO)
