import asyncio
import inspect
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from tenantbleed import api
from tenantbleed.api import flags
from tenantbleed.cli.run import run as run_command
from tenantbleed.demo import PLAN_PATH
from tests.support.notes_service import Notes, notes_plan, on_thread
from tests.support.service import in_thread, stored_records
from tests.support.watching import eventually

FINGERPRINT = "tenant-isolation:tenant-leak"


@pytest.fixture(scope="module")
def leaky():
    with in_thread("no-tenant-filter") as url:
        yield {"TENANTBLEED_DEMO_URL": url}


@pytest.fixture(scope="module")
def fixed():
    with in_thread() as url:
        yield {"TENANTBLEED_DEMO_URL": url}


@pytest.fixture(scope="module")
def found(leaky, tmp_path_factory):
    async def in_a_loop():
        out = tmp_path_factory.mktemp("run")
        return api.run(PLAN_PATH, env=leaky, out=out, scenario="tenant-isolation", duration=0, confirm="1s")

    return asyncio.run(in_a_loop())


def replay_of(found):
    return found.directory / next(each.replay for each in found.findings if each.fingerprint == FINGERPRINT)


def test_a_run_inside_an_event_loop_gives_its_report(found):
    assert (found.verdict, found.exit_code) == ("FAIL", 1)
    assert (found.directory / "report.json").exists()


def test_replays_on_other_threads_tell_the_leaky_service_from_the_fixed_one(found, leaky, fixed, capsys):
    with ThreadPoolExecutor() as pool:
        results = pool.map(
            lambda env: api.replay(replay_of(found), PLAN_PATH, times=2, env=env), (leaky, fixed)
        )
    assert [(each.verdict, each.exit_code, each.reproduced) for each in results] == [
        ("FAIL", 1, 2),
        ("PASS", 0, 0),
    ]
    assert capsys.readouterr() == ("", "")


def test_the_fixture_passes_only_when_the_finding_is_shown_to_be_gone(
    found, leaky, fixed, tenantbleed_replay
):
    file = replay_of(found)
    assert tenantbleed_replay(file, PLAN_PATH, env=fixed, times=2).verdict == "PASS"
    with pytest.raises(pytest.fail.Exception, match=f"FAIL: {FINGERPRINT} reproduced in 2 of 2"):
        tenantbleed_replay(file, PLAN_PATH, env=leaky, times=2)
    astray = {name: f"{url}/elsewhere" for name, url in fixed.items()}
    with pytest.raises(pytest.fail.Exception, match="INCONCLUSIVE"):
        tenantbleed_replay(file, PLAN_PATH, env=astray, times=1)
    with pytest.raises(pytest.fail.Exception, match=r"Nothing was replayed: .*tests/api/absent.json"):
        tenantbleed_replay("absent.json", PLAN_PATH)


def test_the_plugin_loads_nothing_else():
    code = "import sys, tenantbleed.pytest_plugin; print(*(m for m in sys.modules if 'tenantbleed.' in m))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "tenantbleed.pytest_plugin\n"


def test_a_check_names_what_does_not_work(tmp_path):
    with on_thread(Notes()) as notes:
        assert api.check(notes_plan(tmp_path, notes.url)).verdict == "PASS"
        result = api.check(str(notes_plan(tmp_path, notes.url, search='request = "GET /find?q={query}"')))
    assert (result.verdict, result.exit_code, list(result.problems)) == ("INCONCLUSIVE", 3, ["search"])


def test_two_plans_each_get_the_module_beside_them(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    plans = []
    for name, source in (("sound", "Notes()"), ("broken", "JSONResponse({}, 400)")):
        (folder := tmp_path / name).mkdir()
        imports = "from tests.support.notes_service import Notes, JSONResponse"
        (folder / "beside_the_plan.py").write_text(f"{imports}\napp = {source}\n")
        plans.append(notes_plan(folder, 'asgi = "beside_the_plan:app"'))
    assert [api.check(plan).exit_code for plan in (*plans, plans[0])] == [0, 3, 0]


def test_ctrl_c_in_an_unguarded_script_cleans_up_and_then_raises(fixed, tmp_path):
    (script := tmp_path / "script.py").write_text(
        # A shell starts a background job with SIGINT ignored, and the script would inherit that.
        "import signal\nsignal.signal(signal.SIGINT, signal.default_int_handler)\n"
        f"from tenantbleed import api\napi.run({str(PLAN_PATH)!r}, duration='1m', scenario='deletion')"
    )
    url = fixed["TENANTBLEED_DEMO_URL"]
    with subprocess.Popen(
        [sys.executable, script], cwd=tmp_path, env=os.environ | fixed, stderr=subprocess.PIPE, text=True
    ) as child:
        eventually(lambda: stored_records(url), 60)
        child.send_signal(signal.SIGINT)
        assert child.communicate(timeout=40)[1].endswith("KeyboardInterrupt\n")
    assert not stored_records(url) and list(tmp_path.glob("*/*/report.json"))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"scenarios": ["x"]}, "scenarios: there is no such flag. Did you mean scenario?"),
        ({"colour": 1}, "The flags are out, seed"),
        ({"workers": "2"}, "workers: '2' is not a whole number"),
        ({"workers": True}, "workers: True is not"),
        ({"max_requests": 0}, "max_requests: 0 is not"),
        ({"rate": float("nan")}, "rate: nan is not a rate"),
        ({"duration": "2"}, "has no unit"),
        ({"duration": -1}, "duration -1: not a duration"),
        ({"scenario": [1]}, "scenario: give text, not int"),
        ({"scenario": "tenant"}, "there is no scenario 'tenant'"),
        ({"interleaving": "x"}, "Choose from turns"),
        ({"out": 3}, "out: 3 is not a path"),
        ({"env": {"PORT": 1}}, "env: give a mapping"),
    ],
)
def test_a_bad_flag_is_named(fixed, given, message):
    with pytest.raises(api.UsageError) as caught:
        api.run(PLAN_PATH, **{"env": fixed} | given)
    assert message in str(caught.value)


def test_durations_and_names_take_several_forms():
    given = {"duration": timedelta(minutes=1), "confirm": 0.5, "resource": "page", "seed": None}
    assert flags.checked(given, flags.RUN) == {"duration": 60.0, "confirm": 0.5, "resources": ("page",)}


def test_the_keywords_are_the_commands_options():
    options = inspect.signature(run_command).parameters.keys() - {"plan"}
    assert options == flags.RUN.keys() == flags.RunFlags.__annotations__.keys()
