"""Single episodes of inference, broadcast and the delete that races an update, each both ways."""

import asyncio

import pytest

from tenantbleed.engine.cleanup import clean_up
from tenantbleed.engine.episode import EpisodeRun, Mode
from tenantbleed.engine.session import open_session
from tenantbleed.scenarios.deletion import RACES_AN_UPDATE
from tenantbleed.scenarios.inference import COMPLETES_TITLE, PROMPT_CACHE, TOTALS
from tenantbleed.scenarios.schedule import Schedule
from tenantbleed.scenarios.verdict import judge
from tests.support.plan_files import load
from tests.support.telltale_service import PLAN, Telltale, serving

ASK = (
    '[ops.ask]\nrequest = "POST /ask"\njson = { q = "{query}" }\nstream = "sse"\ntext = "text"\nknows = []\n'
)
SUGGEST = """[ops.suggest]
request = "POST /suggest"
json = { q = "{prefix}" }
surface = "search"
records = "terms[].{content: @}"
"""
STREAM = '[ops.feed]\nrequest = "GET /feed"\nsurface = "events"\nstream = "sse"\nlisten = true\n'
SOCKET = '[ops.feed]\nrequest = "WS /feed"\nsurface = "events"\nlisten = true\n'


def judged(directory, service, scenario, variant="", ops="", isolates=("tenant",), attempts=3):
    """The judgement of each episode of that variant. None may leave an error or a record behind."""

    async def main(plan):
        schedule, judgements = Schedule(plan, 1, scenarios=[scenario]), []
        async with open_session(plan) as session:
            for episode in map(schedule.episode, range(schedule.sweep_size)):
                if episode.variant == variant:
                    run = EpisodeRun(session, episode, episode.number, Mode.SWEEP)
                    judgements.append(judge(session.abilities, await run.run()))
                    assert not await clean_up(session, list(filter(None, [run.leftover()])), alone=True)
            assert not any(session.meter.ops[name].errors for name in plan.ops)
        return judgements

    with serving(service) as url:
        text = PLAN.replace("attempts = 3", f"attempts = {attempts}") % (url, list(isolates))
        judgements = asyncio.run(main(load(directory, text + ops)))
    assert not service.notes and not service.index
    return judgements


def outcomes(judgements):
    return [(each.verdict, [(v.code, v.part) for v in each.violations]) for each in judgements]


@pytest.mark.parametrize(
    ("trait", "name"),
    [("header", "header:x-total-count"), ("facet", "facets.*.*"), ("tombstones", "total"), ("rows", "rows")],
)
def test_a_number_that_follows_the_owner_is_found_and_named(tmp_path, trait, name):
    [(verdict, [(code, part)])] = outcomes(judged(tmp_path, Telltale(trait, "noise"), "inference", TOTALS))
    assert (verdict, code) == ("FAIL", "tenant-inference") and part.startswith(name)


def test_a_key_that_may_be_data_is_shown_only_as_raw_evidence(tmp_path):
    raw = "[evidence]\nraw = true\n"
    [(_, [(_, part)])] = outcomes(judged(tmp_path, Telltale("facet"), "inference", TOTALS, raw))
    assert part.startswith("facets.topic.")


def test_clocks_durations_ids_and_busy_counters_are_no_finding(tmp_path):
    assert outcomes(judged(tmp_path, Telltale("noise"), "inference", TOTALS)) == [("PASS", [])]


def test_a_tenants_total_is_a_finding_only_where_its_users_are_isolated(tmp_path):
    assert outcomes(judged(tmp_path, Telltale("org-total"), "inference", TOTALS)) == [("PASS", [])]
    both = judged(tmp_path, Telltale("org-total"), "inference", TOTALS, isolates=("tenant", "user"))
    assert outcomes(both) == [("PASS", []), ("FAIL", [("user-inference", "total")])]


def test_a_prompt_cache_shows_in_a_streams_usage_and_a_private_one_costs_few_questions(tmp_path):
    shared = judged(tmp_path, Telltale("shared-cache"), "inference", PROMPT_CACHE, ASK)
    assert outcomes(shared) == [("FAIL", [("tenant-inference", "usage.details.cached_tokens")])]
    private = Telltale()
    assert outcomes(judged(tmp_path, private, "inference", PROMPT_CACHE, ASK)) == [("PASS", [])]
    assert private.asked < 60  # 9 to 13, unless the length of an answer looks like a candidate for a while


