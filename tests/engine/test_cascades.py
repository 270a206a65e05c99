"""A neighbour's delete of a parent must spare what is inside it."""

import asyncio

import pytest

from tenantbleed.engine.cleanup import clean_up
from tenantbleed.engine.episode import EpisodeRun, Mode
from tenantbleed.engine.session import open_session
from tenantbleed.plan.loading import load_plan
from tenantbleed.scenarios.schedule import Schedule
from tenantbleed.scenarios.verdict import judge
from tests.support.customer_store import serving
from tests.support.folder_store import FolderStore, Habits


class Hasty(FolderStore):
    """It empties a folder before it asks whose that is."""

    def _route(self, method, path, caller, sent):
        if method == "DELETE" and len(path) == 2:
            self.items = [each for each in self.items if not each.folder or each.folder.id != path[1]]
        return super()._route(method, path, caller, sent)


def with_children(plan, resources=()):
    schedule = Schedule(plan, 1, scenarios=["cross-mutation"], resources=resources)
    return [
        each
        for each in map(schedule.episode, range(schedule.sweep_size))
        if any((step.op, step.expect) == ("folder.delete", "tamper") for step in each.steps)
        if {fixture.resource for fixture in each.fixtures} != {"folder"}
    ]


@pytest.mark.parametrize(
    ("service", "found"), [(FolderStore, set()), (Hasty, {("tenant-mutation", "folder.delete")})]
)
def test_a_refused_delete_may_still_cascade(tmp_path, service, found):
    async def main(plan):
        episode = with_children(plan)[0]
        async with open_session(plan) as session:
            run = EpisodeRun(session, episode, 1, Mode.SWEEP)
            judgement = judge(session.abilities, await run.run())
            assert not await clean_up(session, list(filter(None, [run.leftover()])), alone=True)
        return judgement

    with serving(service(Habits())) as store:
        judgement = asyncio.run(main(load_plan(store.plan(tmp_path), {})))
    assert {(each.code, each.op) for each in judgement.violations} == found
    assert judgement.verdict == ("FAIL" if found else "PASS")
    assert not store.harm and not store.left


def test_no_child_is_written_where_only_the_parent_was_chosen(tmp_path):
    with serving(FolderStore(Habits())) as store:
        assert not with_children(load_plan(store.plan(tmp_path), {}), ["folder"])
