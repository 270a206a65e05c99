"""A plan gives the same verdicts whether its operations are in [ops] or in one resource."""

import re

import msgspec
import pytest

from tenantbleed.demo.server import running
from tenantbleed.model.episodes import FIRST_STANDING
from tenantbleed.model.findings import split_fingerprint
from tenantbleed.plan.loading import load_plan
from tenantbleed.scenarios.schedule import Schedule
from tests.support.memos import Memos, serving
from tests.support.runs import QUICK, run_here
from tests.support.service import write_plan


def as_a_resource(plan):
    respelt = plan.with_name("resource.toml")
    respelt.write_text(re.sub(r"\[ops\.(?!reset)", "[resources.note.ops.", plan.read_text()))
    return respelt


def unnamed(episode):
    """Topics are numbered by their resource's place in the plan."""
    return re.sub(r'note\.|,"resource":"note"|,"topic":-?\d+', "", msgspec.json.encode(episode).decode())


def test_both_spellings_have_the_same_episodes(tmp_path):
    plan = write_plan(tmp_path, "http://127.0.0.1:1")
    plain, named = (Schedule(load_plan(path), 1) for path in (plan, as_a_resource(plan)))
    assert plain.sweep_size == named.sweep_size
    assert named.keeps_standing_records and len(plain.watched()) == len(named.watched()) > 0
    for number in (*range(plain.sweep_size + 200), FIRST_STANDING):
        assert unnamed(named.episode(number)) == unnamed(plain.episode(number))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "scenario"),
    [
        ("spans-by-user", "tenant-isolation"),
        ("no-session-filter", "session-isolation"),
        ("update-evicts-twins", "integrity"),
    ],
)
def test_a_fault_has_the_same_codes_in_both_spellings(tmp_path, fault, scenario):
    with running(fault) as url:
        plan = write_plan(tmp_path, url, QUICK)
        flags = {"duration": 0.0, "workers": 1, "scenarios": (scenario,), "interleavings": ("turns",)}
        reports = [run_here(path, path.stem, **flags) for path in (plan, as_a_resource(plan))]
    plain, named = ({split_fingerprint(f.fingerprint)[:2] for f in report.findings} for report in reports)
    assert plain == named != set()


class SearchesAsAStranger(Memos):
    """Once many users have records, every third search runs as the owner of the oldest."""

    def __init__(self):
        super().__init__()
        self.searches = 0

    def listing(self, read, caller, query):
        self.searches += read == "search"
        oldest = next(iter(self.memos.values()), None)
        is_busy = len({memo["owner"] for memo in self.memos.values()}) > 16
        if read == "search" and is_busy and self.searches % 3 == 0:
            caller = oldest["owner"]
        return super().listing(read, caller, query)


@pytest.mark.slow
def test_a_resource_has_standing_records_so_a_swap_with_a_stranger_shows(tmp_path):
    with serving(service := SearchesAsAStranger(), tmp_path, list=None) as plan:
        flags = {"episodes": 120, "workers": 1, "concurrency": 2, "interleavings": ("turns",)}
        report = run_here(as_a_resource(plan), **flags)
    assert "context-bleed:tenant-leak:note.search" in {finding.fingerprint for finding in report.findings}
    assert not service.memos
