"""A strawberry server is discovered by introspection or from a recording, with its fault and without."""

import json

import httpx
import pytest

from tests.real.presets import LIGHT, assert_clean
from tests.real.test_asgi_stacks import serving

START = """
[target]
url = "${APP_URL}"
headers = { Authorization = "Bearer {tenant}/{user}" }
isolates = ["tenant", "user"]
"""


@pytest.mark.parametrize(("loader", "code"), [("shared", 1), ("per-request", 0)])
def test_introspection_is_enough_to_tell_the_fault_from_its_twin(cli, tmp_path, loader, code):
    start, out = tmp_path / "start.toml", tmp_path / "plan.toml"
    start.write_text(START)
    with serving("graphql_notes", LOADER=loader) as variables:
        done = cli("discover", start, "--graphql", "/graphql", "--out", out, **variables)
        assert done.returncode == 0, done.stdout + done.stderr
        # The shared cache also hides records from their owners, which leaves other scenarios unproven.
        chosen = ["--scenario=tenant-isolation"] if code else []
        run = cli.run(out, *LIGHT, *chosen, "--confirm=1s", **variables)
    assert_clean(run, code)
    states = {each["route"]: each["state"] for each in run.report["routes"]}
    assert set(states) == {"MUTATION add", "MUTATION remove", "QUERY note", "QUERY notes"}
    assert states["QUERY note"] == ("leaked" if code else "held")


def record(url, path):
    """What a single-page app sends: named operations, fragments, and values in the documents too."""
    entries, parts = [], "fragment Parts on Note { id text }"

    def ask(query, **variables):
        message = {"query": query, "variables": variables}
        reply = httpx.post(url, json=message, headers={"Authorization": "recorded/user"}, trust_env=False)
        sent, got = (
            {"mimeType": "application/json", "text": each} for each in (json.dumps(message), reply.text)
        )
        request = {"method": "POST", "url": "https://app.example.test/graphql", "postData": sent}
        entries.append({"request": request, "response": {"status": 200, "content": got}})
        return reply.json()["data"]

    note = ask("mutation Save($t: String!) { saved: add(text: $t) { ...Parts } }" + parts, t="Dentist at ten")
    note_id = note["saved"]["id"]
    ask(f'{{ note(id: "{note_id}") {{ ...Parts }} notes(matching: "Dentist") {{ ...Parts }} }}{parts}')
    ask("mutation Bin($which: ID!) { remove(id: $which) }", which=note_id)
    path.write_text(json.dumps({"log": {"entries": entries}}))
    return note_id


@pytest.mark.parametrize(("loader", "code"), [("shared", 1), ("per-request", 0)])
def test_a_recording_is_enough_too(cli, tmp_path, loader, code):
    start, out, recording = (tmp_path / name for name in ("start.toml", "plan.toml", "app.har"))
    start.write_text(START)
    with serving("graphql_notes", LOADER=loader) as variables:
        note_id = record(f"{variables['APP_URL']}/graphql", recording)
        done = cli("discover", start, "--recording", recording, "--out", out, **variables)
        assert done.returncode == 0, done.stdout + done.stderr
        chosen = ["--scenario=tenant-isolation"] if code else []
        run = cli.run(out, *LIGHT, *chosen, "--confirm=1s", **variables)
    assert_clean(run, code)
    assert note_id not in out.read_text() and "Dentist" not in out.read_text()
    states = {each["route"]: each["state"] for each in run.report["routes"]}
    assert set(states) == {"MUTATION add", "MUTATION remove", "QUERY note", "QUERY notes"}
    assert states["QUERY note"] == ("leaked" if code else "held")
