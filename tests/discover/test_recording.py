"""A browser's recording from one deployment becomes a plan for another."""

import pytest

from tests.support.recorded_service import PERSONAL, SAMPLE, Notes, serving

START = """
[target]
url = "{url}"
headers = {{ Authorization = "Bearer {{key}}" }}
isolates = ["tenant"]

[identities]
accounts = [
    {{ tenant = "north", user = "ann", key = "key-ann" }},
    {{ tenant = "south", user = "bob", key = "key-bob" }},
]
"""


@pytest.mark.slow
@pytest.mark.parametrize("leaks", [True, False])
def test_a_recording_alone_is_enough_and_gives_nothing_away(cli, tmp_path, leaks):
    start, out, notes = tmp_path / "start.toml", tmp_path / "plan.toml", Notes(leaks)
    customers = {
        f"{user}-note": {
            "id": f"{user}-note",
            "kind": "notes",
            "owner": f"key-{user}",
            "text": "A customer's",
        }
        for user in ("ann", "bob")
    }
    notes.rows = {key: dict(row) for key, row in customers.items()}
    with serving(notes) as url:
        start.write_text(START.format(url=url))
        done = cli("discover", start, "--recording", SAMPLE, "--out", out)
        assert done.returncode == 0, done.stdout + done.stderr
        run = cli.run(out, "--scenario=tenant-isolation", "--workers=1", "--confirm=1s")
    routes = {route for finding in run.report["findings"] for route in finding["routes"]}
    assert routes == ({"POST /api/index/query"} if leaks else set())
    sent = "\n".join(notes.received)
    assert not [each for each in PERSONAL if each in sent + out.read_text()]
    assert "/api/trash" not in sent and "/api/login" not in sent
    assert notes.rows == customers
