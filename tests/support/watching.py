"""Invented run states, and ways to read metrics, for the tests of whatever watches a run."""

import time

from prometheus_client.parser import text_string_to_metric_families

from tenantbleed.model.brief import Brief, RouteBrief, ScenarioBrief
from tenantbleed.model.histogram import Histogram
from tenantbleed.model.recovery import Recovery
from tenantbleed.model.run_state import RunState
from tenantbleed.model.tally import FindingTally, OpTally, Tally


def new_state(**brief):
    scenarios = [
        ScenarioBrief(id="tenant-isolation", version=1, ops=["search"], interleavings=["hold"]),
        ScenarioBrief(id="anonymous-access", version=1, skipped="no identity to leave out"),
    ]
    fields = {"scenarios": scenarios, "isolates": ["tenant", "user"], "surfaces": {"search": "search"}}
    fields["listed_routes"] = [
        RouteBrief("POST /search", ops=["search"]),
        RouteBrief("GET /export", reason="no op"),
    ]
    return RunState(
        format=1,
        seed=7,
        started_at="2026-01-02T03:04:05Z",
        brief=Brief(tool_version="0.1.0", target="http://staging.example.test", **fields | brief),
        recovery=Recovery(namespace="n", key="k"),
    )


def add_requests(state, latencies, op="search", errors=None):
    state.tally.add(Tally(ops={op: OpTally(len(latencies), errors or {}, Histogram.of(latencies))}))


def add_leaks(state, fingerprint="tenant-isolation:tenant-leak", boundary="tenant", **surfaces):
    surfaces = surfaces or {"search": 1}
    finding = FindingTally(boundary, 1.5, 2.0, sum(surfaces.values()), surfaces=surfaces)
    state.tally.add(Tally(findings={fingerprint: finding}))


def samples(text, name, **labels):
    return [
        sample
        for family in text_string_to_metric_families(text)
        for sample in family.samples
        if sample.name == f"tenantbleed_{name}" and labels.items() <= sample.labels.items()
    ]


def total(text, name, **labels):
    found = samples(text, name, **labels)
    assert found, f"no series of {name} with {labels}"
    return sum(sample.value for sample in found)


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return result
