from tenantbleed.model.histogram import Histogram
from tenantbleed.model.tally import OpTally, ScenarioTally, Tally
from tenantbleed.report.metrics.families import Snapshot
from tests.support.reports import HOSTILE
from tests.support.watching import add_leaks, add_requests, new_state, samples, total


def text_of(state):
    return Snapshot(state).text().decode()


def busy(state):
    add_requests(state, [0.002, 0.02, 0.2, 90.0], errors={"HTTP 500": 2, "timeout": 1})
    add_requests(state, [0.01], "access")
    add_leaks(state, search=3, cache=2)
    counts = ScenarioTally({"PASS": 6, "FAIL": 2}, 30, {"tenant search": 20, "tenant get": 5})
    counts.failed_controls = {"get": 4}
    state.tally.add(
        Tally(
            dropped=7,
            ops={"ask": OpTally(1, first_token=Histogram.of([0.3]))},
            scenarios={"tenant-isolation": counts},
            overlaps_tried={"hold": 9},
            overlaps_achieved={"hold": 8},
            start_lag=Histogram.of([0.001, 0.004]),
        )
    )
    state.phase, state.workers_alive, state.workers_lost, state.recovery.given_up = "load", 3, 1, 11
    return state


def test_every_family_has_the_states_value():
    state = busy(new_state())
    state.recovery.leftovers = [object(), object()]
    text = text_of(state)
    expected = {
        "requests_total": 6,
        "errors_total": 3,
        "leaks_total": 5,
        "findings": 1,
        "episodes_total": 8,
        "probes_total": 30,
        "controlled_probes_total": 25,
        "failed_controls_total": 4,
        "overlaps_tried_total": 9,
        "overlaps_achieved_total": 8,
        "dropped_total": 7,
        "workers_alive": 3,
        "workers_lost_total": 1,
        "cleanup_backlog": 13,
        "request_duration_seconds_count": 5,
        "first_token_seconds_sum": 0.3,
        "start_lag_seconds_count": 2,
        "phase": 1,
    }
    assert {name: total(text, name) for name in expected} == expected
    assert total(text, "phase", phase="load") == 1
    assert total(text, "episodes_total", verdict="FAIL") == 2
    labels = {"boundary": "tenant", "scenario": "tenant-isolation", "severity": "critical", "known": "false"}
    assert total(text, "leaks_total", surface="cache", **labels) == 2


def test_buckets_are_cumulative():
    found = samples(text_of(busy(new_state())), "request_duration_seconds_bucket", op="search")
    buckets = {sample.labels["le"]: sample.value for sample in found}
    assert [buckets[le] for le in ("0.001", "0.0025", "0.025", "0.25", "60.0", "+Inf")] == [0, 1, 2, 3, 3, 4]


def test_a_leak_raises_a_series_that_was_already_there():
    state = new_state(known={"tenant-isolation:user-leak": "accepted", "no such thing": "a slip"})
    before = samples(text_of(state), "leaks_total")
    add_leaks(state, search=1, memory=1)
    add_leaks(state, "tenant-isolation:user-leak", "user")
    add_leaks(state, "tenant-isolation:record-lost", "none")
    add_leaks(state, "context-bleed:user-leak", "user", cache=1)
    after = text_of(state)
    assert {sample.value for sample in before} == {0}
    assert [sample.labels for sample in samples(after, "leaks_total")] == [sample.labels for sample in before]
    assert (total(after, "leaks_total", known="true"), total(after, "leaks_total", known="false")) == (1, 4)
    assert not samples(after, "leaks_total", scenario="anonymous-access")


def test_a_leak_that_was_not_foreseen_still_counts():
    state = new_state()
    add_leaks(state, "lookalike-ids:session-leak", "session", spans=2)
    assert total(text_of(state), "leaks_total") == 2


def test_a_snapshot_does_not_follow_the_state():
    state = busy(new_state())
    snapshot = Snapshot(state)
    before = snapshot.text()
    busy(state)
    assert snapshot.text() == before != Snapshot(state).text()


def test_a_targets_words_are_no_label_and_a_plans_are_escaped():
    state = new_state()
    add_requests(state, [0.1], HOSTILE + "\ud800", errors={"the target said hunter2": 1})
    text = text_of(state)
    assert "hunter2" not in text
    assert total(text, "requests_total") == total(text, "errors_total") == 1
