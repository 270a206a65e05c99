import pytest

from tenantbleed.plan.abilities import Abilities
from tests.support.plan_shapes import plan_of

ALL = {"tenant", "user", "session"}
NO_USER = {"headers": {"X-User": "anyone"}}


def abilities(*arguments, **changes):
    return Abilities(plan_of(*arguments, **changes))


def test_an_operations_own_isolates_replaces_the_targets():
    ops = abilities(get={"isolates": ["tenant"]}).ops
    assert (ops["get"].enforced, ops["list"].enforced) == ({"tenant"}, ALL)


def test_a_filter_is_enforced_only_where_it_is_sent():
    ops = abilities(target={"filtered": ["user"]}, get=NO_USER).ops
    assert (ops["get"].enforced, ops["get"].unscoped) == ({"tenant", "session"}, {"user"})
    assert (ops["list"].enforced, ops["list"].unscoped) == (ALL, set())


def test_a_boundary_that_is_no_filter_is_enforced_even_where_it_is_not_sent():
    assert abilities(get=NO_USER).ops["get"].enforced == ALL


def test_a_request_that_names_no_session_cannot_be_kept_to_one():
    assert abilities(list={"headers": {"X-Session": "any"}}).ops["list"].unscoped == {"session"}


def test_an_adapters_operations_by_id_have_no_filter():
    ops = abilities(target={"adapter": "store:open", "filtered": ["user"]}).ops
    assert [name for name, op in ops.items() if op.unscoped] == ["get", "update", "delete"]


def test_identity_can_be_left_out_only_if_all_of_it_is_in_headers():
    ops = abilities(list={"request": "GET /u/{user}"}, get={"request": "GET /u/{owner.user}/{id}"}).ops
    assert [ops[name].identity_in_headers for name in ("search", "list", "get")] == [True, False, True]


@pytest.mark.parametrize(
    ("ops", "changes", "expected"),
    [
        (["write", "get", "delete"], {}, False),
        (["write", "list"], {}, False),
        (["write", "list", "delete"], {}, True),
        (["write", "delete"], {"list": {"records": None}}, False),
        (["get", "delete"], {"write": {"request": "PUT /n/{id}", "id": None}}, True),
    ],
)
def test_an_unanswered_write_can_be_undone_only_if_its_id_can_be_learnt(ops, changes, expected):
    assert abilities(ops, **changes).of("").can_undo_blind_writes is expected


def test_an_agent_shows_records_only_if_it_knows_memory():
    assert [op.name for op in abilities(["ask"]).of("").record_reads] == ["ask"]
    assert not abilities(["ask"], ask={"knows": ["prompt"]}).of("").record_reads


def test_surfaces_neither_read_nor_absent_are_named():
    target = {"absent": ["spans"]}
    assert abilities(["write", "get"], target).unmapped_surfaces == ["output", "search", "cache", "events"]
    assert abilities(target=target).unmapped_surfaces == ["events"]
