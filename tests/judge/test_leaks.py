import pytest
from msgspec.structs import replace

from tenantbleed.model.episodes import NO_SESSION, Principal
from tenantbleed.model.markers import PROMPT, REQUEST
from tests.support.histories import COLLEAGUE, OTHER_SESSION, OTHER_TENANT, OWNER, SERIAL, Story
from tests.support.plan_shapes import accounts, plan_of

SESSIONLESS = Principal(0, 0, NO_SESSION)


def shown(story, op="list", *, status=200, changes=(), **details):
    """The fingerprints, once the neighbour has been shown the owner's marker."""
    mark = story.mark._replace(**dict(changes))
    return story.step(1, op, "probe", {"status": status, "marks": [mark, mark]}, **details).fingerprints


@pytest.mark.parametrize(
    ("reader", "scope", "expected"),
    [
        (OTHER_TENANT, "user", ["test:tenant-leak"]),
        (Principal(1, 1, 2), "session", ["test:tenant-leak"]),
        (COLLEAGUE, "user", ["test:user-leak"]),
        (OTHER_SESSION, "session", ["test:session-leak"]),
        (SESSIONLESS, "session", ["test:session-leak"]),
        (OTHER_SESSION, "user", []),
        (OWNER, "session", []),
    ],
)
def test_a_leak_is_named_once_for_the_widest_boundary_crossed(reader, scope, expected):
    assert shown(Story(reader, scope=scope)) == expected


@pytest.mark.parametrize("status", [200, 404, 500, 0])
def test_a_leak_fails_whatever_its_status_and_with_no_control(status):
    story = Story()
    assert shown(story, status=status) == ["test:tenant-leak"]
    assert story.verdict == "FAIL"


def test_only_what_the_operation_promises_is_held_against_it():
    plan = plan_of(get={"isolates": ["tenant"]})
    assert shown(Story(COLLEAGUE, plan=plan), "get") == []
    assert shown(Story(COLLEAGUE, plan=plan), "list") == ["test:user-leak"]
    assert shown(Story(OTHER_TENANT, plan=plan), "get") == ["test:tenant-leak"]


def test_a_marker_from_another_episode_is_context_bleed():
    elsewhere = {"episode": SERIAL + 1}
    assert shown(Story(), changes=elsewhere) == ["context-bleed:tenant-leak"]
    assert shown(Story(OWNER), changes=elsewhere) == []
    # Equal session numbers in two episodes are two sessions.
    assert shown(Story(OWNER, scope="session"), changes=elsewhere) == ["context-bleed:session-leak"]


def test_a_lookalikes_marker_from_another_episode_is_about_the_ids():
    reader = replace(OTHER_TENANT, lookalike=3)
    assert shown(Story(reader), changes={"episode": 1, "alias": 3}) == ["lookalike-ids:tenant-leak"]
    assert shown(Story(reader), changes={"episode": 1, "alias": 4}) == ["context-bleed:tenant-leak"]


def test_another_callers_request_marker_is_a_leak_and_ones_own_is_not():
    assert shown(Story(), changes={"kind": REQUEST}) == ["test:tenant-leak"]
    assert shown(Story(OTHER_SESSION), changes={"kind": REQUEST}) == []


@pytest.mark.parametrize(("knows", "expected"), [("history", ["test:session-leak"]), ("memory", [])])
def test_a_prompt_may_reach_the_next_session_only_through_memory(knows, expected):
    story = Story(OTHER_SESSION, plan=plan_of(ask={"knows": [knows]}))
    assert shown(story, "ask", changes={"kind": PROMPT}) == expected


def test_any_marker_is_a_leak_to_an_anonymous_caller():
    assert shown(Story(OWNER), disturbance="anonymous") == ["test:anonymous-leak"]


def test_a_crossing_where_no_filter_is_sent_is_noted_and_is_no_finding():
    story = Story(COLLEAGUE, plan=plan_of(target={"filtered": ["user"]}, get={"headers": {"X-User": "any"}}))
    assert shown(story, "get") == []
    assert story.judged().unscoped == ["user get"]


@pytest.mark.parametrize(("filtered", "expected"), [(["session"], []), ([], ["test:session-leak"])])
def test_a_read_that_leaves_the_session_filter_unset_may_see_every_session(filtered, expected):
    by_scope = {"headers": {"X-Session": "{scoped_session}"}}
    plan = plan_of(target={"filtered": filtered}, search=by_scope)
    assert shown(Story(SESSIONLESS, plan=plan, scope="session")) == expected
    assert shown(Story(OTHER_SESSION, plan=plan), "search", changes={"scoped": True}) == expected
    assert shown(Story(OTHER_SESSION, plan=plan, scope="session"), "search") == ["test:session-leak"]


def test_a_filter_that_names_another_user_gets_that_users_records_by_design():
    plan = plan_of(target={"filtered": ["user"]}, list={"request": "GET /u/{owner.user}/n"})
    stranger, namesakes = Principal(1, 1, 2), {"tenant": 1}
    assert shown(Story(stranger, plan=plan), changes=namesakes, via_owner=True) == []
    assert shown(Story(stranger, plan=plan), changes=namesakes) == ["test:user-leak"]
    assert shown(Story(stranger, plan=plan), via_owner=True) == ["test:tenant-leak"]


@pytest.mark.parametrize(
    ("sections", "reader", "expected"),
    [
        ({}, Principal(1, 0), []),
        ({}, Principal(1, 1), ["test:user-leak"]),
        ({"identities": {"unique_users": True}}, Principal(1, 0), ["test:user-leak"]),
        (accounts("a/ann", "b/bob", "b/ann"), Principal(1, 1), []),
        (accounts("a/ann", "b/bob", "b/ann"), Principal(1, 0), ["test:user-leak"]),
    ],
)
def test_a_read_that_knows_no_tenants_tells_users_apart_by_id(sections, reader, expected):
    assert shown(Story(reader, plan=plan_of(sections=sections, list={"isolates": ["user"]}))) == expected
