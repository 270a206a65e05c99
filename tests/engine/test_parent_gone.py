import asyncio

import pytest

from tenantbleed.demo.workspace import PLAN_PATH
from tenantbleed.engine.cleanup import clean_up
from tenantbleed.engine.session import open_session
from tenantbleed.model.episodes import Fixture, Principal
from tenantbleed.model.recovery import Leftover
from tenantbleed.plan.loading import load_plan
from tests.support.service import in_thread

NESTED = (
    Fixture(0, resource="attachment"),
    Fixture(0, topic=1, resource="project", is_parent=True),
    Fixture(0, topic=2, resource="document", is_parent=True),
)


@pytest.mark.parametrize(("deleted", "remaining"), [([("document", "doc-1")], 0), ([], 1)])
def test_a_copy_that_cannot_be_listed_is_gone_only_if_its_parent_was_deleted(deleted, remaining):
    async def main(plan):
        leftover = Leftover(1, [0], cast=(Principal(0, 0),), described=NESTED, deleted=deleted)
        async with open_session(plan) as session:
            return await clean_up(session, [leftover], alone=False)

    with in_thread() as url:
        assert len(asyncio.run(main(load_plan(PLAN_PATH, {"TENANTBLEED_DEMO_URL": url})))) == remaining
