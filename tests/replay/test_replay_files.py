import json
from pathlib import Path

import pytest
from msgspec.structs import replace

from tenantbleed.model.errors import UsageError
from tenantbleed.model.replay_file import Background
from tenantbleed.replay.files import LARGEST_FILE, read_replay, write_replay

SAMPLE = Path(__file__).parents[1] / "samples" / "replay-format-1.json"


def test_the_first_format_is_written_as_it_was(tmp_path):
    write_replay(tmp_path / "copy.json", read_replay(SAMPLE))
    assert (tmp_path / "copy.json").read_text() == SAMPLE.read_text()


def test_background_survives_a_round_trip(tmp_path):
    file = read_replay(SAMPLE)
    file = replace(file, background=Background(4, (file.episode(),)))
    write_replay(tmp_path / "copy.json", file)
    assert read_replay(tmp_path / "copy.json") == file


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(tmp_path, encoding):
    (tmp_path / "saved.json").write_text(SAMPLE.read_text(), encoding=encoding, newline="\r\n")
    assert read_replay(tmp_path / "saved.json") == read_replay(SAMPLE)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        (SAMPLE.read_text()[:200], "is not JSON"),
        ("[" * 100_000, "nested too deeply"),
        ('{"format": 1, "verdict": "FAIL"}', "is not a replay file"),
        ('{"format": 2, "scenes": []}', "format 2, which is newer"),
        ('{"format": 1, "format": 1}', "stands twice"),
        (" " * (LARGEST_FILE + 1), "over the limit"),
    ],
    ids=range(7),
)
def test_other_files_are_refused_with_the_cause(tmp_path, text, cause):
    (tmp_path / "other.json").write_text(text)
    with pytest.raises(UsageError, match=cause):
        read_replay(tmp_path / "other.json")


@pytest.mark.parametrize(
    ("place", "change", "cause"),
    [
        ((), {"code": "tenant-sneeze"}, "no finding that this version knows"),
        ((), {"shows_at": 5}, "`shows_at`"),
        ((), {"steps": [], "shows_at": None}, "is empty"),
        ((), {"reproduces": {"attempts": 1, "reproduced": 2}}, "`reproduces`"),
        ((), {"background": {"concurrency": 10**6, "episodes": []}}, "`background`"),
        (("steps", 1), {"actor": -1}, r"steps\[1\]: `actor`"),
        (("steps", 1), {"fixture": 1}, "fixture that is not there"),
        (("steps", 1), {"after": [1]}, "earlier steps"),
        (("steps", 1), {"expext": "find"}, "unknown field"),
        (("steps", 2), {"offset_ms": float("nan")}, "`offset_ms`"),
        (("steps", 2), {"carries": 0}, "echo"),
        (("steps", 4), {"actor": 1}, "only a fixture's owner"),
        (("cast", 1), {"session": 16}, "session must be from 0 to 15"),
        (("cast", 1), {"user_id": "{ns}\r\nX: y"}, "printable"),
        (("cast", 0), {"tenant_id": "acme"}, "may only read"),
    ],
)
def test_an_inconsistent_file_is_refused_with_the_cause(tmp_path, place, change, cause):
    document = json.loads(SAMPLE.read_text())
    (document[place[0]][place[1]] if place else document).update(change)
    (tmp_path / "edited.json").write_text(json.dumps(document))
    with pytest.raises(UsageError, match=cause):
        read_replay(tmp_path / "edited.json")
