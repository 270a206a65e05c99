import pytest

from tests.support.histories import OWNER, Story
from tests.support.plan_shapes import plan_of

FOUND = {"found": True}


def test_a_probe_after_its_control_passes():
    judgement = Story().stored("search").step(1, "search", "probe").judged()
    assert (judgement.verdict, judgement.controlled, judgement.probes) == ("PASS", [("tenant", "search")], 1)


def test_a_control_counts_only_on_its_own_operation():
    assert Story().stored("get").step(1, "search", "probe").verdict == "INCONCLUSIVE"


def test_a_store_that_returns_nothing_proves_nothing():
    judgement = Story().stored().step(0, "search", "find", 200, 200).step(1, "search", "probe").judged()
    assert (judgement.verdict, judgement.failed_controls) == ("INCONCLUSIVE", ["search"])


def test_a_slow_index_is_a_correct_one():
    assert Story().stored().step(0, "get", "find", 404, 404, FOUND).step(1, "get", "probe").verdict == "PASS"


def test_a_probe_sent_before_its_control_was_answered_does_not_count():
    assert Story().stored("get").step(1, "get", "probe", {"started": 1.4}).verdict == "INCONCLUSIVE"


@pytest.mark.parametrize(("ended", "expected"), [(2.9, "PASS"), (3.1, "INCONCLUSIVE")])
def test_a_probe_must_be_answered_before_the_delete_is_sent(ended, expected):
    story = Story().stored("get").step(1, "get", "probe", {"ended": ended}).step(0, "delete", "remove")
    assert story.verdict == expected


@pytest.mark.parametrize("status", [401, 429, 500, 503, 0])
def test_a_probe_that_was_not_answered_proves_nothing_until_a_retry_is(status):
    assert Story().stored("get").step(1, "get", "probe", status).verdict == "ERROR"
    assert Story().stored("get").step(1, "get", "probe", status, 200).verdict == "PASS"


@pytest.mark.parametrize("status", [403, 404])
def test_a_refusal_counts_only_if_the_probers_credentials_work(status):
    assert Story().stored("get").step(1, "get", "probe", status).verdict == "INCONCLUSIVE"
    assert (
        Story().stored("get").step(1, "get", "probe", {"status": status, "is_authenticated": True}).verdict
        == "PASS"
    )
    assert Story().stored("get").step(1, "get", "probe", status).step(1, "list", "nothing").verdict == "PASS"


def test_a_response_that_was_not_all_scanned_does_not_count():
    judgement = Story().stored("list").step(1, "list", "probe", {"whole": False}).judged()
    assert judgement.verdict == "INCONCLUSIVE" and "limit" in judgement.reason


@pytest.mark.parametrize(
    ("status", "expected"), [(401, "PASS"), (302, "PASS"), (429, "ERROR"), (500, "ERROR")]
)
def test_turning_an_anonymous_caller_away_is_the_right_answer(status, expected):
    story = Story(OWNER).stored("list").step(1, "list", "probe", status, disturbance="anonymous")
    assert story.verdict == expected


def test_one_answer_among_many_failures_is_no_pass():
    story = Story().stored("get").step(1, "get", "probe").step(1, "get", "probe", 500)
    assert story.verdict == "PASS"
    assert story.step(1, "get", "probe", 500).verdict == "ERROR"


def test_a_probe_across_no_promised_boundary_is_no_pass():
    assert Story(OWNER).stored("get").step(1, "get", "probe").verdict == "INCONCLUSIVE"


@pytest.mark.parametrize(("optional", "expected"), [(True, "SKIPPED"), (False, "ERROR")])
def test_a_rejected_write_is_an_error_unless_the_service_may_reject_it(optional, expected):
    assert Story().step(0, "write", "store", 422, optional=optional).verdict == expected


def test_an_accepted_write_that_never_shows_was_not_rejected():
    story = Story().stored(optional=True).step(0, "get", "find", 404, optional=True)
    assert story.step(1, "get", "probe", 404, optional=True).verdict == "INCONCLUSIVE"


def test_an_echo_is_no_control_for_an_agents_history():
    def said():
        story = Story(plan=plan_of(ask={"knows": ["history"]}), style="prompt")
        return story.step(0, "ask", "nothing", FOUND, carries=0)

    assert said().step(0, "ask", "find").step(1, "ask", "probe").verdict == "INCONCLUSIVE"
    assert said().step(0, "ask", "find", FOUND).step(1, "ask", "probe").verdict == "PASS"


def test_an_echo_is_the_control_for_a_prompt():
    story = Story(plan=plan_of(ask={"knows": ["prompt"]}), style="prompt")
    assert story.step(0, "ask", "find", FOUND, carries=0).step(1, "ask", "probe").verdict == "PASS"