def test_a_proof_that_the_budget_cannot_finish_is_not_begun(tmp_path):
    service = Telltale("shared-cache")
    [judgement] = judged(tmp_path, service, "inference", PROMPT_CACHE, ASK + "budget = 60\n")
    assert judgement.verdict == "SKIPPED" and "raise the budget of ask" in judgement.reason
    assert service.asked < 15


@pytest.mark.parametrize(("traits", "verdict"), [((), "PASS"), (("titles",), "FAIL")])
def test_autocomplete_of_titles(tmp_path, traits, verdict):
    [judgement] = judged(tmp_path, Telltale(*traits), "inference", COMPLETES_TITLE, SUGGEST)
    assert judgement.verdict == verdict


@pytest.mark.parametrize(
    ("feed", "traits", "verdict"),
    [
        (STREAM, (), "PASS"),
        (STREAM, ("tells-of-update",), "FAIL"),
        (SOCKET, ("ids-only",), "PASS"),
        (SOCKET, ("tells-of-write",), "FAIL"),
        (SOCKET, ("ids-only", "tells-of-delete"), "FAIL"),
        (SOCKET, ("mute",), "INCONCLUSIVE"),
    ],
)
def test_a_feed_passes_only_if_the_owner_alone_hears_the_news(tmp_path, feed, traits, verdict):
    [judgement] = judged(tmp_path, Telltale(*traits), "broadcast", ops=feed)
    assert judgement.verdict == verdict
    assert {v.code for v in judgement.violations} == ({"tenant-leak"} if verdict == "FAIL" else set())


def test_a_neighbour_listens_for_the_whole_window(tmp_path):
    service = Telltale("tells-of-delete", "tells-late")
    [judgement] = judged(tmp_path, service, "broadcast", ops=STREAM, attempts=30)
    assert judgement.verdict == "FAIL"


@pytest.mark.parametrize(
    ("traits", "outcome"),
    [
        ((), ("PASS", [])),
        (("upserts",), ("PASS", [])),
        (("revives",), ("FAIL", [("deleted-retrievable", None)])),
    ],
)
def test_a_late_update_may_make_a_record_anew_but_not_in_search_alone(tmp_path, traits, outcome):
    assert outcomes(judged(tmp_path, Telltale(*traits), "deletion", RACES_AN_UPDATE)) == [outcome]


def under_load(directory, service, ops, count):
    """The judgements of broadcast's first episodes of the load, sent at once, and the errors."""

    async def main(plan):
        schedule = Schedule(plan, 1, scenarios=["broadcast"])
        episodes = [schedule.episode(schedule.sweep_size + number) for number in range(count)]
        async with open_session(plan) as session:
            runs = [EpisodeRun(session, each, each.number, Mode.LOAD) for each in episodes]
            histories = await asyncio.gather(*(run.run() for run in runs))
            errors = {name: dict(errors) for name in plan.ops if (errors := session.meter.ops[name].errors)}
            return [judge(session.abilities, history) for history in histories], errors

    with serving(service) as url:
        return asyncio.run(main(load(directory, PLAN % (url, ["tenant"]) + ops)))


@pytest.mark.parametrize(("traits", "codes"), [((), set()), (("tells-of-write",), {"tenant-leak"})])
def test_subscriptions_side_by_side_raise_no_false_alarm_and_no_error(tmp_path, traits, codes):
    judgements, errors = under_load(tmp_path, Telltale(*traits), STREAM, 8)
    assert ({v.code for each in judgements for v in each.violations}, errors) == (codes, {})
    assert ("FAIL" if codes else "PASS") in {each.verdict for each in judgements}


def test_a_stream_that_a_slow_write_outlasts_is_no_error_and_no_pass(tmp_path):
    class Slow(Telltale):
        async def __call__(self, scope, receive, send):
            while self._feeds and scope["path"] != "/feed":
                await asyncio.sleep(0.01)
            await super().__call__(scope, receive, send)

    [judgement], errors = under_load(tmp_path, Slow(), STREAM + 'timeout = "1s"\n', 1)
    assert (judgement.verdict, errors) == ("INCONCLUSIVE", {})
