"""An obligation is held only with a control, and only some gaps keep a run from passing."""

import pytest

from tenantbleed.engine.budget import over_budget
from tenantbleed.judge.assessment import Assessment
from tenantbleed.judge.index import HistoryIndex
from tenantbleed.judge.obstacles import obstacle_to
from tenantbleed.model.obligations import Obligation
from tenantbleed.records.permits import NOT_UNIQUE, UNSEEN
from tests.support.histories import Story
from tests.support.memos import Memos, serving
from tests.support.runs import run_here

UPDATE = Obligation("update", "tenant")


def refused_update(*own_replies):
    story = Story().stored("get").step(1, "list", "nothing").step(1, "update", "tamper", 403)
    story.step(0, "get", "keep", {"found": True})
    return story.step(0, "update", "revise", *own_replies, carries=1, optional=True) if own_replies else story


@pytest.mark.parametrize(
    ("own_replies", "state", "verdict"),
    [([200], "held", "PASS"), ([403], "unproven", "INCONCLUSIVE"), ([], "unproven", "INCONCLUSIVE")],
)
def test_a_refusal_counts_only_if_the_owners_own_call_worked(own_replies, state, verdict):
    judgement = refused_update(*own_replies).judged()
    assert (dict(judgement.attempts.keys())[UPDATE].state, judgement.verdict) == (state, verdict)


@pytest.mark.parametrize(("own_reply", "verdict"), [(200, "SKIPPED"), (403, "INCONCLUSIVE"), (0, "ERROR")])
def test_an_effect_that_shows_nowhere_blocks_no_pass_unless_something_failed(own_reply, verdict):
    story = refused_update(own_reply)
    index = HistoryIndex(story.abilities, story.history)
    entry = obstacle_to("update", "its effect shows nowhere", index, Assessment()).entry
    assert (entry.state, entry.verdict) == ("unproven", verdict)


@pytest.mark.parametrize(
    ("why", "state"),
    [
        (f"update was not sent: {NOT_UNIQUE}", "waived"),
        (over_budget("update"), "waived"),
        (UNSEEN, "unproven"),
    ],
)
def test_a_step_that_was_left_out_is_waived_only_by_design(why, state):
    story = Story().stored("get").step(1, "update", "tamper")
    story.history.left_out[story.history.events.pop().step] = why
    judgement = story.judged()
    assert (dict(judgement.attempts.keys())[UPDATE].state, judgement.verdict) == (state, "SKIPPED")


class RefusesEveryUpdate(Memos):
    def one(self, method, memo, caller, body):
        return ({"error": "read only"}, 403) if method == "PUT" else super().one(method, memo, caller, body)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("service", "exit_code", "state"), [(RefusesEveryUpdate, 3, "not tested"), (Memos, 0, "held")]
)
def test_a_route_that_refuses_everyone_is_not_held(tmp_path, service, exit_code, state):
    with serving(service(), tmp_path) as plan:
        flags = {"scenarios": ("cross-mutation",), "interleavings": ("turns",)}
        report = run_here(plan, duration=0.0, workers=1, **flags)
    route = next(route for route in report.routes if route.route.startswith("PUT"))
    assert (report.exit_code, route.state) == (exit_code, state)
    assert ("the owner's own update did not work" in route.reason) == bool(exit_code)


def test_a_delete_that_was_left_out_does_not_excuse_a_probe_that_was_never_sent():
    story = Story().stored().step(1, "get", "probe").step(0, "delete", "remove")
    del story.history.events[1:]
    story.history.left_out[2] = "delete was not sent: the write's reply gave no id"
    assert story.verdict == "INCONCLUSIVE"
