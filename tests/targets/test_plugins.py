"""Users' own scenarios: the manual's example, and what is said of a broken one."""

import itertools
import re
import sys
from pathlib import Path

import pytest

from tenantbleed.model.errors import UsageError
from tenantbleed.scenarios.catalogue import BUILT_IN, KINDS
from tenantbleed.scenarios.schedule import Schedule
from tenantbleed.targets.plugins import catalogue_for
from tests.support.lifecycle import bundled_plan, sweep
from tests.support.service import in_thread

MANUAL = (Path(__file__).parents[2] / "docs" / "scenarios.md").read_text()
(EXAMPLE,) = re.findall(r"```python\n(.*?)```", MANUAL, re.S)
ID = "updated-record-isolation"
NOWHERE = "http://127.0.0.1:1"

_numbers = itertools.count()


@pytest.fixture
def plan_with(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))

    def plan_with(source, url=NOWHERE, **changes):
        module = f"own_scenarios_{next(_numbers)}"
        (tmp_path / f"{module}.py").write_text(source)
        return bundled_plan(tmp_path, url, plugins=[f"{module}:updated_record"], **changes)

    return plan_with


def test_the_manuals_example_passes_a_correct_service_and_fails_a_leaky_one(plan_with):
    with in_thread() as url:
        swept = sweep(plan_with(EXAMPLE, url), ID, load=4)
    (brief,) = swept.schedule.briefs()
    assert (swept.verdicts(), swept.left) == ({"PASS"}, [])
    assert (brief.boundaries, brief.ops, brief.interleavings) == (
        ["tenant", "user"],
        ["search"],
        ["turns", "volley"],
    )
    assert {("tenant", "search"), ("user", "search")} <= {c for each in swept.of(ID) for c in each.controlled}
    with in_thread("no-user-filter") as url:
        assert f"{ID}:user-leak" in sweep(plan_with(EXAMPLE, url), ID).fingerprints


def test_it_is_skipped_on_a_plan_that_lacks_an_operation(plan_with):
    plan = plan_with(EXAMPLE, update=None)
    (brief,) = Schedule(plan, 1, scenarios=[ID], catalogue=catalogue_for(plan)).briefs()
    assert brief.skipped == "the plan has no [ops.update]"


def test_an_installed_package_can_bring_one(tmp_path, monkeypatch):
    (tmp_path / "packaged_scenarios.py").write_text(EXAMPLE)
    info = tmp_path / "packaged-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: packaged\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        "[tenantbleed.scenarios]\nany = packaged_scenarios:updated_record\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    for changes in ({}, {"plugins": ["packaged_scenarios:updated_record"]}):
        catalogue = catalogue_for(bundled_plan(tmp_path, NOWHERE, **changes))
        assert [scenario.id for scenario in catalogue[len(BUILT_IN) :]] == [ID]


PROBE = 'script.probe(neighbour, new, "search")'


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("from tenantbleed.scenarios", "from nowhere", "No module named 'nowhere'"),
        ("def updated_record", "def other", "has no attribute 'updated_record'"),
        ("def updated_record", "def updated_record(", "SyntaxError"),
        (PROBE, f"{PROBE}\nraise SystemExit(0)", "SystemExit"),
        (PROBE, f"{PROBE}\nupdated_record = 3", "its type is int"),
        (ID, "deletion", "the id 'deletion' is taken"),
        (ID, "../Up", "lowercase letters"),
        ('"turns", "volley"', '"turns", "voley"', "'voley', which is not one of"),
        ('needs=["write", "update", "search"]', 'needs="write"', "`needs` must be a list"),
        ("needs=", "weight=-1, needs=", "its weight"),
        (PROBE, "1 / 0", "ZeroDivisionError"),
        (PROBE, "pass", "it tests nothing"),
        (PROBE, 'script.step(neighbour, "export", "probe", new)', "[ops.export], which the plan lacks"),
        (PROBE, 'script.step(neighbour, "search", "prove", new)', "Invalid enum value 'prove'"),
        (PROBE, 'script.step(7, "search", "probe", new)', "`actor` is not in the cast"),
        (PROBE, 'script.step(neighbour, "ask", "probe", new, carries=new)', "`carries` another's fixture"),
        (PROBE, 'script.step(neighbour, "delete", "remove", new)', "only a fixture's owner may remove"),
        (PROBE, 'script.probe(neighbour, new, "search", question="why")', "a value of the wrong kind"),
        (PROBE, 'script.probe(neighbour, new, "list")', "has no `find` with list before it"),
        (
            PROBE,
            f'{PROBE}; script.fixture(owner, topic=__import__("random").getrandbits(30))',
            "different steps",
        ),
    ],
)
def test_a_broken_scenario_is_refused_with_the_cause(plan_with, old, new, said):
    assert old in EXAMPLE
    with pytest.raises(UsageError, match=r"^plugins: own_scenarios_\d+:updated_record: ") as raised:
        catalogue_for(plan_with(EXAMPLE.replace(old, new)))
    assert said in str(raised.value)


def test_the_manual_has_every_scenario_and_code():
    assert [each.id for each in BUILT_IN if f"`{each.id}`" not in MANUAL] == []
    rows = re.findall(r"^\| (`.*`) \| (critical|high|medium|low) \|", MANUAL, re.M)
    listed = {code: level for codes, level in rows for code in re.findall(r"`(.*?)`", codes)}
    codes = {*listed, *(code for code, kind in KINDS.items() if kind.boundary in ("none", "tenant"))}
    assert listed == {code: KINDS[code].severity for code in codes}
