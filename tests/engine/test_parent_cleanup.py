import asyncio

import pytest

from tenantbleed.engine.cleanup import clean_up
from tenantbleed.engine.episode import EpisodeRun, Mode
from tenantbleed.engine.session import open_session
from tenantbleed.model.episodes import Episode, Fixture, Principal, Step
from tenantbleed.model.recovery import Leftover
from tests.support.notes_service import on_thread
from tests.support.plan_files import load
from tests.support.tracker_service import PLAN, Tracker

RESOURCES = """
[resources.project.ops]
write = { request = "POST /projects", json = { name = "{content}" }, id = "id" }
list = { request = "GET /projects", records = "[].{id: id, content: name}" }
delete = { request = "DELETE /projects/{id}" }

[resources.copy.ops]
write = { request = "POST /projects", json = { name = "{content}" }, id = "id" }
get = { request = "GET /projects/{id}" }
delete = { request = "DELETE /projects/{id}" }

[resources.file.ops]
list = { request = "GET /projects/{project.id}/files", records = "[].{id: id, content: name}" }
delete = { request = "DELETE /files/{id}" }

[resources.file.ops.write]
request = "POST /projects/{project.id}/files"
multipart = { file = { filename = "{slug}.txt", content = "{content}" } }
id = { from = "header:Location", match = "([0-9]+)$" }
"""


@pytest.fixture
def tracker():
    with on_thread(Tracker()) as running:
        yield running


def write_and_lose(tmp_path, tracker, *fixtures):
    """Two episodes write these and are never heard of again. Gives what clean-up then says remains."""
    plan = load(tmp_path, PLAN.replace('openapi = "api.json"', "") + RESOURCES, URL=tracker.url)
    steps = tuple(Step(0, f"{each.resource}.write", "store", n, carries=n) for n, each in enumerate(fixtures))
    names = {"number": 0, "scenario": "check", "phase": "replay", "interleaving": "turns"}
    episode = Episode(**names, cast=(Principal(0, 0),), fixtures=fixtures, steps=steps)

    async def run():
        async with open_session(plan) as session:
            for serial in (1, 2):
                await EpisodeRun(session, episode, serial, Mode.REPLAY).run()
            assert not tracker.is_as_it_was
            return await clean_up(session, [Leftover.of(episode, serial) for serial in (1, 2)], alone=True)

    return asyncio.run(run())


def test_each_episodes_record_is_sought_where_such_records_may_have_children(tmp_path, tracker):
    assert write_and_lose(tmp_path, tracker, Fixture(0, resource="project")) == []
    assert tracker.is_as_it_was


def test_the_words_that_a_plan_adds_to_a_name_are_not_taken_for_a_customers(tmp_path, tracker):
    project, file = Fixture(0, resource="project", is_parent=True), Fixture(0, topic=1, resource="file")
    assert write_and_lose(tmp_path, tracker, project, file) == []
    assert tracker.is_as_it_was


def test_a_resource_with_no_list_is_sought_in_that_of_another_with_the_same_write(tmp_path, tracker):
    assert write_and_lose(tmp_path, tracker, Fixture(0, resource="copy")) == []
    assert tracker.is_as_it_was
