"""What a read by id says of a record whose mapped text is not there yet."""

from types import SimpleNamespace

import pytest

from tenantbleed.records.holding import Holding, holding

ID = "7c9e6679-7425-40de-944b-e07fc1f90ae7"


@pytest.mark.parametrize(
    ("beside", "held"),
    [
        (f"https://files.example/{ID}/ourword", Holding.OURS),
        (f"/srv/uploads/{ID}_ourword", Holding.OURS),
        ("ourword and the quarterly budget", Holding.MERGED),
    ],
)
def test_a_path_to_the_record_is_no_ones_text(beside, held):
    document = {"name": "ourword", "other": beside}
    reply = SimpleNamespace(outcome="ok", records=list, documents=lambda: [document])
    seen = holding(
        reply,
        ID,
        by_id=True,
        anywhere=False,
        is_ours=lambda text: "ourword" in text,
        foreign_words=lambda text: frozenset(text.split()) - {"ourword"},
        is_usual=lambda words, text: False,
    )
    assert seen is held
