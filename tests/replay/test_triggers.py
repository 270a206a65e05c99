"""A replay clears a finding only if its trigger took effect, and only the file's own operation counts."""

import pytest
from msgspec.structs import replace

from tenantbleed.model.episodes import Fixture, Principal, Step
from tenantbleed.model.errors import UsageError
from tenantbleed.model.replay_file import REPLAY_FORMAT, ReplayFile, Reproduction
from tenantbleed.plan.loading import load_plan
from tenantbleed.replay.attempts import replay_file, shrink_file
from tests.support.memos import OPS, Memos, serving
from tests.support.notes_service import BY_HEADERS

STORE, REMOVE = Step(0, "write", "store", 0, carries=0), Step(0, "delete", "remove", 0)


def file_of(*steps, **fields):
    return ReplayFile(
        format=REPLAY_FORMAT,
        scenario="tenant-isolation",
        code="tenant-leak",
        cast=(Principal(0, 0), Principal(1, 0, 2)),
        fixtures=(Fixture(0),),
        steps=(STORE, *steps, REMOVE),
        reproduces=Reproduction(10, 10),
        **fields,
    )


def probing(op, **details):
    return Step(0, op, "find", 0), Step(1, op, "probe", 0, **details)


def held(op):
    return file_of(*probing(op, overlap=1, timing="held"), Step(0, op, "find", 0, overlap=1), shows_at=2)


@pytest.mark.parametrize(
    ("file", "target", "lack"),
    [
        (held("search"), 'transport = "httpx"', 'transport = "wire"'),
        (file_of(*probing("search", via_owner=True)), "", "has no {owner.NAME}"),
        (file_of(*probing("search", borrows=("thread",))), "", "borrows the owner's 'thread'"),
    ],
)
def test_a_trigger_that_the_plan_cannot_send_is_refused(tmp_path, file, target, lack):
    with serving(Memos(), tmp_path, target=f"{BY_HEADERS}\n{target}") as plan:
        loaded = load_plan(plan)
    with pytest.raises(UsageError, match=lack):
        replay_file(loaded, file, 1)


@pytest.mark.parametrize(("op", "exit_code"), [("search", 0), ("list", 3)])
def test_a_hold_that_did_not_take_effect_clears_nothing(tmp_path, op, exit_code):
    with serving(Memos(), tmp_path) as plan:
        result = replay_file(load_plan(plan), held(op), 3)
    assert result.exit_code == exit_code
    assert ("hold did not take effect" in (result.doubt or "")) == bool(exit_code)


class TurnsAway(Memos):
    """Answers a write that names another tenant with this status."""

    def __init__(self, status):
        super().__init__()
        self.status = status

    async def answer(self, request, caller, body):
        if request.query_params.get("tenant", caller[0]) != caller[0]:
            return {}, self.status
        return await super().answer(request, caller, body)


@pytest.mark.parametrize(("status", "exit_code"), [(403, 0), (503, 3)])
def test_a_planting_that_is_refused_is_cleared(tmp_path, status, exit_code):
    plant = Step(1, "write", "store", 1, carries=1, via_owner=True, optional=True)
    file = replace(
        file_of(Step(0, "list", "find", 0), plant, Step(0, "list", "probe", 1, optional=True), shows_at=3),
        scenario="planting",
        code="tenant-injection",
        fixtures=(Fixture(0), Fixture(1, topic=1, target=0)),
    )
    write = OPS["write"] + '\nparams = { tenant = "{owner.tenant}" }'
    with serving(TurnsAway(status), tmp_path, write=write) as plan:
        assert replay_file(load_plan(plan), file, 1).exit_code == exit_code


@pytest.mark.parametrize(("op", "shows"), [("", True), ("list", True), ("search", False)])
def test_a_file_that_names_an_operation_counts_no_other(tmp_path, op, shows):
    file = replace(file_of(*probing("search"), *probing("list")), op=op)
    with serving(Memos(lambda memo: memo["text"], "list"), tmp_path) as plan:
        assert replay_file(load_plan(plan), file, 1).exit_code == int(shows)
        assert (shrink_file(load_plan(plan), file, 30).file is not None) == shows


def test_a_leak_before_any_read_of_the_owners_is_known_not_to_be_a_cache(tmp_path):
    file = file_of(*reversed(probing("list")), shows_at=1)
    with serving(Memos(lambda memo: memo["text"], "list"), tmp_path) as plan:
        assert shrink_file(load_plan(plan), file, 30).file.primed is False
