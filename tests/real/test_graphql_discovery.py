"""A strawberry server is discovered by introspection, with its fault and without."""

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
