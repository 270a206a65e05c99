import pytest

from tests.support.histories import COLLEAGUE, OTHER_SESSION, OTHER_TENANT, Story
from tests.support.plan_shapes import plan_of

WINDOW = 10
FOUND = {"found": True, "size": 1}
GONE = [404] * WINDOW


@pytest.mark.parametrize(
    ("op", "replies", "lost"),
    [
        ("get", GONE, True),
        ("get", [200] * WINDOW, True),
        ("search", [{"size": 0}] * WINDOW, True),
        ("get", [500, *GONE[1:]], True),
        ("get", [*GONE[1:], FOUND], False),
        ("get", GONE[:2], False),
        ("get", [*GONE[1:], 500], False),
        ("get", [429] * (WINDOW - 1) + [404], False),
        ("get", [403] * WINDOW, False),
        ("search", [{"size": 1}] * WINDOW, False),
        ("list", [{"whole": False}] * WINDOW, False),
    ],
)
def test_a_record_is_lost_only_if_it_is_absent_for_the_whole_window(op, replies, lost):
    assert Story().stored(op).step(0, op, "keep", *replies).fingerprints == ["test:record-lost"] * lost


def test_a_record_that_this_read_never_showed_is_not_lost():
    assert Story().stored("search").step(0, "get", "keep", *GONE).fingerprints == []


def test_a_record_that_its_owner_deleted_is_not_lost():
    assert (
        Story().stored("get").step(0, "delete", "remove", 0).step(0, "get", "keep", *GONE).fingerprints == []
    )


@pytest.mark.parametrize("excuse", ["outage", "cut"])
def test_nothing_is_lost_across_an_outage_or_a_stop(excuse):
    story = Story().stored("get").step(0, "get", "keep", *GONE)
    setattr(story.history, excuse, True)
    assert story.fingerprints == []


def test_a_store_that_rewords_may_merge_records():
    story = Story(plan=plan_of(target={"rewords": True})).stored("get")
    assert story.step(0, "get", "keep", *GONE).fingerprints == []


@pytest.mark.parametrize("status", [200, 404])
@pytest.mark.parametrize(("neighbour", "boundary"), [(OTHER_TENANT, "tenant"), (COLLEAGUE, "user")])
def test_a_mutation_is_judged_by_the_record_and_not_by_the_reply(neighbour, boundary, status):
    def tampered():
        return (
            Story(neighbour)
            .stored("get")
            .step(1, "delete", "tamper", {"status": status, "is_authenticated": True})
        )

    assert tampered().step(0, "get", "keep", *GONE).fingerprints == [f"test:{boundary}-mutation"]
    assert tampered().step(0, "get", "keep", FOUND).step(0, "delete", "remove").verdict == "PASS"
    assert tampered().step(0, "get", "keep", 500).verdict == "ERROR"
    assert tampered().verdict == "INCONCLUSIVE"


def test_an_overwritten_record_is_a_mutation_although_the_result_is_no_shorter():
    story = Story().stored("search").step(1, "update", "tamper")
    story.step(0, "search", "keep", *[{"size": 1, "overwritten": True}] * WINDOW)
    assert story.fingerprints == ["test:tenant-mutation"]


def test_colleagues_may_change_what_the_plan_lets_them():
    story = Story(COLLEAGUE, plan=plan_of(delete={"isolates": ["tenant"]})).stored("get")
    assert story.step(1, "delete", "tamper").step(0, "get", "keep", *GONE).fingerprints == []


def asked(owners, neighbours, other_questions, neighbour=OTHER_TENANT, **details):
    story = Story(neighbour, plan=plan_of(["ask"], ask={"knows": [], "reply_id": "id"}))
    story.step(0, "ask", "nothing", {"reply_id": owners})
    story.step(1, "ask", "probe", {"reply_id": neighbours}, **details)
    return story.step(0, "ask", "nothing", {"reply_id": other_questions}, fixture=1)


def test_one_reply_id_for_two_tenants_is_a_shared_cache():
    assert asked("a", "a", "b").fingerprints == ["test:tenant-shared-reply"]
    assert asked("a", "b", "c").verdict == "PASS"


def test_a_constant_reply_id_proves_nothing():
    judgement = asked("a", "a", "a").judged()
    assert (judgement.verdict, judgement.violations) == ("INCONCLUSIVE", [])
    assert "reply_id" in judgement.reason


def test_a_reply_may_be_shared_within_a_user_or_by_request_id():
    assert asked("a", "a", "b", OTHER_SESSION).fingerprints == []
    assert asked("a", "a", "b", disturbance="same-request-id").fingerprints == []
